"""Reads genuine and impostor scores from two lists, or from a list and a histogram."""

import re
from pathlib import Path

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.arrays import read_npy
from fairjax.labels.columns import Columns
from fairjax.labels.tables import is_typed_file, parse_numbers, read_lines, read_table
from fairjax.labels.tables.cells import MISSING, TEXT, column_key, is_number

MAX_COUNTED_PAIRS = 2**31 - 1
_TWO_WHOLE_NUMBERS = re.compile(r"\d+,-?\d+")
_INDEX_AND_FRACTION = re.compile(r"\d+,-?\d+\.\d+(e.*)?")


def _is_value(cell: str) -> bool:
    return is_number(cell) or cell.lower() in MISSING


def _lines(path: Path) -> tuple[str, list[int], list[str]]:
    """Returns the last line above the values, which may be a header, and then each value's line and text."""
    header = ""
    numbers: list[int] = []
    cells: list[str] = []
    for number, line in read_lines(path):
        cell = line.strip(',;\t "')
        if not cell or (cell[0] == "#" and not _is_value(cell)):
            continue
        if not cells and (line == ",0" or (cell[0].isalpha() and not _is_value(cell))):
            header = line
        elif line != header:
            numbers.append(number)
            cells.append(cell)
    return header, numbers, cells


def _last_column(path: Path, doubts: list[Doubt]) -> np.ndarray:
    """Reads the scores beside an index, or after the names of the images as pyeer allows."""
    table = Columns.of_table(read_table(path, roles.SCORE, header=None))
    doubts += table.doubts
    column = table.find(*roles.SCORE)
    if column is None:
        *others, column = table
        if not column.holds_numbers or any(other.holds_fractions for other in others):
            raise InputError(f"{path} needs one score on each line, alone or as the last value and the only fraction.")
    return column.numbers()


def _has_columns(path: Path, header: str, cells: list[str]) -> bool:
    names = [column_key(name) for name in header.split(",")]
    if len(names) > 1:
        # In a title, such as "Scores, model A", a space follows the comma.
        named = names[-1:] if ", " in header else names
        if names[0] in ("", '""') or set(named).intersection(map(column_key, roles.SCORE)):
            return True
    sample = cells[-20:]
    if not all(map(_TWO_WHOLE_NUMBERS.fullmatch, sample)):
        one_value = [_is_value(cell) and not _INDEX_AND_FRACTION.fullmatch(cell) for cell in sample]
        return 2 * sum(one_value) < len(sample)
    before_commas = [int(cell.partition(",")[0]) for cell in sample]
    if any(names[1:]) or (len(sample) > 2 and np.all(np.diff(before_commas) > 0)):
        raise InputError(
            f"{path}: {sample[-1]!r} may be one number with a decimal comma, or an index and a score. "
            "Write decimal points, or give it the header `index,score`."
        )
    return False


def _read_list(path: Path, doubts: list[Doubt]) -> np.ndarray:
    if path.suffix.lower() == ".npy":
        scores = read_npy(path).squeeze()
        if scores.ndim != 1 or scores.dtype.kind not in "iuf":
            raise InputError(f"{path} must hold a vector of scores, not {scores.dtype} of shape {scores.shape}.")
        return scores.astype(np.float64)
    if is_typed_file(path):
        return _last_column(path, doubts)
    header, numbers, cells = _lines(path)
    if not cells and not any(map(str.isdigit, header)):
        raise InputError(f"{path} holds no scores. It needs one number on each line.")
    if header == ",0":  # As pandas saves a Series that has no name.
        cells = [cell.partition(",")[2] for cell in cells]
    elif not cells or _has_columns(path, header, cells):
        return _last_column(path, doubts)
    scores = parse_numbers(np.array(cells, TEXT), lambda row: f"{path}, line {numbers[row]}")
    if not header and len(cells) > 2 and cells[0] == "0" and cells.count("0") == 1:
        finding = f"{path.name} begins with a lone 0, which may be the header that pandas writes."
        if not any(cell.lstrip("-").isdecimal() for cell in cells[1:]):
            doubts.append(
                Doubt(f"{finding} It is left out. Remove it, or write 0.0 if it is a score.", stops_pass=True)
            )
            return scores[1:]
        doubts.append(Doubt(f"{finding} It is read as a score.", stops_pass=False))
    return scores


def _read_counts(path: Path) -> np.ndarray:
    _, numbers, cells = _lines(path)
    counts = parse_numbers(np.array(cells, TEXT), lambda row: f"{path}, line {numbers[row]}")
    gaps = np.flatnonzero(np.diff(numbers) > 1)
    if len(gaps):
        raise InputError(f"{path}, line {numbers[gaps[0]] + 1}: no count. Write 0 if no pair has that score.")
    bad = np.flatnonzero(~(counts >= 0) | (counts != np.round(counts)))
    if len(bad):
        raise InputError(
            f"{path}, line {numbers[bad[0]]}: {cells[bad[0]]!r} is not a count. Give a list of scores as --impostor."
        )
    if not 0 < counts.sum() <= MAX_COUNTED_PAIRS:
        raise InputError(f"{path} counts {counts.sum():,.0f} pairs, but must count from 1 to {MAX_COUNTED_PAIRS:,}.")
    return counts.astype(np.int64)


def _are_whole(scores: np.ndarray) -> bool:
    return bool(np.array_equal(scores, np.round(scores), equal_nan=True))


def read_score_lists(
    genuine: Path, impostor: Path, *, counted: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, tuple[Doubt, ...]]:
    """Returns the scores, which are genuine, how many pairs each stands for, and doubts.

    With `counted`, line k of `impostor`, from 0, counts the pairs that score k.
    """
    doubts: list[Doubt] = []
    mated, repeats = _read_list(genuine, doubts), None
    if counted:
        counts = _read_counts(impostor)
        if not _are_whole(mated) and np.nanmax(mated) <= 1 < len(counts) - 1:
            raise InputError(
                f"{genuine} has no score above 1, and {impostor} counts scores from 0 to {len(counts) - 1}. "
                "Put the genuine scores on that scale."
            )
        others = np.flatnonzero(counts).astype(np.float64)
        repeats = np.concatenate([np.ones(len(mated), np.int64), counts[counts > 0]])
    else:
        others = _read_list(impostor, doubts)
        if len(others) < len(mated) and _are_whole(others) and _are_whole(mated) and np.nanmin(others) >= 0:
            text = f"{impostor.name} holds few numbers, all whole. If it is a histogram, use --impostor-counts."
            doubts.append(Doubt(text, stops_pass=True))
    same = np.repeat([True, False], [len(mated), len(others)])
    return np.concatenate([mated, others]), same, repeats, tuple(doubts)
