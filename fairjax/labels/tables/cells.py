"""What the text in a column means: numbers, yes or no, or names."""

import collections
import contextlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from fairjax.errors import InputError, format_names
from fairjax.labels.tables.coded import Coded

# Where the cell of a given row is, for a message: "scores.csv, line 7, column 'same'".
Place = Callable[[int], str]
# For a column that does not show its decimal mark: the marks that the file's other columns show, and those that are
# usual in its kind of file.
FileMarks = Callable[[], tuple[str, str]]

TEXT = np.dtypes.StringDType()
_SPREADSHEET_ERRORS = {"#n/a", "#num!", "#div/0!", "#value!", "#ref!", "#name?"}
MISSING = {"", "nan", "-nan", "na", "n/a", "<na>", "null", "none", "-", "?", *_SPREADSHEET_ERRORS}
_YES = "1 +1 true t yes y x ✓ genuine same match mated target positive client wahr vrai verdadero ja oui sí si"
_NO = (
    "0 -1 false f no n impostor imposter different diff mismatch nonmatch nomatch nonmated nontarget negative "
    "falsch faux falso nein non"
)
_FLAGS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)
_NUMBER = re.compile(r"[+-]?([.,]?\d[\d.,]*(e[+-]?\d+)? ?%?|nan|inf)", re.IGNORECASE)
# By its decimal mark, the spelling of a number. The other mark may divide thousands.
_SPELLING = r"[+-]?((\d+|(?=[{0}]\d)|[1-9]\d?\d?([{1}]\d\d\d)+)([{0}]\d*)?(e[+-]?\d+)?|inf|infinity)"
_SPELLINGS = {".": re.compile(_SPELLING.format(".", ",")), ",": re.compile(_SPELLING.format(",", "."))}
_BOOLEANS = {"true": "1", "false": "0"}
_SPACE_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(\D|$))")


def column_key(name: str) -> str:
    """Returns what two spellings of a column's name share: its letters and digits, in one case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold())) or name.strip()


def factorize(values: np.ndarray | Coded) -> tuple[list[Any], np.ndarray]:
    """Returns the distinct values, sorted, and each value's position among them."""
    if isinstance(values, Coded):
        used = np.zeros(len(values.values), bool)
        used[values.codes] = True
        positions = np.zeros(len(used), np.int32)
        names, positions[used] = factorize(values.values[used])
        is_unchanged = np.array_equal(positions, np.arange(len(positions)))
        return names, values.codes if is_unchanged else positions[values.codes]
    if values.ndim == 1 and (values[:-1] < values[1:]).all():
        return values.tolist(), np.arange(len(values), dtype=np.int32)
    if values.dtype.kind in "biuf":
        distinct, inverse = np.unique(values, return_inverse=True)
        return distinct.tolist(), inverse.reshape(values.shape).astype(np.int32)
    # Hashing millions of strings is several times faster than the sort in np.unique.
    seen: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    flat, codes = values.reshape(-1), np.empty(values.size, np.int32)
    for start in range(0, values.size, 2**16):
        chunk = slice(start, start + 2**16)
        codes[chunk] = np.fromiter(map(seen.__getitem__, flat[chunk].tolist()), np.int32)
    names = sorted(seen)
    rank = np.empty(len(names), np.int32)
    rank[[seen[name] for name in names]] = np.arange(len(names))
    return names, rank[codes].reshape(values.shape)


def as_coded(values: np.ndarray | Coded) -> Coded:
    """Returns the result of `factorize` as one column, in which equal rows have equal codes."""
    distinct, codes = factorize(values)
    return Coded(np.array(distinct, values.dtype), codes)


def factorize_known(names: np.ndarray | Coded) -> tuple[list[Any], np.ndarray]:
    """Like `factorize`, but "" is no name, and gets the position -1."""
    distinct, codes = factorize(names)
    return (distinct[1:], codes - 1) if distinct[:1] == [""] else (distinct, codes)


def natural_order(name: str) -> list[str | int]:
    """A key that sorts e2 before e10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def nfc(name: str) -> str:
    """Returns the NFC form. macOS stores file names with their accents decomposed, and tables usually do not."""
    return unicodedata.normalize("NFC", name)


def unmangled(name: str) -> str:
    """Returns "José" for "JosÃ©", which is how Windows-1252 shows its UTF-8. Other names are returned as they are."""
    try:
        return name.encode("cp1252").decode()
    except UnicodeError:
        return name


def merge_spellings(values: np.ndarray | Coded, what: str) -> tuple[list[str], np.ndarray, list[str]]:
    """Like `factorize`, but names that differ only in how they are typed become their commonest spelling.

    That covers case, spaces, a final full stop and encoding.
    The third result holds a warning about `what` if any names were merged.
    """
    spellings, codes = factorize(values)
    counts = np.bincount(codes.reshape(-1), minlength=len(spellings))
    tidy = [" ".join(nfc(unmangled(str(spelling))).split()) for spelling in spellings]
    keys = [unicodedata.normalize("NFKC", name).casefold().replace(" ", "").rstrip(".") for name in tidy]
    chosen: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        chosen.setdefault(keys[index], tidy[index])
    names, merged = factorize(np.array([chosen[key] for key in keys], TEXT))
    ways = collections.Counter(keys)
    changes = [
        f"{spelling!r} as {chosen[key]!r}"
        for spelling, key in zip(spellings, keys, strict=True)
        if key and ways[key] > 1 and spelling != chosen[key]
    ]
    warning = f"In {what}, spellings of one name count as one: {format_names(changes)}."
    return names, merged[codes], [warning] if changes else []


def _tidy_number(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-").strip().lstrip("'")
    return _SPACE_THOUSANDS.sub("", cell)


def _digits(cell: str) -> str:
    """Returns a number with nothing around it, or "" for a missing one."""
    bare = (cell if cell.isascii() and " " not in cell and "'" not in cell else _tidy_number(cell)).lower()
    return "" if bare in MISSING else bare.removesuffix("%").rstrip() or bare


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Returns the decimal marks with which all the cells are numbers: both for 1.234 and 56, and none for text."""
    digits = list(filter(None, map(_digits, cells)))
    return {mark for mark, spelling in _SPELLINGS.items() if all(map(spelling.fullmatch, digits))}


def _decimal_mark(digits: Sequence[str], describe: Place, file_marks: FileMarks) -> str:
    """Decides for a whole column, since a cell such as 1,234 or 76.705 cannot tell."""
    points, commas = (
        {row for row, cell in enumerate(digits) if cell and not _SPELLINGS[other].fullmatch(cell)} for other in ",."
    )
    if points & commas:
        raise InputError(f"{describe(min(points & commas))} is not a number. Correct or remove it.")
    pointed, with_commas = ([row for row, cell in enumerate(digits) if mark in cell] for mark in ".,")
    # Beside 0,5 the cell 1.234 may be a slip, unless another is 1.234,5.
    if (points and commas) or (pointed and with_commas and set(pointed).isdisjoint(with_commas)):
        row = min(pointed, with_commas, key=len)[0]
        raise InputError(f"{describe(row)} is in a column with both decimal points and decimal commas. Use one.")
    if points or commas or not (pointed or with_commas):
        return "," if commas else "."
    shown, usual = file_marks()
    if len(shown) == 1:
        return shown
    mark, marked = (".", pointed) if pointed else (",", with_commas)
    if not shown and mark in usual and not any(cell.lstrip("+-").isdigit() for cell in digits):
        return mark
    raise InputError(
        f"{describe(marked[0])} may have decimals or thousands. "
        "Write thousands with no separator, or decimals with a fourth digit."
    )


def parse_written(cells: np.ndarray, place: Place, file_marks: FileMarks) -> np.ndarray:
    """Reads numbers as people write them: with decimal commas, thousands, percent signs, or as true and false."""
    written = cells.tolist()
    digits = list(map(_digits, written))
    if all(cell in _BOOLEANS for cell in digits if cell):
        digits = [_BOOLEANS.get(cell, "") for cell in digits]
    mark = _decimal_mark(digits, lambda row: f"{place(row)}: {written[row][:60]!r}", file_marks)
    thousands = "," if mark == "." else "."
    numbers = np.array([cell.replace(thousands, "").replace(",", ".") or "nan" for cell in digits], np.float64)
    return numbers / np.where(np.strings.endswith(cells, "%"), 100, 1)


def parse_numbers(cells: np.ndarray, place: Place) -> np.ndarray:
    """Returns float64 values, with NaN for a cell that is empty or says that it is missing."""
    with contextlib.suppress(ValueError):
        return cells.astype(np.float64)
    return parse_written(cells, place, lambda: ("", ".,"))


def is_number(cell: str) -> bool:
    """Whether `parse_numbers` would find a number, or NaN written out, in the cell."""
    return bool(_NUMBER.fullmatch(_tidy_number(cell)))


def _flag_word(cell: str) -> str:
    """Returns "nonmated" for "Non-mated", and "1" for "1.0" or "1.000e+00"."""
    return re.sub(r"(?<=\w)[ _-]|(?<=\d)([.,]0+)?(e\+00)?$", "", _tidy_number(cell).casefold())


def holds_flags(cells: np.ndarray | Coded) -> bool:
    """Whether a column holds yes or no, and nothing else but missing values."""
    first_rows = cells[:1000]  # Enough to turn down a column of scores or names without hashing all of it.
    for rows in (first_rows, cells):
        words = {_flag_word(word) for word in factorize(rows)[0] if word.lower() not in MISSING}
        if not words <= _FLAGS.keys() or {"x", "y"} <= words:
            return False
    return bool(words)


def parse_flags(cells: np.ndarray | Coded, place: Place) -> np.ndarray:
    """Returns booleans for 1/0, ±1, true/false, yes/no, genuine/impostor and the like."""
    written, codes = factorize(cells)
    words = [_flag_word(word) for word in written]
    meanings = [_FLAGS.get(word) for word in words]
    if None in meanings:
        row = int(np.argmax(np.array([meaning is None for meaning in meanings])[codes]))
        raise InputError(
            f"{place(row)}: {written[codes[row]][:60]!r} is neither yes nor no. "
            "Write 1/0, 1/-1, true/false, yes/no or genuine/impostor."
        )
    if {"0", "-1"} <= set(words):
        row = int(np.argmax(codes == words.index("-1")))
        raise InputError(f"{place(row)}: the column has both 0 and -1, so one may mean unknown. Use only one for no.")
    if {"x", "y"} <= set(words):
        row = int(np.argmax(codes == words.index("x")))
        raise InputError(f"{place(row)}: the column has both x and y, so x may mean yes or no. Write 1 and 0.")
    return np.array(meanings, bool)[codes]
