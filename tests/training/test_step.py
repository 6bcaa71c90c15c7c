import dataclasses
import re

import chex
import jax
import numpy as np
import optax
import pytest

from fairjax.methods.method import Peers, build_method
from fairjax.training.state import initial_state
from tests import tiny

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
BATCH = {
    "image": RANDOM.integers(256, size=(8, 16, 16, 3), dtype=np.uint8),
    "index": np.arange(8, dtype=np.int32),
    "label": np.array([0, 1, 2, 3, 4, 0, 0, 1], np.int32),
    "group": np.zeros(8, np.int32),
}


def method_of(variant, backbone):
    return build_method(tiny.config_of(f"labellessface_demo:smoke,{variant}", model__name=backbone), 5)


@pytest.mark.parametrize("variant", ["labellessface", "arcface"])
@pytest.mark.parametrize(("parallel", "backbone"), [("jit", "small_cnn"), ("pmap", "tests.tiny:plain_backbone")])
def test_one_and_four_devices_agree(variant, parallel, backbone):
    method = method_of(variant, backbone)
    expected = tiny.one_step(method, BATCH, devices=1, parallel="jit")
    assert max(np.abs(leaf).max() for leaf in jax.tree.leaves(expected[0])) > 0.1
    for devices in (4, 1) if parallel == "pmap" else (4,):
        ours = tiny.one_step(method, BATCH, devices=devices, parallel=parallel)
        chex.assert_trees_all_close(ours, expected, rtol=1e-3, atol=2e-4)


def test_running_sums_count_the_global_batch_once():
    method = method_of("labellessface", "tests.tiny:plain_backbone")
    _, state, _ = tiny.one_step(method, BATCH, devices=4, parallel="pmap")
    assert state.method["counts"].tolist() == [3, 2, 1, 1, 1]


def test_a_method_is_handed_only_the_fields_that_it_lists():
    method, handed = method_of("labellessface", "tests.tiny:plain_backbone"), []

    def loss(outputs, batch, state, key):
        handed.extend(batch)
        return method.loss(outputs, batch, state, key)

    tiny.one_step(dataclasses.replace(method, loss=loss), BATCH, devices=1, parallel="jit")
    assert sorted(handed) == ["index", "label"]


def all_reduces(method, **how):
    step, state, _ = tiny.step_and_state(method, BATCH, devices=4, **how)
    return len(re.findall(r" all-reduce(?:-start)?\(", step.compile(state, BATCH).as_text()))


@pytest.mark.parametrize(("variant", "shard"), [("labellessface", 0), ("labellessface", 5), ("mixfairface", 5)])
def test_per_device_batch_norm_under_jit_is_pmaps_step(variant, shard):
    """MixFairFace's model exchanges rows between devices. Both models have dropout."""
    method = method_of(variant, "tests.tiny:normalized_backbone")
    expected = tiny.one_step(method, BATCH, devices=4, parallel="pmap")
    ours = tiny.one_step(method, BATCH, devices=4, scope="device", shard=shard)
    chex.assert_trees_all_close(ours, expected, rtol=1e-3, atol=1e-3)
    assert ours[2]["loss"] == pytest.approx(expected[2]["loss"], rel=1e-5)


@pytest.mark.cpu_only
def test_per_device_batch_norm_needs_at_most_five_all_reduces():
    method = method_of("labellessface", "tests.tiny:normalized_backbone")
    assert 0 < all_reduces(method, scope="device") < all_reduces(method, scope="global")
    assert all_reduces(method, scope="device", shard=5) <= 5
    assert all_reduces(method_of("labellessface", "small_cnn"), scope="device") <= 5


@pytest.mark.parametrize("name", ["labellessface_bupt", "uowreg_celeba", "uowreg_engraving"])
def test_a_gpu_recipe_convolves_in_bfloat16_and_keeps_all_else_in_float32(name):
    config = tiny.config_of(name)
    method = build_method(config, 5)
    views = jax.ShapeDtypeStruct((4, method.num_views, 32, 32, 3), np.float32)

    def forward(views):
        state = initial_state(
            jax.random.key(0), method=method, optimizer=optax.sgd(0.1, 0.9), image_shape=(32, 32, 3), keep_best=False
        )
        outputs = method.model.apply(state.variables, views, train=False, peers=Peers())
        return state, outputs, method.loss(outputs, {f: BATCH[f][:4] for f in BATCH}, state.method, jax.random.key(0))

    traced = jax.jit(forward).trace(views)
    assert "bf16[" in str(traced.jaxpr)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(traced.out_info)} <= {"float32", "int32"}
