import jax
import numpy as np
import pytest

from fairjax.config.uowreg import METHODS
from fairjax.methods.method import Peers, build_method
from tests import tiny

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("spec", "weight", "alpha", "discrepancy"),
    [
        ("uowreg_cmnist", 0.05, 0, "sphere_mmd"),
        ("uowreg_cmnist:as_printed", 0.05, 0.5, "sphere_mmd"),
        ("uowreg_cmnist:ow,as_printed", 0.05, 1, "sphere_mmd"),
        ("uowreg_engraving", 1 / 3, 0.25, "sphere_kl"),
        ("uowreg_engraving:as_printed", 0.05, 0.25, "sphere_kl"),
        ("uowreg_celeba:gaussian,big_nose", 0.05, 0.5, "gaussian_mmd"),
    ],
)
def test_the_authors_settings(spec, weight, alpha, discrepancy):
    method = tiny.config_of(spec).method
    assert (method.weight, method.alpha, method.discrepancy) == (weight, alpha, discrepancy)


@pytest.mark.parametrize("variant", METHODS)
def test_a_method_variant_changes_the_method_alone(variant):
    base, changed = (tiny.config_of(f"uowreg_celeba:cpu,{name}").to_dict() for name in ("", variant))
    changed["model"].pop("eraser", None)  # It is the identity throughout training.
    assert base | {"method": None} == changed | {"method": None}


@pytest.mark.parametrize("name", ["cmnist", "engraving", "celeba", "folder"])
@pytest.mark.parametrize("size", ["", "cpu"])
def test_each_recipe_builds_a_model_that_fits_its_images(name, size):
    config = tiny.config_of(f"uowreg_{name}:{size}")
    model, side = build_method(config, 2).model, config.data.image_size
    views = np.zeros((2, 2, side, side, 3), np.float32)
    outputs, variables = jax.eval_shape(
        lambda: model.init_with_output(jax.random.key(0), views, train=False, peers=Peers())
    )
    assert outputs.examples["projections"].shape == (2, 2, (config.model.embedding_size, *config.method.projector)[-1])
    if (name, size) == ("cmnist", ""):
        assert variables["params"]["backbone"]["neck"]["fc"]["kernel"].shape == (1600, 128)


@pytest.mark.parametrize(
    ("name", "metrics"),
    [
        ("cmnist", {"knn/target_accuracy", "knn/bias_accuracy", "knn_unzoomed/bias_accuracy"}),
        ("engraving", {"retrieval/map_given_code", "retrieval/map_across_codes"}),
    ],
)
def test_smoke_needs_no_data(name, metrics, tmp_path):
    assert metrics <= set(tiny.train(f"uowreg_{name}:smoke", tmp_path / "run")["intervals"])
