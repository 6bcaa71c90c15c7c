"""The model in inference mode: embedding images, and measuring a whole split."""

import functools
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import Batch
from fairjax.data.images import Preprocessing, unit_range
from fairjax.data.pipeline.loader import ordered_batches
from fairjax.methods.method import Fields, Measure, Method, Peers
from fairjax.training.devices import from_rows, replicated
from fairjax.training.hosts import own_part
from fairjax.training.layout import Layout
from fairjax.training.state import TrainState
from fairjax.training.step import visible_fields


class Inference:
    """Runs a method's model on batches of at most `batch_size`. All hosts get all the results.

    `float32_model` is the method's model built with `model.dtype=float32`, if it trains in another type. `embed` uses
    it, so that a run's scores are those of `fairjax eval` on any device. `scan` computes as training does.
    """

    def __init__(
        self,
        method: Method,
        preprocessing: Preprocessing,
        *,
        layout: Layout,
        batch_size: int,
        float32_model: nn.Module | None = None,
    ) -> None:
        self._method, self._batch_size, self._devices = method, batch_size, layout.mesh.size
        self._place = functools.partial(from_rows, layout.mesh)
        model = method.model if float32_model is None else float32_model

        @functools.partial(jax.jit, out_shardings=replicated(layout.mesh))
        def embed(variables: Any, images: jax.Array) -> Any:
            with jax.default_matmul_precision("highest"):  # A GPU's default, TF32, would change the scores.
                return model.apply(
                    layout.unpadded(variables), preprocessing.normalize(unit_range(images)), method="embed"
                )

        @functools.partial(jax.jit, static_argnums=0, out_shardings=replicated(layout.mesh))
        def measure(measure: Measure, variables: Any, state: Any, images: jax.Array, batch: Fields, valid: Any) -> Any:
            variables, state = layout.unpadded((variables, state))
            views = jnp.repeat(preprocessing.normalize(unit_range(images))[:, None], method.num_views, axis=1)
            outputs: Any = method.model.apply(variables, views, train=False, peers=Peers())
            examples, batch = layout.facing_classes((outputs.examples, batch))
            return measure(outputs._replace(examples=examples), batch, state), valid

        self._embed, self._measure = embed, measure

    def _rounded_up(self, rows: float) -> int:
        """Returns the smallest batch of at least `rows` that the devices can share equally."""
        return math.ceil(rows / self._devices) * self._devices

    def _inputs(self, variables: Any, images: np.ndarray, batch: object) -> jax.Array:
        """Puts this host's images on the devices. `batch` identifies the whole batch, for a subclass that stores."""
        return self._place(images)

    def embed(self, variables: Any, images: np.ndarray) -> np.ndarray:
        """Returns the features of any number of framed uint8 images, computed in equal batches."""
        count = math.ceil(len(images) / self._batch_size)
        padding = count * self._rounded_up(len(images) / count) - len(images)
        batches = np.split(np.pad(images, [(0, padding), (0, 0), (0, 0), (0, 0)]), count)
        parts = [self._embed(variables, self._inputs(variables, own_part().of(batch), batch)) for batch in batches]
        return np.concatenate(jax.device_get(parts), dtype=np.float32)[: len(images)]

    def scan(
        self, state: TrainState, dataset: Dataset, measure: Measure, on_batch: Callable[[Batch], None]
    ) -> dict[str, np.ndarray]:
        """Returns what `measure` gives for each readable example of the data set."""
        results: list[Any] = []
        batch_size = min(self._batch_size, self._rounded_up(len(dataset)))
        for batch in ordered_batches(dataset, batch_size, part=own_part()):
            on_batch(batch)
            images = self._inputs(state.variables, batch.arrays["image"], (id(dataset), len(results)))
            others = jax.tree.map(self._place, (visible_fields(self._method, batch.arrays), batch.arrays["valid"]))
            results.append(self._measure(measure, state.variables, state.method, images, *others))
            results[-2:-1] = jax.device_get(results[-2:-1])  # Fetch the previous batch while this one is computed.
        parts, valid = zip(*jax.device_get(results), strict=True)
        return {name: np.concatenate([part[name] for part in parts])[np.concatenate(valid)] for name in parts[0]}
