"""A network for small images whose steps take a tenth of a second on one core."""

from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from fairjax.errors import InputError, check_range
from fairjax.models.nets.layers import Backbone, DenseNeck, batch_norm


def _patches(x: jax.Array, side: int) -> jax.Array:
    batch, rows, columns = len(x), x.shape[1] // side, x.shape[2] // side
    blocks = x[:, : rows * side, : columns * side].reshape(batch, rows, side, columns, -1)
    return blocks.swapaxes(2, 3).reshape(batch, rows, columns, -1)


class StridedTrunk(nn.Module):
    """Unpadded convolutions with ReLU.

    Attributes:
        layers: the channels, the kernel's side and the stride of each.
        normalized: whether BatchNorm follows each.
        chroma: scales each pixel's distance from grey. Below 1 no colour is lost, but using it takes larger weights,
            so weight decay removes the colour that the loss does not ask for.
    """

    layers: tuple[tuple[int, int, int], ...]
    normalized: bool
    chroma: float
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        if self.chroma != 1:
            x = x @ (self.chroma * np.eye(x.shape[-1]) + (1 - self.chroma) / x.shape[-1])
        for number, (channels, kernel, stride) in enumerate(self.layers):
            if kernel > min(x.shape[1:3]):
                raise InputError(f"Layer {number + 1} of model.kernels has no pixels left. Raise data.image_size.")
            options: dict[str, Any] = {"use_bias": not self.normalized, "dtype": self.dtype, "name": f"conv{number}"}
            if kernel == stride:  # The same convolution as a matrix product, which a CPU does twice as fast.
                x = nn.Dense(channels, **options)(_patches(x, kernel))
            else:
                x = nn.Conv(channels, (kernel, kernel), stride, "VALID", **options)(x)
            x = nn.relu(batch_norm(train, dtype=self.dtype, name=f"bn{number}")(x) if self.normalized else x)
        return x


class NormalizedNeck(DenseNeck):
    """Ends in LayerNorm, so that all embeddings have one length and a dot product ranks them as a cosine does."""

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        return nn.LayerNorm(use_bias=False, use_scale=False)(super().__call__(features, train=train))


def build(model: ConfigDict) -> Backbone:
    fields = {name: model.get(name, ()) for name in ("channels", "kernels", "strides")}
    if len({len(values) for values in fields.values()}) > 1 or not fields["channels"]:
        raise InputError(
            "strided_cnn needs model.channels, model.kernels and model.strides, each with one entry a layer."
        )
    for name, values in fields.items():
        check_range(f"Each of model.{name}", min(values), at_least=1)
    check_range("model.embedding_size", model.embedding_size, at_least=3)
    chroma = model.get("chroma", 1.0)
    check_range("model.chroma", chroma, above=0, at_most=1)
    trunk = StridedTrunk(tuple(zip(*fields.values(), strict=True)), model.get("batch_norm", True), chroma, model.dtype)
    return Backbone(trunk, NormalizedNeck(model.embedding_size, model.dropout), model.embedding_size)
