"""The layers between an encoder and a self-supervised loss."""

import flax.linen as nn
import jax

from fairjax.models.nets.layers import batch_norm, initializers


class Projector(nn.Module):
    """Dense layers of `widths`, with BatchNorm and GELU between them. It maps [..., size] to [..., widths[-1]].

    BatchNorm pools all leading axes, so the views of a batch share its statistics. With `train`, apply it with
    `mutable=["batch_stats"]`. The result is not normalised. Without widths it is the input.

    Attributes:
        torch_init: draws the first weights as PyTorch does.
        exact_gelu: PyTorch's GELU, in place of Flax's approximation.
    """

    widths: tuple[int, ...]
    torch_init: bool = False
    exact_gelu: bool = False

    @nn.compact
    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        if not self.widths:
            return x
        for width in self.widths[:-1]:
            x = nn.Dense(width, use_bias=False, **initializers(x.shape[-1], self.torch_init))(x)
            x = nn.gelu(batch_norm(train)(x), approximate=not self.exact_gelu)
        return nn.Dense(self.widths[-1], **initializers(x.shape[-1], self.torch_init))(x)
