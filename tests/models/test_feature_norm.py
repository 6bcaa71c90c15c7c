import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fairjax.models.nets.feature_norm import FeatureNorm
from fairjax.models.nets.layers import batch_norm


def flaxs(variables, x, slope, train):
    y, updated = batch_norm(train).apply(variables, x.astype(jnp.float32), mutable=["batch_stats"])
    return (y if slope is None else jnp.where(y >= 0, y, slope * y)).astype(x.dtype), updated


def ours(variables, x, slope, train):
    return FeatureNorm(train).apply(variables, x, slope, mutable=["batch_stats"])


@pytest.mark.parametrize(("train", "dtype"), [(True, "float32"), (True, "bfloat16"), (False, "float32")])
@pytest.mark.parametrize(("activated", "backend"), [(True, "cpu"), (True, "gpu"), (False, "cpu")])
def test_values_statistics_and_gradients_are_flaxs(monkeypatch, train, dtype, activated, backend):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    random = np.random.default_rng(0)
    x, gradient = random.normal([0, 3, -1, 1], [1, 2, 0.5, 0.3], (2, 3, 5, 7, 4)).astype(jnp.dtype(dtype))
    scale, bias, mean, variance, slope = random.standard_normal((5, 4), np.float32)

    def everything(layer):
        def run(params, x, slope):
            return layer({"params": params, "batch_stats": {"mean": mean, "var": variance**2}}, x, slope, train)

        arguments = {"scale": scale, "bias": bias}, x, slope if activated else None
        y, backward, updated = jax.vjp(run, *arguments, has_aux=True)
        return y, updated, backward(gradient)

    def compare(result, expected):
        assert result.dtype == expected.dtype
        result, expected, rtol = np.float32(result), np.float32(expected), 1e-2 if result.dtype != np.float32 else 1e-4
        np.testing.assert_allclose(result, expected, rtol=rtol, atol=1e-5 * np.abs(expected).max())

    jax.tree.map(compare, *jax.jit(lambda: (everything(ours), everything(flaxs)))())


def test_it_starts_with_flaxs_variables():
    key, x = jax.random.key(0), np.arange(24, dtype=np.float32).reshape(2, 2, 2, 3)
    jax.tree.map(
        np.testing.assert_array_equal, *(jax.jit(norm(True).init)(key, x) for norm in (FeatureNorm, batch_norm))
    )
