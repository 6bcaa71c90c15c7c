"""Makes way for a new file, and removes what a dead writer left in its place."""

import contextlib
import os
import re
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from fairjax.errors import InputError
from fairjax.files import PARTIAL_SUFFIX, atomic_path

_PARTIAL = re.compile(rf"\.(?P<target>.+?)\.(?P<pid>\d{{1,9}})(@(?P<host>[^@]*))?{re.escape(PARTIAL_SUFFIX)}")
_DAY = 24 * 3600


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


def check_writable(folder: Path, output: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"Cannot write to {output}: {nearest} is a file. Choose another place for the output.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {output}: {nearest} is read-only. Choose another place for the output.")


def check_new_file(path: Path, suffix: str) -> None:
    """Refuses an output file that exists or that could not be written, and creates nothing."""
    if path.suffix.lower() != suffix:
        raise InputError(f"--out is {path}, but must name a file that ends in {suffix}.")
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Remove it, or choose another --out.")
    check_writable(path.parent, path)


@contextlib.contextmanager
def new_file(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yields a temporary path that becomes `path` if the block succeeds, unless another process got there first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    remove_dead_partials(path.parent)
    with atomic_path(path, private=private) as temporary:
        yield temporary
        check_new_file(path, path.suffix.lower())
