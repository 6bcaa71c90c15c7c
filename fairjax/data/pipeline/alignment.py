"""Five-point alignment to insightface's template."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fairjax.data.dataset import Source, digest
from fairjax.data.failures import NO_LANDMARKS
from fairjax.data.formats.landmarks import read_landmarks
from fairjax.data.images import UnreadableImage
from fairjax.errors import InputError

# The eyes, the nose and the corners of the mouth in a 112 × 112 crop, as (x, y).
TEMPLATE = np.array(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
)
# The largest residual of a file's median face after the best fit, as a fraction of the template's spread.
_MAX_MISFIT = 0.5


def aligned_size(size: int) -> int:
    """Returns the size to align at for a model that takes `size`: the template exists for multiples of 112 and 128."""
    return size if size % 128 == 0 else -(-size // 112) * 112


def template(size: int) -> np.ndarray:
    return TEMPLATE * size / 112 if size % 112 == 0 else (TEMPLATE + np.array([8, 0])) * size / 128


def _centred(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the points as complex numbers about their mean, and that mean."""
    numbers = points.astype(np.float64) @ np.array([1, 1j])
    return numbers - numbers.mean(axis=-1, keepdims=True), numbers.mean(axis=-1)


def similarity(points: np.ndarray, target: np.ndarray) -> tuple[complex, complex]:
    """Returns the a and b for which a·(x + iy) + b brings `points` closest to `target`, by least squares."""
    found, found_mean = _centred(points)
    wanted, wanted_mean = _centred(target)
    turn = np.vdot(found, wanted) / np.vdot(found, found)
    return complex(turn), complex(wanted_mean - turn * found_mean)


def warp(image: Image.Image, points: np.ndarray, size: int) -> Image.Image:
    """Returns the aligned crop: bilinear, and black outside the image."""
    turn, shift = similarity(points, template(size))
    back = 1 / turn
    # Landmarks put a pixel's centre at whole numbers and Pillow at halves. The border lets edges fade to black.
    origin = back * (-0.5 - 0.5j - shift) + 1.5 + 1.5j
    coefficients = (back.real, -back.imag, origin.real, back.imag, back.real, origin.imag)
    return ImageOps.expand(image, 1).transform(
        (size, size), Image.Transform.AFFINE, coefficients, Image.Resampling.BILINEAR
    )


@dataclasses.dataclass(frozen=True)
class AlignedSource:
    """Another source's images, aligned as they are read. `points` is NaN for an image without landmarks."""

    photographs: Source
    points: np.ndarray
    size: int
    origin: str

    def __len__(self) -> int:
        return len(self.photographs)

    def name(self, index: int) -> str:
        return self.photographs.name(index)

    def has_image(self, rows: np.ndarray) -> np.ndarray:
        return ~np.isnan(self.points[rows, 0, 0])

    def read(self, index: int) -> Image.Image:
        points = self.points[index]
        if np.isnan(points).any():
            raise UnreadableImage(NO_LANDMARKS)
        image = self.photographs.read(index)
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        if not ((points >= 0) & (points < image.size)).all(axis=1).any():
            raise UnreadableImage(f"its landmarks lie outside its {image.width} × {image.height} pixels")
        return warp(image, points, self.size)

    def fingerprint(self) -> str:
        return digest(self.photographs.fingerprint(), self.points, self.size)


def _misfit(points: np.ndarray) -> np.ndarray:
    found, wanted = _centred(points)[0], _centred(TEMPLATE)[0]
    agreement = np.abs(found.conj() @ wanted) / np.linalg.norm(found, axis=-1) / np.linalg.norm(wanted)
    return np.sqrt(np.maximum(1 - agreement**2, 0))


def align(source: Source, files: Sequence[Path], size: int) -> AlignedSource:
    """Returns `source` aligned by the landmarks in `files`, for a model that takes `size`."""
    points = read_landmarks(files, [source.name(index) for index in range(len(source))])
    faces = points[~np.isnan(points[:, 0, 0])]
    sideways, down = (faces[:, 3:].mean(axis=1) - faces[:, :2].mean(axis=1)).T
    if np.median(_misfit(faces)) > _MAX_MISFIT or np.mean(down > np.abs(sideways)) < 0.5:
        raise InputError(
            f"The points in {files[0]} are not shaped like upright faces. Their order must be eye, eye, nose and the "
            "two corners of the mouth, each as x from the left and then y from the top."
        )
    origin = f"{getattr(source, 'origin', 'images')}, aligned by {', '.join(file.name for file in files)}"
    return AlignedSource(source, points, aligned_size(size), origin)
