"""A backbone for engravings that undoes each view's pose before a strided CNN sees it. It is not in UOWReg's paper.

The pose is read from the image alone, with no weights and no labels. The craters lie on a square grid, so the spectrum
has peaks at the grid's frequency. Their direction gives the angle, and their phase gives the shift within one cell.
The brightest block of cells is then the engraving.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from fairjax.data.experiments.engraver import CELLS, SIZE
from fairjax.data.pipeline import transforms
from fairjax.errors import InputError
from fairjax.models.nets import strided_cnn
from fairjax.models.nets.layers import Backbone

_PITCH = SIZE // CELLS
_STEP = 2.0
# A square grid repeats after a quarter turn, so ±45° is all that can be told. The two ends serve only to interpolate.
_ANGLES = np.arange(-48, 48 + _STEP, _STEP, dtype=np.float32)
# In cycles a cell, down and right. The first two give the phase. The diagonal is the strongest under this lighting.
_PEAKS = np.array([[1, 0], [0, 1], [1, 1]], np.float32)


def _rotation(degrees: jax.Array) -> jax.Array:
    """Returns the matrix that turns a (down, right) vector anticlockwise."""
    cos, sin = jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))
    return jnp.array([[cos, -sin], [sin, cos]])


def _grid_peaks(image: jax.Array, degrees: jax.Array) -> jax.Array:
    """Returns the Fourier coefficients [angles, peaks] of a grid at each angle, about the image's centre."""
    frequencies = jnp.einsum("ija,pj->iap", _rotation(degrees), _PEAKS / _PITCH, precision="highest")
    positions = np.arange(len(image), dtype=np.float32) - (len(image) - 1) / 2
    down, right = jnp.exp(-2j * np.pi * frequencies[..., None] * positions)
    # Two real products, as a complex one is several times slower on a CPU.
    rows = jax.lax.complex(*(jnp.matmul(part, image, precision="highest") for part in (down.real, down.imag)))
    return jnp.sum(rows * right, axis=-1)


def grid_pose(image: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the angle of the grid in a square image [side, side], and the corner of a cell.

    The corner is the nearest to the image's centre, in pixels from it along the grid's own axes.
    """
    power = jnp.sum(jnp.abs(_grid_peaks(image, jnp.asarray(_ANGLES))) ** 2, axis=-1)
    best = jnp.argmax(power[1:-1])
    before, peak, after = jax.lax.dynamic_slice(power, (best,), (3,))
    vertex = 0.5 * (after - before) / jnp.maximum(2 * peak - before - after, 1e-12)
    degrees = _ANGLES[1] + _STEP * (best + jnp.clip(vertex, -1, 1))
    # A crater is dark in the middle, so both waves have their crests on the cells' borders.
    return degrees, -jnp.angle(_grid_peaks(image, degrees[None])[0, :2]) * _PITCH / (2 * np.pi)


def register(image: jax.Array) -> jax.Array:
    """Returns the engraving in a view [side, side, 1], upright and cut out, as [64, 64, 1]. Black must be 0."""
    degrees, corner = grid_pose(image[..., 0])
    margin = -(-(len(image) - SIZE) // (2 * _PITCH))
    cells = CELLS + 2 * margin
    upright = transforms.warp(image, cells * _PITCH, degrees=-degrees, shift=-corner)
    brightness = upright.reshape(cells, _PITCH, cells, _PITCH).sum(axis=(1, 3))
    windows = np.array([np.roll(np.arange(cells) < CELLS, start) for start in range(2 * margin + 1)], np.float32)
    blocks = jnp.einsum("ir,rc,jc->ij", windows, brightness, windows, precision="highest")
    top, left = jnp.unravel_index(jnp.argmax(blocks), blocks.shape)
    return jax.lax.dynamic_slice(upright, (top * _PITCH, left * _PITCH, 0), (SIZE, SIZE, 1))


class RegisteredTrunk(nn.Module):
    """Registers grey views in [-1, 1], and passes them to `layers`."""

    layers: nn.Module

    def __call__(self, x: jax.Array, *, train: bool) -> jax.Array:
        side = x.shape[1]
        if x.shape[2:] != (side, 1) or side < SIZE:
            raise InputError(
                f"registered_cnn takes engravings: grey squares of at least {SIZE} pixels. These images have the "
                f"shape {x.shape[1:]}. Use model.name=strided_cnn."
            )
        registered = jax.vmap(register)((x.astype(jnp.float32) + 1) / 2)
        return self.layers(2 * registered - 1, train=train)


def build(model: ConfigDict) -> Backbone:
    backbone = strided_cnn.build(model)
    return backbone.clone(trunk=RegisteredTrunk(backbone.trunk))
