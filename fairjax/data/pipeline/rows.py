"""Rows of features in training: their source, how a batch is drawn, and their views."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fairjax.data.dataset import Dataset, digest
from fairjax.data.experiment import WHOLE, Batch, Part
from fairjax.settings import bounded

PARTNERS = 3


@dataclasses.dataclass(frozen=True)
class RowSource:
    """Float32 [rows, features]. `positions` are their places in the file, from 0."""

    values: np.ndarray
    positions: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def name(self, index: int) -> str:
        return f"row {self.positions[index] + 1}"

    def read(self, index: int) -> np.ndarray:
        return self.values[index, None, None]

    def fingerprint(self) -> str:
        return digest(self.values.shape, self.values)


def decoupling_weights(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Returns P(label) P(group) / P(label, group) for each row (Kamiran and Calders, 2012).

    Under these weights the two are independent and keep their frequencies, provided that every combination occurs.
    """

    def frequency(values: np.ndarray) -> np.ndarray:
        _, codes, counts = np.unique(values, axis=0, return_inverse=True, return_counts=True)
        return counts[codes] / len(values)

    return frequency(labels) * frequency(groups) / frequency(np.column_stack([labels, groups]))


class RowFeed:
    """Draws each batch afresh, with replacement and in proportion to `weights`.

    An example is [candidates, 1, features]: the row itself, and with `kin`, `PARTNERS` random rows of the same number
    in it. Its field `code` has its group in each attribute as one-hot bits.
    """

    def __init__(
        self, dataset: Dataset, weights: np.ndarray, kin: np.ndarray | None, *, batch_size: int, steps: int, seed: int
    ) -> None:
        assert isinstance(dataset.source, RowSource)
        self.dataset, self.batch_size, self.steps_per_epoch, self.seed = dataset, batch_size, steps, seed
        self._values, self._kin = dataset.source.values, kin
        self._thresholds = np.cumsum(weights)[:-1] / weights.sum()
        if kin is not None:
            self._by_kin, self._sizes = np.argsort(kin, kind="stable"), np.bincount(kin)
            self._starts = np.cumsum(self._sizes) - self._sizes
        self._group_counts = dataset.fields["group"].max(axis=0) + 1 if "group" in dataset.fields else ()

    def __call__(self, step: int, part: Part = WHOLE) -> Batch:
        random = np.random.default_rng([self.seed, step])
        drawn = np.searchsorted(self._thresholds, random.random((self.batch_size, 1)), side="right")
        if self._kin is not None:
            kin = self._kin[drawn]
            places = self._starts[kin] + random.integers(self._sizes[kin], size=(self.batch_size, PARTNERS))
            drawn = np.hstack([drawn, self._by_kin[places]])
        drawn = part.of(drawn)
        index = drawn[:, 0].astype(np.int32)
        fields = {name: values[index] for name, values in self.dataset.fields.items()}
        if "group" in fields:
            bits = [fields["group"][:, [n]] == np.arange(count) for n, count in enumerate(self._group_counts)]
            fields["code"] = np.hstack(bits).astype(np.float32)
        return Batch({"image": self._values[self.dataset.rows[drawn]][:, :, None], "index": index, **fields})


@dataclasses.dataclass(frozen=True, eq=False)
class RowViews:
    """Takes one of an example's candidates, sets a fraction `mask` of its features to their `mean`, and adds noise.

    The Gaussian noise has `noise` times each feature's standard deviation.
    """

    mean: np.ndarray
    std: np.ndarray
    noise: float = bounded(at_least=0)
    mask: float = bounded(at_least=0, below=1)

    def __call__(self, key: Any, candidates: Any) -> Any:
        choice_key, mask_key, noise_key = jax.random.split(key, 3)
        row = jax.random.choice(choice_key, candidates, (1,)) if len(candidates) > 1 else candidates
        if self.mask:
            row = jnp.where(jax.random.bernoulli(mask_key, self.mask, row.shape), self.mean, row)
        return row + self.noise * self.std * jax.random.normal(noise_key, row.shape) if self.noise else row
