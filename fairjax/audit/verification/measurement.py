"""The error rates of one population, each with its uncertainty."""

import dataclasses
import functools
import math

import numpy as np
from scipy import special

from fairjax.audit.intervals.pairs import Population
from fairjax.audit.intervals.rates import FMR_VARIANCE_FACTOR, Dependence, Rate, effective_size
from fairjax.audit.intervals.resampling import RESAMPLES, crossing, read_at, shares_below, variance_of

# Resampled curves are kept at these quantiles of each class, which are denser in the tails.
_GRID = np.concatenate([[0], special.expit(np.linspace(-14, -7, 15)), special.expit(np.linspace(-6.75, 0, 36))])
_GRID = np.concatenate([_GRID, 1 - _GRID])


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The threshold that all groups share, and where each resample would have put it."""

    value: float
    resampled: np.ndarray
    is_given: bool = False


def _centred(value: float, resampled: np.ndarray) -> np.ndarray:
    """Shifts the resamples so that resample 0, the whole set, equals the exact value. Returns the others."""
    return np.clip(value + resampled[1:] - resampled[0], 0, 1)


class Measurement:
    """Resamples a population once, and reads every rate from the resampled curves."""

    def __init__(self, population: Population, resamples: np.ndarray, landmarks: list[float]) -> None:
        """`landmarks` are the thresholds at which rates will be read, apart from the EER's."""
        self._population, self._curve = population, population.curve
        curve, thresholds = population.curve, [np.array(landmarks)]
        if curve.genuine_count:
            thresholds.append(curve.genuine[(_GRID * (curve.genuine_count - 1)).astype(int)])
        if curve.impostor_count:
            thresholds.append(curve.impostor_quantiles(_GRID))
        if curve.genuine_count and curve.impostor_count:
            thresholds.append(np.array([self._equal_error[1]]))
        grid = np.unique(np.concatenate(thresholds))
        self.grid = np.append(grid, np.nextafter(grid[-1], np.inf))
        self._fnmr = shares_below(population.genuine, self.grid, resamples)
        self._fmr = 1 - shares_below(population.impostor, self.grid, resamples)

    @functools.cached_property
    def _equal_error(self) -> tuple[float, float]:
        return self._curve.equal_error()

    @functools.cached_property
    def _genuine(self) -> Dependence:
        return Dependence(self._population.genuine)

    @functools.cached_property
    def _impostor(self) -> Dependence:
        return Dependence(self._population.impostor)

    def _genuine_variance(self, threshold: float) -> tuple[float, float]:
        return self._genuine.variance(int(np.searchsorted(self._population.genuine.scores, threshold)))

    def _impostor_variance(self, threshold: float) -> tuple[float, float]:
        return self._impostor.variance(int(np.searchsorted(self._population.impostor.scores, threshold)))

    def _calibrated_fmr(self, threshold: float, variance: float) -> np.ndarray:
        """Returns the resampled FMR curves, shrunk to have the analytic variance at `threshold`.

        The bootstrap keeps a pair only if it keeps both people. That triples the variance that is not due to people.
        """
        resampled = variance_of(self._fmr[np.searchsorted(self.grid, threshold), 1:])
        scale = np.clip(np.sqrt(variance / resampled), 0.5, 1) if resampled > 0 else 1.0
        return self._fmr[:, :1] + scale * (self._fmr - self._fmr[:, :1])

    def _rows(self, thresholds: np.ndarray) -> np.ndarray:
        return np.interp(thresholds, self.grid, np.arange(len(self.grid)))

    def eer_and_auc(self) -> tuple[Rate, Rate]:
        curve, (eer, threshold) = self._curve, self._equal_error
        variance, impostor_freedom = self._impostor_variance(threshold)
        fmr = self._calibrated_fmr(threshold, variance)
        identities = min(self._genuine.identities, self._impostor.identities)
        errors = int(min(curve.false_matches(threshold), curve.false_non_matches(threshold)))
        counts = curve.genuine_count, curve.impostor_count

        def rate(value: float, resampled: np.ndarray, most: int, genuine_freedom: float) -> Rate:
            freedom = max(1 / (1 / genuine_freedom + 1 / impostor_freedom), 1.0)  # Both kinds of pair add doubt.
            replicates = _centred(value, resampled)
            size = effective_size(value, variance_of(replicates), at_most=most, fallback=identities)
            return Rate(value, size, freedom, errors, min(counts), identities, replicates)

        eers = read_at(self._fnmr, crossing(fmr - self._fnmr))
        aucs = 1 - np.trapezoid(fmr, self._fnmr, axis=0)
        # A few hard people set the AUC, and a small set may lack them. Halving its freedom was chosen by simulation.
        outscored = curve.false_matches(self._population.genuine.scores) / curve.impostor_count
        return (
            rate(eer, eers, sum(counts), self._genuine_variance(threshold)[1]),
            rate(curve.area(), aucs, math.prod(counts), self._genuine.freedom(outscored) / 2),
        )

    def fit(self, threshold: float) -> Threshold:
        """Returns a threshold that was fitted to an FMR, refitted in each resample."""
        fmr = self._calibrated_fmr(threshold, self._impostor_variance(threshold)[0])
        row = np.searchsorted(self.grid, threshold)
        if fmr[row, 0] == 0:  # A threshold above every impostor follows each resample's highest impostor.
            fmr = self._fmr
        resampled = np.interp(crossing(fmr - fmr[row, 0]), np.arange(len(self.grid)), self.grid)
        return Threshold(threshold, resampled + threshold - resampled[0])

    def fmr(self, threshold: Threshold) -> tuple[Rate, Rate]:
        """Returns the FMR twice: without, and with, the noise of fitting the threshold."""
        variance, freedom = self._impostor_variance(threshold.value)
        errors, trials = int(self._curve.false_matches(threshold.value)), self._curve.impostor_count
        curves = self._calibrated_fmr(threshold.value, variance)
        held, moved = self._at(threshold, curves, self._impostor, errors, trials, variance, freedom)
        if threshold.is_given and 0 < errors < trials:  # The noise of fitting a threshold makes up for this otherwise.
            from_people = 1 / held.effective_sample_size - 1 / trials
            moved = dataclasses.replace(
                held, effective_sample_size=1 / (1 / trials + FMR_VARIANCE_FACTOR * from_people)
            )
        return held, moved

    def fnmr(self, threshold: Threshold) -> tuple[Rate, Rate]:
        """Returns the FNMR twice: without, and with, the noise of fitting the threshold."""
        errors, trials = int(self._curve.false_non_matches(threshold.value)), self._curve.genuine_count
        return self._at(threshold, self._fnmr, self._genuine, errors, trials, *self._genuine_variance(threshold.value))

    def _at(
        self,
        threshold: Threshold,
        curves: np.ndarray,
        dependence: Dependence,
        errors: int,
        trials: int,
        variance: float,
        freedom: float,
    ) -> tuple[Rate, Rate]:
        value = errors / trials

        def rate(replicates: np.ndarray, variance: float) -> Rate:
            size = effective_size(value, variance, at_most=trials, fallback=dependence.links)
            return Rate(value, size, freedom, errors, trials, dependence.identities, replicates)

        held = _centred(value, curves[np.searchsorted(self.grid, threshold.value)])
        moved = _centred(value, read_at(curves, self._rows(threshold.resampled)))
        return rate(held, variance), rate(moved, variance + max(variance_of(moved) - variance_of(held), 0))


def fixed(threshold: float) -> Threshold:
    """Returns a threshold that does not depend on the data."""
    return Threshold(threshold, np.full(RESAMPLES, threshold), is_given=True)
