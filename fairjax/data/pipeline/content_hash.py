"""A hash of every byte of a set's images. A source's own fingerprint only samples them."""

import hashlib
import os
from collections.abc import Iterator

from fairjax.data.dataset import Dataset, EncodedImages
from fairjax.data.formats.folders import FolderSource
from fairjax.files import file_digest
from fairjax.progress import progress


def _file_hashes(source: FolderSource, rows: list[int]) -> Iterator[str]:
    for row in rows:
        try:
            yield file_digest(source.root / source.paths[row])
        except OSError:
            yield "unreadable"


def images_sha256(dataset: Dataset) -> str:
    """Hashes the images before any alignment: the lines that `sha256sum` would print for them, sorted."""
    source = getattr(dataset.source, "photographs", dataset.source)
    if isinstance(source, FolderSource):
        hashes = _file_hashes(source, dataset.rows.tolist())
    elif isinstance(source, EncodedImages):
        hashes = (hashlib.sha256(image).hexdigest() for image in source.encoded(dataset.rows))
    else:
        hashes = iter([source.fingerprint()] * len(dataset))
    lines = []
    with progress("hashing", len(dataset)) as advance:
        for row, own in enumerate(hashes):
            lines.append(os.fsencode(f"{own}  {dataset.name(row)}\n"))
            advance(1)
    return hashlib.sha256(b"".join(sorted(lines))).hexdigest()
