"""Translates a ViT or DINOv2 that transformers saved: its weights, and the two JSON files beside them."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.models.nets.vit import Architecture
from fairjax.models.weights.families import Tensors
from fairjax.models.weights.feeding import IMAGENET, INSIGHTFACE, Feeding
from fairjax.models.weights.saved import restore_frame
from fairjax.models.weights.trained import Weights, checked

CONFIG, PROCESSOR = "config.json", "preprocessor_config.json"
_STEM = "embeddings.patch_embeddings.projection.weight"
# By `model_type`: the feeding where no preprocessor_config.json gives one, and LayerNorm's default epsilon.
_TYPES = {"vit": (INSIGHTFACE, 1e-12), "dinov2": (IMAGENET, 1e-6)}
_REQUIRED = {"hidden_act": "gelu", "qkv_bias": True, "use_swiglu_ffn": False, "num_channels": 3}
_USUAL_SIZE = 224
_UNUSED = ("embeddings.mask_token", "pooler.", "classifier.")
_RENAMED = {
    r"^embeddings\.patch_embeddings\.projection": "tokens.patches",
    r"^embeddings\.cls_token": "tokens.class_token",
    r"^embeddings\.position_embeddings": "tokens.positions",
    r"^(encoder\.layer|layers)\.": "block",
    r"^layernorm\.": "norm.",
    r"attention\.attention\.": "",
    r"attention\.q_proj": "query",
    r"attention\.k_proj": "key",
    r"attention\.v_proj": "value",
    r"attention\.(output\.dense|o_proj)": "out",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"intermediate\.dense|mlp\.fc1": "fc1",
    r"output\.dense|mlp\.fc2": "fc2",
    r"layer_scale(\d)\.lambda1": r"scale\1",
}


def holds_vit(tensors: Tensors) -> bool:
    return any(name.endswith(_STEM) for name in tensors)


def _translate(tensors: Tensors, *, bgr: bool) -> Tensors:
    prefix = next(name for name in tensors if name.endswith(_STEM)).removesuffix(_STEM)
    arrays = {}
    for name, tensor in tensors.items():
        if not name.startswith(prefix) or (name := name.removeprefix(prefix)).startswith(_UNUSED):
            continue
        for pattern, replacement in _RENAMED.items():
            name = re.sub(pattern, replacement, name)
        if tensor.ndim == 4:
            tensor = (tensor[:, ::-1] if bgr else tensor).transpose(2, 3, 1, 0)
        else:
            tensor = tensor[0] if tensor.ndim == 3 else tensor.T
        name = name.replace(".weight", ".scale" if tensor.ndim == 1 else ".kernel")
        arrays["params/trunk/" + name.replace(".", "/")] = tensor.astype(np.float32, copy=False)
    return arrays


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot read {path} ({error}). A ViT needs the JSON files that save_pretrained writes beside its weights."
        ) from error


def _input(processor: Mapping[str, Any], usual: Feeding) -> tuple[Feeding, Frame]:
    """Returns the scaling and the size of the model's input, as its image processor has them."""
    mean, std = (
        processor.get("image_mean", np.divide(usual.mean, 255)),
        processor.get("image_std", np.divide(usual.std, 255)),
    )
    if not processor.get("do_normalize", True):
        mean, std = 0.0, 1.0
    factor = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    mean, std = (tuple((np.ravel(numbers) / factor).tolist()) for numbers in (mean, std))
    size = processor.get("crop_size" if processor.get("do_center_crop") else "size") or _USUAL_SIZE
    side = min(filter(None, size.values())) if isinstance(size, dict) else size
    return Feeding(mean, std), restore_frame({"size": side})


def import_vit(path: Path, tensors: Tensors, changes: Mapping[str, Any]) -> Weights:
    """Returns the ViT among `tensors`, without its pooler or classifier. `changes` replace fields of its `Feeding`."""
    config = _read(path.with_name(CONFIG))
    kind = str(config.get("model_type"))
    others = [f"{name}={config[name]!r}" for name, value in _REQUIRED.items() if config.get(name, value) != value]
    if kind not in _TYPES or others:
        raise InputError(
            f"{path.with_name(CONFIG)} has {', '.join(others) or f'model_type={kind!r}'}, and fairjax reads only the "
            "plain vit and dinov2. Export the network with torch.onnx.export and name the ONNX file."
        )
    usual, epsilon = _TYPES[kind]
    processor = _read(path.with_name(PROCESSOR)) if path.with_name(PROCESSOR).exists() else {}
    try:
        fed, frame = _input(processor, usual)
        fed = dataclasses.replace(fed, **changes)
        arrays = _translate(tensors, bgr=fed.channels == "bgr")
        patch, _, _, width = arrays["params/trunk/tokens/patches/kernel"].shape
        sizes = Architecture(
            width=width,
            depth=int(config["num_hidden_layers"]),
            heads=int(config["num_attention_heads"]),
            hidden=len(arrays["params/trunk/block0/fc1/bias"]),
            patch=patch,
            grid=math.isqrt(len(arrays["params/trunk/tokens/positions"])),
            epsilon=float(config.get("layer_norm_eps", epsilon)),
            layer_scale=kind == "dinov2",
        )
        if sizes.heads < 1 or width % sizes.heads:
            raise ValueError(f"{sizes.heads} heads do not divide the width of {width}")
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} and its JSON files are not a whole ViT ({error!r}). Save the model again.") from error
    model: dict[str, Any] = {"name": "vit", "embedding_size": 0, "dropout": 0.0, "dtype": "float32"}
    model["architecture"] = dataclasses.asdict(sizes)
    return checked(Weights(str(path), kind, model, arrays, fed.preprocessing(frame), fed.channels))
