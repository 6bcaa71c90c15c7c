"""The classifiers that probe frozen features: k-NN, logistic regression and an RBF support-vector machine."""

import functools
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestNeighbors
from sklearn.svm import SVC

from fairjax.data.experiments.tasks import UNKNOWN
from fairjax.doubts import Doubt

MOST_SVM_ROWS = 5000
_ITERATIONS = 1000
_KERNEL_ROWS = 2000
Classify = Callable[[np.ndarray], list[np.ndarray]]
"""Maps a value of each reference example, perhaps `UNKNOWN`, to a prediction for each test example.

It returns one array for each of the classifier's `weightings`.
"""
Weightings = Sequence[str | None]
"""scikit-learn's `class_weight`: None for a plain fit, and `balanced` to give each value the same total weight."""


Fit = Callable[[np.ndarray, np.ndarray], Classify]
"""Takes the reference and the test features."""


def deal_folds(groups: np.ndarray, clusters: np.ndarray, count: int) -> np.ndarray:
    """Returns each example's fold. A cluster stays whole, and each group's clusters are spread evenly."""
    _, first, members = np.unique(clusters, return_index=True, return_inverse=True)
    order = np.lexsort([np.random.default_rng(0).random(len(first)), *groups[first].T])
    return (np.argsort(order) % count)[members]


def cross_fitted(fit: Fit, reference: np.ndarray, test: np.ndarray, folds: np.ndarray) -> Classify:
    """Answers for each fold from a fit to the others. `reference` and `test` hold the same examples, row for row."""
    held_out = [folds == fold for fold in np.unique(folds)]
    fitted = [fit(reference[~held], test[held]) for held in held_out]
    order = np.argsort(np.argsort(folds, kind="stable"))

    def classify(values: np.ndarray) -> list[np.ndarray]:
        answers = [answer(values[~held]) for answer, held in zip(fitted, held_out, strict=True)]
        return list(np.concatenate(answers, axis=1)[:, order])

    return classify


def nearest_neighbours(reference: np.ndarray, test: np.ndarray, weightings: Weightings, neighbours: int) -> Classify:
    @functools.cache  # The search is the cost, and the target and the bias can usually share it.
    def search(mask: bytes) -> np.ndarray:
        rows = np.flatnonzero(np.frombuffer(mask, bool))
        index = NearestNeighbors(n_neighbors=min(neighbours, len(rows)), algorithm="brute").fit(reference[rows])
        return rows[index.kneighbors(test, return_distance=False)]

    def classify(values: np.ndarray) -> list[np.ndarray]:
        known = values != UNKNOWN
        sizes = np.maximum(np.bincount(values[known]), 1)
        votes = np.array([np.bincount(found, minlength=len(sizes)) for found in values[search(known.tobytes())]])
        return [np.argmax(votes / sizes if weighting else votes, axis=1) for weighting in weightings]

    return classify


def linear_probe(
    reference: np.ndarray, test: np.ndarray, weightings: Weightings, inverse_penalty: float, doubts: list[Doubt]
) -> Classify:
    def fit_and_predict(values: np.ndarray, weighting: str | None) -> np.ndarray:
        known = values != UNKNOWN
        present = np.unique(values[known])
        if len(present) == 1:
            return np.repeat(present, len(test))
        probe = LogisticRegression(C=inverse_penalty, max_iter=_ITERATIONS, class_weight=weighting)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            probe.fit(reference[known], values[known])
        if probe.n_iter_.max() >= _ITERATIONS:
            text = (
                f"A probe had not converged after {_ITERATIONS} steps. Lower evaluation.inverse_penalty, "
                "or --inverse-penalty in `fairjax probe`."
            )
            doubts.append(Doubt(text, stops_pass=True))
        return probe.predict(test)

    return lambda values: [fit_and_predict(values, weighting) for weighting in weightings]


def _svm_sample(values: np.ndarray) -> np.ndarray:
    """Returns at most `MOST_SVM_ROWS` rows with a known value. The commonest values lose rows first."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(values != UNKNOWN))
    rows = rows[np.argsort(values[rows], kind="stable")]
    rank_within_value = np.arange(len(rows)) - np.searchsorted(values[rows], values[rows])
    return np.sort(rows[np.argsort(rank_within_value, kind="stable")[:MOST_SVM_ROWS]])


def support_vector_machine(
    reference: np.ndarray, test: np.ndarray, weightings: Weightings, doubts: list[Doubt]
) -> Classify:
    """scikit-learn's default `SVC`. Its kernel is computed here, since a matrix product is far quicker than libsvm."""
    gamma = 1 / (float(reference.var(axis=0).sum()) or 1)

    def classify(values: np.ndarray) -> list[np.ndarray]:
        rows, sizes = _svm_sample(values), np.bincount(values[values != UNKNOWN])
        if len(rows) < sizes.sum():
            text = f"The non-linear probe is fitted on at most {len(rows):,} examples. With all it might read more."
            doubts.append(Doubt(text, stops_pass=False))
        sample, labels = reference[rows], values[rows]
        if not np.ptp(labels):
            return [np.full(len(test), labels[0]) for _ in weightings]
        kernel, machines = rbf_kernel(sample, gamma=gamma).astype(np.float64), []
        for weighting in weightings:
            # A plain fit gives each value the weight that it had before sampling.
            weights = (1 if weighting else sizes[labels]) / np.bincount(labels)[labels]
            machines.append(SVC(kernel="precomputed").fit(kernel, labels, sample_weight=weights / weights.mean()))
        answers = []
        for start in range(0, len(test), _KERNEL_ROWS):
            kernel = rbf_kernel(test[start : start + _KERNEL_ROWS], sample, gamma=gamma).astype(np.float64)
            answers.append([machine.predict(kernel) for machine in machines])
        return list(np.concatenate(answers, axis=1))

    return classify


def from_target_alone(reference: np.ndarray, test: np.ndarray, weightings: Weightings) -> Classify:
    """Names the likeliest value given the true class, which is all that `reference` and `test` hold here."""

    def classify(values: np.ndarray) -> list[np.ndarray]:
        known = reference != UNKNOWN
        counts = np.zeros((max(reference.max(), test.max()) + 1, values.max() + 1))
        np.add.at(counts, (reference[known], values[known]), 1)
        sizes = np.maximum(counts.sum(axis=0), 1)
        return [np.argmax(counts / sizes if weighting else counts, axis=1)[test] for weighting in weightings]

    return classify
