"""Convolutions that train faster on a CPU. Other devices, small layers and inference get the plain operation.

XLA's CPU convolution runs a layer of 64 channels on one core, and gains nothing from bfloat16. Its kernel gradient is
four times slower than its forward pass, and its strided gradients multiply zeros. This module writes all three passes
as matrix products: of Winograd's tiles where it can, and of each output pixel's patch elsewhere.
Arrays are [batch, height, width, channels].
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fairjax.fusion import materialized
from fairjax.models.nets import winograd
from fairjax.models.nets.cpu_products import along, image_of, mix, product, product_gradients, shifted

MIN_PRODUCTS = 2**26
"""A layer with fewer multiplications a batch keeps the plain operation, which compiles sooner."""
_FEW_CHANNELS = 8  # With no more than this, patches are faster than tiles.
_MANY_CHANNELS = 256  # With fewer, moving the tiles takes longer than multiplying them, so bfloat16 gains nothing.


def _plain(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _scheme(kernel: jax.Array, stride: int) -> winograd.Scheme | None:
    side, _, inputs, outputs = kernel.shape
    if (side, stride) != (3, 1) or inputs <= _FEW_CHANNELS:
        return None
    return winograd.TILES_OF_2 if kernel.dtype == jnp.bfloat16 and outputs >= _MANY_CHANNELS else winograd.TILES_OF_4


def _patches(x: jax.Array, side: int, stride: int) -> jax.Array:
    """Returns [output pixels, side × side × channels]: the inputs of each output pixel."""
    batch, height, width, channels = x.shape
    if side > 1 or stride > 1:
        x = materialized(jnp.pad(x, [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)]))
        rows, columns = (np.arange(0, size, stride)[:, None] + np.arange(side) for size in (height, width))
        pixels = np.ravel(rows[:, None, :, None] * x.shape[2] + columns[None, :, None, :])
        # With indices that the images share, XLA gathers pixel by pixel across the batch, and then transposes.
        gather = jax.vmap(lambda image, pixels: image.at[pixels].get(mode="promise_in_bounds"))
        x = materialized(gather(x.reshape(batch, -1, channels), jnp.broadcast_to(pixels, (batch, len(pixels)))))
    return x.reshape(-1, side * side * channels)


def _overlap(patches: jax.Array, like: jax.Array) -> jax.Array:
    """Adds up 3×3 patches at stride 2, given as [batch, rows, columns, 9, channels]."""
    # A patch's first row and column lie in the 2×2 block before, where they fall on the second pixel.
    taps = zip(np.ndindex(3, 3), along(patches, 3), strict=True)
    parts = [shifted(shifted(tap, 1, -(row == 0)), 2, -(column == 0)) for (row, column), tap in taps]
    falls_on = np.array([[0, 1, 0], [1, 0, 1]])
    return image_of(mix(np.kron(falls_on, falls_on).reshape(2, 2, 9), parts, 2, 4, dtype=like.dtype), like.shape)


def _forward(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[jax.Array, tuple]:
    # Of what is saved, XLA keeps only what `_backward` reads.
    if scheme := _scheme(kernel, stride):
        y, operands = winograd.forward(x, kernel, scheme)
        return y, (x, kernel, operands)
    patches, weights = _patches(x, len(kernel), stride), kernel.reshape(-1, kernel.shape[-1])
    y = product(patches, weights).astype(x.dtype)
    return y.reshape(len(x), -(-x.shape[1] // stride), -(-x.shape[2] // stride), -1), (x, kernel, (patches, weights))


def _backward(stride: int, saved: tuple, gradient: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel, operands = saved
    if scheme := _scheme(kernel, stride):
        for_x, for_kernel = winograd.backward(operands, gradient, scheme)
    else:
        patches, weights = operands
        for_patches, for_kernel = product_gradients(patches, weights, gradient.reshape(-1, gradient.shape[-1]))
        if (len(kernel), stride) == (1, 1):
            for_x = for_patches.reshape(x.shape).astype(x.dtype)
        elif (len(kernel), stride) == (3, 2):
            for_x = _overlap(for_patches.reshape(*gradient.shape[:3], 9, -1), x)
        else:  # Such layers read the images, whose gradient is seldom wanted.
            (for_x,) = jax.linear_transpose(lambda x: _plain(x, kernel, stride), x)(gradient)
    # Left alone, XLA puts off some kernels' gradients until the end of the step, and holds their operands until then.
    return materialized((for_x, for_kernel.reshape(kernel.shape).astype(kernel.dtype)))


_convolve = jax.custom_vjp(_plain, nondiff_argnums=(2,))
_convolve.defvjp(_forward, _backward)


def step_options() -> dict[str, str | int] | None:
    """Returns a train step's `compiler_options`. On a CPU they halve its memory, and let its loops use AVX-512."""
    if jax.default_backend() != "cpu":
        return None
    return {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED", "xla_cpu_prefer_vector_width": 512}


def convolve(x: jax.Array, kernel: jax.Array, strides: Sequence[int], padding: Any, **options: Any) -> jax.Array:
    """Stands in for `lax.conv_general_dilated`, for an odd square kernel with half padding and equal strides."""
    # A 1×1 layer is a plain product, which compiles at once, so it counts as a 3×3 one.
    products = x.size // strides[0] ** 2 * max(len(kernel), 3) ** 2 * kernel.shape[-1]
    if jax.default_backend() != "cpu" or products < MIN_PRODUCTS:
        return jax.lax.conv_general_dilated(x, kernel, strides, padding, **options)
    return _convolve(x, kernel, strides[0])
