"""Adaptive symmetric score normalisation (AS-norm), a baseline. It gives scores, and no embeddings."""

import numpy as np

from fairjax.debias.vectors import means_by, normalized

NEAREST = 100
_MOST_PEOPLE = 5000


def as_norm(unit: np.ndarray, people: np.ndarray, unseen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns [N, N] scores of the unit rows `unseen`. The cohort is the mean embeddings of the numbered `people`.

    A cosine is standardised by each side's `NEAREST` highest cosines with the cohort, and the two are averaged.
    """
    cohort = normalized(rng.permutation(means_by(people[people >= 0], unit[people >= 0]))[:_MOST_PEOPLE])
    nearest = np.sort(unseen @ cohort.T, axis=1)[:, -NEAREST:]
    scores = (unseen @ unseen.T - nearest.mean(axis=1)) / np.maximum(nearest.std(axis=1), 1e-6)
    return (scores + scores.T) / 2
