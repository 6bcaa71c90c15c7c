"""Each group's FMR and FNMR over the overall rate, the groups' geometric mean and a reference group's rate."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from fairjax.audit.evidence.groups import GroupFamily
from fairjax.audit.intervals.people import PersonCounts
from fairjax.audit.intervals.rates import Rate
from fairjax.audit.intervals.spreads import Noise, ratio_floors
from fairjax.audit.verification.disparities import compared_groups
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings
from fairjax.errors import InputError, describe_choices
from fairjax.outputs.results import Chance, Estimate, MetricKey, Results, defined

_TAIL = 0.025
# A few people who resemble many others set an FMR, and a sample that lacks them understates its variance too.
# This allowance was chosen by simulation.
_VARIANCE_FACTORS = {"fmr": 1.4, "fnmr": 1.0, "rejection_rate": 1.0}


@dataclasses.dataclass(frozen=True)
class _Base:
    """What the groups' rates are divided by.

    Attributes:
        value, replicates: the divisor.
        least: the same, with each rate of zero raised to its upper bound.
        too_few: whether it rests on too few errors or people.
        bounds: takes a tail probability, and returns [2, groups] the lower and upper bounds on the ratios.
        mean: computes the divisor from the compared groups' rates along the last axis. None for a reference.
    """

    value: float
    replicates: np.ndarray
    least: float
    too_few: bool
    bounds: Callable[[float], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray] | None = None


def find_reference(name: str | None, families: list[GroupFamily]) -> str | None:
    """Returns the label of the group that `name` means. It may differ in case, or leave off the attribute."""
    labels = [group.label for family in families for group in family.groups]
    if name is None or name in labels:
        return name
    fits = [label for label in labels if name.casefold() in (label.casefold(), label.partition("=")[2].casefold())]
    if len(fits) != 1:
        raise InputError(f"The reference {name!r} is not one group. {describe_choices(name, fits or labels)}")
    return fits[0]


def _pooled(rates: Sequence[Rate]) -> Rate:
    counts = PersonCounts.joined([rate.counts for rate in rates if rate.counts])
    replicates = np.array([rate.replicates for rate in rates])
    weights = np.isfinite(replicates) * [[rate.trials] for rate in rates]  # A resample may keep no pair of a group.
    return Rate.of(counts, np.nansum(weights * replicates, axis=0) / weights.sum(axis=0))


def _over_whole(rates: list[Rate], outside: list[Rate | None], whole: Rate, compared: np.ndarray) -> _Base:
    """The whole is a weighted mean of a group's rate and that outside it, so their ratio gives the one wanted."""
    trials = np.array([rate.trials for rate in rates], float)
    share = trials / whole.trials
    # Equal groups keep their measured standing against a whole that includes pairs of none of them.
    standing = whole.value / np.average([rate.value for rate in rates], weights=trials * compared)

    def bounds(tail: float) -> np.ndarray:
        floors = np.array([ratio_floors([own, rest or own], tail) for own, rest in zip(rates, outside, strict=True)])
        inverses = np.array([1 / floors[:, 0, 1], floors[:, 1, 0]])
        return np.where(share < 1, 1 / (share + (1 - share) * inverses), 1)

    def mean(values: np.ndarray) -> np.ndarray:
        return standing * np.average(values, axis=-1, weights=trials[compared])

    return _Base(whole.value, whole.replicates, whole.value_or_bound, whole.too_few, bounds, mean)


def _geomean(values: np.ndarray | list) -> np.ndarray:
    return np.exp(np.log(values).mean(axis=-1))


def _over_geomean(rates: list[Rate], compared: np.ndarray) -> _Base:
    """The logarithm of such a ratio is a weighted sum of the rates' logarithms, whose errors add in squares."""
    values = np.array([rate.value for rate in rates])
    weights = np.eye(len(rates)) - compared / compared.sum()

    def bounds(tail: float) -> np.ndarray:
        low, high = np.array([rate.wilson(tail) for rate in rates]).T
        # A rate of zero has no logarithm, so it is taken at its upper end, from which it can only fall.
        centres = np.log(np.where(values > 0, values, high))
        down, up = centres - np.log(low), np.log(high) - centres
        fall = np.linalg.norm(np.where(weights, weights * np.where(weights > 0, down, up), 0), axis=1)
        rise = np.linalg.norm(np.where(weights, weights * np.where(weights > 0, up, down), 0), axis=1)
        return np.exp(weights @ centres + np.array([-fall, rise]))

    terms = [rate for rate, is_term in zip(rates, compared, strict=True) if is_term]
    replicates = _geomean(np.transpose([rate.replicates for rate in terms]))
    least = float(_geomean([rate.value_or_bound for rate in terms]))
    too_few = any(rate.too_few for rate in terms)
    return _Base(float(_geomean(values[compared])), replicates, least, too_few, bounds, _geomean)


def _over_reference(rates: list[Rate], index: int) -> _Base:
    def bounds(tail: float) -> np.ndarray:
        floors = ratio_floors(rates, tail)
        return np.array([floors[:, index], 1 / floors[index]])

    reference = rates[index]
    return _Base(reference.value, reference.replicates, reference.value_or_bound, reference.too_few, bounds)


def _ratio(value: float, replicates: np.ndarray, too_few: bool, base: _Base, low: float, high: float) -> Estimate:
    ratio = np.divide(value, base.value)
    return Estimate(
        defined(ratio),
        interval=(defined(low), defined(high)),
        replicates=replicates / base.replicates,
        too_few_errors=too_few or base.too_few,
        lower_bound=value / base.least if np.isinf(ratio) else None,
    )


def _highest_ratio(rates: list[Rate], compared: np.ndarray, base: _Base, *, at_least: float) -> Estimate:
    """The lower end holds for all groups at once. The upper end needs only hold for the one that is truly highest."""
    mean = base.mean
    assert mean is not None
    low = np.fmax(base.bounds(_TAIL / compared.sum())[0, compared].max(), at_least)
    high = base.bounds(_TAIL)[1, compared].max()
    rates = [rate for rate, is_compared in zip(rates, compared, strict=True) if is_compared]
    value = max(rate.value for rate in rates)
    replicates = np.fmax.reduce([rate.replicates for rate in rates])
    estimate = _ratio(value, replicates, any(rate.too_few for rate in rates), base, low, high)
    if not value:
        return estimate
    median, limit = Noise(rates).observe(lambda values: np.max(values, axis=-1) / mean(np.asarray(values)))[1]
    return dataclasses.replace(estimate, chance=Chance(median=defined(median), limit=defined(limit)))


def _rate(group: GroupFindings, kind: str) -> Rate:
    """Returns the rate for comparing groups, with replicates that refit the threshold, as `compare` needs."""
    reported = group.rates[kind]
    assert reported is not None
    return dataclasses.replace(group.comparable[kind], replicates=reported.replicates)


def _bases(
    groups: list[GroupFindings], compared: np.ndarray, everyone: GroupFindings, kind: str, reference: str | None
) -> dict[str, _Base]:
    def widened(rate: Rate) -> Rate:
        return dataclasses.replace(rate, effective_sample_size=rate.effective_sample_size / _VARIANCE_FACTORS[kind])

    labels, rates = [group.label for group in groups], [widened(_rate(group, kind)) for group in groups]
    if kind == "fmr":  # Pairs across groups rarely match, so even equal groups would exceed the FMR of all pairs.
        others = [[other for other in rates if other is not rate] for rate in rates]
        overall = _over_whole(rates, [widened(_pooled(rest)) for rest in others], _pooled(rates), compared)
    else:
        overall = _over_whole(rates, [group.fnmr_outside for group in groups], _rate(everyone, kind), compared)
    bases = {"overall": overall, "geomean": _over_geomean(rates, compared)}
    if reference in labels:
        bases["reference"] = _over_reference(rates, labels.index(reference))
    return bases


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def record_relative(
    results: Results, family: FamilyFindings, everyone: GroupFindings, kind: str, reference: str | None
) -> None:
    """Adds the ratios of one kind of rate."""
    groups = [group for group in family.groups if kind in group.comparable]
    large = compared_groups(family.groups, kind)
    compared = np.array([group in large for group in groups])
    left_out = [group.label for group in family.groups if group not in large] or None
    bases = _bases(groups, compared, everyone, kind, reference) if len(groups) > 1 else {}
    rates = [_rate(group, kind) for group in groups]
    has_reference = reference in [group.label for group in family.groups]

    for name in ("overall", "geomean", "reference") if has_reference else ("overall", "geomean"):
        ratios, base = dict.fromkeys(family.groups, Estimate(None)), bases.get(name)
        if base:
            for group, rate, (low, high) in zip(groups, rates, base.bounds(_TAIL).T, strict=True):
                ratios[group] = _ratio(rate.value, rate.replicates, rate.too_few, base, low, high)
        for group, ratio in ratios.items():
            ratio = dataclasses.replace(ratio, left_out=left_out if name == "geomean" else None)
            results.add(MetricKey(f"{kind}_to_{name}", group.label), ratio)
        if name != "reference":
            # The highest rate is never below a mean of itself and the others.
            at_least = 1.0 if name == "geomean" or (kind == "fmr" and compared.all()) else 0.0
            highest = _highest_ratio(rates, compared, base, at_least=at_least) if base else Estimate(None)
            key = MetricKey(f"{kind}_max_to_{name}", attribute=family.attribute)
            results.add(key, dataclasses.replace(highest, left_out=left_out))


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def record_ratios(
    results: Results, family: FamilyFindings, everyone: GroupFindings, reference: str | None, *, overlapping: bool
) -> None:
    for kind in ("fmr", "fnmr"):
        record_relative(results, family, everyone, kind, reference)
    if not overlapping:
        rates = [_rate(group, "fmr") for group in family.groups if "fmr" in group.comparable]
        pooled = _pooled(rates).bounded().estimate(counted=True) if rates else Estimate(None)
        results.add(MetricKey("fmr_within_groups", attribute=family.attribute), pooled)
