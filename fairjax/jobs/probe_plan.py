"""Divides the rows that `fairjax probe` is asked about, before any feature is computed."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fairjax.data.experiments.probe_rows import ProbeRows
from fairjax.defaults import ProbeNumbers
from fairjax.doubts import noted
from fairjax.errors import InputError, check_choice, check_range, format_names
from fairjax.labels import roles
from fairjax.labels.categories import read_categories, read_people, read_split
from fairjax.labels.columns import Columns
from fairjax.labels.reading import Reading
from fairjax.labels.rows import LabelledRows, PeopleRule
from fairjax.labels.tables import factorize
from fairjax.labels.tables.cells import column_key

_NO_PEOPLE = (
    "No column says who is who, so the rows count as independent. If some share a person, the accuracies are too "
    "high and the intervals too narrow: name the column with --split-by, or confirm with --split-by=."
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProbeOptions(ProbeNumbers):
    """The flags of `fairjax probe` that decide its results. `split` and `split_by` are None to follow the input."""

    bias: Sequence[str]
    target: str = ""
    unbinned: Sequence[str] = ()
    split: str | None = None
    split_by: str | None = None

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
    def people(self) -> PeopleRule:
        labels = [name for name in (*self.bias, self.target) if name]
        return PeopleRule(column=self.split_by, flag="--split-by=", labels=labels)


def _given_splits(columns: Columns, options: ProbeOptions) -> tuple[np.ndarray, str] | None:
    """Returns each row's split and the one to score, or None if the sides are to be drawn."""
    column = columns.find(*roles.SPLIT)
    if options.split == "draw" or not (column or options.split):
        return None
    column = column or columns["split"]
    splits = read_split(column, ", or ignore the column with --split=draw")
    scored = options.split or ("validation" if "test" not in splits and "validation" in splits else "test")
    for name in ("train", scored):
        if name not in splits:
            raise InputError(f"{column.source}: no row's {column.name} is {name}. To divide anew, give --split=draw.")
    return splits, scored


def _apart(rows: ProbeRows, column: str) -> ProbeRows:
    """Keeps the scored people out of a given training split."""
    shared = rows.shared()
    if 2 * shared.sum() > rows.fit.sum():
        raise InputError(
            f"{rows.origin}: in its own split, {shared.sum():,} of the {rows.fit.sum():,} rows to fit on share their "
            f"{column} with a scored row, so a probe could learn who is who. Give --split=draw to divide the people "
            f"anew. If {column} does not name people, give --split-by=COLUMN, or --split-by= for none."
        )
    return rows.without(shared, f"in the train split but share their {column} with a scored row")


def plan_rows(labelled: LabelledRows, options: ProbeOptions) -> tuple[ProbeRows, dict[str, str], Reading]:
    """Returns the two sides, and what a report says about them. They depend on the labels alone, not on the model."""
    columns, person, size = labelled.columns, labelled.people, labelled.columns.size
    labels, doubts = {}, noted([])
    for name in options.people.labels:
        bins = options.bins if name in options.bias and name not in options.unbinned else 0
        labels[name], found = read_categories(columns[name], bins)
        doubts += found
    people, found = read_people(person) if person else (np.arange(size), ())
    keys = [*labels.values(), *(column.text for column in (person, labelled.paths) if column)]
    order = np.lexsort([factorize(key)[1] for key in keys]) if person or labelled.paths else np.arange(size)
    if labelled.paths and not person:
        people = np.argsort(order)
    classes, biases = labels.get(options.target, np.full(size, "")), {name: labels[name] for name in options.bias}
    causes, scored = np.full(size, ""), np.zeros(size, bool)
    rows = ProbeRows(columns.source, options.target, classes, biases, people, causes, scored, order)
    for name, values in biases.items():
        rows = rows.without(values == "", f"without a value of {name}")
    if person:
        rows = rows.without(people == "", f"without a value of {person.name}, so that they could belong on either side")
    elif options.split_by is None:
        doubts += noted([_NO_PEOPLE])

    random, given = np.random.default_rng(options.seed), _given_splits(columns, options)
    rows = rows.given(*given) if given else rows.drawn(random)
    if given and person:
        rows = _apart(rows, person.name)
    rows = rows.capped(options.max_rows, random)
    rows.check()
    facts = {
        "Split": f"the input's own: train and {given[1]}" if given else f"two halves, drawn with seed {options.seed}",
        "Kept apart and resampled by": person.name if person else "row",
    }
    facts |= {
        f"Groups of {name}": format_names(sorted(set(values.tolist()) - {""}), 20) for name, values in biases.items()
    }
    return rows, facts, labelled.reading | Reading(attributes=tuple(labels), doubts=doubts + found)
