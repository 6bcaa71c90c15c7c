"""Finds the face in the mean of many images, which tells how they are framed without a detector.

Backgrounds average out, and eyes, nostrils and mouth remain as dark spots. A sketch of those spots is correlated with
the mean image at many scales and places.
"""

import numpy as np
import scipy  # It loads `ndimage` on first use, which embedding a table never makes.

# All lengths are pixels of a 112 × 112 crop. Each spot is x, y, its two standard deviations, and its darkness.
_SPOTS = ((38.3, 50, 8, 6, 1.0), (73.5, 50, 8, 6, 1.0), (56, 78, 9, 3, 0.6), (56, 93, 14, 4, 0.6))
_CENTRE = np.array([56.0, 70.0])
_PATCH = np.stack(np.meshgrid(np.linspace(26, 86, 14), np.linspace(38, 102, 15))).reshape(2, -1)
_SCALES = 1.08 ** np.arange(-14, 7)
_SHIFTS = np.stack(np.meshgrid(np.arange(-6, 7, 3), np.arange(-24, 13, 2))).reshape(2, -1)
# Aligned crops differ this much among themselves: the template for 128 pixels is smaller and higher than that for 112.
_NEAR = (np.abs(np.log(_SCALES)) < 0.25)[:, None] & (np.hypot(*_SHIFTS) < 13)
_MIN_CORRELATION = 0.65
_MIN_LEAD = 0.15  # By how much the best fit must beat every fit near the template.
_MIN_IMAGES = 16


def _without_shading(patches: np.ndarray) -> np.ndarray:
    """Removes each patch's best quadratic surface, which is mostly lighting, and scales the rest to unit length."""
    x, y = _PATCH - _CENTRE[:, None]
    basis = np.linalg.qr(np.stack([np.ones_like(x), x, y, x * x, x * y, y * y], axis=1))[0]
    detail = patches - patches @ basis @ basis.T
    return detail / (np.linalg.norm(detail, axis=-1, keepdims=True) + 1e-6)


def _sketch() -> np.ndarray:
    x, y = _PATCH
    spots = [
        darkness * np.exp(-(((x - across) / width) ** 2 + ((y - down) / height) ** 2) / 2)
        for across, down, width, height, darkness in _SPOTS
    ]
    return _without_shading(-np.sum(spots, axis=0))


def _correlations(mean: np.ndarray) -> np.ndarray:
    """Returns the sketch's correlation with a square grey image, as [scales, shifts]."""
    offsets = _SCALES[:, None, None] * (_PATCH - _CENTRE[:, None])  # [scales, 2, points]
    centres = _CENTRE + _SHIFTS.T  # [shifts, 2]
    points = offsets[:, None] + centres[:, :, None]
    pixels = (points + 0.5) * len(mean) / 112 - 0.5
    patches = scipy.ndimage.map_coordinates(mean, [pixels[:, :, 1], pixels[:, :, 0]], order=1, mode="nearest")
    return _without_shading(patches) @ _sketch()


def misframed_scale(images: np.ndarray) -> float | None:
    """Returns the mean face's size over an aligned face's, if it is clearly not where alignment would put it.

    `images` is grey, [images, side, side]. None means that the face is in place, or that the mean shows no face.
    """
    if len(images) < _MIN_IMAGES:
        return None
    correlations = _correlations(images.mean(axis=0))
    best = correlations.max()
    if best < _MIN_CORRELATION or best - correlations[_NEAR].max() < _MIN_LEAD:
        return None
    return float(_SCALES[correlations.max(axis=1).argmax()])
