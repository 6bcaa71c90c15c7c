"""Records which model made some embeddings, so that a map fitted to them serves only that model."""

import numpy as np

from fairjax.labels.provenance import ModelSignature
from fairjax.models.embedder import Embedder

_PROBE_VALUES = 512  # The record must fit in the comment of a zip file.


def signature_of(model: Embedder) -> ModelSignature:
    """Stored files depend on the pattern that is embedded, so it must not change."""
    rows, columns = np.mgrid[:224, :224] / 224
    waves = [np.sin(9 * rows + 4 * columns), np.sin(13 * columns - 3 * rows), np.cos(20 * rows * columns)]
    pattern = np.round(127.5 + 110 * np.stack(waves, axis=-1)).astype(np.uint8)
    framed = model.source.frame(pattern)  # The file's own frame: --crop describes the images, not the model.
    probe = model.compute(framed[None])[0, :_PROBE_VALUES]
    return ModelSignature(model.sha256[model.file], model.feeding.flags, tuple(probe.tolist()))
