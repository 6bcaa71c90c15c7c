"""Builds an experiment from photographs with attributes: its groups, its splits, its feed and its probes."""

import dataclasses
import functools
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import Data
from fairjax.data.experiments.tasks import UNKNOWN, Names, ProbeSettings
from fairjax.data.formats.annotations import Annotated, from_table, from_tfds, without_table
from fairjax.data.formats.folders import existing_folder
from fairjax.data.formats.tfds import is_tfds
from fairjax.data.images import Frame, Preprocessing
from fairjax.data.pipeline.feed import ShuffledFeed
from fairjax.data.pipeline.views import PhotoViews
from fairjax.errors import InputError
from fairjax.settings import bounded, from_config, one_of
from fairjax.tables import factorize

_logger = logging.getLogger(__name__)
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MAX_CONFUSION_CELLS = 10**7


@dataclasses.dataclass(frozen=True, kw_only=True)
class PhotoSettings:
    bias: tuple[str, ...]
    target: str
    incomplete: str = one_of("refuse", "skip", "keep")
    split_by: str
    test_share: float = bounded(above=0, below=1)
    validation_share: float = bounded(at_least=0, below=1)
    split_seed: int = bounded(at_least=0)
    image_size: int = bounded(at_least=16, at_most=1024)
    source_size: int = bounded(at_least=16, at_most=2048)
    crop: float = bounded(above=0, at_most=1)
    legacy_readers: bool = False

    def __post_init__(self) -> None:
        if not self.bias and (self.incomplete != "keep" or self.target or self.split_by):
            raise InputError(
                "data.bias is not set. Name the attributes to remove, as in --config.data.bias=gender,site. To train "
                "without labels or a probe, set data.incomplete=keep and leave data.target and data.split_by empty."
            )
        if self.target.casefold() in (name.casefold() for name in self.bias):
            raise InputError(f"{self.target!r} is both data.target and in data.bias. It cannot be kept and removed.")


def _complete_rows(data: PhotoSettings, annotated: Annotated) -> np.ndarray:
    """Returns the images that have a row and every attribute that is needed. Only the target may be unknown."""
    kept = (annotated.split != "") | ~annotated.listed
    needs = {"no row": annotated.listed}
    needs |= {f"no value of {name!r}": annotated.columns[name] != "" for name in (*data.bias, data.split_by) if name}
    for lack, present in needs.items():
        lacking = np.flatnonzero(kept & ~present)
        if len(lacking):
            finding = (
                f"{annotated.origin} has {lack} for {len(lacking):,} of the {kept.sum():,} images, "
                f"such as {annotated.source.name(lacking[0])}."
            )
            if data.incomplete == "refuse":
                raise InputError(f"{finding} Complete it, or set --config.data.incomplete to skip or keep.")
            fate = "They are left out of the probe." if data.incomplete == "keep" else "They are left out."
            _logger.warning(f"{finding} {fate}")
        kept &= present
    if not kept.any():
        raise InputError(f"{annotated.origin} leaves no image with all of {', '.join(data.bias)}.")
    return np.flatnonzero(kept)


def _unlabelled(data: PhotoSettings, annotated: Annotated, complete: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Returns the images outside `complete` that may be trained on. Held-out splits and clusters are excluded."""
    usable = ((annotated.split == "train") | ~annotated.listed) & (data.incomplete == "keep")
    usable[complete] = False
    if data.split_by:
        clusters = annotated.columns[data.split_by]
        usable &= ~np.isin(clusters, clusters[held_out])
    return np.flatnonzero(usable)


def _draw(clusters: np.ndarray, among: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Marks the images of a random `share` of the clusters in `among`, rounded up."""
    present = random.permutation(np.unique(clusters[among]))
    return among & np.isin(clusters, present[: int(np.ceil(share * len(present)))])


def _split(data: PhotoSettings, scored_split: str, given: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the masks of the training and the scored images. A split that the data lacks is drawn from training."""
    random = np.random.default_rng(data.split_seed)
    train, parts = given == "train", {}
    for name, share in {"test": data.test_share, "validation": data.validation_share}.items():
        parts[name] = given == name if name in given else _draw(clusters, train, share, random)
        train &= ~parts[name]
    scored = parts[scored_split]
    if not train.any() or not scored.any():
        raise InputError(
            f"The split leaves {train.sum():,} training and {scored.sum():,} {scored_split} images. "
            "Add images, or change data.test_share, data.validation_share or data.split_by."
        )
    shared = np.intersect1d(clusters[train], clusters[scored])
    if len(shared):
        _logger.warning(f"The data's own split has {len(shared):,} values of {data.split_by!r} on both sides.")
    return train, scored


def _numbered(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    names, codes = factorize(values)
    return (names[1:], codes + UNKNOWN) if names[0] == "" else (names, codes)


def _check_variety(origin: str, attribute: str, kind: str, names: list[str], codes: np.ndarray) -> None:
    present = np.unique(codes[codes != UNKNOWN])
    if len(present) < 2:
        found = f"a single {kind}, {names[present[0]]!r}" if len(present) else f"no {kind}"
        raise InputError(f"{attribute!r} in {origin} has {found}, among the training images. It needs at least two.")


def photo_data(config: ConfigDict, read: Callable[[list[str], bool], Annotated]) -> Data:
    """Builds the experiment that removes `data.bias` and probes for `data.target`. `read` opens those attributes."""
    data, probes = from_config(PhotoSettings, config, "data"), from_config(ProbeSettings, config, "evaluation")
    views = from_config(PhotoViews, config, "data.augment", size=data.image_size)
    frame = Frame(data.image_size, crop=data.crop, keep_aspect=True)
    columns = [name for name in dict.fromkeys([*data.bias, data.target, data.split_by]) if name]
    annotated = read(columns, data.legacy_readers)

    def without_tests(rows: np.ndarray, fields: dict[str, np.ndarray]) -> Data:
        fed = Dataset(annotated.source, Frame(data.source_size, crop=data.crop, keep_aspect=True), rows, fields)
        feed = ShuffledFeed(fed, batch_size=config.train.batch_size, seed=config.seed, cache_mb=config.data.cache_mb)
        return Data(feed, views, Preprocessing(frame, *_IMAGENET), {}, num_classes=0, fingerprint=fed.fingerprint())

    if not data.bias:
        none = np.zeros(0, int)
        return without_tests(_unlabelled(data, annotated, none, none), {})
    rows = _complete_rows(data, annotated)
    clusters = factorize(annotated.columns[data.split_by][rows])[1] if data.split_by else np.arange(len(rows))
    train, scored = _split(data, probes.split, annotated.split[rows], clusters)

    attributes = {name: _numbered(annotated.columns[name][rows]) for name in data.bias}
    for name, (values, codes) in attributes.items():
        _check_variety(annotated.origin, name, "group", values, codes[train])
    groups = np.stack([codes for _, codes in attributes.values()], axis=1)
    classes, labels = _numbered(annotated.columns[data.target][rows] if data.target else np.full(len(rows), ""))
    if data.target:
        _check_variety(annotated.origin, data.target, "class", classes, labels[train])
        unknown = np.sum(labels == UNKNOWN)
        if unknown:
            _logger.warning(f"{unknown:,} images have no {data.target!r}. They are trained on, but not probed for it.")
    group_count = len(np.unique(groups, axis=0))
    if len(classes) ** 2 * group_count > _MAX_CONFUSION_CELLS:
        raise InputError(
            f"{len(classes):,} classes of {data.target!r} and {group_count:,} groups are too many for Equalized Odds: "
            f"classes² × groups may be up to {_MAX_CONFUSION_CELLS:,}. Merge some, or leave data.target empty."
        )
    unlabelled = _unlabelled(data, annotated, rows, rows[~train])
    trained = np.concatenate([rows[train], unlabelled])
    _logger.info(f"Training on {len(trained):,} images in {group_count:,} groups; {scored.sum():,} more are scored.")

    # A method gets a field only if every training image has it.
    known = {} if len(unlabelled) else {"group": groups[train], "label": labels[train]}
    fed = {name: values for name, values in known.items() if np.all(values != UNKNOWN)}
    everything = Dataset(annotated.source, frame, rows, {"label": labels, "group": groups, "cluster": clusters})
    names = Names(data.target, classes, {name: values for name, (values, _) in attributes.items()})
    tests = probes.tasks(everything.take(train), everything.take(scored), names)
    splits = {} if len(unlabelled) else {"train": everything.take(train)}
    validation = ~train & ~scored
    if probes.split == "test" and validation.any():
        splits["validation"] = everything.take(validation)
    num_classes = len(classes) if "label" in fed else 0
    return dataclasses.replace(without_tests(trained, fed), tests=tests, num_classes=num_classes, splits=splits)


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
