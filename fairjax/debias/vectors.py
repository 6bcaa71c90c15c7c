"""Rows of unit length, and means of rows."""

import numpy as np
from scipy import sparse


def normalized(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.float32(1e-12))


def means_by(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Returns the mean of the rows with each label, in the order of the labels that occur."""
    _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return sparse.csr_array(((1 / counts[codes]).astype(values.dtype), (codes, np.arange(len(codes))))) @ values
