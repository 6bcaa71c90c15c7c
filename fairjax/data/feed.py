"""Shuffled training batches that are a pure function of the seed and the step."""

import functools
import logging

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import WHOLE, Batch, Part
from fairjax.data.images import UnreadableImage
from fairjax.errors import InputError

_logger = logging.getLogger(__name__)
_REPLACEMENT_TRIES = 100


@functools.lru_cache(maxsize=3)  # Prefetching straddles the end of an epoch.
def _epoch_order(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)


class ShuffledFeed:
    """Each epoch is a fresh permutation of the data set, less its last partial batch.

    An unreadable example is replaced, fields and all, by another that depends only on the seed and on its own index.
    Up to `cache_mb` of framed images are kept, so a small set is decoded once and a large one is still streamed.
    """

    def __init__(self, dataset: Dataset, *, batch_size: int, seed: int, cache_mb: int = 0) -> None:
        if len(dataset) < batch_size:
            _logger.warning(f"Batches of {batch_size} repeat images, as there are only {len(dataset)} to train on.")
        self.dataset, self.batch_size, self.seed = dataset, batch_size, seed
        self.steps_per_epoch = max(1, len(dataset) // batch_size)
        self._cached_below = cache_mb * 2**20 // int(np.prod(dataset.frame.shape))
        self._cache: dict[int, np.ndarray] = {}

    def indices(self, step: int) -> np.ndarray:
        """Returns the examples of a step. Override this to sample another way."""
        epoch, position = divmod(step, self.steps_per_epoch)
        order = _epoch_order(len(self.dataset), self.seed, epoch)
        return order.take(np.arange(self.batch_size) + position * self.batch_size, mode="wrap")

    def __call__(self, step: int, part: Part = WHOLE) -> Batch:
        unreadable: dict[str, str] = {}
        wanted = part.of(self.indices(step)).tolist()
        indices, images = zip(*(self._read(index, unreadable) for index in wanted), strict=True)
        index = np.asarray(indices, np.int32)
        fields = {name: values[index] for name, values in self.dataset.fields.items()}
        return Batch({"image": np.stack(images), "index": index, **fields}, unreadable)

    def _read(self, wanted: int, unreadable: dict[str, str]) -> tuple[int, np.ndarray]:
        index = wanted
        for attempt in range(_REPLACEMENT_TRIES):
            try:
                if index >= self._cached_below:
                    return index, self.dataset.image(index)
                if index not in self._cache:
                    self._cache[index] = self.dataset.image(index)
                return index, self._cache[index]
            except UnreadableImage as error:
                unreadable[self.dataset.name(index)] = str(error)
                index = int(np.random.default_rng([self.seed, wanted, attempt, 1]).integers(len(self.dataset)))
        name, cause = next(iter(unreadable.items()))
        raise InputError(f"Hardly any training image can be read. The first is {name}: {cause}.")
