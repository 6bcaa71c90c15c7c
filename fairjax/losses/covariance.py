"""A penalty for a bias that is a vector of bits, which needs no two examples to share it."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Integer


def code_covariance(z: Float[Array, "batch dim"], codes: Integer[Array, "batch bits"]) -> Float[Array, ""]:
    """Estimates the squared Frobenius norm of the covariance between `z` and fair bits, written as ±1.

    An example's product with itself is left out. It would add the variance of `z`, and so reward a collapse.
    """
    centred, signs = z - jnp.mean(z, axis=0), 2.0 * codes - 1
    products = (centred @ centred.T) * (signs @ signs.T)
    return jnp.mean(products, where=~jnp.eye(len(z), dtype=bool))
