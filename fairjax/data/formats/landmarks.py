"""Five landmarks for each image, from the field's landmark files or from a table of any detector's output."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.columns import Column, Columns
from fairjax.labels.paths import PathIndex
from fairjax.labels.tables import NoHeaderError, Table, parse_numbers, read_table
from fairjax.labels.tables.cells import TEXT
from fairjax.labels.tables.delimiters import read_fields

_POINT_NAMES = (
    ("left_eye", "eye_left"),
    ("right_eye", "eye_right"),
    ("nose", "nose_tip"),
    ("mouth_left", "left_mouth"),
    ("mouth_right", "right_mouth"),
)
# Of the 68 points of dlib and 300-W: those around each eye, the nose's tip and the mouth's corners.
_FIVE_OF_68 = (slice(36, 42), slice(42, 48), slice(30, 31), slice(48, 49), slice(54, 55))
_CELLS_AT_ONCE = 100_000
_FILE_PATTERNS = ("*lmk*.txt", "*landmark*.txt", "*landmark*.csv")


def landmark_files(place: Path) -> list[Path]:
    """Returns `place` itself or, if it is a folder, the landmark files in it and up to two levels below it."""
    if not place.is_dir():
        return [place]
    patterns = [depth + pattern for depth in ("", "*/", "*/*/") for pattern in _FILE_PATTERNS]
    files = sorted({file for pattern in patterns for file in place.glob(pattern) if not file.name.startswith(".")})
    if not files:
        raise InputError(f"{place} holds no file with lmk or landmark in its name. Give the file itself.")
    return files


def _point_columns(table: Columns) -> list[Column]:
    named = [table.find(*(name + axis for name in names)) for names in _POINT_NAMES for axis in "xy"]
    if all(named):
        return list(filter(None, named))
    numbered = [[table.find(f"{axis}{number}") for axis in "xy"] for number in range(70)]
    columns = [column for point in numbered for column in point if column]
    if len(columns) not in (10, 136) or not all(all(point) for point in numbered if any(point)):
        raise InputError(
            f"{table.source} needs five points as the columns x1, y1, … x5, y5 (eyes, nose, corners of the mouth), or "
            "as left_eye_x, left_eye_y, right_eye_x, … nose_x, … mouth_left_x, … mouth_right_y, or 68 as x0, y0, … y67."
        )
    return columns


def _from_table(table: Table) -> tuple[np.ndarray, list[str], np.ndarray]:
    columns = Columns.of_table(table)
    points = np.stack([column.numbers() for column in _point_columns(columns)], axis=1).reshape(len(table), -1, 2)
    if points.shape[1] == 68:
        points = np.stack([points[:, part].mean(axis=1) for part in _FIVE_OF_68], axis=1)
    paths = columns.find(*roles.PATH) or columns["path"]
    return table.lines, paths.cells.tolist(), points


def _from_list(file: Path) -> tuple[np.ndarray, list[str], np.ndarray]:
    lines: list[int] = []
    paths, cells, blocks, width = [], [], [], 0
    for number, fields in read_fields(file, (11, 12)):
        width = width or len(fields)
        if len(fields) != width or width not in (11, 12):
            raise InputError(
                f"{file}, line {number}: expected a path, a label on every line or none, and five points as x y. "
                "A table's header must have the column path."
            )
        lines.append(number)
        paths.append(fields[0])
        cells += fields[-10:]
        if len(cells) > _CELLS_AT_ONCE:  # BUPT has twelve million cells, and a list takes four times the memory.
            blocks.append(np.array(cells, TEXT))
            cells.clear()
    if not lines:
        raise InputError(f"{file} lists no landmarks.")
    blocks.append(np.array(cells, TEXT))
    numbers = parse_numbers(np.concatenate(blocks), lambda cell: f"{file}, line {lines[cell // 10]}")
    return np.array(lines), paths, numbers.reshape(-1, 5, 2)


def _as_seen(points: np.ndarray) -> np.ndarray:
    """Puts left and right as they are in the image. Some detectors mean the person's own left."""
    down = points[:, 3:].mean(axis=1) - points[:, :2].mean(axis=1)
    for left in (0, 3):
        across = points[:, left + 1] - points[:, left]
        swapped = across[:, 0] * down[:, 1] < across[:, 1] * down[:, 0]
        points[swapped, left : left + 2] = points[swapped, left : left + 2][:, ::-1]
    return points


def _read(file: Path) -> tuple[np.ndarray, list[str], np.ndarray]:
    try:
        lines, paths, points = _from_table(read_table(file, expect=roles.PATH))
    except NoHeaderError:
        lines, paths, points = _from_list(file)
    points[~np.isfinite(points).all(axis=(1, 2))] = np.nan
    extent = np.ptp(points, axis=1).max(axis=1)
    points[extent == 0] = np.nan  # Detectors write zeros or -1 where they find no face.
    if (extent > 0).any() and np.median(extent[extent > 0]) < 1:
        raise InputError(f"{file} seems to give its points as shares of the image's size. Give them in pixels.")
    return lines, paths, _as_seen(points)


def read_landmarks(files: Sequence[Path], names: Sequence[str]) -> np.ndarray:
    """Returns [images, 5, 2] pixel positions as (x, y) for the images with these names. NaN where one has none."""
    index, found = PathIndex(names), np.full((len(names), 5, 2), np.nan)
    for file in files:
        lines, paths, points = _read(file)
        if np.isnan(points).all():
            raise InputError(f"No row of {file} has all five points.")
        rows = index.find_all(paths, file, lines)
        used = np.flatnonzero((rows >= 0) & ~np.isnan(points[:, 0, 0]))
        fresh = used[np.isnan(found[rows[used], 0, 0])][::-1]
        found[rows[fresh]] = points[fresh]
        conflicts = used[(found[rows[used]] != points[used]).any(axis=(1, 2))]
        if len(conflicts):
            entry = conflicts[0]
            raise InputError(
                f"{file}, line {lines[entry]}: {paths[entry]} has other landmarks further up. Keep one face an image."
            )
    if np.isnan(found).all():
        raise InputError(f"{file} has landmarks for none of the images. It has {paths[0]!r}, and they {names[0]!r}.")
    return found.astype(np.float32)
