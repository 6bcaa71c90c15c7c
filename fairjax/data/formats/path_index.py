"""Finds the image that a table or a list means by a path."""

from collections.abc import Sequence

import numpy as np

from fairjax.errors import InputError
from fairjax.labels.tables.cells import composed

PATH_COLUMNS = (
    "path",
    "image",
    "file",
    "filename",
    "image_path",
    "file_path",
    "image_id",
    "image_name",
    "img",
    "img_filename",
)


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
        parts = [part for part in composed(path).replace("\\", "/").split("/") if part not in ("", ".")]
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
