"""Records which of all the pairs of some embeddings are missing from the rates, or are no new evidence."""

import math

import numpy as np

from fairjax.audit.evidence.acquisition import refused
from fairjax.audit.evidence.coverage import Coverage, PairCounts, among
from fairjax.audit.evidence.groups import Group
from fairjax.audit.evidence.redundancy import repeated_embeddings
from fairjax.audit.evidence.slack import most_matches
from fairjax.doubts import Doubt


def _pairs_among(people: np.ndarray) -> np.ndarray:
    """Returns the numbers of genuine and of impostor pairs among images of these people. -1 is not counted."""
    images = np.bincount(people[people >= 0])
    genuine = np.sum(images * (images - 1) // 2)
    return np.array([genuine, images.sum() * (images.sum() - 1) // 2 - genuine])


def _count_pairs(people: np.ndarray, groups: list[Group], *, with_unlabelled: bool = False) -> PairCounts:
    counts, everyone = PairCounts(), _pairs_among(people)
    counts["genuine", ""], counts["impostor", ""] = everyone.tolist()
    for group in groups:
        rows = group.candidates if with_unlabelled else group.members
        own = everyone - _pairs_among(people[~rows]) if group.either else _pairs_among(people[rows])
        counts["genuine", group.label], counts["impostor", group.label] = own.tolist()
    return counts


def _most_mates(nameless: np.ndarray, most_images: int, groups: list[Group]) -> PairCounts:
    """Returns the genuine pairs that images of nobody would add if all showed the person with the most images."""
    sets = {"": nameless} | {group.label: nameless & (group.candidates | group.either) for group in groups}
    counts = {label: int(rows.sum()) for label, rows in sets.items()}
    return PairCounts({("genuine", label): n * most_images + math.comb(n, 2) for label, n in counts.items()})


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


def describe_rows(coverage: Coverage, rows: np.ndarray, fault: str, *, stops_pass: bool) -> list[Doubt]:
    """Returns a doubt that counts the rows of a mask by group, if it selects any."""
    if not rows.any():
        return []
    text = f"{rows.sum():,} {fault}{among(coverage.count_by_group(rows))}. The first is row {rows.argmax()}."
    return [Doubt(text, stops_pass=stops_pass)]


def note_broken(coverage: Coverage, broken: np.ndarray) -> list[Doubt]:
    coverage.omit("unusable_embeddings", "embeddings that are zero, NaN or infinite", broken)
    return describe_rows(coverage, broken, "embeddings are zero, NaN or infinite, and are left out", stops_pass=False)


def _note_split_pairs(coverage: Coverage, people: np.ndarray) -> list[Doubt]:
    """Records the genuine pairs whose two images are in different groups, and so in neither group's FNMR."""
    doubts, counted, size = [], people >= 0, int(people.max()) + 1
    for family in coverage.families:
        if family.overlapping or not family.groups:
            continue
        labelled = np.bincount(people[counted & (family.groups[0].codes >= 0)], minlength=size)
        inside = (np.bincount(people[counted & group.members], minlength=size) for group in family.groups)
        counts = [int(own @ (labelled - own)) for own in inside]
        doubts += coverage.note_split_pairs(family, sum(counts) // 2, counts)
    return doubts


def note_embeddings(coverage: Coverage, unit: np.ndarray, people: np.ndarray, causes: np.ndarray) -> list[Doubt]:
    """Records the rows that failed, or have no identity or group, or repeat another."""
    groups, usable = coverage.groups, np.where(causes == "", people, -1)
    scored = _count_pairs(usable, groups)
    candidates = _count_pairs(usable, groups, with_unlabelled=True)
    coverage.unlabelled = candidates - scored
    nameless = people < 0
    if (usable < 0).any():
        # An image of nobody has the most impostor pairs if it shows a new person.
        named = np.where(nameless, people.max() + np.cumsum(nameless), people)
        for kind, wanted in (("genuine", people), ("impostor", np.where(refused(causes), -1, named))):
            lost = _count_pairs(wanted, groups, with_unlabelled=True) - candidates
            coverage.missing.update({key: count for key, count in lost.items() if key[0] == kind})
        coverage.missing += _most_mates(nameless, int(np.bincount(people[~nameless]).max()), groups)
    if coverage.missing["impostor", ""]:
        coverage.most_matches = most_matches(unit[usable >= 0], int(np.sum((usable < 0) & ~refused(causes))))
    repeated = repeated_embeddings(unit, usable) & (usable >= 0)
    if repeated.any():
        coverage.surplus = scored - _count_pairs(np.where(repeated, -1, usable), groups)
    coverage.omit("no_identity", "embeddings with no identity", nameless)
    repeats = "embeddings repeat another of the same person, and are no evidence for a gate"
    return [
        *describe_rows(coverage, nameless, "embeddings have no identity, and are left out", stops_pass=False),
        *describe_rows(coverage, repeated, repeats, stops_pass=False),
        *coverage.note_unlabelled("embeddings", people),
        *_note_split_pairs(coverage, usable),
    ]
