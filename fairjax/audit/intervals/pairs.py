"""Scored pairs, with the two identities that each one depends on."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np

from fairjax.audit.intervals.people import PersonCounts
from fairjax.metrics.verification import ErrorCurve


@dataclasses.dataclass(frozen=True, eq=False)
class ScoredPairs:
    """Pairs of one class, by ascending score.

    Attributes:
        scores: [N] similarities.
        first, second: [N] the identities' numbers. Equal in a genuine pair, and in one whose identities are unknown.
        weights: [N] how many pairs each stands for. It is 1 unless the pairs are a sample of a very large set.
    """

    scores: np.ndarray
    first: np.ndarray
    second: np.ndarray
    weights: np.ndarray

    @classmethod
    def unweighted(cls, scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> Self:
        return cls(scores, first, second, np.broadcast_to(np.int32(1), len(scores)))

    @classmethod
    def ordered(cls, scores: np.ndarray, first: np.ndarray, second: np.ndarray, weight: int = 1) -> Self:
        order = np.argsort(scores)
        weights = np.broadcast_to(np.int32(weight), len(order))
        return cls(scores[order].astype(np.float64, copy=False), first[order], second[order], weights)

    @classmethod
    def joined(cls, bands: Sequence[Self]) -> Self:
        """Concatenates bands of scores, which must come in ascending order."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(*(np.concatenate([getattr(band, name) for band in bands]) for name in names))

    @classmethod
    def sampled(cls, blocks: Iterable[Sequence[np.ndarray]], cut: float, *, below: int = 1, above: int = 1) -> Self:
        """Keeps one pair in `below` of those under `cut`, and one in `above` of the others.

        Errors lie in one tail of the scores, so the bootstrap needs only a sample of the rest. A block is the pairs'
        scores, first people and second people.
        """
        nothing = np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32)
        low, high, random = [nothing], [nothing], np.random.default_rng(0)
        for scores, first, second in blocks:
            for band, is_in_band, stride in ((low, scores < cut, below), (high, scores >= cut, above)):
                rows = np.flatnonzero(is_in_band)[random.integers(stride) :: stride]
                band.append((scores[rows], first[rows], second[rows]))
        bands = []
        for band, stride in ((low, below), (high, above)):
            scores, first, second = map(np.concatenate, zip(*band, strict=True))
            bands.append(cls.ordered(scores, first, second, stride))
        return cls.joined(bands)

    def __len__(self) -> int:
        return len(self.scores)

    def below_by_person(self, threshold: float, people: int) -> np.ndarray:
        """Returns how many genuine pairs of each person score under `threshold`."""
        cut = np.searchsorted(self.scores, threshold)
        return np.bincount(self.first[:cut], self.weights[:cut], people).astype(float)


def link_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns a number for each two people, whichever is first."""
    keys = np.minimum(first, second).astype(np.int64)
    keys <<= 32
    keys |= np.maximum(first, second)
    return keys


def _by_link(pairs: ScoredPairs, start: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the ascending keys of the links that the pairs from `start` on make, and the weight of each."""
    keys, weights = link_keys(pairs.first[start:], pairs.second[start:]), pairs.weights[start:]
    # Sorting values is several times faster than sorting positions, which is left only to merge the sorted bands.
    bands = np.split(keys, np.flatnonzero(weights[1:] != weights[:-1]) + 1)
    for band in bands:
        band.sort()
    if len(bands) > 1:
        order = np.argsort(keys, kind="stable")
        keys, weights = keys[order], weights[order]
    is_new = np.ones(len(keys), bool)
    is_new[1:] = keys[1:] != keys[:-1]
    starts = np.flatnonzero(is_new)
    return keys[starts], np.add.reduceat(weights, starts, dtype=float)


class Links:
    """Impostor pairs, by the two people whom they link. If the people are unknown, the pairs are independent."""

    def __init__(self, pairs: ScoredPairs) -> None:
        self._pairs = pairs
        self._links, self._sizes = _by_link(pairs, 0)
        self._has_people = bool((pairs.first != pairs.second).any())
        self._people = int(max(pairs.first.max(), pairs.second.max())) + 1
        self._trials = self._by_person(self._links, self._sizes)
        self._total, self._squares = self._sizes.sum(), self._sizes @ self._sizes
        # The mean size of a pair's link. A sampled pair stands for pairs of other links, so its own weight is left out.
        own = np.einsum("i,i", pairs.weights, pairs.weights, dtype=float)
        self._link_size = 1 + max(self._squares - own, 0) / self._total

    def _by_person(self, links: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        low, high = links >> 32, links & 0xFFFFFFFF
        if not self._has_people:
            return np.bincount(low, amounts, self._people)
        # Among named people, a pair that has only one number gets a second of its own.
        high[low == high] += self._people
        return np.bincount(low, amounts, 2 * self._people) + np.bincount(high, amounts, 2 * self._people)

    def false_matches(self, threshold: float) -> PersonCounts:
        links, errors = _by_link(self._pairs, int(np.searchsorted(self._pairs.scores, threshold)))
        by_person = self._by_person(links, errors).astype(float)
        if not self._has_people:
            return PersonCounts.of(by_person, self._trials, cluster_size=1)
        rate, sizes = errors.sum() / self._total, self._sizes[np.searchsorted(self._links, links)]
        # A link with no error has the residual -rate·size.
        squares = np.square(errors - rate * sizes).sum() + rate**2 * (self._squares - sizes @ sizes)
        return PersonCounts.of_pairs(by_person, self._trials, self._link_size, squares)


@dataclasses.dataclass(frozen=True, eq=False)
class Population:
    """All the pairs, or those of one group.

    Attributes:
        genuine, impostor: the pairs that the bootstrap resamples.
        curve: the counts of errors that the metrics come from.
        eer_tolerance: how far the curve's EER may lie from the exact one, because low scores are binned.
    """

    genuine: ScoredPairs
    impostor: ScoredPairs
    curve: ErrorCurve
    eer_tolerance: float = 0.0

    @classmethod
    def of(cls, genuine: ScoredPairs, impostor: ScoredPairs) -> Self:
        """Takes every pair, and no sample."""
        return cls(genuine, impostor, ErrorCurve(genuine.scores, impostor.scores))
