"""Our own .npz archives, such as maps. Each has its version in an array `format`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fairjax import files
from fairjax.labels.arrays import open_arrays, write_arrays


def read_archive(path: Path, *, version: int, remedy: str) -> dict[str, np.ndarray]:
    """Reads a file of `write_archive` whose format is at most `version`."""
    with open_arrays(path, remedy=remedy) as arrays:
        found = arrays.read("format").tolist() if "format" in arrays.names else None
        files.check_format(path, {"format": found}, version=version)
        return {name: arrays.read(name) for name in arrays.names if name != "format"}


def write_archive(
    path: Path, arrays: Mapping[str, ArrayLike], *, version: int, compress: bool = False, private: bool = False
) -> None:
    """Writes arrays of our own atomically, with `version` as the array `format`."""
    with files.atomic_path(path, private=private) as temporary:
        write_arrays(temporary, {"format": version, **arrays}, compress=compress)
