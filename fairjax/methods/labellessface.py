"""LabellessFace: ArcFace whose margin for each identity follows how favoured that identity is."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from fairjax.errors import check_choice, check_range
from fairjax.losses.favoritism import favoritism, margin_coefficients
from fairjax.losses.margins import arcface_loss, fair_margin_loss
from fairjax.methods.margin_softmax import cosines_of, is_correct, margin_method, sample_rate, sampled
from fairjax.methods.method import Fields, Logs, Method, Outputs, Scan

State = dict[str, jax.Array]
"""One entry a class: the margin `coefficients`, and this epoch's `confidence_sums` and `counts`."""

INERT_DEVIATION = 0.05
SATURATED_SHARE = 0.5
EXTREME_DISTANCE = 0.8
# Confidences all start near 0, so the margins of a healthy run are flat for some epochs too.
WATCHED_EPOCHS = 5


def _add_confidences(state: State, labels: jax.Array, confidence: jax.Array) -> State:
    sums = state["confidence_sums"].at[labels].add(jax.lax.stop_gradient(confidence))
    return {**state, "confidence_sums": sums, "counts": state["counts"].at[labels].add(1)}


def _describe(coefficients: np.ndarray) -> Logs:
    counts, edges = np.histogram(coefficients, bins=np.linspace(0, 2, 21))
    return {
        "margin/mean": coefficients.mean(),
        "margin/std": coefficients.std(),
        "margin/extreme_share": np.mean(np.abs(coefficients - 1) > EXTREME_DISTANCE),
        "margin/histogram": {"edges": edges.round(1), "counts": counts},
    }


def diagnose(epochs: Sequence[Logs], watched: int = WATCHED_EPOCHS) -> list[str]:
    """Warns of the two ways in which the method fails without any sign in the loss."""
    recent = epochs[-watched:]
    if len(recent) == watched and all(epoch["margin/std"] < INERT_DEVIATION for epoch in recent):
        return [
            f"LabellessFace is inert: for {watched} epochs its margin coefficients have had a deviation under "
            f"{INERT_DEVIATION}, so it trains like plain ArcFace. If confidence/mean is near 0, train longer or set "
            "method.confidence_with_margin=false. If it is near 1, set method.confidence=validation. Or raise "
            "method.gamma."
        ]
    if recent[-1]["margin/extreme_share"] > SATURATED_SHARE:
        return [
            f"LabellessFace is saturated: most margin coefficients are within {1 - EXTREME_DISTANCE:.1f} of 0 or 2, so "
            "identities get no margin or twice the margin. Lower method.gamma, or set "
            "method.confidence_with_margin=false so that a margin does not feed its own growth."
        ]
    return []


def build(config: ConfigDict, num_classes: int) -> Method:
    settings = config.method
    check_range("method.gamma", settings.gamma, at_least=0)
    check_range("method.harmony", settings.harmony, at_least=0, at_most=1)
    check_choice("method.confidence", settings.confidence, ("validation", "train", "running"))
    running = settings.confidence == "running"
    measured_margin = settings.margin if settings.confidence_with_margin else 0.0

    def init_state() -> State:
        zeros = jnp.zeros(num_classes)
        return {"coefficients": zeros + 1, "confidence_sums": zeros, "counts": zeros.astype(jnp.int32)}

    def measure(outputs: Outputs, batch: Fields, state: State) -> dict[str, jax.Array]:
        cosines, labels = cosines_of(outputs), batch["label"]
        losses = fair_margin_loss(cosines, labels, state["coefficients"], scale=settings.scale, margin=measured_margin)
        return {"label": labels, "confidence": jnp.exp(-losses)}

    def loss(outputs: Outputs, batch: Fields, state: State, key: jax.Array) -> tuple[jax.Array, State, Logs]:
        sample, positions = sampled(config, outputs, batch["label"], key)
        cosines, margins = cosines_of(sample), state["coefficients"][batch["label"]] * settings.margin
        losses = arcface_loss(cosines, positions, scale=settings.scale, margin=margins)
        if running:
            # A sample leaves out most rivals and would inflate the confidences, so they always face all classes.
            alike = settings.confidence_with_margin and sample_rate(config) == 1
            confidence = jnp.exp(-losses) if alike else measure(outputs, batch, state)["confidence"]
            state = _add_confidences(state, batch["label"], confidence)
        return losses.mean(), state, {"accuracy": is_correct(cosines, positions).mean()}

    @jax.jit
    def next_margins(state: State) -> tuple[State, jax.Array]:
        seen = state["counts"] > 0
        confidence = state["confidence_sums"] / jnp.maximum(state["counts"], 1)
        fresh = margin_coefficients(favoritism(confidence, seen), gamma=settings.gamma, harmony=settings.harmony)
        coefficients = jnp.where(seen, fresh, state["coefficients"])
        return {**init_state(), "coefficients": coefficients}, jnp.mean(confidence, where=seen)

    def refresh(state: State, scan: Scan, key: jax.Array) -> tuple[State, Logs]:
        if not running:
            measured = scan(settings.confidence, measure)
            state = jax.jit(_add_confidences)(state, measured["label"], measured["confidence"])
        state, confidence = next_margins(state)
        return state, {"confidence/mean": confidence, **_describe(np.asarray(state["coefficients"]))}

    warnings = functools.partial(diagnose, watched=min(WATCHED_EPOCHS, config.train.epochs))
    splits = () if running else (settings.confidence,)
    return margin_method(
        config,
        num_classes,
        loss,
        samples=True,
        init_state=init_state,
        refresh=refresh,
        diagnose=warnings,
        splits=splits,
        per_class=("centres", "coefficients", "confidence_sums", "counts"),
    )
