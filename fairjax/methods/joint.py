"""A margin loss plus UOWReg's conditional term on the embeddings: L = margin + λ · ((1 - α) · R_cond + α · R_glob)."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from fairjax.debias.discovery import Sample
from fairjax.debias.vectors import means_by
from fairjax.errors import InputError, check_range
from fairjax.losses import unit
from fairjax.losses.discrepancies import Discrepancy, SphereKL, SphereMMD
from fairjax.losses.impostors import impostor_discrepancy
from fairjax.methods import arcface, labellessface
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
    balanced: bool
    plain_share: float = bounded(at_least=0, below=1)
    gamma: float = bounded(at_least=0)


def diagnose(epochs: Sequence[Logs]) -> list[str]:
    """Warns of a search that found no groups, and of a divergence that leaves the loss finite, as on a sphere."""
    if epochs[-1].get("groups/count") == 0:
        return [
            "joint found no groups among the training people, so its conditional term does nothing. Name a table of "
            "groups with data.train_groups_path and set method.groups=given, or raise method.plain_share."
        ]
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
        conditional = impostor_discrepancy(embeddings, identities, groups, discrepancy, balanced=settings.balanced)
        overall = impostor_discrepancy(embeddings, identities, jnp.zeros_like(groups), discrepancy)
        regularizer = (1 - settings.alpha) * conditional + settings.alpha * overall
        logs |= {"margin_loss": value, "conditional": conditional, "global": overall}
        return value + settings.weight * regularizer, state, logs

    def both_diagnoses(epochs: Sequence[Logs]) -> list[str]:
        return diagnose(epochs) + (margin.diagnose(epochs) if margin.diagnose else [])

    return dataclasses.replace(margin, fields=("label", "group"), loss=loss, diagnose=both_diagnoses)


def _typical_halves(people: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Keeps the half of each group that lies furthest along the group's mean, and puts the others in the group -1.

    Clustering gives everyone a group, so a small minority shares its cluster with people who are merely nearest to
    it. They would take most of the term's force, and spreading them costs true matches.
    """
    centred, kept = people - people.mean(axis=0), np.full_like(groups, -1)
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        reach = centred[members] @ centred[members].mean(axis=0)
        kept[members[reach >= np.median(reach)]] = group
    return kept


def find_groups(embeddings: np.ndarray, labels: np.ndarray, num_classes: int, rng: np.random.Generator) -> np.ndarray:
    """Returns each identity's group, or -1 for none, given unit embeddings and their identities."""
    groups = np.full(num_classes, -1, np.int32)
    sample = Sample(embeddings, labels, rng)
    found = sample.find_groups(rng)
    if found is not None:
        model, _ = sample.learn(found)
        nearest = means_by(labels, model.logits(embeddings)).argmax(axis=1)
        groups[np.unique(labels)] = _typical_halves(means_by(labels, embeddings), nearest)
    return groups


def _unit_embeddings(outputs: Outputs, batch: Fields, state: State) -> dict[str, jax.Array]:
    return {"label": batch["label"], "embedding": unit(outputs.examples["embeddings"])}


def _over_found_groups(given: Method, num_classes: int, plain_epochs: int) -> Method:
    """Finds each identity's group after `plain_epochs`, and keeps it: from then on the term hides the groups."""

    def init_state() -> State:
        return {**given.init_state(), "groups": jnp.full(num_classes, -1, jnp.int32), "epochs": jnp.int32(0)}

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        return given.loss(outputs, {**batch, "group": state["groups"][batch["label"], None]}, state, key)

    def refresh(state: State, scan: Scan, key: Key) -> tuple[State, Logs]:
        groups, epochs = np.asarray(state["groups"]), int(state["epochs"]) + 1
        state, logs = given.refresh(state, scan, key) if given.refresh else (state, {})
        if epochs == plain_epochs:
            measured = scan("train", _unit_embeddings)
            rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
            groups = find_groups(measured["embedding"], measured["label"], num_classes, rng)
        if epochs >= plain_epochs:
            logs["groups/count"] = len(np.unique(groups[groups >= 0]))
        return {**state, "groups": groups, "epochs": np.int32(epochs)}, logs

    return dataclasses.replace(
        given,
        fields=("label",),
        loss=loss,
        init_state=init_state,
        refresh=refresh,
        splits=(*given.splits, "train"),
        per_class=(*given.per_class, "groups"),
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
    check_range("train.epochs (joint finds its groups between two)", config.train.epochs, at_least=2)
    if config.train.patience:
        raise InputError(
            "Early stopping could keep the weights from before joint has found its groups, which are no fairer than "
            "the margin loss alone. Set train.patience=0."
        )
    plain_epochs = max(1, int(settings.plain_share * config.train.epochs))
    return _over_found_groups(given, num_classes, plain_epochs)
