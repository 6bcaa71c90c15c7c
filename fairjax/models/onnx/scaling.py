"""Reads from an ONNX graph which range of pixel values it expects, if it scales its own input."""

from pathlib import Path

import numpy as np
import onnx

from fairjax.models.weights.feeding import INSIGHTFACE, UNSCALED, ZERO_TO_ONE, Feeding

_ARITHMETIC = ("Add", "Sub", "Mul", "Div")
_KEEP_VALUES = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Transpose")
# These move, select or round pixels, and leave their range as it is.
_KEEP_RANGE = (*_KEEP_VALUES, "Gather", "Slice", "Split", "Concat", "Resize", "QuantizeLinear", "DequantizeLinear")


class _Graph:
    """Follows edges, because conversion and quantisation reorder a graph's nodes."""

    def __init__(self, graph: onnx.GraphProto, folder: Path) -> None:
        self._nodes, self._folder = graph.node, folder
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}
        self._producers = {name: node for node in graph.node for name in node.output}

    def consumer(self, name: str) -> onnx.NodeProto | None:
        return next((node for node in self._nodes if name in node.input and node.op_type != "Shape"), None)

    def constant(self, name: str) -> np.ndarray | None:
        """Returns the flattened values of a constant, or None for anything that is computed otherwise."""
        if name in self._initializers:
            return onnx.numpy_helper.to_array(self._initializers[name], str(self._folder)).astype(float).ravel()
        node = self._producers.get(name, onnx.NodeProto())
        if node.op_type == "Constant":
            value = onnx.helper.get_attribute_value(node.attribute[0])
            is_tensor = isinstance(value, onnx.TensorProto)
            return np.ravel(onnx.numpy_helper.to_array(value, str(self._folder)) if is_tensor else value).astype(float)
        if node.op_type in _KEEP_VALUES:
            return self.constant(node.input[0])
        if node.op_type == "DequantizeLinear":
            parts = [self.constant(each) for each in node.input if each]
            known = [part for part in parts if part is not None]
            if len(known) == len(parts) and all(part.size in (1, 3) for part in known):
                zero = known[2] if len(known) == 3 else 0
                return (known[0] - zero) * known[1]
        return None

    def number(self, name: str) -> float | None:
        """Returns the mean of a constant that has one value, or one for each channel."""
        values = self.constant(name)
        return float(values.mean()) if values is not None and values.size in (1, 3) else None


def _leading_map(graph: _Graph, name: str) -> tuple[float, float]:
    """Returns the factor and the shift of the affine map with which the graph begins."""
    factor, shift = 1.0, 0.0
    while (node := graph.consumer(name)) is not None:
        if node.op_type in _ARITHMETIC:
            is_first = node.input[0] == name
            number = graph.number(node.input[1 if is_first else 0])
            if number is None or (node.op_type == "Div" and not (is_first and number)):
                break
            if node.op_type == "Add":
                shift += number
            elif node.op_type == "Sub":
                factor, shift = (factor, shift - number) if is_first else (-factor, number - shift)
            else:
                multiplier = number if node.op_type == "Mul" else 1 / number
                factor, shift = factor * multiplier, shift * multiplier
        elif node.op_type == "BatchNormalization":  # Its statistics are those of the training images.
            mean, variance = graph.number(node.input[3]), graph.number(node.input[4])
            if mean is not None and variance:
                factor, shift = factor / variance**0.5, (shift - mean) / variance**0.5
            break
        elif node.op_type not in _KEEP_RANGE:
            break
        name = node.output[0]
    return factor, shift


def expected_feeding(graph: onnx.GraphProto, images: str, folder: Path) -> Feeding:
    """Returns the usual feeding that suits the graph's own scaling of its input `images`.

    A network wants values around 0, so the input that the graph maps to 0 is mid-grey: about 127 for pixels from 0 to
    255, and about 0.5 for pixels from 0 to 1. A graph that only multiplies converts one of these ranges to the other.
    `folder` holds any weights that are stored beside the graph.
    """
    factor, shift = _leading_map(_Graph(graph, folder), images)
    if factor == 0:
        return INSIGHTFACE
    centre = -shift / factor
    if centre > 30 or abs(factor) < 1 / 30:
        return UNSCALED
    if 0.25 < centre < 0.75 or (centre == 0 and factor > 200):
        return ZERO_TO_ONE
    return INSIGHTFACE
