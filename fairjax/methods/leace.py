"""LEACE (Belrose et al., NeurIPS 2023): the least change to the features after which no linear probe finds the bias.

OW trains the encoder. The eraser is then fitted to the training split, and becomes the backbone's last layer.
"""

import dataclasses

import numpy as np
from ml_collections import ConfigDict
from scipy import linalg

from fairjax.errors import InputError
from fairjax.methods import uowreg
from fairjax.methods.method import EmbedSplit, Method

# Standardised float32 features have rounding noise, and no signal, in directions of less variance than this.
_LEAST_VARIANCE = 1e-9


def fit_eraser(features: np.ndarray, concept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and the matrix with which x - (x - mean) @ matrix has no covariance with `concept` [rows, k].

    The matrix is the transpose of W⁺ P W, where W whitens the features and P projects onto the span of W Σ_xz.
    """
    mean = features.mean(axis=0, dtype=np.float64)
    centred = features - mean
    varies = np.ptp(features, axis=0) > 0
    scale = np.where(varies, centred.std(axis=0), 1)  # So that no column's unit matters.
    centred /= scale
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    kept = variances > _LEAST_VARIANCE
    # Rounding would write a faint copy of the concept into a constant column, and a probe's scaling would amplify it.
    deviations, directions = np.sqrt(variances[kept]), directions[:, kept] * varies[:, None]
    whiten, unwhiten = directions / deviations, (directions * deviations).T
    cross_covariance = whiten.T @ (centred.T @ (concept - concept.mean(axis=0)))
    basis = linalg.orth(cross_covariance, rcond=1e-6) if kept.any() else cross_covariance
    return mean, (whiten @ basis / scale[:, None]) @ (basis.T @ unwhiten * scale)


def build(config: ConfigDict, num_classes: int) -> Method:
    encoder = uowreg.build(config, num_classes)
    if not config.model.get("eraser"):
        raise InputError("LEACE keeps its result in the backbone. Use the variant leace, which sets model.eraser.")

    def finish(embed: EmbedSplit) -> dict[str, np.ndarray]:
        features, fields = embed("train", None)
        if "code" in fields:  # Hardly two engravings share a code, so its bits are erased.
            concept = fields["code"]
        else:
            groups = np.unique(fields["group"], axis=0, return_inverse=True)[1]
            concept = groups[:, None] == np.arange(groups.max() + 1)
        mean, matrix = fit_eraser(features, concept)
        return {"backbone/eraser/mean": mean, "backbone/eraser/matrix": matrix}

    return dataclasses.replace(encoder, fields=("group",), finish=finish, splits=("train",))
