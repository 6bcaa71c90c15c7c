"""Holds out people for testing, and images for validation."""

import numpy as np

from fairjax.data.formats.people import People


def hold_out(people: People, *, share: float, max_images: int, seed: int) -> tuple[People, People]:
    """Returns the people to train on, and a random `share` of the people to test on.

    People with one image give no genuine pair, so they are drawn separately. The test side always gets two people
    with several images, and beyond those it stops growing at `max_images`.
    """
    random = np.random.default_rng(seed)
    counts = people.counts
    several = random.permutation(np.flatnonzero(counts > 1))
    single = random.permutation(np.flatnonzero(counts == 1))
    others = np.concatenate([several[2 : round(share * len(several))], single[: round(share * len(single))]])
    drawn = np.concatenate([several[:2], random.permutation(others)])
    held = np.isin(people.labels, drawn[(np.cumsum(counts[drawn]) <= max_images) | (np.arange(len(drawn)) < 2)])
    return people.take(~held), people.take(held)


def validation_mask(labels: np.ndarray, *, share: float, seed: int) -> np.ndarray:
    """Marks `share` of each person's images, and leaves each person at least one unmarked.

    Each person's count is rounded up or down at random, so that the share also holds over people with few images.
    """
    marked = np.zeros(len(labels), bool)
    if not share:
        return marked
    random = np.random.default_rng([seed, 1])
    counts = np.bincount(labels)
    wanted = np.floor(np.round(share * counts, 9) + random.random(len(counts))).astype(int)
    wanted = np.minimum(wanted, np.maximum(counts - 1, 0))
    order = np.lexsort((random.random(len(labels)), labels))
    marked[order] = np.repeat(np.tile([True, False], len(counts)), np.stack([wanted, counts - wanted], axis=1).ravel())
    return marked
