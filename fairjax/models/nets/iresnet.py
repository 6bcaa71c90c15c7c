"""IResNet, the backbone of insightface's face models. Layers carry the names they have there."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from fairjax.errors import check_range
from fairjax.models.nets.feature_norm import FeatureNorm, Slopes
from fairjax.models.nets.layers import Backbone, batch_norm, convolution, subsample

BLOCKS = {
    "iresnet18": (2, 2, 2, 2),
    "iresnet34": (3, 4, 6, 3),
    "iresnet50": (3, 4, 14, 3),
    "iresnet100": (3, 13, 30, 3),
}
WIDTHS = (64, 128, 256, 512)
OPTIONS = ("subsampling_shortcut", "final_scale")
"""Where other families depart from insightface's network. Imported weights set these fields; no config does."""

_conv = functools.partial(convolution, kernel_init=nn.initializers.normal(0.1))


class IBlock(nn.Module):
    """A residual block that normalises first and has no activation after the sum."""

    width: int
    stride: int
    dtype: DTypeLike
    subsampling_shortcut: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        conv = functools.partial(_conv, self.width, dtype=self.dtype)
        norm = functools.partial(FeatureNorm, train)
        branch = conv(3, 1, name="conv1")(norm(name="bn1")(x))
        branch = norm(name="bn2")(branch, Slopes(name="prelu")(self.width))
        branch = norm(name="bn3")(conv(3, self.stride, name="conv2")(branch))
        if self.stride > 1:
            x = subsample(x, self.stride)
            if not (self.subsampling_shortcut and x.shape == branch.shape):
                x = norm(name="downsample_bn")(conv(1, 1, name="downsample_conv")(x))
        return x + branch


class ITrunk(nn.Module):
    """A stem at full resolution, then four stages that each halve it."""

    blocks: tuple[int, ...]
    dtype: DTypeLike
    subsampling_shortcut: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = _conv(WIDTHS[0], 3, 1, dtype=self.dtype, name="conv1")(x)
        x = FeatureNorm(train, name="bn1")(x, Slopes(name="prelu")(WIDTHS[0]))
        for stage, (width, count) in enumerate(zip(WIDTHS, self.blocks, strict=True), start=1):
            for block in range(count):
                stride, name = 1 if block else 2, f"layer{stage}_{block}"
                x = IBlock(width, stride, self.dtype, self.subsampling_shortcut, name=name)(x, train=train)
        return x


class INeck(nn.Module):
    """BatchNorm, dropout, a dense layer, and a BatchNorm whose scale is 1 unless `final_scale`. In float32."""

    embedding_size: int
    dropout: float
    final_scale: bool = False

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        x = batch_norm(train, name="bn2")(features.astype(jnp.float32)).reshape(len(features), -1)
        x = nn.Dense(self.embedding_size, name="fc")(nn.Dropout(self.dropout, deterministic=not train)(x))
        return batch_norm(train, use_scale=self.final_scale, name="features")(x)


def build(model: ConfigDict) -> Backbone:
    check_range("model.embedding_size", model.embedding_size, at_least=2)
    trunk = ITrunk(BLOCKS[model.name], model.dtype, model.get("subsampling_shortcut", False))
    neck = INeck(model.embedding_size, model.dropout, model.get("final_scale", False))
    return Backbone(trunk, neck, model.embedding_size)
