"""Translates the PyTorch weights of other projects. Each family has its own names, channel order and scaling."""

import dataclasses
import functools
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fairjax.data.images import Frame
from fairjax.errors import InputError, check_choice
from fairjax.models.nets import iresnet, resnet
from fairjax.models.weights.feeding import IMAGENET, INSIGHTFACE, ZERO_TO_ONE, Feeding
from fairjax.models.weights.trained import Weights, checked

Tensors = dict[str, np.ndarray]
_OUR_EPSILON, _MAGFACE_EPSILON = 1e-5, 2e-5
_IMAGENET_CLASSES = 1000
_TRUNK = r"conv1|bn1|prelu|layer\d.*"
_CVLFACE_PREFIXES = ("net.", "model.net.")
_SEQUENTIAL_FAMILIES = "adaface (BGR), tface (RGB) or cvlface (RGB, also for the AdaFace models that it publishes)"
_OTHER_NETWORKS = (
    "To evaluate another network, such as EdgeFace or MobileFaceNet, export it with torch.onnx.export and name the "
    "ONNX file."
)


FAMILIES = {
    "insightface": INSIGHTFACE,
    "magface": dataclasses.replace(ZERO_TO_ONE, channels="bgr"),
    "adaface": Feeding(channels="bgr"),
    "cvlface": INSIGHTFACE,
    "tface": INSIGHTFACE,
    "imagenet": IMAGENET,
    "resnet": IMAGENET,  # Its `fc` gives the embedding, where that of `imagenet` is a classifier.
}
# The first layer's name tells the naming scheme. All schemes are rewritten to the plain one, which is torchvision's.
_STEMS = {
    "layer1.0.conv1.weight": "plain",
    "4.0.conv1.weight": "children",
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


def _from_children(tensors: Tensors) -> Tensors:
    """Renames the layers of `nn.Sequential(*resnet.children())`. The first that follows the pooling is `fc`."""
    names = {"0": "conv1", "1": "bn1", "4": "layer1", "5": "layer2", "6": "layer3", "7": "layer4"}
    later = [name.partition(".")[0] for name in tensors if re.match(r"([89]|[0-9]{2})\.", name)]
    if later:
        names[min(later, key=int)] = "fc"
    return {re.sub(r"^[0-9]+", lambda match: names.get(match[0], match[0]), name): tensors[name] for name in tensors}


def _from_transformers(name: str) -> str:
    name = name.replace("embedder.embedder.", "layer.0.")
    name = re.sub(r"encoder\.stages\.(\d+)\.layers", lambda match: f"layer{int(match[1]) + 1}", name)
    name = re.sub(r"layer\.(\d+)\.convolution", lambda match: f"conv{int(match[1]) + 1}", name)
    name = re.sub(r"layer\.(\d+)\.normalization", lambda match: f"bn{int(match[1]) + 1}", name)
    return name.replace("shortcut.convolution", "downsample.0").replace("shortcut.normalization", "downsample.1")


def _find_backbone(source: str, tensors: Tensors) -> tuple[str, str, Tensors]:
    """Returns the prefix under which the backbone lies, its naming scheme, and its tensors under the plain names."""
    found = [(name.removesuffix(stem), stem) for name in tensors for stem in _STEMS if f".{name}".endswith(f".{stem}")]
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
    if scheme == "children":
        own = _from_children(own)
    return prefix.removeprefix("state_dict."), scheme, _from_sequential(own) if scheme == "sequential" else own


def _after_pooling(tensors: Tensors) -> Tensors:
    return {name: tensor for name, tensor in tensors.items() if not re.match(rf"({_TRUNK})\.", name)}


def _guess_family(source: str, prefix: str, scheme: str, tensors: Tensors) -> str:
    if "prelu.weight" not in tensors:
        last = _after_pooling(tensors)
        dense = next((name for name in last if last[name].ndim == 2), None)
        if dense is None or len(last[dense]) == _IMAGENET_CLASSES:
            return "imagenet"
        raise InputError(
            f"{source} holds a ResNet whose {dense} maps {last[dense].shape[1]} features to {len(last[dense])}. If "
            "that gives the embedding, choose the family resnet. For a classifier or a projector, choose imagenet, "
            "which leaves it out. Use --family or, in a config, model.family."
        )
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


def _translate(tensors: Tensors, neck: tuple[str, ...], *, bgr: bool, epsilon: float) -> Tensors:
    arrays = {}
    for name, tensor in tensors.items():
        layer, _, kind = name.rpartition(".")
        if kind == "num_batches_tracked" or not (re.fullmatch(_TRUNK, layer) or layer in neck):
            continue
        layer = layer.replace("downsample.0", "downsample_conv").replace("downsample.1", "downsample_bn")
        path = ("neck/" if layer in neck else "trunk/") + layer.replace(".", "_", 1).replace(".", "/")
        tensor = tensor.astype(np.float32)
        if kind == "running_mean":
            arrays[f"batch_stats/{path}/mean"] = tensor
        elif kind == "running_var":  # Only the sum of the variance and epsilon matters.
            arrays[f"batch_stats/{path}/var"] = tensor + np.float32(epsilon - _OUR_EPSILON)
        elif kind != "weight":
            arrays[f"params/{path}/{kind}"] = tensor
        elif tensor.ndim == 4:
            kernel = tensor[:, ::-1] if bgr and layer == "conv1" else tensor
            arrays[f"params/{path}/kernel"] = kernel.transpose(2, 3, 1, 0)
        elif tensor.ndim == 2 and "prelu.weight" not in tensors:
            arrays[f"params/{path}/kernel"] = tensor.T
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
    fed = dataclasses.replace(FAMILIES[family], **changes)
    if fed.channels == "bgr" and prefix in _CVLFACE_PREFIXES and "channels" not in changes:
        raise InputError(
            f"The names in {source} are CVLface's, whose models all take RGB. Use the family cvlface. If this one does "
            "take BGR, add --channels=bgr or, in a config, model.input_channels=bgr."
        )
    epsilon = _MAGFACE_EPSILON if family == "magface" else _OUR_EPSILON
    translate = functools.partial(_translate, tensors, bgr=fed.channels == "bgr", epsilon=epsilon)
    blocks = tuple(
        sum(bool(re.fullmatch(rf"layer{stage}\.\d+\.conv1\.weight", name)) for name in tensors) for stage in range(1, 5)
    )
    model = {"embedding_size": 0, "dropout": 0.0, "dtype": "float32"}
    if "prelu.weight" not in tensors:
        model["name"] = _name_of(source, (blocks, "layer1.0.conv3.weight" in tensors), resnet.LAYOUTS)
        arrays, size = translate(neck=("fc",) if family == "resnet" else ()), 224
        if family == "resnet":
            last = _after_pooling(tensors)
            if last.keys() - {"fc.bias"} != {"fc.weight"}:
                raise InputError(
                    f"The family resnet ends in one dense layer, fc, and {source} ends in "
                    f"{', '.join(list(last)[:4]) or 'its pooling'}. {_OTHER_NETWORKS}"
                )
            model["embedding_size"] = len(last["fc.weight"])
            arrays.setdefault("params/neck/fc/bias", np.zeros(len(last["fc.weight"]), np.float32))
    else:
        arrays = translate(neck=("bn2", "fc", "features"))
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
