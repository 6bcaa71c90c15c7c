"""The threshold that gives an overall FMR."""

import numpy as np

from fairjax.debias.rows import sample_rows

_MOST_ROWS, _MOST_ROWS_EACH = 4000, 20


def threshold_at(scores: np.ndarray, people: np.ndarray, fmr: float) -> float:
    """`scores` is [N, N], of all pairs."""
    return float(np.quantile(scores[people[:, None] < people], 1 - fmr, method="higher"))


def threshold_rows(people: np.ndarray) -> np.ndarray:
    """Returns few enough rows to score all their pairs, the same each time. Rows of the person -1 are left out."""
    return sample_rows(people, _MOST_ROWS, _MOST_ROWS_EACH, np.random.default_rng(0))


def sample_threshold(unit: np.ndarray, people: np.ndarray, fmr: float) -> float:
    rows = threshold_rows(people)
    return threshold_at(unit[rows] @ unit[rows].T, people[rows], fmr)
