"""Turns a traced JAX function of images into ONNX nodes, so that each backbone is defined only once.

The graph is the kind that deployment tools expect: channels first, with BatchNormalization, PRelu and MaxPool as nodes.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend import core

from fairjax.errors import InputError

TRACED_BATCH = 1009  # A prime that no layer's size is likely to equal, so a reshape that moves the batch shows.
CHANNELS_FIRST = (0, 3, 1, 2)
_EPSILON = 1e-5
_UNARY = {"tanh": "Tanh", "logistic": "Sigmoid", "exp": "Exp", "erf": "Erf", "sqrt": "Sqrt", "neg": "Neg"}
_BINARY = {"add": "Add", "sub": "Sub", "mul": "Mul", "div": "Div", "max": "Max", "min": "Min"}
_UNCHANGED = ("convert_element_type", "copy", "stop_gradient")
_CALLS = ("jit", "custom_jvp_call", "custom_vjp_call")
_POOLS = {"max_pool": (2, 0), "overlapping_max_pool": (3, 1)}
"""The window and the padding of each function in `layers` that becomes a MaxPool node."""


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A value in the graph.

    Attributes:
        order: the JAX axis that each of the graph's axes stands for.
        scale, shift: a pending affine map along JAX's last axis. Deferring it merges a chain of them into one node.
    """

    name: str
    order: tuple[int, ...]
    scale: Any = 1.0
    shift: Any = 0.0


class Graph:
    """Collects nodes and their constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Adds a node whose inputs are names or arrays, and returns the name of its output."""
        # In lower case, because insightface takes early nodes named Sub… and Mul… for a model that scales its pixels.
        name, names = f"{operator.lower()}_{len(self.nodes)}", []
        for position, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{name}_input_{position}")
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
                self.constants.append(onnx.numpy_helper.from_array(array, names[-1]))
        self.nodes.append(onnx.helper.make_node(operator, names, [name], name, **attributes))
        return name

    def place(self, value: Any, order: Sequence[int]) -> Any:
        """Returns a node's input with its axes in this order: a tensor's name, or a constant."""
        if not isinstance(value, Tensor):
            return np.transpose(value, order) if np.ndim(value) else value
        name = self._settled(value).name
        if value.order == tuple(order):
            return name
        return self.add("Transpose", name, perm=[value.order.index(axis) for axis in order])

    def _settled(self, x: Tensor) -> Tensor:
        if np.all(x.scale == 1) and np.all(x.shift == 0):
            return x
        scale, shift = np.broadcast_arrays(x.scale, x.shift)
        last = len(x.order) - 1
        if scale.size > 1 and x.order[1] == last:
            mean, variance = np.zeros(len(scale)), np.full(len(scale), 1 - _EPSILON)
            return Tensor(self.add("BatchNormalization", x.name, scale, shift, mean, variance), x.order)
        shape = [-1 if axis == last else 1 for axis in x.order]
        return Tensor(self.add("Add", self.add("Mul", x.name, scale.reshape(shape)), shift.reshape(shape)), x.order)

    def trace(self, function: Callable[[Any], Any], images: Tensor, image_shape: tuple[int, ...]) -> Tensor:
        """Adds what `function` does to float32 [batch, *image_shape], and returns its result."""
        traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((TRACED_BATCH, *image_shape), np.float32))
        return self._walk(traced, [images])[0]

    def _walk(self, closed: core.ClosedJaxpr, arguments: Sequence[Any]) -> list[Any]:
        jaxpr = closed.jaxpr
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True))

        def read(variable: Any) -> Any:
            return variable.val if isinstance(variable, core.Literal) else values[variable]

        for equation in jaxpr.eqns:
            inputs = [read(variable) for variable in equation.invars]
            values.update(zip(equation.outvars, self._translate(equation, inputs), strict=True))
        return [read(variable) for variable in jaxpr.outvars]

    def _translate(self, equation: core.JaxprEqn, inputs: list[Any]) -> list[Any]:
        primitive, settings = equation.primitive, equation.params
        if primitive.name in _CALLS:
            return self._call(settings, inputs)
        if not any(isinstance(value, Tensor) for value in inputs):
            result = primitive.bind(*inputs, **settings)
            return [np.asarray(value) for value in (result if primitive.multiple_results else [result])]
        if primitive.name in _BINARY:
            result = self._binary(primitive.name, *inputs)
        elif len(inputs) > 1 and all(isinstance(value, Tensor) for value in inputs):
            result = self._joined(primitive.name, settings, inputs)
        else:
            shapes = [getattr(variable.aval, "shape", ()) for variable in (equation.invars[0], equation.outvars[0])]
            result = self._layer(primitive.name, settings, inputs, *shapes)
        if result is None:
            raise InputError(f"This backbone cannot be exported: its use of {primitive.name} has no ONNX form here.")
        return [result]

    def _call(self, settings: dict[str, Any], inputs: list[Any]) -> list[Any]:
        called = settings.get("name")
        if called in _POOLS:
            (window, padding), x = _POOLS[called], self.place(inputs[0], CHANNELS_FIRST)
            pooled = self.add("MaxPool", x, kernel_shape=[window] * 2, strides=[2, 2], pads=[padding] * 4)
            return [Tensor(pooled, CHANNELS_FIRST)]
        if called == "softmax_of_last_axis":
            plain = tuple(sorted(inputs[0].order))
            return [Tensor(self.add("Softmax", self.place(inputs[0], plain), axis=-1), plain)]
        if called == "leaky_relu_by_channel":
            x = inputs[0]
            slope = np.reshape(inputs[1], [-1 if axis == len(x.order) - 1 else 1 for axis in x.order[1:]])
            return [Tensor(self.add("PRelu", self.place(x, x.order), slope), x.order)]
        return self._walk(settings.get("jaxpr") or settings["call_jaxpr"], inputs)

    def _binary(self, operation: str, x: Any, y: Any) -> Tensor | None:
        if any(np.shape(value)[:1] == (TRACED_BATCH,) for value in (x, y) if not isinstance(value, Tensor)):
            return None
        if isinstance(x, Tensor) and not isinstance(y, Tensor) and np.prod(np.shape(y)[:-1]) == 1:
            constant = np.asarray(y, np.float64).ravel()
            if operation in ("add", "sub"):
                return dataclasses.replace(x, shift=x.shift + (constant if operation == "add" else -constant))
            if operation in ("mul", "div"):
                factor = constant if operation == "mul" else 1 / constant
                return dataclasses.replace(x, scale=x.scale * factor, shift=x.shift * factor)
            if operation == "max" and not constant.any():
                return Tensor(self.add("Relu", self.place(x, x.order)), x.order)
        order = max((value.order for value in (x, y) if isinstance(value, Tensor)), key=len)
        return Tensor(self.add(_BINARY[operation], self.place(x, order), self.place(y, order)), order)

    def _joined(self, name: str, settings: dict[str, Any], inputs: list[Tensor]) -> Tensor | None:
        """Translates a concatenation, or a product of two stacks of matrices."""
        plain = tuple(sorted(inputs[0].order))
        if name == "concatenate" and settings["dimension"]:
            return Tensor(
                self.add("Concat", *(self.place(x, plain) for x in inputs), axis=settings["dimension"]), plain
            )
        stacked = (plain[-1:], plain[-2:-1]), (plain[:-2], plain[:-2])
        if name == "dot_general" and len(plain) > 2 and settings["dimension_numbers"] == stacked:
            return Tensor(self.add("MatMul", *(self.place(x, plain) for x in inputs)), plain)
        return None

    def _layer(
        self, name: str, settings: dict[str, Any], inputs: list[Any], before: tuple[int, ...], after: tuple[int, ...]
    ) -> Tensor | None:
        """Translates an operation on one tensor, whose shape goes from `before` to `after`."""
        x, plain = inputs[0], tuple(range(len(after)))
        if not isinstance(x, Tensor) or after[:1] != (TRACED_BATCH,) or any(isinstance(y, Tensor) for y in inputs[1:]):
            return None
        if name in _UNCHANGED:
            return x
        if name == "conv_general_dilated":
            return self._convolution(x, inputs[1], settings)
        if name == "dot_general" and settings["dimension_numbers"] == (((len(before) - 1,), (0,)), ((), ())):
            return Tensor(self.add("MatMul", self.place(x, plain), inputs[1]), plain)
        if name in ("reshape", "squeeze", "broadcast_in_dim") and np.prod(before) == np.prod(after):
            return Tensor(self.add("Reshape", self.place(x, range(len(before))), [-1, *after[1:]]), plain)
        if name == "transpose":
            return Tensor(self.place(x, x.order), tuple(settings["permutation"].index(axis) for axis in x.order))
        source = self.place(x, x.order)
        if name in _UNARY:
            return Tensor(self.add(_UNARY[name], source), x.order)
        if name == "rsqrt":
            return Tensor(self.add("Reciprocal", self.add("Sqrt", source)), x.order)
        if name in ("square", "integer_pow"):
            return Tensor(self.add("Pow", source, float(settings.get("y", 2))), x.order)
        if name == "slice":
            bounds = settings["start_indices"], settings["limit_indices"], settings["strides"] or [1] * len(before)
            starts, ends, steps = ([values[axis] for axis in x.order[1:]] for values in bounds)
            return Tensor(self.add("Slice", source, starts, ends, plain[1:], steps), x.order)
        if name == "pad" and not any(between for _, _, between in settings["padding_config"]):
            pads = [settings["padding_config"][axis][end] for end in (0, 1) for axis in x.order]
            return Tensor(self.add("Pad", source, pads, np.float32(inputs[1])), x.order)
        if name == "reduce_sum":
            summed = self.add("ReduceSum", source, [x.order.index(axis) for axis in settings["axes"]], keepdims=0)
            kept = [axis for axis in x.order if axis not in settings["axes"]]
            return Tensor(summed, tuple(sorted(kept).index(axis) for axis in kept))
        return None

    def _convolution(self, x: Tensor, kernel: np.ndarray, settings: dict[str, Any]) -> Tensor | None:
        layout = settings["dimension_numbers"]
        if settings["lhs_dilation"] != (1, 1):
            return None
        kernel = np.transpose(kernel, layout.rhs_spec)
        convolved = self.add(
            "Conv",
            self.place(x, layout.lhs_spec),
            kernel,
            kernel_shape=kernel.shape[2:],
            strides=settings["window_strides"],
            pads=np.transpose(settings["padding"]).ravel().tolist(),
            dilations=settings["rhs_dilation"],
            group=settings["feature_group_count"],
        )
        return Tensor(convolved, tuple(layout.out_spec))
