"""Compares a map with doing nothing, on the same held-out people.

A small group's FMR rests on a handful of errors, and is too noisy to choose by. So the check extrapolates the
threshold that each group would need from its highest 5% of impostor scores, and gives each pair of people one vote.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy  # It loads `stats` on first use, which applying a map never makes.

from fairjax.debias.lifting import WITHIN_GROUP
from fairjax.debias.vectors import means_by
from fairjax.metrics.verification import ErrorCurve

_TAIL = 0.05
_MOST_EXCESS = 3.0  # In standard deviations, so that a mislabelled pair does not decide.
_LEAST_PEOPLE = 5
_NORMAL_QUANTILE = 1.645  # The tests are one-sided, at 5%.
_FNMR_FACTOR, _SAFE_FACTOR = 1.1, 2.0


@dataclasses.dataclass(frozen=True)
class FoldScore:
    """The between-group variance of log FMR, and the false non-matches, on one fold.

    Attributes:
        variance: over people, of the log FMR that their group's threshold implies.
        influence: [people, people] of each pair of people on that.
        misses, genuine: [people] genuine pairs that are rejected at the target FMR, and all of them.
        highest_fmr: of a group or of all pairs, at the threshold that the model has without a map.
    """

    variance: float
    influence: np.ndarray
    misses: np.ndarray
    genuine: np.ndarray
    highest_fmr: float


def _votes(scores: np.ndarray, people: np.ndarray, level: float) -> tuple[np.ndarray, float]:
    """Returns [people, people] terms whose mean estimates the threshold, and the spread of the impostor scores.

    The threshold is `level` standard deviations above the mean if the scores are Gaussian.
    """
    impostor = scores[people[:, None] < people]
    cut, spread = np.quantile(impostor, 1 - _TAIL), float(impostor.std())
    shortfall = cut + np.clip(scores - cut, 0, _MOST_EXCESS * spread) / _TAIL
    reach = level * _TAIL / scipy.stats.norm.pdf(scipy.stats.norm.isf(_TAIL))
    return means_by(people, means_by(people, scores + reach * (shortfall - scores)).T), spread


def _members(groups: np.ndarray) -> list[np.ndarray]:
    return [own for group in range(groups.max() + 1) if (own := groups == group).sum() >= _LEAST_PEOPLE]


def _noise(influence: np.ndarray) -> float:
    """Returns the variance of a sum over pairs of people, from the [people, people] influence of each."""
    by_pair = np.square(influence).sum() / 2
    return max(np.square(influence.sum(axis=1)).sum() - by_pair, by_pair)


def _variance_of_groups(
    scores: np.ndarray, people: np.ndarray, groups: np.ndarray, fmr: float
) -> tuple[float, np.ndarray]:
    influence, level = np.zeros((len(groups), len(groups)), np.float32), scipy.stats.norm.isf(WITHIN_GROUP * fmr)
    members = _members(groups)
    if len(members) < 2:
        return 0.0, influence
    found = [_votes(scores[np.ix_(own[people], own[people])], people[own[people]], level) for own in members]
    sizes = np.sum(members, axis=1)
    pairs, weights = sizes * (sizes - 1) / 2, sizes / sizes.sum()
    thresholds = np.array([np.triu(votes, 1).sum() for votes, _ in found]) / pairs
    # How fast the log FMR falls as the threshold rises.
    slope = (
        scipy.stats.norm.pdf(level) / scipy.stats.norm.sf(level) / max(weights @ [spread for _, spread in found], 1e-9)
    )
    deviations = slope * (thresholds - weights @ thresholds)
    pulls = 2 * weights * deviations * slope / pairs
    for own, (votes, _), threshold, pull in zip(members, found, thresholds, pulls, strict=True):
        influence[np.ix_(own, own)] = pull * (votes - threshold)
    np.fill_diagonal(influence, 0)
    return float(weights @ deviations**2), influence


def _highest_fmr(accepted: np.ndarray, people: np.ndarray, groups: np.ndarray) -> float:
    """Each group counts one false match more than it has, so that a single chance error cannot double a rate."""
    members = [own[people] for own in _members(groups)]
    impostors = [accepted[np.ix_(own, own)][people[own, None] < people[own]] for own in members]
    impostors.append(accepted[people[:, None] < people])
    return float(max((each.sum() + 1) / each.size for each in impostors))


def score_fold(unit: np.ndarray, people: np.ndarray, groups: np.ndarray, fmr: float, old_threshold: float) -> FoldScore:
    """Scores all pairs of unit rows. `groups` has each numbered person's group, or -1."""
    scores = unit @ unit.T
    threshold = ErrorCurve([], scores[people[:, None] < people]).threshold_at(fmr)
    first, second = np.nonzero(np.triu(people[:, None] == people, 1))
    misses = np.bincount(people[first], scores[first, second] < threshold, len(groups))
    genuine = np.bincount(people[first], minlength=len(groups))
    highest_fmr = _highest_fmr(scores >= old_threshold, people, groups)
    return FoldScore(*_variance_of_groups(scores, people, groups, fmr), misses, genuine, highest_fmr)


def gap_terms(unit: np.ndarray, people: np.ndarray, groups: np.ndarray, lifted: np.ndarray, fmr: float) -> np.ndarray:
    """Returns one fold's terms for `shown_gap`. `lifted` has each person's share of the whole lift, from 0 to 1."""
    members, terms = _members(groups), np.zeros(3)
    for own in members:
        rows, size = unit[own[people]], own.sum()
        votes = _votes(rows @ rows.T, people[own[people]], scipy.stats.norm.isf(WITHIN_GROUP * fmr))[0]
        threshold = votes[np.triu_indices(size, 1)].mean()
        # A height h multiplies 1 − s by 1 − h, so it is a step in the logarithm.
        headroom = max(1 - threshold, 0.01)
        influence = (votes - threshold) * (1 - np.eye(size)) / (size * (size - 1) / 2) / headroom
        offset = lifted[own].mean() - lifted[np.any(members, axis=0)].mean()
        terms += size * offset * np.array([np.log(headroom), offset, size * offset * _noise(influence)])
    return terms


def shown_gap(covariance: float, variance: float, noise: float) -> float:
    """Returns a lower bound on the height that would even the groups out, from the sum of the folds' `gap_terms`.

    It regresses the groups' thresholds on their shares of the lift.
    """
    return float(-np.expm1(-max(covariance - _NORMAL_QUANTILE * np.sqrt(noise), 0) / max(variance, 1e-9)))


@dataclasses.dataclass(frozen=True)
class HeadToHead:
    """The scores without and with a map, pooled over folds. Pairs that share a person count as dependent.

    Attributes:
        unevenness: the factor by which the FMR of a person's group typically differs from the mean, on each side.
        is_more_even, is_less_even: whether that falls, or rises, beyond noise.
        rejects_more: whether the FNMR rises by over a tenth, beyond noise.
        fails_safe: whether, at the model's own threshold, the highest FMR stays within twice the model's.
    """

    unevenness: tuple[float, float]
    fnmr: tuple[float, float]
    is_more_even: bool
    is_less_even: bool
    rejects_more: bool
    fails_safe: bool


def compare(before: Sequence[FoldScore], after: Sequence[FoldScore]) -> HeadToHead:
    """Each side has one score for each fold. The folds share no people."""
    noise = sum(_noise(new.influence - old.influence) for old, new in zip(before, after, strict=True))
    variances = np.array([sum(fold.variance for fold in side) for side in (before, after)])
    misses = np.array([np.concatenate([fold.misses for fold in side]) for side in (before, after)])
    genuine = np.concatenate([fold.genuine for fold in before])
    fnmr, extra = misses.sum(axis=1) / max(genuine.sum(), 1), misses[1] - _FNMR_FACTOR * misses[0]
    return HeadToHead(
        tuple(np.exp(np.sqrt(variances / len(before))).tolist()),
        tuple(fnmr.tolist()),
        bool(variances[0] - variances[1] > _NORMAL_QUANTILE * np.sqrt(noise)),
        bool(variances[1] - variances[0] > _NORMAL_QUANTILE * np.sqrt(noise)),
        bool(extra.sum() > _NORMAL_QUANTILE * np.linalg.norm(extra - (fnmr[1] - _FNMR_FACTOR * fnmr[0]) * genuine)),
        sum(fold.highest_fmr for fold in after) <= _SAFE_FACTOR * sum(fold.highest_fmr for fold in before),
    )
