"""Fits the recentring, for a model whose groups have different means.

Impostors score high where people are crowded, because everyone there shares one large component. Recentring estimates
that component as a soft mean over similar people, and takes it away.
"""

import numpy as np
from scipy import special

from fairjax.debias.pools import gather_pools
from fairjax.debias.rows import sample_rows
from fairjax.debias.steps import Recentring, capped
from fairjax.debias.vectors import means_by, normalized

MAX_PEOPLE = 20_000
MAX_ROWS = 100_000
_MOST_ROWS_EACH = 20
_LEAST_POOL = 5
_MOST_POOLS = 500
_LEAST_SHARE = 0.03  # Any model has a few people who lie close together.

_WHITENING, _SHRINKAGE = 0.25, 0.1
_SHARPNESS = 1.4  # Per standard deviation of the cosines between people, so that it carries over to other models.
_CENTRING = 0.8
_STRENGTH = 1.1  # Above 1, since a soft mean falls short of the centre of a small crowd.
_SCALING, _SCALING_SHRINKAGE = 0.5, 2.0


def _whitening(centred: np.ndarray, power: float, shrinkage: float) -> np.ndarray:
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
    return ((axes * (variances / max(variances.mean(), 1e-6) + shrinkage) ** -power) @ axes.T).astype(np.float32)


def _cosine_spread(points: np.ndarray) -> float:
    """Returns the standard deviation of the cosines of all pairs of unit rows, without forming the pairs."""
    count, points = len(points), points.astype(np.float64)
    mean = (np.square(points.sum(axis=0)).sum() - count) / (count * (count - 1))
    square = (np.square(points.T @ points).sum() - count) / (count * (count - 1))
    return float(np.sqrt(max(square - mean**2, 1e-12)))


def mean_separation(unit: np.ndarray, groups: np.ndarray) -> float:
    """Returns the highest mean cosine within a group of centred rows, in standard deviations of all their cosines."""
    points = normalized(unit - unit.mean(axis=0))
    sizes = np.unique(groups, return_counts=True)[1]
    cosines = (sizes * np.square(means_by(groups, points)).sum(axis=1) - 1) / np.maximum(sizes - 1, 1)
    return float(cosines[sizes >= min(_LEAST_SHARE * len(points), np.median(sizes))].max() / _cosine_spread(points))


def fit_recentring(unit: np.ndarray, people: np.ndarray, rng: np.random.Generator) -> Recentring:
    """Fits to unit rows and numbered people, in closed form. Rows of the person -1 are left out."""
    present = np.unique(people[people >= 0])
    people = np.where(np.isin(people, rng.permutation(present)[:MAX_PEOPLE]), people, -1)
    each = int(np.clip(MAX_ROWS // len(present), MAX_ROWS // MAX_PEOPLE, _MOST_ROWS_EACH))
    rows = sample_rows(people, MAX_ROWS, each, rng)
    people = np.unique(people[rows], return_inverse=True)[1]
    centred = unit[rows]
    centre = centred.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred -= centre
    offsets = means_by(people, centred)
    metric = _whitening(centred, _WHITENING, _SHRINKAGE)
    points = normalized(offsets @ metric)

    pools = gather_pools(points, max(_LEAST_POOL, -(-len(points) // _MOST_POOLS)))
    keys = means_by(pools, points) * np.float32(_SHARPNESS / _cosine_spread(points))
    log_sizes = np.log(np.bincount(pools), dtype=np.float32)
    blocks = np.array_split(points, -(-len(points) // 2048))
    crowding = np.concatenate([special.logsumexp(capped(block @ keys.T) + log_sizes, axis=1) for block in blocks])
    # Weighing a pool by its crowding draws the soft mean to the heart of a crowd, where the false matches are.
    log_weights = log_sizes + means_by(pools, crowding)
    shifts = _CENTRING * centre + _STRENGTH * means_by(pools, offsets)
    centred -= offsets[people]
    scaling = _whitening(centred, _SCALING, _SCALING_SHRINKAGE)
    return Recentring(centre, metric, keys, log_weights - log_weights.max(), shifts, scaling)
