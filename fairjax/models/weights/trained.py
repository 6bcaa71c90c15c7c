"""A backbone's weights on the host, whoever trained them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from ml_collections import ConfigDict

from fairjax.data.images import Frame, Preprocessing
from fairjax.errors import InputError, check_range
from fairjax.models.nets.backbones import build_backbone
from fairjax.models.nets.layers import Backbone
from fairjax.models.weights.feeding import Feeding


@dataclasses.dataclass(frozen=True)
class Weights:
    """A trained backbone.

    Attributes:
        source: where it came from, for messages.
        family: who wrote the file, such as `fairjax` or `magface`.
        model: the `model` section that builds it.
        arrays: by paths such as `params/trunk/conv1/kernel`. They expect RGB, whatever the family does.
        channels: the order in which the original network took its channels.
    """

    source: str
    family: str
    model: dict[str, Any]
    arrays: dict[str, np.ndarray]
    preprocessing: Preprocessing
    channels: str = "rgb"

    @property
    def frame(self) -> Frame:
        return self.preprocessing.frame

    @property
    def feeding(self) -> Feeding:
        """How the original network was fed."""
        order = slice(None, None, -1 if self.channels == "bgr" else 1)
        mean, std = (
            tuple(round(255 * value, 6) for value in values[order])
            for values in (self.preprocessing.mean, self.preprocessing.std)
        )
        return Feeding(mean, std, self.channels)

    @property
    def variables(self) -> dict[str, Any]:
        return traverse_util.unflatten_dict(self.arrays, sep="/")

    @property
    def backbone(self) -> Backbone:
        """The module, in float32 whatever it was trained in."""
        return build_backbone(ConfigDict(self.model | {"dtype": "float32"}))

    def apply(self, variables: Mapping[str, Any], pixels: jax.Array) -> Any:
        """Returns the embeddings of framed images in [0, 1]. `variables` are its own, on whichever device."""
        with jax.default_matmul_precision("highest"):  # A GPU's default, TF32, would change the scores.
            return self.backbone.apply(variables, self.preprocessing.normalize(pixels), train=False)


def expected_shapes(model: Mapping[str, Any], image_shape: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    """Returns the shape of each array of the backbone that `model` describes, without computing anything."""
    backbone = build_backbone(ConfigDict(model))
    images = jax.ShapeDtypeStruct((2, *image_shape), np.float32)
    variables = jax.eval_shape(lambda images: backbone.init(jax.random.key(0), images, train=False), images)
    return {name: leaf.shape for name, leaf in traverse_util.flatten_dict(variables, sep="/").items()}


def first_misfit(arrays: Mapping[str, np.ndarray], shapes: Mapping[str, tuple[int, ...]]) -> str | None:
    """Describes the first array that is missing, left over or misshapen. Returns None if all fit `shapes`."""
    for name in sorted(arrays.keys() | shapes.keys()):
        if name not in arrays or name not in shapes:
            return f"{name} is {'missing' if name in shapes else 'left over'}"
        if arrays[name].shape != shapes[name]:
            return f"{name} has the shape {arrays[name].shape} instead of {shapes[name]}"
    return None


def resized(weights: Weights, size: int) -> Weights:
    """Returns the same backbone for images of another size, if its arrays do not depend on the size."""
    check_range("--image-size", size, at_least=16, at_most=1024)
    frame = dataclasses.replace(weights.frame, size=size)
    if first_misfit(weights.arrays, expected_shapes(weights.model, frame.shape)):
        raise InputError(f"{weights.source} takes only {weights.frame.size} pixels. Leave out --image-size.")
    return dataclasses.replace(weights, preprocessing=dataclasses.replace(weights.preprocessing, frame=frame))


def checked(weights: Weights) -> Weights:
    """Returns the weights if they are finite, and fill their backbone exactly."""
    if misfit := first_misfit(weights.arrays, expected_shapes(weights.model, weights.preprocessing.frame.shape)):
        raise InputError(f"{weights.source} does not hold a whole {weights.model['name']}: {misfit}.")
    for name, array in weights.arrays.items():
        if not np.isfinite(array).all():
            raise InputError(f"{weights.source} holds NaN or infinity in {name}. Use an earlier checkpoint.")
    return weights
