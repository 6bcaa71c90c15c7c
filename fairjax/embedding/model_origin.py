"""Records which model wrote a file of embeddings, so that a map fitted to them is joined only to that model."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from fairjax.errors import InputError
from fairjax.models.embedder import Embedder

_logger = logging.getLogger(__name__)
_PROBE_VALUES = 512  # The record must fit in the comment of a zip file.
_SAME_COSINE, _UNRELATED_COSINE = 0.999, 0.9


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


def check_same_model(model: Embedder, origin: Mapping[str, Any]) -> None:
    """Refuses a model other than the one that `origin` describes, and warns where that cannot be told."""
    if "probe" not in origin:
        _logger.warning(
            "The map does not record which model its embeddings came from, so make sure that it was "
            f"{model.file}, fed {model.feeding}. A map fitted to a new file of `fairjax embed` records it."
        )
        return
    if origin["model_sha256"] == model.sha256[model.file] and origin["feeding"] != model.feeding.flags:
        raise InputError(f"The map was fitted to {model.file} fed in another way. Give {origin['feeding']}.")
    found, wanted = _probe(model), np.array(origin["probe"])
    cosine = found @ wanted / max(float(np.linalg.norm(found) * np.linalg.norm(wanted)), 1e-30)
    evidence = f"their embeddings of a test pattern have a cosine of {cosine:.3f}"
    remedy = f"The map's model had the SHA-256 {origin['model_sha256'][:12]}… and was fed with {origin['feeding']}."
    if cosine < _UNRELATED_COSINE:
        raise InputError(f"{model.file} is not the model that the map was fitted to: {evidence}. {remedy}")
    if cosine < _SAME_COSINE:
        _logger.warning(f"{model.file} differs from the model that the map was fitted to: {evidence}. {remedy}")
