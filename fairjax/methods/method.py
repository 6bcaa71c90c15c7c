"""The record through which the trainer runs a method without knowing which one it is."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from fairjax.data.dataset import Dataset
from fairjax.registry import resolve

BUILDERS = {
    "labellessface": "fairjax.methods.labellessface:build",
    "arcface": "fairjax.methods.arcface:build",
    "group_margins": "fairjax.methods.group_margins:build",
    "cosface": "fairjax.methods.cosface:build",
    "magface": "fairjax.methods.magface:build",
    "adaface": "fairjax.methods.adaface:build",
    "cifp": "fairjax.methods.cosface:build_cifp",
    "mixfairface": "fairjax.methods.cosface:build_mixfairface",
    "joint": "fairjax.methods.joint:build",
    "uowreg": "fairjax.methods.uowreg:build",
    "label_free": "fairjax.methods.label_free:build",
    "decorrelated": "fairjax.methods.uowreg:build_decorrelated",
    "contrastive": "fairjax.methods.contrastive:build",
    "end": "fairjax.methods.end:build",
    "lejepa": "fairjax.methods.lejepa:build",
    "erm": "fairjax.methods.erm:build",
    "groupdro": "fairjax.methods.groupdro:build",
    "dfr": "fairjax.methods.dfr:build",
    "adversary": "fairjax.methods.adversary:build",
    "vicreg": "fairjax.methods.vicreg:build",
    "leace": "fairjax.methods.leace:build",
}


class Outputs(NamedTuple):
    """What a model hands to its loss.

    Attributes:
        examples: arrays whose first axis is the batch. The loss always sees them for the global batch.
        shared: arrays that belong to no example, such as the class centres.
    """

    examples: dict[str, jax.Array]
    shared: dict[str, jax.Array]


@dataclasses.dataclass(frozen=True)
class Peers:
    """The other devices, as a model sees them. With no `axis`, the model already has the global batch."""

    axis: str | None = None

    def gather(self, local: jax.Array) -> jax.Array:
        """Returns the global batch, given this device's rows."""
        return local if self.axis is None else jax.lax.all_gather(local, self.axis, tiled=True)

    def share(self, whole: jax.Array) -> jax.Array:
        """Returns this device's rows, given the global batch."""
        if self.axis is None:
            return whole
        rows = len(whole) // jax.lax.axis_size(self.axis)
        return jax.lax.dynamic_slice_in_dim(whole, jax.lax.axis_index(self.axis) * rows, rows)


Fields = Mapping[str, jax.Array]
Logs = dict[str, Any]
Key = jax.Array
State = Any
"""A method's own part of the train state: a tree of arrays."""
LossResult = tuple[jax.Array, State, Logs]
Loss = Callable[[Outputs, Fields, State, Key], LossResult]
Measure = Callable[[Outputs, Fields, State], dict[str, jax.Array]]
"""A pure function that returns arrays with one entry for each example."""
Scan = Callable[[str, Measure], dict[str, Any]]
"""Runs the model, in inference mode, over the split `train` or `validation`, and joins what the measure returns."""
Splits = Mapping[str, Dataset]
EmbedSplit = Callable[[str, np.ndarray | None], tuple[np.ndarray, Mapping[str, np.ndarray]]]
"""Given a split and a mask of its examples, or None for all, returns the readable ones' features and fields."""


@dataclasses.dataclass(frozen=True)
class Method:
    """A training objective with its model.

    Attributes:
        model: `model(views, train=..., peers=...)` maps [batch, views, height, width, channels] to `Outputs`, and
            `model.embed(images)` maps [batch, height, width, channels] to features. It may draw from the random
            streams `dropout`, which differs between devices, and `batch`, which is the same on all. It has a
            submodule `backbone`, which is what a run saves. With per-device BatchNorm it sees one device's rows:
            `peers.gather(x)` returns those of all devices, and `peers.share(x)` cuts this device's out of them.
        num_views: the number of augmented copies of each image.
        fields: the batch fields that the method may read, besides `index`. It is handed no others.
        loss: a pure function `(outputs, batch, state, key)` of the global batch. It returns the scalar loss, the new
            state and the scalars to log. The names `loss`, `step`, `epoch`, `learning_rate`, `accuracy`, `spread` and
            `effective_rank` are taken.
        init_state: returns the method's own part of the train state.
        refresh: `(state, scan, key)` is called at the end of each epoch, and returns the new state and the values to
            log. `scan(split, measure)` runs the model over `train` or `validation`, and joins the dictionaries of
            per-example arrays that `measure(outputs, batch, state)` returns.
        validate: a measure for the validation split after each epoch; the means are logged as `validation/<name>`.
        diagnose: returns warnings, given the logs of one or more epochs. Each text is shown once: keep it constant.
        splits: the splits that the method reads, so that a missing one is refused before training.
        per_class: the names of the parameters and state arrays that have a row per class, for `train.shard_classes`.
        finish: `(embed)` is called once after training, before the model is saved and evaluated. It returns new values
            of some parameters, by paths such as `backbone/eraser/mean`. `embed(split, mask)` returns the features and
            the fields of the examples that `mask` selects, or of all for None.
        classifier: the name of the model's dense layer from features to the target's logits, if it has one. That
            layer is saved, and scored beside the probes.
        reads_views: whether the model does more with its views than pass them to its backbone. If so, a frozen
            backbone's stored features never take their place. To run only a part of the backbone, call
            `backbone.stages(x, train=, start=, stop=)`, which slices trunk, neck and head.
    """

    model: nn.Module
    num_views: int
    fields: tuple[str, ...]
    loss: Loss
    init_state: Callable[[], State] = dict
    refresh: Callable[[State, Scan, Key], tuple[State, Logs]] | None = None
    validate: Measure | None = None
    diagnose: Callable[[Sequence[Logs]], list[str]] | None = None
    splits: tuple[str, ...] = ()
    per_class: tuple[str, ...] = ()
    finish: Callable[[EmbedSplit], Mapping[str, np.ndarray]] | None = None
    classifier: str = ""
    reads_views: bool = False

    @functools.cached_property
    def initialize(self) -> Callable[[Key, tuple[int, ...]], tuple[Outputs, Any]]:
        """From a key and an image's shape to two examples' outputs and new variables. All callers share one trace."""
        model, num_views = self.model, self.num_views

        def create(key: Key, image_shape: tuple[int, ...]) -> Any:
            rngs = {"params": key, "dropout": key, "batch": key}
            return model.init_with_output(rngs, jnp.zeros((2, num_views, *image_shape)), train=True, peers=Peers())

        return jax.jit(create, static_argnums=1)


def config_fields(**defaults: Any) -> Callable[[Callable[..., Method]], Callable[..., Method]]:
    """Decorates your own `build` function, so that a config that names it gains these fields under `method`."""

    def declare(build: Any) -> Any:
        build.config_fields = defaults
        return build

    return declare


def build_method(config: ConfigDict, num_classes: int, splits: Mapping[str, Dataset] = {}) -> Method:
    """Builds the method that `config.method.name` names. A builder checks its fields, and runs nothing on a device.

    Only a builder with a parameter `splits` is given the data's splits, from which it can count the groups.
    """
    build = resolve("method.name", config.method.name, BUILDERS)
    if "splits" in inspect.signature(build).parameters:
        return build(config, num_classes, splits=splits)
    return build(config, num_classes)
