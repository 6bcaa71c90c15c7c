"""The report's part on 1:N search."""

import dataclasses

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from fairjax.audit.search.findings import SearchFindings, SearchGroup
from fairjax.audit.search.gallery import SPLIT_SEED
from fairjax.outputs.results import Results
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import percent, span
from fairjax.report.page import Chapter, Section
from fairjax.report.plots import COLOURS, COLUMN_WIDTH, Plot, legend_shape, line_style, plot_label
from fairjax.report.rate_tables import omission_tables, plain_rates, rate_table
from fairjax.report.score_plots import rate_plots
from fairjax.report.summary import most_telling, summarize
from fairjax.report.tables import DisplayTable

_MOST_CURVES = 6
_HEADINGS = {"fpir": "FPIR", "fnir": "FNIR", "rank1": "Rank-1"}
_AT_THRESHOLD = ("fpir", "fnir")


def _findings(results: Results) -> SearchFindings:
    assert isinstance(results.details, SearchFindings)
    return results.details


def _families(findings: SearchFindings) -> dict[str, list[SearchGroup]]:
    families = findings.coverage.families
    return {family.name: [findings.groups[group.label] for group in family.groups] for family in families}


def _summary(results: Results, findings: SearchFindings) -> list[Finding]:
    everyone, threshold, rank1 = findings.groups[""], results.metrics["threshold"], results.estimate("rank1")
    tested = (
        f"The system searched a gallery of {everyone.enrolled:,} with {everyone.mated:,} images of people in it and "
        f"{everyone.non_mated:,} of strangers."
    )
    if threshold is not None:
        tested += (
            f" Its threshold is {threshold:.6g}{', and was fitted to these searches' * bool(findings.target_fpir)}."
        )
    labels = [group.label for group in _families(findings).get(most_telling(findings.gaps) or "", [])]
    found = [
        Finding(Topic.TESTED, tested),
        *summarize(results, findings.gaps),
        plain_rates(results, labels, _AT_THRESHOLD),
    ]
    if rank1.interval:
        share = f"{percent(rank1.value)} {span(rank1.interval, percent)}"
        text = f"The right person comes first in {share} of the searches for someone in the gallery."
        found.append(Finding(Topic.DETAIL, text))
    return found


def _rate_table(results: Results, groups: list[SearchGroup], everyone: SearchGroup) -> DisplayTable:
    note = "A group's FPIR also depends on how much of the gallery resembles it."
    unlabelled = everyone.enrolled - sum(group.enrolled for group in groups)
    if groups and unlabelled > 0:
        note += f" At least {unlabelled:,} people in the gallery are in none of these groups."
    groups = [*groups, everyone]
    caption = "Searches of the whole gallery, at one threshold"
    table = rate_table(results, caption, [group.label for group in groups], _HEADINGS, note)
    enrolled = [f"{group.enrolled:,}\n{group.enrolled / everyone.enrolled:.1%}" for group in groups]
    rows = [[*row, cell] for row, cell in zip(table.rows, enrolled, strict=True)]
    return dataclasses.replace(table, header=[*table.header, "People in the gallery"], rows=rows)


def _growth_plots(name: str, groups: list[SearchGroup], findings: SearchFindings) -> list[Plot]:
    """Returns the plot of FPIR against the gallery's size, or none if there is no false positive."""
    everyone, sizes = findings.groups[""], findings.gallery_sizes
    if not everyone.growth[-1] > 0 or len(sizes) < 2:
        return []
    erring = sorted((group for group in groups if group.growth[-1] > 0), key=lambda group: -group.growth[-1])
    labels = [plot_label(group.label) for group in erring[:_MOST_CURVES]]
    columns, legend_height = legend_shape(["Everyone", *labels])

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.loglog(sizes, 100 * everyone.growth, color=COLOURS[-1], linewidth=4, alpha=0.5, label="Everyone")
        for index, group in enumerate(erring[:_MOST_CURVES]):
            axes.loglog(sizes, 100 * group.growth, **line_style(index), markevery=[-1], label=labels[index])
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.yaxis.set_major_formatter(lambda rate, _: np.format_float_positional(rate, 9, trim="-"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set(xlabel="People in the gallery", ylabel="FPIR (%)")
        axes.grid()
        figure.legend(loc="outside upper center", ncols=columns, handlelength=3, columnspacing=1)

    caption = (
        "How FPIR grows with the gallery at the same threshold: the mean over all galleries of each size that can be "
        "drawn from this one. Each curve rests on the false positives in the table, and is as uncertain."
    )
    if len(erring) > _MOST_CURVES:
        caption += f" Shown: the {_MOST_CURVES} groups of highest FPIR."
    elif len(erring) < len(groups):
        caption += " A group with no false positive has no curve."
    return [Plot(f"fpir {name}", caption, draw, (COLUMN_WIDTH, 3.2 + legend_height))]


def _method(findings: SearchFindings) -> list[str]:
    split = "The input's `role` says which images are the gallery."
    if not findings.split_given:
        split = (
            f"The gallery has the first image of half the people, who are drawn with seed {SPLIT_SEED}. Their other "
            "images are the mated probes, and all images of the other half are the non-mated ones."
        )
    if findings.gallery_images > findings.groups[""].enrolled:
        split += f" It has {findings.gallery_images:,} images, and a person scores as the best of theirs."
    source = (
        "was given" if findings.target_fpir is None else f"is fitted to an overall FPIR of {findings.target_fpir:g}"
    )
    return [
        f"{split} Every probe searches the whole gallery by cosine, and counts for its own group.",
        "FPIR is the fraction of non-mated probes whose best score reaches the threshold. FNIR is the fraction of "
        "mated probes whose mate scores under it or is not the best. Rank-1 is the fraction whose mate is the best, "
        f"with no threshold. A tie is a miss. The threshold {source}.",
        "Intervals take the person as the unit, among the probes and in the gallery, and allow for the noise of a "
        "fitted threshold. They hold for a gallery of this size and make-up only. A gap is called beyond "
        "noise only after allowing for every comparison made here.",
    ]


def describe(results: Results) -> Chapter:
    findings = _findings(results)
    sections = [Section("Left out", [table]) for table in omission_tables(findings.coverage)]
    for name, groups in (_families(findings) or {"": []}).items():
        plots = rate_plots(f"rates {name}", results, [group.label for group in groups], _AT_THRESHOLD)
        plots += _growth_plots(name, groups, findings)
        blocks: list[DisplayTable | Plot] = [_rate_table(results, groups, findings.groups[""]), *plots]
        sections.append(Section(f"Search by {name}" if name else "Search", blocks))
    return Chapter(_summary(results, findings), [*sections, Section("Method", _method(findings))])
