"""Everything that a run must remember to go on exactly where it stopped."""

import dataclasses
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import optax

from fairjax.methods.method import Method
from fairjax.training.speed import Speed


class TrainState(flax.struct.PyTreeNode):
    """The arrays of a run.

    Attributes:
        method: the method's own part, such as the margin of each class.
        best: the variables of the best epoch so far. Empty without early stopping.
    """

    step: jax.Array
    params: Any
    batch_stats: Any
    optimizer: optax.OptState
    method: Any
    best: dict[str, Any]

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, "batch_stats": self.batch_stats}


@dataclasses.dataclass
class Progress:
    """What the host keeps beside the arrays.

    Attributes:
        best_score: the best value so far of the metric that early stopping watches.
        stale_epochs: how many epochs have ended since that one.
        log_bytes: the length of the metrics log. A resumed run cuts off what was written later.
        open_epoch: the log line of an epoch's last step, until that epoch's validation and refresh are done too.
        unreadable: the cause, by name, of each training image that could not be read.
    """

    best_score: float | None = None
    stale_epochs: int = 0
    log_bytes: int = 0
    open_epoch: dict[str, Any] | None = None
    unreadable: dict[str, str] = dataclasses.field(default_factory=dict)
    speed: Speed = dataclasses.field(default_factory=Speed)


def initial_state(
    key: jax.Array,
    *,
    method: Method,
    optimizer: optax.GradientTransformation,
    image_shape: tuple[int, ...],
    keep_best: bool,
) -> TrainState:
    _, variables = method.initialize(key, image_shape)
    params, batch_stats = variables["params"], variables.get("batch_stats", {})
    best = {"params": params, "batch_stats": batch_stats} if keep_best else {}
    return TrainState(jnp.zeros((), jnp.int32), params, batch_stats, optimizer.init(params), method.init_state(), best)
