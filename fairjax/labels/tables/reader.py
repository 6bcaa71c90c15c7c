"""Reads a file as a table: delimited text, Parquet or a workbook, whatever its name.

Each format's library is imported when a file needs it, so that a command that reads no table starts without them.
"""

import dataclasses
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError, format_names
from fairjax.labels.tables import lines
from fairjax.labels.tables.cells import column_key
from fairjax.labels.tables.headers import Header, find_header, guess_header, no_header
from fairjax.labels.tables.table import Table

if TYPE_CHECKING:
    from fairjax.labels.tables.delimited import Body

MAX_COLUMNS = 5_000
_HEADER_SEARCH_LINES = 100


class NoHeaderError(InputError):
    """No line near the top of the file names a column that was expected."""


def _check_width(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"{path} has {width:,} columns, past the limit of {MAX_COLUMNS:,}.")


def _top(path: Path, head: Sequence[str], expect: Sequence[str], header: bool | None) -> Header:
    head = ["\n" if line.startswith("```") else line for line in head]  # Markdown's code fences.
    first = next((line.strip() for line in head if line.strip()), None)
    if first is None:
        raise InputError(f"{path} is empty.")
    if header is False:
        top: Header | None = no_header(head)
    else:
        top = find_header(head, expect) if expect or header else None
    if top is None and header is None:
        top = guess_header(path, head)
    if top is None:
        raise NoHeaderError(
            f"{path} has no header with any of the columns {format_names(expect, 8)}. It begins {first[:80]!r}."
        )
    _check_width(path, len(top.names))
    return top


def _scan_text(path: Path, content: bytes, expect: Sequence[str], header: bool | None) -> tuple["Body", str]:
    """Returns what lies below the header, and the file's encoding."""
    from fairjax.labels.tables.delimited import find_body

    text, encoding = lines.as_utf8(path, content)
    head = list(itertools.islice(lines.split_lines(path, text), _HEADER_SEARCH_LINES))
    return find_body(path, text, head, _top(path, head, expect, header), is_as_stored=text is content), encoding


def _read_text(path: Path, body: "Body", encoding: str) -> Table:
    from fairjax.labels.tables.delimited import read_rows

    top = body.top
    columns, numbers, doubts = read_rows(path, body)
    if encoding == "Windows-1252":
        finding = f"{path.name} is not UTF-8, so it is read as Windows-1252. If names look wrong, save it as UTF-8."
        doubts += (Doubt(finding, stops_pass=False),)
    table = Table.from_columns(list(zip(top.names, columns, strict=True)), path, lines=numbers)
    return dataclasses.replace(table, doubts=top.doubts + doubts, delimiter=top.delimiter)


def _read_workbook(path: Path, content: bytes, expect: Sequence[str], header: bool | None) -> Table:
    from fairjax.labels.tables import workbooks

    rows = workbooks.read_sheet(path, content)
    head = ["\t".join(" ".join(workbooks.as_text(cell).split()) for cell in row) for row in rows[:_HEADER_SEARCH_LINES]]
    top = _top(path, head, expect, header)
    if top.delimiter != "\t" and len(top.names) > 1:
        raise InputError(f"{path} has whole rows in single cells. Give the text file that it was made from.")
    repeat = rows[top.lines - 1] if top.in_file else None
    kept = [index for index in range(top.lines, len(rows)) if rows[index] != repeat and set(rows[index]) - {"", " "}]
    columns = map(workbooks.typed, zip(*(rows[index] for index in kept), strict=True))
    table = Table.from_columns(list(zip(top.names, columns, strict=False)), path, lines=np.array(kept) + 1)
    return dataclasses.replace(table, doubts=top.doubts)


def _read_parquet(path: Path, content: bytes, expect: Sequence[str], header: bool | None) -> Table:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        if file.metadata.num_rows > lines.MAX_LINES or sum(group.total_byte_size for group in groups) > lines.MAX_BYTES:
            raise lines.past_the_limit(path)
        _check_width(path, len(file.schema_arrow))
        table = Table.from_columns(file.read(), path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is a damaged Parquet file: {error}") from error
    if header and expect and set(map(column_key, expect)).isdisjoint(map(column_key, table.names.values())):
        found = format_names(table.names.values(), 20)
        raise NoHeaderError(f"{path} has none of the columns {format_names(expect, 8)}, only {found}.")
    return table


_READERS = {b"PAR1": _read_parquet, b"PK\x03\x04": _read_workbook, b"\xd0\xcf\x11\xe0": _read_workbook}


def is_typed_file(path: Path) -> bool:
    """Whether a file is Parquet or a workbook, and so has no lines to read."""
    if not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(4) in _READERS


def release_tables() -> None:
    """Gives back the memory of the tables that are no longer held. Arrow would keep it from NumPy."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()


def read_table(path: str | os.PathLike[str], expect: Sequence[str] = (), *, header: bool | None = True) -> Table:
    """Reads delimited text, which may be compressed, a Parquet file, or a workbook with one sheet of data.

    Args:
        expect: column names, any one of which marks the header row. Lines above it are titles.
        header: False for a file that has none. Its columns are named "1", "2" and so on. None for a file that
            may have none, or one with other names than `expect`.

    Raises:
        InputError: the file cannot be read, or has no rows. `NoHeaderError` if it has none of `expect`.
    """
    path = Path(path)
    content = lines.read_bytes(path)
    if read_typed := _READERS.get(content[:4]):
        table = read_typed(path, content, expect, header)
    else:
        body, encoding = _scan_text(path, content, expect, header)
        del content
        table = _read_text(path, body, encoding)
    if not len(table):
        raise InputError(f"{path} has a header but no rows.")
    return table
