import flax.linen as nn
import jax
import numpy as np
import pytest
from flax import traverse_util
from ml_collections import ConfigDict

from fairjax.errors import InputError
from fairjax.models.nets.backbones import build_backbone, frozen_paths
from fairjax.models.nets.layers import Backbone, DenseNeck
from fairjax.training.optimizer import build_optimizer
from fairjax.training.settings import OptimizerSettings
from tests.checkpoints import made_up_weights


def model_of(name, frozen):
    return ConfigDict(
        {"name": name, "frozen": frozen, "embedding_size": 8, "width": 4, "dropout": 0.0, "dtype": "float32"}
    )


def layers_that_differ(first, second):
    first, second = (traverse_util.flatten_dict(tree) for tree in (first, second))
    return {path[1] for path in first if not np.array_equal(first[path], second[path])}


def test_frozen_layers_keep_their_statistics_use_them_and_pass_no_gradient():
    variables, images = (
        made_up_weights({"name": "small_cnn"}).variables,
        np.random.default_rng(0).random((4, 16, 16, 3)),
    )

    @jax.jit
    def run(params):
        def total(params):
            backbone = build_backbone(model_of("small_cnn", "bn1"))
            options = {"mutable": True, "capture_intermediates": lambda module, _: module.name == "conv2"}
            features, updated = backbone.apply(variables | {"params": params}, images, train=True, **options)
            return (features**3).sum(), (updated, backbone.apply(variables, images, train=False, **options)[1])

        return jax.grad(total, has_aux=True)(params)

    gradients, (trained, inferred) = run(variables["params"])
    assert layers_that_differ(trained["batch_stats"], variables["batch_stats"]) == {"bn2", "bn3", "features"}
    moved = layers_that_differ(gradients, jax.tree.map(np.zeros_like, gradients))
    assert moved == {"conv2", "bn2", "conv3", "bn3", "fc", "features"}
    after_frozen = (each["intermediates"]["trunk"]["conv2"]["__call__"][-1] for each in (trained, inferred))
    np.testing.assert_allclose(*after_frozen, atol=1e-6)


def test_a_stage_stands_for_its_blocks_and_a_wrong_name_lists_the_layers():
    paths = frozen_paths(model_of("resnet18", "layer1"), (32, 32, 3))
    assert [layer for _, layer in paths] == ["conv1", "bn1", "layer1_0", "layer1_1"]
    with pytest.raises(InputError, match=r"'conv9'.* trunk, all, .*: conv0, bn0, conv1, bn1, conv2, bn2, conv3, bn3"):
        frozen_paths(model_of("small_cnn", "conv9"), (16, 16, 3))


@pytest.mark.parametrize("name", ["sgd", "adamw"])
def test_frozen_weights_do_not_decay_and_the_backbone_has_its_own_rate(name):
    one = np.float32(1)
    params = {"backbone": {"trunk": {"a": one, "ab": one}, "neck": one, "head": one}, "centres": one}
    settings = OptimizerSettings(name=name, learning_rate=0.1, backbone_learning_rate=0.001, weight_decay=0.5)
    optimizer = build_optimizer(settings, lambda step: 0.1, [("trunk", "a")])
    updates, _ = optimizer.update(params, optimizer.init(params), params)
    expected = {"backbone": {"trunk": {"a": 0, "ab": -0.0015}, "neck": -0.0015, "head": -0.15}, "centres": -0.15}
    assert jax.tree.leaves(updates) == pytest.approx(jax.tree.leaves(expected), rel=1e-4)


class PositionedTrunk(nn.Module):
    @nn.compact
    def __call__(self, x, *, train):
        return nn.Dense(4, name="first")(x + self.param("positions", nn.initializers.ones, x.shape[1:]))


def positioned_backbone(model):
    return Backbone(PositionedTrunk(), DenseNeck(8), 8)


def test_a_parameter_outside_the_layers_is_refused_as_it_would_decay():
    with pytest.raises(InputError, match="parameters positions, which are in none of its layers"):
        frozen_paths(model_of(f"{__name__}:positioned_backbone", "first"), (4, 4, 3))
