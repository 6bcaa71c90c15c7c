"""Records which rows of a list of scored pairs are missing from the rates, or are no new evidence."""

import numpy as np

from fairjax.audit.evidence import redundancy
from fairjax.audit.evidence.coverage import PAIR_KINDS, Coverage, among


def note_missing_scores(coverage: Coverage, usable: np.ndarray, genuine: np.ndarray) -> None:
    if usable.all():
        return
    for kind, rows in zip(PAIR_KINDS, (genuine & ~usable, ~genuine & ~usable), strict=True):
        coverage.omit(f"missing_{kind}_scores", f"{kind} pairs with no score", rows)
        coverage.missing += coverage.tally_pairs(kind, rows)
    coverage.warn(
        f"{np.sum(~usable):,} of {len(usable):,} scores are missing, NaN or infinite, and are left out: "
        f"{np.sum(genuine & ~usable):,} genuine and {np.sum(~genuine & ~usable):,} impostor"
        f"{among(coverage.count_by_group(~usable))}."
    )


def note_split_pairs(coverage: Coverage, genuine: np.ndarray) -> None:
    """Records the genuine pairs whose two images are in different groups, and so in neither group's FNMR."""
    for family in coverage.families:
        if family.overlapping or not family.groups:
            continue
        codes = family.groups[0].codes
        rows = genuine & (codes[:, 0] != codes[:, 1]) & (codes >= 0).all(axis=1)
        counts = np.bincount(codes[rows].reshape(-1), minlength=len(family.groups))
        coverage.note_split_pairs(family, int(rows.sum()), counts.tolist())


def note_redundant_pairs(
    coverage: Coverage,
    scores: np.ndarray,
    genuine: np.ndarray,
    units: np.ndarray,
    *,
    named_people: int,
    images: np.ndarray | None,
    distances: bool,
) -> None:
    """Records repeats. `scores` are similarities by now, and a unit from `named_people` on is an unknown person."""
    redundant = np.zeros(len(scores), bool) if images is None else redundancy.repeated_images(images)
    usable = np.isfinite(scores)
    for kind, rows in zip(PAIR_KINDS, (genuine & usable, ~genuine & usable), strict=True):
        if kind == "genuine":
            redundant[rows] |= redundancy.self_comparisons(scores[rows], distances=distances)
        rest = rows & ~redundant  # Known repeats would make the ties of chance look like repeats too.
        if named_people and rest.any():
            redundant[rest] = redundancy.repeated_between_people(scores[rest], units[rest])
        if images is None and units[rows].max() >= named_people:
            main = [family.groups[0].codes[rows] for family in coverage.families[:1] if family.groups]
            redundant[rows] |= redundancy.repeated_scores(scores[rows], [codes.max(axis=1) for codes in main])
        coverage.surplus += coverage.tally_pairs(kind, redundant & rows)
    redundant &= usable
    if redundant.any():
        coverage.warn(
            f"{redundant.sum():,} pairs seem to repeat another pair or to compare an image with itself"
            f"{among(coverage.count_by_group(redundant))}. They are in the figures, but are no evidence for a gate. "
            "List each pair once."
        )
