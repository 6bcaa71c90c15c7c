"""FPIR, FNIR and rank-1 by group, where searches that share a probe's person or a gallery entry are dependent."""

import dataclasses
import functools
import math

import numpy as np
from scipy import sparse, special

from fairjax.audit.intervals.people import PersonCounts, upper_bound_of_misses
from fairjax.audit.intervals.rates import Rate
from fairjax.audit.intervals.resampling import draw_resamples
from fairjax.audit.search.gallery import Searches
from fairjax.metrics.verification import ErrorCurve
from fairjax.outputs.results import Estimate

SEARCH_METRICS = ("fpir", "fnir", "rank1")


class SearchRates:
    """Measures sets of probes at one threshold.

    Attributes:
        threshold: NaN if it was to be fitted and no probe is non-mated.
        rates: for each set and by metric, the rate of errors as if the threshold had been given. For rank-1, that
            is the fraction of mates that are not the best. A metric is absent if the set lacks the probes for it.
    """

    def __init__(
        self, searches: Searches, members: np.ndarray, gallery_size: int, fpir: float, threshold: float | None
    ) -> None:
        """`members` [sets, probes] marks everyone, then each group. Without `threshold`, one is fitted to `fpir`."""
        self._searches, self._members, self._outranked = searches, members, searches.outranked
        self._gallery_size = gallery_size
        self._trials = {"fpir": ~searches.mated, "fnir": searches.mated, "rank1": searches.mated}
        strangers = ErrorCurve([], searches.rival_scores[~searches.mated])
        fitted = threshold is None and strangers.impostor_count > 0
        if threshold is None:
            threshold = strangers.threshold_at(fpir) if fitted else math.nan
        self.threshold = threshold

        replicates = self._resample(fpir if fitted else None)
        self.rates: list[dict[str, Rate]] = [{} for _ in members]
        for metric in ("rank1",) if math.isnan(threshold) else SEARCH_METRICS:
            for index, rows in enumerate(members & self._trials[metric]):
                if rows.any():
                    self.rates[index][metric] = self._rate(rows, metric, replicates[metric][index])

        self._threshold_range = threshold, threshold
        if fitted:  # Woodruff's interval for a quantile. Past the highest score, the data do not bound it.
            low, high = dataclasses.replace(self.rates[0]["fpir"], value=fpir).wilson()
            highest = strangers.threshold_at(low) if low * strangers.impostor_count >= 1 else math.inf
            self._threshold_range = strangers.threshold_at(high), highest

    def _by_probe(self, rows: np.ndarray, metric: str, threshold: float) -> PersonCounts:
        people = self._searches.people[rows]
        return PersonCounts.of(np.bincount(people, self._errors(threshold)[metric][rows]), np.bincount(people))

    def _caused(self, metric: str, threshold: float) -> np.ndarray:
        """Marks the errors that the best of the other people in the gallery caused."""
        wrong = self._errors(threshold)[metric] & (self._searches.rivals >= 0)
        return wrong & (self._searches.mate_scores >= threshold) if metric == "fnir" else wrong

    def _by_entry(self, rows: np.ndarray, metric: str, threshold: float) -> PersonCounts:
        """Some entries may resemble everyone. All share the searches equally, and the errors that none caused."""
        size = self._gallery_size
        caused = np.unique(self._searches.rivals[rows & self._caused(metric, threshold)], return_counts=True)[1]
        others = np.sum(rows & self._errors(threshold)[metric]) - caused.sum()
        errors = np.pad(caused, (0, size - len(caused))) + others / size
        return PersonCounts.of(errors, np.full(size, rows.sum() / size), cluster_size=1)

    def _rate(self, rows: np.ndarray, metric: str, replicates: np.ndarray) -> Rate:
        probes, entries = self._by_probe(rows, metric, self.threshold), self._by_entry(rows, metric, self.threshold)
        caused = rows & self._caused(metric, self.threshold)
        links = np.unique(self._searches.rivals[caused] << 32 | self._searches.people[caused], return_counts=True)[1]
        # One person's errors on one entry are in both variances.
        from_gallery = max(entries.variance - links @ links / rows.sum() ** 2, 0)
        return Rate.of(probes, replicates, from_gallery).bounded(max(probes.upper_bound(), entries.upper_bound()))

    def _errors(self, threshold: float | np.ndarray) -> dict[str, np.ndarray]:
        """Returns which searches are errors, if they count for the metric. Thresholds [R, 1] give [R, probes]."""
        return {
            "fpir": self._searches.rival_scores >= threshold,
            "fnir": self._outranked | (self._searches.mate_scores < threshold),
            "rank1": self._outranked,
        }

    def _refit(self, kept: np.ndarray, fpir: float) -> np.ndarray:
        """Returns the [R, 1] thresholds of resamples that keep the probes [R, probes]."""
        scores, strangers = self._searches.rival_scores, np.flatnonzero(self._trials["fpir"])
        descending = strangers[np.argsort(-scores[strangers])]
        counts = np.cumsum(kept[:, descending], axis=1, dtype=np.int32)
        highest_refused = descending[np.argmax(counts > fpir * counts[:, -1:], axis=1)]
        return np.nextafter(scores[highest_refused, None], np.inf)

    def _resample(self, fpir: float | None) -> dict[str, np.ndarray]:
        """Returns each metric's [sets, resamples] rates on half the probes' people. The gallery stays whole."""
        people = self._searches.people
        sets = {
            metric: sparse.csr_array(self._members & rows, dtype=np.float32) for metric, rows in self._trials.items()
        }
        parts: dict[str, list[np.ndarray]] = {metric: [] for metric in sets}
        for word in draw_resamples(people.max() + 1).T:
            kept = np.unpackbits(word[people].view(np.uint8), bitorder="little").reshape(-1, 64).T.view(bool)
            errors = self._errors(self.threshold if fpir is None else self._refit(kept, fpir))
            for metric, counted in sets.items():
                with np.errstate(invalid="ignore"):
                    parts[metric].append((counted @ (kept & errors[metric]).T) / (counted @ kept.T))
        return {metric: np.hstack(words, dtype=np.float64)[:, 1:] for metric, words in parts.items()}

    def estimate(self, index: int, metric: str) -> Estimate:
        """Returns a metric of one set. The FNIR's interval includes the noise of a fitted threshold."""
        rate = self.rates[index].get(metric)
        if rate is None:
            return Estimate(None)
        if metric == "fpir":
            return rate.estimate(counted=True)
        if metric == "rank1":
            low, high = rate.bounds()
            hits = (rate.trials - rate.errors) / rate.trials
            return Estimate(hits, (1 - high, 1 - low), 1 - rate.replicates, too_few_errors=rate.too_few)
        rows = self._members[index] & self._trials["fnir"]
        lowest, highest = self._threshold_range
        # Different people set the threshold and are missed at it, so the two errors add in squares.
        below = math.hypot(rate.value - self._by_probe(rows, "fnir", lowest).rate, rate.value - rate.bounds()[0])
        views = [functools.partial(view, rows, "fnir") for view in (self._by_probe, self._by_entry)]
        high = max(upper_bound_of_misses(view, self.threshold, highest) for view in views)
        interval = max(rate.value - below, 0.0), high
        return dataclasses.replace(rate.estimate(counted=True), interval=interval)


def chance_of_match(matches: np.ndarray, gallery_size: int, sizes: np.ndarray) -> np.ndarray:
    """Returns the [probes, sizes] chance that a random part of the gallery holds one of a probe's `matches` people."""
    others = gallery_size - matches[:, None]
    # C(others, size) / C(gallery_size, size) is the chance that it holds none.
    ways = [
        special.gammaln(pool + 1) - special.gammaln(np.maximum(pool - sizes + 1, 0)) for pool in (others, gallery_size)
    ]
    return -np.expm1(ways[0] - ways[1])
