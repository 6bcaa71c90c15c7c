"""Decides which columns are features, and reads them as numbers.

A feature's name says how it is computed. `age` is that column's number, and `town=rome` is 1 where the column `town`
holds that value. `age=` is 1 where the column is empty, and `age` is then 0. So a model that stores its features'
names can read any later table in the same way.
"""

import collections
import dataclasses
import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.doubts import Doubt, noted
from fairjax.errors import InputError, describe_choices, format_names
from fairjax.labels import roles
from fairjax.labels.categories import MOST_NUMBERED_CATEGORIES, is_measurement, split_names
from fairjax.labels.columns import Column, Columns
from fairjax.labels.people import same_partition
from fairjax.labels.provenance import Provenance
from fairjax.labels.reading import Reading
from fairjax.labels.rows import LabelledRows, PeopleRule, label_rows
from fairjax.labels.sources import (
    MIN_UNNAMED_SIZE,
    Source,
    embedding_columns,
    natural_order,
    open_source,
    read_vectors,
    stem_of,
)
from fairjax.labels.tables import factorize, group_names
from fairjax.labels.tables.cells import TEXT, column_key

NO_VALUE = "a feature is missing"
_FLAGS = "--features or data.features"
_FREE_TEXT = "text that differs in most rows"
_MOST_CATEGORIES = 100
_RARE_GAPS = 0.05  # The share of rows that may be left out for gaps. Beyond it, a column's gaps are a feature.
_WIDE_EMBEDDING = 32
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:[\d:.]+)?")


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """The rows of an input that have every feature, and the labels of all its rows.

    Attributes:
        values: finite float32, [kept rows, features].
        names: the features'. It is empty for an array, and for a column of lists.
        rows: the columns that are no features, and the people.
        causes: for each row of the input, why it is left out, or "" if it is kept.
    """

    values: np.ndarray
    names: tuple[str, ...]
    rows: LabelledRows
    causes: np.ndarray
    provenance: Provenance

    @property
    def kept(self) -> np.ndarray:
        return self.causes == ""

    def left_out(self) -> Reading:
        """Counts the rows that are not kept."""
        counts = collections.Counter(cause.partition(":")[0] for cause in self.causes[~self.kept].tolist())
        notes = [f"{count:,} of the {len(self.causes):,} rows are left out: {why}." for why, count in counts.items()]
        return Reading(rows_left_out=dict(counts), doubts=noted(notes))

    def by_name(self) -> "Features":
        """Puts the features in the order of their names, so that the file's means nothing."""
        order = sorted(range(len(self.names)), key=lambda index: natural_order(self.names[index]))
        if order == list(range(len(order))):
            return self
        values = np.ascontiguousarray(self.values[:, order])
        return dataclasses.replace(self, values=values, names=tuple(self.names[index] for index in order))


def _categories(column: Column) -> np.ndarray:
    """Returns text in one case and spacing, with "" for a missing value."""
    names, codes = factorize(group_names(column.text)[0])
    return np.array([" ".join(name.casefold().split()).rstrip(".") for name in names], TEXT)[codes]


def _holds_dates(column: Column) -> bool:
    return bool(column.sample) and all(map(_DATE.fullmatch, column.sample))


def _is_numeric(column: Column) -> bool:
    """Dates count, and so do True and False, which pandas writes for one-hot columns."""
    is_boolean = bool(column.sample) and all(cell.lower() in ("true", "false") for cell in column.sample)
    return column.holds_numbers or is_boolean or _holds_dates(column)


def _numbers(column: Column) -> np.ndarray:
    """A date is its days since 1970."""
    try:
        try:
            return column.numbers()
        except InputError:
            if not _holds_dates(column):
                raise
        times = np.array(group_names(column.text)[0].tolist(), "datetime64[us]")
        return (times - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    except ValueError as error:
        place = "" if isinstance(error, InputError) else f"{column.source}, column {column.name!r}: "
        raise InputError(f"{place}{error} If the column is no feature, name those that are.") from None


def _feature_names(columns: Sequence[Column]) -> list[str]:
    """Returns the features that the columns give: each one's number, or its commonest values."""
    gaps = {column: np.isnan(_numbers(column)) for column in columns if _is_numeric(column)}
    lacking = np.sum(list(gaps.values()), axis=0)
    # A row that has none of several numbers is a failed embedding, and is left out.
    keeps_gaps = np.mean((lacking > 0) & (lacking < max(len(gaps), 2))) > _RARE_GAPS
    names = []
    for column in columns:
        if column in gaps:
            names += [column.name, f"{column.name}="] if keeps_gaps and gaps[column].any() else [column.name]
        else:
            values, codes = factorize(_categories(column))
            commonest = np.argsort(-np.bincount(codes), kind="stable")[:_MOST_CATEGORIES]
            names += [f"{column.name}={values[code]}" for code in np.sort(commonest)]
    return names


def _source_of(name: str, columns: Columns) -> tuple[Column, str | None] | None:
    """Returns a feature's column, and its value if it has one."""
    readings = [(name, None), *((name[:cut], name[cut + 1 :]) for cut, sign in enumerate(name) if sign == "=")]
    found = [(column, value, own) for own, value in readings if (column := columns.find(own))]
    found.sort(key=lambda reading: reading[0].name != reading[2])
    return found[0][:2] if found else None


def encode(columns: Columns, names: Sequence[str]) -> tuple[np.ndarray, list[Column], tuple[Doubt, ...]]:
    """Returns float32 [rows, features] with NaN where a number is missing, the columns that it used, and doubts."""
    wanted: dict[Column, dict[str | None, int]] = collections.defaultdict(dict)
    sources = [_source_of(name, columns) for name in names]
    if absent := [name for name, source in zip(names, sources, strict=True) if source is None]:
        raise InputError(
            f"{columns.source} lacks {len(absent):,} of the {len(names):,} feature columns: {format_names(absent)}. "
            f"{describe_choices(absent[0], columns.names)}"
        )
    for index, (column, value) in enumerate(filter(None, sources)):
        wanted[column][value] = index
    values, uncoded = np.empty((len(names), columns.size), np.float32), {}
    for column, indices in wanted.items():
        if None in indices:
            numbers = _numbers(column)
            if "" in indices:
                values[indices[""]] = np.isnan(numbers)
                numbers = np.where(np.isnan(numbers), 0, numbers)
            with np.errstate(over="ignore"):
                values[indices[None]] = numbers
            continue
        found, codes = factorize(_categories(column))
        for value, index in indices.items():
            values[index] = codes == (found.index(value) if value in found else -1)
        if count := np.sum(~np.array([value in indices for value in found])[codes]):
            uncoded[column.name] = count
    listing = format_names([f"{name} ({count:,} rows)" for name, count in uncoded.items()])
    text = f"Some text is rare or new, and so has no feature: {listing}. A column gives at most {_MOST_CATEGORIES}."
    return np.ascontiguousarray(values.T), list(wanted), (Doubt(text, stops_pass=True),) if uncoded else ()


def _holds_lists(column: Column) -> bool:
    return column.table is not None and column.table.values[column.position].holds_lists()


def _named(columns: Columns, patterns: Sequence[str]) -> list[Column]:
    """Finds columns by name or by pattern. `e*` is refused where it matches `ethnicity` as well as e0, e1 and so on."""
    found = []
    for pattern in patterns:
        if "*" not in pattern or pattern in columns.names:
            found.append(columns[pattern])
            continue
        if pattern == "*":
            usable = [column.name for column in columns if _holds_lists(column) or not _why_no_feature(column)]
            found += [columns[name] for name in sorted(usable, key=natural_order)]
            continue
        names = sorted(fnmatch.filter(columns.names, pattern), key=natural_order) or [pattern]
        stem = pattern.removesuffix("*")
        strays = [name for name in names if name != stem and not name.removeprefix(stem)[:1].isdecimal()]
        if len(names) - len(strays) > 1 and (strays := [name for name in strays if name not in patterns]):
            raise InputError(
                f"In {columns.source}, {pattern!r} matches {format_names(strays)} as well as numbered columns. "
                f"Write '{stem}[0-9]*', and add by name any other column that is a feature."
            )
        found += [columns[name] for name in names]
    found = list(dict.fromkeys(found))
    if not found:
        raise InputError(f"{columns.source} has no features besides its labels. Add some.")
    if len(found) > 1 and (listed := next(filter(_holds_lists, found), None)):
        raise InputError(f"In {columns.source}, {listed.name!r} holds lists. Make it the only feature, or split it up.")
    return found


def _is_named_embedding(family: Sequence[Column]) -> bool:
    """E1 to E10 may be a questionnaire's, so such names must also count from 0 or be many."""
    first = family[0].name
    is_numbered_so = first.endswith("0") or len(family) >= _WIDE_EMBEDDING
    return family[0].is_called(*roles.EMBEDDING) or (stem_of(first) in roles.EMBEDDING_STEMS and is_numbered_so)


def _embedding(columns: Columns) -> list[Column]:
    """Returns the columns of an embedding, if the table plainly holds one. Its other columns are then labels."""
    family = embedding_columns(columns)
    if len(family) != 1 and (listed := next(filter(_holds_lists, columns), None)):
        raise InputError(f"{columns.source} has lists of numbers. Name the features, as in --features={listed.name}.")
    if not family or _is_named_embedding(family):
        return family
    if len(family) < MIN_UNNAMED_SIZE or 4 * sum(column.holds_fractions for column in family) < 3 * len(family):
        return []
    if len(family) >= _WIDE_EMBEDDING or stem_of(family[0].name) in ("", *roles.EMBEDDING_STEMS):
        return family
    beside = [column.name for column in columns.without(family) if not _why_no_feature(column)]
    if beside and len(family) >= 3 * len(beside):
        raise InputError(
            f"In {columns.source}, {family[0].name} to {family[-1].name} may be an embedding with the labels "
            f"{format_names(beside)}, or all may be features. Name the features with {_FLAGS}, in which '*' is all."
        )
    return []


def _why_no_feature(column: Column, people: Column | None = None) -> str:
    """Returns why a column's values can be no feature, or "" if they can."""
    if not column.sample:
        return "empty"
    if column.counts_rows:
        return "a row counter"
    if column.is_called(*roles.SPLIT) and (split_names(column.text[column.text != ""]) != "").all():
        return "the split"
    if _is_numeric(column):
        return ""
    known = column.text[column.text != ""]
    count = len(factorize(known)[0])
    if count == 1 and len(known) == len(column.text):
        return "has one value"
    if people and count > MOST_NUMBERED_CATEGORIES and same_partition(column.text, people.text):
        return "names the people"
    return _FREE_TEXT if count > max(len(known) / 2, 2) else ""


def _copied_label(column: Column, labels: Sequence[Column]) -> str:
    """Says which label a column only renames, as `sex_female` does `sex_male`. An unrelated name could be a proxy."""
    if len(set(column.sample)) > MOST_NUMBERED_CATEGORIES or len(column.text) < 10 * len(set(column.sample)):
        return ""
    for label in labels:
        names = [group_names(each.text)[0] for each in (column, label)]
        known = (names[0] != "") & (names[1] != "")
        first, second = (factorize(each[known])[1] for each in names)
        if 2 * known.sum() > len(known) and first.any() and same_partition(first, second):
            if column_key(column.name)[:3] == column_key(label.name)[:3]:
                return f"repeats {label.name}"
            raise InputError(
                f"In {column.source}, {column.name!r} follows {label.name!r} exactly, so it may be a feature or a copy "
                f"of that label. Name the features with {_FLAGS}, in which '*' is all."
            )
    return ""


def _choose(columns: Columns, labels: Sequence[Column], people: Column | None) -> tuple[list[Column], Reading]:
    """Returns an embedding's columns, or else all whose values can be features."""
    if embedding := _embedding(columns):
        beside = columns.without(embedding)
        measured = sorted(column.name for column in beside if is_measurement(column) and not column.counts_rows)
        text = f"Numbers beside the embedding are left out: {format_names(measured)}. Name the features with {_FLAGS}."
        doubt = Doubt(text, stops_pass=len(measured) >= MIN_UNNAMED_SIZE or not _is_named_embedding(embedding))
        left_out = dict.fromkeys(beside.names, "a label beside the embedding")
        return embedding, Reading(columns_left_out=left_out, doubts=(doubt,) if measured else ())
    reasons = {column.name: _why_no_feature(column, people) or _copied_label(column, labels) for column in columns}
    chosen = [columns[name] for name, reason in reasons.items() if not reason]
    if not chosen:
        raise InputError(f"{columns.source} has no features besides its labels. Name them with {_FLAGS}.")
    texts = columns.without(columns.find_all(*roles.PATH, *roles.PERSON_OR_ROW)).names
    unread = sorted(name for name in texts if reasons[name] == _FREE_TEXT and not roles.IDENTIFIER.fullmatch(name))
    text = f"Text that differs in most rows is not probed: {format_names(unread)}. Make it numbers, or give {_FLAGS}."
    left_out = {name: reason for name, reason in reasons.items() if reason}
    return chosen, Reading(columns_left_out=left_out, doubts=(Doubt(text, stops_pass=True),) if unread else ())


def _without_gaps(values: np.ndarray, names: Sequence[str], source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Leaves out the rows that have a missing or infinite feature. Also returns every row's cause."""
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    gaps = ~np.isfinite(values)
    if gaps.any(axis=1).all():
        worst = int(gaps.sum(axis=0).argmax())
        which = repr(names[worst]) if names else f"number {worst + 1}"
        raise InputError(f"Every row of {source.columns.source} lacks a feature, most often {which}. Fill it in.")
    causes = np.where(gaps.any(axis=1), NO_VALUE, "")
    if source.causes is not None:
        causes = np.where(source.causes == "", causes, source.causes)
    return values if (causes == "").all() else values[causes == ""], causes


def find_features(
    source: Source,
    people: PeopleRule,
    groups: str | Columns | None = None,
    *,
    chosen: Sequence[str] = (),
    stored: Sequence[str] = (),
    ignored: Sequence[str] = (),
) -> Features:
    """Divides a source's columns into features and labels.

    Args:
        people: how to find them. They and its `labels` are never features.
        groups: a table of further labels.
        chosen: a table's columns of features, by name or by a pattern such as `e[0-9]*`, or its column of lists.
        stored: in place of `chosen`, the features that a model was trained on.
        ignored: further columns that are no features.
    """
    own, values, names = source.columns, source.embeddings, list(stored)
    unwanted = [own[name] for name in ignored]
    rows = label_rows(own, groups, dataclasses.replace(people, labels=[*people.labels, *ignored]))
    reading = rows.reading | Reading(columns_left_out={column.name: "in data.ignore" for column in unwanted})
    used: list[Column] = []
    if values is not None and chosen:
        raise InputError(
            f"{own.source} holds an array, so it has no columns named {format_names(chosen)}. Give a table."
        )
    if values is None and not stored:
        free = own.without([*own.find_all(*people.labels), *unwanted])
        if chosen:
            used = _named(free.without([rows.people]) if "*" in chosen else free, chosen)
        else:
            used, found = _choose(
                free.without([rows.people]), [rows.columns[name] for name in people.labels], rows.people
            )
            reading |= found
        if len(used) == 1 and (used[0].is_called(*roles.EMBEDDING) or _holds_lists(used[0])):
            values = read_vectors(used)
        else:
            names = _feature_names(used)
    elif own.is_headerless and names == list(map(str, range(len(own.members)))):
        names = own.names  # pandas' names 0, 1, …, in a file that has nothing else and so is read by position.
    if values is None:
        values, used, doubts = encode(own, names)
        reading |= Reading(doubts=doubts)
    values, causes = _without_gaps(values, names, source)
    reading |= Reading(features=tuple(sorted((column.name for column in used), key=natural_order)))
    features = set(used)
    labels = rows.columns.only(column for column in rows.columns if column not in features)
    return Features(
        values, tuple(names), dataclasses.replace(rows, columns=labels, reading=reading), causes, source.provenance
    )


def read_features(path: str | Path, people: PeopleRule, groups: str = "", **choice: Any) -> Features:
    """Reads an .npz file with the array `embeddings`, or a table. The other arguments are `find_features`'s."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".npy":
        raise InputError(f"{path} has no labels. Save both with numpy.savez(FILE, embeddings=…, gender=…).")
    named = [name.partition("=")[0] for name in (*choice.get("chosen", ()), *choice.get("stored", ()))]
    return find_features(open_source(path, [*people.labels, people.column or "", *named[:3]]), people, groups, **choice)
