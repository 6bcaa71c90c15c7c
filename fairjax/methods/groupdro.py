"""GroupDRO (Sagawa et al., ICLR 2020): the classifier minimises its loss on the worst cell of class and group.

Each step sets q_c ← q_c · exp(η L_c), renormalises q, and descends Σ_c q_c L_c, where L_c is the cell's mean loss.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from fairjax.methods.method import Fields, Key, LossResult, Method, Outputs, Splits, State
from fairjax.methods.supervised import cell_rows, classifier_method, cross_entropies, membership, split_fields
from fairjax.methods.two_view import check_labelled
from fairjax.settings import bounded, from_config


@dataclasses.dataclass(frozen=True)
class GroupDROSettings:
    step_size: float = bounded(at_least=0)


def build(config: ConfigDict, num_classes: int, splits: Splits) -> Method:
    settings = from_config(GroupDROSettings, config, "method")
    check_labelled("GroupDRO", num_classes)
    cells, sizes = np.unique(cell_rows(split_fields(splits, "train")), axis=0, return_counts=True)
    # The authors sample all cells equally often. Our batches are shuffled, so a rare cell is often absent, and its
    # loss is then 0. Dividing by the chance that a batch has the cell keeps L_c unbiased.
    presence = 1 - (1 - sizes / sizes.sum()) ** config.train.batch_size

    def init_state() -> dict[str, jax.Array]:
        return {"log_weights": jnp.full(len(cells), -np.log(len(cells)), jnp.float32)}

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        losses, members = cross_entropies(outputs, batch), membership(cell_rows(batch), cells)
        cell_losses = jnp.sum(members * losses[:, None], axis=0) / jnp.maximum(jnp.sum(members, axis=0), 1) / presence
        log_weights = jax.nn.log_softmax(state["log_weights"] + settings.step_size * jax.lax.stop_gradient(cell_losses))
        weights = jnp.exp(log_weights)
        logs = {"cross_entropy": jnp.mean(losses), "largest_weight": jnp.max(weights)}
        return jnp.sum(weights * cell_losses), {"log_weights": log_weights}, logs

    fields = ("label", "group")
    return classifier_method(config, num_classes, loss, fields=fields, init_state=init_state, splits=("train",))
