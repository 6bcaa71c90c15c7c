"""Two processes of two devices each, on loopback. Each is its own partition, as GPU nodes are."""

import contextlib
import json
import os
import signal
import socket
from unittest import mock

import jax
import numpy as np
import pytest

from fairjax.data.experiment import build_data
from fairjax.errors import InputError
from fairjax.main import main
from fairjax.training.hosts import joined
from tests import tiny

pytestmark = [pytest.mark.cpu_only, pytest.mark.slow]

FACES = "labellessface_demo:smoke"
RUN = {"train__devices": 0, "train__log_every": 1}
# 17 classes need padding; the validation pass, the margins and the best weights all cross the hosts.
FACE_RUN = RUN | {"train__epochs": 5, "data__train_people": 17, "train__shard_classes": True, "train__patience": 5}
FACE_RUN |= {"method__confidence": "validation", "model__name": "tests.tiny:plain_backbone"}


def two_hosts():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return "--hosts=2", f"--coordinator=127.0.0.1:{free.getsockname()[1]}"


@contextlib.contextmanager
def hosts(*runs, second_env=None):
    """Starts both hosts on each (spec, workdir, fields) in turn. A fourth item has fields for the second host only."""
    flags = two_hosts()
    with contextlib.ExitStack() as stack:
        processes = []
        for index in (0, 1):
            own = [(spec, workdir, fields | dict(*second[:index])) for spec, workdir, fields, *second in runs]
            *earlier, (spec, workdir, fields) = own
            commands = json.dumps([tiny.flags(*run[:2], **run[2]) for run in earlier])
            env = (
                os.environ
                | {"JAX_NUM_CPU_DEVICES": "2", "EARLIER": commands, "JAX_PARTITION_INDEX": str(index)}
                | ((index and second_env) or {})
            )
            module = "tests.training.several_runs" if earlier else "fairjax.main"
            process = tiny.start(spec, workdir, *flags, f"--host-index={index}", env=env, module=module, **fields)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


def ends(processes):
    messages = [process.communicate(timeout=600)[1] for process in processes]
    assert not any("Traceback" in message for message in messages), messages
    return [process.returncode for process in processes], messages


def values(workdir, name):
    return [line[name] for line in tiny.log_of(workdir) if name in line]


def test_labellessface_on_two_hosts_is_the_same_run_however_it_is_stopped(tmp_path):
    workdir, unbroken = tmp_path / "stopped", tmp_path / "unbroken"
    rarely = FACE_RUN | {"checkpoint__every_epochs": 100}
    with hosts((FACES, unbroken, FACE_RUN), (FACES, workdir, rarely | {"data__workers": 1})) as processes:
        tiny.wait_for_lines(processes[0], workdir, 2)
        os.killpg(processes[1].pid, signal.SIGTERM)  # As a scheduler does, to its loader too.
        statuses, messages = ends(processes)
    assert statuses == [128 + signal.SIGTERM] * 2
    assert all("status 0" in text and "do not share" not in text for text in messages)
    (saved,) = tiny.saved_steps(workdir)
    assert saved >= tiny.log_of(workdir)[-1]["step"]

    alone = tiny.train(FACES, tmp_path / "alone", **FACE_RUN)
    for name in ("loss", "validation/loss", "margin/std"):
        np.testing.assert_allclose(values(unbroken, name), values(tmp_path / "alone", name), rtol=1e-3, atol=1e-6)
    assert tiny.outcome(unbroken)[0]["heldout/auc"] == pytest.approx(alone["metrics"]["heldout/auc"], abs=0.005)

    for killed in (1, 0):
        with hosts((FACES, workdir, rarely)) as processes:
            tiny.wait_for_lines(processes[0], workdir, len(tiny.log_of(workdir)) + 1)
            processes[killed].kill()
            assert ends(processes)[0][1 - killed] != 0
    with hosts((FACES, workdir, FACE_RUN | {"checkpoint__every_seconds": 0})) as processes:
        statuses, messages = ends(processes)
    assert statuses == [0, 0], messages
    assert tiny.outcome(workdir) == tiny.outcome(unbroken)


def test_uowreg_on_two_hosts_gives_the_losses_of_one(tmp_path):
    with hosts(("uowreg_engraving:smoke", tmp_path / "two", RUN)) as processes:
        statuses, messages = ends(processes)
    assert statuses == [0, 0], messages
    tiny.train("uowreg_engraving:smoke", tmp_path / "one", **RUN)
    for name in ("loss", "conditional"):
        np.testing.assert_allclose(values(tmp_path / "two", name), values(tmp_path / "one", name), rtol=2e-3)


def test_what_is_wrong_on_one_host_stops_both_with_its_message(tmp_path):
    workdir, own_cache = tmp_path / "run", {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    # A message that quotes the name of JAX's network library is still no network's failure.
    wrong = [{"seed": 1}, {"method__name": "NCCL tests"}]
    # Only the host whose row holds this image meets it.
    folder = RUN | {"data__path": (faces := tiny.write_faces(tmp_path / "faces", people=24)), "data__max_unreadable": 0}
    spec, folder["model__name"] = "labellessface_folder:smoke", "tests.tiny:plain_backbone"
    data = build_data(tiny.config_of(spec, **folder))
    (faces / (name := data.splits["train"].name(data.feed(0).arrays["index"][-1]))).write_bytes(b"no image")
    runs = (spec, tmp_path / "unreadable", folder), *((FACES, workdir, RUN, second) for second in wrong)
    with hosts(*runs, second_env=own_cache) as processes:
        statuses, messages = ends(processes)
    assert statuses == [2, 2] and not workdir.exists()
    assert f"On host 1: 1 images cannot be read so far, the last being {name}" in messages[0]
    assert all(text.count("status 2") == 2 for text in messages)
    for expected in ("config of host 1 differs", "NCCL tests", "do not share a compilation cache"):
        assert all(expected in text for text in messages), messages


def test_ctrl_c_ends_the_wait_for_the_others(tmp_path):
    with tiny.start(FACES, tmp_path, *two_hosts()) as process, contextlib.ExitStack() as stack:
        stack.callback(process.kill)
        assert "is waiting" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT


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


def resolving_to(address):
    return lambda name, port, **options: [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, int(port)))]


def test_the_coordinator_listens_only_at_the_address_that_the_hosts_were_given(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", resolving_to("192.0.2.7"))
    monkeypatch.setattr(socket, "create_server", create_server := mock.Mock())
    monkeypatch.setattr(jax.distributed, "initialize", initialize := mock.Mock())
    monkeypatch.setattr(jax.distributed, "shutdown", mock.Mock())
    with joined("node1:29500", 2, 0):
        assert initialize.call_args.kwargs["coordinator_bind_address"] == "192.0.2.7:29500"
    assert create_server.call_args.args == (("192.0.2.7", 29500),)


def test_a_name_that_stands_for_loopback_only_here_is_refused(monkeypatch):
    monkeypatch.setattr(socket, "getaddrinfo", resolving_to("127.0.1.1"))
    with pytest.raises(InputError, match="other machines cannot reach"), joined("node1:29500", 2, 0):
        pass
