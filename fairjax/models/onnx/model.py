"""Runs an ONNX face model: finds out what it takes and gives, and feeds it accordingly."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from fairjax.data.images import Frame
from fairjax.errors import InputError, RunError
from fairjax.models.batching import Batched, gpu_batch_size
from fairjax.models.onnx.runtime import CUDA, Session
from fairjax.models.onnx.scaling import expected_feeding
from fairjax.models.weights.feeding import UNSCALED, Feeding, feeding_changes
from fairjax.models.weights.saved import METADATA_KEY, read_description, restore_frame

FORMAT = 2
MODEL_MARK = "fairjax.debias"  # The metadata key of a model that ends in a map.
_USUAL_SIZE = 112
_SAME_COSINE = 0.999
_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}
_CPU_BATCH = 4  # Larger batches overflow the caches: at 32, a MobileFaceNet takes 1.5 times as long an image.
_ASSUMED_GPU_BYTES = 8 * 2**30  # ONNX Runtime does not say how much memory is free.


def describe_input(frame: Frame, feeding: Feeding, *, layout: str = "NCHW", **more: Any) -> str:
    """Returns the JSON that `OnnxModel` reads from the metadata. Format 1 has no BGR, and one mean for all channels."""
    mean, std = (numbers[0] if len(numbers) == 1 else numbers for numbers in (feeding.mean, feeding.std))
    fed = {"layout": layout, "channel_order": feeding.channels.upper(), "mean": mean, "std": std}
    fits_first_format = feeding.channels == "rgb" and len(feeding.mean) == len(feeding.std) == 1
    preprocessing = fed | {"frame": dataclasses.asdict(frame)}
    return json.dumps({"format": 1 if fits_first_format else FORMAT, "preprocessing": preprocessing, **more})


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yields the nodes of a graph, and of its branches and loops."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def unused_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    read = {name for node in all_nodes(graph) for name in node.input} | {each.name for each in graph.output}
    return [each for each in graph.input if each.name not in read]


def _is_training(node: onnx.NodeProto) -> bool:
    """Only in training mode does BatchNorm give its statistics as further outputs."""
    return node.op_type == "BatchNormalization" and len(node.output) > 1


def _training_mode_error(path: Path, sign: str) -> InputError:
    return InputError(
        f"{path} was exported in training mode: {sign}. No figure of it would be that of the deployed model. "
        "Call model.eval(), and export it again."
    )


def _input_form(path: Path, inputs: list[Any]) -> tuple[str, int | None, int | None]:
    """Returns the input's layout, its batch size and the side of its images. A size that is free is None."""
    if len(inputs) == 1 and len(inputs[0].shape) == 4 and inputs[0].type in _TYPES:
        batch, *image = (size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape)
        if image[0] == 3 and image[1] == image[2]:
            return "NCHW", batch, image[1]
        if image[2] == 3 and image[0] == image[1]:
            return "NHWC", batch, image[0]
    if len(inputs) > 1:
        raise InputError(
            f"{path} needs {len(inputs)} inputs, beginning with {inputs[0].name!r} and {inputs[1].name!r}, and a face "
            "model takes only images. If the others are its weights, export it again with export_params=True."
        )
    taken = f"{inputs[0].type} {inputs[0].shape}" if inputs else "nothing"
    raise InputError(f"{path} takes {taken}. A face model must take [batch, 3, size, size] or [batch, size, size, 3].")


def _embedding_output(path: Path, outputs: Mapping[str, np.ndarray], images: int) -> str:
    """Returns the name of the embedding, given the outputs for a number of `images`.

    Other outputs may hold one number for each image, as AdaFace's norm does. Beside larger ones, the name decides.
    """
    larger = {name: np.shape(array) for name, array in outputs.items() if np.size(array) > images}
    vectors = [name for name, shape in larger.items() if math.prod(shape) == images * max(shape[1:], default=0)]
    if len(larger) > 1:
        vectors = [name for name in vectors if name.lower().startswith(("embed", "feat"))]
    if len(vectors) == 1:
        return vectors[0]
    given = ", ".join(f"{name} {list(np.shape(array))}" for name, array in outputs.items())
    raise InputError(
        f"{path} gives {given}, not one vector for each image. If it is a detector, name the recognition model. "
        "Otherwise export it with the embedding as its only output, or name that output `embedding`."
    )


def _changes(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether the first embedding of two batches differs in its direction, beyond rounding."""
    return bool(first[0] @ second[0] < _SAME_COSINE * np.linalg.norm(first[0]) * np.linalg.norm(second[0]))


class OnnxModel:
    """Maps framed RGB images to embeddings. `changes` replace fields of the feeding that the file suggests.

    Attributes:
        frame: how images are cut to the model's size. Our own exports record it.
        feeding: how their pixels are scaled and ordered.
        layout: `NCHW` or `NHWC`.
        input, output: the names of the images among the inputs, and of the embedding among the outputs.
        metadata: the file's own.
        weight_files: the files beside it that hold its weights.
        provider: the execution provider that runs it.
    """

    def __init__(self, path: Path, changes: Mapping[str, Any] = {}, *, cpu_only: bool = False) -> None:
        self._session = Session(path, cpu_only=cpu_only)
        self.provider = self._session.provider
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if any(map(_is_training, all_nodes(model.graph))):
            raise _training_mode_error(path, "its BatchNorm layers use the statistics of each batch")
        self._session.ignore(unused_inputs(model.graph))
        self.layout, batch_size, side = _input_form(path, self._session.inputs)
        self.input, self._dtype = self._session.inputs[0].name, _TYPES[self._session.inputs[0].type]
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        tensors = [*model.graph.initializer, *(each.t for node in model.graph.node for each in node.attribute)]
        places = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
        self.weight_files = [path.parent / place for place in sorted(places)]
        if METADATA_KEY in self.metadata:
            with read_description(path, self.metadata[METADATA_KEY], FORMAT) as description:
                fed = description["preprocessing"]
                self.frame = restore_frame(fed["frame"])
                feeding = Feeding(**feeding_changes(fed["mean"], fed["std"], fed["channel_order"]))
        else:
            self.frame = Frame(side or _USUAL_SIZE)
            feeding = UNSCALED if self._dtype == np.uint8 else expected_feeding(model.graph, self.input, path.parent)
        self.feeding = dataclasses.replace(feeding, **changes)
        if self._dtype == np.uint8 and (any(self.feeding.mean) or set(self.feeding.std) != {1}):
            raise InputError(f"{path} takes bytes, which cannot be scaled. Leave out --mean and --std.")

        trial = np.random.default_rng(0).integers(0, 256, (batch_size or 2, *self.frame.shape), np.uint8)
        first = trial[: batch_size or 1]
        outputs = self._session.run(self._prepared(first))
        self.output = _embedding_output(path, outputs, len(first))
        if _changes(outputs[self.output].astype(np.float32).reshape(len(first), -1), self._compute(first)):
            raise _training_mode_error(path, "it gives one image two different embeddings, as dropout does")
        if batch_size is None and not self._can_batch(trial):
            batch_size = 1
        # Dynamic quantisation rounds by the range of the whole batch, and is sound on one image at a time.
        is_quantised = any(node.op_type == "DynamicQuantizeLinear" for node in all_nodes(model.graph))
        if len(trial) > 1 and not is_quantised and self._mixes(trial):
            raise _training_mode_error(path, "an image's embedding depends on the others in its batch")
        on_gpu = self.provider == CUDA
        largest = gpu_batch_size(self.frame.size, _ASSUMED_GPU_BYTES) if on_gpu else _CPU_BATCH
        self._batched = Batched(self._compute, [batch_size] if batch_size else range(1, largest + 1), on_gpu=on_gpu)

    @property
    def takes(self) -> str:
        side = self.frame.size
        shape = f"[batch, 3, {side}, {side}]" if self.layout == "NCHW" else f"[batch, {side}, {side}, 3]"
        return f"{shape}, {self.feeding}"

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self._batched(images)

    def _can_batch(self, images: np.ndarray) -> bool:
        """Some exports declare a free batch size, but reshape to one row or scale the batch as a whole."""
        alone = self._compute(images[:1])[0]
        try:
            together = self._compute(images)[0]
        except (RunError, ValueError):
            return False
        return together.shape == alone.shape and bool(np.linalg.norm(together - alone) <= 0.01 * np.linalg.norm(alone))

    def _mixes(self, images: np.ndarray) -> bool:
        darker = np.concatenate([images[:1], images[1:] // 4])
        try:
            found = self._compute(images), self._compute(darker)
        except (RunError, ValueError):  # It takes one image at a time.
            return False
        return _changes(*found)

    def _prepared(self, images: np.ndarray) -> np.ndarray:
        scaled = self.feeding.apply(np.broadcast_to(images, (*images.shape[:3], 3)))
        return np.ascontiguousarray(scaled.transpose(0, 3, 1, 2) if self.layout == "NCHW" else scaled, self._dtype)

    def _compute(self, images: np.ndarray) -> np.ndarray:
        return self._session.run(self._prepared(images))[self.output].astype(np.float32).reshape(len(images), -1)
