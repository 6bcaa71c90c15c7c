"""The groups table: attributes for evaluation, by identity or by image path."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fairjax.data.formats.path_index import PATH_COLUMNS, PathIndex
from fairjax.data.formats.people import known_groups
from fairjax.errors import InputError
from fairjax.labels.tables import Table, as_names, group_names, read_table
from fairjax.labels.tables.cells import composed, parse_flags, some

_logger = logging.getLogger(__name__)
IDENTITY_COLUMNS = ("identity", "person", "subject", "name", "id", "folder")
ATTRIBUTE_RULES = ("positive", "paper")
_IMAGE_NUMBER = "imagenum"


@dataclasses.dataclass(frozen=True)
class AttributeRules:
    """How yes/no attributes become groups.

    Attributes:
        scores: which scores of `lfw_attributes.txt` mean yes. `positive`: those above 0. `paper`: those in the top
            quarter of their column's range, which is LabellessFace's "above 0.5 after scaling to [-1, 1]".
        min_images: an attribute that fewer of the evaluated images have is left out.
        pairs: a pair counts for an attribute if `both` its images have it, or if `either` does.
    """

    scores: str = "positive"
    min_images: int = 0
    pairs: str = "both"


DEFAULT_RULES = AttributeRules()


def _identity_key(name: str) -> str:
    """LFW's tables have spaces where its folders have underscores, and spreadsheets turn 007 into 7 or 7.0."""
    key = "_".join(composed(name).casefold().split())
    digits = key.removesuffix(".0")
    return (digits.lstrip("0") or "0") if digits.isdecimal() else key


def match_paths(table: Table, cells: Sequence[str], paths: Sequence[str]) -> list[str | None]:
    found = PathIndex(paths).find_all(cells, table.path, table.lines)
    return [paths[image] if image >= 0 else None for image in found.tolist()]


def _match_identities(cells: Sequence[str], identity: Sequence[str]) -> list[str | None]:
    """Returns each row's person. Another spelling matches if the table lacks the exact name and one person fits."""
    exact = set(identity)
    pairs = zip(map(composed, cells), as_names(cells).tolist(), strict=True)
    written = [name if name in exact and cell not in exact else cell for cell, name in pairs]
    respelled: dict[str, str | None] = {}
    for name in exact.difference(written, [""]):
        key = _identity_key(name)
        respelled[key] = None if key in respelled else name
    return [cell if cell in exact else respelled.get(_identity_key(cell)) for cell in written]


def _lfw_stems(table: Table, person: str) -> list[str]:
    numbers = table.numbers(_IMAGE_NUMBER)
    table.require(np.isfinite(numbers) & (numbers == np.round(numbers)), f"{_IMAGE_NUMBER} must be a whole number.")
    names = ("_".join(name.split()) for name in table.text(person))
    return [f"{name}_{int(number):04d}" for name, number in zip(names, numbers, strict=True)]


def match_rows(table: Table, paths: Sequence[str], identity: np.ndarray | None) -> tuple[list[str], list[str | None]]:
    """Returns the images' keys and the rows' keys, from the key column that matches the most images."""
    path_column = table.find(*PATH_COLUMNS)
    identity_columns = list(filter(None, map(table.find, IDENTITY_COLUMNS)))
    ways = []
    if path_column:
        cells = table.text(path_column)
        ways.append((list(paths), match_paths(table, cells, paths), cells))
    if identity_columns and table.find(_IMAGE_NUMBER):
        stems = [path.rpartition("/")[2].rpartition(".")[0] or path for path in paths]
        cells = _lfw_stems(table, identity_columns[0])
        ways.append((stems, match_paths(table, cells, stems), cells))
    elif identity is not None and not (ways and any(ways[0][1])):
        names = identity.tolist()
        ways += [(names, _match_identities(cells, names), cells) for cells in map(table.text, identity_columns)]
    if not ways:
        raise InputError(f"{table.path} gives groups by identity, but these images have no identities.")
    keys, row_keys, cells = max(ways, key=lambda way: len(set(way[1]) - {None}))
    if not any(row_keys):
        raise InputError(f"{table.path} lists none of the evaluated images: it has {cells[0]!r}, and they {keys[0]!r}.")
    return keys, row_keys


def rows_of_keys(
    table: Table, keys: Sequence[str], row_keys: Sequence[str | None], columns: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Returns each key's row, or -1. Refuses two rows of one key that differ in `columns`."""
    rows: dict[str, int] = {}
    first = np.array([rows.setdefault(key, row) if key else row for row, key in enumerate(row_keys)])
    for name, values in columns.items():
        if (values != values[first]).any():
            row = int(np.argmax(values != values[first]))
            place = f"{table.path}, lines {table.line(first[row])} and {table.line(row)}"
            raise InputError(f"{place} disagree about {row_keys[row]}, in {name!r}. Correct or remove one.")
    return np.array([rows.get(key, -1) for key in keys])


def join_rows(
    table: Table, keys: Sequence[str], row_keys: Sequence[str | None], columns: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Returns which of `keys` have a row, and each one's values of `columns`. Those without get "" or False."""
    index = rows_of_keys(table, keys, row_keys, columns)
    listed = index >= 0
    return listed, {name: np.where(listed, values[index], values.dtype.type()) for name, values in columns.items()}


def _present(table: Table, column: str, rule: str) -> np.ndarray:
    scores = table.numbers(column)
    table.require(np.isfinite(scores), f"{column!r} has no score. Fill it or remove the row.")
    return scores > (0 if rule == "positive" else scores.min() + 0.75 * np.ptp(scores))


def _names(table: Table, column: str) -> np.ndarray:
    return known_groups(table.labels(column), f"column {column!r} of {table.path}")


def _attribute(table: Table, column: str, rules: AttributeRules) -> np.ndarray:
    """Reads a column as yes and no if it can, or else as LFW's scores or as names. A missing value is not a yes."""
    cells = group_names(table.cells(column))[0]
    with contextlib.suppress(InputError):
        if (cells != "").any():
            flags = np.zeros(len(cells), bool)
            flags[cells != ""] = parse_flags(cells[cells != ""], str)
            if (cells == "").any():
                _logger.warning(
                    f"{table.path}: {np.sum(cells == ''):,} rows have no {column!r}, and count as not having it."
                )
            return flags
    scored = table.find(_IMAGE_NUMBER) and any(re.fullmatch(r"[^a-zA-Z]*\d.*", cell) for cell in cells[:9].tolist())
    return _present(table, column, rules.scores) if scored else _names(table, column)


def _attribute_columns(table: Table) -> tuple[list[str], str | None]:
    """Returns every column but the keys, and the one that is read as `group`: that of the name, or the only one."""
    key_columns = {table.find(name) for name in (*PATH_COLUMNS, *IDENTITY_COLUMNS, _IMAGE_NUMBER)}
    columns = [name for name in table.columns if name not in key_columns]
    if not columns:
        raise InputError(f"{table.path} has no column of groups. Add one named group.")
    return columns, table.find("group") or (columns[0] if len(columns) == 1 and not table.find(_IMAGE_NUMBER) else None)


def _attributes(table: Table, rules: AttributeRules) -> dict[str, np.ndarray]:
    columns, group = _attribute_columns(table)
    attributes = {"group": _names(table, group)} if group else {}
    return attributes | {column: _attribute(table, column, rules) for column in columns if column != group}


def _read(file: str | Path) -> Table:
    return read_table(Path(file).expanduser(), expect=(*PATH_COLUMNS, *IDENTITY_COLUMNS))


def group_column(file: str | Path) -> str | None:
    """Returns the table's own name for the attribute that `read_groups` calls `group`."""
    return _attribute_columns(_read(file))[1]


def _without_rare(attributes: dict[str, np.ndarray], least: int, file: Path) -> dict[str, np.ndarray]:
    rare = [name for name, values in attributes.items() if values.dtype == bool and values.sum() < least]
    if rare:
        _logger.warning(
            f"Left out {len(rare)} of the {len(attributes)} attributes in {file}, which fewer than {least:,} of the "
            f"evaluated images have: {some(rare, 6)}."
        )
    return {name: values for name, values in attributes.items() if name not in rare}


def read_groups(
    file: str | Path, paths: Sequence[str], identity: np.ndarray | None, rules: AttributeRules = DEFAULT_RULES
) -> dict[str, np.ndarray]:
    """Returns each attribute's value for each image. An image without a row is in no group, and is counted."""
    table = _read(file)
    keys, row_keys = match_rows(table, paths, identity)
    listed, attributes = join_rows(table, keys, row_keys, _attributes(table, rules))
    missing = np.flatnonzero(~listed)
    if len(missing):
        _logger.warning(
            f"{table.path} has no row for {len(missing):,} of the {len(keys):,} evaluated images, such as "
            f"{keys[missing[0]]}. They count overall, but in no group."
        )
    return _without_rare(attributes, rules.min_images, table.path)
