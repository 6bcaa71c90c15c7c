"""Finds who is in each image from its path, and joins a table of groups to people or images."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fairjax.audit.readers.score_columns import holds_fractions
from fairjax.data.formats.groups import IDENTITY_COLUMNS, match_rows, rows_of_keys
from fairjax.data.formats.path_index import PATH_COLUMNS
from fairjax.errors import InputError
from fairjax.labels.tables import Table, factorize, identity_names, read_table
from fairjax.labels.tables.cells import TEXT

Columns = dict[str, Callable[[], np.ndarray]]
"""By name, the function that reads a column: [N] values, or [N, 2] with one for each image of a pair."""

_KEY_COLUMNS = (*IDENTITY_COLUMNS, *PATH_COLUMNS)

logger = logging.getLogger(__name__)


def people_of(paths: np.ndarray) -> np.ndarray | None:
    """Returns each path's first folder below those that all paths share, or None if no path has one."""
    distinct, codes = factorize(paths)
    folders = [[part for part in path.replace("\\", "/").split("/")[:-1] if part not in ("", ".")] for path in distinct]
    levels = zip(*filter(None, folders), strict=False)
    shared = sum(1 for _ in itertools.takewhile(lambda names: len(set(names)) == 1, levels))
    people = [parts[shared] if len(parts) > shared else "" for parts in folders]
    return np.array(people, TEXT)[codes] if any(people) else None


def _read_groups_table(path: Path) -> Table:
    """A table with none of the usual key columns, such as VoxCeleb's, has the identities in its first."""
    try:
        return read_table(path, _KEY_COLUMNS)
    except InputError:
        table = read_table(path)
        if table.find(*_KEY_COLUMNS):
            raise
    logger.info("%s has no column `identity` or `path`, so %r is taken for the identity.", path, table.columns[0])
    return dataclasses.replace(table, columns=["identity", *table.columns[1:]])


def _rows_of(table: Table, columns: list[str], people: np.ndarray | None, images: np.ndarray | None) -> np.ndarray:
    """Returns the table's row for each image, or -1."""
    names = None if people is None else identity_names(people)[0]
    if images is not None and table.find(*PATH_COLUMNS, "imagenum"):
        paths, codes = factorize(images)
        if names is not None:
            names = names.reshape(-1)[np.unique(codes, return_index=True)[1]]
        keys, row_keys = match_rows(table, paths, names)
    elif names is not None and table.find(*IDENTITY_COLUMNS):
        distinct, codes = factorize(names)
        keys, row_keys = match_rows(table, [], np.array(distinct, TEXT))
    else:
        key = "identity" if table.find(*IDENTITY_COLUMNS) else "path"
        raise InputError(
            f"{table.path} gives groups by {key}, and the input has none. Add that column to the input or, in "
            "`audit`, name it in --columns."
        )
    values = {column: np.array(list(map(str.casefold, table.text(column))), TEXT) for column in columns}
    rows = rows_of_keys(table, keys, row_keys, values)
    if absent := sorted(set(keys) - set(row_keys) - {""}):
        logger.warning("%s lacks %d of %d people or images, such as %s.", table.path, len(absent), len(keys), absent[0])
    return rows[codes]


def join_groups(
    path: Path, people: np.ndarray | None, images: np.ndarray | None, *, with_people: bool = False
) -> Columns:
    """Returns the columns of a groups table, in the shape of `people` or `images`, with "" where it has no row.

    The keys are left out. `with_people` keeps the identities of a table that has paths, as the images may lack them.
    """
    table = _read_groups_table(path)
    has_paths = table.find(*PATH_COLUMNS, "imagenum")
    keys = {table.find(name) for name in (*(PATH_COLUMNS if with_people and has_paths else _KEY_COLUMNS), "imagenum")}
    columns = [name for name in table.columns if name not in keys]
    if not columns:
        raise InputError(f"{path} has no column of groups. Add one named group.")
    try:
        rows = _rows_of(table, columns, people, images)
    except InputError:
        # The identities may be class numbers, while the table names the people as their folders do.
        folders = None if images is None else people_of(images)
        if folders is None:
            raise
        rows = _rows_of(table, columns, folders, images)

    def joined(name: str) -> np.ndarray:
        cells = table.cells(name)
        if table.find("imagenum") and holds_fractions(cells):  # LFW's attributes are scores, and positive is yes.
            scores = table.numbers(name)
            cells = np.select([scores > 0, scores <= 0], ["yes", "no"], "")
        return np.append(cells, "")[rows]

    return {name: functools.partial(joined, name) for name in columns}
