"""The card and the versions."""

import contextlib
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import tomllib
from typing import Any

from packaging.requirements import Requirement

from checking.processes import BENCHMARKS, CheckFailed, Processes

_NOT_NEEDED = {"tensorflow-datasets", "importlib-resources", "python-calamine"}  # The check reads no such data.
_ALSO_RECORDED = re.compile(r"jaxlib|jax[-_]cuda|nvidia[-_](cudnn|nccl|cublas)|onnxruntime")


def requirements() -> list[Requirement]:
    """Returns our dependencies, and one of Grain's that an installation without pip's resolver tends to lack."""
    required = tomllib.loads((BENCHMARKS.parent / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    return [Requirement(text) for text in [*required, "portpicker"]]


def installed_versions() -> dict[str, str | None]:
    """Returns the version of each dependency, or None if it is missing, and those of the CUDA libraries."""
    names = [requirement.name for requirement in requirements()]
    names += [found.name for found in importlib.metadata.distributions() if _ALSO_RECORDED.match(found.name or "")]
    versions: dict[str, str | None] = dict.fromkeys(sorted(names))
    for name in versions:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return {"python": platform.python_version(), **versions}


def listed_cards() -> list[str]:
    """Returns the name, memory and driver of each card that NVIDIA's driver lists."""
    command = ["nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=20, check=True).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []


def describe(processes: Processes, devices: int | None) -> dict[str, Any]:
    """Fails if a dependency is missing or too old, or if JAX does not see the cards that are there."""
    figures: dict[str, Any] = {"nvidia_smi": listed_cards(), "versions": installed_versions()}
    missing = [name for name, version in figures["versions"].items() if not version and name not in _NOT_NEEDED]
    if missing:
        remedy = "Run `make install`, put them on PYTHONPATH, or choose another interpreter with PYTHON=..."
        raise CheckFailed(f"This interpreter lacks {', '.join(missing)}. {remedy}", figures)
    for requirement in requirements():
        version = figures["versions"].get(requirement.name)
        if version and not requirement.specifier.contains(version, prereleases=True):
            raise CheckFailed(f"This interpreter has {requirement.name} {version}, not {requirement}.", figures)
    try:
        figures |= processes.figures("machine", ["-m", "checking.machine"])
    except CheckFailed as failure:
        raise CheckFailed(str(failure), figures) from None
    if figures["platform"] != "gpu" and figures["nvidia_smi"] and os.environ.get("JAX_PLATFORMS") != "cpu":
        remedy = "Install the extra cuda12 or cuda13, or set JAX_PLATFORMS=cpu to check the CPU."
        raise CheckFailed(f"The driver lists a GPU, but JAX finds none. {remedy}", figures)
    if figures["platform"] == "gpu" and figures["cards"] < (devices or 1):
        raise CheckFailed(f"--devices is {devices}, but JAX finds {figures['cards']}.", figures)
    return figures


def _seen_by_jax() -> dict[str, Any]:
    import jax
    import timing

    cards = jax.devices() if timing.on_gpu() else []
    return {
        "platform": jax.default_backend(),
        "card": cards[0].device_kind if cards else None,
        "cards": len(cards),
        "cores": timing.cores(),
        "hardware": timing.hardware(),
    }


if __name__ == "__main__":
    print(json.dumps(_seen_by_jax()))
