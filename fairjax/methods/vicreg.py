"""VICReg (Bardes et al., ICLR 2022): two views agree, each coordinate keeps its variance, and no two covary.

As in its authors' code, the invariance is a mean over the coordinates too. The variance term is averaged over the two
views, and the covariance term is summed.
"""

import dataclasses

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from fairjax.errors import check_range
from fairjax.losses.arrays import float32, inner_products
from fairjax.methods.method import Fields, Key, LossResult, Method, Outputs, State
from fairjax.methods.two_view import two_view_method
from fairjax.settings import bounded, from_config

_EPSILON = 1e-4


@dataclasses.dataclass(frozen=True)
class VICRegSettings:
    invariance: float = bounded(at_least=0)
    variance: float = bounded(at_least=0)
    covariance: float = bounded(at_least=0)


def _regularizers(view: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the variance and the covariance term of one view [batch, dim]."""
    batch, dim = view.shape
    covariance = inner_products((view - jnp.mean(view, axis=0)).T) / (batch - 1)
    hinge = jax.nn.relu(1 - jnp.sqrt(jnp.diag(covariance) + _EPSILON))
    return jnp.mean(hinge), jnp.sum(covariance**2, where=~jnp.eye(dim, dtype=bool)) / dim


def build(config: ConfigDict, num_classes: int) -> Method:
    settings = from_config(VICRegSettings, config, "method")
    check_range("train.batch_size (VICReg takes the variance of a batch)", config.train.batch_size, at_least=2)

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        z = float32(outputs.examples["projections"])
        invariance = jnp.mean((z[:, 0] - z[:, 1]) ** 2)
        variances, covariances = jax.vmap(_regularizers, in_axes=1)(z)
        variance, covariance = jnp.mean(variances), jnp.sum(covariances)
        value = settings.invariance * invariance + settings.variance * variance + settings.covariance * covariance
        return value, state, {"invariance": invariance, "variance": variance, "covariance": covariance}

    return two_view_method(config, loss, spherical=False)
