"""Writes a model as ONNX. The file is kept only if it gives the embeddings that the model gives."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fairjax.data.images import Frame, RowFrame
from fairjax.errors import InputError, RunError, check_range
from fairjax.files import file_digest
from fairjax.models.embedder import Embedder
from fairjax.models.onnx.export import OUTPUT, rows_to_onnx, to_onnx
from fairjax.models.onnx.model import OnnxModel
from fairjax.models.onnx.runtime import Session
from fairjax.models.weights.trained import Weights
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.new_files import check_new_file, new_file

_logger = logging.getLogger(__name__)
MIN_COSINE = 0.9999
# For a graph that resizes without rounding to 8 bits, or whose map magnifies the errors of a model in float16.
MIN_LOOSE_COSINE = 0.999


def _without_folders(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_folders(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_folders, value))
    return Path(value).name if isinstance(value, str) and value.startswith(("/", "~")) else value


def describe_origin(file: Path, weights: Weights) -> dict[str, Any]:
    """Returns what an export records of its source. A deployed file should not reveal the config's paths."""
    origin = {"backbone": weights.model["name"], "family": weights.family, "weights_sha256": file_digest(file)}
    run = OutputFolder(file.parent).description() if weights.family == "fairjax" else None
    if run is None:
        return origin | {"file": file.name}
    origin |= {name: run.get(name) for name in ("name", "variants", "commit", "versions")}
    config = run.get("config", {})
    method = {name: _without_folders(value) for name, value in config.get("method", {}).items()}
    return origin | {"seed": config.get("seed"), "method": method, "folder": file.absolute().parent.name}


def smooth_images(frame: Frame) -> np.ndarray:
    """Returns a few random images on which to compare two forms of a model."""
    coarse = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    return np.stack([frame(Image.fromarray(image)) for image in coarse])


def check_match(found: np.ndarray, wanted: np.ndarray, *, least: float) -> float:
    """Returns the lowest cosine between an export's rows and the original's. Raises if it is below `least`."""
    if np.array_equal(found, wanted):  # They may both be zero, where a cosine is undefined.
        return 1.0
    cosine = np.min(np.vecdot(found, wanted) / np.linalg.norm(found, axis=1) / np.linalg.norm(wanted, axis=1))
    if not cosine >= least:
        raise RunError(f"The ONNX model matches the original only to a cosine of {cosine:.6f}, so nothing was written.")
    return float(cosine)


def export_rows(model: Embedder, out: Path) -> float:
    """Writes a run of `uowreg_features`, and returns the export's lowest cosine with it."""
    weights, frame = model.source, model.frame
    assert isinstance(weights, Weights) and isinstance(frame, RowFrame)
    check_new_file(out, ".onnx")
    graph = rows_to_onnx(weights, describe_origin(model.file, weights))
    typical = np.random.default_rng(0).normal(
        weights.preprocessing.mean, weights.preprocessing.std, (32, frame.channels)
    )
    rows = (typical[:, np.argsort(frame.positions)] if frame.listed else typical).astype(np.float32)
    with new_file(out) as temporary:
        temporary.write_bytes(graph.SerializeToString())
        return check_match(Session(temporary, cpu_only=True).run(rows)[OUTPUT], model.embed(rows), least=MIN_COSINE)


def export_model(model: Embedder, out: Path, *, size: int | None = None) -> tuple[OnnxModel, float]:
    """Returns the written model, and its lowest cosine with `model`. With `size`, the graph crops and resizes."""
    check_new_file(out, ".onnx")
    if size is not None:
        check_range("--size", size, at_least=16, at_most=1024)
    if isinstance(model.source, OnnxModel):
        raise InputError(f"{model.file} is an ONNX model, which can only be evaluated. Name a checkpoint or a run.")
    graph = to_onnx(model.source, describe_origin(model.file, model.source), size=size or 0)
    with new_file(out) as temporary:
        temporary.write_bytes(graph.SerializeToString())
        exported = OnnxModel(temporary, cpu_only=True)
        images = smooth_images(exported.frame)
        wanted = model.compute(images) if exported.frame == model.frame else model.embed(images, as_is=True)
        cosine = check_match(exported(images), wanted, least=MIN_LOOSE_COSINE if size else MIN_COSINE)
    if exported.frame.crop < 1 or exported.frame.size % 112:
        _logger.info("To feed the model whole 112-pixel crops, as insightface does, export it with --size=112.")
    return exported, cosine
