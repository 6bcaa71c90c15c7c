"""Small data and runs that many tests share."""

import json
import subprocess
import sys
import time

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from PIL import Image

from fairjax.config.loading import load_config
from fairjax.main import main
from fairjax.models.nets.layers import Backbone, DenseNeck
from fairjax.training.devices import build_mesh
from fairjax.training.layout import Layout
from fairjax.training.state import initial_state
from fairjax.training.step import TrainStep


def write_faces(root, *, people=8, images=5, size=20, suffix=".png"):
    """Writes root/person_<i>/<j>.png: a pattern for each person, with noise for each image."""
    random = np.random.default_rng(0)
    for person in range(people):
        (folder := root / f"person_{person}").mkdir(parents=True)
        pattern = np.asarray(Image.fromarray(random.integers(40, 216, (4, 4, 3), np.uint8)).resize((size, size)))
        for image in range(images):
            pixels = np.clip(pattern + random.normal(0, 12, pattern.shape), 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{image}{suffix}")
    return root


def flags(spec, workdir, **fields):
    """The command line of a run. A field's dots are written as double underscores; one device is the default."""
    fields = {"train__devices": 1} | fields
    overrides = [f"--config.{name.replace('__', '.')}={value}" for name, value in fields.items()]
    return [f"--config={spec}", f"--workdir={workdir}", *overrides]


def train(spec, workdir, **fields):
    """Trains in this process, and returns results.json."""
    assert main(flags(spec, workdir, **fields)) == 0
    return json.loads((workdir / "results.json").read_text())


def start(spec, workdir, *more_flags, env=None, module="fairjax.main", **fields):
    """Starts a run in a process group of its own."""
    command = [sys.executable, "-m", module, *flags(spec, workdir, **fields), *more_flags]
    return subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True, start_new_session=True, env=env
    )


def wait_for_lines(process, workdir, count):
    log, deadline = workdir / "metrics.jsonl", time.monotonic() + 600
    while not log.exists() or log.read_bytes().count(b"\n") < count:
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def outcome(workdir):
    metrics = json.loads((workdir / "results.json").read_text())["metrics"]
    return metrics, (workdir / "metrics.jsonl").read_text(), (workdir / "model.safetensors").read_bytes()


def saved_steps(workdir):
    return sorted(int(path.name) for path in (workdir / "checkpoints").iterdir())


def log_of(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def config_of(spec, **fields):
    return load_config(spec, {name.replace("__", "."): value for name, value in fields.items()})


class _Layer(nn.Module):
    size: int
    normalize: bool = False

    @nn.compact
    def __call__(self, x, *, train):
        x = nn.Dense(self.size)(x.reshape(len(x), -1))
        return nn.tanh(nn.BatchNorm(use_running_average=not train)(x) if self.normalize else x)


def plain_backbone(model):
    """Two dense layers with neither BatchNorm nor dropout. Select it with model.name=tests.tiny:plain_backbone."""
    return Backbone(_Layer(12), _Layer(model.embedding_size), model.embedding_size)


def normalized_backbone(model):
    """The same with BatchNorm and dropout."""
    return Backbone(_Layer(12, normalize=True), DenseNeck(model.embedding_size, 0.3), model.embedding_size)


def step_and_state(method, batch, *, devices, parallel="jit", shard=0, scope="global"):
    """Returns a real train step, with random noise as augmentation, its first state, and their layout.

    `shard` is the number of classes, if they are to be sharded.
    """
    if devices > jax.device_count():
        pytest.skip("needs more devices")
    layout = Layout(build_mesh(devices=devices, batch_size=len(batch["image"])), method.per_class * bool(shard), shard)
    optimizer = optax.trace(decay=0.0)  # Its state after a step is the gradient.

    def create(key):
        shape = batch["image"].shape[1:]
        return layout.padded(initial_state(key, method=method, optimizer=optimizer, image_shape=shape, keep_best=False))

    def view(key, image):
        return image / 127.5 - 1 + 0.1 * jax.random.normal(key, image.shape)

    step = TrainStep(method, optimizer, view, layout=layout, parallel=parallel, seed=0, batch_norm_scope=scope)
    return step, jax.jit(create)(jax.random.key(0)), layout


def one_step(method, batch, **how):
    """Returns the gradients, the new state and the logs of that step."""
    step, state, layout = step_and_state(method, batch, **how)
    state, logs = step(state, batch)
    state = layout.to_stored(state)
    return jax.device_get((state.optimizer.trace, state, logs))
