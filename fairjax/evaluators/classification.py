"""Probes frozen, standardised features for the target and for the bias."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from sklearn.manifold import TSNE
from sklearn.preprocessing import StandardScaler

from fairjax.audit.classification.predictions import CHANCE_LEVEL, ClassificationFindings, Predicted, audit_predictions
from fairjax.data.experiments.tasks import UNKNOWN, ClassificationTask, Names, Probe
from fairjax.doubts import Doubt
from fairjax.evaluators import classifiers
from fairjax.evaluators.embedding import Embed, embed_dataset
from fairjax.outputs.results import Results

Fields = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Labels:
    """The fields of the reference and the test examples, as in `ClassificationTask`, and the test set's fingerprint."""

    reference: Fields
    test: Fields
    names: Names
    fingerprint: str


def _audit(
    classify: classifiers.Classify, labels: Labels, accuracy: str = "accuracy", *, probe_bias: bool = True
) -> Results:
    names, fitted = labels.names, len(labels.reference["label"])

    classes, groups = (np.concatenate([labels.reference[field], labels.test[field]]) for field in ("label", "group"))

    def predict(name: str, value_names: list[str], values: np.ndarray) -> Predicted:
        answers = classify(values[:fitted]) if probe_bias or values is classes else []
        return Predicted(name, value_names, values[fitted:], *answers)

    attributes = names.groups
    combinations, combined = np.unique(groups, axis=0, return_inverse=True)
    combined_names = [
        " & ".join(values[code] for values, code in zip(attributes.values(), row, strict=True)) for row in combinations
    ]
    return audit_predictions(
        predict(names.target, names.classes, classes) if names.target else None,
        predict(" & ".join(attributes), combined_names, combined),
        [predict(name, attributes[name], groups[:, n]) for n, name in enumerate(attributes) if len(attributes) > 1],
        accuracy=accuracy,
        clusters=labels.test.get("cluster", np.arange(len(classes) - fitted)),
        fingerprint=labels.fingerprint,
        noun=names.noun,
    )


def _floor(labels: Labels, weightings: classifiers.Weightings) -> Results:
    """Predicts the bias from the true target. Features that keep the target reveal at least this much."""
    known = labels.test["label"] != UNKNOWN
    test = {field: values[known] for field, values in labels.test.items()}
    classify = classifiers.from_target_alone(labels.reference["label"], test["label"], weightings)
    return _audit(classify, dataclasses.replace(labels, test=test, names=dataclasses.replace(labels.names, target="")))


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


def probe_features(probe: Probe, reference: np.ndarray, test: np.ndarray, labels: Labels) -> Results:
    """Fits to the `reference` features and scores on `test`. To save memory, it standardises both in place."""
    notes = []
    if not np.ptp(reference, axis=0).any():
        notes.append(f"The representation has collapsed: all training {labels.names.noun} have the same features.")
    scaler = StandardScaler(copy=False)
    reference, test = scaler.fit_transform(reference), scaler.transform(test)
    weightings = (None, "balanced") if probe.thorough else (None,)
    if probe.classifier == "knn":
        classify = classifiers.nearest_neighbours(reference, test, weightings, probe.neighbours)
        results = _audit(classify, labels, accuracy="target_accuracy")
    else:
        results = _audit(classifiers.linear_probe(reference, test, weightings, probe.inverse_penalty, notes), labels)
    if probe.thorough and probe.classifier == "probe":
        classify = classifiers.support_vector_machine(reference, test, weightings, notes)
        _include(results, _audit(classify, labels), "_nonlinear")
        if labels.names.target:
            _include(results, _floor(labels, weightings), "_floor")
    results.doubts += [Doubt(text, stops_pass=False) for text in dict.fromkeys(notes)]
    assert isinstance(results.details, ClassificationFindings)
    results.details = _with_map(results.details, test, probe.map_points)
    return results


def _labels(task: ClassificationTask) -> Labels:
    return Labels(task.reference.fields, task.test.fields, task.names, task.fingerprint())


def evaluate_answers(task: ClassificationTask, answers: np.ndarray) -> Results:
    """Scores the classes that some other classifier gives the test examples. The bias is not probed."""
    found = [answers, answers] if task.thorough else [answers]
    return _audit(lambda _: found, _labels(task), probe_bias=False)


def evaluate(task: ClassificationTask, embed: Embed) -> Results:
    labels = _labels(task)
    return probe_features(task.probe, embed_dataset(embed, task.reference), embed_dataset(embed, task.test), labels)
