"""Audits genuine scores against a histogram of impostor scores, which may stand for billions of pairs."""

import numpy as np

from fairjax.audit.intervals.pairs import Population, ScoredPairs
from fairjax.metrics.verification import ErrorCurve

_BAND_PAIRS = 500_000
_THINNING = 10


def histogram_population(genuine: np.ndarray, impostor: np.ndarray, counts: np.ndarray, units: int) -> Population:
    """Builds a Population of independent pairs, in which `counts[k]` impostor pairs score `impostor[k]`.

    Error counts use every pair. The bootstrap uses the top impostor pairs, and a sample of the others that gets
    sparser as scores fall. Each pair is dealt to one of `units` resampling units.
    """
    curve, random = ErrorCurve(genuine, impostor, counts), np.random.default_rng(0)

    def dealt(scores: np.ndarray, weight: int) -> ScoredPairs:
        unit = random.integers(units, size=len(scores), dtype=np.int32)
        return ScoredPairs.ordered(scores, unit, unit, weight)

    bands, top, stride = [], curve.impostor_count, 1
    while top > 0:
        bottom = max(top - _BAND_PAIRS * stride, 0)
        ranks = np.arange(bottom + stride // 2, top, stride)
        bands.append(dealt(curve.impostor_quantiles((ranks + 0.5) / curve.impostor_count), stride))
        top, stride = bottom, stride * _THINNING
    return Population(dealt(genuine, 1), ScoredPairs.joined(bands[::-1]), curve)
