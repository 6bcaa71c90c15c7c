"""The steps of a map, as they are stored and applied. Each takes float32 rows of length 1, and maps each on its own."""

import dataclasses

import numpy as np

from fairjax.debias.vectors import normalized, softmax

# Part of the format. Without the cap, a person who was in the fit would have their own pool subtracted from them.
CAP_RANK = 3
ROWS_AT_ONCE = 512
_FORMAT_2_HEIGHTS = (0.01, 0.9)


def capped(affinities: np.ndarray) -> np.ndarray:
    """Lowers the highest values of each row to its `CAP_RANK`-th highest."""
    return np.minimum(affinities, np.partition(affinities, -CAP_RANK, axis=1)[:, -CAP_RANK, None])


@dataclasses.dataclass(frozen=True, eq=False)
class Recentring:
    """Gives unit((x − softmax(capped(q · keysᵀ) + log_weights) · shifts) · scaling).

    Here q = unit((x − centre) · metric).

    Attributes:
        centre: [size] the mean embedding.
        metric: [size, size] a whitening, after which the cosine says who is similar.
        keys, log_weights, shifts: [pools, size], [pools] and [pools, size], for each pool of similar people.
        scaling: [size, size] shrinks the directions in which one person's images vary. Format 1 has none.
    """

    centre: np.ndarray
    metric: np.ndarray
    keys: np.ndarray
    log_weights: np.ndarray
    shifts: np.ndarray
    scaling: np.ndarray | None = None

    def apply(self, unit: np.ndarray) -> np.ndarray:
        affinities = capped(normalized((unit - self.centre) @ self.metric) @ self.keys.T)
        rows = unit - softmax(affinities + self.log_weights) @ self.shifts
        return normalized(rows if self.scaling is None else rows @ self.scaling)


@dataclasses.dataclass(frozen=True, eq=False)
class GroupModel:
    """With q = unit((x − centre) · whitening), logit k is q · forms[k] · q + q · slopes[:, k] + biases[k].

    The shapes are [size], [size, rank], [logits, rank, rank], [rank, logits] and [logits].
    """

    centre: np.ndarray
    whitening: np.ndarray
    forms: np.ndarray
    slopes: np.ndarray
    biases: np.ndarray

    def logits(self, unit: np.ndarray) -> np.ndarray:
        parts = []
        for rows in np.split(unit, range(ROWS_AT_ONCE, len(unit), ROWS_AT_ONCE)):
            query = normalized((rows - self.centre) @ self.whitening)
            squares = [np.vecdot(query @ form, query) for form in self.forms]
            parts.append(np.stack(squares, axis=1) + query @ self.slopes + self.biases)
        return np.concatenate(parts)


@dataclasses.dataclass(frozen=True, eq=False)
class Lift:
    """Gives √(1 − h)·x + √h·axis, where the height h is softmax(logits) · heights, kept within `bounds`.

    Attributes:
        groups: gives the logits, from the model's own embedding.
        heights: [kinds].
        axis: [size] the direction of least variance, which x gives up so that the size stays the same.
        limits: [2] the lowest and the highest height. Format 2 has none.
        anchors, anchor_biases: [coordinates, kinds] and [kinds]. With these, `groups` gives coordinates, and the logits
            are coordinates · anchors + anchor_biases.
        spread: [size, size]. Formats 2 and 3 take |x · spread| from the height.
    """

    groups: GroupModel
    heights: np.ndarray
    axis: np.ndarray
    limits: np.ndarray | None = None
    anchors: np.ndarray | None = None
    anchor_biases: np.ndarray | None = None
    spread: np.ndarray | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return _FORMAT_2_HEIGHTS if self.limits is None else (float(self.limits[0]), float(self.limits[1]))

    def apply(self, unit: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Lifts `rows`, which are the model's embeddings `unit`, recentred or not."""
        logits = self.groups.logits(unit)
        if self.anchors is not None:
            logits = logits @ self.anchors + self.anchor_biases
        heights = softmax(logits) @ self.heights
        if self.spread is not None:
            heights -= np.linalg.norm(rows @ self.spread, axis=1)
        heights = np.clip(heights, *self.bounds)[:, None]
        flat = normalized(rows - np.outer(rows @ self.axis, self.axis))
        return normalized(np.sqrt(1 - heights) * flat + np.sqrt(heights) * self.axis)
