"""Named columns, whether they come from a table, from an archive or from memory."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairjax.doubts import Doubt
from fairjax.errors import InputError, describe_choices
from fairjax.labels import roles
from fairjax.labels.tables import Coded, Table, as_names, factorize, parse_numbers
from fairjax.labels.tables.arrays import shared_index
from fairjax.labels.tables.cells import MISSING, as_coded, column_key, holds_flags, is_number, parse_flags

_SAMPLED_ROWS = 300
_MIN_COUNTED_ROWS = 20
_FRACTION = re.compile(r"[.,]\d*[1-9]\d*(?![\deE])|[eE]-\d")


class NoColumnError(InputError):
    """A column that the user named is not there. `column` is that name."""

    column: str


def _spaced(cells: np.ndarray | Coded) -> np.ndarray:
    flat = cells.ravel()
    return as_names(flat[:: len(flat) // _SAMPLED_ROWS + 1])


@dataclasses.dataclass(frozen=True, eq=False)
class Column:
    """A value for each row, or two in a table of pairs, read on first use.

    Attributes:
        source: what messages call its file.
        read: returns the cells of that file.
        rows: after a join or a selection, the cell that each row has, or -1. None if each has its own.
        lines, position: where each cell and the column stand in a table, from 1.
        table: the one that holds it at `position`. Its other columns settle what 33.767 means.
        is_score: it holds a classifier's scores for a yes or no, as the columns of `lfw_attributes.txt` do.
        sides: in a table of pairs, the two columns that it is made of.
    """

    name: str
    source: str
    read: Callable[[], np.ndarray | Coded]
    rows: np.ndarray | None = None
    lines: np.ndarray | None = None
    position: int = 0
    table: Table | None = None
    is_score: bool = False
    sides: tuple["Column", ...] = ()

    @functools.cached_property
    def _stored(self) -> np.ndarray | Coded:
        cells = self.read()
        return cells if cells.dtype.kind in "biufUT" else as_names(cells)

    @functools.cached_property
    def cells(self) -> np.ndarray:
        return np.asarray(self._stored)

    @functools.cached_property
    def coded(self) -> Coded:
        """`values`, in the form for millions of rows."""
        cells = self._stored if isinstance(self._stored, Coded) else as_coded(self._stored)
        if self.rows is None or (self.rows >= 0).all():
            return cells if self.rows is None else cells[self.rows]
        names = as_names(cells.values)
        codes = np.append(cells.codes, np.int32(len(names)))[self.rows]
        return Coded(np.append(names, ""), codes)

    @functools.cached_property
    def coded_text(self) -> Coded:
        """`text`, in that form."""
        return self.coded.map(as_names)

    @functools.cached_property
    def values(self) -> np.ndarray:
        """Each row's cell as it is stored."""
        if self.rows is None or (self.rows >= 0).all():
            return self.spread(self.cells)
        return self.text

    @functools.cached_property
    def text(self) -> np.ndarray:
        """Each row's cell as text, with "" for none."""
        if isinstance(self._stored, Coded):
            return np.asarray(self.coded_text)
        return self.spread(as_names(self.cells))

    @functools.cached_property
    def sample(self) -> list[str]:
        """Cells from all over the column, without the missing ones."""
        cells = self.table.values[self.position].sample(_SAMPLED_ROWS) if self.table else _spaced(self._stored)
        known = [cell for cell in cells.tolist() if cell.lower() not in MISSING]
        if 2 * len(known) > len(cells):
            return known
        text = self.whole().coded_text
        filled = ~np.isin(np.strings.lower(text.values), list(MISSING))
        return _spaced(text[filled[text.codes]]).tolist()

    @property
    def label(self) -> str:
        """What a shared file calls the column."""
        return f"column {self.name!r} of {Path(self.source).name}"

    def beside(self, other: "Column") -> Coded:
        """Returns this column and another as [rows, 2]."""
        if self.table and other.table and self.rows is None and other.rows is None:
            return self.table.values[self.position].beside(other.table.values[other.position])
        return Coded.side_by_side([self.coded, other.coded])

    def spread(self, by_cell: np.ndarray) -> np.ndarray:
        """Returns each row's entry of text or of booleans, with "" or False for a row that has no cell."""
        if self.rows is None:
            return by_cell
        by_row = by_cell[self.rows]
        by_row[self.rows < 0] = by_cell.dtype.type()
        return by_row

    def whole(self) -> "Column":
        """Returns the column as its file has it."""
        return self if self.rows is None else dataclasses.replace(self, read=lambda: self._stored, rows=None)

    def take(self, selection: np.ndarray) -> "Column":
        """Returns the rows that a mask selects. They keep their lines."""
        if selection.all():
            return self
        rows = (np.arange(len(selection), dtype=np.int32) if self.rows is None else self.rows)[selection]
        return dataclasses.replace(self, rows=rows)

    def line(self, row: int) -> str:
        cell = row if self.rows is None else int(self.rows[row])
        if self.lines is None:
            return f"row {cell + 1}"
        return f"{self.table.line_noun if self.table else 'line'} {self.lines[cell]}"

    def place(self, row: int) -> str:
        return f"{self.source}, {self.line(row)}, column {self.name!r}"

    def require(self, holds: np.ndarray, problem: str) -> None:
        """Refuses the first row for which a condition does not hold."""
        if not holds.all():
            raise InputError(f"{self.source}, {self.line(int(np.argmin(holds)))}: {problem}")

    def numbers(self) -> np.ndarray:
        """Returns float64 values, with NaN where one is missing."""
        if self.sides:
            return np.stack([dataclasses.replace(side, rows=self.rows).numbers() for side in self.sides], axis=1)
        if table := self.table:
            stored = table.values[self.position]
            if self.rows is None:
                return stored.numbers(self.place, lambda: table.decimal_marks)
            if (numbers := stored.plain_numbers()) is None:  # A cell that no row has need not be a number.
                used = np.zeros(len(table), bool)
                used[self.rows[self.rows >= 0]] = True
                numbers = np.full(len(used), np.nan)
                numbers[used] = stored.take(used).numbers(self.whole().take(used).place, lambda: table.decimal_marks)
            numbers = numbers[self.rows]
            numbers[self.rows < 0] = np.nan
            return numbers
        if self._stored.dtype.kind in "biuf" and self.values.dtype.kind in "biuf":
            return self.values.astype(np.float64)
        return self.coded.read(parse_numbers, self.place)

    def flags(self) -> np.ndarray:
        return parse_flags(self.coded_text, self.place)

    def renamed(self, name: str, read: Callable[[], np.ndarray | Coded] | None = None) -> "Column":
        """Returns a column that stands where this one does, with its cells or with those that `read` gives."""
        return dataclasses.replace(
            self, name=name, read=read or self.read, table=None, position=0, sides=() if read else self.sides
        )

    def is_called(self, *names: str) -> bool:
        return column_key(self.name) in map(column_key, names)

    @property
    def holds_flags(self) -> bool:
        return holds_flags(np.array(self.sample or ["1"])) and holds_flags(self.whole().coded_text)

    @functools.cached_property
    def holds_numbers(self) -> bool:
        """A fifth of the cells is enough, so that a stray word is reported as a bad number."""
        return 5 * sum(map(is_number, self.sample)) > len(self.sample)

    @property
    def holds_fractions(self) -> bool:
        return any(map(_FRACTION.search, self.sample)) and self.holds_numbers

    @property
    def counts_rows(self) -> bool:
        """Whether it holds whole numbers that all differ, and they are consecutive or it is named as a counter is."""
        if not self.holds_numbers or self.holds_fractions or len(set(self.sample)) < len(self.sample):
            return False
        names = factorize(text := self.whole().coded_text)[0]
        if len(names) < text.codes.size or not all(map(str.isdecimal, names)):
            return False
        if roles.ROW_NUMBER.fullmatch(self.name) or roles.IDENTIFIER.fullmatch(self.name):
            return True
        return len(names) >= _MIN_COUNTED_ROWS and max(map(int, names)) - min(map(int, names)) == len(names) - 1


@dataclasses.dataclass(frozen=True, eq=False)
class Columns:
    """Columns of `size` rows. A name may be given in any case and spacing."""

    source: str
    size: int
    members: tuple[Column, ...] = ()
    doubts: tuple[Doubt, ...] = ()

    @classmethod
    def of(cls, data: Any, source: str) -> "Columns":
        """Takes a DataFrame, or a mapping of lists, arrays or Series. Rows go by their index, or else from 0."""
        table = Table.from_columns(data, source, lines=(index := shared_index(data=data)))
        return cls.of_table(dataclasses.replace(table, lines=table.lines - 1) if index is None else table)

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, ArrayLike], source: str, lines: np.ndarray | None = None) -> "Columns":
        """Takes at least one array of our own, all of one length."""
        members = tuple(Column(name, source, np.asarray(values).view, lines=lines) for name, values in arrays.items())
        return cls(source, len(members[0].cells), members)

    @classmethod
    def of_table(cls, table: Table) -> "Columns":
        """A column that repeats another's name and cells counts once."""
        members = []
        earlier: dict[str, list[object]] = collections.defaultdict(list)
        for position, name in table.names.items():
            stored = table.values[position]
            if stored not in earlier[name]:
                read = functools.partial(getattr, stored, "text")
                members.append(Column(name, str(table.path), read, None, table.lines, position, table))
            earlier[name].append(stored)
        return cls(str(table.path), len(table), tuple(members), table.doubts)

    def __iter__(self) -> Iterator[Column]:
        return iter(self.members)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self]

    @property
    def is_headerless(self) -> bool:
        return bool(self.members) and all(column.name == str(column.position) for column in self)

    @functools.cached_property
    def _by_key(self) -> dict[str, list[Column]]:
        by_key = collections.defaultdict(list)
        for column in self:
            by_key[column_key(column.name)].append(column)
        return dict(by_key)

    def find_all(self, *names: str) -> list[Column]:
        """Returns the column of each name that has one. It refuses a name that fits two."""
        found = []
        for name in names:
            alike = self._by_key.get(column_key(name), [])
            alike = [column for column in alike if column.name == name] or alike
            if len(alike) > 1:
                raise InputError(f"{self.source} has {len(alike)} columns named {name!r}. Rename all but one.")
            found += alike
        return list(dict.fromkeys(found))

    def find(self, *names: str) -> Column | None:
        """Returns the column of the first name that has one."""
        return next((found[0] for found in map(self.find_all, names) if found), None)

    def __getitem__(self, name: str) -> Column:
        """Returns the column that a user gave by its name or by its position."""
        found = self.find(name) or next((column for column in self if str(column.position or "") == name), None)
        if not (found and name):
            choices = describe_choices(name, self.names) if self.members else "Give its labels too."
            error = NoColumnError(f"{self.source} has no column {name!r}. {choices}")
            error.column = name
            raise error
        return found

    def only(self, members: Iterable[Column]) -> "Columns":
        return dataclasses.replace(self, members=tuple(members))

    def without(self, unwanted: Iterable[Column | None]) -> "Columns":
        names = {column.name for column in unwanted if column}
        return self.only(column for column in self if column.name not in names)

    def plus(self, added: Iterable[Column]) -> "Columns":
        """Adds columns, which replace any of the same name."""
        added = list(added)
        keys = {column_key(column.name) for column in added}
        return self.only([*(column for column in self if column_key(column.name) not in keys), *added])

    def take(self, selection: np.ndarray) -> "Columns":
        members = tuple(column.take(selection) for column in self)
        return dataclasses.replace(self, size=int(selection.sum()), members=members)
