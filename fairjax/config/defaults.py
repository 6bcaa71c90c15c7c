"""The fields that every experiment has."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ml_collections import ConfigDict

from fairjax.training.settings import CheckpointSettings, LoaderSettings, OptimizerSettings, TrainSettings

# The variants for CPUs restore these, which the recipes for GPUs change for speed.
CPU_NUMERICS = {"model.dtype": "float32", "model.batch_norm_scope": "global"}

# Runs that began before these fields existed behave as their values here say.
ENCODER_FIELDS = {
    "input_mean": "",
    "input_std": "",
    "input_channels": "",
    "pooling": "class",
    "frozen": "",
    "frozen_views": 4,
    "head": False,
    "head_shrinkage": 0.5,
}


def base_config() -> ConfigDict:
    """Returns the shared fields. A default fixes its field's type, so a real number is written `0.0`, never `0`."""
    return ConfigDict(
        {
            "seed": 0,
            "data": {"name": "", "path": "", **asdict(LoaderSettings())},
            "model": {
                "name": "small_cnn",
                "embedding_size": 128,
                "width": 16,
                "dropout": 0.0,
                "dtype": "float32",
                "batch_norm_scope": "global",
                "adapter": False,
                "pretrained": "",
                "family": "",
                **ENCODER_FIELDS,
            },
            "method": {"name": ""},
            "optimizer": asdict(OptimizerSettings()),
            "train": asdict(TrainSettings()),
            "checkpoint": asdict(CheckpointSettings()),
        }
    )


def set_fields(config: ConfigDict, fields: Mapping[str, Any]) -> ConfigDict:
    """Sets or adds fields by their dotted names, and returns the config."""
    for name, value in fields.items():
        *sections, field = name.split(".")
        section = config
        for part in sections:
            section = section[part]
        with config.unlocked():
            section[field] = value
    return config
