"""Accuracy and fairness of a classifier, from its counts by class, group and prediction."""

import numpy as np
from numpy.typing import ArrayLike


def confusion_by_group(
    label: np.ndarray, predicted: np.ndarray, group: np.ndarray, weights: ArrayLike | None = None
) -> np.ndarray:
    """Returns the counts [true class, group, predicted class] of examples numbered from 0."""
    classes = int(max(label.max(), predicted.max(), 1)) + 1
    shape = classes, int(group.max()) + 1, classes
    cells = np.ravel_multi_index((label, group, predicted), shape)
    return np.bincount(cells, weights, minlength=np.prod(shape)).reshape(shape)


def prediction_rates(counts: np.ndarray) -> np.ndarray:
    """Returns P(prediction | class, group), with NaN for an empty cell."""
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(axis=-1, keepdims=True)


def cell_accuracies(counts: np.ndarray) -> np.ndarray:
    """Returns the accuracy [..., class, group], with NaN for an empty cell."""
    return np.einsum("...cgc->...cg", prediction_rates(counts))


def mean_gap(rates: np.ndarray) -> np.ndarray:
    """Returns the mean absolute difference between two groups' entries of [..., class, group, prediction].

    Cells that hold NaN are skipped.
    """
    ordered = np.sort(rates, axis=-2)  # NaN sorts last.
    groups = np.sum(~np.isnan(rates[..., :1]), axis=-2, keepdims=True)
    # The step above the k-th smallest of n values lies between k(n - k) pairs. Equal values give exactly 0.
    below = np.arange(1, rates.shape[-2])[:, None]
    steps = below * (groups - below) * np.diff(ordered, axis=-2)
    gaps = rates.shape[-1] * np.sum(groups * (groups - 1) / 2, axis=(-3, -2, -1))
    with np.errstate(invalid="ignore"):
        return np.nansum(steps, axis=(-3, -2, -1)) / gaps


def equalized_odds(counts: np.ndarray) -> float:
    """Returns the mean of |P(ŷ = c | y, b) - P(ŷ = c | y, b')| over classes y and c and pairs of groups b, b'.

    For two classes that is the mean of the gaps in true and in false positive rate, not the larger of them. Empty
    cells are skipped, and NaN means that no class occurs in two groups.
    """
    return float(mean_gap(prediction_rates(counts)))


def demographic_parity(counts: np.ndarray) -> float:
    """Returns the mean of |P(ŷ = c | b) - P(ŷ = c | b')| over classes c and pairs of groups b, b'.

    For two classes and two groups that is the gap in the rate of positive predictions. NaN means a single group.
    """
    return equalized_odds(counts.sum(axis=0, keepdims=True))


def balanced_accuracy(label: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Returns the mean recall of the classes that occur in `label`."""
    weights = np.ones(len(label)) if weights is None else weights
    sizes, right = np.bincount(label, weights), np.bincount(label, weights * (label == predicted))
    return float(np.mean(right[sizes > 0] / sizes[sizes > 0]))
