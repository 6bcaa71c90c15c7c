"""Starts ONNX Runtime as fairjax does, and compares a convolution on its provider with one on the CPU."""

import importlib.metadata
import json
import tempfile
from pathlib import Path
from typing import Any

from checking.processes import CheckFailed, Processes
from checking.training import EMBEDDING_TOLERANCE, require

NAME = "onnx_runtime"


def judge(figures: dict[str, Any], *, gpu: bool) -> dict[str, Any]:
    """A build for the CPU may stay on the CPU. One for the GPU must reach it."""
    on_card = figures["provider"] == "CUDAExecutionProvider"
    fell_back = gpu and figures["gpu_build"] and not on_card
    conditions = {
        "onnxruntime-gpu fell back to the CPU. Install the extra onnx-gpu or onnx-gpu-cuda12.": not fell_back,
        "The outputs are not the CPU's.": figures["gap"] <= EMBEDDING_TOLERANCE,
    }
    return require(figures, conditions)


def check(processes: Processes, *, gpu: bool) -> dict[str, Any]:
    if not _is_installed("onnxruntime") and not _is_installed("onnxruntime-gpu"):
        raise CheckFailed("This interpreter lacks ONNX Runtime. Install it, or leave this part out with --only.")
    return judge(processes.figures(NAME, ["-m", "checking.onnx_runtime"]), gpu=gpu)


def _is_installed(package: str) -> bool:
    return any(importlib.metadata.distributions(name=package))


def _measure() -> dict[str, Any]:
    import numpy as np
    import onnx

    from fairjax.models.onnx.runtime import Session

    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> '
        "net (float[4, 64, 16, 16] x) => (float[4, 64, 14, 14] y) { y = Conv(x, kernel) }"
    )
    kernel = random.standard_normal((64, 64, 3, 3), np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(kernel, "kernel"))
    images = random.standard_normal((4, 64, 16, 16), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "net.onnx"))
        session = Session(path)
        found, reference = session.run(images)["y"], Session(path, cpu_only=True).run(images)["y"]
    gap = float(np.linalg.norm(found - reference) / np.linalg.norm(reference))
    return {"provider": session.provider, "gpu_build": _is_installed("onnxruntime-gpu"), "gap": gap}


if __name__ == "__main__":
    print(json.dumps(_measure()))
