"""The report's part on a production log."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from fairjax.audit.logs import REJECTION, LogFindings
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.first_page import Finding, Topic
from fairjax.report.page import Block, Chapter, Section
from fairjax.report.plots import COLUMN_WIDTH, Plot, legend_shape, line_style, plot_label
from fairjax.report.rate_tables import omission_tables, plain_rates, rate_table
from fairjax.report.summary import GAP, summarize
from fairjax.report.verification import spread_table

_MOST_CURVES = 8
_HEADINGS = {
    REJECTION: "Rejection rate",
    f"{REJECTION}_to_overall": "Over the overall rate",
    f"{REJECTION}_to_geomean": "Over the geometric mean",
    f"{REJECTION}_to_reference": "Over the reference group",
    "mean_score": "Mean score",
}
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
    plain = {name: _HEADINGS[name] for name in (REJECTION, "mean_score") if name in results}
    blocks: list[Block] = [rate_table(results, "Rejections and scores", [*labels, ""], plain)]
    if "mean_score" in results:
        blocks.append(_score_plot(family.name if family else "", groups, findings))
    if family is None or not family.groups:
        return Section("Rejections", blocks)
    compared = [group.label for group in family.groups]
    ratios = {name: words for name, words in _HEADINGS.items() if name not in plain}
    ratios = {name: words for name, words in ratios.items() if MetricKey(name, compared[0]) in results}
    blocks += [spread_table(results, family), rate_table(results, "Each group's rate as a ratio", compared, ratios)]
    return Section(f"By {family.name}", blocks)


def describe(results: Results) -> Chapter:
    findings = results.details
    assert isinstance(findings, LogFindings)
    everyone, rule = findings.overall, "The rejections are the logged decisions."
    if findings.threshold is not None:
        rule = f"An attempt counts as rejected if it does not reach the threshold of {findings.threshold:.6g}."
    users = f" by {everyone.people:,} users" if findings.has_users else ""
    gaps = summarize(results, {family.name: family.gaps for family in findings.families})
    unequal = dataclasses.replace(GAP, content="The groups are not rejected equally often")
    first = [
        Finding(Topic.TESTED, f"This production log has {everyone.genuine_count:,} attempts{users}. {rule}"),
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
