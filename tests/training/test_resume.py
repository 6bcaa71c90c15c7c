"""However a run is stopped, the same command ends it as if it never had been."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from fairjax.main import main
from fairjax.training.trainer import Trainer
from tests import tiny
from tests.tiny import outcome, saved_steps, wait_for_lines

pytestmark = pytest.mark.slow

SPEC = "labellessface_demo:smoke"
# Asking for the highest loss makes an early epoch the best, so the patience and the best weights decide how this ends.
RUN = {
    "train__epochs": 12,
    "train__patience": 3,
    "train__monitor": "validation/loss",
    "train__monitor_mode": "max",
    "train__log_every": 1,
}
STEPS_PER_EPOCH = 9


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    tiny.train(SPEC, workdir, **RUN)
    return workdir


def signal_during(monkeypatch, name, number):
    """Sends this process a signal as the trainer first enters its method `name`."""
    original = getattr(Trainer, name)

    def signalled(self, *arguments):
        monkeypatch.setattr(Trainer, name, original)
        os.kill(os.getpid(), number)
        return original(self, *arguments)

    monkeypatch.setattr(Trainer, name, signalled)


def test_early_stopping_keeps_the_best_epoch_and_prunes(unbroken):
    scores = [line["validation/loss"] for line in tiny.log_of(unbroken) if "validation/loss" in line]
    best = int(np.argmax(scores)) + 1
    assert len(scores) == best + 3 < 12
    assert f"after epoch {best} of 12" in (unbroken / "report.html").read_text()
    assert saved_steps(unbroken) == [(len(scores) - 1) * STEPS_PER_EPOCH, len(scores) * STEPS_PER_EPOCH]


def test_the_saved_model_is_the_best_epochs(tmp_path):
    """At a constant rate, a shorter run is the beginning of a longer one."""
    tiny.train(SPEC, tmp_path / "long", **RUN, optimizer__schedule="constant")
    best = tiny.log_of(tmp_path / "long")[-1]["epoch"] - 3
    tiny.train(SPEC, tmp_path / "short", **RUN | {"train__epochs": best}, optimizer__schedule="constant")
    assert outcome(tmp_path / "long")[2] == outcome(tmp_path / "short")[2]


def test_kills_at_any_moment_change_nothing(unbroken, tmp_path):
    last = len(tiny.log_of(unbroken))
    # Saving after every step takes nearly all the time, so those kills land inside a save. The others lose steps.
    for lines, every_seconds, delay in [(4, 0, 0.02), (13, 600, 0), (last - 5, 0, 0.05), (last, 600, 0.1)]:
        with tiny.start(SPEC, tmp_path, **RUN, checkpoint__every_seconds=every_seconds) as process:
            wait_for_lines(process, tmp_path, lines)
            time.sleep(delay)
            process.kill()
    tiny.train(SPEC, tmp_path, **RUN)
    assert outcome(tmp_path) == outcome(unbroken)
    assert [line["step"] for line in tiny.log_of(tmp_path)] == list(range(1, last + 1))
    assert len(saved_steps(tmp_path)) == 2
    assert len(list((tmp_path / "tensorboard").iterdir())) == 1


def test_sigterm_saves_first_and_a_second_process_is_refused(unbroken, tmp_path, capsys):
    with tiny.start(SPEC, tmp_path, **RUN, checkpoint__every_epochs=100) as process:
        wait_for_lines(process, tmp_path, 2)
        process.send_signal(signal.SIGSTOP)
        refusal = main(tiny.flags(SPEC, tmp_path, **RUN))
        process.terminate()
        process.send_signal(signal.SIGCONT)
        assert "Traceback" not in process.stderr.read()
    assert refusal == 2 and "Another process" in capsys.readouterr().err
    assert process.returncode == 128 + signal.SIGTERM
    assert saved_steps(tmp_path)[-1] >= tiny.log_of(tmp_path)[-1]["step"] >= 2
    tiny.train(SPEC, tmp_path, **RUN)
    assert outcome(tmp_path) == outcome(unbroken)


def test_ctrl_c_during_validation_saves_the_open_epoch(unbroken, tmp_path, monkeypatch):
    signal_during(monkeypatch, "end_epoch", signal.SIGINT)
    assert main(tiny.flags(SPEC, tmp_path, **RUN)) == 128 + signal.SIGINT
    assert saved_steps(tmp_path) == [STEPS_PER_EPOCH] == [len(tiny.log_of(tmp_path)) + 1]
    tiny.train(SPEC, tmp_path, **RUN)
    assert outcome(tmp_path) == outcome(unbroken)


@pytest.mark.parametrize(("first", "second"), [(4, 1), (1, 4)])
@pytest.mark.four_devices
def test_a_checkpoint_resumes_on_other_devices(unbroken, tmp_path, monkeypatch, capsys, first, second):
    signal_during(monkeypatch, "track_best", signal.SIGTERM)
    assert main(tiny.flags(SPEC, tmp_path, **RUN, train__devices=first)) == 128 + signal.SIGTERM
    tiny.train(SPEC, tmp_path, **RUN, train__devices=second)
    assert f"Resuming from step {STEPS_PER_EPOCH}" in capsys.readouterr().err
    # Sums differ in their last bits between device counts, and training amplifies that, so look just past the resume.
    losses = [[line["loss"] for line in tiny.log_of(run)[: STEPS_PER_EPOCH + 3]] for run in (tmp_path, unbroken)]
    np.testing.assert_allclose(*losses, rtol=1e-2)


@pytest.mark.four_devices
def test_sharded_classes_are_stored_unpadded_and_resume_on_other_devices(tmp_path, monkeypatch):
    run = RUN | {"train__epochs": 3, "data__train_people": 17, "model__name": "tests.tiny:plain_backbone"}
    tiny.train(SPEC, tmp_path / "plain", **run)
    for devices in (4, 2):
        signal_during(monkeypatch, "track_best", signal.SIGTERM)
        flags = tiny.flags(SPEC, tmp_path / "moved", **run, train__devices=devices, train__shard_classes=True)
        assert main(flags) == 128 + signal.SIGTERM
    tiny.train(SPEC, tmp_path / "moved", **run)  # Restoring here needs arrays of exactly 17 rows.
    for name in ("loss", "validation/loss", "margin/std"):
        moved, plain = (
            [line[name] for line in tiny.log_of(tmp_path / run) if name in line] for run in ("moved", "plain")
        )
        np.testing.assert_allclose(moved, plain, rtol=1e-3, atol=1e-6)


def test_a_run_stored_before_a_field_existed_resumes(unbroken, tmp_path):
    workdir = shutil.copytree(unbroken, tmp_path / "run")
    stored = json.loads((workdir / "config.json").read_text())
    del stored["config"]["method"]["sample_rate"], stored["config"]["train"]["shard_classes"]
    (workdir / "config.json").write_text(json.dumps(stored))
    assert main(tiny.flags(SPEC, workdir, **RUN)) == 0
    assert main(tiny.flags(SPEC, workdir, **RUN, method__sample_rate=0.5)) == 2


def test_a_finished_run_is_left_alone(unbroken):
    before = {path: path.stat().st_mtime_ns for path in unbroken.rglob("*") if path.name != ".lock"}
    tiny.train(SPEC, unbroken, **RUN)
    assert before == {path: path.stat().st_mtime_ns for path in unbroken.rglob("*") if path.name != ".lock"}


def test_a_damaged_checkpoint_is_named_and_the_one_before_still_serves(unbroken, tmp_path, capsys):
    workdir = shutil.copytree(unbroken, tmp_path / "run")
    (workdir / "results.json").unlink()
    newest = workdir / "checkpoints" / str(saved_steps(workdir)[-1])
    for path in (newest / "state").rglob("d/*"):
        path.write_bytes(b"")
    assert main(tiny.flags(SPEC, workdir, **RUN)) == 2
    assert f"{newest} is damaged" in capsys.readouterr().err
    shutil.rmtree(newest)
    tiny.train(SPEC, workdir, **RUN)
    assert outcome(workdir) == outcome(unbroken)


def workers_of(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    return [int(child) for child in children if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes()]


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's list of child processes")
def test_workers_give_the_same_batches_and_a_dead_one_stops_the_run(unbroken, tmp_path):
    with tiny.start(SPEC, tmp_path, **RUN, data__workers=2) as process:
        wait_for_lines(process, tmp_path, 3)
        os.kill(workers_of(process.pid)[0], signal.SIGKILL)
        message = process.communicate(timeout=300)[1]
    assert process.returncode == 1 and "A loader worker died" in message and "Traceback" not in message
    tiny.train(SPEC, tmp_path, **RUN)
    assert outcome(tmp_path) == outcome(unbroken)
