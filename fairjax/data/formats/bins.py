"""Verification `.bin` files: pairs of aligned images, which have names only if their pair list is given."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from fairjax.data.dataset import digest
from fairjax.data.formats.bin_pickle import load_bin
from fairjax.data.formats.people import Gallery
from fairjax.data.images import UnreadableImage, decode
from fairjax.errors import InputError
from fairjax.labels.pair_lists import ListedPairs, read_pair_list
from fairjax.labels.pairs import Pairs


@dataclasses.dataclass(frozen=True)
class EncodedSource:
    """Encoded images held in memory. `places` says where each came from."""

    images: list[bytes]
    names: list[str]
    places: list[str]
    origin: str

    def __len__(self) -> int:
        return len(self.images)

    def name(self, index: int) -> str:
        return self.names[index]

    def read(self, index: int) -> Image.Image:
        try:
            return decode(self.images[index])
        except UnreadableImage as error:
            raise UnreadableImage(f"as {self.places[index]}, {error}") from error

    def fingerprint(self) -> str:
        return digest(*self.images)


def _check_belonging(path: Path, images: Sequence[bytes], same: np.ndarray, listed: ListedPairs) -> None:
    remedy = "Give the list that it was packed from."
    if len(listed.same) != len(same):
        raise InputError(f"{path} has {len(same):,} pairs, and {listed.file} has {len(listed.same):,}. {remedy}")
    if (listed.same != same).any():
        pair = np.argmax(listed.same != same)
        raise InputError(f"{listed.file}, line {listed.lines[pair]} and pair {pair + 1} of {path} disagree. {remedy}")
    # Any two lists in LFW's layout pass the checks above. A repeated image tells them apart: it must keep its name.
    first_names: dict[bytes, str] = {}
    renamed = sum(first_names.setdefault(image, name) != name for image, name in zip(images, listed.paths, strict=True))
    if renamed > max((len(images) - len(first_names)) / 2, len(images) / 100):
        raise InputError(f"{listed.file} gives {renamed:,} of the images that {path} repeats another name. {remedy}")


def read_bin(path: Path, pair_list: Path | None = None) -> Gallery:
    """Returns the file's pairs. An image that it repeats is kept once."""
    images, same = load_bin(path)
    listed = read_pair_list(pair_list) if pair_list else None
    if listed:
        _check_belonging(path, images, same, listed)
    seen: dict[object, int] = {}
    keys = zip(images, listed.paths, strict=True) if listed else images
    kept, rows = np.unique([seen.setdefault(key, entry) for entry, key in enumerate(keys)], return_inverse=True)
    places = [f"image {entry} of {path}" for entry in kept]
    names = [listed.paths[entry] if listed else f"image {entry}" for entry in kept]
    origin = f"the pairs of {path.name}" + (f", with the names in {pair_list.name}" if pair_list else "")
    source = EncodedSource([images[entry] for entry in kept], names, places, origin)
    if listed:
        return Gallery.of(source).paired(listed, rows.reshape(-1, 2))
    return Gallery(source, np.arange(len(source)), pairs=Pairs.in_folds(rows.reshape(-1, 2), same))
