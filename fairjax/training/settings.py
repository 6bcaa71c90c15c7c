"""The config fields that training reads, as typed records. docs/reference/fields.toml describes each."""

import dataclasses
from typing import Self

from ml_collections import ConfigDict

from fairjax.errors import InputError, check_choice, check_range
from fairjax.settings import bounded, from_config, one_of


@dataclasses.dataclass(frozen=True)
class OptimizerSettings:
    name: str = one_of("sgd", "adamw", default="sgd")
    learning_rate: float = bounded(0.1, above=0)
    backbone_learning_rate: float = bounded(0.0, at_least=0)
    final_learning_rate: float = bounded(0.0, at_least=0)
    schedule: str = one_of("constant", "linear", "cosine", default="constant")
    warmup_steps: int = bounded(0, at_least=0)
    momentum: float = bounded(0.9, at_least=0, below=1)
    weight_decay: float = bounded(0.0, at_least=0)
    clip_norm: float = bounded(0.0, at_least=0)


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    epochs: int = bounded(30, at_least=1, at_most=1_000_000)
    batch_size: int = bounded(256, at_least=2, at_most=1_000_000)
    parallel: str = one_of("jit", "pmap", default="jit")
    devices: int = bounded(0, at_least=0)
    shard_classes: bool = False
    patience: int = bounded(0, at_least=0)
    monitor: str = "validation/loss"
    monitor_mode: str = one_of("min", "max", default="min")
    log_every: int = bounded(50, at_least=1)
    profile_steps: int = bounded(0, at_least=0, at_most=1000)

    def __post_init__(self) -> None:
        if self.shard_classes and self.parallel == "pmap":
            raise InputError("pmap gives every device all classes. For train.shard_classes, set train.parallel=jit.")


@dataclasses.dataclass(frozen=True)
class CheckpointSettings:
    every_seconds: float = bounded(600.0, at_least=0)
    every_epochs: int = bounded(1, at_least=1)
    keep: int = bounded(2, at_least=1)


@dataclasses.dataclass(frozen=True)
class LoaderSettings:
    threads: int = bounded(4, at_least=1, at_most=256)
    workers: int = bounded(0, at_least=0, at_most=256)
    cache_mb: int = bounded(0, at_least=0)
    max_unreadable: float = bounded(0.01, at_least=0, below=1)


@dataclasses.dataclass(frozen=True)
class RunSettings:
    seed: int
    batch_norm_scope: str
    train: TrainSettings
    optimizer: OptimizerSettings
    checkpoint: CheckpointSettings
    loader: LoaderSettings

    def __post_init__(self) -> None:
        check_range("seed", self.seed, at_least=0, below=2**31)
        check_choice("model.batch_norm_scope", self.batch_norm_scope, ("global", "device"))
        if self.train.parallel == "pmap" and self.batch_norm_scope == "global":
            raise InputError("pmap has no global BatchNorm. Set train.parallel=jit, or model.batch_norm_scope=device.")

    @classmethod
    def of(cls, config: ConfigDict) -> Self:
        return cls(
            config["seed"],
            config["model"]["batch_norm_scope"],
            from_config(TrainSettings, config, "train"),
            from_config(OptimizerSettings, config, "optimizer"),
            from_config(CheckpointSettings, config, "checkpoint"),
            from_config(LoaderSettings, config, "data"),
        )
