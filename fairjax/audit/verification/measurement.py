"""The error rates of one population, each with its uncertainty."""

import dataclasses
import functools
import math

import numpy as np
from scipy import special

from fairjax.audit.intervals.pairs import Links, Population
from fairjax.audit.intervals.people import PersonCounts, upper_bound_of_misses
from fairjax.audit.intervals.rates import Rate, effective_size
from fairjax.audit.intervals.resampling import RESAMPLES, crossing, read_at, resampled_rate, shares_below, variance_of

# Resampled curves are kept at these quantiles of each class, which are denser in the tails.
_GRID = np.concatenate([[0], special.expit(np.linspace(-14, -7, 15)), special.expit(np.linspace(-6.75, 0, 36))])
_GRID = np.concatenate([_GRID, 1 - _GRID])


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The threshold that all groups share, and where each resample would have put it."""

    value: float
    resampled: np.ndarray

    @property
    def highest(self) -> float:
        """The upper end of its own 95% interval."""
        return self.value + special.ndtri(0.975) * math.sqrt(variance_of(self.resampled - self.value))


def _centred(value: float, resampled: np.ndarray) -> np.ndarray:
    """Shifts the resamples so that resample 0, the whole set, equals the exact value. Returns the others."""
    return np.clip(value + resampled[1:] - resampled[0], 0, 1)


class Measurement:
    """Resamples a population once, and reads every rate from the resampled curves."""

    def __init__(self, population: Population, resamples: np.ndarray, landmarks: list[float]) -> None:
        """`landmarks` are the thresholds at which rates will be read, apart from the EER's."""
        self._population, self._curve, self._resamples = population, population.curve, resamples
        curve, of_impostors, of_genuine = population.curve, [*landmarks], []
        if curve.impostor_count:
            of_impostors += [*curve.impostor_quantiles(_GRID), np.nextafter(curve.impostor[-1], np.inf)]
        if curve.genuine_count:
            of_genuine += [*curve.genuine[(_GRID * (curve.genuine_count - 1)).astype(int)]]
        if curve.genuine_count and curve.impostor_count:
            of_genuine.append(self._equal_error[1])
        grid = np.unique(of_impostors + of_genuine)
        self.grid = np.append(grid, np.nextafter(grid[-1], np.inf))
        self._impostor_rows = np.isin(self.grid, of_impostors)
        self._fnmr = shares_below(population.genuine, self.grid, resamples)
        self._fmr = 1 - shares_below(population.impostor, self.grid, resamples)

    @functools.cached_property
    def _equal_error(self) -> tuple[float, float]:
        return self._curve.equal_error()

    @functools.cached_property
    def _links(self) -> Links:
        return Links(self._population.impostor)

    @functools.cached_property
    def _genuine_pairs(self) -> np.ndarray:
        return self._population.genuine.below_by_person(np.inf, len(self._resamples))

    def _misses(self, threshold: float, lost: np.ndarray | int = 0) -> PersonCounts:
        """Counts the false non-matches. Each person's `lost` pairs are added to them."""
        errors = self._population.genuine.below_by_person(threshold, len(self._resamples))
        counts = PersonCounts.of(errors + lost, self._genuine_pairs + lost)
        added = int(np.sum(lost))
        exact = int(self._curve.false_non_matches(threshold))
        return counts.scaled_to(exact + added, self._curve.genuine_count + added)

    def _calibrated_fmr(self, threshold: float, variance: float) -> np.ndarray:
        """Returns the resampled FMR curves, shrunk to have the analytic variance at `threshold`.

        The bootstrap keeps a pair only if it keeps both people. That triples the variance that is not due to people.
        """
        resampled = variance_of(self._fmr[np.searchsorted(self.grid, threshold), 1:])
        scale = np.clip(np.sqrt(variance / resampled), 0.5, 1) if resampled > 0 else 1.0
        return self._fmr[:, :1] + scale * (self._fmr - self._fmr[:, :1])

    def eer_and_auc(self) -> tuple[Rate, Rate]:
        curve, genuine = self._curve, self._population.genuine
        eer, threshold = self._equal_error
        matches, misses = self._links.false_matches(threshold), self._misses(threshold)
        fmr = self._calibrated_fmr(threshold, matches.variance)
        identities = min(matches.effective_people, misses.effective_people)
        errors = int(min(curve.false_matches(threshold), curve.false_non_matches(threshold)))
        pairs = curve.genuine_count, curve.impostor_count

        def rate(value: float, resampled: np.ndarray, most: int, genuine_degrees: float) -> Rate:
            degrees = max(1 / (1 / genuine_degrees + 1 / matches.degrees_of_freedom), 1.0)  # Both kinds add doubt.
            replicates = _centred(value, resampled)
            size = effective_size(value, variance_of(replicates), at_most=most, fallback=identities)
            return Rate(value, size, degrees, errors, min(pairs), identities, replicates)

        eers = read_at(self._fnmr, crossing(fmr - self._fnmr))
        aucs = 1 - np.trapezoid(fmr, self._fnmr, axis=0)
        outscored = genuine.weights * (curve.false_matches(genuine.scores) / curve.impostor_count)
        by_person = PersonCounts.of(np.bincount(genuine.first, outscored, len(self._resamples)), self._genuine_pairs)
        # A few hard people set the AUC, and a small set may lack them. Halving its degrees was chosen by simulation.
        return (
            rate(eer, eers, sum(pairs), misses.degrees_of_freedom),
            rate(curve.area(), aucs, math.prod(pairs), by_person.degrees_of_freedom / 2),
        )

    def fit(self, threshold: float) -> Threshold:
        """Returns a threshold that was fitted to an FMR, refitted in each resample. No genuine score affects it."""
        row = np.searchsorted(self.grid, threshold)
        fmr = self._fmr  # A threshold above every impostor follows each resample's highest impostor.
        if fmr[row, 0] > 0:
            fmr = self._calibrated_fmr(threshold, self._links.false_matches(threshold).variance)
        grid = self.grid[self._impostor_rows]
        resampled = np.interp(crossing(fmr[self._impostor_rows] - fmr[row, 0]), np.arange(len(grid)), grid)
        return Threshold(threshold, resampled + threshold - resampled[0])

    def fmr(self, threshold: Threshold) -> tuple[Rate, Rate]:
        """Returns the FMR twice: for comparing groups, and as it is reported.

        Its upper bound is for the threshold as it stands. Fitting the threshold takes noise out of an FMR.
        """
        counts = self._links.false_matches(threshold.value)
        counts = counts.scaled_to(int(self._curve.false_matches(threshold.value)), self._curve.impostor_count)
        held, moved = self._at(threshold, self._calibrated_fmr(threshold.value, counts.variance), counts)
        return held, moved.bounded()

    def fnmr(self, threshold: Threshold) -> tuple[Rate, Rate]:
        """Returns the FNMR twice: for comparing groups, and as it is reported, with the noise of the threshold."""
        held, moved = self._at(threshold, self._fnmr, self._misses(threshold.value))
        return held, moved.bounded(upper_bound_of_misses(self._misses, threshold.value, threshold.highest))

    def frr(self, threshold: Threshold, lost: np.ndarray) -> Rate | None:
        """Returns the fraction of genuine pairs that are rejected or have no score. `lost` counts those by person."""
        if not (lost.any() or self._curve.genuine_count):
            return None
        misses = functools.partial(self._misses, lost=lost)
        unscored = resampled_rate(lost, self._genuine_pairs + lost, self._resamples)
        unscored = np.append(lost.sum() / (self._genuine_pairs + lost).sum(), unscored)
        curves = unscored + (1 - unscored) * np.nan_to_num(self._fnmr)
        moved = self._at(threshold, curves, misses(threshold.value))[1]
        return moved.bounded(upper_bound_of_misses(misses, threshold.value, threshold.highest))

    def _at(self, threshold: Threshold, curves: np.ndarray, counts: PersonCounts) -> tuple[Rate, Rate]:
        """Returns a rate without, and with, the noise of fitting the threshold."""
        rows = np.interp(threshold.resampled, self.grid, np.arange(len(self.grid)))
        held = _centred(counts.rate, curves[np.searchsorted(self.grid, threshold.value)])
        moved = _centred(counts.rate, read_at(curves, rows))
        return Rate.of(counts, held), Rate.of(counts, moved, max(variance_of(moved) - variance_of(held), 0))


def fixed(threshold: float) -> Threshold:
    """Returns a threshold that does not depend on the data."""
    return Threshold(threshold, np.full(RESAMPLES, threshold))
