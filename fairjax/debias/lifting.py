"""Fits the lift. Two faces at the height h score h + (1 − h)·s in place of s.

Faces whose impostors score low are lifted, until they need the same threshold as the crowded ones. Each face's height
is a mean over kinds of face: the given groups, or small pools of people who lie together in the spectral coordinates.
"""

import dataclasses

import numpy as np
from scipy import special
from scipy.cluster import vq

from fairjax.debias.discovery import MIN_GROUP, Sample
from fairjax.debias.pools import gather_pools
from fairjax.debias.recentring import fit_recentring
from fairjax.debias.rows import random_ranks
from fairjax.debias.steps import GroupModel, Lift, Recentring
from fairjax.debias.thresholds import sample_threshold
from fairjax.debias.vectors import means_by, normalized, softmax

# Pairs within a group match more often than pairs at large, by about this factor once the groups are even.
WITHIN_GROUP = 2.5
_RATES = np.geomspace(0.005, 0.05, 8)
_MOST_PEOPLE, _MOST_ROWS_EACH = 600, 3
_MOST_POOLS = 128
_PARTS = 3
_SHARPNESS = 2.0
_OWN_SHARE = 0.3
_CROWDED, _TYPICAL = 0.65, 0.5  # Quantiles of the need. The ramp runs between the means beyond them.
_ALIKE = 0.3  # The least cosine of two people's coordinates.
_FOUND_SHARE = 0.72  # People who were put together for being close overstate the gap of a real group.
# A service may keep its old threshold. So beyond the room that recentring makes, a given group is lifted at most this
# high, or by this share of a wider gap.
_SAFE_HEIGHT, _SAFE_SHARE = 0.065, 0.65
# Near 0 the square root is steep, and a small doubt about the kind pulls a person's images apart.
_BASE = 0.2
_SAFE_FACTOR_EACH = 0.7  # For each coordinate that stands out.
_HEIGHTS = (0.0001, 0.9)


@dataclasses.dataclass(frozen=True)
class Kinds:
    """Kinds of face, and a sample of each.

    Attributes:
        model, anchors, anchor_biases: as in a `Lift`. Given groups have no anchors.
        rows: [N] some rows of the input.
        outputs: [N, outputs] the model's, as if each row's person had not been learnt.
        kinds: [N] each row's kind.
        groups: [kinds] the group that each kind is checked in.
        clusters: [kinds, clusters] each kind's share of the few clusters that a report shows, if none were given.
    """

    model: GroupModel
    rows: np.ndarray
    outputs: np.ndarray
    kinds: np.ndarray
    groups: np.ndarray
    anchors: np.ndarray | None = None
    anchor_biases: np.ndarray | None = None
    clusters: np.ndarray | None = None

    def shares(self, outputs: np.ndarray) -> np.ndarray:
        """Returns each row's probability of each kind."""
        return softmax(outputs if self.anchors is None else outputs @ self.anchors + self.anchor_biases)


def given_kinds(sample: Sample, groups: np.ndarray, rng: np.random.Generator) -> Kinds:
    """`groups` has a number from 0, or -1, for each person of the sample."""
    model, logits = sample.learn(groups)
    chosen = (groups >= 0) & (random_ranks(groups + 1, rng) < _MOST_PEOPLE)
    kept = chosen[sample.people] & (random_ranks(sample.people, rng) < _MOST_ROWS_EACH)
    own = groups[sample.people[kept]]
    return Kinds(model, sample.rows[kept], logits[kept], own, np.arange(logits.shape[1]))


def _grouped(centres: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gathers pools into groups, the largest first. Few clusters would merge small groups, so there are many."""
    means = vq.kmeans(centres, min(2 * centres.shape[1] + 1, len(centres)), rng=rng)[0]
    sizes = np.bincount(vq.vq(centres, means)[0], minlength=len(means))
    return vq.vq(centres, means[np.argsort(-sizes, kind="stable")])[0]


def find_kinds(sample: Sample, rng: np.random.Generator) -> Kinds | None:
    """Returns None if the people are no more clustered than chance."""
    found = sample.find(rng)
    if found is None:
        return None
    coordinates, clusters = found
    model, outputs = sample.learn_coordinates(coordinates)
    kept = np.flatnonzero(random_ranks(sample.people, rng) == 0)
    pools = gather_pools(outputs[kept], max(MIN_GROUP, len(kept) // _MOST_POOLS))
    centres = means_by(pools, outputs[kept])
    anchors, biases = _SHARPNESS * centres.T, -_SHARPNESS / 2 * np.vecdot(centres, centres)
    clusters = means_by(pools, np.eye(clusters.max() + 1)[clusters[sample.people[kept]]])
    return Kinds(model, sample.rows[kept], outputs[kept], pools, _grouped(centres, rng), anchors, biases, clusters)


def _needed(rows: np.ndarray, pairs: np.ndarray, fmr: float) -> float:
    """Returns the threshold for the [N, N] chosen pairs. Few score that high, so it is a Gaussian's with their tail."""
    scores = (rows @ rows.T)[pairs]
    reach = special.ndtri(WITHIN_GROUP * fmr) / special.ndtri(_RATES).mean()
    return float(scores.mean() + reach * (np.quantile(scores, 1 - _RATES).mean() - scores.mean()))


def _needs(kinds: Kinds, rows: np.ndarray, people: np.ndarray, fmr: float, parts: int = 1) -> np.ndarray:
    """Returns each kind's threshold. People are paired only within one of so many parts, by their number."""
    needs = []
    for kind in range(kinds.kinds.max() + 1):
        own = people[kinds.kinds == kind]
        pairs = (own[:, None] < own) & (own[:, None] % parts == own % parts)
        needs.append(_needed(rows[kinds.kinds == kind], pairs, fmr))
    return np.array(needs)


def _recentred_apart(unit: np.ndarray, people: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns the embeddings of `rows`, each under a recentring that never saw its part of the people."""
    recentred, rng = unit[rows], np.random.default_rng(0)
    for part in np.unique(people[rows] % _PARTS):
        held = people[rows] % _PARTS == part
        others = np.where(np.isin(people, people[rows[held]]), -1, people)
        recentred[held] = fit_recentring(unit, others, rng).apply(recentred[held])
    return recentred


def _given_profile(kinds: Kinds, needs: np.ndarray) -> tuple[np.ndarray, float]:
    gaps = (needs.max() - needs) / np.maximum(1 - needs, 0.01)
    # A face is partly taken for other groups, so the heights are set wider apart than their effect.
    confusion = means_by(kinds.kinds, kinds.shares(kinds.outputs))
    heights = np.linalg.lstsq(confusion, gaps, rcond=0.2)[0]
    return heights / max(gaps.max(), 1e-9), gaps.max()


def _found_profile(kinds: Kinds, rows: np.ndarray, needs: np.ndarray, fmr: float) -> tuple[np.ndarray, float]:
    # A pool's own need is noisy. It also understates a small group's, whose pools take in strangers, and overstates a
    # large group's, whose pools are narrower than it is. So it is drawn towards its trend with the distance from the
    # typical face.
    distances = np.linalg.norm(means_by(kinds.kinds, kinds.outputs), axis=1)
    trend = np.polynomial.Polynomial.fit(distances, needs, 1)(distances)
    needs = trend + _OWN_SHARE * (needs - trend)
    each = kinds.shares(kinds.outputs) @ needs
    top = each[each >= np.quantile(each, _CROWDED)].mean()
    typical = each <= np.quantile(each, _TYPICAL)
    profile = (top - needs) / max(top - each[typical].mean(), 1e-9)

    crowded = np.argsort(-each)[: max(np.sum(each > top), MIN_GROUP)]
    directions = normalized(kinds.outputs[crowded])
    likeness = (directions @ directions.T)[np.triu_indices(len(crowded), 1)]
    alike = np.triu(directions @ directions.T >= min(_ALIKE, np.quantile(likeness, 0.9)), 1)
    high = _needed(rows[crowded], alike, fmr)
    low = _needed(rows[typical], ~np.tri(typical.sum(), dtype=bool), fmr)
    return profile, _FOUND_SHARE * max(high - low, 0) / max(1 - low, 0.01)


def height_for(factor: float, unit: np.ndarray, people: np.ndarray, fmr: float) -> float:
    """Returns the height that would multiply the FMR at the model's threshold by `factor`, if all were lifted to it."""
    old, loose = sample_threshold(unit, people, fmr), sample_threshold(unit, people, factor * fmr)
    return (old - loose) / max(1 - loose, 0.01)


def lowered(lift: Lift, most: float) -> Lift:
    """Scales the lift down, if need be, so that its highest height is at `most` so far above its lowest."""
    base, top = lift.bounds
    share = min(most * (1 - base) / max(top - base, 1e-9), 1)
    limits = np.array([base, base + share * (top - base)], np.float32)
    return dataclasses.replace(lift, heights=base + share * (lift.heights - base), limits=limits)


def fit_lift(unit: np.ndarray, people: np.ndarray, kinds: Kinds, recentring: Recentring | None, fmr: float) -> Lift:
    """Sets the heights so that every kind needs the same threshold, as far as is safe, after any recentring.

    A kind's profile is about 0 if it is among the most crowded, and 1 if it is among the least.
    """
    rows, room = unit[kinds.rows], 0.0
    if recentring:
        rows = recentring.apply(rows)
        old, new = sample_threshold(unit, people, fmr), sample_threshold(unit, people, fmr, recentring.apply)
        room = max(old - new, 0) / max(1 - new, 0.01)
    needs = _needs(kinds, rows, people[kinds.rows], fmr)
    if kinds.anchors is not None:
        profile, gap = _found_profile(kinds, rows, needs, fmr)
    elif recentring:
        # Recentring flatters a small group's own people, and does worse when fitted to fewer. The mean is fair.
        apart = _needs(kinds, _recentred_apart(unit, people, kinds.rows), people[kinds.rows], fmr, _PARTS)
        profile, gap = _given_profile(kinds, (needs + apart) / 2)
    else:
        profile, gap = _given_profile(kinds, needs)
    if kinds.anchors is None:
        ceiling = room + (1 - room) * max(_SAFE_HEIGHT, _SAFE_SHARE * gap)
    else:
        # A crowded group that was not found is lifted with the majority, and gains less room from recentring. The fewer
        # coordinates stand out, the likelier such a group is.
        ceiling = max(room, height_for(max(_SAFE_FACTOR_EACH * len(kinds.anchors), 2), unit, people, fmr))
    rise = min(gap, ceiling)
    base = min(_BASE, room, max(ceiling - rise, 0) / max(1 - rise, 0.01))
    heights = (base + (1 - base) * rise * profile).astype(np.float32)
    limits = np.clip([base, base + (1 - base) * rise], *_HEIGHTS).astype(np.float32)
    axis = np.linalg.eigh(rows.T @ rows)[1][:, 0]
    return Lift(kinds.model, heights, axis, limits, kinds.anchors, kinds.anchor_biases)
