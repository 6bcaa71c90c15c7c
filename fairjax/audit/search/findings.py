"""What an audit of 1:N search hands to the report, beyond its metrics."""

import dataclasses

import numpy as np

from fairjax.audit.evidence.coverage import Coverage
from fairjax.audit.intervals.gaps import Gap
from fairjax.audit.intervals.rates import Rate


@dataclasses.dataclass(frozen=True, eq=False)
class SearchGroup:
    """The searches of one group or, if the label is empty, of everyone.

    Attributes:
        enrolled: its people in the gallery.
        mated, non_mated: its probes.
        copies: the mated probes that are copies of their mate's image.
        rates: as in `SearchRates`.
        growth: its FPIR at each of the findings' `gallery_sizes`.
    """

    label: str
    enrolled: int
    mated: int
    non_mated: int
    copies: int
    rates: dict[str, Rate]
    growth: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class SearchFindings:
    """The `details` of an audit of 1:N search.

    Attributes:
        groups: by label, with everyone under "".
        gaps: by the name of the family.
        target_fpir: what the threshold was fitted to. None if the user gave the threshold.
        split_given: whether `role` fixed the split.
        gallery_images: more than the people in the gallery, if some have several.
        gallery_sizes: numbers of people, from one to the whole gallery.
    """

    groups: dict[str, SearchGroup]
    gaps: dict[str, list[Gap]]
    coverage: Coverage
    target_fpir: float | None
    split_given: bool
    gallery_images: int
    gallery_sizes: np.ndarray
