"""The verification task: do two images show the same person?"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import numpy as np

from fairjax.data.dataset import Dataset, digest
from fairjax.data.failures import as_cause
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.pairs import Pairs
from fairjax.labels.reading import Reading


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
        reading: how its people, pairs and attributes were found.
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
    reading: Reading = dataclasses.field(default_factory=Reading)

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
        # Stored runs have the hash in which a lone attribute is called `group`.
        is_lone = [values.dtype != bool for values in self.attributes.values()] == [True]
        names = ["group"] if is_lone else self.attributes
        return digest(self.dataset.fingerprint(), self.identity, *pairs, *names, *self.attributes.values())
