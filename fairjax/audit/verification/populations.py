"""The audit itself: populations of scored pairs become metrics, intervals and findings."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fairjax.audit.evidence.coverage import Coverage
from fairjax.audit.evidence.groups import Group, GroupFamily
from fairjax.audit.evidence.slack import CountUnlabelled, Reach, threshold_reach
from fairjax.audit.evidence.worst_case import record_families, record_worst_cases
from fairjax.audit.intervals.pairs import Population, ScoredPairs
from fairjax.audit.intervals.people import PersonCounts
from fairjax.audit.intervals.rates import Rate
from fairjax.audit.intervals.resampling import draw_resamples
from fairjax.audit.verification.adjusted import Adjustable, record_adjusted
from fairjax.audit.verification.choosing import ThresholdChoice, choose_threshold, cost_of
from fairjax.audit.verification.disparities import find_gaps, record_spreads
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings, VerificationFindings
from fairjax.audit.verification.fmr_matrix import MOST_GROUPS, Tally, fmr_matrix
from fairjax.audit.verification.measurement import Measurement, Threshold, fixed
from fairjax.audit.verification.plausibility import check_findings
from fairjax.audit.verification.relative import record_ratios
from fairjax.audit.verification.slack import slack_of_rates
from fairjax.audit.verification.suspects import Suspects
from fairjax.defaults import DEFAULT_FMR, DEFAULT_REPORT_FMRS
from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_range
from fairjax.metrics.verification import ErrorCurve
from fairjax.outputs.results import Estimate, MetricKey, Results

COUNTED = ("fmr", "fnmr", "frr")
_LISTED_IDENTITIES = 10


@dataclasses.dataclass(frozen=True)
class OperatingPoints:
    """The shared threshold, given or fitted to `fmr` or `fmr_each`, and the FMRs at which to report the FNMR."""

    fmr: float | None = None
    threshold: float | None = None
    report_fmrs: Sequence[float] = DEFAULT_REPORT_FMRS
    fmr_each: float | None = None

    def __post_init__(self) -> None:
        if self.fmr_each is not None and (self.fmr is not None or self.threshold is not None):
            raise InputError("--fmr-each chooses the threshold, so it cannot go with --threshold or --fmr.")
        if self.threshold is not None:
            if self.fmr is not None:
                raise InputError("Give either an FMR to fit the threshold to, or the threshold, but not both.")
            check_range("The threshold", self.threshold)
        for fmr in (self.target, *self.report_fmrs):
            check_range("The FMR (a fraction: 0.1% is 0.001)", fmr, above=0, below=1)

    @property
    def target(self) -> float:
        return next(fmr for fmr in (self.fmr_each, self.fmr, DEFAULT_FMR) if fmr is not None)

    @property
    def request(self) -> dict[str, Any]:
        """How the shared threshold is set, by which `compare` tells like operating points."""
        return {"fmr": self.fmr, "fmr_each": self.fmr_each, "threshold": self.threshold}

    @property
    def reported(self) -> dict[str, float]:
        """`report_fmrs`, by the name of the metric."""
        return {f"fnmr_at_fmr_{np.format_float_positional(fmr)}": fmr for fmr in self.report_fmrs}


@dataclasses.dataclass(frozen=True)
class ScoredSet:
    """An evaluation set with one model's scores.

    Attributes:
        overall: every pair.
        select: returns a group's pairs.
        families: the groups.
        units: how many independent units the pairs' `first` and `second` number.
        identities: the names of the first units. None if the units are pairs.
        lost: returns how many of each unit's genuine pairs in a group, or in all, have no score. It adds `frr`.
        cross: returns the false matches at a threshold, and the impostor pairs, between a family's groups.
        suspect: returns the suspects, given the overall curve and the threshold.
        unlabelled: returns the most false non-matches and false matches that unlabelled images could bring to a group.
        adjustable: the pairs' conditions, if the rates are to be adjusted for any.
    """

    overall: Population
    select: Callable[[Group], Population]
    families: list[GroupFamily]
    units: int
    identities: list[str] | None
    lost: Callable[[Group | None], np.ndarray] | None = None
    cross: Callable[[GroupFamily, float], tuple[Tally, Tally]] | None = None
    suspect: Callable[[ErrorCurve, float], Suspects] | None = None
    unlabelled: Callable[[Group, Reach], tuple[float, float]] | None = None
    adjustable: Adjustable | None = None

    def unlabelled_of(self, group: Group) -> CountUnlabelled | None:
        return functools.partial(self.unlabelled, group) if self.unlabelled else None


def _choose(
    scored: ScoredSet, limit: float, coverage: Coverage, resamples: np.ndarray
) -> tuple[ThresholdChoice, Threshold]:
    """Returns the threshold for `fmr_each`, with the noise that it has in the group that sets it."""
    groups = {group.label: group for family in scored.families for group in family.groups}
    populations = ((label, scored.select(group), scored.unlabelled_of(group)) for label, group in groups.items())
    choice = choose_threshold(limit, scored.overall, populations, coverage)
    deciding = scored.select(groups[choice.set_by]) if choice.set_by else scored.overall
    return choice, Measurement(deciding, resamples, [choice.threshold]).fit(choice.threshold)


def _measure(
    label: str,
    population: Population,
    resamples: np.ndarray,
    points: OperatingPoints,
    edges: np.ndarray,
    shared: Threshold | None,
    lost: np.ndarray | None,
) -> tuple[GroupFindings, Threshold]:
    """Measures one population at the shared threshold. If there is none yet, fits it here."""
    curve = population.curve
    complete = bool(curve.genuine_count and curve.impostor_count)
    own = {fmr: curve.threshold_at(fmr) for fmr in points.report_fmrs if complete and fmr * curve.impostor_count >= 1}
    threshold = curve.threshold_at(points.target) if shared is None else shared.value
    measurement = Measurement(population, resamples, [threshold, *own.values()])
    shared = shared or measurement.fit(threshold)

    rates: dict[str, Rate | None] = dict.fromkeys(("eer", "auc", "fmr", "fnmr"))
    comparable = {}
    if complete:
        comparable["eer"], rates["auc"] = measurement.eer_and_auc()
        rates["eer"] = comparable["eer"]
    if curve.impostor_count:
        # Refitting would pin the FMR of the group that sets the threshold, and any two models would then differ in it.
        comparable["fmr"], rates["fmr"] = measurement.fmr(fixed(shared.value) if points.fmr_each else shared)
    if curve.genuine_count:
        comparable["fnmr"], rates["fnmr"] = measurement.fnmr(shared)
    if lost is not None:
        rates["frr"] = measurement.frr(shared, lost)
    for metric, fmr in points.reported.items():
        rate = None
        if fmr in own:
            rate = measurement.fnmr(measurement.fit(own[fmr]))[1]
            # The threshold rests on the false matches, so those can be too few as well.
            rate = dataclasses.replace(rate, errors=min(rate.errors, int(curve.false_matches(own[fmr]))))
        rates[metric] = rate

    matches, misses = curve.false_matches(measurement.grid), curve.false_non_matches(measurement.grid)
    det = np.array([matches / max(curve.impostor_count, 1), misses / max(curve.genuine_count, 1)])
    histograms = np.array([-np.diff(curve.false_matches(edges)), np.diff(curve.false_non_matches(edges))])
    genuine, impostor = population.genuine, population.impostor
    shares = np.bincount(genuine.first, genuine.weights, len(resamples)) / max(genuine.weights.sum(), 1)
    present = shares > 0
    present[impostor.first] = present[impostor.second] = True
    counts = curve.genuine_count, curve.impostor_count, int(present.sum())
    busiest = int(shares.argmax()), float(shares.max())
    return GroupFindings(label, *counts, busiest, rates, comparable, measurement.grid, det, histograms), shared


def _with_outside(group: GroupFindings, everyone: GroupFindings, by_person: np.ndarray) -> GroupFindings:
    """Adds the FNMR outside the group, given [2, people] its errors and pairs, which may come from samples."""
    pairs = everyone.genuine_count - group.genuine_count
    if not (pairs and group.genuine_count and (by_person[1] > 0).any()):
        return group
    errors = everyone.comparable["fnmr"].errors - group.comparable["fnmr"].errors
    trials = np.maximum(by_person[1], 0)
    counts = PersonCounts.of(np.clip(by_person[0], 0, trials), trials).scaled_to(errors, pairs)
    return dataclasses.replace(group, fnmr_outside=Rate.of(counts))


def _record_rates(results: Results, group: GroupFindings) -> None:
    for kind, rate in group.rates.items():
        estimate = rate.estimate(counted=kind in COUNTED) if rate else Estimate(None)
        results.add(MetricKey(kind, group.label), estimate)


def _most_errors(pairs: ScoredPairs, wrong: np.ndarray, names: list[str]) -> list[tuple[str, int, int]]:
    def tally(rows: np.ndarray | slice) -> np.ndarray:
        first, second, weights = pairs.first[rows], pairs.second[rows], pairs.weights[rows]
        sides = (np.bincount(first, weights, len(names)), np.bincount(second, weights * (first != second), len(names)))
        return sides[0][: len(names)] + sides[1][: len(names)]

    errors, totals = tally(wrong), tally(slice(None))
    worst = np.argsort(-errors, kind="stable")[:_LISTED_IDENTITIES]
    return [(names[index], int(errors[index]), int(totals[index])) for index in worst if errors[index]]


def _record_matrix(results: Results, family: FamilyFindings) -> None:
    if family.matrix:
        labels = [group.label for group in family.groups]
        results.sections.setdefault("fmr_matrix", {})[family.name] = {
            label: {
                other: {"value": rate.value, "interval": [*rate.bounds()], "errors": rate.errors, "pairs": rate.trials}
                for other, rate in zip(labels, row, strict=True)
                if rate
            }
            for label, row in zip(labels, family.matrix, strict=True)
        }


def audit_scored_set(
    scored: ScoredSet,
    points: OperatingPoints,
    coverage: Coverage | None = None,
    *,
    distances: bool = False,
    reference: str | None = None,
) -> Results:
    """Measures every group. With `distances`, the scores have been negated and the threshold is still the user's."""
    coverage = coverage or Coverage(scored.families)
    sign, overall, resamples = -1 if distances else 1, scored.overall, draw_resamples(scored.units)
    extremes = [*overall.curve.impostor_quantiles([1e-4, 1 - 1e-6]), *overall.curve.genuine[[0, -1]]]
    edges = np.linspace(min(extremes), max(extremes) + 1e-6 * (np.ptp(extremes) or 1), 61)
    given = None if points.threshold is None else fixed(sign * points.threshold)
    choice = None
    if points.fmr_each:
        choice, given = _choose(scored, points.fmr_each, coverage, resamples)

    def lost(group: Group | None) -> np.ndarray | None:
        return scored.lost(group) if scored.lost else None

    def misses_and_pairs(population: Population) -> np.ndarray:
        return np.array([population.genuine.below_by_person(end, scored.units) for end in (shared.value, np.inf)])

    everyone, shared = _measure("", overall, resamples, points, edges, given, lost(None))

    reach = shared.value, choice.worst_case if choice else shared.value
    if given is None:
        reach = threshold_reach(overall.curve, points.target, coverage.open_pairs("impostor", ""))
    slack_of = functools.partial(
        slack_of_rates, coverage=coverage, threshold=shared.value, reach=reach, own_fmrs=points.reported
    )
    slacks = slack_of(everyone, overall.curve)

    results = Results()
    _record_rates(results, everyone)
    results.add("threshold", Estimate(sign * shared.value))
    families, tolerance = [], overall.eer_tolerance
    by_person = misses_and_pairs(overall)
    costs = {"": cost_of(choice, overall, scored.units)} if choice else {}
    for family in scored.families:
        groups: list[GroupFindings] = []
        declined: list[GroupFindings] = []
        for group in family.groups:
            population = scored.select(group)
            tolerance = max(tolerance, population.eer_tolerance)
            measured, _ = _measure(group.label, population, resamples, points, edges, shared, lost(group))
            outside = by_person - misses_and_pairs(population)
            (declined if group.declined else groups).append(_with_outside(measured, everyone, outside))
            slacks |= slack_of(measured, population.curve, count_unlabelled=scored.unlabelled_of(group))
            if choice:
                costs[group.label] = cost_of(choice, population, scored.units)
            del population  # Two large populations need not be in memory at once.
            _record_rates(results, measured)
        # One 5% risk of a false alarm is shared by every comparison that the audit makes.
        gaps = find_gaps(groups, 0.05 / len(scored.families))
        found = FamilyFindings(family.name, family.attribute, groups, gaps, declined=declined)
        if scored.cross and not family.overlapping and len(family.groups) <= MOST_GROUPS:
            found = dataclasses.replace(found, matrix=fmr_matrix(found, *scored.cross(family, shared.value)))
        families.append(found)
        record_spreads(results, found)
        record_ratios(results, found, everyone, reference, overlapping=family.overlapping)
        _record_matrix(results, found)

    results.sections["counts"] = {"genuine_pairs": everyone.genuine_count, "impostor_pairs": everyone.impostor_count}
    results.sections["omitted"] = coverage.omissions
    if choice:
        results.sections["fmr_each"] = {"limit": choice.limit, "set_by": choice.set_by, "fnmr_cost": costs}
    people = {group.label: group.people for found in families for group in found.audited}
    record_families(results, scored.families, people | {"": everyone.people} if scored.identities else {})
    if scored.adjustable:
        audited = list(zip(scored.families, families, strict=True))
        slacks |= record_adjusted(results, scored.adjustable, audited, shared, resamples, slacks)
    record_worst_cases(results, scored.families, slacks, reference)
    results.add("eer", dataclasses.replace(results.estimate("eer"), tolerance=tolerance))
    names, genuine, impostor = scored.identities or [], overall.genuine, overall.impostor
    results.details = findings = VerificationFindings(
        everyone,
        families,
        coverage,
        target_fmr=points.target if given is None else None,
        identities=len(names) or None,
        distances=distances,
        bin_edges=edges,
        eer_tolerance=tolerance,
        reference=reference,
        most_false_matches=[row[:2] for row in _most_errors(impostor, impostor.scores >= shared.value, names)],
        most_false_non_matches=_most_errors(genuine, genuine.scores < shared.value, names),
        suspects=scored.suspect(overall.curve, shared.value) if scored.suspect else None,
        choice=choice,
    )
    results.doubts += check_findings(findings, overall.curve, sign * shared.value, names)
    errors = impostor.weights[impostor.scores >= shared.value], genuine.weights[genuine.scores < shared.value]
    if names and any((weights > 1).any() for weights in errors):
        results.doubts.append(
            Doubt("There are too many errors to keep, so each identity's count is an estimate.", stops_pass=False)
        )
    return results
