import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from ml_collections import ConfigDict
from PIL import Image

import fairjax
from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.models.weights.saved import save_backbone
from tests.checkpoints import made_up_weights, save_run

IMAGES = np.random.default_rng(0).integers(0, 256, (35, 30, 24, 3), np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    weights = made_up_weights({"name": "small_cnn"}, Frame(16, crop=0.8))
    return fairjax.load_model(save_run(tmp_path_factory.mktemp("run"), weights))


def test_importing_fairjax_loads_no_framework():
    code = "import sys, fairjax; sys.exit(bool({'jax', 'numpy', 'onnxruntime'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_paths_pillow_images_and_arrays_agree_in_any_number(model, tmp_path):
    Image.fromarray(IMAGES[34]).save(path := tmp_path / "face.png")
    many = model.embed(IMAGES)
    assert (many.shape, many.dtype, model.embed([]).shape) == ((35, 8), np.float32, (0, 8))
    assert not np.allclose(many[0], many[34], atol=1e-3)
    with Image.open(path) as opened:
        for same in (path, str(path), [path], iter([path]), opened, [opened.convert("RGBA")], [IMAGES[34]]):
            np.testing.assert_allclose(model.embed(same), many[34:], atol=1e-5)


@pytest.mark.parametrize("images", [IMAGES / 255, IMAGES[0], IMAGES.transpose(0, 3, 1, 2)])
def test_arrays_that_would_be_misread_are_refused(model, images):
    with pytest.raises(InputError, match="uint8 arrays"):
        model.embed(images)


def test_a_missing_image_is_named(model, tmp_path):
    with pytest.raises(InputError, match=r"gone\.png"):
        model.embed([tmp_path / "gone.png"])


def test_a_file_cannot_choose_what_is_imported(tmp_path):
    save_run(tmp_path, made_up_weights({"name": (name := "tests.tiny:plain_backbone")}))
    for other in ("", "tests.tiny:other"):
        with pytest.raises(InputError, match=f"--backbone={name}"):
            fairjax.load_model(tmp_path, backbone=other)
    assert fairjax.load_model(tmp_path, backbone=name).embed(IMAGES[:1]).shape == (1, 8)


@pytest.mark.parametrize(("text", "message"), [('{"format": 2}', "Upgrade"), ('{"format": 1}', "damaged")])
def test_a_newer_or_damaged_description_is_refused(tmp_path, text, message):
    safetensors.numpy.save_file({"a": np.ones(1)}, tmp_path / "model.safetensors", {"fairjax": text})
    with pytest.raises(InputError, match=message):
        fairjax.load_model(tmp_path)


def test_a_model_without_a_backbone_is_not_saved(tmp_path):
    with pytest.raises(InputError, match=r"no submodule named `backbone`.*encoder"):
        save_backbone(tmp_path / "m", {"params": {"encoder": {"kernel": np.ones(2)}}}, ConfigDict(), None)
    assert not list(tmp_path.iterdir())


def test_a_flipped_bit_in_the_weights_or_their_description_is_noticed(tmp_path):
    save_run(tmp_path, made_up_weights({"name": "small_cnn"}))
    whole = (tmp_path / "model.safetensors").read_bytes()
    for position in (len(whole) - 4, whole.index(b"[0.5]") + 3):
        damaged = bytearray(whole)
        damaged[position] ^= 1
        (tmp_path / "model.safetensors").write_bytes(damaged)
        with pytest.raises(InputError, match="checksum"):
            fairjax.load_model(tmp_path)
