"""Writes a comparison as a page, Markdown, LaTeX, CSV and JSON."""

from typing import Any

from fairjax import files
from fairjax.comparison import figures
from fairjax.comparison.entries import folder_names
from fairjax.comparison.findings import doubts_of, findings_of, summarize
from fairjax.comparison.goals import pareto_front
from fairjax.comparison.paper_tables import paper_tables, pivoted_tables
from fairjax.comparison.pooling import pool
from fairjax.comparison.selection import Comparison
from fairjax.comparison.side_by_side import difference_tables, value_tables
from fairjax.comparison.swept_fields import swept_fields
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.spreadsheets import write_csv
from fairjax.outputs.stored import FORMAT
from fairjax.report.gate import gate_chapter
from fairjax.report.latex import PACKAGES_NOTE, as_latex
from fairjax.report.page import Chapter, Section, write_page
from fairjax.report.tables import DisplayTable, as_markdown, markdown_text, one_line

_MOST_SWEPT_METRICS = 9
_COLUMNS = (
    "model metric seeds mean seed_std low high too_few_errors "
    "baseline difference difference_low difference_high test_error seed_error paired beyond_noise"
)


def records_of(comparison: Comparison) -> list[dict[str, Any]]:
    records = []
    for entry in comparison.entries:
        for metric in comparison.metrics:
            values: list[object] = [entry.label, metric, len(entry.runs)]
            if pooled := pool(entry.runs, metric):
                values += [pooled.mean, pooled.seed_std, *(pooled.interval or (None, None)), pooled.too_few]
            if gap := comparison.difference(entry, metric):
                values += [comparison.entries[0].label, gap.value, *(gap.interval or (None, None))]
                values += [gap.test_error, gap.seed_error, gap.paired, gap.beyond_noise]
            records.append(dict.fromkeys(_COLUMNS.split()) | dict(zip(_COLUMNS.split(), values, strict=False)))
    return records


def _swept_sections(comparison: Comparison) -> list[Section]:
    metrics, sections = comparison.metrics[:_MOST_SWEPT_METRICS], []
    cut = f"These are the first {len(metrics)} of {len(comparison.metrics)} metrics. Choose others with --metrics."
    notes = [cut] if len(metrics) < len(comparison.metrics) else []
    for swept in swept_fields(comparison.entries) if metrics else ():
        plot, tables = figures.curves(comparison, swept, metrics), pivoted_tables(comparison, swept, metrics)
        sections.append(Section(f"Against {swept.name}", [*notes, plot, *tables]))
    return sections


def sections_of(comparison: Comparison) -> list[Section]:
    sections = [
        Section("Side by side", paper_tables(comparison)),
        Section("Intervals and differences", [*value_tables(comparison), *difference_tables(comparison)]),
        Section("Accuracy against fairness", [figures.trade_off(comparison)] if comparison.axes else []),
        *_swept_sections(comparison),
        Section("Groups", figures.heatmaps(comparison)),
        Section("Maps of the features", figures.feature_maps(comparison)),
    ]
    return [section for section in sections if section.blocks]


def write_comparison(folder: OutputFolder, comparison: Comparison, *, title: str) -> None:
    """Writes every form of the comparison into a claimed folder, with the results last."""
    values, differences, summary = value_tables(comparison), difference_tables(comparison), summarize(comparison)
    for_paper, swept = paper_tables(comparison), _swept_sections(comparison)
    names, doubts = folder_names(comparison.entries), doubts_of(comparison)
    sources = {entry.label: ", ".join(names[folder] for folder in entry.folders) for entry in comparison.entries}
    facts = {label: folders for label, folders in sources.items() if folders not in ("", label)}
    gate = [("", gate_chapter(comparison.rulings))] if comparison.rulings else []
    write_page(folder, title, [*gate, ("", Chapter(findings_of(comparison), sections_of(comparison)))], doubts, facts)
    warnings = [doubt.text for doubt in doubts]

    pivoted = [block for section in swept for block in section.blocks if isinstance(block, DisplayTable)]
    tables = [*for_paper, *pivoted, *values]
    paragraphs = map(markdown_text, [*summary, *warnings])
    markdown = [f"# {markdown_text(title)}", *paragraphs, *map(as_markdown, tables + differences)]
    files.write_text(folder.comparison_markdown, "\n\n".join(markdown) + "\n")
    comments = "\n".join(f"% {one_line(text)}" for text in [PACKAGES_NOTE, *warnings])
    latex = map(as_latex, tables + difference_tables(comparison, with_errors=False))
    files.write_text(folder.comparison_latex, "\n\n".join([comments, *latex]) + "\n")
    records = records_of(comparison)
    write_csv(folder.comparison_table, _COLUMNS.split(), [list(record.values()) for record in records])
    named = {f"{record['model']}/{record['metric']}": record for record in records}
    content = {
        "metrics": {name: record["mean"] for name, record in named.items()},
        "intervals": {name: (row["low"], row["high"]) for name, row in named.items() if row["low"] is not None},
        "comparison": records,
        "pareto_front": [entry.label for entry in pareto_front(comparison.entries, comparison.axes)],
        "limits": [ruling.as_record() for ruling in comparison.rulings],
        "warnings": warnings,
    }
    files.write_json(folder.results, content, version=FORMAT)
