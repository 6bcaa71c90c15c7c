import numpy as np
import pytest

from fairjax.audit.verification.edges import Edges


@pytest.mark.parametrize("threshold", [None, 0.1, 0.125, 0.9, -0.9])
@pytest.mark.parametrize(("mean", "spread", "is_even"), [(0, 0.05, True), (0.99, 1e-3, True), (1, 1e-7, False)])
def test_the_counts_are_exact_at_every_edge(mean, spread, is_even, threshold):
    pilot = np.random.default_rng(0).normal(mean, spread, 100_000).astype(np.float32)
    edges = Edges.of(pilot, threshold)
    beside = [np.nextafter(edges.scores, np.float32(side)) for side in (-2, 2)]
    scores = np.concatenate([pilot, edges.scores, *beside, np.float32([-np.inf, -1, -1e-30, 1e-30, 1])])
    assert (edges.steps is not None) == is_even
    np.testing.assert_array_equal(edges.count_above(scores), len(scores) - np.sort(scores).searchsorted(edges.scores))


def test_scores_that_crowd_beside_an_outlier_are_still_told_apart():
    pilot = np.append(np.random.default_rng(0).normal(0.9, 1e-3, 100_000), -0.5).astype(np.float32)
    assert -np.diff(Edges.of(pilot, None).count_above(pilot)).min() < 0.001 * len(pilot)
