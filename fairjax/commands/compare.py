"""Sets runs or audits side by side, pools their seeds, and gives intervals on their differences from a baseline."""

import argparse
import logging
from typing import TYPE_CHECKING

from fairjax.commands.arguments import folder_or_file, listed
from fairjax.commands.audit_flags import add_limit_flags

if TYPE_CHECKING:
    from fairjax.comparison.selection import Comparison, Display
    from fairjax.outputs.folder import OutputFolder

_logger = logging.getLogger(__name__)


def add_display_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags that `sweep` shares."""
    add = parser.add_argument
    add("--metrics", type=listed, default=[], metavar="A,B", help="the columns; * is a wildcard (default: main ones)")
    add("--baseline", metavar="LABEL", help="the model that the others are set against (default: the first)")
    add("--plot", type=listed, default=[], metavar="X,Y", help="the metrics of the accuracy-against-fairness plot")
    add("--decimals", type=int, metavar="N", help="in the tables for a paper (default: three digits of each column)")


def display_of(arguments: argparse.Namespace) -> "Display":
    from fairjax.comparison.selection import Display

    return Display(arguments.metrics, arguments.baseline, arguments.plot, arguments.decimals)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=folder_or_file, metavar="DIR", help="runs, audits, or folders that hold them")
    add("--out", required=True, type=folder_or_file, metavar="DIR", help="for the page, Markdown, LaTeX and CSV")
    add("--overwrite", action="store_true", help="replace another comparison in DIR")
    add_display_arguments(parser)
    examples = {"--at-most": "'fnmr/*=0.01'", "--at-least": "auc=-0.01"}
    add_limit_flags(parser, add, "on each difference from the baseline", examples)


def print_comparison(comparison: "Comparison", folder: "OutputFolder") -> None:
    from fairjax.comparison.findings import doubts_of, summarize
    from fairjax.comparison.side_by_side import comparison_text
    from fairjax.report.first_page import TERMINAL_LINES, first_page
    from fairjax.report.gate import gate_chapter
    from fairjax.report.tables import as_paragraph, one_line

    for doubt in doubts_of(comparison):
        _logger.warning("%s", one_line(doubt.text))
    print(comparison_text(comparison), *map(as_paragraph, summarize(comparison)), sep="\n\n", end="\n\n")
    if comparison.rulings:
        print(first_page(gate_chapter(comparison.rulings).findings, TERMINAL_LINES), end="\n\n")
    print(f"For a paper: {folder.comparison_markdown} and {folder.comparison_latex}")
    print(f"Report: {folder.report}")


def run(arguments: argparse.Namespace) -> int:
    from fairjax.audit.gate.limits import Limit
    from fairjax.jobs.compare import compare_within
    from fairjax.jobs.report import write_report
    from fairjax.outputs.folder import OutputFolder

    compared = compare_within(arguments.folders, display_of(arguments), [Limit(*each) for each in arguments.limits])
    write_report(compared, arguments.out, overwrite=arguments.overwrite)
    print_comparison(compared.comparison, OutputFolder(arguments.out))
    return compared.status
