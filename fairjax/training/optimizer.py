"""The optimiser and its schedule."""

from collections.abc import Sequence
from typing import Any

import jax
import optax

from fairjax.training.settings import OptimizerSettings


def build_schedule(settings: OptimizerSettings, total_steps: int) -> optax.Schedule:
    """Returns the rate by step: an optional linear warm-up, then a decay that ends on the run's last step."""
    peak, warmup = settings.learning_rate, settings.warmup_steps
    final, steps = min(settings.final_learning_rate, peak), max(total_steps - warmup - 1, 1)
    decay = {
        "constant": optax.constant_schedule(peak),
        "linear": optax.linear_schedule(peak, final, steps),
        "cosine": optax.cosine_decay_schedule(peak, steps, final / peak),
    }[settings.schedule]
    if not warmup:
        return decay
    return optax.join_schedules([optax.linear_schedule(peak / warmup, peak, warmup), decay], [warmup])


def _under(paths: Sequence[tuple[str, ...]], params: Any) -> Any:
    """Returns, for each parameter, whether it lies under one of these paths of the backbone."""

    def is_under(keys: Any, _: Any) -> bool:
        names = tuple(key.key for key in keys)
        return any(names[: len(path) + 1] == ("backbone", *path) for path in paths)

    return jax.tree.map_with_path(is_under, params)


def build_optimizer(
    settings: OptimizerSettings, schedule: optax.Schedule, frozen: Sequence[tuple[str, ...]] = ()
) -> optax.GradientTransformation:
    """Returns SGD or AdamW. Weight decay covers all that is trained, as in PyTorch; SGD's passes through the momentum.

    The backbone's parameters under the `frozen` paths get no update and no state.
    """
    steps = [optax.clip_by_global_norm(settings.clip_norm) if settings.clip_norm else optax.identity()]
    if settings.name == "adamw":
        steps += [optax.adamw(schedule, b1=settings.momentum, weight_decay=settings.weight_decay)]
    else:
        steps += [optax.add_decayed_weights(settings.weight_decay), optax.sgd(schedule, settings.momentum)]
    if settings.backbone_learning_rate:  # Both optimisers' updates are proportional to the rate.
        scale = optax.scale(settings.backbone_learning_rate / settings.learning_rate)
        steps += [optax.masked(scale, lambda params: _under([("trunk",), ("neck",)], params))]
    if not frozen:
        return optax.chain(*steps)

    def labels(params: Any) -> Any:
        return jax.tree.map(lambda is_frozen: "frozen" if is_frozen else "trained", _under(frozen, params))

    return optax.partition({"trained": optax.chain(*steps), "frozen": optax.set_to_zero()}, labels)
