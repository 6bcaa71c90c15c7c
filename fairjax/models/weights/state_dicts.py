"""Reads the tensors of a PyTorch checkpoint or a safetensors file, without PyTorch.

A checkpoint is a pickle, which may name any function. None is imported here: the few that build tensors and
dictionaries have stand-ins, and every other name yields an object that does nothing.
"""

import collections
import io
import math
import pickle
import struct
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import jax.numpy as jnp
import numpy as np
import safetensors

from fairjax.errors import InputError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "DoubleStorage": "<f8",
    "FloatStorage": "<f4",
    "HalfStorage": "<f2",
    "BFloat16Storage": jnp.bfloat16,
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}
_MAX_NESTING = 3


class _Tensor(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Inert:
    """Stands in for whatever else a checkpoint holds, such as a trainer's callbacks."""

    def __init__(self, *arguments: Any, **options: Any) -> None: ...

    __call__ = __setstate__ = __setitem__ = append = extend = add = __init__


class _CheckpointUnpickler(pickle.Unpickler):
    """`dtypes` takes the element type of each storage that the pickle refers to."""

    def __init__(self, file: IO[bytes], dtypes: dict[str, np.dtype]) -> None:
        super().__init__(file, encoding="latin1")
        self._dtypes = dtypes

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if module == "torch" and name in _STORAGES:
            return name
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda *arguments: _Tensor(*arguments[:4])
        if module == "torch._utils" and name.startswith("_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type("Inert", (_Inert,), {})  # A class of its own, since a pickle can set attributes on it.

    def persistent_load(self, reference: Any) -> Any:
        if reference[0] != "storage":
            return reference[1]
        if reference[1] in _STORAGES:
            self._dtypes[reference[2]] = np.dtype(_STORAGES[reference[1]])
        return reference[2]


def _tensors(content: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, _Tensor]]:
    if isinstance(content, _Tensor):
        yield prefix.removesuffix("."), content
    elif isinstance(content, Mapping) and depth < _MAX_NESTING:
        for name, value in content.items():
            if isinstance(name, str):
                yield from _tensors(value, f"{prefix}{name}.", depth + 1)


def _arrays(content: Any, dtypes: Mapping[str, np.dtype], read: Callable[[str], bytes]) -> dict[str, np.ndarray]:
    arrays, storages = {}, {}
    for name, (storage, offset, shape, strides) in _tensors(content):
        if storage not in dtypes:
            continue
        if storage not in storages:
            storages[storage] = read(storage)
        size = dtypes[storage].itemsize
        if math.prod(shape) * size <= len(storages[storage]):  # Otherwise it is a broadcast view, and no weight.
            steps = [stride * size for stride in strides]
            arrays[name] = np.ndarray(shape, dtypes[storage], storages[storage], offset * size, steps)
    return arrays


def _read_zip(file: IO[bytes]) -> dict[str, np.ndarray]:
    dtypes: dict[str, np.dtype] = {}
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].split("/")[0]
        if f"{root}/data.pkl" not in archive.namelist():
            raise ValueError("it is a ZIP archive of something else; unpack it first")
        content = _CheckpointUnpickler(io.BytesIO(archive.read(f"{root}/data.pkl")), dtypes).load()
        return _arrays(content, dtypes, lambda storage: archive.read(f"{root}/data/{storage}"))


def _read_legacy(file: IO[bytes], length: int) -> dict[str, np.ndarray]:
    """Reads the format of PyTorch before 1.6: five pickles, then each storage behind its number of elements."""
    dtypes: dict[str, np.dtype] = {}
    if _CheckpointUnpickler(file, dtypes).load() != _LEGACY_MAGIC:
        raise ValueError("it is a pickle that torch.save did not write")
    _, _, content, order = (_CheckpointUnpickler(file, dtypes).load() for _ in range(4))
    storages = {}
    for storage in order:
        size = struct.unpack("<Q", file.read(8))[0] * dtypes[storage].itemsize
        if file.tell() + size > length:
            raise ValueError("it is cut short")
        storages[storage] = file.read(size)
    return _arrays(content, dtypes, storages.__getitem__)


def read_tensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Returns a file's tensors by their dotted names, and a safetensors file's metadata. The content decides which."""
    try:
        with path.open("rb") as file:
            start = file.read(24)
            file.seek(0)
            if start[8:9] == b"{":
                with safetensors.safe_open(path, "numpy") as tensors:
                    return {name: tensors.get_tensor(name) for name in tensors.offset_keys()}, tensors.metadata() or {}
            if start.startswith(b"PK"):
                return _read_zip(file), {}
            if start.startswith(b"\x80"):
                return _read_legacy(file, path.stat().st_size), {}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f"{path} is damaged or is no checkpoint ({error}). Fetch or save it again.") from error
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is only a Git LFS pointer. Fetch the weights with `git lfs pull`.")
    raise InputError(f"{path} is neither a PyTorch checkpoint nor a safetensors file.")
