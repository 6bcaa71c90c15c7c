"""Reads the files that `fairjax audit` takes into the arguments of `audit_scores` and `audit_embeddings`."""

import contextlib
import dataclasses
import logging
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.audit.groups import as_names
from fairjax.errors import InputError, check_choice, describe_choices
from fairjax.files import check_format
from fairjax.tables import NoHeaderError, Table, read_lines, read_table
from fairjax.tables.cells import MISSING, TEXT, column_key, parse_flags, parse_numbers

MAX_ARRAY_BYTES = 8 * 2**30
_DISTANCES = ("distance", "distances", "dist")
_SCORES = ("score", "scores", "similarity", "cosine", "cosine similarity", "similarity score", *_DISTANCES)
_ALIASES = {
    "score": _SCORES,
    "same": ("same", "is same", "genuine", "is genuine", "mated", "match", "is match", "label"),
    "id1": ("id1", "identity1", "person1", "subject1", "id a"),
    "id2": ("id2", "identity2", "person2", "subject2", "id b"),
}
TABLE_ROLES = (*_ALIASES, "group", "group1", "group2")
ARRAY_ROLES = ("embeddings", "identity", "group")

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Selection:
    """Which columns or arrays to use.

    Attributes:
        renamed: the file's own name for each role that it does not call as we do.
        group_by: those whose values are groups. By default `group`, if there is one.
        flags: those that are yes/no attributes. "all" stands for every one that holds only yes and no.
    """

    renamed: Mapping[str, str]
    group_by: Sequence[str]
    flags: Sequence[str]


def _both_sides(table: Table, name: str, renamed: Mapping[str, str]) -> list[str]:
    """Returns the columns of an attribute: one for each image, else one for the pair, else none."""
    sides = [table.find(renamed.get(f"{name}{side}", f"{name}{side}")) for side in "12"]
    if sides[0] and sides[1]:
        return [sides[0], sides[1]]
    single = table.find(renamed.get(name, name))
    if not single and any(sides):
        raise InputError(f"{table.path} has the column {sides[0] or sides[1]!r} but none for the pair's other image.")
    return [single] if single else []


def _stacked(columns: list[np.ndarray]) -> np.ndarray:
    return columns[0] if len(columns) == 1 else np.stack(columns, axis=1)


def _yes_or_no(cells: np.ndarray) -> bool:
    try:
        parse_flags(cells, str)
    except InputError:
        return False
    return True


def _table_attributes(table: Table, selection: Selection, used: set[str | None]) -> dict[str, np.ndarray]:
    def columns(name: str) -> list[str]:
        if found := _both_sides(table, name, selection.renamed):
            return found
        raise InputError(f"{table.path} has no column {name!r}. {describe_choices(name, table.columns)}")

    group_by = selection.group_by or ["group"] * bool(_both_sides(table, "group", selection.renamed))
    if not (group_by or selection.flags) and (spare := [name for name in table.columns if name not in used]):
        logger.info("%s has no column `group`. To use one of %s, add --group-by.", table.path, ", ".join(spare[:8]))
    attributes = {name: _stacked([table.cells(column) for column in columns(name)]) for name in group_by}
    flags = list(selection.flags)
    if flags == ["all"]:
        used = used | {column for name in group_by for column in columns(name)}
        spare = [name for name in table.columns if name not in used and _yes_or_no(table.cells(name))]
        paired = {name for name in spare if name[-1] in "12" and {name[:-1] + "1", name[:-1] + "2"} <= set(spare)}
        flags = list(dict.fromkeys(name[:-1].rstrip(" _-.") if name in paired else name for name in spare))
        if not flags:
            raise InputError(f"{table.path} has no further column that holds only yes and no.")
    return attributes | {name: _stacked([table.flags(column) for column in columns(name)]) for name in flags}


def _read_labelled_scores(path: Path, no_header: NoHeaderError) -> dict[str, Any]:
    """Reads a file with no header and two columns, a label and a score, in either order."""
    try:
        table = read_table(path, header=False)
    except InputError:
        raise no_header from None
    labels = [name for name in table.columns if _yes_or_no(table.cells(name))]
    if len(table.columns) != 2 or len(labels) != 1:
        raise no_header
    return {"scores": table.numbers("2" if labels == ["1"] else "1"), "same": table.flags(labels[0])}


def read_score_table(path: Path, selection: Selection) -> dict[str, Any]:
    """Returns arguments for `audit_scores`."""
    for role in selection.renamed:
        check_choice("A role in --columns", role, TABLE_ROLES)
    aliases = {role: [selection.renamed[role]] if role in selection.renamed else _ALIASES[role] for role in _ALIASES}
    try:
        table = read_table(path, [*selection.renamed.values(), "score", "same", "id1", "id2", *_SCORES[1:], "label"])
    except NoHeaderError as error:
        advice = "Name its columns with --columns=score=NAME,same=NAME, or give two lists as --genuine and --impostor."
        no_header = NoHeaderError(f"{error} {advice}")
        if selection.renamed or selection.group_by or selection.flags:
            raise no_header from None
        return _read_labelled_scores(path, no_header)
    for name in selection.renamed.values():
        table.cells(name)
    score, same, first, second = (table.find(*names) for names in aliases.values())
    if score is None or bool(first) != bool(second) or not (same or first):
        role = "score" if score is None else "id2" if first else "id1" if second else "same"
        raise InputError(
            f"{path} has no column {role!r}, only {', '.join(table.columns[:20])}. Name it with --columns={role}=NAME."
        )
    identities = _stacked([table.cells(first), table.cells(second)]) if first and second else None
    if same:
        genuine = table.flags(same)
    else:
        assert identities is not None
        if (blank := (identities == "").any(axis=1)).any():
            raise InputError(f"{path}, line {table.line(int(blank.argmax()))}: no identity, and no column `same`.")
        logger.info("%s has no column `same`, so a pair is genuine where %s equals %s.", path, first, second)
        genuine = identities[:, 0] == identities[:, 1]
    return {
        "scores": table.numbers(score),
        "same": genuine,
        "identities": identities,
        "attributes": _table_attributes(table, selection, {score, same, first, second}),
        "distances": True if column_key(score) in _DISTANCES else None,
    }


def _read_list(path: Path) -> np.ndarray:
    numbers: list[int] = []
    cells: list[str] = []
    for number, line in read_lines(path):
        cell = line.strip(',;\t "')
        words = cell[:1] == "#" or (not cells and cell[:1].isalpha())  # A comment, a title or a header.
        if cell and (not words or cell.lower() in (*MISSING, "inf")):
            numbers.append(number)
            cells.append(cell)
    if not cells:
        raise InputError(f"{path} holds no scores. It needs one number on each line.")
    return parse_numbers(np.array(cells, TEXT), lambda row: f"{path}, line {numbers[row]}")


def read_score_lists(genuine: Path, impostor: Path) -> dict[str, Any]:
    """Returns arguments for `audit_scores` from two files of one score a line."""
    lists = [_read_list(genuine), _read_list(impostor)]
    return {"scores": np.concatenate(lists), "same": np.repeat([True, False], [len(scores) for scores in lists])}


def _read_array(path: Path, archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as file:
        old = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise InputError(
                f"{path}: {name!r} holds Python objects, and loading those could run code. Save it with .astype(str)."
            )
        if math.prod(shape) * dtype.itemsize > MAX_ARRAY_BYTES:
            raise InputError(f"{path}: {name!r} is past the limit of {MAX_ARRAY_BYTES >> 30} GiB. Use a sample.")
        file.seek(0)
        return np.lib.format.read_array(file)


@dataclasses.dataclass(frozen=True)
class Arrays:
    """An open .npz file. `renamed` is as in `Selection`."""

    path: Path
    archive: zipfile.ZipFile
    renamed: Mapping[str, str]

    @property
    def names(self) -> list[str]:
        return [name.removesuffix(".npy") for name in self.archive.namelist() if name.endswith(".npy")]

    def find(self, role: str) -> str:
        """Returns the file's own name for an array."""
        name, by_key = self.renamed.get(role, role), {column_key(name): name for name in self.names}
        if column_key(name) not in by_key:
            advice = f" Name it with --columns={role}=NAME." * (role in ARRAY_ROLES)
            raise InputError(f"{self.path} has no array {name!r}.{advice} {describe_choices(name, self.names)}")
        return name if name in self.names else by_key[column_key(name)]

    def read(self, role: str) -> np.ndarray:
        return _read_array(self.path, self.archive, self.find(role))


@contextlib.contextmanager
def open_arrays(
    path: Path, renamed: Mapping[str, str] = {}, *, version: int = 1, remedy: str = "Write it with numpy.savez."
) -> Iterator[Arrays]:
    """Opens an .npz file. Any failure to read it, within the block too, becomes an `InputError`."""
    for role in renamed:
        check_choice("A role in --columns", role, ARRAY_ROLES)
    try:
        with zipfile.ZipFile(path) as archive:
            arrays = Arrays(path, archive, renamed)
            # Any other `format`, such as "RGB", is the user's own array.
            if "format" in arrays.names and isinstance(found := arrays.read("format").tolist(), int):
                check_format(path, {"format": found}, version=version)
            yield arrays
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged or not an .npz file ({error}). {remedy}") from error


def _embedding_arguments(arrays: Arrays, selection: Selection) -> dict[str, Any]:
    path, present, array = arrays.path, arrays.names, arrays.read

    def yes_or_no(name: str) -> np.ndarray:
        return parse_flags(as_names(array(name)).reshape(-1), lambda row: f"{path}, array {name!r}, row {row}")

    arguments: dict[str, Any] = {"embeddings": array("embeddings"), "identity": array("identity")}
    group_by = selection.group_by or ["group"] * ("group" in map(column_key, present) or "group" in selection.renamed)
    attributes = {name: as_names(array(name)) for name in group_by}
    flags = selection.flags
    if list(flags) == ["all"]:
        used = {column_key(selection.renamed.get(role, role)) for role in (*ARRAY_ROLES, *group_by)}
        spare = {name: array(name) for name in present if column_key(name) not in used}
        shape = arguments["embeddings"].shape[:1]
        flags = [name for name, values in spare.items() if values.shape == shape and _yes_or_no(as_names(values))]
        if not flags:
            raise InputError(f"{path} has no further array that holds only yes and no.")
    return arguments | {"attributes": attributes | {name: yes_or_no(name) for name in flags}}


def read_embeddings(path: Path, selection: Selection) -> dict[str, Any]:
    """Returns arguments for `audit_embeddings` from an .npz file."""
    with open_arrays(path, selection.renamed) as arrays:
        return _embedding_arguments(arrays, selection)
