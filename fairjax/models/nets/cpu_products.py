"""Matrix products in the forms that XLA runs fastest on a CPU. All sums are in float32."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from fairjax.fusion import materialized


def product(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.matmul(left, right, preferred_element_type=jnp.float32)


def product_gradients(left: jax.Array, right: jax.Array, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the gradients of `product`'s operands."""
    # XLA widens bfloat16 if an operand is an explicit transpose, and has no fast kernel for a transposed left one.
    for_left = jnp.einsum("...ik,...jk->...ij", gradient, right, preferred_element_type=jnp.float32)
    return for_left, product(materialized(materialized(left).mT), gradient)


def mix(matrix: np.ndarray, parts: Sequence[jax.Array], *axes: int, dtype: DTypeLike = jnp.float32) -> jax.Array:
    """Returns a small `matrix` times the stack of `parts`. The matrix's leading axes become the result's `axes`.

    It is one loop that reads the parts where they lie. A matrix product would need them copied together first.
    """
    others = [axis for axis in range(parts[0].ndim + len(axes)) if axis not in axes]
    columns = (np.expand_dims(column, others) for column in np.moveaxis(matrix.astype(np.float32), -1, 0))
    terms = (column * jax.lax.expand_dims(part, axes) for column, part in zip(columns, parts, strict=True))
    return materialized(functools.reduce(jnp.add, terms).astype(dtype))


def mix_apart(matrix: np.ndarray, parts: Sequence[jax.Array], dtype: DTypeLike) -> Sequence[jax.Array]:
    """Returns `matrix` times the stack of `parts`, as an array for each row."""
    terms = ([float(weight) * part for weight, part in zip(row, parts, strict=True) if weight] for row in matrix)
    rows = [functools.reduce(jnp.add, row).astype(dtype) for row in terms]
    if dtype != jnp.float32:
        return materialized(rows)
    # A loop for each row would read the parts again. Adding zeros to all rows jointly makes it one loop.
    return joint_sums([jnp.where(np.array([[True], [False]]), row[..., None, :], 0) for row in rows])


def joint_sums(terms: Sequence[jax.Array]) -> Sequence[jax.Array]:
    """Sums each term over its last axis but one, which must be short. No other loop of XLA's has several results."""
    add_each = functools.partial(jax.tree.map, jnp.add)
    return materialized(jax.lax.reduce(list(terms), [0.0] * len(terms), add_each, [terms[0].ndim - 2]))


def along(x: jax.Array, axis: int) -> list[jax.Array]:
    """Returns the slices along `axis`, as parts to `mix`."""
    x = x.astype(jnp.float32)  # XLA would write slices of bfloat16 to memory.
    return [jax.lax.index_in_dim(x, index, axis, keepdims=False) for index in range(x.shape[axis])]


def shifted(part: jax.Array, axis: int, by: int) -> jax.Array:
    """Moves the values `by` places along `axis`, and fills the gap with zeros."""
    return jax.lax.pad(part, 0.0, [(by, -by, 0) if other == axis else (0, 0, 0) for other in range(part.ndim)])


def image_of(tiles: jax.Array, shape: Sequence[int]) -> jax.Array:
    """Joins [batch, rows, side, columns, side, channels], and crops that to the height and width in `shape`."""
    batch, rows, side, columns, _, channels = tiles.shape
    return tiles.reshape(batch, rows * side, columns * side, channels)[:, : shape[1], : shape[2]]
