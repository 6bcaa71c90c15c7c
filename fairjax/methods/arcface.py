"""ArcFace (Deng et al., 2019): one angular margin for every identity."""

from typing import Any

import jax
from ml_collections import ConfigDict

from fairjax.losses.margins import arcface_loss
from fairjax.methods.margin_softmax import cosines_of, is_correct, margin_method
from fairjax.methods.method import Fields, Logs, Method, Outputs


def build(config: ConfigDict, num_classes: int) -> Method:
    scale, margin = config.method.scale, config.method.margin

    def loss(outputs: Outputs, batch: Fields, state: Any, key: jax.Array) -> tuple[jax.Array, Any, Logs]:
        cosines, labels = cosines_of(outputs), batch["label"]
        losses = arcface_loss(cosines, labels, scale=scale, margin=margin)
        return losses.mean(), state, {"accuracy": is_correct(cosines, labels).mean()}

    return margin_method(config, num_classes, loss)
