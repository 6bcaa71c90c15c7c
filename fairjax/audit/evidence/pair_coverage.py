"""Records which rows of a list of scored pairs are missing from the rates, or are no new evidence."""

import numpy as np

from fairjax.audit.evidence import redundancy
from fairjax.audit.evidence.coverage import PAIR_KINDS, Coverage, PairCounts, among
from fairjax.doubts import Doubt
from fairjax.labels.tables import Coded


def count_pairs(
    coverage: Coverage, genuine: np.ndarray, rows: np.ndarray, *, with_unlabelled: bool = False
) -> PairCounts:
    """Counts the pairs that `rows` selects, overall and for each group whose rates they belong to."""
    counts = PairCounts()
    for kind, chosen in zip(PAIR_KINDS, map(np.flatnonzero, (rows & genuine, rows & ~genuine)), strict=True):
        counts[kind, ""] = len(chosen)
        for group in coverage.groups:
            codes = group.codes[chosen]
            sides = (codes == group.code) | ((codes < 0) & with_unlabelled)
            counts[kind, group.label] = int(np.sum(group.holds(*sides.T)))
    return counts


def note_missing_scores(
    coverage: Coverage, usable: np.ndarray, genuine: np.ndarray, refused: np.ndarray | bool
) -> list[Doubt]:
    """An impostor pair that the system `refused` is known not to match, so it is not missing."""
    if usable.all():
        return []
    for kind, rows in zip(PAIR_KINDS, (genuine & ~usable, ~genuine & ~usable), strict=True):
        coverage.omit(f"missing_{kind}_scores", f"{kind} pairs with no score", rows)
    coverage.missing += count_pairs(coverage, genuine, ~usable & ~(refused & ~genuine), with_unlabelled=True)
    text = (
        f"{np.sum(~usable):,} of {len(usable):,} scores are missing, NaN or infinite, and are left out: "
        f"{np.sum(genuine & ~usable):,} genuine and {np.sum(~genuine & ~usable):,} impostor"
        f"{among(coverage.count_by_group(~usable))}."
    )
    return [Doubt(text, stops_pass=False)]


def note_ungrouped_pairs(coverage: Coverage, usable: np.ndarray, genuine: np.ndarray, units: np.ndarray) -> list[Doubt]:
    """Records the pairs with an unlabelled image, and the genuine pairs whose images are in two groups."""
    doubts, blank = coverage.note_unlabelled("pairs", units), np.zeros(len(genuine), bool)
    for family in coverage.families:
        if family.overlapping or not family.groups:
            continue
        codes = family.groups[0].codes
        labelled = np.minimum(*codes.T) >= 0
        split = genuine & labelled & (codes[:, 0] != codes[:, 1])
        counts = np.bincount(codes[split].reshape(-1), minlength=len(family.groups))
        doubts += coverage.note_split_pairs(family, int(split.sum()), counts.tolist())
        blank |= usable & ~labelled
    candidates = count_pairs(coverage, genuine, blank, with_unlabelled=True)
    coverage.unlabelled = candidates - count_pairs(coverage, genuine, blank)
    return doubts


def find_repeated_pairs(
    coverage: Coverage,
    scores: np.ndarray,
    genuine: np.ndarray,
    units: np.ndarray,
    *,
    named_people: int,
    images: Coded | None,
    distances: bool,
) -> tuple[np.ndarray, list[Doubt]]:
    """Marks repeats. `scores` are similarities by now, and a unit from `named_people` on is an unknown person."""
    redundant = np.zeros(len(scores), bool) if images is None else redundancy.repeated_images(images)
    usable, nameless = np.isfinite(scores), np.maximum(*units.T) >= named_people
    redundant[genuine & usable] |= redundancy.self_comparisons(scores[genuine & usable], distances=distances)
    for rows in (genuine & usable, ~genuine & usable):
        rest = rows & ~redundant  # Known repeats would make the ties of chance look like repeats too.
        if named_people and rest.any():
            redundant[rest] = redundancy.repeated_between_people(scores[rest], units.compress(rest, axis=0))
        if images is None and (rows & nameless).any():
            main = [family.groups[0].codes[rows] for family in coverage.families[:1] if family.groups]
            redundant[rows] |= redundancy.repeated_scores(scores[rows], [np.maximum(*codes.T) for codes in main])
    redundant &= usable
    text = (
        f"{redundant.sum():,} pairs seem to repeat another pair or to compare an image with itself"
        f"{among(coverage.count_by_group(redundant))}. They are in the figures, but are no evidence for a gate. "
        "List each pair once."
    )
    return redundant, [Doubt(text, stops_pass=False)] if redundant.any() else []
