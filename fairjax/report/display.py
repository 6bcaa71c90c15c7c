"""What a notebook and a prompt show: the opening of a report, and its plots as figures."""

import dataclasses
import itertools
import textwrap
from collections.abc import Iterable, Sequence

from matplotlib.figure import Figure

from fairjax.doubts import Doubt
from fairjax.outputs.results import Results
from fairjax.report.numbers import figure, span
from fairjax.report.output import brief_page, chapters_of, metrics_table
from fairjax.report.page import Block, Section, template
from fairjax.report.plots import Plot, draw_plot
from fairjax.report.tables import MOST_PRINTED, DisplayTable, as_paragraph, one_line

_COLOURS = {None: "#0072b2", "pass": "#00875f", "fail": "#d0342c", "doubt": "#c98a00"}
_MOST_WARNINGS = 3
_BRIEF_ROWS = 4
_BRIEF_LETTERS = 290


def _shortened(block: Block) -> Block:
    if not isinstance(block, DisplayTable) or len(block.rows) <= MOST_PRINTED + 1:
        return block
    note = f"These are {MOST_PRINTED} of {len(block.rows):,} rows: to_frame() has all. {block.note}"
    return dataclasses.replace(block, rows=block.rows[:MOST_PRINTED], note=note)


def as_html(section: Section, doubts: Sequence[Doubt] = ()) -> str:
    """Returns a section of text and tables, then the first few doubts that it does not quote. It names nobody."""
    quoted = " ".join(block for block in section.blocks if isinstance(block, str))
    stopping_first = sorted(doubts, key=lambda doubt: not doubt.stops_pass)
    warnings = list(dict.fromkeys(f"Warning: {doubt.text}" for doubt in stopping_first if doubt.text not in quoted))
    if len(warnings) > _MOST_WARNINGS + 1:
        warnings[_MOST_WARNINGS:] = [f"`warnings` has {len(warnings) - _MOST_WARNINGS} more."]
    section = dataclasses.replace(section, blocks=[*map(_shortened, section.blocks), *warnings])
    return template("display.html").render(section=section, colour=_COLOURS[section.tone])


def as_brief(section: Section, rows: Iterable[str] = (), doubts: Sequence[Doubt] = ()) -> str:
    """Returns a few lines: a section's title and first paragraph, the first `rows`, and a count of the doubts."""
    first = [textwrap.shorten(block, _BRIEF_LETTERS) for block in section.blocks[:1] if isinstance(block, str)]
    lines = [one_line(section.title), *map(as_paragraph, first)]
    lines += [f"  {one_line(row)}" for row in itertools.islice(rows, _BRIEF_ROWS)]
    warned = f", and `warnings` has {len({doubt.text for doubt in doubts})} to read" if doubts else ""
    return "\n".join([*lines, f"to_frame() has every figure{warned}."])


def as_figures(sections: Iterable[tuple[str, Section]]) -> dict[str, Figure]:
    """Draws the plots of some sections, each of which comes with its evaluator's name."""
    plots = [(part, block) for part, section in sections for block in section.blocks if isinstance(block, Plot)]
    return {f"{part} {plot.name}".strip(): draw_plot(plot) for part, plot in plots}


def _main_estimates(results: Results) -> dict:
    overall = {key: found for key, found in results.estimates.items() if not (key.group or key.attribute)}
    return {key: found for key, found in overall.items() if key.about.main} or results.estimates


def _overview(results: Results) -> Section:
    """Returns the first page, or else the main metrics."""
    page = brief_page(results)
    if page.verdict is None:
        return Section(results.title or "Results", [*page.blocks, metrics_table(_main_estimates(results))])
    return Section(str(page.verdict.content), page.blocks, tone=page.verdict.tone)


def results_html(results: Results) -> str:
    return as_html(_overview(results), results.doubts)


def results_brief(results: Results) -> str:
    main = _main_estimates(results).items()
    rows = (f"{key}: {figure(found)} {span(found.interval) if found.interval else ''}".rstrip() for key, found in main)
    return as_brief(_overview(results), rows, results.doubts)


def results_figures(results: Results) -> dict[str, Figure]:
    return as_figures((name, section) for name, chapter in chapters_of(results) for section in chapter.sections)
