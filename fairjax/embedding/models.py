"""The two kinds of model, one from a file and one a function, and what is recorded about each."""

import os

import numpy as np

from fairjax.data.images import Frame, RowFrame
from fairjax.embedding.function import Function, FunctionModel
from fairjax.errors import InputError, check_range
from fairjax.labels.provenance import ModelSignature
from fairjax.models.embedder import Embedder, load_model

Model = Embedder | FunctionModel
AnyModel = str | os.PathLike[str] | Embedder | Function
PROBE_VALUES = 512  # The record must fit in the comment of a zip file.


def as_model(given: AnyModel, crop: float | None = None) -> Model:
    """Returns a model of images, which keeps the central fraction `crop` of each."""
    model = load_model(given) if isinstance(given, str | os.PathLike) else given
    if isinstance(model, Embedder):
        if isinstance(model.frame, RowFrame):
            raise InputError(f"{model.file} takes rows of features, not images. Use `load_model(…).embed(rows)`.")
        return model.cropped(crop)
    if not callable(model):
        kind = type(model).__name__
        raise InputError(f"The model is a {kind}. Give a path, a function, `load_model`'s result or a run's `model`.")
    crop = 1.0 if crop is None else crop
    check_range("--crop", crop, above=0, at_most=1)
    return FunctionModel(model, Frame(112, crop=crop))


def name_of(model: Model) -> str:
    if isinstance(model, Embedder):
        return model.file.name
    return getattr(model.function, "__name__", type(model.function).__name__)


def model_facts(model: Model) -> dict[str, str]:
    if isinstance(model, FunctionModel):
        return {"Model": f"{name_of(model)}: a Python function", "Fed as": "RGB from 0 to 255, which it scales itself"}
    own, *weights = model.sha256.items()
    facts = {"Model": f"{model.file.name}: {model.kind}", "SHA-256 of the model": own[1]}
    facts |= {f"SHA-256 of {path.name}": sha256 for path, sha256 in weights}
    return facts | {"Fed as": f"{model.feeding}, {model.feeding_source}", "Computed on": model.device}


def signature_of(model: Model) -> ModelSignature:
    """Stored files depend on the pattern that is embedded, so it must not change."""
    if isinstance(model, FunctionModel):
        return ModelSignature()
    rows, columns = np.mgrid[:224, :224] / 224
    waves = [np.sin(9 * rows + 4 * columns), np.sin(13 * columns - 3 * rows), np.cos(20 * rows * columns)]
    pattern = np.round(127.5 + 110 * np.stack(waves, axis=-1)).astype(np.uint8)
    framed = model.source.frame(pattern)  # The file's own frame: --crop describes the images, not the model.
    probe = model.compute(framed[None])[0, :PROBE_VALUES]
    return ModelSignature(model.sha256[model.file], model.feeding.flags, tuple(probe.tolist()))
