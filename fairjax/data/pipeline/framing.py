"""Notices face images that look unaligned, or that are not the size that the model takes."""

import contextlib
import dataclasses
import logging

import numpy as np
from PIL import Image

from fairjax.data.dataset import Dataset
from fairjax.data.images import Frame, UnreadableImage
from fairjax.data.pipeline.alignment import aligned_size
from fairjax.data.pipeline.mean_face import misframed_scale
from fairjax.doubts import Doubt

_logger = logging.getLogger(__name__)
_SAMPLED_IMAGES = 64
THUMBNAIL = Frame(56, channels=1)
# A frame that keeps less of an image than this is meant to cut the face out of a photograph.
FACE_CROP = 0.75
# Above this side, only a multiple of 112 or 128 is taken for an aligned crop.
_MAX_CROP_SIDE = 160


@dataclasses.dataclass(frozen=True)
class ImageSample:
    """A few images spread over a data set: their (width, height) and grey thumbnails."""

    sizes: set[tuple[int, int]]
    thumbnails: np.ndarray


def sample(dataset: Dataset) -> ImageSample:
    sizes, thumbnails = set(), []
    positions = np.linspace(0, len(dataset) - 1, min(len(dataset), _SAMPLED_IMAGES)).round().astype(int)
    for row in dataset.rows[positions].tolist():
        with contextlib.suppress(UnreadableImage):  # Whoever needs the image reports it.
            image = dataset.source.read(row)
            sizes.add(image.size if isinstance(image, Image.Image) else (image.shape[1], image.shape[0]))
            thumbnails.append(THUMBNAIL(image)[..., 0])
    return ImageSample(sizes, np.array(thumbnails))


def sign_of_photographs(images: ImageSample, model_size: int) -> str:
    """Returns why the images do not look like aligned crops, or "" if they do."""
    width, height = max(images.sizes)
    if len(images.sizes) > 1:
        return f"{width} × {height} and other sizes"
    if width != height or (width > _MAX_CROP_SIDE and width not in (model_size, aligned_size(width))):
        return f"{width} × {height}"
    scale = misframed_scale(images.thumbnails)
    return "" if scale is None else f"their mean face is out of place, and {scale:.0%} of an aligned face's size"


def framing_doubts(dataset: Dataset) -> list[Doubt]:
    """Says if the frame does not suit a sample of the images. A model's figures on misframed faces pass no gate."""
    _logger.info(f"Reading {dataset.origin or 'the images'}.")
    frame = dataset.frame
    is_cut = frame.crop < FACE_CROP
    text = f"The images look aligned already, yet only their central {frame.crop:.0%} is kept. Set the crop to 1."
    cut_twice = [Doubt(text, stops_pass=True)]
    if hasattr(dataset.source, "photographs"):
        return cut_twice if is_cut else []
    images = sample(dataset)
    if not images.sizes:
        return []
    if sign := sign_of_photographs(images, frame.size):
        cut = f"they are cut to their central {frame.crop:.0%}, which only approximates alignment"
        text = (
            f"The images look unaligned ({sign}), and {cut if is_cut else 'nothing aligns them'}. That raises error "
            "rates, and more for groups whose photographs are framed differently. Give landmarks, add --detect, or "
            "use an aligned copy."
        )
        return [Doubt(text, stops_pass=True)]
    side = max(images.sizes)[0]
    if is_cut and side in (112, 128):
        return cut_twice
    if frame.size in (side, round(side * frame.crop)):
        return []
    text = (
        f"The images are {side} × {side}, not the model's size, and are resized to {frame.size} × {frame.size}. "
        "Figures can differ from those on crops made at that size."
    )
    return [Doubt(text, stops_pass=False)]
