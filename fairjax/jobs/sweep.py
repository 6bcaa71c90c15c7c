"""Trains the runs of a grid, each in a process of its own, and compares those that finish."""

import contextlib
import logging
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairjax.comparison.entries import run_name
from fairjax.comparison.grid import Cell
from fairjax.comparison.output import write_comparison
from fairjax.comparison.selection import Comparison, Display, load_comparison
from fairjax.config.resuming import resumed_config
from fairjax.doubts import Doubt
from fairjax.errors import InputError, RunError
from fairjax.jobs.train import check_run
from fairjax.methods.method import build_method
from fairjax.outputs.folder import OutputFolder
from fairjax.training.signals import StopRequest

_STAND_IN_CLASSES = 1000
_logger = logging.getLogger(__name__)


def _check_method(cell: Cell, run: OutputFolder) -> None:
    """Builds the method without the data, which a dry run need not have."""
    try:
        build_method(cell.config, _STAND_IN_CLASSES)
    except Exception as error:
        with contextlib.suppress(InputError):  # Only the true number of classes can show that the method is sound.
            check_run(cell.config, run)
            return
        raise InputError(f"In the run {cell.name}: {error}") from error


def plan(cells: Sequence[Cell], folder: OutputFolder) -> list[OutputFolder]:
    """Returns the folder of each run, and creates nothing.

    It refuses a method that cannot be built, a folder that holds something else, and a finished run whose data or code
    has changed. An unfinished run checks its own data when it resumes.
    """
    folder.check("sweep")  # With no description, so that a sweep may be repeated with a wider grid.
    runs = [OutputFolder(folder.sweep_runs / cell.name) for cell in cells]
    checked = []
    for cell, run in zip(cells, runs, strict=True):
        run.check("train")
        description = run.description()
        resumed_config(cell.config, description, run)
        fingerprints = description.get("fingerprints") if description and run.is_finished else None
        model = cell.config.to_dict() | {"seed": None}, fingerprints
        if model in checked:  # Reading the data is slow, so it is done once for all the seeds.
            continue
        checked.append(model)
        if fingerprints:
            check_run(cell.config, run)
        else:
            _check_method(cell, run)
    return runs


@contextlib.contextmanager
def _watchdog(pid: int) -> Iterator[None]:
    """Sends SIGTERM to a process if this one dies within the block, even by SIGKILL.

    A shell waits for input on a pipe that only we hold, and the operating system closes that pipe when we die.
    """
    command = ["/bin/sh", "-c", f"read line; kill {pid}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as shell:
        yield
        shell.kill()


def _train(cell: Cell, run: OutputFolder, log: Path) -> None:
    """Trains in a child process, so that a crash ends only that run. Raises the kind of error that ended it."""
    command = [sys.executable, "-m", "fairjax.main", f"--config={cell.spec}", f"--workdir={run}"]
    command += [f"--config.{field}={value}" for field, value in cell.overrides.items()]
    with StopRequest() as stop, log.open("ab") as output:
        with (
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as child,
            _watchdog(child.pid),
        ):
            while child.poll() is None and not stop.number:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(0.2)
            child.terminate()  # If it still runs, this asks it to save and stop.
        stop.check()
    if child.returncode == 0:
        return
    last_line = log.read_text("utf-8", "replace").strip().rpartition("\n")[2].removeprefix("fairjax: ")
    cause = f"It was killed by signal {-child.returncode}." if child.returncode < 0 else last_line[:400]
    kind = InputError if child.returncode == 2 else RunError
    raise kind(f"The run {cell.name} failed and is left out. {cause} Its log is {log}.")


def sweep(cells: Sequence[Cell], folder: OutputFolder, display: Display, *, title: str) -> tuple[Comparison, int]:
    """Brings every run to its end and writes their comparison into `folder`. Also returns how many runs failed."""
    runs, failures = plan(cells, folder), []
    with folder.claim("sweep"):
        folder.sweep_logs.mkdir(exist_ok=True)
        for count, (cell, run) in enumerate(zip(cells, runs, strict=True), 1):
            log = folder.sweep_logs / f"{cell.name}.log"
            state = "finished" if run.is_finished else f"log: {log}"
            _logger.info("Run %d of %d: %s (%s)", count, len(cells), cell.name, state)
            try:
                if not run.is_finished:
                    _train(cell, run, log)
            except (InputError, RunError) as failure:
                _logger.error("%s", failure)
                failures.append(failure)
        finished = [run.path for run in runs if run.is_finished]
        if not finished:
            kind = InputError if set(map(type, failures)) == {InputError} else RunError
            raise kind(f"No run finished. The logs are in {folder.sweep_logs}.")
        try:
            comparison = load_comparison(finished, display)
        except InputError as error:
            raise InputError(f"{error} The runs are kept: repeat the command with that corrected.") from error
        comparison.doubts[:0] = [
            Doubt(f"The run {run_name(run)} failed and is left out. See its log.", stops_pass=False)
            for run in runs
            if not run.is_finished
        ]
        write_comparison(folder, comparison, title=title)
    return comparison, len(failures)
