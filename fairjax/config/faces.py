"""What the face experiments share: the LabellessFace paper's recipe, a recipe for CPUs, and the methods."""

from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from fairjax.config.defaults import CPU_NUMERICS, base_config, set_fields
from fairjax.config.variants import Variant, apply_variants

PAPER = {
    "data.groups": "",
    "data.attribute_rule": "paper",
    "data.min_attribute_images": 0,
    "data.pair_rule": "both",
    "data.image_size": 112,
    "data.crop": 1.0,
    "data.border": 0,
    "data.jitter": 0.0,
    "data.min_images": 1,
    "data.validation": 0.1,
    "data.split_seed": 0,
    "model.name": "iresnet34",
    "model.embedding_size": 512,
    "method.name": "labellessface",
    "method.scale": 64.0,
    "method.margin": 0.3,
    "method.sample_rate": 1.0,
    "method.gamma": 10.0,
    "method.harmony": 1.0,
    "method.confidence": "validation",
    "method.confidence_with_margin": True,
    "optimizer.schedule": "linear",
    "optimizer.final_learning_rate": 1e-4,
    "optimizer.weight_decay": 5e-5,
    "train.patience": 5,
}

# Per-device statistics are those of the papers' PyTorch trainers, and save an all-reduce for every BatchNorm layer.
GPU = {"model.dtype": "bfloat16", "model.batch_norm_scope": "device"}

# Small data sets cannot spare a validation split, so confidences are running sums and the last weights are kept.
CPU = CPU_NUMERICS | {
    "data.image_size": 48,
    "data.border": 3,
    "data.jitter": 0.3,
    "data.validation": 0.0,
    "data.threads": 1,
    "data.cache_mb": 256,
    "model.name": "small_cnn",
    "model.embedding_size": 128,
    "model.dropout": 0.3,
    "method.scale": 24.0,
    "method.confidence": "running",
    "optimizer.schedule": "cosine",
    "optimizer.weight_decay": 2e-3,
    "train.epochs": 60,
    "train.patience": 0,
    "checkpoint.every_seconds": 60.0,
    "checkpoint.every_epochs": 10,
}

SMOKE = CPU_NUMERICS | {
    "data.image_size": 16,
    "data.threads": 1,
    "model.name": "small_cnn",
    "model.width": 4,
    "model.embedding_size": 16,
    "method.scale": 16.0,
    "optimizer.learning_rate": 0.02,
    "train.epochs": 2,
    "train.batch_size": 16,
    "train.log_every": 5,
}


def method_variant(name: str, **fields: Any) -> Callable[[ConfigDict], None]:
    """Returns the variant that swaps the method. The config's scale, margin and sampling stay, unless in `fields`."""

    def swap(config: ConfigDict) -> None:
        kept = {field: config.method[field] for field in ("scale", "margin", "sample_rate")}
        config.method = ConfigDict({"name": name} | kept | fields)

    return swap


def _mixfairface(config: ConfigDict) -> None:
    method_variant("mixfairface", margin=0.35)(config)
    config.model.adapter = True


# LabellessFace's fields stay. With γ = 0 its margin is ArcFace's.
_JOINT = {
    "method.name": "joint",
    "method.gamma": 0.0,
    "method.weight": 4.0,
    "method.alpha": 0.0,
    "method.discrepancy": "sphere_kl",
    "method.sharpness": 10.0,
    "method.groups": "found",
    "method.balanced": True,
    "method.plain_share": 0.5,
    "data.train_groups_path": "",
    "train.patience": 0,  # The best epoch by the validation loss may come before the groups are found.
}

# ArcFace keeps LabellessFace's margin, as in the paper's comparison. The others have their authors' settings.
METHODS: dict[str, Variant] = {
    "labellessface": {},
    "arcface": method_variant("arcface"),
    "cosface": method_variant("cosface", margin=0.4),
    "magface": method_variant(
        "magface", margin=0.45, max_margin=0.8, min_norm=10.0, max_norm=110.0, regularization=35.0
    ),
    "adaface": method_variant("adaface", margin=0.4, concentration=0.333, update_rate=0.01),
    "cifp": method_variant("cifp", margin=0.35),
    "mixfairface": _mixfairface,
    "joint": _JOINT,
}


def face_config(variants: str, fields: Mapping[str, Any], **kinds: Mapping[str, Variant]) -> ConfigDict:
    """Returns the paper's recipe with an experiment's own `fields`, then its kinds of variant, then the method."""
    return apply_variants(set_fields(base_config(), {**PAPER, **fields}), variants, **kinds, method=METHODS)
