"""Reads a list of pairs of images, in LFW's form, in CPLFW's, or as a table of paths, and finds its images."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError, format_names
from fairjax.labels import roles
from fairjax.labels.categories import read_groups
from fairjax.labels.columns import Columns
from fairjax.labels.pair_columns import find_genuine, read_pair_columns, sides_equal
from fairjax.labels.pairs import Pairs
from fairjax.labels.paths import PathIndex, whole_folders
from fairjax.labels.reading import Reading
from fairjax.labels.tables import NoHeaderError, factorize, identity_names, is_typed_file, read_table
from fairjax.labels.tables.delimiters import read_fields

_FILE_NAME = re.compile(r".+\.[a-zA-Z][a-zA-Z0-9]{1,3}")
_NUMBERED_IMAGE = re.compile(r"_\d+\.\w+$")
_ATTRIBUTES = ("group", *roles.BFW_STEMS.values())
Lines = Sequence[tuple[int, list[str]]]


@dataclasses.dataclass(frozen=True)
class ListedImages:
    """What a list says of the images that it uses, and the pairs among those."""

    identity: np.ndarray | None
    attributes: Mapping[str, np.ndarray]
    pairs: Pairs
    reading: Reading


@dataclasses.dataclass(frozen=True)
class ListedPairs:
    """A list's content. `paths`, `identity` and the attributes have two consecutive entries for each pair.

    Attributes:
        states_people: whether the list names the people, so that they outrank the data set's.
    """

    file: Path
    lines: np.ndarray
    paths: list[str]
    same: np.ndarray
    identity: np.ndarray | None
    states_people: bool
    attributes: Mapping[str, np.ndarray]
    folds: np.ndarray | None
    reading: Reading

    def find(self, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Returns which of the images `names` the list uses, and [pairs, 2] positions among those."""
        written, codes = factorize(np.array(self.paths))
        lines = self.lines[np.unique(codes, return_index=True)[1] // 2]
        found = PathIndex(names).find_all(written, self.file, lines)
        if (found < 0).any():  # A list in LFW's form does not give the images' suffix.
            lost = np.flatnonzero(found < 0)
            bare = [os.path.splitext(written[row])[0] for row in lost]
            found[lost] = PathIndex([os.path.splitext(name)[0] for name in names]).find_all(
                bare, self.file, lines[lost]
            )
        if (found < 0).any():
            entry = np.argmax(found[codes] < 0)
            raise InputError(
                f"{self.file}, line {self.lines[entry // 2]}: the data set has no image {self.paths[entry]}; its first "
                f"is {names[0]}. Is it the right one, and unpacked whole?"
            )
        used, rows = np.unique(found[codes], return_inverse=True)
        return used, rows.reshape(-1, 2)

    def describe(self, rows: np.ndarray, identity: np.ndarray | None) -> ListedImages:
        """Describes the images at the positions `rows`, to which the data set gives `identity`."""
        if self.identity is not None and (self.states_people or identity is None):
            identity = self._per_image("person", self.identity, rows)
        reading = self.reading
        if identity is not None:
            people = factorize(identity)[1][rows]
            wrong, unknown = (people[:, 0] == people[:, 1]) != self.same, np.sum(identity == "")
            if unknown:
                finding = f"{unknown:,} images show no known person"
            else:
                finding = (
                    f"{wrong.sum():,} pairs, the first on line {self.lines[wrong.argmax()]}, contradict their people"
                )
            if unknown or wrong.any():
                text = f"In {self.file.name}, {finding}. The pairs' labels are used, and the identities are not."
                identity, reading = None, reading | Reading(doubts=(Doubt(text, stops_pass=not unknown),))
        attributes = {name: self._per_image(name, values, rows) for name, values in self.attributes.items()}
        pairs = Pairs.in_folds(rows, self.same) if self.folds is None else Pairs(rows, self.same, self.folds)
        return ListedImages(identity, attributes, pairs, reading)

    def _per_image(self, what: str, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        first = np.unique(rows, return_index=True)[1]
        earlier = first[rows.ravel()]
        if (values != values[earlier]).any():
            entry = int(np.argmax(values != values[earlier]))
            raise InputError(
                f"{self.file}, lines {self.lines[earlier[entry] // 2]} and {self.lines[entry // 2]} disagree about "
                f"the {what} of {self.paths[entry]}."
            )
        return np.array(values[first].tolist())


def _of_paths(path: Path, lines: Lines) -> list[dict[str, str]]:
    pairs, width = [], len(lines[0][1])
    for number, fields in lines:
        images = list(filter(_FILE_NAME.fullmatch, fields))
        if len(images) != 2 or len(fields) != width or width > 3:
            raise InputError(f"{path}, line {number}: expected two images' paths, and 1 or 0 on every line or none.")
        labels = [cell for cell in fields if cell not in images]
        pairs.append(dict(zip(("path1", "path2", "same"), images + labels, strict=False)))
    return pairs


def _of_two_lines(path: Path, lines: Lines) -> list[dict[str, str]]:
    """A genuine pair has the label 1 in CPLFW, and its fold's number in CALFW. The image `Ann_2.jpg` shows Ann."""
    pairs = []
    for index in range(0, len(lines), 2):
        number, first = lines[index]
        second = lines[index + 1][1] if index + 1 < len(lines) else []
        if not (len(first) == len(second) == 2 and first[1] == second[1] and first[1].isdecimal()):
            raise InputError(f"{path}, line {number}: expected two lines of an image and one label, 0 for two people.")
        pairs.append({"path1": first[0], "path2": second[0], "same": str(int(int(first[1]) > 0))})
    names = [[_NUMBERED_IMAGE.sub("", pair[side].rpartition("/")[2]) for side in ("path1", "path2")] for pair in pairs]
    if any((first == second) != (pair["same"] == "1") for pair, (first, second) in zip(pairs, names, strict=True)):
        return pairs
    return [pair | {"id1": first, "id2": second} for pair, (first, second) in zip(pairs, names, strict=True)]


def _of_names(path: Path, lines: Lines) -> list[dict[str, str]]:
    pairs = []
    for number, fields in lines:
        images = [fields[:2], fields[::2]] if len(fields) == 3 else [fields[:2], fields[2:]]
        if len(fields) not in (3, 4) or not all(image.isdecimal() and len(image) < 10 for _, image in images):
            raise InputError(
                f"{path}, line {number}: expected 'name n1 n2' or 'name1 n1 name2 n2' as in LFW, or a table with the "
                "columns path1, path2 and same."
            )
        first, second = (f"{name}/{name}_{int(image):04d}.jpg" for name, image in images)
        pairs.append({"path1": first, "path2": second, "id1": images[0][0], "id2": images[1][0]})
    return pairs


def _open_list(path: Path) -> Columns:
    """Returns a list in any of its forms as the columns of a table."""
    headers = [first.format(stem) for first, _ in roles.SIDES for stem in roles.PAIR_STEMS["path"]]
    if is_typed_file(path):
        return Columns.of_table(read_table(path, headers))
    rows = read_fields(path, (2, 3, 4))
    first = next(rows, None)
    if first is None:
        raise InputError(f"{path} lists no pairs.")
    images, counts = (sum(map(bool, map(test, first[1]))) for test in (_FILE_NAME.fullmatch, str.isdecimal))
    if images < 2 and counts < 2:  # Otherwise a person called p1 would pass for a header.
        with contextlib.suppress(NoHeaderError):
            return Columns.of_table(read_table(path, headers))
    lines = [first, *rows]
    if len(first[1]) == 2 and images < 2:
        lines = lines if counts else lines[1:]  # Some copies of CPLFW's list have a header.
        pairs, lines = _of_two_lines(path, lines), lines[::2]
    else:
        pairs = _of_paths(path, lines) if images > 1 and counts < 2 else _of_names(path, lines)
    if not pairs:
        raise InputError(f"{path} lists no pairs.")
    cells = {name: [pair[name] for pair in pairs] for name in pairs[0]}
    return Columns.of_arrays(cells, str(path), np.array([number for number, _ in lines]))


def read_pair_list(path: Path) -> ListedPairs:
    """Reads a table with the columns `path1`, `path2` and `same`, with or without its header, or a list like LFW's.

    A line of LFW's is `name n1 n2` for one person or `name1 n1 name2 n2` for two. Image n is `name/name_000n.jpg`.
    CPLFW and CALFW give a pair two lines, each with an image and the pair's label.
    """
    opened = _open_list(path)
    table = read_pair_columns(opened)
    paths, people, fold = (table.columns.find(name) for name in ("path", "identity", "fold"))
    if paths is None or paths.lines is None:
        raise InputError(f"{path} needs the columns path1 and path2. It has {format_names(opened.names, 10)}.")
    if not (people or table.labels):
        raise InputError(f"Nothing in {path} says which pairs show one person. Add a column named same, of 1 and 0.")
    same, reading = find_genuine(table, people, np.ones(opened.size, bool))
    if not (table.labels or "id1" in table.roles):
        folders = whole_folders(paths.coded)
        problem = "the pair's folders do not settle whether it shows one person. Add a column named same, of 1 and 0."
        paths.require(sides_equal(folders) == same, problem)
    if same.all() or not same.any():
        raise InputError(f"{path} must list both pairs of one person and pairs of two.")
    doubts, attributes, folds = opened.doubts + reading.doubts, {}, None
    for column in table.columns.find_all(*_ATTRIBUTES):
        values, found = read_groups(column)
        attributes[column.name.lower()] = values.ravel() if values.ndim == 2 else values.repeat(2)
        doubts += found
    if fold:
        fold.require(np.isfinite(fold.numbers()), "the pair has no fold. Give it its fold's number.")
        folds = factorize(fold.numbers())[1]
    identity = identity_names(people.values)[0].ravel() if people else None
    reading = Reading(pairs=f"{path.name}: {same.sum():,} genuine and {np.sum(~same):,} impostor", doubts=doubts)
    listed = paths.values.ravel().tolist()
    return ListedPairs(path, paths.lines, listed, same, identity, "id1" in table.roles, attributes, folds, reading)
