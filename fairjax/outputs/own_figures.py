"""Tells our figures from the user's."""

import os
from pathlib import Path

from fairjax.files import file_digest, read_json, write_json
from fairjax.migrations import unrecorded_figures

_FORMAT = 1
_SUFFIXES = (".svg", ".pdf")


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
