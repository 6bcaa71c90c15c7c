"""The encoder that UOWReg's authors use on Colored MNIST."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from ml_collections import ConfigDict

from fairjax.errors import check_range
from fairjax.models.nets.cpu_lenet import lenet_blocks
from fairjax.models.nets.layers import Backbone, initializers, max_pool

MIN_PRODUCTS = 2**28
"""With fewer multiplications a batch, the plain operations are kept on a CPU too."""


class LeNetTrunk(nn.Module):
    """Two unpadded 5×5 convolutions, the second twice as wide, each with 2×2 pooling and ReLU."""

    width: int
    dtype: DTypeLike
    torch_init: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        products = x.size // x.shape[-1] * self.width**2 * 5  # Roughly, in the second convolution.
        if train and not self.is_initializing() and jax.default_backend() == "cpu" and products >= MIN_PRODUCTS:
            return lenet_blocks(x, self.get_variable("params", "conv0"), self.get_variable("params", "conv1"))
        for block in range(2):
            layer = {"dtype": self.dtype, "name": f"conv{block}", **initializers(25 * x.shape[-1], self.torch_init)}
            convolution = nn.Conv(self.width << block, (5, 5), padding="VALID", **layer)
            x = nn.relu(max_pool(convolution(x)))
        return x


class LeNetNeck(nn.Module):
    embedding_size: int
    dropout: float
    torch_init: bool = False

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        x = nn.Dropout(self.dropout, deterministic=not train)(features.reshape(len(features), -1).astype(jnp.float32))
        return nn.relu(nn.Dense(self.embedding_size, name="fc", **initializers(x.shape[-1], self.torch_init))(x))


def build(model: ConfigDict) -> Backbone:
    check_range("model.width", model.width, at_least=1)
    check_range("model.embedding_size", model.embedding_size, at_least=2)
    torch_init = model.get("torch_init", False)
    neck = LeNetNeck(model.embedding_size, model.dropout, torch_init)
    return Backbone(LeNetTrunk(model.width, model.dtype, torch_init), neck, model.embedding_size)
