"""What inference asks of a device, read from the lowered program, and how much work it does."""

import re

import jax
import numpy as np
import pytest

from fairjax.data.images import Frame, Preprocessing
from fairjax.methods.method import Peers, build_method
from fairjax.training.devices import build_mesh
from fairjax.training.inference import Inference
from fairjax.training.layout import Layout
from tests.checkpoints import made_up_weights
from tests.tiny import config_of

FRAME = Frame(16)
IMAGES = np.random.default_rng(0).integers(0, 256, (256, *FRAME.shape), np.uint8)


def check_exact(lowered):
    text = lowered.as_text()
    products = re.findall(r"stablehlo\.(?:convolution|dot_general).*", text)
    assert len(products) >= 3 and all(line.count("HIGHEST") == 2 for line in products)
    assert "bf16" not in text


def method_of(**fields):
    return build_method(config_of("labellessface_demo:smoke", **fields), 7)


def initial_variables(method):
    return method.model.init(jax.random.key(0), np.zeros((2, 1, *FRAME.shape), np.float32), train=False, peers=Peers())


@pytest.mark.parametrize("name", ["small_cnn", "iresnet18"])
def test_a_saved_bfloat16_model_embeds_in_float32_at_the_highest_precision(name):
    weights = made_up_weights({"name": name, "dtype": "bfloat16"}, FRAME)
    check_exact(jax.jit(weights.apply).trace(weights.variables, IMAGES / 255).lower(lowering_platforms=("cuda",)))


def test_a_bfloat16_run_evaluates_in_float32_at_the_highest_precision():
    method, layout = method_of(model__dtype="bfloat16"), Layout(build_mesh(devices=1, batch_size=8))
    exact = method_of(model__dtype="float32").model
    inference = Inference(method, Preprocessing(FRAME), layout=layout, batch_size=8, float32_model=exact)
    check_exact(inference._embed.lower(jax.eval_shape(lambda: initial_variables(method)), IMAGES))


@pytest.mark.slow
@pytest.mark.four_devices
@pytest.mark.parametrize(
    ("count", "batch_size", "expected"), [(256, 2048, [256]), (5, 2048, [8]), (256, 192, [128, 128]), (9, 8, [8, 8])]
)
def test_embedding_pads_only_to_what_the_devices_can_share(count, batch_size, expected):
    method = method_of(model__name="tests.tiny:plain_backbone")
    layout = Layout(build_mesh(devices=4, batch_size=8), method.per_class, 7)
    variables = initial_variables(method)
    inference, sizes = Inference(method, Preprocessing(FRAME), layout=layout, batch_size=batch_size), []
    compiled = inference._embed

    def counted(variables, images):
        sizes.append(len(images))
        return compiled(variables, images)

    inference._embed = counted
    found = inference.embed(layout.scatter(variables), IMAGES[:count])
    wanted = method.model.apply(variables, IMAGES[:count] / 127.5 - 1, method="embed")
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert sizes == expected
