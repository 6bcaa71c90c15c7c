"""Widens each metric's interval by the slack of the rates that make it, and records that for the gate."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from fairjax.audit.evidence.coverage import listing
from fairjax.audit.evidence.groups import GroupFamily
from fairjax.audit.evidence.slack import Slack
from fairjax.metrics import fairness
from fairjax.outputs.metrics import Better, Kind, Metric
from fairjax.outputs.results import Interval, MetricKey, Results, defined

# By rate. The EER and the AUC have one slack for each kind of pair.
Slacks = Mapping[MetricKey, Sequence[Slack]]
_POOLED_FMR = "fmr_within_groups"


class WorstCase(TypedDict):
    """An entry of `worst_case` in results.json."""

    interval: Interval
    cause: str


class FamilyNote(TypedDict):
    """An entry of `families` in results.json. `people` counts those of each group, or is 0 if they are unknown."""

    attribute: str
    people: dict[str, int]


class _Move(NamedTuple):
    """The most that some rates could move, from anywhere in their intervals.

    Attributes:
        shift: by a difference.
        rise, fall: by a factor.
        least: the lowest end of those intervals.
    """

    shift: float
    rise: float
    fall: float
    least: float


def ends_of(interval: Interval | None) -> tuple[float, float]:
    low, high = interval or (None, None)
    return -math.inf if low is None else low, math.inf if high is None else high


def _widened(key: MetricKey, slacks: Sequence[Slack], low: float, high: float) -> tuple[float, float]:
    counts_successes = key.about.better is Better.HIGHER
    if counts_successes:
        low, high = 1 - high, 1 - low
    for slack in slacks:
        low, high = slack.widen(low, high)
    return (1 - high, 1 - low) if counts_successes else (low, high)


def _quotient(above: float, below: float) -> float:
    return above / below if below else math.inf if above else 0.0


def _move(key: MetricKey, slacks: Sequence[Slack], ends: tuple[float, float]) -> _Move:
    ranges = [(end, *_widened(key, slacks, end, end)) for end in ends]
    return _Move(
        shift=max(max(end - least, most - end) for end, least, most in ranges),
        rise=max(1, *(_quotient(most, end) for end, _, most in ranges)),
        fall=max(1, *(_quotient(end, least) for end, least, _ in ranges)),
        least=ends[0],
    )


def _together(moves: Sequence[_Move]) -> _Move:
    shifts, rises, falls, leasts = zip(*moves, strict=True)
    return _Move(max(shifts), max(rises), max(falls), min(leasts))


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


def _rates_of(key: MetricKey, family: GroupFamily, reference: str | None) -> tuple[list[MetricKey], list[MetricKey]]:
    """Returns the rates that a comparison of groups is made of, and those that it divides by."""
    about = key.about
    everyone = [MetricKey(rate, group.label) for rate in about.rates for group in family.groups if not group.declined]
    divisors = everyone
    if about.base == "reference":
        divisors = [MetricKey(rate, reference or "") for rate in about.rates]
    if about.base == "overall" and about.rates != ("fmr",):
        divisors = [MetricKey(about.rates[0])]
    elif about.base == "overall" and not family.overlapping:
        divisors = [MetricKey(_POOLED_FMR, attribute=family.attribute)]
    return [MetricKey(about.rates[0], key.group)] if key.group else everyone, divisors


def record_worst_cases(
    results: Results, families: Sequence[GroupFamily], slacks: Slacks, reference: str | None = None
) -> None:
    """Adds to the section `worst_case` each metric that rests on a rate with some slack."""
    slacks, estimates, notes = dict(slacks), results.estimates, results.sections.setdefault("worst_case", {})
    for family in families:
        rates = [MetricKey("fmr", group.label) for group in family.groups if not group.declined]
        if parts := [slack for rate in rates for slack in slacks.get(rate, ())]:
            slacks[MetricKey(_POOLED_FMR, attribute=family.attribute)] = [Slack.pooled(parts)]
    by_attribute = {family.attribute: family for family in families}
    by_group = {group.label: family for family in families for group in family.groups}

    @functools.cache
    def move(rate: MetricKey) -> _Move:
        return _move(rate, slacks.get(rate, ()), ends_of(estimates[rate].interval))

    def measured(rates: list[MetricKey]) -> list[MetricKey]:
        return [rate for rate in rates if rate in estimates and estimates[rate].interval]

    for key, estimate in estimates.items():
        above, below = [key], []
        if key.about.kind in (Kind.RELATIVE, Kind.SPREAD):
            family = by_group[key.group] if key.group else by_attribute[key.attribute]
            above, below = map(measured, _rates_of(key, family, reference))
        causes = dict.fromkeys(
            cause for rate in above + below for slack in slacks.get(rate, ()) for cause in slack.causes
        )
        if not (causes and estimate.interval and above):
            continue
        if below:
            moves = (_together([move(rate) for rate in rates]) for rates in (above, below))
            low, high = _comparison_range(key.about, *moves, *ends_of(estimate.interval))
        else:
            low, high = _widened(key, slacks[key], *ends_of(estimate.interval))
        notes[str(key)] = WorstCase(interval=(defined(low), defined(high)), cause=listing(list(causes), "; "))


def record_families(results: Results, families: Sequence[GroupFamily], people: Mapping[str, int]) -> None:
    """Adds the section `families`, by which the gate knows each group's attribute. `people` is by label."""
    if "" in people:
        results.sections["counts"]["people"] = people[""]
    results.sections["families"] = {
        family.name: FamilyNote(
            attribute=family.attribute, people={group.label: people.get(group.label, 0) for group in family.groups}
        )
        for family in families
    }
