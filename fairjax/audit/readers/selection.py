"""Applies a `RowChoice` to the columns of any input."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Collection

import numpy as np

from fairjax.audit.input_records import Excluded, InputRequest
from fairjax.audit.readers.people import Columns
from fairjax.audit.subset import first_images, listed_people
from fairjax.errors import InputError, describe_choices
from fairjax.labels.tables import as_names, factorize, group_names, merge_spellings
from fairjax.labels.tables.cells import TEXT, column_key, holds_flags, parse_flags

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, eq=False)
class ChosenRows:
    """The mask of the rows that are `kept`, and their attributes. The rest is as in `ScoreInput`."""

    kept: np.ndarray
    attributes: dict[str, np.ndarray]
    excluded: Excluded
    doubts: list[str]


@dataclasses.dataclass(frozen=True)
class _Choices:
    """The input's own columns, and those of --groups."""

    request: InputRequest
    own: Columns
    joined: Columns

    def has(self, name: str) -> bool:
        return column_key(name) in map(column_key, [*self.own, *self.joined])

    def read(self, name: str) -> np.ndarray:
        """Returns a column as text. One of --groups comes before the input's own."""
        for columns in (self.joined, self.own):
            for written in sorted(columns, key=lambda written: written != name):
                if column_key(written) == column_key(name):
                    return as_names(columns[written]())
        where = " with ".join(str(path) for path in (self.request.file, self.request.groups) if path)
        raise InputError(f"{where} has no column {name!r}. {describe_choices(name, {*self.own, *self.joined})}")


def _kept_rows(choices: _Choices, count: int) -> np.ndarray:
    wanted = collections.defaultdict(set)
    for column, value in choices.request.where:
        wanted[column].add(value)
    kept = np.ones(count, bool)
    for column, values in wanted.items():
        names, codes = factorize(choices.read(column))
        fits = np.zeros(len(names), bool)
        for value in as_names(sorted(values)).tolist():
            matches = np.array([name.casefold() == value.casefold() for name in names])
            if not matches.any():
                raise InputError(
                    f"{choices.request.file} has no row whose {column} is {value!r}. {describe_choices(value, names)}"
                )
            fits |= matches
        kept &= fits[codes].reshape(count, -1).all(axis=1)
    if not kept.any():
        raise InputError(f"No row of {choices.request.file} meets every --where. Leave one out.")
    return kept


def _within_max_images(people: np.ndarray, images: np.ndarray | None, most: int) -> np.ndarray:
    """Marks the embeddings, or the pairs, that use only the first `most` images of each person."""
    if people.ndim == 1:
        return first_images(people, most)
    if images is None:
        raise InputError("--max-images needs the images of each pair. Name them with --columns=path1=A,path2=B.")
    # Different people's images may have one name, such as 1.jpg.
    keys = factorize(as_names(people))[1].astype(np.int64) << 32 | factorize(images)[1]
    _, first, codes = np.unique(keys.reshape(-1), return_index=True, return_inverse=True)
    order = np.argsort(first)
    within = first_images(people.reshape(-1)[first[order]], most)[np.argsort(order)][codes]
    return within[::2] & within[1::2]


def _kept_people(
    request: InputRequest, kept: np.ndarray, people: np.ndarray | None, images: np.ndarray | None
) -> tuple[np.ndarray, list[str]]:
    """Narrows the mask `kept` by --people and --max-images, and returns it with any doubts."""
    doubts: list[str] = []
    if not (request.people or request.max_images):
        return kept, doubts
    if people is None:
        raise InputError(f"{request.file} names no people, which --people and --max-images need.")
    if request.people:
        listed, doubts = listed_people(request.people, people)
        kept = kept & listed.reshape(len(kept), -1).all(axis=1)
    if not kept.any():
        raise InputError(f"No row of {request.file} is left for the people in {request.people}.")
    if request.max_images:
        kept[kept] = _within_max_images(people[kept], None if images is None else images[kept], request.max_images)
    return kept, doubts


def _rows_by_group(values: np.ndarray) -> dict[str, int]:
    """Counts each row once for every group that has an image in it."""
    names, codes, _ = merge_spellings(group_names(values)[0], "")
    codes = codes.reshape(len(values), -1)
    first, last = codes[:, 0], codes[:, -1]
    counts = np.bincount(np.concatenate([first, last[last != first]]))
    return dict(zip(names, counts.tolist(), strict=True))


def _crossed(columns: list[np.ndarray]) -> np.ndarray:
    """Returns each image's intersection, or "" if it lacks one of the attributes."""
    sides = np.broadcast_arrays(*(group_names(cells)[0].astype(TEXT).reshape(len(cells), -1) for cells in columns))
    joined = functools.reduce(lambda left, right: left + " & " + right, sides)
    return np.where(np.all([cells != "" for cells in sides], axis=0), joined, "")


def _yes_or_no(request: InputRequest, name: str, values: np.ndarray, doubts: list[str]) -> np.ndarray:
    known = group_names(values)[0] != ""
    flags = np.zeros(values.shape, bool)
    flags[known] = parse_flags(values[known], lambda _: f"{request.groups or request.file}, column {name!r}")
    if unknown := int((~known).reshape(len(values), -1).any(axis=1).sum()):
        doubts.append(
            f"{unknown:,} of {len(values):,} rows do not say yes or no for {name!r}, so they are read as no. "
            "Fill them in, or leave them out with --where."
        )
    return flags


def _default_columns(choices: _Choices, spare: list[str]) -> tuple[list[str], list[str]]:
    """Returns the columns of groups and of yes and no, where the flags do not name them."""
    request = choices.request
    group_by, flags = list(request.group_by), list(request.attributes)
    in_joined = "group" in map(column_key, choices.joined)
    if request.groups and not (group_by or flags or in_joined):
        if len(spare) > 1:
            flags = [name for name in spare if holds_flags(choices.read(name))]
        return [name for name in spare if name not in flags], flags
    if not group_by and choices.has("group"):
        group_by = ["group"]
    if flags == ["all"]:
        taken = set(map(column_key, group_by))
        flags = [name for name in spare if column_key(name) not in taken and holds_flags(choices.read(name))]
        if not flags:
            raise InputError(f"{request.groups or request.file} has no further column that holds only yes and no.")
    named = [name for name in spare if not name.isdecimal()]
    if named and not (group_by or flags):
        logger.info("%s has no column `group`. To use one of %s, add --group-by.", request.file, ", ".join(named[:8]))
    return group_by, flags


def select(
    request: InputRequest,
    count: int,
    own: Columns,
    joined: Columns,
    used: Collection[str],
    people: np.ndarray | None,
    images: np.ndarray | None,
) -> ChosenRows:
    """Chooses among `count` rows and their columns. Those that are `used` already have a role, such as the score."""
    choices = _Choices(request, own, joined)
    kept, doubts = _kept_people(request, _kept_rows(choices, count), people, images)
    spare = [name for name in own if name not in used]
    if joined:
        spare = [*joined, *spare] if request.attributes else list(joined)
    group_by, flags = _default_columns(choices, spare)
    groups = {name: choices.read(name) for name in group_by}
    excluded = Excluded()
    if not kept.all():
        by_group = {name: _rows_by_group(cells[~kept]) for name, cells in groups.items()}
        if len(groups) > 1:
            names = sorted(groups, key=lambda name: name != "group")
            by_group[" & ".join(names)] = _rows_by_group(_crossed([groups[name][~kept] for name in names]))
        given = tuple(flag for flag in ("where", "people", "max_images") if getattr(request, flag))
        excluded = Excluded(int(np.sum(~kept)), by_group, given)
        groups = {name: cells[kept] for name, cells in groups.items()}
    yes_or_no = {name: _yes_or_no(request, name, choices.read(name)[kept], doubts) for name in flags}
    return ChosenRows(kept, groups | yes_or_no, excluded, doubts)
