"""The tables of a comparison: each model's values, and its differences from the baseline."""

from collections.abc import Callable, Sequence
from pathlib import Path

from fairjax.comparison.entries import Entry
from fairjax.comparison.pooling import pool
from fairjax.comparison.selection import Comparison, Display, load_comparison
from fairjax.report.numbers import UNDEFINED, marked, number, signed, span, with_few_note
from fairjax.report.tables import DisplayTable, as_text

_MOST_COLUMNS = 5


def _grid(
    caption: str, entries: Sequence[Entry], metrics: Sequence[str], cell: Callable[[Entry, str], str], note: str
) -> list[DisplayTable]:
    """Returns tables with the longer of the two lists down the side, cut to a width that fits a page."""
    rows = [["Model", *metrics]]
    for entry in entries:
        label = f"{entry.label} ({len(entry.runs)} seeds)" if len(entry.runs) > 1 else entry.label
        rows.append([label, *(cell(entry, metric) for metric in metrics)])
    if len(entries) < len(metrics) and len(entries) <= 3:
        rows = [list(column) for column in zip(*rows, strict=True)]
        rows[0][0] = "Metric"
    note = with_few_note(note, rows[1:])
    starts, tables = range(1, len(rows[0]), _MOST_COLUMNS), []
    for start in starts:
        header, *body = ([row[0], *row[start : start + _MOST_COLUMNS]] for row in rows)
        title = caption if start == 1 else f"{caption}, continued"
        tables.append(DisplayTable(title, header, body, note if start == starts[-1] else ""))
    return tables


def value_tables(comparison: Comparison) -> list[DisplayTable]:
    def cell(entry: Entry, metric: str) -> str:
        pooled = pool(entry.runs, metric)
        if pooled is None:
            return UNDEFINED
        seeds = "" if pooled.seed_std is None else f" ± {number(pooled.seed_std)}"
        interval = f"\n{span(pooled.interval)}" if pooled.interval else ""
        return marked(number(pooled.mean) + seeds, pooled.too_few) + interval

    note = "Brackets: 95% interval from the test set."
    if comparison.has_seeds:
        note = f"Mean ± standard deviation between seeds. {note}"
    return _grid("Results", comparison.entries, comparison.metrics, cell, note)


def difference_tables(comparison: Comparison, *, with_errors: bool = True) -> list[DisplayTable]:
    def cell(entry: Entry, metric: str) -> str:
        gap = comparison.difference(entry, metric)
        if gap is None:
            return UNDEFINED
        lines = [f"{signed(gap.value)} *" if gap.beyond_noise else marked(signed(gap.value), gap.too_few)]
        pairing = "" if gap.paired else " unpaired"
        lines.append(span(gap.interval, signed) + pairing if gap.interval else "no interval")
        if with_errors and gap.seed_error is not None:
            lines.append(f"SE: test {number(gap.test_error)}, seeds {number(gap.seed_error)}")
        return "\n".join(lines)

    baseline, *others = comparison.entries
    sources = "the test set and the seeds" if comparison.has_seeds else "the test set"
    note = f"Brackets: 95% interval from {sources}, paired unless noted. * The interval excludes zero."
    return _grid(f"Difference from {baseline.label}", others, comparison.metrics, cell, note) if others else []


def comparison_text(comparison: Comparison) -> str:
    tables = value_tables(comparison) + difference_tables(comparison, with_errors=False)
    return "\n\n".join(map(as_text, tables))


def side_by_side(folders: Sequence[Path], metrics: Sequence[str] = ()) -> str:
    """Returns plain-text tables of the folders' metrics, and of their differences from the first."""
    return comparison_text(load_comparison(folders, Display(metrics)))
