"""Finds the image that a table or a list means by a path, and the folder that may name its person."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.tables.cells import TEXT, factorize, nfc
from fairjax.labels.tables.coded import Coded


def _parts(path: str) -> list[str]:
    return [part for part in nfc(path).replace("\\", "/").split("/") if part not in ("", ".")]


def name_splits(folders: Iterable[str]) -> bool:
    """Whether folders are called train, val and the like, and so are no people."""
    words = {word for spellings in roles.SPLIT_VALUES.values() for word in spellings if not word.isdecimal()}
    return {folder.casefold() for folder in folders} <= {*words, ""}


def folders_of(paths: np.ndarray | Coded) -> Coded | None:
    """Returns each path's first folder below those that all paths share and below any split, or None if none has."""
    distinct, codes = factorize(paths)
    folders = [_parts(str(path))[:-1] for path in distinct]
    levels = zip(*filter(None, folders), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1 or name_splits(names), levels)))
    names = [parts[shared] if len(parts) > shared else "" for parts in folders]
    return Coded(np.array(names, TEXT), codes) if any(names) else None


def whole_folders(paths: np.ndarray | Coded) -> Coded:
    """Returns each path without its file's name."""
    distinct, codes = factorize(paths)
    return Coded(np.array(["/".join(_parts(path)[:-1]) for path in distinct], TEXT), codes)


class PathIndex:
    """Matches paths to names. A path may have extra leading folders, or lack some if it still fits only one image."""

    def __init__(self, names: Sequence[str]) -> None:
        self._whole = {name: row for row, name in enumerate(names)}
        self._by_ending: dict[int, dict[str, list[str]]] = {}

    def find_all(self, paths: Sequence[str], file: object, lines: np.ndarray) -> np.ndarray:
        """Returns the row of each path's image, or -1. A path that fits several is refused by `file` and line."""
        return np.array([self._find(path, file, line) for path, line in zip(paths, lines.tolist(), strict=True)], int)

    def _find(self, path: str, file: object, line: int) -> int:
        if path in self._whole:
            return self._whole[path]
        parts = _parts(path)
        for start in range(len(parts)):
            tail = "/".join(parts[start:])
            if tail in self._whole:
                return self._whole[tail]
        matches = self._endings(len(parts)).get("/".join(parts), [])
        if len(matches) > 1:
            raise InputError(
                f"{file}, line {line}: several images are named {path}. Write its folder too, as in {matches[0]}."
            )
        return self._whole[matches[0]] if matches else -1

    def _endings(self, length: int) -> dict[str, list[str]]:
        if length not in self._by_ending:
            endings = self._by_ending[length] = {}
            for name in self._whole:
                if 0 < length <= name.count("/"):
                    endings.setdefault("/".join(name.split("/")[-length:]), []).append(name)
        return self._by_ending[length]
