"""The benchmarks still import, their peers answer, and each verdict of the GPU check can be a failure."""

import dataclasses
import importlib
import inspect
import json
import math
import sys
from pathlib import Path

import pytest

import fairjax
from fairjax.main import VERBS

FOLDER = Path(__file__).parents[1] / "benchmarks"
MODULES = sorted(".".join(path.relative_to(FOLDER).with_suffix("").parts) for path in FOLDER.rglob("[!_.]*.py"))
LOSSES = [8.0, 7.0, 6.0, 5.0, 4.0, 3.0]


@pytest.fixture
def load(monkeypatch):
    """Imports a module as the benchmarks import each other."""
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Importing `timing` sets it; this restores it.
    return importlib.import_module


@pytest.fixture
def training(load):
    return load("checking.training")


@pytest.fixture
def run(training):
    return lambda **changes: dataclasses.replace(training.Finished(LOSSES, ["F32"], "digest"), **changes)


@pytest.mark.parametrize("name", MODULES)
def test_every_module_imports(load, name):
    if name.endswith("_peer") or name == "torch_side":
        pytest.importorskip("torch")
    assert Path(load(name).__file__).is_relative_to(FOLDER)


def test_a_peer_keeps_its_state_and_its_failure_ends_the_benchmark(load, monkeypatch):
    monkeypatch.setenv("TORCH_PYTHON", sys.executable)
    with load("peers").Peer("collections:Counter", steps=1) as peer:
        peer.call("update", {"steps": 2})
        assert peer.call("total") == 3
        with pytest.raises(SystemExit, match="ended with status 1"):
            peer.call("no_such_method")


def test_every_verb_and_every_public_function_is_timed(load):
    rows = load("verbs").ROWS
    public = [getattr(module, name) for module in (fairjax, fairjax.audit, fairjax.debias) for name in module.__all__]
    assert {f"{each.__name__}()" for each in public if inspect.isfunction(each)} <= rows.keys()
    assert VERBS.keys() <= {name.split()[0] for name in rows if "--help" not in name}


@pytest.mark.parametrize(("seconds", "expected"), [((1, 2, 12), 11), ((1, 2, 122), 121), ((1, 0.9, 1.4), 2)])
def test_growth_leaves_out_the_fixed_cost_and_the_noise(load, seconds, expected):
    verbs = load("verbs")
    grown = verbs.growth((10, 100, 1000), 1, [verbs.Cost(each, 0.1) for each in seconds])
    assert grown == pytest.approx({"job": 11, "time": expected, "memory": 0})


def test_sides_take_turns_in_both_orders(load):
    order = []
    load("timing").take_turns({name: lambda name=name: order.append(name) or 1.0 for name in "ab"}, rounds=3)
    assert "".join(order) == "abbaab"


@pytest.mark.parametrize(
    ("ours", "theirs", "fault"),
    [([30, 15], [30, 14], "same loss"), ([30, 15], [30, math.nan], "same loss"), ([30, 30], [30, 30], "too little")],
)
def test_the_step_is_not_timed_against_a_peer_that_computes_something_else(load, ours, theirs, fault):
    with pytest.raises(SystemExit, match=fault):
        load("train_step").check_losses({"fairjax": ours, "eager": theirs}, 1e-3)


@pytest.mark.parametrize(
    ("side", "changes", "fault"),
    [
        ("pmap", {"losses": [8.0, 7.0, 5.0, 5.0, 4.0, 3.0]}, "not those under jit"),
        ("pmap", {"losses": [8.0, 7.0, 6.0, math.nan, 4.0, 3.0]}, "not finite"),
        ("jit", {"losses": [8.0, 7.0, 6.0, 7.0, 7.0, 7.5]}, "fell by less"),
        ("jit", {"weight_types": ["BF16", "F32"]}, "not float32"),
        ("float32", {"losses": LOSSES}, "bfloat16 was not used"),
        ("float32", {"losses": [9.0, *LOSSES[1:]]}, "far from"),
    ],
)
def test_each_fault_of_precision_fails(training, run, side, changes, fault):
    runs = {"jit": run(), "pmap": run(), "float32": run(losses=[8.01, *LOSSES[1:]])}
    assert training.judge_precision("bfloat16", **runs)["pmap_to_jit"] == 0
    with pytest.raises(training.CheckFailed, match=fault):
        training.judge_precision("bfloat16", **runs | {side: run(**changes)})


@pytest.mark.parametrize(
    ("changes", "step", "again", "fault"),
    [
        ({"losses": [*LOSSES[:-1], 3.000001]}, 2, False, "other losses"),
        ({"weights_sha256": "other"}, 2, False, "other weights"),
        ({}, 6, False, "did not fall between"),
        ({}, 2, True, "started again"),
    ],
)
def test_each_fault_of_resuming_fails(training, run, changes, step, again, fault):
    assert training.judge_resume(run(), run(), saved_step=2, redone_from_start=False)["resumed_from_step"] == 2
    with pytest.raises(training.CheckFailed, match=fault):
        training.judge_resume(run(**changes), run(), saved_step=step, redone_from_start=again)


@pytest.mark.parametrize(
    ("changes", "value", "fault"),
    [({"losses": [8.0, 7.0, 6.05]}, 4.0, "losses"), ({}, 4.002, "embeddings"), ({}, math.nan, "embeddings")],
)
def test_each_disagreement_with_the_cpu_fails(training, run, changes, value, fault):
    rows = [[1.0, 0.0], [3.0, 4.0]]
    assert training.judge_agreement(run(), run(), rows, rows)["embeddings"] == 0
    with pytest.raises(training.CheckFailed, match=f"{fault} are not the CPU's"):
        training.judge_agreement(run(**changes), run(), [rows[0], [3.0, value]], rows)


@pytest.mark.slow
def test_onnx_runtime_fails_if_its_gpu_build_stays_on_the_cpu(load, tmp_path):
    part = load("checking.onnx_runtime")
    figures = part.check(load("checking.processes").Processes(tmp_path, 600), gpu=False)
    with pytest.raises(part.CheckFailed, match="fell back to the CPU"):
        part.judge(figures | {"gpu_build": True, "provider": "CPUExecutionProvider"}, gpu=True)
    with pytest.raises(part.CheckFailed, match="not the CPU's"):
        part.judge(figures | {"gap": 1e-3}, gpu=False)


def test_a_child_that_fails_or_outlasts_the_budget_ends_its_part(load, tmp_path):
    check, processes = load("gpu_check"), load("checking.processes").Processes
    failed = check.attempt(lambda: processes(tmp_path, 600).figures("child", ["-c", "exit('no card')"]))
    assert failed["status"] == "failed" and "no card" in failed["error"]
    late = check.attempt(lambda: processes(tmp_path, 0.1).figures("child", ["-c", "import time; time.sleep(900)"]))
    assert late["status"] == "out of time"


@pytest.mark.parametrize(
    ("name", "stand_in", "fault"),
    [
        ("installed_versions", lambda: {"grain": None, "tensorflow-datasets": None}, "lacks grain."),
        ("installed_versions", lambda: {"flax": "0.12.4"}, "has flax 0.12.4, not flax>=0.12.8"),
        ("listed_cards", lambda: ["NVIDIA H100"], "JAX finds none"),
    ],
)
def test_an_unfit_machine_fails_and_still_gets_its_file(load, monkeypatch, tmp_path, name, stand_in, fault):
    monkeypatch.setattr(load("checking.machine"), name, stand_in)
    monkeypatch.setattr(load("checking.processes").Processes, "figures", lambda *arguments: {"platform": "cpu"})
    monkeypatch.delenv("JAX_PLATFORMS")
    out = tmp_path / "check.json"
    assert load("gpu_check").main([f"--out={out}"]) == 1
    written = json.loads(out.read_text())
    assert (written["format"], written["passed"]) == (1, False)
    assert fault in written["parts"]["machine"]["error"]
    assert written["parts"]["uowreg/resume"] == {"status": "not run"}
    with pytest.raises(SystemExit):
        load("gpu_check").main([f"--out={out}"])
    assert json.loads(out.read_text()) == written
