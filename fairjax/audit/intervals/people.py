"""Errors counted person by person: the clustered variance of their rate, and an upper bound on it."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from scipy import optimize, special

# The sample may lack the rare person who makes many errors, so the bound adds half of one. They fail one trial and
# this share of the others. The share was chosen by simulation.
_UNSEEN_WEIGHT = 0.5
_UNSEEN_SHARE = 1 / 3
_ALMOST_ONE = 1 - 1e-12
_LOG_ALMOST_ONE = math.log(_ALMOST_ONE)
_ANGLES = np.radians([0, 30, 60, 90])


def effective_count(amounts: np.ndarray, repeats: np.ndarray | int = 1) -> float:
    """Kish's count: the number of equal amounts that would be as concentrated as these."""
    return float(np.sum(repeats * amounts) ** 2 / np.sum(repeats * np.square(amounts)))


@dataclasses.dataclass(frozen=True, eq=False)
class PersonCounts:
    """The errors and trials of people who are independent of each other.

    Attributes:
        errors, trials: [rows] those of one person.
        repeats: [rows] how many people have these counts.
        sides: for how many people a trial counts. It is 2 for an impostor pair.
        burst: the errors of a person whom the sample may lack.
        counted_twice: with two sides, the part of the people's squared residuals that two of them share.
    """

    errors: np.ndarray
    trials: np.ndarray
    repeats: np.ndarray
    sides: int
    burst: float
    counted_twice: float = 0.0

    @classmethod
    def of(cls, errors: np.ndarray, trials: np.ndarray, *, cluster_size: float | None = None) -> Self:
        """Counts trials of one person each, such as genuine pairs.

        `cluster_size` is how many trials may fail together. By default it is the trials of a typical trial's person.
        """
        if cluster_size is None:
            cluster_size = np.square(trials).sum() / trials.sum()
        # Most people make no error, and those with equally many trials can share a row.
        erring = np.flatnonzero(errors > 0)
        sizes, repeats = np.unique(trials.compress((errors <= 0) & (trials > 0)), return_counts=True)
        return cls(
            errors=np.append(errors[erring], np.zeros(len(sizes))),
            trials=np.append(trials[erring], sizes).astype(float),
            repeats=np.append(np.ones(len(erring)), repeats),
            sides=1,
            burst=1 + _UNSEEN_SHARE * (cluster_size - 1),
        )

    @classmethod
    def of_pairs(cls, errors: np.ndarray, trials: np.ndarray, link_size: float, counted_twice: float) -> Self:
        """Counts trials that are listed for two people each, of whom any two share about `link_size`."""
        # Such a trial fails only if it is bad on both sides, so the share applies twice.
        counts = cls.of(errors, trials, cluster_size=1 + _UNSEEN_SHARE * (link_size - 1))
        return dataclasses.replace(counts, sides=2, counted_twice=counted_twice)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Pools the counts of different people."""
        sides = max(part.sides for part in parts)
        return cls(
            errors=np.concatenate([part.errors for part in parts]),
            trials=np.concatenate([part.trials for part in parts]),
            repeats=np.concatenate([part.repeats * sides / part.sides for part in parts]),
            sides=sides,
            burst=float(np.average([part.burst for part in parts], weights=[part.total_trials for part in parts])),
            counted_twice=sum(part.counted_twice for part in parts),
        )

    def scaled_to(self, errors: int, trials: int) -> Self:
        """Gives the exact totals to counts that may come from a sample of the pairs."""
        factor = errors / self.total_errors if self.total_errors else 0
        return dataclasses.replace(self, errors=self.errors * factor, trials=self.trials * (trials / self.total_trials))

    @functools.cached_property
    def total_errors(self) -> float:
        return float(self.repeats @ self.errors) / self.sides

    @functools.cached_property
    def total_trials(self) -> float:
        return float(self.repeats @ self.trials) / self.sides

    @property
    def rate(self) -> float:
        return self.total_errors / self.total_trials

    @property
    def people(self) -> int:
        return round(self.repeats.sum())

    @functools.cached_property
    def effective_people(self) -> float:
        return effective_count(self.trials, self.repeats)

    @property
    def _spare_people(self) -> float:
        return max(self.effective_people - 1, 1.0)

    @property
    def _inflation(self) -> float:
        """Residuals about the sample's own rate understate the variance, and more so when a trial has two people."""
        return (1 + 1 / self._spare_people) ** self.sides**2

    @functools.cached_property
    def _squares(self) -> np.ndarray:
        return np.square(self.errors - self.rate * self.trials)

    @property
    def variance(self) -> float:
        """The cluster-robust variance of the rate."""
        squares = max(self.repeats @ self._squares - self.counted_twice, self.counted_twice)
        return self._inflation * squares / self.total_trials**2

    @property
    def degrees_of_freedom(self) -> float:
        """Those of the variance. Where a few people make most of the errors, it rests on those few."""
        if not self._squares.any():
            return self._spare_people
        return min(self._spare_people, 3 * effective_count(self._squares, self.repeats))

    def upper_bound(self, reach: float = 1.0) -> float:
        """Returns the upper end of a 95% interval on the rate, by Owen's empirical likelihood.

        It is the highest Σ w·errors / Σ w·trials over all positive weights w on the people that are likely enough.
        Which weights those are does not depend on the errors, so fewer errors never give a higher bound.
        `reach` scales the number of standard errors that the bound allows.
        """
        errors = np.append(self.errors, self.burst)
        trials = np.append(self.trials, self.burst)
        repeats = np.append(self.repeats, _UNSEEN_WEIGHT)
        rate = float(repeats @ errors / (repeats @ trials))
        if reach < 1e-9 or rate >= _ALMOST_ONE:
            return min(rate, 1.0)
        # A person's weight moves only one side of each trial, so with two sides the weights must move twice as far.
        radius = reach * self.sides * special.stdtrit(self._spare_people, 0.975)
        allowed = radius * math.sqrt(self._inflation / 2)

        @functools.cache
        def excess(log_rate: float) -> float:
            return math.sqrt(_log_likelihood_ratio(errors - math.exp(log_rate) * trials, repeats)) - allowed

        # The search is quickest from a narrow bracket, so it first tries a little past the normal approximation.
        guess = rate + radius * (math.sqrt(self.variance) + radius * self.burst / self.total_trials)
        for high in (min(math.log(guess), _LOG_ALMOST_ONE), _LOG_ALMOST_ONE):
            if excess(high) > 0:
                return math.exp(optimize.brentq(excess, math.log(rate), high, xtol=1e-10))
        return 1.0


def _log_likelihood_ratio(residuals: np.ndarray, repeats: np.ndarray) -> float:
    """Returns how unlikely the likeliest weights are that raise the residuals' sum to zero. One must be positive."""
    scaled = residuals / residuals.max()

    def weighted_sum(tilt: float) -> float:
        return repeats @ (scaled / (1 - tilt * scaled))

    if weighted_sum(0) >= 0:
        return 0.0
    # The weights are 1 / (1 - tilt·residual). They average 1, which bounds the largest, and so the tilt.
    most = 1 - repeats[scaled.argmax()] / repeats.sum() / 2
    tilt = optimize.brentq(weighted_sum, 0, most, rtol=1e-7)
    return max(float(repeats @ np.log1p(-tilt * scaled)), 0.0)


def upper_bound_of_misses(counts_at: Callable[[float], PersonCounts], threshold: float, highest: float) -> float:
    """Returns the upper bound on a rate that rises with the threshold, whose own upper bound is `highest`.

    The noise of the threshold and that of the people are independent, so the bound is the worst case on a quarter
    circle that shares the standard errors between them. No case rises with fewer errors, so neither does the worst.
    """
    if highest == threshold:
        return counts_at(threshold).upper_bound()
    if math.isinf(highest):
        return 1.0
    return max(
        counts_at(threshold + math.sin(angle) * (highest - threshold)).upper_bound(math.cos(angle)) for angle in _ANGLES
    )
