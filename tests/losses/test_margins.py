import math

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fairjax.losses import fair_margin_loss
from fairjax.losses.margins import angular_margin, class_cosines


def reference_loss(cosines, labels, coefficients, scale, margin):
    losses = []
    for row, label in zip(cosines.tolist(), labels, strict=True):
        own, angle = coefficients[label] * margin, math.acos(row[label])
        row[label] = math.cos(angle + own) if angle + own < math.pi else row[label] - own * math.sin(own)
        losses.append(-math.log(math.exp(scale * row[label]) / sum(math.exp(scale * cosine) for cosine in row)))
    return np.array(losses)


def test_arcface_vectors():
    cosines = jnp.array([0.5, -0.95])
    chex.assert_trees_all_close(angular_margin(cosines, 0.5), np.array([0.0235966, -1.189713]), atol=1e-6)
    slopes = jax.grad(lambda c: angular_margin(c, 0.5).sum())(cosines)
    chex.assert_trees_all_close(slopes, np.array([1.154379, 1.0]), atol=1e-6)


@pytest.mark.parametrize("margin", [0.0, 0.3, 1.0, 3.0])
def test_a_worse_angle_never_gets_a_higher_target(margin):
    assert np.all(np.diff(angular_margin(jnp.linspace(-1, 1, 2001), margin / 2)) >= 0)


@pytest.mark.parametrize("seed", range(3))
def test_loss_and_gradient_match_a_plain_loop(seed):
    random = np.random.default_rng(seed)
    cosines, labels = random.uniform(-0.99, 0.99, (12, 5)), random.integers(5, size=12)
    cosines[0, labels[0]] = -0.995  # Past the guard.
    coefficients = random.uniform(0.5, 2, 5)

    def ours(values):
        return fair_margin_loss(values, labels, coefficients, scale=16.0, margin=0.3)

    def reference(values):
        return reference_loss(values, labels, coefficients, 16.0, 0.3)

    chex.assert_trees_all_close(jax.jit(ours)(cosines), reference(cosines), atol=1e-4)
    differences = [(reference(cosines + step) - reference(cosines - step)) / 2e-6 for step in 1e-6 * np.eye(5)]
    gradient = jax.jit(jax.grad(lambda values: ours(values).sum()))(cosines)
    chex.assert_trees_all_close(gradient, np.stack(differences, axis=1), atol=2e-3)


@pytest.mark.slow
def test_a_larger_coefficient_costs_more():
    cosines, labels = np.array([[0.6, 0.5]]), np.array([0])
    losses = [float(fair_margin_loss(cosines, labels, np.array([d, 1.0]))[0]) for d in (0.0, 1.0, 2.0)]
    assert losses[0] < losses[1] < losses[2]


@pytest.mark.parametrize("coefficient", [0.0, 1.0, 2.0])
def test_gradients_are_finite_at_cosines_of_one_and_minus_one(coefficient):
    cosines, labels = jnp.array([[1.0, -1.0], [-1.0, 1.0]]), jnp.array([0, 0])
    total = jax.jit(jax.value_and_grad(lambda c: fair_margin_loss(c, labels, jnp.full(2, coefficient)).sum()))
    chex.assert_tree_all_finite(total(cosines))


def test_gradients_are_finite_for_embeddings_on_opposite_or_without_a_direction():
    centres = jnp.array([[3.0, 4.0], [0.0, 1.0]])

    def total(embeddings, centres):
        return fair_margin_loss(class_cosines(embeddings, centres), jnp.zeros(3, int), jnp.ones(2)).sum()

    chex.assert_tree_all_finite(jax.jit(jax.grad(total, (0, 1)))(jnp.array([[3.0, 4], [-3, -4], [0, 0]]), centres))


def test_cosines_of_bfloat16_inputs_are_float32():
    cosines = class_cosines(jnp.array([[3, 4]], jnp.bfloat16), jnp.array([[5, 12]], jnp.bfloat16))
    chex.assert_type(cosines, jnp.float32)
    chex.assert_trees_all_close(cosines, np.array([[63 / 65]]), atol=1e-6)
