import collections
import functools

import chex
import jax
import numpy as np
import pytest
from scipy import special

import fairjax
from fairjax.config.resuming import resumed_config
from fairjax.data.experiment import build_data
from fairjax.errors import InputError, Interrupted
from fairjax.files import to_plain
from fairjax.methods import joint
from fairjax.methods.joint import diagnose, find_groups
from fairjax.methods.method import Outputs, build_method
from tests import tiny
from tests.training.test_resume import signal_during

SPEC, SIZE, CLASSES = "labellessface_demo:smoke,joint", 16, 9
# Person 0 and person 3 come twice, group 2 holds one person, and two people are in no group.
LABELS = np.array([0, 1, 2, 0, 3, 4, 5, 3, 6, 6, 7, 8], np.int32)
GROUPS = np.array([0, 0, 0, 1, 1, -1, 2, 0, -1], np.int32)


def method_of(**fields):
    return build_method(tiny.config_of(SPEC, model__name="tests.tiny:plain_backbone", **fields), CLASSES)


def reference(embeddings, centres, discrepancy, balanced):
    """The loss at α = 0.25, by loops in float64, with the kernel from SciPy's Gegenbauer polynomials."""
    z, w = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (embeddings, centres))
    degrees, t = np.arange(40), np.log(1 + (SIZE - 2) / 10) / (SIZE - 1)

    def series(cosine):
        return np.exp(-t * degrees * (degrees + SIZE - 2)) @ special.eval_gegenbauer(degrees, SIZE / 2 - 1, cosine)

    uniform = 1 / series(1.0)

    def term(groups):
        by_group = collections.defaultdict(list)
        for own, label, group in zip(z, LABELS, groups, strict=True):
            rivals = z[(groups == group) & (label != LABELS)]
            kernel = np.array([series(own @ rival) * uniform for rival in rivals])
            if group >= 0 and len(rivals) and discrepancy == "sphere_kl":
                by_group[group].append(np.log(kernel.mean() / uniform) / -np.log(uniform))
            elif group >= 0 and len(rivals):
                by_group[group].append(len(z) * (np.append(kernel, 1).mean() - uniform) / (1 - uniform))
        if balanced:
            return np.mean([np.mean(terms) for terms in by_group.values()])
        return sum(map(sum, by_group.values())) / len(z)

    logits, rows = z @ w.T, np.arange(len(z))
    logits[rows, LABELS] = np.cos(np.arccos(logits[rows, LABELS]) + 0.3)
    margin = np.mean(special.logsumexp(16 * logits, axis=1) - 16 * logits[rows, LABELS])
    return margin + 2 * (0.75 * term(GROUPS[LABELS]) + 0.25 * term(0 * LABELS))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("groups", "discrepancy", "balanced"), [("found", "sphere_kl", True), ("given", "sphere_mmd", False)]
)
def test_the_loss_and_its_gradient_match_the_reference(groups, discrepancy, balanced):
    term = {"method__weight": 2, "method__alpha": 0.25, "method__sharpness": 10, "method__balanced": balanced}
    method = method_of(method__groups=groups, method__discrepancy=discrepancy, **term)
    expected = functools.partial(reference, discrepancy=discrepancy, balanced=balanced)
    assert ("group" in method.fields) == (groups == "given")
    random = np.random.default_rng(0)
    centres = random.normal(size=(CLASSES, SIZE)) + 0.5
    embeddings, directions = centres[LABELS] + random.normal(size=(12, SIZE)), random.normal(size=(3, 12, SIZE))
    batch = {"label": LABELS} | ({"group": GROUPS[LABELS, None]} if groups == "given" else {})

    def loss(embeddings):
        state = method.init_state() | {"groups": GROUPS}
        outputs = Outputs({"embeddings": embeddings}, {"centres": centres})
        return method.loss(outputs, batch, state, None)[0]

    value, gradient = jax.jit(jax.value_and_grad(loss))(embeddings)
    assert value == pytest.approx(expected(embeddings, centres), rel=1e-5)
    for direction in directions:
        above, below = (expected(embeddings + step * direction, centres) for step in (1e-6, -1e-6))
        assert np.sum(gradient * direction) == pytest.approx((above - below) / 2e-6, abs=2e-3)


def step_with_groups(method, **how):
    images = np.random.default_rng(0).integers(256, size=(12, 4, 4, 3), dtype=np.uint8)
    batch = {"image": images, "index": np.arange(12, dtype=np.int32), "label": LABELS}
    step, state, layout = tiny.step_and_state(method, batch, **how)
    state, logs = step(state.replace(method=layout.scatter(method.init_state() | {"groups": GROUPS})), batch)
    state = layout.to_stored(state)
    return jax.device_get((state.optimizer.trace, state.method, logs))


@pytest.mark.slow
def test_pmap_and_sharded_classes_give_the_step_of_one_device():
    method = method_of(method__gamma=3)
    expected = step_with_groups(method, devices=1)
    assert abs(expected[2]["conditional"]) > 0.01
    for how in ({"parallel": "pmap"}, {"shard": CLASSES}):
        chex.assert_trees_all_close(step_with_groups(method, devices=4, **how), expected, rtol=1e-3, atol=2e-4)


def test_sampling_the_classes_leaves_the_term_and_the_state_alone():
    def after_step(rate):
        method = build_method(tiny.config_of(SPEC, method__sample_rate=rate), 100)
        embeddings, centres = np.split(np.random.default_rng(0).normal(size=(112, SIZE)), [12])
        outputs = Outputs({"embeddings": embeddings}, {"centres": centres})
        state = method.init_state() | {"groups": np.arange(100) // 50}
        return jax.jit(method.loss)(outputs, {"label": 11 * LABELS}, state, jax.random.key(0))[1:]

    (state, logs), (sampled_state, sampled_logs) = after_step(1), after_step(0.2)
    assert sampled_logs["margin_loss"] < logs["margin_loss"]
    chex.assert_trees_all_close((sampled_state, sampled_logs["conditional"]), (state, logs["conditional"]), atol=1e-6)


def people_around(means, random):
    """Three unit embeddings of each person, and their labels."""
    rows = np.repeat(means + random.normal(size=means.shape), 3, axis=0)
    rows += 0.3 * random.normal(size=rows.shape)
    return np.float32(rows / np.linalg.norm(rows, axis=1, keepdims=True)), np.repeat(np.arange(len(means)), 3)


@pytest.mark.slow
def test_the_typical_half_of_a_planted_minority_is_found_even_outside_the_sample(monkeypatch):
    monkeypatch.setattr("fairjax.debias.discovery.MAX_PEOPLE", 300)
    random, is_minority = np.random.default_rng(0), np.arange(400) >= 320
    embeddings, labels = people_around(10 * np.eye(2, 64)[is_minority.astype(int)], random)
    found = find_groups(embeddings, labels, 401, random)
    assert found[400] == -1
    is_kept = found[:400] == np.bincount(found[320:400][found[320:400] >= 0]).argmax()
    assert is_kept.sum() == pytest.approx(40, abs=3)
    assert is_minority[is_kept].all()
    reach = (embeddings[:, 1] - embeddings[:, 0]).reshape(400, 3).mean(axis=1)
    assert np.mean(reach[is_kept] > np.median(reach[is_minority])) > 0.8


def test_no_groups_are_made_up():
    random = np.random.default_rng(0)
    assert set(find_groups(*people_around(np.zeros((300, 64)), random), 300, random)) == {-1}


def test_a_run_that_finds_no_groups_says_so():
    assert "data.train_groups_path" in diagnose([{"margin_loss": 9}, {"margin_loss": 8, "groups/count": 0}])[0]
    assert not diagnose([{"margin_loss": 9}, {"margin_loss": 8, "groups/count": 2}])


@pytest.mark.slow
def test_a_stopped_run_resumes_with_its_groups(tmp_path, monkeypatch):
    fields = {"model.name": "tests.tiny:plain_backbone", "train.devices": 1, "train.log_every": 1}
    config = tiny.config_of(SPEC, train__epochs=3, method__gamma=3, **fields)
    searches = []

    def at_random(embeddings, labels, num_classes, rng):
        searches.append(len(embeddings))
        return rng.integers(2, size=num_classes, dtype=np.int32)

    monkeypatch.setattr(joint, "find_groups", at_random)  # So few people hold no groups to find.
    whole = fairjax.train(config, tmp_path / "whole")
    assert [line["conditional"] != 0 for line in whole.history] == [line["epoch"] > 1 for line in whole.history]
    assert {"groups/count", "margin/std"} <= set(whole.history[-1])
    assert len(searches) == 1
    signal_during(monkeypatch, "end_epoch", 15)
    with pytest.raises(Interrupted):
        fairjax.train(config, tmp_path / "stopped")
    fairjax.train(config, tmp_path / "stopped")
    assert tiny.outcome(tmp_path / "stopped") == tiny.outcome(tmp_path / "whole")


def test_a_margin_loss_that_does_not_fall_is_reported():
    assert "Lower method.weight" in diagnose([{"margin_loss": loss} for loss in (9, 8, 11, 10, 10)])[0]
    assert not diagnose([{"margin_loss": loss} for loss in (9, 11, 10)])
    assert not diagnose([{"margin_loss": loss} for loss in (9, 11, 10, 10, 5)])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("method.weight", 0),
        ("method.plain_share", 1),
        ("method.groups", "race"),
        ("method.sharpness", 100),
        ("model.embedding_size", 2),
        ("train.epochs", 1),
        ("train.patience", 5),
        ("data.train_groups_path", "groups.csv"),
    ],
)
def test_bad_settings_are_refused(field, value):
    with pytest.raises(InputError, match=field):
        method_of(**{field: value})


def test_given_groups_come_from_a_table_and_are_part_of_the_fingerprint(tmp_path):
    faces, table = tiny.write_faces(tmp_path / "faces"), tmp_path / "groups.csv"
    config = tiny.config_of("labellessface_folder:smoke,joint", data__path=faces, method__groups="given")
    plain = build_data(config)
    with pytest.raises(InputError, match=r"data\.train_groups_path"):
        build_method(config, plain.num_classes, plain.splits)

    def with_table(header, groups):
        table.write_text("\n".join([header, *(f"person_{person},{group}" for person, group in enumerate(groups))]))
        config.data.train_groups_path = str(table)
        return build_data(config)

    data = with_table("identity,race", ["b", "a", "unknown", "b", "a", "b", "a"])
    batch, train = data.feed(0).arrays, data.splits["train"]
    people = [int(train.name(index).partition("/")[0][-1]) for index in batch["index"]]
    assert batch["group"].tolist() == [[[1, 0, -1, 1, 0, 1, 0, -1][person]] for person in people]
    assert len({plain.fingerprint, data.fingerprint, with_table("identity,race", "aaaabbbb").fingerprint}) == 3
    with pytest.raises(InputError, match="two groups or more"):
        with_table("identity,race", "aaaaaaaa")
    with pytest.raises(InputError, match="several attributes"):
        with_table("identity,race,age", ["a,young", "b,old"] * 4)


def test_a_run_of_0e077e4_with_given_groups_keeps_its_recipe():
    config = fairjax.load_config("labellessface_bupt:joint", {"method.groups": "given"})
    stored = to_plain(config.to_dict())
    del stored["method"]["balanced"], stored["method"]["plain_share"]
    stored["method"] |= {"clusters": 4, "weight": 8.0}
    stored["train"]["patience"] = 5
    resumed = resumed_config(config, {"config": stored}, "run")
    assert (resumed.method.weight, resumed.method.balanced, resumed.train.patience) == (8, False, 5)
