"""Scored pairs, with the two identities that each one depends on."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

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

    def __len__(self) -> int:
        return len(self.scores)

    def below_by_person(self, threshold: float, people: int) -> np.ndarray:
        """Returns [2, people] how many genuine pairs of each person score under `threshold`, and how many there are."""
        cut = np.searchsorted(self.scores, threshold)
        return np.array([np.bincount(self.first[:end], self.weights[:end], people) for end in (cut, None)], float)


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
