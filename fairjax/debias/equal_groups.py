"""The FMR ratio that groups would show by chance, if the model served them equally."""

import numpy as np

_SHUFFLES = 200


def equal_groups_ratio(false_matches: np.ndarray, people: np.ndarray, groups: np.ndarray) -> float:
    """Returns the mean of the highest group FMR over the lowest, with the groups shuffled among those who have one.

    The lowest FMR counts at least half a false match.

    Args:
        false_matches: [M, 2] the two people of each false match, among all pairs of the images.
        people: [N] each image's person, from 0.
        groups: each person's group, from 0, or -1.
    """
    known = np.flatnonzero(groups >= 0)
    images = np.bincount(people)[known]
    first, second = np.searchsorted(known, false_matches[(groups[false_matches] >= 0).all(axis=1)]).T
    rng, ratios = np.random.default_rng(0), []
    for _ in range(_SHUFFLES):
        shuffled = rng.permutation(groups[known])
        pairs = (np.bincount(shuffled, images) ** 2 - np.bincount(shuffled, images**2)) / 2
        matches = np.bincount(shuffled[first], shuffled[first] == shuffled[second], len(pairs))
        matches, pairs = matches[pairs > 0], pairs[pairs > 0]
        lowest = np.min(np.maximum(matches, 0.5) / pairs, initial=1)
        ratios.append(np.max(matches / pairs, initial=lowest) / lowest)
    return float(np.mean(ratios))
