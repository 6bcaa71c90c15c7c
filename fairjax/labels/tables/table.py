"""A table's columns, read by name."""

import collections
import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError, describe_choices
from fairjax.labels.tables.cells import Place, column_key, decimal_marks, parse_flags
from fairjax.labels.tables.names import as_names

if TYPE_CHECKING:
    from fairjax.labels.tables.column import Column


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows under a header. Every method takes a column's name in any case and spacing, or its position.

    Attributes:
        columns: the names, as written. A column with no name, such as an index, is left out.
        positions: where each column stands in the file, from 1.
        delimiter: that of a text file, and otherwise empty.
    """

    path: Path
    columns: list[str]
    _values: list["Column"]
    _lines: np.ndarray
    _: dataclasses.KW_ONLY
    positions: Sequence[int]
    delimiter: str = ""
    doubts: tuple[Doubt, ...] = ()
    _whole: "Table | None" = None

    @classmethod
    def from_columns(
        cls, data: Any, name: str | os.PathLike[str] = "the table", *, lines: np.ndarray | None = None
    ) -> "Table":
        """Takes a mapping of columns, a list of (name, column), or a DataFrame that Arrow reads. Types are kept.

        A pandas index is no column. `name` stands for the table in messages, and `lines` for its rows.
        """
        import pyarrow as pa

        from fairjax.labels.tables.column import Column

        if hasattr(data, "items"):
            data = data.items()
        elif not isinstance(data, list):
            frame = pa.table(data)
            data = zip(frame.column_names, frame.columns, strict=True)
        named = {
            position: (str(column).strip(), Column.of(values))
            for position, (column, values) in enumerate(data, 1)
            if str(column).strip() and not str(column).startswith("__index_level_")
        }
        lengths = {len(column.values): title for title, column in named.values()}
        if len(lengths) > 1:
            listing = ", ".join(f"{title!r} has {length:,}" for length, title in lengths.items())
            raise InputError(f"The columns of {name} must have the same number of rows, but {listing}.")
        lines = np.arange(1, max(lengths, default=0) + 1) if lines is None else lines
        names = [title for title, _ in named.values()]
        return cls(Path(name), names, [column for _, column in named.values()], lines, positions=list(named))

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def lines(self) -> np.ndarray:
        return self._lines

    def where(self, row: int) -> str:
        """Returns the file and the line on which a row ends, for a message."""
        return f"{self.path}, {'line' if self.delimiter else 'row'} {self._lines[row]}"

    def require(self, holds: np.ndarray, problem: str) -> None:
        """Refuses the first row for which a condition does not hold."""
        if not holds.all():
            raise InputError(f"{self.where(int(np.argmin(holds)))}: {problem}")

    def refuse_summary_row(self) -> None:
        """Refuses the total or the mean that a spreadsheet has under its rows."""
        first = self._values[0]
        last = str(first.values[-1]).strip()
        if last.casefold() in ("total", "sum", "mean", "average") and np.sum(first.cells() == last) == 1:
            raise InputError(f"{self.where(-1)}: {last!r} is a summary of the rows. Remove it.")

    @functools.cached_property
    def _by_key(self) -> dict[str, list[int]]:
        by_key = collections.defaultdict(list)
        for index, name in enumerate(self.columns):
            by_key[column_key(name)].append(index)
        return dict(by_key)

    def _named(self, name: str, *, exactly: bool = False) -> int | None:
        """Returns the index of the column of that name. Several may have it, if they hold the same values."""
        matches = self._by_key.get(column_key(name), [])
        if exactly:
            matches = [index for index in matches if self.columns[index] == name] or matches
        if any(self._values[index] != self._values[matches[0]] for index in matches[1:]):
            raise InputError(
                f"{self.path} has {len(matches)} columns named {name!r}, which differ. Rename all but one."
            )
        return matches[0] if matches else None

    def _index(self, name: str) -> int:
        index = self._named(name, exactly=True)
        if index is not None:
            return index
        if name.isdecimal() and int(name) in self.positions:
            return self.positions.index(int(name))
        raise InputError(f"{self.path} has no column {name!r}. {describe_choices(name, self.columns)}")

    def find(self, *aliases: str) -> str | None:
        """Returns the name, as written, of the column that goes by the first alias that the table has."""
        return next((self.columns[index] for index in map(self._named, aliases) if index is not None), None)

    def cells(self, name: str) -> np.ndarray:
        """Returns a column's stripped text as an array of NumPy's variable-width strings."""
        return self._values[self._index(name)].cells()

    def names(self, name: str) -> np.ndarray:
        """Returns what `as_names` does for a column's cells, in a fraction of the time."""
        return self._values[self._index(name)].cells(as_names)

    def sample(self, name: str, n: int = 200) -> np.ndarray:
        """Returns the text of at most `n` cells from all over a column, to tell what it holds."""
        return self._values[self._index(name)].sample(n)

    def by_column(self) -> Iterator["Table"]:
        """Yields a table for each column, but none for one that repeats an earlier one's name and values."""
        for index, (name, column) in enumerate(zip(self.columns, self._values, strict=True)):
            earlier = [other for other in self._by_key[column_key(name)] if other < index]
            if not any(self.columns[other] == name and self._values[other] == column for other in earlier):
                own = [self.positions[index]]
                yield dataclasses.replace(
                    self, columns=[name], _values=[column], positions=own, _whole=self._whole or self
                )

    def text(self, name: str) -> list[str]:
        return self.cells(name).tolist()

    @functools.cached_property
    def _decimal_marks(self) -> tuple[str, str]:
        """The marks that the columns show to be decimal, and the usual one: semicolons go with decimal commas."""
        if self._whole is not None:
            return self._whole._decimal_marks
        columns = [column for column in self._values if not column.is_typed]
        fitting = [decimal_marks(column.sample(1000).tolist()) for column in columns]
        return "".join({marks.pop() for marks in fitting if len(marks) == 1}), "," if self.delimiter == ";" else "."

    def numbers(self, name: str) -> np.ndarray:
        """Returns a column as float64, with NaN where a value is missing. The file's other columns settle 33.767."""
        return self._values[self._index(name)].numbers(self.place(name), lambda: self._decimal_marks)

    def holds_lists(self, name: str) -> bool:
        """Whether each cell of a column is a list of numbers."""
        return self._values[self._index(name)].holds_lists()

    def vectors(self, name: str) -> np.ndarray:
        """Returns a column of lists, such as "[0.1, 0.2]", as float32. An empty cell gives a row of NaN."""
        return self._values[self._index(name)].vectors(self.place(name))

    def flags(self, name: str) -> np.ndarray:
        """Returns a column of yes and no as booleans."""
        text, rows = self._values[self._index(name)].encode()
        place = self.place(name)
        return parse_flags(text, lambda code: place(int(np.argmax(rows == code))))[rows]

    def take(self, rows: np.ndarray) -> "Table":
        """Returns the rows that a mask selects. They keep their line numbers."""
        if rows.all():
            return self
        values = [column.take(rows) for column in self._values]
        return dataclasses.replace(self, _values=values, _lines=self._lines[rows], _whole=self._whole or self)

    def place(self, name: str) -> Place:
        """Returns the function that says where a row of the column is, for a message."""
        return lambda row: f"{self.where(row)}, column {name!r}"
