"""Packs: face crops in ArrayRecord shards, one encoded image a record.

`pack.json` describes the whole. Each shard has a JSON listing of its images, which is written after the shard.
"""

import concurrent.futures
import contextlib
import functools
import hashlib
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from array_record.python.array_record_module import ArrayRecordReader
from PIL import Image

from fairjax.data.dataset import digest
from fairjax.data.formats.people import People
from fairjax.data.images import UnreadableImage, decode
from fairjax.doubts import restore_doubts
from fairjax.errors import InputError
from fairjax.files import file_digest, read_json, to_plain, write_json
from fairjax.migrations import current_listings
from fairjax.progress import progress

FORMAT = 3  # Listings of format 1 lack `file_sha256` and `listing_sha256`, and those of format 2 `lost`.
MANIFEST = "pack.json"
_RANDOM_ACCESS = "readahead_buffer_size:0,max_parallelism:0"


def shard_path(folder: Path, shard: int) -> Path:
    return folder / f"faces-{shard:05d}.array_record"


def listing_path(folder: Path, shard: int) -> Path:
    return shard_path(folder, shard).with_suffix(".json")


class PackSource:
    """A pack's images. A shard is opened when it is first read, in each process.

    The images that packing lost come after the stored ones. `lost` has the cause of each, which reading it raises.
    """

    def __init__(self, folder: Path, names: list[str], counts: list[int], hashes: list[str], lost: list[str]) -> None:
        self.origin = f"the pack {folder.absolute().name}"
        self._lost = lost
        self._folder, self._names, self._counts, self._hashes = folder, names, counts, hashes
        self._starts = np.cumsum([0, *counts])
        self._readers: dict[int, ArrayRecordReader] = {}
        self._opening = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return PackSource, (self._folder, self._names, self._counts, self._hashes, self._lost)

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        return self._names[index]

    def has_image(self, rows: np.ndarray) -> np.ndarray:
        return rows < self._starts[-1]

    def _stored(self, index: int) -> bytes:
        shard, record = self._place(index)
        try:
            with self._opening:
                reader = self._readers.get(shard)
                if reader is None:
                    path = str(shard_path(self._folder, shard))
                    reader = ArrayRecordReader(path, _RANDOM_ACCESS, file_reader_buffer_size=2**15)
                    self._readers[shard] = reader
            return reader.read([record])[0]
        except (RuntimeError, IndexError) as error:
            self._readers.pop(shard, None)  # A reader that has failed may refuse sound records too.
            raise UnreadableImage(str(error)) from error

    def encoded(self, indices: np.ndarray) -> Iterator[bytes]:
        for index in indices.tolist():
            try:
                yield self._stored(index) if index < self._starts[-1] else b""
            except UnreadableImage:
                yield b""

    def _place(self, index: int) -> tuple[int, int]:
        shard = int(np.searchsorted(self._starts, index, side="right")) - 1
        return shard, int(index - self._starts[shard])

    def read(self, index: int) -> Image.Image:
        if index >= self._starts[-1]:
            raise UnreadableImage(self._lost[index - self._starts[-1]])
        try:
            return decode(self._stored(index))
        except UnreadableImage as error:
            shard, record = self._place(index)
            raise UnreadableImage(f"as record {record} of {shard_path(self._folder, shard)}, {error}") from error

    def fingerprint(self) -> str:
        return digest(*self._hashes)


def _records_hash(path: Path) -> str:
    try:
        with contextlib.closing(ArrayRecordReader(str(path))) as reader:
            return hashlib.sha256(b"".join(reader.read_all())).hexdigest()
    except RuntimeError:  # ArrayRecord's own checksums have failed.
        return ""


def _listing_hash(listing: dict[str, Any]) -> str:
    content = {key: value for key, value in listing.items() if key not in ("format", "listing_sha256")}
    return hashlib.sha256(json.dumps(to_plain(content), sort_keys=True).encode()).hexdigest()


def write_listing(folder: Path, shard: int, listing: dict[str, Any]) -> None:
    """Writes the listing of a finished shard, with checksums of the shard and of the listing itself."""
    listing = listing | {"file_sha256": file_digest(shard_path(folder, shard))}
    listing["listing_sha256"] = _listing_hash(listing)
    write_json(listing_path(folder, shard), listing, version=FORMAT, private=True)


def read_listing(folder: Path, shard: int) -> dict[str, Any]:
    """Returns a shard's listing, and refuses a shard or a listing that is missing, incomplete or damaged."""
    path, remedy = shard_path(folder, shard), "Copy it again, or run the same `fairjax pack` to repair it."
    if not listing_path(folder, shard).exists():
        raise InputError(f"The pack {folder} is not finished. Run the same `fairjax pack` again to finish it.")
    listing = read_json(listing_path(folder, shard), version=FORMAT)
    has_checksums = listing["format"] != 1
    if has_checksums and listing.get("listing_sha256") != _listing_hash(listing):
        raise InputError(f"{listing_path(folder, shard)} is damaged: it does not match its checksum. {remedy}")
    size = path.stat().st_size if path.exists() else 0
    if size != listing.get("bytes"):
        raise InputError(f"{path} ends at offset {size}, but its listing gives {listing.get('bytes')} bytes. {remedy}")
    if has_checksums:
        intact = file_digest(path) == listing["file_sha256"]
    else:
        intact = _records_hash(path) == listing.get("sha256")
    if not intact:
        raise InputError(f"{path} is damaged: it does not match its checksum. {remedy}")
    return listing


def people_in_pack(folder: Path) -> People:
    """Reads the whole pack once, to verify it. The images that it lost are among those returned."""
    manifest = read_json(folder / MANIFEST, version=FORMAT)
    try:
        shards = manifest["shards"]
        if listing_path(folder, shards).exists():
            raise InputError(
                f"{folder / MANIFEST} is damaged: the pack has more than its {shards} shards. Copy it again."
            )
        listings = []
        with (
            concurrent.futures.ThreadPoolExecutor(4) as threads,
            progress("verifying", shards, unit="shards") as advance,
        ):
            for listing in threads.map(functools.partial(read_listing, folder), range(shards)):
                listings.append(listing)
                advance(1)
        listings = current_listings(listings)
        lost = [listing["lost"] for listing in listings]
        paths, identity, groups = (
            [value for part in listings + lost for value in part[column]] for column in ("paths", "identity", "group")
        )
        counts, hashes = [len(listing["paths"]) for listing in listings], [listing["sha256"] for listing in listings]
        causes = [cause for part in lost for cause in part["cause"]]
        doubts = restore_doubts(listings[0]["doubts"])
    except (LookupError, TypeError) as error:
        raise InputError(f"The lists of the pack {folder} are damaged ({error}). Pack it again.") from error
    if not any(counts):
        raise InputError(f"The pack {folder} holds no images.")
    return People.named(PackSource(folder, paths, counts, hashes, causes), identity, groups).doubted(*doubts)
