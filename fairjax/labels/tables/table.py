"""A table's columns, read by name."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fairjax.errors import InputError, describe_choices
from fairjax.labels.tables.cells import Place, column_key, merge_spellings, parse_flags, parse_numbers

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows of text under a header. Every method takes a column's name in any case and spacing.

    Attributes:
        columns: the names, as written. A column with no name is left out.
        positions: where each column stands in the file, from 1.
    """

    path: Path
    columns: list[str]
    _cells: list[np.ndarray]
    _lines: np.ndarray
    positions: Sequence[int] = dataclasses.field(default=(), kw_only=True)

    def __len__(self) -> int:
        return len(self._lines)

    @property
    def lines(self) -> np.ndarray:
        return self._lines

    def line(self, row: int) -> int:
        """Returns the line of the file, from 1, on which a row ends."""
        return int(self._lines[row])

    def require(self, holds: np.ndarray, problem: str) -> None:
        """Refuses the first row for which a condition does not hold."""
        if not holds.all():
            raise InputError(f"{self.path}, line {self.line(int(np.argmin(holds)))}: {problem}")

    def refuse_summary_row(self) -> None:
        """Refuses the total or the mean that a spreadsheet has under its rows."""
        cells = self._cells[0]
        if cells[-1].casefold() in ("total", "sum", "mean", "average") and not (cells[:-1] == cells[-1]).any():
            raise InputError(f"{self.path}, line {self.line(-1)}: {cells[-1]!r} is a summary of the rows. Remove it.")

    def find(self, *aliases: str) -> str | None:
        """Returns the name, as written, of the column that goes by the first alias that the table has."""
        for alias in aliases:
            matches = [name for name in self.columns if column_key(name) == column_key(alias)]
            if len(matches) > 1:
                raise InputError(f"{self.path} has {len(matches)} columns named {alias!r}. Rename all but one.")
            if matches:
                return matches[0]
        return None

    def cells(self, name: str) -> np.ndarray:
        """Returns a column's stripped text as an array of NumPy's variable-width strings."""
        return self._cells[self.columns.index(self.column(name))]

    def items(self) -> list[tuple[str, np.ndarray]]:
        """Returns every column's name and cells. Looking each up by name takes quadratic time."""
        return list(zip(self.columns, self._cells, strict=True))

    def text(self, name: str) -> list[str]:
        return self.cells(name).tolist()

    def numbers(self, name: str) -> np.ndarray:
        """Returns a column as float64, with NaN where a value is missing."""
        return parse_numbers(self.cells(name), self.place(name))

    def flags(self, name: str) -> np.ndarray:
        """Returns a column of yes and no as booleans."""
        return parse_flags(self.cells(name), self.place(name))

    def labels(self, name: str) -> np.ndarray:
        """Returns a column of group names as a string array. Spellings of one name are merged, with a warning."""
        names, codes, warnings = merge_spellings(self.cells(name), f"column {name!r} of {self.path}")
        for warning in warnings:
            logger.warning("%s", warning)
        return np.array(names, str)[codes]

    def column(self, name: str) -> str:
        """Returns the name, as written, of the column that a user gave by its name or by its position."""
        by_position = dict(zip(map(str, self.positions), self.columns, strict=False))
        found = self.find(name) or by_position.get(name)
        if found is None:
            raise InputError(f"{self.path} has no column {name!r}. {describe_choices(name, self.columns)}")
        return found

    def take(self, rows: np.ndarray) -> "Table":
        """Returns the rows that a mask selects. They keep their line numbers."""
        if rows.all():
            return self
        return dataclasses.replace(self, _cells=[cells[rows] for cells in self._cells], _lines=self._lines[rows])

    def place(self, name: str) -> Place:
        """Returns the function that says where a row of the column is, for a message."""
        return lambda row: f"{self.path}, line {self.line(row)}, column {name!r}"
