"""The train step, written once for the global batch and compiled with `jit` or `pmap`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh

from fairjax.methods.method import Fields, Logs, Method, Outputs, Peers
from fairjax.models.cpu_convolution import step_options
from fairjax.training.devices import AXIS, by_rows, replicated
from fairjax.training.state import TrainState

View = Callable[[jax.Array, jax.Array], jax.Array]
"""Maps a key and one uint8 image to one input of the model."""
TrainStep = Callable[[TrainState, Mapping[str, np.ndarray]], tuple[TrainState, Logs]]


def visible_fields(method: Method, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns the part of a batch that the method may read."""
    return {name: arrays[name] for name in ("index", *method.fields)}


def _step(
    state: TrainState,
    images: jax.Array,
    fields: Fields,
    key: jax.Array,
    *,
    method: Method,
    optimizer: optax.GradientTransformation,
    view: View,
    peers: Peers,
) -> tuple[TrainState, Logs]:
    view_key, dropout_key, batch_key, loss_key = jax.random.split(jax.random.fold_in(key, state.step), 4)
    batch = jax.tree.map(peers.gather, fields)
    # One key for each view of the global batch, so augmentation is the same on any number of devices.
    view_keys = peers.share(jax.random.split(view_key, (len(batch["index"]), method.num_views)))
    views = jax.vmap(jax.vmap(view, in_axes=(0, None)))(view_keys, images)
    if peers.axis:
        dropout_key = jax.random.fold_in(dropout_key, jax.lax.axis_index(peers.axis))

    def objective(params: Any) -> tuple[jax.Array, tuple[Any, Any, Logs]]:
        outputs, updated = method.model.apply(
            {**state.variables, "params": params},
            views,
            train=True,
            peers=peers,
            rngs={"dropout": dropout_key, "batch": batch_key},
            mutable=["batch_stats"],
        )
        outputs = Outputs(jax.tree.map(peers.gather, outputs.examples), outputs.shared)
        loss, method_state, logs = method.loss(outputs, batch, state.method, loss_key)
        return loss, (updated.get("batch_stats", {}), method_state, {"loss": loss, **logs})

    gradients, (batch_stats, method_state, logs) = jax.grad(objective, has_aux=True)(state.params)
    if peers.axis:
        # Every device holds the whole loss, and the gather's transpose sums those copies, so the mean is exact.
        gradients, batch_stats = jax.lax.pmean((gradients, batch_stats), peers.axis)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    params = optax.apply_updates(state.params, updates)
    return TrainState(state.step + 1, params, batch_stats, optimizer_state, method_state, state.best), logs


def compile_step(
    method: Method, optimizer: optax.GradientTransformation, view: View, *, mesh: Mesh, parallel: str, seed: int
) -> TrainStep:
    """Returns the step for host batches. It consumes the state that it is given.

    The state is the same under `jit` and `pmap`: one copy, replicated over the mesh.
    """
    step = functools.partial(_step, method=method, optimizer=optimizer, view=view)
    leading: tuple[int, ...]
    compiled: Callable[..., tuple[TrainState, Logs]]
    if parallel == "pmap":
        leading = (mesh.size, -1)
        compiled = jax.pmap(
            functools.partial(step, peers=Peers(AXIS)),
            AXIS,
            in_axes=(None, 0, 0, None),
            out_axes=None,
            donate_argnums=0,
            devices=list(mesh.devices.flat),
        )
    else:
        leading = (-1,)
        compiled = jax.jit(
            functools.partial(step, peers=Peers()),
            out_shardings=replicated(mesh),
            donate_argnums=0,
            compiler_options=step_options(),
        )
    # An argument rather than a constant, so that all seeds share one compiled program.
    key = jax.device_put(jax.random.fold_in(jax.random.key(seed), 1), replicated(mesh))

    def run(state: TrainState, arrays: Mapping[str, np.ndarray]) -> tuple[TrainState, Logs]:
        batch = jax.tree.map(
            lambda x: x.reshape(*leading, *x.shape[1:]), (arrays["image"], visible_fields(method, arrays))
        )
        return compiled(state, *jax.device_put(batch, by_rows(mesh)), key)

    return run


@jax.jit
def all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
