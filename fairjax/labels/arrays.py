"""Reads anyone's .npz and .npy files, and writes .npz files."""

import contextlib
import dataclasses
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fairjax.errors import InputError, check_choice, describe_choices
from fairjax.labels.provenance import Provenance
from fairjax.labels.tables.cells import column_key

MAX_ARRAY_BYTES = 8 * 2**30
ARRAY_ROLES = ("embeddings", "identity", "group", "key")


@dataclasses.dataclass(frozen=True)
class Arrays:
    """An open .npz file. `renamed` gives the file's own name for each role that it does not call as we do."""

    path: Path
    archive: zipfile.ZipFile
    renamed: Mapping[str, str]
    provenance: Provenance

    @property
    def names(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self.archive.namelist() if name.endswith(".npy")]

    def find(self, role: str) -> str:
        """Returns the file's own name for an array."""
        name = self.renamed.get(role, role)
        by_key = {column_key(own): own for own in self.names}
        if column_key(name) not in by_key:
            advice = f" Name it with --columns={role}=NAME." if role in ARRAY_ROLES else ""
            raise InputError(f"{self.path} has no array {name!r}.{advice} {describe_choices(name, self.names)}")
        return name if name in self.names else by_key[column_key(name)]

    def layout(self, name: str) -> tuple[tuple[int, ...], np.dtype]:
        """Returns an array's shape and type, without reading it."""
        with self.archive.open(f"{name}.npy") as file:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(file)
        return shape, dtype

    def read(self, role: str) -> np.ndarray:
        name = self.find(role)
        shape, dtype = self.layout(name)
        where = f"{self.path}: {name!r}"
        if dtype.hasobject:
            raise InputError(f"{where} holds Python objects, which could run code. Save it with .astype(str).")
        if math.prod(shape) * dtype.itemsize > MAX_ARRAY_BYTES:
            raise InputError(f"{where} is past the limit of {MAX_ARRAY_BYTES >> 30} GiB. Use a sample.")
        with self.archive.open(f"{name}.npy") as file:
            return np.lib.format.read_array(file)


@contextlib.contextmanager
def open_arrays(
    path: Path, renamed: Mapping[str, str] = {}, *, remedy: str = "Write it with numpy.savez."
) -> Iterator[Arrays]:
    """Opens anyone's .npz file. Any failure to read it, within the block too, becomes an `InputError`."""
    for role in renamed:
        check_choice("A role in --columns", role, ARRAY_ROLES)
    try:
        with zipfile.ZipFile(path) as archive:
            yield Arrays(path, archive, renamed, Provenance.from_comment(archive.comment, path))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or not an .npz file ({error}). {remedy}") from error


def write_arrays(path: Path, arrays: Mapping[str, ArrayLike], *, compress: bool = False, comment: bytes = b"") -> None:
    """`np.savez` would take some names of arrays for its own arguments, and would pickle NumPy's strings."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED) as archive:
        archive.comment = comment
        for name, values in arrays.items():
            array = np.asarray(values)
            if array.dtype.kind in "OT":
                array = np.array(array.tolist(), str)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)


def check_embeddings(path: Path, values: np.ndarray) -> np.ndarray:
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.size:
        raise InputError(f"{path} must hold embeddings of shape [rows, values], not {values.dtype} of {values.shape}.")
    return values


def read_npy(path: Path) -> np.ndarray:
    try:
        if path.stat().st_size <= MAX_ARRAY_BYTES:
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects, which could run code ({error}). "
            "Write it with numpy.save, and text with .astype(str)."
        ) from error
    raise InputError(f"{path} is past the limit of {MAX_ARRAY_BYTES >> 30} GiB. Use a sample.")
