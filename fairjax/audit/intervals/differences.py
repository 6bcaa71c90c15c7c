"""The difference between two models, with the noise of the test set and of their seeds."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from fairjax.outputs.results import Results

_Scale = Callable[[np.ndarray], np.ndarray]
TAIL = 0.025
_LEAST_DEFINED = 0.9
# Between equal groups a spread is all noise. A resample has √2 times that noise, so it shows this fraction of the bias.
_BIAS_SEEN = math.sqrt(2) - 1


@dataclasses.dataclass(frozen=True)
class Difference:
    """A model's mean minus the baseline's.

    Attributes:
        interval: 95%, from both sources of noise below. None where the test set's part is unknown.
        test_error: the standard error from sampling the test set.
        seed_error: the standard error from the seeds. None unless a side has several.
        paired: whether both sides were measured on the same evaluation sets.
        too_few: whether both sides have too few errors to judge.
    """

    value: float
    interval: tuple[float, float] | None
    test_error: float | None
    seed_error: float | None
    paired: bool
    too_few: bool

    @property
    def beyond_noise(self) -> bool:
        return self.interval is not None and not self.too_few and not self.interval[0] <= 0 <= self.interval[1]


@np.errstate(invalid="ignore")
def _test_noise(sides: Sequence[Sequence[Results]], metric: str, scale: _Scale) -> tuple[float, float] | None:
    """Returns the mean and the variance of the difference over resamples of the test sets.

    Runs on one evaluation set share their resamples, so their noise can cancel. Different sets are independent.
    """
    by_set: dict[object, np.ndarray] = {}
    for sign, runs in zip((1, -1), sides, strict=True):
        for run in runs:
            replicates = run.estimate(metric).replicates
            if replicates is None or len(replicates) < 2:
                return None
            # A side's runs on unnamed sets may well share one, so their noise is not averaged away.
            key = run.fingerprint_of(metric) or sign, len(replicates)
            by_set[key] = by_set.get(key, 0) + sign * scale(replicates) / len(runs)
    if any(np.isfinite(total).mean() < _LEAST_DEFINED for total in by_set.values()):
        return None
    totals = [total[np.isfinite(total)] for total in by_set.values()]
    return sum(float(total.mean()) for total in totals), sum(float(total.var(ddof=1)) for total in totals)


def _seed_variances(values: list[np.ndarray], *, same_seeds: bool) -> list[tuple[float, int]]:
    """Returns the independent parts of the variance that the seeds give a difference, with their degrees of freedom."""
    if same_seeds:  # A seed gives both sides their first weights, their batches and perhaps their test set.
        values = [values[0] - values[1]]
    alone = sum(len(side) == 1 for side in values)  # Such a side is taken to vary as much as the other's seeds do.
    return [(float(side.var(ddof=1)) * (1 / len(side) + alone), len(side) - 1) for side in values if len(side) > 1]


def _widened_for_spreads(low: float, high: float, bias: float, test_error: float) -> tuple[float, float]:
    """Widens the interval of a difference between two spreads, such as `eer_std`.

    Noise inflates the fairer model's spread more, which pulls the difference towards zero. Resamples reveal only
    part of that bias, so an end that points away from zero also moves out by two standard errors, an amount found by
    simulation.
    """
    low, high = low - max(bias, 0), high - min(bias, 0)
    return (low - 2 * test_error if low < 0 else low), (high + 2 * test_error if high > 0 else high)


def difference(
    runs: Sequence[Results],
    baseline: Sequence[Results],
    metric: str,
    *,
    same_seeds: bool = False,
    scale: _Scale = np.asarray,
    tail: float = TAIL,
) -> Difference | None:
    """Returns None unless every run has the metric.

    `same_seeds` says that both sides list the same seeds in order. With `np.log` as `scale`, it compares logarithms.
    The interval leaves out `tail` on each side.
    """
    sides = runs, baseline
    if any(metric not in run or run.estimate(metric).value is None for side in sides for run in side):
        return None
    values = [scale(np.array([run.estimate(metric).value for run in side])) for side in sides]
    value = float(values[0].mean() - values[1].mean())
    too_few = all(any(run.estimate(metric).too_few_errors for run in side) for side in sides)
    sets = [{run.fingerprint_of(metric) for run in side} for side in sides]
    paired = sets[0] == sets[1] and all(sets[0])

    parts = _seed_variances(values, same_seeds=same_seeds)
    seed_variance = sum(variance for variance, _ in parts)
    noise = _test_noise(sides, metric, scale)
    seed_error = math.sqrt(seed_variance) if parts else None
    if noise is None or (too_few and noise[1] == 0):
        return Difference(value, None, None, seed_error, paired, too_few)
    total = noise[1] + seed_variance
    divisor = sum(variance**2 / freedom for variance, freedom in parts)  # Of Welch's degrees of freedom.
    quantile = special.stdtrit(total**2 / divisor, 1 - tail) if divisor else special.ndtri(1 - tail)
    reach = float(quantile) * math.sqrt(total)
    low, high = value - reach, value + reach
    if runs[0].estimate(metric).chance is not None:
        low, high = _widened_for_spreads(low, high, (noise[0] - value) / _BIAS_SEEN, math.sqrt(noise[1]))
    return Difference(value, (low, high), math.sqrt(noise[1]), seed_error, paired, too_few)
