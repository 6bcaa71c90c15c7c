"""Chooses the evidence by person: `--people` and `--max-images`."""

from pathlib import Path

import numpy as np

from fairjax.data.formats.groups import IDENTITY_COLUMNS
from fairjax.errors import InputError
from fairjax.labels.tables import as_names, factorize, identity_names
from fairjax.labels.tables.cells import column_key
from fairjax.labels.tables.delimiters import read_fields


def listed_people(path: Path, identity: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Returns which entries of `identity` the file lists, and a warning if it lists others too.

    The file has a name a line, or LFW's `name count`, and may have a header.
    """
    people, codes = factorize(identity_names(identity)[0])
    known = set(people) - {""}
    lines = [fields for _, fields in read_fields(path, (1, 2), keep_counts=True)]
    if any(len(fields) == 2 and fields[1].isdecimal() for fields in lines):
        lines = [fields for fields in lines if len(fields) > 1 or not fields[0].isdecimal()]  # LFW counts its people.
    whole = as_names([" ".join(fields) for fields in lines]).tolist()
    first = as_names([fields[0] for fields in lines]).tolist()
    names = [line if line in known else name for line, name in zip(whole, first, strict=True)]
    if names and names[0] not in known and column_key(names[0]) in map(column_key, (*IDENTITY_COLUMNS, "name")):
        del names[0]
    listed, absent = known.intersection(names), sorted(set(names) - known)
    if not listed:
        raise InputError(f"{path} lists none of the input's people, such as {people[-1]!r}. Give one name a line.")
    warnings = []
    if absent:
        warnings.append(f"The input lacks {len(absent):,} of the people in {path.name}, such as {absent[0]!r}.")
    return np.array([name in listed for name in people])[codes], warnings


def first_images(identity: np.ndarray, most: int) -> np.ndarray:
    """Returns a mask of the first `most` images of each person, and of every image that shows no known person."""
    names = identity_names(identity)[0]
    codes = factorize(names)[1]
    order = np.argsort(codes, kind="stable")
    rank = np.empty(len(codes), int)
    rank[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return (rank < most) | (names == "")
