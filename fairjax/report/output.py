"""Chooses what the page and the terminal show for each kind of results."""

from collections.abc import Mapping
from pathlib import Path

from fairjax.audit.classification.predictions import ClassificationFindings
from fairjax.audit.search.findings import SearchFindings
from fairjax.audit.verification.findings import VerificationFindings
from fairjax.outputs.results import Estimate, MetricKey, Results
from fairjax.report import classification, identification, verification
from fairjax.report.acquisition import ACQUISITION_METRICS, acquisition_tables
from fairjax.report.numbers import marked, number, span, with_few_note
from fairjax.report.page import Chapter, Section
from fairjax.report.tables import MOST_PRINTED, DisplayTable, as_text
from fairjax.report.ten_fold import TEN_FOLD_METRICS, ten_fold_tables


def _metrics_table(estimates: Mapping[MetricKey, Estimate]) -> DisplayTable:
    rows = [
        [str(key), marked(number(found.value), found.too_few_errors), span(found.interval) if found.interval else ""]
        for key, found in estimates.items()
    ]
    return DisplayTable("", ["Metric", "Value", "95% interval"], rows, with_few_note("", rows))


def describe(results: Results, *, show_people: bool, faces: Path | None) -> Chapter:
    """`faces` is the folder of the images, if the user asked to see the suspects."""
    part, details, shown, labels = Chapter(), results.details, set(), []
    if isinstance(details, ClassificationFindings):
        part = classification.describe(results)
    if isinstance(details, SearchFindings):
        part, shown = identification.describe(results), {*identification.SHOWN, *ACQUISITION_METRICS}
    if isinstance(details, VerificationFindings):
        part = verification.describe(results, faces)
        shown = {*details.overall.rates, *TEN_FOLD_METRICS, *ACQUISITION_METRICS, "threshold"}
        shown |= {key.metric for key in results.estimates if key.about.rates}
    if isinstance(details, SearchFindings | VerificationFindings):
        labels = [group.label for family in details.coverage.families for group in family.groups]
    # A part's own tables show every metric but those that an evaluator added.
    estimates = {key: estimate for key, estimate in results.estimates.items() if key.metric not in shown}
    own = [Section("Metrics", [_metrics_table(estimates)])] if estimates else []
    own += [Section("Failures to acquire", [table]) for table in acquisition_tables(results, labels)]
    own += [Section("Accuracy", [table]) for table in ten_fold_tables(results)]
    return Chapter(part.summary, [*own, *part.sections])


def as_terminal_text(results: Results) -> str:
    """Returns the opening and the main tables of an audit of verification or of search."""
    details = results.details
    assert isinstance(details, SearchFindings | VerificationFindings)
    text = (identification if isinstance(details, SearchFindings) else verification).as_terminal_text(results)
    main = [family.groups for family in details.coverage.families[:1] if len(family.groups) <= MOST_PRINTED]
    tables = ten_fold_tables(results)
    if results.metrics.get("fta"):
        tables += acquisition_tables(results, [group.label for groups in main for group in groups])
    return "\n\n".join([text, *map(as_text, tables)])
