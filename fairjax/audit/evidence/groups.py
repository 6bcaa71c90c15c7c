"""Attributes of images become families of groups. A spread is taken across the groups of one family."""

import collections
import dataclasses
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from fairjax.errors import InputError
from fairjax.labels.tables import as_names, factorize, group_names, identity_names, merge_spellings

MAX_GROUPS = 500
_MOST_NUMBERED_GROUPS = 20


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """The images whose entry in `codes` is `code`. `label` ends the names of its metrics, as in `eer/<label>`."""

    label: str
    codes: np.ndarray
    code: int
    either: bool = False

    @property
    def members(self) -> np.ndarray:
        return self.codes == self.code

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


def number_people(identities: ArrayLike) -> tuple[list[str], np.ndarray, list[str]]:
    """Returns the known people's names, each entry's position among them or -1, and warnings."""
    cells = np.asarray(identities)
    spellings, codes = factorize(as_names(cells) if cells.dtype.kind == "O" else cells)
    # The rules are applied to each spelling once, since a table may have millions of cells.
    names, of_spelling = factorize(identity_names(np.array(spellings, cells.dtype))[0])
    codes = of_spelling[codes]
    warnings = identity_names(cells[codes == 0])[1] if names[0] == "" else []
    return (names[1:], codes - 1, warnings) if names[0] == "" else (names, codes, warnings)


def _partition(column: str, values: np.ndarray, warnings: list[str]) -> tuple[list[str], np.ndarray]:
    """Returns the known names, and each image's position among them or -1."""
    cells, blanked = group_names(values, repr(column))
    names, codes, merged = merge_spellings(cells, repr(column))
    warnings += blanked + merged
    return (names[1:], codes - 1) if names[:1] == [""] else (names, codes)


def _intersection(partitions: list[tuple[list[str], np.ndarray]]) -> tuple[list[str], np.ndarray]:
    names, codes = partitions[0]
    for other_names, other_codes in partitions[1:]:
        width = len(other_names)
        present, codes = factorize(
            np.where((codes < 0) | (other_codes < 0), -1, codes.astype(np.int64) * width + other_codes)
        )
        names = [f"{names[code // width]} & {other_names[code % width]}" for code in present if code >= 0]
        codes = codes - (present[0] < 0)
    return names, codes


def make_families(
    attributes: Mapping[str, ArrayLike], shape: tuple[int, ...], *, either: bool, intersect: bool
) -> tuple[list[GroupFamily], list[str]]:
    """Returns the families, the main one first, and warnings.

    Args:
        attributes: by name, one value for each image: booleans for a yes/no attribute, else names of groups.
        shape: (images,), or (pairs, 2) for a list of pairs. A pair's one value then serves both its images.
        either: whether one image with a yes/no attribute is enough for a pair to count for it.
        intersect: whether to add the intersections of the named groups, as the main family.
    """
    warnings: list[str] = []
    partitions, flags = {}, {}
    for column in sorted(attributes, key=lambda name: name != "group"):
        values = np.asarray(attributes[column])
        if values.shape not in (shape, shape[:1]):
            raise InputError(f"The attribute {column!r} has shape {values.shape}, where {shape} is needed.")
        if values.dtype == bool:
            flags[column] = _spread_to(values, shape)
            continue
        names, codes = _partition(column, values, warnings)
        if len(names) > _MOST_NUMBERED_GROUPS and all(name.isdecimal() for name in names):
            warnings.append(
                f"Each of the {len(names)} numbers in {column!r} is a group of its own. If they are a quantity such as "
                "age, put them into bands, or choose other attributes with --group-by."
            )
        if names:
            partitions[column] = names, _spread_to(codes, shape)
        else:
            warnings.append(f"The attribute {column!r} is empty everywhere, so it makes no groups.")
    columns: dict[str, tuple[str, ...]] = {column: (column,) for column in partitions}
    if intersect and len(partitions) > 1:
        columns[" & ".join(partitions)] = tuple(partitions)
        partitions = {" & ".join(partitions): _intersection(list(partitions.values())), **partitions}

    count = len(flags) + sum(len(names) for names, _ in partitions.values())
    if count > MAX_GROUPS:
        raise InputError(
            f"{', '.join(map(repr, list(attributes)[:5]))} would make {count:,} groups, past the limit of "
            f"{MAX_GROUPS}. Group by fewer attributes, and put numbers such as ages into bands."
        )
    families: list[GroupFamily] = []
    for column, (names, codes) in partitions.items():
        groups = [Group(f"{column}={name}" if families else name, codes, code) for code, name in enumerate(names)]
        families.append(GroupFamily(column, column if families else "", groups, columns=columns[column]))
    if flags:
        taken = {group.label for family in families for group in family.groups}
        groups = [Group(f"{name}=yes" if name in taken else name, has, 1, either) for name, has in flags.items()]
        name = "yes/no attributes" if "attributes" in partitions else "attributes"
        families.append(GroupFamily(name, name if families else "", groups, overlapping=True))
    labels = collections.Counter(group.label for family in families for group in family.groups)
    if clashes := [label for label, uses in labels.items() if uses > 1]:
        raise InputError(f"Two groups would both be called {clashes[0]!r}. Rename one, without & or = in its name.")
    return families, warnings


def named_columns(attributes: Mapping[str, ArrayLike]) -> list[str]:
    """Returns the attributes whose values name groups, as opposed to yes or no."""
    return [column for column, values in attributes.items() if np.asarray(values).dtype != bool]


def _spread_to(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return values if values.shape == shape else np.broadcast_to(values[:, None], shape)
