"""`load_config`, `train` and `open_run`, as a notebook uses them."""

import dataclasses
import shutil

import flax.linen as nn
import jax
import numpy as np
import pytest

import fairjax
from fairjax.doubts import Doubt
from fairjax.jobs.train import check_run
from fairjax.methods import Outputs, arcface
from fairjax.registry import code_digest
from fairjax.training import run as stages
from fairjax.training.inference import Inference
from tests import tiny

pytestmark = pytest.mark.slow

SPEC = "labellessface_demo:smoke"
FIELDS = {"train.devices": 1, "method.confidence": "validation", "model.name": "tests.tiny:plain_backbone"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    config = fairjax.load_config(SPEC, FIELDS)
    config.train.epochs = 3
    passes, scan, evaluate = [], Inference.scan, stages.evaluate

    def doubting(*arguments):
        results = evaluate(*arguments)
        results.doubts.append(Doubt("A doubt.", stops_pass=True))
        return results

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stages, "evaluate", doubting)
        patch.setattr(Inference, "scan", lambda *arguments: passes.append(1) or scan(*arguments))
        return fairjax.train(config, tmp_path_factory.mktemp("run")), len(passes)


def test_one_pass_an_epoch_serves_validation_and_the_margins(trained):
    run, passes = trained
    assert passes == 3
    assert {"validation/loss", "confidence/mean"} <= run.history[-1].keys()


def test_a_doubt_of_the_evaluation_is_kept_with_the_results(trained):
    assert "heldout: A doubt." in trained[0].results.warnings


def test_a_finished_run_opens_with_what_it_logged(trained):
    run = fairjax.open_run(str(trained[0].folder))
    last = run.history[-1]
    assert (last["epoch"], last["step"]) == (3, run.state.step)
    assert run.state.method["coefficients"].std() == pytest.approx(last["margin/std"])
    assert run.results.metrics == tiny.outcome(run.folder.path)[0]
    assert trained[0].model.embed(np.zeros((2, 16, 16, 3), np.uint8)).shape == (2, 16)
    with pytest.raises(fairjax.InputError, match="never imports code"):
        run.model.embed([])


def test_a_run_shows_its_results_and_is_compared(trained):
    run = trained[0]
    assert len(repr(run).splitlines()) <= 7
    assert "heldout/eer" in run._repr_html_()
    assert run.figures()
    compared = fairjax.compare({"run": run, "same": run.results}, metrics=["eer"])
    assert compared.findings == ["On these data, same has exactly the figures of run."]


def test_the_command_finds_the_run_that_python_made(trained, capsys):
    fields = {name.replace(".", "__"): value for name, value in FIELDS.items()}
    tiny.train(SPEC, trained[0].folder.path, **fields, train__epochs=3)
    assert "it is finished" in capsys.readouterr().err


def test_only_a_finished_run_opens(trained, tmp_path):
    with pytest.raises(fairjax.InputError, match="holds no run"):
        fairjax.open_run(tmp_path)
    shutil.copy(trained[0].folder.config, tmp_path)
    with pytest.raises(fairjax.InputError, match="is not finished"):
        fairjax.open_run(tmp_path)


def test_a_value_set_after_loading_is_checked(tmp_path):
    config = fairjax.load_config(SPEC)
    config.train.epochs = 0
    with pytest.raises(fairjax.InputError, match=r"train\.epochs is 0"):
        fairjax.train(config, tmp_path / "run")


def test_overrides_are_python_values_or_text(tmp_path):
    fields = {"data.path": tmp_path, "data.test_path": [tmp_path / "a,b"], "method.gamma": 5, "seed": np.int64(2)}
    config = fairjax.load_config("labellessface_folder", fields)
    assert (config.data.path, config.data.test_path) == (str(tmp_path), (f"{tmp_path}/a,b",))
    assert repr((config.method.gamma, config.seed)) == "(5.0, 2)"


@pytest.mark.parametrize(("field", "value"), [("train.epochs", 2.5), ("train.epochs", True), ("data.path", 3)])
def test_an_override_of_another_type_is_refused(field, value):
    with pytest.raises(fairjax.InputError, match=f"{field} must be"):
        fairjax.load_config(SPEC, {field: value})


class Nameless(nn.Module):
    @nn.compact
    def __call__(self, views, *, train, peers):
        return Outputs({"embeddings": nn.Dense(4)(views.reshape(len(views), -1))}, {"centres": jax.numpy.ones((16, 4))})


def without_backbone(config, num_classes):
    return dataclasses.replace(arcface.build(config, num_classes), model=Nameless())


def test_a_model_that_could_not_be_saved_is_refused_before_training(tmp_path):
    config = fairjax.load_config(SPEC, {"method.name": f"{__name__}:without_backbone"})
    with pytest.raises(fairjax.InputError, match="no submodule named `backbone`"):
        fairjax.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_early_stopping_blames_a_method_that_cannot_validate(tmp_path):
    with pytest.raises(fairjax.InputError, match="this method has no `validate`"):
        fairjax.train(fairjax.load_config("uowreg_cmnist:smoke", {"train.patience": 2}), tmp_path)


def test_a_run_is_not_reused_after_the_users_method_has_changed(tmp_path, monkeypatch):
    source = "from fairjax.methods import arcface\nbuild = lambda config, classes: arcface.build(config, classes)\n"
    (module := tmp_path / "edited_method.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    config = fairjax.load_config(SPEC, FIELDS | {"method.name": "edited_method:build", "train.epochs": 1})
    folder = fairjax.train(config, tmp_path / "run").folder
    module.write_text(f"# A comment changes nothing.\n{source}")
    check_run(config, folder)
    module.write_text(source.replace("classes)\n", "classes + 1)\n"))
    with pytest.raises(fairjax.InputError, match="code"):
        fairjax.train(config, folder.path)


def test_the_digest_follows_a_function_that_its_package_only_passes_on(tmp_path, monkeypatch):
    (package := tmp_path / "passed_on").mkdir()
    (package / "__init__.py").write_text("from .method import build\n")
    (package / "method.py").write_text("def build():\n    return 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    before = code_digest("passed_on:build")
    (package / "method.py").write_text("def build():\n    return 1.5\n")
    assert code_digest("passed_on:build") != before
