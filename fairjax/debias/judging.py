"""Audits the scores of all pairs of the held-out images, and says whether a map helped."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from fairjax.audit.evidence.fingerprint import fingerprint
from fairjax.audit.evidence.groups import Group, GroupFamily
from fairjax.audit.intervals.differences import difference
from fairjax.audit.intervals.pairs import Population, ScoredPairs
from fairjax.audit.intervals.resampling import draw_resamples
from fairjax.audit.verification.findings import GroupFindings, VerificationFindings
from fairjax.audit.verification.measurement import Measurement, Threshold
from fairjax.audit.verification.populations import OperatingPoints, ScoredSet, audit_scored_set
from fairjax.debias.equal_groups import equal_groups_ratio
from fairjax.metrics.verification import ErrorCurve
from fairjax.outputs.results import Estimate, Interval, MetricKey, Results, defined

FACTORS = ("fmr_gap", "highest_fmr")
_TAIL_PAIRS = 100_000


def _population(scores: np.ndarray, people: np.ndarray, fmr: float) -> Population:
    """Builds a Population from an [N, N] score matrix.

    Error counts use every pair. The bootstrap uses the top impostor scores and a sample of the others.
    """
    first, second = (side.astype(np.int32) for side in np.triu_indices(len(people), 1))
    values, first, second = scores[first, second], people[first], people[second]
    same = first == second
    genuine = ScoredPairs.ordered(values[same], first[same], second[same])
    impostors = values[~same], first[~same], second[~same]
    curve = ErrorCurve(genuine.scores, impostors[0])
    below = max(curve.impostor_count - max(_TAIL_PAIRS, int(3 * fmr * len(values))), 0)
    cut = curve.impostor[below] if below else -np.inf
    return Population(genuine, ScoredPairs.sampled([impostors], cut, below=1 + below // _TAIL_PAIRS), curve)


def judged_groups(results: Results) -> list[GroupFindings]:
    """Returns those of the main groups that have impostor pairs."""
    assert isinstance(results.details, VerificationFindings)
    return [group for family in results.details.families[:1] for group in family.groups if group.impostor_count]


def _add_gap(results: Results) -> None:
    """Adds `highest_fmr`, and `fmr_gap`: the audit's `fmr_ratio`, with at least half a false match in the divisor."""
    rates = [rate for group in judged_groups(results) if (rate := group.rates["fmr"])]
    found = np.array([np.append(rate.value, rate.replicates) for rate in rates])
    lowest = np.fmin.reduce(np.maximum(found, [[0.5 / rate.trials] for rate in rates]))
    # The half match is left out of the highest rate, where a small group's would hide every other group.
    highest = np.fmax(np.fmax.reduce(found), lowest)
    gap = highest / lowest
    too_few = any(rate.too_few for rate in rates)
    results.add("fmr_gap", Estimate(float(gap[0]), results.intervals.get("fmr_ratio"), gap[1:], too_few_errors=too_few))
    worst = max(rates, key=lambda rate: (rate.value, rate.trials))
    results.add("highest_fmr", Estimate(float(highest[0]), worst.bounds(), highest[1:], too_few_errors=worst.too_few))


def _add_safe_fnmr(results: Results, overall: Population, groups: list[Population], units: int, fmr: float) -> None:
    """Adds the FNMR at the lowest threshold that keeps every group's FMR within `fmr`, and that threshold."""
    resamples, thresholds = draw_resamples(units), []
    for group in groups:
        own = group.curve.threshold_at(fmr)
        thresholds.append(Measurement(group, resamples, [own]).fit(own))
    safe = Threshold(max(own.value for own in thresholds), np.fmax.reduce([own.resampled for own in thresholds]))
    rate = Measurement(overall, resamples, [safe.value]).fnmr(safe)[1]
    results.add("safe_fnmr", rate.estimate())
    results.add("safe_threshold", Estimate(safe.value))


def _add_oracle(results: Results, overall: Population, groups: list[Population], fmr: float) -> None:
    """Adds the FNMR if each group had its own threshold for `fmr`, and the pairs of no group kept the shared one."""
    shared = overall.curve.threshold_at(fmr)
    misses = overall.curve.false_non_matches(shared)
    for curve in (group.curve for group in groups):
        misses = misses + curve.false_non_matches(curve.threshold_at(fmr)) - curve.false_non_matches(shared)
    results.add("oracle_fnmr", Estimate(float(misses / overall.curve.genuine_count)))


def _add_equal_groups(
    results: Results, overall: Population, people: np.ndarray, groups: list[Group], fmr: float
) -> None:
    """A person whose images are in several groups counts in the last of them."""
    person_groups = np.full(people.max() + 1, -1)
    for number, group in enumerate(groups):
        person_groups[people[group.members]] = number
    pairs = overall.impostor
    accepted = pairs.scores >= overall.curve.threshold_at(fmr)
    false_matches = np.column_stack([pairs.first[accepted], pairs.second[accepted]])
    results.add("fmr_gap_of_equal_groups", Estimate(equal_groups_ratio(false_matches, people, person_groups)))


def audit_square(scores: np.ndarray, people: np.ndarray, families: list[GroupFamily], fmr: float) -> Results:
    """Audits [N, N] scores of images whose people are numbered from 0. A main group must have two people."""
    overall, main, units = _population(scores, people, fmr), {}, int(people.max()) + 1

    def select(group: Group) -> Population:
        population = _population(scores[np.ix_(group.members, group.members)], people[group.members], fmr)
        if group in families[0].groups and population.curve.impostor_count:
            main[group] = population
        return population

    scored = ScoredSet(overall, select, families, units, list(map(str, range(units))))
    results = audit_scored_set(scored, OperatingPoints(fmr, None, ()))
    results.fingerprint = fingerprint([], people, families, None)
    _add_gap(results)
    _add_safe_fnmr(results, overall, list(main.values()), units, fmr)
    _add_oracle(results, overall, list(main.values()), fmr)
    _add_equal_groups(results, overall, people, list(main), fmr)
    return results


@dataclasses.dataclass(frozen=True)
class Change:
    """How a metric moved, with a 95% interval from resampling the same people on both sides.

    Attributes:
        value, interval: a factor for those of `FACTORS`, and otherwise a difference.
        direction: 1 or -1 if it rose or fell beyond noise, else 0.
    """

    value: float
    interval: Interval
    direction: int


def change(before: Results, after: Results, key: MetricKey) -> Change:
    is_factor = key.metric in FACTORS
    found = difference([after], [before], str(key), scale=np.log if is_factor else np.asarray)
    if found is None:
        return Change(0.0, (None, None), 0)
    higher = before if found.value < 0 else after
    if is_factor:  # A change in these counts only if the groups differ, on the side where it is higher.
        sure = len(judged_groups(higher)) > 1 and higher.estimate("fmr_ratio").beyond_noise
    else:
        sure = not higher.estimate(key).too_few_errors
    low, high = found.interval or (-np.inf, np.inf)
    direction = int(np.sign(found.value)) if sure and not low <= 0 <= high else 0
    value, low, high = np.exp([found.value, low, high]) if is_factor else (found.value, low, high)
    return Change(float(value), (defined(low), defined(high)), direction)


def verdict(changes: Mapping[str, Change], *, is_shown: bool = False) -> str:
    """Returns `helps`, `trade_off`, `harms` or `not_shown`. `is_shown`: another test found these groups more even."""
    gap, highest = changes["fmr_gap"], changes["highest_fmr"]
    rejects_more = max(changes["fnmr"].direction, changes["safe_fnmr"].direction) > 0
    # The gap also carries the noise of the lowest group, which has the fewest errors, so it is often the less sure.
    if min(gap.direction, highest.direction) < 0 and max(gap.value, highest.value) < 1:
        return "trade_off" if rejects_more else "helps"
    if max(gap.direction, highest.direction) > 0 or (rejects_more and not is_shown):
        return "harms"
    if rejects_more:
        return "trade_off"
    return "helps" if is_shown else "not_shown"
