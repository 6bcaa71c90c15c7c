"""Reads anyone's .npz file. `outputs.archives` and `outputs.embedding_files` write and describe our own."""

import contextlib
import dataclasses
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fairjax import files
from fairjax.data.verification import Pairs
from fairjax.errors import InputError, check_choice, describe_choices
from fairjax.labels.tables.cells import column_key

EMBEDDINGS_FORMAT = 2  # Format 1 has its doubts as sentences.
MAX_ARRAY_BYTES = 8 * 2**30
ARRAY_ROLES = ("embeddings", "identity", "group")
PLAIN_MARK = b"fairjax embed "
MAPPED_MARK = b"fairjax debias "


@dataclasses.dataclass(frozen=True)
class Arrays:
    """An open .npz file. `renamed` gives the file's own name for each role that it does not call as we do."""

    path: Path
    archive: zipfile.ZipFile
    renamed: Mapping[str, str]

    @property
    def names(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self.archive.namelist() if name.endswith(".npy")]

    @property
    def is_mapped(self) -> bool:
        """Whether the embeddings have been through a map of `fairjax debias`."""
        return self.archive.comment.startswith(MAPPED_MARK)

    @property
    def origin(self) -> dict[str, Any]:
        """What `embeddings_comment` recorded. It is empty for another program's file, and for our earliest ones."""
        mark, brace, rest = self.archive.comment.partition(b"{")
        return json.loads(brace + rest) if mark in (PLAIN_MARK, MAPPED_MARK) and brace else {}

    def find(self, role: str) -> str:
        """Returns the file's own name for an array."""
        name = self.renamed.get(role, role)
        by_key = {column_key(own): own for own in self.names}
        if column_key(name) not in by_key:
            advice = f" Name it with --columns={role}=NAME." if role in ARRAY_ROLES else ""
            raise InputError(f"{self.path} has no array {name!r}.{advice} {describe_choices(name, self.names)}")
        return name if name in self.names else by_key[column_key(name)]

    def read(self, role: str) -> np.ndarray:
        name = self.find(role)
        with self.archive.open(f"{name}.npy") as file:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(file)
            where = f"{self.path}: {name!r}"
            if dtype.hasobject:
                raise InputError(
                    f"{where} holds Python objects, and loading those could run code. Save it with .astype(str)."
                )
            if math.prod(shape) * dtype.itemsize > MAX_ARRAY_BYTES:
                raise InputError(f"{where} is past the limit of {MAX_ARRAY_BYTES >> 30} GiB. Use a sample.")
            file.seek(0)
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
            arrays = Arrays(path, archive, renamed)
            if arrays.origin:
                files.check_format(path, arrays.origin, version=EMBEDDINGS_FORMAT)
            yield arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or not an .npz file ({error}). {remedy}") from error


@dataclasses.dataclass(frozen=True)
class AllImages:
    """Reads an open file with a row for every image, embedded or not."""

    arrays: Arrays
    embedded: int

    @property
    def label_names(self) -> list[str]:
        names = [name for name in self.arrays.names if not name.startswith(("failed/", "pairs/"))]
        return [name for name in names if name != self.arrays.find("embeddings")]

    def causes(self) -> np.ndarray | None:
        """Returns "" for each image that gave an embedding, or None if the file does not record failures.

        A file whose origin has `facts` records them, so it lacks their arrays only if nothing failed.
        """
        if "failed/cause" not in self.arrays.names and "facts" not in self.arrays.origin:
            return None
        return self._merged(np.full(self.embedded, ""), "failed/cause")

    def label(self, name: str) -> np.ndarray:
        values = self.arrays.read(name)
        if values.shape not in ((self.embedded,), (self.embedded, 1)):
            raise InputError(
                f"{self.arrays.path} has {self.embedded:,} embeddings, but {name!r} has shape {values.shape}. "
                "Give one value for each."
            )
        return self._merged(values.reshape(-1), f"failed/labels/{name}")

    def pairs(self) -> Pairs | None:
        if "pairs/rows" not in self.arrays.names:
            return None
        rows, same = self.arrays.read("pairs/rows"), self.arrays.read("pairs/same")
        folds, parts = (
            self.arrays.read(name) if name in self.arrays.names else None for name in ("pairs/folds", "pairs/parts")
        )
        count = self.embedded + len(self._failed_rows())
        is_whole = all(values is None or values.shape == rows.shape[:1] for values in (same, folds, parts))
        if not (is_whole and rows.shape[1:] == (2,) and np.isin(rows, np.arange(count)).all()):
            raise InputError(f"The pairs in {self.arrays.path} do not fit its images. Write it again.")
        return Pairs(rows.astype(int), same.astype(bool), folds, parts)

    def _failed_rows(self) -> np.ndarray:
        return self.arrays.read("failed/row") if "failed/cause" in self.arrays.names else np.empty(0, int)

    def _merged(self, values: np.ndarray, name: str) -> np.ndarray:
        rows = self._failed_rows()
        if not rows.size:
            return values
        others, every = self.arrays.read(name), np.arange(self.embedded + rows.size)
        order = np.concatenate([np.setdiff1d(every, rows), rows.reshape(-1)])
        if others.shape != rows.shape or len(order) != len(every):
            raise InputError(f"{self.arrays.path}: {name!r} does not fit 'failed/row'. Write the file again.")
        return np.concatenate([values, others])[np.argsort(order)]
