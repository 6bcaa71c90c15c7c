"""The report's part on a verification audit."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fairjax.audit.verification.disparities import KINDS
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings, VerificationFindings, findings_of
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.acquisition import omission_tables
from fairjax.report.differentials import matrix_plots, ratio_tables
from fairjax.report.heatmap import heatmap
from fairjax.report.numbers import FEW, UNDEFINED, figure, marked, number, percent, span, with_few_note, with_interval
from fairjax.report.page import Chapter, Section
from fairjax.report.plots import Plot
from fairjax.report.score_plots import det_plot, distribution_plot, rate_plots
from fairjax.report.summary import summarize
from fairjax.report.suspects import suspect_blocks, suspects_summary
from fairjax.report.tables import MOST_PRINTED, DisplayTable, as_paragraph, as_text

_MOST_CURVES = 8
_SPREAD_NAMES = {
    "eer_std": "STD of the EERs",
    "eer_gini": "Gini of the EERs",
    "eer_ser": "SER (highest EER over lowest)",
    "fmr_ratio": "FMR ratio (highest over lowest)",
    "fnmr_ratio": "FNMR ratio (highest over lowest)",
    "fmr_max_to_overall": "Highest FMR over the overall",
    "fnmr_max_to_overall": "Highest FNMR over the overall",
    "fmr_max_to_geomean": "Highest FMR over the geometric mean",
    "fnmr_max_to_geomean": "Highest FNMR over the geometric mean",
    "fmr_gini": "Corrected Gini of the FMRs",
    "fnmr_gini": "Corrected Gini of the FNMRs",
    "fdr": "FDR (1 is fair)",
    "garbe": "GARBE (0 is fair)",
}
_PRINTED_SPREADS = [metric for metric in _SPREAD_NAMES if not metric.endswith(("geomean", "mr_gini"))]


def _cell(group: GroupFindings, kind: str) -> str:
    rate = group.rates[kind]
    if rate is None:
        return UNDEFINED
    show = number if kind == "auc" else percent
    if kind == "auc" and rate.value == 1:
        text = f"too few errors {FEW}\nabove {show(rate.bounds()[0])}"
    elif kind != "auc" and rate.value == 0:
        text = f"too few errors {FEW}\nbelow {show(rate.bounds()[1])}"
    else:
        text = with_interval(rate.value, rate.bounds(), few=rate.too_few, show=show)
    return f"{text}\n{rate.errors:,} of {rate.trials:,}" if kind in ("fmr", "fnmr") else text


def _rate_table(caption: str, groups: list[GroupFindings], headings: dict[str, str]) -> DisplayTable:
    rows = [[group.label or "All pairs", *(_cell(group, kind) for kind in headings)] for group in groups]
    return DisplayTable(
        caption, ["Group", *headings.values()], rows, with_few_note("Brackets hold 95% intervals.", rows)
    )


def _main_table(groups: list[GroupFindings]) -> DisplayTable:
    """Returns each group's EER and AUC, and its errors at the shared threshold."""
    headings = {"eer": "EER", "auc": "AUC", "fmr": "FMR", "fnmr": "FNMR"}
    return _rate_table("Error rates, with FMR and FNMR at the shared threshold", groups, headings)


def _operating_tables(groups: list[GroupFindings]) -> list[DisplayTable]:
    kinds = [kind for kind in groups[0].rates if "_at_" in kind and any(group.rates[kind] for group in groups)]
    headings = {kind: f"FMR {100 * float(kind.rpartition('_')[2]):g}%" for kind in kinds}
    return [_rate_table("FNMR where each group's own threshold gives the FMR", groups, headings)] if kinds else []


def _spread_table(results: Results, family: FamilyFindings, metrics: Iterable[str]) -> DisplayTable:
    """Returns the spreads across a family, beside what equal groups would give."""
    rows = []
    for metric in metrics:
        spread = results.estimate(MetricKey(metric, attribute=family.attribute))
        by_chance = [UNDEFINED, UNDEFINED]
        if spread.chance:
            by_chance = ["∞" if x is None else number(x) for x in (spread.chance["median"], spread.chance["limit"])]
        interval = span(spread.interval) if spread.interval else UNDEFINED
        rows.append([_SPREAD_NAMES[metric], marked(figure(spread), spread.too_few_errors), interval, *by_chance])
    note = (
        "Equal groups never measure exactly equal. The last columns give what they would typically show with this "
        "much data, and what they would pass only one time in twenty."
    )
    if any(row[1].startswith("at least") for row in rows):
        note += " Where a group has no errors, a ratio takes the 95% upper bound on its rate, and so is a lower bound."
    return DisplayTable(
        "Spread across groups", ["Measure", "Value", "95% interval", "By chance", "Rarely past"], rows, note
    )


def _score_plots(
    name: str, groups: list[GroupFindings], results: Results, findings: VerificationFindings
) -> list[Plot]:
    shown, remark = [group for group in groups if "eer" in group.comparable], ""
    if len(shown) > _MOST_CURVES:
        half, ranked = _MOST_CURVES // 2, sorted(shown, key=lambda group: -group.comparable["eer"].value)
        shown, remark = ranked[:half] + ranked[-half:], f" Shown: the {half} groups of highest and of lowest EER."
    shown = shown or [findings.overall]
    return [
        det_plot(f"det {name}", shown, remark),
        distribution_plot(f"scores {name}", shown, findings, results.metrics["threshold"] or 0.0, remark),
    ]


def _family_section(results: Results, findings: VerificationFindings, family: FamilyFindings) -> Section:
    groups, labels = [*family.audited, findings.overall], [group.label for group in family.groups]
    blocks: list[str | DisplayTable | Plot] = [_main_table(groups)]
    dots = rate_plots(f"rates {family.attribute}", results, labels, ["fmr", "fnmr"])
    blocks += [*dots, *_score_plots(family.attribute, family.groups, results, findings)]
    if len(family.groups) > 1:
        cells = [[group.rates[kind] for kind in KINDS] for group in family.groups]
        rates = np.array([[rate.value if rate else np.nan for rate in row] for row in cells])
        few = np.array([[bool(rate and rate.too_few) for rate in row] for row in cells])
        columns = [kind.upper() for kind in KINDS]
        blocks.append(heatmap(f"heatmap {family.attribute}", "Each rate", labels, columns, rates, few, one_scale=False))
        blocks += [*matrix_plots(family), *ratio_tables(results, family, findings.reference)]
    blocks += [_spread_table(results, family, _SPREAD_NAMES), *_operating_tables(groups)]
    return Section("Groups" if family.name == "group" else f"By {family.name}", blocks)


def _identity_tables(findings: VerificationFindings) -> list[DisplayTable]:
    matches = [[name, f"{count:,}"] for name, count in findings.most_false_matches]
    misses = [[name, f"{count:,}", f"{pairs:,}"] for name, count, pairs in findings.most_false_non_matches]
    tables = [
        DisplayTable("Most often taken for someone else", ["Identity", "False matches"], matches),
        DisplayTable("Most often not recognised", ["Identity", "False non-matches", "Genuine pairs"], misses),
    ]
    return [table for table in tables if table.rows]


def _method(findings: VerificationFindings) -> list[str]:
    source = "was given" if findings.target_fmr is None else f"is fitted to an overall FMR of {findings.target_fmr:g}"
    people = "pairs, since the identities are unknown"
    if findings.identities:
        people = f"the {findings.identities:,} identities, since pairs that share a person are not independent"
    tolerance = f" Each EER is within {findings.eer_tolerance:.1g} of the exact one." if findings.eer_tolerance else ""
    return [
        "The false match rate (FMR) is the fraction of impostor pairs accepted, and the false non-match rate (FNMR) "
        "the fraction of genuine pairs rejected. The equal error rate (EER) is where the two meet, at each group's own "
        f"threshold. The shared threshold {source}.{tolerance}",
        f"Intervals resample {people}. A gap is called beyond noise only after allowing for every comparison made "
        "here, so that equal groups raise a false alarm in at most about one audit in twenty. A gap within noise is "
        "not proof of equality: its interval shows how large it may be.",
    ]


def describe(results: Results, faces: Path | None = None) -> Chapter:
    """`faces` is the folder of the images, if the user asked to see the suspects."""
    findings = findings_of(results)
    sections = [_family_section(results, findings, family) for family in findings.families]
    if not sections:
        everyone = [findings.overall]
        plots = _score_plots("", everyone, results, findings)
        sections.append(Section("Accuracy", [*plots, _main_table(everyone), *_operating_tables(everyone)]))
    if omitted := omission_tables(findings.coverage):
        sections.insert(0, Section("Left out", omitted))
    if blocks := suspect_blocks(findings, faces):
        sections.append(Section("Suspected label errors and duplicates", blocks))
    if tables := _identity_tables(findings):
        sections.append(Section("Identities with the most errors", tables, folded=True))
    summary = [*summarize(results, findings), *suspects_summary(findings)]
    return Chapter(summary, [*sections, Section("Method", _method(findings))])


def as_terminal_text(results: Results) -> str:
    """Returns the report's opening and its main tables."""
    findings = findings_of(results)
    main = findings.families[:1]
    groups = [group for family in main for group in family.audited if len(family.groups) <= MOST_PRINTED]
    tables = [
        _main_table([*groups, findings.overall]),
        *(_spread_table(results, family, _PRINTED_SPREADS) for family in main),
    ]
    tables += [table for table in omission_tables(findings.coverage) if len(table.rows) <= MOST_PRINTED]
    paragraphs = map(as_paragraph, [*summarize(results, findings), *suspects_summary(findings)])
    return "\n\n".join(["\n".join(paragraphs), *map(as_text, tables)])
