"""Runs a convolutional ONNX model in JAX, as a frozen backbone. `onnx_import` writes the graph that this reads."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from fairjax.errors import InputError
from fairjax.models.nets.layers import Backbone

Axes = Sequence[int] | None


def _by_channel(values: Any, x: Any) -> Any:
    return values.reshape(1, -1, *[1] * (x.ndim - 2))


def _convolve(
    x: Any, kernel: Any, bias: Any = None, *, strides: Any = (1, 1), pads: Any = (0,) * 4, **more: Any
) -> jax.Array:
    padding, groups = list(zip(pads[:2], pads[2:], strict=True)), more.get("group", 1)
    y = jax.lax.conv_general_dilated(x, kernel, strides, padding, None, more.get("dilations"), None, groups)
    return y if bias is None else y + _by_channel(bias, y)


def _normalize(x: Any, scale: Any, bias: Any, mean: Any, variance: Any, *, epsilon: float = 1e-5, **_: Any) -> Any:
    factor = scale / jnp.sqrt(variance + epsilon)
    return x * _by_channel(factor, x) + _by_channel(bias - mean * factor, x)


def _pool(pool: Callable[..., Any]) -> Callable[..., Any]:
    def pooled(x: Any, *, kernel_shape: Any, strides: Any = (1, 1), pads: Any = (0,) * 4, **_: Any) -> Any:
        padding = list(zip(pads[:2], pads[2:], strict=True))
        return pool(x.transpose(0, 2, 3, 1), tuple(kernel_shape), tuple(strides), padding).transpose(0, 3, 1, 2)

    return pooled


def _reduce(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axes, keepdims=1, **_: reduce(x, axis=tuple(axes), keepdims=bool(keepdims))


def _reshape(x: Any, shape: Any, **_: Any) -> Any:
    """A first size of 1 is the batch of a model that was exported for one image. A size of 0 is kept from `x`."""
    sizes = [size or x.shape[axis] for axis, size in enumerate(shape)]
    return x.reshape(len(x) if sizes[0] == 1 else sizes[0], *sizes[1:])


def _gemm(x: Any, kernel: Any, bias: Any = 0, *, alpha: float = 1, beta: float = 1, transB: int = 0, **_: Any) -> Any:
    return alpha * (x @ (kernel.T if transB else kernel)) + beta * bias


def _concatenate(*parts: Any, axis: int) -> Any:
    """Shapes are joined in NumPy, so that they stay known while tracing."""
    return (jnp if any(isinstance(part, jax.Array) for part in parts) else np).concatenate(parts, axis)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": jnp.add,
    "AveragePool": _pool(nn.avg_pool),
    "BatchNormalization": _normalize,
    "Clip": lambda x, min=None, max=None: jnp.clip(x, min, max),
    "Concat": _concatenate,
    "Conv": _convolve,
    "Div": jnp.divide,
    "Dropout": lambda x, *_, **__: x,
    "Expand": lambda x, shape: x + np.zeros(shape, np.float32),
    "Flatten": lambda x, axis=1: x.reshape(np.prod(x.shape[:axis], dtype=int), -1),
    "Gather": lambda x, indices, axis=0: x.take(indices, axis),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean(axis=(2, 3), keepdims=True),
    "Identity": lambda x: x,
    "MatMul": jnp.matmul,
    "Max": jnp.maximum,
    "MaxPool": _pool(nn.max_pool),
    "Mul": jnp.multiply,
    "PRelu": lambda x, slope: jnp.maximum(x, 0) + slope * jnp.minimum(x, 0),
    "Reciprocal": lambda x: 1 / x,
    "ReduceL2": _reduce(lambda x, **how: jnp.sqrt(jnp.sum(x * x, **how))),
    "ReduceMean": _reduce(jnp.mean),
    "ReduceSum": _reduce(jnp.sum),
    "Relu": nn.relu,
    "Reshape": _reshape,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end]),
    "Sigmoid": nn.sigmoid,
    "Sqrt": jnp.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes)),
    "Sub": jnp.subtract,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: (jnp if isinstance(x, jax.Array) else np).expand_dims(x, tuple(axes)),
}


class OnnxTrunk(nn.Module):
    """The whole model, from scaled RGB images to its embeddings. `graph` is JSON."""

    graph: str

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        graph = json.loads(self.graph)
        if x.shape[1] != graph["size"]:
            raise InputError(f"This ONNX model takes {graph['size']} pixels. Set data.image_size={graph['size']}.")
        if x.shape[-1] == 1 or graph["channels"] == "bgr":
            x = x @ (np.ones((1, 3), np.float32) if x.shape[-1] == 1 else np.eye(3, dtype=np.float32)[::-1])
        values: dict[str, Any] = {"": None, graph["input"]: x.transpose(0, 3, 1, 2) if graph["layout"] == "NCHW" else x}
        values |= {name: np.array(numbers, int) for name, numbers in graph["integers"].items()}
        for number, (name, shape) in enumerate(graph["weights"]):
            values[name] = self.param(f"weight{number}", nn.initializers.zeros, tuple(shape))
        for operator, inputs, output, attributes in graph["nodes"]:
            values[output] = OPERATORS[operator](*(values[name] for name in inputs), **attributes)
        return values[graph["output"]].reshape(len(x), -1)


class NoNeck(nn.Module):
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        return features


def build(model: ConfigDict) -> Backbone:
    if "architecture" not in model:
        raise InputError("model.name=onnx has no network of its own. Set model.pretrained to an ONNX file.")
    return Backbone(OnnxTrunk(model.architecture.graph), NoNeck(), model.architecture.embedding_size)
