"""Decoding images as people save them, and framing them to a fixed size."""

import dataclasses
import io
import re
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image, ImageFile, ImageOps

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".pgm", ".ppm", ".pnm", ".bmp", ".webp", ".tif", ".tiff", ".gif"}
)
# Pillow hands some formats, such as EPS, to outside programs. Only these are ever opened, whatever the suffix.
_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "WEBP", "TIFF", "GIF")
# How a decoder's arguments show 16 bits a channel. Pillow keeps only the upper byte of such a colour image.
_WIDE_SAMPLES = re.compile(r";16[BLN]|65535")
MAX_PIXELS = 80_000_000


class UnreadableImage(Exception):
    """One image cannot be read. The message gives the cause."""


def _from_wide(values: np.ndarray, bits: int) -> Image.Image:
    if values.min() < 0 or values.max() >= 2**bits:
        raise ValueError(f"its values do not fit in {bits} bits. Convert it to 8 bits")
    return Image.fromarray(np.round(values / ((2**bits - 1) / 255)).astype(np.uint8))


def _to_eight_bits(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ValueError("it holds floating-point values of unknown range. Convert it to 8 or 16 bits")
    if image.mode.startswith("I"):  # Pillow's own conversion clips values at 255 instead of scaling them.
        return _from_wide(np.asarray(image), 16)
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def upright(image: Image.Image) -> Image.Image:
    """Returns an open image as `decode` would have read it."""
    return _to_eight_bits(ImageOps.exif_transpose(image))


def _open(encoded: bytes | Path) -> ImageFile.ImageFile:
    image = Image.open(encoded if isinstance(encoded, Path) else io.BytesIO(encoded), formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
    return image


def _wide_values(image: ImageFile.ImageFile, encoded: bytes | Path) -> np.ndarray | None:
    """Returns the upright values of a newly opened image of 16 bits a channel, or None for any other."""
    if image.mode.startswith("I"):
        return np.asarray(ImageOps.exif_transpose(image))
    if image.mode not in ("RGB", "RGBA") or not any(_WIDE_SAMPLES.search(str(tile[3])) for tile in image.tile):
        return None
    *place, layout = image.tile[0]
    upper = np.asarray(ImageOps.exif_transpose(image), np.int32)[..., :3]
    if image.format != "PNG" or layout not in ("RGB;16B", "RGBA;16B"):
        if upper.max() < 2**6:
            raise ValueError("it has 16 bits a channel but uses only the lower ones. Convert it to 8 bits")
        return 257 * upper
    with _open(encoded) as lower:  # The other byte order gives the lower bytes.
        lower.tile = [type(lower.tile[0])._make([*place, str(layout).replace("16B", "16L")])]
        return 256 * upper + np.asarray(ImageOps.exif_transpose(lower))[..., :3]


def used_bits(path: Path) -> int:
    """Returns the least usual depth that holds a 16-bit image's values. It is 0 for a black image, and any other."""
    try:
        with _open(path) as image:
            values = _wide_values(image, path)
    except Exception:  # Whoever needs the image reports it.
        return 0
    if values is None or not values.any():
        return 0
    was_scaled_up = not (values % 257).any() or not (values % 16).any()
    return 16 if was_scaled_up else next((bits for bits in (8, 10, 12, 14) if values.max() < 2**bits), 16)


def decode(encoded: bytes | Path, bits: int = 16) -> Image.Image:
    """Returns an upright 8-bit grey or RGB image. Transparent parts become black.

    `bits` is how many of a 16-bit image's bits are in use. Cameras store 8 to 14 there, and the file does not say so.
    """
    try:
        with _open(encoded) as image:
            values = _wide_values(image, encoded)
            if values is not None and bits < 16:
                return _from_wide(values, bits)
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            return _to_eight_bits(image)
    except Image.UnidentifiedImageError as error:
        raise UnreadableImage("it is not a JPEG, PNG, PGM, BMP, WebP, TIFF or GIF image") from error
    except Exception as error:  # Damaged files raise anything from SyntaxError to struct.error in Pillow's plugins.
        raise UnreadableImage(getattr(error, "strerror", None) or str(error)) from error


@dataclasses.dataclass(frozen=True)
class Frame:
    """How an image of any size becomes `size` × `size` × `channels` bytes.

    Attributes:
        crop: the central share of the width and the height that is kept.
        keep_aspect: cut the longer side to a square first. Otherwise the image is stretched.
    """

    size: int
    channels: int = 3
    crop: float = 1.0
    keep_aspect: bool = False
    dtype: ClassVar[type[np.generic]] = np.uint8

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, self.channels

    @property
    def description(self) -> str:
        return f"the central {self.crop:.0%} at {self.size} pixels"

    def __call__(self, image: Image.Image | np.ndarray) -> np.ndarray:
        if isinstance(image, np.ndarray):
            if image.shape == self.shape and self.crop == 1:
                return image
            image = Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
        width, height = image.size
        kept = (min(image.size),) * 2 if self.keep_aspect else image.size
        left, top = (width - kept[0] * self.crop) / 2, (height - kept[1] * self.crop) / 2
        framed = image.resize(
            (self.size, self.size), Image.Resampling.BILINEAR, (left, top, width - left, height - top)
        )
        return np.asarray(framed.convert("L" if self.channels == 1 else "RGB")).reshape(self.shape)


@dataclasses.dataclass(frozen=True)
class RowFrame(Frame):
    """A row of features, held as one float32 pixel with a channel for each.

    Attributes:
        columns: their names, if they came from a table. `labels.features` says what a name means.
        listed: the same in that table's order, if the model takes them in another.
    """

    columns: tuple[str, ...] = ()
    listed: tuple[str, ...] = ()
    dtype: ClassVar[type[np.generic]] = np.float32

    @property
    def positions(self) -> list[int]:
        """Where each of `columns` stands in `listed`."""
        position = {name: index for index, name in enumerate(self.listed)}
        return [position[name] for name in self.columns]


def unit_range(examples: Any) -> Any:
    """Maps framed images to [0, 1], and leaves rows of features as they are. Works on JAX arrays too."""
    return examples / 255 if examples.dtype == np.uint8 else examples


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """How an image becomes a model's input outside training. A run stores it with its weights."""

    frame: Frame
    mean: tuple[float, ...] = (0.5,)
    std: tuple[float, ...] = (0.5,)

    def normalize(self, pixels: Any) -> Any:
        """Maps pixels in [0, 1], channels last, to the model's input. Works on JAX arrays too."""
        return (pixels - np.asarray(self.mean, np.float32)) / np.asarray(self.std, np.float32)
