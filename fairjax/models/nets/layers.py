"""Layers that the backbones share, with PyTorch's conventions so that weights carry over."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from fairjax.fusion import materialized
from fairjax.models.nets.cpu_convolution import convolve
from fairjax.models.nets.freezing import WHOLE_STAGES, partly_frozen

MOMENTUM = 0.9
"""PyTorch's, for BatchNorm. Flax's default of 0.99 lags too far behind in short runs."""


class Backbone(nn.Module):
    """An encoder: the `trunk` maps images to a feature map, and the `neck` maps that to float32 embeddings.

    Your own `model.name=package.module:function` gets `config.model`, and returns one of these.

    `build_backbone` sets the further fields from the config: what is `frozen`, a `head` after the neck, and an
    `eraser` after that.
    """

    trunk: nn.Module
    neck: nn.Module
    embedding_size: int
    frozen: str = ""
    head: nn.Module | None = None
    eraser: nn.Module | None = None

    def __call__(self, images: jax.Array, *, train: bool) -> jax.Array:
        return self.stages(images, train=train)

    def stages(self, x: jax.Array, *, train: bool, start: int = 0, stop: int | None = None) -> jax.Array:
        """Runs a slice of trunk, neck, head and eraser."""
        for name in ("trunk", "neck", "head", "eraser")[start:stop]:
            stage = getattr(self, name)
            if name in WHOLE_STAGES.get(self.frozen, ()):
                x = jax.lax.stop_gradient(stage(x, train=False))
            elif name == "trunk" and self.frozen and train:
                x = partly_frozen(stage, x, self.frozen, train=train)
            elif stage is not None:
                x = stage(x, train=train)
        return x


# This and the pools are jitted so that they keep their names in a trace, where the ONNX export looks for them.
@jax.jit
def leaky_relu_by_channel(x: jax.Array, slope: jax.Array) -> jax.Array:
    return jnp.where(x >= 0, x, slope.astype(x.dtype) * x)


def convolution(width: int, size: int, stride: int = 1, **options: Any) -> nn.Conv:
    """Returns a convolution without a bias, for an odd `size`."""
    # With stride 2, "SAME" would pad one side only and shift every feature against PyTorch's.
    return nn.Conv(width, (size, size), stride, size // 2, use_bias=False, conv_general_dilated=convolve, **options)


def initializers(fan_in: int, torch_init: bool) -> dict[str, Any]:
    """Returns a layer's keywords: none for Flax's draw. PyTorch draws weights and biases uniformly in ±1/√fan_in."""

    def uniform(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
        return jax.random.uniform(key, shape, dtype, -1, 1) * fan_in**-0.5

    return {"kernel_init": uniform, "bias_init": uniform} if torch_init else {}


def batch_norm(train: bool, **options: Any) -> nn.BatchNorm:
    return nn.BatchNorm(use_running_average=not train, momentum=MOMENTUM, **options)


def _block_maximum(blocks: jax.Array) -> jax.Array:
    top = jnp.maximum(blocks[:, :, 0, :, 0], blocks[:, :, 0, :, 1])
    return jnp.maximum(top, jnp.maximum(blocks[:, :, 1, :, 0], blocks[:, :, 1, :, 1]))


def _with_winners(blocks: jax.Array) -> tuple[jax.Array, jax.Array]:
    first, second, third, fourth = (blocks[:, :, row, :, column] for row, column in np.ndindex(2, 2))
    in_top = jnp.maximum(first, second) >= jnp.maximum(third, fourth)
    winners = jnp.where(in_top, first < second, 2 + (third < fourth)).astype(jnp.int8)
    return materialized((_block_maximum(blocks), winners))


def _to_winners(winners: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    corners = np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    return (jnp.where(winners[:, :, None, :, None] == corners, gradient[:, :, None, :, None], 0),)


# JAX's own gradient pads four arrays and adds them. This one keeps a byte for each block: which pixel won.
_cpu_block_maximum = jax.custom_vjp(_block_maximum)
_cpu_block_maximum.defvjp(_with_winners, _to_winners)


@jax.jit
def max_pool(x: jax.Array) -> jax.Array:
    """Returns the maximum of each 2×2 block of [batch, height, width, channels], dropping an odd row or column.

    It equals `nn.max_pool`, whose gradient is many times slower on a CPU.
    """
    batch, height, width, channels = x.shape
    blocks = x[:, : height // 2 * 2, : width // 2 * 2].reshape(batch, height // 2, 2, width // 2, 2, channels)
    return (_cpu_block_maximum if jax.default_backend() == "cpu" else _block_maximum)(blocks)


@jax.jit
def overlapping_max_pool(x: jax.Array) -> jax.Array:
    """Returns the maximum of 3×3 windows at stride 2, padded by 1. Like `max_pool`, it has a fast gradient."""
    for axis in (1, 2):
        padding = [(0, 0)] * x.ndim
        padding[axis] = (1, 1 + 2 * ((x.shape[axis] + 1) // 2) - x.shape[axis])
        x = jnp.pad(x, padding, constant_values=-jnp.inf)
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        even, odd = (jax.lax.index_in_dim(pairs, index, axis + 1, keepdims=False) for index in (0, 1))
        first = jax.lax.slice_in_dim(jnp.maximum(even, odd), 0, -1, axis=axis)
        x = jnp.maximum(first, jax.lax.slice_in_dim(even, 1, None, axis=axis))
    return x


def subsample(x: jax.Array, stride: int) -> jax.Array:
    """Keeps every `stride`-th row and column. A 1×1 convolution of that is a strided one, with a faster gradient."""
    return jax.lax.slice(x, (0, 0, 0, 0), x.shape, (1, stride, stride, 1))


class Adapter(nn.Module):
    """MixFairFace's neck: BatchNorm of the flattened feature map, then dropout at 0.4, a dense layer, BatchNorm."""

    embedding_size: int

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        x = batch_norm(train, name="flat_bn")(features.reshape(len(features), -1).astype(jnp.float32))
        x = nn.Dense(self.embedding_size, name="fc")(nn.Dropout(0.4, deterministic=not train)(x))
        return batch_norm(train, name="features")(x)


class DenseNeck(nn.Module):
    """Flattens a feature map and projects it: dropout, a dense layer, BatchNorm. Always in float32."""

    embedding_size: int
    dropout: float = 0.0

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        x = features.reshape(len(features), -1).astype(jnp.float32)
        x = nn.Dense(self.embedding_size, name="fc")(nn.Dropout(self.dropout, deterministic=not train)(x))
        return batch_norm(train, name="features")(x)
