"""Finds the rows that meet the conditions of `--where`."""

import collections
import contextlib
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError, describe_choices, format_names
from fairjax.labels.columns import Column, Columns
from fairjax.labels.request import Condition
from fairjax.labels.tables import as_names, factorize
from fairjax.labels.tables.cells import MISSING
from fairjax.labels.times import ISO_DATE, is_written_as_dates, read_times

_MONTH, _DAY = len("2026-12"), len("2026-12-31")
# Which cells are below a value, which are above it, and which are missing.
_Order = tuple[np.ndarray, np.ndarray, np.ndarray]


def _as_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


class _Cells:
    """One column, read once as text, as numbers or as times. A pair's two cells follow each other."""

    def __init__(self, column: Column) -> None:
        if column.table is None and column.coded.ndim == 2:
            lines = None if column.lines is None else np.repeat(column.lines, 2)
            rows = None if column.rows is None else (2 * column.rows[:, None] + [0, 1]).ravel()
            column = Column(column.name, column.source, column.whole().coded.ravel, rows, lines)
        self._column = column
        self._times: Callable[..., np.ndarray] = functools.cache(functools.partial(read_times, column))

    @functools.cached_property
    def _numbers(self) -> np.ndarray:
        return self._column.numbers()

    def _against_number(self, bound: float) -> _Order:
        numbers = self._numbers
        with np.errstate(over="ignore"):
            if np.array_equal(numbers, numbers.astype(np.float32), equal_nan=True):  # Such a 0.3 is 0.30000001.
                bound = float(np.float32(bound)) if bound % 1 else bound
        return numbers < bound, numbers > bound, np.isnan(numbers)

    def _against_date(self, value: str) -> _Order:
        """A day or a month is the whole of it."""
        in_utc = any(sign in value[_DAY:] for sign in "Z+-")
        try:
            (start,) = read_times(Column("value", "--where", np.array([value]).view), in_utc=in_utc)
        except InputError:
            raise InputError(f"In --where, {value!r} is not a date such as 2026-12-31 or 2026-12-31T23:59.") from None
        end = start.astype(f"datetime64[{ {_MONTH: 'M', _DAY: 'D'}.get(len(value), 'us') }]") + 1
        times = self._times(in_utc=in_utc)
        return times < start, times >= end, np.isnat(times)

    def _equal_as_text(self, value: str, *, required: bool) -> np.ndarray:
        names, codes = factorize(self._column.coded_text)
        is_blank = not value and self._column.holds_numbers  # A number may be missing as NaN or NA.
        wanted = MISSING if is_blank else {as_names([value]).item().casefold()}
        matches = np.array([name.casefold() in wanted for name in names])
        if required and not matches.any():
            column = self._column
            raise InputError(
                f"{column.source} has no row whose {column.name} is {value!r}. {describe_choices(value, names)}"
            )
        return matches[codes]

    def meet(self, sign: str, value: str) -> tuple[np.ndarray, np.ndarray | bool]:
        """Returns which cells meet a condition, and which are missing, so that they cannot be compared."""
        column, number, is_order = self._column, _as_number(value), sign not in ("=", "!=")
        holds_dates = is_written_as_dates(column)
        if ISO_DATE.fullmatch(value) and (is_order or holds_dates or column.holds_numbers):
            below, above, missing = self._against_date(value)
        elif number is not None and (is_order or column.holds_fractions) and not holds_dates:
            below, above, missing = self._against_number(number)
        elif is_order or (holds_dates and number is not None):
            wanted = "a date such as 2026-12-31 or 2026-12" if holds_dates else "a number, or a date such as 2026-12-31"
            raise InputError(f"--where compares {column.name!r} by {sign} with {value!r}. Give {wanted}.")
        else:
            if not value and holds_dates:
                with contextlib.suppress(InputError):  # Millions of times are slow to compare as text.
                    return np.isnat(self._times(in_utc=False)) == (sign == "="), False
            return self._equal_as_text(value, required=sign == "=") == (sign == "="), False
        holds = below if "<" in sign else above if ">" in sign else np.zeros_like(below)
        if sign == "!=":
            holds = below | above
        elif "=" in sign:
            holds = holds | ~(below | above | missing)
        return holds, missing


def rows_meeting(columns: Columns, conditions: Sequence[Condition]) -> tuple[np.ndarray, tuple[Doubt, ...]]:
    """Returns the mask of the rows that meet every condition. Those with `=` on one column are alternatives.

    A row that only a missing number or date keeps out may belong in the audit, so it stops a pass.
    """
    cells = functools.cache(_Cells)
    clauses, doubts = collections.defaultdict(list), []
    for position, (name, sign, value) in enumerate(conditions):
        column = columns[name]
        holds, missing = cells(column).meet(sign, value)
        clauses[column.name, -1 if sign == "=" else position].append((holds, missing))
        if sign == "!=" and value and np.all(holds | missing):
            text = f"No row has the {column.name!r} that --where is to leave out. Check its spelling."
            doubts.append(Doubt(text, stops_pass=False, private=f"It is {value!r}."))
    kept, possible, lacking = np.ones(columns.size, bool), np.ones(columns.size, bool), {}
    for (name, _), alternatives in clauses.items():
        holds = np.any([holds for holds, _ in alternatives], axis=0)
        missing = functools.reduce(np.logical_or, (missing for _, missing in alternatives))
        kept &= holds.reshape(columns.size, -1).all(axis=1)
        possible &= (holds | missing).reshape(columns.size, -1).all(axis=1)
        if np.any(missing):
            lacking[name] = f"--where='{name}!='"
    if not columns.size:
        raise InputError(f"{columns.source} has no rows.")
    if not kept.any():
        raise InputError(f"No row of {columns.source} meets every --where. Leave one out.")
    if not (count := np.sum(possible & ~kept)):
        return kept, tuple(doubts)
    text = (
        f"{count:,} rows have no {format_names(map(repr, lacking), separator=' or no ')}, so --where cannot tell "
        f"whether they belong, and leaves them out. Fill them in, or confirm with {' '.join(lacking.values())}."
    )
    return kept, (*doubts, Doubt(text, stops_pass=True))
