"""Reads a column as dates and times, and cuts those into periods."""

import bisect
import contextlib
import dataclasses
import functools
import re
from typing import TYPE_CHECKING

import numpy as np

from fairjax.defaults import PERIODS
from fairjax.errors import InputError, check_choice
from fairjax.labels.columns import Column
from fairjax.labels.tables.cells import MISSING

if TYPE_CHECKING:
    import pyarrow as pa

ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d.*)?)?")
_DATE = re.compile(r"\d{4}[-/]\d\d?|(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T, ].*)?")
_YEAR_LAST = r"^\s*(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b,?"
_DAY_PLACES = r"^\s*(1[3-9]|[23]\d)[-/.]\d\d?[-/.]\d{4}", r"^\s*\d\d?[-/.](1[3-9]|[23]\d)[-/.]\d{4}"
_ZONE = r"(:\d\d(?:\.\d+)?)(Z|[+-]\d\d(?::?\d\d)?)$"
# Other spellings of ISO 8601, in the order in which they are put right.
_RESPELLINGS = {
    r"^(\d{4})[/.](\d\d?)[/.]": r"\1-\2-",
    r"^(\d{4})[-/](\d\d?)$": r"\1-\2-01",
    r"([-T ])(\d)([-T: ]|$)": r"\10\2\3",
    r"([-T ])(\d)([T: ]|$)": r"\10\2\3",
    r"( )(\d)(:)": r"\10\2\3",
    r"(:\d\d)[.,](\d{1,6})\d*": r"\1.\2",
    r" ?(UTC|GMT|z)$": "Z",
    r" ([+-]\d\d(:?\d\d)?)Z?$": r"\1",
}
_REMEDY = "Write it as 2026-12-31 or 2026-12-31T23:59:00, or as Unix time."
_BLOCK = 2**17
_MOST_PERIODS = 1000
_FEW_PERIODS = 45


def is_written_as_dates(column: Column) -> bool:
    return bool(column.sample) and all(map(_DATE.fullmatch, column.sample))


def _refuse(column: Column, row: int, problem: str) -> InputError:
    return InputError(f"{column.place(row)}: {str(column.coded_text[[row]].tolist()[0])[:40]!r} {problem}")


def _from_numbers(column: Column) -> np.ndarray:
    """Reads Unix time since 2001, whose unit its length tells, or dates such as 20261231."""
    numbers = column.numbers()
    known = ~np.isnan(numbers)
    digits = np.floor(np.log10(np.clip(numbers[known], 1, 1e30))).astype(np.int8) + 1
    times = np.full(len(numbers), np.datetime64("NaT", "us"))
    if (digits == 8).all():
        dates, codes = np.unique(numbers[known].astype(np.int64), return_inverse=True)
        with contextlib.suppress(ValueError):
            spelled = [f"{date // 10000}-{date // 100 % 100:02}-{date % 100:02}" for date in dates.tolist()]
            times[known] = np.array(spelled, "datetime64[us]")[codes]
            return times
    if not (is_unix := np.isin(digits, (10, 13, 16, 19))).all():
        raise _refuse(column, int(np.flatnonzero(known)[is_unix.argmin()]), f"is not a date. {_REMEDY}")
    times[known] = np.floor(numbers[known] * 10.0 ** (16 - digits)).astype(np.int64).view(times.dtype)
    return times


def _year_first(column: Column, text: "pa.ChunkedArray") -> dict[str, str]:
    """Returns the respelling of dates such as 31/12/2026, if days past the 12th show which number is the day."""
    import pyarrow.compute as pc

    row = pc.index(pc.match_substring_regex(text, _YEAR_LAST), True).as_py()
    if row < 0:
        return {}
    first, second = (pc.any(pc.match_substring_regex(text, pattern)).as_py() for pattern in _DAY_PLACES)
    if first == second:
        raise _refuse(column, row, f"has its day or its month first, and the column does not show which. {_REMEDY}")
    return {_YEAR_LAST: r"\3-\2-\1" if first else r"\3-\1-\2"}


def _cast(text: "pa.ChunkedArray", *, in_utc: bool) -> np.ndarray | None:
    """Reads ISO 8601. Regular expressions are slow, so a Z is not cut off."""
    import pyarrow as pa
    import pyarrow.compute as pc

    zone = "UTC" if in_utc or pc.all(pc.ends_with(text, "Z")).as_py() else None
    with contextlib.suppress(pa.ArrowInvalid):
        return text.cast(pa.timestamp("us", zone)).to_numpy()
    with contextlib.suppress(pa.ArrowInvalid):
        return None if zone else pc.replace_substring_regex(text, _ZONE, r"\1").cast(pa.timestamp("us")).to_numpy()
    return None


def _from_text(column: Column, text: "pa.ChunkedArray", *, in_utc: bool) -> np.ndarray:
    """Works in blocks, so that millions of rows are never copied, and one odd cell slows only its own block."""
    import pyarrow as pa
    import pyarrow.compute as pc

    times = np.empty(len(text), "datetime64[us]")
    year_first = functools.cache(lambda: _year_first(column, text))
    for start in range(0, len(text), _BLOCK):
        block = pc.utf8_trim_whitespace(text[start : start + _BLOCK])
        block = pc.if_else(pc.is_in(pc.ascii_lower(block), pa.array(MISSING, block.type)), None, block)
        if (found := _cast(block, in_utc=in_utc)) is None:
            for pattern, replacement in (year_first() | _RESPELLINGS).items():
                block = pc.replace_substring_regex(block, pattern, replacement)
            found = _cast(block, in_utc=in_utc)
        if found is None:
            row = bisect.bisect(
                range(len(block)), False, key=lambda row: _cast(block[: row + 1], in_utc=in_utc) is None
            )
            problem = "has no zone. Leave the zone out of --where." if in_utc else f"is not a date. {_REMEDY}"
            raise _refuse(column, start + row, problem)
        times[start : start + _BLOCK] = found
    return times


def read_times(column: Column, *, in_utc: bool = False) -> np.ndarray:
    """Returns each row's time as datetime64[us], or NaT where it is missing.

    A time is that of the clock as it is written, whatever its zone, and Unix time is UTC. With `in_utc`, every time
    must have a zone, and is converted.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    from fairjax.labels.tables.column import ArrowColumn

    whole = column.whole()
    values = (whole.table.values[whole.position] if whole.table else ArrowColumn.of(whole.text.tolist())).values
    if pa.types.is_temporal(values.type):
        zone = getattr(values.type, "tz", None)
        if in_utc and not zone:
            raise InputError(f"{column.source}: {column.name!r} has no time zone. Leave the zone out of --where.")
        values = pc.local_timestamp(values) if zone and not in_utc else values
        times = values.to_numpy().astype("datetime64[us]")
    elif whole.holds_numbers and not any(map(_DATE.fullmatch, whole.sample)):
        times = _from_numbers(whole)
    else:
        times = _from_text(
            whole, values.cast(pa.large_string()) if values.type != pa.string() else values, in_utc=in_utc
        )
    if column.rows is not None:
        times = times[column.rows]
        times[column.rows < 0] = np.datetime64("NaT")
    return times


@dataclasses.dataclass(frozen=True, eq=False)
class Periods:
    """Consecutive days, weeks from Monday, or months.

    Attributes:
        column: the name of the column of times.
        starts: the first day of each period, as in 2026-12-01.
        codes: each row's period, or -1 if it has no time.
        span: the first and the last day that have a row.
    """

    column: str
    unit: str
    starts: list[str]
    codes: np.ndarray
    span: tuple[str, str]


def read_periods(column: Column, unit: str | None = None) -> Periods:
    """By default the unit is the shortest that gives few periods."""
    if unit:
        check_choice("--period", unit, PERIODS)
    if column.table is None and column.coded.ndim > 1:
        raise InputError(f"{column.source}: each pair has two of {column.name!r}. Give --over-time one of the columns.")
    days = read_times(column).astype("datetime64[D]")
    known = ~np.isnat(days)
    if not known.any():
        raise InputError(f"{column.source}: {column.name!r} holds no times.")
    first, last = np.nanmin(days), np.nanmax(days)
    starts = {
        "day": np.arange(first, last + 1),
        "week": np.arange(np.busday_offset(first, 0, "backward", "Mon"), last + 1, 7),
        "month": np.arange(first.astype("datetime64[M]"), last.astype("datetime64[M]") + 1).astype(days.dtype),
    }
    unit = unit or next((name for name, own in starts.items() if len(own) <= _FEW_PERIODS), "month")
    if len(starts[unit]) > _MOST_PERIODS:
        raise InputError(
            f"{column.source}: {column.name!r} runs from {first} to {last}, which is past the limit of "
            f"{_MOST_PERIODS:,} {unit}s. Choose a longer --period, or fewer rows with --where."
        )
    codes = np.full(len(days), -1, np.int16)
    for start in range(0, len(days), _BLOCK):
        block = slice(start, start + _BLOCK)
        codes[block] = np.where(known[block], np.searchsorted(starts[unit], days[block], side="right") - 1, -1)
    return Periods(column.name, unit, starts[unit].astype(str).tolist(), codes, (str(first), str(last)))
