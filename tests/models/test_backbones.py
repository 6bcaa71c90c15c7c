import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ml_collections import ConfigDict

from fairjax.data.images import Frame
from fairjax.losses.margins import class_cosines
from fairjax.models.nets.backbones import build_backbone
from fairjax.models.nets.layers import max_pool, overlapping_max_pool
from fairjax.models.weights.trained import expected_shapes
from tests.checkpoints import lowest_cosine, made_up_weights

pytestmark = pytest.mark.slow

FIELDS = {"width": 4, "dropout": 0.0, "dtype": "float32"}


@pytest.mark.parametrize(
    ("name", "embedding_size", "count"),
    [
        # insightface's counts include the 512 scales of the last BatchNorm, which it freezes and we do not have.
        ("iresnet18", 512, 24_025_600 - 512),
        ("iresnet34", 512, 34_139_328 - 512),
        ("iresnet50", 512, 43_590_848 - 512),
        ("iresnet100", 512, 65_156_160 - 512),
        # torchvision's, with its 1,000 classes.
        ("resnet18", 1000, 11_689_512),
        ("resnet34", 1000, 21_797_672),
        ("resnet50", 1000, 25_557_032),
    ],
)
def test_parameter_counts(name, embedding_size, count):
    shapes = expected_shapes(FIELDS | {"name": name, "embedding_size": embedding_size}, (112, 112, 3))
    assert sum(math.prod(shape) for path, shape in shapes.items() if path.startswith("params")) == count


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ({"name": "resnet18", "embedding_size": 0}, 512),
        ({"name": "resnet50", "embedding_size": 0}, 2048),
        ({"name": "iresnet18", "embedding_size": 8}, 8),
        ({"name": "small_cnn", "embedding_size": 8, "adapter": True}, 8),
    ],
)
def test_bfloat16_keeps_weights_embeddings_and_cosines_in_float32(fields, size):
    backbone = build_backbone(ConfigDict(FIELDS | fields | {"dtype": "bfloat16"}))

    def run(grey):
        embeddings, variables = backbone.init_with_output(jax.random.key(0), grey, train=False)
        features = backbone.apply(variables, grey, method=lambda module, x: module.trunk(x, train=False))
        return features, embeddings, class_cosines(embeddings, jnp.ones((3, size), jnp.bfloat16)), variables

    features, embeddings, *rest = jax.eval_shape(run, jax.ShapeDtypeStruct((2, 33, 33, 1), jnp.float32))
    assert features.dtype == jnp.bfloat16
    assert embeddings.shape == (2, backbone.embedding_size) == (2, size)
    assert {leaf.dtype for leaf in jax.tree.leaves((embeddings, rest))} == {np.dtype("float32")}


def test_bfloat16_embeds_nearly_as_float32_does():
    weights, images = made_up_weights({"name": "small_cnn"}, Frame(16)), np.random.default_rng(0).random((4, 16, 16, 3))
    coarse = build_backbone(ConfigDict(weights.model | {"dtype": "bfloat16"}))
    rough = jax.jit(lambda variables: coarse.apply(variables, 2 * images - 1, train=False))(weights.variables)
    exact = jax.jit(weights.apply)(weights.variables, images)
    assert not np.array_equal(rough, exact)
    assert lowest_cosine(np.asarray(rough), np.asarray(exact)) > 0.999


@pytest.mark.parametrize("shape", [(2, 6, 8, 3), (2, 7, 5, 3)])
@pytest.mark.parametrize(("pool", "window", "padding"), [(max_pool, 2, 0), (overlapping_max_pool, 3, 1)])
def test_pools_and_their_gradients_are_flaxs(pool, window, padding, shape):
    x = np.random.default_rng(0).normal(-1, 1, shape).astype(np.float32)

    def with_gradient(function):
        return jax.jit(lambda x: (function(x), jax.grad(lambda x: jnp.sum(function(x) ** 2))(x)))(x)

    expected = with_gradient(lambda x: nn.max_pool(x, (window, window), (2, 2), [(padding, padding)] * 2))
    for ours, theirs in zip(with_gradient(pool), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)
