"""Starts ONNX Runtime, on the GPU where it can.

The runtime is optional because its two packages, `onnxruntime` and `onnxruntime-gpu`, write the same files. Depending
on either would overwrite the other.
"""

import importlib.metadata
import logging
import re
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnx

from fairjax.data.pipeline.threads import thread_limit
from fairjax.errors import InputError, RunError

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_OUT_OF_MEMORY = re.compile(r"out of memory|failed to allocate|bad.alloc|alloc_failed|available memory of", re.I)
_logger = logging.getLogger(__name__)


def import_runtime() -> ModuleType:
    """Returns the `onnxruntime` module, or says how to install it."""
    try:
        import onnxruntime
        from onnxruntime import InferenceSession  # noqa: F401  Removing one of two packages leaves an empty module.
    except ImportError as error:
        raise InputError(
            f"ONNX models need ONNX Runtime, which cannot be imported ({error}). Install one of its two packages: "
            "`pip install onnxruntime` for the CPU, or `pip install onnxruntime-gpu` for NVIDIA cards. "
            "If pip lists one already, uninstall it first."
        ) from error
    return onnxruntime


def _is_installed(package: str) -> bool:
    return any(importlib.metadata.distributions(name=package))


def _providers(runtime: ModuleType) -> list[Any]:
    if CUDA in runtime.get_available_providers():
        if hasattr(runtime, "preload_dlls"):  # Finds the CUDA libraries that pip installed. New in version 1.21.
            runtime.preload_dlls()
        return [(CUDA, {"use_tf32": "0"}), CPU]  # TF32, the default, would make scores differ from the CPU's.
    if _is_installed("onnxruntime-gpu") and _is_installed("onnxruntime"):
        _logger.warning(
            "ONNX models run on the CPU, because the package onnxruntime has overwritten onnxruntime-gpu. To get the "
            "GPU back, run `pip uninstall onnxruntime onnxruntime-gpu`, then `pip install onnxruntime-gpu`."
        )
    return [CPU]


class Session:
    """An ONNX file that is ready to run. `content` is an edited model to load in its place.

    Attributes:
        provider: the execution provider that runs it, `CPU` or `CUDA`.
        inputs: each has a `name`, a `type` and a `shape`. Weights that are also listed as inputs are left out.
    """

    def __init__(self, path: Path, *, cpu_only: bool = False, threads: int = 0, content: bytes = b"") -> None:
        runtime = import_runtime()
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # Published models declare an output batch of 1, which draws a warning a batch.
        options.intra_op_num_threads = threads or thread_limit() or 0
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # The readers need the cores too.
        providers = [CPU] if cpu_only else _providers(runtime)
        try:
            self._session = runtime.InferenceSession(content or path, options, providers)
        except Exception as error:  # ONNX Runtime's errors share no base class of their own.
            if _OUT_OF_MEMORY.search(str(error)):
                raise RunError(f"Memory ran out while loading {path}. Stop whatever else uses the device.") from error
            raise InputError(
                f"{path} is damaged or is no ONNX model ({error}). Fetch or export it again, and keep any file of "
                "weights that comes with it, such as a .onnx.data, in the same folder."
            ) from error
        self._session.disable_fallback()  # It would move to the CPU after an error, and `provider` would be wrong.
        self._path, self.provider = path, self._session.get_providers()[0]
        self.inputs = self._session.get_inputs()
        self._placeholders: dict[str, np.ndarray] = {}
        if len(providers) > 1 and self.provider != CUDA:
            _logger.warning(
                "ONNX models run on the CPU, because ONNX Runtime's CUDA provider did not start. Check that a card is "
                "visible, and that onnxruntime-gpu was built for the installed versions of CUDA and cuDNN."
            )

    def ignore(self, unused: Collection[onnx.ValueInfoProto]) -> None:
        """Leaves inputs that no node reads out of `inputs`. The runtime wants them all the same, so they get zeros."""
        types = {each.name: each.type.tensor_type.elem_type for each in unused}
        for each in self.inputs:
            if types.get(each.name):
                shape = [size if isinstance(size, int) else 1 for size in each.shape]
                self._placeholders[each.name] = np.zeros(shape, onnx.helper.tensor_dtype_to_np_dtype(types[each.name]))
        self.inputs = [each for each in self.inputs if each.name not in self._placeholders]

    def run(self, array: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the outputs by name, given the model's only input. Raises MemoryError if the batch does not fit."""
        try:
            outputs = self._session.run(None, {self.inputs[0].name: array, **self._placeholders})
        except Exception as error:
            if _OUT_OF_MEMORY.search(str(error)):
                raise MemoryError(str(error)) from error
            raise RunError(f"ONNX Runtime cannot run {self._path}: {error}") from error
        return {output.name: value for output, value in zip(self._session.get_outputs(), outputs, strict=True)}
