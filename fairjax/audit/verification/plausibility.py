"""Checks measured rates for signs that the input was misread, or that it says too little."""

import numpy as np

from fairjax.audit.evidence.coverage import listing
from fairjax.audit.intervals.rates import MIN_ERRORS, MIN_IDENTITIES
from fairjax.audit.verification.findings import GroupFindings, VerificationFindings
from fairjax.metrics.verification import ErrorCurve

_NEAR_THE_CUT = 10
_DOMINANT_SHARE = 0.2


def _check_precision(findings: VerificationFindings, groups: list[GroupFindings]) -> None:
    coverage, target, pairs = findings.coverage, findings.target_fmr, findings.overall.impostor_count
    if findings.identities is None:
        coverage.warn(
            "The identities are unknown, so the intervals resample pairs. "
            "If people appear in several pairs, the intervals are too narrow."
        )
    if target is not None and target * pairs < MIN_ERRORS:
        text = (
            f"{pairs:,} impostor pairs are too few to fit a threshold to an FMR of {target:g}. "
            f"Use a higher FMR, or at least {round(MIN_ERRORS / target):,} impostor pairs."
        )
        if target * pairs < 1:  # The threshold that has this FMR may lie anywhere above the highest impostor.
            coverage.doubt(text, at_threshold=True)
        else:
            coverage.warn(text)
    if few := [group.label for group in groups if any(rate.too_few for rate in group.comparable.values())]:
        coverage.warn(
            f"Too few errors to judge some rates (under {MIN_ERRORS} errors or {MIN_IDENTITIES} people): "
            f"{listing(few)}."
        )
    if empty := [group.label for group in groups if "eer" not in group.comparable]:
        coverage.warn(f"Left out of some spreads, for want of genuine or impostor pairs: {listing(empty)}.")


def _check_dominance(findings: VerificationFindings, groups: list[GroupFindings], names: list[str]) -> None:
    cases = [
        f"{names[group.busiest[0]]} has {group.busiest[1]:.0%} of {group.label or 'all'}"
        for group in (findings.overall, *groups)
        if group.busiest[0] < len(names) and group.busiest[1] > max(_DOMINANT_SHARE, 3 / max(group.people, 1))
    ]
    if cases:
        findings.coverage.warn(
            f"One person dominates the genuine pairs, and so the FNMR: {listing(cases)}. "
            "Use fewer images of each person, with --max-images."
        )


def _is_cut_by_labels(curve: ErrorCurve) -> bool:
    """Whether the labels split a dense run of scores without one error, as a system's own decisions would."""
    below, above = curve.impostor[-_NEAR_THE_CUT:], curve.genuine[:_NEAR_THE_CUT]
    if min(len(below), len(above)) < _NEAR_THE_CUT or below[-1] >= above[0]:
        return False
    run, between_medians = above[-1] - below[0], curve.genuine[curve.genuine_count // 2] - curve.impostor_quantiles(0.5)
    return bool(above[0] - below[-1] < run / 2 and run < 0.1 * between_medians)


def _check_scores(findings: VerificationFindings, groups: list[GroupFindings], curve: ErrorCurve) -> None:
    coverage, auc = findings.coverage, findings.overall.rates["auc"]
    assert auc is not None
    ends = np.concatenate([curve.genuine[[0, -1]], curve.impostor[[0, -1]]])
    if np.ptp(ends) <= 1e-6 * np.abs(ends).max():
        coverage.doubt("Every pair has the same score: the model has collapsed, or these are not its scores.")
    elif auc.bounds()[0] <= 0.5:
        coverage.doubt(
            f"The scores are not shown to tell people apart better than chance (AUC {auc.value:.3f}). "
            "Check the model, the labels and the direction of the scores."
        )
    elif upturned := [group.label for group in groups if group.rates["auc"] and group.rates["auc"].bounds()[1] < 0.5]:
        coverage.doubt(f"Impostors outscore genuine pairs in {listing(upturned)}. Check those scores and labels.")
    if _is_cut_by_labels(curve):
        coverage.doubt(
            "The labels split the scores at one value, with no gap and no error, so they look like the system's own "
            "decisions. Give the true labels."
        )


def _is_off_scale(group: GroupFindings, most_fmr: float, *, fitted: bool) -> bool:
    """Whether the threshold is so far to one side of a group's scores that one kind of error all but vanishes."""
    if "eer" not in group.comparable:
        return False
    fmr, fnmr = group.comparable["fmr"], group.comparable["fnmr"]
    least_fmr, least_fnmr = fmr.bounds()[0], fnmr.bounds()[0]
    if fitted:
        return least_fnmr > 0.9
    too_low = least_fmr > 0.5 or least_fmr > max(most_fmr, 10 * fnmr.value)
    too_high = least_fnmr > 0.9 or (least_fnmr > 0.25 and fmr.value == 0)
    return too_low or too_high


def _check_threshold(findings: VerificationFindings, groups: list[GroupFindings], threshold: float) -> None:
    coverage, fitted = findings.coverage, findings.target_fmr is not None
    shown = -threshold if findings.distances else threshold
    fmr, fnmr = findings.overall.comparable["fmr"], findings.overall.comparable["fnmr"]
    if not fitted and (fmr.value, fnmr.value) in ((1, 0), (0, 1)):
        coverage.doubt(f"The threshold {shown:g} is outside the range of the scores. Check its scale.")
    elif _is_off_scale(findings.overall, 0.1, fitted=fitted):
        coverage.doubt(
            f"The threshold {shown:g} accepts {fmr.value:.1%} of impostor pairs and rejects {fnmr.value:.1%} of "
            "genuine ones, which is no usable operating point. Check the model and the scale of its scores.",
            at_threshold=True,
        )
    elif odd := [group.label for group in groups if _is_off_scale(group, 0.25, fitted=fitted)]:
        coverage.doubt(
            f"The threshold {shown:g} is far to one side of the scores of {listing(odd)}. "
            "Check that every group's scores have one scale.",
            at_threshold=True,
        )
    if findings.target_fmr is not None and fmr.errors + MIN_ERRORS < findings.target_fmr * fmr.trials / 2:
        coverage.warn(
            f"So many impostor pairs tie at one score that no threshold has an FMR of {findings.target_fmr:g}. "
            f"The threshold lies above them, at an FMR of {fmr.value:.3g}."
        )


def check_findings(findings: VerificationFindings, curve: ErrorCurve, threshold: float, names: list[str]) -> None:
    """Adds warnings and doubts to the findings' coverage. `curve` and `threshold` are those of all the pairs."""
    groups = [group for family in findings.families for group in family.groups]
    _check_precision(findings, groups)
    _check_dominance(findings, groups, names)
    _check_scores(findings, groups, curve)
    _check_threshold(findings, groups, threshold)
