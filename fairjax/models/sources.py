"""Finds and reads the weights that a user names: a run, a file, a folder or a Hugging Face model."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairjax.errors import InputError, format_names
from fairjax.models.onnx.importing import import_onnx
from fairjax.models.weights.families import import_weights
from fairjax.models.weights.saved import METADATA_KEY, MODEL_FILE, restore_backbone
from fairjax.models.weights.state_dicts import read_tensors
from fairjax.models.weights.trained import Weights
from fairjax.models.weights.vit_import import CONFIG, PROCESSOR, holds_vit, import_vit

_USUAL_FILES = (MODEL_FILE, "pytorch_model.bin", "model.pt", "backbone.pth")
_SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".onnx")


def _file_in(folder: Path) -> Path:
    for name in _USUAL_FILES:
        if (folder / name).is_file():
            return folder / name
    if (folder / "metrics.jsonl").exists():
        raise InputError(f"The run in {folder} has not finished, so it has no {MODEL_FILE}. Resume it first.")
    files = sorted(path for path in folder.iterdir() if path.suffix in _SUFFIXES and not path.name.startswith("."))
    if len(files) != 1:
        found = f"several models ({format_names(path.name for path in files)})" if files else "no model"
        raise InputError(f"{folder} holds {found}. Name a finished run's folder, or one file of weights.")
    return files[0]


def _download(name: str) -> Path:
    import huggingface_hub  # Slow to import, and few runs need it.

    try:
        try:
            weights = huggingface_hub.hf_hub_download(name, MODEL_FILE)
        except huggingface_hub.errors.RemoteEntryNotFoundError:
            weights = huggingface_hub.hf_hub_download(name, "pytorch_model.bin")
        for file in (CONFIG, PROCESSOR):  # They arrive beside the weights. Only a ViT needs them.
            with contextlib.suppress(huggingface_hub.errors.EntryNotFoundError):
                huggingface_hub.hf_hub_download(name, file)
        return Path(weights)
    except Exception as error:  # The hub's client passes on the errors of whichever HTTP library it uses.
        raise InputError(
            f"{name} is not a file or folder here, and Hugging Face did not deliver it ({type(error).__name__}). "
            "Check the name and the network, or download the model and name its folder."
        ) from error


def find_model_file(name: str, *, hub: bool = False) -> Path:
    """Returns the file that `name` stands for. With `hub`, an `owner/model` that is no local path is downloaded."""
    path = Path(name).expanduser()
    if name and path.exists():
        return _file_in(path) if path.is_dir() else path
    if hub and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name) and path.suffix not in _SUFFIXES:
        return _download(name)
    raise InputError(f"The model {name!r} does not exist. Name a run's folder or a file of weights.")


def load_weights(
    name: str, *, family: str = "", backbone: str = "", changes: Mapping[str, Any] = {}, hub: bool = False
) -> Weights:
    """Reads and checks one of our own backbones, or another project's.

    `family` says which project wrote the file. `backbone` is the user's own builder, if a run was trained with one.
    `changes` replace fields of the family's `Feeding`.
    """
    path = find_model_file(name, hub=hub)
    if path.suffix.lower() == ".onnx":
        if family:
            raise InputError(f"{path} is an ONNX model. Leave out the family.")
        return import_onnx(path, changes)
    tensors, metadata = read_tensors(path)
    if METADATA_KEY not in metadata and holds_vit(tensors):
        if family:
            raise InputError(f"{path} is a ViT, whose own files say how it is fed. Leave out the family.")
        return dataclasses.replace(import_vit(path, tensors, changes), source=name)
    if METADATA_KEY not in metadata:
        return dataclasses.replace(import_weights(str(path), tensors, family, changes), source=name)
    if family or changes:
        given = "family" if family else " and ".join(changes)
        raise InputError(f"{path} is a fairjax model and records how it is fed. Leave out the {given}.")
    return restore_backbone(path, tensors, metadata[METADATA_KEY], trusted=backbone)
