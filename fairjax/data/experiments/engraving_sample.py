"""A fixed sample of engravings, which stands for the endless training set where a method needs a split."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from fairjax.data.dataset import Dataset, digest
from fairjax.data.experiments import engraver
from fairjax.data.images import Frame

_STREAM = 3  # Training, validation and test have 0 to 2.
_BLOCK = 128
_MOST_IMAGES = 4096

View = Callable[[int, np.ndarray], np.ndarray]
"""Maps a seed and engravings to one uint8 view of each."""


@dataclasses.dataclass(frozen=True, eq=False)
class EngravingSample:
    """One imprint on each of `codes`. It is drawn only if it is read."""

    codes: np.ndarray
    noise: str
    view: View

    @functools.cached_property
    def _images(self) -> np.ndarray:
        random, blocks = np.random.default_rng([_STREAM, 1]), []
        for codes in np.split(self.codes, range(_BLOCK, len(self), _BLOCK)):
            imprints = engraver.draw_imprints(random, len(codes))
            images = engraver.engrave(random, engraver.render(codes), imprints, self.noise)
            blocks.append(np.asarray(self.view(int(random.integers(2**31)), images)))
        return np.concatenate(blocks)

    def __len__(self) -> int:
        return len(self.codes)

    def name(self, index: int) -> str:
        return f"engraving {index}"

    def read(self, index: int) -> np.ndarray:
        return self._images[index]

    def fingerprint(self) -> str:
        return digest(self.codes, self.noise)


def training_sample(images: int, size: int, noise: str, view: View) -> Dataset:
    """Returns up to 4,096 views of `size` pixels, with the bits of each one's code in the field `code`."""
    codes = engraver.draw_codes(np.random.default_rng([_STREAM, 0]), min(images, _MOST_IMAGES))
    bits = codes.reshape(len(codes), -1).astype(np.uint8)
    return Dataset(EngravingSample(codes, noise, view), Frame(size, channels=1), np.arange(len(codes)), {"code": bits})
