"""Finds a face in each photograph, and writes the table that `--landmarks` reads. Calling it again resumes it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from fairjax.data.dataset import digest
from fairjax.data.experiments.evaluation_sets import open_images
from fairjax.data.failures import UNREADABLE
from fairjax.data.formats.people import Gallery
from fairjax.data.images import Frame, UnreadableImage
from fairjax.data.pipeline.content_hash import images_sha256
from fairjax.data.pipeline.detection import DetectedSource, Detection, FaceFinder
from fairjax.data.pipeline.threads import reading_threads
from fairjax.outputs.journal import Part, open_journal
from fairjax.outputs.new_files import check_new_file, new_file
from fairjax.outputs.spreadsheets import write_csv

_HEADER = ["path", *(f"{axis}{point}" for point in range(1, 6) for axis in "xy"), "score", "faces", "failure"]
_IMAGES_A_THREAD = 16


def _parts(source: DetectedSource, rows: list[int]) -> Iterator[Part]:
    def find(row: int) -> Detection:
        try:
            return source.finder(source.photographs.read(row))
        except UnreadableImage as error:
            return Detection.failed(f"{UNREADABLE}: {error}")

    step = _IMAGES_A_THREAD * reading_threads()
    with ThreadPoolExecutor(reading_threads()) as pool:
        for start in range(0, len(rows), step):
            columns = zip(*pool.map(find, rows[start : start + step]), strict=True)
            yield dict(zip(Detection._fields, map(np.array, columns), strict=True))


def detect(path: str, finder: FaceFinder, out: Path) -> tuple[Gallery, Part]:
    """Writes a new .csv file with a row for every image. Returns the images, and the fields of their `Detection`."""
    check_new_file(out, ".csv")
    images = open_images(path, Frame(112), landmarks=finder, field="PATH")
    dataset = images.dataset(Frame(112))
    source = dataset.source
    assert isinstance(source, DetectedSource)
    key, rows = digest(images_sha256(dataset), dataset.fingerprint()), dataset.rows.tolist()
    with open_journal(out) as journal:
        found = journal.complete("detecting", key, len(rows), lambda start: _parts(source, rows[start:]))
        names = [source.name(row) for row in rows]
        # A spreadsheet would run a name that begins like a formula, and `write_csv` would change it.
        paths = [name if name[0].isalnum() else f"./{name}" for name in names]
        points = found["points"].reshape(-1, 10).T
        with new_file(out, private=True) as temporary:
            columns = (paths, *points, found["score"].round(3), found["faces"], found["cause"].tolist())
            write_csv(temporary, _HEADER, zip(*columns, strict=True))
    return images, found
