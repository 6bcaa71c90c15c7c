"""Reads what a Python caller gives: arrays of NumPy, JAX or PyTorch, lists, and Series or DataFrames of any library.

A message gives a row's label in its pandas index, or else its position from 0.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from fairjax.errors import InputError, check_choice, format_names
from fairjax.labels import roles
from fairjax.labels.attributes import AttributeRules, is_personal, read_attributes
from fairjax.labels.audited import Evidence
from fairjax.labels.columns import Column, Columns
from fairjax.labels.conditions import read_conditions
from fairjax.labels.pair_columns import both_sides, sided_columns
from fairjax.labels.reading import Reading
from fairjax.labels.rows import LabelledRows
from fairjax.labels.sources import embedding_columns, read_vectors
from fairjax.labels.tables import Coded, as_names
from fairjax.labels.tables.arrays import as_array
from fairjax.labels.times import Periods, read_periods

Values: TypeAlias = Any
"""An array of NumPy, JAX or PyTorch, a list, or a Series or DataFrame of pandas or Polars."""
Labels: TypeAlias = Any
"""Columns by name: a DataFrame, a mapping of `Values`, or one Series or array."""
SOURCE = "the data"
_FEW_NUMBERS = 4


def is_frame(values: Values) -> bool:
    return hasattr(values, "columns")


def name_of(values: Values, default: str) -> str:
    """Returns a Series' own name, if it has one."""
    name = getattr(values, "name", None)
    return name if name and isinstance(name, str) else default


def keyed_table(data: Labels, source: str) -> Columns:
    """Reads a table that is to be joined. A pandas index that has a name is one of its columns."""
    names = list(data.index.names) if hasattr(data, "iloc") else []
    keys = [name for name in names if name is not None and name not in getattr(data, "columns", ())]
    return Columns.of(data.reset_index(keys) if keys else data, source)


def as_numbers(values: Values, name: str) -> np.ndarray:
    """Returns an array with NaN for what is missing. It is a matrix if each row has several numbers."""
    array = as_array(values)
    if array.dtype != object or not array.size or array.ndim not in (1, 2):
        return array
    if array.ndim == 2:
        table = values if is_frame(values) else {f"{name}[{index}]": cells for index, cells in enumerate(array.T)}
        return np.stack([column.numbers() for column in Columns.of(table, SOURCE)], axis=1)
    (column,) = Columns.of({name: values if hasattr(values, "iloc") else array}, SOURCE)
    return read_vectors([column]) if any(map(np.ndim, array[:100])) else column.numbers()


def as_embeddings(values: Values) -> np.ndarray:
    """Like `as_numbers`, but a DataFrame is read as a file is, and may not hold labels too."""
    columns = Columns.of(values, "the embeddings") if is_frame(values) else None
    vectors = embedding_columns(columns) if columns else []
    if not (columns and vectors):
        return as_numbers(values, "embeddings")
    if others := columns.without(vectors).names:
        raise InputError(
            f"The embeddings have {format_names(others)} beside {vectors[0].name}. Give only their own columns."
        )
    return read_vectors(vectors)


def _typed(text: np.ndarray) -> np.ndarray:
    """Restores booleans, unless one is missing."""
    is_true = text == "True"
    return is_true if (is_true | (text == "False")).all() else text


def as_labels(values: Values) -> np.ndarray:
    """Returns an array of numbers, of booleans, or of text with "" for what is missing."""
    if is_frame(values):
        return _typed(np.stack([column.cells for column in Columns.of(values, SOURCE)], axis=1))
    # NumPy would turn a missing value into the word "nan", and the whole numbers beside it into floats.
    listed = values.to_list() if hasattr(values, "to_list") else values
    is_plain = isinstance(listed, list | tuple) and not any(hasattr(value, "detach") for value in listed[:1])
    array = np.array(listed, object) if is_plain else as_array(listed)
    if array.dtype != object:
        return array
    (column,) = Columns.of({"labels": array.ravel()}, SOURCE)
    return _typed(column.cells).reshape(array.shape)


def as_coded_labels(values: Values) -> Coded:
    """Like `as_labels`, for names that may fill millions of rows."""
    if is_frame(values):
        return Coded.side_by_side([column.coded for column in Columns.of(values, SOURCE)])
    return values if isinstance(values, Coded) else Column("labels", SOURCE, as_labels(values).view).coded


def as_flags(values: Values, name: str) -> np.ndarray:
    """Returns booleans for 1/0, ±1, yes/no and the like, and refuses a row that says neither."""
    cells = as_labels(values)
    if cells.ndim != 1 or (cells.dtype.kind in "biuf" and np.isin(cells, (-1, 0, 1)).all()):
        return cells > 0 if cells.dtype.kind in "iuf" else cells
    (column,) = Columns.of({name: values if hasattr(values, "iloc") else cells}, SOURCE)
    return column.flags()


def as_periods(times: Values, period: str | None) -> Periods | None:
    if times is None:
        if period:
            raise InputError("`period` needs each row's time. Give those as `over_time`.")
        return None
    (column,) = Columns.of({name_of(times, "time"): times}, SOURCE)
    return read_periods(column, period)


def named_labels(data: Labels, default: str, *, of_pairs: bool = False) -> dict[str, np.ndarray]:
    """Returns `as_labels` of each column. In a DataFrame of pairs, race1 and race2 become `race`, of [pairs, 2]."""
    if isinstance(data, Mapping):
        return {str(name): as_labels(values) for name, values in data.items()}
    if not is_frame(data):
        return {} if data is None else {name_of(data, default): as_labels(data)}
    columns = Columns.of(data, SOURCE)
    sided = sided_columns(columns) if of_pairs else {}
    lone = columns.without(side for sides in sided.values() for side in sides)
    cells = {column.name: columns[column.name].cells for column in lone}
    cells |= {name: np.stack([side.cells for side in sides], axis=1) for name, sides in sided.items()}
    return {name: _typed(text) for name, text in cells.items()}


def _holds_booleans(column: Column) -> bool:
    """With gaps, `as_labels` has made them text."""
    if column.cells.dtype.kind not in "UT":
        return column.cells.dtype == bool
    is_worded = bool(column.sample) and {*column.sample} <= {"True", "False"}
    return is_worded and bool((column.text == "").any()) and column.holds_flags


def _take_conditions(adjust: Labels, attributes: dict[str, np.ndarray], *, of_pairs: bool) -> list[Column]:
    """Returns the columns that `adjust` holds, or takes those that it names out of the `attributes`."""
    names = () if adjust is None else [adjust] if isinstance(adjust, str) else adjust
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        for name in names:
            check_choice("A name in `adjust`", name, list(attributes))
        adjust = {name: attributes.pop(name) for name in dict.fromkeys(names)}
    if is_frame(adjust):
        columns = Columns.of(adjust, SOURCE)
        sided = sided_columns(columns) if of_pairs else {}
        lone = columns.without(side for sides in sided.values() for side in sides)
        return [*lone, *(both_sides(name, *sides) for name, sides in sided.items())]
    given = adjust if isinstance(adjust, Mapping) else {name_of(adjust, "condition"): adjust}
    # As labels, millions of fractions would be slow to read.
    arrays = {name: as_array(values) for name, values in given.items()}
    arrays |= {name: as_labels(given[name]) for name, array in arrays.items() if array.dtype.kind not in "iuf"}
    return [Column(str(name), SOURCE, array.view) for name, array in arrays.items()]


def read_evidence(
    people: np.ndarray | Coded | None,
    attributes: Labels,
    *,
    name: str,
    intersect: bool,
    of_pairs: bool = False,
    adjust: Labels = None,
) -> Evidence:
    """Reads attributes as `--group-by` and `--attributes` do, unless they are `Evidence` already.

    `name` is that of the column of `people`. `adjust` has columns of conditions, or names some of the attributes.
    """
    if isinstance(attributes, Evidence):
        return attributes
    given = named_labels(attributes, "group", of_pairs=of_pairs)
    conditions = _take_conditions(adjust, given, of_pairs=of_pairs)
    columns = [Column(title, SOURCE, cells.view) for title, cells in given.items()]
    flags = [column.name for column in columns if _holds_booleans(column)]
    if len(flags) == 1 and not isinstance(attributes, Mapping):  # As in a file, both of its sides are then groups.
        lone = flags.pop()
        given[lone] = as_names(given[lone])
    # A few numbers are codes, and need no reading.
    members = tuple(
        column for column in columns if column.cells.dtype.kind in "UT" or len(np.unique(column.cells)) > _FEW_NUMBERS
    )
    person = None if people is None else Column(name, SOURCE, lambda: people)
    rows = LabelledRows(Columns(SOURCE, 0, members), None, person, None, Reading())
    for column in () if intersect else members:
        if not (column.is_called("group", *roles.AGE) or column.holds_fractions) and is_personal(column, rows):
            raise InputError(
                f"The attribute {column.name!r} differs for nearly every person, so the results would name people. "
                "Leave it out, or confirm it with intersect=True."
            )
    flags = [column.name for column in members if column.name in flags]
    groups = [column.name for column in members if column.holds_numbers]
    found = read_attributes(rows, AttributeRules(group_by=groups, flags=flags, as_written=True))
    record = Reading(people=person.label if person else "", attributes=tuple(sorted(given)), doubts=found.doubts())
    return Evidence(
        attributes=given | found.coded, conditions=read_conditions(conditions), reading=found.reading | record
    )
