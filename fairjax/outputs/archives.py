"""Our own .npz archives, and their format versions.

An archive that is wholly ours, such as a map, has its version in an array `format`. A file of embeddings also holds the
user's arrays, which may have any name. So its version, and what made it, stand in the comment of the zip file.
"""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairjax import files
from fairjax.labels.arrays import EMBEDDINGS_FORMAT, MAPPED_MARK, PLAIN_MARK, open_arrays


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
        _write(temporary, {"format": version, **arrays}, compress=compress)


def embeddings_comment(origin: Mapping[str, Any], *, mapped: bool) -> bytes:
    return (MAPPED_MARK if mapped else PLAIN_MARK) + json.dumps({**origin, "format": EMBEDDINGS_FORMAT}).encode()


def write_embeddings(
    path: Path, arrays: Mapping[str, ArrayLike], *, mapped: bool, origin: Mapping[str, Any] = {}
) -> None:
    """Writes embeddings and their labels. The version is also the array `format`, unless a label has that name."""
    _write(path, {"format": EMBEDDINGS_FORMAT, **arrays}, comment=embeddings_comment(origin, mapped=mapped))


def _write(path: Path, arrays: Mapping[str, ArrayLike], *, compress: bool = False, comment: bytes = b"") -> None:
    """`np.savez` would take some names of arrays for its own arguments, and would pickle NumPy's strings."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED) as archive:
        archive.comment = comment
        for name, values in arrays.items():
            array = np.asarray(values)
            if array.dtype.kind in "OT":
                array = np.array(array.tolist(), str)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
