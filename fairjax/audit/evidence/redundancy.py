"""Finds input that adds no evidence: pairs or embeddings that are repeated, and images compared with themselves.

Where a table does not name its images, two rows may be equal by chance, because scores are rounded. Equal rows are
then taken for repeats only if there are far more of them than chance would give.
"""

import numpy as np
from scipy import ndimage

from fairjax.audit.evidence.fingerprint import scramble
from fairjax.audit.intervals.pairs import link_keys
from fairjax.labels.tables import Coded, factorize

# One person's scores lie closer together than everyone's, so they tie more often even without repeats.
_TIES_OVER_CHANCE = 4
_FEW_TIES = 10
_FEWEST_VALUES = 100


def _number_rows(*columns: np.ndarray) -> np.ndarray:
    """Returns a number for each row, equal where the rows are equal in every column."""
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        distinct, codes = np.unique(column, return_inverse=True)
        numbers = np.unique(numbers * len(distinct) + codes, return_inverse=True)[1]
    return numbers


def _repeats(numbers: np.ndarray) -> np.ndarray:
    """Returns the entries that are left once one of each value is removed."""
    ordered = np.sort(numbers)
    return ordered[1:][ordered[1:] == ordered[:-1]]


def _later_copies(numbers: np.ndarray) -> np.ndarray:
    if not len(_repeats(numbers)):  # Sorting values is several times faster than sorting their positions.
        return np.zeros(len(numbers), bool)
    copies = np.ones(len(numbers), bool)
    copies[np.unique(numbers, return_index=True)[1]] = False
    return copies


def _ties(numbers: np.ndarray) -> int:
    """Returns in how many ways two equal entries can be chosen."""
    further = np.unique(_repeats(numbers), return_counts=True)[1]
    return int(np.sum(further * (further + 1) // 2))


def repeated_images(images: Coded) -> np.ndarray:
    """Marks the pairs [N, 2] of one image with itself, and those listed earlier in either order."""
    names, codes = factorize(images)
    low, high = np.minimum(*codes.T), np.maximum(*codes.T)
    named = low > 0 if names[0] == "" else True
    return named & ((low == high) | _later_copies(link_keys(low, high)))


def repeated_between_people(scores: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Marks the pairs of one kind that have the score and the two people [N, 2] of an earlier pair.

    Chance is measured by how often pairs of different people tie.
    """
    links = link_keys(*people.T)
    rows = scramble(links.view(np.uint64)) ^ (scores + 0.0).view(np.uint64)  # The sum turns -0 into 0.
    tied = _ties(rows)
    if tied <= _FEW_TIES:
        return np.zeros(len(scores), bool)
    linked = _ties(links)
    unlinked = len(scores) * (len(scores) - 1) // 2 - linked
    by_chance = linked * (_ties(scores) - tied) / unlinked if unlinked else linked
    return _later_copies(rows) if tied > _TIES_OVER_CHANCE * by_chance + _FEW_TIES else np.zeros(len(scores), bool)


def _is_clumped(values: np.ndarray, counts: np.ndarray) -> bool:
    """Tests whether the counts of ascending distinct scores vary more than Poisson counts would.

    Each count is set against those one rounding step below and above it. The statistic is about 1 by chance, and
    about k if every pair is listed k times. The lowest and highest scores are skipped, as matchers often clip.
    """
    if len(values) < _FEWEST_VALUES:
        return False
    gaps = np.diff(values[:-1])
    step = ndimage.grey_opening(gaps, 21)  # The least gap nearby, since in half precision it depends on the score.
    # The histogram has one bin a step. Long gaps are shortened, which leaves its second differences as they are.
    positions = np.cumsum(np.minimum(np.rint(gaps / step), 3).astype(int))
    histogram = np.bincount(positions - positions[0], counts[1:-1])
    dispersion = np.square(np.diff(histogram, 2)).sum() / (6 * histogram.sum())
    return bool(dispersion > 1.3 + 6 / np.sqrt(len(values)))


def repeated_scores(scores: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
    """Marks the pairs of one kind that have the score and the groups of an earlier pair, where people are unknown."""
    repeated = np.zeros(len(scores), bool)
    cells = _number_rows(np.zeros(len(scores), bool), *groups)
    for rows in np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells))[:-1]):
        if _is_clumped(*np.unique(scores[rows], return_counts=True)):
            repeated[rows] = _later_copies(scores[rows])
    return repeated


def self_comparisons(genuine: np.ndarray, *, distances: bool) -> np.ndarray:
    """Marks a spike of perfect genuine scores, which is what the diagonal of a score matrix leaves.

    `genuine` holds cosines, or negated distances. A matcher that saturates has no such spike, as many of its scores
    are nearly perfect too.
    """
    shortfall = np.abs(genuine - (0 if distances else 1))
    perfect = shortfall < 1e-5
    nearly = np.sum(~perfect & (shortfall < 0.05))
    is_top = not np.any(genuine[~perfect] > (0 if distances else 1))
    is_graded = len(genuine) - len(_repeats(genuine)) > _FEW_TIES
    return perfect & (is_top and is_graded and 2 * nearly + _FEW_TIES < perfect.sum() < 0.9 * len(genuine))


def repeated_embeddings(unit: np.ndarray, identity: np.ndarray) -> np.ndarray:
    """Marks the rows that equal an earlier row of the same person."""
    digests = np.array([hash(row.tobytes()) for row in unit], np.int64)
    return _later_copies(_number_rows(identity, digests))
