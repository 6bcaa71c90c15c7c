"""Finds where a table begins among a file's first lines, and what its columns are called."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from fairjax.doubts import Doubt
from fairjax.labels.tables.cells import MISSING, column_key, is_number
from fairjax.labels.tables.delimiters import has_row_names, sniff, split


@dataclasses.dataclass(frozen=True)
class Header:
    """The top of a table.

    Attributes:
        lines: how many lines stand above the first row.
        in_file: whether the file spells `names`. If not, they are the columns' positions.
    """

    names: list[str]
    delimiter: str
    lines: int
    in_file: bool = True
    doubts: tuple[Doubt, ...] = ()


def _filled(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if any(map(str.isalnum, line))]


def _sniff_at(head: Sequence[str], index: int) -> tuple[str, tuple[bool, ...]]:
    return sniff([head[index].removeprefix("# "), *_filled(head[index + 1 : index + 12])[:5]])


def _is_comment_sign(header: list[str], below: Sequence[str], delimiter: str) -> bool:
    """Whether a header's leading # marks a comment, as in lfw_attributes.txt, and not a column of row numbers."""
    rows = filter(any, (split(line, delimiter) for line in below))
    named = max(index for index, name in enumerate(header) if name)
    return not any(any(row[named:]) or (len(row) == len(header) and row[0].isdecimal()) for row in rows)


def _header_at(head: Sequence[str], index: int, delimiter: str) -> Header:
    names = split(head[index], delimiter)
    if names[0] == "#" and (delimiter == " " or _is_comment_sign(names, head[index + 1 :], delimiter)):
        names.pop(0)
    elif has_row_names(head[index], _filled(head[index + 1 :]), delimiter):
        finding = "The header is one name short, so each row's first value is read as R's row name, and left out."
        doubts = () if head[index].startswith('"') else (Doubt(finding, stops_pass=False),)
        return Header(["", *names], delimiter, index + 1, doubts=doubts)
    return Header(names, delimiter, index + 1)


def find_header(head: Sequence[str], expect: Sequence[str]) -> Header | None:
    """Returns the line that looks most like a header with one of `expect`. A title may hold such a word too."""
    keys = {column_key(name) for name in expect}
    candidates = []
    for index, line in enumerate(head):
        letters = column_key(line)
        if not letters or (keys and not any(key in letters for key in keys)):
            continue
        delimiter, (wide, even, _) = _sniff_at(head, index)
        cells = split(line, delimiter)
        matches = len(keys.intersection(map(column_key, cells)))
        if matches or (any(cells) and not keys):
            rank = (wide and even and delimiter != " ", matches, even, wide, -index)
            candidates.append((rank, index, delimiter))
    return _header_at(head, *max(candidates)[1:]) if candidates else None


def no_header(head: Sequence[str], start: int = 0) -> Header:
    """Returns the top of a table whose rows begin at the line `start`, from 0."""
    rows = _filled(head[start:]) or head[start:]
    delimiter = sniff(rows)[0]
    names = [str(position + 1) for position in range(len(split(rows[0], delimiter)))]
    return Header(names, delimiter, start, in_file=False)


def _is_pandas_header(names: Sequence[str]) -> bool:
    """Whether the cells are 0, 1, 2, …, as pandas names the columns of an array, perhaps beside a few real names."""
    numbers = [name for name in names if is_number(name)]
    enough = 2 if len(numbers) == sum(map(bool, names)) else 4
    return len(numbers) >= enough and numbers == [str(number) for number in range(len(numbers))]


def _names_the_numbers(cells: Sequence[str], below: Sequence[str], delimiter: str) -> bool:
    """Whether the cells are words, of which one stands above a number. A row that lacks its number has none there."""
    above_numbers = [
        cell
        for line in _filled(below)[:5]
        for cell, value in zip(cells, split(line, delimiter), strict=False)
        if is_number(value)
    ]
    return not any(map(is_number, cells)) and any(cell.lower() not in MISSING for cell in above_numbers)


def guess_header(path: Path, head: Sequence[str]) -> Header:
    """Returns the top of a table that has a number in each row. A first row that has none is its header."""
    has_title = False
    for index, line in enumerate(head):
        if not _filled([line]) or line.startswith("#"):
            continue
        delimiter, (wide, even, _) = _sniff_at(head, index)
        if not (wide and even):
            has_title = True
            continue
        cells = split(line, delimiter)
        if _is_pandas_header(cells):
            if not "".join(cells).isdecimal():
                return _header_at(head, index, delimiter)
            finding = f"{path.name}, line {index + 1}: 0, 1, … is read as the header that pandas writes."
            positions = [str(position + 1) if cell else "" for position, cell in enumerate(cells)]
            return Header(positions, delimiter, index + 1, in_file=False, doubts=(Doubt(finding, stops_pass=False),))
        if _names_the_numbers(cells, head[index + 1 :], delimiter):
            following = split(head[index + 1], delimiter)
            if (
                not all(cells[1:])
                and all(following[1:])
                and _names_the_numbers(following, head[index + 2 :], delimiter)
            ):
                return _header_at(head, index + 1, delimiter)  # Under headings that each span several columns.
            return _header_at(head, index, delimiter)
        if not has_title:
            return no_header(head, index)
        finding = f"{path.name}: the table begins on line {index + 1}, and what is above is read as a title."
        above = [split(line, delimiter) for line in head[:index] if not line.startswith("#")]
        may_be_rows = any(is_number(cell) for row in above if len(row) > 1 for cell in row)
        doubt = Doubt(f"{finding} Remove it, or correct it if it is data.", stops_pass=may_be_rows)
        return dataclasses.replace(no_header(head, index), doubts=(doubt,))
    return no_header(head)
