"""Builds an experiment from photographs with attributes: its groups, its splits, its feed and its probes."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import Data
from fairjax.data.experiments.attributes import Annotated, AttributeSettings, annotate, attribute_data
from fairjax.data.experiments.tasks import ProbeSettings
from fairjax.data.formats.folders import FolderSource, existing_folder
from fairjax.data.formats.image_tree import all_images
from fairjax.data.formats.tfds import is_tfds, open_tfds
from fairjax.data.images import Frame, Preprocessing
from fairjax.data.pipeline.feed import ShuffledFeed
from fairjax.data.pipeline.views import PhotoViews
from fairjax.doubts import noted
from fairjax.errors import InputError
from fairjax.labels.categories import split_names
from fairjax.labels.columns import Columns
from fairjax.labels.reading import Reading
from fairjax.labels.rows import label_rows
from fairjax.settings import bounded, from_config

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PhotoSettings(AttributeSettings):
    image_size: int = bounded(at_least=16, at_most=1024)
    source_size: int = bounded(at_least=16, at_most=2048)
    crop: float = bounded(above=0, at_most=1)
    last_batch: bool = False


def from_files(source: FolderSource, table: Path | Columns | None, data: AttributeSettings) -> Annotated:
    """Joins a table to the images of a folder."""
    if data.bias and table is None:
        raise InputError(
            f"{source.root} has no attributes.csv or metadata.csv. Name one with --config.data.groups=FILE."
        )
    people = dataclasses.replace(data.people, column=data.people.column or "") if data.as_listed else data.people
    rows = label_rows(Columns.of_arrays({"path": source.paths}, str(source.root)), table, people)
    annotated = annotate(data, source, rows)
    return annotated if table else dataclasses.replace(annotated, listed=np.zeros(len(source), bool))


def from_tfds(path: str, data: AttributeSettings) -> Annotated:
    """Reads a data set's features. One with no split called train counts as not split."""
    source = open_tfds(path)
    names = [*data.labels, *filter(None, [data.people.column])]
    columns = Columns.of_arrays(source.columns(names), path) if names else Columns(path, len(source))
    people = dataclasses.replace(data.people, column=data.people.column or "")
    annotated, split = annotate(data, source, label_rows(columns, None, people)), split_names(source.splits())
    if "train" not in split:
        return annotated
    others, sizes = np.unique(source.splits()[split == ""], return_counts=True)
    listing = ", ".join(f"{name} ({size:,} images)" for name, size in zip(others, sizes, strict=True))
    doubts = noted([f"Only the splits train, validation and test are used, not {listing}."] if listing else [])
    return dataclasses.replace(annotated, split=split, reading=annotated.reading | Reading(doubts=doubts))


def photo_data(config: ConfigDict, read: Callable[[AttributeSettings], Annotated]) -> Data:
    """Builds the experiment that removes `data.bias` and probes for `data.target`. `read` opens those attributes."""
    data, probes = from_config(PhotoSettings, config, "data"), from_config(ProbeSettings, config, "evaluation")
    views = from_config(PhotoViews, config, "data.augment", size=data.image_size)
    frame = Frame(data.image_size, crop=data.crop, keep_aspect=True)
    annotated = read(data)

    def without_tests(rows: np.ndarray, fields: dict[str, np.ndarray]) -> Data:
        fed = Dataset(annotated.source, Frame(data.source_size, crop=data.crop, keep_aspect=True), rows, fields)
        batches = {"batch_size": config.train.batch_size, "last_batch": data.last_batch}
        feed = ShuffledFeed(fed, seed=config.seed, cache_mb=config.data.cache_mb, **batches)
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
    read = functools.partial(from_files, all_images(folder), table if groups or table.exists() else None)
    return photo_data(config, read)
