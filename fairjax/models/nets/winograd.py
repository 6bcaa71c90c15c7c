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
from fairjax.models.nets.cpu_products import along, image_of, mix, mix_apart, product, product_gradients, shifted

Operands = tuple[Sequence[jax.Array], Sequence[jax.Array]]
"""The transformed input, [entry down, batch, rows, columns, channels], and kernel, [entry down, channels, outputs].

Each entry across has its own array. XLA runs a narrow product on one core, so cores can share only separate ones.
"""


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
    return x.reshape(len(x), -1, x.shape[-1])


def forward(x: jax.Array, kernel: jax.Array, scheme: Scheme) -> tuple[jax.Array, Operands]:
    """Returns the convolution of [batch, height, width, channels], and what `backward` needs."""
    tile, dtype = len(scheme.output), scheme.dtype
    down = mix(scheme.input, _windows(_padded(x, tile, 1), 1, tile), 2, dtype=dtype)
    inputs = mix_apart(scheme.input, _windows(jnp.moveaxis(down, 2, 0), 3, tile), dtype)
    weights = mix_apart(scheme.kernel, along(mix(scheme.kernel, along(kernel, 0), 0), 1), dtype)
    outputs = map(product, map(_matrices, inputs), weights)
    across = mix(scheme.output, [part.reshape(*inputs[0].shape[:-1], -1) for part in outputs], 4)
    return image_of(mix(scheme.output, along(across, 0), 2, dtype=x.dtype), x.shape), (inputs, weights)


def backward(operands: Operands, gradient: jax.Array, scheme: Scheme) -> tuple[jax.Array, jax.Array]:
    """Returns the gradients of the input and the kernel: the steps of `forward`, transposed and in reverse."""
    inputs, weights = operands
    tile, dtype = len(scheme.output), scheme.dtype
    batch, rows, columns = inputs[0].shape[1:4]
    tiles = _padded(gradient, tile, 0).reshape(batch, rows, tile, columns, tile, -1)
    down = mix(scheme.output.T, along(tiles, 2), 2, dtype=dtype)
    for_outputs = mix_apart(scheme.output.T, along(jnp.moveaxis(down, 2, 0), 4), dtype)
    both = map(product_gradients, map(_matrices, inputs), weights, map(_matrices, for_outputs))
    for_inputs, for_weights = zip(*both, strict=True)
    across = _fold(scheme.input, [part.reshape(inputs[0].shape) for part in for_inputs], 3)
    for_x = image_of(_fold(scheme.input, along(across, 0), 1, gradient.dtype), gradient.shape)
    for_rows = mix(scheme.kernel.T, for_weights, 1)
    return for_x, mix(scheme.kernel.T, along(for_rows, 0), 0)
