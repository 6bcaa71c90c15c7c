"""A network small enough to learn faces on a CPU in minutes."""

import flax.linen as nn
import jax
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from fairjax.errors import check_range
from fairjax.models.nets.feature_norm import FeatureNorm
from fairjax.models.nets.layers import Backbone, DenseNeck, convolution, max_pool


class SmallTrunk(nn.Module):
    """Four blocks of 3×3 convolution, BatchNorm, ReLU and 2×2 pooling, each twice as wide as the last."""

    width: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        for block in range(4):
            x = convolution(self.width << block, 3, dtype=self.dtype, name=f"conv{block}")(x)
            # ReLU and the maximum commute, and pooling first leaves it a quarter of the work.
            x = nn.relu(max_pool(FeatureNorm(train, name=f"bn{block}")(x)))
        return x


def build(model: ConfigDict) -> Backbone:
    check_range("model.width", model.width, at_least=1)
    check_range("model.embedding_size", model.embedding_size, at_least=2)
    neck = DenseNeck(model.embedding_size, model.dropout)
    return Backbone(SmallTrunk(model.width, model.dtype), neck, model.embedding_size)
