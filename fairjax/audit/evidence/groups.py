"""Attributes of images become families of groups. A spread is taken across the groups of one family."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fairjax.doubts import Doubt, noted
from fairjax.errors import InputError, format_names
from fairjax.labels.tables import Coded, as_names, factorize, group_names, identity_names, merge_spellings
from fairjax.labels.tables.cells import as_coded, factorize_known

MAX_GROUPS = 500
_MOST_NUMBERED_GROUPS = 20
_DECLINED = -2
_ONLY_YES = (
    "Columns of yes and no are read as overlapping attributes, so those who have none are in no group. Confirm that "
    "with --attributes=all, or give a column two groups: with --group-by or, in Python, as text."
)

# The names of an attribute's groups, and each image's position among them, or -1 for none, or `_DECLINED`.
_Partition = tuple[list[str], np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """The images whose entry in `codes` is `code`.

    Attributes:
        label: ends the names of its metrics, as in `eer/<label>`.
        codes: each image's group in the family, or -1 if it has none.
        either: whether one image in the group is enough for a pair to count for it.
        declined: whether its people withheld the attribute, so that it is compared with no other group.
    """

    label: str
    codes: np.ndarray
    code: int
    either: bool = False
    declined: bool = False

    @property
    def members(self) -> np.ndarray:
        return self.codes == self.code

    @property
    def candidates(self) -> np.ndarray:
        """Marks the members, and the unlabelled images, which might be members."""
        return self.members | (self.codes < 0)

    def holds(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Returns which pairs count for the group, given whether each of their images is a member."""
        return first | second if self.either else first & second


@dataclasses.dataclass(frozen=True)
class GroupFamily:
    """Groups to compare with each other.

    Attributes:
        name: its title.
        attribute: goes in the keys of its spreads. It is empty for the main family.
        overlapping: whether the groups are yes/no attributes, and so may share images.
        columns: the attributes whose values make the groups, unless they overlap.
    """

    name: str
    attribute: str
    groups: list[Group]
    overlapping: bool = False
    columns: tuple[str, ...] = ()


def _coded(values: ArrayLike) -> Coded:
    if isinstance(values, Coded):
        return values
    cells = np.asarray(values)
    return as_coded(as_names(cells) if cells.dtype.kind == "O" else cells)


def number_people(identities: ArrayLike) -> tuple[list[str], np.ndarray, list[Doubt]]:
    """Returns the known people's names, and each entry's position among them or -1."""
    cells, blanked = identity_names(_coded(identities))
    names, codes = factorize_known(cells)
    return names, codes, [*noted(blanked)]


def _partition(column: str, values: Coded, declined: Sequence[str]) -> tuple[_Partition, list[Doubt]]:
    withheld = np.zeros(values.shape, bool)
    if declined:
        spellings, codes = factorize(values.map(as_names))
        answers = {answer.casefold() for answer in as_names(declined).tolist()}
        withheld = np.array([spelling.casefold() in answers for spelling in spellings])[codes]
        values = Coded(np.array([*spellings, ""]), np.where(withheld, len(spellings), codes))
    cells, blanked = group_names(values, repr(column))
    names, codes, merged = merge_spellings(cells, repr(column))
    if names[:1] == [""]:
        names, codes = names[1:], codes - 1
    doubts = [*noted(blanked + merged)]  # A cell that is read as blank is bounded with the other blanks.
    if not names:
        text = f"The attribute {column!r} has no value anywhere, so it makes no groups. Fill it in, or leave it out."
        doubts.append(Doubt(text, stops_pass=True, across_groups=True))
    elif withheld.any():
        rows = withheld.reshape(len(withheld), -1).max(axis=1)
        text = f"{rows.sum():,} of {len(rows):,} rows decline to give {column!r}. They are audited, but in no spread."
        doubts.append(Doubt(text, stops_pass=False))
        codes = np.where(withheld, _DECLINED, codes)
    if len(names) > _MOST_NUMBERED_GROUPS and all(name.isdecimal() for name in names):
        text = f"Each of the {len(names)} numbers in {column!r} is a group. Put a quantity such as age into bands."
        doubts.append(Doubt(text, stops_pass=False))
    return (names, codes), doubts


def _intersection(first: _Partition, second: _Partition) -> _Partition:
    (rows, row_codes), (columns, column_codes) = first, second
    codes = np.minimum(row_codes, column_codes)
    known = codes >= 0
    cells, codes[known] = np.unique(
        row_codes[known] * np.int64(len(columns)) + column_codes[known], return_inverse=True
    )
    return [f"{rows[cell // len(columns)]} & {columns[cell % len(columns)]}" for cell in cells], codes


def _groups(partition: _Partition, prefix: str, declined: Sequence[str]) -> list[Group]:
    names, codes = partition
    withheld = codes == _DECLINED
    if withheld.any():
        codes = np.where(withheld, len(names), codes)
    groups = [Group(prefix + name, codes, code) for code, name in enumerate(names)]
    if withheld.any():
        groups.append(Group(prefix + (declined[0] or "declined"), codes, len(names), declined=True))
    return groups


def make_families(
    attributes: Mapping[str, ArrayLike],
    shape: tuple[int, ...],
    *,
    either: bool,
    intersect: bool,
    declined: str | Sequence[str] = (),
    may_overlap: bool = True,
) -> tuple[list[GroupFamily], list[Doubt]]:
    """Returns the families, the main one first.

    The main family is the attribute called `group`, or else the intersection of the others in alphabetical order.
    So the order of `attributes` changes no name.

    Args:
        attributes: by name, one value for each image: booleans for a yes/no attribute, else names of groups.
        shape: (images,), or (pairs, 2) for a list of pairs. A pair's one value then serves both its images.
        either: whether one image with a yes/no attribute is enough for a pair to count for it.
        intersect: whether the user asked for the intersection. It then includes `group`, and keeps their order.
        declined: the values of people who withheld an attribute. They make one group in each family.
        may_overlap: whether the user asked for yes/no attributes, and so knows that they may leave people out.
    """
    declined = [declined] if isinstance(declined, str) else declined
    partitions, flags, doubts = {}, {}, []
    for column in sorted(attributes, key=lambda name: (name != "group", "" if intersect else name)):
        values = _coded(attributes[column])
        if values.shape not in (shape, shape[:1]):
            raise InputError(f"The attribute {column!r} has shape {values.shape}, where {shape} is needed.")
        if values.dtype == bool:
            flags[column] = _spread_to(np.asarray(values), shape)
            continue
        (names, codes), noticed = _partition(column, values, declined)
        doubts += noticed
        if names:
            partitions[column] = names, _spread_to(codes, shape)
    columns: dict[str, tuple[str, ...]] = {column: (column,) for column in partitions}
    count = len(flags) + sum(len(names) for names, _ in partitions.values())
    if len(partitions) > 1 and (intersect or "group" not in partitions):
        name, crossed = " & ".join(partitions), functools.reduce(_intersection, partitions.values())
        if intersect or 0 < len(crossed[0]) <= MAX_GROUPS - count:
            columns[name], count = tuple(partitions), count + len(crossed[0])
            partitions = {name: crossed, **partitions}
        else:
            text = f"Each attribute is audited alone, since together they make {len(crossed[0]):,} groups."
            doubts.append(Doubt(text, stops_pass=False))
    if count > MAX_GROUPS:
        raise InputError(
            f"{format_names(map(repr, attributes))} would make {count:,} groups, past the limit of "
            f"{MAX_GROUPS}. Group by fewer attributes, and put numbers such as ages into bands."
        )
    families: list[GroupFamily] = []
    for column, partition in partitions.items():
        groups = _groups(partition, f"{column}=" if families else "", declined)
        families.append(GroupFamily(column, column if families else "", groups, columns=columns[column]))
    if flags:
        taken = {group.label for family in families for group in family.groups}
        groups = [Group(f"{name}=yes" if name in taken else name, flags[name], 1, either) for name in sorted(flags)]
        name = "yes/no attributes" if "attributes" in partitions else "attributes"
        families.append(GroupFamily(name, name if families else "", groups, overlapping=True))
        if not may_overlap and np.any(sum(flags.values()) != 1):
            doubts.append(Doubt(_ONLY_YES, stops_pass=True, families=(name,), across_groups=True))
    labels = collections.Counter(group.label for family in families for group in family.groups)
    if clashes := [label for label, uses in labels.items() if uses > 1]:
        raise InputError(f"Two groups would both be called {clashes[0]!r}. Rename one, without & or = in its name.")
    return families, doubts


def _spread_to(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return values if values.shape == shape else np.broadcast_to(values[:, None], shape)
