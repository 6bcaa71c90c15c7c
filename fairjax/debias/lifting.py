"""The lift: z = √(1 − h)·x + √h·axis, where the height h depends on the group that x seems to belong to.

Two faces at the height h score h + (1 − h)·s in place of s. A group whose impostors score low is lifted higher, until
it needs the same threshold as the others. None is lifted so high that the model's own threshold would accept more of
its impostors than it did of the worst group's, since a service may go on using that threshold.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy import special

from fairjax.debias.discovery import GroupModel, Sample
from fairjax.debias.recentring import Recentring, fit_recentring
from fairjax.debias.rows import random_ranks
from fairjax.debias.thresholds import sample_threshold
from fairjax.debias.vectors import normalized

HEIGHTS = (0.0001, 0.9)
_FORMAT_2_HEIGHTS = (0.01, 0.9)
# Near 0 the square root is steep, and a small doubt about the group would pull a person's images apart. So the
# groups are lifted this high where that is safe.
_LOWEST_GROUP, _MEAN_HEIGHT = 0.05, 0.25
_FOUND_SHARE = 0.7  # People who were put together for being close overstate the highest FMR of a real group.
_SPREAD_WEIGHT = 2.5
_MOST_PEOPLE, _MOST_ROWS_EACH, _MOST_PAIRS = 600, 5, 200_000
_RATES = np.geomspace(0.005, 0.05, 8)
# Pairs within a group match more often than pairs at large, by about this factor once the groups are even.
WITHIN_GROUP = 2.5
_FOLDS, _REPEATS, _MANY_PEOPLE = 3, 3, 3000


@dataclasses.dataclass(frozen=True, eq=False)
class Lift:
    """The height is softmax(logits) · heights − |x · spread|, kept within `bounds`.

    Attributes:
        groups: gives the logits, from the model's own embedding.
        heights: [groups].
        spread: [size, size] such that |x · spread| is in proportion to the spread of x's impostor scores.
        axis: [size] the direction of least variance, which x gives up so that the size stays the same.
        limits: [2] the lowest and the highest height. Format 2 has none.
    """

    groups: GroupModel
    heights: np.ndarray
    spread: np.ndarray
    axis: np.ndarray
    limits: np.ndarray | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        return _FORMAT_2_HEIGHTS if self.limits is None else (float(self.limits[0]), float(self.limits[1]))

    def apply(self, unit: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Lifts `rows`, which are the model's embeddings `unit`, recentred or not."""
        heights = special.softmax(self.groups.logits(unit), axis=1) @ self.heights
        heights = np.clip(heights - np.linalg.norm(rows @ self.spread, axis=1), *self.bounds)[:, None]
        flat = normalized(rows - np.outer(rows @ self.axis, self.axis))
        return normalized(np.sqrt(1 - heights) * flat + np.sqrt(heights) * self.axis)


@dataclasses.dataclass(frozen=True)
class LearntGroups:
    """A group model, with what calibrating a lift needs.

    Attributes:
        rows, groups: [N] some rows of the input, and the group of each or -1.
        shares: [N, groups] their probabilities of each group, as if their person had not been learnt.
        mix: [groups] the mean of those over the whole sample.
        are_found: whether the groups were found and not given. Group 0 is then the largest.
    """

    model: GroupModel
    rows: np.ndarray
    groups: np.ndarray
    shares: np.ndarray
    mix: np.ndarray
    are_found: bool


def learn_groups(
    sample: Sample, groups: np.ndarray, rng: np.random.Generator, *, are_found: bool = False
) -> LearntGroups:
    """`groups` has one entry for each person of the sample."""
    model, logits = sample.learn(groups)
    chosen = random_ranks(groups + 1, rng) < _MOST_PEOPLE
    kept = chosen[sample.people] & (random_ranks(sample.people, rng) < _MOST_ROWS_EACH)
    shares = special.softmax(logits, axis=1)
    return LearntGroups(
        model, sample.rows[kept], groups[sample.people[kept]], shares[kept], shares.mean(axis=0), are_found
    )


def _recentred_apart(
    unit: np.ndarray, people: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields positions in `rows`, and their embeddings under a recentring that never saw their people."""
    for _ in range(_REPEATS if len(np.unique(people)) < _MANY_PEOPLE else 1):
        for fold in np.array_split(rng.permutation(np.unique(people[rows])), _FOLDS):
            held = np.flatnonzero(np.isin(people[rows], fold))
            yield held, fit_recentring(unit, np.where(np.isin(people, fold), -1, people), rng).apply(unit[rows[held]])


def _impostors(
    views: list[tuple[np.ndarray, np.ndarray]], members: np.ndarray, people: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns both sides and the cosine of a sample of the impostor pairs among `members`, from all the views."""
    parts = []
    for positions, embeddings in views:
        inside, embeddings = positions[members[positions]], embeddings[members[positions]]
        first, second = np.nonzero(people[inside, None] < people[inside])
        parts.append((inside[first], inside[second], (embeddings @ embeddings.T)[first, second]))
    first, second, scores = map(np.concatenate, zip(*parts, strict=True))
    kept = rng.random(len(scores)) < _MOST_PAIRS / len(scores)
    return first[kept], second[kept], scores[kept]


def _tail(scores: np.ndarray) -> tuple[float, float]:
    """Returns the mean and the deviation of a Gaussian with the same upper tail. A small group has few high scores."""
    return scores.mean(), (scores.mean() - np.quantile(scores, 1 - _RATES).mean()) / special.ndtri(_RATES).mean()


def _old_operating_point(
    unit: np.ndarray, people: np.ndarray, learnt: LearntGroups, members: list[np.ndarray], fmr: float
) -> tuple[float, float]:
    """Returns the model's own threshold, and the highest FMR that a lifted group may have at it."""
    rng = np.random.default_rng(0)
    threshold = sample_threshold(unit, people, fmr)
    views = [(np.arange(len(learnt.rows)), unit[learnt.rows])]
    means, deviations = np.transpose([_tail(_impostors(views, own, people[learnt.rows], rng)[2]) for own in members])
    highest = special.ndtr((means - threshold) / np.maximum(deviations, 1e-9)).max()
    share = _FOUND_SHARE if learnt.are_found else 1.0
    return threshold, float(np.clip(share * highest, fmr, 0.5))


def fit_lift(
    unit: np.ndarray,
    people: np.ndarray,
    learnt: LearntGroups,
    recentring: Recentring | None,
    fmr: float,
    rng: np.random.Generator,
) -> Lift:
    """Sets the heights so that every group needs the same threshold, as far as is safe, after any recentring."""
    rows = unit[learnt.rows] if recentring is None else recentring.apply(unit[learnt.rows])
    axis = np.linalg.eigh(rows.T @ rows)[1][:, 0]
    variances, axes = np.linalg.eigh(np.cov(rows.T, dtype=np.float32))
    # Recentring has already evened out the people of one group. Within a found group, this term would lift
    # any minority that it hides.
    spread = (0 if recentring or learnt.are_found else _SPREAD_WEIGHT) * axes * np.sqrt(np.maximum(variances, 0))
    spreads = np.linalg.norm(rows @ spread, axis=1)

    # Recentring flatters a small group's own people, and does worse when fitted to fewer. Both views together are fair.
    views = [(np.arange(len(rows)), rows)]
    if recentring is not None:
        views += _recentred_apart(unit, people, learnt.rows, rng)
    members = [learnt.groups == group for group in range(learnt.shares.shape[1])]
    pairs = [_impostors(views, own, people[learnt.rows], rng) for own in members]
    usual = np.array([spreads[own].mean() for own in members])

    old_threshold, most_fmr = _old_operating_point(unit, people, learnt, members, fmr)

    def settled(levels: np.ndarray, ceilings: np.ndarray) -> np.ndarray:
        if learnt.are_found:
            # A small found group may mix several real ones. It then looks better served than any of them is.
            levels = np.minimum(levels, levels[0])
        wanted = max(_MEAN_HEIGHT - learnt.mix @ levels, _LOWEST_GROUP - levels.min())
        offset = max(min(wanted, (ceilings - levels).min()), -levels.min())
        return np.minimum(levels + offset, np.clip(ceilings, 0, HEIGHTS[1]))

    levels = np.full(len(members), _MEAN_HEIGHT)
    for _ in range(6):
        height = np.clip(learnt.shares @ (levels + usual) - spreads, *HEIGHTS)
        flat, up = np.sqrt(1 - height), np.sqrt(height)
        means, deviations = np.transpose([_tail(flat[i] * flat[j] * scores + up[i] * up[j]) for i, j, scores in pairs])
        needed = means - deviations * special.ndtri(WITHIN_GROUP * fmr)
        safe = means - deviations * special.ndtri(most_fmr)
        ceilings = levels + (old_threshold - safe) * (1 - levels) / np.maximum(1 - safe, 0.01)
        levels = levels + (learnt.mix @ needed - needed) * (1 - levels) / np.maximum(1 - needed, 0.01)
        levels = settled(levels, ceilings)

    # A small group's level is uncertain, so it is drawn towards the others' (empirical Bayes).
    sizes = np.array([len(np.unique(people[learnt.rows[own]])) for own in members])
    noise = np.array([scores.var() for _, _, scores in pairs]) / sizes
    levels = settled(levels + (levels.mean() - levels) * noise / (noise + levels.var(ddof=1) + 1e-12), ceilings)
    return Lift(learnt.model, (levels + usual).astype(np.float32), spread, axis, np.array(HEIGHTS, np.float32))
