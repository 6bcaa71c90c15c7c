"""Measures the conditions of photographs, from their five landmarks and their aligned crops."""

import numpy as np
import scipy  # It loads `ndimage` on first use, which embedding a table never makes.

from fairjax.data.pipeline.alignment import TEMPLATE, similarity

CONDITIONS = ("pose", "face_size", "sharpness", "brightness")
_EYES_APART = float(np.linalg.norm(TEMPLATE[1] - TEMPLATE[0]))
_NOSE_DEPTH = 0.5  # How far the tip stands before the eyes and the mouth, as a share of the distance between the eyes.
_FACE = ((40, 100), (30, 82))  # The rows and columns of a 112 × 112 crop that lie between the brows and the chin.
_BLUR = 1.5
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def _yaw(points: np.ndarray) -> np.ndarray:
    """Returns the degrees by which each face is turned to either side.

    The eyes and the corners of the mouth lie in about one plane. Seen from that plane, a turn moves the nose sideways
    by its depth times the angle's tangent. Up and down are not measured: the length of a nose would pass for a nod.
    """
    plane, nose = [0, 1, 3, 4], 2
    lifted = np.concatenate([points - points.mean(axis=1, keepdims=True), np.ones((len(points), 5, 1))], axis=2)
    seen = lifted[:, None, nose] @ np.linalg.pinv(lifted[:, plane]) @ TEMPLATE[plane, 0]
    return np.degrees(np.arctan(np.abs(seen[:, 0] - TEMPLATE[nose, 0]) / (_NOSE_DEPTH * _EYES_APART)))


def _contrast(faces: np.ndarray) -> np.ndarray:
    return np.sum([np.abs(np.diff(faces, axis=axis)).sum(axis=(1, 2)) for axis in (1, 2)], axis=0)


def measure_conditions(points: np.ndarray, crops: np.ndarray) -> np.ndarray:
    """Returns [n, 4], in the order of `CONDITIONS`, for landmarks [n, 5, 2] and uint8 crops [n, side, side, channels].

    `pose` is the yaw in degrees, and `face_size` the pixels between the eyes of a frontal face of that size.
    `sharpness` is the share of the contrast between neighbouring pixels that a blur removes, which does not depend on
    the exposure. `brightness` is the face's mean luma, from 0 to 1, and so depends on the skin as well as on the light.
    """
    scale = crops.shape[1] / 112
    face = (slice(None), *(slice(round(start * scale), round(stop * scale)) for start, stop in _FACE))
    grey = (crops[face] @ _LUMA if crops.shape[-1] == 3 else crops[face][..., 0].astype(np.float32)) / 255
    contrast = _contrast(grey)
    lost = contrast - _contrast(scipy.ndimage.gaussian_filter(grey, _BLUR * scale, axes=(1, 2)))
    sizes = _EYES_APART / np.abs([similarity(five, TEMPLATE)[0] for five in points])
    measures = [_yaw(points), sizes, lost / np.maximum(contrast, 1e-6), grey.mean(axis=(1, 2))]
    return np.column_stack(measures).astype(np.float32)
