"""A run's trained backbone, as one safetensors file that says how to rebuild and feed it."""

import contextlib
import dataclasses
import json
import operator
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from flax import traverse_util
from ml_collections import ConfigDict

from fairjax.data.dataset import digest
from fairjax.data.images import Frame, Preprocessing, RowFrame
from fairjax.errors import InputError
from fairjax.files import atomic_path, check_format
from fairjax.models.nets.backbones import BUILDERS
from fairjax.models.weights.trained import Weights, checked

MODEL_FILE = "model.safetensors"
METADATA_KEY = "fairjax"
FORMAT = 1


def check_has_backbone(variables: Mapping[str, Any]) -> None:
    """Refuses a method's variables, or their shapes, if `save_backbone` would find no weights in them."""
    parameters = variables.get("params", {})
    if "backbone" not in parameters:
        raise InputError(
            "The method's model has no submodule named `backbone`, so a run would have no weights to save. Its "
            f"parameters are under: {', '.join(parameters) or 'nothing'}. Keep the result of "
            "build_backbone(config.model) in a field named `backbone`, and call it."
        )


def _checksum(description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    names = sorted(arrays)
    return digest(json.dumps(description), *names, *(arrays[name] for name in names))


def backbone_arrays(variables: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Returns the submodule `backbone` of a method's variables, as `Weights.arrays`."""
    check_has_backbone(variables)
    backbone = {kind: tree["backbone"] for kind, tree in variables.items() if "backbone" in tree}
    return {name: np.ascontiguousarray(value) for name, value in traverse_util.flatten_dict(backbone, sep="/").items()}


def save_backbone(path: Path, variables: Mapping[str, Any], model: ConfigDict, preprocessing: Preprocessing) -> None:
    """Writes the backbone among a method's variables, with the config's `model` section."""
    arrays = backbone_arrays(variables)
    description = {"format": FORMAT, "model": model.to_dict(), "preprocessing": dataclasses.asdict(preprocessing)}
    description["checksum"] = _checksum(description, arrays)
    with atomic_path(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, metadata={METADATA_KEY: json.dumps(description)}))


def restore_frame(fields: Mapping[str, Any]) -> Frame:
    if "columns" in fields:
        columns, listed = (tuple(map(str, names)) for names in (fields["columns"], fields.get("listed", ())))
        return RowFrame(1, operator.index(fields["channels"]), columns=columns, listed=listed)
    frame = Frame(**fields)
    if not (0 < operator.index(frame.size) <= 4096 and 0 < frame.crop <= 1 and frame.channels in (1, 3)):
        raise ValueError(f"no image fits {frame}")
    return frame


@contextlib.contextmanager
def read_description(path: Path, text: str, version: int) -> Iterator[Any]:
    """Yields the JSON that a model file of ours holds. A field that the block cannot use is reported as damage."""
    try:
        description = json.loads(text)
        check_format(path, description, version=version)
        yield description
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"The description inside {path} is damaged ({error!r}). Restore the file.") from error


def restore_backbone(path: Path, arrays: dict[str, np.ndarray], metadata: str, *, trusted: str = "") -> Weights:
    """Returns what `save_backbone` wrote. `trusted` is a `package.module:function` that the user allows."""
    with read_description(path, metadata, FORMAT) as description:
        stored = description.pop("checksum", None)  # Older files have none.
        if stored is not None and stored != _checksum(description, arrays):
            raise InputError(f"{path} is damaged: it does not match its checksum. Restore it from a copy.")
        name, fed = description["model"]["name"], description["preprocessing"]
        if name not in (*BUILDERS, trusted):
            raise InputError(
                f"{path} holds the backbone {name!r}, which is not one of fairjax's. A model file never imports code. "
                f"If you trust it, pass --backbone={name}, or backbone=... to load_model."
            )
        preprocessing = Preprocessing(restore_frame(fed["frame"]), tuple(fed["mean"]), tuple(fed["std"]))
        return checked(Weights(str(path), "fairjax", description["model"], arrays, preprocessing))
