"""A method, its data and the devices, put together: the computations that the loop calls."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from fairjax.data.experiment import Batch, Data
from fairjax.data.images import unit_range
from fairjax.errors import RunError, check_choice
from fairjax.evaluators.dispatch import evaluate
from fairjax.methods.method import Logs, Measure, Method
from fairjax.training.fine_tuning import with_backbone
from fairjax.training.hosts import share
from fairjax.training.inference import Inference
from fairjax.training.layout import Layout
from fairjax.training.optimizer import build_optimizer, build_schedule
from fairjax.training.settings import RunSettings
from fairjax.training.state import Progress, TrainState, initial_state
from fairjax.training.step import TrainStep


def _both(validate: Measure, other: Measure) -> Any:
    """Joins two measures into one."""

    def measure(*inputs: Any) -> dict[tuple[str, str], jax.Array]:
        parts = {"validate": validate(*inputs), "other": other(*inputs)}
        return {(owner, name): values for owner, part in parts.items() for name, values in part.items()}

    return measure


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
        frozen: Sequence[tuple[str, ...]] = (),
    ) -> None:
        self.settings, self.method, self.data = settings, method, data
        train = settings.train
        self.layout = layout = Layout(mesh, method.per_class if train.shard_classes else (), data.num_classes)
        self._pretrained = pretrained or {}
        self._both = functools.cache(_both)  # `jit` compiles once for each function object.
        self.steps_per_epoch = data.feed.steps_per_epoch
        self.total_steps = train.epochs * self.steps_per_epoch
        schedule = build_schedule(settings.optimizer, self.total_steps)
        optimizer = build_optimizer(settings.optimizer, schedule, frozen)
        self.learning_rate = jax.jit(schedule)

        def view(key: jax.Array, image: jax.Array) -> jax.Array:
            return data.preprocessing.normalize(data.augment(key, unit_range(image)))

        how: dict[str, Any] = {"parallel": train.parallel, "batch_norm_scope": settings.batch_norm_scope}
        self.step = TrainStep(method, optimizer, view, layout=layout, seed=settings.seed, **how)
        self.inference = Inference(
            method, data.preprocessing, layout=layout, batch_size=train.batch_size, float32_model=float32_model
        )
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

    def end_epoch(self, state: TrainState, on_batch: Callable[[Batch], None]) -> tuple[TrainState, Logs]:
        """Lets the method refresh its state, and validates. `on_batch` sees every batch that this reads."""
        validate = self.method.validate if "validation" in self.data.splits else None
        validation: Logs = {}

        def scan(split: str, measure: Measure) -> dict[str, np.ndarray]:
            if split != "validation" or validate is None:
                return self.inference.scan(state, self.data.splits[split], measure, on_batch)
            # A pass over the validation split also validates, so that the model runs over it only once.
            both: Any = self.inference.scan(state, self.data.splits[split], self._both(validate, measure), on_batch)
            validation.update({name: values.mean() for (owner, name), values in both.items() if owner == "validate"})
            return {name: values for (owner, name), values in both.items() if owner == "other"}

        method_state = state.method
        refreshed: Logs = {}
        if self.method.refresh:
            key = jax.random.fold_in(jax.random.fold_in(jax.random.key(self.settings.seed), 2), int(state.step))
            method_state, refreshed = self.method.refresh(self.layout.gather(state.method), scan, key)
            method_state = self.layout.scatter(method_state)
        if validate and not validation:
            measured = self.inference.scan(state, self.data.splits["validation"], validate, on_batch)
            validation |= {name: values.mean() for name, values in measured.items()}
        if self.data.validation is not None:
            embed = functools.partial(self.inference.embed, state.variables)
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
