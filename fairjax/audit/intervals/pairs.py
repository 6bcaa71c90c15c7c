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


class Links:
    """Impostor pairs, by the two people whom they link. If the people are unknown, the pairs are independent."""

    def __init__(self, pairs: ScoredPairs) -> None:
        self._pairs = pairs
        low, high = np.minimum(pairs.first, pairs.second), np.maximum(pairs.first, pairs.second)
        keys, self._link = np.unique(low.astype(np.int64) << 32 | high, return_inverse=True)
        self._low, self._high = keys >> 32, keys & 0xFFFFFFFF
        self._has_people = bool((self._low != self._high).any())
        if self._has_people:  # Among named people, a pair that has only one number gets a second of its own.
            self._high = np.where(self._low == self._high, self._high + self._high.max() + 1, self._high)
        self._sizes = np.bincount(self._link, pairs.weights)
        self._trials = self._by_person(self._sizes)
        # The mean size of a pair's link. A sampled pair stands for pairs of other links, so its own weight is left out.
        weights = pairs.weights.astype(float)
        self._link_size = 1 + max(self._sizes @ self._sizes - weights @ weights, 0) / weights.sum()

    def _by_person(self, amounts: np.ndarray) -> np.ndarray:
        length = int(self._high.max()) + 1
        return np.bincount(self._low, amounts, length) + self._has_people * np.bincount(self._high, amounts, length)

    def false_matches(self, threshold: float) -> PersonCounts:
        cut = np.searchsorted(self._pairs.scores, threshold)
        errors = np.bincount(self._link[cut:], self._pairs.weights[cut:], len(self._sizes))
        if not self._has_people:
            return PersonCounts.of(self._by_person(errors), self._trials, cluster_size=1)
        residuals = errors - errors.sum() / self._sizes.sum() * self._sizes
        return PersonCounts.of_pairs(self._by_person(errors), self._trials, self._link_size, residuals @ residuals)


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
