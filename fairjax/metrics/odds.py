"""Equalized Odds of predictions as people hold them."""

import numpy as np
from numpy.typing import ArrayLike

from fairjax.metrics.classification import confusion_by_group, mean_gap, prediction_rates

_MAX_CELLS = 10**7


def _categories(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind == "O":  # A column of pandas, where a missing value is None or NaN.
        if any(value is None or value != value for value in array.flat):
            raise ValueError(f"{name} has missing values. Leave those examples out.")
        array = np.array(array.tolist())
    if array.dtype.kind == "f" and not np.all(array == np.round(array)):
        raise ValueError(f"{name} must hold categories, but has fractions or NaN. Threshold scores, and bin measures.")
    return array


def equalized_odds(label: ArrayLike, predicted: ArrayLike, group: ArrayLike) -> float:
    """Returns the mean of |P(ŷ = c | y, b) - P(ŷ = c | y, b')| over classes y and c and pairs of groups b, b'.

    For two classes that is the mean of the gaps in true and in false positive rate, not the larger of them. Empty
    cells are skipped, and NaN means that no class occurs in two groups.

    Args:
        label, predicted: each example's true and predicted class, both as whole numbers or both as text.
        group: each example's group. [examples, attributes] gives the intersection of several attributes.
    """
    label, predicted = _categories("label", label), _categories("predicted", predicted)
    group = _categories("group", group)
    if label.ndim != 1 or not label.size or predicted.shape != label.shape or group.shape[:1] != label.shape:
        shapes = f"{label.shape}, {predicted.shape} and {group.shape}"
        raise ValueError(f"label, predicted and group need one entry for each example, but have the shapes {shapes}.")
    if (label.dtype.kind in "SUT") != (predicted.dtype.kind in "SUT"):
        raise ValueError("label and predicted must both be numbers or both be text.")
    classes, codes = np.unique(np.concatenate([label, predicted]), return_inverse=True)
    groups, members = np.unique(group.reshape(len(group), -1), axis=0, return_inverse=True)
    if len(classes) ** 2 * len(groups) > _MAX_CELLS:
        raise ValueError(f"{len(classes):,} classes and {len(groups):,} groups exceed classes² × groups = 10⁷.")
    counts = confusion_by_group(codes[: len(label)], codes[len(label) :], members)
    return float(mean_gap(prediction_rates(counts)))
