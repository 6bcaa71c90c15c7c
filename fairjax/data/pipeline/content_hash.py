"""A hash of every byte of a set's images. A source's own fingerprint only samples them."""

import hashlib
from collections.abc import Iterator

from fairjax.data.dataset import Dataset, EncodedImages
from fairjax.data.formats.folders import FolderSource
from fairjax.files import file_digest
from fairjax.labels.shards import listing_sha256
from fairjax.progress import progress


def _file_hashes(source: FolderSource, rows: list[int]) -> Iterator[str]:
    for row in rows:
        try:
            yield file_digest(source.root / source.paths[row])
        except OSError:
            yield "unreadable"


def image_hashes(dataset: Dataset) -> list[str]:
    """Hashes each image before any alignment."""
    source = getattr(dataset.source, "photographs", dataset.source)
    if isinstance(source, FolderSource):
        hashes = _file_hashes(source, dataset.rows.tolist())
    elif isinstance(source, EncodedImages):
        hashes = (hashlib.sha256(image).hexdigest() for image in source.encoded(dataset.rows))
    else:
        hashes = iter([source.fingerprint()] * len(dataset))
    found = []
    with progress("hashing", len(dataset)) as advance:
        for own in hashes:
            found.append(own)
            advance(1)
    return found


def images_sha256(dataset: Dataset) -> str:
    return listing_sha256(image_hashes(dataset), map(dataset.name, range(len(dataset))))
