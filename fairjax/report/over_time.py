"""The report's part on `--over-time`: each group's rates by period."""

from collections.abc import Mapping, Sequence

import matplotlib.dates
import numpy as np
from matplotlib.figure import Figure

from fairjax.audit.over_time import Point
from fairjax.outputs.metrics import METRICS
from fairjax.outputs.results import Estimate, MetricKey, Results
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import UNDEFINED, estimate_cell, percent, with_few_note
from fairjax.report.page import Block, Chapter, Section
from fairjax.report.plots import COLUMN_WIDTH, Plot, legend_shape, line_style, plot_label
from fairjax.report.tables import DisplayTable, capitalized, shortened

_MOST_GROUPS = 6
_MOST_TABULATED = 45
_MOST_WITH_BARS = 14
_DAYS = {"day": 1, "week": 7, "month": 31}


def _plot(name: str, metric: str, period: str, series: Mapping[str, Sequence[Point]], remark: str) -> Plot:
    columns, legend_height = legend_shape([plot_label(label) for label in series])
    starts = np.unique(np.array([point["start"] for points in series.values() for point in points], "datetime64[D]"))
    ticks, step = matplotlib.dates.date2num(starts), _DAYS[period]
    has_bars = ticks[-1] - ticks[0] < _MOST_WITH_BARS * step

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for index, (label, points) in enumerate(series.items()):
            days = matplotlib.dates.date2num(np.array([point["start"] for point in points], "datetime64[D]"))
            table = np.c_[days, 100 * np.array([[point["value"], *point["interval"]] for point in points])]
            # No line crosses a period in which the group has no rows.
            days, value, low, high = np.insert(table, np.flatnonzero(np.diff(days) > step) + 1, np.nan, axis=0).T
            style = line_style(index)
            if has_bars:
                days += 0.35 * step * (index - (len(series) - 1) / 2) / len(series)
                axes.vlines(days, low, high, color=style["color"], linewidth=1)
            else:
                axes.fill_between(days, low, high, color=style["color"], alpha=0.15, linewidth=0)
            axes.plot(days, value, **style, markersize=4 if has_bars else 2, linewidth=1.2, label=plot_label(label))
        shown = slice(None, None, -(-len(ticks) // 4))
        axes.set_xticks(ticks[shown], np.datetime_as_string(starts[shown], "M" if period == "month" else "D"))
        axes.set(ylabel=f"{capitalized(METRICS[metric].term)} (%)", ylim=(0, None))
        axes.set_xlim(ticks[0] - step / 2, ticks[-1] + step / 2)
        axes.grid()
        figure.legend(loc="outside upper center", ncols=columns, handlelength=3, columnspacing=1)

    caption = f"The {METRICS[metric].term} in each {period}, with its 95% interval.{remark}"
    return Plot(name, caption, draw, (COLUMN_WIDTH, 2.8 + legend_height))


def _table(metric: str, period: str, series: Mapping[str, Sequence[Point]]) -> list[DisplayTable]:
    def cell(point: Point) -> str:
        estimate = Estimate(point["value"], point["interval"], None, point["errors"], point["too_few_errors"])
        return estimate_cell(estimate, percent)

    cells = [{point["start"]: cell(point) for point in points} for points in series.values()]
    rows = [[start, *(own.get(start, UNDEFINED) for own in cells)] for start in sorted(set().union(*cells))]
    header, note = [f"{period.capitalize()} from", *series], with_few_note("Brackets hold 95% intervals.", rows)
    return [DisplayTable(capitalized(METRICS[metric].term), header, rows, note)] if len(rows) <= _MOST_TABULATED else []


def _changes(results: Results) -> list[Finding]:
    """Words each rate that varies beyond noise, the widest change first. The overall figures hide these."""
    found, findings = results.sections["over_time"], []
    for name, change in found["changes"].items():
        key, values = results.key(name), {point["start"]: point["value"] for point in found["rates"][name]}
        first, last = (
            f"{percent(values[start])} in the {found['period']} from {start}" for start in sorted(change.values())
        )
        text = f"The {key.about.term} for {shortened(key.group) or 'everyone'} was {first}, and {last}."
        weight = 1 + values[change["high"]] - values[change["low"]]
        findings.append(Finding(Topic.SHOWN, f"{text} This change is beyond noise.", weight if key.group else 0))
    return findings


def _worst(series: Mapping[str, Sequence[Point]]) -> dict[str, Sequence[Point]]:
    """Ranks by the lower end of each interval, as the highest of many rates is mostly that of a tiny group."""
    ranked = sorted(series, key=lambda label: -max(point["interval"][0] for point in series[label]))
    return {label: points for label, points in series.items() if label in ranked[:_MOST_GROUPS]}


def describe(results: Results) -> Chapter:
    """Returns the changes, the plots and, folded, their figures. It is empty unless the audit was by period."""
    if not (found := results.sections.get("over_time")):
        return Chapter()
    period, rates = found["period"], found["rates"]
    families = {name: list(family["people"]) for name, family in results.sections["families"].items()} or {"": [""]}
    plots: list[Block] = []
    tables: list[Block] = []
    for family, labels in families.items():
        for metric in sorted(METRICS.keys() & rates.keys()):
            keys = {label or "Everyone": str(MetricKey(metric, label)) for label in labels}
            series = {label: rates[key] for label, key in keys.items() if key in rates}
            remark = f" These are the groups by {family}." if len(families) > 1 else ""
            if len(series) > _MOST_GROUPS:
                remark += f" Of the {len(series):,} groups, these {_MOST_GROUPS} have the worst {period}s."
            if shown := _worst(series):
                plots.append(_plot(f"{family} {metric} over time", metric, period, shown, remark))
                tables += _table(metric, period, shown)
    text = (
        f"These are the rates by {period} of {found['column']!r}. Each interval stands alone, so some differ by "
        "chance. A change is called beyond noise only after allowing for every period and group."
    )
    sections = [Section("Over time", [text, *plots]), Section(f"The rates in each {period}", tables, folded=True)]
    return Chapter(_changes(results), [section for section in sections if section.blocks])
