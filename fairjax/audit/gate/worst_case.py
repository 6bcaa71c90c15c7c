"""Widens a metric's interval so that it holds whatever the missing pairs would have scored, and without the repeats."""

import math

from fairjax.audit.evidence.coverage import PAIR_KINDS, PairKind
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings, VerificationFindings
from fairjax.audit.verification.populations import COUNTED, KINDS, SPREADS
from fairjax.audit.verification.relative import GROUP_RATIOS, HIGHEST_RATIOS, POOLED_FMR
from fairjax.outputs.results import MetricKey

RATIOS = (*KINDS.values(), *GROUP_RATIOS, *HIGHEST_RATIOS)
# The metrics that have one value for a family of groups.
ACROSS_GROUPS = (*SPREADS, *HIGHEST_RATIOS, POOLED_FMR)
_UNBOUNDED = (-math.inf, math.inf)


def kinds_of(metric: str) -> tuple[str, ...]:
    """Returns the kinds of rate that make a metric."""
    if metric in SPREADS:
        return SPREADS[metric].kinds
    return ((GROUP_RATIOS | HIGHEST_RATIOS | {POOLED_FMR: "fmr"}).get(metric, metric),)


def is_at_threshold(metric: str) -> bool:
    return kinds_of(metric)[0] in COUNTED


def _with_gaps(
    findings: VerificationFindings, group: GroupFindings, kind: PairKind, low: float, high: float, counted: int = 0
) -> tuple[float, float]:
    """Widens the bounds on an error rate to Manski's: missing pairs may all be errors or none, and so may repeats.

    The rate already includes `counted` of the missing pairs.
    """
    pairs = group.genuine_count if kind == "genuine" else group.impostor_count
    missing, surplus = findings.coverage.missing[kind, group.label], findings.coverage.surplus[kind, group.label]
    pairs, missing = pairs + counted, missing - counted
    if not missing and not surplus:
        return low, high
    total = max(pairs - surplus + missing, 1)
    return max(low * pairs - surplus, 0) / total, min((high * pairs + missing) / total, 1)


def _has_gaps(findings: VerificationFindings, kind: PairKind, label: str) -> bool:
    return bool(findings.coverage.missing[kind, label] or findings.coverage.surplus[kind, label])


def _rate_range(
    findings: VerificationFindings, group: GroupFindings, metric: str, low: float, high: float
) -> tuple[float, float]:
    """Returns the range of one group's rate, given its range on the pairs that were measured."""
    if metric == "fmr":
        return _with_gaps(findings, group, "impostor", low, high)
    if metric == "fta":
        return low, high
    if metric == "frr":  # It already counts the pairs that have no score.
        rate = group.rates["frr"]
        return _with_gaps(findings, group, "genuine", low, high, rate.trials - group.genuine_count if rate else 0)
    if metric == "eer":
        lows, highs = zip(*(_with_gaps(findings, group, kind, low, high) for kind in PAIR_KINDS), strict=True)
        return min(lows), max(highs)
    if metric == "auc":
        least, most = _with_gaps(findings, group, "genuine", 1 - high, 1 - low)
        least, most = _with_gaps(findings, group, "impostor", least, most)
        return 1 - most, 1 - least
    if metric != "fnmr" and _has_gaps(findings, "impostor", group.label):
        return _UNBOUNDED  # This FNMR is at the group's own threshold, which the impostors set.
    return _with_gaps(findings, group, "genuine", low, high)


def _spread_range(
    findings: VerificationFindings, groups: list[GroupFindings], metric: str, low: float, high: float
) -> tuple[float, float]:
    """Returns the range of a metric of several groups' rates, given its range on the pairs that were measured."""
    shift, rise, fall = 0.0, 1.0, 1.0
    for kind in kinds_of(metric):
        for group in (group for group in groups if kind in group.comparable):
            for end in group.comparable[kind].bounds():
                least, most = _rate_range(findings, group, kind, end, end)
                shift = max(shift, end - least, most - end)
                if most > end:
                    rise = max(rise, most / end if end else math.inf)
                if least < end:
                    fall = max(fall, end / least if least else math.inf)
    if metric in RATIOS:
        return low / (rise * fall), high * rise * fall
    if metric == POOLED_FMR:  # Missing pairs also change the weight of each group.
        gaps = any(_has_gaps(findings, "impostor", group.label) for group in groups)
        return _UNBOUNDED if gaps else (low, high)
    if metric == "eer_std":
        return low - shift, high + shift
    if metric == "fdr":
        return low - 2 * shift, high + 2 * shift
    # Scaling the rates by factors within a ratio r of each other moves a Gini by less than r - 1.
    return low - (rise * fall - 1), high + (rise * fall - 1)


def full_range(
    findings: VerificationFindings, family: FamilyFindings | None, key: MetricKey, low: float, high: float
) -> tuple[float, float]:
    """Returns a metric's interval, widened for the pairs that are missing or repeated."""
    if is_at_threshold(key.metric) and findings.target_fmr is not None and _has_gaps(findings, "impostor", ""):
        return _UNBOUNDED  # The shared threshold was fitted to those impostors.
    groups = groups_of(findings, family, key)
    if key.metric in (*ACROSS_GROUPS, *GROUP_RATIOS):
        return _spread_range(findings, groups, key.metric, low, high)
    return _rate_range(findings, groups[0], key.metric, low, high)


def groups_of(findings: VerificationFindings, family: FamilyFindings | None, key: MetricKey) -> list[GroupFindings]:
    """Returns the groups whose rates make a metric."""
    if family is None:
        return [findings.overall]
    base = key.metric.partition("_to_")[2]
    labels = (key.group, findings.reference if base == "reference" else None)
    takes_all = key.metric in ACROSS_GROUPS or base == "geomean"
    groups = [group for group in family.groups if takes_all or group.label in labels]
    return [*groups, findings.overall] if base == "overall" else groups
