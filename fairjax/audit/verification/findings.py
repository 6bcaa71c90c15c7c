"""What a verification audit hands to the report, beyond its metrics."""

import dataclasses

import numpy as np

from fairjax.audit.evidence.coverage import Coverage
from fairjax.audit.intervals.gaps import Gap
from fairjax.audit.intervals.rates import Rate
from fairjax.audit.verification.choosing import ThresholdChoice
from fairjax.audit.verification.suspects import Suspects
from fairjax.outputs.results import Results

# The FMR between each two groups, or None where there is no such pair.
FmrMatrix = list[list[Rate | None]]


@dataclasses.dataclass(frozen=True, eq=False)
class GroupFindings:
    """The measurements of one group or, if the label is empty, of all pairs.

    Attributes:
        label: the group's name in its metrics' keys.
        genuine_count, impostor_count: its pairs.
        people: how many its pairs show, or how many pairs it has if the people are unknown.
        busiest: the person with the most genuine pairs, and their share of them.
        rates: by metric, such as "eer". A rate is None if the group lacks the pairs for it.
        comparable: the EER, FMR and FNMR for comparing groups. They omit the noise of the shared threshold.
        thresholds: [points] ascending. Distances are negated.
        det: [2, points] the FMR and FNMR at those.
        histograms: [2, bins] the counts of impostor and of genuine scores.
        fnmr_outside: the FNMR of the genuine pairs that are not the group's, if there are any.
    """

    label: str
    genuine_count: int
    impostor_count: int
    people: int
    busiest: tuple[int, float]
    rates: dict[str, Rate | None]
    comparable: dict[str, Rate]
    thresholds: np.ndarray
    det: np.ndarray
    histograms: np.ndarray
    fnmr_outside: Rate | None = None


@dataclasses.dataclass(frozen=True)
class FamilyFindings:
    """Groups that are compared with each other.

    Attributes:
        name, attribute: as in `GroupFamily`.
        gaps: one for each kind of rate that two groups have.
        matrix: None if the groups overlap or are too many, or if no pair crosses two.
        declined: the group of those who withheld the attribute, if there is one. It is not among `groups`.
    """

    name: str
    attribute: str
    groups: list[GroupFindings]
    gaps: list[Gap]
    matrix: FmrMatrix | None = None
    declined: list[GroupFindings] = dataclasses.field(default_factory=list)

    @property
    def audited(self) -> list[GroupFindings]:
        return [*self.groups, *self.declined]


@dataclasses.dataclass(frozen=True, eq=False)
class VerificationFindings:
    """The `details` of a verification audit.

    Attributes:
        coverage: what the figures leave out.
        target_fmr: what the shared threshold was fitted to. None if the user gave the threshold, or `fmr_each`.
        identities: how many people there are. None if they are unknown.
        distances: whether the user's scores were distances. `bin_edges` are then for their negatives.
        bin_edges: the edges of the groups' histograms.
        eer_tolerance: the most that any EER may differ from the exact one.
        reference: the label of the group that the others are compared with.
        most_false_matches: (identity, false matches), in descending order.
        most_false_non_matches: (identity, false non-matches, genuine pairs), in descending order.
        suspects: None if the pairs have neither people nor images.
        choice: how `fmr_each` set the threshold, if it did.
    """

    overall: GroupFindings
    families: list[FamilyFindings]
    coverage: Coverage
    target_fmr: float | None
    identities: int | None
    distances: bool
    bin_edges: np.ndarray
    eer_tolerance: float
    reference: str | None
    most_false_matches: list[tuple[str, int]]
    most_false_non_matches: list[tuple[str, int, int]]
    suspects: Suspects | None
    choice: ThresholdChoice | None = None


def findings_of(results: Results) -> VerificationFindings:
    assert isinstance(results.details, VerificationFindings)
    return results.details
