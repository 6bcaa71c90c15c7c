"""Groups of identities found during training, by k-means on the trunk's features.

The embeddings will not do: a loss that evens the groups out also hides them there, while the trunk still shows them.
"""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from scipy.cluster import vq

from fairjax.losses import unit
from fairjax.methods.margin_softmax import CentreModel
from fairjax.methods.method import Outputs, Peers

_RESTARTS = 10
_MOST_FITTED = 20_000


def sketch_size(embedding_size: int) -> int:
    return min(embedding_size, 128)


def sketch(features: jax.Array, size: int) -> jax.Array:
    """Projects each example to a unit vector of `size`, by adding up its features with fixed random signs."""
    flat = features.reshape(len(features), -1).astype(jnp.float32)
    flat = jnp.pad(flat, [(0, 0), (0, -math.prod(features.shape[1:]) % size)])
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), flat.shape[1])
    return unit(jnp.sum((flat * signs).reshape(len(flat), -1, size), axis=1))


class SketchingModel(CentreModel):
    """Also outputs `examples["sketches"]`, of the features that enter the neck. They have no gradient."""

    def __call__(self, views: jax.Array, *, train: bool, peers: Peers) -> Outputs:
        features = views[:, 0]  # A frozen backbone's stored features take the place of images, and may skip the neck.

        def watch_neck(call: Any, arguments: Any, options: Any, context: Any) -> Any:
            nonlocal features
            if context.method_name == "__call__" and context.module.path == ("backbone", "neck"):
                features = arguments[0]
            return call(*arguments, **options)

        with nn.intercept_methods(watch_neck):
            outputs = super().__call__(views, train=train, peers=peers)
        sketches = sketch(jax.lax.stop_gradient(features), sketch_size(self.backbone.embedding_size))
        return Outputs(outputs.examples | {"sketches": sketches}, outputs.shared)


def _directions(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def find_groups(sums: np.ndarray, clusters: int, random: np.random.Generator) -> np.ndarray:
    """Returns each identity's group, given the sum of its sketches. One that was not seen gets -1."""
    groups, seen = np.full(len(sums), -1, np.int32), sums.any(axis=1)
    if seen.any():
        points = _directions(sums[seen])
        points = _directions(points - points.mean(axis=0))
        fitted = points[random.permutation(len(points))[:_MOST_FITTED]]
        runs = [vq.kmeans(fitted, random.permutation(fitted)[:clusters], thresh=1e-4) for _ in range(_RESTARTS)]
        centroids, _ = min(runs, key=lambda run: run[1])
        groups[seen] = vq.vq(points, centroids)[0]
    return groups
