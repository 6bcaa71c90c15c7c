"""Reads a table with a row for each pair, be it of scores or a list: its two sides, and which pairs are genuine."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_choice, format_names
from fairjax.labels import roles
from fairjax.labels.columns import Column, Columns
from fairjax.labels.paths import folders_of, whole_folders
from fairjax.labels.reading import Reading
from fairjax.labels.tables import Coded, factorize, identity_names
from fairjax.labels.tables.cells import as_coded, column_key, factorize_known

ROLES = ("score", "same", "id1", "id2", "path1", "path2", "group", "group1", "group2", "key")
_SIDED_NAMES = {"id": "identity", "path": "path", "group": "group"}


@dataclasses.dataclass(frozen=True, eq=False)
class PairColumns:
    """A table of pairs.

    Attributes:
        columns: the table's, and one of [rows, 2] for each thing that both sides have: `identity`, `path`, `group`
            and such as `race`, from race1 and race2.
        roles: by role, the table's own column.
        labels: the columns that may say which pairs are genuine, the most trusted first.
        given: the roles that the user named.
        used: the columns that are no attributes.
    """

    columns: Columns
    roles: Mapping[str, Column]
    labels: Sequence[Column]
    given: Sequence[str]
    used: Sequence[Column]


def missing_role(table: Columns, role: str) -> InputError:
    if table.is_headerless:
        row = " | ".join(str(column.cells[0]) for column in table.members[:8])
        return InputError(
            f"{table.source} has no header, and its first row, {row}, does not show which column is {role!r}. Give "
            "positions, as in --columns=score=3,id1=1,id2=2 or score=2,same=1, or two lists as --genuine and "
            "--impostor. If it has a header, use --columns=score=NAME,same=NAME."
        )
    listing = format_names(table.names, 20)
    remedy = f"Name it with --columns={role}=NAME{', or give --log if the truth is unknown' if role == 'same' else ''}."
    return InputError(f"{table.source} has no column {role!r}, only {listing}. {remedy}")


def sides_equal(sides: Coded) -> np.ndarray:
    codes = factorize(sides)[1]
    return codes[:, 0] == codes[:, 1]


def _sometimes_equal(first: Column, second: Column) -> bool:
    return bool(sides_equal(Coded.side_by_side([first.coded_text, second.coded_text])).any())


def _score_by_layout(table: Columns) -> Column | None:
    if fractions := [column for column in table if column.holds_fractions]:
        return fractions[0] if len(fractions) == 1 else None
    whole = [column for column in table if column.holds_numbers and not column.holds_flags]
    if len(whole) == 1 or (table.members[-1] in whole and len(table.members) in (4, 5)):
        return whole[-1]
    return None


def _by_layout(table: Columns, score: Column | None) -> dict[str, Column]:
    """Returns the roles in a table of scores with no header, or none if it has no usual layout."""
    score = score or _score_by_layout(table)
    if score is None:
        return {}
    rest = [column for column in table if column is not score and (column.coded != "").any()]
    labels = [column for column in rest if column.holds_flags]
    if len(rest) > 1:  # bob writes x in a column that it does not use, and x may also mean yes.
        labels = [column for column in labels if len(factorize(column.coded)[0]) > 1]
    found = {"score": score}
    if len(labels) == 1 and len(rest) in (1, 3):
        found["same"] = labels[0]
        rest.remove(labels[0])
    if len(rest) == 2:
        kind = "path" if any("/" in cell for cell in rest[0].sample) or not _sometimes_equal(*rest) else "id"
        return found | {f"{kind}1": rest[0], f"{kind}2": rest[1]}
    # bob's columns are the claimed identity, perhaps a model, the real identity, the probe, and the score.
    if len(rest) in (3, 4) and score.position > rest[-1].position and _sometimes_equal(rest[0], rest[-2]):
        return found | {"id1": rest[0], "id2": rest[-2]}
    return {} if rest else found


def _by_name(table: Columns) -> dict[str, Column]:
    found = {"score": table.find(*roles.SCORE)}
    for kind, stems in roles.PAIR_STEMS.items():
        pairs = [[table.find(side.format(stem)) for side in sides] for stem in stems for sides in roles.SIDES]
        lone = [[table.find(f"{stem}1"), table.find(f"{stem}2")] for stem in stems if stem != "p"]
        first, second = next(filter(all, pairs), None) or next(filter(any, lone), (None, None))
        found |= {f"{kind}1": first, f"{kind}2": second}
    return {role: column for role, column in found.items() if column}


def _find_roles(table: Columns, named: Mapping[str, str]) -> dict[str, Column]:
    given: dict[str, Column] = {}
    for role, name in named.items():
        check_choice("A role in --columns", role, ROLES)
        if role == "key":
            continue
        twins = [other for other in given if given[other] is table[name] and not other.startswith("group")]
        if twins and not role.startswith("group"):
            raise InputError(f"--columns gives column {name!r} of {table.source} two roles: {twins[0]} and {role}.")
        given[role] = table[name]
    if table.is_headerless and "score" in given and given.keys() & {"same", "id1", "path1"}:
        return given
    guessed = _by_layout(table, given.get("score")) if table.is_headerless else _by_name(table)
    return {role: column for role, column in guessed.items() if column not in given.values()} | given


def both_sides(name: str, first: Column, second: Column) -> Column:
    both = first.renamed(name, functools.cache(lambda: as_coded(first.beside(second))))
    return dataclasses.replace(both, sides=(first, second))


def sided_columns(table: Columns, found: Mapping[str, Column] = {}) -> dict[str, tuple[Column, Column]]:
    """Returns, by the name of each thing that both sides have, its two columns."""
    sided = {}
    for column in table.without(found.values()):
        key = column_key(column.name)
        if key.endswith("1") and not key.isdecimal() and (second := table.find(key[:-1] + "2")):
            name = column.name[: column.name.rfind("1")].rstrip(" _-.(")
            sided[roles.BFW_STEMS.get(name, name)] = column, second
        elif key.startswith("bioref") and (second := table.find("probe" + key.removeprefix("bioref"))):
            sided[column.name.removeprefix("bio_ref_")] = column, second
    for kind, name in _SIDED_NAMES.items():
        absent = [kind + side for side in "12" if kind + side not in found]
        if not absent:
            sided[name] = found[f"{kind}1"], found[f"{kind}2"]
        elif len(absent) == 1 and not (kind == "group" and (kind in found or table.find(kind))):
            lone = found.get(f"{kind}1") or found[f"{kind}2"]
            remedy = f"Add {absent[0]}, or name it with --columns={absent[0]}=NAME."
            raise InputError(f"{table.source} has the column {lone.name!r} but none for the other image. {remedy}")
    return sided


def _folders_as_people(columns: Columns, labels: Sequence[Column]) -> Columns:
    """Adds the paths' first folders as the identities. If the labels show those to be races or the like, the last."""
    paths = columns["path"]
    people = folders_of(paths.coded)
    if people is not None and labels and labels[0].holds_flags:
        labelled = labels[0].coded_text != ""
        same = labels[0].take(labelled).flags()

        def fit(folders: Coded) -> bool:
            one_folder = sides_equal(folders)[labelled]
            return bool(one_folder.any() and 2 * np.sum(one_folder & ~same) <= np.sum(~same))

        if not fit(people):
            people = whole_folders(paths.coded)
            people = people if fit(people) and not contradicted(same, people[labelled]).any() else None
    return columns if people is None else columns.plus([paths.renamed("identity", lambda: people)])


def read_pair_columns(table: Columns, named: Mapping[str, str] = {}, attributes: Sequence[str] = ()) -> PairColumns:
    """Finds each role's column: in `named`, by its name, or by the table's layout. `attributes` are no labels."""
    found = _find_roles(table, named)
    free = table.without([*found.values(), *table.find_all(*attributes)])
    labels = free.find_all(*roles.TRUTH, *roles.TRUTH_OR_DECISION)
    labels = [column for column in labels if column.is_called(*roles.TRUTH) or column.holds_flags] or labels[:1]
    sided = sided_columns(table, found)
    both = [both_sides(name, *sides) for name, sides in sided.items()]
    # A column of people or paths that has one value for a pair describes neither image.
    columns = table.without(table.find_all(*roles.PERSON, *roles.PATH)).plus(both)
    if "group" in found:
        columns = columns.plus([found["group"].renamed("group")])
    used = [*found.values(), *labels, *(side for sides in sided.values() for side in sides)]
    labels = [found["same"]] if "same" in found else labels
    if "path" in sided and "identity" not in sided:
        columns = _folders_as_people(columns, labels)
    return PairColumns(columns, found, labels, list(named), used)


def _disagreement(column: Column, other: str, rows: np.ndarray) -> str:
    where = f"on {rows.sum():,} of {len(rows):,} rows, first on {column.line(int(rows.argmax()))}"
    return f"In {Path(column.source).name}, {column.name!r} and {other} disagree about which pairs are genuine {where}."


def _by_people(people: Column, lines: Column) -> np.ndarray:
    codes = factorize_known(identity_names(people.coded)[0])[1]
    unknown = np.minimum(*codes.T) < 0
    cell = str(np.asarray(people.coded[codes < 0][:1])[0]) if unknown.any() else ""
    remedy = f"Add a column named same, or remove such rows ({unknown.sum():,})."
    lines.require(~unknown, f"{cell!r} is no identity, so nothing says whether the pair is genuine. {remedy}")
    return codes[:, 0] == codes[:, 1]


def contradicted(same: np.ndarray, people: Coded) -> np.ndarray:
    """Returns the pairs whose label does not fit their two identities, where both are known."""
    # Names are slow to read. If two spellings of one name hide a contradiction here, the audit itself doubts it.
    if (sides_equal(people) == same).all():
        return np.zeros(len(same), bool)
    first, second = factorize_known(identity_names(people)[0])[1].T
    known, equal = np.minimum(first, second) >= 0, first == second
    # Identities that are never equal name images, not people.
    return known & (equal != same) & (known & equal).any()


def _check_rivals(label: Column, rivals: Sequence[Column], same: np.ndarray) -> list[Doubt]:
    doubts = []
    for rival in rivals:
        if not rival.holds_flags:
            continue
        known = (rival.coded_text == "-1") | (identity_names(rival.coded_text)[0] != "")
        rows = known.copy()
        rows[known] = rival.take(known).flags() != same[known]
        if rows.any():
            finding = _disagreement(label, repr(rival.name), rows)
            remedy = "One may be the system's decision. Remove it, or name the true one with --columns=same=NAME."
            if label.is_called(*roles.TRUTH) == rival.is_called(*roles.TRUTH):
                raise InputError(f"{finding} {remedy}")
            doubts.append(Doubt(f"{finding} The first is followed. {remedy}", stops_pass=True))
    return doubts


def find_genuine(table: PairColumns, people: Column | None, kept: np.ndarray) -> tuple[np.ndarray, Reading]:
    """Returns which of the pairs that are `kept` are genuine, by their label or else by their people."""
    labels = table.columns.only(table.labels).take(kept).members
    people = people and people.take(kept)
    by_people = Reading(pairs="genuine where both sides name one person")
    if not labels:
        if people is None:
            raise missing_role(table.columns.without(table.columns.find_all("path", "group")), "same")
        return _by_people(people, table.columns.members[0].take(kept)), by_people
    label, same, doubts = labels[0], labels[0].flags(), []
    if people and (rows := contradicted(same, people.coded)).any():
        trusted = "same" in table.given or label.is_called(*roles.TRUTH)
        kind = "id" if "id1" in table.roles else "path"
        if not trusted and f"{kind}1" in table.given:
            return _by_people(people, table.columns.members[0].take(kept)), by_people
        finding = _disagreement(label, "the people", rows)
        if not trusted:
            sides = ",".join(f"{role}={table.roles[role].name}" for role in (f"{kind}1", f"{kind}2"))
            raise InputError(
                f"{finding} It may be the system's decision. Follow the people with --columns={sides}, or the column "
                f"with --columns=same={label.name} or by calling it `same`."
            )
        doubts.append(Doubt(f"{finding} The column is followed. Correct those rows.", stops_pass=True))
    doubts += _check_rivals(label, labels[1:], same)
    return same, Reading(pairs=f"genuine by {label.label}", doubts=tuple(doubts))


def describe_people(table: PairColumns, people: Column | None) -> Reading:
    """Says where a table's own people come from."""
    if people is None:
        return Reading()
    if people is not table.columns.find("identity"):
        return Reading(people=people.label)
    if "id1" in table.roles:
        return Reading(people=f"columns {table.roles['id1'].name!r} and {table.roles['id2'].name!r}")
    return Reading(people="the folders of the paths")
