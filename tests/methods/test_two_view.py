"""UOWReg and its baselines as the trainer sees them."""

import chex
import jax
import numpy as np
import pytest

from fairjax.errors import InputError
from fairjax.losses import SphereMMD, uow_regularizer
from fairjax.methods.method import Outputs, build_method
from tests import tiny

RANDOM = np.random.default_rng(0)
BATCH = {
    "image": RANDOM.integers(0, 256, (8, 2, 2, 3), np.uint8),
    "index": np.arange(8, dtype=np.int32),
    "label": np.array([0, 1, 1, 0, 1, 0, 0, 1], np.int32),
    "group": np.array([[0], [1], [0], [2], [1], [0], [1], [0]], np.int32),  # Groups span devices.
    "code": RANDOM.integers(0, 2, (8, 4), np.uint8),
}


def method_of(variants, num_classes=2, **fields):
    fields |= {"model__name": "tests.tiny:plain_backbone"}
    return build_method(tiny.config_of(f"uowreg_cmnist:smoke,{variants}", **fields), num_classes)


def loss_of(method, z):
    outputs = Outputs({"projections": z}, {})
    return jax.jit(method.loss)(outputs, {name: BATCH[name] for name in method.fields}, {}, jax.random.key(0))


def test_only_supervised_methods_see_the_label_and_only_fair_ones_the_group():
    variants = ("uowreg", "gaussian", "ow", "simclr", "lejepa", "fscl_dagger", "supcon", "fscl", "fscl_plus", "end")
    fields = {variant: method_of(variant).fields for variant in variants}
    assert [name for name in variants if "label" in fields[name]] == ["supcon", "fscl", "fscl_plus", "end"]
    assert [name for name in variants if "group" not in fields[name]] == ["ow", "simclr", "lejepa", "supcon"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "fields"),
    [
        ("uowreg", {"method__projector": 64}),
        ("uowreg", {"method__projector": 64, "method__discrepancy": "sphere_kl", "method__alpha": 0.25}),
        ("gaussian", {"method__projector": 8}),
        ("decorrelated", {"method__projector": 64}),
        ("fscl_plus", {"method__projector": 8}),
        ("fscl_dagger", {"method__projector": 8}),
        ("lejepa", {"method__projector": 8, "method__slices": 4}),
        ("end", {}),
    ],
)
def test_four_devices_give_the_gradient_of_one(variant, fields):
    method = method_of(variant, **fields)
    expected, _, expected_logs = tiny.one_step(method, BATCH, devices=1, parallel="jit")
    assert all(np.abs(leaf).max() > 1e-5 for leaf in jax.tree.leaves(expected))
    for parallel in ("jit", "pmap"):
        gradients, _, logs = tiny.one_step(method, BATCH, devices=4, parallel=parallel)
        chex.assert_trees_all_close(logs, expected_logs, rtol=1e-4, atol=1e-6)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-3 * np.abs(b).max()), gradients, expected)


@pytest.mark.parametrize("alpha", [0.25, 1.0])
def test_the_objective_weighs_alignment_and_each_views_regulariser(alpha):
    z = np.random.default_rng(1).normal(size=(8, 2, 64)).astype(np.float32)
    unit = z / np.linalg.norm(z, axis=-1, keepdims=True)
    regularize = jax.jit(lambda view: uow_regularizer(view, BATCH["group"], SphereMMD(64, 4 / 64), alpha=alpha))
    expected = 0.8 * np.mean(1 - np.sum(unit[:, 0] * unit[:, 1], axis=1)) / 2
    expected += 0.2 * float(regularize(z[:, 0]) + regularize(z[:, 1])) / 2
    assert loss_of(method_of("uowreg", method__alpha=alpha, method__weight=0.2), z)[0] == pytest.approx(expected, 1e-5)


def test_decorrelated_adds_its_penalty_to_ow():
    z = np.random.default_rng(1).normal(size=(8, 2, 64)).astype(np.float32)
    means, signs = (z / np.linalg.norm(z, axis=-1, keepdims=True)).mean(axis=1), np.where(BATCH["code"], 1, -1)
    means -= means.mean(axis=0)
    penalty = np.mean([means[i] @ means[j] * (signs[i] @ signs[j]) for i, j in np.ndindex(8, 8) if i != j])
    added = loss_of(method_of("decorrelated", method__decorrelation=3), z)[0] - loss_of(method_of("ow"), z)[0]
    assert added == pytest.approx(3 * penalty, 1e-3)


@pytest.mark.parametrize("variant", ["uowreg", "gaussian"])
def test_a_point_and_a_line_are_called_collapsed(variant):
    method, healthy = method_of(variant), np.random.default_rng(2).normal(size=(8, 2, 64))
    point, line = 3 + 0.01 * healthy, healthy[..., :1] + 0.01 * healthy
    warnings = [method.diagnose([loss_of(method, z)[2]]) for z in (healthy, point, line)]
    assert warnings[0] == [] and warnings[1] == warnings[2] and "collapsed" in warnings[1][0]


def test_a_batch_of_mostly_singletons_is_warned_of():
    method = method_of("uowreg")
    logs = loss_of(method, np.random.default_rng(2).normal(size=(8, 2, 64)))[2]
    assert logs["singletons"] == 1 / 8
    assert "alone in their bias group" in method.diagnose([logs | {"singletons": 0.6}])[0]


@pytest.mark.parametrize(
    ("variants", "fields", "message"),
    [
        ("uowreg", {"method__alpha": 1.5}, "method.alpha"),
        ("uowreg", {"method__t": 4}, "method.t does not suit"),
        ("uowreg", {"method__discrepancy": "sphere_md"}, "Did you mean 'sphere_mmd'"),
        ("fscl", {"num_classes": 0}, "fscl is supervised"),
        ("simclr,gaussian", {}, "only with uowreg, label_free, decorrelated, leace and ow"),
        ("decorrelated", {"method__decorrelation": -1}, "method.decorrelation"),
    ],
)
def test_bad_settings_are_refused(variants, fields, message):
    with pytest.raises(InputError, match=message):
        method_of(variants, **fields)
