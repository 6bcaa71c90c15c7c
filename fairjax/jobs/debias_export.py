"""Writes a map as ONNX, alone or after a model. The file is kept only if it gives what the map gives."""

import logging
from pathlib import Path

import numpy as np
import onnx

from fairjax.debias.map import DebiasMap
from fairjax.debias.onnx_export import OUTPUT, join, map_to_onnx
from fairjax.embedding.models import signature_of
from fairjax.errors import InputError
from fairjax.jobs.export import MIN_COSINE, MIN_LOOSE_COSINE, check_match, describe_origin, smooth_images
from fairjax.models.embedder import Embedder
from fairjax.models.onnx.export import OUTPUT as EMBEDDING
from fairjax.models.onnx.export import to_onnx
from fairjax.models.onnx.model import OnnxModel, describe_input
from fairjax.models.onnx.runtime import Session
from fairjax.models.weights.saved import METADATA_KEY
from fairjax.outputs.new_files import check_new_file, new_file

_logger = logging.getLogger(__name__)


def _write_alone(fitted: DebiasMap, path: Path) -> str:
    path.write_bytes(map_to_onnx(fitted).SerializeToString())
    probes = fitted.centre + np.random.default_rng(0).standard_normal((8, fitted.size), np.float32) / fitted.size**0.5
    check_match(Session(path, cpu_only=True).run(probes)[OUTPUT], fitted.apply(probes), least=MIN_COSINE)
    return f"embeddings [batch, {fitted.size}] of any length"


def _write_joined(fitted: DebiasMap, model: Embedder, path: Path) -> str:
    images = smooth_images(model.frame)
    embeddings = model.compute(images)
    try:
        wanted = fitted.apply(embeddings)
    except InputError as error:
        raise InputError(f"{model.file}: {error}") from error
    if isinstance(model.source, OnnxModel):
        graph, output = onnx.load(model.file, format="protobuf"), model.source.output
        if model.feeding_was_given:
            description = describe_input(model.frame, model.feeding, layout=model.source.layout)
            onnx.helper.set_model_props(graph, {**model.source.metadata, METADATA_KEY: description})
    else:
        graph, output = to_onnx(model.source, describe_origin(model.file, model.source)), EMBEDDING
    graph = join(graph, output, fitted, model.file)
    fitted.model.check(signature_of(model), model.file)
    if not fitted.model.model_sha256:
        _logger.warning(
            "The map does not record which model its embeddings came from, so make sure that it was "
            f"{model.file}, fed {model.feeding}. A map fitted to a new file of `fairjax embed` records it."
        )
    path.write_bytes(graph.SerializeToString())
    joined = OnnxModel(path, cpu_only=True)
    check_match(joined(images), wanted, least=MIN_LOOSE_COSINE)
    return joined.takes


def export_map(fitted: DebiasMap, out: Path, model: Embedder | None = None) -> str:
    """Writes a new ONNX file, and returns a description of its input."""
    check_new_file(out, ".onnx")
    with new_file(out) as temporary:
        return _write_alone(fitted, temporary) if model is None else _write_joined(fitted, model, temporary)
