"""What follows the last step: a method's own last fit, and the classifier that it may have trained."""

import functools
import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax import traverse_util

from fairjax.data.experiment import Data
from fairjax.data.experiments.tasks import ClassificationTask
from fairjax.data.pipeline.loader import ordered_batches
from fairjax.evaluators.embedding import Embed, embed_batch, embed_dataset
from fairjax.methods.method import Method
from fairjax.outputs.archives import write_archive
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results

CLASSIFIER_FORMAT = 1
_BATCH = 512
_logger = logging.getLogger(__name__)


def _embed_split(
    data: Data, embed: Embed, split: str, selection: np.ndarray | None
) -> tuple[np.ndarray, Mapping[str, np.ndarray]]:
    dataset = data.splits[split] if selection is None else data.splits[split].take(selection)
    features, readable = [], []
    for batch in ordered_batches(dataset, min(_BATCH, len(dataset))):
        features.append(embed_batch(embed, batch, flip=False))
        readable.append(batch.arrays["index"][batch.arrays["valid"]])
    kept = dataset.take(np.concatenate(readable))
    if lost := len(dataset) - len(kept):
        _logger.info(f"The method's last fit leaves out {lost:,} unreadable images of the {split} split.")
    return np.concatenate(features), kept.fields


def finished(method: Method, data: Data, variables: dict[str, Any], embed: Embed) -> dict[str, Any]:
    """Returns the variables with the parameters that `method.finish` fits to the features of `embed`."""
    if method.finish is None:
        return variables
    params = traverse_util.flatten_dict(variables["params"], sep="/")
    for path, value in method.finish(functools.partial(_embed_split, data, embed)).items():
        params[path] = np.asarray(value, params[path].dtype).reshape(params[path].shape)
    return {**variables, "params": traverse_util.unflatten_dict(params, sep="/")}


def _classifier_tasks(data: Data) -> dict[str, ClassificationTask]:
    """Returns a task for each test set that is probed: `classifier_unzoomed` for `knn_unzoomed`, and so on."""
    probed = {name: task for name, task in data.tests.items() if isinstance(task, ClassificationTask)}
    probed = {name: task for name, task in probed.items() if task.names.target}
    return {"classifier" + name.removeprefix(task.probe.classifier): task for name, task in probed.items()}


def _layer(method: Method, variables: dict[str, Any]) -> dict[str, np.ndarray]:
    return {name: np.asarray(value) for name, value in variables["params"][method.classifier].items()}


def save_classifier(folder: OutputFolder, method: Method, data: Data, variables: dict[str, Any]) -> None:
    """Writes the `kernel`, the `bias` and the names of the `classes`, if the method has a classifier."""
    tasks = list(_classifier_tasks(data).values())
    if method.classifier and tasks:
        arrays: dict[str, Any] = {**_layer(method, variables), "classes": tasks[0].names.classes}
        write_archive(folder.classifier, arrays, version=CLASSIFIER_FORMAT)


def score_classifier(method: Method, data: Data, variables: dict[str, Any], embed: Embed) -> dict[str, Results]:
    """Scores the method's own classifier, if it has one. A fresh probe would hide what was done to that layer."""
    if not method.classifier:
        return {}
    from fairjax.evaluators.classification import evaluate_answers  # It brings scikit-learn, which faces do not need.

    layer, results = _layer(method, variables), {}
    for name, task in _classifier_tasks(data).items():
        logits = embed_dataset(embed, task.test) @ layer["kernel"] + layer["bias"]
        results[name] = evaluate_answers(task, logits.argmax(axis=1))
    return results
