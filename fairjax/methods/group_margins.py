"""LabellessFace's oracle: ArcFace with margins set from the true groups, which LabellessFace has to do without."""

import dataclasses

import jax.numpy as jnp
from ml_collections import ConfigDict

from fairjax.losses import arcface_loss
from fairjax.methods.margin_softmax import MarginSettings, margin_method
from fairjax.methods.method import Fields, Key, LossResult, Method, Outputs, State
from fairjax.settings import bounded, from_config


@dataclasses.dataclass(frozen=True, kw_only=True)
class GroupMarginSettings(MarginSettings):
    """The margin's coefficients, in LabellessFace's range: one for group 0, and one for every other group."""

    reference_coefficient: float = bounded(at_least=0, at_most=2)
    affected_coefficient: float = bounded(at_least=0, at_most=2)


def build(config: ConfigDict, num_classes: int) -> Method:
    settings = from_config(GroupMarginSettings, config, "method")

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        is_reference = batch["group"][:, 0] == 0
        coefficients = jnp.where(is_reference, settings.reference_coefficient, settings.affected_coefficient)
        margins = coefficients * settings.margin
        losses = arcface_loss(outputs.examples["cosines"], batch["label"], scale=settings.scale, margin=margins)
        return losses.mean(), state, {}

    return dataclasses.replace(margin_method(config, num_classes, loss), fields=("label", "group"))
