"""A report is a first page and sections, and a section holds paragraphs, tables and plots."""

import base64
import dataclasses
import re
from collections.abc import Mapping, Sequence

import jinja2

from fairjax import files
from fairjax.doubts import Doubt
from fairjax.outputs.folder import OutputFolder
from fairjax.report.first_page import PAGE_LINES, Finding, Tone, Topic, abridged, first_page
from fairjax.report.plots import Plot, save_plot
from fairjax.report.tables import DisplayTable

# Widths, in characters: of a table that fits a phone, of one that fits a page unwrapped, and of a cell that may wrap.
_PHONE, _PAPER, _PROSE = 40, 105, 32
_LINES_KEPT_TOGETHER = 36
Block = str | DisplayTable | Plot


@dataclasses.dataclass(frozen=True)
class Section:
    """A heading over paragraphs (plain text), tables and plots.

    Attributes:
        folded: whether it is closed on screen until the reader opens it. It is always printed.
        tone: colours it in a notebook.
    """

    title: str
    blocks: Sequence[Block]
    folded: bool = False
    tone: Tone | None = None


@dataclasses.dataclass(frozen=True)
class Chapter:
    """What one evaluation adds to a report: findings for the first page, and sections."""

    findings: Sequence[Finding] = ()
    sections: Sequence[Section] = ()


def findings_in(parts: Sequence[tuple[str, Chapter]]) -> list[Finding]:
    """Returns the findings of some chapters, which begin with their chapter's name if several have names."""

    def named(name: str, finding: Finding) -> Finding:
        content = finding.content
        if isinstance(content, DisplayTable):
            return dataclasses.replace(finding, content=dataclasses.replace(content, caption=name))
        return dataclasses.replace(finding, content=f"{name}: {content}")

    are_several = sum(bool(name) for name, _ in parts) > 1
    return [
        named(name, finding) if name and are_several else finding for name, part in parts for finding in part.findings
    ]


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
    environment.filters["unbroken"] = lambda text: re.sub(r"(?<=±) |(?<=%,) | (?=[†↓↑*]$)", "\N{NO-BREAK SPACE}", text)
    environment.filters["layout"] = _layout
    environment.filters["shared"] = files.without_folders
    return environment.get_template(name)


def write_page(
    folder: OutputFolder,
    title: str,
    parts: Sequence[tuple[str, Chapter]],
    doubts: Sequence[Doubt],
    facts: Mapping[str, str],
    *,
    show_people: bool = False,
) -> None:
    """Writes the page, which needs no other file, and saves each of its plots as SVG and PDF.

    A part's name, unless it is empty, begins its headings and the names of its figures.
    """
    taken: set[str] = set()

    def embed(part: str, plot: Plot) -> str:
        name = re.sub(r"[^a-z0-9]+", "_", f"{part} {plot.name}".lower())[:80].strip("_")
        while name in taken:
            name += "_"
        taken.add(name)
        return "data:image/svg+xml;base64," + base64.b64encode(save_plot(plot, folder.figure(name))).decode()

    weighty = [doubt for doubt in doubts if doubt.stops_pass or doubt.across_groups]
    limits = [Finding(Topic.NOT_SHOWN, abridged(doubt.text)) for doubt in weighty]
    first = first_page([*limits, *findings_in(parts)], PAGE_LINES)
    further = [finding.content for finding in first.further if finding not in limits]
    sections = [(name, section) for name, part in parts for section in part.sections]
    texts = (str(doubt) if show_people else doubt.text for doubt in doubts)
    warnings = list(dict.fromkeys(texts))
    page = template("page.html").render(
        title=title, first=first, further=further, sections=sections, warnings=warnings, facts=facts, embed=embed
    )
    files.write_text(folder.report, page)
