"""Limits on metrics, for a release pipeline.

A limit passes only if the metric's whole interval meets it, whatever the pairs that were left out would have scored,
and if nothing casts doubt on the metric.
"""

import dataclasses
import enum
import math
import re
from collections.abc import Sequence

from fairjax.audit.evidence.coverage import PAIR_KINDS, listing
from fairjax.audit.gate.sample_size import growth_to_settle
from fairjax.audit.gate.worst_case import ACROSS_GROUPS, RATIOS, full_range, groups_of, is_at_threshold, kinds_of
from fairjax.audit.intervals.rates import MIN_IDENTITIES
from fairjax.audit.search.identification import SearchFindings
from fairjax.audit.verification.findings import FamilyFindings, VerificationFindings
from fairjax.audit.verification.populations import KINDS
from fairjax.doubts import Doubt
from fairjax.errors import InputError, describe_choices
from fairjax.outputs.results import Estimate, MetricKey, Results

_HIGHER_IS_BETTER = ("auc", "fdr", "rank1", "accuracy", "tar_at_far_0.001")


class Verdict(enum.IntEnum):
    """The values are exit statuses. 1 and 2 are taken by failures to run."""

    PASSES = 0
    FAILS = 3
    TOO_LITTLE_DATA = 4

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclasses.dataclass(frozen=True)
class Limit:
    """A bound on the metrics whose names match `pattern`, in which `*` stands for any text."""

    pattern: str
    bound: float
    is_ceiling: bool

    @property
    def side(self) -> str:
        return "at most" if self.is_ceiling else "at least"

    def is_met_by(self, value: float | None) -> bool:
        return value is not None and (value <= self.bound if self.is_ceiling else value >= self.bound)


@dataclasses.dataclass(frozen=True)
class Ruling:
    """The verdict of one limit on one metric.

    Attributes:
        reasons: what, besides its interval, keeps it from passing.
        growth: if the limit is inside the interval, about how many times as many people would settle it.
        more_people: how many more that is, in the groups concerned. None if the people are not counted.
    """

    limit: Limit
    key: MetricKey
    estimate: Estimate
    verdict: Verdict
    reasons: list[str]
    growth: float | None = None
    more_people: int | None = None


def _matching_keys(limit: Limit, results: Results) -> list[MetricKey]:
    # Not fnmatch: group names such as "[18, 25)" hold brackets.
    pattern = re.compile(".*".join(map(re.escape, re.split(r"\*+", limit.pattern))), re.DOTALL)
    keys = [results.key(name) for name in results.metrics if pattern.fullmatch(name)]
    if not keys:
        raise InputError(f"No metric matches {limit.pattern!r}. {describe_choices(limit.pattern, results.metrics)}")
    return keys


def _check_can_fail(limit: Limit, key: MetricKey) -> None:
    if key.metric != "threshold" and not limit.is_ceiling and limit.bound <= 0:
        raise InputError(f"{key} is never negative, so it is always at least {limit.bound:g}. Raise the limit.")
    if key.metric in KINDS.values():
        if not limit.is_ceiling and limit.bound <= 1:
            raise InputError(
                f"{key} is the highest rate over the lowest, so it is always at least {limit.bound:g}. Use --at-most."
            )
    elif key.metric not in ("threshold", *RATIOS) and limit.is_ceiling and limit.bound >= 1:
        raise InputError(
            f"{key} is a fraction, so it is always at most {limit.bound:g}. For a percentage, write {limit.bound:g}%."
        )


def _family_of(findings: VerificationFindings, key: MetricKey) -> FamilyFindings | None:
    if key.metric in ACROSS_GROUPS:
        return next(family for family in findings.families if family.attribute == key.attribute)
    return next((family for family in findings.families if key.group in {g.label for g in family.groups}), None)


def _resting_on_few(findings: VerificationFindings, family: FamilyFindings | None, key: MetricKey) -> list[str]:
    """An interval cannot show how people differ if one person has nearly all the pairs."""
    return [
        group.label or "the whole set"
        for group in groups_of(findings, family, key)
        if any(rate.identities < MIN_IDENTITIES for rate in map(group.rates.get, kinds_of(key.metric)) if rate)
    ]


def _gap_reason(findings: VerificationFindings, family: FamilyFindings | None, key: MetricKey) -> str:
    labels = [group.label for group in groups_of(findings, family, key)]
    coverage, parts = findings.coverage, []
    for counts, fault in ((coverage.missing, "left out"), (coverage.surplus, "repeated")):
        for kind in PAIR_KINDS:
            own = [f"{counts[kind, label]:,} in {label}" for label in labels if label and counts[kind, label]]
            if own or counts[kind, ""]:
                parts.append(f"{kind} pairs {fault}: {listing(own) or format(counts[kind, ''], ',')}")
    remedy = "Complete the input"
    if findings.target_fmr is not None and (coverage.missing["impostor", ""] or coverage.surplus["impostor", ""]):
        remedy += ", or give --threshold"
    elif "frr" in findings.overall.rates and key.metric == "fnmr":
        remedy += ", or put the limit on frr, which counts a pair with no score as rejected"
    return f"Pairs that are left out or repeated could break the limit ({'; '.join(parts)}). {remedy}."


def _ends(estimate: Estimate) -> tuple[float, float]:
    low, high = estimate.interval or (None, None)
    return -math.inf if low is None else low, math.inf if high is None else high


def _obstacles(limit: Limit, key: MetricKey, estimate: Estimate, findings: VerificationFindings) -> list[str]:
    """Returns what, besides its interval, keeps a limit on a metric from passing."""
    coverage, family = findings.coverage, _family_of(findings, key)
    reasons = [
        doubt.text
        for doubt in coverage.doubts
        if doubt.stops_pass
        if is_at_threshold(key.metric) or not doubt.at_threshold
        if doubt.families is None or (family is not None and family.name in doubt.families)
    ]
    if estimate.left_out:
        reasons.append(f"{key} leaves out {listing(estimate.left_out)}, for want of pairs.")
    if narrow := _resting_on_few(findings, family, key):
        reasons.append(
            f"In effect, fewer than {MIN_IDENTITIES} people make up the pairs of {listing(narrow)}. "
            "Add people, or use fewer images of those who have the most."
        )
    if coverage.absent_groups and family is not None and (key.metric in ACROSS_GROUPS or "*" in limit.pattern):
        reasons.append(f"The choice of rows removed all of {listing(coverage.absent_groups)}.")
    is_met = all(map(limit.is_met_by, _ends(estimate)))
    if is_met and not all(map(limit.is_met_by, full_range(findings, family, key, *_ends(estimate)))):
        reasons.append(_gap_reason(findings, family, key))
    return reasons


def _people_behind(findings: VerificationFindings, key: MetricKey) -> int:
    groups = groups_of(findings, _family_of(findings, key), key)
    in_groups = sum(group.people for group in groups if group.label)
    return min(in_groups, findings.overall.people) or findings.overall.people


def _rule(limit: Limit, key: MetricKey, estimate: Estimate, findings: VerificationFindings | SearchFindings) -> Ruling:
    if isinstance(findings, SearchFindings):
        reasons = findings.obstacles(key, limit.is_met_by, every_group="*" in limit.pattern)
    else:
        reasons = _obstacles(limit, key, estimate, findings)
    ends_met = [limit.is_met_by(end) for end in _ends(estimate)]
    if not any(ends_met):
        return Ruling(limit, key, estimate, Verdict.FAILS, reasons)
    if all(ends_met):
        return Ruling(limit, key, estimate, Verdict.TOO_LITTLE_DATA if reasons else Verdict.PASSES, reasons)
    growth = people = None
    if estimate.value is not None:
        growth = growth_to_settle(estimate.value, *_ends(estimate), limit.bound, is_ratio=key.metric in RATIOS)
    if growth and isinstance(findings, VerificationFindings) and findings.identities:
        people = math.ceil((growth - 1) * _people_behind(findings, key))
    return Ruling(limit, key, estimate, Verdict.TOO_LITTLE_DATA, reasons, growth, people)


def judge(limits: Sequence[Limit], results: Results) -> list[Ruling]:
    """Returns a ruling on each metric that each limit matches, and records it in the notes of the results."""
    findings, rulings = results.details, []
    assert isinstance(findings, VerificationFindings | SearchFindings)
    for limit in limits:
        for key in _matching_keys(limit, results):
            _check_can_fail(limit, key)
            if key.metric != "threshold" and limit.is_ceiling == (key.metric in _HIGHER_IS_BETTER):
                results.doubts.append(
                    Doubt(
                        f"A worse model meets '{key} {limit.side} {limit.bound:g}' more easily. "
                        "Check the side of the limit.",
                        stops_pass=False,
                    )
                )
            ruling = _rule(limit, key, results.estimate(key), findings)
            note: dict[str, object] = {
                "at_most" if limit.is_ceiling else "at_least": limit.bound,
                "verdict": ruling.verdict.words,
            }
            if ruling.reasons:
                note["reasons"] = ruling.reasons
            if ruling.growth:
                need = {"limit": limit.bound, "growth": ruling.growth, "more_people": ruling.more_people}
                results.sections.setdefault("to_settle", {}).setdefault(str(key), []).append(need)
            results.sections.setdefault("limits", {}).setdefault(str(key), []).append(note)
            rulings.append(ruling)
    return rulings


def overall_verdict(rulings: Sequence[Ruling]) -> Verdict:
    """One proven failure outweighs any lack of data."""
    verdicts = [ruling.verdict for ruling in rulings]
    return Verdict.FAILS if Verdict.FAILS in verdicts else max(verdicts, default=Verdict.PASSES)
