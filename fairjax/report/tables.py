"""Tables for the terminal and Markdown. Users' names stay text in each."""

import dataclasses
import itertools
import re
import textwrap
from collections.abc import Sequence

MOST_PRINTED = 12  # More groups than this are left to the page.
TERMINAL_WIDTH = 100
_MARKDOWN_INLINE = re.compile(r"[\\`*_\[\]<>|&$~#]")
_MARKDOWN_LIST = re.compile(r"^(\d*)([-+.)])(?=[ -]|$)")


@dataclasses.dataclass(frozen=True)
class DisplayTable:
    """Rows of text. A row's first cell is its heading, and a cell's further lines are small print."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    bold: frozenset[tuple[int, int]] = frozenset()  # The cells that stand out, as (row, column).


def _flat(table: DisplayTable) -> list[list[str]]:
    return [[one_line(cell) for cell in row] for row in [table.header, *table.rows]]


def stacked(row: Sequence[str]) -> list[Sequence[str]]:
    """Returns a row's lines, with the small print in lines of its own."""
    return list(itertools.zip_longest([row[0]], *(cell.split("\n") for cell in row[1:]), fillvalue=""))


def one_line(text: str) -> str:
    """Replaces line ends and terminal control codes with spaces."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def shortened(name: str, width: int = 72) -> str:
    """Makes a user's name printable and short."""
    name = one_line(name)
    return name if len(name) <= width else f"{name[: width // 2]}…{name[-(width // 2 - 1) :]}"


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it keeps abbreviations."""
    return text[:1].upper() + text[1:]


def as_paragraph(text: str) -> str:
    return textwrap.fill(one_line(text), TERMINAL_WIDTH)


def as_text(table: DisplayTable) -> str:
    """Returns aligned columns. A table that is too wide puts each cell's small print below it."""
    rows = _flat(table)
    if sum(max(map(len, column)) + 2 for column in zip(*rows, strict=True)) > TERMINAL_WIDTH:
        rows[1:] = [list(map(one_line, line)) for row in table.rows for line in stacked(row)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([one_line(table.caption), *lines, *textwrap.wrap(one_line(table.note), TERMINAL_WIDTH)])


def markdown_text(text: str) -> str:
    escaped = _MARKDOWN_INLINE.sub(r"\\\g<0>", one_line(text).strip())
    return _MARKDOWN_LIST.sub(r"\1\\\2", escaped)


def as_markdown(table: DisplayTable) -> str:
    cells = [list(map(markdown_text, row)) for row in _flat(table)]
    for row, column in table.bold:
        cells[row + 1][column] = f"**{cells[row + 1][column]}**"
    lines = ["| " + " | ".join(row) + " |" for row in cells]
    lines.insert(1, "|---|" + "--:|" * (len(table.header) - 1))
    return "\n\n".join(
        filter(None, [f"## {markdown_text(table.caption)}", "\n".join(lines), markdown_text(table.note)])
    )
