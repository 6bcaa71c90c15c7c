"""Reads a file's lines, whatever its compression, encoding and line ends."""

import gzip
import io
import logging
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import chardet

from fairjax.errors import InputError

MAX_BYTES = 4 * 2**30
MAX_LINES = 50_000_000
MAX_LINE_LENGTH = 2**20
_CHUNK = 2**20
# Left free, a detector takes the few accents of a table for some other language.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF",
    b"\x93NUM": "a NumPy array",
}

logger = logging.getLogger(__name__)


def _read_bytes(path: Path) -> bytes:
    """Returns a file's content, unpacked if it is gzipped. A file past the limits is refused before it is held."""
    with path.open("rb") as file:
        start = file.read(4)
        if start in _NOT_TEXT:
            raise InputError(f"{path} is {_NOT_TEXT[start]}, not text. Save it as CSV.")
    with gzip.open(path) if start.startswith(b"\x1f\x8b") else path.open("rb") as file:
        size = lines = 0
        while chunk := file.read(_CHUNK):
            size += len(chunk)
            lines += chunk.count(b"\n")
            if max(size, path.stat().st_size) > MAX_BYTES or lines > MAX_LINES:
                limit = f"{MAX_LINES:,} lines or {MAX_BYTES >> 30} GiB"
                raise InputError(f"{path} is past the limit of {limit}. Use a sample.")
        file.seek(0)
        return file.read(size)


def stream_lines(path: Path) -> Iterator[str]:
    """Yields every line, blank ones included, with its line end. Markdown's code fences count as blank."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a pipe, where a text file is needed.")
    try:
        content = _read_bytes(path)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    encoding = chardet.detect(content, max_bytes=MAX_BYTES, include_encodings=_ENCODINGS)["encoding"]
    not_text = InputError(f"{path} is not text in one encoding: UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if encoding is None:
        raise not_text
    if encoding == "Windows-1252":
        logger.warning("%s is not UTF-8, so it is read as Windows-1252. If names look wrong, save as UTF-8.", path)
    text = io.TextIOWrapper(io.BytesIO(content), encoding)
    try:
        while line := text.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH or "\0" in line:
                raise InputError(f"{path} is not a text table: it has zero bytes or a line of over 1 MiB.")
            yield "\n" if line.startswith("```") else line
    except UnicodeError as error:
        raise not_text from error


def read_lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, str]]:
    """Yields the number, from 1, and the stripped text of each line that is not blank."""
    for number, line in enumerate(stream_lines(Path(path)), 1):
        text = line.strip().strip("\ufeff\x1a")
        if text:
            yield number, text
