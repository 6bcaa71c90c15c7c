import jax
import numpy as np
import pytest

from fairjax.models.nets import lenet

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("shape", [(32, 32, 3), (19, 23, 1)])
def test_the_products_give_the_plain_operations_values_and_gradients(shape, monkeypatch):
    monkeypatch.setattr(lenet, "MIN_PRODUCTS", 0)
    random = np.random.default_rng(0)
    images = random.normal(size=(3, *shape)).astype(np.float32)
    trunk = lenet.LeNetTrunk(4, "float32")
    shapes = jax.eval_shape(lambda: trunk.init(jax.random.key(0), images, train=True))
    variables = jax.tree.map(lambda x: 0.2 * random.normal(size=x.shape).astype(np.float32), shapes)

    def measure(variables, train):
        output, pull_back = jax.vjp(lambda variables: trunk.apply(variables, images, train=train), variables)
        return output, pull_back(jax.numpy.cos(np.arange(output.size)).reshape(output.shape))

    fast, plain = (jax.jit(measure, static_argnums=1).trace(variables, train) for train in (True, False))
    assert "conv_general_dilated" in str(plain.jaxpr)
    assert "conv_general_dilated" not in str(fast.jaxpr)
    results = (jax.tree.leaves(traced.lower().compile()(variables)) for traced in (fast, plain))
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
