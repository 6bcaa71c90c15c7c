"""Builds an experiment from a file of features: embeddings of anything, or a table."""

import dataclasses
import logging

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.dataset import Dataset, digest
from fairjax.data.experiment import Data
from fairjax.data.experiments.attributes import AttributeSettings, annotate, attribute_data
from fairjax.data.experiments.tasks import ProbeSettings
from fairjax.data.images import Preprocessing, RowFrame
from fairjax.data.pipeline.rows import RowFeed, RowSource, RowViews, decoupling_weights
from fairjax.doubts import noted
from fairjax.errors import InputError, check_choice
from fairjax.labels.features import Features, read_features
from fairjax.labels.rows import content_order
from fairjax.labels.tables import factorize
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


def _weights(data: FeatureSettings, fields: dict[str, np.ndarray], count: int) -> tuple[np.ndarray, list[str]]:
    if not (data.decouple and data.target):
        return np.ones(count), []
    if "label" not in fields:
        raise InputError(f"data.decouple needs {data.target!r} for every training row. Set it to false, or add them.")
    labels, groups = fields["label"], fields["group"]
    weights = decoupling_weights(labels, groups)
    _logger.info(
        f"Training uses the labels of {data.target!r}: batches are drawn so that it is independent of the bias. "
        "To train without them, set data.decouple=false."
    )
    unreached, notes = 1 - weights.mean(), []
    if unreached > 0.01:
        notes.append(
            f"Some classes of {data.target!r} never occur in some groups ({unreached:.0%} of the combinations, by "
            "weight), so batches cannot make the two independent. Removing the bias will cost some of the target."
        )
    if weights.max() > _HEAVY_WEIGHT:
        notes.append(
            f"{np.sum(weights > _HEAVY_WEIGHT):,} rows, of rare combinations of class and group, are drawn up to "
            f"{weights.max():.0f} times as often as usual. The result rests heavily on them."
        )
    return weights, notes


def _kin(people: np.ndarray, fields: dict[str, np.ndarray]) -> np.ndarray:
    """Numbers the rows that may be views of each other: those of one person that agree on the bias and the target."""
    keys = np.column_stack([factorize(people)[1], np.where(people == "", np.arange(len(people)), -1), *fields.values()])
    _, kin, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    if sizes.max() == 1:
        raise InputError("No two training rows have the same person, bias and target. Set data.views=row.")
    _logger.info(f"{np.sum(sizes == 1):,} of the {len(kin):,} training rows have no other row to serve as a view.")
    return kin


def build(config: ConfigDict) -> Data:
    data, probes = from_config(FeatureSettings, config, "data"), from_config(ProbeSettings, config, "evaluation")
    return feature_data(
        config, read_features(data.path, data.people, chosen=data.features, ignored=data.ignore), probes
    )


def feature_data(config: ConfigDict, listed: Features, probes: ProbeSettings | None) -> Data:
    """Builds the experiment on features in their input's order. Without `probes`, no row is held out."""
    data, batch_size = from_config(FeatureSettings, config, "data"), config.train.batch_size
    features = listed if data.as_listed else listed.by_name()
    source = RowSource(features.values, np.flatnonzero(features.kept))
    order = () if listed.names == features.names else listed.names
    frame = RowFrame(1, features.values.shape[1], columns=features.names, listed=order)
    bins = {name: data.bins for name in data.bias if name not in data.unbinned}
    annotated = annotate(data, source, features.rows.take(features.kept), bins)
    annotated = dataclasses.replace(annotated, reading=annotated.reading | features.left_out(), noun="rows")
    if not data.as_listed:
        labels = [factorize(values)[1] for values in (annotated.split, *annotated.columns.values())]
        labels += [] if annotated.people is None else [factorize(annotated.people)[1]]
        annotated = dataclasses.replace(annotated, order=content_order(features.values, *labels))
    if data.views == "identity" and annotated.people is None:
        raise InputError(f"data.views=identity needs the people of {data.path}. Name them with data.split_by.")

    def without_tests(rows: np.ndarray, fields: dict[str, np.ndarray]) -> Data:
        if "group" in fields:
            _check_groups(fields["group"], batch_size)
        values = source.values[rows]
        mean = values.mean(axis=0, dtype=np.float64).astype(np.float32)
        std = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0, dtype=np.float64), 1).astype(np.float32)
        views = from_config(RowViews, config, "data.augment", mean=mean, std=std)
        fed = Dataset(source, frame, rows, fields)
        weights, notes = _weights(data, fields, len(rows))
        kin = None if data.views == "row" or annotated.people is None else _kin(annotated.people[rows], fields)
        feed = RowFeed(fed, weights, kin, batch_size=batch_size, steps=data.steps_per_epoch, seed=config.seed)
        preprocessing = Preprocessing(frame, tuple(mean.tolist()), tuple(std.tolist()))
        fingerprint = digest(fed.fingerprint(), kin, frame.columns)
        return Data(feed, views, preprocessing, {}, 0, fingerprint, splits={"train": fed}, doubts=noted(notes))

    return attribute_data(data, probes, annotated, frame, without_tests)
