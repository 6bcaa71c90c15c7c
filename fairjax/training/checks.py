"""Refuses, before anything compiles, a method and data that would fail later in the run."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from fairjax.data.experiment import Data
from fairjax.errors import InputError, check_choice
from fairjax.methods.method import Method, Outputs
from fairjax.models.weights.saved import check_has_backbone
from fairjax.training.layout import names_with_rows
from fairjax.training.settings import TrainSettings
from fairjax.training.step import visible_fields


def check_fit(train: TrainSettings, method: Method, data: Data) -> None:
    """Refuses a method or a stopping rule that needs something that the data lacks."""
    if missing := sorted(set(method.splits) - set(data.splits)):
        if "train" in missing:
            raise InputError("The method reads the training split with its labels, and this data has no such split.")
        raise InputError(
            f"The method measures the {' and the '.join(missing)} split, which this data lacks. Raise "
            "data.validation, or measure elsewhere (for LabellessFace, method.confidence=running)."
        )
    if train.patience and data.validation is None:
        if method.validate is None:
            raise InputError(
                f"train.patience is {train.patience}, but this method has no `validate` and this data has no "
                "validation task, so early stopping has nothing to watch. Set train.patience=0."
            )
        if "validation" not in data.splits:
            raise InputError("Early stopping needs validation data. Raise data.validation, or set train.patience=0.")
    offered = data.feed(0).arrays
    if missing := sorted(set(method.fields) - set(offered)):
        wanted = " and ".join(map(repr, missing))
        raise InputError(f"The method reads the field {wanted}, and this data has only {', '.join(offered)}.")


def check_model(train: TrainSettings, method: Method, data: Data, *, is_staged: bool) -> None:
    """Traces the model once, and refuses one that could not be saved, frozen, sharded or monitored."""
    called, frame = set(), data.preprocessing.frame

    def note(call: Any, arguments: Any, options: Any, context: nn.module.InterceptorContext) -> Any:
        called.add(context.method_name)
        return call(*arguments, **options)

    with nn.intercept_methods(note):
        outputs, variables = jax.eval_shape(lambda: method.initialize(jax.random.key(0), frame.shape))
    check_has_backbone(variables)
    if is_staged and "stages" not in called:
        raise InputError(
            "The method's model runs parts of its backbone itself, so model.frozen and model.head would not apply. "
            "Call the backbone, or its `stages(x, train=, start=, stop=)`."
        )
    if train.shard_classes:
        _check_per_class(method, (variables, jax.eval_shape(method.init_state)), data.num_classes)
    _check_monitor(train, method, data, outputs)


def _check_per_class(method: Method, shapes: Any, num_classes: int) -> None:
    """A misspelt name would leave its array whole on every device, and show only as a lack of memory."""
    if not method.per_class:
        raise InputError("The method has no per-class arrays to shard. Set train.shard_classes=false.")
    if unknown := sorted(set(method.per_class) - names_with_rows(shapes, num_classes)):
        raise InputError(
            f"The method's per_class names {', '.join(map(repr, unknown))}, but no parameter or state array of that "
            f"name has a row for each of the {num_classes:,} classes. Correct it, or set train.shard_classes=false."
        )


def _check_monitor(train: TrainSettings, method: Method, data: Data, outputs: Outputs) -> None:
    """Refuses a `train.monitor` that validation will not produce. `outputs` are the shapes for two examples."""
    validate = method.validate
    if not train.patience:
        return
    if data.validation is not None or validate is None:  # An evaluator names its metrics only once it has run.
        if not train.monitor.startswith("validation/"):
            raise InputError(f"train.monitor cannot be {train.monitor!r}. It must begin with validation/.")
        return
    arrays = {"index": np.zeros(2, np.int32), **data.splits["validation"].take(np.zeros(2, int)).fields}

    def measured(outputs: Outputs) -> dict[str, jax.Array]:
        return validate(outputs, jax.tree.map(jnp.asarray, visible_fields(method, arrays)), method.init_state())

    check_choice("train.monitor", train.monitor, [f"validation/{name}" for name in jax.eval_shape(measured, outputs)])
