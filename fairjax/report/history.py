"""The report's part on a run's log: curves of its scalars, and its histograms over time."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fairjax.report.page import Section
from fairjax.report.plots import COLOURS, Plot, panels, plot_label

History = Sequence[Mapping[str, Any]]

_NOT_CURVES = ("step", "epoch")
_COLUMNS = 3
_MOST_CURVES = 16
_MOST_POINTS = 500
_BINS = 48


def _series(history: History) -> dict[str, np.ndarray]:
    """Returns [points, 2] steps and values for each scalar, the loss first."""
    series: dict[str, list[tuple[float, float]]] = {"loss": []}
    for line in history:
        for name, value in line.items():
            if name not in _NOT_CURVES and isinstance(value, int | float) and np.isfinite(value):
                series.setdefault(name, []).append((line["step"], value))
    return {name: np.array(points) for name, points in series.items() if points}


def _curves(series: dict[str, np.ndarray]) -> Plot:
    shown = dict(itertools.islice(series.items(), _MOST_CURVES))

    def draw(figure: Figure) -> None:
        for axes, (name, points) in zip(panels(figure, len(shown), _COLUMNS), shown.items(), strict=True):
            if len(points) > _MOST_POINTS:
                points = np.array([run.mean(axis=0) for run in np.array_split(points, _MOST_POINTS)])
            axes.plot(*points.T, color=COLOURS[0], linewidth=1.2, marker="." if len(points) < 30 else "")
            axes.set_title(plot_label(name, 26), y=1, loc="right")
            axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
            axes.yaxis.set_major_locator(MaxNLocator(3))
        figure.supxlabel("Step", fontsize="medium")

    size = 2.35 * min(len(shown), _COLUMNS), 0.3 + 1.7 * -(-len(shown) // _COLUMNS)
    return Plot("training", "The logged values over the steps of training.", draw, size)


def _histogram_over_time(name: str, lines: History) -> Plot:
    histograms, subject = [line[name] for line in lines], name.removesuffix("/histogram")
    low, high = min(item["edges"][0] for item in histograms), max(item["edges"][-1] for item in histograms)
    margin = 0.0 if high > low else 0.5
    edges = np.linspace(low - margin, high + margin, _BINS + 1)
    if all(item["edges"] == histograms[0]["edges"] for item in histograms) and high > low:
        edges = np.array(histograms[0]["edges"])
    below = [np.interp(edges, item["edges"], np.cumsum([0, *item["counts"]]), left=0) for item in histograms]
    shares = np.diff(below) / np.maximum(np.max(below, axis=1, keepdims=True), 1)
    steps = [0, *(line["step"] for line in lines)]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        shown = np.ma.masked_less(100 * shares.T, 1e-6)
        mesh = axes.pcolormesh(steps, edges, shown, cmap="viridis_r", norm="log", vmin=0.1, vmax=100, rasterized=True)
        axes.set(xlabel="Step", ylabel=plot_label(subject))
        figure.colorbar(mesh, label="Share (%)", ticks=[0.1, 1, 10, 100], format="%g").minorticks_off()

    caption = f"The distribution of {subject} over training. Each column ends at the step where it was measured."
    return Plot(name, caption, draw, (7.5, 3.0))


def _is_histogram(name: str, value: Any) -> bool:
    return name.endswith("/histogram") and bool(value) and None not in value["edges"]


def training_sections(history: History) -> list[Section]:
    """Returns the section on training, or none if nothing was logged."""
    series = _series(history)
    plots = [_curves(series)] if series else []
    histograms: dict[str, list[Mapping[str, Any]]] = {}
    for line in history:
        for name, value in line.items():
            if _is_histogram(name, value):
                histograms.setdefault(name, []).append(line)
    plots += [_histogram_over_time(name, lines) for name, lines in histograms.items()]
    return [Section("Training", plots)] if plots else []
