"""Finds which column of a score table has which role: by --columns, by its name, or by the table's layout."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np

from fairjax.errors import InputError, check_choice
from fairjax.labels.tables import Table, as_names
from fairjax.labels.tables.cells import MISSING, column_key, holds_flags, is_number

_DISTANCE_NAMES = ("distance", "distances", "dist", "cosine distance", "euclidean distance")
_SIMILARITY_NAMES = ("similarity", "cosine", "cosine similarity", "similarity score")
SCORE_NAMES = ("score", "scores", *_SIMILARITY_NAMES, *_DISTANCE_NAMES, "sc", "llr")
# Each pair names the two sides of one role.
_SIDES = {
    "id": [
        *((f"{stem}1", f"{stem}2") for stem in ("id", "identity", "person", "subject")),
        ("id a", "id b"),
        ("bio ref subject id", "probe subject id"),
    ],
    "path": [
        *((f"{stem}1", f"{stem}2") for stem in ("path", "image", "img", "file", "p")),
        ("file x", "file y"),
        ("ref file", "com file"),
    ],
}
ROLES = ("score", "same", "id1", "id2", "path1", "path2", "group", "group1", "group2")

logger = logging.getLogger(__name__)


def is_headerless(table: Table) -> bool:
    return table.columns == [str(position) for position in table.positions]


def holds_numbers(cells: np.ndarray) -> bool:
    """Judges by the first rows, and by most of them, so that a stray word is reported as a bad number."""
    known = [cell for cell in cells[:100].tolist() if cell.lower() not in MISSING]
    return 2 * sum(map(is_number, known)) > len(known)


def holds_fractions(cells: np.ndarray) -> bool:
    """Whether a column holds numbers that are not all whole, judging by rows from all over it."""
    sample = as_names(cells[:: len(cells) // 1000 + 1]).tolist()
    return holds_numbers(cells) and any(is_number(cell) and ("." in cell or "," in cell) for cell in sample)


def _sometimes_equal(table: Table, first: str, second: str) -> bool:
    return bool((as_names(table.cells(first)) == as_names(table.cells(second))).any())


def _score_by_layout(table: Table) -> str | None:
    fractions = [name for name in table.columns if holds_fractions(table.cells(name))]
    if fractions:
        return fractions[0] if len(fractions) == 1 else None
    whole = [name for name in table.columns if holds_numbers(table.cells(name)) and not holds_flags(table.cells(name))]
    if len(whole) == 1 or (whole[-1:] == table.columns[-1:] and len(table.columns) in (4, 5)):
        return whole[-1]
    return None


def _layout(table: Table, score: str | None) -> dict[str, str]:
    """Returns the roles in a table with no header, or none if it has no usual layout."""
    score = score or _score_by_layout(table)
    if score is None:
        return {}
    rest = [name for name in table.columns if name != score and (table.cells(name) != "").any()]
    labels = [name for name in rest if holds_flags(table.cells(name))]
    if len(rest) > 1:  # bob writes x in a column that it does not use, and x may also mean yes.
        labels = [name for name in labels if (table.cells(name) != table.cells(name)[0]).any()]
    roles = {"score": score}
    if len(labels) == 1 and len(rest) in (1, 3):
        roles["same"] = labels[0]
        rest.remove(labels[0])
    if not rest:
        return roles
    if len(rest) == 2:
        are_paths = np.strings.find(table.cells(rest[0])[:100], "/").max() >= 0 or not _sometimes_equal(table, *rest)
        kind = "path" if are_paths else "id"
        return roles | {f"{kind}1": rest[0], f"{kind}2": rest[1]}
    # bob's columns are the claimed identity, perhaps a model, the real identity, the probe, and the score.
    if len(rest) in (3, 4) and int(score) > int(rest[-1]) and _sometimes_equal(table, rest[0], rest[-2]):
        return roles | {"id1": rest[0], "id2": rest[-2]}
    return {}


def _by_name(table: Table, given: Mapping[str, str]) -> dict[str, str]:
    roles = {}
    if "score" not in given and (score := table.find(*SCORE_NAMES)):
        roles["score"] = score
    for kind, pairs in _SIDES.items():
        for side, names in zip("12", zip(*pairs, strict=True), strict=True):
            found = None if kind + side in given else table.find(*names)
            if found and found not in given.values():
                roles[kind + side] = found
    if len({"path1", "path2"} & {*roles, *given}) == 1:  # A lone p1 is no path.
        roles = {role: name for role, name in roles.items() if not role.startswith("path")}
    return roles


def missing_role(table: Table, role: str) -> InputError:
    if is_headerless(table):
        row = " | ".join(table.cells(name)[0] for name in table.columns[:8])
        return InputError(
            f"{table.path} has no header, and its first row, {row}, does not show which column is {role!r}. Give "
            "positions, as in --columns=score=3,id1=1,id2=2 or score=2,same=1, or two lists as --genuine and "
            "--impostor. If it has a header, use --columns=score=NAME,same=NAME."
        )
    listing = ", ".join(table.columns[:20])
    return InputError(f"{table.path} has no column {role!r}, only {listing}. Name it with --columns={role}=NAME.")


def find_roles(table: Table, columns: Mapping[str, str]) -> dict[str, str]:
    """Returns each role's column. In a table with a header, `same` is there only if --columns names it."""
    for role in columns:
        check_choice("A role in --columns", role, ROLES)
    given = {role: table.column(name) for role, name in columns.items()}
    for role, name in given.items():
        twins = [other for other in given if given[other] == name and not other.startswith("group")]
        if role in twins[1:]:
            raise InputError(f"--columns gives column {name!r} of {table.path} two roles: {twins[0]} and {role}.")
    if not is_headerless(table):
        roles = _by_name(table, given) | given
    elif "score" in given and given.keys() & {"same", "id1", "path1"}:
        roles = given
    else:
        guessed = _layout(table, given.get("score"))
        roles = {role: name for role, name in guessed.items() if name not in given.values()} | given
        if len(roles) > 2:
            reading = ",".join(f"{role}={name}" for role, name in roles.items())
            logger.info("%s has no header, and is read as --columns=%s.", table.path, reading)
    if "score" not in roles:
        raise missing_role(table, "score")
    for kind in _SIDES:
        absent = [kind + side for side in "12" if kind + side not in roles]
        if len(absent) == 1:
            raise missing_role(table, absent[0])
    return roles


def paired_columns(table: Table) -> Iterator[tuple[str, str, str]]:
    """Yields the name and the two columns of each attribute that has one for each image, such as race1 and race2."""
    by_key = {column_key(name): name for name in table.columns}
    for key, name in by_key.items():
        if key.endswith("1") and key != "1" and (second := by_key.get(key[:-1] + "2")):
            yield name[: name.rfind("1")].rstrip(" _-.("), name, second
        elif name.startswith("bio_ref_") and (second := by_key.get("probe" + key.removeprefix("bioref"))):
            yield name.removeprefix("bio_ref_"), name, second


def named_direction(column: str) -> bool | None:
    """Returns whether a column's name calls its scores distances. `cosine` does not tell: deepface's are distances."""
    key = column_key(column)
    if "similarity" in key:
        return False
    return True if key == "dist" or "distance" in key or "euclidean" in key else None
