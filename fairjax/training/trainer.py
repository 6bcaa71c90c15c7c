"""A method, its data and the devices, put together: the computations that the loop calls."""

import dataclasses
import functools
import math
from collections.abc import Callable, Generator, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from fairjax.data.experiment import Batch, Data
from fairjax.data.images import unit_range
from fairjax.data.pipeline.loader import training_batches
from fairjax.errors import InputError, RunError, check_choice
from fairjax.evaluators.dispatch import evaluate
from fairjax.methods.method import Logs, Measure, Method
from fairjax.training.fine_tuning import with_backbone
from fairjax.training.frozen_features import Freezing, FrozenFeatures
from fairjax.training.hosts import own_part, share
from fairjax.training.inference import Inference
from fairjax.training.layout import Layout
from fairjax.training.optimizer import build_optimizer, build_schedule
from fairjax.training.settings import RunSettings
from fairjax.training.state import Progress, TrainState, initial_state
from fairjax.training.step import TrainStep


@dataclasses.dataclass(frozen=True)
class _Both:
    """Two measures as one. Equal pairs compare equal, so `jit` compiles them once."""

    validate: Measure
    other: Measure

    def __call__(self, *inputs: Any) -> Any:
        parts = {"validate": self.validate(*inputs), "other": self.other(*inputs)}
        return {(owner, name): values for owner, part in parts.items() for name, values in part.items()}


class Trainer:
    """Holds no state of a run, and never asks which method it has."""

    def __init__(
        self,
        settings: RunSettings,
        method: Method,
        data: Data,
        mesh: Mesh,
        pretrained: Mapping[str, np.ndarray] | None = None,
        float32_model: nn.Module | None = None,
        freezing: Freezing | None = None,
    ) -> None:
        self.settings, self.method, self.data = settings, method, data
        train = settings.train
        self.layout = layout = Layout(mesh, method.per_class if train.shard_classes else (), data.num_classes)
        self._pretrained = pretrained or {}
        self.steps_per_epoch = data.feed.steps_per_epoch
        if (rows := getattr(data.feed, "last_rows", 0)) % mesh.size:
            raise InputError(
                f"{mesh.size} devices cannot share an epoch's last batch of {rows}. Set data.last_batch=false."
            )
        self.total_steps = train.epochs * self.steps_per_epoch
        schedule = build_schedule(settings.optimizer, self.total_steps)
        optimizer = build_optimizer(settings.optimizer, schedule, freezing.paths if freezing else ())
        self.learning_rate = jax.jit(schedule)

        def view(key: jax.Array, image: jax.Array) -> jax.Array:
            return data.preprocessing.normalize(data.augment(key, unit_range(image)))

        self.inference = Inference(
            method, data.preprocessing, layout=layout, batch_size=train.batch_size, float32_model=float32_model
        )
        self._frozen = self._stored = None
        if freezing and (freezing.stages or freezing.head):
            self._frozen = FrozenFeatures(freezing, method, data, layout=layout, seed=settings.seed)
            self._stored = self._frozen if freezing.stages else None
        self._each_epoch = self._stored.inference if self._stored else self.inference
        stepped, drawn = (self._stored.method, None) if self._stored else (method, view)
        how: dict[str, Any] = {"parallel": train.parallel, "batch_norm_scope": settings.batch_norm_scope}
        self.step = TrainStep(stepped, optimizer, drawn, layout=layout, seed=settings.seed, **how)
        shape, keep_best = data.preprocessing.frame.shape, train.patience > 0
        self._unpadded = create = jax.jit(
            functools.partial(initial_state, method=method, optimizer=optimizer, image_shape=shape, keep_best=keep_best)
        )
        # It runs once, and on a CPU optimising its random number generators takes longer than running them.
        options = {"xla_backend_optimization_level": 0} if mesh.devices.flat[0].platform == "cpu" else None
        # The pretrained arrays go in as arguments, so the random ones that they replace are never drawn.
        self._create = jax.jit(
            lambda key, arrays: layout.padded(with_backbone(create(key), arrays)), compiler_options=options
        )

    def initial_state(self) -> TrainState:
        return self._create(jax.random.key(self.settings.seed), dict(self._pretrained))

    def abstract_state(self) -> TrainState:
        """Returns the shapes, types and shardings of the state between steps."""
        return self.layout.padded_like(self._create.eval_shape(jax.random.key(0), {}))

    def stored_state(self) -> TrainState:
        """Returns the shapes, types and shardings for a checkpoint to be restored onto."""
        return self.layout.stored_like(self._unpadded.eval_shape(jax.random.key(0)))

    def begin(self, state: TrainState, on_batch: Callable[[Batch], None]) -> TrainState:
        """Runs the frozen backbone before this process's first step. `on_batch` sees every batch that this reads."""
        return self._frozen.begin(state, on_batch) if self._frozen else state

    def batches(self, steps: range) -> Generator[Batch, None, None]:
        """Yields this host's rows of what `step` takes."""
        if self._stored:
            return self._stored.batches(steps)
        loader = self.settings.loader
        return training_batches(self.data.feed, steps, threads=loader.threads, workers=loader.workers, part=own_part())

    def end_epoch(self, state: TrainState, on_batch: Callable[[Batch], None]) -> tuple[TrainState, Logs]:
        """Lets the method refresh its state, and validates. `on_batch` sees every batch that this reads."""
        validate = self.method.validate if "validation" in self.data.splits else None
        validation: Logs = {}

        def scan(split: str, measure: Measure) -> dict[str, np.ndarray]:
            if split != "validation" or validate is None:
                return self._each_epoch.scan(state, self.data.splits[split], measure, on_batch)
            # A pass over the validation split also validates, so that the model runs over it only once.
            both: Any = self._each_epoch.scan(state, self.data.splits[split], _Both(validate, measure), on_batch)
            validation.update({name: values.mean() for (owner, name), values in both.items() if owner == "validate"})
            return {name: values for (owner, name), values in both.items() if owner == "other"}

        method_state = state.method
        refreshed: Logs = {}
        if self.method.refresh:
            key = jax.random.fold_in(jax.random.fold_in(jax.random.key(self.settings.seed), 2), int(state.step))
            method_state, refreshed = self.method.refresh(self.layout.gather(state.method), scan, key)
            method_state = self.layout.scatter(method_state)
        if validate and not validation:
            measured = self._each_epoch.scan(state, self.data.splits["validation"], validate, on_batch)
            validation |= {name: values.mean() for name, values in measured.items()}
        if self.data.validation is not None:
            embed = functools.partial(self._each_epoch.embed, state.variables)
            validation |= evaluate(self.data.validation, embed).metrics
        logs = {f"validation/{name}": value for name, value in validation.items()}
        return state.replace(method=method_state), logs | refreshed

    def track_best(self, state: TrainState, progress: Progress, logs: Logs) -> TrainState:
        """Keeps these weights if the watched metric improved, and counts the epoch as stale in `progress` if not."""
        train = self.settings.train
        if not train.patience:
            return state
        check_choice("train.monitor", train.monitor, logs)
        # All hosts use the leader's score. If theirs differed in the last bit, they could stop at different epochs.
        score = share(math.nan if logs[train.monitor] is None else float(logs[train.monitor]))[0]
        if not math.isfinite(score):
            raise RunError(f"{train.monitor} is not finite at step {state.step}. Try a lower optimizer.learning_rate.")
        best = progress.best_score
        if best is not None and (score >= best if train.monitor_mode == "min" else score <= best):
            progress.stale_epochs += 1
            return state
        progress.best_score, progress.stale_epochs = score, 0
        # A copy, because the next step overwrites the live weights in place.
        return state.replace(best=jax.tree.map(jnp.copy, state.variables))
