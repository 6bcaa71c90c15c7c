import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from fairjax.main import main
from fairjax.outputs.folder import OutputFolder
from tests import tiny

pytestmark = pytest.mark.slow

SPEC = "labellessface_folder:smoke"
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    root = tiny.write_faces(tmp_path_factory.mktemp("faces"), people=16, images=6)
    for person in range(16):  # Whoever is held out, both sides get an unreadable image.
        if person < 3 or person == 10:
            (root / f"person_{person}" / "broken.jpg").write_bytes(b"not an image")
    rows = "".join(f"person_{person},{'ab'[person % 2]}\n" for person in range(16))
    (root / "groups.csv").write_text(f"identity,group\n{rows}")
    return root


def fields_of(faces):
    return {"data__path": faces, "data__groups": faces / "groups.csv", "data__heldout": 0.5}


@pytest.fixture(scope="module")
def run(faces, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    tiny.train(SPEC, workdir, **fields_of(faces))
    return workdir


def test_a_folder_gives_a_model_its_errors_and_a_report(run):
    results = json.loads((run / "results.json").read_text())
    names = ("eer", "auc", "eer/a", "eer/b", "eer_std", "eer_gini", "eer_ser")
    assert {f"heldout/{name}" for name in names} <= set(results["metrics"])
    assert results["metrics"]["heldout/eer"] < 0.3
    assert results["counts"].items() >= {"classes": 8, "unreadable_images": 4, "heldout/genuine_pairs": 8 * 15}.items()
    assert any("4 images cannot be read" in warning for warning in results["warnings"])
    assert "broken.jpg" not in json.dumps(results)
    assert {"report.html", "model.safetensors", "checkpoints", "tensorboard"} <= {path.name for path in run.iterdir()}
    assert json.loads((run / "config.json").read_text())["versions"]["jax"] == jax.__version__
    last = tiny.log_of(run)[-1]
    assert last["epoch"] == 2 and sum(last["margin/histogram"]["counts"]) == 8 and last["validation/loss"] > 0


def test_another_config_is_refused(run, faces, capsys):
    assert main(tiny.flags(SPEC, run, **fields_of(faces), method__gamma=5)) == 2
    assert "method.gamma was 10.0 and is now 5.0" in capsys.readouterr().err


def test_data_may_move_but_not_change(run, faces, tmp_path, capsys):
    moved = shutil.copytree(faces, tmp_path / "moved")
    flags = tiny.flags(SPEC, run, **fields_of(moved), checkpoint__keep=5, train__parallel="pmap")
    assert main(flags) == 0
    image = moved / "person_4" / "0.png"
    image.write_bytes(image.read_bytes()[:-1] + b"x")
    assert main(flags) == 2
    assert "data has changed" in capsys.readouterr().err


def test_a_folder_with_other_content_is_not_touched(faces, tmp_path, capsys):
    (tmp_path / "thesis.tex").write_text("mine")
    assert main(tiny.flags(SPEC, tmp_path, data__path=faces)) == 2
    assert "holds thesis.tex but no run" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


@pytest.mark.parametrize(
    ("spec", "fields", "message"),
    [
        (SPEC, {"data__path": "/no/such/folder"}, "/no/such/folder, which does not exist"),
        (SPEC, {"data__path": "~no_such_user/faces"}, "Did you mean ~/name"),
        (SPEC, {"data__path": ""}, "data.path is not set"),
        (SPEC, {"data__groups": "nowhere.csv"}, "nowhere.csv"),
        (SPEC, {"method__gama": 1}, "Did you mean 'method.gamma'"),
        (SPEC + ",arcfase", {}, "Did you mean 'arcface'"),
        (SPEC + ",cpu", {}, "each set the size"),
        ("labelless_folder", {}, "Did you mean 'labellessface_folder'"),
        (SPEC, {"train__epochs": "ten"}, "train.epochs must be a whole number"),
        (SPEC, {"train__epochs": 0}, "train.epochs is 0"),
        (SPEC, {"method__harmony": 1.5}, "method.harmony is 1.5"),
        (SPEC, {"optimizer__learning_rate": "nan"}, "optimizer.learning_rate is nan"),
        (SPEC, {"train__parallel": "ddp"}, "jit, pmap"),
        (SPEC, {"model__name": "vgg"}, "model.name cannot be 'vgg'"),
        (SPEC, {"method__name": "no_such.module:build"}, "cannot be imported"),
        pytest.param(
            SPEC,
            {"train__devices": 4, "train__batch_size": 18},
            "4 devices do not divide",
            marks=pytest.mark.four_devices,
        ),
        pytest.param(
            SPEC,
            {"train__devices": 4, "train__batch_size": 4, "train__parallel": "pmap"},
            "two images a device",
            marks=pytest.mark.four_devices,
        ),
        (SPEC, {"train__devices": 64}, "but JAX finds"),
        (SPEC, {"data__validation": 0}, "measures the validation split"),
        (SPEC, {"data__validation": 0, "method__confidence": "running"}, "Early stopping needs validation"),
        (SPEC, {"data__min_images": 50}, "Training needs two people"),
        (SPEC, {"data__max_unreadable": 0, "data__heldout": 0.5}, "broken.jpg"),
    ],
)
def test_bad_input_ends_with_status_2_before_anything_compiles(faces, tmp_path, capsys, spec, fields, message):
    compiled = []

    def listener(event, duration, **details):
        if "compile" in event:
            compiled.append(event)

    jax.monitoring.register_event_duration_secs_listener(listener)
    status = main(tiny.flags(spec, tmp_path / "run", **{"data__path": faces} | fields))
    jax.monitoring.unregister_event_duration_listener(listener)
    assert status == 2 and message in capsys.readouterr().err
    assert not compiled and not (tmp_path / "run").exists()


@pytest.mark.parametrize("monitor", ["validation/los", "loss"])
def test_an_unknown_monitor_is_refused_before_training(faces, tmp_path, capsys, monitor):
    assert main(tiny.flags(SPEC, tmp_path / "run", data__path=faces, train__monitor=monitor)) == 2
    assert "Choose from: validation/accuracy, validation/loss." in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_run_and_eval_count_unreadable_test_images_alike(run, faces, tmp_path):
    trained = OutputFolder(run).trained_people()
    held = shutil.copytree(faces, tmp_path / "held", ignore=lambda *_: trained)
    assert main(["eval", str(run), f"--data={held}", f"--out={tmp_path / 'out'}", "--max-unreadable=0.1"]) == 0
    own, again = (json.loads((folder / "results.json").read_text())["metrics"] for folder in (run, tmp_path / "out"))
    assert own["heldout/fta"] == again["fta"] > 0
    assert own["heldout/frr"] == pytest.approx(again["frr"])
    assert own["heldout/frr"] > own["heldout/fnmr"]


def test_no_gate_passes_on_the_people_whom_a_run_trained_on_wherever_they_lie(run, faces, tmp_path):
    trained = OutputFolder(run).trained_people()
    assert (run / "people.json").stat().st_mode & 0o077 == 0
    for name, ignored, count in (("strangers", trained, 0), ("one known", trained[1:], 1)):
        data = shutil.copytree(faces, tmp_path / name, ignore=shutil.ignore_patterns("broken.jpg", *ignored))
        assert main(["embed", str(run), f"--data={data}", f"--out={data}.npz"]) == 0
        assert main(["audit", f"{data}.npz", f"--out={data} audit", "--fmr=0.05"]) == 0
        doubts = json.loads(Path(f"{data} audit/results.json").read_text())["doubts"]
        assert [doubt["stops_pass"] for doubt in doubts if "occur in training" in doubt["text"]] == [True] * count


@pytest.mark.cpu_only
def test_the_launch_script_trains_on_four_devices(tmp_path):
    workdir = tmp_path / "a run"
    command = [ROOT / "launch" / "four_gpus.sh", "labellessface_demo:smoke", workdir, "--config.train.parallel", "pmap"]
    done = subprocess.run(command, env=os.environ | {"PYTHON": sys.executable}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "images/s" in done.stderr
    assert "4 × cpu, pmap" in (workdir / "report.html").read_text()


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    for name in ("py.typed", "report/display.html"):
        assert (tmp_path / "site/fairjax" / name).exists()
    program = "import sys, fairjax.main as m; print(m.__file__); sys.exit(m.main())"
    command = [sys.executable, "-c", program, *tiny.flags("labellessface_demo:smoke", "run")]
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(tmp_path / "site")) and (tmp_path / "run" / "report.html").exists()
