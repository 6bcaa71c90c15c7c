"""The face variants that train a head on a frozen encoder. docs/results/faces.md says how they were tuned."""

from typing import Any

from fairjax.config.defaults import CPU_NUMERICS
from fairjax.config.variants import split_variants

# A few dozen people cannot spare a validation split, and the head starts near its goal, so a short run is enough.
_HEAD = CPU_NUMERICS | {
    "data.border": 0,
    "data.jitter": 0.0,
    "data.validation": 0.0,
    "model.dropout": 0.0,
    "model.frozen": "all",
    "model.frozen_views": 2,
    "model.head": True,
    "method.scale": 8.0,
    "method.gamma": 3.0,
    "method.confidence": "running",
    "optimizer.learning_rate": 0.03,
    "optimizer.schedule": "cosine",
    "optimizer.weight_decay": 2e-3,
    "train.batch_size": 48,
    "train.epochs": 20,
    "train.patience": 0,
    "checkpoint.every_epochs": 20,
}

DINOV2 = _HEAD | {
    "data.image_size": 224,
    "model.name": "vit",
    "model.pretrained": "facebook/dinov2-small",
    "model.embedding_size": 0,
    "model.pooling": "mean",
    "model.head_shrinkage": 0.03,
}

# The user names the face model in `model.pretrained`.
FROZEN = _HEAD | {
    "data.image_size": 112,
    "model.name": "onnx",
    "model.embedding_size": 512,
}


def encoder_variants(variants: str) -> dict[str, dict[str, Any]]:
    """Returns a kind of variant for `face_config`, after the size. `smoke` among `variants` shortens them."""
    if "smoke" not in split_variants(variants):
        return {"dinov2": DINOV2, "frozen": FROZEN}
    brief = {"train.epochs": 2, "train.batch_size": 16}
    return {"dinov2": DINOV2 | brief | {"data.image_size": 28}, "frozen": FROZEN | brief}
