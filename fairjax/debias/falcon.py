"""FALCON (Al-Refai et al., WACV 2025), a baseline. It gives scores, and no embeddings."""

import dataclasses

import numpy as np
from scipy import linalg

from fairjax.debias.rows import sample_rows

MAX_ROWS = 6000
_MOST_ROWS_EACH = 20
_CHOOSING_ROWS = 2000
_COSINE_WEIGHT = 0.75


@dataclasses.dataclass(frozen=True)
class Kernel:
    """The cosine s itself, or the cubic (1 + s / size)³, with the ridge of its regression."""

    is_cubic: bool
    ridge: float

    def __call__(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        # The cubic's higher terms are too small for float32.
        values = first.astype(np.float64) @ second.astype(np.float64).T
        if self.is_cubic:
            for row in values:
                base = 1 + row / first.shape[1]
                row[:] = base * base * base
        return values


KERNELS = (Kernel(is_cubic=False, ridge=0.1), Kernel(is_cubic=True, ridge=1e-6), Kernel(is_cubic=True, ridge=1e-3))
"""Its authors' choices for FaceNet and for ArcFace, and a stiffer cubic, since theirs fits noise in 128 values."""


@dataclasses.dataclass(frozen=True, eq=False)
class Falcon:
    """A kernel ridge regression of each embedding's own threshold, with a weight for each of the `known` rows."""

    kernel: Kernel
    known: np.ndarray
    weights: np.ndarray

    def thresholds(self, unit: np.ndarray) -> np.ndarray:
        blocks = np.split(unit, range(1024, len(unit), 1024))
        return np.concatenate([self.kernel(block, self.known) @ self.weights for block in blocks])

    def scores(self, unit: np.ndarray) -> np.ndarray:
        """Returns the [N, N] scores 0.75·s + 0.25·(1 − t₁ − t₂) of the unit rows."""
        offsets = ((1 - _COSINE_WEIGHT) * (0.5 - self.thresholds(unit))).astype(unit.dtype)
        scores = (_COSINE_WEIGHT * unit) @ unit.T
        scores += offsets
        scores += offsets[:, None]
        return scores


def own_thresholds(unit: np.ndarray, people: np.ndarray, fmr: float) -> np.ndarray:
    """Returns, for each row, the cosine that a share `fmr` of the other people's rows exceed."""
    cosines = unit @ unit.T
    cosines[people[:, None] == people] = -np.inf
    cosines.sort(axis=1)
    impostors = len(people) - np.bincount(people)[people]
    return cosines[np.arange(len(people)), -1 - (fmr * impostors).astype(int)]


def regress(kernel: Kernel, unit: np.ndarray, thresholds: np.ndarray) -> Falcon:
    gram = kernel(unit, unit)
    gram[np.diag_indices(len(unit))] += kernel.ridge
    factor = linalg.cho_factor(gram.T, overwrite_a=True, check_finite=False)
    return Falcon(kernel, unit, linalg.cho_solve(factor, thresholds, check_finite=False))


def fit_falcon(unit: np.ndarray, people: np.ndarray, fmr: float, rng: np.random.Generator) -> Falcon:
    """Fits to up to `MAX_ROWS` unit rows of at least two numbered people. Rows of the person -1 are left out.

    The kernel is the one that, fitted to some of these people, best predicts the thresholds of the others.
    """
    rows = sample_rows(people, MAX_ROWS, _MOST_ROWS_EACH, rng)
    unit, people = unit[rows], people[rows]
    thresholds = own_thresholds(unit, people, fmr)
    is_checked = np.isin(people, rng.permutation(np.unique(people))[::2])
    fitted, checked = (rng.permutation(np.flatnonzero(side))[:_CHOOSING_ROWS] for side in (~is_checked, is_checked))

    def squared_error(kernel: Kernel) -> float:
        predicted = regress(kernel, unit[fitted], thresholds[fitted]).thresholds(unit[checked])
        return float(np.mean((predicted - thresholds[checked]) ** 2))

    return regress(min(KERNELS, key=squared_error), unit, thresholds)
