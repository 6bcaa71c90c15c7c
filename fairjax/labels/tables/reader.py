"""Reads a table's rows into columns."""

import csv
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fairjax.errors import InputError
from fairjax.labels.tables.cells import TEXT
from fairjax.labels.tables.delimiters import csv_reader
from fairjax.labels.tables.headers import Header, find_header, guess_header, no_header
from fairjax.labels.tables.lines import stream_lines
from fairjax.labels.tables.table import Table

MAX_COLUMNS = 5_000
_HEADER_SEARCH_LINES = 100
_ROWS_AT_ONCE = 256  # Larger batches outlive young garbage collections, which made reading 70% slower.

logger = logging.getLogger(__name__)


class NoHeaderError(InputError):
    """No line near the top of the file names a column that was expected."""


def _rows(path: Path, lines: Iterable[str], top: Header) -> Iterator[tuple[int, list[str]]]:
    """Yields each row that holds anything, as wide as the header, with its line."""
    header, delimiter, skipped = top.names, top.delimiter, top.lines
    reader, width = csv_reader(lines, delimiter), len(header)
    short, previous = [], skipped
    try:
        for row in reader:
            line = skipped + reader.line_num
            broken = [cell for cell in row if "\n" in cell or delimiter == " "] if line > previous + 1 else ()
            if any(cell.count(delimiter) >= max(width - 1, 1) for cell in broken):
                raise InputError(f"{path}, line {previous + 1}: a quote opens and swallows the next rows. Close it.")
            previous = line
            if not "".join(row).strip(" \t\xa0\x1a") or (top.in_file and row == header):
                continue
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise InputError(
                        f"{path}, line {line}: {len(row)} values under {width} columns. "
                        f"Put quotes around a value that holds {delimiter!r}."
                    )
                if any(header[len(row) :]):
                    short.append(line)
                row = (row + [""] * width)[:width]
            yield line, row
    except csv.Error as error:
        raise InputError(f"{path}, line {previous + 1}: {error}. Look for a quote that is not closed.") from error
    if short:
        logger.warning("%s: %d rows end early, first on line %d. Empty cells fill them.", path, len(short), short[0])


def read_table(path: str | os.PathLike[str], expect: Sequence[str] = (), *, header: bool | None = True) -> Table:
    """Reads a delimited text file, which may be gzipped.

    Args:
        expect: column names, any one of which marks the header row. Lines above it are titles.
        header: False for a file that has none. Its columns are named "1", "2" and so on. None for a file that
            may have none, or one with other names than `expect`.

    Raises:
        InputError: the file cannot be read, or has no rows. `NoHeaderError` if it has none of `expect`.
    """
    path = Path(path)
    lines = stream_lines(path)
    head = list(itertools.islice(lines, _HEADER_SEARCH_LINES))
    first = next((line.strip() for line in head if line.strip()), None)
    if first is None:
        raise InputError(f"{path} is empty.")
    top = no_header(head) if header is False else find_header(head, expect)
    if top is None and header is None:
        top = guess_header(path, head)
    if top is None:
        raise NoHeaderError(
            f"{path} has no header with any of the columns {', '.join(expect[:8])}. It begins {first[:80]!r}."
        )
    written = top.names
    if len(written) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(written):,} columns, past the limit of {MAX_COLUMNS:,}.")

    body = head[top.lines :]
    if body and "---" in body[0] and not body[0].strip("-|:+ \n"):  # The rule under a Markdown table's header.
        body[0] = "\n"
    rows = _rows(path, itertools.chain(body, lines), top)
    numbers = []
    chunks: list[list[np.ndarray]] = [[] for _ in written]
    while batch := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        numbers.append(np.array([line for line, _ in batch], np.int32))
        for chunk, cells in zip(chunks, zip(*(row for _, row in batch), strict=True), strict=True):
            chunk.append(np.array(list(map(str.strip, cells)), TEXT))
    if not numbers:
        raise InputError(f"{path} has a header but no rows.")
    named = [index for index, name in enumerate(written) if name]
    columns = []
    for index in named:
        columns.append(np.concatenate(chunks[index]))
        chunks[index].clear()
    positions = [index + 1 for index in named]
    return Table(path, [written[index] for index in named], columns, np.concatenate(numbers), positions=positions)
