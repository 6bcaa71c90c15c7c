"""How far the groups of one family differ: the spreads of their rates, and the gaps that are beyond noise."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fairjax.audit.intervals.gaps import Gap, gaps_between
from fairjax.audit.intervals.rates import MIN_IDENTITIES
from fairjax.audit.intervals.spreads import Noise
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings
from fairjax.doubts import Doubt
from fairjax.errors import format_names
from fairjax.metrics import fairness
from fairjax.outputs.metrics import METRICS, Better, Metric
from fairjax.outputs.results import Chance, Estimate, MetricKey, Results, defined

# The kinds of rate that the groups of a verification audit are compared on.
KINDS = ("eer", "fmr", "fnmr")
# By kind of rate, the name of the highest over the lowest.
RATIOS = {row.rates[0]: name for name, row in METRICS.items() if row.measure is fairness.max_min_ratio}


def _people(group: GroupFindings, kind: str) -> int:
    rates = [group.comparable[side] for side in (("fmr", "fnmr") if kind == "eer" else (kind,))]
    return min(rate.counts.people for rate in rates if rate.counts)


def compared_groups(groups: list[GroupFindings], kind: str) -> list[GroupFindings]:
    """Returns the groups that have a kind of rate.

    The noise of a group of a few people would swamp the others, so it is left out if two others remain.
    """
    measured = [group for group in groups if kind in group.comparable]
    large = [group for group in measured if _people(group, kind) >= MIN_IDENTITIES]
    return large if len(large) > 1 else measured


def find_gaps(groups: list[GroupFindings], risk: float, kinds: Sequence[str] = KINDS) -> list[Gap]:
    """Returns a gap for each of the `kinds` of rate that two groups have. They share the `risk` of a false alarm."""
    rates = {kind: {group.label: group.comparable[kind] for group in compared_groups(groups, kind)} for kind in kinds}
    return gaps_between(rates, risk)


def spread_of(metric: Metric, groups: list[GroupFindings]) -> Estimate:
    measure = metric.measure
    assert measure is not None
    compared = {kind: compared_groups(groups, kind) for kind in metric.rates}
    left_out = [group.label for group in groups if any(group not in own for own in compared.values())] or None
    views = [[group.comparable[kind] for group in own] for kind, own in compared.items()]
    if min(map(len, views)) < 2:
        return Estimate(None, left_out=left_out)
    too_few = any(rate.too_few for view in views for rate in view)

    noise = Noise(*views)
    if measure is fairness.max_min_ratio:
        spread = noise.ratio(measure)
    elif metric.better is Better.HIGHER:  # It is 1 for equal groups, so its distance from 1 is simulated.
        spread = noise.spread(lambda *rates: 1 - measure(*rates)).complement()
    else:
        spread = noise.spread(measure)
    if np.isnan(spread.value):
        return Estimate(None, too_few_errors=too_few, left_out=left_out)

    least = None
    if measure is fairness.max_min_ratio and np.isinf(spread.value):
        least = max(max(rate.value for rate in views[0]) / min(rate.value_or_bound for rate in views[0]), 1.0)
    resampled = [[rate.replicates for group in own if (rate := group.rates[kind])] for kind, own in compared.items()]
    return Estimate(
        defined(spread.value),
        interval=(defined(spread.interval[0]), defined(spread.interval[1])),
        replicates=measure(*map(np.transpose, resampled)),
        too_few_errors=too_few,
        chance=Chance(median=defined(spread.chance[0]), limit=defined(spread.chance[1])),
        left_out=left_out,
        lower_bound=least,
    )


def record_spreads(results: Results, family: FamilyFindings, kinds: Sequence[str] = KINDS) -> None:
    """Adds every metric of the table that has a `measure` of these kinds of rate. The first lists the groups."""
    rows = {name: row for name, row in METRICS.items() if row.measure and set(row.rates) <= set(kinds)}
    spreads = {name: spread_of(row, family.groups) for name, row in rows.items()}
    first = next(iter(spreads))
    spreads[first] = dataclasses.replace(spreads[first], groups=[group.label for group in family.groups])
    for kind in kinds:
        ratio = RATIOS[kind]
        proven = any(gap.beyond_noise for gap in family.gaps if gap.kind == kind)
        spreads[ratio] = dataclasses.replace(spreads[ratio], beyond_noise=proven)
    for name, estimate in spreads.items():
        results.add(MetricKey(name, attribute=family.attribute), estimate)
    left_out = dict.fromkeys(label for estimate in spreads.values() for label in estimate.left_out or ())
    if left_out:
        where = " in their genuine or impostor pairs" if "fmr" in kinds else ""
        text = (
            f"Left out of some spreads, with fewer than {MIN_IDENTITIES} people{where}: "
            f"{format_names(left_out)}. No limit on those spreads passes. Add people, or merge these groups."
        )
        # The gate stops at each estimate's own `left_out`, which is narrower than the family.
        results.doubts.append(Doubt(text, stops_pass=False, families=(family.name,)))
