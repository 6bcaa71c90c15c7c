"""A list of comparisons among images."""

import dataclasses
from typing import Self

import numpy as np

FOLDS = 10


def _blocks(count: int) -> np.ndarray:
    return np.repeat(np.arange(FOLDS), count // FOLDS + (np.arange(FOLDS) < count % FOLDS))


@dataclasses.dataclass(frozen=True)
class Pairs:
    """A list of comparisons: `rows` [pairs, 2] of a data set, and whether each pair shows the `same` person.

    Attributes:
        folds: each pair's fold in the cross-validation of a threshold.
        parts: each pair's subset, where a protocol fits one threshold to each subset, as RFW's does by race.
    """

    rows: np.ndarray
    same: np.ndarray
    folds: np.ndarray | None = None
    parts: np.ndarray | None = None

    @classmethod
    def in_folds(cls, rows: np.ndarray, same: np.ndarray) -> Self:
        """Makes ten consecutive folds. If one would lack genuine or impostor pairs, each kind is split separately."""
        if min(same.sum(), (~same).sum()) < FOLDS:
            return cls(rows, same)
        folds = _blocks(len(same))
        if len(np.unique(2 * folds + same)) < 2 * FOLDS:
            folds[same], folds[~same] = _blocks(same.sum()), _blocks((~same).sum())
        return cls(rows, same, folds)

    def among(self, kept: np.ndarray) -> "Pairs":
        """Returns the pairs of the images that a mask keeps, renumbered. Each pair stays in its fold."""
        whole = kept[self.rows].all(axis=1)
        folds, parts = (None if values is None else values[whole] for values in (self.folds, self.parts))
        return Pairs((np.cumsum(kept) - 1)[self.rows[whole]], self.same[whole], folds, parts)
