"""Numbers as a reader sees them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from fairjax.audit.intervals.rates import MIN_ERRORS, MIN_IDENTITIES
from fairjax.outputs.results import Estimate, Interval

UNDEFINED = "n/a"
FEW = "†"
FEW_NOTE = f"{FEW} Too few errors to judge: under {MIN_ERRORS} errors or {MIN_IDENTITIES} people."


def number(value: float | None) -> str:
    """Returns four decimals, or three digits of a small value. A value near 1 is never rounded to 1."""
    if value is None or not math.isfinite(value):
        return UNDEFINED
    if value == int(value) and abs(value) < 1e12:
        return f"{int(value):,}"
    if 0.9999 < value < 1:
        return f"{min(value, 0.999999):.6f}"
    return f"{value:.4f}" if 0.01 <= abs(value) < 10 else f"{value:.3g}" if abs(value) < 10 else f"{value:,.2f}"


def signed(value: float) -> str:
    value = round(value, 12)  # Equal rates can differ in their last bit.
    return f"+{number(value)}" if value > 0 else number(value)


def three_digits(value: float, *, sign: bool = False) -> str:
    """Writes no exponent, which a reader of the first page may not know."""
    return np.format_float_positional(round(value, 12), 3, fractional=False, trim="-", sign=sign)


def percent(value: float | None) -> str:
    if value is None:
        return UNDEFINED
    return f"{100 * value:.2f}%" if 0.001 <= abs(value) < 1 else f"{three_digits(100 * value)}%"


def span(interval: Interval, show: Callable[[float], str] = number) -> str:
    low, high = interval
    return f"[{'-∞' if low is None else show(low)}, {'∞' if high is None else show(high)}]"


def with_interval(estimate: Estimate, show: Callable[[float], str] = percent) -> str:
    """Returns a value and any interval, for a sentence."""
    value = figure(estimate) if estimate.value is None else show(estimate.value)
    if estimate.interval is None:
        return value
    low, high = ("no bound" if end is None else show(end) for end in estimate.interval)
    return f"{value}, with a 95% interval of {low} to {high}"


def marked(text: str, too_few_errors: bool) -> str:
    return f"{text} {FEW}" if too_few_errors else text


def figure(estimate: Estimate) -> str:
    """Returns the value or, for a ratio to a rate of zero, its lower bound."""
    if estimate.lower_bound is not None:
        return f"at least {number(estimate.lower_bound)}"
    return number(estimate.value)


def with_few_note(note: str, rows: Sequence[Sequence[str]]) -> str:
    """Returns a table's note, with the meaning of the mark added if a cell has it."""
    return f"{note} {FEW_NOTE}".strip() if any(FEW in cell for row in rows for cell in row[1:]) else note


def estimate_cell(estimate: Estimate, show: Callable[[float], str] = number) -> str:
    """Returns a cell: the value or its lower bound, over its interval and any counts."""
    lines = [marked(figure(estimate) if estimate.value is None else show(estimate.value), estimate.too_few_errors)]
    if estimate.interval:
        lines.append(span(estimate.interval, show))
    if estimate.errors:
        lines.append("{errors:,} of {pairs:,}".format(**estimate.errors))
    return "\n".join(lines)
