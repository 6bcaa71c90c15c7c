"""What all face methods share: a backbone, one centre an identity, and a softmax over their cosines."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from fairjax.errors import check_range
from fairjax.losses.class_sampling import sample_classes
from fairjax.losses.margins import class_cosines, margin_cross_entropy, true_class
from fairjax.methods.method import Fields, Logs, Loss, Method, Outputs, Peers
from fairjax.models.backbones import build_backbone
from fairjax.models.layers import Backbone


class CentreModel(nn.Module):
    """A backbone and the class centres. The loss takes the cosines, since methods stop their gradients differently."""

    backbone: Backbone
    num_classes: int
    centre_init: Callable[..., jax.Array] = nn.initializers.normal(0.01)

    def setup(self) -> None:
        self.centres = self.param("centres", self.centre_init, (self.num_classes, self.backbone.embedding_size))

    def __call__(self, views: jax.Array, *, train: bool, peers: Peers) -> Outputs:
        return Outputs({"embeddings": self.backbone(views[:, 0], train=train)}, {"centres": self.centres})

    def embed(self, images: jax.Array) -> jax.Array:
        return self.backbone(images, train=False)


def cosines_of(outputs: Outputs) -> jax.Array:
    return class_cosines(outputs.examples["embeddings"], outputs.shared["centres"])


def is_correct(cosines: jax.Array, labels: jax.Array) -> jax.Array:
    return (jnp.argmax(cosines, axis=1) == labels).astype(jnp.float32)


def sample_rate(config: ConfigDict) -> float:
    rate = config.method.get("sample_rate", 1.0)
    check_range("method.sample_rate", rate, above=0, at_most=1)
    return rate


def sampled(config: ConfigDict, outputs: Outputs, labels: jax.Array, key: jax.Array) -> tuple[Outputs, jax.Array]:
    """Returns the outputs with this step's sample of the centres, and the labels' positions in that sample."""
    if sample_rate(config) == 1:
        return outputs, labels
    shards = (config.train.devices or jax.device_count()) if config.train.shard_classes else 1
    centres, labels = sample_classes(key, outputs.shared["centres"], labels, rate=sample_rate(config), shards=shards)
    return outputs._replace(shared={"centres": centres}), labels


def margin_method(config: ConfigDict, num_classes: int, loss: Loss, *, samples: bool = False, **parts: Any) -> Method:
    """Returns a face method. `parts` are further fields of `Method`, or replace the usual ones.

    The loss is handed only the sampled classes, unless it `samples` them itself.
    """
    scale = config.method.scale
    check_range("method.scale", scale, above=0)
    # Twice the margin, LabellessFace's largest, must stay below π.
    check_range("method.margin", config.method.margin, at_least=0, at_most=1.5)

    def on_sample(outputs: Outputs, batch: Fields, state: Any, key: jax.Array) -> tuple[jax.Array, Any, Logs]:
        outputs, labels = sampled(config, outputs, batch["label"], key)
        return loss(outputs, {**batch, "label": labels}, state, key)

    def validate(outputs: Outputs, batch: Fields, state: Any) -> dict[str, jax.Array]:
        # Without the margin, so that epochs and methods compare even while margins move.
        cosines, labels = cosines_of(outputs), batch["label"]
        losses = margin_cross_entropy(cosines, labels, true_class(cosines, labels), scale=scale)
        return {"loss": losses, "accuracy": is_correct(cosines, labels)}

    model = CentreModel(build_backbone(config.model), num_classes)
    usual: dict[str, Any] = {"model": model, "validate": validate, "per_class": ("centres",)}
    whole = sample_rate(config) == 1 or samples
    return Method(num_views=1, fields=("label",), loss=loss if whole else on_sample, **(usual | parts))
