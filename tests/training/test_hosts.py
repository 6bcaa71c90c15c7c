"""Two processes of two devices each, on loopback."""

import contextlib
import os
import signal
import socket

import numpy as np
import pytest

from fairjax.main import main
from tests import tiny

FACES = "labellessface_demo:smoke"
RUN = {"train__devices": 0, "train__log_every": 1}
# 17 classes need padding; the validation pass, the margins and the best weights all cross the hosts.
FACE_RUN = RUN | {"train__epochs": 5, "data__train_people": 17, "train__shard_classes": True, "train__patience": 5}
FACE_RUN |= {"method__confidence": "validation", "model__name": "tests.tiny:plain_backbone"}


@contextlib.contextmanager
def hosts(spec, workdir, fields, second=None):
    """Starts both hosts. `second` holds fields that only the second one gets."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        flags = ["--hosts=2", f"--coordinator=127.0.0.1:{free.getsockname()[1]}"]
    env = os.environ | {"JAX_NUM_CPU_DEVICES": "2"}
    with contextlib.ExitStack() as stack:
        processes = []
        for index, own in enumerate([fields, fields | (second or {})]):
            processes.append(
                stack.enter_context(tiny.start(spec, workdir, *flags, f"--host-index={index}", env=env, **own))
            )
            stack.callback(processes[-1].kill)
        yield processes


def ends(processes):
    messages = [process.communicate(timeout=600)[1] for process in processes]
    assert not any("Traceback" in message for message in messages), messages
    return [process.returncode for process in processes], messages


def finish(spec, workdir, fields):
    with hosts(spec, workdir, fields) as processes:
        statuses, messages = ends(processes)
    assert statuses == [0, 0], messages


def values(workdir, name):
    return [line[name] for line in tiny.log_of(workdir) if name in line]


def test_labellessface_on_two_hosts_is_the_same_run_however_it_is_stopped(tmp_path):
    finish(FACES, unbroken := tmp_path / "unbroken", FACE_RUN)
    alone = tiny.train(FACES, tmp_path / "alone", **FACE_RUN)
    for name in ("loss", "validation/loss", "margin/std"):
        np.testing.assert_allclose(values(unbroken, name), values(tmp_path / "alone", name), rtol=1e-3, atol=1e-6)
    assert tiny.outcome(unbroken)[0]["heldout/auc"] == pytest.approx(alone["metrics"]["heldout/auc"], abs=0.005)

    workdir, rarely = tmp_path / "stopped", FACE_RUN | {"checkpoint__every_epochs": 100}
    with hosts(FACES, workdir, rarely | {"data__workers": 1}) as processes:
        tiny.wait_for_lines(processes[0], workdir, 2)
        os.killpg(processes[1].pid, signal.SIGTERM)  # As a scheduler does, to its loader too.
        assert ends(processes)[0] == [128 + signal.SIGTERM] * 2
    (saved,) = tiny.saved_steps(workdir)
    assert saved >= tiny.log_of(workdir)[-1]["step"]
    for killed in (1, 0):
        with hosts(FACES, workdir, rarely) as processes:
            tiny.wait_for_lines(processes[0], workdir, len(tiny.log_of(workdir)) + 1)
            processes[killed].kill()
            assert ends(processes)[0][1 - killed] != 0
    finish(FACES, workdir, FACE_RUN | {"checkpoint__every_seconds": 0})
    assert tiny.outcome(workdir) == tiny.outcome(unbroken)


def test_uowreg_on_two_hosts_gives_the_losses_of_one(tmp_path):
    finish("uowreg_engraving:smoke", tmp_path / "two", RUN)
    tiny.train("uowreg_engraving:smoke", tmp_path / "one", **RUN)
    for name in ("loss", "conditional"):
        np.testing.assert_allclose(values(tmp_path / "two", name), values(tmp_path / "one", name), rtol=2e-3)


@pytest.mark.parametrize(
    ("second", "message"),
    [({"seed": 1}, "config of host 1 differs"), ({"data__train_people": -1}, "data.train_people")],
)
def test_what_is_wrong_on_one_host_stops_both_with_its_message(tmp_path, second, message):
    with hosts(FACES, tmp_path / "run", RUN, second) as processes:
        statuses, messages = ends(processes)
    assert statuses == [2, 2] and all(message in text for text in messages)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--hosts=2", "--coordinator=127.0.0.1:{port}", "--config.train.parallel=pmap"], "pmap trains on one host"),
        (["--hosts=2"], "need --coordinator"),
        (["--hosts=2", "--coordinator=127.0.0.1"], "the first host and a port"),
        (["--hosts=2", "--coordinator=127.0.0.1:{port}"], "Choose another port"),
        (["--hosts=2", "--host-index=2"], "--host-index is 2"),
        (["--coordinator=127.0.0.1:{port}"], "needs --hosts"),
    ],
)
def test_bad_flags_are_refused_before_waiting_for_anyone(tmp_path, capsys, flags, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [flag.format(port=taken.getsockname()[1]) for flag in flags]
        assert main([*tiny.flags(FACES, tmp_path), *flags]) == 2
    assert message in capsys.readouterr().err
