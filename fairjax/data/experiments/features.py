"""Builds an experiment from a file of features: embeddings of anything, or a table."""

import dataclasses
import logging

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.dataset import Dataset, digest
from fairjax.data.experiment import Data
from fairjax.data.experiments.attributes import AttributeSettings, attribute_data
from fairjax.data.experiments.tasks import ProbeSettings
from fairjax.data.formats.annotations import Annotated, categories, categories_or_bins, split_names
from fairjax.data.formats.features import PERSON_COLUMNS, SPLIT_COLUMNS, Features, read_features
from fairjax.data.images import Preprocessing, RowFrame
from fairjax.data.pipeline.rows import RowFeed, RowSource, RowViews, decoupling_weights
from fairjax.errors import InputError, check_choice
from fairjax.labels.tables import factorize, identity_names, merge_spellings
from fairjax.settings import bounded, from_config, one_of

_logger = logging.getLogger(__name__)
_HEAVY_WEIGHT = 10
_MOST_GROUPS = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class FeatureSettings(AttributeSettings):
    path: str
    features: tuple[str, ...]
    ignore: tuple[str, ...]
    unbinned: tuple[str, ...]
    decouple: bool
    bins: int = bounded(at_least=2, at_most=100)
    views: str = one_of("row", "identity")
    steps_per_epoch: int = bounded(at_least=1)

    def __post_init__(self) -> None:
        if not self.path:
            raise InputError("data.path is not set. Name an .npz file or a table, as in --config.data.path=rows.csv.")
        super().__post_init__()
        for name in self.unbinned:
            check_choice("Each column in data.unbinned", name, self.bias)


def _with_people(data: FeatureSettings, features: Features) -> FeatureSettings:
    """Fills in `split_by` with the file's column of people, unless that is the target or a bias."""
    taken = {features.find(name) for name in data.attributes}
    people = next((found for found in map(features.find, PERSON_COLUMNS) if found and found not in taken), "")
    if people and data.bias and not data.split_by:
        data = dataclasses.replace(data, split_by=people)
    if data.split_by:
        _logger.info(f"Rows with the same {data.split_by!r} are of one person.")
    elif data.views == "identity":
        raise InputError(f"data.views=identity needs the people of {features.path}. Name them with data.split_by.")
    else:
        _logger.info("Each row counts as a person of its own. If some belong together, set data.split_by.")
    return data


def _attribute(data: FeatureSettings, features: Features, name: str) -> np.ndarray:
    cells, where = features.label(name), f"{name!r} of {features.path}"
    if name not in (*data.bias, data.target):
        values, warnings = identity_names(cells, where)
    else:
        spellings, codes, warnings = merge_spellings(cells, where)
        cells = np.array(spellings, str)[codes]
        may_be_binned = name in data.bias and name not in data.unbinned
        values = categories_or_bins(cells, where, data.bins) if may_be_binned else categories(cells, where)
    for warning in warnings:
        _logger.warning(warning)
    return values


def _given_split(features: Features) -> np.ndarray:
    column = next(filter(None, map(features.find, SPLIT_COLUMNS)), None)
    if column is None:
        return np.full(len(features.values), "train")
    cells = features.label(column)
    split = split_names(cells)
    if "" in split:
        first = np.argmax(split == "")
        place = f"{features.path}, row {np.flatnonzero(features.kept)[first] + 1}"
        raise InputError(f"{place}: {column} is {str(cells[first])!r}. Write train, validation or test.")
    return split


def _check_groups(groups: np.ndarray, batch_size: int) -> None:
    """Refuses groups that are too fine for a batch to hold two rows of each."""
    sizes = np.unique(groups, axis=0, return_counts=True)[1]
    alone = np.average((1 - (sizes - 1) / len(groups)) ** (batch_size - 1), weights=sizes)
    if alone > 0.5 or len(sizes) > _MOST_GROUPS:
        raise InputError(
            f"data.bias has {len(sizes):,} groups among {len(groups):,} training rows, so {alone:.0%} of a batch would "
            f"be alone in their group. The limits are {_MOST_GROUPS:,} groups and 50%. Merge groups, write a "
            "measurement as plain numbers, lower data.bins or raise train.batch_size."
        )


def _weights(data: FeatureSettings, fields: dict[str, np.ndarray], count: int) -> np.ndarray:
    if not (data.decouple and data.target):
        return np.ones(count)
    if "label" not in fields:
        raise InputError(f"data.decouple needs {data.target!r} for every training row. Set it to false, or add them.")
    labels, groups = fields["label"], fields["group"]
    weights = decoupling_weights(labels, groups)
    _logger.info(
        f"Training uses the labels of {data.target!r}: batches are drawn so that it is independent of the bias. "
        "To train without them, set data.decouple=false."
    )
    unreached = 1 - weights.mean()
    if unreached > 0.01:
        _logger.warning(
            f"Some classes of {data.target!r} never occur in some groups ({unreached:.0%} of the combinations, by "
            "weight), so batches cannot make the two independent. Removing the bias will cost some of the target."
        )
    if weights.max() > _HEAVY_WEIGHT:
        _logger.warning(
            f"{np.sum(weights > _HEAVY_WEIGHT):,} rows, of rare combinations of class and group, are drawn up to "
            f"{weights.max():.0f} times as often as usual. The result rests heavily on them."
        )
    return weights


def _kin(people: np.ndarray, fields: dict[str, np.ndarray]) -> np.ndarray:
    """Numbers the rows that may be views of each other: those of one person that agree on the bias and the target."""
    keys = np.column_stack([factorize(people)[1], np.where(people == "", np.arange(len(people)), -1), *fields.values()])
    _, kin, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    if sizes.max() == 1:
        raise InputError("No two training rows have the same person, bias and target. Set data.views=row.")
    _logger.info(f"{np.sum(sizes == 1):,} of the {len(kin):,} training rows have no other row to serve as a view.")
    return kin


def build(config: ConfigDict) -> Data:
    given, probes = from_config(FeatureSettings, config, "data"), from_config(ProbeSettings, config, "evaluation")
    features = read_features(given.path, [*given.attributes, *given.ignore], given.features)
    for name in given.ignore:
        features.label(name)  # A misspelt name is refused, as its column would be among the features.
    data, batch_size = _with_people(given, features), config.train.batch_size
    source = RowSource(features.values, np.flatnonzero(features.kept))
    frame = RowFrame(1, features.values.shape[1], columns=features.columns)
    columns = {name: _attribute(data, features, name) for name in data.attributes}
    annotated = Annotated(
        source, str(features.path), columns, np.ones(len(source), bool), _given_split(features), "rows"
    )

    def without_tests(rows: np.ndarray, fields: dict[str, np.ndarray]) -> Data:
        if "group" in fields:
            _check_groups(fields["group"], batch_size)
        values = source.values[rows]
        mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
        std = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0, dtype=np.float64), 1).astype(np.float32)
        views = from_config(RowViews, config, "data.augment", mean=mean, std=std)
        fed, weights = Dataset(source, frame, rows, fields), _weights(data, fields, len(rows))
        kin = _kin(columns[data.split_by][rows], fields) if data.views == "identity" else None
        feed = RowFeed(fed, weights, kin, batch_size=batch_size, steps=data.steps_per_epoch, seed=config.seed)
        preprocessing = Preprocessing(frame, tuple(mean.tolist()), tuple(std.tolist()))
        fingerprint = digest(fed.fingerprint(), kin, frame.columns)
        return Data(feed, views, preprocessing, {}, 0, fingerprint, splits={"train": fed})

    return attribute_data(data, probes, annotated, frame, without_tests)
