"""Synthetic Engraving: a dot-matrix code that dominates the image, and a faint imprint that identifies the part."""

import functools

import numpy as np
from scipy import fft

from fairjax.data.experiment import WHOLE, Part

SIZE = 64
CELLS = 8
_OFFSETS = np.minimum(np.arange(SIZE), SIZE - np.arange(SIZE))
_RADIUS = np.hypot(_OFFSETS[:, None], _OFFSETS)


@functools.cache
def _riesz_spectrum(order: float) -> np.ndarray:
    return fft.rfft2(np.maximum(_RADIUS, 1) ** (order - 2)).real.astype(np.float32)


def _riesz(images: np.ndarray, order: float) -> np.ndarray:
    """Convolves periodically with r^(order - 2), and standardises each image."""
    smooth = fft.irfft2(fft.rfft2(images) * _riesz_spectrum(order))
    smooth -= smooth.mean(axis=(-2, -1), keepdims=True)
    return smooth / np.maximum(np.sqrt(np.mean(smooth**2, axis=(-2, -1), keepdims=True)), 1e-12)


def _stretch(images: np.ndarray) -> np.ndarray:
    """Maps each image's 0.5% and 99.5% quantiles to 0 and 1."""
    ordered = np.sort(images.reshape(len(images), -1, 1, 1), axis=1)  # Several times faster than np.quantile.
    rank, fraction = divmod(0.005 * (SIZE**2 - 1), 1)
    low, high = (
        (1 - fraction) * values[:, int(rank)] + fraction * values[:, int(rank) + 1]
        for values in (ordered, ordered[:, ::-1])
    )
    return np.clip((images - low) / np.maximum(high - low, 1e-12), 0, 1)


def draw_codes(random: np.random.Generator, count: int) -> np.ndarray:
    """Returns fair binary codes [count, 8, 8]."""
    return random.integers(0, 2, (count, CELLS, CELLS))


def draw_imprints(random: np.random.Generator, count: int, part: Part = WHOLE) -> np.ndarray:
    """Returns `part` of some smooth displacement fields [count, 2, 64, 64], in pixels."""
    return 0.7 * _riesz(part.of(random.standard_normal((count, 2, SIZE, SIZE), np.float32)), 1.0)


def render(codes: np.ndarray) -> np.ndarray:
    """Returns each code as shaded craters, [codes, 64, 64] in 256 levels from 0 to 1."""
    pitch = SIZE // CELLS
    bell = np.exp(-0.5 * (_OFFSETS / 1.5) ** 2)
    spots = np.stack([np.roll(bell / bell.sum(), pitch * cell + pitch // 2) for cell in range(CELLS)])
    blurred = (spots.T @ (2550 * codes) @ spots).astype(np.float32)
    edged = np.pad(blurred, ((0, 0), (1, 1), (1, 1)), "symmetric")
    laplacian = edged[:, :-2, 1:-1] + edged[:, 2:, 1:-1] + edged[:, 1:-1, :-2] + edged[:, 1:-1, 2:] - 4 * blurred
    relief = _riesz(np.clip(laplacian, 2, 16), 0.3)
    shaded = 0.8 * relief + np.gradient(relief, axis=1) + 2 * np.gradient(relief, axis=2)
    return np.round(255 * _stretch(shaded)) / 255


def _displace(images: np.ndarray, imprints: np.ndarray) -> np.ndarray:
    """Reads each image at its displaced positions: bilinear, with the edges clamped."""
    position = np.clip(imprints + np.indices((SIZE, SIZE), np.float32), 0, SIZE - 1)
    corner = np.minimum(np.floor(position), SIZE - 2)
    down, right = np.moveaxis(position - corner, 1, 0)
    index = (corner[:, 0] * SIZE + corner[:, 1]).astype(np.intp) + SIZE**2 * np.arange(len(images))[:, None, None]
    a, b, c, d = (images.ravel()[offset:].take(index) for offset in (0, 1, SIZE, SIZE + 1))
    upper, lower = a + right * (b - a), c + right * (d - c)
    return upper + down * (lower - upper)


def engrave(
    random: np.random.Generator, rendered: np.ndarray, imprints: np.ndarray, noise: str = "gaussian"
) -> np.ndarray:
    """Returns each rendered code under its imprint, as uint8 [images, 64, 64, 1].

    Each gets fresh pixel noise with a deviation of 0.05, `gaussian` or `uniform`, which all its views then share.
    """
    return with_noise(random, deform(rendered, imprints), noise)


def deform(rendered: np.ndarray, imprints: np.ndarray) -> np.ndarray:
    return _stretch(_displace(rendered, imprints))


def with_noise(random: np.random.Generator, deformed: np.ndarray, noise: str, part: Part = WHOLE) -> np.ndarray:
    """Where the images are a `part` of a batch, they get the noise that they would have in the whole."""
    whole = (len(deformed) * part.count, SIZE, SIZE)
    if noise == "uniform":
        grain = (random.random(whole, np.float32) - 0.5) * 12**0.5
    else:
        grain = random.standard_normal(whole, np.float32)
    images = deformed + 0.05 * part.of(grain)
    return np.round(255 * np.clip(images, 0, 1)).astype(np.uint8)[..., None]
