"""Probes frozen, standardised features for the target and for the bias."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.manifold import TSNE
from sklearn.preprocessing import StandardScaler

from fairjax.audit.classification.predictions import CHANCE_LEVEL, ClassificationFindings, Predicted, audit_predictions
from fairjax.data.experiments.tasks import MOST_PROBED_GROUPS, UNKNOWN, ClassificationTask, Names, Probe
from fairjax.doubts import Doubt
from fairjax.evaluators import classifiers
from fairjax.evaluators.embedding import Embed, embed_dataset
from fairjax.outputs.results import Estimate, Results

Fields = Mapping[str, np.ndarray]
_ROWS_PER_FEATURE = 2


@dataclasses.dataclass(frozen=True)
class Labels:
    """The fields of the reference and the test examples, as in `ClassificationTask`, and the test set's fingerprint."""

    reference: Fields
    test: Fields
    names: Names
    fingerprint: str


class Unseen(NamedTuple):
    """The features and the field `group` of `ClassificationTask.unseen`."""

    features: np.ndarray
    groups: np.ndarray


def _clusters(fields: Fields) -> np.ndarray:
    return fields.get("cluster", np.arange(len(fields["group"])))


def _audit(
    for_target: classifiers.Classify, for_bias: classifiers.Classify, labels: Labels, accuracy: str = "accuracy"
) -> Results:
    names, scored = labels.names, len(labels.test["label"])
    classes, groups = (np.concatenate([labels.reference[field], labels.test[field]]) for field in ("label", "group"))

    def predict(name: str, value_names: list[str], values: np.ndarray, classify: Any = for_bias) -> Predicted:
        return Predicted(name, value_names, values[-scored:], *classify(values[:-scored]))

    attributes = names.groups
    combinations, combined = np.unique(groups, axis=0, return_inverse=True)
    combined_names = [
        " & ".join(values[code] for values, code in zip(attributes.values(), row, strict=True)) for row in combinations
    ]
    is_probed = len(attributes) == 1 or len(combinations) <= MOST_PROBED_GROUPS
    return audit_predictions(
        predict(names.target, names.classes, classes, for_target) if names.target else None,
        predict(" & ".join(attributes), combined_names, combined, for_bias if is_probed else lambda _: []),
        [predict(name, attributes[name], groups[:, n]) for n, name in enumerate(attributes) if len(attributes) > 1],
        accuracy=accuracy,
        clusters=_clusters(labels.test),
        fingerprint=labels.fingerprint,
        noun=names.noun,
    )


def _floor(labels: Labels, weightings: classifiers.Weightings) -> Results:
    """Predicts the bias from the true target. Features that keep the target reveal at least this much."""
    known = labels.test["label"] != UNKNOWN
    test = {field: values[known] for field, values in labels.test.items()}
    classify = classifiers.from_target_alone(labels.reference["label"], test["label"], weightings)
    names = dataclasses.replace(labels.names, target="")
    return _audit(classify, classify, dataclasses.replace(labels, test=test, names=names))


def _include(results: Results, other: Results, suffix: str) -> None:
    levels = other.sections[CHANCE_LEVEL]
    for key, estimate in other.estimates.items():
        renamed = dataclasses.replace(key, metric=key.metric + suffix)
        results.add(renamed, estimate)
        if str(key) in levels:
            results.sections[CHANCE_LEVEL][str(renamed)] = levels[str(key)]


def _with_map(findings: ClassificationFindings, features: np.ndarray, points: int) -> ClassificationFindings:
    rows = np.random.default_rng(0).permutation(len(features))[:points]
    if len(rows) < 5 or features.shape[1] < 2 or not np.ptp(features[rows], axis=0).any():
        return findings
    positions = TSNE(perplexity=min(30, len(rows) / 4), max_iter=500, random_state=0).fit_transform(features[rows])
    return dataclasses.replace(findings, mapped=rows, positions=positions)


def _few_unseen(fitted: int, size: int, noun: str) -> list[Doubt]:
    if fitted >= _ROWS_PER_FEATURE * size:
        return []
    text = (
        f"The probes for the bias may be fitted only on {noun} that training never saw. That leaves {fitted:,} for "
        f"{size:,} features, so they may miss it. Raise data.test_share, or run `fairjax probe` on more {noun}."
    )
    return [Doubt(text, stops_pass=True)]


def _widened(estimate: Estimate) -> Estimate:
    """Doubles the variance: two examples in different folds each teach the other's probe, so luck counts twice."""

    def spread(values: Any) -> np.ndarray:
        return np.clip(estimate.value + np.sqrt(2) * (np.asarray(values) - estimate.value), 0, 1)

    interval = estimate.interval and tuple(spread(estimate.interval).tolist())
    replicates = None if estimate.replicates is None else spread(estimate.replicates)
    return dataclasses.replace(estimate, interval=interval, replicates=replicates)


def probe_features(
    probe: Probe, reference: np.ndarray, test: np.ndarray, labels: Labels, unseen: Unseen | None = None
) -> Results:
    """Fits to the `reference` features and scores on `test`. To save memory, it standardises both in place.

    With `unseen`, the bias is probed by cross-validation on those features instead.
    """
    doubts = []
    if not np.ptp(reference, axis=0).any():
        text = f"The representation has collapsed: all training {labels.names.noun} have the same features."
        doubts.append(Doubt(text, stops_pass=True))
    scaler = StandardScaler(copy=False)
    reference, test = scaler.fit_transform(reference), scaler.transform(test)
    weightings = (None, "balanced") if probe.thorough else (None,)
    if unseen is not None:
        # Half of a large set fills the non-linear probe, and two fits are quicker than five.
        count = 2 if len(test) >= 2 * classifiers.MOST_SVM_ROWS else 5
        folds = classifiers.deal_folds(labels.test["group"], _clusters(labels.test), count)
        bias_labels = dataclasses.replace(labels, reference={**labels.reference, "group": unseen.groups})
        unseen_features = scaler.transform(unseen.features, copy=True)
        doubts += _few_unseen(len(test) - np.bincount(folds).max(), test.shape[1], labels.names.noun)

    def audit(fit: classifiers.Fit, accuracy: str = "accuracy") -> Results:
        classify = fit(reference, test)
        if unseen is None:
            return _audit(classify, classify, labels, accuracy)
        results = _audit(classify, classifiers.cross_fitted(fit, unseen_features, test, folds), bias_labels, accuracy)
        results.estimates |= {key: _widened(one) for key, one in results.estimates.items() if "bias_" in key.metric}
        return results

    if probe.classifier == "knn":
        nearest = functools.partial(classifiers.nearest_neighbours, weightings=weightings, neighbours=probe.neighbours)
        results = audit(nearest, "target_accuracy")
    else:
        options: dict[str, Any] = {"weightings": weightings, "doubts": doubts}
        results = audit(functools.partial(classifiers.linear_probe, inverse_penalty=probe.inverse_penalty, **options))
        if probe.thorough:
            _include(results, audit(functools.partial(classifiers.support_vector_machine, **options)), "_nonlinear")
        if probe.thorough and labels.names.target:
            _include(results, _floor(labels, weightings), "_floor")
    results.doubts += dict.fromkeys(doubts)
    assert isinstance(results.details, ClassificationFindings)
    results.details = _with_map(results.details, test, probe.map_points)
    return results


def _labels(task: ClassificationTask) -> Labels:
    return Labels(task.reference.fields, task.test.fields, task.names, task.fingerprint())


def evaluate_answers(task: ClassificationTask, answers: np.ndarray) -> Results:
    """Scores the classes that some other classifier gives the test examples. The bias is not probed."""
    found = [answers, answers] if task.probe.thorough else [answers]
    return _audit(lambda _: found, lambda _: [], _labels(task))


def evaluate(task: ClassificationTask, embed: Embed) -> Results:
    reference, test, unseen = embed_dataset(embed, task.reference), embed_dataset(embed, task.test), None
    if task.unseen is not None and np.ptp(_clusters(task.test.fields)):
        features = test.copy() if task.unseen is task.test else embed_dataset(embed, task.unseen)
        unseen = Unseen(features, task.unseen.fields["group"])
    return probe_features(task.probe, reference, test, _labels(task), unseen)
