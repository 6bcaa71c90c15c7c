"""Builds an experiment from photographs with attributes: its groups, its splits, its feed and its probes."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import Data
from fairjax.data.experiments.attributes import AttributeSettings, attribute_data
from fairjax.data.experiments.tasks import ProbeSettings
from fairjax.data.formats.annotations import Annotated, from_table, from_tfds, without_table
from fairjax.data.formats.folders import existing_folder
from fairjax.data.formats.tfds import is_tfds
from fairjax.data.images import Frame, Preprocessing
from fairjax.data.pipeline.feed import ShuffledFeed
from fairjax.data.pipeline.views import PhotoViews
from fairjax.errors import InputError
from fairjax.settings import bounded, from_config

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PhotoSettings(AttributeSettings):
    image_size: int = bounded(at_least=16, at_most=1024)
    source_size: int = bounded(at_least=16, at_most=2048)
    crop: float = bounded(above=0, at_most=1)


def photo_data(config: ConfigDict, read: Callable[[list[str]], Annotated]) -> Data:
    """Builds the experiment that removes `data.bias` and probes for `data.target`. `read` opens those attributes."""
    data, probes = from_config(PhotoSettings, config, "data"), from_config(ProbeSettings, config, "evaluation")
    views = from_config(PhotoViews, config, "data.augment", size=data.image_size)
    frame = Frame(data.image_size, crop=data.crop, keep_aspect=True)
    annotated = read(data.attributes)

    def without_tests(rows: np.ndarray, fields: dict[str, np.ndarray]) -> Data:
        fed = Dataset(annotated.source, Frame(data.source_size, crop=data.crop, keep_aspect=True), rows, fields)
        feed = ShuffledFeed(fed, batch_size=config.train.batch_size, seed=config.seed, cache_mb=config.data.cache_mb)
        return Data(feed, views, Preprocessing(frame, *_IMAGENET), {}, num_classes=0, fingerprint=fed.fingerprint())

    built = attribute_data(data, probes, annotated, frame, without_tests)
    return dataclasses.replace(built, doubts=(*getattr(annotated.source, "doubts", ()), *built.doubts))


def build_folder(config: ConfigDict) -> Data:
    """The user's own images with a table of attributes, or any image set of TensorFlow Datasets."""
    path, groups = config.data.path, config.data.groups
    if is_tfds(path):
        if groups:
            raise InputError(f"{path} has its own features and no paths to match, so data.groups must be empty.")
        return photo_data(config, functools.partial(from_tfds, path))
    folder = existing_folder("data.path", path)
    table = Path(groups).expanduser() if groups else folder / "attributes.csv"
    if not groups and not table.exists() and config.data.bias:
        table = folder / "metadata.csv"  # Waterbirds' name for it.
    if groups or table.exists():
        return photo_data(config, functools.partial(from_table, folder, table))
    return photo_data(config, functools.partial(without_table, folder))
