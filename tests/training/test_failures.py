"""What goes wrong in a run costs no good checkpoint."""

import dataclasses
import errno
import resource
import shutil
import types
from unittest import mock

import chex
import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as ocp
import pytest

from fairjax.errors import InputError, RunError
from fairjax.main import main
from fairjax.methods import arcface
from fairjax.training.checkpoints import Checkpoints
from fairjax.training.state import Progress
from tests import tiny


def _failing(config, num_classes, spoil):
    method = arcface.build(config, num_classes)

    def loss(outputs, batch, steps, key):
        value, _, logs = method.loss(outputs, batch, steps, key)
        return spoil(value, steps == 3), steps + 1, logs

    return dataclasses.replace(method, loss=loss, init_state=lambda: jnp.zeros((), int))


def nan_loss(config, num_classes):
    return _failing(config, num_classes, lambda value, now: jnp.where(now, jnp.nan, value))


def nan_gradient(config, num_classes):
    return _failing(config, num_classes, lambda value, now: value + jnp.sqrt(value * 0 + ~now))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "finding"), [("nan_loss", "loss is nan at step 4"), ("nan_gradient", "not finite after step 4")]
)
def test_divergence_stops_the_run_before_it_is_saved(tmp_path, capsys, method, finding):
    fields = {"method__name": f"tests.training.test_failures:{method}", "model__name": "tests.tiny:plain_backbone"}
    flags = tiny.flags("labellessface_demo:smoke", tmp_path, **fields, checkpoint__every_seconds=0, checkpoint__keep=1)
    assert main(flags) == 1
    message = capsys.readouterr().err
    assert finding in message and "learning_rate" in message
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["3"]
    assert not (tmp_path / "results.json").exists()


def test_a_failed_write_leaves_the_last_checkpoint(tmp_path):
    checkpoints, state = Checkpoints(tmp_path, keep=1), {"weights": jax.random.normal(jax.random.key(0), (100_000,))}
    checkpoints.save(1, state, Progress(stale_epochs=2))
    checkpoints.wait()
    # A limit on file size fails a write part-way, as a full disk does.
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
    try:
        with pytest.raises(RunError, match="Cannot save step 2"):
            checkpoints.save(2, state, Progress())
            checkpoints.wait()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["1"]
    restored, progress = checkpoints.restore(1, state)
    chex.assert_trees_all_equal(restored, state)
    assert progress.stale_epochs == 2


def test_a_save_holds_the_state_as_it_was_though_the_next_step_overwrites_it(tmp_path):
    checkpoints, state = Checkpoints(tmp_path, keep=1), {"weights": jnp.zeros(4_000_000)}
    step = jax.jit(lambda state: {"weights": state["weights"] + 1}, donate_argnums=0)
    checkpoints.save(1, state := step(state), progress := Progress(stale_epochs=1))
    progress.stale_epochs, state = 2, step(state)
    checkpoints.wait()
    restored, progress = checkpoints.restore(1, state)
    assert (restored["weights"] == 1).all() and progress.stale_epochs == 1


def too_large(config, num_classes):
    jnp.arange(2**58, dtype=jnp.float32).block_until_ready()


def no_room(config, num_classes):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(("method", "remedy"), [("too_large", "lower train.batch_size"), ("no_room", "Make room")])
def test_running_out_of_memory_or_disk_gives_a_remedy(tmp_path, capsys, method, remedy):
    flags = tiny.flags("labellessface_demo:smoke", tmp_path, method__name=f"tests.training.test_failures:{method}")
    assert main(flags) == 1
    assert remedy in capsys.readouterr().err


def test_a_checkpoint_that_does_not_fit_in_memory_is_not_called_damaged(tmp_path, monkeypatch):
    monkeypatch.setattr(ocp.Checkpointer, "restore", lambda *arguments: too_large(None, None))
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        Checkpoints(tmp_path, keep=1).restore(1, {})


@pytest.mark.parametrize(
    ("call", "error", "expected", "message"),
    [
        ("restore", ValueError("UNKNOWN: Gloo AllGather failed"), ValueError, "^UNKNOWN: Gloo"),
        ("save", ValueError("UNKNOWN: Gloo AllGather failed"), ValueError, "^UNKNOWN: Gloo"),
        ("save", TimeoutError("Timed out at a barrier."), RunError, r"barrier\. The file system .* another host"),
    ],
)
def test_a_lost_host_is_not_blamed_on_the_checkpoint_or_disk(tmp_path, monkeypatch, call, error, expected, message):
    monkeypatch.setattr(
        ocp.Checkpointer if call == "restore" else ocp.AsyncCheckpointer, call, mock.Mock(side_effect=error)
    )
    checkpoints = Checkpoints(tmp_path, keep=1)
    with pytest.raises(expected, match=message):
        checkpoints.restore(1, {}) if call == "restore" else checkpoints.save(1, {}, Progress())


def test_a_save_that_cannot_fit_is_not_begun(tmp_path, monkeypatch):
    checkpoints, state = Checkpoints(tmp_path, keep=1), {"weights": jnp.ones(250_000)}
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(total=0, free=0))
    checkpoints.save(1, state, Progress())
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(total=10**9, free=1_500_000))
    with pytest.raises(RunError, match=r"needs 2\.0 MB, and the disk has 1\.5 MB free"):
        checkpoints.save(2, state, Progress())
    assert [path.name for path in tmp_path.iterdir()] == ["1"]


def test_no_flipped_bit_in_a_checkpoint_changes_what_is_restored(tmp_path):
    """Random bits do not compress, so a flip among them leaves a file that still decodes."""
    random = np.random.default_rng(0)
    words = jnp.asarray(random.integers(2**32, size=4096, dtype=np.uint32))
    state = {"words": words, "half": jnp.ones(3, jnp.bfloat16), "flag": jnp.array(True)}
    checkpoints = Checkpoints(tmp_path, keep=1)
    checkpoints.save(1, state, Progress(stale_epochs=2))
    checkpoints.wait()
    arrays = max(tmp_path.rglob("d/*"), key=lambda path: path.stat().st_size)
    progress = tmp_path / "1" / "progress" / "metadata"
    flips = [(arrays, arrays.stat().st_size // 2), (progress, progress.read_bytes().index(b'"stale_epochs": 2') + 16)]
    for path, position in flips:
        original = path.read_bytes()
        path.write_bytes(original[:position] + bytes([original[position] ^ 1]) + original[position + 1 :])
        with pytest.raises(InputError, match="damaged: its checksum does not match"):
            checkpoints.restore(1, state)
        path.write_bytes(original)
    chex.assert_trees_all_equal(checkpoints.restore(1, state)[0], state)


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "Cannot allocate memory")])
def test_an_audit_that_runs_out_of_memory_gets_no_advice_on_training(monkeypatch, capsys, error):
    monkeypatch.setattr("fairjax.commands.audit.run", mock.Mock(side_effect=error))
    assert main(["audit", "scores.csv", "--out=out"]) == 1
    message = capsys.readouterr().err
    assert "fewer images or pairs" in message and "batch_size" not in message
