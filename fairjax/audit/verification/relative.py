"""Each group's FMR and FNMR over the overall rate, the groups' geometric mean and a reference group's rate."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from fairjax.audit.evidence.groups import GroupFamily
from fairjax.audit.intervals.rates import FMR_VARIANCE_FACTOR, Rate, effective_size
from fairjax.audit.intervals.resampling import variance_of
from fairjax.audit.intervals.spreads import Noise, ratio_floors
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings
from fairjax.errors import InputError, describe_choices
from fairjax.outputs.results import Chance, Estimate, MetricKey, Results, defined

BASES = ("overall", "geomean", "reference")
# By metric, the kind of rate. The first have a value for each group, and the second one for each family.
GROUP_RATIOS = {f"{kind}_to_{base}": kind for kind in ("fmr", "fnmr") for base in BASES}
HIGHEST_RATIOS = {f"{kind}_max_to_{base}": kind for kind in ("fmr", "fnmr") for base in BASES[:2]}
POOLED_FMR = "fmr_within_groups"
_TAIL = 0.025

# Takes the groups' rates and then the overall one along the last axis, and returns the divisor of each ratio.
_Divisor = Callable[[np.ndarray], np.ndarray]
# Takes a tail probability, and returns [2, groups] the lower and upper bounds on the ratios.
_Bounds = Callable[[float], np.ndarray]


def find_reference(name: str | None, families: list[GroupFamily]) -> str | None:
    """Returns the label of the group that `name` means. It may differ in case, or leave off the attribute."""
    labels = [group.label for family in families for group in family.groups]
    if name is None or name in labels:
        return name
    fits = [label for label in labels if name.casefold() in (label.casefold(), label.partition("=")[2].casefold())]
    if len(fits) != 1:
        raise InputError(f"The reference {name!r} is not one group. {describe_choices(name, fits or labels)}")
    return fits[0]


def _bounds_against_reference(rates: Sequence[Rate], reference: int) -> _Bounds:
    def bounds(tail: float) -> np.ndarray:
        floors = ratio_floors(rates, tail)
        return np.array([floors[:, reference], 1 / floors[reference]])

    return bounds


def _outside(group: GroupFindings, everyone: GroupFindings, kind: str) -> Rate:
    """Returns the rate of the pairs that are not the group's. For the FMR, its noise is read from the resamples."""
    if kind == "fnmr" and group.fnmr_outside:
        return group.fnmr_outside
    own, overall = group.comparable[kind], everyone.comparable[kind]
    errors, trials = overall.errors - own.errors, overall.trials - own.trials
    if not trials:
        return overall
    replicates = (overall.trials * overall.replicates - own.trials * own.replicates) / trials
    fallback = overall.effective_sample_size * trials / overall.trials
    size = effective_size(errors / trials, variance_of(replicates), at_most=trials, fallback=fallback)
    return dataclasses.replace(overall, value=errors / trials, effective_sample_size=size, errors=errors, trials=trials)


def _bounds_against_overall(groups: list[GroupFindings], everyone: GroupFindings, kind: str) -> _Bounds:
    """The overall rate is a weighted mean of a group's and that outside it, so their ratio gives the one wanted."""
    sides = [(group.comparable[kind], _outside(group, everyone, kind)) for group in groups]
    share = np.array([own.trials for own, _ in sides]) / everyone.comparable[kind].trials

    def bounds(tail: float) -> np.ndarray:
        floors = np.array([ratio_floors(rates, tail) for rates in sides])
        inverses = np.array([1 / floors[:, 0, 1], floors[:, 1, 0]])
        return np.where(share < 1, 1 / (share + (1 - share) * inverses), 1)

    return bounds


def _bounds_against_geomean(rates: Sequence[Rate]) -> _Bounds:
    """The logarithm of such a ratio is a weighted sum of the rates' logarithms, whose errors add in squares."""
    values, count = np.array([rate.value for rate in rates]), len(rates)
    own = np.eye(count, dtype=bool)
    weights = np.where(own, 1 - 1 / count, 1 / count)

    def bounds(tail: float) -> np.ndarray:
        low, high = np.array([rate.bounds(tail) for rate in rates]).T
        # A rate of zero has no logarithm, so it is taken at its upper end, from which it can only fall.
        centres = np.log(np.where(values > 0, values, high))
        down, up = centres - np.log(low), np.log(high) - centres
        fall, rise = (np.linalg.norm(weights * np.where(own, *ends), axis=1) for ends in ((down, up), (up, down)))
        return np.exp(centres - centres.mean() + np.array([-fall, rise]))

    return bounds


def _geomean(values: np.ndarray) -> np.ndarray:
    return np.exp(np.log(values[..., :-1]).mean(axis=-1, keepdims=True))


def _ratios(groups: list[GroupFindings], kind: str, divisor: _Divisor, bounds: _Bounds) -> list[Estimate]:
    """Returns the ratio of each group, and then the highest. The last of `groups` is everyone."""
    rates = [group.comparable[kind] for group in groups]
    values = np.array([rate.value for rate in rates])
    resampled = np.array([rate.replicates for group in groups if (rate := group.rates[kind])]).T
    ratios, replicates = (table[..., :-1] / divisor(table) for table in (values, resampled))
    least = values[:-1] / divisor(np.array([rate.value or rate.bounds(0.05)[1] for rate in rates]))
    # A rate is in the divisor if raising it would change the divisor.
    in_divisor = divisor(1 + np.eye(len(rates)))[:, 0] > 1
    few = np.array([rate.too_few for rate in rates])
    few, (low, high) = few[:-1] | few[in_divisor].any(), bounds(_TAIL)

    def estimate(value: float, low: float, high: float, replicates: np.ndarray, few: bool, least: float) -> Estimate:
        floor = float(least) if np.isinf(value) else None
        interval = defined(low), defined(high)
        return Estimate(defined(value), interval, replicates, too_few_errors=bool(few), lower_bound=floor)

    # The lower end holds for all groups at once. The upper end needs only hold for the one that is truly highest.
    ends = bounds(_TAIL / len(ratios))[0].max(), high.max()
    highest = estimate(np.fmax.reduce(ratios), *ends, np.fmax.reduce(replicates, axis=1), few.any(), least.max())
    return [*map(estimate, ratios, low, high, replicates.T, few, least), highest]


def _chance_of_highest(rates: list[Rate], overall: Rate, base: str) -> Chance:
    """Equal groups keep their measured standing against the overall rate, which includes pairs across groups."""
    trials = np.array([rate.trials for rate in rates], float)
    standing = overall.value / np.average([rate.value for rate in rates], weights=trials)

    def measure(values: np.ndarray) -> np.ndarray:
        if base == "overall":
            return np.max(values, axis=-1) / (standing * np.average(values, axis=-1, weights=trials))
        return np.max(values, axis=-1) / np.exp(np.log(values).mean(axis=-1))

    median, limit = Noise(rates).observe(measure)[1]
    return Chance(median=defined(median), limit=defined(limit))


def _record_kind(
    results: Results, family: FamilyFindings, everyone: GroupFindings, kind: str, reference: str | None
) -> None:
    groups = [group for group in family.groups if kind in group.comparable]
    labels, rates = [group.label for group in groups], [group.comparable[kind] for group in (*groups, everyone)]
    left_out = [group.label for group in family.groups if group.label not in labels] or None
    ways: dict[str, tuple[_Divisor, _Bounds]] = {}
    if len(groups) > 1:
        factor = FMR_VARIANCE_FACTOR if kind == "fmr" else 1
        widened = [
            dataclasses.replace(rate, effective_sample_size=rate.effective_sample_size / factor) for rate in rates[:-1]
        ]
        ways["overall"] = (lambda values: values[..., -1:]), _bounds_against_overall(groups, everyone, kind)
        ways["geomean"] = _geomean, _bounds_against_geomean(widened)
        if reference in labels:
            at = labels.index(reference)
            ways["reference"] = (lambda values: values[..., at, None]), _bounds_against_reference(widened, at)

    for base in BASES if reference in [group.label for group in family.groups] else BASES[:2]:
        by_label, highest = {}, Estimate(None)
        if base in ways:
            *each, highest = _ratios([*groups, everyone], kind, *ways[base])
            by_label = dict(zip(labels, each, strict=True))
        for group in family.groups:
            estimate = by_label.get(group.label, Estimate(None))
            estimate = dataclasses.replace(estimate, left_out=left_out if base == "geomean" else None)
            results.add(MetricKey(f"{kind}_to_{base}", group.label), estimate)
        if base != "reference":
            chance = _chance_of_highest(rates[:-1], rates[-1], base) if base in ways and rates[-1].value else None
            highest = dataclasses.replace(highest, chance=chance, left_out=left_out)
            if base == "geomean" and highest.interval:  # The highest rate is never below the mean.
                low, high = highest.interval
                highest = dataclasses.replace(highest, interval=(max(low or 1.0, 1.0), high))
            results.add(MetricKey(f"{kind}_max_to_{base}", attribute=family.attribute), highest)


def _pooled_fmr(groups: list[GroupFindings]) -> Estimate:
    """Returns the FMR of the pairs within groups that share no image."""
    held = [group.comparable["fmr"] for group in groups if "fmr" in group.comparable]
    moved = [rate for group in groups if (rate := group.rates["fmr"])]
    if not held:
        return Estimate(None)
    errors, trials = sum(rate.errors for rate in held), sum(rate.trials for rate in held)
    value, weights = errors / trials, np.array([rate.trials / trials for rate in held])
    at_rest, replicates = (weights @ np.array([rate.replicates for rate in rates]) for rates in (held, moved))
    parts = weights**2 * [rate.value * (1 - rate.value) / rate.effective_sample_size for rate in held]
    variance = parts.sum() + max(variance_of(replicates) - variance_of(at_rest), 0)
    variance = max(
        variance, weights**2 @ [rate.value * (1 - rate.value) / rate.effective_sample_size for rate in moved]
    )
    freedoms = np.array([rate.degrees_of_freedom for rate in held])
    freedom = parts.sum() ** 2 / np.sum(parts**2 / freedoms) if parts.any() else freedoms.min()  # Satterthwaite's.
    size = effective_size(
        value, variance, at_most=trials, fallback=1 / (weights**2 @ [1 / rate.effective_sample_size for rate in held])
    )
    identities = 1 / (weights**2 @ [1 / rate.identities for rate in held])
    return Rate(value, size, freedom, errors, trials, float(identities), replicates).estimate(counted=True)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def record_ratios(
    results: Results, family: FamilyFindings, everyone: GroupFindings, reference: str | None, *, overlapping: bool
) -> None:
    for kind in ("fmr", "fnmr"):
        _record_kind(results, family, everyone, kind, reference)
    if not overlapping:
        results.add(MetricKey(POOLED_FMR, attribute=family.attribute), _pooled_fmr(family.groups))
