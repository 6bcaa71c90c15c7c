"""What a part of `embed --shard` records, and the check that some parts are exactly one set.

A part holds consecutive images. It was labelled as the whole set is, so only what is counted or hashed over all the
images is left to settle when the parts are joined.
"""

import collections
import dataclasses
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError, format_names

IMAGE_HASHES = "part/sha256"
"""The label in which a part keeps the hash of each image."""
IMAGES_FACT = "SHA-256 of the images"
_SAME_COSINE = 0.99  # Another device's half precision stays above it.
# In this order, since each digest may change with those before it.
_DIFFERENCES = {
    "model": "are of different models",
    "feeding": "differ in --mean, --std or --channels",
    "frame": "differ in --crop or --image-size",
    "flip": "differ in --flip",
    "photographs": "are of different sets of photographs",
    "alignment": "differ in --detect, --detector, --face or --landmarks",
    "labels": "differ in their labels, from --groups",
    "most_unreadable": "differ in --max-unreadable",
    "conditions": "are of different versions of fairjax",
}


class Incident(NamedTuple):
    """Something that befell `images` images. `text` has {} where their number goes, and `example` names the first."""

    text: str
    images: int
    example: str


def incident_doubts(incidents: Sequence[Incident], total: int) -> list[Doubt]:
    """Returns one doubt for each kind of incident among `total` images, in an order that no division changes."""
    doubts = []
    for text in sorted({incident.text for incident in incidents}):
        alike = [incident for incident in incidents if incident.text == text]
        share = f"{sum(incident.images for incident in alike):,} of {total:,} images"
        doubts.append(Doubt(text.replace("{}", share), stops_pass=False, private=alike[0].example))
    return doubts


def listing_sha256(hashes: Iterable[str], names: Iterable[str]) -> str:
    """Hashes the lines that `sha256sum` would print for some files, sorted."""
    lines = (os.fsencode(f"{own}  {name}\n") for own, name in zip(hashes, names, strict=True))
    return hashlib.sha256(b"".join(sorted(lines))).hexdigest()


def shard_rows(index: int, count: int, total: int) -> slice:
    return slice(index * total // count, (index + 1) * total // count)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shard:
    """Part `index` of `count`, of a set of `total` images.

    Attributes:
        work: what all the parts must share, under the keys of `_DIFFERENCES`.
        witness: a function's embedding of one image of the set. A function has no hash to tell it from another.
        unreadable: how many of the part's images are. The set may have `work["most_unreadable"]`.
    """

    index: int
    count: int
    total: int
    work: Mapping[str, Any]
    witness: Sequence[float]
    unreadable: int
    incidents: Sequence[Incident]

    def __str__(self) -> str:
        return f"part {self.index}/{self.count}"

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "incidents": [Incident(*each) for each in stored["incidents"]]})

    def difference(self, other: Self) -> str:
        """Says how the work of two parts differs, or returns ""."""
        for key, difference in _DIFFERENCES.items():
            if self.work[key] != other.work[key]:
                return difference
        least = _SAME_COSINE * np.linalg.norm(self.witness) * np.linalg.norm(other.witness)
        if len(self.witness) != len(other.witness) or np.dot(self.witness, other.witness) < least:
            return _DIFFERENCES["model"]
        return "" if self.count == other.count else f"divide the set differently, as {self} and {other}"


def check_shards(named: Sequence[tuple[str, Shard | None]]) -> list[Shard]:
    """Refuses anything but each part of one set once, and returns the parts in the order given."""
    shards, names = [], collections.defaultdict(list)
    for name, shard in named:
        if shard is None:
            raise InputError(f"{name} is no part of `embed --shard`, and only such parts are read as one file.")
        shards.append(shard)
        names[shard.index].append(name)
        if difference := shards[0].difference(shard):
            raise InputError(f"{named[0][0]} and {name} {difference}. Embed all the parts with one command.")
    count = shards[0].count
    for index, alike in names.items():
        if len(alike) > 1:
            raise InputError(f"Part {index}/{count} is repeated, in {format_names(alike)}. Give each part once.")
    if missing := [f"{index}/{count}" for index in range(count) if index not in names]:
        given = f"{named[0][0]} is only {shards[0]}" if len(named) == 1 else f"Only {len(named):,} parts are given"
        raise InputError(
            f"{given}. Missing: {format_names(missing, 20)}. Give all {count:,} files to `audit` or `debias fit`, "
            "or join them with fairjax.Embeddings.join."
        )
    unreadable, limit = sum(shard.unreadable for shard in shards), shards[0].work["most_unreadable"]
    if unreadable > limit:
        raise InputError(
            f"{unreadable:,} images of these parts cannot be read, and the limit is {limit:,}. "
            "Raise --max-unreadable or repair the images, and embed them again."
        )
    return shards
