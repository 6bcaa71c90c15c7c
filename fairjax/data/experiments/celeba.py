"""CelebA, from its original files, Kaggle's copy or TensorFlow Datasets."""

import dataclasses
import functools
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.experiment import Data
from fairjax.data.experiments.attributes import Annotated, AttributeSettings
from fairjax.data.experiments.photos import from_files, from_tfds, photo_data
from fairjax.data.formats.folders import existing_folder
from fairjax.data.formats.image_tree import all_images
from fairjax.data.formats.tfds import PREFIX, is_tfds
from fairjax.errors import InputError
from fairjax.labels.categories import read_split
from fairjax.labels.columns import Columns
from fairjax.labels.joins import join
from fairjax.labels.tables import NoHeaderError, Table, read_lines, read_table
from fairjax.labels.tables.cells import TEXT

_KEY = "image_id"
_IMAGES = "img_align_celeba"


def _find(root: Path, *names: str) -> Path:
    """Looks in the original download's Anno, Eval and Img, in torchvision's celeba, and in Kaggle's flat layout."""
    for within in ("", "Anno", "Eval", "Img", "celeba"):
        for name in names:
            if (root / within / name).exists():
                return root / within / name
    zipped = any((root / within / f"{names[0]}.zip").exists() for within in ("", "Img"))
    remedy = "Unpack the zip file of that name." if zipped else "It should be the folder that holds all of CelebA."
    raise InputError(f"data.path is {root}, which lacks {' or '.join(names)}. {remedy}")


def _attribute_table(path: Path) -> Table:
    """The original list has a count of its rows, then a header with no name for the first column."""
    if path.suffix == ".csv":
        return read_table(path, expect=[_KEY])
    lines = list(read_lines(path))
    promised = int(lines.pop(0)[1]) if lines and lines[0][1].isdecimal() else None
    if len(lines) < 2:
        raise InputError(f"{path} has no rows.")
    header = [_KEY, *lines.pop(0)[1].removeprefix(_KEY).split()]
    for number, line in lines:
        found = len(line.split())
        if found != len(header):
            raise InputError(f"{path}, line {number}: {found} values, not a file name and {len(header) - 1} more.")
    if promised not in (None, len(lines)):
        raise InputError(f"{path} has {len(lines):,} rows, but its first line says {promised:,}. Is it cut short?")
    cells = np.array([line.split() for _, line in lines], TEXT)
    return Table.from_columns(list(zip(header, cells.T, strict=True)), path, lines=np.array([row for row, _ in lines]))


def _partition_table(path: Path) -> Table:
    try:
        table = read_table(path, expect=[_KEY, "partition"])
    except NoHeaderError:
        table = read_table(path, header=False)
    if len(table.names) != 2:
        raise InputError(f"{path} must have two columns: a file name, and 0, 1 or 2.")
    return table


def _from_files(path: str, data: AttributeSettings) -> Annotated:
    root = existing_folder("data.path", path)
    attributes = _attribute_table(_find(root, "list_attr_celeba.txt", "list_attr_celeba.csv"))
    partitions = _partition_table(_find(root, "list_eval_partition.txt", "list_eval_partition.csv"))
    folder = _find(root, _IMAGES)
    folder = folder / _IMAGES if (folder / _IMAGES).is_dir() else folder
    source = all_images(folder)
    annotated = from_files(source, Columns.of_table(attributes), data)
    key, column = partitions.names.values()
    assigned = join(Columns.of_table(partitions), None, np.array(source.paths), key)
    origin = attributes.path if assigned.listed.all() else partitions.path
    split = read_split(assigned.columns[column])
    return dataclasses.replace(annotated, origin=str(origin), listed=annotated.listed & assigned.listed, split=split)


def build(config: ConfigDict) -> Data:
    """No `data.path` means `tfds:celeb_a`."""
    path = config.data.path or f"{PREFIX}celeb_a"
    return photo_data(config, functools.partial(from_tfds if is_tfds(path) else _from_files, path))
