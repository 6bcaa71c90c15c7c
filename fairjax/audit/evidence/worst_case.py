"""Widens each metric's interval by the slack of the rates that make it, and records that for the gate."""

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypedDict

from fairjax.audit.evidence.groups import GroupFamily
from fairjax.audit.evidence.slack import Slack
from fairjax.errors import format_names
from fairjax.metrics import fairness
from fairjax.outputs.metrics import Better, Kind, Metric
from fairjax.outputs.results import Interval, MetricKey, Results, defined

# By rate. The EER and the AUC have one slack for each kind of pair.
Slacks = Mapping[MetricKey, Sequence[Slack]]


class WorstCase(TypedDict):
    """An entry of `worst_case` in results.json."""

    interval: Interval
    cause: str


class FamilyNote(TypedDict):
    """An entry of `families` in results.json. `people` counts those of each group, or is 0 if they are unknown."""

    attribute: str
    columns: list[str]
    people: dict[str, int]


class _Move(NamedTuple):
    """The most that some rates could move, from anywhere in their intervals.

    Attributes:
        shift: by a difference.
        rise, fall: by a factor.
        least: the lowest end of those intervals.
        causes: why they could.
    """

    shift: float = 0.0
    rise: float = 1.0
    fall: float = 1.0
    least: float = math.inf
    causes: tuple[str, ...] = ()


def ends_of(interval: Interval | None) -> tuple[float, float]:
    low, high = interval or (None, None)
    return -math.inf if low is None else low, math.inf if high is None else high


def _widened(slacks: Sequence[Slack], low: float, high: float, *, of_successes: bool = False) -> tuple[float, float]:
    if of_successes:
        low, high = 1 - high, 1 - low
    for slack in slacks:
        low, high = slack.widen(low, high)
    return (1 - high, 1 - low) if of_successes else (low, high)


def _quotient(above: float, below: float) -> float:
    return above / below if below else math.inf if above else 0.0


def _move(rates: Iterable[tuple[Sequence[Slack], Interval | None]]) -> _Move:
    shift, rise, fall, least, causes = _Move()
    for slacks, interval in rates:
        for end in ends_of(interval) if interval else ():
            lowest, highest = _widened(slacks, end, end)
            shift, least = max(shift, end - lowest, highest - end), min(least, end)
            rise, fall = max(rise, _quotient(highest, end)), max(fall, _quotient(end, lowest))
        causes += tuple(cause for slack in slacks for cause in slack.causes)
    return _Move(shift, rise, fall, least, tuple(dict.fromkeys(causes)))


def _comparison_range(about: Metric, above: _Move, below: _Move, low: float, high: float) -> tuple[float, float]:
    """Returns the range of a metric of several rates. They are `above` and `below` the line if it is a ratio."""
    if about.is_ratio:
        # A rate near zero can rise by a large factor, but only by a small difference.
        raised = min(high * above.rise if high else math.inf, high + _quotient(above.shift, below.least))
        return max(low, 0) / (above.fall * below.rise), raised * below.fall if raised else 0.0
    # Scaling the rates by factors within a ratio r of each other moves a Gini by less than r - 1.
    reaches = dict.fromkeys((fairness.gini, fairness.corrected_gini, fairness.garbe), above.rise * above.fall - 1)
    reaches |= {fairness.rate_std: above.shift, fairness.fairness_discrepancy_rate: 2 * above.shift}
    reach = reaches.get(about.measure, math.inf)  # type: ignore[arg-type]
    return low - reach, high + reach


def record_worst_cases(
    results: Results, families: Sequence[GroupFamily], slacks: Slacks, reference: str | None = None
) -> None:
    """Adds to the section `worst_case` each metric that rests on a rate with some slack."""
    if not any(slack.causes for own in slacks.values() for slack in own):
        return
    compared = {family.attribute: [g.label for g in family.groups if not g.declined] for family in families}
    attribute_of = {group.label: family.attribute for family in families for group in family.groups}

    def measured(metrics: Sequence[str], labels: Sequence[str]) -> list[tuple[Sequence[Slack], Interval | None]]:
        keys = [MetricKey(metric, label) for metric in metrics for label in labels]
        return [(slacks[key], results.estimate(key).interval) for key in keys if key in slacks]

    def pooled_fmr(attribute: str) -> list[Slack]:
        return [Slack.pooled([slack for own, _ in measured(["fmr"], compared[attribute]) for slack in own])]

    @functools.cache
    def of_divisor(metrics: tuple[str, ...], attribute: str, base: str) -> _Move:
        labels = {"overall": [""], "reference": [reference or ""]}.get(base, compared[attribute])
        if (base, metrics) != ("overall", ("fmr",)):
            return _move(measured(metrics, labels))
        pool, within = pooled_fmr(attribute), MetricKey("fmr_within_groups", attribute=attribute)
        if within in results:
            return _move([(pool, results.estimate(within).interval)])
        # Overlapping groups report no pooled rate, but it lies between theirs.
        return _move((pool, interval) for _, interval in measured(metrics, compared[attribute]))

    for key, estimate in results.estimates.items():
        about, ends = key.about, ends_of(estimate.interval)
        if not estimate.interval:
            continue
        if about.kind in (Kind.RELATIVE, Kind.SPREAD):
            attribute = attribute_of.get(key.group, key.attribute)
            above = _move(measured(about.rates, [key.group] if key.group else compared[attribute]))
            below = of_divisor(about.rates, attribute, about.base)
            causes = [*above.causes, *below.causes]
            low, high = _comparison_range(about, above, below, *ends)
        else:
            own = pooled_fmr(key.attribute) if about.kind is Kind.POOLED else slacks.get(key, ())
            causes = [cause for slack in own for cause in slack.causes]
            low, high = _widened(own, *ends, of_successes=about.better is Better.HIGHER)
        if causes:
            note = WorstCase(
                interval=(defined(low), defined(high)), cause=format_names(dict.fromkeys(causes), separator="; ")
            )
            results.sections.setdefault("worst_case", {})[str(key)] = note


def record_families(results: Results, families: Sequence[GroupFamily], people: Mapping[str, int]) -> None:
    """Adds the section `families`, by which the gate knows each group's attribute. `people` is by label."""
    if "" in people:
        results.sections["counts"]["people"] = people[""]
    results.sections["families"] = {
        family.name: FamilyNote(
            attribute=family.attribute,
            columns=list(family.columns) or [group.label for group in family.groups],
            people={group.label: people.get(group.label, 0) for group in family.groups},
        )
        for family in families
    }
