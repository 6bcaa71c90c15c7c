"""Finds the delimiter of some lines, and splits them."""

import csv
import re
import sys
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from fairjax.labels.tables.cells import nfc
from fairjax.labels.tables.lines import read_lines

# In order of preference. The space stands for any run of white space.
_DELIMITERS = "\t;,| "
_COMMA_OUTSIDE_A_NUMBER = re.compile(r"\D,|,\D")
_NOT_PLAIN = re.compile('[,;"]')


def split(line: str, delimiter: str) -> list[str]:
    """Returns a line's stripped cells, or none if it is not valid CSV."""
    try:
        rows = csv.reader(
            [" ".join(line.split()) if delimiter == " " else line], delimiter=delimiter, skipinitialspace=True
        )
        return [cell.strip() for cell in next(rows, [])]
    except csv.Error:
        return []


def has_row_names(header: str, below: Sequence[str], delimiter: str) -> bool:
    """Whether each row starts with a name of its own that the header leaves out, as R's write.table has it."""
    width = len(split(header, delimiter))
    rows = [split(line, delimiter) for line in below]
    names = [row[0] for row in rows if len(row) == width + 1]
    if len(set(names)) < max(len(rows), 1) or not any(row[-1] for row in rows):
        return False
    counted = names == [str(number + 1) for number in range(len(names))] and len(names) > 2
    quoted = header.startswith('"') and all(line.startswith('"') for line in below)
    # One comma or space too many in each row is more often a decimal comma, or a name in two words.
    return quoted or (width > 1 and (counted or delimiter not in ", "))


def sniff(lines: Sequence[str], widths: Container[int] = range(2, sys.maxsize)) -> tuple[str, tuple[bool, ...]]:
    """Returns the best delimiter, and a rank that is higher the more the lines look like a table.

    The best one cuts the first line into one of `widths` values, and most other lines into as many cells as that one.
    """

    def rank(delimiter: str) -> tuple[bool, ...]:
        first, *others = (split(line, delimiter) for line in lines)
        even = not others or 2 * sum(len(row) == len(first) for row in others) > len(others)
        if has_row_names(lines[0], lines[1:], delimiter):
            first, even = others[0], True
        # Names and titles hold spaces, so a space counts only where the lines agree.
        wide = sum(map(bool, first)) in widths and (even or delimiter != " ")
        return wide, even, len(first) > 1

    decimal_commas = len(lines[0].split()) > 1 and not _COMMA_OUTSIDE_A_NUMBER.search(lines[0])
    best = max(_DELIMITERS.replace(",", "") if decimal_commas else _DELIMITERS, key=rank)
    return best, rank(best)


def read_fields(path: Path, counts: Container[int], *, keep_counts: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yields each line's number and fields, for a list with no header. A line is cut into one of `counts` fields.

    Comments are skipped. So is a line of one or two whole numbers, which is LFW's header and can recur where lists
    were joined. `keep_counts` yields such lines too, for a list in which they may be data.
    """
    passed_over = re.compile(r"\W*" if keep_counts else r"\W*(\d+\W*|\d+\W+\d+\W*)?")
    for number, line in read_lines(path):
        if line.startswith("#") or passed_over.fullmatch(line):
            continue
        line = nfc(line)
        fields = line.split()
        if len(fields) not in counts or _NOT_PLAIN.search(line):
            fields = [cell for cell in split(line, sniff([line], counts)[0]) if cell]
        yield number, fields
