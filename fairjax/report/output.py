"""Chooses what the page and the terminal show for each kind of results."""

from collections.abc import Mapping
from pathlib import Path

from fairjax.audit.classification.predictions import ClassificationFindings
from fairjax.audit.search.findings import SearchFindings
from fairjax.audit.search.rates import SEARCH_METRICS
from fairjax.audit.verification.findings import VerificationFindings
from fairjax.outputs.metrics import METRICS, Kind
from fairjax.outputs.results import Estimate, MetricKey, Results
from fairjax.report import classification, identification, verification
from fairjax.report.numbers import figure, marked, span, with_few_note
from fairjax.report.page import Block, Chapter, Section
from fairjax.report.rate_tables import ACQUISITION_METRICS, acquisition_tables
from fairjax.report.suspects import people_sections
from fairjax.report.tables import MOST_PRINTED, DisplayTable, as_paragraph, as_text
from fairjax.report.ten_fold import TEN_FOLD_METRICS, ten_fold_tables


def metrics_table(estimates: Mapping[MetricKey, Estimate]) -> DisplayTable:
    rows = [
        [
            str(key),
            key.about.words,
            marked(figure(found), found.too_few_errors),
            span(found.interval) if found.interval else "",
        ]
        for key, found in estimates.items()
    ]
    return DisplayTable("", ["Metric", "Meaning", "Value", "95% interval"], rows, with_few_note("", rows))


def describe(results: Results, *, show_people: bool, faces: Path | None) -> Chapter:
    """`faces` is the folder of the images, if the user asked to see the suspects."""
    part, details, shown = Chapter(), results.details, set()
    if isinstance(details, ClassificationFindings):
        part = classification.describe(results)
    if isinstance(details, SearchFindings):
        part, shown = identification.describe(results), set(SEARCH_METRICS)
    if isinstance(details, VerificationFindings):
        part = verification.describe(results, people_sections(details, show_people=show_people, faces=faces))
        shown = {*details.overall.rates, *TEN_FOLD_METRICS, "fmr_within_groups"}
        shown |= {name for name, metric in METRICS.items() if metric.kind is Kind.SPREAD or metric.base}
    sections = [Section("Accuracy", [table]) for table in ten_fold_tables(results)]
    if isinstance(details, SearchFindings | VerificationFindings):
        shown |= {"threshold", *ACQUISITION_METRICS}
        labels = [group.label for group in details.coverage.groups]
        sections += [Section("Failures to acquire", [table]) for table in acquisition_tables(results, labels)]
    if others := {key: estimate for key, estimate in results.estimates.items() if key.metric not in shown}:
        sections.insert(0, Section("Metrics", [metrics_table(others)]))
    return Chapter(part.summary, [*sections, *part.sections])


def opening_of(results: Results) -> list[Block]:
    """Returns the findings and the main tables of an audit of verification or of search, and otherwise nothing."""
    details = results.details
    if not isinstance(details, SearchFindings | VerificationFindings):
        return []
    blocks = (identification if isinstance(details, SearchFindings) else verification).opening_of(results)
    blocks += ten_fold_tables(results)
    main = [family.groups for family in details.coverage.families[:1] if len(family.groups) <= MOST_PRINTED]
    if results.metrics.get("fta"):
        blocks += acquisition_tables(results, [group.label for groups in main for group in groups])
    return blocks


def as_terminal_text(results: Results) -> str:
    blocks = opening_of(results)
    paragraphs = "\n".join(as_paragraph(block) for block in blocks if isinstance(block, str))
    return "\n\n".join([paragraphs, *(as_text(block) for block in blocks if isinstance(block, DisplayTable))])
