"""The train step, written once for the global batch and compiled with `jit` or `pmap`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, PartitionSpec

from fairjax.methods.method import Fields, Logs, Method, Outputs, Peers
from fairjax.models.nets.cpu_convolution import step_options
from fairjax.training.devices import AXIS, from_rows, replicated
from fairjax.training.layout import Layout
from fairjax.training.state import TrainState

View = Callable[[jax.Array, jax.Array], jax.Array]
"""Maps a key and one uint8 image to one input of the model. A step without one is fed finished views."""


def visible_fields(method: Method, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns the part of a batch that the method may read."""
    return {name: arrays[name] for name in ("index", *method.fields)}


def _forward(
    method: Method, peers: Peers, variables: dict[str, Any], views: jax.Array, rngs: dict[str, jax.Array]
) -> tuple[Outputs, Any]:
    """Runs the model in training mode on the rows that it is given. Returns its outputs and new BatchNorm averages."""
    if peers.axis:
        rngs = {**rngs, "dropout": jax.random.fold_in(rngs["dropout"], jax.lax.axis_index(peers.axis))}
    outputs, updated = method.model.apply(variables, views, train=True, peers=peers, rngs=rngs, mutable=["batch_stats"])
    return outputs, updated.get("batch_stats", {})


def _forward_by_device(
    method: Method, mesh: Mesh, variables: dict[str, Any], views: jax.Array, rngs: dict[str, jax.Array]
) -> tuple[Outputs, Any]:
    """`_forward` for the global batch under `jit`, with each device running the model on its own rows, as in `pmap`."""
    if mesh.size == 1:  # The same numbers from one trace.
        return _forward(method, Peers(), variables, views, {**rngs, "dropout": jax.random.fold_in(rngs["dropout"], 0)})
    whole, rows = PartitionSpec(), PartitionSpec(AXIS)

    @jax.shard_map(mesh=mesh, in_specs=(whole, rows, whole), out_specs=(rows, whole), check_vma=False)
    def on_own_rows(*inputs: Any) -> tuple[Any, Any]:
        outputs, batch_stats = _forward(method, Peers(AXIS), *inputs)
        return outputs.examples, jax.lax.pmean(batch_stats, AXIS)

    examples, batch_stats = on_own_rows(variables, views, rngs)
    # Passing sharded centres through `shard_map` would gather them on every device. So the shared arrays come from a
    # second trace of the model, of which the compiler keeps nothing else.
    outputs, _ = _forward(method, Peers(), variables, views, rngs)
    return Outputs(examples, outputs.shared), batch_stats


def _step(
    state: TrainState,
    images: jax.Array,
    fields: Fields,
    key: jax.Array,
    *,
    method: Method,
    optimizer: optax.GradientTransformation,
    view: View | None,
    peers: Peers,
    layout: Layout,
    by_device: bool = False,
) -> tuple[TrainState, Logs]:
    state = layout.unpadded(state)
    view_key, dropout_key, batch_key, loss_key = jax.random.split(jax.random.fold_in(key, state.step), 4)
    batch = layout.facing_classes(jax.tree.map(peers.gather, fields))
    # One key for each view of the global batch, so augmentation is the same on any number of devices.
    view_keys = peers.share(jax.random.split(view_key, (len(batch["index"]), method.num_views)))
    views = images if view is None else jax.vmap(jax.vmap(view, in_axes=(0, None)))(view_keys, images)
    rngs = {"dropout": dropout_key, "batch": batch_key}

    def objective(params: Any) -> tuple[jax.Array, tuple[Any, Any, Logs]]:
        variables = {**state.variables, "params": params}
        if by_device:
            outputs, batch_stats = _forward_by_device(method, layout.mesh, variables, views, rngs)
        else:
            outputs, batch_stats = _forward(method, peers, variables, views, rngs)
        outputs = Outputs(layout.facing_classes(jax.tree.map(peers.gather, outputs.examples)), outputs.shared)
        loss, method_state, logs = method.loss(outputs, batch, state.method, loss_key)
        return loss, (batch_stats, method_state, {"loss": loss, **logs})

    gradients, (batch_stats, method_state, logs) = jax.grad(objective, has_aux=True)(state.params)
    if peers.axis:
        # Every device holds the whole loss, and the gather's transpose sums those copies, so the mean is exact.
        gradients, batch_stats = jax.lax.pmean((gradients, batch_stats), peers.axis)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    params = optax.apply_updates(state.params, updates)
    state = TrainState(state.step + 1, params, batch_stats, optimizer_state, method_state, state.best)
    return (state if peers.axis else layout.padded(state)), logs


class TrainStep:
    """The step for this host's rows of a batch. It consumes the state that it is given.

    The state is the same under `jit` and `pmap`: one copy, laid over the mesh. `batch_norm_scope` applies to
    `jit`; under `pmap` it is always the device.
    """

    def __init__(
        self,
        method: Method,
        optimizer: optax.GradientTransformation,
        view: View | None,
        *,
        layout: Layout,
        parallel: str,
        seed: int,
        batch_norm_scope: str = "global",
    ) -> None:
        self._method, self._mesh = method, layout.mesh
        step = functools.partial(_step, method=method, optimizer=optimizer, view=view, layout=layout)
        self._leading = (self._mesh.size, -1) if parallel == "pmap" else (-1,)
        self._compiled: Any
        if parallel == "pmap":
            self._compiled = jax.pmap(
                functools.partial(step, peers=Peers(AXIS)),
                AXIS,
                in_axes=(None, 0, 0, None),
                out_axes=None,
                donate_argnums=0,
                devices=list(self._mesh.devices.flat),
            )
        else:
            shardings = None if layout.divided else replicated(self._mesh), replicated(self._mesh)
            self._compiled = jax.jit(
                functools.partial(step, peers=Peers(), by_device=batch_norm_scope == "device"),
                out_shardings=shardings,
                donate_argnums=0,
                compiler_options=step_options(),
            )
        # An argument rather than a constant, so that all seeds share one compiled program.
        self._key = layout.scatter(jax.random.fold_in(jax.random.key(seed), 1))

    def _inputs(self, arrays: Mapping[str, np.ndarray]) -> tuple[Any, ...]:
        batch = arrays["image"], visible_fields(self._method, arrays)
        return *jax.tree.map(lambda x: from_rows(self._mesh, x.reshape(*self._leading, *x.shape[1:])), batch), self._key

    def __call__(self, state: TrainState, arrays: Mapping[str, np.ndarray]) -> tuple[TrainState, Logs]:
        inputs = self._inputs(arrays)
        if jax.default_backend() == "cpu":
            # A step that must wait for its batch runs on another thread, where it seldom reuses the last step's memory.
            jax.block_until_ready(inputs)
        return self._compiled(state, *inputs)

    def compile(self, state: TrainState, arrays: Mapping[str, np.ndarray]) -> jax.stages.Compiled:
        """Returns the program without running it, to be measured. `state` need only have shapes and shardings."""
        return self._compiled.lower(state, *self._inputs(arrays)).compile()


@jax.jit
def all_finite(tree: Any) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
