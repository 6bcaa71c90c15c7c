"""Writes a pack, shard by shard, so that stopping loses at most one shard's work."""

import contextlib
import dataclasses
import hashlib
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from array_record.python.array_record_module import ArrayRecordWriter
from PIL import Image

from fairjax.data.dataset import digest
from fairjax.data.failures import FACELESS, NO_LANDMARKS
from fairjax.data.formats.packs import read_listing, shard_path, write_listing
from fairjax.data.formats.people import People
from fairjax.data.images import Frame
from fairjax.data.pipeline.loader import ordered_batches
from fairjax.data.pipeline.unreadable import UnreadableTally
from fairjax.doubts import Doubt, store_doubts
from fairjax.errors import InputError, RunError
from fairjax.files import atomic_path
from fairjax.progress import progress

SHARD_IMAGES = 4096
MAX_SHARDS = 256  # Training keeps every shard open, and a process is often limited to 1,024 open files.
_OPTIONS: dict[str, dict[str, Any]] = {"JPEG": {"quality": 95, "subsampling": 0}, "PNG": {"compress_level": 1}}


class Packed(NamedTuple):
    images: int
    unreadable: int
    faceless: int
    doubts: Sequence[Doubt]


def _columns(people: People) -> dict[str, list[str]]:
    groups = [""] * len(people) if people.groups is None else people.groups[people.labels].tolist()
    return {"paths": people.paths(), "identity": people.identity.tolist(), "group": groups}


@dataclasses.dataclass(frozen=True)
class Packer:
    """The pack of `people`. It hides what became of the rest of the set, so it stores that too.

    Attributes:
        unaligned: the images that have no landmarks.
    """

    people: People
    frame: Frame
    encoding: str
    unaligned: People

    @property
    def shards(self) -> int:
        return min(-(-len(self.people) // SHARD_IMAGES), MAX_SHARDS)

    def manifest(self) -> dict[str, Any]:
        """Returns what tells this pack from any other."""
        people = self.people
        rows = people.rows.astype(np.int64)
        images = digest(people.source.fingerprint(), rows, people.labels, people.names, people.groups)
        return {"images": images, **dataclasses.asdict(self.frame), "encoding": self.encoding, "shards": self.shards}

    def write(self, folder: Path, max_unreadable: float) -> Packed:
        """Writes each shard that `folder` lacks, or holds incomplete or damaged."""
        total = len(self.people)
        tally = UnreadableTally(total, max_unreadable, setting="--max-unreadable")
        causes: dict[str, str] = {}
        missing = {}
        for shard, rows in enumerate(np.array_split(np.arange(total), self.shards)):
            try:
                causes |= read_listing(folder, shard)["unreadable"]
            except InputError:
                missing[shard] = rows
        tally.causes |= {name: cause for name, cause in causes.items() if cause not in FACELESS}
        with progress("packing", total, total - sum(map(len, missing.values()))) as advance:
            for shard, rows in missing.items():
                listing = self._write_shard(folder, shard, self.people.take(rows), tally, advance)
                write_listing(folder, shard, listing)
                causes |= listing["unreadable"]
        return Packed(
            total - len(causes),
            len(tally.causes),
            len(causes) - len(tally.causes) + len(self.unaligned),
            self.people.doubts,
        )

    def _write_shard(
        self, folder: Path, shard: int, people: People, tally: UnreadableTally, advance: Callable[[int], object]
    ) -> dict[str, Any]:
        """Returns the shard's listing."""
        unreadable: dict[str, str] = {}
        path, kept, state = shard_path(folder, shard), [], hashlib.sha256()
        try:
            with (
                atomic_path(path, private=True) as temporary,
                contextlib.closing(ArrayRecordWriter(str(temporary), "group_size:1,uncompressed")) as writer,
            ):
                for batch in ordered_batches(people.dataset(self.frame), 64):
                    tally.add(batch.unreadable)
                    unreadable |= batch.unreadable
                    valid = batch.arrays["valid"]
                    kept += batch.arrays["index"][valid].tolist()
                    for pixels in batch.arrays["image"][valid]:
                        encoded = io.BytesIO()
                        Image.fromarray(pixels).save(encoded, self.encoding, **_OPTIONS[self.encoding])
                        writer.write(encoded.getvalue())
                        state.update(encoded.getvalue())
                    advance(int(valid.sum()) + len(batch.unreadable))
        except RuntimeError as error:  # This is how ArrayRecord reports a full disk.
            raise RunError(f"Cannot write {path}: {error}. The same command goes on from here.") from error
        is_kept = np.isin(np.arange(len(people)), kept)
        lost = _columns(people.take(~is_kept))
        lost["cause"] = [unreadable[name] for name in lost["paths"]]
        if shard == 0:
            unaligned = _columns(self.unaligned) | {"cause": [NO_LANDMARKS] * len(self.unaligned)}
            lost = {column: values + unaligned[column] for column, values in lost.items()}
        return {
            "bytes": path.stat().st_size,
            "sha256": state.hexdigest(),
            **_columns(people.take(is_kept)),
            "unreadable": unreadable,
            "lost": lost,
            "doubts": store_doubts(self.people.doubts),
        }
