"""Each group's rates in each period, at the audit's one threshold."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

import numpy as np

from fairjax.audit.evidence.groups import Group
from fairjax.audit.intervals.gaps import gaps_between
from fairjax.audit.intervals.pairs import Links, ScoredPairs
from fairjax.audit.intervals.people import PersonCounts
from fairjax.audit.intervals.rates import MIN_IDENTITIES, Rate
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.times import Periods
from fairjax.outputs.results import ErrorCount, MetricKey, Results

_MOST_CELLS = 20_000
Counter = Callable[[np.ndarray], Mapping[str, PersonCounts]]
"""Takes the numbers of some rows, and gives by metric the errors among them."""


class Point(TypedDict):
    """A rate in the period that begins on the day `start`."""

    start: str
    value: float
    interval: tuple[float, float]
    errors: ErrorCount
    too_few_errors: bool


def counts_by_person(people: np.ndarray, is_error: np.ndarray) -> PersonCounts:
    """Counts some trials of one person each."""
    if people.max() > 4 * len(people):
        people = np.unique(people, return_inverse=True)[1]
    return PersonCounts.of(np.bincount(people, is_error), np.bincount(people))


def pair_counter(scores: np.ndarray, genuine: np.ndarray, units: np.ndarray, threshold: float) -> Counter:
    """Counts the errors of scored pairs, whose people are the [N, 2] `units`."""

    def count(rows: np.ndarray) -> dict[str, PersonCounts]:
        rows, counts = rows[np.isfinite(scores[rows])], {}
        if len(impostors := rows[~genuine[rows]]):
            counts["fmr"] = Links(ScoredPairs.ordered(scores[impostors], *units[impostors].T)).false_matches(threshold)
        if len(mates := rows[genuine[rows]]):
            counts["fnmr"] = counts_by_person(units[mates, 0], scores[mates] < threshold)
        return counts

    return count


def _point(start: str, rate: Rate) -> Point:
    counts = ErrorCount(errors=rate.errors, pairs=rate.trials)
    return Point(
        start=start, value=rate.value, interval=rate.bounds(), errors=counts, too_few_errors=bool(rate.too_few)
    )


def _changes(series: Mapping[MetricKey, Mapping[str, Rate]]) -> dict[str, dict[str, str]]:
    """Returns two periods of each rate that varies beyond noise. Steady rates give any in one audit of twenty."""
    judged = {
        str(key): {start: rate for start, rate in rates.items() if rate.identities >= MIN_IDENTITIES}
        for key, rates in series.items()
    }
    return {gap.kind: {"high": gap.worse, "low": gap.better} for gap in gaps_between(judged, 0.05) if gap.beyond_noise}


def record_over_time(results: Results, periods: Periods, groups: Sequence[Group], count: Counter) -> None:
    """Adds the section `over_time`."""
    if len(periods.starts) * len(groups) > _MOST_CELLS:
        raise InputError(
            f"{len(groups):,} groups in {len(periods.starts):,} {periods.unit}s are past the limit of {_MOST_CELLS:,} "
            "rates. Choose a longer --period, or fewer groups."
        )
    sizes = np.bincount(periods.codes + 1, minlength=len(periods.starts) + 1)
    undated, *by_period = np.split(np.argsort(periods.codes, kind="stable"), np.cumsum(sizes)[:-1])
    series: dict[MetricKey, dict[str, Rate]] = {}
    for start, rows in zip(periods.starts, by_period, strict=True):
        for group in (None, *groups):
            own = rows
            if group:
                members = group.codes[rows] == group.code
                own = rows[group.holds(*members.T) if members.ndim == 2 else members]
            for metric, counts in count(own).items():
                rate = dataclasses.replace(Rate.of(counts).bounded(), counts=None)
                series.setdefault(MetricKey(metric, group.label if group else ""), {})[start] = rate
    results.sections["over_time"] = {
        "column": periods.column,
        "period": periods.unit,
        "rates": {str(key): [_point(*each) for each in rates.items()] for key, rates in series.items()},
        "changes": _changes(series),
    }
    if len(undated):
        text = f"{len(undated):,} rows have no {periods.column!r}. They count overall, but in no {periods.unit}."
        results.doubts.append(Doubt(text, stops_pass=False))
