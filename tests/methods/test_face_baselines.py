"""The baselines against loops in float64 NumPy.

A reference takes its inputs twice: `live`, which finite differences move, and `held`, which they do not. Whatever its
authors detach is computed from `held`, so the gradients test where gradients stop.
"""

import math

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

from fairjax.errors import InputError
from fairjax.methods.magface import diagnose
from fairjax.methods.method import Outputs, Peers, build_method
from tests.tiny import config_of, one_step

BASELINES = ["cosface", "magface", "adaface", "cifp", "mixfairface"]
SCALE, BATCH, CLASSES = 16.0, 12, 7
LABELS = np.arange(BATCH) % CLASSES
PARTNERS = np.random.default_rng(0).permutation(BATCH)
STATISTICS = {"mean": 30.0, "std": 12.0}


def cosine(first, second):
    return first @ second / math.sqrt((first @ first) * (second @ second))


def cosines(embeddings, centres):
    return np.array([[cosine(x, w) for w in centres] for x in embeddings])


def entropy(c, targets):
    rows = [np.r_[target, np.delete(row, y)] * SCALE for row, y, target in zip(c, LABELS, targets, strict=True)]
    return np.mean([logsumexp(row) - row[0] for row in rows])


def negatives(c):
    return [(c[i, j], i, j) for i in range(BATCH) for j in range(CLASSES) if j != LABELS[i]]


def cosface(live, held):
    c = cosines(live["embeddings"], live["centres"])
    return entropy(c, [c[i, y] - 0.4 for i, y in enumerate(LABELS)])


def magface(live, held):
    c, a = cosines(live["embeddings"], live["centres"]), np.linalg.norm(live["embeddings"], axis=1).clip(10, 110)
    targets = [
        math.cos(math.acos(c[i, y]) + 0.45 + 0.35 * (a[i] - 10) / 100) if c[i, y] > 0 else c[i, y]
        for i, y in enumerate(LABELS)
    ]
    return entropy(c, targets) + 35 * np.mean(1 / a + a / 110**2)


def adaface_statistics(embeddings):
    norms = np.linalg.norm(embeddings, axis=1).clip(0.001, 100)
    return norms, 0.01 * norms.mean() + 0.99 * STATISTICS["mean"], 0.01 * norms.std(ddof=1) + 0.99 * STATISTICS["std"]


def adaface(live, held):
    c = cosines(live["embeddings"], live["centres"]).clip(-0.999, 0.999)
    norms, mean, std = adaface_statistics(held["embeddings"])
    z = np.clip(0.333 * (norms - mean) / (std + 0.001), -1, 1)
    angles = np.clip([math.acos(c[i, y]) - 0.4 * z[i] for i, y in enumerate(LABELS)], 0.001, math.pi - 0.001)
    return entropy(c, np.cos(angles) - 0.4 * (1 + z))


def cifp_false_positives(c):
    remaining = [(value, i, j) for value, i, j in negatives(c) if value <= c[i, LABELS[i]]]
    threshold = sorted(remaining, reverse=True)[math.ceil(len(remaining) / (CLASSES - 1)) - 1][0]
    return [(i, j, value >= c[i, LABELS[i]] - 0.35) for value, i, j in remaining if value > threshold]


def cifp(live, held):
    c, detached = cosines(live["embeddings"], live["centres"]), cosines(live["embeddings"], held["centres"])
    chosen, targets = cifp_false_positives(c), []
    for i, y in enumerate(LABELS):
        squares = [(detached if close else c)[i, j] ** 2 for row, j, close in chosen if row == i]
        targets.append(c[i, y] - 0.35 - (1 + detached[i, y]) * np.mean(squares or [0]))
    return entropy(c, targets)


def mixfairface(live, held):
    e, u = live["embeddings"], live["mixed"]
    c, targets = cosines(e, live["centres"]), []
    hardest = sorted(negatives(c), reverse=True)[:BATCH]
    for i, y in enumerate(LABELS):
        squares = [value**2 for value, row, _ in hardest if row == i and value < c[i, y] - 0.35]
        delta = cosine(u[i], e[PARTNERS[i]]) ** 2 - cosine(u[i], e[i]) ** 2
        targets.append(c[i, y] - 0.35 - delta - np.mean(squares or [0]))
    return entropy(c, targets)


def inputs(seed):
    """Examples from far on the wrong side to close to their centre, with norms below, inside and above each range."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(CLASSES, 8))
    directions = np.linspace(-1, 5, BATCH)[:, None] * centres[LABELS] + random.normal(size=(BATCH, 8))
    norms = random.permutation(np.geomspace(4, 130, BATCH))[:, None]
    embeddings = norms * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return {"embeddings": embeddings, "centres": centres, "mixed": random.normal(size=(BATCH, 8))}


def method_of(name, classes=CLASSES, **fields):
    return build_method(config_of(f"labellessface_demo:smoke,{name}", method__scale=SCALE, **fields), classes)


def differentiated(name):
    method = method_of(name)

    def loss(arrays):
        examples = {"embeddings": arrays["embeddings"], "mixed": arrays["mixed"], "partners": PARTNERS}
        outputs = Outputs(examples, {"centres": arrays["centres"]})
        value, state, logs = method.loss(outputs, {"label": LABELS}, STATISTICS, None)
        return value, (state, logs)

    return jax.jit(jax.value_and_grad(loss, has_aux=True))


@pytest.mark.slow
@pytest.mark.parametrize("reference", [cosface, magface, adaface, cifp, mixfairface])
def test_values_and_gradients_match_the_reference(reference):
    ours = differentiated(reference.__name__)
    for seed in range(2):
        held = inputs(seed)
        (value, (_, logs)), gradients = ours(held)
        assert value == pytest.approx(reference(held, held), rel=1e-5)
        assert logs.get("penalty", 1) > 0
        for name, array in held.items():
            expected = np.zeros_like(array)
            for index in np.ndindex(array.shape):
                step = np.zeros_like(array)
                step[index] = 1e-6
                above, below = (reference(held | {name: array + sign * step}, held) for sign in (1, -1))
                expected[index] = (above - below) / 2e-6
            np.testing.assert_allclose(gradients[name], expected, rtol=1e-3, atol=2e-6, err_msg=name)


def test_the_inputs_reach_both_of_cifps_gradient_paths():
    found = [cifp_false_positives(cosines(held["embeddings"], held["centres"])) for held in map(inputs, range(2))]
    assert {close for chosen in found for _, _, close in chosen} == {True, False}


def test_adaface_carries_its_statistics_forward():
    assert jax.device_get(method_of("adaface").init_state()) == {"mean": 20, "std": 100}
    (_, (state, _)), _ = differentiated("adaface")(inputs(0))
    assert (state["mean"], state["std"]) == pytest.approx(adaface_statistics(inputs(0)["embeddings"])[1:])


@pytest.mark.slow
@pytest.mark.parametrize("name", BASELINES)
def test_gradients_are_finite_at_cosines_of_one_and_at_zero_norm(name):
    arrays, ours = inputs(0), differentiated(name)
    for factor in (20, -20, 0):  # At -20 every wrong class beats the true one, which leaves CIFP no threshold.
        assert all(
            np.isfinite(leaf).all()
            for leaf in jax.tree.leaves(ours(arrays | {"embeddings": factor * arrays["centres"][LABELS]}))
        )


def batch(rows=48):
    images = np.random.default_rng(0).integers(0, 256, (rows, 4, 4, 3), np.uint8)
    return {"image": images, "index": np.arange(rows), "label": np.arange(rows) % 3}


def assert_same(first, second):
    for ours, theirs in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", BASELINES)
def test_four_devices_give_the_step_of_one(name):
    # The adapter's BatchNorm and dropout are per device under pmap. The other fields put the penalties to work.
    fields = {"magface": {"method__min_norm": 1}, "mixfairface": {"model__adapter": False, "method__margin": 0}}
    method = method_of(name, 3, model__name="tests.tiny:plain_backbone", **fields.get(name, {}))
    gradients, state, logs = one_step(method, batch(), devices=1, parallel="jit")
    assert logs.get("penalty", 1) > 0
    assert logs.get("norm/clipped_share", 0) == 0
    for parallel in ("jit", "pmap"):
        others, other_state, other_logs = one_step(method, batch(), devices=4, parallel=parallel)
        assert_same((gradients, state.method, logs), (others, other_state.method, other_logs))


@pytest.mark.slow
def test_the_adapter_covers_the_global_batch_under_jit():
    method = method_of("mixfairface", model__name="tests.tiny:plain_backbone")
    one, four = (one_step(method, batch(), devices=devices, parallel="jit") for devices in (1, 4))
    assert set(one[0]["backbone"]["neck"]) == {"flat_bn", "fc", "features"}
    assert_same((one[0], one[1].batch_stats), (four[0], four[1].batch_stats))


def test_mixfairface_embeds_the_mean_of_two_feature_maps():
    model = method_of("mixfairface", model__name="tests.tiny:plain_backbone", model__adapter=False).model
    views, key = batch(BATCH)["image"][:, None] / 255, jax.random.key(0)
    run = jax.jit(lambda: model.init_with_output({"params": key, "batch": key}, views, train=True, peers=Peers()))
    outputs, variables = jax.device_get(run())
    trunk, neck = (variables["params"]["backbone"][part]["Dense_0"] for part in ("trunk", "neck"))
    features, partners = np.tanh(views.reshape(BATCH, -1) @ trunk["kernel"]), outputs.examples["partners"]
    assert sorted(partners) == list(range(BATCH)) != list(partners)
    expected = np.tanh((features + features[partners]) / 2 @ neck["kernel"])
    np.testing.assert_allclose(outputs.examples["mixed"], expected, atol=1e-5)


def test_magface_warns_when_its_norms_are_out_of_range():
    assert "inert" in diagnose([{"norm/clipped_share": 1.0}])[0]
    assert not diagnose([{"norm/clipped_share": 1.0}, {"norm/clipped_share": 0.3}])


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [("magface", "max_norm", 5), ("magface", "max_margin", 0.1), ("adaface", "update_rate", 0)],
)
def test_settings_out_of_range_are_refused(name, field, value):
    with pytest.raises(InputError, match=field):
        method_of(name, **{f"method__{field}": value})
