"""The slack of each rate of one population of pairs."""

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from fairjax.audit.evidence.coverage import PAIR_KINDS, Coverage
from fairjax.audit.evidence.groups import Group
from fairjax.audit.evidence.slack import (
    CountUnlabelled,
    Reach,
    Slack,
    false_match_slack,
    false_non_match_slack,
    threshold_reach,
    unless_few_people,
)
from fairjax.audit.intervals.pairs import Population, ScoredPairs
from fairjax.audit.verification.findings import GroupFindings
from fairjax.metrics.verification import ErrorCurve
from fairjax.outputs.results import MetricKey


def unlabelled_errors_by_person(
    everyone: Population, people: np.ndarray, group: Group, reach: Reach
) -> tuple[float, float]:
    """Returns the most false non-matches and false matches that unlabelled images could bring to a group.

    It counts every error of the people who have such an image, with anyone who could be in the group.
    """
    # The last entry takes the images that show nobody.
    unlabelled, possible = np.zeros((2, people.max() + 2), bool)
    unlabelled[people[group.codes < 0]] = True
    possible[people[group.candidates]] = True

    def count(pairs: ScoredPairs, start: int, end: int) -> float:
        if (pairs.weights[max(start - 1, 0) : end + 1] > 1).any():  # A sample of the errors bounds nothing.
            return math.inf
        first, second = pairs.first[start:end], pairs.second[start:end]
        return int(np.sum(possible[first] & possible[second] & (unlabelled[first] | unlabelled[second])))

    genuine, impostor = everyone.genuine, everyone.impostor
    misses = count(genuine, 0, int(np.searchsorted(genuine.scores, reach[1])))
    return misses, count(impostor, int(np.searchsorted(impostor.scores, reach[0])), len(impostor))


def slack_of_rates(
    group: GroupFindings,
    curve: ErrorCurve,
    coverage: Coverage,
    threshold: float,
    reach: Reach,
    own_fmrs: Mapping[str, float],
    count_unlabelled: CountUnlabelled | None = None,
) -> dict[MetricKey, list[Slack]]:
    """Returns the slack of each rate that the group has.

    Args:
        group, curve: one population.
        coverage: that of the whole set.
        threshold, reach: the shared threshold, and where it could be.
        own_fmrs: by metric, the FMR that sets the group's own threshold.
        count_unlabelled: returns the most errors of each kind that unlabelled images could bring to the group.
    """
    genuine, impostor = (coverage.open_pairs(kind, group.label) for kind in PAIR_KINDS)
    unlabelled = math.inf, math.inf
    if count_unlabelled and (genuine.unlabelled or impostor.unlabelled):
        unlabelled = count_unlabelled(reach)
    mates = dataclasses.replace(genuine, unlabelled_errors=unlabelled[0])
    strangers = dataclasses.replace(impostor, unlabelled_errors=unlabelled[1])
    misses = false_non_match_slack(curve, mates, threshold, reach)
    slacks = {"fmr": [false_match_slack(curve, strangers, threshold, reach)], "fnmr": [misses]}
    slacks["eer"] = slacks["auc"] = [genuine.slack(curve.genuine_count), impostor.slack(curve.impostor_count)]
    if frr := group.rates.get("frr"):
        lost = frr.trials - curve.genuine_count  # It already counts these as errors.
        errors = [count + lost for count in (misses.errors, misses.fewest, misses.most)]
        slacks["frr"] = [dataclasses.replace(mates, missing=max(mates.missing - lost, 0)).slack(frr.trials, errors)]
    for metric, fmr in own_fmrs.items():
        if group.rates[metric]:
            own = curve.threshold_at(fmr), threshold_reach(curve, fmr, impostor)
            slacks[metric] = [false_non_match_slack(curve, genuine, *own)]
    return {
        MetricKey(metric, group.label): unless_few_people(slacks[metric], rate, group.label)
        for metric, rate in group.rates.items()
        if rate
    }
