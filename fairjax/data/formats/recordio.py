"""MXNet's RecordIO, read without MXNet: chunks, records and the index."""

import array
import contextlib
import dataclasses
import logging
import os
import struct
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fairjax.data.dataset import digest
from fairjax.data.formats.people import People, renumbered
from fairjax.data.images import UnreadableImage, decode
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.columns import Columns
from fairjax.labels.tables import read_lines, read_table
from fairjax.progress import progress

_logger = logging.getLogger(__name__)
MAGIC = b"\x0a\x23\xd7\xce"
MAX_LABEL = 2**24  # Labels are float32, which cannot tell larger whole numbers apart.
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_LENGTH_BITS = 29
_CHUNK_HEAD = struct.Struct("<4sI")
_RECORD_START = struct.Struct("<4sII")
# A chunk's head, then a payload's. `label` counts only if `label_count` is 0; otherwise that many labels follow.
_HEADS = np.dtype(
    {
        "names": ["magic", "length", "label_count", "label", "id", "second_id", "first_label"],
        "formats": ["S4", "<u4", "<u4", "<f4", "<u8", "<u8", "<f4"],
    }
)
_PAYLOAD_HEAD_BYTES = 24
_RECORDS_AT_ONCE = 16_384
_HASHED_RECORDS = 2_000
_MAX_GUESSED_BYTES = 2**18


def read_record(descriptor: int, offset: int) -> tuple[bytes, int]:
    """Returns the payload of the record at `offset`, and the offset that follows the record."""
    parts: list[bytes] = []
    while True:
        head = os.pread(descriptor, _CHUNK_HEAD.size, offset)
        if len(head) < _CHUNK_HEAD.size:
            raise UnreadableImage("the file ends before the record does")
        magic, word = _CHUNK_HEAD.unpack(head)
        part, length = divmod(word, 1 << _LENGTH_BITS)
        if magic != MAGIC or part not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
            raise UnreadableImage(
                f"the record's next part is not at offset {offset}" if parts else "no record begins there"
            )
        parts.append(os.pread(descriptor, length, offset + _CHUNK_HEAD.size))
        if len(parts[-1]) < length:
            raise UnreadableImage("the file ends before the record does")
        offset += _CHUNK_HEAD.size + length + -length % 4
        if part in (_WHOLE, _LAST):
            return MAGIC.join(parts), offset  # The writer split the payload where it held the magic, and dropped it.


def _image_start(label_count: Any) -> Any:
    return _PAYLOAD_HEAD_BYTES + 4 * label_count


def _read_image(descriptor: int, offset: int, likely_bytes: int = 0) -> bytes:
    """Returns a record's image. If the record is whole and takes at most `likely_bytes`, that needs a single read."""
    chunk = os.pread(descriptor, likely_bytes, offset) if likely_bytes else b""
    if len(chunk) >= _RECORD_START.size:
        magic, word, label_count = _RECORD_START.unpack_from(chunk)
        if magic == MAGIC and _CHUNK_HEAD.size + word <= len(chunk):
            return chunk[_CHUNK_HEAD.size + _image_start(label_count) : _CHUNK_HEAD.size + word]
    payload, _ = read_record(descriptor, offset)
    return payload[_image_start(int.from_bytes(payload[:4], "little")) :]


def _named(path: Path, record: object, offset: int, damage: object) -> InputError:
    return InputError(f"{path}, record {record}, offset {offset}: {damage}. Copy the file and its index again.")


def _ascending(values: np.ndarray) -> np.ndarray | slice:
    """Returns an index that sorts `values`. For sorted values it is a slice, which takes no memory."""
    return slice(None) if (values[:-1] <= values[1:]).all() else np.argsort(values)


def _all_differ(values: np.ndarray) -> bool:
    ordered = np.sort(values)
    return bool((ordered[:-1] != ordered[1:]).all())


def _read_index(path: Path) -> np.ndarray:
    """Returns the keys and the offsets. NumPy reads an index as MXNet writes it far faster than `read_table` does."""
    with contextlib.suppress(ValueError, UserWarning), warnings.catch_warnings(action="error"):
        numbers = np.loadtxt(path, np.int64, comments=None, ndmin=2).T
        if len(numbers) == 2 and numbers.min() >= 0 and all(map(_all_differ, numbers)):
            return numbers
    table, remedy = Columns.of_table(read_table(path, header=False)), "Remove the file to do without."
    columns = np.stack([column.numbers() for column in table])
    whole = ((columns >= 0) & (columns < 2**53) & (columns == np.floor(columns))).all(axis=0)
    table.members[0].require(whole & (len(columns) == 2), f"expected a key and an offset, as whole numbers. {remedy}")
    for what, values in zip(("key", "offset"), columns, strict=True):
        is_first = np.isin(np.arange(len(values)), np.unique(values, return_index=True)[1])
        table.members[0].require(is_first, f"an earlier line has the same {what}. {remedy}")
    return columns.astype(np.int64)


def _walk(path: Path, descriptor: int, size: int) -> np.ndarray:
    """Finds the records' offsets without an index."""
    offsets, offset = array.array("q"), 0
    while offset < size:
        offsets.append(offset)
        magic, length = _CHUNK_HEAD.unpack(os.pread(descriptor, _CHUNK_HEAD.size, offset).ljust(_CHUNK_HEAD.size))
        if magic == MAGIC and length < 1 << _LENGTH_BITS and offset + _CHUNK_HEAD.size + length <= size:
            offset += _CHUNK_HEAD.size + length + -length % 4  # A whole record, whose image need not be read.
            continue
        try:
            offset = read_record(descriptor, offset)[1]
        except UnreadableImage as damage:
            raise _named(path, f"{len(offsets) - 1} in the file's order", offset, damage) from None
    return np.array(offsets)


def _heads(path: Path, descriptor: int, size: int, keys: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, int]:
    """Returns the records' `_HEADS`, with the length of the whole payload, and how many bytes the records take."""
    width = _HEADS.itemsize
    read = bytearray().join([os.pread(descriptor, width, offset).ljust(width, b"\0") for offset in offsets.tolist()])
    heads = np.frombuffer(read, _HEADS)
    spans = _CHUNK_HEAD.size + heads["length"].astype(np.int64)
    whole = (heads["magic"] == MAGIC) & (heads["length"] < 1 << _LENGTH_BITS) & (offsets + spans <= size)
    for row in np.flatnonzero(~whole):
        try:
            payload, end = read_record(descriptor, int(offsets[row]))
        except UnreadableImage as damage:
            raise _named(path, keys[row], offsets[row], damage) from None
        heads[row] = np.frombuffer((_CHUNK_HEAD.pack(MAGIC, len(payload)) + payload).ljust(width, b"\0"), _HEADS, 1)[0]
        spans[row] = end - offsets[row]
    short = heads["length"] < _image_start(heads["label_count"].astype(np.int64))
    if short.any():
        row = short.argmax()
        raise _named(path, keys[row], offsets[row], "it is too short for its labels")
    return heads, int(np.sum(spans + -spans % 4))


@dataclasses.dataclass(frozen=True)
class _Records:
    """Every record's first label, and whether it lacks an image. Without an index, `keys` is None if ids repeat."""

    keys: np.ndarray | None
    offsets: np.ndarray
    labels: np.ndarray
    imageless: np.ndarray
    most_labels: int
    unlisted_bytes: int


def _scan(path: Path, index: Path | None) -> _Records:
    """Reads the head of every record, in the file's order. The ranges in identity records are never relied on."""
    size = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        if index:
            keys, offsets = _read_index(index)
            in_file = _ascending(offsets)
            keys, offsets = keys[in_file], offsets[in_file]
        else:
            offsets = _walk(path, file.fileno(), size)
            keys = np.arange(len(offsets))
        labels, imageless = np.empty(len(offsets), np.float32), np.empty(len(offsets), bool)
        covered = most_labels = 0
        with progress(f"opening {path.name}", len(offsets)) as advance:
            for start in range(0, len(offsets), _RECORDS_AT_ONCE):
                rows = slice(start, start + _RECORDS_AT_ONCE)
                heads, span = _heads(path, file.fileno(), size, keys[rows], offsets[rows])
                counts = heads["label_count"]
                labels[rows] = np.where(counts > 0, heads["first_label"], heads["label"])
                imageless[rows] = (counts > 0) & (heads["length"] == _image_start(counts))
                covered += span
                most_labels = max(most_labels, int(counts.max()))
                if not index:
                    keys[rows] = heads["id"]
                advance(len(heads))
    return _Records(
        keys if index or _all_differ(keys) else None, offsets, labels, imageless, most_labels, size - covered
    )


def _is_image(records: _Records) -> np.ndarray:
    """Leaves out insightface's key 0 and its identity records. Any other record without an image is a damaged one."""
    if records.keys is None:
        return ~records.imageless
    first_identity = records.labels[(records.keys == 0) & records.imageless]
    if not len(first_identity):
        return np.ones(len(records.keys), bool)
    # Past 2²⁴ the stored key is rounded, so it only tells roughly where the images end.
    boundary = float(first_identity[0]) - float(np.spacing(first_identity[0])) / 2
    return ~(records.imageless & ((records.keys == 0) | (records.keys >= boundary)))


@dataclasses.dataclass(frozen=True)
class RecordSource:
    """The image records of a `.rec` file. Memory holds their offsets, and their keys unless those are a range."""

    path: Path
    keys: np.ndarray | range
    offsets: np.ndarray
    origin: str

    def __len__(self) -> int:
        return len(self.keys)

    def name(self, index: int) -> str:
        return f"record {self.keys[index]}"

    def _encoded(self, index: int) -> bytes:
        with open(self.path, "rb", buffering=0) as file:
            return _read_image(file.fileno(), int(self.offsets[index]))

    def encoded(self, indices: np.ndarray) -> list[bytes]:
        offsets, images = self.offsets[indices], []
        gaps = self.offsets.take(indices + 1, mode="clip") - offsets  # Records mostly lie in the order of their keys.
        gaps[(gaps < 0) | (gaps > _MAX_GUESSED_BYTES)] = 0
        with contextlib.suppress(UnreadableImage, OSError), open(self.path, "rb", buffering=0) as file:
            for offset, gap in zip(offsets.tolist(), gaps.tolist(), strict=True):
                images.append(_read_image(file.fileno(), offset, gap))
        return images + [b""] * (len(indices) - len(images))

    def read(self, index: int) -> Image.Image:
        try:
            return decode(self._encoded(index))
        except (UnreadableImage, OSError) as error:
            raise UnreadableImage(f"at offset {self.offsets[index]} of {self.path}, {error}") from error

    def fingerprint(self) -> str:
        """Hashes every key, and up to 2,000 images spread evenly over the file."""
        sampled = np.linspace(0, len(self) - 1, min(len(self), _HASHED_RECORDS)).round().astype(int)
        keys = np.arange(self.keys.start, self.keys.stop) if isinstance(self.keys, range) else self.keys
        return digest(keys, *map(self._encoded, sampled.tolist()))


def _property_doubts(path: Path, people: People, highest_label: int) -> Iterator[Doubt]:
    """Compares the counts in the optional `property` file, which reveal a file that was cut between two records."""
    rows = [line.replace(",", " ").split() for _, line in read_lines(path)] if path.is_file() else []
    stated = [int(row[0]) for row in rows if row and row[0].isdecimal()]
    if stated and (stated[0] not in (len(people.names), highest_label + 1) or stated[1:2] not in ([], [len(people)])):
        claim = " and ".join(f"{count:,} {kind}" for count, kind in zip(stated, ("people", "images"), strict=False))
        found = f"{len(people):,} images of {len(people.names):,} people"
        text = f"The file `property` states {claim}, but the records hold {found}. Copy them again, or correct it."
        yield Doubt(text, stops_pass=True)


def _images(path: Path, origin: str) -> tuple[RecordSource, np.ndarray, list[Doubt]]:
    """Returns the images in the order of their keys, and their labels as they are stored."""
    index = path.with_suffix(".idx")
    if not index.exists():
        _logger.info(f"There is no {index.name} beside {path}, so its records are found by walking through it.")
    try:
        records = _scan(path, index if index.exists() else None)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    is_image = _is_image(records)
    if not is_image.any():
        raise InputError(f"{path} holds no images.")
    doubts = []
    if records.unlisted_bytes > 0:
        text = (
            f"{index.name} does not list {records.unlisted_bytes:,} bytes of {path.name}. Copy it again, or remove it."
        )
        doubts.append(Doubt(text, stops_pass=True))
    if records.most_labels > 2 and is_image.all():  # insightface's layout, which has other records too, is known.
        text = (
            f"The records of {path.name} have up to {records.most_labels} labels each, and the first is taken for the "
            "identity. That is wrong if they are a detector's boxes, landmarks or attributes."
        )
        doubts.append(Doubt(text, stops_pass=False))
    keys = np.flatnonzero(is_image) if records.keys is None else records.keys[is_image]
    by_key = _ascending(keys)
    keys = keys[by_key]
    if keys[-1] - keys[0] + 1 == len(keys):
        keys = range(keys[0], keys[-1] + 1)
    return RecordSource(path, keys, records.offsets[is_image][by_key], origin), records.labels[is_image][by_key], doubts


def people_in_records(path: Path, origin: str = "") -> People:
    """Reads a `.rec` file in either layout. A person's name is their label, and labels may have gaps."""
    source, values, doubts = _images(path, origin or f"the records of {path.name}")
    is_identity = (values >= 0) & (values <= MAX_LABEL) & (values == np.floor(values))
    if not is_identity.all():
        row = is_identity.argmin()
        raise InputError(
            f"{path}, record {source.keys[row]}, offset {source.offsets[row]}: the label {values[row]} is not an "
            f"identity. It must be a whole number from 0 to {MAX_LABEL:,}."
        )
    distinct, labels = renumbered(values.astype(np.int32))
    names = distinct.astype(f"U{len(str(distinct[-1]))}")
    people = People(source, np.arange(len(source), dtype=np.int32), labels, names)
    if len(names) == 1:
        text = f"Every record of {path.name} has the same label, so the labels are not read as identities."
        doubts.append(Doubt(text, stops_pass=False))
    return people.doubted(*doubts, *_property_doubts(path.with_name("property"), people, int(distinct[-1])))
