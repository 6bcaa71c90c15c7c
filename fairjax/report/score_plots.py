"""DET curves, score distributions, and each group's rates: by the threshold, and with their intervals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from scipy import special

from fairjax.audit.verification.findings import GroupFindings, VerificationFindings
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.plots import (
    COLOURS,
    COLUMN_WIDTH,
    LETTER_WIDTH,
    LINE_HEIGHT,
    Plot,
    legend_shape,
    line_style,
    panels,
    plot_label,
)

# In the order in which they get a label, where there is not room for all.
_TICKS = np.array([0.01, 0.5, 1e-4, 1e-6, 0.05, 0.2, 1e-3, 0.95, 0.8, 0.99, 1e-5, 1e-7])
_DET_HEIGHT = 3.4
_MOST_ROWS = 30
# One is pale and one is dark, so that they differ in grey too. A browser would print hatching as a coarse bitmap.
_CLASSES = (("Impostor pairs", COLOURS[1], 0.3), ("Genuine pairs", COLOURS[0], 0.7))


def _name(group: GroupFindings) -> str:
    return plot_label(group.label or "All pairs")


def _width_beside(names: Sequence[str]) -> float:
    """Returns the width of a plot whose rows have these names."""
    return max(COLUMN_WIDTH, 2.6 + LETTER_WIDTH * max(map(len, names)))


def _set_det_ticks(axis: Axis, floor: float, ceiling: float, inches: float) -> None:
    """Labels as many rates as fit, without touching, on an axis that is at least `inches` long."""
    rates = _TICKS[(floor <= _TICKS) & (ceiling >= _TICKS)]
    scale = inches / (special.ndtri(ceiling) - special.ndtri(floor))
    labels: dict[float, str] = {}
    taken: list[tuple[float, float]] = []
    for rate, position in zip(rates, special.ndtri(rates), strict=True):
        label = np.format_float_positional(100 * rate, 6, trim="-")
        reach = (LETTER_WIDTH * (len(label) + 0.5) if isinstance(axis, XAxis) else LINE_HEIGHT) / 2 / scale
        if all(abs(position - other) > reach + its_reach for other, its_reach in taken):
            taken.append((position, reach))
            labels[position] = label
    axis.set_ticks(list(labels), list(labels.values()))


def det_plot(name: str, groups: Sequence[GroupFindings], remark: str) -> Plot:
    """Returns the curves of groups that have both kinds of pair, on normal-deviate axes."""
    # A rate of zero lies at minus infinity, so it is drawn on the axis, below the rate of one error.
    counts = np.max([(group.impostor_count, group.genuine_count) for group in groups], axis=0)
    floors = np.clip(0.5 / counts, [1e-7, 1e-4], 0.01)
    highest = max(rate.value * (1 + (kind == "eer")) for group in groups for kind, rate in group.comparable.items())
    ceiling = 0.6 if highest < 0.5 else 0.97 if highest < 0.97 else 0.999
    columns, legend_height = legend_shape([_name(group) for group in groups])

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for index, group in enumerate(groups):
            shared = [[group.comparable["fmr"].value], [group.comparable["fnmr"].value]]
            points = special.ndtri(np.clip(np.hstack([group.det, shared]), floors[:, None], 0.999))
            style = line_style(index)
            axes.plot(*points[:, :-1], color=style["color"], linestyle=style["linestyle"])
            axes.plot(*points[:, -1:], **style, label=_name(group), clip_on=False)
        _set_det_ticks(axes.xaxis, floors[0], ceiling, COLUMN_WIDTH - 0.8)
        _set_det_ticks(axes.yaxis, floors[1], ceiling, _DET_HEIGHT - 0.8)
        axes.set(xlim=special.ndtri([floors[0], ceiling]), ylim=special.ndtri([floors[1], ceiling]))
        axes.set(xlabel="False match rate (%)", ylabel="False non-match rate (%)")
        axes.grid()
        figure.legend(loc="outside upper center", ncols=columns, handlelength=3, columnspacing=1)

    caption = "DET curves: lower and further left is better. Markers show the rates at the shared threshold."
    return Plot(
        name,
        f"{caption} A rate of zero is drawn on the axis.{remark}",
        draw,
        (COLUMN_WIDTH, _DET_HEIGHT + legend_height),
    )


def threshold_plot(
    name: str, groups: Sequence[GroupFindings], findings: VerificationFindings, threshold: float, remark: str
) -> Plot:
    """Returns each group's FMR and FNMR around the shared threshold."""
    everyone, choice, sign = findings.overall, findings.choice, -1 if findings.distances else 1
    # From where many impostors are accepted to where many genuine pairs are rejected, and past the marked thresholds.
    ends = [*everyone.thresholds[[np.argmax(everyone.det[0] < 0.1), np.argmax(everyone.det[1] > 0.3)]]]
    ends += filter(np.isfinite, [sign * threshold, *([choice.pooled] if choice else [])])
    low, high = min(ends), max(ends)
    span = sign * (np.array([low, high]) + 0.05 * ((high - low) or 1) * np.array([-1, 1]))
    columns, legend_height = legend_shape([_name(group) for group in groups])

    def draw(figure: Figure) -> None:
        above, below = panels(figure, 2, 1, sharex=True)
        for row, (axes, rate) in enumerate([(above, "FMR"), (below, "FNMR")]):
            for index, group in enumerate(groups):
                rates = np.where(group.det[row] > 0, 100 * group.det[row], np.nan)
                label = None if row else _name(group)
                axes.plot(sign * group.thresholds, rates, **line_style(index, marked=False), label=label)
            axes.axvline(threshold, color="black", linewidth=1)
            if choice:
                axes.axvline(sign * choice.pooled, color="black", linestyle=":", linewidth=1)
            # Fixed limits, as a model with no errors leaves nothing to scale to.
            pairs = max(group.genuine_count if row else group.impostor_count for group in groups)
            axes.set(ylim=(min(50 / pairs, 1), 100), yscale="log", ylabel=f"{rate} (%)", xlim=sorted(span))
            axes.yaxis.set_major_formatter(lambda percent, _: np.format_float_positional(percent, 9, trim="-"))
            axes.minorticks_off()
            axes.grid()
        if choice:
            above.axhline(100 * choice.limit, color="black", linewidth=1)
        below.set_xlabel("Threshold")
        figure.legend(loc="outside upper center", ncols=columns, handlelength=3, columnspacing=1)

    caption = "Each group's rates against the threshold. The solid upright line is the shared threshold."
    if choice:
        caption += " The level one is the limit, and the dotted one is the threshold for that FMR overall."
    caption += f" A curve ends where no errors are left.{remark}"
    return Plot(name, caption, draw, (COLUMN_WIDTH, 4.2 + legend_height))


def distribution_plot(
    name: str, groups: Sequence[GroupFindings], findings: VerificationFindings, threshold: float, remark: str
) -> Plot:
    """Returns one row of histograms for each group."""
    edges = -findings.bin_edges if findings.distances else findings.bin_edges

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for row, group in enumerate(reversed(groups)):
            for counts, (label, colour, opacity) in zip(group.histograms, _CLASSES, strict=True):
                bars = axes.stairs(row + 0.88 * counts / max(counts.max(), 1), edges, baseline=row, fill=True)
                bars.set(facecolor=(colour, opacity), edgecolor="black", linewidth=0.5)
                bars.set_label(None if row else label)
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1, label="Shared threshold")
        axes.set_yticks(np.arange(len(groups)) + 0.4, [_name(group) for group in reversed(groups)])
        axes.tick_params(axis="y", length=0)
        axes.set(xlabel="Distance" if findings.distances else "Score", ylim=(0, len(groups)))
        figure.legend(loc="outside upper center", ncols=3, handlelength=1.2, handletextpad=0.5, columnspacing=1)

    width = _width_beside([_name(group) for group in groups])
    caption = f"Score distributions, each scaled to the same height.{remark}"
    return Plot(name, caption, draw, (width, 1.5 + 0.55 * len(groups)))


def rate_plots(name: str, results: Results, labels: Sequence[str], metrics: Sequence[str]) -> list[Plot]:
    """Returns a plot of the groups' rates and intervals, with a panel for each metric, or none if they are too many."""
    metrics = [metric for metric in metrics if results.metrics[metric] is not None]
    if not metrics or not 1 < len(labels) <= _MOST_ROWS:
        return []
    names = [plot_label(label) for label in labels]

    def draw(figure: Figure) -> None:
        for axes, metric in zip(panels(figure, len(metrics), 1), metrics, strict=True):
            for row, label in enumerate(labels):
                found = results.estimate(MetricKey(metric, label))
                if found.value is None:
                    continue
                axes.plot(100 * np.array(found.interval, float), [row, row], color=COLOURS[0], linewidth=1.5)
                fill = "white" if found.too_few_errors else COLOURS[0]
                axes.plot(100 * found.value, row, "o", color=COLOURS[0], markerfacecolor=fill, clip_on=False)
            axes.axvline(100 * (results.metrics[metric] or 0), color="black", linestyle="--", linewidth=1)
            axes.set_yticks(range(len(names)), names)
            axes.set(xlabel=f"{metric.upper()} (%)", xlim=(0, None), ylim=(len(names) - 0.5, -0.5))
            axes.locator_params(axis="x", nbins=4)
            axes.tick_params(axis="y", length=0, pad=7)
            axes.grid(axis="x")

    caption = (
        "Each group's rates at the shared threshold, with 95% intervals. The dashed line is the overall rate, and a "
        "hollow marker rests on too few errors to judge."
    )
    return [Plot(name, caption, draw, (_width_beside(names), len(metrics) * (0.8 + 0.24 * len(names))))]
