"""One error rate, and its interval."""

import dataclasses
import math
from typing import Self

import numpy as np
from scipy import special

from fairjax.audit.intervals.people import PersonCounts
from fairjax.audit.intervals.resampling import resampled_rate
from fairjax.outputs.results import ErrorCount, Estimate

MIN_ERRORS = 10
MIN_IDENTITIES = 5


@dataclasses.dataclass(frozen=True, eq=False)
class Rate:
    """A fraction of pairs, and how precisely it is known.

    Attributes:
        value: the fraction.
        effective_sample_size: the number of independent trials that would be as precise.
        degrees_of_freedom: those of that precision, which is itself estimated.
        errors, trials: the counts behind the value. For the EER and the AUC, those of the scarcer kind of pair.
        identities: the effective number of people, or of pairs where people are unknown.
        replicates: the value on each resample.
        counts: the errors by person, where the value is their rate.
        upper_bound: the upper end that is reported, where it is not Wilson's. Fewer errors never raise it.
    """

    value: float
    effective_sample_size: float
    degrees_of_freedom: float
    errors: int
    trials: int
    identities: float
    replicates: np.ndarray
    counts: PersonCounts | None = None
    upper_bound: float | None = None

    @classmethod
    def of(cls, counts: PersonCounts, replicates: np.ndarray | None = None, more_variance: float = 0.0) -> Self:
        """Returns the rate of some counts. `more_variance` is noise that they do not show, such as a threshold's."""
        errors, trials = round(counts.total_errors), round(counts.total_trials)
        value = errors / trials
        size = effective_size(value, counts.variance + more_variance, at_most=trials, fallback=trials / counts.burst)
        replicates = np.empty(0) if replicates is None else replicates
        return cls(value, size, counts.degrees_of_freedom, errors, trials, counts.effective_people, replicates, counts)

    def bounded(self, upper_bound: float | None = None) -> Self:
        """Returns the rate as it is reported, with the upper bound of its counts unless another is given."""
        assert self.counts is not None
        return dataclasses.replace(self, upper_bound=self.counts.upper_bound() if upper_bound is None else upper_bound)

    @property
    def too_few(self) -> bool:
        return self.errors < MIN_ERRORS or self.identities < MIN_IDENTITIES

    @property
    def value_or_bound(self) -> float:
        """The value or, if there are no errors, its one-sided 95% upper bound. A ratio can divide by this."""
        return self.value or self.wilson(0.05)[1]

    def quantile(self, tail: float = 0.025) -> float:
        """Returns the quantile of Student's t that has probability `tail` above it."""
        return float(-special.stdtrit(self.degrees_of_freedom, tail))

    def wilson(self, tail: float = 0.025) -> tuple[float, float]:
        """Returns Wilson's interval, with `tail` left out on each side. Groups are compared by it."""
        pull = self.quantile(tail) ** 2 / self.effective_sample_size
        centre = (self.value + pull / 2) / (1 + pull)
        reach = math.sqrt(pull * self.value * (1 - self.value) + pull**2 / 4) / (1 + pull)
        return (0.0 if self.value == 0 else centre - reach), (1.0 if self.value == 1 else centre + reach)

    def bounds(self) -> tuple[float, float]:
        """Returns the 95% interval that is reported."""
        if self.upper_bound is None:
            return self.wilson()
        corrected = max(self.value - 0.5 / self.effective_sample_size, 0)  # For continuity.
        return dataclasses.replace(self, value=corrected).wilson()[0], max(self.upper_bound, self.value)

    def estimate(self, *, counted: bool = False) -> Estimate:
        """With `counted`, the estimate carries the errors and trials, whose quotient is then its value."""
        errors = ErrorCount(errors=self.errors, pairs=self.trials) if counted else None
        return Estimate(self.value, self.bounds(), self.replicates, errors, self.too_few)


def effective_size(value: float, variance: float, *, at_most: float, fallback: float) -> float:
    """Returns p(1 - p)/variance, or `fallback` where no variation was seen, as when there are no errors."""
    if not (0 < value < 1 and variance > 1e-30):
        return fallback
    return float(min(value * (1 - value) / variance, at_most))


def rate_over_people(errors: np.ndarray, trials: np.ndarray, resamples: np.ndarray) -> Rate:
    """Returns the rate of errors as it is reported, given each person's counts."""
    return Rate.of(PersonCounts.of(errors, trials), resampled_rate(errors, trials, resamples)).bounded()
