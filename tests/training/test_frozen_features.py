import shutil
import types

import jax
import numpy as np
import psutil
import pytest
import scipy.linalg
from ml_collections import ConfigDict

import fairjax
from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.methods.method import Outputs, build_method
from fairjax.models.nets.head import fit_whitening
from fairjax.models.nets.layers import Backbone
from fairjax.models.pretrained import fit_pretrained
from fairjax.models.sources import load_weights
from fairjax.outputs.folder import OutputFolder
from fairjax.training import frozen_features, run
from fairjax.training.devices import build_mesh
from fairjax.training.trainer import Trainer
from tests import tiny
from tests.checkpoints import made_up_weights, save_run, save_vit

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    root = tmp_path_factory.mktemp("frozen")
    save_vit(root / "vit", "dinov2")
    return {"data__path": tiny.write_faces(root / "faces"), "model__pretrained": root / "vit", "data__image_size": 16}


def test_the_whitening_is_the_inverse_root_of_the_shrunk_covariance_within_classes():
    random, classes = np.random.default_rng(0), np.array([7, 2, 7, 7, 4, 2])
    features = (random.normal(size=(6, 2, 3)) @ random.normal(size=(3, 3)) + classes[:, None, None]).astype("f4")
    groups = [features[classes == each].reshape(-1, 3) for each in (2, 4, 7)]
    within = sum(len(rows) * np.cov(rows.T, bias=True) for rows in groups)
    expected = np.linalg.inv(scipy.linalg.sqrtm(0.8 * within + 0.2 * np.trace(within) / 3 * np.eye(3)))
    expected = (features - features.mean(axis=(0, 1))) @ expected
    fitted = fit_whitening(features, classes, shrinkage=0.2)
    found = (features - fitted["mean"]) @ fitted["whitening"]
    np.testing.assert_allclose(found, expected / np.sqrt(np.mean(expected**2)), atol=1e-4)
    assert np.isfinite(fit_whitening(features[:, :1], np.arange(6), shrinkage=0.2)["whitening"]).all()


@pytest.mark.four_devices
def test_a_frozen_backbone_runs_once_stays_as_it_was_and_resumes(fields, tmp_path, monkeypatch):
    encoded, plain_init = [], frozen_features.FrozenFeatures.__init__

    def counting_init(self, *arguments, **options):
        plain_init(self, *arguments, **options)
        for owner in (self, self.inference):
            owner._encode = lambda *inputs, encode=owner._encode: encoded.append(len(inputs[-1])) or encode(*inputs)

    monkeypatch.setattr(frozen_features.FrozenFeatures, "__init__", counting_init)
    monkeypatch.setattr("fairjax.jobs.train.write_output", lambda *_, **__: None)  # So the run stays unfinished.
    more = {"data__validation": 0.2, "train__epochs": 3, "checkpoint__every_epochs": 1, "train__devices": 4}
    config = tiny.config_of("labellessface_folder:smoke,dinov2", **fields, **more, model__frozen_views=2)
    first = fairjax.train(config, tmp_path)
    assert encoded == [12] * 4 + [8]  # Two views of 24 images, and 6 to validate, which are padded for four devices.
    saved, pretrained = first.model.source.arrays, load_weights(str(fields["model__pretrained"])).arrays
    assert all(np.array_equal(saved[name], array) for name, array in pretrained.items())
    assert saved["params/head/correction/kernel"].any() and saved["batch_stats/head/mean"].any()
    assert first.state.step == 3

    unbroken = [(tmp_path / name).read_bytes() for name in ("model.safetensors", "metrics.jsonl")]
    shutil.rmtree(tmp_path / "checkpoints" / "3")
    fairjax.train(config, tmp_path)
    assert [(tmp_path / name).read_bytes() for name in ("model.safetensors", "metrics.jsonl")] == unbroken


def test_a_stored_row_is_the_backbones_output_for_that_example(fields, tmp_path):
    config = tiny.config_of("labellessface_folder:smoke,dinov2", **fields, model__head=False, data__jitter=0.0)
    ready = run.prepare(config, OutputFolder(tmp_path))
    mesh = build_mesh(devices=1, batch_size=16)
    trainer = Trainer(ready.settings, ready.method, ready.data, mesh, ready.pretrained, freezing=ready.freezing)
    state = trainer.begin(trainer.initial_state(), lambda batch: None)
    stored, fed = next(trainer.batches(range(5, 6))).arrays, ready.data.feed(5).arrays
    np.testing.assert_array_equal(stored["label"], fed["label"])
    plain, mirrored = (
        np.isclose(trainer.inference.embed(state.variables, images), stored["image"][:, 0], atol=1e-4).all(axis=1)
        for images in (fed["image"], fed["image"][:, :, ::-1])
    )
    assert (plain ^ mirrored).all() and plain.any() and mirrored.any()


def test_mixfairface_mixes_stored_features_before_the_head(fields, tmp_path):
    config = tiny.config_of("labellessface_folder:smoke,mixfairface,dinov2", **fields)
    config.model.update({"name": "tests.tiny:plain_backbone", "pretrained": "", "embedding_size": 6})
    ready = run.prepare(config, OutputFolder(tmp_path))
    trainer = Trainer(
        ready.settings, ready.method, ready.data, build_mesh(devices=1, batch_size=16), freezing=ready.freezing
    )
    rows = np.random.default_rng(0).normal(size=(16, 1, 6)).astype(np.float32)  # The trunk could not take these.
    state, logs = trainer.step(trainer.initial_state(), ready.data.feed(0).arrays | {"image": rows})
    assert logs["bias_difference"] > 0 and state.batch_stats["backbone"]["head"]["adapter"]["flat_bn"]["mean"].any()


def test_bad_settings_are_refused_before_the_run(fields, tmp_path, monkeypatch):
    def prepare(spec="labellessface_folder:smoke,dinov2", **more):
        run.prepare(tiny.config_of(spec, **fields, **more), OutputFolder(tmp_path))

    with pytest.raises(InputError, match=r"random embedding layer.*model.frozen=trunk"):
        prepare(model__embedding_size=8)
    with monkeypatch.context() as patch, pytest.raises(InputError, match="runs parts of its backbone itself"):
        patch.setattr(Backbone, "__call__", lambda self, x, train: self.neck(self.trunk(x, train=train), train=train))
        prepare()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: types.SimpleNamespace(available=100))
    with pytest.raises(InputError, match=r"GB of memory.*model.frozen_views"):
        prepare()


@pytest.mark.parametrize(("variant", "stages"), [("uowreg", 1), ("label_free", 0)])
def test_a_method_that_reads_the_pixels_is_not_fed_stored_features(variant, stages, tmp_path):
    config = tiny.config_of(f"uowreg_cmnist:smoke,{variant}", model__frozen="trunk")
    with pytest.raises(InputError, match="would keep random weights"):
        run.prepare(config, OutputFolder(tmp_path))
    frame = Frame(config.data.image_size)
    config.model.pretrained = str(save_run(tmp_path / "base", made_up_weights(config.model.to_dict(), frame)))
    assert run.prepare(config, OutputFolder(tmp_path)).freezing.stages == stages


@pytest.mark.parametrize(("field", "value"), [("model.input_channels", "bgr"), ("model.pooling", "mean")])
def test_a_field_that_would_go_unused_is_refused(field, value, tmp_path):
    with pytest.raises(InputError, match=field):
        run.prepare(tiny.config_of("uowreg_cmnist:smoke", **{field: value}), OutputFolder(tmp_path))


def test_what_does_not_carry_over_from_a_run_is_named(tmp_path):
    sizes = {"width": 12, "depth": 1, "heads": 2, "hidden": 8, "patch": 4, "grid": 4}
    weights = made_up_weights({"name": "vit", "architecture": sizes, "pooling": "mean", "eraser": True})
    save_run(tmp_path / "run", weights)
    model = weights.model | {"pretrained": str(tmp_path / "run"), "frozen": "all", "eraser": False}
    arrays, _, (doubt,) = fit_pretrained(ConfigDict(model), weights.frame)
    assert "params/neck/fc/kernel" in arrays
    assert "the bias that it hid is back" in doubt.text
    with pytest.raises(InputError, match=r"model\.pooling=mean"):
        fit_pretrained(ConfigDict(model | {"pooling": "class"}), weights.frame)


def test_uowreg_without_a_projector_takes_the_backbones_own_size():
    fields = {"model__name": "vit", "model__embedding_size": 0, "method__projector": "", "method__t": 4 / 384}
    method = build_method(tiny.config_of("uowreg_cmnist:smoke,ow", **fields), 0)
    outputs = Outputs({"projections": np.ones((4, 2, 384), np.float32)}, {})
    assert jax.eval_shape(method.loss, outputs, {}, {}, None)[0].shape == ()
