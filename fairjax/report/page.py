"""A page is a summary and sections, and a section holds paragraphs, tables and plots."""

import base64
import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Literal

import jinja2

from fairjax import files
from fairjax.doubts import Doubt
from fairjax.outputs.folder import OutputFolder
from fairjax.report.plots import Plot, save_plot
from fairjax.report.tables import DisplayTable

# Widths, in characters: of a table that fits a phone, of one that fits a printed page, and of a cell that may wrap.
_PHONE, _PAPER, _PROSE = 44, 105, 32
_LINES_KEPT_TOGETHER = 36
Block = str | DisplayTable | Plot


@dataclasses.dataclass(frozen=True)
class Section:
    """A heading over paragraphs (plain text), tables and plots.

    Attributes:
        folded: whether it is closed on screen until the reader opens it. It is always printed.
        tone: colours the section that opens a page.
    """

    title: str
    blocks: Sequence[Block]
    folded: bool = False
    tone: Literal["pass", "fail", "doubt"] | None = None


@dataclasses.dataclass(frozen=True)
class Chapter:
    """What one evaluation adds to a page: sentences for its opening, and sections."""

    summary: Sequence[str] = ()
    sections: Sequence[Section] = ()


def count_facts(counts: Mapping[str, int]) -> dict[str, str]:
    return {name.replace("_", " ").capitalize(): f"{count:,}" for name, count in counts.items()}


def _width(cell: str) -> int:
    return max(map(len, cell.split("\n")))


def _layout(table: DisplayTable) -> str:
    """Returns a table's CSS classes, which say where it is too wide and whether to keep it on one page."""
    longest_words = [max(heading.split(), key=len, default="") for heading in table.header]
    columns = zip(longest_words, *table.rows, strict=False)
    width = sum(min(max(map(_width, column)), _PROSE) + 2 for column in columns)
    lines = sum(1 + max(cell.count("\n") for cell in row) for row in table.rows)
    classes = {"wide": width > _PHONE, "widest": width > _PAPER, "short": lines <= _LINES_KEPT_TOGETHER}
    return " ".join(name for name, applies in classes.items() if applies)


def template(name: str) -> jinja2.Template:
    """Opens one of this package's templates, which escapes all that it is given."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairjax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["plot"] = lambda block: isinstance(block, Plot)
    environment.tests["prose"] = lambda cell: _width(cell) > _PROSE
    environment.filters["layout"] = _layout
    environment.filters["shared"] = files.without_folders
    return environment.get_template(name)


def write_page(
    folder: OutputFolder,
    title: str,
    parts: Sequence[tuple[str, Chapter]],
    doubts: Sequence[Doubt],
    facts: Mapping[str, str],
    opening: Section | None = None,
    *,
    show_people: bool = False,
) -> None:
    """Writes the page, which needs no other file, and saves each of its plots as SVG and PDF.

    A part's name, unless it is empty, begins its headings and the names of its figures. `opening` precedes them all.
    """
    taken: set[str] = set()

    def embed(part: str, plot: Plot) -> str:
        name = re.sub(r"[^a-z0-9]+", "_", f"{part} {plot.name}".lower())[:80].strip("_")
        while name in taken:
            name += "_"
        taken.add(name)
        return "data:image/svg+xml;base64," + base64.b64encode(save_plot(plot, folder.figure(name))).decode()

    sections = [(name, section) for name, part in parts for section in part.sections]
    texts = (str(doubt) if show_people else doubt.text for doubt in doubts)
    warnings = list(dict.fromkeys(texts))
    page = template("page.html").render(
        title=title, parts=parts, sections=sections, warnings=warnings, facts=facts, opening=opening, embed=embed
    )
    files.write_text(folder.report, page)
