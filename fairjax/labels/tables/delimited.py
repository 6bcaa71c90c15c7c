"""Reads delimited text with Arrow, and keeps the line of each row."""

import collections
import dataclasses
import functools
import io
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.tables.delimiters import split
from fairjax.labels.tables.headers import Header
from fairjax.labels.tables.lines import count_lines, not_text, open_bytes

_BLOCK_BYTES = 2**22
# Longer text is let go and read again as a stream, since its rows take as much memory as it does.
_MOST_HELD_BYTES = 2**28
_NO_ROW = re.compile(r"[\s\x1a]*|```.*")
_OPEN_QUOTE = "a quote opens and swallows the next rows. Close it."


def _single_spaced(text: bytes) -> bytes:
    """Returns the text with one space between values, since Arrow takes no run of white space for a delimiter."""
    text = text.replace(b"\t", b" ").replace("\xa0".encode(), b" ")
    text = re.sub(rb"  +", b" ", text).strip(b" ")
    for end in (b"\r", b"\n"):
        text = text.replace(b" " + end, end).replace(end + b" ", end)
    return text


def _parse(
    text: pa.NativeFile, delimiter: str, width: int, quoted: bool
) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
    """Returns the rows that have `width` values, as text, and the others."""
    others: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    names = [str(position) for position in range(width)]
    rows = pyarrow.csv.read_csv(
        text,
        # With threads, Arrow does not know the number of a row.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return rows, others


def _parse_ragged(
    text: pa.NativeFile, delimiter: str, width: int, quoted: bool
) -> tuple[pa.Table, np.ndarray, np.ndarray]:
    """Returns the rows in order, with nulls after those that end early, and the place and the width of each.

    Values past `width` are joined in one further column.
    """
    rows, others = _parse(text, delimiter, width, quoted)
    places = np.arange(len(rows) + len(others), dtype=np.int32)
    if others:
        places = np.delete(places, [row.number - 1 for row in others])
    by_width = collections.defaultdict(list)
    for row in others:
        if not _NO_ROW.fullmatch(row.text):
            by_width[row.actual_columns].append(row)
    parts, widths = [rows], np.broadcast_to(width, len(rows))
    for own_width, alike in by_width.items():
        own = pa.BufferReader("".join(f"{row.text}\n" for row in alike).encode())
        part, _ = _parse(own, delimiter, own_width, quoted)
        if own_width > width:
            rest = pc.binary_join_element_wise(*part.columns[width:], "")
            part = part.select(range(width)).append_column("rest", rest)
        parts.append(part)
        places = np.append(places, [row.number - 1 for row in alike])
        widths = np.append(widths, np.full(len(alike), own_width))
    if not by_width:
        return rows, places, widths
    order = np.argsort(places)
    return pa.concat_tables(parts, promote_options="default").take(order), places[order], widths[order]


def _rows_that_read(columns: Sequence[pa.ChunkedArray], cells: Sequence[str]) -> np.ndarray:
    """Returns the rows that hold these cells, or white space where a cell is empty."""
    rows = None
    for column, cell in zip(columns, itertools.chain(cells, itertools.repeat("")), strict=False):
        values = column if rows is None else column.take(rows)
        # A chunk at a time, so that no copy of the whole column is made.
        chunks = [pc.equal(pc.utf8_trim(chunk, " \t\xa0\x1a\ufeff"), cell) for chunk in values.chunks]
        equal = np.flatnonzero(pa.chunked_array(chunks, pa.bool_()).fill_null(not cell).to_numpy())
        rows = equal if rows is None else rows[equal]
        if not len(rows):
            break
    return np.asarray(rows)


def _line_breaks(path: Path, rows: pa.Table, starts: np.ndarray, top: Header) -> np.ndarray:
    """Returns how many line ends each row holds within quotes. Refuses a value that seems to hold whole rows."""
    breaks = np.zeros(len(rows), np.int64)
    for column in rows.columns:
        own = pc.count_substring(column, "\n").fill_null(0).to_numpy()
        broken = np.flatnonzero(own)
        delimiters = pc.count_substring(column.take(broken), top.delimiter).to_numpy() if len(broken) else broken
        if len(swallowing := broken[delimiters >= max(len(top.names) - 1, 1)]):
            row = swallowing[0]
            raise InputError(f"{path}, line {starts[row] + breaks[:row].sum()}: {_OPEN_QUOTE}")
        breaks += own
    return breaks


@dataclasses.dataclass(frozen=True)
class Body:
    """The text below a header.

    Attributes:
        skipped: the number of lines above it.
        width: the usual number of values in a row.
        line_ends: how many it has before its last byte. They are counted only if it is `quoted`.
    """

    open: Callable[[], pa.NativeFile]
    top: Header
    skipped: int
    width: int
    quoted: bool
    line_ends: int


def find_body(path: Path, text: bytes, head: Sequence[str], top: Header, *, is_as_stored: bool) -> Body:
    """`is_as_stored` says that the text is the file's own bytes, once unpacked."""
    delimiter, skipped = top.delimiter, top.lines
    if skipped < len(head) and "---" in head[skipped] and not head[skipped].strip("-|:+ \r\n"):
        skipped += 1  # The rule under a Markdown table's header.
    start = len("".join(head[:skipped]).encode())
    quoted = text.find(b'"', start) >= 0
    if delimiter == " ":
        text, start, is_as_stored = _single_spaced(text[start:]), 0, False
    elif quoted and b' "' in text:  # Arrow sees no quote that follows a space.
        opening = rb'(?:^|(?<=[%b\r\n])) *("[^"]*"(?:"[^"]*")*)' % delimiter.encode()
        text, start, is_as_stored = re.sub(opening, rb"\1", text[start:]), 0, False
    # Rows of another width are slow, and some programs end every row with a delimiter.
    widths_below = collections.Counter(len(split(line, delimiter)) for line in head[skipped:][:5])
    width = max([len(top.names), *(width for width, _ in widths_below.most_common(1))])
    if is_as_stored and len(text) - start > _MOST_HELD_BYTES:
        stream = functools.partial(open_bytes, path, start)
    else:
        stream = functools.partial(pa.BufferReader, pa.py_buffer(text)[start:] or b"\n")
    return Body(stream, top, skipped, width, quoted, count_lines(memoryview(text)[start:-1]) if quoted else 0)


def read_rows(path: Path, body: Body) -> tuple[list[pa.ChunkedArray], np.ndarray, tuple[Doubt, ...]]:
    """Returns the columns, as text, the line on which each row ends, and doubts."""
    top, skipped, width = body.top, body.skipped, body.width
    delimiter, named = top.delimiter, len(top.names)
    try:
        with body.open() as text:
            rows, places, widths = _parse_ragged(text, delimiter, width, body.quoted)
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise not_text(path) from error
        with body.open() as text:
            odd = (row for row, line in enumerate(io.BytesIO(text.read()), skipped + 1) if line.count(b'"') % 2)
        line = next(odd, None)
        raise InputError(f"{path}, line {line}: {_OPEN_QUOTE}" if line else f"Cannot read {path}: {error}.") from error
    lines = places + (skipped + 1)
    if body.line_ends > places.max(initial=0):
        lines += np.cumsum(_line_breaks(path, rows, lines, top))

    idle = _rows_that_read(rows.columns, [])
    if top.in_file:
        idle = np.union1d(idle, _rows_that_read(rows.columns, top.names))
    if width == 1:
        idle = np.union1d(idle, np.flatnonzero(pc.starts_with(rows.columns[0], "```").to_numpy()))
    if len(idle):
        kept = np.isin(np.arange(len(rows)), idle, invert=True)
        rows, lines, widths = rows.filter(kept), lines[kept], widths[kept]

    if rows.num_columns > named:
        fitting = _rows_that_read(rows.columns[named:], [])
        if len(long := np.delete(np.arange(len(rows)), fitting)):
            raise InputError(
                f"{path}, line {lines[long[0]]}: {widths[long[0]]} values under {named} columns. "
                f"Put quotes around a value that holds {delimiter!r}, or name every column."
            )
    columns = [column.fill_null("") if column.null_count else column for column in rows.columns[:named]]
    short = lines[widths <= max((index for index, name in enumerate(top.names) if name), default=0)]
    if not len(short):
        return columns, lines, ()
    finding = f"{path.name}: {len(short):,} rows end early, first on line {short[0]}. Empty cells fill them."
    if delimiter == " ":
        finding += " Spaces hide which cell is missing: write NA in it."
    return columns, lines, (Doubt(finding, stops_pass=delimiter == " "),)
