"""The papers' figures that explain a method or a data set, and show no result."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from fairjax.report.plots import COLUMN_WIDTH, Plot, line_style


def engravings_plot(stages: Mapping[str, np.ndarray], samples: Sequence[str]) -> Plot:
    """Shows each stage's images [samples, height, width], from 0 to 1, in a column."""

    def draw(figure: Figure) -> None:
        grid = figure.subplots(len(samples), len(stages), subplot_kw={"xticks": [], "yticks": []})
        for column, (stage, images) in zip(grid.T, stages.items(), strict=True):
            column[0].set_title(stage)
            for axes, image in zip(column, images, strict=True):
                axes.imshow(image, cmap="gray", vmin=0, vmax=1, interpolation="none")
                axes.spines[:].set_visible(True)
        for axes, sample in zip(grid[:, 0], samples, strict=True):
            axes.set_ylabel(sample)

    caption = "A code is the bias, and an imprint identifies the part. An imprint is drawn as the size of its warp."
    return Plot("engravings", caption, draw, (1.4 * len(stages) + 0.3, 1.4 * len(samples) + 0.3))


def margins_plot(favoritism: np.ndarray, coefficients: Mapping[float, np.ndarray], gamma: float) -> Plot:
    """Plots the margin coefficients at each level of favoritism, with a line for each harmony."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for index, (harmony, curve) in enumerate(coefficients.items()):
            axes.plot(favoritism, curve, **line_style(index, marked=False), label=f"h = {harmony:g}")
        axes.set(xlabel="Class favoritism level f", ylabel="Margin coefficient d", xlim=(-1, 1), ylim=(-0.05, 2.05))
        axes.grid()
        axes.legend(title=f"γ = {gamma:g}")

    caption = "A neglected class (f < 0) gets a wider margin. The harmony h sets how much a favoured one gives up."
    return Plot("margins", caption, draw, (COLUMN_WIDTH, 3.2))
