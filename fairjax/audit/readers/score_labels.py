"""Decides which pairs of a score table are genuine, and finds columns that contradict each other about it."""

import logging
from collections.abc import Mapping

import numpy as np

from fairjax.audit.input_records import InputRequest
from fairjax.audit.readers.score_columns import missing_role
from fairjax.errors import InputError
from fairjax.labels.tables import Table, identity_names
from fairjax.labels.tables.cells import holds_flags, parse_flags

_TRUTH_NAMES = ("same", "is same", "genuine", "is genuine", "mated", "ground truth")
# Some tools put the truth under these names, and others the system's own decision.
_UNCLEAR_NAMES = ("match", "is match", "label", "labels", "lab", "target", "decision")
LABEL_NAMES = (*_TRUTH_NAMES, *_UNCLEAR_NAMES)

logger = logging.getLogger(__name__)


def label_columns(table: Table) -> list[str]:
    """Returns the columns that may say which pairs are genuine, the most trusted first."""
    found = [column for name in LABEL_NAMES if (column := table.find(name))]
    return [column for column in found if _is_truth(table, column) or holds_flags(table.cells(column))] or found[:1]


def _is_truth(table: Table, column: str) -> bool:
    return column in map(table.find, _TRUTH_NAMES)


def _disagreement(table: Table, first: str, second: str, rows: np.ndarray) -> str:
    where = f"on {rows.sum():,} of {len(rows):,} rows, first on line {table.line(int(rows.argmax()))}"
    return f"{table.path}: {first} and {second} disagree about which pairs are genuine {where}."


def _contradicted(same: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Returns the rows whose label does not fit their two identities, where both are known."""
    names = identity_names(people)[0]
    known = (names != "").all(axis=1)
    equal = names[:, 0] == names[:, 1]
    if not (known & equal).any():  # They name images, not people.
        return np.zeros(len(same), bool)
    return known & (equal != same)


def _from_people(table: Table, people: np.ndarray, source: str) -> np.ndarray:
    names = identity_names(people)[0]
    unknown = (names == "").any(axis=1)
    if unknown.any():
        row = int(unknown.argmax())
        raise InputError(
            f"{table.path}, line {table.line(row)}: {people[row][names[row] == ''][0]!r} is no identity, so nothing "
            f"says whether the pair is genuine. Add a column `same`, or remove such rows ({unknown.sum():,})."
        )
    logger.info("In %s, a pair is genuine where %s name one person.", table.path, source)
    return names[:, 0] == names[:, 1]


def _check_rivals(table: Table, column: str, rivals: list[str], same: np.ndarray, doubts: list[str]) -> None:
    for rival in rivals:
        cells = table.cells(rival)
        if not holds_flags(cells):
            continue
        known = (cells == "-1") | (identity_names(cells)[0] != "")
        rows = known.copy()
        rows[known] = parse_flags(cells[known], table.take(known).place(rival)) != same[known]
        if rows.any():
            finding = _disagreement(table, repr(column), repr(rival), rows)
            remedy = "One may be the system's decision. Name the true one with --columns=same=NAME."
            if _is_truth(table, column) == _is_truth(table, rival):
                raise InputError(f"{finding} {remedy}")
            doubts.append(f"{finding} The audit follows {column!r}. {remedy}")


def find_genuine(
    table: Table, roles: Mapping[str, str], request: InputRequest, people: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    """Returns which pairs are genuine, and doubts about that.

    Args:
        roles: each role's column.
        people: [N, 2] the identities, from the columns id1 and id2 or else from the paths.
    """
    given = request.columns
    taken = {*roles.values(), *map(table.find, [*request.group_by, *request.attributes])}
    free = [name for name in label_columns(table) if name not in taken]
    column = roles.get("same") or next(iter(free), None)
    kind = "id" if "id1" in roles else "path"
    first, second = roles.get(f"{kind}1"), roles.get(f"{kind}2")
    if column is None:
        if people is None:
            raise missing_role(table, "same")
        return _from_people(table, people, f"{first!r} and {second!r}"), []

    same = table.flags(column)
    doubts: list[str] = []
    trusted = "same" in given or _is_truth(table, column)
    # Names are slow to read. If two spellings of one name hide a contradiction here, the audit itself doubts it.
    fits_as_written = people is None or (trusted and ((people[:, 0] == people[:, 1]) == same).all())
    if people is not None and not fits_as_written and (rows := _contradicted(same, people)).any():
        if not trusted and f"{kind}1" in given:
            return _from_people(table, people, f"{first!r} and {second!r}"), []
        finding = _disagreement(table, repr(column), f"the people in {first!r} and {second!r}", rows)
        if not trusted:
            raise InputError(
                f"{finding} {column!r} may be the system's decision. Follow the people with "
                f"--columns={kind}1={first},{kind}2={second}, or the column with --columns=same={column}."
            )
        doubts.append(f"{finding} The audit follows {column!r}. Correct those rows.")
    if "same" not in roles:
        _check_rivals(table, column, free[1:], same, doubts)
    return same, doubts
