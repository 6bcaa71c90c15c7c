"""Chooses rows by `--where`, `--people` and `--max-images`, and counts the others by group."""

import dataclasses
import functools
from collections.abc import Container, Mapping
from pathlib import Path

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.request import RowChoice
from fairjax.labels.rows import LabelledRows, rank_within_person
from fairjax.labels.tables import Coded, as_names, factorize, group_names, identity_names, merge_spellings
from fairjax.labels.tables.cells import TEXT, as_coded, column_key
from fairjax.labels.tables.delimiters import read_fields
from fairjax.labels.where import rows_meeting


@dataclasses.dataclass(frozen=True)
class Excluded:
    """The rows that the user's `flags` removed. A reader drops no others.

    Attributes:
        rows: how many.
        by_group: by attribute, then by group, the rows with an image in that group. "" is no group.
    """

    rows: int = 0
    by_group: Mapping[str, Mapping[str, int]] = dataclasses.field(default_factory=dict)
    flags: tuple[str, ...] = ("where",)


def read_people_list(path: Path, known: Container[str]) -> list[tuple[int, str, list[str]]]:
    """Returns the line, name and further fields of each entry. A list has a name a line, or LFW's `name count`.

    It may have a header. A line that is a `known` name as a whole is not cut at its spaces.
    """
    lines = list(read_fields(path, (1, 2), keep_counts=True))
    if any(len(fields) == 2 and fields[1].isdecimal() for _, fields in lines):  # LFW also counts its people.
        lines = [(number, fields) for number, fields in lines if len(fields) > 1 or not fields[0].isdecimal()]
    whole = as_names([" ".join(fields) for _, fields in lines]).tolist()
    first = as_names([fields[0] for _, fields in lines]).tolist()
    entries = [
        (number, line, []) if line in known else (number, name, fields[1:])
        for (number, fields), line, name in zip(lines, whole, first, strict=True)
    ]
    headers = map(column_key, (*roles.PERSON, *roles.PERSON_OR_ROW))
    has_header = entries and entries[0][1] not in known and column_key(entries[0][1]) in headers
    return entries[1:] if has_header else entries


def _listed(path: Path, people: np.ndarray) -> tuple[np.ndarray, tuple[Doubt, ...]]:
    """Marks the people whom a file lists."""
    distinct, codes = factorize(people)
    known = set(distinct) - {""}
    names = [name for _, name, _ in read_people_list(path, known)]
    listed, absent = known.intersection(names), sorted(set(names) - known)
    if not listed:
        raise InputError(f"{path} lists none of the input's people, such as {distinct[-1]!r}. Give one name a line.")
    text = f"The input lacks {len(absent):,} of the people in {path.name}."
    doubts = (Doubt(text, stops_pass=True, private=f"One is {absent[0]}."),) if absent else ()
    return np.array([name in listed for name in distinct])[codes], doubts


def _first_images(people: np.ndarray, images: np.ndarray | None, most: int) -> np.ndarray:
    """Marks the rows that use only the first `most` images of each person, or images of no known person."""
    codes = factorize(people)[1]
    if people.ndim == 1:
        return (rank_within_person(codes) < most) | (people == "")
    if images is None:
        raise InputError("--max-images needs the images of each pair. Name them with --columns=path1=A,path2=B.")
    # Different people's images may have one name, such as 1.jpg.
    keys = codes.astype(np.int64) << 32 | factorize(images)[1]
    _, first, image = np.unique(keys.reshape(-1), return_index=True, return_inverse=True)
    order = np.argsort(first)
    within = _first_images(people.reshape(-1)[first[order]], None, most)[np.argsort(order)][image]
    return within[::2] & within[1::2]


def select(rows: LabelledRows, choice: RowChoice) -> tuple[np.ndarray, tuple[Doubt, ...]]:
    """Returns the mask of the rows that are kept, and doubts about it."""
    kept, uncompared = rows_meeting(rows.columns, choice.where)
    if not (choice.people or choice.max_images):
        return kept, uncompared
    if rows.people is None:
        raise InputError(f"{rows.columns.source} names no people, which --people and --max-images need.")
    people = identity_names(rows.people.values)[0]
    listed, doubts = _listed(choice.people, people) if choice.people else (kept, ())
    kept &= listed.reshape(len(kept), -1).all(axis=1)
    if not kept.any():
        raise InputError(f"No row of {rows.columns.source} is left for the people in {choice.people}.")
    if choice.max_images:
        kept[kept] = _first_images(people[kept], rows.paths.text[kept] if rows.paths else None, choice.max_images)
    return kept, uncompared + doubts


def _rows_by_group(groups: Coded) -> dict[str, int]:
    """Counts each row once for every group that has an image in it."""
    names, codes, _ = merge_spellings(groups, "")
    first, last = codes.reshape(len(codes), -1)[:, [0, -1]].T
    return dict(zip(names, np.bincount(np.concatenate([first, last[last != first]])).tolist(), strict=True))


def _crossed(left: Coded, right: Coded) -> Coded:
    """Returns the intersections of two attributes' groups, with "" where either has none."""
    first, second = (side.codes.reshape(len(side), -1).astype(np.int64) for side in (left, right))
    cells, codes = factorize(first << 32 | second)
    sides = [(left.values[cell >> 32], right.values[cell & 0xFFFFFFFF]) for cell in cells]
    return Coded(np.array([" & ".join(both) if all(both) else "" for both in sides], TEXT), codes)


def count_excluded(kept: np.ndarray, attributes: Mapping[str, np.ndarray | Coded], choice: RowChoice) -> Excluded:
    """Counts the rows that are not kept by each attribute's groups, and by their intersections."""
    count = int(np.sum(~kept))
    if not count:
        return Excluded()
    names = [name for name in sorted(attributes, key=lambda name: name != "group") if attributes[name].dtype != bool]
    groups = {name: group_names(as_coded(attributes[name][~kept]))[0] for name in names}
    if len(groups) > 1:
        groups[" & ".join(names)] = functools.reduce(_crossed, groups.values())
    flags = tuple(flag for flag in ("where", "people", "max_images") if getattr(choice, flag))
    return Excluded(count, {name: _rows_by_group(values) for name, values in groups.items()}, flags)
