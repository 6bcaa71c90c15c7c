"""What the benchmarks share: fair timing, the hardware's name, and the last line of JSON.

JAX is imported only where it is needed, because PyTorch's process and the loader's workers import this module too.
"""

import contextlib
import functools
import json
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

Name = TypeVar("Name", bound=Hashable)

# JAX would otherwise take three quarters of a GPU that PyTorch has to share. It reads this on first using a device.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def on_gpu() -> bool:
    import jax

    return jax.default_backend() == "gpu"


def torch_device() -> str:
    """Returns PyTorch's name for the kind of device that JAX uses."""
    return "cuda" if on_gpu() else "cpu"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hardware() -> str:
    """Returns the processor's name and the usable cores, after the GPU's name if JAX has one."""
    import jax

    processor = platform.processor() or platform.machine()
    with contextlib.suppress(OSError):
        named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
        if named:
            processor = named[1]
    host = f"{cores()} cores of {processor}"
    return f"{jax.devices()[0].device_kind}, {host}" if on_gpu() else host


def peak_gb() -> float | None:
    """Returns this process's peak resident memory, on Linux. `getrusage` would count its parent's too."""
    status = Path("/proc/self/status")
    return 1024e-9 * int(status.read_text().partition("VmHWM:")[2].split()[0]) if status.exists() else None


def wait_for(result: Any) -> None:
    """Returns once the JAX arrays in `result`, and all that PyTorch has queued on a GPU, are computed."""
    jax, torch = sys.modules.get("jax"), sys.modules.get("torch")
    if jax:
        jax.block_until_ready(result)
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def seconds_a_call(work: Callable[[], Any], calls: int = 1) -> float:
    """Times `calls` calls in a row. Only the last result is awaited, so that dispatch runs ahead as in training."""
    start = time.perf_counter()
    for _ in range(calls):
        result = work()
    wait_for(result)
    return (time.perf_counter() - start) / calls


def take_turns(timers: Mapping[Name, Callable[[], float]], *, rounds: int) -> dict[Name, np.ndarray]:
    """Returns what each timer measures in every round.

    Every other round runs backwards, so that a machine whose speed drifts favours no side.
    """
    times = {name: np.empty(rounds) for name in timers}
    for turn in range(rounds):
        for name in reversed(list(timers)) if turn % 2 else timers:
            times[name][turn] = timers[name]()
    return times


def interleaved(
    works: Mapping[Name, Callable[[], Any]], *, rounds: int, calls: int = 1, warm_up: int = 2
) -> dict[Name, np.ndarray]:
    """Lets works of this process take turns, after `warm_up` untimed calls of each. Returns their seconds a call.

    A work returns the JAX arrays that are to be awaited.
    """
    for work in works.values():
        for _ in range(warm_up):
            wait_for(work())
    timers = {name: functools.partial(seconds_a_call, work, calls) for name, work in works.items()}
    return take_turns(timers, rounds=rounds)


def medians(times: Mapping[Name, np.ndarray]) -> dict[Name, float]:
    return {name: float(np.median(rounds)) for name, rounds in times.items()}


def _rounded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _rounded(item) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_rounded(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return float(f"{value:.5g}") if isinstance(value, float) else value


def report(ratio: float | None, **figures: Any) -> None:
    """Prints a benchmark's last line. A `ratio` above 1 is in our favour, and None means that there was no peer."""
    print(json.dumps(_rounded({"ratio": ratio, **figures, "hardware": hardware()})), flush=True)
