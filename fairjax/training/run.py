"""One run in two stages. `prepare` builds and checks everything, and writes nothing. `train` does the work."""

import copy
import dataclasses
import functools
from typing import Any

import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import Data, build_data
from fairjax.data.pipeline.loader import read_causes
from fairjax.data.pipeline.unreadable import UnreadableTally
from fairjax.errors import InputError
from fairjax.evaluators.dispatch import check, evaluate
from fairjax.methods.method import Method, build_method
from fairjax.models.weights.saved import save_backbone
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results
from fairjax.training import hosts
from fairjax.training.checks import check_fit, check_model
from fairjax.training.fine_tuning import find_pretrained
from fairjax.training.finishing import finished, save_classifier, score_classifier
from fairjax.training.frozen_features import Freezing, plan_freezing
from fairjax.training.loop import Loop, Trained
from fairjax.training.settings import RunSettings
from fairjax.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Prepared:
    """Everything that a run needs.

    Attributes:
        model: the config's `model` section, with the options that pretrained weights need.
        pretrained, inherited: the first two results of `find_pretrained`. Both are empty for a run from scratch.
        float32_model: the method's model as it is evaluated, if it trains in another type.
        unreadable: by name, why each unreadable test image could not be read.
    """

    settings: RunSettings
    model: ConfigDict
    pretrained: dict[str, np.ndarray]
    inherited: dict[str, Any]
    data: Data
    method: Method
    float32_model: Any
    unreadable: dict[str, str]
    freezing: Freezing | None


def _with_readable_tests(data: Data, max_unreadable: float) -> tuple[Data, dict[str, str]]:
    """Reads every test image now, so that a bad test set is found before training and not after it."""
    unreadable: dict[str, str] = {}
    masks: dict[int, tuple[Dataset, np.ndarray]] = {}  # Tasks share data sets. Holding one keeps its id its own.

    def mask_of(dataset: Dataset) -> np.ndarray:
        if getattr(dataset.source, "always_readable", False):
            return np.ones(len(dataset), bool)
        if id(dataset) not in masks:
            tally = UnreadableTally(len(dataset), max_unreadable)
            masks[id(dataset)] = dataset, read_causes(dataset, tally) == ""
            unreadable.update(tally.causes)
        return masks[id(dataset)][1]

    for task in data.tests.values():
        check(task)
    tests = {name: task.readable(mask_of) for name, task in data.tests.items()}
    validation = None if data.validation is None else data.validation.readable(mask_of)
    return dataclasses.replace(data, tests=tests, validation=validation), unreadable


def prepare(config: ConfigDict, folder: OutputFolder) -> Prepared:
    """Builds the data and the method. Bad input raises `InputError` here. It uses no device."""
    settings = RunSettings.of(config)
    data = build_data(config)
    config = copy.deepcopy(config)
    pretrained: dict[str, np.ndarray] = {}
    inherited: dict[str, Any] = {}
    if config.model.get("pretrained"):
        pretrained, inherited, doubts = find_pretrained(config.model, data.preprocessing.frame, folder)
        scaled = dataclasses.replace(data.preprocessing, mean=tuple(inherited["mean"]), std=tuple(inherited["std"]))
        data = dataclasses.replace(data, preprocessing=scaled, doubts=(*data.doubts, *doubts))
        config.model = config.model.to_dict() | inherited["options"]
    elif unused := [f"model.input_{name}" for name in ("mean", "std", "channels") if config.model.get(f"input_{name}")]:
        raise InputError(f"Leave out {' and '.join(unused)}, or set model.pretrained: only its feeding can be changed.")

    method = build_method(config.lock(), data.num_classes, data.splits)
    float32_model = None
    if config.model.dtype != "float32":
        in_float32 = copy.deepcopy(config)
        in_float32.model.dtype = "float32"
        float32_model = build_method(in_float32, data.num_classes, data.splits).model

    check_fit(settings.train, method, data)
    data, unreadable = _with_readable_tests(data, settings.loader.max_unreadable)
    freezing = plan_freezing(config, method, data)
    check_model(settings.train, method, data, is_staged=freezing is not None)
    return Prepared(settings, config.model, pretrained, inherited, data, method, float32_model, unreadable, freezing)


def train(run: Prepared, mesh: Mesh, folder: OutputFolder) -> tuple[Trained, dict[str, Results]]:
    """Trains from the newest checkpoint in a claimed folder, saves the model, and evaluates it on each test set."""
    trainer = Trainer(run.settings, run.method, run.data, mesh, run.pretrained, run.float32_model, run.freezing)
    trained = Loop(trainer, folder).run()
    embed = functools.partial(trainer.inference.embed, trained.variables)
    variables = finished(run.method, run.data, trained.variables, embed)
    if hosts.is_leader():
        save_backbone(folder.model, variables, run.model, run.data.preprocessing)
        save_classifier(folder, run.method, run.data, variables)
        if run.data.people is not None:
            folder.write_trained_people(run.data.people.tolist())
    embed = functools.partial(trainer.inference.embed, variables)
    results = {name: evaluate(task, embed) for name, task in run.data.tests.items()}
    results |= score_classifier(run.method, run.data, variables, embed)
    return trained, results
