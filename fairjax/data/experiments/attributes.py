"""Examples with attributes, be they photographs or rows of features: their groups, their splits and their probes."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from fairjax.data.dataset import Dataset, Source
from fairjax.data.experiment import Data
from fairjax.data.experiments.tasks import UNKNOWN, Names, ProbeSettings
from fairjax.data.images import Frame
from fairjax.doubts import noted
from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.categories import read_categories, read_people, read_split
from fairjax.labels.reading import Reading
from fairjax.labels.rows import LabelledRows, PeopleRule
from fairjax.labels.tables import factorize
from fairjax.labels.tables.cells import factorize_known
from fairjax.settings import bounded, one_of

_logger = logging.getLogger(__name__)
_MAX_CONFUSION_CELLS = 10**7
WithoutTests = Callable[[np.ndarray, dict[str, np.ndarray]], Data]
"""Returns the data that trains on these rows of the source, with these fields."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttributeSettings:
    """An empty `split_by` looks for the people, and `none` says that the examples are independent."""

    bias: tuple[str, ...]
    target: str
    incomplete: str = one_of("refuse", "skip", "keep")
    split_by: str
    test_share: float = bounded(above=0, below=1)
    validation_share: float = bounded(at_least=0, below=1)
    split_seed: int = bounded(at_least=0)
    as_listed: bool = False

    @property
    def labels(self) -> list[str]:
        return [name for name in dict.fromkeys([*self.bias, self.target]) if name]

    @property
    def people(self) -> PeopleRule:
        column = "" if self.split_by == "none" or not self.bias else self.split_by or None
        return PeopleRule(column=column, flag="--config.data.split_by=", labels=self.labels, guess=not self.as_listed)

    def __post_init__(self) -> None:
        if not self.bias and (self.incomplete != "keep" or self.target or self.split_by):
            raise InputError(
                "data.bias is not set. Name the attributes to remove, as in --config.data.bias=gender,site. To train "
                "without labels or a probe, set data.incomplete=keep and leave data.target and data.split_by empty."
            )
        if self.target.casefold() in (name.casefold() for name in self.bias):
            raise InputError(f"{self.target!r} is both data.target and in data.bias. It cannot be kept and removed.")


@dataclasses.dataclass(frozen=True)
class Annotated:
    """A source and what is known of each of its examples.

    Attributes:
        origin: what messages call the place of the attributes.
        columns: each attribute as text, empty where it is unknown.
        people: each example's person, and the name of their column, if they are known.
        listed: whether the example has a row at all.
        split: `train`, `validation`, `test`, or empty for none of them. Data with no split is all `train`.
        order: the order in which to take the examples.
        noun: what messages call them.
    """

    source: Source
    origin: str
    columns: Mapping[str, np.ndarray]
    people: np.ndarray | None
    people_name: str
    listed: np.ndarray
    split: np.ndarray
    order: np.ndarray
    reading: Reading
    noun: str = "images"


def annotate(data: AttributeSettings, source: Source, rows: LabelledRows, bins: Mapping[str, int] = {}) -> Annotated:
    """Reads the labels of a source's examples. `bins` has the number of bins for each that may be a measurement."""
    columns, doubts = {}, noted([])
    for name in data.labels:
        columns[name], found = read_categories(rows.columns[name], bins.get(name, 0))
        doubts += found
    people, found = read_people(rows.people) if rows.people else (None, ())
    listed = rows.table.listed if rows.table else np.ones(len(source), bool)
    split = np.where(listed, "train", "")
    if column := rows.columns.find(*roles.SPLIT):
        split = read_split(column)
        column.require((split != "") | ~listed, f"{column.name} is empty. Write train, validation or test.")
    reading = rows.reading | Reading(attributes=tuple(data.labels), doubts=doubts + found)
    origin = rows.table.columns.source if rows.table else rows.columns.source
    people_name = rows.people.name if rows.people else ""
    return Annotated(source, origin, columns, people, people_name, listed, split, np.arange(len(source)), reading)


def _complete_rows(data: AttributeSettings, annotated: Annotated) -> tuple[np.ndarray, Reading]:
    """Returns the examples that have a row and every attribute that is needed. Only the target may be unknown."""
    kept = (annotated.split != "") | ~annotated.listed
    needs = {"no row": annotated.listed} | {
        f"no value of {name!r}": annotated.columns[name] != "" for name in data.bias
    }
    if annotated.people is not None:
        needs[f"no value of {annotated.people_name!r}"] = annotated.people != ""
    reading = Reading()
    for lack, present in needs.items():
        lacking = np.flatnonzero(kept & ~present)
        finding = f"has {lack} for {len(lacking):,} of the {kept.sum():,} {annotated.noun}"
        if len(lacking) and data.incomplete == "refuse":
            raise InputError(
                f"{annotated.origin} {finding}, such as {annotated.source.name(lacking[0])}. Complete it, or set "
                "--config.data.incomplete to skip or keep."
            )
        if len(lacking):
            fate = "They are left out of the probe." if data.incomplete == "keep" else "They are left out."
            doubts = noted([f"{Path(annotated.origin).name} {finding}. {fate}"])
            reading |= Reading(rows_left_out={lack: len(lacking)}, doubts=doubts)
        kept &= present
    if not kept.any():
        raise InputError(f"{annotated.origin} leaves no {annotated.noun} with all of {', '.join(data.bias)}.")
    return annotated.order[kept[annotated.order]], reading


def _unlabelled(
    data: AttributeSettings, annotated: Annotated, complete: np.ndarray, held_out: np.ndarray
) -> np.ndarray:
    """Returns the examples outside `complete` that may be trained on. Held-out splits and people are excluded."""
    usable = ((annotated.split == "train") | ~annotated.listed) & (data.incomplete == "keep")
    usable[complete] = False
    if annotated.people is not None:
        people = factorize(annotated.people)[1]
        usable &= ~np.isin(people, people[held_out])
    return annotated.order[usable[annotated.order]]


def _draw(clusters: np.ndarray, among: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Marks the images of a random `share` of the clusters in `among`, rounded up."""
    present = random.permutation(np.unique(clusters[among]))
    return among & np.isin(clusters, present[: int(np.ceil(share * len(present)))])


def _split(
    data: AttributeSettings, scored_split: str, given: np.ndarray, clusters: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Returns the masks of the training and the scored images. A split that the data lacks is drawn from training."""
    random = np.random.default_rng(data.split_seed)
    train, parts = given == "train", {}
    for name, share in {"test": data.test_share, "validation": data.validation_share}.items():
        parts[name] = given == name if name in given else _draw(clusters, train, share, random)
        train &= ~parts[name]
    scored = parts[scored_split]
    if not train.any() or not scored.any():
        raise InputError(
            f"The split leaves {train.sum():,} training and {scored.sum():,} {scored_split} examples. "
            "Add some, or change data.test_share, data.validation_share or data.split_by."
        )
    return train, scored


def _check_variety(origin: str, attribute: str, kind: str, names: list[str], codes: np.ndarray) -> None:
    present = np.unique(codes[codes != UNKNOWN])
    if len(present) < 2:
        found = f"a single {kind}, {names[present[0]]!r}" if len(present) else f"no {kind}"
        raise InputError(f"{attribute!r} in {origin} has {found}, among the training examples. It needs at least two.")


def attribute_data(
    data: AttributeSettings,
    probes: ProbeSettings | None,
    annotated: Annotated,
    frame: Frame,
    without_tests: WithoutTests,
) -> Data:
    """Builds the experiment that removes `data.bias` and probes for `data.target`. Without `probes`, all is train."""
    noun = annotated.noun
    if not data.bias:
        none = np.zeros(0, int)
        untested = without_tests(_unlabelled(data, annotated, none, none), {})
        return dataclasses.replace(untested, reading=annotated.reading, doubts=annotated.reading.doubts)
    rows, left_out = _complete_rows(data, annotated)
    clusters = np.arange(len(rows)) if annotated.people is None else factorize(annotated.people[rows])[1]
    train, scored = np.ones(len(rows), bool), np.zeros(len(rows), bool)
    if probes:
        train, scored = _split(data, probes.split, annotated.split[rows], clusters)
    notes = []
    if shared := len(np.intersect1d(clusters[train], clusters[scored])):
        notes.append(f"The data's own split has {shared:,} values of {annotated.people_name!r} on both sides.")
    if probes and annotated.people is None and not data.split_by:
        _logger.info(f"The {noun} count as independent. If some show one person, set data.split_by.")

    attributes = {name: factorize_known(annotated.columns[name][rows]) for name in data.bias}
    for name, (values, codes) in attributes.items():
        _check_variety(annotated.origin, name, "group", values, codes[train])
    groups = np.stack([codes for _, codes in attributes.values()], axis=1)
    classes, labels = factorize_known(annotated.columns[data.target][rows] if data.target else np.full(len(rows), ""))
    if data.target:
        _check_variety(annotated.origin, data.target, "class", classes, labels[train])
        unknown = np.sum(labels == UNKNOWN)
        if unknown:
            notes.append(f"{unknown:,} {noun} have no {data.target!r}. They are trained on, but not probed for it.")
    group_count = len(np.unique(groups, axis=0))
    if len(classes) ** 2 * group_count > _MAX_CONFUSION_CELLS:
        raise InputError(
            f"{len(classes):,} classes of {data.target!r} and {group_count:,} groups are too many for Equalized Odds: "
            f"classes² × groups may be up to {_MAX_CONFUSION_CELLS:,}. Merge some, or leave data.target empty."
        )
    unlabelled = _unlabelled(data, annotated, rows, rows[~train])
    trained = np.concatenate([rows[train], unlabelled])
    _logger.info(f"Training on {len(trained):,} {noun} in {group_count:,} groups; {scored.sum():,} more are scored.")

    # A method gets a field only if every training image has it.
    known = {} if len(unlabelled) else {"group": groups[train], "label": labels[train]}
    fed = {name: values for name, values in known.items() if np.all(values != UNKNOWN)}
    everything = Dataset(annotated.source, frame, rows, {"label": labels, "group": groups, "cluster": clusters})
    names = Names(data.target, classes, {name: values for name, (values, _) in attributes.items()}, noun)
    tests = probes.tasks(everything.take(train), everything.take(scored), names) if probes else {}
    untested = without_tests(trained, fed)
    splits = dict(untested.splits) if len(unlabelled) else {"train": everything.take(train)}
    validation = ~train & ~scored
    if probes and probes.split == "test" and validation.any():
        splits["validation"] = everything.take(validation)
    num_classes = len(classes) if "label" in fed else 0
    reading = annotated.reading | left_out | Reading(doubts=(*untested.doubts, *noted(notes)))
    return dataclasses.replace(
        untested, tests=tests, num_classes=num_classes, splits=splits, reading=reading, doubts=reading.doubts
    )
