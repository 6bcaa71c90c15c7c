"""Starting a run from `model.pretrained`. Once the run has a checkpoint, it never reads those weights again."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
from flax import traverse_util
from ml_collections import ConfigDict

from fairjax.data.images import Frame
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.files import to_plain
from fairjax.models.pretrained import fit_pretrained
from fairjax.outputs.folder import OutputFolder
from fairjax.training.checkpoints import saved_steps
from fairjax.training.state import TrainState


def find_pretrained(
    model: ConfigDict, frame: Frame, folder: OutputFolder
) -> tuple[dict[str, Any], dict[str, Any], list[Doubt]]:
    """Returns what `fit_pretrained` does. A run with a checkpoint gets no arrays, and the rest from its description."""
    stored = (folder.description() or {}).get("pretrained")
    if stored and (folder.is_finished or saved_steps(folder.checkpoints)):
        return {}, stored, []
    arrays, inherited, doubts = fit_pretrained(model, frame)
    if stored and stored != to_plain(inherited):
        raise InputError(f"{model.pretrained} has changed since {folder} began. Choose another --workdir.")
    return arrays, inherited, doubts


def with_backbone(state: TrainState, arrays: Mapping[str, jax.Array]) -> TrainState:
    """Traced: returns the state with these arrays in its backbone, and in the best weights so far."""

    def replaced(variables: Mapping[str, Any]) -> dict[str, Any]:
        flat = traverse_util.flatten_dict(variables, sep="/", keep_empty_nodes=True)
        flat |= {name.replace("/", "/backbone/", 1): array for name, array in arrays.items()}
        return traverse_util.unflatten_dict(flat, sep="/")

    if not arrays:
        return state
    return dataclasses.replace(state, **replaced(state.variables), best=state.best and replaced(state.best))
