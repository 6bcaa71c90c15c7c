"""The threshold that gives an overall FMR."""

from collections.abc import Callable

import numpy as np

from fairjax.debias.rows import sample_rows
from fairjax.metrics.verification import ErrorCurve

_MOST_ROWS, _MOST_ROWS_EACH = 4000, 20


def sample_threshold(
    unit: np.ndarray, people: np.ndarray, fmr: float, mapped: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> float:
    """Scores all pairs of a sample of the rows, the same each time. Rows of the person -1 are left out."""
    rows = sample_rows(people, _MOST_ROWS, _MOST_ROWS_EACH, np.random.default_rng(0))
    sample = mapped(unit[rows])
    return float(ErrorCurve([], (sample @ sample.T)[people[rows, None] < people[rows]]).threshold_at(fmr))
