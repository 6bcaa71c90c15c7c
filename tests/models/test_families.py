"""Other projects' checkpoints, against NumPy networks. Nothing here needs PyTorch."""

import argparse
import re
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy

import fairjax
from fairjax.errors import InputError
from fairjax.models.sources import find_model_file
from fairjax.models.weights.families import import_weights
from fairjax.models.weights.state_dicts import read_tensors
from tests import checkpoints
from tests.checkpoints import as_adaface, iresnet18, prefixed, run_iresnet18, save_like_torch

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
RGB = IMAGES.transpose(0, 3, 1, 2).astype(np.float32)
BGR = RGB[:, ::-1]


def assert_embeds(path, expected, **options):
    np.testing.assert_allclose(fairjax.load_model(path, **options).embed(IMAGES), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_insightface(tmp_path):
    safetensors.numpy.save_file(iresnet18(), tmp_path / "r18.safetensors")
    assert_embeds(tmp_path, run_iresnet18(iresnet18(), RGB / 127.5 - 1))


@pytest.mark.slow
def test_magface(tmp_path):
    state = iresnet18() | {"features.weight": np.linspace(-1, 2, 24, dtype=np.float32)}
    head = {"fc.weight": np.ones((24, 5), np.float32)}
    content = {"epoch": 25, "state_dict": prefixed("features.module.", state) | head, "optimizer": {"state": {0: head}}}
    assert_embeds(save_like_torch(tmp_path / "magface.pth", content), run_iresnet18(state, BGR / 255, epsilon=2e-5))


@pytest.mark.slow
def test_adaface(tmp_path):
    state, renamed = as_adaface(iresnet18())
    head = {"head.kernel": np.ones((24, 5), np.float32)}
    content = {"state_dict": prefixed("model.", renamed) | head, "hyper_parameters": argparse.Namespace(arch="ir_18")}
    assert_embeds(save_like_torch(tmp_path / "adaface.ckpt", content), run_iresnet18(state, BGR / 127.5 - 1))


@pytest.mark.parametrize("prefix", ["net.", "model.net."])
def test_cvlface_takes_rgb_although_its_layers_are_adafaces(prefix):
    renamed, stem = as_adaface(iresnet18())[1], "params/trunk/conv1/kernel"
    weights = import_weights("file", prefixed(prefix, renamed))
    assert (weights.family, str(weights.feeding)) == ("cvlface", "RGB as (v − 127.5) / 127.5")
    np.testing.assert_array_equal(weights.arrays[stem], iresnet18()["conv1.weight"].transpose(2, 3, 1, 0))
    with pytest.raises(InputError, match="all take RGB"):
        import_weights("file", prefixed(prefix, renamed), "adaface")
    assert import_weights("file", prefixed(prefix, renamed), "adaface", {"channels": "bgr"}).channels == "bgr"


@pytest.mark.slow
def test_a_checkpoint_is_fed_as_the_user_says(tmp_path):
    safetensors.numpy.save_file(iresnet18(), tmp_path / "r18.safetensors")
    mean, std = np.array([90, 100, 130], np.float32), np.array([50, 60, 70], np.float32)
    expected = run_iresnet18(iresnet18(), (BGR - mean[:, None, None]) / std[:, None, None])
    assert_embeds(tmp_path, expected, mean=mean, std=std, channels="bgr")


def test_names_that_do_not_tell_the_channel_order_are_not_guessed():
    bare, stem = as_adaface(iresnet18())[1], "params/trunk/conv1/kernel"
    for tensors in (bare, iresnet18() | {"features.weight": np.full(24, 2.0)}):
        with pytest.raises(InputError, match="--family"):
            import_weights("file", tensors)
    rgb, bgr = (import_weights("file", bare, family).arrays[stem] for family in ("tface", "adaface"))
    np.testing.assert_array_equal(rgb, bgr[:, :, ::-1])


def as_children(state, fc="9"):
    numbers = {"conv1": "0", "bn1": "1", "layer1": "4", "layer2": "5", "layer3": "6", "layer4": "7", "fc": fc}
    return {re.sub(r"^\w+", lambda match: numbers[match[0]], name): array for name, array in state.items()}


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["", "backbone.", "module.0."])
def test_a_resnet_inside_a_sequential_is_the_same_resnet(prefix):
    trunk = {name: array for name, array in checkpoints.resnet18().items() if name != "fc.weight"}
    projector = {"projection_head.layers.0.weight": np.ones((128, 512), np.float32)} if prefix else {}
    found = import_weights("file", prefixed(prefix, as_children(trunk)) | projector)
    np.testing.assert_equal(found.arrays, import_weights("file", checkpoints.resnet18()).arrays)


@pytest.mark.slow
@pytest.mark.parametrize("rename", [dict, as_children], ids=["named", "in a sequential"])
def test_a_resnet_s_own_dense_layer_is_not_dropped_unasked(rename):
    dense = np.random.default_rng(0).normal(size=(128, 513)).astype(np.float32) / 20
    state = checkpoints.resnet18() | {"fc.weight": dense[:, 1:], "fc.bias": dense[:, 0]}
    with pytest.raises(InputError, match=r"maps 512 features to 128.*--family"):
        import_weights("file", rename(state))
    assert import_weights("file", rename(state), "imagenet").backbone.embedding_size == 512
    weights = import_weights("file", rename(state), "resnet")
    scaled = (IMAGES / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    expected = checkpoints.run_resnet18(state, scaled.transpose(0, 3, 1, 2)) @ dense[:, 1:].T + dense[:, 0]
    np.testing.assert_allclose(jax.jit(weights.apply)(weights.variables, IMAGES / 255), expected, atol=1e-3)
    with pytest.raises(InputError, match="ends in one dense layer"):
        import_weights("file", rename(state) | {"head.weight": dense}, "resnet")


def test_resnet_under_torchvisions_names_and_those_of_transformers():
    state = checkpoints.resnet18()
    weights = import_weights("file", state)
    scaled = (IMAGES[:, :31] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    expected = checkpoints.run_resnet18(state, scaled.transpose(0, 3, 1, 2).astype(np.float32))
    np.testing.assert_allclose(jax.jit(weights.apply)(weights.variables, IMAGES[:, :31] / 255), expected, atol=1e-4)

    def rename(name):
        name = re.sub(
            r"^conv1", "embedder.embedder.convolution", re.sub("^bn1", "embedder.embedder.normalization", name)
        )
        for number in range(4):
            name = name.replace(f"layer{number + 1}", f"encoder.stages.{number}.layers")
            name = name.replace(f"conv{number + 1}", f"layer.{number}.convolution")
            name = name.replace(f"bn{number + 1}", f"layer.{number}.normalization")
        return name.replace("downsample.0", "shortcut.convolution").replace("downsample.1", "shortcut.normalization")

    other = import_weights("file", {f"resnet.{rename(name)}": array for name, array in state.items()})
    assert all(np.array_equal(array, other.arrays[name]) for name, array in weights.arrays.items())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"weight": state["fc.weight"]}, "no IResNet or ResNet.*EdgeFace.*torch.onnx.export"),
        (lambda state: prefixed("ema.", state) | prefixed("live.", state), "several networks"),
        (lambda state: {name: state[name] for name in state if "layer2.1" not in name}, r"blocks \(2, 1, 2, 2\)"),
        (lambda state: {name: state[name] for name in state if "layer2.1.bn3" not in name}, "layer2_1/bn3.* missing"),
        (lambda state: state | {"layer1.0.se.weight": np.ones(4)}, "left over"),
        (lambda state: state | {"bn2.bias": np.ones(4)}, r"shape \(4,\) instead of \(512,\)"),
        (lambda state: state | {"fc.bias": np.full(24, np.nan)}, "NaN"),
    ],
)
def test_weights_that_do_not_fill_a_backbone_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        import_weights("file", change(iresnet18()))


def test_a_checkpoint_calls_nothing_that_it_names(tmp_path):
    class Callback:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "copied"))

    path = save_like_torch(tmp_path / "model.pt", {"callback": Callback(), "weight": np.arange(6).reshape(2, 3)})
    assert read_tensors(path)[0]["weight"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert not (tmp_path / "copied").exists()


@pytest.mark.parametrize("save", [save_like_torch, lambda path, tensors: safetensors.numpy.save_file(tensors, path)])
def test_a_file_cut_short_is_named(tmp_path, save):
    save(path := tmp_path / "model.bin", {"weight": np.ones(100, np.float32)})
    whole = path.read_bytes()
    for length in (0, 5, 40, len(whole) - 30):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"model\.bin is (damaged|neither)"):
            read_tensors(path)


def test_a_git_lfs_pointer_is_recognised(tmp_path):
    (path := tmp_path / "model.pt").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(InputError, match="git lfs pull"):
        read_tensors(path)


@pytest.mark.parametrize(
    ("files", "message"), [([], "no model"), (["a.pt", "b.onnx"], "several"), (["metrics.jsonl"], "not finished")]
)
def test_a_folder_must_hold_one_model(tmp_path, files, message):
    for name in files:
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        find_model_file(str(tmp_path))
