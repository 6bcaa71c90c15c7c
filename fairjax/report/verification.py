"""The report's part on a verification audit."""

import numpy as np

from fairjax.audit.verification.choosing import ThresholdChoice
from fairjax.audit.verification.disparities import KINDS
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings, VerificationFindings, findings_of
from fairjax.outputs.metrics import Kind
from fairjax.outputs.results import Estimate, MetricKey, Results
from fairjax.report.differentials import matrix_plots, ratio_tables
from fairjax.report.first_page import Finding, Topic
from fairjax.report.heatmap import heatmap
from fairjax.report.numbers import UNDEFINED, estimate_cell, figure, marked, number, percent, span, with_interval
from fairjax.report.page import Block, Chapter, Section
from fairjax.report.plots import Plot
from fairjax.report.rate_tables import omission_tables, plain_rates, rate_table
from fairjax.report.score_plots import det_plot, distribution_plot, rate_plots, threshold_plot
from fairjax.report.summary import most_telling, summarize
from fairjax.report.suspects import suspects_summary
from fairjax.report.tables import DisplayTable, capitalized, shortened

_MOST_CURVES = 8
_AT_FMR = "fnmr_at_fmr_"


def _main_table(results: Results, labels: list[str]) -> DisplayTable:
    headings = {"eer": "EER", "auc": "AUC", "fmr": "FMR", "fnmr": "FNMR"}
    return rate_table(results, "Error rates, with FMR and FNMR at the shared threshold", [*labels, ""], headings)


def _operating_tables(results: Results, labels: list[str]) -> list[DisplayTable]:
    names = [name for name, found in results.overall.items() if name.startswith(_AT_FMR) and found.value is not None]
    headings = {name: f"FMR {100 * float(name.removeprefix(_AT_FMR)):g}%" for name in names}
    caption = "FNMR where each group's own threshold gives the FMR"
    return [rate_table(results, caption, [*labels, ""], headings)] if names else []


def _points(share: float) -> str:
    return f"{100 * share:.2f}"


def _costs(results: Results) -> dict[str, Estimate]:
    stored = results.sections["fmr_each"]["fnmr_cost"]
    return {label: Estimate(cost["value"], tuple(cost["interval"])) for label, cost in stored.items() if cost}


def _promise(results: Results, choice: ThresholdChoice) -> str:
    whose = "every group's" if results.sections["families"] else "the"
    return f"{whose} false match rate is within {100 * choice.limit:g}%"


def _choice_findings(results: Results, choice: ThresholdChoice) -> list[Finding]:
    """Names no group as paying the most, which would need allowing for their number. The table has each."""
    before, after = choice.at_pooled[""][1], results.metrics["fnmr"]
    text = (
        f"A threshold that only meets {100 * choice.limit:g}% over these pairs as a whole would give a false non-match "
        f"rate of {percent(before)}. This one gives {percent(after)}. In percentage points the rise is "
        f"{with_interval(_costs(results)[''], _points)}."
    )
    findings = [Finding(Topic.TESTED, text)]
    if choice.worst_case > choice.threshold or any(doubt.stops_pass for doubt in results.doubts):
        text = f"The test does not show that {_promise(results, choice)}: see the warnings."
        findings.append(Finding(Topic.NOT_SHOWN, text, 1))
    return findings


def _cost_tables(results: Results, labels: list[str]) -> list[DisplayTable]:
    """Sets the rates at the threshold of `fmr_each` beside those at the threshold for the same FMR overall."""
    findings, rows = findings_of(results), []
    if not (choice := findings.choice):
        return []
    costs = _costs(results)
    for label in [*labels, ""]:
        fmr, fnmr = (results.estimate(MetricKey(kind, label)).value for kind in ("fmr", "fnmr"))
        pooled_fmr, pooled_fnmr = choice.at_pooled[label]
        cost = estimate_cell(costs[label], _points) if label in costs else UNDEFINED
        rows.append([label or "Everyone", *map(percent, (pooled_fmr, fmr, pooled_fnmr, fnmr)), cost])
    note = (
        f"Before is at the threshold {-choice.pooled if findings.distances else choice.pooled:.6g}, which gives an "
        f"overall FMR of {percent(choice.limit)}. The cost is the rise in FNMR, in percentage points, with its "
        "95% interval at these two thresholds."
    )
    headings = ["Group", "FMR before", "FMR", "FNMR before", "FNMR", "Cost"]
    return [DisplayTable(f"The cost of keeping every group's FMR within {percent(choice.limit)}", headings, rows, note)]


def spread_table(results: Results, family: FamilyFindings) -> DisplayTable:
    """Returns the spreads across a family, beside what equal groups would give."""
    rows = []
    for key, spread in results.estimates.items():
        about = key.about
        if about.kind is not Kind.SPREAD or key.attribute != family.attribute:
            continue
        by_chance = [UNDEFINED, UNDEFINED]
        if spread.chance:
            by_chance = ["∞" if x is None else number(x) for x in (spread.chance["median"], spread.chance["limit"])]
        interval = span(spread.interval) if spread.interval else UNDEFINED
        rows.append([capitalized(about.words), marked(figure(spread), spread.too_few_errors), interval, *by_chance])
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
    shown, threshold = shown or [findings.overall], results.estimate("threshold").value or 0.0
    return [
        threshold_plot(f"thresholds {name}", shown, findings, threshold, remark),
        det_plot(f"det {name}", shown, remark),
        distribution_plot(f"scores {name}", shown, findings, threshold, remark),
    ]


def _family_section(results: Results, findings: VerificationFindings, family: FamilyFindings) -> Section:
    audited, labels = [group.label for group in family.audited], [group.label for group in family.groups]
    blocks: list[Block] = [_main_table(results, audited), *_cost_tables(results, audited)]
    dots = rate_plots(f"rates {family.attribute}", results, labels, ["fmr", "fnmr"])
    blocks += [*dots, *_score_plots(family.attribute, family.groups, results, findings)]
    if len(family.groups) > 1:
        cells = [[group.rates[kind] for kind in KINDS] for group in family.groups]
        rates = np.array([[rate.value if rate else np.nan for rate in row] for row in cells])
        few = np.array([[bool(rate and rate.too_few) for rate in row] for row in cells])
        columns = [kind.upper() for kind in KINDS]
        blocks.append(heatmap(f"heatmap {family.attribute}", "Each rate", labels, columns, rates, few, one_scale=False))
        blocks += [*matrix_plots(family), *ratio_tables(results, family, findings.reference)]
    blocks += [spread_table(results, family), *_operating_tables(results, audited)]
    return Section("Groups" if family.name == "group" else f"By {family.name}", blocks)


def _findings(results: Results, findings: VerificationFindings) -> list[Finding]:
    everyone, eer = findings.overall, findings.overall.comparable["eer"]
    tested = (
        f"The system judged {everyone.genuine_count:,} pairs of the same person and {everyone.impostor_count:,} pairs "
        f"of different people{f', from {everyone.people:,} people' if findings.identities else ''}. "
        f"Its threshold is {results.estimate('threshold').value:.6g}"
    )
    if choice := findings.choice:
        tested += f", chosen so that {_promise(results, choice)}, allowing for the sample"
        if findings.families:
            tested += f". It is set by {shortened(choice.set_by) or 'all pairs together'}"
    elif findings.target_fmr:
        tested += ", and was fitted to these pairs"
    low, high = map(percent, eer.bounds())
    overall = f"Over all pairs the equal error rate is {percent(eer.value)} (95% interval {low} to {high})."
    if eer.value == 0:
        overall = f"One threshold separates all these pairs, but the true equal error rate may be up to {high}."
    gaps = {family.name: family.gaps for family in findings.families}
    labels = [group.label for each in findings.families if each.name == most_telling(gaps) for group in each.audited]
    fmrs = [results.estimate(MetricKey("fmr", label)).value or 0 for label in labels]
    is_lowest = everyone.comparable["fmr"].value < min(fmrs, default=0)
    return [
        Finding(Topic.TESTED, f"{tested}."),
        *summarize(results, gaps),
        *(_choice_findings(results, choice) if choice else []),
        plain_rates(
            results,
            labels,
            ["fmr", "fnmr"],
            "Everyone's false match rate is lower because it includes pairs of no one group." * is_lowest,
        ),
        *(Finding(Topic.DETAIL, text) for text in [overall, *suspects_summary(findings)]),
    ]


def _method(findings: VerificationFindings) -> list[str]:
    source = "was given" if findings.target_fmr is None else f"is fitted to an overall FMR of {findings.target_fmr:g}"
    if findings.choice:
        source = f"is chosen on these data to keep every group's FMR interval within {findings.choice.limit:g}"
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


def describe(results: Results, on_people: list[Section]) -> Chapter:
    findings = findings_of(results)
    sections = [_family_section(results, findings, family) for family in findings.families]
    if not sections:
        plots = _score_plots("", [], results, findings)
        tables = [_main_table(results, []), *_cost_tables(results, []), *_operating_tables(results, [])]
        sections.append(Section("Accuracy", [*plots, *tables]))
    if omitted := omission_tables(findings.coverage):
        sections.insert(0, Section("Left out", omitted))
    return Chapter(_findings(results, findings), [*sections, *on_people, Section("Method", _method(findings))])
