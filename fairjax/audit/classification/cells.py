"""Intervals for a classifier's Equalized Odds, worst cell and accuracy. A cell is one class within one group.

A plain bootstrap fails for these. Noise inflates a mean of absolute gaps and deflates a minimum, and resampling adds
that bias a second time. It also sees no noise in a cell that happens to have no errors.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse, special

from fairjax.metrics.classification import balanced_accuracy, confusion_by_group, mean_gap, prediction_rates
from fairjax.outputs.results import Chance, Estimate

_DRAWS = 1000
_TAIL = 0.025
_MOST_ENTRIES = 2**21


class Cells:
    """A classifier's answers on a test set. Examples with the same value in `clusters` are not independent."""

    def __init__(self, label: np.ndarray, answer: np.ndarray, group: np.ndarray, clusters: np.ndarray) -> None:
        counts = confusion_by_group(label, answer, group)
        self._rates, self._filled = prediction_rates(counts), counts.any(axis=2)
        gaps, noise, accuracies = [], [], []
        for rates in _draw_rates(counts, np.ravel_multi_index((label, group, answer), counts.shape), clusters):
            gaps.append(mean_gap(rates))
            noise.append(mean_gap(rates - self._rates))
            accuracies.append(np.einsum("dcgc->dcg", rates)[:, self._filled])
        self._gaps, self._noise, self._accuracies = map(np.concatenate, (gaps, noise, accuracies))

    def equalized_odds(self) -> Estimate:
        """The mean gap is convex, so draws around the measured rates give a safe upper end but not a lower one.

        By the triangle inequality, the true gap is at least the measured one minus the mean gap of the noise alone.
        That gives the lower end. The gap of the noise alone is also what equal groups show by chance.
        """
        value = float(mean_gap(self._rates))
        if np.isnan(value):
            return Estimate(None)
        median, limit, reach = np.quantile(self._noise, [0.5, 0.95, 1 - _TAIL]).tolist()
        high = float(np.quantile(self._gaps, 1 - _TAIL))
        return Estimate(value, (max(value - reach, 0.0), max(high, value)), chance=Chance(median=median, limit=limit))

    def worst_accuracy(self) -> Estimate:
        """A minimum is concave, so the draws give a safe lower end. The upper end holds for all cells at once."""
        value = float(np.nanmin(np.einsum("cgc->cg", self._rates)))
        low = float(np.quantile(self._accuracies.min(axis=1), _TAIL))
        # Bonferroni's tail is too thin for the draws, so it is read from the beta distribution that matches them.
        mean, variance = self._accuracies.mean(axis=0), self._accuracies.var(axis=0)
        size = np.maximum(mean * (1 - mean) / variance - 1, 1e-3)
        high = float(special.betaincinv(size * mean, size * (1 - mean), 1 - _TAIL / len(mean)).min())
        return Estimate(value, (min(low, value), max(high, value)))


def accuracy_estimate(right: np.ndarray, clusters: np.ndarray) -> Estimate:
    """Returns the fraction of `right` answers, which is the worst accuracy of a test set with a single cell."""
    one_cell = np.zeros(len(right), int)
    return Cells(one_cell, np.where(right, 0, 1), one_cell, clusters).worst_accuracy()


def balanced_accuracy_estimate(label: np.ndarray, answer: np.ndarray, clusters: np.ndarray) -> Estimate:
    """Returns the mean recall of the classes that occur.

    The classes share one prior. A whole one each would pull the mean of many small classes towards a half.
    """
    present, classes = np.unique(label, return_inverse=True)
    zeros, wrong = np.zeros(len(label), int), (label != answer).astype(int)
    counts = confusion_by_group(zeros, wrong, classes)
    entries = np.ravel_multi_index((zeros, classes, wrong), counts.shape)
    batches = _draw_rates(counts, entries, clusters, strength=min(0.5, 1 / len(present)))
    draws = np.concatenate([rates[:, 0, :, 0].mean(axis=1) for rates in batches])
    value = balanced_accuracy(label, answer)
    low, high = np.quantile(draws, [_TAIL, 1 - _TAIL]).tolist()
    return Estimate(value, (min(low, value), max(high, value)))


def parity_estimate(answer: np.ndarray, group: np.ndarray, clusters: np.ndarray) -> Estimate:
    """Returns the demographic parity gap, which is the Equalized Odds gap of a test set with a single class."""
    return Cells(np.zeros(len(answer), int), answer, group, clusters).equalized_odds()


def _draw_rates(
    counts: np.ndarray, entries: np.ndarray, clusters: np.ndarray, strength: float = 0.5
) -> Iterator[np.ndarray]:
    """Yields batches of prediction rates from a Bayesian bootstrap of clusters. `entries` index the flattened `counts`.

    Each cell's prior is `strength` typical clusters of right answers, and as many of wrong ones. A half is Jeffreys'.
    A cell of k effective clusters has its noise widened by 1 + 2/k, much as Student's t widens a normal interval.
    """
    classes, codes = len(counts), np.unique(clusters, return_inverse=True)[1]
    ones, sizes = np.ones(len(codes)), counts.sum(axis=2, keepdims=True)
    members = sparse.csr_array((ones, (entries, codes)), shape=(counts.size, codes.max() + 1))
    by_cell = sparse.csr_array((ones, (entries // classes, codes)), shape=(sizes.size, codes.max() + 1))
    typical = sizes / np.maximum(np.diff(by_cell.indptr), 1).reshape(sizes.shape)
    widening = 1 + 2 * by_cell.power(2).sum(axis=1).reshape(sizes.shape) / np.maximum(sizes, 1) ** 2
    prior = np.where(np.eye(classes)[:, None], strength, strength / (classes - 1))

    measured, random = prediction_rates(counts), np.random.default_rng(0)
    batch = max(_MOST_ENTRIES // max(members.shape), 1)
    for start in range(0, _DRAWS, batch):
        weights = random.standard_exponential((members.shape[1], min(batch, _DRAWS - start)))
        weighted = (members @ weights).T.reshape(-1, *counts.shape)
        drawn = prediction_rates(weighted + typical * random.standard_gamma(prior, weighted.shape))
        yield np.clip(measured + widening * (drawn - measured), 0, 1)
