"""Builds the backbone that a config's `model` section names."""

import functools

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from fairjax.errors import InputError, check_choice, check_range
from fairjax.models.nets.eraser import Eraser
from fairjax.models.nets.freezing import WHOLE_STAGES, layer_outputs, layers_up_to
from fairjax.models.nets.head import Head
from fairjax.models.nets.layers import Adapter, Backbone
from fairjax.registry import resolve

BUILDERS = {
    "small_cnn": "fairjax.models.nets.small_cnn:build",
    "mlp": "fairjax.models.nets.mlp:build",
    "lenet": "fairjax.models.nets.lenet:build",
    "strided_cnn": "fairjax.models.nets.strided_cnn:build",
    "registered_cnn": "fairjax.models.nets.registration:build",
    "resnet18": "fairjax.models.nets.resnet:build",
    "resnet34": "fairjax.models.nets.resnet:build",
    "resnet50": "fairjax.models.nets.resnet:build",
    "iresnet18": "fairjax.models.nets.iresnet:build",
    "iresnet34": "fairjax.models.nets.iresnet:build",
    "iresnet50": "fairjax.models.nets.iresnet:build",
    "iresnet100": "fairjax.models.nets.iresnet:build",
    "vit": "fairjax.models.nets.vit:build",
    "onnx": "fairjax.models.nets.onnx_backbone:build",
}


def build_backbone(model: ConfigDict) -> Backbone:
    """Returns the backbone that `config.model` names, without weights."""
    check_choice("model.dtype", model.dtype, ("float32", "bfloat16"))
    check_range("model.dropout", model.dropout, at_least=0, below=1)
    if model.name in BUILDERS and model.name != "vit" and model.get("pooling", "class") != "class":
        raise InputError(f"model.pooling chooses among a ViT's tokens, and {model.name} has none. Set it to class.")
    backbone = resolve("model.name", model.name, BUILDERS)(model)
    adapter = Adapter(backbone.embedding_size) if model.get("adapter") else None
    if model.get("head"):
        backbone = backbone.clone(head=Head(adapter))
    elif adapter is not None:
        backbone = backbone.clone(neck=adapter)
    if model.get("eraser"):
        backbone = backbone.clone(eraser=Eraser())
    return backbone.clone(frozen=model.frozen) if model.get("frozen") else backbone


def frozen_paths(model: ConfigDict, image_shape: tuple[int, ...]) -> list[tuple[str, ...]]:
    """Returns the paths, inside the backbone, of the submodules that `model.frozen` covers."""
    frozen = model.get("frozen", "")
    if not frozen or frozen in WHOLE_STAGES:
        return [(stage,) for stage in WHOLE_STAGES.get(frozen, ())]
    layers: list[str] = []

    def note_layers(backbone: Backbone, images: jax.Array) -> None:
        layers.extend(layer_outputs(backbone.trunk, images))
        # Those that feed a frozen layer would get no gradient, and weight decay would shrink them.
        if loose := sorted(backbone.trunk.variables.get("params", {}).keys() - set(layers)):
            raise InputError(
                f"model.frozen={frozen} cannot place the trunk's parameters {', '.join(loose)}, which are in none of "
                "its layers. Move them into a submodule that the trunk calls, or set model.frozen=trunk."
            )

    init = functools.partial(build_backbone(model).init, method=note_layers)
    jax.eval_shape(lambda: init(jax.random.key(0), jnp.zeros((2, *image_shape))))
    return [("trunk", layer) for layer in layers_up_to(layers, frozen)]
