"""Sharded classes change where the arrays lie, and nothing else."""

import collections
import dataclasses
import math
import re

import chex
import jax
import numpy as np
import pytest

from fairjax.config.faces import METHODS
from fairjax.main import main
from fairjax.methods import arcface
from fairjax.methods.method import build_method
from fairjax.training.devices import build_mesh
from fairjax.training.layout import Layout
from tests import tiny

pytestmark = pytest.mark.slow

ROWS = 24
# These put each method's own terms to work.
FIELDS = {"magface": {"method__min_norm": 1}, "mixfairface": {"method__margin": 0}}


def batch_of(classes):
    random = np.random.default_rng(0)
    labels = np.r_[0, classes - 1, random.integers(classes, size=ROWS - 2)].astype(np.int32)
    images = random.integers(256, size=(ROWS, 4, 4, 3), dtype=np.uint8)
    return {"image": images, "index": np.arange(ROWS, dtype=np.int32), "label": labels}


def method_of(name, classes, **fields):
    fields |= {"model__name": "tests.tiny:plain_backbone", "train__shard_classes": True, **FIELDS.get(name, {})}
    return build_method(tiny.config_of(f"labellessface_demo:smoke,{name}", **fields), classes)


@pytest.mark.parametrize(
    ("name", "classes", "devices"),
    [*((name, 41, 4) for name in METHODS), ("labellessface", 40, 4), ("cifp", 2, 4), ("labellessface", 5, 3)],
)
def test_the_sharded_step_is_the_unsharded_one(name, classes, devices):
    method, batch = method_of(name, classes), batch_of(classes)
    expected = tiny.one_step(method, batch, devices=1, parallel="jit")
    assert np.abs(expected[0]["centres"]).max() > 0.1
    ours = tiny.one_step(method, batch, devices=devices, parallel="jit", shard=classes)
    chex.assert_trees_all_close(ours, expected, rtol=1e-3, atol=2e-4)


def test_a_sampled_step_is_the_same_whether_or_not_its_arrays_are_sharded():
    method, batch = method_of("labellessface", 1001, method__sample_rate=0.2), batch_of(1001)
    expected = tiny.one_step(method, batch, devices=1, parallel="jit")
    assert expected[0]["centres"].any(axis=1).sum() == 4 * int(0.2 * 251)
    ours = tiny.one_step(method, batch, devices=4, parallel="jit", shard=1001)
    chex.assert_trees_all_close(ours, expected, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize(("name", "rate"), [*((name, 1) for name in METHODS), ("labellessface", 0.5), ("cifp", 0.5)])
def test_no_device_holds_all_the_logits_or_centres(name, rate):
    scope = "device" if rate == 1 else "global"
    classes = 1001
    method, batch = method_of(name, classes, method__sample_rate=rate, model__embedding_size=ROWS), batch_of(classes)
    step, state, _ = tiny.step_and_state(method, batch, devices=4, shard=classes, scope=scope)
    for array in (state.params["centres"], state.optimizer.trace["centres"], *jax.tree.leaves(state.method)):
        assert array.addressable_shards[0].data.shape[:1] in ((251,), ())
    shapes = re.findall(r"\w\[([\d,]+)\]", step.compile(state, batch).as_text())
    assert max(math.prod(map(int, shape.split(","))) for shape in shapes) == 251 * ROWS


@pytest.mark.four_devices
def test_a_field_of_a_named_tuple_is_divided_like_an_entry_of_a_dictionary():
    state = collections.namedtuple("State", "counts other")(np.zeros(7), np.zeros(7))
    placed = Layout(build_mesh(devices=4, batch_size=4), ("counts",), 7).scatter(state)
    assert [array.addressable_shards[0].data.shape for array in placed] == [(2,), (7,)]


def misspelt(config, num_classes):
    return dataclasses.replace(arcface.build(config, num_classes), per_class=("centers",))


@pytest.mark.parametrize(
    ("spec", "fields", "message"),
    [
        ("labellessface_demo:smoke", {"train__parallel": "pmap"}, "set train.parallel=jit"),
        ("uowreg_engraving:smoke", {}, "no per-class arrays"),
        ("labellessface_demo:smoke", {"method__name": "tests.training.test_layout:misspelt"}, "names 'centers'"),
        ("labellessface_demo:smoke", {"method__sample_rate": 0}, "method.sample_rate"),
    ],
)
def test_what_cannot_be_sharded_is_refused(tmp_path, capsys, spec, fields, message):
    assert main(tiny.flags(spec, tmp_path / "run", train__shard_classes=True, **fields)) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
