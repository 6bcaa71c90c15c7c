"""Weights that give the pairs of several groups the same conditions. They depend on no score.

The standard is all the groups' pairs together, thinned where a group has almost none. Each group is tilted to it by
entropy balancing (Hainmueller, 2012). docs/methods/adjusting.md has the formulas.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, special

from fairjax.labels.categories import MOST_NUMBERED_CATEGORIES

MOST_WEIGHT = 5
# As ranks. Errors crowd into the extremes of a condition, so the knots do too, and the places at which a step may be.
_KNOTS = np.array([0, 0.02, 0.1, 0.35, 0.65, 0.9, 0.98, 1])
_PLACES = np.sin(np.linspace(0, np.pi / 2, 402)[1:-1]) ** 2
_MOST_STEPS, _LEAST_CHI_SQUARED = 8, 4
# How far a term may tilt the weights, as the standard deviation of a prior.
_ROUGH_PRIOR, _FINE_PRIOR = 1.0, 3.0
# A group lacks the conditions beyond its range if so many of its people would be expected there: the rule of three.
_LEAST_MISSED = -np.log(0.05)
_MOST_ITERATIONS = 50


class Pairs(NamedTuple):
    """By name, the pairs' `conditions` as [pairs, 2, columns], and how many pairs each of them `counts` for."""

    conditions: Mapping[str, np.ndarray]
    counts: np.ndarray


def _ramps(ranks: np.ndarray) -> np.ndarray:
    """Returns [N, pieces] a linear spline, each piece of which rises from 0 to 1 between two knots."""
    return np.clip((ranks[:, None] - _KNOTS[:-1]) / np.diff(_KNOTS), 0, 1)


def _steps(histograms: np.ndarray, people: np.ndarray) -> list[int]:
    """Returns the places at which a group's density jumps, as at an age limit, given [groups, places + 1] counts.

    It is forward selection: each is the step in which a group differs most from the pool, given the spline and the
    steps before it.
    """
    pooled, bins = histograms.sum(axis=0) / histograms.sum(), np.arange(histograms.shape[1])
    root = np.sqrt(pooled)[:, None]
    densities = (histograms / histograms.sum(axis=1, keepdims=True)).T / np.maximum(root, 1e-12)
    known = linalg.orth(root * np.column_stack([np.ones(len(bins)), _ramps(np.cumsum(pooled) - pooled / 2)]))
    steps, chosen = root * (bins[:, None] > bins[:-1]), []
    for _ in range(_MOST_STEPS):
        steps -= known @ (known.T @ steps)
        squares = np.square(steps).sum(axis=0)
        gains = (np.square(steps.T @ densities) * people).max(axis=1) / (squares + 1e-12)
        if gains.max(initial=0) < _LEAST_CHI_SQUARED:
            break
        chosen.append(best := int(gains.argmax()))
        known = steps[:, [best]] / np.sqrt(squares[best])
    return chosen


class _Curve:
    """The terms of one number. They depend only on its order, so no outlier flattens them."""

    def __init__(self, values: Sequence[np.ndarray], counts: Sequence[np.ndarray], people: np.ndarray) -> None:
        """Takes each group's values, their counts and its effective number of people."""
        self._values, positions = np.unique(np.concatenate(values), return_inverse=True)
        shares = np.bincount(positions, np.concatenate(counts))
        shares = shares / shares.sum()
        self._ranks = np.cumsum(shares) - shares / 2
        self._is_smooth = len(shares) > MOST_NUMBERED_CATEGORIES
        self._cuts = self._values[1:]
        if self._is_smooth:
            nearest = np.interp(_PLACES, np.cumsum(shares)[:-1], np.arange(1, len(shares))).round()
            places = self._values[np.unique(nearest).astype(int)]
            bins = [np.searchsorted(places, own, side="right") for own in values]
            histograms = [np.bincount(*own, len(places) + 1) for own in zip(bins, counts, strict=True)]
            self._cuts = places[_steps(np.array(histograms), people)]

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns [N, terms] for some of the values that it was made of, and their [N, 1] ranks less a half."""
        ranks, steps = self._ranks[np.searchsorted(self._values, values)], values[:, None] >= self._cuts
        return np.hstack([_ramps(ranks), steps]) if self._is_smooth else steps, ranks[:, None] - 0.5


class Terms:
    """The functions of a pair's conditions whose means are made equal. Each has a range of at most 1.

    A pair has no first image, so a column enters as the lower and the higher of its two values, which leaves open which
    end is worse. Products stand for interactions.
    """

    def __init__(self, groups: Sequence[Pairs], people: np.ndarray) -> None:
        self._curves: dict[str, dict[int, list[tuple[np.ufunc, _Curve]]]] = {}
        for name in groups[0].conditions:
            self._curves[name] = {}
            for column in range(groups[0].conditions[name].shape[2]):
                sides = [group.conditions[name][..., column].T for group in groups]
                if all((own == sides[0][0, 0]).all() for own in sides):
                    continue
                ends = [np.minimum] if all(np.array_equal(*own) for own in sides) else [np.minimum, np.maximum]
                self._curves[name][column] = [
                    (end, _Curve([end(*own) for own in sides], [group.counts for group in groups], people))
                    for end in ends
                ]

    def __call__(self, pairs: Pairs) -> np.ndarray:
        terms: list[np.ndarray] = []
        levels: list[np.ndarray] = []
        for name, columns in self._curves.items():
            own = []
            for column, curves in columns.items():
                sides = pairs.conditions[name][..., column].T
                pieces, heights = zip(*(curve(end(*sides)) for end, curve in curves), strict=True)
                terms += [*pieces, *(low * high for low, high in itertools.combinations(heights, 2))]
                own.append(np.mean(heights, axis=0))
            terms += [level * other for level in own for other in levels]
            levels += own
        return np.hstack([np.empty((len(pairs.counts), 0)), *terms])


def tilt(terms: np.ndarray, shares: np.ndarray, target: np.ndarray, penalty: float) -> np.ndarray:
    """Returns the λ for which the weights shares·exp(terms·λ) give the terms the means `target` − `penalty`·λ.

    It minimises log Σ shares·exp((terms − target)·λ) + penalty·|λ|²/2, which is strictly convex, by Newton's method.
    """
    centred, logs, slopes = terms - target, np.log(shares), np.zeros(len(target))

    def loss(slopes: np.ndarray) -> float:
        return special.logsumexp(logs + centred @ slopes) + penalty * slopes @ slopes / 2

    for _ in range(_MOST_ITERATIONS):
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


class Profile(NamedTuple):
    """The mean, the lowest and the highest value of each term in one group."""

    means: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @classmethod
    def of(cls, terms: np.ndarray, counts: np.ndarray) -> Self:
        return cls(np.average(terms, axis=0, weights=counts), terms.min(axis=0), terms.max(axis=0))


class Standard:
    """The conditions that every group is weighted to.

    Attributes:
        shared: the share of the pooled pairs that it keeps. It is 1 where the groups overlap well.
        shared_by: the same for each group, if it alone set the standard.
        shares: those of the pooled pairs in it.
    """

    def __init__(self, pooled: np.ndarray, shares: np.ndarray, groups: Sequence[Profile], people: np.ndarray) -> None:
        """Takes the pooled pairs' terms and shares, and each group's profile and effective number of people."""
        self._people, self._ranges, slopes = people, [], []
        for group, count in zip(groups, people, strict=True):
            # Every group is a part of the pool, so the pool can be tilted to it even where the reverse would fail.
            slopes.append(tilt(pooled, shares, group.means, 1 / (count * _ROUGH_PRIOR**2)))
            lowest = np.where(count * shares @ (pooled < group.lowest) < _LEAST_MISSED, -np.inf, group.lowest)
            highest = np.where(count * shares @ (pooled > group.highest) < _LEAST_MISSED, np.inf, group.highest)
            self._ranges.append((lowest, highest))
        self._slopes = np.array(slopes).T
        self._offsets = special.logsumexp(pooled @ self._slopes, b=shares[:, None], axis=0)
        kept = self._kept(self._log_densities(pooled))
        standard = shares * kept.min(axis=1)
        self.shared, self.shared_by = float(standard.sum()), shares @ kept
        self.shares = standard / self.shared
        self._means = self.shares @ pooled

    def _log_densities(self, terms: np.ndarray) -> np.ndarray:
        """Returns [N, groups] the logarithm of how much more common such pairs are in each group than in the pool."""
        lacks = np.array([((terms < lowest) | (terms > highest)).any(axis=1) for lowest, highest in self._ranges]).T
        return np.where(lacks, -np.inf, terms @ self._slopes - self._offsets)

    @staticmethod
    def _kept(log_densities: np.ndarray) -> np.ndarray:
        return np.exp(np.clip(log_densities + np.log(MOST_WEIGHT), -100, 0))

    def weigh(self, group: int, terms: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
        """Returns a group's new counts, which have the same sum, and the furthest that a term's mean is still off."""
        densities = self._log_densities(terms)
        rough = counts * self._kept(densities).min(axis=1) / np.exp(np.maximum(densities[:, group], -100))
        slopes = tilt(terms, rough, self._means, 1 / (self._people[group] * _FINE_PRIOR**2))
        shares = special.softmax(np.log(rough) + terms @ slopes)
        shares[shares < 1e-20] = 0  # An error outside the standard must not leave a rate to divide by.
        return shares * counts.sum(), float(np.abs(shares @ terms - self._means).max(initial=0))
