"""The verification task: do two images show the same person?"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import numpy as np

from fairjax.data.dataset import Dataset, digest
from fairjax.data.failures import as_cause
from fairjax.doubts import Doubt
from fairjax.errors import InputError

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


@dataclasses.dataclass(frozen=True)
class VerificationTask:
    """Images to compare by the cosine of their embeddings.

    Attributes:
        identity: each image's person, where known.
        attributes: by name, a value for each image: text ("" is unknown), or booleans for overlapping attributes.
        pairs: the comparisons to make. Without them, every two images are compared.
        flip: embed each image as the sum of its own embedding and its mirror image's.
        pair_rule: whether a pair counts for a yes/no attribute that `both` of its images have, or `either`.
        causes: why each image gives no embedding, or "". None if every image gives one, as far as is known.
        doubts: those of reading the set.
    """

    evaluator: ClassVar[str] = "verification"

    dataset: Dataset
    identity: np.ndarray | None
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    pairs: Pairs | None = None
    flip: bool = True
    pair_rule: str = "both"
    causes: np.ndarray | None = None
    doubts: tuple[Doubt, ...] = ()

    def __post_init__(self) -> None:
        if self.pairs is not None:
            usable = self.pairs.same.any() and not self.pairs.same.all()
        else:
            usable = self.identity is not None and 1 < len(np.unique(self.identity)) < len(self.identity)
        if not usable:
            raise InputError("A test set needs two readable images of one person, and two of different people.")

    def readable(self, mask_of: Callable[[Dataset], np.ndarray]) -> Self:
        """Keeps an image that fails, with its cause: it is a failure to acquire, and its pairs are rejected."""
        kept = mask_of(self.dataset)
        if kept.all():
            return self
        self.take(kept)  # Refuses a set of which too little is left.
        causes = np.full(len(kept), "", np.dtypes.StringDType())
        causes[~kept] = [as_cause(self.dataset.fault(row)) for row in np.flatnonzero(~kept).tolist()]
        return dataclasses.replace(self, causes=causes)

    def take(self, kept: np.ndarray) -> Self:
        """Returns the task of the images that a mask keeps."""
        return dataclasses.replace(
            self,
            dataset=self.dataset.take(kept),
            identity=None if self.identity is None else self.identity[kept],
            attributes={name: values[kept] for name, values in self.attributes.items()},
            pairs=None if self.pairs is None else self.pairs.among(kept),
            causes=None,
        )

    def fingerprint(self) -> str:
        """Covers the images that give an embedding."""
        if self.causes is not None:
            return self.take(self.causes == "").fingerprint()
        pairs = () if self.pairs is None else (self.pairs.rows, self.pairs.same, self.pairs.folds)
        return digest(self.dataset.fingerprint(), self.identity, *pairs, *self.attributes, *self.attributes.values())
