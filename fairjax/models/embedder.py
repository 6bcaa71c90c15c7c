"""A trained model, ready to embed images, whatever file it came from."""

import dataclasses
import functools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import numpy as np
from PIL import Image

from fairjax.data.images import Frame, RowFrame, UnreadableImage, decode, unit_range, upright
from fairjax.data.pipeline.framing import FACE_CROP, THUMBNAIL, ImageSample, sign_of_photographs
from fairjax.errors import InputError, check_range
from fairjax.files import file_digest
from fairjax.labels.columns import Columns
from fairjax.labels.features import encode
from fairjax.models.batching import CPU_BATCH, GPU_BATCH, Batched, Compute, gpu_batch_size, overlapped
from fairjax.models.onnx.model import MODEL_MARK, OnnxModel
from fairjax.models.sources import find_model_file, load_weights
from fairjax.models.weights.families import FAMILIES
from fairjax.models.weights.feeding import Feeding, Numbers, feeding_changes
from fairjax.models.weights.saved import METADATA_KEY
from fairjax.models.weights.trained import Weights, resized

_logger = logging.getLogger(__name__)
# Each size compiles once, so there are few.
_COMPILED_SIZES = (1, 4, 32, 64, 128, 256)
AnyImage = str | os.PathLike[str] | Image.Image | np.ndarray


def _pixels(image: AnyImage, position: int) -> Image.Image | np.ndarray:
    if isinstance(image, Image.Image):
        return upright(image)
    if isinstance(image, str | os.PathLike):
        try:
            return decode(Path(image).expanduser())
        except UnreadableImage as error:
            raise InputError(f"Cannot read {image}: {error}.") from error
    array = np.asarray(image)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,)) or min(array.shape[:2]) < 4:
        raise InputError(
            f"Image {position} is {array.dtype} of the shape {array.shape}. Give a list of paths, of Pillow images, or "
            "of uint8 arrays [height, width, 3] in RGB order. Put a single array in a list too."
        )
    return array


def read_images(images: AnyImage | Iterable[AnyImage]) -> Iterator[Image.Image | np.ndarray]:
    several = [images] if isinstance(images, str | os.PathLike | Image.Image) else images
    return (_pixels(image, position) for position, image in enumerate(several))


def _takes_aligned_faces(frame: Frame) -> bool:
    """Only face models take the template's sizes. One that cuts out the centre was trained on photographs."""
    return frame.size in (112, 128) and frame.crop >= FACE_CROP and not frame.keep_aspect


def _batches(images: Iterator[Image.Image | np.ndarray], frame: Frame, *, check: bool) -> Iterator[np.ndarray]:
    """Frames the images. With `check`, it refuses any of an odd size, or a first batch whose faces are misplaced."""
    sizes: set[tuple[int, int]] = set()

    def framed(image: Image.Image | np.ndarray) -> np.ndarray:
        sizes.add(image.size if isinstance(image, Image.Image) else (image.shape[1], image.shape[0]))
        return frame(image)

    for number, batch in enumerate(iter(lambda: [framed(image) for image in islice(images, GPU_BATCH)], [])):
        if check:
            thumbnails = [THUMBNAIL(image)[..., 0] for image in batch[:: 1 + len(batch) // 64] if number == 0]
            if sign := sign_of_photographs(ImageSample(sizes, np.array(thumbnails)), frame.size):
                raise InputError(
                    f"The images look unaligned ({sign}), and a face model makes many more errors on those. Use "
                    "`fairjax.embed(model, folder, detect=True)`, or `fairjax.detect` and `fairjax.align`. If they "
                    "are framed as the model's training images were, give `as_is=True`."
                )
        yield np.stack(batch)


def read_rows(rows: Any, frame: RowFrame) -> np.ndarray:
    """Named columns are matched by name. An array has the features in the order of the table of training."""
    names = frame.listed or frame.columns
    if names and (hasattr(rows, "columns") or isinstance(rows, Mapping)):
        rows, used, doubts = encode(Columns.of(rows, "The table"), names)
        if not (finite := np.isfinite(rows)).all():
            name = names[finite.all(axis=0).argmin()]
            used[0].require(finite.all(axis=1), f"a feature is missing or infinite. Fill in every {name!r}.")
        for doubt in doubts:
            _logger.warning(doubt.text)
    array = np.asarray(rows)
    if array.dtype.kind not in "biuf" or array.shape[1:] != (frame.channels,) or not np.isfinite(array).all():
        raise InputError(
            f"This model takes finite numbers of the shape [rows, {frame.channels}], and was given {array.dtype} "
            f"{array.shape}. For a file, use `fairjax embed`."
        )
    if frame.listed:
        array = array[:, frame.positions]
    return array.astype(np.float32).reshape(-1, *frame.shape)


@dataclasses.dataclass(frozen=True)
class Embedder:
    """What `load_model` returns. Only `embed` is public."""

    file: Path
    device: str
    frame: Frame
    feeding_was_given: bool
    source: Weights | OnnxModel = dataclasses.field(repr=False)
    compute: Compute = dataclasses.field(repr=False)

    @property
    def feeding(self) -> Feeding:
        return self.source.feeding

    @property
    def feeding_source(self) -> str:
        """`given` by the user, `recorded` in a file of ours or a ViT's own, or else `assumed`."""
        if self.feeding_was_given:
            return "given"
        source = self.source
        is_recorded = (
            METADATA_KEY in source.metadata if isinstance(source, OnnxModel) else source.family not in FAMILIES
        )
        return "recorded" if is_recorded else "assumed"

    @property
    def kind(self) -> str:
        source = self.source
        return "ONNX" if isinstance(source, OnnxModel) else f"{source.model['name']} of the {source.family} family"

    @property
    def description(self) -> str:
        return f"{self.kind}, fed {self.feeding}"

    @functools.cached_property
    def sha256(self) -> dict[Path, str]:
        """The hash of `file`, and then of any files of weights beside it."""
        paths = [self.file, *(self.source.weight_files if isinstance(self.source, OnnxModel) else [])]
        return {path: file_digest(path) for path in paths}

    @property
    def images_at_once(self) -> int:
        """How many to read for one call of `compute`: enough to fill a GPU, or a few seconds' work on a CPU."""
        return 2 * CPU_BATCH if "cpu" in self.device.lower() else 2 * GPU_BATCH

    @property
    def is_mapped(self) -> bool:
        """Whether the model ends in a map of `fairjax debias`."""
        return isinstance(self.source, OnnxModel) and MODEL_MARK in self.source.metadata

    def cropped(self, crop: float | None) -> "Embedder":
        """Returns the model that keeps this central fraction of each image. None leaves it as it is."""
        if crop is None:
            return self
        check_range("--crop", crop, above=0, at_most=1)
        return dataclasses.replace(self, frame=dataclasses.replace(self.frame, crop=crop))

    def embed(self, images: AnyImage | Iterable[AnyImage], *, as_is: bool = False) -> np.ndarray:
        """Returns float32 [images, embedding size]. The rows are not normalised, so compare them by their cosine.

        Args:
            images: paths, Pillow images or uint8 RGB arrays, of any size. Each is cropped and resized as the model's
                test images were. Nothing is detected or aligned. A single path or Pillow image gives one row.
                A run of `uowreg_features` takes an array [rows, features] instead, or a DataFrame, whose columns are
                matched by name.
            as_is: embed images that look unaligned. Otherwise a model of 112 or 128 pixels, which is taken for a face
                model, refuses them. It can tell by their sizes and, from 16 images, by where their mean face lies.
        """
        if isinstance(self.frame, RowFrame):
            rows = read_rows(images, self.frame)
            return self.compute(rows if len(rows) else np.zeros((1, *self.frame.shape), np.float32))[: len(rows)]
        check = not as_is and _takes_aligned_faces(self.frame)
        parts = list(overlapped(self.compute, _batches(read_images(images), self.frame, check=check)))
        return np.concatenate(parts or [self.compute(np.zeros((1, *self.frame.shape), np.uint8))[:0]])


def _batch_size(device: Any, frame: Frame) -> int:
    if device.platform == "cpu":
        return GPU_BATCH if isinstance(frame, RowFrame) else CPU_BATCH  # A row's work is less than a call's.
    memory = device.memory_stats() or {}
    if not memory.get("bytes_limit"):  # Only JAX's default allocator has a limit.
        return GPU_BATCH
    return gpu_batch_size(frame.size, memory["bytes_limit"] - memory["bytes_in_use"])


def _compile(weights: Weights, device: Any) -> Compute:
    """Returns the map from any number of framed uint8 images to their embeddings."""
    variables = jax.device_put(weights.variables, device)
    apply = jax.jit(lambda variables, images: weights.apply(variables, unit_range(images)))
    largest = _batch_size(device, weights.frame)
    sizes = [size for size in _COMPILED_SIZES if size <= largest]
    return Batched(lambda images: np.asarray(apply(variables, images)), sizes, on_gpu=device.platform != "cpu")


def load_model(
    path: str | os.PathLike[str],
    *,
    family: str = "",
    backbone: str = "",
    mean: Numbers | None = None,
    std: Numbers | None = None,
    channels: str = "",
    image_size: int | None = None,
) -> Embedder:
    """Loads a run's folder, an ONNX file, a checkpoint or a Hugging Face model. It runs no code from the file.

    The model's `embed(images)` takes paths, Pillow images or uint8 RGB arrays of any size. It crops and resizes them as
    the model's test images were, and does not detect or align faces. It returns a float32 row for each, which is not
    normalised, so compare rows by their cosine. A run of `uowreg_features` takes rows of features instead: an array,
    or a DataFrame whose columns are matched by name.

    Args:
        path: the folder, the file, or a name such as `facebook/dinov2-small`.
        family: `insightface`, `magface`, `adaface`, `cvlface`, `tface`, `imagenet` or `resnet`, if it is unclear.
        backbone: the `package.module:function` of your own backbone, for a run that was trained with one.
        mean, std: the model is fed (v − mean) / std, for v from 0 to 255. One number, or three in the channels' order.
        channels: `rgb` or `bgr`, as the model takes them. Images are always given to `embed` in RGB.
        image_size: the side to which images are resized, for a network that takes any, as a ViT or a ResNet does.
    """
    changes = feeding_changes(mean, std, channels)
    # A missing `runs/faces` beside an existing `runs` is a mistyped path, and is not sent to the hub.
    file = find_model_file(os.fspath(path), hub=not Path(path).parent.exists())
    if file.suffix.lower() == ".onnx":
        if family:
            raise InputError(f"{file} is an ONNX model. Leave out the family, and use --mean, --std and --channels.")
        model = OnnxModel(file, changes)
        if image_size not in (None, model.frame.size):
            raise InputError(f"{file} is an ONNX model for {model.frame.size} pixels. Leave out --image-size.")
        return Embedder(file, f"ONNX Runtime's {model.provider}", model.frame, bool(changes), model, model)
    weights = load_weights(str(file), family=family, backbone=backbone, changes=changes)
    if image_size is not None:
        weights = resized(weights, image_size)
    device = jax.device_put(0).device  # Unlike jax.devices(), this follows jax.default_device.
    return Embedder(file, device.device_kind, weights.frame, bool(changes), weights, _compile(weights, device))
