"""Reads a file's bytes and lines, whatever its compression, encoding and line ends."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fairjax.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

MAX_BYTES = 4 * 2**30
MAX_LINES = 50_000_000
MAX_LINE_LENGTH = 2**20
_CHUNK = 2**18
_DETECTED_BYTES = 2**24  # Looking at all of a large file takes as long as parsing it.
# Left free, a detector takes the few accents of a table for some other language.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_CODECS = {b"\x1f\x8b": "gzip", b"BZh91AY&SY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}


def past_the_limit(path: Path) -> InputError:
    return InputError(f"{path} is past the limit of {MAX_LINES:,} lines or {MAX_BYTES >> 30} GiB. Use a sample.")


def not_text(path: Path) -> InputError:
    return InputError(f"{path} is not text in one encoding: UTF-8, UTF-16 or Windows-1252. Save it as text in UTF-8.")


def count_lines(text: bytes | memoryview) -> int:
    codes = np.frombuffer(text, np.uint8)
    return sum(int(np.count_nonzero(codes[start : start + _CHUNK] == 10)) for start in range(0, len(codes), _CHUNK))


def _codec(path: Path) -> str | None:
    with path.open("rb") as file:
        first = file.read(max(map(len, _CODECS)))
    return next((codec for start, codec in _CODECS.items() if first.startswith(start)), None)


def open_bytes(path: Path, start: int = 0) -> "pa.NativeFile":
    """Returns a stream of a file's unpacked content, from `start` on."""
    import pyarrow as pa

    stream = pa.input_stream(pa.OSFile(os.fsencode(path)), compression=_codec(path))
    stream.read(start)
    return stream


def _unpack(path: Path) -> bytes:
    content = io.BytesIO()
    with open_bytes(path) as stream:
        while content.write(stream.read(_CHUNK)):
            if content.tell() > MAX_BYTES:
                raise past_the_limit(path)
    return content.getvalue()


def read_bytes(path: Path) -> bytes:
    """Returns a file's content, unpacked if it is compressed."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a pipe, where a file is needed.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise past_the_limit(path)
        return _unpack(path) if _codec(path) else path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error


def as_utf8(path: Path, content: bytes) -> tuple[bytes, str]:
    """Returns the text as UTF-8, and the encoding that it had."""
    import chardet

    encoding = chardet.detect(content, max_bytes=_DETECTED_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise not_text(path)
    try:
        text = content if encoding in ("ascii", "utf-8") else content.decode(encoding).encode()
    except UnicodeError as error:
        raise not_text(path) from error
    if (zero := text.find(b"\0")) >= 0:
        raise InputError(f"{path}, line {count_lines(text[:zero]) + 1}: a zero byte. The file is damaged, or not text.")
    if count_lines(text) > MAX_LINES:
        raise past_the_limit(path)
    return text, encoding


def split_lines(path: Path, text: bytes) -> Iterator[str]:
    """Yields every line of UTF-8 text, blank ones included, with its line end as it is written."""
    stream = io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")
    try:
        while line := stream.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(f"{path} is not a text table: it has a line of over 1 MiB.")
            yield line
    except UnicodeError as error:
        raise not_text(path) from error


def read_lines(path: str | os.PathLike[str]) -> Iterator[tuple[int, str]]:
    """Yields the number, from 1, and the stripped text of each line but blank ones and Markdown's code fences."""
    path = Path(path)
    text, _ = as_utf8(path, read_bytes(path))
    for number, line in enumerate(split_lines(path, text), 1):
        stripped = line.strip().strip("\ufeff\x1a")
        if stripped and not stripped.startswith("```"):
            yield number, stripped
