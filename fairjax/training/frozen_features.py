"""Runs a wholly frozen backbone once, so that steps and validation compute only what is trained.

The features are a pure function of the seed, the data and the frozen weights. No checkpoint holds them: a resumed run
computes them again, in the same batches.
"""

import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Generator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import psutil
from jax.experimental import multihost_utils
from ml_collections import ConfigDict

from fairjax.data.dataset import digest
from fairjax.data.experiment import Batch, Data
from fairjax.data.images import Preprocessing, unit_range
from fairjax.data.pipeline.feed import ShuffledFeed
from fairjax.errors import InputError
from fairjax.methods.method import Method
from fairjax.models.nets.backbones import BUILDERS, build_backbone, frozen_paths
from fairjax.models.nets.freezing import WHOLE_STAGES
from fairjax.models.nets.head import fit_whitening
from fairjax.models.nets.layers import Backbone
from fairjax.progress import progress
from fairjax.settings import bounded, from_config
from fairjax.training.devices import from_rows, replicated
from fairjax.training.hosts import own_part
from fairjax.training.inference import Inference
from fairjax.training.layout import Layout
from fairjax.training.state import TrainState

_logger = logging.getLogger(__name__)
_BEFORE_HEAD = 2  # The stages trunk and neck.
_VIEWS_FOR_HEAD = 2
Arrays = dict[str, np.ndarray]
OnBatch = Callable[[Batch], None]


@dataclasses.dataclass(frozen=True)
class Freezing:
    """What a run does about `model.frozen` and `model.head`.

    Attributes:
        backbone: in float32, as it is evaluated.
        paths: those of its frozen submodules.
        stages: how many of its stages are run only once, on `frozen_views` views of each image. It may be 0.
    """

    backbone: Backbone
    paths: list[tuple[str, ...]]
    stages: int
    frozen_views: int = bounded(4, at_least=0, at_most=1000)
    head: bool = False
    head_shrinkage: float = bounded(0.5, above=0, at_most=1)


def plan_freezing(config: ConfigDict, method: Method, data: Data) -> Freezing | None:
    """Checks the settings against the method, the data and this machine's memory. It uses no device."""
    model, shape = config.model, data.preprocessing.frame.shape
    if not (model.get("frozen") or model.get("head")):
        return None
    backbone = build_backbone(ConfigDict(model.to_dict() | {"dtype": "float32"}))
    plan = from_config(Freezing, config, "model", backbone=backbone, paths=frozen_paths(model, shape), stages=0)
    # A backbone of the user's own may bring its weights along.
    if plan.paths and not model.get("pretrained") and model.name in BUILDERS:
        raise InputError(
            f"model.frozen={model.frozen} would keep random weights, since there is no model.pretrained. Name the "
            "weights to start from, or set model.frozen=''. A run that began so needs the fairjax that began it."
        )
    if backbone.frozen == "all" and not (plan.head or method.classifier or method.finish):
        _logger.info("With model.frozen=all and no model.head, training does not change the embeddings.")
    # Any other feed may give new images at every step.
    feed = data.feed if type(data.feed).__call__ is ShuffledFeed.__call__ else None
    if plan.head and feed is None:
        raise InputError("model.head is fitted to a fixed set of images, which this data is not. Set model.head=false.")
    if backbone.frozen not in WHOLE_STAGES or not plan.frozen_views:
        return plan
    if not isinstance(feed, ShuffledFeed):
        _logger.info("This data is drawn afresh for every step, so the frozen backbone runs at every step too.")
        return plan
    if method.reads_views:
        _logger.info("The method reads the views themselves, so the frozen backbone runs at every step.")
        return plan
    if plan.frozen_views < method.num_views:
        raise InputError(
            f"The method takes {method.num_views} different views of an image, and model.frozen_views is "
            f"{plan.frozen_views}. Raise it, or set it to 0 to draw new views at every step."
        )
    stages = len(plan.paths)
    init = functools.partial(backbone.init_with_output, train=False, stop=stages, method="stages")
    size = jax.eval_shape(lambda: init(jax.random.key(0), jnp.zeros((1, *shape))))[0].size
    needed, free = 4 * size * plan.frozen_views * len(feed.dataset), psutil.virtual_memory().available
    if needed > free:
        raise InputError(
            f"The frozen backbone's features need {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB are free. "
            "Lower model.frozen_views, or set it to 0 to run the backbone at every step."
        )
    return dataclasses.replace(plan, stages=stages)


@dataclasses.dataclass(frozen=True)
class _PastStages:
    """A method's model whose backbone takes the output of its first `stages` in place of images."""

    model: nn.Module
    stages: int

    def _skip(self, call: Callable[..., Any], arguments: Any, options: Any, context: Any) -> Any:
        if context.method_name == "stages" and context.module.path == ("backbone",):
            options = options | {"start": max(options.get("start", 0), self.stages)}
        return call(*arguments, **options)

    def apply(self, *arguments: Any, **options: Any) -> Any:
        with nn.intercept_methods(self._skip):
            return self.model.apply(*arguments, **options)


class _StoredInference(Inference):
    """Keeps the frozen features of every batch that it is given, for the splits that are measured after each epoch."""

    def __init__(self, encode: Callable[[Any, jax.Array], np.ndarray], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._encode = encode
        self._stored: Arrays = {}

    def _inputs(self, variables: Any, images: np.ndarray, batch: object) -> jax.Array:
        name = digest(batch)
        if name not in self._stored:
            self._stored[name] = own_part().of(self._encode(variables, self._place(images)))
        return self._place(self._stored[name])


class FrozenFeatures:
    """The passes of the frozen stages over the data. All hosts share each pass, and each keeps all of its result.

    Attributes:
        method: the method whose model takes stored features.
        inference: runs that model on images, which it encodes only the first time.
    """

    def __init__(self, plan: Freezing, method: Method, data: Data, *, layout: Layout, seed: int) -> None:
        assert isinstance(data.feed, ShuffledFeed)
        self._plan, self._feed, self._layout, self._seed = plan, data.feed, layout, seed
        self._stored: Arrays = {}
        self.method = dataclasses.replace(method, model=_PastStages(method.model, plan.stages))  # type: ignore[arg-type]

        @functools.partial(jax.jit, static_argnums=0, out_shardings=replicated(layout.mesh))
        def encode(stages: int, variables: Any, pixels: jax.Array) -> jax.Array:
            own = {kind: tree["backbone"] for kind, tree in variables.items() if "backbone" in tree}
            with jax.default_matmul_precision("highest"):
                images = data.preprocessing.normalize(unit_range(pixels))
                features: Any = plan.backbone.apply(own, images, train=False, stop=stages, method="stages")
            return features.astype(jnp.float32)

        @jax.jit
        def augment(images: jax.Array, index: jax.Array, view: int) -> jax.Array:
            key = jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), 3), view)
            return jax.vmap(data.augment)(jax.vmap(jax.random.fold_in, (None, 0))(key, index), unit_range(images))

        self._encode, self._augment = encode, augment
        self.inference = _StoredInference(
            lambda variables, images: np.asarray(encode(plan.stages, variables, images)),
            self.method,
            Preprocessing(data.preprocessing.frame, mean=(0.0,), std=(1.0,)),
            layout=layout,
            batch_size=data.feed.batch_size,
        )

    def _encode_all(self, state: TrainState, stages: int, views: int, on_batch: OnBatch) -> Arrays:
        """Returns the arrays of the whole training set, with [examples, views, …] features as its `image`."""
        total, devices = len(self._feed.dataset), self._layout.mesh.size
        size = math.ceil(total / math.ceil(total / self._feed.batch_size) / devices) * devices  # The least padding.
        arrays: Arrays = {}
        with progress("running the frozen backbone", total * views) as advance:
            for start in range(0, total, size):
                batch = self._feed.read(own_part().of(np.arange(start, start + size).clip(max=total - 1)))
                on_batch(batch)
                placed = jax.tree.map(functools.partial(from_rows, self._layout.mesh), batch.arrays)
                images = placed.pop("image")
                augmented = (self._augment(images, placed["index"], view) for view in range(views))
                features = [np.asarray(self._encode(stages, state.variables, each)) for each in augmented]
                found = multihost_utils.process_allgather(placed, tiled=True) | {"image": np.stack(features, axis=1)}
                arrays = arrays or {name: np.empty((total, *x.shape[1:]), x.dtype) for name, x in found.items()}
                for name, values in found.items():
                    arrays[name][start : start + size] = values[: total - start]
                advance(min(size, total - start) * views)
        return arrays

    def begin(self, state: TrainState, on_batch: OnBatch) -> TrainState:
        """Stores the features and, before the first step, fits the head. `on_batch` sees every batch that is read."""
        plan = self._plan
        if plan.stages:
            self._stored = self._encode_all(state, plan.stages, plan.frozen_views, on_batch)
        if not plan.head or int(state.step):
            return state
        is_stored = plan.stages == _BEFORE_HEAD
        arrays = self._stored if is_stored else self._encode_all(state, _BEFORE_HEAD, _VIEWS_FOR_HEAD, on_batch)
        # To a method that may not read labels, a class is the views of one image.
        classes = arrays["label" if "label" in self.method.fields else "index"]
        fitted = fit_whitening(arrays["image"], classes, shrinkage=plan.head_shrinkage)
        batch_stats = jax.tree.map(lambda array: array, state.batch_stats)
        batch_stats["backbone"]["head"] |= self._layout.scatter(multihost_utils.broadcast_one_to_all(fitted))
        return state.replace(batch_stats=batch_stats)

    def batches(self, steps: range) -> Generator[Batch, None, None]:
        """Yields this host's rows of each step's examples, each with a random choice among its stored views."""
        for step in steps:
            examples = self._feed.indices(step)
            draws = np.random.default_rng([self._seed, step, 3]).random((len(examples), self._plan.frozen_views))
            rows, views = map(own_part().of, (examples, draws.argsort(axis=1)[:, : self.method.num_views]))
            fields = {name: values[rows] for name, values in self._stored.items() if name != "image"}
            yield Batch({"image": self._stored["image"][rows[:, None], views], **fields})
