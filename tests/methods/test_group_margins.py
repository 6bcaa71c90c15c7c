import jax
import numpy as np
import pytest

from fairjax.errors import InputError
from fairjax.methods.method import Outputs, build_method
from tests import tiny


def test_group_0_gets_half_the_margin_and_the_others_one_and_a_half():
    random = np.random.default_rng(0)
    centres, labels, groups = random.normal(size=(3, 6)), np.array([0, 1, 2, 2]), np.array([[1], [0], [2], [2]])
    embeddings = centres[labels] + random.normal(size=(4, 6))
    cosines = embeddings @ centres.T / np.outer(np.linalg.norm(embeddings, axis=1), np.linalg.norm(centres, axis=1))
    own = np.arange(4), labels
    cosines[own] = np.cos(np.arccos(cosines[own]) + np.array([0.45, 0.15, 0.45, 0.45]))
    expected = np.mean(np.log(np.exp(16 * cosines).sum(axis=1)) - 16 * cosines[own])

    method = build_method(tiny.config_of("labellessface_demo:rare,oracle"), 3)
    outputs = Outputs({"embeddings": embeddings}, {"centres": centres})
    loss = jax.jit(method.loss)(outputs, {"label": labels, "group": groups}, {}, None)[0]
    assert loss == pytest.approx(expected, rel=1e-4)


def test_only_the_oracle_is_handed_the_groups():
    for name in ("arcface", "labellessface", "oracle"):
        method = build_method(tiny.config_of(f"labellessface_demo:rare,{name}"), 3)
        assert ("group" in method.fields) == (name == "oracle")


def test_another_method_does_not_silently_replace_the_oracle():
    with pytest.raises(InputError, match="oracle and arcface each set the method"):
        tiny.config_of("labellessface_demo:oracle,arcface")
