"""Fits trained weights to the backbone of a new run."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.images import Frame
from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_choice
from fairjax.models.nets.freezing import WHOLE_STAGES
from fairjax.models.nets.iresnet import OPTIONS
from fairjax.models.sources import load_weights
from fairjax.models.weights.feeding import feeding_changes
from fairjax.models.weights.trained import expected_shapes, first_misfit

_logger = logging.getLogger(__name__)
_MERGINGS: dict[str, Any] = {"sum": np.sum, "mean": np.mean}
_STEMS = ("params/trunk/conv0/kernel", "params/trunk/conv1/kernel", "params/trunk/tokens/patches/kernel")


def _part(by_path: Mapping[str, Any], part: str) -> dict[str, Any]:
    return {path: value for path, value in by_path.items() if path.split("/")[1] == part}


def _feeding_changes(model: ConfigDict) -> dict[str, Any]:
    """Reads the fields that stand for the flags `--mean`, `--std` and `--channels`."""
    texts = {name: model.get(f"input_{name}") for name in ("mean", "std")}
    try:
        numbers = {name: [float(part) for part in text.split(",")] for name, text in texts.items() if text}
        return feeding_changes(**numbers, channels=model.get("input_channels", ""))
    except ValueError as error:
        raise InputError(
            "model.input_mean and model.input_std each take one number, or three as in 123.7,116.3,103.5, and "
            f"model.input_channels takes rgb or bgr ({error})."
        ) from error


def fit_pretrained(model: ConfigDict, frame: Frame) -> tuple[dict[str, np.ndarray], dict[str, Any], list[Doubt]]:
    """Returns the arrays that `model.pretrained` gives the backbone, what else the run inherits, and what it does not.

    It inherits the `mean` and `std` of its input, and the `options` of its architecture that no config names.
    """
    family, changes = model.get("family", ""), _feeding_changes(model)
    weights = load_weights(model.pretrained, family=family, backbone=model.name, changes=changes, hub=True)
    name = weights.model["name"]
    if name != model.name:
        raise InputError(f"{model.pretrained} holds a {name}, but model.name is {model.name}. Set model.name={name}.")
    if name == "onnx" and model.get("frozen") not in WHOLE_STAGES:
        raise InputError(f"{model.pretrained} comes from ONNX, so it can only be a frozen base. Set model.frozen=all.")
    lost = []
    if _part(weights.arrays, "head"):
        lost.append("The head of model.pretrained does not carry over. With model.head, a new one is fitted.")
    if _part(weights.arrays, "eraser"):
        lost.append("The eraser of model.pretrained does not carry over, so the bias that it hid is back.")
    options = {option: weights.model[option] for option in (*OPTIONS, "architecture") if option in weights.model}
    shapes = expected_shapes(model.to_dict() | options, frame.shape)
    arrays, mean, std = _part(weights.arrays, "trunk"), weights.preprocessing.mean, weights.preprocessing.std
    stem = next((path for path in _STEMS if np.ndim(arrays.get(path, 0)) == 4), None)
    if stem and frame.channels != weights.preprocessing.frame.channels:
        # With the sum, a grey image and its copy in three equal channels give about the same features.
        check_choice("model.grey_stem", merging := model.get("grey_stem", "sum"), _MERGINGS)
        merged = _MERGINGS[merging](arrays[stem], axis=2, keepdims=True)
        arrays[stem] = merged.repeat(frame.channels, axis=2) / frame.channels
        mean, std = (float(np.mean(mean)),), (float(np.mean(std)),)
    if misfit := first_misfit(arrays, _part(shapes, "trunk")):
        raise InputError(f"{model.pretrained} does not fit this {name}: {misfit}. Use the model fields that it has.")
    neck = _part(weights.arrays, "neck")
    misfit = first_misfit(neck, _part(shapes, "neck"))
    pooling = weights.model.get("pooling", "class")
    if name == "vit" and neck and not misfit and pooling != model.get("pooling", "class"):
        misfit = f"its dense layer follows model.pooling={pooling}"
    if not misfit:
        arrays |= neck
    elif model.get("frozen") == "all":
        raise InputError(
            f"model.frozen=all would freeze a random embedding layer, since {model.pretrained} has none that fits "
            f"({misfit}). Set model.frozen=trunk to train that layer, or use its model.embedding_size="
            f"{weights.model['embedding_size']} and data.image_size={weights.frame.size}."
        )
    elif neck:
        lost.append(
            "Only the trunk of model.pretrained fits, so the embedding layer starts from random "
            f"weights ({misfit}). It was trained on images of {weights.preprocessing.frame.size} pixels, with "
            f"model.embedding_size={weights.model['embedding_size']}."
        )
    _logger.info(f"Starting from {model.pretrained}, a {name} of the {weights.family} family, fed {weights.feeding}.")
    return arrays, {"mean": mean, "std": std, "options": options}, [Doubt(text, stops_pass=False) for text in lost]
