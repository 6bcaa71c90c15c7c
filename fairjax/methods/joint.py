"""A margin loss plus UOWReg's conditional term on the embeddings: L = margin + λ · ((1 - α) · R_cond + α · R_glob)."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict
from sklearn.metrics import adjusted_rand_score

from fairjax.errors import InputError, check_range
from fairjax.losses.discrepancies import Discrepancy, SphereKL, SphereMMD
from fairjax.losses.impostors import impostor_discrepancy
from fairjax.methods import arcface, labellessface
from fairjax.methods.found_groups import SketchingModel, find_groups, sketch_size
from fairjax.methods.method import Fields, Key, Logs, LossResult, Method, Outputs, Scan, Splits, State
from fairjax.settings import bounded, from_config, one_of

WATCHED_EPOCHS = 3
_DISCREPANCIES = {"sphere_kl": SphereKL, "sphere_mmd": SphereMMD}


@dataclasses.dataclass(frozen=True, kw_only=True)
class JointSettings:
    weight: float = bounded(above=0)
    alpha: float = bounded(at_least=0, at_most=1)
    discrepancy: str = one_of(*_DISCREPANCIES)
    sharpness: float = bounded(at_least=1, at_most=30)
    groups: str = one_of("found", "given")
    clusters: int = bounded(at_least=2, at_most=256)
    gamma: float = bounded(at_least=0)


def diagnose(epochs: Sequence[Logs]) -> list[str]:
    """Warns of a divergence that leaves the loss finite, as one on the unit sphere does."""
    recent = epochs[1:][-WATCHED_EPOCHS:]
    if len(recent) == WATCHED_EPOCHS and all(epoch["margin_loss"] >= epochs[0]["margin_loss"] for epoch in recent):
        return [
            f"joint has diverged or stalled: for {WATCHED_EPOCHS} epochs margin_loss has been no lower than after the "
            "first, so identities are not being learnt. Lower method.weight. If the variant arcface does not learn "
            "either, lower optimizer.learning_rate."
        ]
    return []


def _discrepancy(settings: JointSettings, size: int) -> Discrepancy:
    """At this t, the slope of the kernel's logarithm at a cosine of 0 is near `sharpness` for any large `size`."""
    check_range("model.embedding_size (joint's kernel needs a sphere)", size, at_least=3)
    t = math.log1p((size - 2) / settings.sharpness) / (size - 1)
    return _DISCREPANCIES[settings.discrepancy](size, t)


def _over_given_groups(margin: Method, settings: JointSettings, discrepancy: Discrepancy) -> Method:
    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        value, state, logs = margin.loss(outputs, batch, state, key)
        embeddings, identities, groups = outputs.examples["embeddings"], batch["label"], batch["group"][:, 0]
        conditional = impostor_discrepancy(embeddings, identities, groups, discrepancy)
        overall = impostor_discrepancy(embeddings, identities, jnp.zeros_like(groups), discrepancy)
        regularizer = (1 - settings.alpha) * conditional + settings.alpha * overall
        logs |= {"margin_loss": value, "conditional": conditional, "global": overall}
        return value + settings.weight * regularizer, state, logs

    def both_diagnoses(epochs: Sequence[Logs]) -> list[str]:
        return diagnose(epochs) + (margin.diagnose(epochs) if margin.diagnose else [])

    return dataclasses.replace(margin, fields=("label", "group"), loss=loss, diagnose=both_diagnoses)


def _over_found_groups(given: Method, clusters: int) -> Method:
    """Adds to the state each identity's group, and this epoch's sum of its sketches. The first epoch has no groups."""
    model = SketchingModel(given.model.backbone, given.model.num_classes)
    shape = model.num_classes, sketch_size(model.backbone.embedding_size)

    def init_state() -> State:
        return {**given.init_state(), "groups": jnp.full(shape[0], -1, jnp.int32), "sketch_sums": jnp.zeros(shape)}

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        groups = state["groups"][batch["label"], None]
        sums = state["sketch_sums"].at[batch["label"]].add(outputs.examples["sketches"])
        return given.loss(outputs, {**batch, "group": groups}, {**state, "sketch_sums": sums}, key)

    def refresh(state: State, scan: Scan, key: Key) -> tuple[State, Logs]:
        before, sums = jax.device_get((state["groups"], state["sketch_sums"]))
        groups = find_groups(sums, clusters, np.random.default_rng(np.asarray(jax.random.key_data(key))))
        compared = (before >= 0) & (groups >= 0)
        logs = {
            "groups/smallest_share": np.bincount(groups[groups >= 0], minlength=clusters).min() / len(groups),
            "groups/stability": adjusted_rand_score(before[compared], groups[compared]) if compared.any() else 0.0,
        }
        state, margin_logs = given.refresh(state, scan, key) if given.refresh else (state, {})
        return {**state, "groups": groups, "sketch_sums": np.zeros_like(sums)}, logs | margin_logs

    per_class = (*given.per_class, "groups", "sketch_sums")
    return dataclasses.replace(
        given, model=model, fields=("label",), loss=loss, init_state=init_state, refresh=refresh, per_class=per_class
    )


def build(config: ConfigDict, num_classes: int, splits: Splits) -> Method:
    settings = from_config(JointSettings, config, "method")
    margin = (labellessface if settings.gamma else arcface).build(config, num_classes)
    given = _over_given_groups(margin, settings, _discrepancy(settings, margin.model.backbone.embedding_size))
    if settings.groups == "given":
        if "train" in splits and "group" not in splits["train"].fields:
            raise InputError(
                "method.groups is given, but the training images have no groups. Name a table of them with "
                "data.train_groups_path, or set method.groups=found."
            )
        return given
    if config.data.get("train_groups_path"):
        raise InputError("data.train_groups_path would go unused, as method.groups is found. Set method.groups=given.")
    check_range("train.epochs (joint finds its first groups after one)", config.train.epochs, at_least=2)
    return _over_found_groups(given, settings.clusters)
