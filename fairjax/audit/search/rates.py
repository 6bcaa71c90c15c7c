"""FPIR, FNIR and rank-1 by group, where searches that share a probe's person or a gallery entry are dependent."""

import dataclasses
import math

import numpy as np
from scipy import sparse, special

from fairjax.audit.intervals.rates import Rate, effective_count, effective_size
from fairjax.audit.intervals.resampling import draw_resamples
from fairjax.audit.search.gallery import Searches
from fairjax.outputs.results import Estimate

SEARCH_METRICS = ("fpir", "fnir", "rank1")


def fitted_threshold(scores: np.ndarray, fpir: float) -> float:
    """Returns the lowest of the non-mated probes' best scores whose FPIR is at most `fpir`, or one just above all."""
    refused = len(scores) - int(fpir * len(scores) * (1 + 1e-12))
    highest_refused = np.sort(scores)[max(refused - 1, 0)]
    accepted = scores[scores > highest_refused]
    return float(accepted.min() if len(accepted) else np.nextafter(highest_refused, np.inf))


def _clustered_rate(
    wrong: np.ndarray, people: np.ndarray, blamed: np.ndarray, gallery_size: int, replicates: np.ndarray
) -> Rate:
    """Returns the fraction of searches that are `wrong`. `blamed` is the person who caused each error, or -1."""
    people = np.unique(people, return_inverse=True)[1]
    value, trials = float(wrong.mean()), np.bincount(people)
    identities = effective_count(trials)
    spare = max(identities - 1, 1.0)
    squares = np.square(np.bincount(people, wrong) - value * trials)
    freedom = min(spare, 3 * effective_count(squares)) if squares.any() else spare

    # Different people's errors fall on one gallery entry more often than chance if some entries resemble everyone.
    caused = wrong & (blamed >= 0)
    by_entry = np.unique(blamed[caused], return_counts=True)[1]
    by_link = np.unique(blamed[caused] << 32 | people[caused], return_counts=True)[1]
    by_person = np.bincount(people[caused])
    by_chance = (by_entry.sum() ** 2 - by_person @ by_person) / gallery_size
    from_gallery = max(by_entry @ by_entry - by_link @ by_link - by_chance, 0)
    from_probes = squares.sum() * (1 + 1 / spare)
    if from_gallery:  # Satterthwaite's degrees of freedom for a sum of two variances.
        share = from_gallery / (from_gallery + from_probes)
        freedom = min(spare, 1 / ((1 - share) ** 2 / freedom + share**2 / effective_count(np.square(by_entry * 1.0))))

    variance = (from_probes + from_gallery) / len(wrong) ** 2
    size = effective_size(value, variance, at_most=len(wrong), fallback=identities)
    return Rate(value, size, freedom, int(wrong.sum()), len(wrong), identities, replicates)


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
        self._trials = {"fpir": ~searches.mated, "fnir": searches.mated, "rank1": searches.mated}
        strangers = searches.rival_scores[~searches.mated]
        fitted = threshold is None and len(strangers) > 0
        if threshold is None:
            threshold = fitted_threshold(strangers, fpir) if fitted else math.nan
        self.threshold = threshold

        errors, replicates = self._errors(threshold), self._resample(fpir if fitted else None)
        blamed = dict.fromkeys(SEARCH_METRICS, searches.rivals)
        blamed["fnir"] = np.where(searches.mate_scores >= threshold, searches.rivals, -1)
        self.rates: list[dict[str, Rate]] = [{} for _ in members]
        for metric in ("rank1",) if math.isnan(threshold) else SEARCH_METRICS:
            for rates, rows, resampled in zip(
                self.rates, members & self._trials[metric], replicates[metric], strict=True
            ):
                if rows.any():
                    outcomes = errors[metric][rows], searches.people[rows], blamed[metric][rows]
                    rates[metric] = _clustered_rate(*outcomes, gallery_size, resampled)

        self._threshold_range = threshold, threshold
        if fitted:  # Woodruff's interval for a quantile. Past the highest score, the data do not bound it.
            low, high = dataclasses.replace(self.rates[0]["fpir"], value=fpir).bounds()
            highest = fitted_threshold(strangers, low) if low * len(strangers) >= 1 else math.inf
            self._threshold_range = fitted_threshold(strangers, high), highest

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
            hits = (rate.trials - rate.errors) / rate.trials
            return dataclasses.replace(rate, value=hits, replicates=1 - rate.replicates).estimate()
        # Different people set the threshold and are missed at it, so the two errors add in squares at each end.
        rows = self._members[index] & self._trials["fnir"]
        moved = np.array([self._errors(threshold)["fnir"][rows].mean() for threshold in self._threshold_range])
        below, above = np.hypot(moved - rate.value, np.array(rate.bounds()) - rate.value).tolist()
        interval = max(rate.value - below, 0.0), min(rate.value + above, 1.0)
        return dataclasses.replace(rate.estimate(counted=True), interval=interval)


def chance_of_match(matches: np.ndarray, gallery_size: int, sizes: np.ndarray) -> np.ndarray:
    """Returns the [probes, sizes] chance that a random part of the gallery holds one of a probe's `matches` people."""
    others = gallery_size - matches[:, None]
    # C(others, size) / C(gallery_size, size) is the chance that it holds none.
    ways = [
        special.gammaln(pool + 1) - special.gammaln(np.maximum(pool - sizes + 1, 0)) for pool in (others, gallery_size)
    ]
    return -np.expm1(ways[0] - ways[1])
