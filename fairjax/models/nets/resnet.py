"""ResNet-18, -34 and -50 (He et al., 2016), laid out and named as in torchvision and timm."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from fairjax.errors import check_range
from fairjax.models.nets.feature_norm import FeatureNorm
from fairjax.models.nets.layers import Backbone, convolution, initializers, overlapping_max_pool, subsample

LAYOUTS = {"resnet18": ((2, 2, 2, 2), False), "resnet34": ((3, 4, 6, 3), False), "resnet50": ((3, 4, 6, 3), True)}
"""The blocks of each stage, and whether they are bottlenecks."""
WIDTHS = (64, 128, 256, 512)
EXPANSION = 4

_conv = functools.partial(convolution, kernel_init=nn.initializers.variance_scaling(2.0, "fan_out", "normal"))


class Block(nn.Module):
    """Two 3×3 convolutions, or a bottleneck whose 3×3 convolution carries the stride, plus a shortcut."""

    width: int
    stride: int
    bottleneck: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        conv = functools.partial(_conv, dtype=self.dtype)
        norm = functools.partial(FeatureNorm, train)
        layers = [(self.width, 3, self.stride), (self.width, 3, 1)]
        if self.bottleneck:
            layers = [(self.width, 1, 1), layers[0], (EXPANSION * self.width, 1, 1)]
        branch = x
        for number, layer in enumerate(layers, start=1):
            branch = conv(*layer, name=f"conv{number}")(nn.relu(branch) if number > 1 else branch)
            branch = norm(name=f"bn{number}")(branch)
        if branch.shape != x.shape:
            x = conv(branch.shape[-1], 1, 1, name="downsample_conv")(subsample(x, self.stride))
            x = norm(name="downsample_bn")(x)
        return nn.relu(x + branch)


class Trunk(nn.Module):
    """A stem that quarters the resolution, then four stages, of which the last three halve it."""

    blocks: tuple[int, ...]
    bottleneck: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = FeatureNorm(train, name="bn1")(_conv(WIDTHS[0], 7, 2, dtype=self.dtype, name="conv1")(x))
        x = nn.relu(overlapping_max_pool(x))
        for stage, (width, count) in enumerate(zip(WIDTHS, self.blocks, strict=True), start=1):
            for block in range(count):
                stride = 2 if stage > 1 and not block else 1
                x = Block(width, stride, self.bottleneck, self.dtype, name=f"layer{stage}_{block}")(x, train=train)
        return x


class PoolingNeck(nn.Module):
    """The mean over positions, dropout, and a dense layer unless `embedding_size` is 0. Always in float32."""

    embedding_size: int
    dropout: float
    torch_init: bool = False

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        x = nn.Dropout(self.dropout, deterministic=not train)(features.astype(jnp.float32).mean(axis=(1, 2)))
        if not self.embedding_size:
            return x
        return nn.Dense(self.embedding_size, name="fc", **initializers(x.shape[-1], self.torch_init))(x)


def build(model: ConfigDict) -> Backbone:
    check_range("model.embedding_size", model.embedding_size, at_least=0)
    blocks, bottleneck = LAYOUTS[model.name]
    size = model.embedding_size or WIDTHS[-1] * (EXPANSION if bottleneck else 1)
    neck = PoolingNeck(model.embedding_size, model.dropout, model.get("torch_init", False))
    return Backbone(Trunk(blocks, bottleneck, model.dtype), neck, size)
