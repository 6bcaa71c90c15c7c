import json
import os
import re
import select
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from fairjax.comparison.grid import expand_grid
from fairjax.errors import InputError
from fairjax.main import main

# Stands in for the interpreter, so that these tests cost no training.
TRAINER = """#!{python} -S
import json, os, pathlib, signal, sys, time
flags = dict(word[2:].split("=", 1) for word in sys.argv[3:])
folder, gamma = pathlib.Path(flags["workdir"]), flags["config.method.gamma"]
print(folder.name, file=open("calls", "a"), flush=True)
if gamma == os.environ.get("CRASH"):
    os.kill(os.getpid(), signal.SIGKILL)
if gamma == os.environ.get("STOP"):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(pathlib.Path("saved").touch()))
    os.kill(os.getppid(), signal.SIGTERM)
    time.sleep(60)
if gamma == os.environ.get("ORPHAN"):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("saved", flush=True, file=open("pipe", "w"))))
    print("running", flush=True, file=open("pipe", "w"))
    time.sleep(60)
folder.mkdir(parents=True)
(folder / "config.json").write_text(json.loads(os.environ["CONFIGS"])[folder.name])
metrics = dict(eer=float(gamma) + int(flags["config.seed"]))
(folder / "results.json").write_text(json.dumps(dict(format=1, metrics=metrics)))
"""
PYTHON = sys.executable
SPEC = "labellessface_demo:smoke"
SWEEP = ["sweep", f"--config={SPEC}", "--workdir=grid", "--over=method.gamma=1,5", "--seeds=2"]


@pytest.fixture
def calls(tmp_path, monkeypatch):
    (tmp_path / "trainer").write_text(TRAINER.format(python=os.path.realpath(sys.executable)))
    (tmp_path / "trainer").chmod(0o755)
    cells = expand_grid(SPEC, {}, ["method.gamma=1,5"], 2)
    configs = {cell.name: json.dumps({"format": 1, "config": cell.config.to_dict()}) for cell in cells}
    monkeypatch.setenv("CONFIGS", json.dumps(configs))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "trainer"))
    monkeypatch.chdir(tmp_path)
    return lambda: (tmp_path / "calls").read_text().split()


def test_a_failed_run_is_survived_and_alone_tried_again(calls, tmp_path, monkeypatch):
    monkeypatch.setenv("CRASH", "1")
    assert main(SWEEP) == 1
    assert "method.gamma=1,seed=0 failed" in (tmp_path / "grid/report.html").read_text()
    monkeypatch.delenv("CRASH")
    assert main(SWEEP) == 0
    assert calls()[4:] == ["method.gamma=1,seed=0", "method.gamma=1,seed=1"]
    assert json.loads((tmp_path / "grid/results.json").read_text())["metrics"] == {
        "gamma=1/eer": 1.5,
        "gamma=5/eer": 5.5,
    }
    assert main([*SWEEP, "--config.train.epochs=7"]) == 2 and len(calls()) == 6


def test_a_signal_lets_the_run_save_and_starts_no_other(calls, tmp_path, monkeypatch):
    monkeypatch.setenv("STOP", "5")
    assert main(SWEEP) == 143
    assert (tmp_path / "saved").exists() and len(calls()) == 2


@pytest.mark.slow
def test_a_killed_sweep_asks_its_run_to_save_and_stop(calls, tmp_path):
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDWR)

    def heard():
        assert select.select([pipe], [], [], 120)[0]
        return os.read(pipe, 100).strip()

    script = f"import sys; from fairjax.main import main; sys.executable = {sys.executable!r}; main({SWEEP!r})"
    environment = os.environ | {"ORPHAN": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    with subprocess.Popen([PYTHON, "-c", script], env=environment) as sweep:
        try:
            assert heard() == b"running"
        finally:
            sweep.kill()
    assert heard() == b"saved"
    os.close(pipe)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--over=method.harmony=1,high", "method.harmony must be a number"),
        ("--over=variant=arcface,arcfase", "Did you mean 'arcface'"),
        ("--over=method.harmonie=1,2", "Did you mean 'method.harmony'"),
        ("--over=method.harmony=1,-7", "harmony=-7,seed=0: method.harmony is -7"),
        ("--over=method.name=labellessface,nobody", "nobody"),
        ("--over=method.harmony", "FIELD=A,B"),
        ("--config.method.gamma=3", "set twice"),
        ("--seeds=5000", "past the limit"),
    ],
)
def test_every_cell_is_checked_before_any_runs(calls, tmp_path, capsys, flag, message):
    assert main([*SWEEP, flag]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "grid").exists()


def test_variants_are_an_axis_and_values_become_safe_folder_names():
    cells = expand_grid(SPEC, {"seed": "3"}, ["variant=default,arcface", "data.groups=../a/b.csv,../a_b.csv"], 1)
    assert [list(cell.config.origin.variants) for cell in cells] == [["smoke"]] * 2 + [["smoke", "arcface"]] * 2
    assert len({cell.name for cell in cells}) == 4 and not any("/" in cell.name for cell in cells)
    assert {cell.config.seed for cell in cells} == {3}


def test_a_baseline_without_the_swept_field_runs_once():
    cells = expand_grid(SPEC, {}, ["variant=arcface,default", "method.gamma=1,1.0,5"], 1)
    names = [cell.name.removesuffix(",seed=0") for cell in cells]
    assert names == ["arcface", "default,method.gamma=1", "default,method.gamma=5"]


@pytest.mark.parametrize("page", ["how-to/compare.md", "results/papers.md"])
def test_the_documented_commands_parse_and_their_configs_load(tmp_path, monkeypatch, capsys, page):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairjax.jobs.figure.write_figure", lambda name, config, out: name)
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8").replace("\\\n", "")
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    lines = [line for line in lines if not line.startswith("fairjax compare")]  # It needs finished runs.
    assert lines
    for _, verb, *words in map(shlex.split, lines):
        assert main([verb, *words, *(["--dry-run"] if verb == "sweep" else [])]) == 0, words
    if page == "results/papers.md":
        assert capsys.readouterr().out.count("runs/gamma-harmony/") == 3 * (1 + 3 * 3)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_real_run_is_trained_compared_and_not_reused_on_other_data(tmp_path, capsys):
    assert main(["sweep", f"--config={SPEC}", f"--workdir={tmp_path}", "--over=variant=arcface"]) == 0
    run, pooled = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("runs/arcface,seed=0", ""))
    assert pooled["metrics"]["arcface/heldout/eer"] == run["metrics"]["heldout/eer"]

    again = ["sweep", f"--config={SPEC}", f"--workdir={tmp_path}", "--over=variant=arcface"]
    assert main([*again, "--dry-run"]) == 0
    config = tmp_path / "runs/arcface,seed=0/config.json"
    stored = json.loads(config.read_text())
    stored["fingerprints"]["training"] = "of other data"
    config.write_text(json.dumps(stored))
    assert main(again) == 2 and "data has changed" in capsys.readouterr().err and (tmp_path / "results.json").exists()


@pytest.mark.parametrize(
    ("overrides", "over", "message"),
    [
        ({"method.alpha": "0.25"}, ["variant=ow,uowreg"], "would not be ow"),
        ({}, ["variant=fscl,ow+gaussian", "method.alpha=1,0.25"], "would not be ow"),
        ({"method.alpha": "1"}, ["variant=ow,uowreg"], "would be one model"),
        ({"method.loss": "fscl"}, ["variant=fscl,supcon"], "would be one model"),
    ],
)
def test_no_run_bears_the_name_of_a_variant_that_overrides_undo(overrides, over, message):
    with pytest.raises(InputError, match=message):
        expand_grid("uowreg_cmnist:smoke", overrides, over, 1)


def test_two_names_of_one_variant_run_once_with_a_warning(caplog):
    cells = expand_grid("uowreg_cmnist:smoke", {"method.alpha": "0.5"}, ["variant=uowreg,default,decorrelated"], 1)
    assert [cell.name for cell in cells] == ["uowreg,seed=0", "decorrelated,seed=0"]
    assert "default,seed=0 has the same config as uowreg,seed=0" in caplog.text


def test_a_comparison_names_swept_paths_by_their_ends_and_shows_no_digest(tmp_path):
    cells = expand_grid(SPEC, {}, ["data.groups=/home/ann/old/groups.csv,/home/ann/new/groups.csv"], 2)
    for cell in cells:
        (folder := tmp_path / "runs" / cell.name).mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps({"format": 1, "config": cell.config.to_dict()}))
        if cell is not cells[-1]:
            (folder / "results.json").write_text(json.dumps({"format": 1, "metrics": {"eer": 0.1}}))
    assert main(["compare", str(tmp_path / "runs"), f"--out={tmp_path / 'out'}"]) == 0
    page = re.sub('src=".*?"', "", (tmp_path / "out/report.html").read_text())
    assert "groups=old/groups.csv seed=1" in page
    assert "groups=new/groups.csv" in page
    assert not re.search("home|_ann", page)
    assert re.findall("-[0-9a-f]{8}.*", page) == [f"{cells[-1].name[-9:]} is not finished, and is left out.</li>"]
