"""The uncertainty of one error rate, where pairs that share a person are dependent."""

import dataclasses
import math

import numpy as np
from scipy import special

from fairjax.audit.intervals.pairs import ScoredPairs
from fairjax.audit.intervals.resampling import shares_below
from fairjax.outputs.results import ErrorCount, Estimate

MIN_ERRORS = 10
MIN_IDENTITIES = 5
# A few people who resemble many others set an FMR, and a sample that lacks them understates its variance too.
# This allowance was chosen by simulation.
FMR_VARIANCE_FACTOR = 1.4


@dataclasses.dataclass(frozen=True, eq=False)
class Rate:
    """A fraction of pairs, and how precisely it is known.

    Attributes:
        value: the fraction.
        effective_sample_size: the effective sample size, which is the number of independent trials that would be as precise.
        degrees_of_freedom: the degrees of freedom of that precision, which is itself estimated.
        errors, trials: the counts behind the value. For the EER and the AUC, those of the scarcer kind of pair.
        identities: the effective number of people, or of pairs where people are unknown.
        replicates: the value on each resample.
    """

    value: float
    effective_sample_size: float
    degrees_of_freedom: float
    errors: int
    trials: int
    identities: float
    replicates: np.ndarray

    @property
    def too_few(self) -> bool:
        return self.errors < MIN_ERRORS or self.identities < MIN_IDENTITIES

    def quantile(self, tail: float = 0.025) -> float:
        """Returns the quantile of Student's t that has probability `tail` above it."""
        return float(-special.stdtrit(self.degrees_of_freedom, tail))

    def bounds(self, tail: float = 0.025) -> tuple[float, float]:
        """Returns Wilson's interval, with `tail` left out on each side."""
        pull = self.quantile(tail) ** 2 / self.effective_sample_size
        centre = (self.value + pull / 2) / (1 + pull)
        reach = math.sqrt(pull * self.value * (1 - self.value) + pull**2 / 4) / (1 + pull)
        return (0.0 if self.value == 0 else centre - reach), (1.0 if self.value == 1 else centre + reach)

    def estimate(self, *, counted: bool = False) -> Estimate:
        """With `counted`, the estimate carries the errors and trials, whose quotient is then its value."""
        errors = ErrorCount(errors=self.errors, pairs=self.trials) if counted else None
        return Estimate(self.value, self.bounds(), self.replicates, errors, self.too_few)


def effective_size(value: float, variance: float, *, at_most: float, fallback: float) -> float:
    """Returns p(1 - p)/variance, or `fallback` where no variation was seen, as when there are no errors."""
    if not (0 < value < 1 and variance > 1e-30):
        return fallback
    return float(min(value * (1 - value) / variance, at_most))


def effective_count(amounts: np.ndarray) -> float:
    """Kish's count: the number of equal amounts that would be as concentrated as these."""
    return float(amounts.sum() ** 2 / np.square(amounts).sum())


class Dependence:
    """Estimates variances with pairs clustered by identity.

    A link is the set of pairs between two identities, or the genuine pairs of one.

    Attributes:
        links, identities: the effective number of each.
    """

    def __init__(self, pairs: ScoredPairs) -> None:
        low, high = np.minimum(pairs.first, pairs.second), np.maximum(pairs.first, pairs.second)
        keys, self._link = np.unique(low.astype(np.int64) << 32 | high, return_inverse=True)
        self._low, self._high = keys >> 32, keys & 0xFFFFFFFF
        self._between = self._low != self._high
        self._weights = pairs.weights
        self._sizes = np.bincount(self._link, self._weights)
        self.links = effective_count(self._sizes)
        self.identities = effective_count(self._by_identity(self._sizes))

    def _by_identity(self, amounts: np.ndarray) -> np.ndarray:
        length = int(self._high.max()) + 1
        return np.bincount(self._low, amounts, length) + np.bincount(self._high, amounts * self._between, length)

    def variance(self, cut: int) -> tuple[float, float]:
        """Returns the variance of the fraction of pairs from position `cut` on, and its degrees of freedom."""
        part = slice(cut) if 2 * cut < len(self._link) else slice(cut, None)  # Both sides give the same variance.
        return self._variance(np.bincount(self._link[part], self._weights[part], len(self._sizes)))

    def freedom(self, values: np.ndarray) -> float:
        """Returns the degrees of freedom of the variance of the mean of the pairs' `values`."""
        return self._variance(np.bincount(self._link, self._weights * values))[1]

    def _variance(self, counts: np.ndarray) -> tuple[float, float]:
        total = self._sizes.sum()
        residuals = counts - counts.sum() / total * self._sizes
        squares, by_identity = np.square(residuals), np.square(self._by_identity(residuals))
        # A link between two identities is in the sum of each, so its own square is counted twice.
        variance = max(squares.sum(), by_identity.sum() - squares @ self._between) / total**2
        spare = max(self.identities - 1, 1.0)
        # Residuals about the sample mean understate the variance, and more so when a pair has two identities.
        variance *= (1 + 1 / spare) ** (4 if self._between.any() else 1)
        # Where a few people make most of the errors, the variance rests on those few.
        return variance, min(spare, 3 * effective_count(by_identity)) if by_identity.any() else spare


def rate_over_people(errors: np.ndarray, trials: np.ndarray, resamples: np.ndarray | None = None) -> Rate:
    """Returns the rate of errors, given each person's counts. Without `resamples` it has no replicates."""
    bands = []
    for score, counts in enumerate((errors, trials - errors)):
        people = np.argsort(counts, kind="stable")[np.sum(counts <= 0) :]  # Equal weights are resampled together.
        bands.append(ScoredPairs(np.full(len(people), float(score)), people, people, counts[people]))
    pairs, wrong, total = ScoredPairs.joined(bands), round(errors.sum()), round(trials.sum())
    dependence = Dependence(pairs)
    variance, freedom = dependence.variance(len(bands[0]))
    size = effective_size(wrong / total, variance, at_most=total, fallback=dependence.links)
    replicates = np.empty(0) if resamples is None else shares_below(pairs, np.ones(1), resamples)[0, 1:]
    return Rate(wrong / total, size, freedom, wrong, total, dependence.identities, replicates)
