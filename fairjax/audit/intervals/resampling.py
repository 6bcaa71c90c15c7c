"""The double-or-nothing bootstrap: each resample keeps half the identities, and the pairs wholly among them."""

import numpy as np

from fairjax.audit.intervals.pairs import ScoredPairs

# An identity has one bit for each resample. Resample 0 keeps everyone, and is the reference for the others.
RESAMPLES = 512
_RUNS_AT_ONCE = 4


def draw_resamples(identities: int) -> np.ndarray:
    """Returns [identities, RESAMPLES / 64] words of bits, the same for every model that is audited on one set."""
    # A bit generator's raw stream is the one thing that NumPy promises to keep between versions.
    bits = np.random.PCG64(0).random_raw(identities * RESAMPLES // 64).reshape(identities, -1).astype("<u8")
    bits[:, 0] |= 1
    return bits


def _kept_counts(pairs: ScoredPairs, starts: np.ndarray, resamples: np.ndarray) -> np.ndarray:
    """Returns [len(starts), RESAMPLES] counts of the pairs kept from each start to the next."""
    # In runs this short a count fits a byte, so one 64-bit addition advances eight resamples.
    runs = np.union1d(starts, np.arange(0, len(pairs), 255))
    sums, ends = np.empty((len(runs), RESAMPLES // 8), np.uint64), np.append(runs, len(pairs))
    for first in range(0, len(runs), _RUNS_AT_ONCE):
        last = min(first + _RUNS_AT_ONCE, len(runs))
        rows = slice(ends[first], ends[last])
        kept = resamples.take(pairs.first[rows], axis=0) & resamples.take(pairs.second[rows], axis=0)
        unpacked = np.unpackbits(kept.view(np.uint8).reshape(-1), bitorder="little").view(np.uint64)
        sums[first:last] = np.add.reduceat(unpacked.reshape(len(kept), -1), runs[first:last] - rows.start)
    return np.add.reduceat(sums.view(np.uint8), np.searchsorted(runs, starts), dtype=np.uint32)


def shares_below(pairs: ScoredPairs, thresholds: np.ndarray, resamples: np.ndarray) -> np.ndarray:
    """Returns [thresholds, RESAMPLES] fractions of the kept pairs that score lower. NaN where none is kept."""
    cuts = np.searchsorted(pairs.scores, thresholds)
    starts = np.unique(np.concatenate([[0], cuts, np.flatnonzero(np.diff(pairs.weights)) + 1]))
    starts = starts[starts < len(pairs)]
    below = np.zeros((len(starts) + 1, RESAMPLES))
    if len(pairs):
        np.cumsum(_kept_counts(pairs, starts, resamples) * pairs.weights[starts, None], axis=0, out=below[1:])
    with np.errstate(invalid="ignore"):
        return below[np.searchsorted(starts, cuts)] / below[-1]


def resampled_rate(errors: np.ndarray, trials: np.ndarray, resamples: np.ndarray) -> np.ndarray:
    """Returns the rate of errors in each resample but the first, given each person's counts."""
    bands = []
    for score, counts in enumerate((errors, trials - errors)):
        people = np.argsort(counts, kind="stable")[np.sum(counts <= 0) :]  # Equal weights are resampled together.
        bands.append(ScoredPairs(np.full(len(people), float(score)), people, people, counts[people]))
    return shares_below(ScoredPairs.joined(bands), np.ones(1), resamples)[0, 1:]


def crossing(falling: np.ndarray) -> np.ndarray:
    """Returns the fractional row at which each column, which never rises, passes zero."""
    columns = np.arange(falling.shape[1])
    after = np.clip(np.sum(falling > 0, axis=0), 1, len(falling) - 1)
    high, low = falling[after - 1, columns], falling[after, columns]
    return after - 1 + np.clip(high / np.maximum(high - low, 1e-300), 0, 1)


def read_at(curves: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns each column's value at its own fractional row."""
    columns = np.arange(curves.shape[1])
    before = np.clip(np.nan_to_num(rows).astype(int), 0, len(curves) - 2)
    return curves[before, columns] + (rows - before) * (curves[before + 1, columns] - curves[before, columns])


def variance_of(replicates: np.ndarray) -> float:
    """Returns the variance over the resamples in which a value is defined."""
    finite = replicates[np.isfinite(replicates)]
    return float(finite.var(ddof=1)) if len(finite) > 1 else 0.0
