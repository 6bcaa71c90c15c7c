"""Embeds a whole data set."""

from collections.abc import Callable

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import Batch
from fairjax.data.pipeline.loader import ordered_batches
from fairjax.errors import RunError
from fairjax.progress import progress

Embed = Callable[[np.ndarray], np.ndarray]
"""Maps framed uint8 images [batch, height, width, channels] to features [batch, size], for any batch size."""


def embed_batch(embed: Embed, batch: Batch, *, flip: bool) -> np.ndarray:
    """Returns a float32 row for each valid image, not normalised. With `flip`, adds the mirror image's embedding."""
    valid = batch.arrays["valid"]
    images = batch.arrays["image"][valid] if valid.any() else batch.arrays["image"][:1]  # One shows the rows' size.
    features = (embed(images) + embed(images[:, :, ::-1]) if flip else embed(images))[: valid.sum()]
    if not np.isfinite(features).all():
        raise RunError("The model gives embeddings that are not finite, so it cannot be evaluated.")
    return np.asarray(features, np.float32)


def embed_dataset(embed: Embed, dataset: Dataset, *, flip: bool = False, batch_size: int = 512) -> np.ndarray:
    """Threads read the next `batch_size` images while these are embedded. `embed` divides them to suit its device."""
    parts = []
    with progress("embedding", len(dataset)) as advance:
        for batch in ordered_batches(dataset, min(batch_size, len(dataset))):
            if batch.unreadable:
                name, cause = min(batch.unreadable.items())
                raise RunError(f"{name} could be read when the test set was checked, but now {cause}.")
            parts.append(embed_batch(embed, batch, flip=flip))
            advance(len(parts[-1]))
    return np.concatenate(parts)
