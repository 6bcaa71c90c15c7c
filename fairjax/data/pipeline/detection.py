"""Photographs that are aligned as they are read, by the landmarks that a detector finds."""

from typing import NamedTuple, Protocol

import numpy as np
from PIL import Image

from fairjax.data.dataset import Source, digest
from fairjax.data.images import UnreadableImage
from fairjax.data.pipeline.alignment import aligned_size, warp


class Detection(NamedTuple):
    """The chosen face's `points` [5, 2] and `score`, among a number of `faces`. A failure has NaN and a `cause`."""

    points: np.ndarray
    score: float
    faces: int
    cause: str = ""

    @classmethod
    def failed(cls, cause: str, faces: int = 0) -> "Detection":
        return cls(np.full((5, 2), np.nan), np.nan, faces, cause)


class FaceFinder(Protocol):
    """It is called from several threads. `fingerprint` changes with anything that could move a point."""

    description: str
    fingerprint: str

    def __call__(self, image: Image.Image | np.ndarray) -> Detection: ...


class DetectedSource:
    """Another source's images, aligned for a model that takes `size`.

    An image with no usable face is unreadable, with one of `REFUSALS` as the cause. For each image that has
    been read, `faces` has the number found, and `points` the chosen one's landmarks.
    """

    def __init__(self, photographs: Source, finder: FaceFinder, size: int) -> None:
        self.photographs, self.finder, self.size = photographs, finder, aligned_size(size)
        self.origin = f"{getattr(photographs, 'origin', 'images')}, aligned by a detector"
        self.faces = np.zeros(len(photographs), np.int32)
        self.points = np.full((len(photographs), 5, 2), np.nan, np.float32)  # As a table of landmarks is read.

    def __len__(self) -> int:
        return len(self.photographs)

    def name(self, index: int) -> str:
        return self.photographs.name(index)

    def read(self, index: int) -> Image.Image:
        image = self.photographs.read(index)
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        found = self.finder(image)
        self.faces[index], self.points[index] = found.faces, found.points
        if found.cause:
            raise UnreadableImage(found.cause)
        return warp(image, self.points[index], self.size)

    def fingerprint(self) -> str:
        return digest(self.photographs.fingerprint(), self.finder.fingerprint, self.size)
