"""Each group's rate minus the mean over groups, as in Figure 4 of LabellessFace."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairjax.report.numbers import FEW_NOTE, UNDEFINED, marked
from fairjax.report.plots import Plot, panels, plot_label

_MAX_GROUPS = 100
_ROWS_IN_PANEL = 40


def label_grid(
    axes: Axes, rows: Sequence[str], columns: Sequence[str], texts: np.ndarray, is_dark: np.ndarray, *, slanted: bool
) -> None:
    """Names the rows and columns of a grid of colours, and writes a text in each cell."""
    slant: dict[str, Any] = {"rotation": 30, "ha": "left", "rotation_mode": "anchor"} if slanted else {}
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.xaxis.tick_top()
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, **slant)
    axes.tick_params(length=0)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    for (down, across), text in np.ndenumerate(texts):
        colour = "white" if is_dark[down, across] else "black"
        axes.text(across + 0.5, down + 0.5, str(text), ha="center", va="center", color=colour, in_layout=False)


def heatmap(
    name: str,
    subject: str,
    groups: Sequence[str],
    columns: Sequence[str],
    rates: np.ndarray,
    few: np.ndarray,
    *,
    one_scale: bool,
) -> Plot:
    """Plots `rates`, which has shape [groups, columns] and is NaN where a rate is undefined.

    `few` marks the rates with too few errors. Without `one_scale`, each column has its own range of colours.
    """
    masked = np.ma.masked_invalid(100 * rates)
    excess = masked - masked.mean(axis=0)
    order = np.argsort(-excess[:, 0].filled(-np.inf), kind="stable")
    caption = f"{subject} minus the mean over groups, in percentage points: red and + above it, blue and − below."
    caption += "" if one_scale else " Each column has its own colour scale."
    if len(order) > _MAX_GROUPS:
        order = np.concatenate([order[: _MAX_GROUPS // 2], order[-_MAX_GROUPS // 2 :]])
        caption += f" Only the {_MAX_GROUPS // 2} highest and lowest of {len(groups)} groups are shown."
    parts = np.array_split(order, 2 if len(order) > _ROWS_IN_PANEL and len(columns) <= 5 else 1)
    shades = excess / np.maximum(np.abs(excess.filled(0)).max(axis=None if one_scale else 0), 1e-12)
    slanted = max(map(len, columns)) > 8

    texts = np.where(excess.mask, UNDEFINED, np.vectorize(marked)(np.char.mod("%+.2f", excess.filled(0)), few))

    def draw(figure: Figure) -> None:
        for axes, rows in zip(panels(figure, len(parts), 2), parts, strict=True):
            axes.pcolormesh(shades[rows], cmap="RdBu_r", vmin=-1, vmax=1, edgecolors="white", linewidth=0.5)
            names = [plot_label(groups[row], 30) for row in rows], [plot_label(column) for column in columns]
            label_grid(axes, *names, texts[rows], np.abs(shades[rows].filled(0)) > 0.6, slanted=slanted)

    label_width = 0.075 * min(max(map(len, groups)), 30) + 0.4
    size = len(parts) * (label_width + 0.75 * len(columns)) + 1.5 * slanted, 0.24 * len(parts[0]) + 0.4 + 1.2 * slanted
    return Plot(name, f"{caption} {FEW_NOTE}" if few.any() else caption, draw, size)
