"""The figures of a comparison: accuracy against fairness, metrics against a swept field, heatmaps and t-SNE maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairjax.comparison.entries import Entry
from fairjax.comparison.goals import goal_of, pareto_front
from fairjax.comparison.pooling import pool
from fairjax.comparison.selection import Comparison, group_eers
from fairjax.comparison.swept_fields import SweptField
from fairjax.report.feature_maps import side_by_side_maps
from fairjax.report.heatmap import heatmap
from fairjax.report.plots import Plot, line_style, panels, plot_label

_CHANCE_LINE: dict[str, Any] = {"color": "#777777", "linestyle": ":", "linewidth": 1, "label": "chance"}
_PANELS_IN_ROW = 3
_MOST_TICKS = 10
_LOG_RANGE = 30  # A field whose values span this factor gets a logarithmic axis.


def _axis_label(entries: Sequence[Entry], metric: str, separator: str = " ") -> str:
    goal = goal_of(entries, metric)
    return plot_label(metric, 44) + (f"{separator}({goal.direction} is better)" if goal else "")


def _chance(entries: Sequence[Entry], metric: str) -> float | None:
    goal = goal_of(entries, metric)
    return goal.chance if goal else None


def _means_and_deviations(entries: Sequence[Entry], metric: str) -> np.ndarray:
    """Returns [2, entries], with NaN for what is undefined."""
    pooled = [pool(entry.runs, metric) for entry in entries]
    return np.array([(one.mean, one.seed_std) if one else (None, None) for one in pooled], float).T


def trade_off(comparison: Comparison) -> Plot:
    entries, metrics = comparison.entries, comparison.axes
    front = pareto_front(entries, metrics)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for index, entry in enumerate(entries):
            x, y = (pool(entry.runs, metric) for metric in metrics)
            if x is None or y is None:
                continue
            style: dict[str, Any] = line_style(index) | {"linestyle": "none"}
            across, up = (np.array(pooled.interval or (None, None), float) for pooled in (x, y))
            axes.plot(across, [y.mean] * 2, [x.mean] * 2, up, color=style["color"], linewidth=0.8, alpha=0.5)
            if len(entry.runs) > 1:
                seeds = np.array([[run.metrics[metric] for run in entry.runs] for metric in metrics], float)
                axes.plot(*seeds, **style, markersize=4, markerfacecolor="none")
            axes.plot(x.mean, y.mean, **style, markersize=8, label=plot_label(entry.label, 44), zorder=3)
        if front:
            means = [_means_and_deviations(front, metric)[0] for metric in metrics]
            ring: dict[str, Any] = {"marker": "o", "markersize": 14, "markerfacecolor": "none"}
            axes.plot(*means, **ring, color="#444444", linestyle="--", linewidth=1, label="Pareto front")
        for metric, rule in zip(metrics, (axes.axvline, axes.axhline), strict=True):
            if (chance := _chance(entries, metric)) is not None:
                rule(chance, **_CHANCE_LINE)
        axes.set(xlabel=_axis_label(entries, metrics[0]), ylabel=_axis_label(entries, metrics[1], "\n"))
        axes.grid()
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside right upper")

    caption = (
        f"{metrics[1]} against {metrics[0]}. Filled markers are means, hollow ones single seeds, and lines the 95% "
        "intervals from the test set. Paired differences can be much surer than these lines suggest."
    )
    if front:
        caption += f" Rings mark the Pareto front of the means: {', '.join(entry.label for entry in front)}."
    elif len(entries) > 1:
        caption += " There is no Pareto front: it needs two models measured alike, and each metric's better direction."
    return Plot("trade_off", caption, draw, (8.5, max(4.2, 0.21 * len(entries) + 0.8)))


def _draw_curves(axes: Axes, swept: SweptField, metric: str) -> None:
    for index, (label, line) in enumerate(swept.lines.items()):
        values = sorted(line)
        means, deviations = _means_and_deviations([line[value] for value in values], metric)
        (curve,) = axes.plot(values, means, **line_style(index), markersize=4, linewidth=1.3, label=plot_label(label))
        axes.errorbar(values, means, deviations, fmt="none", color=curve.get_color(), linewidth=0.8, capsize=2)
    for index, entry in enumerate(swept.fixed, len(swept.lines)):
        (mean,), (deviation,) = _means_and_deviations([entry], metric)
        style, ends = line_style(index, marked=False), [swept.values[0], swept.values[-1]]
        axes.plot(ends, [mean] * 2, **style, linewidth=1.3, label=plot_label(entry.label))
        axes.fill_between(ends, mean - deviation, mean + deviation, color=style["color"], alpha=0.15, linewidth=0)


def curves(comparison: Comparison, swept: SweptField, metrics: Sequence[str]) -> Plot:
    """Plots each metric against a field, with a line for each setting of everything else."""
    entries, values = comparison.entries, swept.values
    columns = 2 if len(metrics) == 4 else min(len(metrics), _PANELS_IN_ROW)

    def draw(figure: Figure) -> None:
        grid = panels(figure, len(metrics), columns)
        for axes, metric in zip(grid, metrics, strict=True):
            _draw_curves(axes, swept, metric)
            if (chance := _chance(entries, metric)) is not None:
                axes.axhline(chance, **_CHANCE_LINE)
            if 0 < values[0] * _LOG_RANGE <= values[-1]:
                axes.set_xscale("log")
            if len(values) <= _MOST_TICKS:
                axes.set_xticks(values, [f"{value:.3g}" if value % 1 else f"{value:g}" for value in values])
                axes.minorticks_off()
            axes.set_title(_axis_label(entries, metric, "\n"), fontsize="medium")
            axes.set_xlabel(plot_label(swept.name))
            axes.grid()
        handles = max((axes.get_legend_handles_labels()[0] for axes in grid), key=len)  # Not all have a chance line.
        figure.legend(handles=handles, loc="outside right upper")

    caption = f"Each metric against {swept.name}."
    if comparison.has_seeds:
        caption += " Points are means, and bars one standard deviation between the seeds."
    if swept.fixed:
        caption += " A level line is a model that has no such field."
    height = max(2.7 * -(-len(metrics) // columns), 0.21 * (len(swept.lines) + len(swept.fixed)) + 0.5)
    return Plot(f"against {swept.name}", caption, draw, (3.0 * columns + 1.8, height))


def heatmaps(comparison: Comparison) -> list[Plot]:
    plots, labels = [], [entry.label for entry in comparison.entries]
    for spread, eers in group_eers(comparison.entries).items():
        cells = [[pool(entry.runs, str(eer)) for entry in comparison.entries] for eer in eers]
        rates = np.array([[cell.mean if cell else np.nan for cell in row] for row in cells])
        few = np.array([[bool(cell and cell.too_few) for cell in row] for row in cells])
        if len(eers) > 1 and np.isfinite(rates).any():
            name = f"heatmap {spread.evaluator} {spread.attribute}"
            subject = f"Each group's EER on {spread.evaluator}" if spread.evaluator else "Each group's EER"
            plots.append(heatmap(name, subject, [eer.group for eer in eers], labels, rates, few, one_scale=True))
    return plots


def feature_maps(comparison: Comparison) -> list[str | Plot]:
    """Sets the t-SNE maps of the models side by side, if two or more have one."""
    maps, entries = comparison.maps, comparison.entries
    if len(maps) < 2:
        return []
    evaluators = ", ".join(dict.fromkeys(one.evaluator for one in maps.values() if one.evaluator))
    text = f"t-SNE of the test features{f' ({evaluators})' if evaluators else ''}, from each model's lowest seed."
    text += " Where the bias is gone, its groups mix."
    if lacking := [entry.label for entry in entries if entry.label not in maps]:
        text += f" These stored no map: {', '.join(lacking)}."
    return [text, *side_by_side_maps(maps)]
