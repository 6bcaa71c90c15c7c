"""Reads a column as names of groups or of people, as yes and no, as bands of a measurement, or as a split."""

import contextlib
import dataclasses

import numpy as np

from fairjax.doubts import Doubt, noted
from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.columns import Column
from fairjax.labels.tables import Coded, factorize, group_names, identity_names, merge_spellings
from fairjax.labels.tables.cells import is_number, parse_flags

MOST_NUMBERED_CATEGORIES = 20
Decoded = tuple[np.ndarray, tuple[Doubt, ...]]
"""Each row's value, with "" where it is unknown, and the doubts about the column."""


def _known_cells(column: Column) -> Decoded:
    names, blanked = group_names(column.whole().coded, column.label)
    spellings, codes, merged = merge_spellings(names, column.label)
    return np.array(spellings, str)[codes], noted([*blanked, *merged])


def read_groups(column: Column) -> Decoded:
    """Gives each group one spelling. Words such as `unknown` are no group."""
    names, doubts = _known_cells(column)
    return column.spread(names), doubts


def read_people(column: Column) -> Decoded:
    names, blanked = identity_names(column.text, column.label)
    return names, noted(blanked)


def read_flags(column: Column, rule: str = "positive") -> tuple[np.ndarray, np.ndarray]:
    """Returns which rows say yes, and which say anything. `rule` says which scores mean yes: see `AttributeRules`."""
    whole = column.whole()
    known = group_names(whole.coded)[0] != ""
    flags = np.zeros(known.shape, bool)
    if column.is_score:
        scores = whole.numbers()
        whole.require(np.isfinite(scores), f"{column.name!r} has no score. Fill it or remove the row.")
        flags = scores > (0 if rule == "positive" else scores.min() + 0.75 * np.ptp(scores))
    else:
        flags[known] = parse_flags(whole.coded_text[known], lambda cell: whole.place(int(np.nonzero(known)[0][cell])))
    return column.spread(flags), column.spread(known)


def is_measurement(column: Column, most: int = MOST_NUMBERED_CATEGORIES) -> bool:
    """Whether it holds mostly numbers, and more than `most` different ones."""
    if not column.holds_numbers:
        return False
    spellings = factorize(column.whole().coded_text)[0]
    return sum(map(is_number, spellings)) > max(most, len(spellings) / 2)


def read_bands(column: Column, count: int, *, keep_words: bool = False) -> Coded:
    """Returns each number's range, as "18 to 25", among `count` of equal size. Equal numbers share a range.

    With `keep_words`, an answer such as "declined" stays as it is. Otherwise it is refused.
    """
    whole = column.whole()
    written = whole.coded_text.ravel()
    stated = group_names(written)[0] != ""
    if keep_words:
        spellings, codes = factorize(written)
        stated &= np.array(list(map(is_number, spellings)))[codes]
    cells = whole if whole.coded.ndim == 1 else Column(column.name, column.source, whole.coded.ravel)
    numbers = np.full(len(stated), np.nan)
    numbers[stated] = cells.take(stated).numbers()
    known = np.isfinite(numbers)
    distinct, codes, counts = np.unique(numbers[known], return_inverse=True, return_counts=True)
    bands = ((np.cumsum(counts) - counts / 2) * count / known.sum()).astype(int)
    ranges = np.full(count, "", object)
    for band in np.unique(bands):
        lowest, highest = distinct[bands == band][[0, -1]]
        ranges[band] = f"{lowest:.10g}" if lowest == highest else f"{lowest:.10g} to {highest:.10g}"
    words = factorize(written[~known]) if keep_words else ([""], 0)
    positions = np.empty(len(numbers), np.int32)
    positions[known], positions[~known] = bands[codes], count + words[1]
    named = Coded(np.array([*ranges, *words[0]], str), positions.reshape(whole.coded.shape))
    return dataclasses.replace(column, read=lambda: named).coded


def read_categories(column: Column, bins: int = 0) -> Decoded:
    """Reads a target or a bias: `yes` and `no` for 1/0, ±1 and the like, and a measurement in `bins`, if given."""
    if is_measurement(column):
        if bins:
            return np.asarray(read_bands(column, bins)), _doubt_codes(column)
        if column.holds_fractions:
            raise InputError(f"{column.source}: {column.name!r} is a measurement, not a category. Sort it into bins.")
    cells, doubts = _known_cells(column)
    spellings, codes = factorize(cells)
    names = np.array(spellings, object)
    known = names != ""
    with contextlib.suppress(InputError):
        flags = parse_flags(names[known], str)
        if flags.any() and not flags.all():
            names[known] = np.where(flags, "yes", "no")
    if 0 < sum(map(is_number, names[known])) < known.sum():
        doubts += noted([f"In {column.label}, numbers are mixed with text. Each is a category."])
    return column.spread(names.astype(str)[codes]), doubts


def _doubt_codes(column: Column) -> tuple[Doubt, ...]:
    numbers = sorted(int(name) for name in factorize(column.whole().coded_text)[0] if name.isdecimal())
    if column.holds_fractions or numbers[:1] not in ([0], [1]) or numbers[-1] - numbers[0] != len(numbers) - 1:
        return ()
    text = (
        f"In {column.label}, the numbers {numbers[0]} to {numbers[-1]} are cut into bins, but they look like codes. "
        "If they are, name the column in data.unbinned, or in --unbinned of `fairjax probe`."
    )
    return (Doubt(text, stops_pass=True),)


def split_names(cells: np.ndarray) -> np.ndarray:
    """Returns `train`, `validation` or `test` for each cell, or "" for one that means none of them."""
    names, codes = factorize(cells)
    standard = {spelling: split for split, spellings in roles.SPLIT_VALUES.items() for spelling in spellings}
    return np.array([standard.get(name.casefold(), "") for name in names])[codes]


def read_split(column: Column, remedy: str = "") -> np.ndarray:
    """Like `split_names`, but only an empty cell may mean none."""
    splits = split_names(column.text)
    strange = (splits == "") & (column.text != "")
    example = str(column.text[strange.argmax()])
    column.require(~strange, f"{column.name} is {example!r}. Write train, validation or test, or 0, 1 or 2{remedy}.")
    return splits
