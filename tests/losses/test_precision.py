"""A CPU ignores the precision of a product, so these tests read the lowered programs, which a GPU would obey."""

import functools
import re

import jax
import jax.numpy as jnp
import pytest

from fairjax.config import faces, uowreg
from fairjax.losses import GaussianMMD, class_cosines, fair_margin_loss, favoritism, margin_coefficients
from fairjax.losses.margins import arcface_loss
from fairjax.losses.penalty_margins import cosface_loss, hard_negative_penalty
from fairjax.losses.quality_margins import adaface_loss, image_quality, magface_loss
from fairjax.methods.method import Outputs, build_method
from tests import tiny

BATCH, CLASSES = 8, 40
# These move values and round none.
EXACT = {"convert", "slice", "reshape", "transpose", "gather", "pad", "broadcast_in_dim", "constant"}


def narrow(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.bfloat16)


def integers(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.int32)


def faults(function, *arguments):
    """Returns the operations of the lowered program that compute in bfloat16, or multiply at a lower precision."""
    found = []
    with jax.default_matmul_precision("default"):  # The tests on a GPU raise it, which would hide every fault.
        program = jax.jit(function).lower(*arguments).as_text()
    for line in program.splitlines():
        for operation in re.findall(r"(?:stablehlo|chlo)\.(\w+)", line)[:1]:
            rounded = "bf16" in line and (operation not in EXACT or re.search(r"f32>\) -> .*bf16", line))
            loose = operation in ("dot_general", "convolution") and line.count("HIGHEST") != 2
            if rounded or loose:
                found.append(line.strip())
    return found


def test_the_check_finds_each_fault():
    assert faults(lambda x: x.astype(jnp.bfloat16), jnp.ones(2))
    assert faults(lambda x: x * x, narrow(2, 2))
    assert faults(lambda x: x @ x, jnp.ones((2, 2)))


VARIANTS = [
    *(f"labellessface_demo:smoke,{name}" for name in faces.METHODS),
    *(f"uowreg_cmnist:smoke,{name}" for name in [*uowreg.METHODS, "gaussian"]),
    "uowreg_engraving:smoke",
]


@pytest.mark.slow
@pytest.mark.parametrize("spec", VARIANTS)
def test_a_methods_loss_and_its_gradient_are_in_full_float32(spec):
    config = tiny.config_of(spec)
    method = build_method(config, CLASSES)
    projected = config.method.get("projector", (CLASSES,))[-1]
    floats = {"embeddings": narrow(BATCH, 16), "mixed": narrow(BATCH, 16), "centres": narrow(CLASSES, 16)}
    floats |= {"features": narrow(BATCH, 2, 16), "projections": narrow(BATCH, 2, projected)}
    floats |= {"thumbnails": narrow(BATCH, 2, 48), "sketches": narrow(BATCH, 16)}
    batch = {"label": integers(BATCH), "group": integers(BATCH, 1), "code": integers(BATCH, 4)}
    batch |= {"index": integers(BATCH)}
    layers = {"Dense_0": (16, 100), "Dense_1": (100, 1)}
    adversary = {name: {"kernel": jnp.ones(shape), "bias": jnp.ones(shape[1])} for name, shape in layers.items()}

    def forward(floats, batch, state):
        outputs = Outputs(floats | {"partners": batch["label"]}, {"centres": floats["centres"], "adversary": adversary})
        loss, *rest = method.loss(outputs, batch, state, jax.random.key(0))
        return loss, rest, method.validate(outputs, batch, state) if method.validate else {}

    state = jax.eval_shape(method.init_state)
    assert faults(forward, floats, batch, state) == []
    # The gradient of a bfloat16 input is summed in bfloat16. Backbones return float32, so that is what is checked.
    wide = jax.tree.map(lambda leaf: leaf.update(dtype=jnp.float32), floats)
    assert faults(jax.grad(lambda *inputs: forward(*inputs)[0]), wide, batch, state) == []


COSINES, LABELS, EACH = narrow(BATCH, CLASSES), integers(BATCH), narrow(BATCH)
CALLS = {
    "class_cosines": (class_cosines, narrow(BATCH, 4), narrow(CLASSES, 4)),
    "fair_margin_loss": (fair_margin_loss, COSINES, LABELS, narrow(CLASSES)),
    "favoritism": (favoritism, EACH, jnp.ones(BATCH, bool)),
    "margin_coefficients": (margin_coefficients, EACH),
    "arcface_loss": (lambda c, y, m: arcface_loss(c, y, scale=64.0, margin=m), COSINES, LABELS, EACH),
    "cosface_loss": (lambda c, y, m: cosface_loss(c, y, scale=64.0, margin=m), COSINES, LABELS, EACH),
    "hard_negative_penalty": (functools.partial(hard_negative_penalty, margin=0.35), COSINES, LABELS),
    "magface_loss": (functools.partial(magface_loss, scale=64.0), COSINES, LABELS, EACH),
    "adaface_loss": (functools.partial(adaface_loss, scale=64.0, margin=0.4), COSINES, LABELS, EACH),
    "image_quality": (lambda n: image_quality(n, {"mean": 20, "std": 9}, concentration=0.3, update_rate=0.1), EACH),
    "gaussian_kernel": (GaussianMMD(4).kernel, EACH),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_loss_called_with_bfloat16_computes_in_float32(name):
    assert faults(*CALLS[name]) == []
