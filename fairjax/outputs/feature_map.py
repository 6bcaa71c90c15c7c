"""A t-SNE map of a model's features. It is stored with the results, so that `compare` can set maps side by side."""

import dataclasses
from pathlib import Path

import numpy as np

from fairjax.errors import InputError
from fairjax.outputs.archives import read_archive, write_archive

_FORMAT = 1
_REMEDY = "Remove it: only the t-SNE figures of a comparison need it."


@dataclasses.dataclass(frozen=True)
class PointLabels:
    """One attribute of the points. `codes` has each point's position in `values`, or -1 where it is unknown."""

    name: str
    values: tuple[str, ...]
    codes: np.ndarray = dataclasses.field(compare=False)


@dataclasses.dataclass(frozen=True)
class FeatureMap:
    """`positions` is [points, 2]. `attributes` has the target, if there is one, and then the bias."""

    evaluator: str
    positions: np.ndarray
    attributes: tuple[PointLabels, ...]


def write_feature_map(path: Path, feature_map: FeatureMap) -> None:
    attributes = feature_map.attributes
    arrays = {f"values_{index}": np.array(attribute.values, str) for index, attribute in enumerate(attributes)}
    arrays["evaluator"] = np.array(feature_map.evaluator)
    arrays["positions"] = feature_map.positions
    arrays["attributes"] = np.array([attribute.name for attribute in attributes])
    arrays["codes"] = np.array([attribute.codes for attribute in attributes])
    write_archive(path, arrays, version=_FORMAT, compress=True)


def read_feature_map(path: Path) -> FeatureMap:
    arrays = read_archive(path, version=_FORMAT, remedy=_REMEDY)
    try:
        attributes = tuple(
            PointLabels(name, tuple(arrays[f"values_{index}"].tolist()), arrays["codes"][index])
            for index, name in enumerate(arrays["attributes"].tolist())
        )
        return FeatureMap(str(arrays["evaluator"]), arrays["positions"], attributes)
    except (KeyError, IndexError) as error:
        raise InputError(f"{path} is damaged. {_REMEDY}") from error
