"""Weights that give the pairs of several groups the same conditions. They depend on no score.

The standard is all the groups' pairs together, thinned where a group has almost none. Each group is tilted to it by
entropy balancing (Hainmueller, 2012). docs/methods/adjusting.md has the formulas.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

MOST_WEIGHT = 5
# Errors crowd into the extremes of a condition, so the knots do too.
_KNOTS = (0, 0.02, 0.1, 0.35, 0.65, 0.9, 0.98, 1)
_MOST_WHOLE_KNOTS = 12
# How far a term may tilt the weights, as the standard deviation of a prior.
_ROUGH_PRIOR, _FINE_PRIOR = 1.0, 3.0
_MOST_STEPS = 50


def _ramps(values: np.ndarray, pooled: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Returns [N, pieces] a linear spline, each piece of which rises from 0 to 1 between two knots."""
    knots = np.unique(pooled)
    if len(knots) > _MOST_WHOLE_KNOTS:
        knots = np.unique(np.quantile(pooled, _KNOTS, weights=shares, method="inverted_cdf"))
    return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)


class Terms:
    """The functions of a pair's conditions whose means are made equal. Each has a range of at most 1.

    A condition is [pairs, 2, columns]. A pair has no first image, so a column enters as the lower and the higher of its
    two values, which leaves open which end is worse. Products stand for interactions.
    """

    def __init__(self, pooled: Mapping[str, np.ndarray], shares: np.ndarray) -> None:
        self._pooled, self._shares = pooled, shares

    def __call__(self, conditions: Mapping[str, np.ndarray]) -> np.ndarray:
        terms: list[np.ndarray] = []
        levels: list[np.ndarray] = []
        for name, pooled in self._pooled.items():
            ends = (np.min,) if (pooled[:, 0] == pooled[:, 1]).all() else (np.min, np.max)
            own = []
            for column in range(pooled.shape[2]):
                values, known = conditions[name][..., column], pooled[..., column]
                splines = [_ramps(end(values, axis=1), end(known, axis=1), self._shares) for end in ends]
                heights = [spline.mean(axis=1, keepdims=True) - 0.5 for spline in splines if spline.shape[1]]
                terms += [*splines, *(low * high for low, high in itertools.combinations(heights, 2))]
                own += [np.mean(heights, axis=0)] if heights else []
            terms += [level * other for level in own for other in levels]
            levels += own
        return np.hstack(terms)


def tilt(terms: np.ndarray, shares: np.ndarray, target: np.ndarray, penalty: float) -> np.ndarray:
    """Returns the λ for which the weights shares·exp(terms·λ) give the terms the means `target` − `penalty`·λ.

    It minimises log Σ shares·exp((terms − target)·λ) + penalty·|λ|²/2, which is strictly convex, by Newton's method.
    """
    centred, logs, slopes = terms - target, np.log(shares), np.zeros(len(target))

    def loss(slopes: np.ndarray) -> float:
        return special.logsumexp(logs + centred @ slopes) + penalty * slopes @ slopes / 2

    for _ in range(_MOST_STEPS):
        weights = special.softmax(logs + centred @ slopes)
        mean, scaled = weights @ centred, centred * np.sqrt(weights)[:, None]
        gradient = mean + penalty * slopes
        step = np.linalg.solve(scaled.T @ scaled - np.outer(mean, mean) + penalty * np.eye(len(mean)), gradient)
        if gradient @ step < 1e-10:
            break
        present = loss(slopes)
        while loss(slopes - step) > present:
            step /= 2
        slopes = slopes - step
    return slopes


class Standard:
    """The conditions that every group is weighted to.

    Attributes:
        shared: the share of the pooled pairs that it keeps. It is 1 where the groups overlap well.
        shared_by: the same for each group, if it alone set the standard.
    """

    def __init__(self, pooled: np.ndarray, shares: np.ndarray, means: np.ndarray, people: Sequence[float]) -> None:
        """Takes the pooled pairs' terms and shares, and each group's mean terms and effective number of people."""
        penalties = 1 / (np.asarray(people) * _ROUGH_PRIOR**2)
        # Every group is a part of the pool, so the pool can be tilted to it even where the reverse would fail.
        self._slopes = np.array([tilt(pooled, shares, *group) for group in zip(means, penalties, strict=True)]).T
        self._offsets = special.logsumexp(pooled @ self._slopes, b=shares[:, None], axis=0)
        kept = self._kept(self._log_densities(pooled))
        standard = shares * kept.min(axis=1)
        self.shared, self.shared_by, self._people = float(standard.sum()), shares @ kept, people
        self._means = standard @ pooled / self.shared

    def _log_densities(self, terms: np.ndarray) -> np.ndarray:
        """Returns [N, groups] the logarithm of how much more common such pairs are in each group than in the pool."""
        return terms @ self._slopes - self._offsets

    @staticmethod
    def _kept(log_densities: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(log_densities + np.log(MOST_WEIGHT), -100, 0))

    def weigh(self, group: int, terms: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
        """Returns a group's new counts, which have the same sum, and the furthest that a term's mean is still off."""
        densities = self._log_densities(terms)
        rough = counts * self._kept(densities).min(axis=1) / np.exp(np.maximum(densities[:, group], -100))
        slopes = tilt(terms, rough, self._means, 1 / (self._people[group] * _FINE_PRIOR**2))
        shares = special.softmax(np.log(rough) + terms @ slopes)
        return shares * counts.sum(), float(np.abs(shares @ terms - self._means).max(initial=0))
