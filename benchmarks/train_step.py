"""A full training step of IResNet with ArcFace, against PyTorch's: eager, and compiled with max-autotune.

The peer `graphed` is compiled with CUDA graphs but not tuned, which takes a fraction of the time.

A CPU runs depth 18 in float32 and then in bfloat16. A GPU runs depth 50 in bfloat16. PyTorch's bfloat16 is its AMP.
With several devices PyTorch uses DDP, and both sides normalise each device's rows alone. A step includes the batch's
copy from the host and the optimiser. `ratio` is against the faster peer as installed.

Where the `fairjax` command makes the allocator keep freed memory, so does this, and each peer runs a second time with
the same settings, as `retuned`.
"""

from fairjax.allocator import keep_freed_memory

RETUNED = __name__ == "__main__" and keep_freed_memory()  # Before JAX is imported.
# ruff: noqa: E402

import argparse
import contextlib
import functools
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import peers
import timing
from ml_collections import ConfigDict

from fairjax.config.faces import face_config
from fairjax.data.experiment import Batch, Data
from fairjax.data.images import Frame, Preprocessing
from fairjax.data.pipeline.face_augment import augment_face
from fairjax.methods.method import build_method
from fairjax.training.devices import build_mesh
from fairjax.training.settings import RunSettings
from fairjax.training.trainer import Trainer

BATCHES = 16
TOLERANCE = {"float32": 1e-3, "bfloat16": 1e-2}
MODES = {"eager": "", "graphed": "reduce-overhead", "compiled": "max-autotune"}
CPU_TARGETS = {"float32": 1.3, "bfloat16": 1.0}
GPU_TARGETS = {"eager": 1.3, "graphed": 1.0, "compiled": 1.0}
_TUNABLES = "arena_max=1", "mmap_max=0", f"trim_threshold={2**62}", "hugetlb=1"
OUR_ALLOCATOR = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{tunable}" for tunable in _TUNABLES)}


class RandomFaces:
    """Noise with random labels. Each image is its own mirror image, so our random flips leave the loss comparable."""

    steps_per_epoch = BATCHES

    def __init__(self, batch_size: int, image_size: int, classes: int) -> None:
        self.batch_size, self.image_size, self.classes = batch_size, image_size, classes

    def __call__(self, step: int) -> Batch:
        # The second batch repeats the first. Its loss then falls far, and the size of the fall tests the gradients.
        random = np.random.default_rng(max(step, 1))
        left = random.integers(0, 256, (self.batch_size, self.image_size, self.image_size // 2, 3), np.uint8)
        labels = random.integers(0, self.classes, self.batch_size, np.int32)
        images = np.concatenate([left, left[:, :, ::-1]], axis=2)
        return Batch({"image": images, "label": labels, "index": np.arange(self.batch_size, dtype=np.int32)})


def recipe(*, depth: int, dtype: str, batch_size: int, image_size: int, scope: str) -> ConfigDict:
    """Returns the paper's recipe with ArcFace, at a constant rate at which one step about halves its batch's loss."""
    fields = {
        "data.image_size": image_size,
        "model.name": f"iresnet{depth}",
        "model.dtype": dtype,
        "model.batch_norm_scope": scope,
        "optimizer.schedule": "constant",
        "optimizer.learning_rate": batch_size / 16_000,
        "train.batch_size": batch_size,
        "train.patience": 0,
    }
    return face_config("arcface", fields)


class OurTraining:
    """Our side. `parameters` are the initial ones, from which the peers start too."""

    def __init__(self, config: ConfigDict, *, classes: int, devices: int) -> None:
        size, batch_size = config.data.image_size, config.train.batch_size
        feed = RandomFaces(batch_size, size, classes)
        augment = functools.partial(augment_face, size=size, jitter=0.0)
        data = Data(feed, augment, Preprocessing(Frame(size)), tests={}, num_classes=classes, fingerprint="")
        mesh = build_mesh(devices=devices, batch_size=batch_size)
        self.trainer = Trainer(RunSettings.of(config), build_method(config, classes), data, mesh)
        self.state = self.trainer.initial_state()
        self.parameters = jax.tree.map(np.array, self.state.params)
        self.batches = [feed(step).arrays for step in range(BATCHES)]
        self.upcoming = itertools.cycle(self.batches)

    def _step(self) -> tuple[jax.Array, Any]:
        self.state, logs = self.trainer.step(self.state, next(self.upcoming))
        return logs["loss"], self.state

    def loss(self) -> float:
        return float(self._step()[0])

    def seconds(self, calls: int) -> float:
        return timing.seconds_a_call(self._step, calls)

    def peak_gb(self) -> float | None:
        return timing.peak_gb()


class TheirTraining:
    """PyTorch's side: one process for each device."""

    def __init__(self, ranks: list[peers.Peer]) -> None:
        self.ranks = ranks

    def _on_all(self, method: str, *arguments: Any) -> list[float]:
        for rank in self.ranks:
            rank.send(method, *arguments)
        return [rank.receive() for rank in self.ranks]

    def loss(self) -> float:
        return float(np.mean(self._on_all("loss")))

    def seconds(self, calls: int) -> float:
        return max(self._on_all("seconds", calls))

    def peak_gb(self) -> float | None:
        peaks = self._on_all("peak_gb")
        return sum(peaks) if all(peaks) else None


@contextlib.contextmanager
def their_training(
    config: ConfigDict, ours: OurTraining, *, mode: str, devices: int, retuned: bool
) -> Iterator[TheirTraining]:
    optimizer = config.optimizer
    settings = {
        "device": timing.torch_device(),
        "parameters": ours.parameters,
        "head": {
            "scale": config.method.scale,
            "margin": config.method.margin,
            "mixed": config.model.dtype != "float32",
        },
        "sgd": {"lr": optimizer.learning_rate, "momentum": optimizer.momentum, "weight_decay": optimizer.weight_decay},
        "mode": mode,
        "ranks": devices,
    }
    # All ranks are on this machine, so they need not listen on its network.
    environment = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    environment |= OUR_ALLOCATOR if retuned else {}
    with contextlib.ExitStack() as stack:
        settings["rendezvous"] = Path(stack.enter_context(tempfile.TemporaryDirectory()), "rendezvous").as_uri()
        ranks = []
        for rank in range(devices):
            rows = [{name: np.split(array, devices)[rank] for name, array in batch.items()} for batch in ours.batches]
            peer = peers.Peer("train_step_peer:Training", environment=environment, batches=rows, rank=rank, **settings)
            ranks.append(stack.enter_context(peer))
        yield TheirTraining(ranks)


def check_losses(losses: Mapping[str, list[float]], tolerance: float) -> None:
    """Exits unless every side has our loss before and after the first update."""
    before, after = ours = losses["fairjax"]
    if not all(np.allclose(theirs, ours, rtol=tolerance, atol=0) for theirs in losses.values()):
        sys.exit(f"The sides do not compute the same loss, within {tolerance:.1%}: {losses}")
    if before - after < 5 * tolerance * before:
        sys.exit(f"The first update moved the loss too little to show that the gradients agree: {losses}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--depth", type=int, choices=(18, 34, 50, 100))
    parser.add_argument("--dtype", choices=TOLERANCE, help="default: bfloat16 on a GPU, each in turn on a CPU")
    parser.add_argument("--batch-size", type=int, help="of each device (default: 128 on a GPU, 32 on a CPU)")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--image-size", type=int, default=112, help="an even number")
    parser.add_argument("--classes", type=int, default=28_000)
    parser.add_argument("--devices", type=int, default=1, help="without a GPU, these share the cores")
    parser.add_argument("--peers", nargs="*", choices=MODES, default=["eager", "compiled"])
    # JAX takes the number of CPU devices only before it first looks for a GPU.
    jax.config.update("jax_num_cpu_devices", parser.parse_args().devices)
    if timing.on_gpu():
        parser.set_defaults(depth=50, dtype="bfloat16", batch_size=128)
    else:
        parser.set_defaults(depth=18, batch_size=32)
    return parser.parse_args()


def compare(options: argparse.Namespace) -> None:
    batch_size = options.batch_size * options.devices
    # On one device both scopes compute the same, and each is timed where the recipes use it.
    scope = "device" if timing.on_gpu() or options.devices > 1 else "global"
    sizes = {"depth": options.depth, "batch_size": batch_size, "image_size": options.image_size}
    config = recipe(dtype=options.dtype, scope=scope, **sizes)
    ours = OurTraining(config, classes=options.classes, devices=options.devices)
    sides: dict[str, OurTraining | TheirTraining] = {"fairjax": ours}
    versions = {}
    with contextlib.ExitStack() as stack:
        installed = options.peers if peers.available() else []
        for name, retuned in itertools.product(installed, (False, True) if RETUNED else (False,)):
            peer = their_training(config, ours, mode=MODES[name], devices=options.devices, retuned=retuned)
            sides[f"{name} retuned" if retuned else name] = theirs = stack.enter_context(peer)
            versions["torch"] = theirs.ranks[0].call("version")
        # One side at a time, because each tunes its kernels by timing them.
        losses = {name: [side.loss(), side.loss()] for name, side in sides.items()}
        check_losses(losses, TOLERANCE[options.dtype])
        timers = {name: functools.partial(side.seconds, 20 if timing.on_gpu() else 1) for name, side in sides.items()}
        timing.take_turns(timers, rounds=1)  # CUDA graphs are recorded only after the first steps.
        times = timing.take_turns(timers, rounds=options.rounds)
        peaks = {name: side.peak_gb() for name, side in sides.items()}

    for name, rounds in times.items():
        low, median, high = np.quantile(1e3 * rounds, [0, 0.5, 1])
        peak = f", peak of {peaks[name]:.1f} GB on the host" if peaks[name] else ""
        print(f"{options.dtype} {name:16} {median:,.1f} ms a step ({low:,.1f} to {high:,.1f}){peak}")
    seconds = timing.medians(times)
    ratios = {name: seconds[name] / seconds["fairjax"] for name in sides if name != "fairjax"}
    timing.report(
        min((ratios[name] for name in installed), default=None),
        ratios=ratios,
        targets={name: GPU_TARGETS[name] if timing.on_gpu() else CPU_TARGETS[options.dtype] for name in installed},
        images_a_second_a_device={name: options.batch_size / seconds[name] for name in sides},
        seconds=seconds,
        peak_gb=peaks,
        losses=losses,
        **versions,
        **vars(options),
    )


def main() -> None:
    options = parse_options()
    if options.dtype:
        return compare(options)
    for dtype in TOLERANCE:  # Each has its own process, and so its own peak of memory.
        if status := subprocess.run([sys.executable, *sys.argv, f"--dtype={dtype}"]).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main()
