"""The layers between an encoder and a self-supervised loss."""

import flax.linen as nn
import jax

from fairjax.models.nets.layers import batch_norm


class Projector(nn.Module):
    """Dense layers of `widths`, with BatchNorm and GELU between them. It maps [..., size] to [..., widths[-1]].

    BatchNorm pools all leading axes, so the views of a batch share its statistics. With `train`, apply it with
    `mutable=["batch_stats"]`. The result is not normalised. Without widths it is the input.
    """

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        if not self.widths:
            return x
        for width in self.widths[:-1]:
            x = nn.gelu(batch_norm(train)(nn.Dense(width, use_bias=False)(x)))
        return nn.Dense(self.widths[-1])(x)
