import chex
import jax
import numpy as np
import pytest

from fairjax.methods.labellessface import diagnose
from fairjax.methods.method import Outputs, build_method
from tests import tiny

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
CENTRES = RANDOM.normal(size=(4, 6)).astype(np.float32)
LABELS = np.array([0, 0, 0, 0, 0, 1, 1, 2])  # Unequal counts, and class 3 is never seen.
EMBEDDINGS = (CENTRES[LABELS] + 0.9 * RANDOM.normal(size=(8, 6))).astype(np.float32)
COEFFICIENTS = np.array([0.5, 1.0, 1.5, 1.7], np.float32)


def method_of(variant="labellessface", classes=4, **fields):
    return build_method(tiny.config_of(f"labellessface_demo:smoke,{variant}", method__scale=4, **fields), classes)


def part(rows):
    return Outputs({"embeddings": EMBEDDINGS[rows]}, {"centres": CENTRES}), {"label": LABELS[rows]}


def expected_coefficients(margin, gamma, harmony):
    confidences = {}
    for embedding, label in zip(EMBEDDINGS, LABELS, strict=True):
        cosines = CENTRES @ embedding / np.linalg.norm(CENTRES, axis=1) / np.linalg.norm(embedding)
        cosines[label] = np.cos(np.arccos(cosines[label]) + COEFFICIENTS[label] * margin)
        confidences.setdefault(label, []).append(np.exp(4 * cosines[label]) / np.exp(4 * cosines).sum())
    means = np.array([np.mean(confidences[label]) for label in range(3)])
    levels = means - means.mean()
    return np.array([2 / (1 + np.exp(gamma * f * (1 if f < 0 else harmony))) for f in levels] + [COEFFICIENTS[3]])


@pytest.mark.parametrize("with_margin", [True, False])
@pytest.mark.parametrize("source", ["validation", "train", "running"])
def test_an_epoch_gives_the_papers_margins(source, with_margin):
    settings = {"method__gamma": 10, "method__harmony": 0.5}
    method = method_of(method__confidence=source, method__confidence_with_margin=with_margin, **settings)
    state = {**method.init_state(), "coefficients": COEFFICIENTS}
    # Steps on other examples than the scan's must leave no mark unless they are the source.
    for rows in (slice(0, 4), slice(4, 8)) if source == "running" else (slice(0, 4),):
        _, state, _ = jax.jit(method.loss)(*part(rows), state, None)
    scanned = []

    def scan(split, measure):
        scanned.append(split)
        return jax.jit(measure)(*part(slice(None)), state)

    refreshed, logs = method.refresh(state, scan, None)
    expected = expected_coefficients(0.3 * with_margin, 10, 0.5)
    chex.assert_trees_all_close(refreshed["coefficients"], expected, atol=1e-5)
    assert tuple(scanned) == method.splits == (() if source == "running" else (source,))
    assert not refreshed["counts"].any() and not refreshed["confidence_sums"].any()
    assert logs["margin/histogram"]["counts"].sum() == 4
    assert logs["margin/std"] == pytest.approx(expected.std(), abs=1e-5)


def test_the_first_epoch_is_arcface():
    ours, arcface = method_of(), method_of("arcface")
    losses = [jax.jit(method.loss)(*part(slice(None)), method.init_state(), None)[0] for method in (ours, arcface)]
    chex.assert_trees_all_close(*losses)


def epochs(*deviations, extreme=0.0):
    return [{"margin/std": deviation, "margin/extreme_share": extreme} for deviation in deviations]


def test_warnings():
    assert "inert" in diagnose(epochs(0.3, *[0.01] * 5))[0]
    assert "saturated" in diagnose(epochs(0.9, extreme=0.7))[0]
    assert diagnose(epochs(0.01, 0.01)) == []
    assert diagnose(epochs(*[0.01] * 5, 0.3, extreme=0.2)) == []


def test_an_inert_run_says_so_in_its_results_however_short(tmp_path):
    results = tiny.train("labellessface_demo:smoke", tmp_path, method__gamma=0.001)
    assert any("inert" in warning for warning in results["warnings"])


@pytest.mark.parametrize("with_margin", [True, False])
def test_sampling_lowers_the_loss_but_does_not_inflate_the_confidences(with_margin):
    centres = np.r_[CENTRES, np.random.default_rng(1).normal(size=(196, 6))].astype(np.float32)
    outputs, results = Outputs({"embeddings": EMBEDDINGS}, {"centres": centres}), []
    for rate in (1.0, 0.1):
        method = method_of(classes=200, method__sample_rate=rate, method__confidence_with_margin=with_margin)
        state = {**method.init_state(), "coefficients": np.linspace(2, 0, 200)}
        results.append(jax.jit(method.loss)(outputs, {"label": LABELS}, state, jax.random.key(0)))
    assert results[1][0] < results[0][0] - 1
    assert results[0][1]["confidence_sums"][:3].all()
    chex.assert_trees_all_close(results[0][1], results[1][1], rtol=1e-5)
