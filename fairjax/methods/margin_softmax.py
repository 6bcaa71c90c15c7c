"""What all face methods share: a backbone, a centre for each identity, and a softmax over their cosines."""

import dataclasses
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from fairjax.losses import class_cosines, margin_cross_entropy, true_class
from fairjax.losses.class_sampling import sample_classes
from fairjax.methods.method import Fields, Key, Loss, LossResult, Method, Outputs, Peers, State
from fairjax.models.nets.backbones import build_backbone
from fairjax.models.nets.layers import Backbone
from fairjax.settings import bounded, from_config


@dataclasses.dataclass(frozen=True, kw_only=True)
class MarginSettings:
    scale: float = bounded(above=0)
    margin: float = bounded(at_least=0, at_most=1.5)  # LabellessFace may double it, and 2m must stay below π.
    sample_rate: float = bounded(1.0, above=0, at_most=1)


class CentreModel(nn.Module):
    """A backbone and the class centres. It outputs `examples["embeddings"]` and `shared["centres"]`."""

    backbone: Backbone
    num_classes: int
    centre_init: Callable[..., jax.Array] = nn.initializers.normal(0.01)

    def setup(self) -> None:
        self.centres = self.param("centres", self.centre_init, (self.num_classes, self.backbone.embedding_size))

    def __call__(self, views: jax.Array, *, train: bool, peers: Peers) -> Outputs:
        return Outputs({"embeddings": self.backbone(views[:, 0], train=train)}, {"centres": self.centres})

    def embed(self, images: jax.Array) -> jax.Array:
        return self.backbone(images, train=False)


def margin_method(config: ConfigDict, num_classes: int, loss: Loss, **parts: Any) -> Method:
    """Returns a face method on a `CentreModel`. It logs the accuracy, validates, and can sample and shard its classes.

    `loss` finds each example's cosines with the centres in `outputs.examples["cosines"]`. With `method.sample_rate`
    below 1, those cosines, `outputs.shared["centres"]` and `batch["label"]` refer to this step's sample of classes.
    `outputs.shared["all_centres"]` and `batch["identity"]` always refer to all of them.

    `parts` are further fields of `Method`, or replace the usual ones.
    """
    settings = from_config(MarginSettings, config, "method")

    def loss_on_sample(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        centres, labels = outputs.shared["centres"], batch["label"]
        if settings.sample_rate < 1:
            shards = (config.train.devices or jax.device_count()) if config.train.shard_classes else 1
            centres, labels = sample_classes(key, centres, labels, rate=settings.sample_rate, shards=shards)
        cosines = class_cosines(outputs.examples["embeddings"], centres)
        shared = outputs.shared | {"centres": centres, "all_centres": outputs.shared["centres"]}
        sample = Outputs(outputs.examples | {"cosines": cosines}, shared)
        value, state, logs = loss(sample, {**batch, "label": labels, "identity": batch["label"]}, state, key)
        return value, state, {"accuracy": jnp.mean(jnp.argmax(cosines, axis=1) == labels), **logs}

    def validate(outputs: Outputs, batch: Fields, state: State) -> dict[str, jax.Array]:
        # Without the margin, so that epochs and methods can be compared while the margins change.
        cosines, labels = class_cosines(outputs.examples["embeddings"], outputs.shared["centres"]), batch["label"]
        losses = margin_cross_entropy(cosines, labels, true_class(cosines, labels), scale=settings.scale)
        return {"loss": losses, "accuracy": (jnp.argmax(cosines, axis=1) == labels).astype(jnp.float32)}

    model = CentreModel(build_backbone(config.model), num_classes)
    usual: dict[str, Any] = {"model": model, "validate": validate, "per_class": ("centres",)}
    return Method(num_views=1, fields=("label",), loss=loss_on_sample, **(usual | parts))
