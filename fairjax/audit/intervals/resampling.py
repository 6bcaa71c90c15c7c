"""The double-or-nothing bootstrap: each resample keeps half the identities, and the pairs wholly among them."""

import numpy as np

from fairjax.audit.intervals.pairs import ScoredPairs

# An identity has one bit for each resample. Resample 0 keeps everyone, and is the reference for the others.
RESAMPLES = 512
_ROWS_A_NIBBLE = 15
_PAIRS_AT_ONCE = 4096


def draw_resamples(identities: int) -> np.ndarray:
    """Returns [identities, RESAMPLES / 64] words of bits, the same for every model that is audited on one set."""
    # A bit generator's raw stream is the one thing that NumPy promises to keep between versions.
    bits = np.random.PCG64(0).random_raw(identities * RESAMPLES // 64).reshape(identities, -1).astype("<u8")
    bits[:, 0] |= 1
    return bits


def _count_bits(words: np.ndarray) -> np.ndarray:
    """Sums the bits of [rows, runs, words] over the rows, of which there are up to 17 times 15.

    A count of 15 fits four bits and one of 255 a byte, so each 64-bit addition advances 16 or 8 resamples.
    Returns bytes of [8, runs, 8·words]: the bit within a byte is first.
    """
    fifteens = words.reshape(_ROWS_A_NIBBLE, -1, *words.shape[1:])
    nibbles = np.stack([((fifteens >> bit) & 0x1111111111111111).sum(axis=0) for bit in range(4)])
    return np.concatenate([((nibbles >> bit) & 0x0F0F0F0F0F0F0F0F).sum(axis=1) for bit in (0, 4)]).view(np.uint8)


def _kept_counts(pairs: ScoredPairs, starts: np.ndarray, resamples: np.ndarray) -> np.ndarray:
    """Returns [len(starts), RESAMPLES] counts of the pairs kept from each start to the next."""
    # The pairs are cut into runs of one length. The last run before each start is padded, so few pairs take short runs.
    length = _ROWS_A_NIBBLE * min(len(pairs) // (64 * len(starts)) + 1, 17)
    stops = np.append(starts[1:], len(pairs))
    runs = np.concatenate([np.arange(start, stop, length) for start, stop in zip(starts, stops, strict=True)])
    ends, step = np.append(runs[1:], len(pairs)), _PAIRS_AT_ONCE // length
    sums = np.empty((len(runs), 8, RESAMPLES // 8), np.uint8)
    first, second = np.ascontiguousarray(pairs.first), np.ascontiguousarray(pairs.second)  # Or `take` copies them.
    for at in range(0, len(runs), step):
        chunk = slice(at, at + step)
        rows = runs[chunk] + np.arange(length)[:, None]
        kept = resamples.take(first.take(rows, mode="clip"), axis=0)
        kept &= resamples.take(second.take(rows, mode="clip"), axis=0)
        kept[rows >= ends[chunk]] = 0
        sums[chunk] = _count_bits(kept).swapaxes(0, 1)
    counts = [part.sum(axis=0, dtype=np.uint32) for part in np.split(sums, np.searchsorted(runs, starts[1:]))]
    return np.array(counts).swapaxes(1, 2).reshape(len(starts), RESAMPLES)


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
