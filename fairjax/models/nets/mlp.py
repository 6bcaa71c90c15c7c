"""A small network for rows of features."""

import flax.linen as nn
import jax
from ml_collections import ConfigDict

from fairjax.errors import InputError, check_range
from fairjax.losses.arrays import unit
from fairjax.models.nets.layers import Backbone


class HiddenLayers(nn.Module):
    """Dense layers of `widths`, each with GELU and dropout."""

    widths: tuple[int, ...]
    dropout: float

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        x = x.reshape(len(x), -1)
        for layer, width in enumerate(self.widths):
            x = nn.gelu(nn.Dense(width, name=f"dense{layer}")(x))
            x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return x


class OutputLayer(nn.Module):
    """A dense layer, or none for a `size` of 0.

    A loss on the sphere sees only directions. With `unit_length` the output has nothing else in which to keep a bias.
    """

    size: int
    unit_length: bool

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        if self.size:
            x = nn.Dense(self.size, name="fc")(x)
        else:
            self.param("unused", nn.initializers.zeros, (1,))  # A run finds its backbone among the parameters.
        return unit(x) if self.unit_length else x


def build(model: ConfigDict) -> Backbone:
    check_range("model.embedding_size", model.embedding_size, at_least=0, at_most=65536)
    if model.dtype != "float32":
        raise InputError("The network mlp computes in float32. Set model.dtype=float32.")
    hidden = tuple(model.get("hidden", ()))
    for width in hidden:
        check_range("Each width in model.hidden", width, at_least=1, at_most=65536)
    trunk = HiddenLayers(hidden, model.dropout)
    return Backbone(trunk, OutputLayer(model.embedding_size, model.get("unit_length", False)), model.embedding_size)
