"""Image transforms in JAX. Each takes one float image [height, width, channels] in [0, 1]; the step maps it."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def _linear(fraction: jax.Array) -> list[jax.Array]:
    return [1 - fraction, fraction]


def _cubic(a: float, fraction: jax.Array) -> list[jax.Array]:
    inner = [((a + 2) * distance - (a + 3)) * distance**2 + 1 for distance in (fraction, 1 - fraction)]
    return [a * fraction * (1 - fraction) ** 2, *inner, a * (1 - fraction) * fraction**2]


def warp(
    image: jax.Array,
    size: int,
    *,
    degrees: jax.Array | float = 0.0,
    shift: jax.Array | tuple[float, float] = (0.0, 0.0),
    zoom: jax.Array | float = 1.0,
    shear_degrees: jax.Array | float = 0.0,
    cubic: float | None = None,
) -> jax.Array:
    """Returns the image sheared, turned anticlockwise and zoomed about its centre, on a black square of `size`.

    `shift` then moves it down and right, in pixels of the result. All of it is one resampling: bilinear, or
    bicubic by Keys' kernel with a = `cubic`. PyTorch samples with a = -0.75, and Pillow warps with a = -1.
    """
    cos, sin, tan = jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees)), jnp.tan(jnp.radians(shear_degrees))
    backwards = jnp.array([[cos, sin], [-sin - tan * cos, cos - tan * sin]]) / zoom
    grid = np.indices((size, size), np.float32) - (size - 1) / 2
    # As a product, XLA computes the positions once. Written out, it repeats the trigonometry inside every gather.
    rows, columns = jnp.tensordot(backwards, grid - jnp.asarray(shift)[:, None, None], 1, precision="highest")

    # With a black border as wide as the kernel, a clipped position reads black and no tap needs a bounds check.
    kernel, taps = (_linear, 2) if cubic is None else (functools.partial(_cubic, cubic), 4)
    height, width, channels = image.shape
    flat = jnp.pad(image, ((taps, taps), (taps, taps), (0, 0))).reshape(-1, channels)
    stride = width + 2 * taps
    rows = jnp.clip(rows + (height + taps + 1) / 2, 0, height + taps)
    columns = jnp.clip(columns + (width + taps + 1) / 2, 0, width + taps)
    top, left = jnp.floor(rows), jnp.floor(columns)
    corner = top.astype(jnp.int32) * stride + left.astype(jnp.int32)
    result = jnp.zeros((size, size, channels), image.dtype)
    for row, row_weight in enumerate(kernel(rows - top)):
        for column, column_weight in enumerate(kernel(columns - left)):
            tap = flat.at[corner + row * stride + column].get(mode="promise_in_bounds", wrap_negative_indices=False)
            result += tap * (row_weight * column_weight)[..., None]
    return result


def interpolation(positions: np.ndarray, length: int) -> np.ndarray:
    """Returns the matrix that reads an axis of `length` pixels at `positions`: linearly, with black beyond its ends."""
    return np.maximum(1 - np.abs(positions[:, None] - np.arange(length)), 0).astype(np.float32)


def crop(image: jax.Array, size: int, corner: jax.Array, extent: jax.Array) -> jax.Array:
    """Returns a box, given as shares of the height and the width, resized to a square with antialiasing."""
    scale = size / (extent * np.array(image.shape[:2], np.float32))
    shape = (size, size, image.shape[2])
    return jax.image.scale_and_translate(image, shape, (0, 1), scale, -corner * size / extent, "linear")


def random_box(draws: jax.Array, area: tuple[float, float], max_aspect: float) -> tuple[jax.Array, jax.Array]:
    """Turns four uniform numbers into the corner and the extent of a box that lies inside the unit square."""
    share = area[0] + draws[0] * (area[1] - area[0])
    aspect = jnp.minimum(max_aspect, 1 / share) ** (draws[1] - 0.5)
    extent = jnp.sqrt(share) * jnp.stack([aspect, 1 / aspect])
    return draws[2:4] * (1 - extent), extent


def erase(image: jax.Array, corner: jax.Array, extent: jax.Array) -> jax.Array:
    """Blackens a box, given as shares of the height and the width."""
    rows, columns = (
        jnp.abs((np.arange(length) + 0.5) / length - corner[axis] - extent[axis] / 2) < extent[axis] / 2
        for axis, length in enumerate(image.shape[:2])
    )
    return jnp.where((rows[:, None] & columns)[..., None], 0.0, image)


def blur(image: jax.Array, sigma: jax.Array, radius: int = 3) -> jax.Array:
    """Returns a Gaussian blur with black beyond the borders."""

    def band(length: int) -> jax.Array:
        distance = np.abs(np.arange(length)[:, None] - np.arange(length))
        return jnp.where(distance <= radius, jnp.exp(-0.5 * (distance / sigma) ** 2), 0.0)

    total = jnp.sum(jnp.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2))
    # Two banded products, because a convolution with its own kernel for each image is very slow on a CPU.
    down, across = band(image.shape[0]), band(image.shape[1])
    return jnp.einsum("ij,jkc,lk->ilc", down, image, across, precision="highest") / total**2


def grey(image: jax.Array) -> jax.Array:
    """Returns the luma, with one channel."""
    return image if image.shape[-1] == 1 else jnp.sum(image * _LUMA, axis=-1, keepdims=True)


def _blend(image: jax.Array, base: jax.Array | float, factor: jax.Array) -> jax.Array:
    return jnp.clip(base + factor * (image - base), 0, 1)


def brightness(image: jax.Array, factor: jax.Array) -> jax.Array:
    return _blend(image, 0.0, factor)


def contrast(image: jax.Array, factor: jax.Array) -> jax.Array:
    return _blend(image, jnp.mean(grey(image)), factor)


def saturation(image: jax.Array, factor: jax.Array) -> jax.Array:
    return _blend(image, grey(image), factor)


def hue(image: jax.Array, turns: jax.Array) -> jax.Array:
    """Turns the hue of HSV by a share of the full circle."""
    red, green, blue = jnp.split(image, 3, axis=-1)
    value = jnp.maximum(jnp.maximum(red, green), blue)
    chroma = value - jnp.minimum(jnp.minimum(red, green), blue)
    offset = jnp.where(
        value == red, green - blue, jnp.where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    )
    sector = offset / jnp.maximum(chroma, 1e-12) + 6 * turns + np.array([5, 3, 1], np.float32)
    sector -= 6 * jnp.floor(sector / 6)
    return value - chroma * jnp.clip(jnp.minimum(sector, 4 - sector), 0, 1)
