"""A small trained head for a frozen backbone. It starts as the whitening of the features within each class."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


class Head(nn.Module):
    """Centres and whitens features by fixed statistics, then adds a dense layer's correction, which starts at zero.

    Weight decay therefore pulls the head towards the whitening. An `adapter` takes the place of the correction.
    """

    adapter: nn.Module | None = None

    @nn.compact
    def __call__(self, features: jax.Array, *, train: bool) -> jax.Array:
        size = features.shape[1]
        mean = self.variable("batch_stats", "mean", jnp.zeros, size)
        whitening = self.variable("batch_stats", "whitening", jnp.eye, size)
        x = (features - mean.value) @ whitening.value
        if self.adapter is not None:
            return self.adapter(x, train=train)
        return x + nn.Dense(size, use_bias=False, kernel_init=nn.initializers.zeros, name="correction")(x)


def fit_whitening(features: np.ndarray, classes: np.ndarray, *, shrinkage: float) -> dict[str, np.ndarray]:
    """Returns a `Head`'s statistics, given [examples, views, size] features and each example's class.

    The covariance within classes, C, is shrunk to (1 − shrinkage) C + shrinkage · mean(diag C) · I. The whitening is
    its inverse square root, scaled so that the whitened features have a mean square of 1.
    """
    rows = features.reshape(-1, features.shape[-1])
    _, members, counts = np.unique(classes.repeat(features.shape[1]), return_inverse=True, return_counts=True)
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    centred = rows - mean
    class_means = np.zeros((len(counts), len(mean)), np.float32)
    np.add.at(class_means, members, centred / counts[members, None].astype(np.float32))
    residuals = centred - class_means[members]
    variances, directions = np.linalg.eigh((residuals.T @ residuals).astype(np.float64))
    relative = variances.clip(0) / (variances.mean() or 1)  # No class may have two different rows.
    whitening = (directions / np.sqrt((1 - shrinkage) * relative + shrinkage) @ directions.T).astype(np.float32)
    spread = np.sqrt(np.mean((centred @ whitening) ** 2))
    return {"mean": mean, "whitening": whitening / (spread or np.float32(1))}
