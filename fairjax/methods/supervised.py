"""What the supervised baselines share: an encoder with a linear classifier, and the cells of class and group."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from fairjax.losses.arrays import float32
from fairjax.methods.method import Fields, Key, Loss, LossResult, Method, Outputs, Splits, State
from fairjax.methods.two_view import ProjectedModel, collapse_logs, two_view_method
from fairjax.models.nets.backbones import build_backbone

CLASSIFIER = "Dense_0"
"""The only layer of a projector with one width."""


def cross_entropies(outputs: Outputs, batch: Fields) -> jax.Array:
    """Returns the classifier's loss on each example."""
    logits = float32(outputs.examples["projections"][:, 0])
    return optax.softmax_cross_entropy_with_integer_labels(logits, batch["label"])


def split_fields(splits: Splits, name: str) -> Mapping[str, np.ndarray]:
    """Returns a split's `label` and `group`.

    A dry run has no data and gets a stand-in. So does data without the split, which `Method.splits` then refuses.
    """
    if name in splits:
        return splits[name].fields
    return {"label": np.zeros(100, int), "group": np.zeros((100, 1), int)}


def cell_rows(fields: Mapping[str, Any]) -> Any:
    """Returns each example's class and groups as one row, in NumPy or JAX as they are given."""
    label = fields["label"]
    return (jnp if isinstance(label, jax.Array) else np).column_stack([label, fields["group"]])


def membership(rows: jax.Array, known: np.ndarray) -> jax.Array:
    """Returns [rows, known]: 1 where a row equals a known one."""
    return float32(jnp.all(rows[:, None] == known, axis=-1))


def classifier_method(config: ConfigDict, num_classes: int, loss: Loss, **parts: Any) -> Method:
    """Returns a method that trains a classifier on one view of each image. Its logits are the `projections`."""

    def logged_loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        value, state, logs = loss(outputs, batch, state, key)
        return value, state, logs | collapse_logs(outputs.examples["features"][:, 0], spherical=True)

    if "model" not in parts:
        parts["model"] = ProjectedModel(build_backbone(config.model), (num_classes,))
    return two_view_method(config, logged_loss, num_views=1, classifier=CLASSIFIER, **parts)
