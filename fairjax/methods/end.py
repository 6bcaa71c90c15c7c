"""EnD, supervised as published: cross-entropy on one view, with two regularisers on the encoder's features."""

import dataclasses

import jax.numpy as jnp
from ml_collections import ConfigDict

from fairjax.losses.end import end_regularizers
from fairjax.losses.uow import same_group
from fairjax.methods.method import Fields, Key, LossResult, Method, Outputs, State
from fairjax.methods.supervised import classifier_method, cross_entropies
from fairjax.methods.two_view import check_labelled, singleton_logs
from fairjax.settings import bounded, from_config


@dataclasses.dataclass(frozen=True)
class EnDSettings:
    disentangling: float = bounded(at_least=0)
    entangling: float = bounded(at_least=0)


def build(config: ConfigDict, num_classes: int) -> Method:
    settings = from_config(EnDSettings, config, "method")
    check_labelled("EnD", num_classes)

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        features, cross_entropy = outputs.examples["features"][:, 0], jnp.mean(cross_entropies(outputs, batch))
        disentangling, entangling = end_regularizers(features, batch["label"], batch["group"])
        logs = {"cross_entropy": cross_entropy, "disentangling": disentangling, "entangling": entangling}
        logs |= singleton_logs(same_group(batch["group"]))
        return cross_entropy + settings.disentangling * disentangling + settings.entangling * entangling, state, logs

    return classifier_method(config, num_classes, loss, fields=("label", "group"))
