"""Runs the trainer in one process with no folder, and so with no checkpoint, log or evaluation."""

import functools

import jax
from ml_collections import ConfigDict

from fairjax.data.experiment import Data
from fairjax.errors import InputError, RunError
from fairjax.methods.method import build_method
from fairjax.models.weights.saved import backbone_arrays
from fairjax.models.weights.trained import Weights
from fairjax.training.checks import check_fit
from fairjax.training.devices import build_mesh
from fairjax.training.finishing import finished
from fairjax.training.settings import RunSettings
from fairjax.training.step import all_finite
from fairjax.training.trainer import Trainer


def train_in_memory(config: ConfigDict, data: Data) -> tuple[Weights, list[str]]:
    """Trains from scratch on data that is always readable. Returns a run's weights, and its method's warnings."""
    if config.model.pretrained or config.model.frozen or config.model.head:
        raise InputError("model.pretrained, model.frozen and model.head need a run's folder. Use fairjax.train.")
    settings, method = RunSettings.of(config), build_method(config, data.num_classes, data.splits)
    check_fit(settings.train, method, data)
    mesh = build_mesh(devices=settings.train.devices, batch_size=settings.train.batch_size)
    trainer = Trainer(settings, method, data, mesh)
    state, epochs = trainer.initial_state(), []
    for step in range(trainer.total_steps):
        state, logs = trainer.step(state, data.feed(step).arrays)
        if (step + 1) % trainer.steps_per_epoch == 0:
            state, more_logs = trainer.end_epoch(state, lambda batch: None)
            epochs.append(jax.device_get(logs) | more_logs)
    if not all_finite(state):
        raise RunError("Training diverged: the weights are not finite. Lower optimizer.learning_rate.")
    variables = finished(method, data, state.variables, functools.partial(trainer.inference.embed, state.variables))
    weights = Weights("memory", "fairjax", config.model.to_dict(), backbone_arrays(variables), data.preprocessing)
    return weights, method.diagnose(epochs) if method.diagnose else []
