"""Keeps the finished part of a long pass over images in a hidden folder beside its output, so that it can resume."""

import contextlib
import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import filelock
import numpy as np

from fairjax.errors import InputError
from fairjax.outputs.archives import read_archive, write_archive
from fairjax.progress import progress

_logger = logging.getLogger(__name__)
_FORMAT = 1
_SECONDS_BETWEEN_SAVES = 5

Part = dict[str, np.ndarray]
"""The outcome for some consecutive images. Its array `cause` has an entry for each."""


def _joined(parts: list[Part]) -> Part:
    """An array with no rows need not have the width of the others."""
    filled = {name: [part[name] for part in parts if len(part[name])] for name in parts[0]}
    return {name: np.concatenate(arrays or [parts[0][name]]) for name, arrays in filled.items()}


def complete_unsaved(what: str, total: int, work: Iterable[Part]) -> Part:
    """Does what `Journal.complete` does, for work that has no output to be saved beside."""
    parts = []
    with progress(what, total) as advance:
        for part in work:
            parts.append(part)
            advance(len(part["cause"]))
    return _joined(parts)


class Journal:
    """A part's file is named by the `key` of all that the outcome depends on, so other work is never read."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def complete(self, what: str, key: str, total: int, work: Callable[[int], Iterable[Part]]) -> Part:
        """Returns the outcome for `total` images. `work(start)` yields the parts from that image on."""
        parts, done = [], 0
        with contextlib.suppress(InputError):  # The first part that is missing or damaged is where to go on.
            while done < total:
                parts.append(read_archive(self._folder / f"{key}-{done}.npz", version=_FORMAT, remedy=""))
                done += len(parts[-1]["cause"])
        if done:
            _logger.info(f"Resuming after {done:,} of {total:,} images.")
        elif any(self._folder.glob("*.npz")):
            _logger.info("Starting afresh: the work that was saved here is of another model, data or settings.")
        unsaved, saved_at = [], time.monotonic()
        with progress(what, total, done) as advance:
            for part in work(done) if done < total else ():
                unsaved.append(part)
                advance(len(part["cause"]))
                if time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES:
                    parts.append(_joined(unsaved))
                    write_archive(self._folder / f"{key}-{done}.npz", parts[-1], version=_FORMAT, private=True)
                    done += len(parts[-1]["cause"])
                    unsaved, saved_at = [], time.monotonic()
        return _joined(parts + unsaved)


@contextlib.contextmanager
def open_journal(output: Path) -> Iterator[Journal]:
    """Locks the journal of the file `output`. Write that file in the block, whose success removes the journal."""
    folder = output.with_name(f".{output.name}.unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    lock, finished = filelock.FileLock(folder / "lock", blocking=False), False
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is writing {output}. Wait for it, or choose another --out.") from None
    try:
        yield Journal(folder)
        finished = True
    finally:
        lock.release()
        if finished or not any(folder.glob("*.npz")):
            shutil.rmtree(folder, ignore_errors=True)
