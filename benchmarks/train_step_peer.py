"""The PyTorch side of `train_step.py`: IResNet with an ArcFace head, set up for speed.

Tensors are channels-last and SGD is fused. With `mixed`, the trunk and the class cosines run under bfloat16 autocast.
A GPU adds cuDNN's autotuner, TF32 and pinned batches, and a step never waits for it. Several devices use DDP.
"""

import atexit
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import timing
import torch
from torch import distributed, nn
from torch.nn import functional
from torch_side import TorchSide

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
        names = [f"layer{stage}_{block}" for stage in range(1, 5) for block in range(len(trunk))]
        blocks = [Block(trunk[name]) for name in names if name in trunk]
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


class Training(TorchSide):
    """One device's share of the training. `batches` hold its own rows, and an empty `mode` means eager."""

    def __init__(
        self,
        *,
        device: str,
        parameters: Parameters,
        batches: Sequence[Mapping[str, np.ndarray]],
        head: Mapping[str, Any],
        sgd: Mapping[str, float],
        mode: str,
        rank: int,
        ranks: int,
        rendezvous: str,
    ) -> None:
        super().__init__(f"cuda:{rank}" if device == "cuda" else device)
        tensors = [(torch.tensor(batch["image"]), torch.tensor(batch["label"]).long()) for batch in batches]
        if device == "cuda":
            torch.cuda.set_device(self.device)
            torch.backends.cudnn.benchmark = True
            torch.set_float32_matmul_precision("high")
            tensors = [(images.pin_memory(), labels.pin_memory()) for images, labels in tensors]
        self.feed = itertools.cycle(tensors)
        model = ArcFace(parameters, **head).to(self.device, memory_format=torch.channels_last)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.SGD(trained, **sgd, fused=True)
        if ranks > 1:
            torch.set_num_threads(max(timing.cores() // ranks, 1))
            backend = "nccl" if device == "cuda" else "gloo"
            distributed.init_process_group(backend, rendezvous, rank=rank, world_size=ranks)
            atexit.register(distributed.destroy_process_group)
            model = nn.parallel.DistributedDataParallel(model, broadcast_buffers=False, gradient_as_bucket_view=True)
        self.mode = mode
        self.model = torch.compile(model, mode=mode) if mode else model

    def _step(self) -> torch.Tensor:
        if self.mode:
            torch.compiler.cudagraph_mark_step_begin()
        self.optimizer.zero_grad()
        loss = self.model(*(tensor.to(self.device, non_blocking=True) for tensor in next(self.feed)))
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def loss(self) -> float:
        """Takes a step, and returns the loss of this device's rows before the update."""
        return float(self._step())

    def seconds(self, calls: int) -> float:
        return timing.seconds_a_call(self._step, calls)

    def peak_gb(self) -> float | None:
        return timing.peak_gb()
