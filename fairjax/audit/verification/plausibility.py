"""Checks measured rates for signs that the input was misread, or that it says too little."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairjax.audit.evidence.operating_point import USABLE, USABLE_IF_GIVEN, Task, check_operating_point
from fairjax.audit.verification.findings import GroupFindings, VerificationFindings
from fairjax.doubts import Doubt
from fairjax.errors import format_names
from fairjax.metrics.verification import ErrorCurve

_VERIFICATION = Task("fmr", "fnmr", "impostor pairs")
_NEAR_THE_CUT = 10
_DOMINANT_SHARE = 0.2
_ONE_DOMINATES = (
    "One person dominates the genuine pairs, and so the FNMR: {}. Use fewer images of each person, with --max-images."
)


def check_dominance(groups: Sequence[GroupFindings], names: list[str], text: str) -> Iterator[Doubt]:
    """Doubts the groups in which one person has many of the trials. `text` has {} where their shares go.

    The intervals count such a group as fewer people, so this need not stop a pass.
    """
    cases = [
        (names[group.busiest[0]], f"{group.busiest[1]:.0%} of {group.label or 'all'}")
        for group in groups
        if group.busiest[0] < len(names) and group.busiest[1] > max(_DOMINANT_SHARE, 3 / max(group.people, 1))
    ]
    if cases:
        private = format_names([f"{name} has {share}" for name, share in cases])
        yield Doubt(text.format(format_names([share for _, share in cases])), stops_pass=False, private=private)


def _is_cut_by_labels(curve: ErrorCurve) -> bool:
    """Whether the labels split a dense run of scores without one error, as a system's own decisions would."""
    below, above = curve.impostor[-_NEAR_THE_CUT:], curve.genuine[:_NEAR_THE_CUT]
    if min(len(below), len(above)) < _NEAR_THE_CUT or below[-1] >= above[0]:
        return False
    run, between_medians = above[-1] - below[0], curve.genuine[curve.genuine_count // 2] - curve.impostor_quantiles(0.5)
    return bool(above[0] - below[-1] < run / 2 and run < 0.1 * between_medians)


def _signs_of_misreading(groups: list[GroupFindings], curve: ErrorCurve) -> Iterator[str]:
    """The first of `groups` is everyone."""
    aucs = {group.label: rate for group in groups if (rate := group.rates["auc"])}
    ends = np.concatenate([curve.genuine[[0, -1]], curve.impostor[[0, -1]]])
    if np.ptp(ends) <= 1e-6 * np.abs(ends).max():
        yield "Every pair has the same score: the model has collapsed, or these are not its scores."
    elif aucs[""].bounds()[0] <= 0.5:
        yield (
            f"The scores are not shown to tell people apart better than chance (AUC {aucs[''].value:.3f}). "
            "With few people, test more. Otherwise check the model, the labels and the direction of the scores."
        )
    elif upturned := [label for label, auc in aucs.items() if auc.bounds()[1] < 0.5]:
        yield f"Impostors outscore genuine pairs in {format_names(upturned)}. Check those scores and labels."
    if _is_cut_by_labels(curve):
        yield (
            "The labels split the scores at one value, with no gap and no error, so they look like the system's own "
            "decisions. Give the true labels."
        )


def check_findings(
    findings: VerificationFindings, curve: ErrorCurve, threshold: float, names: list[str]
) -> Iterator[Doubt]:
    """`curve` is that of all the pairs, and `threshold` is on the user's scale."""
    groups = [findings.overall, *(group for family in findings.families for group in family.audited)]
    rates, choice = {group.label: group.comparable for group in groups}, findings.choice
    is_given = findings.target_fmr is None and choice is None
    yield from (Doubt(text, stops_pass=True) for text in _signs_of_misreading(groups, curve))
    if is_given and (rates[""]["fmr"].value, rates[""]["fnmr"].value) in ((1, 0), (0, 1)):
        yield Doubt(
            f"The threshold {threshold:g} is outside the range of the scores. Check its scale.", stops_pass=True
        )
    if choice and choice.worst_case > choice.threshold:
        needed = f"the threshold {-choice.worst_case if findings.distances else choice.worst_case:.6g}"
        text = (
            f"Missing, unlabelled or repeated rows could put a group's FMR past {choice.limit:g}. In the worst case "
            f"{needed if np.isfinite(choice.worst_case) else 'no threshold'} keeps every group within it, "
            "and a limit must hold in that case too."
        )
        yield Doubt(text, stops_pass=False, at_threshold=True)
    usable = USABLE_IF_GIVEN if is_given else USABLE
    yield from check_operating_point(_VERIFICATION, rates, threshold, findings.target_fmr, usable)
    yield from check_dominance(groups, names, _ONE_DOMINATES)
