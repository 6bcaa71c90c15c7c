"""What an audit's figures do not cover: the input that it left out, and the pairs that are missing or repeated."""

import collections
import dataclasses
from collections.abc import Callable, Mapping
from typing import Literal, TypedDict

import numpy as np

from fairjax.audit.evidence.groups import Group, GroupFamily
from fairjax.audit.evidence.slack import OpenTrials, no_bound
from fairjax.audit.intervals.rates import MIN_IDENTITIES
from fairjax.doubts import Doubt
from fairjax.errors import format_names

PairKind = Literal["genuine", "impostor"]
PAIR_KINDS: tuple[PairKind, PairKind] = ("genuine", "impostor")
# By kind of pair and group. "" is everyone.
PairCounts = collections.Counter[tuple[PairKind, str]]


class Omission(TypedDict):
    """An entry of `omitted` in results.json. A pair counts for the group of each of its images."""

    what: str
    count: int
    by_group: dict[str, int]


@dataclasses.dataclass
class Coverage:
    """Counts what an evaluation set lacks while it is prepared.

    Attributes:
        families: the groups by which it counts.
        omissions: by reason, what was left out.
        missing: the pairs that may belong in a rate, but have no score in it.
        unlabelled: the pairs that have a score but no group, and may belong in a group's rate.
        surplus: the pairs that are in a rate but may be no new evidence, such as repeats.
        most_matches: the most false matches that the missing pairs could make at a threshold.
    """

    families: list[GroupFamily]
    omissions: dict[str, Omission] = dataclasses.field(default_factory=dict)
    missing: PairCounts = dataclasses.field(default_factory=PairCounts)
    unlabelled: PairCounts = dataclasses.field(default_factory=PairCounts)
    surplus: PairCounts = dataclasses.field(default_factory=PairCounts)
    most_matches: Callable[[float], float] = no_bound

    @property
    def groups(self) -> list[Group]:
        return [group for family in self.families for group in family.groups]

    def open_pairs(self, kind: PairKind, label: str) -> OpenTrials:
        missing, unlabelled, repeats = (tally[kind, label] for tally in (self.missing, self.unlabelled, self.surplus))
        most_errors = self.most_matches if kind == "impostor" else no_bound
        return OpenTrials(f"{kind} pairs", label, missing, unlabelled, repeats, most_errors)

    def count_by_group(self, rows: np.ndarray) -> dict[str, int]:
        """Counts the images, or pairs, that the mask `rows` selects. Groups that have none are not listed."""
        counts, chosen = {}, np.flatnonzero(rows)
        for group in self.groups:
            members = group.codes[chosen] == group.code
            counts[group.label] = int(np.sum(members.any(axis=1) if members.ndim == 2 else members))
        return {label: count for label, count in counts.items() if count}

    def omit(self, reason: str, what: str, rows: np.ndarray) -> None:
        """Records the images, or pairs, that the mask `rows` selects, if there are any."""
        if rows.any():
            self.omissions[reason] = Omission(what=what, count=int(rows.sum()), by_group=self.count_by_group(rows))

    def note_split_pairs(self, family: GroupFamily, count: int, by_group: list[int]) -> list[Doubt]:
        """Records `count` genuine pairs whose images are in two of the family's groups, and so count for neither."""
        if not count:
            return []
        counts = {group.label: own for group, own in zip(family.groups, by_group, strict=True) if own}
        what = f"genuine pairs whose images differ in {family.name!r}"
        self.omissions[f"split_pairs/{family.name}"] = Omission(what=what, count=count, by_group=counts)
        self.missing.update({("genuine", label): own for label, own in counts.items()})
        text = f"{count:,} {what} count overall, but for no group{among(counts)}."
        text += f" If it describes photographs rather than people, give --adjust={family.name}, which keeps every pair."
        return [Doubt(text, stops_pass=False)] if len(family.columns) == 1 else []

    def note_unlabelled(self, unit: str, people: np.ndarray, counted: np.ndarray | bool = True) -> list[Doubt]:
        """Records the `counted` rows that lack an attribute. `people` has the shape of the groups' codes.

        A limit must hold in whichever groups those rows are. If they are enough people to be judged as a group, they
        may also be one that the labels never name, so nothing can be claimed of every group.
        """
        doubts, known = [], (people >= 0) & counted
        for family in (family for family in self.families if len(family.columns) == 1):
            blank = (family.groups[0].codes < 0) & counted
            if not blank.any():
                continue
            rows = blank.reshape(len(blank), -1).max(axis=1)
            reason = f"no_group/{family.name}"
            self.omit(reason, f"{unit} with no {family.name!r}", rows)
            blanks, entries = np.bincount(people[known], blank[known]), np.bincount(people[known])
            could_be_a_group = np.sum((blanks > 0) & (2 * blanks >= entries)) >= MIN_IDENTITIES
            text = (
                f"{rows.sum():,} {unit} have no {family.name!r}{among(self.omissions[reason]['by_group'])}. They count "
                "overall but for none of its groups, and a limit must hold whichever they are in."
            )
            if could_be_a_group:
                text += " They may also be a group of their own. Label them, or see --declined."
            concerned = tuple(other.name for other in self.families if family.name in other.columns)
            doubts.append(Doubt(text, stops_pass=bool(could_be_a_group), families=concerned, across_groups=True))
        return doubts


def among(by_group: Mapping[str, int]) -> str:
    """Returns the largest counts in brackets, to follow a statement, or nothing if there are none."""
    ranked = sorted(by_group, key=lambda label: -by_group[label])
    return f" ({format_names([f'{label}: {by_group[label]:,}' for label in ranked])})" if ranked else ""
