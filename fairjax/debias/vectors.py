"""Rows of unit length, rows that sum to 1, and means of rows."""

import numpy as np
from scipy import sparse


def normalized(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.sqrt(np.vecdot(rows, rows)), np.float32(1e-12))[:, None]


def softmax(logits: np.ndarray) -> np.ndarray:
    """The floor keeps out subnormal weights, whose products are many times slower."""
    weights = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -40))
    return weights / weights.sum(axis=1, keepdims=True)


def means_by(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Returns the mean of the rows with each label, in the order of the labels that occur."""
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return sparse.csr_array(((1 / counts[codes]).astype(values.dtype), (codes, np.arange(len(codes))))) @ values
