"""The affine layer in which a backbone keeps LEACE's result."""

import flax.linen as nn
import jax


class Eraser(nn.Module):
    """x - (x - mean) @ matrix. It is fitted after training, and is the identity until then."""

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        size = x.shape[-1]
        mean = self.param("mean", nn.initializers.zeros, (size,))
        matrix = self.param("matrix", nn.initializers.zeros, (size, size))
        return x if train else x - (x - mean) @ matrix
