"""The report's part on `--over-time`: each group's rates by period."""

from collections.abc import Mapping, Sequence

import matplotlib.dates
import numpy as np
from matplotlib.figure import Figure

from fairjax.audit.over_time import Point
from fairjax.outputs.metrics import METRICS
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import percent
from fairjax.report.page import Block, Chapter, Section
from fairjax.report.plots import COLOURS, COLUMN_WIDTH, Plot, panels, plot_label
from fairjax.report.tables import capitalized, shortened

_MOST_GROUPS = 8
_MOST_WITH_BARS = 20
_DAYS = {"day": 1, "week": 7, "month": 31}
_Series = Mapping[str, Sequence[Point]]


def _curve(points: Sequence[Point], step: int) -> np.ndarray:
    """Returns the days, the percentages and their two ends. NaN breaks the line where a period has no rows."""
    days = matplotlib.dates.date2num(np.array([point["start"] for point in points], "datetime64[D]"))
    table = np.c_[days, 100 * np.array([[point["value"], *point["interval"]] for point in points])]
    return np.insert(table, np.flatnonzero(np.diff(days) > step) + 1, np.nan, axis=0).T


def _plot(name: str, metric: str, period: str, series: _Series, everyone: Sequence[Point], remark: str) -> Plot:
    """Gives each group a panel, since the wide intervals of a small group would hide the others."""
    step, columns = _DAYS[period], min(len(series), 2)
    overall, points = _curve(everyone, step), [point for own in series.values() for point in own]
    top = max(point["interval"][1] for point in [each for each in points if not each["too_few_errors"]] or points)
    first, last = overall[0, [0, -1]]
    ticks = everyone[len(everyone) // 6 :: -(-len(everyone) // (4 // columns))]

    def draw(figure: Figure) -> None:
        for axes, (label, own) in zip(panels(figure, len(series), columns, sharey=True), series.items(), strict=True):
            days, value, low, high = _curve(own, step)
            if last - first < _MOST_WITH_BARS * step or np.isnan(days).any():
                axes.vlines(days, low, high, color=COLOURS[0], alpha=0.5, linewidth=1)
            else:
                axes.fill_between(days, low, high, color=COLOURS[0], alpha=0.2, linewidth=0)
            axes.plot(days, value, color=COLOURS[0], marker="o", markersize=2, linewidth=1)
            axes.plot(*overall[:2], color="black", linestyle=":", linewidth=1)
            labels = [tick["start"][: 7 if period == "month" else None] for tick in ticks]
            axes.set_xticks(matplotlib.dates.datestr2num([tick["start"] for tick in ticks]), labels)
            axes.set(title=plot_label(label, 24), xlim=(first - step / 2, last + step / 2), ylim=(0, 105 * top))
            axes.grid()
        figure.supylabel(f"{capitalized(METRICS[metric].term)} (%)", size="medium")

    caption = f"The {METRICS[metric].term} in each {period}, with its 95% interval. The dotted line is everyone's."
    if any(point["value"] > 1.05 * top for point in points):
        caption += " Some rates that rest on too few errors to judge lie above the top."
    return Plot(name, caption + remark, draw, (COLUMN_WIDTH, 0.7 + 1.4 * -(-len(series) // columns)))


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


def _worst(series: _Series) -> _Series:
    """Ranks by the lower end of each interval, as the highest of many rates is mostly that of a tiny group."""
    ranked = sorted(series, key=lambda label: -max(point["interval"][0] for point in series[label]))
    return {label: points for label, points in series.items() if label in ranked[:_MOST_GROUPS]}


def describe(results: Results) -> Chapter:
    """Returns the changes and the plots. It is empty unless the audit was by period."""
    if not (found := results.sections.get("over_time")):
        return Chapter()
    period, rates = found["period"], found["rates"]
    families = {name: list(family["people"]) for name, family in results.sections["families"].items()} or {"": [""]}
    plots: list[Block] = []
    for family, labels in families.items():
        for metric in sorted(METRICS.keys() & rates.keys()):
            keys = {label or "Everyone": str(MetricKey(metric, label)) for label in labels}
            series = {label: rates[key] for label, key in keys.items() if key in rates}
            remark = f" These are the groups by {family}." if len(families) > 1 else ""
            if len(series) > _MOST_GROUPS:
                remark += f" Of the {len(series):,} groups, these {_MOST_GROUPS} have the worst {period}s."
            if shown := _worst(series):
                plots.append(_plot(f"{family} {metric} over time", metric, period, shown, rates[metric], remark))
    text = (
        f"These are the rates by {period} of {found['column']!r}. Each interval stands alone, so some differ by "
        "chance. A change is called beyond noise only after allowing for every period and group. "
        "results.json has the figures."
    )
    return Chapter(_changes(results), [Section("Over time", [text, *plots])])
