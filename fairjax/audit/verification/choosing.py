"""Chooses the lowest threshold at which the upper end of every group's FMR interval is within a limit.

The groups need not share the risk. The threshold is too low only if the bound of the truly worst group fails at that
group's true threshold, which is one event.
"""

import bisect
import dataclasses
import decimal
import functools
import itertools
import math
from collections.abc import Callable, Iterable

import numpy as np

from fairjax.audit.evidence.coverage import Coverage
from fairjax.audit.evidence.slack import CountUnlabelled
from fairjax.audit.intervals.pairs import Links, Population
from fairjax.audit.intervals.people import PersonCounts
from fairjax.audit.intervals.rates import MIN_IDENTITIES, Rate
from fairjax.errors import InputError, format_names

_MOST_PEOPLE = 10**12
# New people differ in their numbers of images, so the number that is just enough on average fails half the time.
_SPARE = 1.25


@dataclasses.dataclass(frozen=True)
class ThresholdChoice:
    """The threshold that keeps every group, and everyone together, within an FMR. Distances are negated.

    Attributes:
        limit: that FMR.
        threshold: the lowest that does.
        set_by: the label of the group that needs it, or "" for everyone.
        worst_case: the threshold that does so whatever the missing rows held. It is infinite if none does.
        pooled: the threshold that gives an overall FMR of `limit`, against which the cost is measured.
        at_pooled: by label, the FMR and FNMR there. The FNMR is None without genuine pairs.
    """

    limit: float
    threshold: float
    set_by: str
    worst_case: float
    pooled: float
    at_pooled: dict[str, tuple[float, float | None]]


class _Bounds:
    """The upper end of one population's FMR interval, by the threshold."""

    def __init__(
        self, label: str, population: Population, coverage: Coverage, unlabelled: CountUnlabelled | None
    ) -> None:
        self._curve, self._links = population.curve, Links(population.impostor)
        self._open, self._unlabelled = coverage.open_pairs("impostor", label), unlabelled

    def counts(self, threshold: float) -> PersonCounts:
        errors = int(self._curve.false_matches(threshold))
        return self._links.false_matches(threshold).scaled_to(errors, self._curve.impostor_count)

    def measured(self, threshold: float) -> float:
        return self.counts(threshold).upper_bound()

    def worst_case(self, threshold: float) -> float:
        impostors = self._open
        if self._unlabelled and impostors.unlabelled:
            impostors = dataclasses.replace(impostors, unlabelled_errors=self._unlabelled((threshold, threshold))[1])
        slack = impostors.slack(self._curve.impostor_count, [int(self._curve.false_matches(threshold))] * 3, threshold)
        # Complete data would count those errors as measured, so they widen the interval as well as move it.
        most = min(slack.errors + math.ceil(slack.added_errors), slack.trials)
        return dataclasses.replace(slack, most=most, added_errors=0).widen(0, self.measured(threshold))[1]


def _shortfall(flawless: PersonCounts, limit: float) -> str:
    """Says what a population needs before a threshold that accepts none of its impostors could show the limit."""
    has_people = flawless.sides == 2
    # Where each person meets every other, the pairs grow with the square of the people.
    all_meet = has_people and flawless.total_trials >= math.comb(flawless.people, 2)
    size = flawless.people if has_people else round(flawless.total_trials)

    def is_enough(more: int) -> bool:
        growth = 1 + more / size
        trials = flawless.trials * (growth if all_meet else 1)
        grown = dataclasses.replace(flawless, repeats=flawless.repeats * growth, trials=trials)
        return grown.effective_people >= MIN_IDENTITIES and grown.upper_bound() <= limit

    if is_enough(0):
        return ""
    more = bisect.bisect_left(range(_MOST_PEOPLE), True, key=is_enough)
    if has_people:
        more = math.ceil(_SPARE * (size + more)) - size
    return f"needs about {more:,} more {'people' if has_people else 'impostor pairs'} than its {size:,}"


def _first_within(bound: Callable[[float], float], limit: float, candidates: np.ndarray, start: int) -> int:
    if start == len(candidates) or bound(candidates[start]) <= limit:
        return start
    return bisect.bisect_left(candidates, True, start + 1, key=lambda threshold: bound(threshold) <= limit)


def _lowest_like(candidates: np.ndarray, position: int, everyone: Population) -> float:
    """Returns the lowest threshold that accepts the same impostors as a candidate, in the six digits that are printed.

    A printed threshold that was rounded down would accept every pair tied at the score below it.
    """
    refused, kept = candidates[position - 1], everyone.impostor
    if kept.weights[max(np.searchsorted(kept.scores, refused) - 1, 0)] > 1:  # Binned counts hold only at the edges.
        return float(candidates[position])
    rounded = float(decimal.Context(6, decimal.ROUND_CEILING).create_decimal(np.nextafter(refused, np.inf)))
    return rounded if position == len(candidates) - 1 else min(rounded, float(candidates[position]))


def choose_threshold(
    limit: float,
    everyone: Population,
    groups: Iterable[tuple[str, Population, CountUnlabelled | None]],
    coverage: Coverage,
) -> ThresholdChoice:
    """Refuses data that cannot show the limit at any threshold. `groups` is read once, to keep few in memory."""
    scores, pooled = everyone.curve.impostor, everyone.curve.threshold_at(limit)
    candidates = np.append(scores, np.nextafter(scores[-1], np.inf))
    first_within = functools.partial(_first_within, limit=limit, candidates=candidates)
    position, worst, set_by, at_pooled, shortfalls = 0, 0, "", {}, []
    for label, population, unlabelled in itertools.chain([("", everyone, None)], groups):
        curve = population.curve
        if not curve.impostor_count:
            shortfalls.append(f"{label} has no impostor pairs")
            continue
        bounds = _Bounds(label, population, coverage, unlabelled)
        if shortfall := _shortfall(bounds.counts(np.inf), limit):
            shortfalls.append(f"{label or 'the whole set'} {shortfall}")
            continue
        if (own := first_within(bounds.measured, start=position)) > position:
            position, set_by = own, label
        worst = first_within(bounds.worst_case, start=max(worst, position))
        fnmr = float(curve.false_non_matches(pooled) / curve.genuine_count) if curve.genuine_count else None
        at_pooled[label] = float(curve.false_matches(pooled) / curve.impostor_count), fnmr
    if shortfalls:
        raise InputError(
            f"These data cannot show an FMR within {limit:g} for every group, even with no false match: "
            f"{format_names(shortfalls, 12, '; ')}. Add so many or more, merge small groups, or raise --fmr-each."
        )
    threshold = _lowest_like(candidates, position, everyone)
    worst_case = _lowest_like(candidates, worst, everyone) if worst < len(candidates) else math.inf
    return ThresholdChoice(limit, threshold, set_by, worst_case, pooled, at_pooled)


def cost_of(choice: ThresholdChoice, population: Population, people: int) -> dict[str, object] | None:
    """Returns the rise in FNMR from the pooled threshold to the chosen one, or None without genuine pairs.

    It is the rate of genuine pairs between the two. Its interval is by person, with both thresholds as they stand.
    """
    curve, ends = population.curve, (min(choice.pooled, choice.threshold), choice.threshold, np.inf)
    if not curve.genuine_count:
        return None
    before, after, pairs = (population.genuine.below_by_person(end, people) for end in ends)
    exact = int(curve.false_non_matches(ends[1]) - curve.false_non_matches(ends[0]))
    rate = Rate.of(PersonCounts.of(after - before, pairs).scaled_to(exact, curve.genuine_count)).bounded()
    return {"value": rate.value, "interval": [*rate.bounds()]}
