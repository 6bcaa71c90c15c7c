"""The report's part on a production log."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from fairjax.audit.logs import MEANS, REJECTION, LogFindings
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import percent
from fairjax.report.page import Block, Chapter, Section
from fairjax.report.plots import COLUMN_WIDTH, Plot, legend_shape, line_style, plot_label
from fairjax.report.rate_tables import omission_tables, plain_rates, rate_table
from fairjax.report.summary import GAP, summarize
from fairjax.report.tables import shortened
from fairjax.report.verification import spread_table

_MOST_CURVES = 8
_FEW_ATTEMPTS = 10
_HEADINGS = {
    REJECTION: "Rejection rate",
    f"{REJECTION}_to_overall": "Over the overall rate",
    f"{REJECTION}_to_geomean": "Over the geometric mean",
    f"{REJECTION}_to_reference": "Over the reference group",
    "mean_score": "Mean score",
    "mean_distance": "Mean distance",
}
_OVERRULED = "The system did not accept {} that scored well enough, yet the rates count them as accepted."
_CANNOT_SHOW = (
    "A log does not say who was genuine. So it cannot show how often impostors get in, and a rejection may be right: "
    "a group that is attacked more is also rejected more. People who gave up, or never enrolled, are not in it."
)


def _score_plot(name: str, groups: Sequence[GroupFindings], findings: LogFindings) -> Plot:
    shown = sorted(groups, key=lambda group: -group.genuine_count)[:_MOST_CURVES]
    shown, sign = [group for group in groups if group in shown], -1 if findings.distances else 1
    names = [plot_label(group.label or "Everyone") for group in shown]
    columns, legend_height = legend_shape(names)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for index, (group, label) in enumerate(zip(shown, names, strict=True)):
            rejected = np.where(group.det[0] > 0, 100 * group.det[0], np.nan)
            axes.plot(sign * group.thresholds, rejected, **line_style(index, marked=False), label=label)
        if findings.threshold is not None:
            axes.axvline(findings.threshold, color="black", linewidth=1)
        axes.set(ylim=(0.1, 100), yscale="log", xlabel="Threshold", ylabel="Attempts rejected (%)")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid()
        figure.legend(loc="outside upper center", ncols=columns, handlelength=3, columnspacing=1)

    caption = "Each group's scores, as the share of its attempts that any threshold would reject."
    caption += " The black line is the given threshold." if findings.threshold is not None else ""
    caption += f" These are the {len(shown)} largest groups." if len(shown) < len(groups) else ""
    return Plot(f"{name} scores", caption, draw, (COLUMN_WIDTH, 2.8 + legend_height))


def _section(results: Results, findings: LogFindings, family: FamilyFindings | None) -> Section:
    groups = family.audited if family else [findings.overall]
    labels = [group.label for group in groups if group.label]
    plain = {name: _HEADINGS[name] for name in (REJECTION, *MEANS) if name in results}
    blocks: list[Block] = [rate_table(results, "Rejections and scores", [*labels, ""], plain)]
    if plain.keys() & MEANS:
        blocks.append(_score_plot(family.name if family else "", groups, findings))
    if family is None or not family.groups:
        return Section("Rejections", blocks)
    compared = [group.label for group in family.groups]
    ratios = {name: words for name, words in _HEADINGS.items() if name not in plain}
    ratios = {name: words for name, words in ratios.items() if MetricKey(name, compared[0]) in results}
    blocks += [spread_table(results, family), rate_table(results, "Each group's rate as a ratio", compared, ratios)]
    return Section(f"By {family.name}", blocks)


def _uncounted(findings: LogFindings, counts: Mapping[str, int], text: str) -> list[Finding]:
    """Words attempts that may be rejections and are not counted as such, with the group that has most for its size."""
    if not counts[""]:
        return []
    groups = [group for family in findings.families for group in family.audited]
    shares = {
        group.label: counts[group.label] / (group.genuine_count + findings.unknown.get(group.label, 0))
        for group in groups
        if counts.get(group.label, 0) >= _FEW_ATTEMPTS
    }
    text = text.format(f"{counts['']:,} attempts")
    if shares:
        label = max(shares, key=shares.__getitem__)
        text += f" They are {percent(shares[label])} of the attempts for {shortened(label)}, the most of any group."
    return [Finding(Topic.SHOWN, text, 1 + 10 * max(shares.values(), default=0))]


def _tested(results: Results, findings: LogFindings) -> Finding:
    everyone, span = findings.overall, results.sections.get("span")
    text = f"This production log has {everyone.genuine_count + findings.unknown['']:,} attempts"
    text += f", from {span['first']} to {span['last']}." if span else "."
    if findings.has_users:
        text += f" The rates rest on {everyone.people:,} users."
    if findings.threshold is None:
        return Finding(Topic.TESTED, f"{text} The rejections are the logged decisions.")
    test = "distance is over" if findings.distances else "score is under"
    text += f" An attempt counts as rejected if its {test} {findings.threshold:.6g}, the threshold."
    if unscored := results.sections["counts"].get("decided_with_no_score"):
        text += f" The {unscored:,} with no score count as they were decided."
    return Finding(Topic.TESTED, text)


def describe(results: Results) -> Chapter:
    findings = results.details
    assert isinstance(findings, LogFindings)
    gaps = summarize(results, {family.name: family.gaps for family in findings.families})
    unequal = dataclasses.replace(GAP, content="The groups are not rejected equally often")
    first = [
        _tested(results, findings),
        *_uncounted(findings, findings.unknown, "The rates leave out {} whose outcome the log does not give."),
        *_uncounted(findings, findings.overruled, _OVERRULED),
        *(unequal if finding is GAP else finding for finding in gaps),
        plain_rates(
            results, [group.label for family in findings.families[:1] for group in family.audited], [REJECTION]
        ),
        Finding(Topic.NOT_SHOWN, _CANNOT_SHOW, np.inf),
    ]
    method = (
        "Every attempt counts, retries included. The intervals allow for one user's attempts being alike. A gap is "
        "called beyond noise only after allowing for every comparison made here."
    )
    sections = [_section(results, findings, family) for family in findings.families or [None]]  # type: ignore[list-item]
    omitted = [Section("Left out", [table]) for table in omission_tables(findings.coverage)]
    return Chapter(first, [*omitted, *sections, Section("Method", [method])])
