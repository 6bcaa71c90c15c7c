"""Convolutions that train faster on a CPU. Other devices, small layers and inference get the plain operation.

XLA's CPU convolution runs a layer of 64 channels on one core. Its kernel gradient is four times slower than its
forward pass, and its strided gradients multiply zeros. This module writes all three passes as matrix products.
Arrays are [batch, height, width, channels].
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fairjax.fusion import materialized

MIN_PRODUCTS = 2**28
"""A layer with fewer multiplications a batch keeps the plain operation, which compiles sooner."""
_TILED_CHANNELS = 64  # With fewer, moving the tiles takes longer than a forward convolution does.
_FEW_CHANNELS = 8  # With no more than this, no pass uses tiles.

# 3×3 layers use Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), which needs a quarter of the multiplications.
# On each axis, 4 outputs are OUTPUT @ ((KERNEL @ 3 weights) * (INPUT @ 6 inputs)). `kron` does both axes at once.
_INPUT, _KERNEL, _OUTPUT = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (
        [
            [4, 0, -5, 0, 1, 0],
            [0, -4, -4, 1, 1, 0],
            [0, 4, -4, -1, 1, 0],
            [0, -2, -1, 2, 1, 0],
            [0, 2, -1, -2, 1, 0],
            [0, 4, 0, -5, 0, 1],
        ],
        np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
        [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
    )
)


def _plain(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _windows(x: jax.Array, side: int, stride: int, padding: int) -> jax.Array:
    """Returns [batch, rows, columns, side, side, channels]: a window at every `stride`-th pixel, zero outside `x`."""
    rows, columns = (np.arange(0, size, stride)[:, None] + np.arange(side) for size in x.shape[1:3])
    below = max(rows.max() + 1 - padding - x.shape[1], 0)
    right = max(columns.max() + 1 - padding - x.shape[2], 0)
    x = jnp.pad(x, [(0, 0), (padding, below), (padding, right), (0, 0)])
    if side == stride and not padding:
        return x.reshape(len(x), len(rows), side, len(columns), side, -1).swapaxes(2, 3)
    return x[:, rows[:, None, :, None], columns[None, :, None, :]]


def _transformed(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    return (matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])


def _tiles(matrix: np.ndarray, x: jax.Array, side: int) -> jax.Array:
    """Returns [36, tiles, channels]: `matrix` times the `side` × `side` pixels around each 4×4 tile."""
    pixels = _windows(x, side, 4, (side - 4) // 2).transpose(3, 4, 0, 1, 2, 5)
    return _transformed(matrix, materialized(pixels.reshape(side * side, -1, x.shape[-1])))


def _patches(x: jax.Array, side: int, stride: int) -> jax.Array:
    """Returns [output pixels, side × side × channels]: the inputs of each output pixel."""
    windows = x if side == stride == 1 else materialized(_windows(x, side, stride, side // 2))
    return windows.reshape(-1, side * side * x.shape[-1])


def _is_tiled(kernel: jax.Array, stride: int) -> bool:
    return (len(kernel), stride) == (3, 1) and kernel.shape[2] > _FEW_CHANNELS


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    batch, height, width, channels = x.shape
    if not _is_tiled(kernel, stride):
        y = _patches(x, len(kernel), stride) @ kernel.reshape(-1, kernel.shape[-1])
        return y.reshape(batch, -(-height // stride), -(-width // stride), -1)
    if min(kernel.shape[2:]) < _TILED_CHANNELS:
        return _plain(x, kernel, stride)
    rows, columns = -(-height // 4), -(-width // 4)
    products = _tiles(_INPUT, x, 6) @ _transformed(_KERNEL, kernel.reshape(9, channels, -1))
    tiles = _transformed(_OUTPUT, products).reshape(4, 4, batch, rows, columns, -1)
    return materialized(tiles.transpose(2, 3, 0, 4, 1, 5).reshape(batch, 4 * rows, 4 * columns, -1)[:, :height, :width])


def _overlap(windows: jax.Array, axis: int) -> jax.Array:
    """Adds each 3-pixel window's first pixel to the last one of the window before. `axis` + 2 holds the pixels."""
    first, rest = jnp.split(windows, [1], axis + 2)
    moves = [(0, 0, 0)] * windows.ndim
    moves[axis], moves[axis + 2] = (-1, 1, 0), (1, 0, 0)
    return rest + jax.lax.pad(first, 0.0, moves)


def _input_gradient(x: jax.Array, kernel: jax.Array, gradient: jax.Array, stride: int) -> jax.Array:
    if stride == 1:
        return _forward(gradient, kernel[::-1, ::-1].swapaxes(2, 3), 1)
    if (len(kernel), stride) != (3, 2):
        return jax.linear_transpose(lambda x: _plain(x, kernel, stride), x)(gradient)[0]
    batch, rows, columns, _ = gradient.shape
    windows = _patches(gradient, 1, 1) @ kernel.reshape(-1, kernel.shape[-1]).T
    pixels = materialized(_overlap(_overlap(windows.reshape(batch, rows, columns, 3, 3, -1), 1), 2).swapaxes(2, 3))
    return pixels.reshape(batch, 2 * rows, 2 * columns, -1)[:, : x.shape[1], : x.shape[2]]


def _kernel_gradient(x: jax.Array, kernel: jax.Array, gradient: jax.Array, stride: int) -> jax.Array:
    # With one summed axis a product reads its operands in place. With several, XLA would transpose one first.
    if _is_tiled(kernel, stride):
        products = jnp.einsum("atc,atk->ack", _tiles(_INPUT, x, 6), _tiles(_OUTPUT.T, gradient, 4))
        return _transformed(_KERNEL.T, products).reshape(kernel.shape)
    return jnp.einsum("pw,pk->wk", _patches(x, len(kernel), stride), _patches(gradient, 1, 1)).reshape(kernel.shape)


def _backward(stride: int, inputs: tuple[jax.Array, jax.Array], gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    # Left alone, XLA puts off some kernels' gradients until the end of the step, and holds their patches until then.
    return materialized((_input_gradient(*inputs, gradient, stride), _kernel_gradient(*inputs, gradient, stride)))


_convolve = jax.custom_vjp(_plain, nondiff_argnums=(2,))
_convolve.defvjp(lambda x, kernel, stride: (_forward(x, kernel, stride), (x, kernel)), _backward)


def step_options() -> dict[str, str] | None:
    """Returns a train step's `compiler_options`. On a CPU they halve the memory that each step maps afresh."""
    return {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"} if jax.default_backend() == "cpu" else None


def convolve(x: jax.Array, kernel: jax.Array, strides: Sequence[int], padding: Any, **options: Any) -> jax.Array:
    """Stands in for `lax.conv_general_dilated`, for an odd square kernel with half padding and equal strides."""
    products = x.size // x.shape[-1] // strides[0] ** 2 * kernel.size
    if jax.default_backend() != "cpu" or products < MIN_PRODUCTS:
        return jax.lax.conv_general_dilated(x, kernel, strides, padding, **options)
    # Winograd's sums cancel too much for bfloat16.
    return _convolve(x.astype(jnp.float32), kernel.astype(jnp.float32), strides[0]).astype(x.dtype)
