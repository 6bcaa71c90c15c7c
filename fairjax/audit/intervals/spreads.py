"""How far groups' rates differ: intervals that allow for a spread's upward bias, and what chance alone gives."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from fairjax.audit.intervals.rates import Rate

_DRAWS = 1000
_STEPS = np.linspace(0, 1, 11)


@dataclasses.dataclass(frozen=True)
class Spread:
    """A spread, its 95% interval, and the median and 95th percentile that equal groups would give."""

    value: float
    interval: tuple[float, float]
    chance: tuple[float, float]

    def complement(self) -> "Spread":
        """Returns the same for one minus the spread."""
        low, high = self.interval
        return Spread(1 - self.value, (1 - high, 1 - low), (1 - self.chance[0], 1 - self.chance[1]))


def ratio_floors(rates: Sequence[Rate], tail: float) -> np.ndarray:
    """Returns [g, h] lower bounds on rate g over rate h, by Donner and Zou's MOVER from the rates' own intervals."""
    values = np.array([rate.value for rate in rates])
    low, high = np.array([rate.wilson(tail) for rate in rates]).T
    above, below = low * (2 * values - low), high * (2 * values - high)
    product = np.outer(values, values)
    divisor = product + np.sqrt(np.maximum(product**2 - np.outer(above, below), 0))
    floors = above[:, None] / np.maximum(divisor, 1e-300)
    np.fill_diagonal(floors, 1)
    return floors


def proven_ratios(rates: Sequence[Rate], risk: float) -> np.ndarray:
    """Returns `ratio_floors` that all hold at once, except with probability `risk`."""
    return ratio_floors(rates, risk / (len(rates) * (len(rates) - 1)))


class Noise:
    """Simulates the groups' rates as they might come out on another sample of people.

    On the scale arcsin √rate, the noise of independent trials does not depend on the rate. The further noise from
    differences between people is scaled with the rate. The simulation can therefore be centred on the measured
    rates, on equal rates, or anywhere between.
    """

    def __init__(self, *views: Sequence[Rate]) -> None:
        """Each view holds one kind of rate, such as the FMR, for every group."""
        rates = [rate for view in views for rate in view]
        self._views, self._splits = views, np.cumsum([len(view) for view in views])[:-1]
        self._angles = np.arcsin(np.sqrt([rate.value for rate in rates]))
        pooled = [np.average([rate.value for rate in view], weights=[rate.trials for rate in view]) for view in views]
        self._equal = np.repeat(np.arcsin(np.sqrt(np.minimum(pooled, 1))), [len(view) for view in views])

        # Groups that share images rise and fall together, as their resamples show.
        moves = np.nan_to_num(np.array([rate.replicates - rate.value for rate in rates]))
        lengths = np.linalg.norm(moves, axis=1)
        directions = moves / np.maximum(lengths, 1e-12)[:, None]
        correlation = directions @ directions.T
        np.fill_diagonal(correlation, 1 + 1e-9)
        normal = (np.linalg.cholesky(correlation) @ np.random.default_rng(0).standard_normal((len(rates), _DRAWS))).T
        self._normal = normal * [rate.quantile() / special.ndtri(0.975) for rate in rates]
        self._variance = np.array([0.25 / rate.effective_sample_size for rate in rates])
        self._from_people = np.maximum(self._variance - [0.25 / rate.trials for rate in rates], 0)

    def _noise(self, angles: np.ndarray) -> np.ndarray:
        level = np.divide(angles, self._angles, out=np.ones_like(angles), where=self._angles > 0) ** 2
        # A few errors say little about how people differ, so that part is not scaled far up.
        return self._normal * np.sqrt(self._variance + self._from_people * (np.minimum(level, 2) - 1))

    def _measure(self, measure: Callable[..., np.ndarray], angles: np.ndarray) -> np.ndarray:
        rates = np.sin(np.clip(angles, 0, np.pi / 2), dtype=np.float32) ** 2
        return measure(*np.split(rates, self._splits, axis=-1))

    def _simulate(self, measure: Callable[..., np.ndarray], angles: np.ndarray, shares: list[float]) -> np.ndarray:
        values = np.sort(self._measure(measure, angles + self._noise(angles)))  # An undefined spread sorts last.
        return values[..., (np.array(shares) * _DRAWS).astype(int)]

    def observe(self, measure: Callable[..., np.ndarray]) -> tuple[float, tuple[float, float]]:
        """Returns a measure's value, and the median and 95th percentile that equal groups would give."""
        typical, high = self._simulate(measure, self._equal, [0.5, 0.95])
        value = measure(*([rate.value for rate in view] for view in self._views))
        return float(value), (float(typical), float(high))

    def spread(self, measure: Callable[..., np.ndarray]) -> Spread:
        """Returns a spread that is 0 for equal groups. `measure` takes one array of rates for each view.

        Noise only inflates a spread, so simulating around the measured rates gives a safe upper end but a lower end
        that is too high. For the lower end, the rates are moved towards their mean for as long as noise could
        still produce the measured spread.
        """
        value, chance = self.observe(measure)
        path = self._equal + _STEPS[:, None] * (self._angles - self._equal)
        reach = np.maximum.accumulate(np.nan_to_num(self._simulate(measure, path[:, None], [0.975])[:, 0], nan=1))
        low = np.interp(value, reach, np.append(0, self._measure(measure, path[1:])))
        return Spread(value, (min(float(low), value), max(float(reach[-1]), value)), chance)

    def ratio(self, measure: Callable[..., np.ndarray]) -> Spread:
        """Returns the largest rate over the smallest, which `measure` computes.

        The lower end holds for all pairs of groups at once. The upper end needs no such allowance: the truly
        highest and lowest groups are one pair, whichever they are.
        """
        value, chance = self.observe(measure)
        (rates,) = self._views
        smallest = ratio_floors(rates, 0.025).min()
        return Spread(value, (proven_ratios(rates, 0.025).max(), 1 / smallest if smallest > 0 else np.inf), chance)
