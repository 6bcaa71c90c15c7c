"""What an audit's figures do not cover: the input that it left out, and the doubts that stop a gate from passing."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

import numpy as np

from fairjax.audit.evidence.groups import GroupFamily
from fairjax.doubts import Doubt

PairKind = Literal["genuine", "impostor"]
PAIR_KINDS: tuple[PairKind, PairKind] = ("genuine", "impostor")


class Omission(TypedDict):
    """An entry of `omitted` in results.json. A pair counts for the group of each of its images."""

    what: str
    count: int
    by_group: dict[str, int]


@dataclasses.dataclass
class Coverage:
    """Collects what is wrong with an evaluation set while it is prepared.

    Attributes:
        families: the groups by which it counts.
        doubts: everything that a reader must know.
        omissions: by reason, what was left out.
        missing: by kind of pair and group, the pairs that belong in a rate but are not in it. "" is everyone.
        surplus: likewise, the pairs that are in a rate but are no new evidence, such as repeats.
        absent_groups: groups that the input has, but that a filter removed altogether.
        caveats: what must open the report.
    """

    families: list[GroupFamily]
    doubts: list[Doubt] = dataclasses.field(default_factory=list)
    omissions: dict[str, Omission] = dataclasses.field(default_factory=dict)
    missing: collections.Counter[tuple[PairKind, str]] = dataclasses.field(default_factory=collections.Counter)
    surplus: collections.Counter[tuple[PairKind, str]] = dataclasses.field(default_factory=collections.Counter)
    absent_groups: list[str] = dataclasses.field(default_factory=list)
    caveats: list[str] = dataclasses.field(default_factory=list)

    def doubt(self, text: str, *, at_threshold: bool = False, families: tuple[str, ...] | None = None) -> None:
        self.doubts.append(Doubt(text, stops_pass=True, families=families, at_threshold=at_threshold))

    def warn(self, text: str) -> None:
        self.doubts.append(Doubt(text, stops_pass=False))

    def count_by_group(self, rows: np.ndarray) -> dict[str, int]:
        """Counts the images, or pairs, that the mask `rows` selects. Groups that have none are not listed."""
        counts, chosen = {}, np.flatnonzero(rows)
        for group in (group for family in self.families for group in family.groups):
            members = group.codes[chosen] == group.code
            counts[group.label] = int(np.sum(members.any(axis=1) if members.ndim == 2 else members))
        return {label: count for label, count in counts.items() if count}

    def omit(self, reason: str, what: str, rows: np.ndarray) -> None:
        """Records the images, or pairs, that the mask `rows` selects, if there are any."""
        if rows.any():
            self.omissions[reason] = Omission(what=what, count=int(rows.sum()), by_group=self.count_by_group(rows))

    def tally_pairs(self, kind: PairKind, rows: np.ndarray) -> collections.Counter[tuple[PairKind, str]]:
        """Counts the listed pairs that `rows` selects, overall and for each group whose rates they belong to."""
        chosen = np.flatnonzero(rows)
        counts = collections.Counter({(kind, ""): len(chosen)})
        for group in (group for family in self.families for group in family.groups):
            counts[kind, group.label] = int(np.sum(group.holds(*(group.codes[chosen] == group.code).T)))
        return counts

    def note_split_pairs(self, family: GroupFamily, count: int, by_group: list[int]) -> None:
        """Records `count` genuine pairs whose images are in two of the family's groups, and so count for neither."""
        if not count:
            return
        counts = {group.label: own for group, own in zip(family.groups, by_group, strict=True) if own}
        what = f"genuine pairs whose images differ in {family.name!r}"
        self.omissions[f"split_pairs/{family.name}"] = Omission(what=what, count=count, by_group=counts)
        self.missing.update({("genuine", label): own for label, own in counts.items()})
        if len(family.columns) == 1:
            self.warn(f"{count:,} {what} count overall, but for no group{among(counts)}.")

    def note_unlabelled(self, columns: Iterable[str], unit: str, count: int) -> None:
        """Records which of the `count` rows lack a value in each of the attributes `columns`.

        Those rows may hide a whole group, or any group's errors, so no figure by that attribute can pass a gate.
        """
        partitions = {family.name: family for family in self.families if not family.overlapping}
        for column in columns:
            rows: np.ndarray = np.ones(count, bool)
            concerned = tuple(family.name for family in self.families)
            if column in partitions:
                rows = partitions[column].groups[0].codes.reshape(count, -1).min(axis=1) < 0
                concerned = tuple(name for name, family in partitions.items() if column in family.columns)
            if not rows.any():
                continue
            reason = f"no_group/{column}"
            self.omit(reason, f"{unit} with no {column!r}", rows)
            self.doubt(
                f"{rows.sum():,} of {count:,} {unit} have no {column!r}{among(self.omissions[reason]['by_group'])}. "
                "They count overall, but for none of its groups. Label them, if need be as a group of their own.",
                families=concerned,
            )


def listing(labels: list[str]) -> str:
    more = f" and {len(labels) - 6} more" if len(labels) > 6 else ""
    return ", ".join(labels[:6]) + more


def among(by_group: Mapping[str, int]) -> str:
    """Returns the largest counts in brackets, to follow a statement, or nothing if there are none."""
    ranked = sorted(by_group, key=lambda label: -by_group[label])
    return f" ({listing([f'{label}: {by_group[label]:,}' for label in ranked])})" if ranked else ""
