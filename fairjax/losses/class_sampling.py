"""Partial FC (An et al., 2022): a softmax over the batch's own classes and a random share of the others."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def sample_classes(
    key: Array, centres: Float[Array, "classes dim"], labels: Int[Array, "batch"], *, rate: float, shards: int = 1
) -> tuple[Float[Array, "sampled dim"], Int[Array, "batch"]]:
    """Returns the sampled centres, in their order, and each label's position among them.

    Each of `shards` runs of consecutive classes is sampled alone, so that no centre leaves its device. It keeps `rate`
    of its classes, but at least as many as the batch has rows, so that the batch's own always fit. If the shortest
    run has no more than that, all classes are kept.
    """
    classes, dim = centres.shape
    length = -(-classes // shards)
    kept = max(int(rate * length), len(labels))
    if kept >= classes - (shards - 1) * length:
        return centres, labels
    padding = shards * length - classes
    priority = jnp.pad(jax.random.uniform(key, (classes,)).at[labels].set(2.0), (0, padding), constant_values=-1.0)
    # Sorted, not `top_k`, which XLA does not divide among devices.
    chosen = jnp.sort(jnp.argsort(-priority.reshape(shards, length), axis=1)[:, :kept], axis=1)
    runs = jnp.pad(centres, [(0, padding), (0, 0)]).reshape(shards, length, dim)
    sampled = jax.vmap(lambda run, rows: run.at[rows].get(indices_are_sorted=True, unique_indices=True))(runs, chosen)
    numbers = (chosen + length * jnp.arange(shards)[:, None]).ravel()
    return sampled.reshape(-1, dim), jnp.searchsorted(numbers, labels, method="compare_all")
