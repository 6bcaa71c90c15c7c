"""Images as files under one folder."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from fairjax.data.dataset import digest
from fairjax.data.images import decode
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.tables.cells import nfc

HASHED_FILES = 20_000
_HASHED_BYTES = 1 << 16
_MAX_READ_AHEAD_BYTES = 1 << 18


def existing_path(field: str, path: str | Path) -> Path:
    """Returns the file or folder that a setting or a flag names, or refuses it."""
    if not path:
        raise InputError(f"{field} is not set. Add {field if field[0] == '-' else f'--config.{field}'}=PATH.")
    place = Path(path).expanduser()
    if not place.exists():
        raise InputError(f"{field} is {path}, which does not exist.")
    return place


def existing_folder(field: str, path: str) -> Path:
    folder = existing_path(field, path)
    if not folder.is_dir():
        raise InputError(f"{field} is {path}, which is not a folder.")
    return folder


def file_near(place: Path, name: str) -> Path | None:
    """Returns the file of that name in `place` or beside it."""
    return next((folder / name for folder in (place, place.resolve().parent) if (folder / name).is_file()), None)


@dataclasses.dataclass(frozen=True)
class FolderSource:
    """Image files, by their paths relative to `root`. Only the paths are held in memory.

    Attributes:
        bits: how many bits its 16-bit images use.
        doubts: those of listing the folder.
    """

    root: Path
    paths: list[str]
    bits: int = 16
    doubts: tuple[Doubt, ...] = ()

    @property
    def origin(self) -> str:
        return f"the images in {self.root.absolute().name}"

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, index: int) -> str:
        return nfc(self.paths[index])

    def read(self, index: int) -> Image.Image:
        return decode(self.root / self.paths[index], self.bits)

    def encoded(self, indices: np.ndarray) -> Iterator[bytes]:
        for index in indices.tolist():
            try:
                with open(os.path.join(self.root, self.paths[index]), "rb", buffering=0) as file:
                    size = os.fstat(file.fileno()).st_size
                    content = file.read(size) if size <= _MAX_READ_AHEAD_BYTES and self.bits == 16 else b""
            except OSError:
                content = b""
            yield content

    def fingerprint(self) -> str:
        """Hashes every name and size, and the first 64 KiB of up to 20,000 files spread evenly over the set."""
        sampled = set(np.linspace(0, len(self) - 1, min(len(self), HASHED_FILES)).round().astype(int).tolist())
        state = hashlib.sha256()
        for index, path in enumerate(self.paths):
            state.update(os.fsencode(nfc(path)))
            file = os.path.join(self.root, path)
            try:
                state.update(b"%d" % os.stat(file).st_size)
                if index in sampled:
                    with open(file, "rb") as image:
                        state.update(image.read(_HASHED_BYTES))
            except OSError:
                state.update(b"unreadable")  # Whoever reads the image reports it.
        return digest(state.digest())
