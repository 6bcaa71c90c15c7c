"""The style that all plots share, and how they are saved."""

import contextlib
import dataclasses
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairjax import files
from fairjax.report.tables import shortened

# Okabe and Ito's colours. Each comes with its own dashes and marker, so that colour is never the only cue.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#777777")
_DASHES = ("-", "--", "-.", ":", (0, (7, 1.5)), (0, (4, 1, 1, 1, 1, 1)), (0, (2, 3)), (0, (8, 2, 3, 2)))
_MARKERS = "os^DvPX*<>hp1"
# Two plots of this width stand side by side on a page, and one can be read on a phone.
COLUMN_WIDTH = 4.4
# The most that a digit or an average letter takes, and the height of a line of text, in inches.
LETTER_WIDTH, LINE_HEIGHT = 0.08, 0.19
_WITHOUT_DATE = {".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "axes.titlesize": 10,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,  # Of the parts that are drawn as pixels.
    "svg.fonttype": "none",  # The browser then draws the text, in any script.
    "svg.hashsalt": "fairjax",
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "text.usetex": False,
}


@dataclasses.dataclass(frozen=True)
class Plot:
    """A figure that is drawn when the page is written.

    Attributes:
        name: the stem of its files' names.
        caption: printed below it, and read out by screen readers.
        draw: fills an empty figure. It runs under the shared style.
        size: in inches.
    """

    name: str
    caption: str
    draw: Callable[[Figure], None]
    size: tuple[float, float] = (7.5, 4.0)


def line_style(index: int, *, marked: bool = True) -> dict[str, Any]:
    """Returns the colour, dashes and marker of a plot's `index`-th series."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "linestyle": _DASHES[index % len(_DASHES)],
        "marker": _MARKERS[index % len(_MARKERS)] if marked else "",
    }


def plot_label(name: str, width: int = 36) -> str:
    """Makes a user's name printable and short. Matplotlib would hide a label that begins with an underscore."""
    name = shortened(name, width)
    return f" {name}" if name.startswith("_") else name


def legend_shape(labels: Sequence[str]) -> tuple[int, float]:
    """Returns the columns and the height of a legend that stands above a plot of `COLUMN_WIDTH`."""
    columns = max(int(COLUMN_WIDTH / (0.75 + LETTER_WIDTH * max(map(len, labels)))), 1)
    return columns, LINE_HEIGHT * -(-len(labels) // columns)


def panels(figure: Figure, count: int, columns: int, **options: Any) -> list[Axes]:
    """Returns `count` axes, in rows of at most `columns`."""
    columns = min(count, columns)
    axes = list(np.ravel(figure.subplots(-(-count // columns), columns, squeeze=False, **options)))
    for unused in axes[count:]:
        unused.remove()
    return axes[:count]


@contextlib.contextmanager
def _styled() -> Iterator[None]:
    logging.getLogger("fontTools").setLevel(logging.WARNING)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def _exported(figure: Figure, suffix: str, **options: Any) -> bytes:
    content = io.BytesIO()
    with _styled():
        figure.savefig(content, format=suffix.removeprefix("."), metadata=_WITHOUT_DATE.get(suffix), **options)
    return content.getvalue()


class _ShownFigure(Figure):
    """Shows in a notebook that has not loaded pyplot."""

    def _repr_png_(self) -> bytes:
        return _exported(self, ".png", dpi="figure")


def draw_plot(plot: Plot) -> Figure:
    with _styled():
        figure = _ShownFigure(plot.size, layout="constrained")
        plot.draw(figure)
        figure.get_layout_engine().execute(figure)  # type: ignore[union-attr]
        figure.set_layout_engine(None)  # Otherwise each format lays the figure out again.
    return figure


def export_plot(plot: Plot, suffixes: Sequence[str]) -> list[bytes]:
    """Returns the content of a file of the plot for each suffix: .svg, .pdf or .png."""
    figure = draw_plot(plot)
    return [_exported(figure, suffix) for suffix in suffixes]


def save_plot(plot: Plot, stem: Path) -> bytes:
    """Writes the plot as SVG and PDF, and returns the SVG."""
    svg, pdf = export_plot(plot, [".svg", ".pdf"])
    for suffix, content in ((".pdf", pdf), (".svg", svg)):
        with files.atomic_path(stem.with_suffix(suffix)) as path:
            path.write_bytes(content)
    return svg
