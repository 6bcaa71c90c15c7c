"""Reads the labels that `fairjax probe` is asked about, and divides the rows, before any feature is computed."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fairjax.audit.readers.people import Columns, join_groups
from fairjax.data.experiments.probe_rows import ProbeRows
from fairjax.data.formats.annotations import categories, categories_or_bins, split_names
from fairjax.data.formats.features import PERSON_COLUMNS, SPLIT_COLUMNS
from fairjax.data.formats.path_index import PATH_COLUMNS
from fairjax.errors import InputError, check_choice, check_range, describe_choices
from fairjax.labels.tables import as_names, identity_names, merge_spellings
from fairjax.labels.tables.cells import column_key, some

_logger = logging.getLogger(__name__)
FOLDER = "folder"
"""The column of the identities that a data set of images gives. They may be a guess from the names of its folders."""
_PEOPLE_OR_ROWS = ("name", "id")
_PEOPLE_COLUMNS = (*PERSON_COLUMNS, FOLDER, *_PEOPLE_OR_ROWS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProbeOptions:
    """The flags of `fairjax probe` that decide its results. `split` and `split_by` are None to follow the input."""

    bias: Sequence[str]
    target: str = ""
    bins: int = 5
    unbinned: Sequence[str] = ()
    split: str | None = None
    split_by: str | None = None
    seed: int = 0
    max_rows: int = 25_000
    neighbours: int = 5
    inverse_penalty: float = 1.0
    map_points: int = 1000

    def __post_init__(self) -> None:
        keys = [column_key(name) for name in (*self.bias, self.target) if name]
        if not self.bias or len(set(keys)) < len(keys):
            raise InputError("--bias must name a column, and no column may stand twice in --target and --bias.")
        for name in self.unbinned:
            check_choice("Each column in --unbinned", name, self.bias)
        check_range("--bins", self.bins, at_least=2, at_most=20)
        check_range("--seed", self.seed, at_least=0)
        check_range("--max-rows", self.max_rows, at_least=10)
        check_range("--neighbours", self.neighbours, at_least=1)
        check_range("--inverse-penalty", self.inverse_penalty, above=0)
        check_range("--map-points", self.map_points, at_least=0, at_most=10_000)

    @property
    def labels(self) -> list[str]:
        """The columns that may be read as labels, and so are no features."""
        named = [name for name in (self.target, *self.bias, self.split_by) if name]
        return [*named, *_PEOPLE_COLUMNS, *SPLIT_COLUMNS]


def _find(columns: Columns, *names: str) -> str | None:
    """Returns the input's own spelling of the first of `names` that it has."""
    for name in names:
        matches = [name] if name in columns else [own for own in columns if column_key(own) == column_key(name)]
        if len(matches) > 1:
            raise InputError(f"{name!r} may mean the column {matches[0]!r} or {matches[1]!r}. Rename one of them.")
        if matches:
            return matches[0]
    return None


def _read(columns: Columns, name: str, origin: str) -> np.ndarray:
    found = _find(columns, name)
    if found is None:
        choices = describe_choices(name, columns) if columns else "It has only features."
        raise InputError(f"{origin} has no column {name!r}. {choices} --groups=TABLE joins further columns.")
    return as_names(columns[found]())


def _joined(labels: Mapping[str, np.ndarray], groups: str) -> Columns:
    """Adds a table's columns, which replace the input's own of the same name, except for its people."""
    own: Columns = {name: values.copy for name, values in labels.items()}
    if not groups:
        return own
    person, path = _find(own, *_PEOPLE_COLUMNS), _find(own, *PATH_COLUMNS)
    people, paths = (as_names(labels[name]) if name else None for name in (person, path))
    table = join_groups(Path(groups).expanduser(), people, paths, with_people=True)
    table = {name: read for name, read in table.items() if column_key(name) != column_key(person or "")}
    return {name: read for name, read in own.items() if not _find(table, name)} | table


def _given_splits(columns: Columns, origin: str, options: ProbeOptions) -> tuple[np.ndarray, str] | None:
    """Returns each row's split and the one to score, or None if the sides are to be drawn."""
    column = _find(columns, *SPLIT_COLUMNS)
    if options.split == "draw" or not (column or options.split):
        return None
    cells = _read(columns, column or "split", origin)
    splits = split_names(cells)
    strange = np.flatnonzero((splits == "") & (cells != ""))
    if len(strange):
        raise InputError(
            f"{origin}: {column} is {str(cells[strange[0]])!r} in row {strange[0] + 1:,}. Write train, validation or "
            "test (or 0, 1 or 2), or ignore the column with --split=draw."
        )
    scored = options.split or ("validation" if "test" not in splits and "validation" in splits else "test")
    for name in ("train", scored):
        if name not in splits:
            raise InputError(f"{origin}: no row's {column} is {name}. To divide the rows anew, give --split=draw.")
    return splits, scored


def _apart(rows: ProbeRows, column: str, *, is_guess: bool) -> tuple[ProbeRows, bool]:
    """Keeps the scored people out of a given training split. Also returns whether `column` still holds the people."""
    shared = rows.shared()
    if 2 * shared.sum() <= rows.fit.sum():
        return rows.without(shared, f"in the train split but share their {column} with a scored row"), True
    finding = f"{shared.sum():,} of the {rows.fit.sum():,} rows to fit on share their {column} with a scored row"
    if not is_guess:
        raise InputError(
            f"{rows.origin}: in its own split, {finding}, so a probe could learn who is who. Give --split=draw to "
            f"divide the people anew. If {column} does not name people, give --split-by=COLUMN, "
            "or --split-by= for none."
        )
    _logger.warning(
        f"In the table's split, {finding}, so the folders are not taken for people. If they are people, a probe "
        "can learn who is who: give --split=draw."
    )
    return dataclasses.replace(rows, people=np.arange(len(rows.people))), False


def plan_rows(
    labels: Mapping[str, np.ndarray], groups: str, source: str, options: ProbeOptions
) -> tuple[ProbeRows, dict[str, str]]:
    """Returns the two sides, and what a report says about them. They depend on the labels alone, not on the model."""
    columns, origin = _joined(labels, groups), f"{source} with {groups}" if groups else source

    def spelled(name: str) -> tuple[np.ndarray, str]:
        where = f"column {name!r} of {origin}"
        names, codes, notes = merge_spellings(_read(columns, name, origin), where)
        for note in notes:
            _logger.warning(note)
        return np.array(names)[codes], where

    biases = {
        name: categories(*spelled(name))
        if name in options.unbinned
        else categories_or_bins(*spelled(name), options.bins)
        for name in options.bias
    }
    size = len(biases[options.bias[0]])
    classes = categories(*spelled(options.target)) if options.target else np.full(size, "")
    rows = ProbeRows(origin, options.target, classes, biases, np.arange(size), np.full(size, ""), np.zeros(size, bool))
    for name, values in biases.items():
        rows = rows.without(values == "", f"without a value of {name}")

    probed = {column_key(name) for name in (options.target, *options.bias)}
    candidates = [name for name in _PEOPLE_COLUMNS if column_key(name) not in probed]
    person = _find(columns, *candidates) if options.split_by is None else options.split_by
    if person:
        people, notes = identity_names(_read(columns, person, origin), f"column {person!r} of {origin}")
        for note in notes:
            _logger.warning(note)
        cause = f"without a value of {person}, so that they could belong on either side"
        rows = dataclasses.replace(rows, people=people).without(people == "", cause)

    random, given = np.random.default_rng(options.seed), _given_splits(columns, origin, options)
    rows = rows.given(*given) if given else rows.drawn(random)
    if given and person:
        rows, are_people = _apart(rows, person, is_guess=person == FOLDER and options.split_by is None)
        person = person if are_people else None
    names_rows = column_key(person or "") in _PEOPLE_OR_ROWS and len(set(rows.people.tolist())) == size
    if (not person or names_rows) and options.split_by is None:
        _logger.warning(
            "No column says who is who, so the rows count as independent. If some share a person, the accuracies "
            "are too high and the intervals too narrow: name the column with --split-by, or confirm with --split-by=."
        )
    rows = rows.capped(options.max_rows, random)
    rows.check()
    facts = {
        "Split": f"the input's own: train and {given[1]}" if given else f"two halves, drawn with seed {options.seed}",
        "Kept apart and resampled by": person or "row",
    }
    facts |= {f"Groups of {name}": some(sorted(set(values.tolist()) - {""}), 20) for name, values in biases.items()}
    return rows, facts
