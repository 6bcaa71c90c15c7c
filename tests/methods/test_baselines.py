"""ERM, GroupDRO, DFR, the adversary, VICReg and LEACE against their papers' equations, in NumPy."""

import dataclasses

import chex
import jax
import numpy as np
import pytest
from scipy import linalg, optimize, special

from fairjax.data.dataset import Dataset
from fairjax.errors import InputError
from fairjax.methods.dfr import DFRSettings, retrain
from fairjax.methods.leace import fit_eraser
from fairjax.methods.method import Outputs, build_method
from tests import tiny

RANDOM = np.random.default_rng(0)
BATCH = {
    "image": RANDOM.integers(0, 256, (8, 2, 2, 3), np.uint8),
    "index": np.arange(8, dtype=np.int32),
    "label": np.array([0, 1, 1, 0, 1, 0, 0, 1], np.int32),
    "group": np.array([[0], [1], [0], [2], [1], [0], [1], [0]], np.int32),  # Groups span devices.
}
FEATURES, LOGITS = RANDOM.normal(size=(8, 1, 5)), RANDOM.normal(size=(8, 1, 2))
LOSSES = -special.log_softmax(LOGITS[:, 0], axis=1)[np.arange(8), BATCH["label"]]


def split_of(label, group):
    return Dataset(None, None, np.arange(len(label)), {"label": np.asarray(label), "group": np.reshape(group, (-1, 1))})


# The batch, many times over, and then a rare cell that the batch lacks.
TRAIN = split_of([*np.tile(BATCH["label"], 50), 1], [*np.tile(BATCH["group"][:, 0], 50), 2])


def method_of(variant, splits=None, num_classes=2, **fields):
    fields = {"model__name": "tests.tiny:plain_backbone", "train__batch_size": 8} | fields
    config = tiny.config_of(f"uowreg_cmnist:smoke,{variant}", **fields)
    return build_method(config, num_classes, splits or {"train": TRAIN})


def loss_of(method, state=None, shared=None, features=FEATURES, projections=LOGITS):
    outputs = Outputs({"features": features, "projections": projections}, shared or {})
    batch = {name: BATCH[name] for name in ("index", *method.fields)}
    return jax.jit(method.loss)(outputs, batch, state or method.init_state(), None)


def test_erm_is_the_mean_cross_entropy():
    assert loss_of(method_of("erm"))[0] == pytest.approx(LOSSES.mean(), 1e-5)


def test_groupdro_takes_exponentiated_gradient_steps_over_the_cells():
    method, state = method_of("groupdro", method__step_size=0.5), None
    cells = [(BATCH["label"] == y) & (BATCH["group"][:, 0] == b) for y in range(2) for b in range(3)]
    seen = [1 - (1 - 50 * cell.sum() / 401) ** 8 for cell in cells]
    means = np.array([LOSSES[cell].mean() / p if cell.any() else 0 for cell, p in zip(cells, seen, strict=True)])
    weights = np.full(6, 1 / 6)
    for _ in range(3):
        weights *= np.exp(0.5 * means)
        weights /= weights.sum()
        value, state, _ = loss_of(method, state)
        assert value == pytest.approx(weights @ means, 1e-5)
    # The weights are constants to the model.
    gradient = jax.grad(lambda logits: loss_of(method, projections=logits)[0])(LOGITS)[:, 0]
    first = special.softmax(0.5 * means)
    share = sum(cell * q / (p * cell.sum()) for cell, q, p in zip(cells, first, seen, strict=True) if cell.any())
    errors = special.softmax(LOGITS[:, 0], axis=1) - np.eye(2)[BATCH["label"]]
    np.testing.assert_allclose(gradient, share[:, None] * errors, rtol=1e-4)


def test_the_adversary_descends_its_loss_and_the_encoder_climbs_it():
    method = method_of("adversary", method__adversary="", method__weight=0.7)
    kernel, x = np.random.default_rng(1).normal(size=(5, 3)), FEATURES[:, 0]

    def total(features, kernel):
        shared = {"adversary": {"Dense_0": {"kernel": kernel, "bias": np.zeros(3)}}}
        return loss_of(method, {"steps": 15}, shared, features)[0]  # Of 2 epochs of 50 steps.

    value, (for_encoder, for_adversary) = jax.value_and_grad(total, (0, 1))(FEATURES, kernel)
    chances, truth = special.softmax(x @ kernel, axis=1), np.eye(3)[BATCH["group"][:, 0]]
    strength = 0.7 * (2 / (1 + np.exp(-10 * 0.15)) - 1)
    assert value == pytest.approx(LOSSES.mean() - np.log(chances[truth == 1]).mean(), 1e-5)
    np.testing.assert_allclose(for_adversary, x.T @ (chances - truth) / 8, atol=1e-6)
    np.testing.assert_allclose(for_encoder[:, 0], -strength * (chances - truth) @ kernel.T / 8, atol=1e-6)


def test_an_adversary_that_does_far_worse_than_guessing_is_warned_of():
    diagnose, healthy = method_of("adversary").diagnose, {"spread": 1, "effective_rank": 2}
    assert diagnose([healthy | {"adversary": np.log(3)}]) == []
    assert "Lower method.weight" in diagnose([healthy | {"adversary": 10}])[0]


def test_vicreg():
    z = np.random.default_rng(1).normal(size=(8, 2, 6))
    views = z[:, 0], z[:, 1]
    variance = np.mean([np.maximum(0, 1 - np.sqrt(view.var(axis=0, ddof=1) + 1e-4)) for view in views])
    covariance = sum(2 * np.sum(np.triu(np.cov(view.T), 1) ** 2) / 6 for view in views)
    expected = 25 * np.mean((views[0] - views[1]) ** 2) + 3 * variance + covariance
    assert loss_of(method_of("vicreg", method__variance=3), projections=z)[0] == pytest.approx(expected, 1e-5)


def shortcut_data(rows, agreement, seed):
    """The first feature is a noisy target, and the second a clean group that mostly agrees with it."""
    random = np.random.default_rng(seed)
    label = random.integers(2, size=rows)
    group = label ^ (random.random(rows) > agreement)
    features = np.column_stack([3 * label, 9 * group]) + random.normal(size=(rows, 2))
    return 40 + 7 * features, np.column_stack([label, group])


def test_dfr_is_an_l1_logistic_regression_on_standardised_features():
    features, rows = shortcut_data(400, 0.5, seed=0)
    kept = np.concatenate([np.flatnonzero(rows @ [2, 1] == cell)[:60] for cell in range(4)])  # Already balanced.
    features, rows = features[kept], rows[kept]
    x, signs = np.c_[(features - features.mean(axis=0)) / features.std(axis=0), np.ones(240)], 2 * rows[:, 0] - 1

    def objective(weights):
        return np.abs(weights).sum() + 0.1 * np.logaddexp(0, -signs * (x @ weights)).sum()

    expected = x @ optimize.minimize(objective, np.ones(3), method="Powell", tol=1e-10).x
    kernel, bias = retrain(features, rows, 2, DFRSettings((0.1,), 0.2, 2), seed=0)
    np.testing.assert_allclose(features @ kernel + bias, np.c_[-expected, expected], atol=0.01)


def test_dfr_balances_a_shortcut_away_and_chooses_a_penalty_that_leaves_a_classifier():
    kernel, bias = retrain(*shortcut_data(2000, 0.95, seed=0), 3, DFRSettings((1e-4, 1.0), 0.2, 5), seed=0)
    features, rows = shortcut_data(1000, 0, seed=1)
    assert np.mean(np.argmax(features @ kernel + bias, axis=1) == rows[:, 0]) > 0.9


def refitted_on(method):
    asked = []

    def embed(split, selection):
        asked.extend([split, selection])
        return RANDOM.normal(size=(selection.sum(), 3)), TRAIN.take(selection).fields

    method.finish(embed)
    return asked


def test_dfr_retrains_on_exactly_the_examples_that_give_no_gradient():
    method = method_of("dfr", method__held_out=0.4, method__retrainings=1)
    split, held = refitted_on(method)
    gradient = jax.grad(lambda logits: loss_of(method, projections=logits)[0])(LOGITS)
    assert split == "train" and held.sum() == 161 and 0 < held[:8].sum() < 8
    np.testing.assert_array_equal(np.all(gradient == 0, axis=(1, 2)), held[:8])
    assert "DFR retrains on only 1 of each cell" in method.diagnose([{"spread": 1, "effective_rank": 2}])[0]


def test_dfr_holds_out_whole_people_and_enough_of_each_cell():
    person = np.random.default_rng(0).integers(0, 100, len(TRAIN))
    train = dataclasses.replace(TRAIN, fields={**TRAIN.fields, "cluster": person})
    held = refitted_on(method_of("dfr", {"train": train}, method__retrainings=1))[1]
    cells = 3 * TRAIN.fields["label"] + TRAIN.fields["group"][:, 0]
    assert not np.intersect1d(person[held], person[~held]).size
    assert min(held[cells == cell].mean() for cell in np.unique(cells)) >= 0.2
    assert held.mean() < 0.35


def test_dfr_can_retrain_on_the_validation_split():
    method = method_of("dfr", {"train": TRAIN, "validation": TRAIN}, method__held_out=0, method__retrainings=1)
    split, selection = refitted_on(method)
    assert split == "validation" and selection.all() and loss_of(method)[0] == pytest.approx(LOSSES.mean(), 1e-5)
    with pytest.raises(InputError, match="lacks 1 of the training split's cells"):
        method_of("dfr", {"train": TRAIN, "validation": TRAIN.take(np.arange(8))}, method__held_out=0)


def concept_data(size):
    random = np.random.default_rng(2)
    concept = np.eye(3)[random.integers(3, size=200)]
    return (random.normal(size=(200, size)) + concept @ random.normal(size=(3, size))) @ random.random(
        (size, size)
    ), concept


def test_leace_is_its_papers_closed_form():
    x, concept = concept_data(6)
    covariance = np.cov(x.T, concept.T)
    whiten = np.linalg.pinv(linalg.sqrtm(covariance[:6, :6]))
    span = whiten @ covariance[:6, 6:]
    expected = np.linalg.pinv(whiten) @ span @ np.linalg.pinv(span, rcond=1e-9) @ whiten
    mean, matrix = fit_eraser(x, concept)
    np.testing.assert_allclose(mean, x.mean(axis=0))
    np.testing.assert_allclose(matrix, expected.T, atol=1e-6)


@pytest.mark.parametrize("size", [6, 300])
def test_leace_evens_the_groups_means_whatever_the_columns_units_and_rank(size):
    x, concept = concept_data(size)
    x = np.column_stack([1e6 * x[:, 0], 1e-6 * x[:, 1], x[:, 2:], x[:, 2] + x[:, 3], np.full(200, 0.1)]).astype("f4")
    mean, matrix = fit_eraser(x, concept)
    erased = x - (x - mean) @ matrix
    means = np.array([erased[members == 1].mean(axis=0) for members in concept.T])
    assert np.all(np.ptp(means, axis=0) <= 1e-4 * x.std(axis=0, dtype=float) + 1e-12)
    assert np.linalg.matrix_rank(erased[:, 2:6] - mean[2:6]) == 4


def test_leace_leaves_constant_features_alone():
    x, concept = concept_data(40)
    x[:, 3::5] = 0
    matrix = fit_eraser(x, concept)[1]
    assert not matrix[:, 3::5].any() and not matrix[3::5].any()
    assert not fit_eraser(np.ones((6, 3), np.float32), np.eye(2)[[0, 1] * 3])[1].any()


@pytest.mark.slow
def test_the_adversary_has_the_same_gradient_under_pmap_as_under_jit():
    method = dataclasses.replace(method_of("adversary", method__weight=1), init_state=lambda: {"steps": np.int32(50)})
    expected, _, logs = tiny.one_step(method, BATCH, devices=4)
    gradients, _, other_logs = tiny.one_step(method, BATCH, devices=4, parallel="pmap")
    assert logs["reversal"] > 0.9 and all(np.abs(leaf).max() > 1e-3 for leaf in jax.tree.leaves(expected))
    chex.assert_trees_all_close((gradients, other_logs), (expected, logs), atol=1e-5)


@pytest.mark.parametrize(
    ("variant", "fields", "message"),
    [
        *((name, {"num_classes": 0}, "is supervised") for name in ("erm", "groupdro", "dfr", "adversary")),
        ("groupdro", {"method__step_size": -1}, "method.step_size"),
        ("dfr", {"method__held_out": 0}, "This data has none"),
        ("dfr", {"method__inverse_penalties": ""}, "is empty"),
        ("adversary", {"method__adversary": 0}, "method.adversary"),
        ("vicreg", {"train__batch_size": 1}, "train.batch_size"),
        ("uowreg", {"method__name": "leace"}, "Use the variant leace"),
    ],
)
def test_bad_settings_are_refused(variant, fields, message):
    with pytest.raises(InputError, match=message):
        method_of(variant, **fields)
