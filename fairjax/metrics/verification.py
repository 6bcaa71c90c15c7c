"""Error rates of one-to-one verification. A pair is accepted when its score is at least the threshold."""

import bisect
import copy
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_SCORES_AT_ONCE = 2**20


def _ascending(scores: np.ndarray) -> np.ndarray:
    """A sorted array may be too large to copy."""
    return scores if np.all(scores[:-1] <= scores[1:]) else np.sort(scores)


class ErrorCurve:
    """The counts of both kinds of error at every threshold.

    Attributes:
        genuine, impostor: the scores, ascending.
        genuine_count, impostor_count: how many pairs they stand for.
    """

    def __init__(self, genuine: ArrayLike, impostor: ArrayLike, repeats: ArrayLike | None = None) -> None:
        """Takes the scores of each class and, optionally, how many pairs have each impostor score."""
        self.genuine, scores = _ascending(np.asarray(genuine, np.float64)), np.asarray(impostor, np.float64)
        if repeats is None:
            self.impostor, self._below = _ascending(scores), np.arange(len(scores) + 1)
        else:
            order = np.argsort(scores, kind="stable")
            self.impostor, self._below = scores[order], np.append(0, np.cumsum(np.asarray(repeats, np.int64)[order]))
        self.genuine_count, self.impostor_count = len(self.genuine), int(self._below[-1])

    def trimmed(self, lowest_genuine: int, highest_genuine: int, highest_impostors: int) -> "ErrorCurve":
        """Returns the curve without these numbers of pairs."""
        curve = copy.copy(self)
        curve.genuine = self.genuine[lowest_genuine : self.genuine_count - highest_genuine]
        curve.genuine_count, curve.impostor_count = len(curve.genuine), self.impostor_count - highest_impostors
        curve.impostor = self.impostor[: np.searchsorted(self._below, curve.impostor_count)]
        curve._below = np.append(self._below[: len(curve.impostor)], curve.impostor_count)
        return curve

    def false_matches(self, threshold: ArrayLike) -> np.ndarray:
        """Returns how many impostor scores are at or above each threshold."""
        return self.impostor_count - self._below[np.searchsorted(self.impostor, threshold)]

    def false_non_matches(self, threshold: ArrayLike) -> np.ndarray:
        """Returns how many genuine scores are below each threshold."""
        return np.asarray(np.searchsorted(self.genuine, threshold))

    def impostor_quantiles(self, fractions: ArrayLike) -> np.ndarray:
        """Returns the impostor scores that have these fractions of the impostor pairs below them."""
        # Against floats, the search would first convert every count.
        counts = (np.asarray(fractions) * self.impostor_count).astype(np.int64)
        positions = np.searchsorted(self._below, counts, side="right") - 1
        return self.impostor[np.minimum(positions, len(self.impostor) - 1)]

    def equal_error(self) -> tuple[float, float]:
        """Returns the EER and its threshold: the mean of FMR and FNMR where they are closest, as in bob.measure."""

        def excess(threshold: float) -> int:  # FNMR - FMR, scaled to integers so that ties are exact
            misses, matches = int(self.false_non_matches(threshold)), int(self.false_matches(threshold))
            return misses * self.impostor_count - matches * self.genuine_count

        candidates = [np.nextafter(max(self.genuine[-1], self.impostor[-1]), np.inf)]
        for scores in (self.genuine, self.impostor):
            crossing = bisect.bisect_left(scores, 0, key=excess)
            candidates.extend(scores[max(crossing - 1, 0) : crossing + 1])
        best = min(candidates, key=lambda threshold: (abs(excess(threshold)), -threshold))
        rate = self.false_matches(best) / self.impostor_count + self.false_non_matches(best) / self.genuine_count
        lower = [
            scores[np.searchsorted(scores, best) - 1] for scores in (self.genuine, self.impostor) if scores[0] < best
        ]
        middle = (max(lower, default=best) + best) / 2
        return float(rate / 2), float(middle if middle > max(lower, default=best) else best)

    def threshold_at(self, fmr: float) -> float:
        """Returns the lowest impostor score whose FMR is at most `fmr`, or one just above them all."""
        allowed = int(fmr * self.impostor_count * (1 + 1e-12))
        position = bisect.bisect_left(self.impostor, -allowed, key=lambda score: -int(self.false_matches(score)))
        if position == len(self.impostor):
            return float(np.nextafter(self.impostor[-1], np.inf))
        return float(self.impostor[position])

    def area(self) -> float:
        """Returns the chance that a genuine pair outscores an impostor pair, ties counting half."""
        total = 0.0
        for scores in np.split(self.genuine, range(_SCORES_AT_ONCE, self.genuine_count, _SCORES_AT_ONCE)):
            below = self._below[np.searchsorted(self.impostor, scores, "left")]
            through = self._below[np.searchsorted(self.impostor, scores, "right")]
            total += np.sum(below + through, dtype=np.float64)
        return float(total / self.genuine_count / (2 * self.impostor_count))


def _checked(scores: ArrayLike, same: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    values, labels = np.asarray(scores, np.float64), np.asarray(same)
    if values.ndim != 1 or values.shape != labels.shape:
        raise ValueError(f"scores and same must be vectors of one length, not {values.shape} and {labels.shape}.")
    if labels.dtype.kind not in "biuf" or not np.isin(labels, (-1, 0, 1)).all():
        raise ValueError("same must hold booleans, 1 and 0, or 1 and -1.")
    if not np.isfinite(values).all():
        raise ValueError(f"{np.sum(~np.isfinite(values))} scores are NaN or infinite. Leave those pairs out.")
    if (labels > 0).all() or not (labels > 0).any():
        raise ValueError("Both genuine and impostor pairs are needed.")
    return values, labels > 0


def equal_error_rate(scores: ArrayLike, same: ArrayLike) -> float:
    """Returns the mean of FMR and FNMR at the threshold where they are closest, as bob.measure does.

    Args:
        scores: [N] finite similarities.
        same: [N] true, or 1, for a genuine pair.

    Examples:
        >>> equal_error_rate([0.9, 0.8, 0.7, 0.3, 0.4, 0.2, 0.1, 0.0], [1, 1, 1, 1, 0, 0, 0, 0])
        0.25
    """
    values, genuine = _checked(scores, same)
    return ErrorCurve(values[genuine], values[~genuine]).equal_error()[0]


def area_under_curve(scores: ArrayLike, same: ArrayLike) -> float:
    """Returns the area under the ROC curve. Takes the arguments of `equal_error_rate`."""
    values, genuine = _checked(scores, same)
    return ErrorCurve(values[genuine], values[~genuine]).area()


def _fold_members(folds: ArrayLike, pairs: int) -> list[np.ndarray]:
    given = np.asarray(folds)
    if not given.ndim:
        if not 2 <= given <= pairs:
            raise ValueError(f"{pairs} pairs cannot make {given} folds.")
        return np.array_split(np.arange(pairs), int(given))
    names = np.unique(given)
    if given.shape != (pairs,) or len(names) < 2:
        raise ValueError(f"folds must give each of the {pairs} pairs one of at least two folds.")
    return [np.flatnonzero(given == name) for name in names]


def ten_fold_accuracy(cosines: ArrayLike, same: ArrayLike, *, folds: ArrayLike = 10) -> tuple[float, float]:
    """Returns the mean and the population STD of the folds' accuracies under insightface's protocol.

    `folds` is a number of consecutive blocks, or each pair's fold. Each is scored at the first of the thresholds
    0, 0.01, …, 3.99 on the squared distance 2 - 2·cosine that is best on the other folds.
    """
    values, genuine = _checked(cosines, same)
    members = _fold_members(folds, len(values))
    thresholds = np.arange(0, 4, 0.01)
    right, sizes = [], []
    for distance, mated in ((2 - 2 * values[fold], genuine[fold]) for fold in members):
        accepted, intruders = (np.searchsorted(np.sort(distance[rows]), thresholds) for rows in (mated, ~mated))
        right.append(accepted + np.sum(~mated) - intruders)
        sizes.append(len(distance))
    best = np.argmax(np.sum(right, axis=0) - right, axis=1)
    accuracies = np.array(right)[np.arange(len(members)), best] / sizes
    return float(accuracies.mean()), float(accuracies.std())


class TrueAccepts(NamedTuple):
    """The mean TAR of the folds, their false accepts in all, and whether tied scores made a threshold stricter."""

    rate: float
    false_accepts: int
    tied: bool


def ten_fold_true_accepts(cosines: ArrayLike, same: ArrayLike, *, far: float, folds: ArrayLike = 10) -> TrueAccepts:
    """Returns insightface's TAR at `far`. Every fold needs both kinds of pair.

    Each fold is scored at the squared distance, interpolated on a grid of 0.001, that gives the other folds an FAR of
    `far`. If impostors crowd into one step of the grid, that distance admits far more of them, and would give a
    collapsed model a TAR of 1. The threshold is then the exact one that keeps the other folds within `far`.
    """
    values, genuine = _checked(cosines, same)
    distance, thresholds = 2 - 2 * values, np.arange(0, 4, 0.001)
    rates, false_accepts, tied = [], 0, False
    for fold in _fold_members(folds, len(values)):
        others = np.sort(np.delete(distance, fold)[~np.delete(genuine, fold)])
        fars = np.searchsorted(others, thresholds) / len(others)
        threshold = np.interp(far, fars, thresholds) if fars[-1] >= far else 0
        # Interpolation alone misses the target by a pair or two.
        if np.searchsorted(others, threshold) > math.ceil(1.1 * far * len(others)) + 1:
            threshold, tied = others[int(far * len(others))], True
        accepted = distance[fold] < threshold
        rates.append(accepted[genuine[fold]].mean())
        false_accepts += int(accepted[~genuine[fold]].sum())
    return TrueAccepts(float(np.mean(rates)), false_accepts, tied)
