"""Tells our figures from the user's, and a dead writer's temporary files from a live one's."""

import contextlib
import os
import re
import socket
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from fairjax.files import PARTIAL_SUFFIX, file_digest, read_json, write_json
from fairjax.migrations import unrecorded_figures

_FORMAT = 1
_SUFFIXES = (".svg", ".pdf")
_PARTIAL = re.compile(rf"\.(?P<target>.+?)\.(?P<pid>\d{{1,9}})(@(?P<host>[^@]*))?{re.escape(PARTIAL_SUFFIX)}")
_DAY = 24 * 3600


class OwnFigures:
    """The figures in `folder` that we wrote, and that nobody has changed since.

    The file `record` lists each with its SHA-256, or with None from just before it is written until `seal`.
    """

    def __init__(self, folder: Path, record: Path, report: Path) -> None:
        self._folder, self._record, self._report = folder, record, report

    def reserve(self, name: str) -> Path:
        """Returns a path without a suffix. It ends in a number if the user has a figure called `name`."""
        own, stem, copy = self._own(), name, 1
        while any(stem + end not in own and os.path.lexists(self._folder / (stem + end)) for end in _SUFFIXES):
            copy += 1
            stem = f"{name}-{copy}"
        self._folder.mkdir(parents=True, exist_ok=True)
        self._save(own | {stem + end: None for end in _SUFFIXES})
        return self._folder / stem

    def seal(self) -> None:
        own = self._own()
        if None in own.values():
            self._save({name: file_digest(self._folder / name) for name in own})

    def remove(self) -> None:
        for name in self._own():
            (self._folder / name).unlink()
        if self._folder.is_dir():
            self._save({})

    def _save(self, digests: dict[str, str | None]) -> None:
        write_json(self._record, digests, version=_FORMAT)

    def _own(self) -> dict[str, str | None]:
        if not self._record.exists():
            return {path.name: file_digest(path) for path in unrecorded_figures(self._folder, self._report)}
        listed = read_json(self._record, version=_FORMAT)
        present = [path for path in self._folder.glob("*") if path.name in listed and path.is_file()]
        return {path.name: listed[path.name] for path in present if listed[path.name] in (None, file_digest(path))}


def remove_dead_partials(folder: Path, is_locked: Callable[[str], bool] = lambda name: False) -> None:
    """Removes the temporary files of `files.atomic_path` whose writer is dead.

    A process on another host cannot be asked. It is taken for dead if it has written nothing for a day, or if
    `is_locked` says of its file's name that only the caller may write that file now.
    """
    for path in folder.glob(f".*{PARTIAL_SUFFIX}"):
        parts = _PARTIAL.fullmatch(path.name)
        if parts is None:
            continue
        with contextlib.suppress(OSError):  # Its writer has just finished, or it is another user's.
            if parts["host"] in (None, socket.gethostname()):
                is_dead = not psutil.pid_exists(int(parts["pid"]))
            else:
                is_dead = is_locked(parts["target"]) or time.time() - path.stat().st_mtime > _DAY
            if is_dead:
                path.unlink()
