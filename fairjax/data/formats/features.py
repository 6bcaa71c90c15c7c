"""Reads rows of features with their labels: an .npz file of `embeddings`, or a table."""

import collections
import dataclasses
import fnmatch
import logging
import os
import re
import string
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fairjax.data.formats.arrays import AllImages, open_arrays
from fairjax.errors import InputError, describe_choices
from fairjax.labels.tables import Table, as_names, factorize, group_names, parse_numbers, read_table
from fairjax.labels.tables.cells import MISSING, TEXT, column_key, is_number, some
from fairjax.logged_warnings import DOUBT

_logger = logging.getLogger(__name__)
NO_VALUE = "a feature is missing"
_PEOPLE = ("identity", "person", "subject", "speaker", "patient")
PERSON_COLUMNS = (*_PEOPLE, *(f"{name}_id" for name in _PEOPLE))
SPLIT_COLUMNS = ("split", "partition")
_DIVIDING_KEYS = {column_key(name) for name in (*PERSON_COLUMNS, *SPLIT_COLUMNS)}
_LIST_COLUMNS = ("embedding", "embeddings")
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_LIST_PUNCTUATION = re.compile(r"np\.float\d+|[][(),]")
_LABEL_NAME = re.compile(
    r"(?i:unnamed.*|level_0|(.*[ _.-])?(id|idx|index|label|labels|target|class|split|fold)"
    r"|row|rownames|\.\.\.1|y|group)|.*[a-z](Id|ID)"
)
_MIN_EMBEDDING_SIZE = 8
_PRINTED_VALUES = 6  # What NumPy prints of a long array. A box has fewer.
_MIN_COUNTER_ROWS = 20
_MOST_COPIED_VALUES = 20
_SAMPLED_ROWS = 200


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """The rows of a file that have every feature, and the labels of all its rows.

    Attributes:
        values: finite float32, [kept rows, features].
        columns: the features' names. It is empty for an array, and for a column of lists.
        labels: every other column or array as it is stored, with a value for each row of the file.
        causes: for each row of the file, why it is left out, or "" if it is kept.
    """

    path: Path
    values: np.ndarray
    columns: tuple[str, ...]
    labels: Mapping[str, np.ndarray]
    causes: np.ndarray

    @property
    def kept(self) -> np.ndarray:
        return self.causes == ""

    def find(self, name: str) -> str | None:
        """Returns the file's own spelling of a label's name."""
        return _find(self.path, name, self.labels)

    def label(self, name: str) -> np.ndarray:
        """Returns a label of the kept rows as text, with "" for NaN. The name may be in any case and spacing."""
        found = self.find(name)
        if found is None:
            choices = describe_choices(name, self.labels) if self.labels else "It has only features."
            raise InputError(f"{self.path} has no label {name!r}. {choices}")
        return as_names(self.labels[found][self.kept])


def _find(path: Path, name: str, names: Iterable[str]) -> str | None:
    if name in names:
        return name
    matches = [own for own in names if column_key(own) == column_key(name)]
    if len(matches) > 1:
        raise InputError(f"In {path}, {name!r} may mean {some(matches)}. Spell it as the file does.")
    return matches[0] if matches else None


def _read_arrays(path: Path, wanted: Sequence[str]) -> Features:
    with open_arrays(path) as arrays:
        if "embeddings" not in map(column_key, arrays.names):
            raise InputError(
                f"{path} has no array 'embeddings', only {some(arrays.names, 20)}. "
                "Save it with numpy.savez(FILE, embeddings=…), and an array for each label."
            )
        values = arrays.read("embeddings")
        if values.ndim != 2 or values.dtype.kind not in "biuf" or not values.size:
            raise InputError(f"{path} must hold numbers of shape [rows, features], not {values.dtype} {values.shape}.")
        rows, labels = AllImages(arrays, len(values)), {}
        for name in rows.label_names:
            try:
                labels[name] = rows.label(name)
            except InputError as error:
                is_needed = column_key(name) in {*_DIVIDING_KEYS, *map(column_key, wanted)}
                if is_needed and arrays.read(name).ndim:  # One value, as in split="train", describes the file.
                    raise
                if name != "format":
                    _logger.warning(f"{error} It is left out.")
        causes = rows.causes()
    return Features(path, values, (), labels, np.full(len(values), "") if causes is None else causes)


def _numbers(table: Table, name: str, cells: np.ndarray) -> np.ndarray:
    """Also reads True and False, which pandas writes for one-hot columns."""
    row = int(np.argmax(cells != ""))
    # Training would not notice a column read as a thousandth of itself, but `embed` would be wrong on the next file.
    if "," in cells[row] and all(cell.lower() in MISSING or _TWO_READINGS.fullmatch(cell) for cell in cells.tolist()):
        raise InputError(
            f"{table.place(name)(row)}: the comma in {cells[row]!r} may mark decimals or thousands. "
            "Write numbers with a decimal point and no thousands separator."
        )
    if cells[row].lower() in ("true", "false"):
        words = np.strings.lower(cells)
        cells = np.where(words == "true", "1", np.where(words == "false", "0", cells))
    try:
        return parse_numbers(cells, table.place(name))
    except InputError as error:
        raise InputError(f"{error} If the column is no feature, name those that are.") from None


def _is_numeric(cells: np.ndarray) -> bool:
    """A fifth of a sample is enough, so that a stray word or (1.5) for -1.5 is reported as a bad number."""
    sample = cells[:: len(cells) // _SAMPLED_ROWS + 1].tolist()
    known = [cell for cell in sample if cell.lower() not in MISSING]
    return 5 * sum(is_number(cell) or cell.lower() in ("true", "false") for cell in known) > len(known)


def _is_whole(numbers: np.ndarray) -> bool:
    return not (np.nan_to_num(numbers) % 1).any()


def _is_counter(name: str, numbers: np.ndarray) -> bool:
    """Whether a column numbers the rows: whole numbers that rise, or consecutive ones in any order."""
    if len(numbers) < _MIN_COUNTER_ROWS or not _is_whole(numbers):
        return False
    if name == "X":  # R's name for the row names of a file that it has read, which may since have been sampled.
        return len(np.unique(numbers)) == len(numbers)
    return bool((np.diff(numbers) > 0).all() or (np.diff(np.sort(numbers)) == 1).all())


def _copies(numeric: Mapping[str, np.ndarray], label: np.ndarray) -> list[str]:
    """Returns the columns that only rename a label's few values, as `sex_female` does for `sex_male`."""
    known = np.flatnonzero(group_names(label)[0] != "")
    _, first, codes = np.unique(factorize(label[known])[1], return_index=True, return_inverse=True)
    if not 1 < len(first) <= min(_MOST_COPIED_VALUES, len(known) / 10):
        return []
    examples = known[first]
    distinct = {name: numbers for name, numbers in numeric.items() if len(set(numbers[examples])) == len(examples)}
    return [name for name, numbers in distinct.items() if (numbers[examples][codes] == numbers[known]).all()]


def _largest_family(names: Iterable[str]) -> list[str]:
    """Returns the most names that differ only in a final number, as e0, e1 and e2 do."""
    by_stem = collections.defaultdict(list)
    for name in names:
        if numbered := re.fullmatch(r"(\D*)\d+", name):
            by_stem[numbered[1]].append(name)
    return max(by_stem.values(), key=len, default=[])


def _embedding_among(numeric: Mapping[str, np.ndarray]) -> list[str]:
    """Returns the columns of an embedding if the table plainly holds one, and otherwise all of them."""
    family = _largest_family(numeric)
    chosen = family if _dominates(family, numeric) else list(numeric)
    fractional = [name for name in chosen if not _is_whole(numeric[name])]
    # The positions that stand for a missing header are numbered too, but say nothing of what belongs together.
    is_named_family = chosen is family and not (family[0].isdecimal() and family[0] != "0")
    return fractional if _dominates(fractional, chosen) and not is_named_family else chosen


def _dominates(part: Sequence[str], whole: Sequence[str] | Mapping[str, np.ndarray]) -> bool:
    return len(part) >= max(_MIN_EMBEDDING_SIZE, 0.75 * len(whole))


def _guess_features(table: Table, others: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    numeric = {
        name: _numbers(table, name, cells)
        for name, cells in others.items()
        if not _LABEL_NAME.fullmatch(name) and column_key(name) not in _DIVIDING_KEYS and _is_numeric(cells)
    }
    numeric = {name: numbers for name, numbers in numeric.items() if not _is_counter(name, numbers)}
    for label, cells in table.items():
        if label not in others and (copies := _copies(numeric, cells)):
            _logger.warning(f"In {table.path}, {label!r} is repeated by {some(copies)}. That is no feature.")
            numeric = {name: numbers for name, numbers in numeric.items() if name not in copies}
    if not numeric:
        raise InputError(f"{table.path} has no columns of numbers besides its labels: {some(table.columns, 20)}.")
    features = {name: numeric[name] for name in _embedding_among(numeric)}
    if beside := [name for name, numbers in numeric.items() if name not in features and not _is_whole(numbers)]:
        _logger.warning(
            f"In {table.path}, these hold fractions but are left out, as no part of the embedding: {some(beside)}. "
            "To include them, name the features."
        )
    return features


def _refuse_strays(table: Table, pattern: str, matches: Sequence[str], columns: Sequence[str]) -> None:
    """Refuses `e*` where it matches `ethnicity` as well as e0, e1 and so on, unless that column is named too."""
    stem, family = pattern.removesuffix("*"), _largest_family(matches)
    if not stem or len(family) < 2 or family[0].rstrip(string.digits) != stem:
        return
    if strays := [name for name in matches if not name.removeprefix(stem)[:1].isdecimal() and name not in columns]:
        raise InputError(
            f"In {table.path}, {pattern!r} matches {some(strays)} as well as {family[0]} and its like. "
            f"Write '{stem}[0-9]*', and add by name any other column that is a feature."
        )


def _chosen_features(table: Table, others: Mapping[str, np.ndarray], columns: Sequence[str]) -> dict[str, np.ndarray]:
    names, absent = [], []
    for wanted in columns:
        if "*" in wanted and wanted not in others:
            matches = [name for name in others if fnmatch.fnmatchcase(name, wanted)]
            _refuse_strays(table, wanted, matches, columns)
        else:
            found = _find(table.path, wanted, others)
            matches = [found] if found else []
        names += matches
        if not matches:
            absent.append(wanted)
    if absent:
        raise InputError(
            f"{table.path} lacks {len(absent):,} of the {len(columns):,} feature columns: {some(absent)}. "
            f"{describe_choices(absent[0], others)}"
        )
    return {name: _numbers(table, name, others[name]) for name in names}


def _holds_lists(cells: np.ndarray) -> bool:
    cell = cells[np.argmax(cells != "")]
    return cell.startswith(("[", "(")) and len(re.findall(r"\d\.\d", cell)) >= _PRINTED_VALUES


def _list_column(table: Table, others: Mapping[str, np.ndarray], columns: Sequence[str]) -> str | None:
    """Returns the column whose cells are lists of features, or None if the features are columns of numbers."""
    lists = [name for name, cells in others.items() if _holds_lists(cells)]
    if columns:
        return _find(table.path, columns[0], lists) if len(columns) == 1 else None
    named = table.find(*_LIST_COLUMNS)
    if lists and not named:
        raise InputError(
            f"{table.path} has lists of numbers in {some(lists)}. Name the features, as in --features={lists[0]} or "
            f"--config.data.features={lists[0]}."
        )
    return named


def _lists(table: Table, name: str) -> np.ndarray:
    """Reads a column whose cells are lists, as in "[0.1, 0.2]". An empty cell gives a row of NaN."""
    place, rows = table.place(name), {}
    for row, cell in enumerate(table.text(name)):
        if cell.lower() not in MISSING:
            if "..." in cell:
                raise InputError(f"{place(row)}: NumPy cut the list short at '...'. Save it again, from .tolist().")
            cells = np.array(_LIST_PUNCTUATION.sub(" ", cell).split(), TEXT)
            rows[row] = parse_numbers(cells, lambda _, row=row: place(row))  # type: ignore[misc]
    values = np.full((len(table), max(map(len, rows.values()), default=1)), np.nan)
    for row, numbers in rows.items():
        if len(numbers) != values.shape[1]:
            raise InputError(f"{place(row)}: {len(numbers)} values, where other rows have {values.shape[1]}.")
        values[row] = numbers
    return values


def _read_table(path: Path, labels: Sequence[str], columns: Sequence[str]) -> Features:
    expected = [name for name in (*labels, *columns[:3], *_LIST_COLUMNS) if name and not name.isdecimal()]
    table = read_table(path, expected, header=None)
    table.refuse_summary_row()
    cells = dict(table.items())
    repeated = [name for name, count in collections.Counter(table.columns).items() if count > 1]
    if repeated:
        raise InputError(f"{path} has several columns named {some(repeated)}. Rename all but one.")
    named = {_find(path, name, cells) for name in labels}
    others = {name: values for name, values in cells.items() if name not in named}
    if tuple(columns) == tuple(map(str, range(len(cells)))) and all(map(str.isdecimal, cells)):
        columns = list(cells)  # pandas' names 0, 1, …, in a file that has nothing else and so is read by position.
    listed = _list_column(table, others, columns)
    if listed:
        values, names = _lists(table, listed), []
    else:
        features = _chosen_features(table, others, columns) if columns else _guess_features(table, others)
        values, names = np.stack(list(features.values()), axis=1), list(features)
    used = {listed, *names}
    rest = {name: values for name, values in cells.items() if name not in used}
    listing = ", ".join(names) if len(names) <= 40 else f"{some(names)} {names[-1]}"
    _logger.info(f"The {values.shape[1]:,} features of {path} are in: {listing or listed}.")
    if rest:
        _logger.info(f"Not features: {some(list(rest), 40)}.")
    return Features(path, values, tuple(names), rest, np.full(len(table), ""))


def _without_gaps(features: Features) -> Features:
    """Leaves out the rows that have a missing or infinite feature, and counts all rows that are left out."""
    with np.errstate(over="ignore"):
        values = features.values.astype(np.float32, copy=False)
    gaps = ~np.isfinite(values)
    lacking = gaps.any(axis=1)
    causes = features.causes.astype(object)
    causes[np.flatnonzero(features.kept)[lacking]] = NO_VALUE
    worst = int(gaps.sum(axis=0).argmax())
    where = f"most often {features.columns[worst]!r}" if features.columns else f"most often number {worst + 1}"
    if lacking.all():
        raise InputError(f"Every row of {features.path} lacks a feature, {where}. Fill it in, or remove the column.")
    for cause, count in collections.Counter(causes[causes != ""].tolist()).items():
        reason = f"{cause} or infinite, {where}" if cause == NO_VALUE and lacking.any() else cause
        _logger.warning(f"{features.path}: {count:,} of the {len(causes):,} rows are left out: {reason}.", extra=DOUBT)
    return dataclasses.replace(features, values=values[~lacking], causes=causes.astype(str))


def read_features(path: str | os.PathLike[str], labels: Sequence[str] = (), columns: Sequence[str] = ()) -> Features:
    """Reads an .npz file with the array `embeddings`, or a table, and logs which of its columns are features.

    Args:
        labels: the columns that the caller will read as labels. They are never features, and may be absent.
        columns: a table's features, in order, by name or by a pattern such as `e[0-9]*`, or its column of lists.
            Without them, the features are a column `embedding` of lists, or else the columns of numbers that do not
            look like labels or row numbers.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() == ".npy":
        raise InputError(f"{path} has no labels. Save both with numpy.savez(FILE, embeddings=…, gender=…).")
    if path.suffix.lower() != ".npz":
        return _without_gaps(_read_table(path, labels, columns))
    if columns:
        raise InputError(f"{path} holds an array, so it has no columns named {some(columns)}. Give a table.")
    return _without_gaps(_read_arrays(path, labels))
