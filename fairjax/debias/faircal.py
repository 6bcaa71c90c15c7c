"""FairCal (Salvador et al., ICLR 2022), the baseline: it calibrates the cosine within each k-means cluster."""

import dataclasses
import logging
import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fairjax.debias.rows import check_not_collapsed, directions, people_rows, sample_rows
from fairjax.errors import InputError, check_range

MAX_ROWS = 6000
_MOST_ROWS_EACH = 20
_FEW_REPEATED = 100
_BINS = 2000
_logger = logging.getLogger(__name__)


def _features(cosines: np.ndarray) -> list[np.ndarray]:
    """Beta calibration is a logistic regression on these."""
    scaled = np.clip((cosines.astype(np.float64) + 1) / 2, 1e-7, 1 - 1e-7)
    return [np.log(scaled), -np.log1p(-scaled)]


def _calibrate(cosines: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Returns two slopes and an intercept, from [2, bins] counts of impostor and of genuine pairs."""
    from sklearn.linear_model import LogisticRegression  # Slow to import, and applying a map does not need it.

    same, bins = np.nonzero(counts)
    features, used = np.stack(_features(cosines[bins]), axis=1), np.ones(2, bool)
    while used.any():
        model = LogisticRegression(C=1e4, solver="newton-cholesky", tol=1e-8)
        model.fit(features[:, used], same, counts[same, bins])
        slopes = np.zeros(2)
        slopes[used] = model.coef_[0]
        if slopes.min() >= 0:
            return np.append(slopes, model.intercept_)
        used[slopes.argmin()] = False  # A higher cosine must never mean a lower probability.
    return np.array([0, 0, special.logit(counts[1].sum() / counts.sum())])


def _nearest(unit: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.argmax(unit @ centres.T - np.vecdot(centres, centres) / 2, axis=1)


@dataclasses.dataclass(frozen=True, eq=False)
class FairCal:
    """What `fit_faircal` returns. Only `score` is public.

    Attributes:
        centres: [clusters, size].
        calibrations: [clusters, 3] two slopes and an intercept.
        pairs: [clusters] how many pairs each was calibrated on.
    """

    centres: np.ndarray
    calibrations: np.ndarray
    pairs: np.ndarray

    def score(self, first: ArrayLike, second: ArrayLike) -> np.ndarray:
        """Returns [len(first), len(second)] probabilities that two embeddings show one person."""
        down, across = (directions(side, self.centres.shape[1]) for side in (first, second))
        rising, steep = _features(down @ across.T)
        total, weight = np.zeros_like(rising), np.zeros(())
        for cluster in (_nearest(down, self.centres)[:, None], _nearest(across, self.centres)[None]):
            a, b, c = np.moveaxis(self.calibrations[cluster], -1, 0)
            total += self.pairs[cluster] * special.expit(a * rising + b * steep + c)
            weight = weight + self.pairs[cluster]
        return total / weight


def calibrate_rows(unit: np.ndarray, people: np.ndarray, clusters: int, rng: np.random.Generator) -> FairCal:
    """As `fit_faircal`, for unit rows and numbered people. Rows of the person -1 are left out."""
    from sklearn.cluster import KMeans

    rows = sample_rows(people, MAX_ROWS, _MOST_ROWS_EACH, rng)
    if np.sum(np.bincount(people[rows]) > 1) < _FEW_REPEATED:  # As in a sample of a large set of single images.
        repeated = np.where(np.bincount(people + 1)[people + 1] > 1, people, -1)
        rows = np.union1d(rows, sample_rows(repeated, 2 * _FEW_REPEATED, 2, rng))
    unit, people = unit[rows], people[rows]
    if np.bincount(people).max() < 2:
        raise InputError("No identity has two embeddings, so FairCal has no genuine pair to calibrate on.")
    check_not_collapsed(unit - unit.mean(axis=0, dtype=np.float64))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of repeated rows, and of clusters whose two classes do not overlap.
        kmeans = KMeans(min(clusters, len(unit)), n_init=1, random_state=rng.integers(2**31)).fit(unit)
        centres = kmeans.cluster_centers_[np.unique(_nearest(unit, kmeans.cluster_centers_))]
        member = _nearest(unit, centres)

        # Binning the cosines makes all the pairs as cheap to fit as a few thousand.
        low = min(float((unit[start : start + 512] @ unit.T).min()) for start in range(0, len(unit), 512))
        width = max(1 - low, 1e-6) / _BINS
        counts = np.zeros((len(centres), 2, _BINS))
        for cluster in range(len(centres)):
            inside = np.flatnonzero(member == cluster)
            bins = np.clip(((unit[inside] @ unit.T - low) / width).astype(int), 0, _BINS - 1)
            once = (member != cluster) | (inside[:, None] < np.arange(len(unit)))
            cells = bins + _BINS * (people[inside, None] == people)
            counts[cluster] = np.bincount(cells[once], minlength=2 * _BINS).reshape(2, _BINS)
        cosines = low + width * (np.arange(_BINS) + 0.5)
        overall = _calibrate(cosines, counts.sum(axis=0))
        calibrations = [_calibrate(cosines, own) if own.any(axis=1).all() else overall for own in counts]
    return FairCal(centres, np.array(calibrations), counts.sum(axis=(1, 2)))


def fit_faircal(embeddings: ArrayLike, identity: ArrayLike, *, clusters: int = 100, seed: int = 0) -> FairCal:
    """Returns FairCal, fitted to all pairs of up to about 6,000 images. It gives scores, and no embeddings.

    A cluster is calibrated on the pairs with an image in it, or on all pairs if none of those is genuine. A pair's
    score is the mean of its two clusters' calibrations, weighted by their numbers of pairs.
    """
    check_range("The number of clusters", clusters, at_least=1)
    unit, people, _, doubts = people_rows(embeddings, identity, at_least=2)
    for doubt in doubts:
        _logger.warning(doubt)
    return calibrate_rows(unit, people, clusters, np.random.default_rng(seed))
