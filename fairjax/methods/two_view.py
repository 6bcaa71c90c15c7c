"""What UOWReg and its baselines share: an encoder with a projector, and the signs of a run going wrong."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from fairjax.errors import InputError, check_range
from fairjax.losses.arrays import float32, inner_products, unit
from fairjax.methods.method import Fields, Key, Logs, Loss, LossResult, Method, Outputs, Peers, State
from fairjax.models.nets.backbones import build_backbone
from fairjax.models.nets.layers import Backbone
from fairjax.models.nets.projector import Projector
from fairjax.settings import from_config

MIN_SPREAD = 0.02
MIN_RANK = 1.5


@dataclasses.dataclass(frozen=True)
class ProjectorSettings:
    projector: tuple[int, ...]

    def __post_init__(self) -> None:
        for width in self.projector:
            check_range("Each width in method.projector", width, at_least=3, at_most=65536)


class ProjectedModel(nn.Module):
    """An encoder and a `Projector` of `widths`.

    Its `examples` are the encoder's `features` and the projector's `projections`, each [batch, views, size].

    Attributes:
        torch_init: the projector's first weights are drawn as PyTorch draws them.
        torch_forward: the pass of the PyTorch code of UOWReg's authors. Each view goes through by itself, so that
            BatchNorm never pools the views, and GELU is exact.
    """

    backbone: Backbone
    widths: tuple[int, ...]
    torch_init: bool = False
    torch_forward: bool = False

    @nn.compact
    def __call__(self, views: jax.Array, *, train: bool, peers: Peers) -> Outputs:
        projector = Projector(self.widths, torch_init=self.torch_init, exact_gelu=self.torch_forward)
        nn.share_scope(self, projector)  # Stored runs have its layers beside the backbone.

        def forward(views: jax.Array) -> dict[str, jax.Array]:
            features = self.backbone(views.reshape(-1, *views.shape[2:]), train=train)
            arrays = {"features": features, "projections": projector(features, train=train)}
            return {name: array.reshape(*views.shape[:2], -1) for name, array in arrays.items()}

        passes = [forward(part) for part in jnp.split(views, views.shape[1] if self.torch_forward else 1, axis=1)]
        return Outputs(jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=1), *passes), {})

    def embed(self, images: jax.Array) -> jax.Array:
        return self.backbone(images, train=False)


def projected_model(config: ConfigDict, kind: type[ProjectedModel] = ProjectedModel) -> ProjectedModel:
    """Returns the config's encoder under its `method.projector`."""
    widths = tuple(from_config(ProjectorSettings, config, "method").projector)
    options = {name: config.model.get(name, False) for name in ("torch_init", "torch_forward")}
    return kind(build_backbone(config.model), widths, **options)


def check_labelled(name: str, num_classes: int) -> None:
    if num_classes < 2:
        raise InputError(
            f"{name} is supervised, and this data does not give every training image a target. "
            "Give each one, or choose a self-supervised method."
        )


def collapse_logs(z: jax.Array, *, spherical: bool) -> Logs:
    """Returns the variance of one view relative to the target's, and over how many directions it is spread."""
    z = unit(z) if spherical else float32(z) / np.sqrt(z.shape[1])
    centred = z - jnp.mean(z, axis=0)
    covariance = inner_products(centred.T) / len(z)
    spread = jnp.trace(covariance)
    return {"spread": spread, "effective_rank": spread**2 / jnp.maximum(jnp.sum(covariance**2), 1e-30)}


def singleton_logs(together: jax.Array) -> Logs:
    """Returns the share of the batch that is alone in its group."""
    return {"singletons": jnp.mean(jnp.sum(together, axis=-1) == 1)}


def with_warning(method: Method, warning: str, applies: Callable[[Sequence[Logs]], bool]) -> Method:
    """Returns the method with one more warning, given where it `applies` to the epochs' logs."""

    def diagnose(epochs: Sequence[Logs]) -> list[str]:
        warnings = method.diagnose(epochs) if method.diagnose else []
        return [*warnings, warning] if applies(epochs) else warnings

    return dataclasses.replace(method, diagnose=diagnose)


def two_view_method(
    config: ConfigDict, loss: Loss, *, fields: tuple[str, ...] = (), spherical: bool = True, **parts: Any
) -> Method:
    """Returns a method that trains a `ProjectedModel` on two views of each image, and warns if it collapses.

    `fields` are the batch fields that `loss` reads. `spherical` says whether it scales the projections to unit length.
    `parts` are further fields of `Method`, or replace the usual ones.
    """

    def logged_loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        value, state, logs = loss(outputs, batch, state, key)
        return value, state, collapse_logs(outputs.examples["projections"][:, 0], spherical=spherical) | logs

    def diagnose(epochs: Sequence[Logs]) -> list[str]:
        warnings = []
        if np.mean([epoch.get("singletons", 0) for epoch in epochs]) > 0.5:
            warnings.append(
                "Most examples are alone in their bias group within a batch, so the method cannot remove the bias "
                "from them. Raise train.batch_size, or use fewer or coarser bias attributes."
            )
        # A low rank is no fault with labels, as two classes need one direction, nor in a tiny batch.
        lowest_rank = MIN_RANK if "label" not in fields and config.train.batch_size >= 16 else 0
        if epochs[-1]["spread"] < MIN_SPREAD or epochs[-1]["effective_rank"] < lowest_rank:
            warnings.append(
                "The representation has collapsed: a batch lies at one point or along one line (see spread and "
                "effective_rank in metrics.jsonl). Strengthen the regulariser, or lower optimizer.learning_rate."
            )
        return warnings

    if "model" not in parts:
        parts["model"] = projected_model(config)
    usual: dict[str, Any] = {"num_views": 2, "diagnose": diagnose}
    return Method(fields=fields, loss=logged_loss, **(usual | parts))
