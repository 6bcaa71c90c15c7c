"""UOWReg (arXiv 2607.22149): views agree, and every bias group matches one target distribution."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from fairjax.losses.arrays import checked, inner_products, unit
from fairjax.losses.discrepancies import Discrepancy

PARTITIONS = ("intersection", "each", "both")
Views = Float[Array, "batch views dim"]
Groups = Shaped[Array, "batch *attributes"]


def same_group(groups: Groups, partitions: str = "intersection") -> Bool[Array, "partitions batch batch"]:
    """Returns, for each partition of the batch, which pairs of examples share a group."""
    if partitions not in PARTITIONS:
        raise ValueError(f"partitions must be one of {PARTITIONS}, but is {partitions!r}")
    if jnp.issubdtype(groups.dtype, jnp.floating) and not isinstance(groups, jax.core.Tracer) and (groups % 1).any():
        raise ValueError("groups must hold whole numbers. Sort a measurement into bins, or nobody shares a group.")
    attributes = groups.reshape(len(groups), -1).T
    each = jnp.asarray(attributes[:, :, None] == attributes[:, None, :])
    if partitions == "each" or len(each) == 1:
        return each
    intersection = jnp.all(each, axis=0, keepdims=True)
    return intersection if partitions == "intersection" else jnp.concatenate([each, intersection])


@checked
def uow_regularizer(
    z: Float[Array, "batch *views dim"],
    groups: Groups,
    discrepancy: Discrepancy,
    *,
    alpha: float = 0.5,
    partitions: str = "intersection",
    return_terms: bool = False,
) -> Any:
    """Returns α · R_glob + (1 - α) · R_cond for a batch of B examples. α = 1 is the OW baseline.

    R_glob = s · D(z) and R_cond = s · Σ_b (n_b / B) · D(z_b), over the groups b with n_b ≥ 2 members. The scale s is B
    for an MMD and 1 for KL.

    >>> from fairjax.losses import SphereMMD
    >>> print(f"{uow_regularizer(jnp.eye(4, 64), [0, 0, 1, 1], SphereMMD(64, t=4 / 64)):.2f}")
    1.49

    Args:
        z: the projector's output, as [batch, dim], or as [batch, views, dim] for the mean over the views.
        groups: whole numbers, of which only the equality matters. [batch, attributes] gives several attributes.
            Fractions and NaN raise a ValueError. Under `jit` they make the result NaN.
        discrepancy: D. A spherical one scales `z` to unit length.
        partitions: with several attributes, R_cond is that of their `intersection`, the mean over `each` of them, or
            the mean over `both` kinds of partition.
        return_terms: also return R_glob and R_cond, to be logged. The result then has three entries.
    """
    together = same_group(groups, partitions)
    scale = len(z) if discrepancy.scales_with_batch else 1

    def of_view(view: Array) -> tuple[Array, Array]:
        gram = discrepancy.gram(view)
        overall = discrepancy.per_example(gram, jnp.ones(gram.shape, bool))
        conditional = jnp.where(jnp.sum(together, axis=-1) > 1, discrepancy.per_example(gram, together), 0.0)
        return scale * jnp.mean(overall), scale * jnp.mean(conditional)

    overall, conditional = of_view(z) if z.ndim == 2 else jax.tree.map(jnp.mean, jax.vmap(of_view, in_axes=1)(z))
    if jnp.issubdtype(groups.dtype, jnp.floating):  # Traced values cannot be refused, so the loss shows the fault.
        conditional = jnp.where(jnp.any(groups % 1), jnp.nan, conditional)
    mixed = alpha * overall + (1 - alpha) * conditional
    return (mixed, overall, conditional) if return_terms else mixed


@checked
def alignment(z: Views, *, spherical: bool = True) -> Array:
    """Returns how far the views lie from their mean μ: 1 - mean <z, μ> on the sphere, and ½ mean (z - μ)² off it.

    >>> print(alignment([[[1, 0], [0, 1]]]))
    0.5
    """
    z = unit(z) if spherical else z
    centre = jnp.mean(z, axis=1, keepdims=True)
    return 1 - jnp.mean(jnp.sum(z * centre, axis=-1)) if spherical else jnp.mean((z - centre) ** 2) / 2


@checked
def matched_gap(features: Views, groups: Groups, *, partitions: str = "intersection") -> Float[Array, ""]:
    """Returns the squared mean gap between each example and its nearest neighbour in another group.

    Where the content is correlated with the group, R_cond asks for the impossible: the encoder can even out the
    groups only by shifting one against the other, which writes the group into the features. This term compares like
    with like, so it undoes that shift and leaves the groups' different contents alone. It is our addition to UOWReg.

    With m_i the mean of the unit views, j(i) that neighbour and e_i the group's one-hot code, it is
    ½ ‖mean_i (e_i - e_j(i)) ⊗ (m_i - m_j(i))‖². Here the groups hold the same two things in different shares:

    >>> print(matched_gap(jnp.eye(2)[jnp.array([[0], [0], [1], [0], [1], [1]])], [0, 0, 0, 1, 1, 1]))
    0.0
    """
    means = jnp.mean(unit(features), axis=1)
    products, own = inner_products(means), jnp.arange(len(means))

    def of_partition(together: Array) -> Array:
        nearest = jnp.argmax(jnp.where(together, -jnp.inf, products), axis=1)
        nearest = jnp.where(jnp.all(together, axis=1), own, nearest)
        contrasts = together.astype(products.dtype) - together[nearest]
        contrasts -= contrasts[:, nearest]
        return jnp.mean(contrasts * inner_products(means - means[nearest])) / 2

    return jnp.mean(jax.vmap(of_partition)(same_group(groups, partitions)))


@checked
def code_covariance(z: Float[Array, "batch dim"], codes: Float[Array, "batch bits"]) -> Float[Array, ""]:
    """Estimates the squared Frobenius norm of the covariance between `z` and fair bits, written as ±1.

    Unlike R_cond, it needs no two examples to share a code.

    It is the mean over i ≠ j of <z_i - μ, z_j - μ> · <s_i, s_j>, for the signs s. The pairs i = j would add the
    variance of `z`, and so reward a collapse. The penalty is our addition to UOWReg.

    >>> print(code_covariance([[1], [1], [-1], [-1]], codes=[[1], [1], [0], [0]]))
    1.0
    """
    products = inner_products(z - jnp.mean(z, axis=0)) * inner_products(2 * codes - 1)
    return jnp.mean(products, where=~jnp.eye(len(z), dtype=bool))
