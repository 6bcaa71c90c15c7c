"""The FMR between every two groups of a family, at the shared threshold."""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from fairjax.audit.intervals.people import PersonCounts, effective_count
from fairjax.audit.intervals.rates import Rate
from fairjax.audit.verification.findings import FamilyFindings, FmrMatrix

MOST_GROUPS = 16
# Takes two groups' numbers, and returns how many impostor pairs each person of the first has with the second.
Tally = Callable[[int, int], np.ndarray]


def tally_listed(codes: np.ndarray, people: np.ndarray, units: int, weights: np.ndarray | None = None) -> Tally:
    """Counts pairs, given [P, 2] their images' groups and people."""
    across = (codes[:, 0] != codes[:, 1]) & (codes >= 0).all(axis=1)
    codes, people = codes[across].astype(np.int32), people[across]
    amounts = np.ones(codes.size) if weights is None else np.repeat(weights[across], 2).astype(float)
    cells = (codes * MOST_GROUPS + codes[:, ::-1]).reshape(-1)
    counts = sparse.csr_array((amounts, (cells, people.reshape(-1))), shape=(MOST_GROUPS**2, units))
    return lambda own, other: counts[[own * MOST_GROUPS + other]].toarray()[0]


def tally_all(codes: np.ndarray, people: np.ndarray, units: int) -> Tally:
    """Counts all pairs of some images, given their groups and people. An image of person -1 is in none."""
    images = [np.bincount(people[(codes == code) & (people >= 0)], minlength=units) for code in range(codes.max() + 1)]
    return lambda own, other: images[own] * (images[other].sum() - images[other])


def _between(errors: Tally, trials: Tally, first: int, second: int) -> Rate | None:
    """Only single pairs are known to be shared by two people, so the variance errs on the safe side."""
    ways = (first, second), (second, first)
    wrong, pairs = (np.concatenate([tally(*way) for way in ways]) for tally in (errors, trials))
    if not pairs.any():
        return None
    links = math.prod(effective_count(side) for side in np.split(pairs, 2))
    link_size = max(pairs.sum() / 2 / links, 1)
    counted_twice = wrong.sum() / 2 * (1 - wrong.sum() / pairs.sum())
    return Rate.of(PersonCounts.of_pairs(wrong, pairs, link_size, counted_twice)).bounded()


def fmr_matrix(family: FamilyFindings, errors: Tally, trials: Tally) -> FmrMatrix | None:
    """Returns None if no pair crosses two groups."""
    count = len(family.groups)
    across = {cell: _between(errors, trials, *cell) for cell in itertools.combinations(range(count), 2)}
    if not any(across.values()):
        return None
    cells = across | {(at, at): group.rates["fmr"] for at, group in enumerate(family.groups)}
    return [[cells[min(row, column), max(row, column)] for column in range(count)] for row in range(count)]
