"""The page of building blocks runs, and what it says of each example holds."""

import jax
import numpy as np
import pytest

from fairjax.metrics import equalized_odds
from tests.test_documented_api import code_blocks


def group_gap(z, group):
    z = np.asarray(z)[:, 0]
    z = z / np.linalg.norm(z, axis=1, keepdims=True)
    return np.linalg.norm(z[group == 0].mean(axis=0) - z[group == 1].mean(axis=0))


@pytest.mark.slow
def test_the_examples_run_and_remove_the_group():
    names = {}
    for code in code_blocks("how-to/building-blocks.md", "python"):
        exec(code, names)
    assert group_gap(names["fair"], names["group"]) < 0.15 < 0.5 < group_gap(names["z"], names["group"])
    assert 0 < names["on_sphere"] < 0.01 and 0 < names["in_space"] < 0.01
    expected = {"sphere_mmd": 1 / 128, "gaussian_mmd": 0.42 / 128, "sigreg": 1}
    assert all(1 / 3 < names["distances"][name] / mean < 3 for name, mean in expected.items())  # It is one draw.
    assert abs(names["distances"]["sphere_kl"]) < 0.05
    assert np.isfinite(jax.tree.leaves(names["losses"])).all() and names["gap"] == 0.25


def test_equalized_odds_of_several_attributes_is_that_of_their_intersection():
    label, predicted, first, second = np.random.default_rng(0).integers(2, size=(4, 400))
    cell = 2 * first + second
    rates = np.array([[predicted[(label == y) & (cell == b)].mean() for b in range(4)] for y in range(2)])
    expected = np.mean([abs(rates[:, b] - rates[:, other]) for b in range(4) for other in range(b)])
    groups = np.column_stack([first, second]).astype(str).astype(object)
    assert equalized_odds(2.0 * label - 1, 2 * predicted - 1, groups) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("label", "predicted", "group", "message"),
    [
        ([0, 1], [0.2, 0.9], [0, 1], "predicted must hold categories"),
        ([0, 1], [0, 1], [0, np.nan], "group must hold categories"),
        ([0, 1], [0, 1], ["a", None], "group has missing values"),
        ([0, 1], [[1, 0], [0, 1]], [0, 1], "one entry for each example"),
        ([], [], [], "one entry for each example"),
        (["a", "b"], [0, 1], [0, 1], "both be numbers"),
        (range(300), range(300), range(300), "300 classes"),
    ],
)
def test_equalized_odds_refuses_what_is_not_a_class_or_a_group(label, predicted, group, message):
    with pytest.raises(ValueError, match=message):
        equalized_odds(label, predicted, group)
