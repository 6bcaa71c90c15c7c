"""What a file or a DataFrame holds, before any column has a meaning. `labels.columns` reads it by name."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.tables.cells import decimal_marks

if TYPE_CHECKING:
    from fairjax.labels.tables.column import ArrowColumn


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows under a header.

    Attributes:
        names, values: by a column's position in the file, from 1. One with no name, such as an index, is left out.
        lines: the line on which each row ends.
        delimiter: that of a text file, and otherwise empty.
    """

    path: Path
    names: dict[int, str]
    values: dict[int, "ArrowColumn"]
    lines: np.ndarray
    delimiter: str = ""
    doubts: tuple[Doubt, ...] = ()

    @classmethod
    def from_columns(
        cls, data: Any, name: str | os.PathLike[str] = "the table", *, lines: np.ndarray | None = None
    ) -> "Table":
        """Takes a mapping of columns, a list of (name, column), or a DataFrame that Arrow reads. Types are kept.

        A pandas index is no column. `name` stands for the table in messages, and `lines` for its rows.
        """
        import pyarrow as pa

        from fairjax.labels.tables.column import ArrowColumn

        no_table = InputError(f"{name} must be a DataFrame, or columns by name: {{'identity': [...], 'group': [...]}}.")
        try:
            if not (hasattr(data, "items") or isinstance(data, list)):
                frame = pa.table(data)
                data = zip(frame.column_names, frame.columns, strict=True)
            named = [(column, cells) for column, cells in (data.items() if hasattr(data, "items") else data)]
        except (TypeError, ValueError) as error:
            raise no_table from error
        names, values = {}, {}
        for position, (column, cells) in enumerate(named, 1):
            if cells is None or np.isscalar(cells):
                raise no_table
            if str(column).strip() and not str(column).startswith("__index_level_"):
                names[position], values[position] = str(column).strip(), ArrowColumn.of(cells)
        lengths = {len(values[position].values): title for position, title in names.items()}
        if len(lengths) > 1:
            listing = ", ".join(f"{title!r} has {length:,}" for length, title in lengths.items())
            raise InputError(f"The columns of {name} must have the same number of rows, but {listing}.")
        lines = np.arange(1, max(lengths, default=0) + 1) if lines is None else lines
        return cls(Path(name), names, values, lines)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def line_noun(self) -> str:
        return "line" if self.delimiter else "row"

    def refuse_summary_row(self) -> None:
        """Refuses the total or the mean that a spreadsheet has under its rows."""
        first = next(iter(self.values.values()))
        last = str(first.values[-1]).strip()
        if last.casefold() in ("total", "sum", "mean", "average") and np.sum(first.text == last) == 1:
            where = f"{self.path}, {self.line_noun} {self.lines[-1]}"
            raise InputError(f"{where}: {last!r} is a summary of the rows. Remove it.")

    @functools.cached_property
    def decimal_marks(self) -> tuple[str, str]:
        """The marks that the columns show to be decimal, and the usual one: semicolons go with decimal commas."""
        columns = [column for column in self.values.values() if not column.is_typed]
        fitting = [decimal_marks(column.sample(1000).tolist()) for column in columns]
        return "".join({marks.pop() for marks in fitting if len(marks) == 1}), "," if self.delimiter == ";" else "."
