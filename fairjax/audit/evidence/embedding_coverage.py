"""Records which of all the pairs of some embeddings are missing from the rates, or are no new evidence."""

import collections

import numpy as np

from fairjax.audit.evidence.acquisition import NOT_FINITE, refused
from fairjax.audit.evidence.coverage import Coverage, PairKind, among
from fairjax.audit.evidence.groups import Group
from fairjax.audit.evidence.redundancy import repeated_embeddings


def _pairs_among(people: np.ndarray) -> np.ndarray:
    """Returns the numbers of genuine and of impostor pairs among images of these people. -1 is not counted."""
    images = np.bincount(people[people >= 0])
    genuine = np.sum(images * (images - 1) // 2)
    return np.array([genuine, images.sum() * (images.sum() - 1) // 2 - genuine])


def _count_pairs(people: np.ndarray, groups: list[Group]) -> collections.Counter[tuple[PairKind, str]]:
    counts: collections.Counter[tuple[PairKind, str]] = collections.Counter()
    everyone = _pairs_among(people)
    counts["genuine", ""], counts["impostor", ""] = everyone.tolist()
    for group in groups:
        own = everyone - _pairs_among(people[~group.members]) if group.either else _pairs_among(people[group.members])
        counts["genuine", group.label], counts["impostor", group.label] = own.tolist()
    return counts


def genuine_pairs_by_person(people: np.ndarray, group: Group | None, count: int) -> np.ndarray:
    """Returns how many genuine pairs each of `count` people has in a group, or in all. -1 is not counted."""

    def among_rows(rows: np.ndarray) -> np.ndarray:
        images = np.bincount(rows[rows >= 0], minlength=count)
        return images * (images - 1) // 2

    if group is None:
        return among_rows(people)
    if group.either:
        return among_rows(people) - among_rows(people[~group.members])
    return among_rows(people[group.members])


def usable_people(coverage: Coverage, unit: np.ndarray, people: np.ndarray, causes: np.ndarray) -> np.ndarray:
    """Returns `people` with -1 for each row that cannot be scored, and records those rows and the repeated ones."""
    groups = [group for family in coverage.families for group in family.groups]
    broken, nameless = causes == NOT_FINITE, people < 0
    usable = np.where(causes == "", people, -1)
    repeated = repeated_embeddings(unit, usable) & (usable >= 0)

    def described(rows: np.ndarray, fault: str) -> str:
        by_group = among(coverage.count_by_group(rows))
        return f"{rows.sum():,} embeddings {fault}{by_group}. The first is row {rows.argmax()}."

    coverage.omit("unusable_embeddings", "embeddings that are zero, NaN or infinite", broken)
    coverage.omit("no_identity", "embeddings with no identity", nameless)
    if broken.any():
        coverage.warn(described(broken, "are zero, NaN or infinite, and are left out"))
    if (causes != "").any():
        scored = _count_pairs(usable, groups)
        for kind, wanted in (("genuine", people), ("impostor", np.where(refused(causes), -1, people))):
            lost = _count_pairs(wanted, groups) - scored
            coverage.missing.update({key: count for key, count in lost.items() if key[0] == kind})
    if nameless.any():
        coverage.doubt(described(nameless, "have no identity, and are left out"))
    if repeated.any():
        coverage.warn(described(repeated, "repeat another of the same person, and are no evidence for a gate"))
        coverage.surplus += _count_pairs(usable, groups) - _count_pairs(np.where(repeated, -1, usable), groups)
    return usable


def note_split_pairs(coverage: Coverage, people: np.ndarray) -> None:
    """Records the genuine pairs whose two images are in different groups, and so in neither group's FNMR."""
    for family in coverage.families:
        if family.overlapping or not family.groups:
            continue
        counted, size = people >= 0, int(people.max()) + 1
        labelled = np.bincount(people[counted & (family.groups[0].codes >= 0)], minlength=size)
        inside = (np.bincount(people[counted & group.members], minlength=size) for group in family.groups)
        counts = [int(own @ (labelled - own)) for own in inside]
        coverage.note_split_pairs(family, sum(counts) // 2, counts)
