"""Writes a map as an ONNX model, alone or after a face model."""

import json

import numpy as np
import onnx

from fairjax.debias.map import FORMAT, DebiasMap
from fairjax.debias.steps import CAP_RANK, Lift, Recentring
from fairjax.errors import InputError
from fairjax.models.onnx.export import OPSET, new_model
from fairjax.models.onnx.graph import Graph
from fairjax.models.onnx.model import MODEL_MARK, all_nodes, unused_inputs

INPUT, OUTPUT = "embedding", "debiased"
_PREFIX = "fairjax_debias/"
_OLDEST_OPSET = 8  # Where Min learnt to broadcast.


def _unit(graph: Graph, rows: str) -> str:
    return graph.add("LpNormalization", rows, axis=1, p=2)


def _recentred(graph: Graph, rows: str, fitted: Recentring, opset: int) -> str:
    query = _unit(graph, graph.add("MatMul", graph.add("Sub", rows, fitted.centre), fitted.metric))
    affinities = graph.add("MatMul", query, fitted.keys.T)
    if opset < 10:
        highest = graph.add("TopK", affinities, axis=1, k=CAP_RANK)
    else:
        highest = graph.add("TopK", affinities, np.array([CAP_RANK]), axis=1)
    graph.nodes[-1].output.append("unused_positions")
    capped = graph.add("Min", affinities, graph.add("Gather", highest, np.array([CAP_RANK - 1]), axis=1))
    weights = graph.add("Softmax", graph.add("Add", capped, fitted.log_weights), axis=1)
    shifted = graph.add("Sub", rows, graph.add("MatMul", weights, fitted.shifts))
    return _unit(graph, shifted if fitted.scaling is None else graph.add("MatMul", shifted, fitted.scaling))


def _lifted(graph: Graph, unit: str, rows: str, lift: Lift) -> str:
    def dots(first: str, second: str, size: int) -> str:
        # ReduceSum names its axes differently from one opset to the next.
        return graph.add("MatMul", graph.add("Mul", first, second), np.ones((size, 1)))

    groups = lift.groups
    query = _unit(graph, graph.add("MatMul", graph.add("Sub", unit, groups.centre), groups.whitening))
    squares = [dots(graph.add("MatMul", query, form), query, len(form)) for form in groups.forms]
    linear = graph.add("Add", graph.add("MatMul", query, groups.slopes), groups.biases)
    logits = graph.add("Add", graph.add("Concat", *squares, axis=1), linear)
    if lift.anchors is not None and lift.anchor_biases is not None:
        logits = graph.add("Add", graph.add("MatMul", logits, lift.anchors), lift.anchor_biases)
    height = graph.add("MatMul", graph.add("Softmax", logits, axis=1), lift.heights[:, None])
    if lift.spread is not None:
        spread = graph.add("MatMul", rows, lift.spread)
        height = graph.add("Sub", height, graph.add("Sqrt", dots(spread, spread, len(lift.axis))))
    lowest, highest = lift.bounds
    height = graph.add("Min", graph.add("Max", height, lowest), highest)
    along = graph.add("Mul", graph.add("MatMul", rows, lift.axis[:, None]), lift.axis)
    flat = graph.add(
        "Mul", graph.add("Sqrt", graph.add("Sub", 1.0, height)), _unit(graph, graph.add("Sub", rows, along))
    )
    return _unit(graph, graph.add("Add", flat, graph.add("Mul", graph.add("Sqrt", height), lift.axis)))


def _graph(fitted: DebiasMap, opset: int) -> onnx.GraphProto:
    """Returns the map as a graph in `opset`. A face model that it joins must keep its own opset."""
    graph = Graph()
    unit = _unit(graph, graph.add("Flatten", graph.add("Cast", INPUT, to=onnx.TensorProto.FLOAT), axis=1))
    rows = _recentred(graph, unit, fitted.recentring, opset) if fitted.recentring else unit
    if fitted.lift:
        _lifted(graph, unit, rows, fitted.lift)
    graph.nodes[-1].output[0] = OUTPUT
    first, last = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", fitted.size])
        for name in (INPUT, OUTPUT)
    )
    return onnx.helper.make_graph(graph.nodes, "debias", [first], [last], graph.constants)


def _marked(model: onnx.ModelProto, fitted: DebiasMap) -> onnx.ModelProto:
    """A face model's own entry `threshold` is replaced, since it does not suit the mapped embeddings."""
    mark = {"format": FORMAT, "map_sha256": fitted.digest, "threshold": fitted.threshold, "fmr": fitted.fmr}
    metadata = {entry.key: entry.value for entry in model.metadata_props} | {MODEL_MARK: json.dumps(mark)}
    if fitted.threshold is not None:
        metadata["threshold"] = repr(fitted.threshold)
    onnx.helper.set_model_props(model, metadata)
    return model


def map_to_onnx(fitted: DebiasMap) -> onnx.ModelProto:
    """Returns a model from [batch, size] embeddings of any length to mapped ones of length 1."""
    return _marked(new_model(_graph(fitted, OPSET)), fitted)


def join(model: onnx.ModelProto, output: str, fitted: DebiasMap, where: object) -> onnx.ModelProto:
    """Appends the map to a face model's `output`, in place. The input and the outputs keep their names."""
    if any(entry.key == MODEL_MARK for entry in model.metadata_props):
        raise InputError(f"{where} already ends in a map. Name the model without it.")
    opset = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), 0)
    if opset < _OLDEST_OPSET:
        raise InputError(f"{where} has ONNX opset {opset}, and the map needs {_OLDEST_OPSET}. Export it again.")
    tail, graph = onnx.compose.add_prefix_graph(_graph(fitted, opset), _PREFIX), model.graph
    tail.node[-1].output[0] = tail.output[0].name = output
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [_PREFIX + INPUT if each == output else each for each in names]
    # Published models often declare a batch of 1 for everything but their input, although they take any batch.
    del graph.value_info[:]
    weights = {tensor.name for tensor in graph.initializer}
    for value in unused_inputs(graph):
        if value.name not in weights:
            graph.input.remove(value)
    for node in all_nodes(graph):  # PyTorch notes each node's stack trace here, with the paths of its author's files.
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    images = next(value for value in graph.input if value.name not in weights)
    tail.output[0].type.tensor_type.shape.dim[0].CopyFrom(images.type.tensor_type.shape.dim[0])
    graph.node.extend(tail.node)
    graph.initializer.extend(tail.initializer)
    next(value for value in graph.output if value.name == output).CopyFrom(tail.output[0])
    model.ir_version = max(model.ir_version, 4)  # Before 4, every constant had to be an input too.
    return _marked(model, fitted)
