"""The report's part on a probe: what the features reveal, each cell's accuracy, and a t-SNE map."""

import numpy as np

from fairjax.audit.classification.predictions import CHANCE_LEVEL, ClassificationFindings, Predicted
from fairjax.metrics.classification import cell_accuracies
from fairjax.outputs.results import Estimate, Results
from fairjax.report.feature_maps import feature_map_of, map_plot
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import percent, with_interval
from fairjax.report.page import Chapter, Section
from fairjax.report.summary import GAP, NO_GAP_SHOWN
from fairjax.report.tables import DisplayTable

_MOST_CELLS = 40


def odds_findings(odds: Estimate, whose: str = "The") -> list[Finding]:
    """The lower end of its interval is above zero only if equal groups would rarely show as much."""
    if odds.value is None:
        return [Finding(Topic.NOT_SHOWN, "The Equalized Odds gap is undefined, because no class occurs in two groups.")]
    text = f"{whose} Equalized Odds gap is {with_interval(odds)}"
    if odds.interval is None or odds.chance is None:
        return [Finding(Topic.NOT_SHOWN, f"{text}, where 0 is fair. The test cannot tell whether that is by chance.")]
    text += (
        ". A fair classifier shows about "
        f"{percent(odds.chance['median'])} by chance on such a test, and rarely over {percent(odds.chance['limit'])}."
    )
    if odds.interval[0]:
        return [GAP, Finding(Topic.SHOWN, f"{text} This gap is beyond noise.", 1)]
    return [NO_GAP_SHOWN, Finding(Topic.NOT_SHOWN, f"The test cannot tell whether the groups differ. {text}")]


def _summary(results: Results, findings: ClassificationFindings) -> list[Finding]:
    metrics, found = results.metrics, []
    if findings.target is not None:
        text = (
            f"The answer for {findings.target.name} is right for {percent(metrics[findings.accuracy])} of the "
            f"{findings.noun}, and for {percent(metrics['worst_group_accuracy'])} in the worst-served combination of "
            f"{findings.target.name} and {findings.bias.name}."
        )
        found += [Finding(Topic.SHOWN, text), *odds_findings(results.estimate("equalized_odds"))]
    if "bias_accuracy" in metrics:
        text = (
            f"The features reveal {findings.bias.name} for {percent(metrics['bias_accuracy'])} of the "
            f"{findings.noun}; always naming the commonest group would score "
            f"{percent(results.sections[CHANCE_LEVEL]['bias_accuracy'])}."
        )
        found.append(Finding(Topic.SHOWN, text))
    return found


def _cell_table(target: Predicted, bias: Predicted, counts: np.ndarray, noun: str) -> DisplayTable:
    accuracies, sizes = cell_accuracies(counts), counts.sum(axis=2)
    cells = sorted(map(tuple, np.argwhere(sizes > 0)), key=lambda cell: accuracies[cell])
    rows = [
        [target.values[cell[0]], bias.values[cell[1]], percent(accuracies[cell]), f"{sizes[cell]:,.0f}"]
        for cell in cells[:_MOST_CELLS]
    ]
    note = f"The worst {_MOST_CELLS} of {len(cells):,} cells." if len(cells) > _MOST_CELLS else ""
    return DisplayTable("Worst first", [target.name, bias.name, "Accuracy", noun.capitalize()], rows, note)


def describe(results: Results) -> Chapter:
    findings = results.details
    assert isinstance(findings, ClassificationFindings)
    sections = []
    if feature_map := feature_map_of(findings):
        sections.append(Section("Map of the features", [map_plot(feature_map)]))
    if findings.target is not None and findings.counts is not None:
        table = _cell_table(findings.target, findings.bias, findings.counts, findings.noun)
        sections.append(Section("Accuracy by class and group", [table]))
    return Chapter(_summary(results, findings), sections)
