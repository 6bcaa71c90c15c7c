"""Shuffled training batches that are a pure function of the seed and the step."""

import functools
import logging
import math

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import WHOLE, Batch, Part, aligned_bytes
from fairjax.errors import InputError

_logger = logging.getLogger(__name__)
_REPLACEMENT_TRIES = 100
_STORED_UP_TO = 2**16  # A longer order is computed as it is needed, so memory hardly grows with the data set.
_ROUNDS = 8
_DEVICES = 8


@functools.lru_cache(maxsize=3)  # Prefetching straddles the end of an epoch.
def _drawn(size: int, seed: int, epoch: int) -> np.ndarray:
    """Returns the whole order of a small set. For a large set, returns the round functions of a Feistel network."""
    random, side = np.random.default_rng([seed, epoch]), math.isqrt(size) + 1
    return random.permutation(size) if size <= _STORED_UP_TO else random.integers(side, size=(_ROUNDS, side))


def shuffled(positions: np.ndarray, *, size: int, seed: int, epoch: int) -> np.ndarray:
    """Returns the examples at `positions` in the epoch's random permutation of `range(size)`."""
    drawn = _drawn(size, seed, epoch)
    if size <= _STORED_UP_TO:
        return drawn[positions]
    side = drawn.shape[1]
    values, pending = positions.astype(np.int64), np.ones(len(positions), bool)
    # The network permutes a square that is a little too large. Whatever lands outside goes through it again.
    while pending.any():
        left, right = np.divmod(values[pending], side)
        for shifts in drawn:
            left, right = right, (left + shifts[right]) % side
        values[pending] = left * side + right
        pending = values >= size
    return values


class ShuffledFeed:
    """Each epoch is a fresh permutation of the data set. Its last partial batch is dropped.

    With `last_batch` that batch is kept, as PyTorch's loader keeps it, but for the few rows that 8 devices could not
    share. The step then compiles twice.

    An unreadable example is replaced, fields and all, by another that depends only on the seed and on its own index.
    Up to `cache_mb` of framed images are kept, so a small set is decoded once and a large one is still streamed.
    """

    def __init__(
        self, dataset: Dataset, *, batch_size: int, seed: int, cache_mb: int = 0, last_batch: bool = False
    ) -> None:
        if len(dataset) < batch_size:
            _logger.info(f"Batches of {batch_size} repeat images, as there are only {len(dataset)} to train on.")
        self.dataset, self.batch_size, self.seed = dataset, batch_size, seed
        whole, left_over = divmod(max(len(dataset), batch_size), batch_size)
        self.last_rows = left_over // _DEVICES * _DEVICES if last_batch else 0
        self.steps_per_epoch = whole + (self.last_rows > 0)
        self._cached_below = cache_mb * 2**20 // math.prod(dataset.frame.shape)
        self._cache: dict[int, np.ndarray] = {}

    def indices(self, step: int) -> np.ndarray:
        """Returns the examples of a step. Override this to sample another way."""
        epoch, position = divmod(step, self.steps_per_epoch)
        rows = self.last_rows if self.last_rows and position == self.steps_per_epoch - 1 else self.batch_size
        positions = (np.arange(rows) + position * self.batch_size) % len(self.dataset)
        return shuffled(positions, size=len(self.dataset), seed=self.seed, epoch=epoch)

    def __call__(self, step: int, part: Part = WHOLE) -> Batch:
        return self.read(part.of(self.indices(step)))

    def read(self, examples: np.ndarray) -> Batch:
        """Returns these examples as a batch."""
        index = examples.astype(np.int32)
        images = aligned_bytes(len(index), *self.dataset.frame.shape)
        unreadable: dict[str, str] = {}
        for row, cause in self._read(images, index).items():
            unreadable[self.dataset.name(index[row])] = cause
            index[row] = self._replace(int(index[row]), images[row], unreadable)
        fields = {name: values[index] for name, values in self.dataset.fields.items()}
        return Batch({"image": images, "index": index, **fields}, unreadable)

    def _read(self, images: np.ndarray, index: np.ndarray) -> dict[int, str]:
        """Fills `images`, and returns the cause, by row, of each that cannot be read."""
        examples = index.tolist()
        fresh = [row for row, example in enumerate(examples) if example not in self._cache]
        failures = self.dataset.read_into([images[row] for row in fresh], index[fresh])
        causes = {fresh[position]: cause for position, cause in failures.items()}
        for row, example in enumerate(examples):
            if example in self._cache:
                images[row] = self._cache[example]
            elif example < self._cached_below and row not in causes:
                self._cache[example] = images[row].copy()
        return causes

    def _replace(self, wanted: int, image: np.ndarray, unreadable: dict[str, str]) -> int:
        for attempt in range(_REPLACEMENT_TRIES):
            index = int(np.random.default_rng([self.seed, wanted, attempt, 1]).integers(len(self.dataset)))
            causes = self._read(image[None], np.array([index]))
            if not causes:
                return index
            unreadable[self.dataset.name(index)] = causes[0]
        name, cause = next(iter(unreadable.items()))
        raise InputError(f"Hardly any training image can be read. The first is {name}: {cause}.")
