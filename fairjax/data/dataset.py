"""Sources of images, and data sets: rows of a source with their fields."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from PIL import Image

from fairjax.data.images import Frame, UnreadableImage, decode
from fairjax.data.jpeg import decode_plain


def digest(*parts: object) -> str:
    """Returns a short hash of arrays, bytes, and values with a stable `repr`."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = part.tolist() if part.dtype.kind in "OT" else part.ravel().view(np.uint8).data
        state.update(hashlib.sha256(part if isinstance(part, bytes | memoryview) else repr(part).encode()).digest())
    return state.hexdigest()[:32]


class Source(Protocol):
    """Random access to images. It is read from several threads, and pickled for worker processes."""

    def __len__(self) -> int: ...

    def name(self, index: int) -> str:
        """Returns what to call the image in messages and tables: its relative path, where it has one."""

    def read(self, index: int) -> Image.Image | np.ndarray:
        """Returns the 8-bit image, or raises `UnreadableImage`."""

    def fingerprint(self) -> str:
        """Returns a hash that changes with the images but not with where they are stored."""


@runtime_checkable
class EncodedImages(Protocol):
    """A source that can hand over its images undecoded, so that they are decoded straight into a batch."""

    def encoded(self, indices: np.ndarray) -> Iterable[bytes]:
        """Gives each image's encoded bytes. Empty bytes mean that the image must go through `read`."""


def has_image(source: Source, rows: np.ndarray) -> np.ndarray:
    """Marks the `rows` that are not known to fail, as those without landmarks and a pack's lost ones are."""
    return source.has_image(rows) if hasattr(source, "has_image") else np.ones(len(rows), bool)


@dataclasses.dataclass(frozen=True)
class ArraySource:
    """Images held in memory, as uint8 [images, height, width, channels]."""

    pixels: np.ndarray

    def __len__(self) -> int:
        return len(self.pixels)

    def name(self, index: int) -> str:
        return f"image {index}"

    def read(self, index: int) -> np.ndarray:
        return self.pixels[index]

    def fingerprint(self) -> str:
        return digest(self.pixels)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Some rows of a source, framed to one size.

    Attributes:
        rows: for each example, its index in the source.
        fields: integer arrays with one entry per example: `label` (the identity or the target), `group` (the bias).
    """

    source: Source
    frame: Frame
    rows: np.ndarray
    fields: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def origin(self) -> str:
        """What the images were read from, in words for a report. Empty if the source has no `origin` of its own."""
        return getattr(self.source, "origin", "")

    def name(self, index: int) -> str:
        return self.source.name(int(self.rows[index]))

    def image(self, index: int) -> np.ndarray:
        """Returns the framed image, or raises `UnreadableImage`."""
        return self.frame(self.source.read(int(self.rows[index])))

    def fault(self, index: int) -> str:
        """Returns why the image cannot be read, or ""."""
        try:
            self.image(index)
        except UnreadableImage as error:
            return str(error)
        return ""

    def read_into(self, images: Sequence[np.ndarray], indices: np.ndarray) -> dict[int, str]:
        """Fills `images` with the framed examples. Returns the cause, by position, of each that cannot be read."""
        causes = {}
        files: Iterable[bytes] = [b""] * len(images)
        if self.frame.channels == 3 and self.frame.crop == 1 and isinstance(self.source, EncodedImages):
            files = self.source.encoded(self.rows[indices])
        for position, (pixels, file) in enumerate(zip(images, files, strict=True)):
            if not decode_plain(file, pixels):
                try:
                    pixels[:] = self._framed(int(indices[position]), file)
                except UnreadableImage as error:
                    causes[position] = str(error)
        return causes

    def _framed(self, index: int, file: bytes) -> np.ndarray:
        if file:
            with contextlib.suppress(UnreadableImage):  # The source's own message says where the damage lies.
                return self.frame(decode(file))
        return self.image(index)

    def take(self, selection: np.ndarray) -> "Dataset":
        """Returns the examples that a mask or an array of indices selects."""
        fields = {name: values[selection] for name, values in self.fields.items()}
        return dataclasses.replace(self, rows=self.rows[selection], fields=fields)

    def fingerprint(self) -> str:
        rows = self.rows.astype(np.int64, copy=False)
        return digest(self.source.fingerprint(), rows, *(self.fields[name] for name in sorted(self.fields)))
