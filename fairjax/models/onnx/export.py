"""Writes a backbone as an ONNX model.

Images are fed as to insightface's models: RGB, channels first, (v − 127.5) / 127.5. Features are fed unscaled.
"""

import contextlib
import dataclasses
import functools
import importlib.metadata
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from PIL import Image

from fairjax.data.images import Frame, RowFrame
from fairjax.models.onnx.graph import CHANNELS_FIRST, Graph, Tensor
from fairjax.models.onnx.model import describe_input
from fairjax.models.weights.feeding import INSIGHTFACE
from fairjax.models.weights.saved import METADATA_KEY
from fairjax.models.weights.trained import Weights

OPSET, IR_VERSION = 13, 7  # Old on purpose, so that old runtimes load the file.
INPUT, OUTPUT = "data", "embedding"
ROWS_FORMAT = 1
_LUMA = np.array([0.299, 0.587, 0.114])


def new_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    """Returns the graph as a model that names fairjax as its producer."""
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="fairjax")
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):  # A checkout runs without being installed.
        model.producer_version = importlib.metadata.version("fairjax")
    return model


def _framing_matrix(frame: Frame, size: int) -> np.ndarray:
    """Returns the [frame.size, size] matrix by which `frame` crops and resizes each column of a square image."""
    margin = size * (1 - frame.crop) / 2
    identity = Image.fromarray(np.eye(size, dtype=np.float32))
    return np.asarray(identity.resize((size, frame.size), Image.Resampling.BILINEAR, (0, margin, size, size - margin)))


def _finished(graph: Graph, embeddings: Tensor, weights: Weights, shape: list[int], metadata: str) -> onnx.ModelProto:
    """Returns the model from a batch of inputs of `shape` to `embeddings`."""
    graph.add("Identity", graph.place(embeddings, (0, 1)))
    graph.nodes[-1].output[0] = OUTPUT
    ends = {INPUT: shape, OUTPUT: [weights.backbone.embedding_size or shape[0]]}  # With no layer, rows keep their size.
    first, last = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *ends[name]]) for name in ends
    )
    model = new_model(onnx.helper.make_graph(graph.nodes, weights.model["name"], [first], [last], graph.constants))
    onnx.helper.set_model_props(model, {METADATA_KEY: metadata})
    return model


def rows_to_onnx(weights: Weights, origin: Mapping[str, Any]) -> onnx.ModelProto:
    """Returns a model of features. It takes them in the order of the table of training, and names them as `columns`."""
    graph, rows, frame = Graph(), INPUT, weights.frame
    assert isinstance(frame, RowFrame)
    if frame.listed:
        rows = graph.add("Gather", rows, frame.positions, axis=1)
    embed = functools.partial(weights.apply, weights.variables)
    embeddings = graph.trace(embed, Tensor(rows, (0, 1)), (frame.channels,))
    metadata = json.dumps({"format": ROWS_FORMAT, "columns": frame.listed or frame.columns, "run": origin})
    return _finished(graph, embeddings, weights, [frame.channels], metadata)


def to_onnx(weights: Weights, origin: Mapping[str, Any], *, size: int = 0) -> onnx.ModelProto:
    """Returns the model, with its weights inside. The graph turns insightface's scaling into the backbone's own.

    With `size`, it takes squares of that many pixels, and crops and resizes them itself.
    """
    graph, images, preprocessing = Graph(), INPUT, weights.preprocessing
    frame = fed = preprocessing.frame
    if frame.channels == 1:
        images = graph.add("Conv", images, _LUMA.reshape(1, 3, 1, 1), kernel_shape=[1, 1])
    if size:
        matrix, fed = _framing_matrix(frame, size), dataclasses.replace(frame, size=size, crop=1.0)
        images = graph.add("MatMul", graph.add("MatMul", matrix, images), matrix.T)

    def embed(scaled: Any) -> Any:
        return weights.apply(weights.variables, scaled / 2 + 0.5)

    embeddings = graph.trace(embed, Tensor(images, CHANNELS_FIRST), frame.shape)
    return _finished(graph, embeddings, weights, [3, fed.size, fed.size], describe_input(fed, INSIGHTFACE, run=origin))
