"""SimCLR, SupCon, and the fair contrastive losses of Park et al. (CVPR 2022).

>>> z, label, group = jnp.stack([jnp.eye(4), jnp.eye(4)], axis=1), [0, 0, 1, 1], [0, 1, 0, 1]
>>> print(f"{simclr_loss(z):.2f} {supcon_loss(z, label):.2f} {fscl_dagger_loss(z, group):.2f}")
0.00 9.52 0.00
>>> print(f"{fscl_loss(z, label, group):.2f} {fscl_plus_loss(z, label, group):.2f}")
-3.77 -5.66
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from fairjax.losses.arrays import checked, inner_products, unit
from fairjax.losses.uow import Groups, Views, same_group

_BASE_TEMPERATURE = 0.07

Labels = Shaped[Array, "batch *targets"]
Pairs = Bool[Array, "anchors anchors"]


def _same(z: Views, values: Labels | None = None) -> Pairs:
    """Returns which pairs of the stacked views share a value. By default the value is the example."""
    values = jnp.arange(len(z)) if values is None else values
    return same_group(jnp.repeat(values, z.shape[1], axis=0))[0]


def _others(z: Views) -> Pairs:
    return ~jnp.eye(z.shape[0] * z.shape[1], dtype=bool)


def _pair_losses(z: Views, denominator: Pairs, temperature: float) -> Float[Array, "anchors anchors"]:
    similarity = inner_products(unit(z).reshape(-1, z.shape[-1])) / temperature
    empty = ~jnp.any(denominator, axis=1, keepdims=True)
    log_sum = jax.nn.logsumexp(similarity, axis=1, keepdims=True, where=denominator | empty)
    # With nothing to contrast against, FSCL's code is left with the row's maximum, a constant.
    return (jnp.where(empty, 1 / temperature, log_sum) - similarity) * (temperature / _BASE_TEMPERATURE)


def _contrast(z: Views, positives: Pairs, denominator: Pairs, temperature: float) -> Array:
    losses = _pair_losses(z, denominator & _others(z), temperature)
    return jnp.mean(jnp.mean(losses, axis=1, where=positives & _others(z)))


@checked
def simclr_loss(z: Views, *, temperature: float = 0.1) -> Array:
    """SimCLR (Chen et al., 2020): positives are the example's other views, and the denominator is everything.

    Every contrastive loss takes `z` as [batch, views, dim] and stacks the views as unit vectors. They differ in each
    anchor's positives P(i) and in its denominator A(i). With S_ij = <z_i, z_j> / τ,
    ℓ_ip = -S_ip + log Σ_{a in A(i)} exp S_ia, and L = (τ / 0.07) · mean_i mean_{p in P(i)} ℓ_ip.
    """
    return _contrast(z, _same(z), _others(z), temperature)


@checked
def supcon_loss(z: Views, label: Labels, *, temperature: float = 0.1) -> Array:
    """SupCon (Khosla et al., 2020): positives share the label, and the denominator is everything."""
    return _contrast(z, _same(z, label), _others(z), temperature)


@checked
def fscl_loss(z: Views, label: Labels, group: Groups, *, temperature: float = 0.1) -> Array:
    """FSCL: positives share the label, and the denominator is other labels in the anchor's group. L can be negative."""
    return _contrast(z, _same(z, label), _same(z, group) & ~_same(z, label), temperature)


@checked
def fscl_dagger_loss(z: Views, group: Groups, *, temperature: float = 0.1) -> Array:
    """FSCL†, which needs no label: positives are the example's other views, and the denominator is its group."""
    return _contrast(z, _same(z), _same(z, group), temperature)


@checked
def fscl_plus_loss(z: Views, label: Labels, group: Groups, *, temperature: float = 0.1) -> Array:
    """FSCL+: FSCL with the same weight for every (label, group) cell, whatever its size N.

    L = (τ / 0.07) / K · Σ_i Σ_{p in P(i)} ℓ_ip / (N(i) · (N(p) - 1)). K counts the ordered pairs of cells in the
    batch that share a label. For two labels and two groups that is the 8 which the authors' code has as a constant.
    """
    same_label, together = _same(z, label), _same(z, group)
    size = jnp.sum(same_label & together, axis=1)
    losses = _pair_losses(z, together & ~same_label, temperature)
    cell_pairs = jnp.sum(same_label / (size[:, None] * size))
    return jnp.sum(losses / (size[:, None] * (size - 1)), where=same_label & _others(z)) / cell_pairs
