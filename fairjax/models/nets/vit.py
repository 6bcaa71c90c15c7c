"""The Vision Transformer (Dosovitskiy et al., 2021), with DINOv2's layer scale as an option."""

import dataclasses
import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from fairjax.errors import InputError, check_choice, check_range
from fairjax.models.nets.layers import Backbone

POOLINGS = ("class", "mean", "both")
_CUBIC = -0.75  # PyTorch's coefficient. `jax.image.resize` has −0.5, and treats the edges differently.


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The sizes of a ViT. Imported weights set them as `model.architecture`; the defaults are ViT-S/16's.

    Attributes:
        grid: the side, in patches, of the square for which positions are stored.
    """

    width: int = 384
    depth: int = 12
    heads: int = 6
    hidden: int = 1536
    patch: int = 16
    grid: int = 14
    epsilon: float = 1e-6
    layer_scale: bool = False


def bicubic_matrix(size: int, source: int) -> np.ndarray:
    """Returns the [size, source] matrix of PyTorch's bicubic `interpolate`, without antialiasing or aligned corners."""
    centres = (np.arange(size)[:, None] + 0.5) * source / size - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    distance = np.abs(taps - centres)
    near = ((_CUBIC + 2) * distance - (_CUBIC + 3)) * distance**2 + 1
    far = _CUBIC * (((distance - 5) * distance + 8) * distance - 4)
    matrix = np.zeros((size, source), np.float32)
    np.add.at(matrix, (np.arange(size)[:, None], taps.clip(0, source - 1)), np.where(distance <= 1, near, far))
    return matrix


# Jitted so that it keeps its name in a trace, where the ONNX export looks for it.
@jax.jit
def softmax_of_last_axis(x: jax.Array) -> jax.Array:
    return jax.nn.softmax(x.astype(jnp.float32)).astype(x.dtype)


def _norm(sizes: Architecture, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(sizes.epsilon, use_fast_variance=False, name=name)


class Tokens(nn.Module):
    """The class token, then one token for each whole patch, all with their positions resized to the image."""

    sizes: Architecture
    dtype: DTypeLike

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        width, patch, grid = self.sizes.width, self.sizes.patch, self.sizes.grid
        if min(images.shape[1:3]) < patch:
            raise InputError(f"This ViT needs images of at least {patch} pixels, its patch. Raise the image size.")
        x = nn.Conv(width, (patch, patch), patch, "VALID", dtype=self.dtype, name="patches")(images)
        token = self.param("class_token", nn.initializers.normal(0.02), (1, width))
        positions = self.param("positions", nn.initializers.normal(0.02), (1 + grid**2, width))
        down, across = (bicubic_matrix(side, grid) for side in x.shape[1:3])
        resized = jnp.einsum("ia,jb,abc->ijc", down, across, positions[1:].reshape(grid, grid, width))
        x = jnp.pad(x.reshape(len(x), -1, width), ((0, 0), (1, 0), (0, 0)))
        return x + jnp.concatenate([token + positions[:1], resized.reshape(-1, width)])


class Block(nn.Module):
    """Attention, then a two-layer perceptron. Each normalises first, and adds to a stream that stays in float32."""

    sizes: Architecture
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width, heads = self.sizes.width, self.sizes.heads
        dense = functools.partial(nn.Dense, dtype=self.dtype)

        def scaled(branch: jax.Array, name: str) -> jax.Array:
            return branch * self.param(name, nn.initializers.ones, (width,)) if self.sizes.layer_scale else branch

        y = _norm(self.sizes, "norm1")(x)
        query, key, value = (
            dense(width, name=name)(y).reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        weights = softmax_of_last_axis((query / math.sqrt(width // heads)) @ key.swapaxes(2, 3))
        x = x + scaled(dense(width, name="out")((weights @ value).swapaxes(1, 2).reshape(x.shape)), "scale1")
        y = dense(self.sizes.hidden, name="fc1")(_norm(self.sizes, "norm2")(x))
        gelu = y * (jax.lax.erf(y / math.sqrt(2)) + 1) / 2  # `jax.nn.gelu` uses erfc, which ONNX lacks.
        return x + scaled(dense(width, name="fc2")(gelu), "scale2")


class ViTTrunk(nn.Module):
    """Maps images to [batch, 1 + patches, width], which transformers calls the last hidden state."""

    sizes: Architecture
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = Tokens(self.sizes, self.dtype, name="tokens")(x)
        for block in range(self.sizes.depth):
            x = Block(self.sizes, self.dtype, name=f"block{block}")(x)
        return _norm(self.sizes, "norm")(x)


class TokenNeck(nn.Module):
    """The class token, the mean patch token or both; dropout; and a dense layer unless `embedding_size` is 0."""

    pooling: str
    embedding_size: int
    dropout: float

    @nn.compact
    def __call__(self, tokens: jax.Array, *, train: bool) -> jax.Array:
        parts = {"class": tokens[:, 0], "mean": tokens[:, 1:].mean(axis=1)}
        x = jnp.concatenate(list(parts.values()), axis=1) if self.pooling == "both" else parts[self.pooling]
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return nn.Dense(self.embedding_size, name="fc")(x) if self.embedding_size else x


def build(model: ConfigDict) -> Backbone:
    sizes, pooling = Architecture(**model.get("architecture", {})), model.get("pooling", "class")
    check_choice("model.pooling", pooling, POOLINGS)
    check_range("model.embedding_size", model.embedding_size, at_least=0)
    size = model.embedding_size or sizes.width * (2 if pooling == "both" else 1)
    return Backbone(ViTTrunk(sizes, model.dtype), TokenNeck(pooling, model.embedding_size, model.dropout), size)
