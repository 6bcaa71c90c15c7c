"""The PyTorch side of `train_step.py`: IResNet with an ArcFace head, set up for speed.

Tensors are channels-last, SGD is fused, batches come from pinned memory, and a step never waits for the device.
A GPU adds cuDNN's autotuner, TF32, and bfloat16 autocast for the trunk and the class cosines.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from ml_collections import ConfigDict
from torch import nn
from torch.nn import functional

Parameters = Mapping[str, Any]
"""A part of our parameter tree, as NumPy arrays."""


def _filled(module: nn.Module, **arrays: np.ndarray) -> nn.Module:
    with torch.no_grad():
        for name, array in arrays.items():
            getattr(module, name).copy_(torch.tensor(array))
    return module


def _conv(source: Parameters, stride: int = 1) -> nn.Module:
    side, _, before, after = source["kernel"].shape
    conv = nn.Conv2d(before, after, side, stride, side // 2, bias=False)
    return _filled(conv, weight=source["kernel"].transpose(3, 2, 0, 1))


def _norm(source: Parameters) -> nn.Module:
    return _filled(nn.BatchNorm2d(len(source["bias"])), weight=source["scale"], bias=source["bias"])


def _prelu(source: Parameters) -> nn.Module:
    return _filled(nn.PReLU(len(source["slope"])), weight=source["slope"])


class Block(nn.Module):
    def __init__(self, source: Parameters) -> None:
        super().__init__()
        stride = 2 if "downsample_conv" in source else 1
        first = _norm(source["bn1"]), _conv(source["conv1"]), _norm(source["bn2"]), _prelu(source["prelu"])
        self.branch = nn.Sequential(*first, _conv(source["conv2"], stride), _norm(source["bn3"]))
        shortcut = (_conv(source["downsample_conv"], stride), _norm(source["downsample_bn"])) if stride > 1 else ()
        self.shortcut = nn.Sequential(*shortcut)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.branch(x) + self.shortcut(x)


class ArcFace(nn.Module):
    """Maps uint8 [batch, height, width, 3] and labels to the mean loss. It starts from our `parameters`."""

    def __init__(self, parameters: Parameters, *, scale: float, margin: float, mixed: bool) -> None:
        super().__init__()
        self.scale, self.margin, self.mixed = scale, margin, mixed
        trunk, neck = parameters["backbone"]["trunk"], parameters["backbone"]["neck"]
        places = itertools.product(range(1, 5), range(len(trunk)))
        blocks = [Block(trunk[name]) for stage, block in places if (name := f"layer{stage}_{block}") in trunk]
        stem = _conv(trunk["conv1"]), _norm(trunk["bn1"]), _prelu(trunk["prelu"])
        self.trunk = nn.Sequential(*stem, *blocks, _norm(neck["bn2"]))
        dense = _filled(nn.Linear(*neck["fc"]["kernel"].shape), weight=neck["fc"]["kernel"].T, bias=neck["fc"]["bias"])
        last = _filled(nn.BatchNorm1d(dense.out_features), bias=neck["features"]["bias"])
        last.weight.requires_grad = False
        self.neck = nn.Sequential(dense, last)
        self.centres = nn.Parameter(torch.tensor(parameters["centres"]))

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.mixed):
            features = self.trunk(images.permute(0, 3, 1, 2) / 127.5 - 1)
        embeddings = functional.normalize(self.neck(features.permute(0, 2, 3, 1).flatten(1).float()))
        with torch.autocast(images.device.type, torch.bfloat16, enabled=self.mixed):
            cosines = functional.linear(embeddings, functional.normalize(self.centres))
        cosines = cosines.float().clamp(-1, 1)
        true, cos, sin = cosines.gather(1, labels[:, None]), math.cos(self.margin), math.sin(self.margin)
        shifted = true * cos - (1 - true**2).clamp(min=1e-12).sqrt() * sin
        target = torch.where(true > -cos, shifted, true - self.margin * sin)
        return functional.cross_entropy(self.scale * cosines.scatter(1, labels[:, None], target), labels)


def training(
    config: ConfigDict, parameters: Parameters, batches: Sequence[Mapping[str, np.ndarray]], device: str, mode: str = ""
) -> Callable[[], torch.Tensor]:
    """Returns a function that takes a step on the next batch and returns its loss. `mode` is `torch.compile`'s."""
    torch.backends.cudnn.benchmark = True
    if device == "cuda":
        torch.set_float32_matmul_precision("high")
    method, settings, mixed = config.method, config.optimizer, config.model.dtype == "bfloat16"
    model = ArcFace(parameters, scale=method.scale, margin=method.margin, mixed=mixed)
    model = model.to(device, memory_format=torch.channels_last)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(
        trained, settings.learning_rate, settings.momentum, weight_decay=settings.weight_decay, fused=True
    )
    forward = torch.compile(model, mode=mode) if mode else model
    tensors = [(torch.tensor(batch["image"]), torch.tensor(batch["label"]).long()) for batch in batches]
    feed = itertools.cycle([[x.pin_memory() for x in pair] for pair in tensors] if device == "cuda" else tensors)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = forward(*(tensor.to(device, non_blocking=True) for tensor in next(feed)))
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
