"""Tells whether two audits were made on the same evaluation set."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from fairjax.audit.evidence.groups import GroupFamily

_ROWS_AT_ONCE = 2**14


def scramble(words: np.ndarray) -> np.ndarray:
    """Hashes each word with SplitMix64's finaliser, so that different sets of rows have different sums."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> 31)


def fingerprint(
    names: Sequence[object], units: np.ndarray, families: list[GroupFamily], same: np.ndarray | None
) -> str:
    """Returns a digest that ignores the order of the rows, and of the two images in a pair.

    Args:
        names: the identities, and anything else that tells the set from another.
        units: [images] or [pairs, 2] the number of each image's identity.
        families: groups, whose codes have the shape of `units`.
        same: [pairs] which are genuine, or None where the set is all pairs of the images.
    """
    labels, columns, total = [], [], 0
    for family in families:
        groups = sorted(family.groups, key=lambda group: group.label)
        labels += [(group.label, group.either) for group in groups]
        columns += [group.codes for group in (groups if family.overlapping else groups[:1])]
    for start in range(0, len(units), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        images = scramble(units[rows].astype(np.uint64) + 1)
        for codes in columns:
            images = scramble(images + codes[rows].astype(np.uint64))
        total += int(np.sum(images if same is None else scramble(images[:, 0] + images[:, 1] + same[rows])))
    return hashlib.sha256(json.dumps([list(names), labels, len(units), total % 2**64]).encode()).hexdigest()[:32]
