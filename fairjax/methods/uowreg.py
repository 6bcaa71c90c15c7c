"""UOWReg: L = (1 - λ) · alignment + λ · (α · R_glob + (1 - α) · R_cond). With α = 1 it is the OW baseline.

Below α = 1, `method.matching` weighs one more term, `matched_gap`, which acts on the encoder's own features.
"""

import dataclasses

import jax.numpy as jnp
from ml_collections import ConfigDict

from fairjax.errors import InputError, check_range
from fairjax.losses.arrays import unit
from fairjax.losses.discrepancies import Discrepancy, GaussianMMD, SphereKL, SphereMMD
from fairjax.losses.uow import PARTITIONS, alignment, code_covariance, matched_gap, same_group, uow_regularizer
from fairjax.methods.method import Fields, Key, LossResult, Method, Outputs, State
from fairjax.methods.two_view import ProjectorSettings, singleton_logs, two_view_method
from fairjax.models.nets.backbones import build_backbone
from fairjax.settings import bounded, from_config, one_of

_SPHERICAL = {"sphere_mmd": SphereMMD, "sphere_kl": SphereKL}


@dataclasses.dataclass(frozen=True, kw_only=True)
class UOWRegSettings(ProjectorSettings):
    weight: float = bounded(above=0, below=1)
    alpha: float = bounded(at_least=0, at_most=1)
    partitions: str = one_of(*PARTITIONS)
    discrepancy: str = one_of(*_SPHERICAL, "gaussian_mmd")
    t: float
    exact_kernel: bool
    matching: float = bounded(0.0, at_least=0)


def _discrepancy(settings: UOWRegSettings, model: ConfigDict) -> Discrepancy:
    dim = settings.projector[-1] if settings.projector else build_backbone(model).embedding_size
    check_range("model.embedding_size, without a method.projector,", dim, at_least=3)
    if settings.discrepancy not in _SPHERICAL:
        return GaussianMMD(dim)
    try:
        return _SPHERICAL[settings.discrepancy](dim, settings.t, exact=settings.exact_kernel)
    except ValueError as error:
        width = "the last width in method.projector" if settings.projector else "model.embedding_size"
        raise InputError(f"method.t does not suit {width}. {error}.") from error


def build(config: ConfigDict, num_classes: int) -> Method:
    settings = from_config(UOWRegSettings, config, "method")
    discrepancy, conditioned = _discrepancy(settings, config.model), settings.alpha < 1

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        z = outputs.examples["projections"]
        groups = batch["group"] if conditioned else jnp.zeros(len(z), int)
        regularizer, overall, conditional = uow_regularizer(
            z, groups, discrepancy, alpha=settings.alpha, partitions=settings.partitions, return_terms=True
        )
        distance = alignment(z, spherical=discrepancy.spherical)
        logs = {"alignment": distance, "global": overall}
        if conditioned:
            logs |= {"conditional": conditional, **singleton_logs(same_group(groups, settings.partitions))}
        value = (1 - settings.weight) * distance + settings.weight * regularizer
        if conditioned and settings.matching:
            logs["matched_gap"] = matched_gap(outputs.examples["features"], groups, partitions=settings.partitions)
            value += settings.matching * logs["matched_gap"]
        return value, state, logs

    return two_view_method(config, loss, fields=("group",) if conditioned else (), spherical=discrepancy.spherical)


@dataclasses.dataclass(frozen=True)
class DecorrelatedSettings:
    decorrelation: float = bounded(at_least=0)


def build_decorrelated(config: ConfigDict, num_classes: int) -> Method:
    """UOWReg's objective, plus a penalty on the covariance between the projections and the bits of the code."""
    settings = from_config(DecorrelatedSettings, config, "method")
    plain = build(config, num_classes)

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        value, state, logs = plain.loss(outputs, batch, state, key)
        covariance = code_covariance(jnp.mean(unit(outputs.examples["projections"]), axis=1), batch["code"])
        return value + settings.decorrelation * covariance, state, logs | {"code_covariance": covariance}

    return dataclasses.replace(plain, fields=(*plain.fields, "code"), loss=loss)
