"""Chooses what the page and the terminal show for each kind of results."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fairjax.audit.classification.predictions import ClassificationFindings
from fairjax.audit.classification.readability import Probes
from fairjax.audit.gate.limits import Ruling
from fairjax.audit.logs import LogFindings
from fairjax.audit.search.findings import SearchFindings
from fairjax.audit.search.rates import SEARCH_METRICS
from fairjax.audit.verification.findings import VerificationFindings
from fairjax.outputs.metrics import METRICS, Kind
from fairjax.outputs.results import Estimate, MetricKey, Results, parts_of
from fairjax.report import adjusted, classification, identification, logs, over_time, verification
from fairjax.report.first_page import TERMINAL_LINES, Finding, FirstPage, Topic, first_page
from fairjax.report.gate import gate_chapter
from fairjax.report.numbers import figure, marked, span, with_few_note
from fairjax.report.page import Chapter, Section, findings_in
from fairjax.report.probes import probes_chapter
from fairjax.report.rate_tables import ACQUISITION_METRICS, acquisition_findings, acquisition_tables
from fairjax.report.suspects import people_sections
from fairjax.report.tables import DisplayTable
from fairjax.report.ten_fold import TEN_FOLD_METRICS, ten_fold_findings, ten_fold_tables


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
    if isinstance(details, LogFindings):
        part, shown = logs.describe(results), set(METRICS)
    if isinstance(details, SearchFindings):
        part, shown = identification.describe(results), set(SEARCH_METRICS)
    if isinstance(details, VerificationFindings):
        part = verification.describe(results, people_sections(details, show_people=show_people, faces=faces))
        explained = adjusted.describe(results)
        part = Chapter([*part.findings, *explained.findings], [*explained.sections, *part.sections])
        shown = {*details.overall.rates, *adjusted.ADJUSTED_METRICS, *TEN_FOLD_METRICS, "fmr_within_groups"}
        shown |= {name for name, metric in METRICS.items() if metric.kind is Kind.SPREAD or metric.base}
    sections = [Section("Accuracy", [table]) for table in ten_fold_tables(results)]
    if isinstance(details, SearchFindings | VerificationFindings):
        shown |= {"threshold", *ACQUISITION_METRICS}
        labels = [group.label for group in details.coverage.groups]
        sections += [Section("Failures to acquire", [table]) for table in acquisition_tables(results, labels)]
    if others := {key: estimate for key, estimate in results.estimates.items() if key.metric not in shown}:
        sections.insert(0, Section("Metrics", [metrics_table(others)]))
    findings = [*part.findings, *ten_fold_findings(results), *acquisition_findings(results)]
    periods = over_time.describe(results)
    return Chapter([*findings, *periods.findings], [*periods.sections, *sections, *part.sections])


def chapters_of(
    results: Results, rulings: Sequence[Ruling] = (), *, show_people: bool = False, faces: Path | None = None
) -> list[tuple[str, Chapter]]:
    """Returns any gate's chapter, any on the probes together, and then each evaluator's with its name."""
    parts = parts_of(results)
    chapters = [(name, describe(part, show_people=show_people, faces=faces)) for name, part in parts.results.items()]
    if probes := Probes.among(parts.results):
        chapters = [("", probes_chapter(probes, parts.doubts)), *((name, _as_detail(each)) for name, each in chapters)]
    return [("", gate_chapter(rulings)), *chapters] if rulings else chapters


def _as_detail(chapter: Chapter) -> Chapter:
    findings = [Finding(Topic.DETAIL, each.content) for each in chapter.findings if each.topic is not Topic.VERDICT]
    return Chapter(findings, chapter.sections)


def brief_page(results: Results, rulings: Sequence[Ruling] = ()) -> FirstPage:
    """Returns the first page as a terminal or a notebook shows it. They show the doubts apart."""
    return first_page(findings_in(chapters_of(results, rulings)), TERMINAL_LINES)
