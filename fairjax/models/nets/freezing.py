"""Freezes the first layers of any trunk, ours or a user's, without its help.

A layer is a direct submodule of the trunk that has variables. Layers count in the order in which they are called.
"""

import collections
from collections.abc import Callable, Iterable
from typing import Any

import flax.linen as nn
import jax

from fairjax.errors import InputError

WHOLE_STAGES = {"trunk": ("trunk",), "all": ("trunk", "neck")}
"""The values of `model.frozen` that name no layer, and the parts of a `Backbone` that they freeze."""


def _layer_name(trunk: nn.Module, context: nn.module.InterceptorContext) -> str | None:
    is_layer = context.method_name == "__call__" and context.module.scope and context.module.path[:-1] == trunk.path
    return context.module.name if is_layer else None


def layer_outputs(trunk: nn.Module, images: jax.Array) -> dict[str, list[Any]]:
    """Runs a bound trunk in inference mode, and returns what each layer gave each time that it was called."""
    outputs = collections.defaultdict(list)

    def record(call: Callable[..., Any], arguments: Any, options: Any, context: nn.module.InterceptorContext) -> Any:
        result = call(*arguments, **options)
        if (name := _layer_name(trunk, context)) and context.module.variables:
            outputs[name].append(result)
        return result

    with nn.intercept_methods(record):
        trunk(images, train=False)
    return outputs


def layers_up_to(layers: Iterable[str], last: str) -> list[str]:
    """Returns the layers up to and including `last`. A stage's name, such as `layer2`, stands for its last block."""
    names = list(layers)
    matches = [position for position, name in enumerate(names) if last in (name, name.rpartition("_")[0])]
    if not matches:
        raise InputError(
            f"model.frozen is {last!r}, which is no layer of this backbone. Choose trunk, all, or the last layer to "
            f"freeze: {', '.join(names)}."
        )
    return names[: matches[-1] + 1]


def partly_frozen(trunk: nn.Module, images: jax.Array, last: str, *, train: bool) -> jax.Array:
    """Runs a bound trunk whose layers up to `last` are in inference mode and pass no gradient.

    The trunk is traced twice, and the second trace takes those layers' outputs from the first. The compiler drops the
    unused half of each.
    """
    outputs = layer_outputs(trunk, images)
    frozen = {name: iter(outputs[name]) for name in layers_up_to(outputs, last)}

    def replay(call: Callable[..., Any], arguments: Any, options: Any, context: nn.module.InterceptorContext) -> Any:
        name = _layer_name(trunk, context)
        return jax.lax.stop_gradient(next(frozen[name])) if name in frozen else call(*arguments, **options)

    with nn.intercept_methods(replay):
        return trunk(images, train=train)
