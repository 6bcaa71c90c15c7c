"""Tables for a paper: one line a model, mean ± deviation over the seeds, and the best of each column in bold."""

import dataclasses
import math
from collections.abc import Sequence

from fairjax.comparison.entries import Entry
from fairjax.comparison.goals import Goal, goal_of
from fairjax.comparison.pooling import Pooled, pool
from fairjax.comparison.selection import Comparison
from fairjax.comparison.swept_fields import SweptField
from fairjax.report.numbers import UNDEFINED, marked, with_few_note
from fairjax.report.tables import DisplayTable

_MOST_COLUMNS = 8
_MOST_DECIMALS = 6


@dataclasses.dataclass(frozen=True)
class _Column:
    """One metric of the model in each row. A row may have no model in this column."""

    heading: str
    metric: str
    entries: Sequence[Entry | None]


def _decimals(comparison: Comparison, metric: str) -> int:
    """Returns enough for three digits of the largest mean, and more if one would be rounded to 0 or 1."""
    if comparison.decimals is not None:
        return comparison.decimals
    means = [abs(pooled.mean) for entry in comparison.entries if (pooled := pool(entry.runs, metric))]
    largest = max(means, default=0)
    least = max(2 - math.floor(math.log10(largest)), 0) if largest not in (0, 1) else 3
    fractions = [mean for mean in means if 0 < mean < 1]
    enough = (count for count in range(least, _MOST_DECIMALS) if all(0 < round(mean, count) < 1 for mean in fractions))
    return next(enough, max(least, _MOST_DECIMALS))


def _cell(pooled: Pooled | None, decimals: int) -> str:
    if pooled is None:
        return UNDEFINED
    deviation = "" if pooled.seed_std is None else f" ± {pooled.seed_std:.{decimals}f}"
    return marked(f"{pooled.mean:.{decimals}f}{deviation}", pooled.too_few)


def _best_rows(column: _Column, goal: Goal | None, decimals: int) -> list[int]:
    """Returns the rows that show the best mean, or none if every row shows it."""
    costs = {
        row: round(goal.cost(entry), decimals)
        for row, entry in enumerate(column.entries)
        if goal and entry and pool(entry.runs, column.metric)
    }
    rows = [row for row, cost in costs.items() if cost == min(costs.values())]
    return rows if len(rows) < len(costs) else []


def _arrow(goal: Goal | None) -> str:
    if goal is None:
        return ""
    return {"lower": " ↓", "higher": " ↑"}.get(goal.direction) or f" → {goal.chance:.3g}"


def _seeds_note(entries: Sequence[Entry]) -> str:
    least, most = (pick(len(entry.runs) for entry in entries) for pick in (min, max))
    if most == 1:
        return "One result a model."
    count = str(most) if least == most else f"{least} to {most}"
    return f"Mean ± sample standard deviation over {count} seeds."


def _table(
    comparison: Comparison, caption: str, corner: str, labels: Sequence[str], columns: Sequence[_Column]
) -> DisplayTable:
    rows, bold = [[label] for label in labels], set()
    for place, column in enumerate(columns, 1):
        decimals, goal = _decimals(comparison, column.metric), goal_of(comparison.entries, column.metric)
        for row, entry in zip(rows, column.entries, strict=True):
            row.append(_cell(pool(entry.runs, column.metric), decimals) if entry else "")
        bold |= {(row, place) for row in _best_rows(column, goal, decimals)}
    header, note = [corner, *(column.heading for column in columns)], _seeds_note(comparison.entries)
    if bold:
        note += " Bold: the best mean of a column, whether or not it is ahead beyond noise."
    if any("→" in text for text in [caption, *header]):
        note += " → gives chance, and the best is the nearest to it, seed by seed."
    return DisplayTable(caption, header, rows, with_few_note(note, rows), frozenset(bold))


def _in_parts(items: Sequence[_Column]) -> list[Sequence[_Column]]:
    """Cuts columns into the fewest tables that fit a page, of about equal width."""
    width = math.ceil(len(items) / math.ceil(len(items) / _MOST_COLUMNS))
    return [items[start : start + width] for start in range(0, len(items), width)]


def paper_tables(comparison: Comparison) -> list[DisplayTable]:
    """Returns one table with a column for each metric or, if that is too wide, one for each evaluator."""
    entries, keys = comparison.entries, comparison.keys
    groups: dict[str, list[str]] = {}
    split = len(comparison.metrics) > _MOST_COLUMNS or len({keys[name].evaluator for name in comparison.metrics}) == 1
    for metric in comparison.metrics:
        groups.setdefault(keys[metric].evaluator if split else "", []).append(metric)

    tables, labels = [], [entry.label for entry in entries]
    for evaluator, metrics in groups.items():
        names = [str(dataclasses.replace(keys[name], evaluator="")) if evaluator else name for name in metrics]
        columns = [
            _Column(name + _arrow(goal_of(entries, metric)), metric, entries)
            for name, metric in zip(names, metrics, strict=True)
        ]
        caption = f"Main results ({evaluator})" if evaluator else "Main results"
        for index, part in enumerate(_in_parts(columns)):
            tables.append(_table(comparison, f"{caption}, continued" if index else caption, "Model", labels, part))
    return tables


def pivoted_tables(comparison: Comparison, swept: SweptField, metrics: Sequence[str]) -> list[DisplayTable]:
    """Returns a table for each metric, with a column for each value of the field, as UOWReg's Table 3 has for m."""
    labels, tables = [*swept.lines, *(entry.label for entry in swept.fixed)], []
    for metric in metrics if len(labels) > 1 else ():
        columns = [
            _Column(f"{value:.10g}", metric, [*(line.get(value) for line in swept.lines.values()), *swept.fixed])
            for value in swept.values
        ]
        caption = f"{metric}{_arrow(goal_of(comparison.entries, metric))} by {swept.name}"
        tables += [_table(comparison, caption, swept.name, labels, part) for part in _in_parts(columns)]
    return tables
