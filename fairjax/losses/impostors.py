"""UOWReg's conditional term, for a batch in which identities are known."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Integer

from fairjax.losses.arrays import checked
from fairjax.losses.discrepancies import Discrepancy


@checked
def impostor_discrepancy(
    embeddings: Float[Array, "batch dim"],
    identities: Integer[Array, "batch"],
    groups: Integer[Array, "batch"],
    discrepancy: Discrepancy,
    *,
    balanced: bool = False,
) -> Float[Array, ""]:
    """Returns UOWReg's R_cond over impostor pairs: each example is compared with the other people of its group.

    Pairs of one person are left out, because a margin loss pulls them together. With one image of each person, the
    result is that of `uow_regularizer` at α = 0. An example adds 0 if its group is negative or holds no other person.
    If `balanced`, every group that holds two people counts equally, however few its examples are.

    >>> from fairjax.losses import SphereKL
    >>> print(f"{impostor_discrepancy(jnp.ones((4, 64)), [0, 1, 2, 2], [0, 0, 1, 1], SphereKL(64, t=4 / 64)):.2f}")
    0.50
    """
    same_group = (groups[:, None] == groups) & (groups >= 0)
    impostors = same_group & (identities[:, None] != identities)
    terms = discrepancy.per_example(discrepancy.gram(embeddings), impostors | jnp.eye(len(groups), dtype=bool))
    weights = jnp.any(impostors, axis=1) / len(groups)
    if balanced:
        weights = jnp.any(impostors, axis=1) / jnp.maximum(same_group.sum(axis=1), 1)
        weights /= jnp.maximum(weights.sum(), 1)
    scale = len(groups) if discrepancy.scales_with_batch else 1
    return scale * jnp.sum(weights * terms)
