"""Finds and aligns faces, for users and for the verbs."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from fairjax.data.experiments.face_sources import Landmarks
from fairjax.data.images import Frame
from fairjax.data.pipeline.alignment import aligned_size, warp
from fairjax.data.pipeline.detection import Detection
from fairjax.errors import InputError, check_range
from fairjax.models.detection.detector import Detector
from fairjax.models.embedder import AnyImage, read_images

_logger = logging.getLogger(__name__)
AnyPath = str | os.PathLike[str]


def open_detector(detector: AnyPath | None, face: str | None) -> Detector:
    found = Detector(Path(detector).expanduser() if detector else None, face or "central")
    _logger.info(f"Detecting with {found.description}.")
    return found


def open_landmarks(landmarks: AnyPath | None, detect: bool, detector: AnyPath | None, face: str | None) -> Landmarks:
    if not (detect or detector or face):
        return os.fspath(landmarks or "")
    if landmarks:
        raise InputError("--landmarks says where the faces are, so leave out --detect, --detector and --face.")
    return open_detector(detector, face)


def _as_pillow(image: Image.Image | np.ndarray) -> Image.Image:
    return Image.fromarray(image.squeeze()) if isinstance(image, np.ndarray) else image


def detect(
    images: AnyImage | Iterable[AnyImage], *, detector: AnyPath | None = None, face: str = "central"
) -> list[Detection]:
    """Finds one face in each photograph, as `fairjax detect` does. `align` then cuts it out for a model.

    ```python
    found = fairjax.detect(paths)
    crops = [fairjax.align(path, each.points) for path, each in zip(paths, found) if not each.cause]
    embeddings = fairjax.load_model("model.onnx").embed(crops)
    ```

    Leaving out the photographs that fail, as here, hides failures to acquire. To measure a model, give
    `detect=True` to `evaluate` or `embed`, which count them.

    Args:
        images: paths, Pillow images or uint8 RGB arrays, of any size. One path or Pillow image gives a list of one.
        detector: YuNet's .onnx file. By default its publisher's is downloaded.
        face: which of several to take: the `central` one or the `largest`. `only` takes none.

    Returns:
        For each photograph, the five `points`, the `score` and the number of `faces`. Where no face is taken, the
        points are NaN, and `cause` is "no face" or "several faces".
    """
    finder = open_detector(detector, face)
    return [finder(_as_pillow(image)) for image in read_images(images)]


def align(image: AnyImage, points: ArrayLike, size: int = 112) -> np.ndarray:
    """Cuts a face out of a photograph, with its landmarks where insightface's template has them.

    Face models are trained on such crops, and make many more errors on any others.

    >>> points = [[90, 110], [160, 110], [125, 150], [97, 190], [155, 190]]
    >>> align(np.zeros((250, 250, 3), np.uint8), points).shape
    (112, 112, 3)

    Args:
        image: a path, a Pillow image or a uint8 RGB array.
        points: [5, 2] the eyes, the nose and the corners of the mouth, as (x, y) in pixels and from left to right in
            the image. `detect` gives them, and so do most other detectors.
        size: the side of the crop, which is uint8 [size, size, 3] in RGB order.
    """
    check_range("size", size, at_least=16, at_most=1024)
    points = np.asarray(points, np.float32)
    if points.shape != (5, 2) or not np.isfinite(points).all() or not np.ptp(points, axis=0).any():
        raise InputError("`points` must be five distinct (x, y). A detection that has a `cause` found none.")
    photograph = _as_pillow(next(read_images([image])))
    if not ((points >= 0) & (points < photograph.size)).all(axis=1).any():
        raise InputError(f"The points lie outside the image's {photograph.width} × {photograph.height} pixels.")
    return Frame(size)(warp(photograph, points, aligned_size(size)))
