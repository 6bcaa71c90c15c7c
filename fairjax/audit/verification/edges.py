"""The fixed scores above which the impostor pairs of an all-pairs audit are counted exactly."""

import dataclasses
import functools
import math
from typing import Self

import numpy as np

_MOST_STEPS = 2**15
_FULLEST_STEP = 0.001  # The share of the pilot that one even step may hold.
_FINEST_SCALE = 2.0**23  # Up to it, float32 holds every step's number exactly.
_SCORES_AT_ONCE = 2**16
_LOWEST = -1.001


@dataclasses.dataclass(frozen=True, eq=False)
class _Steps:
    """The multiples of 1 / `scale` from `first` to `last`. The scale is a power of two, so no score is rounded."""

    scale: float
    first: int
    last: int

    @property
    def scores(self) -> np.ndarray:
        return (np.arange(self.first, self.last + 1) / self.scale).astype(np.float32)

    def tally(self, scores: np.ndarray, counts: np.ndarray) -> None:
        """Adds to the `counts` of the scores under the first step, and of those from each step to the next."""
        steps = scores * self.scale
        np.floor(steps, out=steps)
        steps.clip(self.first - 1, self.last, out=steps)
        steps -= self.first - 1
        np.add.at(counts, steps.astype(np.intp), 1)  # Faster than `bincount`, which first seeks the range.


@dataclasses.dataclass(frozen=True, eq=False)
class Edges:
    """Ascending float32 `scores`, which follow a pilot sample of impostor cosines.

    They are even `steps` if those divide the pilot finely, because counting in them is nearly three times as fast as
    sorting. Scores that crowd together, as a collapsed model's do, get the pilot's quantiles instead.
    """

    scores: np.ndarray
    steps: _Steps | None = None

    @classmethod
    def of(cls, pilot: np.ndarray, threshold: float | None) -> Self:
        """The lowest edge is under every cosine, and two more enclose `threshold`."""
        pilot, fixed = np.sort(pilot), [np.float32(_LOWEST)]
        if threshold is not None and abs(threshold) < -_LOWEST:
            fixed += [np.float32(threshold), np.nextafter(np.float32(threshold), np.float32(2))]
        if len(pilot) and pilot[-1] > pilot[0]:
            scale = min(2.0 ** math.floor(math.log2(_MOST_STEPS / float(pilot[-1] - pilot[0]))), _FINEST_SCALE)
            steps = _Steps(scale, math.floor(pilot[0] * scale), math.ceil(pilot[-1] * scale))
            if np.diff(np.searchsorted(pilot, steps.scores), append=len(pilot)).max() <= _FULLEST_STEP * len(pilot):
                return cls(np.union1d(fixed, steps.scores), steps)
        shares = np.concatenate([np.linspace(0, 1, 8192), 1 - np.geomspace(1e-6, 0.1, 4096)])
        quantiles = pilot[(shares * (len(pilot) - 1)).astype(int)] if len(pilot) else pilot
        # A collapsed model's cosines are 1 but for rounding. Binning its impostors would put them below its genuine.
        near_one = 1 + np.arange(-64, 65) * 2.0**-24
        even = np.linspace(_LOWEST, -_LOWEST, 2048)
        return cls(np.unique(np.concatenate([fixed, even, quantiles, near_one]).astype(np.float32)))

    @functools.cached_property
    def _between_steps(self) -> np.ndarray:
        assert self.steps
        return np.flatnonzero(~np.isin(self.scores, self.steps.scores))

    def count_above(self, scores: np.ndarray) -> np.ndarray:
        """Returns how many of the float32 scores are at or above each edge."""
        if self.steps is None:
            return len(scores) - np.searchsorted(np.sort(scores), self.scores)
        others = self._between_steps
        in_steps, above_others = np.zeros(len(self.scores) - len(others) + 1, np.int64), np.zeros(len(others), np.int64)
        for start in range(0, len(scores), _SCORES_AT_ONCE):
            cached = scores[start : start + _SCORES_AT_ONCE]
            self.steps.tally(cached, in_steps)
            above_others += [np.count_nonzero(cached >= edge) for edge in self.scores[others]]
        return np.insert(np.cumsum(in_steps[:0:-1])[::-1], others - np.arange(len(others)), above_others)
