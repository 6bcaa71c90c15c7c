"""Images with attributes: files with a table, or a data set of TensorFlow Datasets."""

import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fairjax.data.dataset import Source
from fairjax.data.formats.folders import FolderSource
from fairjax.data.formats.groups import join_rows, match_paths
from fairjax.data.formats.image_tree import all_images
from fairjax.data.formats.path_index import PATH_COLUMNS
from fairjax.data.formats.people import known_groups
from fairjax.data.formats.tfds import open_tfds
from fairjax.errors import InputError
from fairjax.labels.tables import Table, factorize, read_table
from fairjax.labels.tables.cells import is_number, parse_flags, parse_numbers

_logger = logging.getLogger(__name__)
_MISSING = ("", "nan", "n/a", "#n/a", "<na>", "null", "?", "#div/0!", "#value!", "#ref!", "#num!")
_MOST_NUMBERED_CATEGORIES = 20
_SPLITS = {
    "train": ("train", "training", "0"),
    "validation": ("validation", "valid", "val", "dev", "1"),
    "test": ("test", "testing", "2"),
}


@dataclasses.dataclass(frozen=True)
class Annotated:
    """A source and what is known of each of its images.

    Attributes:
        origin: what messages call the place of the attributes.
        columns: each attribute as text, empty where it is unknown.
        listed: whether the image has a row at all.
        split: `train`, `validation`, `test`, or empty for none of them. Data with no split is all `train`.
        noun: what messages call the examples.
    """

    source: Source
    origin: str
    columns: Mapping[str, np.ndarray]
    listed: np.ndarray
    split: np.ndarray
    noun: str = "images"


def categories(cells: np.ndarray, where: str) -> np.ndarray:
    """Returns one spelling for each category: `yes` and `no` for 1/0, ±1 and the like, and 3 for 3.0.

    Words for a missing value become empty.
    """
    spellings, codes = factorize(known_groups(cells, where))
    names = np.array([re.sub(r"(?i)^([+-]?\d+)([.,]0+)?(e\+0+)?$", r"\1", name) for name in spellings], object)
    known = np.array([name.casefold() not in _MISSING for name in names])
    numeric = [re.fullmatch(r"[+-]?\d*[.,]?\d+(e[+-]?\d+)?", name) is not None for name in names]
    if any(numeric) or {"TRUE", "FALSE"} & set(names):
        known &= names != "NA"  # R's missing value. Among names it may be a region.
    fractions = [name for name in names[numeric] if "." in name or "," in name]
    if fractions and sum(numeric) > _MOST_NUMBERED_CATEGORIES:
        raise InputError(f"In {where}, {fractions[0]} is a measurement, not a category. Sort the values into bins.")
    try:
        flags = parse_flags(names[known], str)
    except InputError:
        words = names[known & ~np.array(numeric)]
        if any(numeric) and len(words):
            _logger.warning(f"In {where}, numbers are mixed with text, such as {words[0]!r}. Each is a category.")
    else:
        if flags.any() and not flags.all():
            names[known] = np.where(flags, "yes", "no")
    return np.where(known, names, "").astype(str)[codes]


def _quantile_bins(numbers: np.ndarray, bins: int) -> np.ndarray:
    """Returns each number's range, as "18 to 25", or "" for NaN. Equal numbers share a range, so some may be merged."""
    known = np.isfinite(numbers)
    distinct, codes, counts = np.unique(numbers[known], return_inverse=True, return_counts=True)
    places = ((np.cumsum(counts) - counts / 2) * bins / known.sum()).astype(int)
    ranges = np.full(bins, "", object)
    for place in np.unique(places):
        lowest, highest = distinct[places == place][[0, -1]]
        ranges[place] = f"{lowest:.10g}" if lowest == highest else f"{lowest:.10g} to {highest:.10g}"
    names = np.full(len(numbers), "", object)
    names[known] = ranges[places[codes]]
    return names.astype(str)


def categories_or_bins(cells: np.ndarray, where: str, bins: int) -> np.ndarray:
    """Like `categories`, but more than 20 different numbers are a measurement, and go into `bins` of equal size."""
    spellings = factorize(cells)[0]
    numeric = sum(map(is_number, spellings))
    if numeric <= max(_MOST_NUMBERED_CATEGORIES, len(spellings) / 2):
        return categories(cells, where)
    numbers = parse_numbers(known_groups(cells, where), lambda row: f"In {where}, row {row + 1}")
    binned = _quantile_bins(numbers, bins)
    ranges = dict.fromkeys(binned[np.argsort(numbers)].tolist())
    _logger.info(f"In {where}, the numbers are read as a measurement, in bins: {'; '.join(filter(None, ranges))}.")
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if distinct[0] in (0, 1) and (np.diff(distinct) == 1).all():
        _logger.warning(
            f"In {where}, the numbers {distinct[0]:g} to {distinct[-1]:g} are cut into bins, but they look like codes. "
            "If they are, name the column in data.unbinned, or in --unbinned of `fairjax probe`."
        )
    return binned


def split_names(cells: np.ndarray) -> np.ndarray:
    """Returns `train`, `validation` or `test` for each cell, or "" for one that means none of them."""
    names, codes = factorize(cells)
    standard = {spelling: split for split, spellings in _SPLITS.items() for spelling in spellings}
    return np.array([standard.get(name.casefold().removesuffix(".0"), "") for name in names])[codes]


def table_splits(table: Table, column: str) -> np.ndarray:
    """Reads train, validation and test, or CelebA's 0, 1 and 2."""
    cells = table.cells(column)
    splits = split_names(cells)
    if "" in splits:
        row = int(np.argmax(splits == ""))
        place = f"{table.path}, line {table.line(row)}"
        raise InputError(f"{place}: {column} is {cells[row]!r}. Write train, validation or test.")
    return splits


def spread_rows(
    table: Table, key: str, source: FolderSource, columns: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Matches rows to images by the path in the column `key`. Returns which images have one, and their values."""
    paths, names = table.text(key), [source.name(index) for index in range(len(source))]
    matched = match_paths(table, paths, names)
    if not any(matched):
        raise InputError(f"{table.path} lists none of the images: it has {paths[0]!r}, and {source.root} {names[0]!r}.")
    if None in matched:
        row = matched.index(None)
        _logger.warning(
            f"{matched.count(None):,} of the {len(table):,} rows of {table.path} name no image in {source.root} and "
            f"are left out, such as {paths[row]!r} on line {table.line(row)}."
        )
    return join_rows(table, names, matched, columns)


def table_columns(table: Table, names: Sequence[str]) -> dict[str, np.ndarray]:
    return {name: categories(table.labels(name), f"column {name!r} of {table.path}") for name in names}


def from_table(folder: Path, file: Path, names: Sequence[str]) -> Annotated:
    """Reads the images under `folder`, and the columns `names` of a table that has a column of their paths."""
    table = read_table(file, expect=PATH_COLUMNS)
    key, split_column = table.find(*PATH_COLUMNS), table.find("split", "partition")
    assert key is not None
    columns = table_columns(table, names)
    columns["the split"] = table_splits(table, split_column) if split_column else np.full(len(table), "train")
    source = all_images(folder)
    listed, columns = spread_rows(table, key, source, columns)
    split = columns.pop("the split")
    return Annotated(source, str(file), columns, listed, split)


def without_table(folder: Path, names: Sequence[str]) -> Annotated:
    if names:
        raise InputError(
            f"{folder} has no attributes.csv or metadata.csv. Name the table with --config.data.groups=FILE."
        )
    source = all_images(folder)
    return Annotated(source, str(folder), {}, np.zeros(len(source), bool), np.full(len(source), ""))


def from_tfds(path: str, names: Sequence[str]) -> Annotated:
    """Reads the features `names`. A data set with no split called train counts as not split."""
    source = open_tfds(path)
    columns = {name: categories(raw, f"{name!r} of {path}") for name, raw in source.columns(names).items()}
    split = split_names(source.splits())
    if "train" not in split:
        split = np.full(len(source), "train")
    elif "" in split:
        others, sizes = np.unique(source.splits()[split == ""], return_counts=True)
        listing = ", ".join(f"{name} ({size:,} images)" for name, size in zip(others, sizes, strict=True))
        _logger.warning(f"Only the splits train, validation and test of {path} are used, not {listing}.")
    return Annotated(source, path, columns, np.ones(len(source), bool), split)
