"""Generated embeddings in which a rare group is crowded together, or fills fewer dimensions."""

import numpy as np

from fairjax.debias import DebiasMap
from fairjax.debias.discovery import Sample
from fairjax.debias.lifting import find_kinds, fit_lift
from fairjax.debias.recentring import fit_recentring
from fairjax.debias.rows import directions


def crowded(people=600, *, size=32, images=2, crowding=1.3, noise=0.45, seed=0):
    """Returns the arrays of an embedding file. Seeds give other people from the same two groups."""
    centre, rng = np.random.default_rng(99).standard_normal(size), np.random.default_rng(seed)
    rare, identity = np.arange(people) % 5 == 0, np.repeat(np.arange(people), images)
    faces = rng.standard_normal((people, size)) + crowding * rare[:, None] * centre
    embeddings = faces[identity] + noise * rng.standard_normal((len(identity), size))
    return {"embeddings": embeddings, "identity": identity, "group": np.where(rare, "rare", "usual")[identity]}


def narrowed(people=600, *, size=64, seed=0):
    """As a margin loss leaves them: both groups are centred on the origin, and the rare one fills fewer dimensions."""
    arrays, axes = crowded(people, size=size, crowding=0, seed=seed), np.arange(size)
    rare, usual = np.where(axes < size // 3, 1, 0.3), np.where(axes < size // 3, 0.6, 1)
    return arrays | {"embeddings": arrays["embeddings"] * np.where(arrays["group"][:, None] == "rare", rare, usual)}


def blocks(shares, strengths, people=1500, *, seed=0):
    """Each group has its own 16 of 64 or more dimensions, which are so many times as wide as the others."""
    size = 16 * max(len(shares), 4)
    arrays, rng = crowded(people, size=size, crowding=0, seed=seed), np.random.default_rng(seed)
    group = rng.choice(len(shares), people, p=shares)[arrays["identity"]]
    scales = np.where(np.arange(size) // 16 == group[:, None], np.array(strengths)[group, None], 1)
    return arrays | {"embeddings": arrays["embeddings"] * scales, "group": group.astype(str)}


def every_step(arrays):
    """Returns a map that recentres and lifts, whether or not that would pass the check."""
    unit, people, rng = directions(arrays["embeddings"]), arrays["identity"], np.random.default_rng(0)
    kinds, recentring = find_kinds(Sample(unit, people, rng), rng), fit_recentring(unit, people, rng)
    return DebiasMap(recentring.centre, recentring, lift=fit_lift(unit, people, kinds, recentring, 0.01))


def cosines(embeddings):
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    return unit @ unit.T


def rates(scores, arrays, fmr=0.01):
    """Returns the rare group's FMR over the other's, the FNMR and the safe FNMR, by plain counting."""
    identity, group = arrays["identity"], arrays["group"]
    impostor, genuine = identity[:, None] < identity, scores[np.triu(identity[:, None] == identity, 1)]

    def threshold(values):
        return np.sort(values)[-int(fmr * len(values))]

    inside = [scores[impostor & np.outer(group == name, group == name)] for name in ("rare", "usual")]
    shared = threshold(scores[impostor])
    rare, usual = (max(np.sum(values >= shared), 0.5) / len(values) for values in inside)
    return rare / usual, np.mean(genuine < shared), np.mean(genuine < max(map(threshold, inside)))
