"""LeNet's two blocks as matrix products, which a CPU trains twice as fast as the plain operations.

A block is an unpadded convolution, a bias, 2×2 max-pooling and ReLU. Between the blocks the batch is the last axis, so
that every copy moves whole rows.
"""

from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from fairjax.fusion import materialized

Layer = Mapping[str, jax.Array]
"""A `kernel` [side, side, inputs, outputs] and its `bias`."""


def _pool_with_winners(corners: jax.Array) -> tuple[jax.Array, jax.Array]:
    first, second, third, fourth = corners
    top = jnp.maximum(jnp.maximum(first, second), jnp.maximum(third, fourth))
    winner = jnp.where(first == top, 0, jnp.where(second == top, 1, jnp.where(third == top, 2, 3)))
    return jnp.maximum(top, 0), jnp.where(top > 0, winner, -1).astype(jnp.int8)


def _pool_gradient(winners: jax.Array, gradient: jax.Array) -> tuple[jax.Array]:
    corners = np.arange(4, dtype=np.int8).reshape(4, *[1] * winners.ndim)
    return (materialized(jnp.where(winners == corners, gradient, 0)),)


@jax.custom_vjp
def _pool(corners: jax.Array) -> jax.Array:
    """Returns ReLU of the maximum over the first axis, of 4. The gradient keeps one byte an output: who won."""
    return _pool_with_winners(corners)[0]


_pool.defvjp(_pool_with_winners, _pool_gradient)


def _first_block(images: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """Returns [height, width, channels, batch]. One window, a pixel wider than the kernel, serves a pool's corners."""
    side = len(kernel) + 1
    height, width = ((size - len(kernel) + 1) // 2 for size in images.shape[1:3])
    x = materialized(images.transpose(3, 1, 2, 0))
    windows = jnp.concatenate([x[:, i::2, j::2][:, :height, :width] for i, j in np.ndindex(side, side)])
    shifted = jnp.stack([jnp.pad(kernel, [(i, 1 - i), (j, 1 - j), (0, 0), (0, 0)]) for i, j in np.ndindex(2, 2)], 3)
    corners = shifted.reshape(len(windows), -1).T @ materialized(windows.reshape(len(windows), -1))
    return _pool(corners.reshape(4, -1, *windows.shape[1:]) + bias[:, None, None, None]).transpose(1, 2, 0, 3)


def _fourier(size: int, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns A, K and C such that C @ ((K @ kernel) * (A @ signal)) is their unpadded correlation.

    It is the Fourier transform in real numbers, with Gauss's three multiplications for each complex product.
    """
    rows = []
    outputs = size - side + 1
    for frequency in range(size // 2 + 1):
        angles = 2 * np.pi * frequency / size * np.arange(size)
        cos, sin = np.cos(angles), np.sin(angles)
        if 2 * frequency % size == 0:
            rows += [(cos, cos, cos / 2)]
        else:
            rows += [(cos + sin, cos, cos + sin), (cos, -cos - sin, sin), (sin, sin - cos, cos)]
    signal, kernel, output = np.array(rows, np.float32).swapaxes(0, 1)
    return signal, kernel[:, :side], 2 / size * output[:, :outputs].T


def _on_both_axes(matrices: Sequence[np.ndarray], x: jax.Array) -> jax.Array:
    down, across = matrices
    y = (down @ x.reshape(len(x), -1)).reshape(len(down), x.shape[1], -1)
    # As a batched product, `y` is read in place. Without the broadcast XLA would transpose it.
    return (jnp.broadcast_to(across, (len(down), *across.shape)) @ y).reshape(len(down), len(across), *x.shape[2:])


def _second_block(x: jax.Array, kernel: jax.Array, bias: jax.Array) -> jax.Array:
    """Maps [height, width, channels, batch] to [batch, height, width, channels]."""
    to_signal, to_kernel, back = zip(*(_fourier(size, len(kernel)) for size in x.shape[:2]), strict=True)
    products = _on_both_axes(to_kernel, kernel).swapaxes(2, 3) @ _on_both_axes(to_signal, x)
    y = _on_both_axes(back, products) + bias[:, None]
    height, width = len(y) // 2, y.shape[1] // 2
    blocks = y[: 2 * height, : 2 * width].reshape(height, 2, width, 2, *y.shape[2:])
    corners = blocks.transpose(1, 3, 0, 2, 4, 5).reshape(4, height, width, *y.shape[2:])
    return _pool(corners).transpose(3, 0, 1, 2)


def lenet_blocks(images: jax.Array, first: Layer, second: Layer) -> jax.Array:
    """Returns both blocks' output for [batch, height, width, channels], in float32."""
    return _second_block(_first_block(images.astype(jnp.float32), **first), **second)
