"""A 3×3 convolution at stride 1 by Winograd's minimal filtering (Lavin and Gray, 2016), with its gradients.

Along each axis, a tile's outputs are `output @ ((kernel @ 3 weights) * (input @ its pixels and their 2 neighbours))`.
The sum over channels is one matrix product for each entry of the middle term.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from fairjax.fusion import materialized
from fairjax.models.nets.cpu_products import along, image_of, mix, product, product_gradients, shifted


class Scheme(NamedTuple):
    """The three transforms, and the type of the matrix products' operands."""

    input: np.ndarray
    kernel: np.ndarray
    output: np.ndarray
    dtype: DTypeLike


TILES_OF_4 = Scheme(
    np.array(
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ]
    ),
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
    np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]),
    jnp.float32,
)
"""Needs a quarter of the multiplications. Its sums cancel too much for bfloat16."""
TILES_OF_2 = Scheme(
    np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, -1, 0, 1]]),
    np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    np.array([[1, 1, 1, 0], [0, 1, -1, 1]]),
    jnp.bfloat16,
)
"""Needs four ninths of the multiplications."""


def _padded(x: jax.Array, tile: int, border: int) -> jax.Array:
    sides = [(border, border + -size % tile) for size in x.shape[1:3]]
    return materialized(jnp.pad(x, [(0, 0), *sides, (0, 0)]))


def _windows(x: jax.Array, axis: int, tile: int) -> list[jax.Array]:
    """Returns the first pixel of every tile's window, then the second, and so on."""
    x, span = x.astype(jnp.float32), x.shape[axis] - tile - 1
    return [jax.lax.slice_in_dim(x, start, start + span, tile, axis) for start in range(tile + 2)]


def _fold(matrix: np.ndarray, parts: Sequence[jax.Array], axis: int, dtype: DTypeLike = jnp.float32) -> jax.Array:
    """The transpose of mixing `_windows`, less the border. `axis` counts the tiles, and their pixels follow it."""
    # A window's first pixel is the last of the tile before, and only the first part reads it. The other end likewise.
    pixels = np.eye(len(matrix) - 2)
    matrix = np.column_stack([matrix.T[1:-1], matrix[0, 0] * pixels[-1], matrix[-1, -1] * pixels[0]])
    return mix(matrix, [*parts, shifted(parts[0], axis, -1), shifted(parts[-1], axis, 1)], axis + 1, dtype=dtype)


def _matrices(x: jax.Array) -> jax.Array:
    return x.reshape(len(x) ** 2, -1, x.shape[-1])


def forward(x: jax.Array, kernel: jax.Array, scheme: Scheme) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """Returns the convolution of [batch, height, width, channels], and the transformed operands for `backward`.

    These are [entry, entry, batch, rows, columns, channels] and [entry, entry, channels, output channels].
    """
    tile, dtype = len(scheme.output), scheme.dtype
    down = mix(scheme.input, _windows(_padded(x, tile, 1), 1, tile), 2, dtype=dtype)
    inputs = mix(scheme.input, _windows(jnp.moveaxis(down, 2, 0), 3, tile), 1, dtype=dtype)
    weights = mix(scheme.kernel, along(mix(scheme.kernel, along(kernel, 0), 0), 1), 1, dtype=dtype)
    outputs = product(_matrices(inputs), _matrices(weights)).reshape(*inputs.shape[:-1], -1)
    across = mix(scheme.output, along(outputs, 1), 4)
    return image_of(mix(scheme.output, along(across, 0), 2, dtype=x.dtype), x.shape), (inputs, weights)


def backward(operands: tuple[jax.Array, jax.Array], gradient: jax.Array, scheme: Scheme) -> tuple[jax.Array, jax.Array]:
    """Returns the gradients of the input and the kernel: the steps of `forward`, transposed and in reverse."""
    inputs, weights = operands
    tile, dtype = len(scheme.output), scheme.dtype
    batch, rows, columns = inputs.shape[2:5]
    tiles = _padded(gradient, tile, 0).reshape(batch, rows, tile, columns, tile, -1)
    down = mix(scheme.output.T, along(tiles, 2), 2, dtype=dtype)
    for_outputs = mix(scheme.output.T, along(jnp.moveaxis(down, 2, 0), 4), 1, dtype=dtype)
    for_inputs, for_weights = product_gradients(_matrices(inputs), _matrices(weights), _matrices(for_outputs))
    across = _fold(scheme.input, along(for_inputs.reshape(inputs.shape), 1), 3)
    for_x = image_of(_fold(scheme.input, along(across, 0), 1, gradient.dtype), gradient.shape)
    for_rows = mix(scheme.kernel.T, along(for_weights.reshape(weights.shape), 1), 1)
    return for_x, mix(scheme.kernel.T, along(for_rows, 0), 0)
