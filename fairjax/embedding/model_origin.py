"""Records which model wrote a file of embeddings, so that a map fitted to them serves only that model."""

from typing import Any

import numpy as np

from fairjax.models.embedder import Embedder

_PROBE_VALUES = 512  # The record must fit in the comment of a zip file.


def _probe(model: Embedder) -> np.ndarray:
    """Returns the embedding of a fixed pattern. Unlike a digest, it is the same for a model and its ONNX export.

    Stored files depend on the pattern, so it must not change.
    """
    rows, columns = np.mgrid[:224, :224] / 224
    waves = [np.sin(9 * rows + 4 * columns), np.sin(13 * columns - 3 * rows), np.cos(20 * rows * columns)]
    pattern = np.round(127.5 + 110 * np.stack(waves, axis=-1)).astype(np.uint8)
    framed = model.source.frame(pattern)  # The file's own frame: --crop describes the images, not the model.
    return model.compute(framed[None])[0, :_PROBE_VALUES]


def describe_model(model: Embedder) -> dict[str, Any]:
    return {"model_sha256": model.sha256[model.file], "feeding": model.feeding.flags, "probe": _probe(model).tolist()}
