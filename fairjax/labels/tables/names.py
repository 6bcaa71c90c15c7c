"""The rules for cells that name a person or a group, whatever file or array they come from."""

import collections
import decimal
import re
from collections.abc import Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairjax.labels.tables.cells import MISSING, TEXT, factorize, nfc, unmangled
from fairjax.labels.tables.coded import Cells, Coded

# Case matters: Nan and Na are people's names, and "none" is a real value of an attribute such as glasses.
_WORDS = {*MISSING, "unknown", "unlabeled", "unlabelled", "missing"}
_CAPITALISED = {"NaN", "None", "Null", "Unknown", "Unlabeled", "Unlabelled", "Missing"}
_NO_GROUP = {*_WORDS, *map(str.upper, _WORDS), *_CAPITALISED} - {"none"}
_NO_PERSON = {*_NO_GROUP, "none", "-1"}
# As pandas, a spreadsheet or numpy.savetxt writes a whole number. 007 and 12e3 are left alone, as they may be codes.
_FLOAT = re.compile(r"-?\d+[.,]0+|-?\d\.\d+[eE]\+\d\d")


def _name(value: object) -> str:
    if type(value) is str and value.isascii() and "." not in value and "," not in value:  # A shortcut for most names.
        return value.strip()
    if value is None or (isinstance(value, float | np.floating) and np.isnan(value)):
        return ""
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    text = nfc(unmangled(text)).replace("\xa0", " ").strip()
    if _FLOAT.fullmatch(text):
        number = decimal.Decimal(text.replace(",", "."))
        if number == int(number):
            return str(int(number))
    return text


def _names(values: ArrayLike, blanks: Set[str] = frozenset(), what: str = "", kind: str = "") -> tuple[Any, list[str]]:
    """Returns the names with "" in place of `blanks`, and a warning that counts those. `Coded` values stay so."""
    array = values if isinstance(values, Coded) else np.asarray(values)
    if array.dtype.kind == "O":  # Objects of mixed types cannot be sorted.
        texts = [value if isinstance(value, str) else _name(value) for value in np.asarray(array).flat]
        array = np.array(texts, TEXT).reshape(array.shape)
    distinct, codes = factorize(array)
    names = list(map(_name, distinct))
    blanked: collections.Counter[str] = collections.Counter()
    if not (blanks - {""}).isdisjoint(names):
        for index, count in enumerate(np.bincount(codes.reshape(-1)).tolist()):
            if names[index] and names[index] in blanks:
                blanked[names[index]] += count
                names[index] = ""
    if array.dtype.kind in "UT" and names == distinct:
        return array, []
    listing = ", ".join(f"{word!r} ({count:,} times)" for word, count in blanked.items())
    warning = f"In {what}, {listing} is read as no {kind}. If it is a real name, rename it."
    named = Coded(np.array(names, TEXT), codes)
    return named if isinstance(values, Coded) else np.asarray(named), [warning] if blanked else []


def as_names(values: ArrayLike) -> np.ndarray:
    """Returns any array as text, with "" for None and NaN. 7, 7.0, "7" and "7.0" are one name."""
    return np.asarray(_names(values)[0])


def identity_names(values: Cells, what: str = "the identities") -> tuple[Cells, list[str]]:
    """Like `as_names`, with "" also for `unknown`, `-1`, `nan` and the like, which are not one person.

    The second result holds a warning about `what` if there were any.
    """
    return _names(values, _NO_PERSON, what, "identity")


def group_names(values: Cells, what: str = "the groups") -> tuple[Cells, list[str]]:
    """Like `identity_names`, for groups. Here `-1` is a name, as in an attribute of 1 and -1."""
    return _names(values, _NO_GROUP, what, "group")
