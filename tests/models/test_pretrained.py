import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.models.pretrained import fit_pretrained
from fairjax.outputs.folder import OutputFolder
from fairjax.training.run import prepare
from tests.checkpoints import as_adaface, iresnet18, made_up_weights, prefixed, resnet18, save_like_torch, save_run
from tests.tiny import config_of


def model_of(**fields):
    return config_of("labellessface_demo:smoke", **{f"model__{name}": value for name, value in fields.items()}).model


def test_a_hugging_face_resnet_gives_its_trunk_and_scaling_to_grey_images(tmp_path, monkeypatch):
    safetensors.numpy.save_file(resnet18(), tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file: {"a/b.c": tmp_path / file}[name])
    arrays, inherited, _ = fit_pretrained(model_of(name="resnet18", pretrained="a/b.c"), Frame(32, channels=1))
    assert not any("neck" in name for name in arrays)
    expected = resnet18()["conv1.weight"].sum(axis=1).transpose(1, 2, 0)
    np.testing.assert_allclose(arrays["params/trunk/conv1/kernel"][:, :, 0], expected, atol=1e-6)
    assert inherited["mean"] == pytest.approx((0.449,))
    arrays, _, _ = fit_pretrained(config_of("uowreg_engraving", model__pretrained="a/b.c").model, Frame(32, channels=1))
    np.testing.assert_allclose(arrays["params/trunk/conv1/kernel"][:, :, 0], expected / 3, atol=1e-6)
    with pytest.raises(InputError, match="Hugging Face did not deliver"):
        fit_pretrained(model_of(name="resnet18", pretrained="a/other"), Frame(32))


def test_an_imported_iresnet_brings_its_own_architecture(tmp_path):
    path = save_like_torch(tmp_path / "a.ckpt", {"state_dict": prefixed("model.", as_adaface(iresnet18())[1])})
    fields = {"model__name": "iresnet18", "model__embedding_size": 24, "data__image_size": 32}
    config = config_of("labellessface_demo:smoke", model__pretrained=path, **fields)
    run = prepare(config, OutputFolder(tmp_path / "run"))
    assert run.model.subsampling_shortcut
    assert "params/neck/fc/kernel" in run.pretrained


def test_a_neck_that_does_not_fit_starts_afresh_with_a_doubt(tmp_path):
    save_run(tmp_path, made_up_weights({"name": "small_cnn"}))
    arrays, _, (doubt,) = fit_pretrained(model_of(pretrained=tmp_path), Frame(16))
    assert {name.split("/")[1] for name in arrays} == {"trunk"}
    assert "model.embedding_size=8" in doubt.text


@pytest.mark.parametrize(
    ("fields", "message"), [({"name": "resnet18"}, "Set model.name=small_cnn"), ({"width": 8}, "does not fit")]
)
def test_a_trunk_that_does_not_fit_is_refused(tmp_path, fields, message):
    save_run(tmp_path, made_up_weights({"name": "small_cnn"}))
    with pytest.raises(InputError, match=message):
        fit_pretrained(model_of(pretrained=tmp_path, **fields), Frame(16))
