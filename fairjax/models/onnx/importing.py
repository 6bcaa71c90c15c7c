"""Turns an ONNX model into the weights of a backbone, which is kept only if it agrees with ONNX Runtime."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx

from fairjax.errors import InputError
from fairjax.models.nets.onnx_backbone import OPERATORS
from fairjax.models.onnx.model import OnnxModel
from fairjax.models.weights.trained import Weights

_TOLERANCE = 1e-3
_REMEDY = "To train on its embeddings instead, write them with `fairjax embed`, and use the config uowreg_features."


def _translate(path: Path, runtime: OnnxModel) -> tuple[dict[str, Any], list[np.ndarray]]:
    """Returns the graph as `OnnxTrunk` reads it, and its weights in the graph's order."""
    graph = onnx.load(path, format="protobuf").graph
    constants, nodes = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}, []
    for node in graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Constant" and "value" in attributes:
            constants[node.output[0]] = onnx.numpy_helper.to_array(attributes["value"])
        else:
            numbers = {name: value for name, value in attributes.items() if not isinstance(value, bytes)}
            nodes.append((node.op_type, list(node.input), node.output[0], numbers))
    if unknown := sorted({node[0] for node in nodes} - OPERATORS.keys()):
        raise InputError(f"{path} cannot be a backbone, because it uses {', '.join(unknown)}. {_REMEDY}")
    weights = {name: array.astype(np.float32) for name, array in constants.items() if array.dtype.kind == "f"}
    described = {
        "input": runtime.input,
        "output": runtime.output,
        "size": runtime.frame.size,
        "layout": runtime.layout,
        "channels": runtime.feeding.channels,
        "nodes": nodes,
        "integers": {name: array.tolist() for name, array in constants.items() if name not in weights},
        "weights": [(name, array.shape) for name, array in weights.items()],
    }
    return described, list(weights.values())


def _host_device() -> Any:
    """Returns the CPU, if JAX may use it: a sweep checks its runs in a process that must leave the GPU to them."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


def import_onnx(path: Path, changes: Mapping[str, Any]) -> Weights:
    """Returns the model as the backbone `onnx`. `changes` replace fields of the `Feeding` that the file suggests."""
    runtime = OnnxModel(path, changes, cpu_only=True)
    graph, arrays = _translate(path, runtime)
    coarse = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    images = np.stack([runtime.frame(image) for image in coarse])
    wanted = runtime(images)
    model: dict[str, Any] = {"name": "onnx", "embedding_size": 0, "dropout": 0.0, "dtype": "float32"}
    model["architecture"] = {"graph": json.dumps(graph), "embedding_size": wanted.shape[1]}
    named = {f"params/trunk/weight{number}": array for number, array in enumerate(arrays)}
    fed = runtime.feeding
    weights = Weights(str(path), "ONNX", model, named, fed.preprocessing(runtime.frame), fed.channels)
    try:
        with jax.default_device(_host_device()):
            found = np.asarray(jax.jit(weights.apply)(weights.variables, images / np.float32(255)))
        error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
    except (TypeError, ValueError, KeyError, IndexError) as failure:
        raise InputError(f"{path} cannot be a backbone: its graph fails in JAX ({failure}). {_REMEDY}") from failure
    if not error <= _TOLERANCE:
        raise InputError(f"{path} cannot be a backbone: in JAX its embeddings are off by {error:.2%}. {_REMEDY}")
    return weights
