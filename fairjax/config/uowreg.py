"""What the UOWReg experiments share: the authors' recipes, smaller ones, and the methods."""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from fairjax.config.defaults import CPU_NUMERICS, base_config, set_fields
from fairjax.config.variants import Variant, apply_variants
from fairjax.errors import InputError

_SHARED = {
    "model.torch_init": False,
    "model.torch_forward": False,
    "method.name": "uowreg",
    "method.projector": (512, 64),
    "method.discrepancy": "sphere_mmd",
    "method.t": 4 / 64,
    "method.exact_kernel": False,
    "method.weight": 0.05,
    "method.alpha": 0.5,
    "method.matching": 0.0,
    "method.partitions": "intersection",
    "optimizer.name": "adamw",
    "optimizer.weight_decay": 5e-4,
    "evaluation": {"split": "test"},
}

RESNET18 = "timm/resnet18.tv_in1k"
"""torchvision's weights. The kernels of timm's own are 5 to 15 times larger, so Adam moves them that much slower."""

PROBE = {
    "evaluation.classifiers": ("knn", "probe", "nonlinear"),
    "evaluation.neighbours": 5,
    "evaluation.inverse_penalty": 1.0,
    "evaluation.map_points": 2000,
}

# The authors' CelebA recipe. Their warm-up never ends, so their rate stays at a hundredth of the configured 0.05.
PHOTOS = PROBE | {
    "data.target": "",
    "data.bias": (),
    "data.incomplete": "refuse",
    "data.split_by": "",
    "data.test_share": 0.2,
    "data.validation_share": 0.0,
    "data.split_seed": 0,
    "data.image_size": 128,
    "data.source_size": 178,
    "data.crop": 1.0,
    "data.augment": {
        "min_area": 0.08,
        "flip_probability": 0.5,
        "jitter": 0.8,
        "jitter_probability": 0.8,
        "grey_probability": 0.2,
    },
    "model.name": "resnet18",
    "model.pretrained": RESNET18,
    "model.embedding_size": 256,
    "method.projector": (1024, 64),
    "optimizer.learning_rate": 5e-4,
    "evaluation.inverse_penalty": 0.01,
}

AUTHORS = {"model.torch_init": True, "model.torch_forward": True}
GPU = AUTHORS | {"model.dtype": "bfloat16"}

CPU = CPU_NUMERICS | {
    "data.threads": 1,
    "model.name": "strided_cnn",
    "model.pretrained": "",
    "model.torch_init": False,
    "model.torch_forward": False,
    "optimizer.schedule": "cosine",
    "optimizer.warmup_steps": 50,
    "train.patience": 0,
    "checkpoint.every_seconds": 60.0,
    "checkpoint.every_epochs": 100,
}

PHOTOS_CPU = CPU | {
    "data.cache_mb": 2048,
    "data.image_size": 32,
    "data.source_size": 40,
    "data.augment.min_area": 0.5,
    "data.augment.jitter": 0.4,
    "model.channels": (32, 64, 96),
    "model.kernels": (2, 3, 3),
    "model.strides": (2, 2, 1),
    "optimizer.learning_rate": 5e-3,
    "optimizer.weight_decay": 0.05,
    "method.projector": (256, 64),
    "train.batch_size": 128,
    "evaluation.map_points": 1000,
}

SMOKE = CPU | {
    "model.channels": (4,),
    "model.kernels": (8,),
    "model.strides": (8,),
    "model.embedding_size": 16,
    "optimizer.learning_rate": 5e-3,
    "optimizer.warmup_steps": 0,
    "train.epochs": 2,
    "train.batch_size": 16,
    "train.log_every": 5,
}

PHOTOS_SMOKE = SMOKE | {"data.image_size": 16, "data.source_size": 20, "evaluation.map_points": 50}


def _baseline(name: str, **fields: Any) -> Variant:
    """Returns the variant that swaps the loss and keeps the projector."""

    def swap(config: ConfigDict) -> None:
        config.method = ConfigDict({"name": name, "projector": config.method.projector} | fields)

    return swap


def _supervised(name: str, **fields: Any) -> Variant:
    """Returns the variant that trains a linear classifier in place of the projector."""

    def swap(config: ConfigDict) -> None:
        config.method = ConfigDict({"name": name} | fields)

    return swap


def _gaussian(config: ConfigDict) -> None:
    if "discrepancy" not in config.method:
        raise InputError("The variant gaussian goes only with uowreg, label_free, decorrelated, leace and ow.")
    config.method.discrepancy = "gaussian_mmd"


LEACE = {"method.name": "leace", "method.alpha": 1.0, "model.eraser": True}

METHODS: dict[str, Variant] = {
    "uowreg": {},
    "ow": {"method.alpha": 1.0},
    "label_free": {"method.name": "label_free", "method.min_agreement": 0.8},
    "decorrelated": {"method.name": "decorrelated", "method.alpha": 1.0, "method.decorrelation": 1.0},
    **{
        loss: _baseline("contrastive", loss=loss, temperature=0.1)
        for loss in ("simclr", "supcon", "fscl", "fscl_plus", "fscl_dagger")
    },
    "end": _supervised("end", disentangling=0.1, entangling=0.1),
    "lejepa": _baseline("lejepa", weight=0.05, slices=1024),
    "vicreg": _baseline("vicreg", invariance=25.0, variance=25.0, covariance=1.0),
    "leace": LEACE,
    "erm": _supervised("erm"),
    "groupdro": _supervised("groupdro", step_size=0.01),
    "dfr": _supervised(
        "dfr", held_out=0.2, by_person=True, inverse_penalties=(1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01), retrainings=20
    ),
    "adversary": _supervised("adversary", adversary=(100,), weight=0.1),
}


def uowreg_config(variants: str, fields: Mapping[str, Any], **kinds: Mapping[str, Variant]) -> ConfigDict:
    """Returns the shared recipe with an experiment's `fields`, then its kinds of variant, the method and the target.

    A kind named `method` replaces those entries of `METHODS`.
    """
    methods = {**METHODS, **kinds.pop("method", {})}
    config = set_fields(base_config(), {**_SHARED, **fields})
    return apply_variants(config, variants, **kinds, method=methods, target={"spherical": {}, "gaussian": _gaussian})
