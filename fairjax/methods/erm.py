"""Empirical risk minimisation: the mean cross-entropy, with no regard for the groups."""

import jax.numpy as jnp
from ml_collections import ConfigDict

from fairjax.methods.method import Fields, Key, LossResult, Method, Outputs, State
from fairjax.methods.supervised import classifier_method, cross_entropies
from fairjax.methods.two_view import check_labelled


def build(config: ConfigDict, num_classes: int) -> Method:
    check_labelled("ERM", num_classes)

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        return jnp.mean(cross_entropies(outputs, batch)), state, {}

    return classifier_method(config, num_classes, loss, fields=("label",))
