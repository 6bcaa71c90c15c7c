"""The report's part on a probe: what the features reveal, each cell's accuracy, and a t-SNE map."""

import numpy as np

from fairjax.audit.classification.predictions import CHANCE_LEVEL, ClassificationFindings, Predicted
from fairjax.metrics.classification import cell_accuracies
from fairjax.outputs.results import Estimate, Results
from fairjax.report.feature_maps import feature_map_of, map_plot
from fairjax.report.numbers import percent, span
from fairjax.report.page import Chapter, Section
from fairjax.report.tables import DisplayTable

_MOST_CELLS = 40


def _odds_sentence(odds: Estimate) -> str:
    if odds.value is None:
        return "The Equalized Odds gap is undefined, because no class occurs in two groups."
    sentence = f"The Equalized Odds gap is {percent(odds.value)}"
    if odds.interval is None or odds.chance is None:
        return f"{sentence}, where 0 is fair."
    return (
        f"{sentence} {span(odds.interval, percent)}. On a test set of this size, a fair classifier shows about "
        f"{percent(odds.chance['median'])} by chance, and rarely over {percent(odds.chance['limit'])}."
    )


def _summary(results: Results, findings: ClassificationFindings) -> str:
    metrics, sentences = results.metrics, []
    if findings.target is not None:
        sentences.append(
            f"The target ({findings.target.name}) is right for {percent(metrics[findings.accuracy])} of the "
            f"{findings.noun}, and for {percent(metrics['worst_group_accuracy'])} in the worst cell of class and "
            f"group. {_odds_sentence(results.estimate('equalized_odds'))}"
        )
    if "bias_accuracy" in metrics:
        sentences.append(
            f"The features reveal the bias ({findings.bias.name}) for {percent(metrics['bias_accuracy'])} of the "
            f"{findings.noun}; always naming the commonest group would score "
            f"{percent(results.sections[CHANCE_LEVEL]['bias_accuracy'])}."
        )
    return " ".join(sentences)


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
    return Chapter([_summary(results, findings)], sections)
