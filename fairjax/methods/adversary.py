"""A classifier against an adversary that reads the group from its features (Ganin and Lempitsky, ICML 2015).

The adversary descends its own cross-entropy. The encoder gets that gradient times -λ, where λ rises with the share p
of training that is done: λ = weight · (2 / (1 + exp(-10 p)) - 1).
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from fairjax.errors import check_range
from fairjax.losses.arrays import float32
from fairjax.methods.method import Fields, Key, LossResult, Method, Outputs, Peers, Splits, State
from fairjax.methods.supervised import classifier_method, cross_entropies, membership, split_fields
from fairjax.methods.two_view import ProjectedModel, check_labelled, with_warning
from fairjax.models.nets.backbones import build_backbone
from fairjax.settings import bounded, from_config


@dataclasses.dataclass(frozen=True)
class AdversarySettings:
    adversary: tuple[int, ...]
    weight: float = bounded(at_least=0)

    def __post_init__(self) -> None:
        for width in self.adversary:
            check_range("Each width in method.adversary", width, at_least=1, at_most=65536)


class Adversary(nn.Module):
    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.widths[:-1]:
            x = nn.relu(nn.Dense(width, precision="highest")(x))
        return nn.Dense(self.widths[-1], precision="highest")(x)


class AdversarialModel(ProjectedModel):
    """Also hands the loss the adversary's parameters. The loss applies them, since only it knows λ."""

    adversary_widths: tuple[int, ...] = ()

    @nn.compact
    def __call__(self, views: jax.Array, *, train: bool, peers: Peers) -> Outputs:
        examples = super().__call__(views, train=train, peers=peers).examples
        adversary = Adversary(self.adversary_widths, parent=None)
        parameters = self.param("adversary", lambda key: adversary.init(key, examples["features"])["params"])
        return Outputs(examples, {"adversary": parameters})


def reverse_gradient(x: jax.Array, strength: jax.Array) -> jax.Array:
    """Returns `x`, and multiplies the gradient that flows back through it by -strength."""
    fixed = jax.lax.stop_gradient(x)
    return fixed - strength * (x - fixed)


def build(config: ConfigDict, num_classes: int, splits: Splits) -> Method:
    settings = from_config(AdversarySettings, config, "method")
    check_labelled("The method adversary", num_classes)
    training_groups = split_fields(splits, "train")["group"]
    groups = np.unique(training_groups, axis=0)
    steps_per_epoch = config.data.get("steps_per_epoch") or max(1, len(training_groups) // config.train.batch_size)
    total_steps = config.train.epochs * steps_per_epoch
    widths = (*settings.adversary, len(groups))

    def init_state() -> dict[str, jax.Array]:
        return {"steps": jnp.zeros((), jnp.int32)}

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        strength = settings.weight * (2 * jax.nn.sigmoid(10 * state["steps"] / total_steps) - 1)
        features = reverse_gradient(float32(outputs.examples["features"][:, 0]), strength)
        parameters: Any = outputs.shared["adversary"]
        logits: Any = Adversary(widths).apply({"params": parameters}, features)
        group_loss = jnp.mean(optax.softmax_cross_entropy(logits, membership(batch["group"], groups)))
        cross_entropy = jnp.mean(cross_entropies(outputs, batch))
        logs = {"cross_entropy": cross_entropy, "adversary": group_loss, "reversal": strength}
        return cross_entropy + group_loss, {"steps": state["steps"] + 1}, logs

    model = AdversarialModel(build_backbone(config.model), (num_classes,), adversary_widths=widths)
    method = classifier_method(
        config, num_classes, loss, fields=("label", "group"), model=model, init_state=init_state, splits=("train",)
    )
    warning = (
        "The adversary's loss is over twice that of guessing, so the encoder misleads it rather than hiding the group. "
        "Lower method.weight."
    )
    return with_warning(method, warning, lambda epochs: epochs[-1]["adversary"] > 2 * np.log(len(groups)))
