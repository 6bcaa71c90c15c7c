"""Reads the one sheet of a workbook that holds data."""

import contextlib
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import python_calamine

from fairjax.errors import InputError, format_names
from fairjax.labels.tables import lines
from fairjax.labels.tables.cells import MISSING


def _is_prose(sheet: python_calamine.CalamineSheet) -> bool:
    """Whether a sheet is one column of text, as a read-me is."""
    return sheet.width == 1 and all(isinstance(cell, str) for (cell,) in sheet.to_python())


def read_sheet(path: Path, content: bytes) -> list[list[Any]]:
    """Returns the rows from the first on, with "" in the empty cells. Hidden sheets do not count."""
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > lines.MAX_BYTES:
            raise lines.past_the_limit(path)
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [
            sheet.name for sheet in book.sheets_metadata if sheet.visible == python_calamine.SheetVisibleEnum.Visible
        ]
        sheets = [sheet for name in shown if (sheet := book.get_sheet_by_name(name, load_merged_cells=True)).height]
    except python_calamine.CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}. Unpack it, or save it as CSV.") from error
    sheets = [sheet for sheet in sheets if not _is_prose(sheet)] or sheets
    if len(sheets) > 1:
        names = format_names([repr(sheet.name) for sheet in sheets])
        raise InputError(f"{path} has data in the sheets {names}. Which is meant? Hide the others, or save it as CSV.")
    if not sheets:
        return []
    rows = sheets[0].to_python(skip_empty_area=False)
    with contextlib.suppress(python_calamine.MergedCellsNotSupported):
        # A group that is merged over its rows is stored in the first only.
        for (top, left), (bottom, _) in sheets[0].merged_cell_ranges:
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    return rows


def as_text(cell: Any) -> str:
    """Returns a cell as the workbook shows it, which stores whole numbers as floats."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def typed(cells: Sequence[Any]) -> list[Any]:
    """Returns a column as numbers if it holds nothing else but missing values, and otherwise as text."""
    known = [None if isinstance(cell, str) and cell.strip().lower() in MISSING else cell for cell in cells]
    kinds = set(map(type, known)) - {type(None)}
    return known if kinds and kinds <= {int, float} else list(map(as_text, cells))
