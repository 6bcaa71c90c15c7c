"""Turns a classifier's predictions of the target and of the bias into results."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fairjax.audit.classification.cells import Cells, accuracy_estimate, balanced_accuracy_estimate, parity_estimate
from fairjax.audit.intervals.examples import audit_examples
from fairjax.doubts import Doubt
from fairjax.metrics.classification import (
    balanced_accuracy,
    cell_accuracies,
    confusion_by_group,
    demographic_parity,
    equalized_odds,
)
from fairjax.outputs.results import Estimate, MetricKey, Results

CHANCE_LEVEL = "chance_level"
"""The section of `Results.sections` that gives, for each accuracy, the best that can be done without the features."""
FEW_EXAMPLES = 20
_FEW_CLUSTERS = 10


@dataclasses.dataclass(frozen=True)
class Predicted:
    """An attribute of each test example and the classifier's answer, as positions in `values`. Unknown is -1.

    A bias that was not probed has no `answer`. `balanced` is the answer of a second classifier, fitted with equal
    weight on each value. Where it is given, the results also have balanced accuracies and demographic parity.
    """

    name: str
    values: Sequence[str]
    truth: np.ndarray
    answer: np.ndarray | None = None
    balanced: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class ClassificationFindings:
    """What the report draws.

    Attributes:
        accuracy: the name of the target's metric.
        counts: [class, group, predicted class], if there is a target.
        noun: what the examples are called.
        positions: a two-dimensional map of the features of the test examples in `mapped`.
    """

    accuracy: str
    target: Predicted | None
    bias: Predicted
    counts: np.ndarray | None
    noun: str = "images"
    mapped: np.ndarray | None = None
    positions: np.ndarray | None = None

    @property
    def parity_of_labels(self) -> float:
        """The demographic parity gap of a classifier that is always right, or NaN."""
        if self.counts is None:
            return np.nan
        return demographic_parity(self.counts.sum(axis=2, keepdims=True) * np.eye(len(self.counts))[:, None])


def _counts(target: Predicted, bias: Predicted, weights: np.ndarray) -> np.ndarray:
    assert target.answer is not None
    known = target.truth >= 0
    return confusion_by_group(target.truth[known], target.answer[known], bias.truth[known], weights[known])


def _target_doubts(target: Predicted, bias: Predicted, noun: str) -> Iterator[Doubt]:
    """Counts the examples and the cells that the target's figures leave out, and the cells that are small.

    None of these bears on whether the bias is readable.
    """
    unknown = np.bincount(bias.truth[target.truth < 0])
    if unknown.any():
        listing = ", ".join(f"{bias.values[group]}: {unknown[group]:,}" for group in unknown.nonzero()[0].tolist())
        text = f"{unknown.sum():,} test {noun} have no {target.name} and are not scored for it ({listing})."
        yield Doubt(text, stops_pass=False)
    sizes, known = np.zeros((len(target.values), len(bias.values)), int), target.truth >= 0
    np.add.at(sizes, (target.truth[known], bias.truth[known]), 1)
    faults = [
        (sizes == 0, f"no test {noun.removesuffix('s')}", "leave them out"),
        ((sizes > 0) & (sizes < FEW_EXAMPLES), f"fewer than {FEW_EXAMPLES} test {noun}", "are noisy"),
    ]
    for cells, lack, effect in faults:
        if cells.any():
            label, group = np.argwhere(cells)[0]
            text = (
                f"{cells.sum():,} (class, group) cells have {lack}, such as ({target.values[label]}, "
                f"{bias.values[group]}). Equalized Odds and the worst group {effect}."
            )
            yield Doubt(text, stops_pass=False)


def _bias_doubts(bias: Predicted, clusters: np.ndarray) -> Iterator[Doubt]:
    """Balanced accuracy counts a group of two people as much as any other."""
    groups, sizes = np.unique(np.unique(np.c_[bias.truth, clusters], axis=0)[:, 0], return_counts=True)
    if sizes.min() < _FEW_CLUSTERS:
        text = (
            f"{np.sum(sizes < _FEW_CLUSTERS):,} of the {len(groups):,} groups of {bias.name} have fewer than "
            f"{_FEW_CLUSTERS} people or other independent test examples, such as {bias.values[groups[sizes.argmin()]]} "
            f"({sizes.min()}). A probe learns little about so small a group, so the bias may be understated."
        )
        yield Doubt(text, stops_pass=True, families=(bias.name,))


def _chance_levels(truth: np.ndarray, plain: MetricKey, balanced: MetricKey) -> dict[str, float]:
    """Returns what always naming the commonest value scores."""
    sizes = np.bincount(truth[truth >= 0])
    return {str(plain): float(sizes.max() / sizes.sum()), str(balanced): 1 / np.count_nonzero(sizes)}


def _estimates(
    target: Predicted | None, partitions: Mapping[str, Predicted], accuracy: str, clusters: np.ndarray
) -> Iterator[tuple[MetricKey, Estimate]]:
    for name, groups in partitions.items():
        if groups.answer is not None:
            yield MetricKey("bias_accuracy", attribute=name), accuracy_estimate(groups.truth == groups.answer, clusters)
        if groups.balanced is not None:
            estimate = balanced_accuracy_estimate(groups.truth, groups.balanced, clusters)
            yield MetricKey("bias_balanced_accuracy", attribute=name), estimate
    if target is None or target.answer is None:
        return
    known = target.truth >= 0
    truth, answer = target.truth[known], target.answer[known]
    yield MetricKey(accuracy), accuracy_estimate(truth == answer, clusters[known])
    if target.balanced is not None:
        yield MetricKey("balanced_accuracy"), balanced_accuracy_estimate(truth, target.balanced[known], clusters[known])
    for name, groups in partitions.items():
        cells = Cells(truth, answer, groups.truth[known], clusters[known])
        yield MetricKey("equalized_odds", attribute=name), cells.equalized_odds()
        yield MetricKey("worst_group_accuracy", attribute=name), cells.worst_accuracy()
        if target.balanced is not None:
            estimate = parity_estimate(answer, groups.truth[known], clusters[known])
            yield MetricKey("demographic_parity", attribute=name), estimate


def audit_predictions(
    target: Predicted | None,
    bias: Predicted,
    attributes: Sequence[Predicted],
    *,
    accuracy: str,
    clusters: np.ndarray,
    fingerprint: str,
    noun: str = "images",
) -> Results:
    """Returns accuracy, Equalized Odds, the worst (class, group) cell, and how well the bias is predicted.

    `bias` is the intersection of all bias attributes. If there are several, `attributes` has each, and the metrics
    that concern the bias are repeated under its name.
    """
    partitions = {"": bias} | {attribute.name: attribute for attribute in attributes}

    def statistic(weights: np.ndarray) -> Mapping[MetricKey, float]:
        metrics = {}
        for name, groups in partitions.items():
            counts = np.zeros(0) if target is None else _counts(target, groups, weights)
            if counts.any():
                metrics[MetricKey(accuracy)] = np.einsum("cgc->", counts) / counts.sum()
                metrics[MetricKey("equalized_odds", attribute=name)] = equalized_odds(counts)
                metrics[MetricKey("worst_group_accuracy", attribute=name)] = np.nanmin(cell_accuracies(counts))
            if counts.any() and target is not None and target.balanced is not None:
                known = target.truth >= 0
                recall = balanced_accuracy(target.truth[known], target.balanced[known], weights[known])
                metrics[MetricKey("balanced_accuracy")] = recall
                metrics[MetricKey("demographic_parity", attribute=name)] = demographic_parity(counts)
            if groups.answer is not None:
                right = groups.truth == groups.answer
                metrics[MetricKey("bias_accuracy", attribute=name)] = np.average(right, weights=weights)
            if groups.balanced is not None:
                recall = balanced_accuracy(groups.truth, groups.balanced, weights)
                metrics[MetricKey("bias_balanced_accuracy", attribute=name)] = recall
        return metrics

    # The plain bootstrap supplies the resamples that `compare` pairs between models. Its intervals are replaced.
    results = audit_examples(statistic, clusters, fingerprint)
    if len(np.unique(clusters)) > 1:
        for key, estimate in _estimates(target, partitions, accuracy, clusters):
            results.add(key, dataclasses.replace(estimate, replicates=results.estimate(key).replicates))
    counts = None if target is None else _counts(target, bias, np.ones(len(clusters)))
    results.details = ClassificationFindings(accuracy, target, bias, counts, noun)
    levels: dict[str, float] = {}
    if target is not None:
        results.doubts += _target_doubts(target, bias, noun)
        levels |= _chance_levels(target.truth, MetricKey(accuracy), MetricKey("balanced_accuracy"))
    for name, groups in partitions.items():
        keys = (MetricKey(metric, attribute=name) for metric in ("bias_accuracy", "bias_balanced_accuracy"))
        levels |= _chance_levels(groups.truth, *keys)
        if groups.balanced is not None:
            results.doubts += _bias_doubts(groups, clusters)
    results.sections[CHANCE_LEVEL] = {name: level for name, level in levels.items() if name in results.metrics}
    return results
