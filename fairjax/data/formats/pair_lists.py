"""Lists of pairs, in LFW's form or as a table of paths, and LFW's lists of people."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path

import numpy as np

from fairjax.data.formats.image_tree import is_image_name
from fairjax.data.formats.path_index import PATH_COLUMNS, PathIndex
from fairjax.data.formats.people import Gallery, People, known_groups, known_people
from fairjax.data.verification import Pairs
from fairjax.errors import InputError
from fairjax.labels.tables import NoHeaderError, Table, factorize, read_table
from fairjax.labels.tables.cells import TEXT, composed, parse_flags
from fairjax.labels.tables.delimiters import read_fields
from fairjax.logged_warnings import DOUBT

_logger = logging.getLogger(__name__)
_PATH_STEMS = (*PATH_COLUMNS, "p")
# How a table tells a pair's two images apart, as in path1 and path2. deepface has file_x and img1_path.
_SIDES = ("{}1 {}2", "{}a {}b", "{}x {}y", "{}left {}right", "left{} right{}", "{}1path {}2path", "{}0 {}1")
_TRUTH_COLUMNS = ("same", "label", "issame", "genuine", "mated", "same_person")
# In some lists these are the truth, and in others what a system answered.
_DECISION_COLUMNS = ("match", "decision")
# The stems of the columns that describe a pair's two images, such as att1 and att2. The short ones are BFW's.
_IDENTITY_STEMS = ("id", "identity", "person")
_ATTRIBUTE_STEMS = {"group": ("group", "att"), "gender": ("gender", "g"), "ethnicity": ("ethnicity", "e")}


@dataclasses.dataclass(frozen=True)
class ListedPairs:
    """A list's content. `paths`, `identity` and the attributes have two consecutive entries for each pair."""

    file: Path
    lines: np.ndarray
    paths: list[str]
    same: np.ndarray
    identity: np.ndarray | None = None
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    folds: np.ndarray | None = None
    by_folder: bool = False  # The list has no labels, so `same` says whether a pair's folders are equal.

    def __post_init__(self) -> None:
        if self.same.all() or not self.same.any():
            raise InputError(f"{self.file} must list both pairs of one person and pairs of two.")

    def select(self, gallery: Gallery) -> Gallery:
        """Returns the images of `gallery` that the list uses, and the pairs among them."""
        names = gallery.paths()
        first, codes = distinct(self.paths)
        written, lines = [self.paths[entry] for entry in first], self.lines[first // 2]
        found = PathIndex(names).find_all(written, self.file, lines)
        if (found < 0).any():  # A list in LFW's form does not give the images' suffix.
            stems = PathIndex([os.path.splitext(name)[0] for name in names])
            lost = np.flatnonzero(found < 0)
            bare = [os.path.splitext(written[row])[0] for row in lost]
            found[lost] = stems.find_all(bare, self.file, lines[lost])
        if (found < 0).any():
            row = np.argmin(found)
            raise InputError(
                f"{self.file}, line {lines[row]}: the data set has no image {written[row]}; its first is {names[0]}. "
                "Is it the right one, and unpacked whole?"
            )
        used, rows = np.unique(found[codes], return_inverse=True)
        return self.describe(gallery.take(used), rows.reshape(-1, 2))

    def describe(self, gallery: Gallery, rows: np.ndarray) -> Gallery:
        """Returns `gallery` with the pairs, given their `rows` in it, and with what the list says of its images."""
        identity = gallery.identity if self.identity is None else self._per_image("person", self.identity, rows)
        folders = _folders(self.paths) if identity is None else []
        if all(folders) and len(set(folders)) > 1:
            identity = known_people(self._per_image("folder", np.array(folders), rows), self.file)
        if identity is not None and (identity == "").any():
            _logger.warning(
                f"{self.file}: {np.sum(identity == ''):,} images show no known person. The pairs' labels are used, and "
                "the identities are not."
            )
            identity = None
        if identity is not None:
            people = factorize(identity)[1][rows]
            wrong = np.flatnonzero((people[:, 0] == people[:, 1]) != self.same)
            if len(wrong) and self.by_folder:
                raise InputError(
                    f"{self.file}, line {self.lines[wrong[0]]}: the pair's folders and its people disagree about "
                    "whether it shows one person. Add a column named same, of 1 and 0."
                )
            if len(wrong):
                _logger.warning(
                    f"{self.file}: {len(wrong):,} pairs, the first on line {self.lines[wrong[0]]}, contradict who "
                    "their images are said to show. The pairs' labels are used, and the identities are not.",
                    extra=DOUBT,
                )
                identity = None
        attributes = {name: self._per_image(name, values, rows) for name, values in self.attributes.items()}
        pairs = Pairs.in_folds(rows, self.same) if self.folds is None else Pairs(rows, self.same, self.folds)
        return dataclasses.replace(
            gallery, identity=identity, attributes={**gallery.attributes, **attributes}, pairs=pairs
        )

    def _per_image(self, what: str, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        _, first = np.unique(rows, return_index=True)
        earlier = first[rows.ravel()]
        if (values != values[earlier]).any():
            entry = int(np.argmax(values != values[earlier]))
            raise InputError(
                f"{self.file}, lines {self.lines[earlier[entry] // 2]} and {self.lines[entry // 2]} disagree about "
                f"the {what} of {self.paths[entry]}."
            )
        return np.array(values[first].tolist())


def distinct(values: Iterable[Hashable]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the position at which each distinct value first appears, and every value's index among those."""
    seen: dict[Hashable, int] = {}
    return np.unique([seen.setdefault(value, entry) for entry, value in enumerate(values)], return_inverse=True)


def _folders(paths: list[str]) -> list[str]:
    return [path.replace("\\", "/").removeprefix("./").rpartition("/")[0] for path in paths]


def _same_by_name(path: Path, lines: np.ndarray, paths: list[str], identity: np.ndarray | None) -> np.ndarray:
    """Compares the people of a list that has no labels. Without `identity`, each folder is one person."""
    people = known_people(np.array(_folders(paths)), path) if identity is None else identity
    if (people == "").any():
        raise InputError(
            f"{path}, line {lines[np.argmax(people == '') // 2]}: nothing says whether the pair shows one person. "
            "Add a column named same, of 1 and 0."
        )
    return people[::2] == people[1::2]


def _both_columns(table: Table, stems: tuple[str, ...]) -> np.ndarray | None:
    for stem in stems:
        for sides in _SIDES:
            names = sides.format(stem, stem).split()
            if all(map(table.find, names)):
                return np.stack([table.cells(name) for name in names], axis=1).ravel()
    return None


def _stated_labels(table: Table, identity: np.ndarray | None) -> np.ndarray | None:
    """Reads the column that says which pairs show one person, and refuses one that another contradicts."""
    truths = list(filter(None, map(table.find, _TRUTH_COLUMNS)))
    columns = truths or list(filter(None, map(table.find, _DECISION_COLUMNS)))
    if not columns:
        return None
    same = table.flags(columns[0])
    for other in columns[1:]:
        try:
            flags = table.flags(other)
        except InputError:  # Beside `same`, a `label` may be anything.
            continue
        table.require(flags == same, f"{columns[0]!r} and {other!r} disagree. Remove the one that is not the truth.")
    if not truths and identity is not None:
        unknown = (identity == "").reshape(-1, 2).any(axis=1)
        problem = f"{columns[0]!r} contradicts the ids, so it may be a system's answer. Remove it, or rename it same."
        table.require(unknown | (same == (identity[::2] == identity[1::2])), problem)
    return same


def _from_table(table: Table) -> ListedPairs:
    cells = _both_columns(table, _PATH_STEMS)
    if cells is None:
        raise InputError(f"{table.path} needs the columns path1 and path2. It has {', '.join(table.columns[:10])}.")
    paths, lines = cells.tolist(), table.lines
    identity = _both_columns(table, _IDENTITY_STEMS)
    if identity is not None:
        identity = known_people(identity, table.path)
    same = _stated_labels(table, identity)
    by_folder = same is None and identity is None
    if same is None:
        same = _same_by_name(table.path, lines, paths, identity)
    found = {name: _both_columns(table, stems) for name, stems in _ATTRIBUTE_STEMS.items()}
    attributes = {name: values for name, values in found.items() if values is not None}
    lone = table.find("group1", "group2", "att1", "att2")
    if lone and "group" not in attributes:
        raise InputError(f"{table.path} has the column {lone}, but none for the other image. Add it, or name it group.")
    if table.find("group") and "group" not in attributes:
        attributes["group"] = np.repeat(table.labels("group"), 2)
    attributes = {name: known_groups(values, f"the {name} of {table.path}") for name, values in attributes.items()}
    folds = None
    if table.find("fold"):
        numbers = table.numbers("fold")
        table.require(np.isfinite(numbers), "the pair has no fold. Give it its fold's number.")
        folds = factorize(numbers)[1]
    return ListedPairs(table.path, lines, paths, same, identity, attributes, folds, by_folder)


def _from_paths(path: Path, rows: list[tuple[int, list[str]]]) -> ListedPairs:
    lines, paths, labels, width = np.array([number for number, _ in rows]), [], [], len(rows[0][1])
    for number, fields in rows:
        if sum(map(is_image_name, fields)) != 2 or len(fields) != width or width > 3:
            raise InputError(f"{path}, line {number}: expected two images' paths, and 1 or 0 on every line or none.")
        paths += [field for field in fields if is_image_name(field)]
        labels += [field for field in fields if not is_image_name(field)]
    if not labels:
        return ListedPairs(path, lines, paths, _same_by_name(path, lines, paths, None), by_folder=True)
    same = parse_flags(np.array(labels, TEXT), lambda row: f"{path}, line {lines[row]}")
    return ListedPairs(path, lines, paths, same)


def _from_names(path: Path, rows: list[tuple[int, list[str]]]) -> ListedPairs:
    paths, names = [], []
    for number, fields in rows:
        images = [fields[:2], fields[::2]] if len(fields) == 3 else [fields[:2], fields[2:]]
        if len(fields) not in (3, 4) or not all(image.isdecimal() and len(image) < 10 for _, image in images):
            raise InputError(
                f"{path}, line {number}: expected 'name n1 n2' or 'name1 n1 name2 n2' as in LFW, or a table with the "
                "columns path1, path2 and same."
            )
        paths += [f"{name}/{name}_{int(image):04d}.jpg" for name, image in images]
        names += [name for name, _ in images]
    identity = np.array(names)
    return ListedPairs(path, np.array([number for number, _ in rows]), paths, identity[::2] == identity[1::2], identity)


def read_pair_list(path: Path) -> ListedPairs:
    """Reads a table with the columns `path1`, `path2` and `same`, with or without its header, or a list like LFW's.

    A line of LFW's is `name n1 n2` for one person or `name1 n1 name2 n2` for two. Image n is `name/name_000n.jpg`.
    """
    rows = read_fields(path, (2, 3, 4))
    first = next(rows, None)
    if first is None:
        raise InputError(f"{path} lists no pairs.")
    if sum(map(is_image_name, first[1])) > 1:
        return _from_paths(path, [first, *rows])
    if sum(map(str.isdecimal, first[1])) < 2:  # Otherwise a person called p1 would pass for a header.
        with contextlib.suppress(NoHeaderError):
            headers = [sides.split()[0].format(stem) for sides in _SIDES for stem in _PATH_STEMS]
            return _from_table(read_table(path, expect=headers))
    return _from_names(path, [first, *rows])


def read_people(path: Path, people: People) -> People:
    """Returns the images of the people listed as `name` or `name count`, one a line."""
    numbers = {composed(name): label for label, name in enumerate(people.names.tolist())}
    listed, counts = [], people.counts
    rows = list(read_fields(path, (1, 2), keep_counts=True))
    with_counts = any(len(fields) > 1 for _, fields in rows)
    for number, (name, *stated) in rows:
        if name.isdecimal() and not stated and (with_counts or name not in numbers):
            continue  # This is the header, which counts the people. A number can also be a folder's name.
        if len(stated) > 1 or not all(count.isdecimal() and len(count) < 10 for count in stated):
            raise InputError(f"{path}, line {number}: expected a name and that person's number of images.")
        found, wanted = counts[numbers[name]] if name in numbers else 0, int(stated[0]) if stated else 1
        if found < wanted:
            raise InputError(f"{path}, line {number}: the data set has {found} images of {name}. Is it unpacked whole?")
        listed.append(numbers.get(name, -1))
    if not listed:
        raise InputError(f"{path} lists no people.")
    return people.take(np.isin(people.labels, listed))
