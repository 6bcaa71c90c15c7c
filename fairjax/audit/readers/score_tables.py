"""Reads a table with one row for each scored pair."""

import functools
import logging
from collections.abc import Mapping

import numpy as np

from fairjax.audit.input_records import InputRequest, ScoreInput
from fairjax.audit.readers.people import Columns, join_groups, people_of
from fairjax.audit.readers.score_columns import find_roles, named_direction, paired_columns
from fairjax.audit.readers.score_labels import find_genuine, label_columns
from fairjax.audit.readers.selection import select
from fairjax.errors import InputError
from fairjax.labels.tables import Table, as_names
from fairjax.labels.tables.cells import column_key, holds_flags

_ATTACK_COLUMN = "probe_attack_type"

logger = logging.getLogger(__name__)


def _both(table: Table, first: str, second: str) -> np.ndarray:
    return np.stack([table.cells(first), table.cells(second)], axis=1)


def _columns(table: Table, roles: Mapping[str, str], request: InputRequest) -> tuple[Columns, set[str]]:
    """Returns all that --where, --group-by and --attributes may name, and which of those are no attributes."""
    columns: Columns = {name: functools.partial(table.cells, name) for name in table.columns}
    used = {*roles.values(), *label_columns(table)}
    for name in (*request.group_by, *request.attributes, *(column for column, _ in request.where)):
        if name.isdecimal():
            columns[name] = functools.partial(table.cells, table.column(name))
            used.add(name)
    pairs = list(paired_columns(table))
    if "group" in roles:
        pairs = [pair for pair in pairs if column_key(pair[0]) != "group"]
        columns["group"] = columns[roles["group"]]
    sides = [roles.get(name) or table.find(name) for name in ("group1", "group2")]
    if sides[0] and sides[1] and "group" not in roles:
        pairs.append(("group", sides[0], sides[1]))
    elif any(sides) and not ("group" in roles or table.find("group") or request.group_by):
        raise InputError(f"{table.path} has the column {sides[0] or sides[1]!r} but none for the pair's other image.")
    for name, first, second in pairs:
        columns = {other: read for other, read in columns.items() if column_key(other) != column_key(name)}
        columns[name] = functools.partial(_both, table, first, second)
        if first in roles.values():
            used.add(name)
        used |= {first, second}
    # Groups are reported in the order of the file, so a pair of columns stands where its first one does.
    position = {name: index for index, name in enumerate(table.columns)}
    position |= {name: position[first] for name, first, _ in pairs}
    return dict(sorted(columns.items(), key=lambda item: position.get(item[0], len(position)))), used


def _people(table: Table, roles: Mapping[str, str], images: np.ndarray | None) -> np.ndarray | None:
    """Returns the identities. Folders give them unless the labels show that they are something else, such as races."""
    if "id1" in roles:
        return _both(table, roles["id1"], roles["id2"])
    people = None if images is None else people_of(images)
    labels = [roles["same"]] if "same" in roles else label_columns(table)
    if people is None or not labels or not holds_flags(table.cells(labels[0])):
        return people
    labelled = table.cells(labels[0]) != ""
    same = table.take(labelled).flags(labels[0])
    one_folder = (people[:, 0] == people[:, 1])[labelled]
    if not one_folder.any() or 2 * np.sum(one_folder & ~same) > np.sum(~same):
        logger.warning("In %s, the paths' first folders do not fit %r, so they are not people.", table.path, labels[0])
        return None
    return people


def _check_attacks(table: Table, request: InputRequest) -> None:
    """In bob's files a presentation attack is neither a genuine pair nor an impostor, unless the user says so."""
    column = table.find(_ATTACK_COLUMN)
    chosen = [table.column(name) if name.isdecimal() else table.find(name) for name, _ in request.where]
    if column is None or column in chosen:
        return
    if attacks := np.count_nonzero(table.cells(column) != ""):
        raise InputError(
            f"{table.path}: {attacks:,} rows are presentation attacks, by the column {column!r}. "
            f"Leave them out with --where={column}= (nothing after the sign)."
        )


def read_score_table(table: Table, request: InputRequest) -> ScoreInput:
    if request.pairs:
        raise InputError(f"{table.path} lists its own pairs, and --pairs is for embeddings. Choose rows with --where.")
    roles = find_roles(table, request.columns)
    images = _both(table, roles["path1"], roles["path2"]) if "path1" in roles else None
    people = _people(table, roles, images)
    columns, used = _columns(table, roles, request)
    joined = join_groups(request.groups, people, images) if request.groups else {}
    selection = select(request, len(table), columns, joined, used, people, images)
    if selection.excluded.rows:
        table = table.take(selection.kept)
        people = None if people is None else people[selection.kept]
        images = None if images is None else images[selection.kept]
    _check_attacks(table, request)
    same, doubts = find_genuine(table, roles, request, people)
    distances = named_direction(roles["score"])
    return ScoreInput(
        table.numbers(roles["score"]),
        same,
        identities=people,
        images=images,
        attributes=selection.attributes,
        distances=distances,
        direction_from=None if distances is None else "column name",
        folds=as_names(table.cells("fold")) if table.find("fold") else None,
        excluded=selection.excluded,
        doubts=doubts + selection.doubts,
    )
