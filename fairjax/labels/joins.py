"""Joins a table to images by their paths, or to people by their names."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.columns import Column, Columns
from fairjax.labels.paths import PathIndex, folders_of
from fairjax.labels.reading import Join, Reading
from fairjax.labels.sources import check_kind
from fairjax.labels.tables import NoHeaderError, factorize, identity_names, read_table
from fairjax.labels.tables.cells import TEXT, nfc

_KEY_NAMES = (*roles.PATH, *roles.PERSON, *roles.PERSON_OR_ROW)
_REMEDY = "Call the right column `identity` or `path`, or give `audit` and `debias fit` --columns=key=NAME."


@dataclasses.dataclass(frozen=True, eq=False)
class Match:
    """One way to join. `found` has each table row's index in `keys` or -1, and `codes` has each input entry's."""

    column: Column
    on: str
    keys: list[str]
    codes: np.ndarray
    found: np.ndarray

    @functools.cached_property
    def first_rows(self) -> np.ndarray:
        """Each key's first row in the table, or -1."""
        keys, first = np.unique(self.found, return_index=True)
        rows = np.full(len(self.keys), -1)
        rows[keys[keys >= 0]] = first[keys >= 0]
        return rows

    @property
    def rows(self) -> np.ndarray:
        return self.first_rows[self.codes]

    @property
    def count(self) -> int:
        return int(np.sum(self.first_rows >= 0))

    def joined(self, column: Column) -> Column:
        """Returns a column of the table by the input's rows. Reading it refuses two rows of one key that differ."""

        def read() -> np.ndarray:
            first = self.first_rows[self.found]
            for row in np.flatnonzero((self.found >= 0) & (first != np.arange(len(first)))).tolist():
                if column.text[row].casefold() != column.text[first[row]].casefold():
                    raise InputError(
                        f"{column.source}: {column.line(first[row])} and {column.line(row)} disagree about "
                        f"{self.keys[self.found[row]]}, in {column.name!r}. Correct or remove one."
                    )
            return column.cells

        return dataclasses.replace(column, read=read, rows=self.rows)


@dataclasses.dataclass(frozen=True, eq=False)
class Joined:
    """A table's other columns by the input's rows, and which of those rows it lists."""

    columns: Columns
    listed: np.ndarray
    by_path: bool
    reading: Reading


def open_table(path: str | Path, key: str = "") -> Columns:
    """Reads a table to join. One with no usual name for its key, such as VoxCeleb's, begins with its header."""
    path = Path(path).expanduser()
    check_kind(path)
    try:
        return Columns.of_table(read_table(path, [key] if key else _KEY_NAMES))
    except NoHeaderError:
        return Columns.of_table(read_table(path))


def _spelling(name: str) -> str:
    """LFW's tables have spaces where its folders have underscores, and spreadsheets turn 007 into 7 and ' into ’."""
    key = "_".join(nfc(name).casefold().replace("’", "'").split())
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def _by_person(column: Column, keys: list[str], codes: np.ndarray) -> Match:
    """Another spelling of a name matches if the table lacks the exact one, and only one person fits."""
    cells = column.text.tolist()
    exact = {name: index for index, name in enumerate(keys) if name}
    respelled: dict[str, int] = {}
    for name in exact.keys() - set(cells):
        respelled[_spelling(name)] = -1 if _spelling(name) in respelled else exact[name]
    found = [exact[cell] if cell in exact else respelled.get(_spelling(cell), -1) for cell in cells]
    return Match(column, "people", keys, codes, np.array(found))


def _by_path(column: Column, cells: Sequence[str], keys: list[str], codes: np.ndarray) -> Match:
    lines = np.arange(1, len(cells) + 1) if column.lines is None else column.lines
    return Match(column, "images", keys, codes, PathIndex(keys).find_all(cells, column.source, lines))


def _by_lfw_number(person: Column, number: Column, paths: list[str], codes: np.ndarray) -> Match:
    numbers = number.numbers()
    number.require(np.isfinite(numbers) & (numbers == np.round(numbers)), f"{number.name} must be a whole number.")
    cells = [f"{'_'.join(name.split())}_{int(n):04d}" for name, n in zip(person.text.tolist(), numbers, strict=True)]
    stems = [path.rpartition("/")[2].rpartition(".")[0] or path for path in paths]
    return _by_path(number, cells, stems, codes)


def _may_be_key(column: Column, table: Columns) -> bool:
    """Whether a column that is not named for a person may hold people. A quantity repeats, and so cannot."""
    if roles.ROW_NUMBER.fullmatch(column.name) or (table.find(*roles.PERSON) and column.counts_rows):
        return False
    return column.is_called(*_KEY_NAMES) or not column.holds_numbers or len(set(column.sample)) == len(column.sample)


def _ways(table: Columns, people: Column | None, paths: np.ndarray | None, key: str) -> Iterator[list[Match]]:
    """Yields the ways to join in ranks, from the most trusted."""
    if paths is not None:
        names, codes = factorize(paths)
        columns = [table[key]] if key else table.find_all(*roles.PATH)
        yield [_by_path(column, column.text.tolist(), names, codes) for column in columns]
        person, number = table.find(*roles.PERSON, *roles.PERSON_OR_ROW), table.find(roles.IMAGE_NUMBER)
        if person and number:
            yield [_by_lfw_number(person, number, names, codes)]
            return
    # The people may be class numbers, while the table names them as their folders do.
    folders = None if paths is None else folders_of(paths)
    stated = people.coded if people else None
    known = [factorize(identity_names(names)[0]) for names in (stated, folders) if names is not None]
    own = [people.name] if people and not people.is_called(*roles.PERSON_OR_ROW) else []
    for columns in [[table[key]]] if key else [table.find_all("identity", *own), table.find_all(*roles.PERSON)]:
        for names, codes in known:
            yield [_by_person(column, names, codes) for column in columns]
    if not key:
        yield [_by_person(column, *names) for column in table if _may_be_key(column, table) for names in known]


def _best(table: Columns, matches: list[Match]) -> Match:
    """Returns the way that finds the most, unless another could as well be meant and gives other rows."""
    best = max(matches, key=lambda match: (match.count, match.column.is_called(*_KEY_NAMES)))
    for rival in matches:
        differs = (best.rows != rival.rows) & (best.rows >= 0) & (rival.rows >= 0)
        is_likely = 2 * rival.count > best.count or best.column.counts_rows
        if rival.column is not best.column and is_likely and differs.any():
            first, second = sorted([best.column.name, rival.column.name])
            raise InputError(f"{table.source} could be joined by {first!r} or by {second!r}, which disagree. {_REMEDY}")
    if best.column.name in best.keys:
        raise InputError(f"{table.source} has no header. Add one, such as identity,group.")
    return best


def _check_numbering(match: Match) -> None:
    """People numbered from 0 nearly all find a row among those numbered from 1, but each finds another's."""
    if match.on != "people" or not all(key.isdecimal() for key in match.keys if key):
        return
    people = {int(key) for key in match.keys if key}
    listed = {int(cell) for cell in match.column.text.tolist() if cell.isdecimal()}
    if not people <= listed and any({number + shift for number in people} <= listed for shift in (-1, 1)):
        raise InputError(
            f"{match.column.source} numbers its people from {min(listed)}, and the input from {min(people)}, so each "
            f"may get a neighbour's row. Number them alike or, if they are, add a row for {min(people - listed)}."
        )


def _no_match(table: Columns, people: Column | None, paths: np.ndarray | None) -> InputError:
    path = table.find(*roles.PATH) if paths is not None else None
    column = path or table.find(*roles.PERSON, *roles.PERSON_OR_ROW, *roles.PATH) or table.members[0]
    wanted = "paths" if column.is_called(*roles.PATH) else "identities"
    keys = paths if wanted == "paths" else people.text if people else None
    if keys is None:
        return InputError(f"{table.source} gives groups by {column.name!r}, but the input has no {wanted}. Add them.")
    examples = f"its {column.name!r} has {str(column.text[0])!r}, and the input {str(keys.flat[0])!r}"
    return InputError(f"{table.source} lists none of the images or people: {examples}. {_REMEDY}")


def join(table: Columns, people: Column | None, paths: np.ndarray | None, key: str = "") -> Joined:
    """Joins by `key`, or else by a column of paths, or else by one of people. A row counter is never joined."""
    ranks = ([match for match in rank if match.count] for rank in _ways(table, people, paths, key))
    matches = next(filter(None, ranks), None)
    if matches is None:
        raise _no_match(table, people, paths)
    match = _best(table, matches)
    _check_numbering(match)
    others = table.without([match.column, table.find(roles.IMAGE_NUMBER)])
    left_out = {column.name: "names images" for column in others.find_all(*roles.PATH)}
    for column in others:
        if column.counts_rows and not column.is_called("group", *roles.PERSON):
            left_out[column.name] = "a row counter"
    columns = [match.joined(column) for column in others if column.name not in left_out]
    if table.find(roles.IMAGE_NUMBER):
        columns = [dataclasses.replace(column, is_score=column.whole().holds_fractions) for column in columns]

    name, keys = Path(table.source).name, np.array(match.keys, TEXT)
    absent, total = keys[(match.first_rows < 0) & (keys != "")], int(np.sum(keys != ""))
    doubts = table.doubts
    if len(absent):
        text = f"{name} has no row for {len(absent):,} of the {total:,} {match.on}, so they are in no group."
        doubts += (Doubt(text, stops_pass=False, private=f"One is {absent[0]}."),)
    unmatched = int(np.sum(match.found < 0))
    reading = Reading(
        joins=(Join(name, match.column.name, match.on, match.count, total),),
        columns_left_out=left_out,
        rows_left_out={f"in {name}, but not in the input": unmatched} if unmatched else {},
        doubts=doubts,
    )
    joined = Columns(table.source, len(match.rows), tuple(columns))
    return Joined(joined, match.rows >= 0, match.on == "images", reading)
