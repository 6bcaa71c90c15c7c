"""Translates the PyTorch weights of other projects. Each family has its own names, channel order and scaling."""

import dataclasses
import logging
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fairjax.data.images import Frame, Preprocessing
from fairjax.errors import InputError, check_choice
from fairjax.models.nets import iresnet, resnet
from fairjax.models.weights.trained import Weights, checked

Tensors = dict[str, np.ndarray]
_logger = logging.getLogger(__name__)
_OUR_EPSILON = 1e-5
_CVLFACE_PREFIXES = ("net.", "model.net.")
_SEQUENTIAL_FAMILIES = "adaface (BGR), tface (RGB) or cvlface (RGB, also for the AdaFace models that it publishes)"
_OTHER_NETWORKS = (
    "To evaluate another network, such as EdgeFace or MobileFaceNet, export it with torch.onnx.export and name the "
    "ONNX file."
)


@dataclasses.dataclass(frozen=True)
class Family:
    """How a family feeds pixels in [0, 1] to its network, and the epsilon of its BatchNorm."""

    mean: tuple[float, ...] = (0.5,)
    std: tuple[float, ...] = (0.5,)
    bgr: bool = False
    epsilon: float = _OUR_EPSILON

    def changed(self, changes: Mapping[str, Any]) -> "Family":
        """Applies changes to a `Feeding`, whose pixels go up to 255."""
        scaling: dict[str, Any] = {
            name: tuple(value / 255 for value in changes[name]) for name in ("mean", "std") if name in changes
        }
        bgr = changes["channels"] == "bgr" if "channels" in changes else self.bgr
        return dataclasses.replace(self, bgr=bgr, **scaling)

    @property
    def channels(self) -> str:
        return "bgr" if self.bgr else "rgb"

    def preprocessing(self, frame: Frame) -> Preprocessing:
        """Returns the scaling for RGB images, which the translated weights expect."""
        order = slice(None, None, -1 if self.bgr else 1)
        return Preprocessing(frame, self.mean[order], self.std[order])


FAMILIES = {
    "insightface": Family(),
    "magface": Family(mean=(0.0,), std=(1.0,), bgr=True, epsilon=2e-5),
    "adaface": Family(bgr=True),
    "cvlface": Family(),
    "tface": Family(),
    "imagenet": Family(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
}
# The first layer's name tells the naming scheme. All schemes are rewritten to the plain one, which is torchvision's.
_STEMS = {
    "layer1.0.conv1.weight": "plain",
    "input_layer.0.weight": "sequential",
    "embedder.embedder.convolution.weight": "transformers",
}
_SEQUENTIAL = {
    "input_layer": ("conv1", "bn1", "prelu"),
    "res_layer": ("bn1", "conv1", "bn2", "prelu", "conv2", "bn3"),
    "shortcut_layer": ("downsample.0", "downsample.1"),
    "output_layer": ("bn2", "dropout", "flatten", "fc", "features"),
}


def _from_sequential(tensors: Tensors) -> Tensors:
    """Renames AdaFace's and TFace's layers. They number all blocks in one sequence, so widths tell the stages."""
    blocks: dict[str, str] = {}
    widths: list[int] = []
    while f"body.{len(widths)}.res_layer.1.weight" in tensors:
        width = len(tensors[f"body.{len(widths)}.res_layer.1.weight"])
        blocks[f"body.{len(widths)}."] = f"layer{len({*widths, width})}.{widths.count(width)}."
        widths.append(width)

    def layer(match: re.Match[str]) -> str:
        return dict(enumerate(_SEQUENTIAL[match[1]])).get(int(match[2]), match[0])

    def rename(name: str) -> str:
        name = re.sub(r"^body\.\d+\.", lambda match: blocks.get(match[0], match[0]), name)
        return re.sub(rf"({'|'.join(_SEQUENTIAL)})\.(\d+)", layer, name)

    return {rename(name): tensor for name, tensor in tensors.items()}


def _from_transformers(name: str) -> str:
    name = name.replace("embedder.embedder.", "layer.0.")
    name = re.sub(r"encoder\.stages\.(\d+)\.layers", lambda match: f"layer{int(match[1]) + 1}", name)
    name = re.sub(r"layer\.(\d+)\.convolution", lambda match: f"conv{int(match[1]) + 1}", name)
    name = re.sub(r"layer\.(\d+)\.normalization", lambda match: f"bn{int(match[1]) + 1}", name)
    return name.replace("shortcut.convolution", "downsample.0").replace("shortcut.normalization", "downsample.1")


def _find_backbone(source: str, tensors: Tensors) -> tuple[str, str, Tensors]:
    """Returns the prefix under which the backbone lies, its naming scheme, and its tensors under the plain names."""
    found = [(name.removesuffix(stem), stem) for name in tensors for stem in _STEMS if name.endswith(stem)]
    if not found:
        if not tensors:
            raise InputError(f"{source} holds no tensors by name. Save the backbone's state_dict().")
        raise InputError(
            f"{source} holds tensors such as {next(iter(tensors))}, but no IResNet or ResNet, and no ViT as "
            f"transformers saves it. {_OTHER_NETWORKS}"
        )
    if len(found) > 1:
        raise InputError(
            f"{source} holds several networks, under {found[0][0]!r} and {found[1][0]!r}. Save one's state_dict()."
        )
    prefix, scheme = found[0][0], _STEMS[found[0][1]]
    own = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    if scheme == "transformers":
        own = {_from_transformers(name): tensor for name, tensor in own.items()}
    return prefix.removeprefix("state_dict."), scheme, _from_sequential(own) if scheme == "sequential" else own


def _guess_family(source: str, prefix: str, scheme: str, tensors: Tensors) -> str:
    if "prelu.weight" not in tensors:
        return "imagenet"
    if prefix in _CVLFACE_PREFIXES:
        return "cvlface"
    if scheme == "sequential" and prefix == "model.":
        return "adaface"
    if scheme == "plain" and "features." in prefix:
        return "magface"
    if scheme == "plain" and not _has_final_scale(tensors):
        return "insightface"
    options = _SEQUENTIAL_FAMILIES if scheme == "sequential" else "magface (BGR) or insightface (RGB)"
    raise InputError(
        f"The names in {source} do not tell how its images were fed. Choose {options}, "
        "with --family or, in a config, model.family."
    )


def _has_final_scale(tensors: Tensors) -> bool:
    return bool(np.any(tensors.get("features.weight", 1) != 1))


def _translate(tensors: Tensors, family: Family, neck: tuple[str, ...]) -> Tensors:
    arrays = {}
    for name, tensor in tensors.items():
        layer, _, kind = name.rpartition(".")
        if kind == "num_batches_tracked" or not (re.fullmatch(r"conv1|bn1|prelu|layer\d.*", layer) or layer in neck):
            continue
        layer = layer.replace("downsample.0", "downsample_conv").replace("downsample.1", "downsample_bn")
        path = ("neck/" if layer in neck else "trunk/") + layer.replace(".", "_", 1).replace(".", "/")
        tensor = tensor.astype(np.float32)
        if kind == "running_mean":
            arrays[f"batch_stats/{path}/mean"] = tensor
        elif kind == "running_var":  # Only the sum of the variance and epsilon matters.
            arrays[f"batch_stats/{path}/var"] = tensor + np.float32(family.epsilon - _OUR_EPSILON)
        elif kind != "weight":
            arrays[f"params/{path}/{kind}"] = tensor
        elif tensor.ndim == 4:
            kernel = tensor[:, ::-1] if family.bgr and layer == "conv1" else tensor
            arrays[f"params/{path}/kernel"] = kernel.transpose(2, 3, 1, 0)
        elif tensor.ndim == 2:  # PyTorch flattens channels first, and we flatten them last.
            by_channel = tensor.reshape(len(tensor), math.gcd(iresnet.WIDTHS[-1], tensor.shape[1]), -1)
            arrays[f"params/{path}/kernel"] = by_channel.T.reshape(-1, len(tensor))
        else:
            arrays[f"params/{path}/{'slope' if layer.endswith('prelu') else 'scale'}"] = tensor
    return arrays


def _name_of(source: str, layout: object, known: Mapping[str, object]) -> str:
    for name, candidate in known.items():
        if candidate == layout:
            return name
    raise InputError(
        f"{source} holds a network with the blocks {layout}, which is none of {', '.join(known)}. {_OTHER_NETWORKS}"
    )


def import_weights(source: str, tensors: Tensors, family: str = "", changes: Mapping[str, Any] = {}) -> Weights:
    """Returns the IResNet or ResNet among `tensors`. Heads and optimiser states beside it are left out.

    `changes` replace fields of the family's `Feeding`.
    """
    prefix, scheme, tensors = _find_backbone(source, tensors)
    family = family or _guess_family(source, prefix, scheme, tensors)
    check_choice("The family", family, FAMILIES)
    fed = FAMILIES[family].changed(changes)
    if fed.bgr and prefix in _CVLFACE_PREFIXES:
        _logger.warning(f"The names in {source} are CVLface's, whose models all take RGB. Use the family cvlface.")
    blocks = tuple(
        sum(bool(re.fullmatch(rf"layer{stage}\.\d+\.conv1\.weight", name)) for name in tensors) for stage in range(1, 5)
    )
    model = {"embedding_size": 0, "dropout": 0.0, "dtype": "float32"}
    if "prelu.weight" not in tensors:
        model["name"] = _name_of(source, (blocks, "layer1.0.conv3.weight" in tensors), resnet.LAYOUTS)
        arrays, size = _translate(tensors, fed, neck=()), 224
    else:
        arrays = _translate(tensors, fed, neck=("bn2", "fc", "features"))
        dense = arrays.get("params/neck/fc/kernel")
        if dense is None:
            raise InputError(f"{source} does not hold a whole IResNet: its dense layer is missing.")
        model |= {
            "name": _name_of(source, blocks, iresnet.BLOCKS),
            "embedding_size": dense.shape[1],
            "subsampling_shortcut": "layer1.0.downsample.0.weight" not in tensors,
            "final_scale": _has_final_scale(tensors),
        }
        if not model["final_scale"]:
            arrays.pop("params/neck/features/scale", None)
        if scheme == "sequential":
            arrays.setdefault("params/neck/features/bias", np.zeros(dense.shape[1], np.float32))
        size = 16 * max(math.isqrt(len(dense) // iresnet.WIDTHS[-1]), 1)
    return checked(Weights(source, family, model, arrays, fed.preprocessing(Frame(size)), fed.channels))
