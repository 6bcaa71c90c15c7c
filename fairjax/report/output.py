"""Renders the results of a run, an evaluation or an audit into its output folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fairjax.audit.classification.predictions import ClassificationFindings
from fairjax.audit.gate.limits import Ruling
from fairjax.audit.search.findings import SearchFindings
from fairjax.audit.verification.findings import VerificationFindings
from fairjax.doubts import Doubt
from fairjax.outputs.feature_map import write_feature_map
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Estimate, MetricKey, Results, combine
from fairjax.report import classification, identification, verification
from fairjax.report.acquisition import ACQUISITION_METRICS, acquisition_tables
from fairjax.report.feature_maps import feature_map_of
from fairjax.report.gate import gate_section
from fairjax.report.history import History, training_sections
from fairjax.report.numbers import marked, number, span, with_few_note
from fairjax.report.page import Chapter, Section, write_page
from fairjax.report.probes import verdict_section
from fairjax.report.suspects import write_suspects
from fairjax.report.tables import MOST_PRINTED, DisplayTable, as_text, write_csv
from fairjax.report.ten_fold import TEN_FOLD_METRICS, ten_fold_tables

_CSV_COLUMNS = "metric group value low high errors pairs too_few_errors attribute lower_bound"


def _metrics_table(estimates: Mapping[MetricKey, Estimate]) -> DisplayTable:
    rows = [
        [str(key), marked(number(found.value), found.too_few_errors), span(found.interval) if found.interval else ""]
        for key, found in estimates.items()
    ]
    return DisplayTable("", ["Metric", "Value", "95% interval"], rows, with_few_note("", rows))


def _describe(results: Results, faces: Path | None) -> Chapter:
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


def write_metrics_csv(path: Path, results: Mapping[str, Results]) -> None:
    rows = []
    for key, found in combine(results).estimates.items():
        counts = (found.errors["errors"], found.errors["pairs"]) if found.errors else (None, None)
        interval = found.interval or (None, None)
        rows.append(
            [
                str(key),
                key.group,
                found.value,
                *interval,
                *counts,
                found.too_few_errors,
                key.attribute,
                found.lower_bound,
            ]
        )
    write_csv(path, _CSV_COLUMNS.split(), rows)


def write_output(
    folder: OutputFolder,
    results: Mapping[str, Results],
    *,
    title: str,
    history: History = (),
    facts: Mapping[str, str] = {},
    doubts: Sequence[Doubt] = (),
    counts: Mapping[str, int] = {},
    rulings: Sequence[Ruling] = (),
    faces: Path | None = None,
) -> None:
    """Writes the page, its figures and the table of metrics, and then stores the results.

    Args:
        folder: one that the caller has claimed.
        results: by the evaluator's name, which prefixes its metrics. "" adds no prefix.
        title: the page's title.
        history: the lines of a run's metrics.jsonl.
        facts: what was tested.
        doubts: shown with the evaluators' own.
        counts: such as `unreadable_images`.
        rulings: a gate's verdicts, which open the page.
        faces: the folder of the images, if the page is to show those of the suspected pairs.
    """
    joined = combine(results, doubts, counts)
    parts = [(name, _describe(found, faces)) for name, found in results.items()]
    parts.append(("", Chapter(sections=training_sections(history))))
    listed = {**facts, **{name.replace("_", " ").capitalize(): f"{count:,}" for name, count in counts.items()}}
    opening = gate_section(rulings) if rulings else verdict_section(results)
    write_page(folder, title, parts, joined.warnings, listed, opening)
    write_metrics_csv(folder.metrics_table, results)
    audits = {name: found.details for name, found in results.items() if isinstance(found.details, VerificationFindings)}
    if suspects := {name: findings.suspects for name, findings in audits.items() if findings.suspects}:
        write_suspects(folder.suspects, suspects)
    maps = (feature_map_of(found.details, name) for name, found in results.items())
    if feature_map := next(filter(None, maps), None):
        write_feature_map(folder.feature_map, feature_map)
    folder.write_results(joined)
