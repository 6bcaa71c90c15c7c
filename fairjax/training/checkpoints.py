"""Checkpoints. All use of Orbax is here, since its interface keeps changing."""

import concurrent.futures
import contextlib
import dataclasses
import logging
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from fairjax.errors import InputError, RunError, is_out_of_memory
from fairjax.files import check_format
from fairjax.training.hosts import is_leader, is_lost_contact
from fairjax.training.speed import Speed
from fairjax.training.state import Progress, TrainState

FORMAT = 1
_SPARE_BYTES = 2**20
_TIMEOUT_SECONDS = 3600
_REMEDY = "Earlier checkpoints are intact: make room, then run the same command to resume."
_LATE = "The file system has stalled, or another host has failed. Earlier checkpoints are intact."


def _first_line(error: Exception) -> str:
    return re.sub(r" \[.*", "", str(error).partition("\n")[0]).rstrip(".") or type(error).__name__


def _hide_late_callbacks() -> None:
    """After an error, each of TensorStore's unfinished reads and writes would print a traceback as it ends."""
    previous = sys.unraisablehook

    def hook(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            previous(unraisable)

    sys.unraisablehook = hook


class Checkpoints:
    """One folder a saved step, which all hosts write together and in the background.

    A folder takes its name only once it is whole, and older ones go only after that.
    """

    def __init__(self, folder: Path, *, keep: int) -> None:
        self._folder, self._keep = folder.absolute(), keep
        self._checkpointer = ocp.AsyncCheckpointer(ocp.CompositeCheckpointHandler(), timeout_secs=_TIMEOUT_SECONDS)
        self._finisher = concurrent.futures.ThreadPoolExecutor(1)
        self._saving: concurrent.futures.Future[None] | None = None
        logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs a traceback for each error it raises.
        _hide_late_callbacks()
        self._folder.mkdir(exist_ok=True)
        self._remove_unfinished()

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self._folder.iterdir() if path.name.isdecimal())

    def _remove_unfinished(self) -> None:
        if not is_leader():
            return
        for path in [*self._folder.glob("*.orbax-checkpoint-tmp*"), *self._folder.glob("*.pruned")]:
            shutil.rmtree(path, ignore_errors=True)

    def _check_room(self, step: int, state: TrainState) -> None:
        """Says how much room is missing, and leaves the rest of the disk to others."""
        needed = _SPARE_BYTES + sum(leaf.nbytes for leaf in jax.tree.leaves(state))
        usage = shutil.disk_usage(self._folder)
        if usage.total and usage.free < needed:  # Some network file systems report no sizes.
            raise RunError(
                f"Cannot save step {step} in {self._folder}: it needs {needed / 1e6:,.1f} MB, and the disk has "
                f"{usage.free / 1e6:,.1f} MB free. {_REMEDY}"
            )

    @contextlib.contextmanager
    def _explained(self, step: int) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            self._remove_unfinished()
            if is_lost_contact(error):
                raise
            advice = _LATE if isinstance(error, TimeoutError) else f"Is the disk full? {_REMEDY}"
            raise RunError(f"Cannot save step {step} in {self._folder}: {_first_line(error)}. {advice}") from error

    def save(self, step: int, state: TrainState, progress: Progress) -> None:
        """Returns once the state has been copied to the host. A later call of this or of `wait` tells of a failure."""
        self.wait()
        self._check_room(step, state)
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state),
            progress=ocp.args.JsonSave({"format": FORMAT, **dataclasses.asdict(progress)}),
        )
        with self._explained(step):
            self._checkpointer.save(self._folder / str(step), items)
        self._saving = self._finisher.submit(self._finish, step)

    def _finish(self, step: int) -> None:
        with self._explained(step):
            self._checkpointer.wait_until_finished()
        for old in self.steps()[: -self._keep] if is_leader() else []:
            # Renamed first, so that a kill during the removal leaves no half checkpoint under a real name.
            (self._folder / str(old)).rename(self._folder / f"{old}.pruned")
        self._remove_unfinished()

    def wait(self, *, block: bool = True) -> None:
        """Raises what went wrong in the last save. Without `block`, only if that save has ended."""
        if self._saving and (block or self._saving.done()):
            saving, self._saving = self._saving, None
            saving.result()

    def close(self) -> None:
        self._finisher.shutdown()
        self.wait()

    def restore(self, step: int, like: TrainState) -> tuple[TrainState, Progress]:
        """Restores onto the shardings that `like` carries, whatever devices the checkpoint came from."""
        path = self._folder / str(step)
        try:
            stored = self._checkpointer.restore(path, ocp.args.Composite(progress=ocp.args.JsonRestore())).progress
            check_format(path, stored, version=FORMAT)
            state = self._checkpointer.restore(path, ocp.args.Composite(state=ocp.args.StandardRestore(like))).state
        except InputError:
            raise
        except Exception as error:  # Orbax wraps what TensorStore raises in a bare Exception.
            if is_out_of_memory(error) or is_lost_contact(error):
                raise
            raise InputError(
                f"The checkpoint {path} is damaged: {_first_line(error)}. "
                "Move it out of that folder to resume from the one before."
            ) from error
        fields = {name: value for name, value in stored.items() if name not in ("format", "speed")}
        return state, Progress(**fields, speed=Speed(**stored.get("speed", {})))
