"""How far error rates differ between groups.

Each function takes the groups' rates along the last axis. A ratio to zero is infinite, and 0/0 is NaN.
"""

import numpy as np
from numpy.typing import ArrayLike


def rate_std(rates: ArrayLike) -> np.ndarray:
    """Returns the population standard deviation of the groups' rates: the STD of LabellessFace.

    Here and in the other spreads, the groups lie along the last axis.

    >>> rate_std([[0.01, 0.03], [0.02, 0.02]]).round(4).tolist()
    [0.01, 0.0]
    """
    return np.std(np.asarray(rates, np.float64), axis=-1)


@np.errstate(invalid="ignore")
def gini(rates: ArrayLike) -> np.ndarray:
    """Returns Σ_i Σ_j |v_i - v_j| / (2n²·mean v): equation 11 of LabellessFace."""
    ordered = np.sort(np.asarray(rates, np.float64), axis=-1)
    count = ordered.shape[-1]
    below = np.arange(1, count)  # The gap above the k-th rate separates k·(n - k) pairs.
    return np.diff(ordered, axis=-1) @ (below * (count - below)) / (count * ordered.sum(axis=-1))


def corrected_gini(rates: ArrayLike) -> np.ndarray:
    """Returns `gini` times n/(n - 1), which reaches 1 for any number of groups."""
    count = np.shape(rates)[-1]
    if count < 2:
        raise ValueError("At least two groups are needed.")
    return gini(rates) * count / (count - 1)


@np.errstate(divide="ignore", invalid="ignore")
def max_min_ratio(rates: ArrayLike) -> np.ndarray:
    """Returns the largest rate over the smallest: the skewed error ratio (SER) of EERs, or the FMR ratio."""
    values = np.asarray(rates, np.float64)
    return values.max(axis=-1) / values.min(axis=-1)


def fairness_discrepancy_rate(fmr: ArrayLike, fnmr: ArrayLike, *, alpha: float = 0.5) -> np.ndarray:
    """Returns FDR = 1 - α·range(FMR) - (1 - α)·range(FNMR), for rates at one threshold. 1 is fair."""
    return 1 - alpha * np.ptp(np.asarray(fmr), axis=-1) - (1 - alpha) * np.ptp(np.asarray(fnmr), axis=-1)


def garbe(fmr: ArrayLike, fnmr: ArrayLike, *, alpha: float = 0.5) -> np.ndarray:
    """Returns α·G(FMR) + (1 - α)·G(FNMR), for rates at one threshold, with G = `gini`·n/(n - 1). 0 is fair."""
    return alpha * corrected_gini(fmr) + (1 - alpha) * corrected_gini(fnmr)
