"""Splits images into a gallery and probes, and searches the gallery by cosine."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from fairjax.errors import InputError
from fairjax.labels.tables import as_names

MAX_COMPARISONS = 2 * 10**11
SPLIT_SEED = 1
# Equal embeddings get cosines that differ by rounding, so scores this close are a tie.
TIE = 1e-6
_SCORES_AT_ONCE = 2**26


def given_split(role: np.ndarray) -> np.ndarray:
    """Returns which images are in the gallery."""
    names = np.strings.lower(as_names(role))
    odd = np.flatnonzero((names != "gallery") & (names != "probe"))
    if len(odd):
        raise InputError(
            f"'role' must be gallery or probe, but {len(odd):,} rows are neither. The first is row {odd[0]}, with "
            f"{str(names[odd[0]])!r}. Correct them, or keep the others with --where=role=gallery --where=role=probe."
        )
    return names == "gallery"


def seeded_split(people: np.ndarray, paths: np.ndarray | None = None) -> np.ndarray:
    """Returns which images are in the gallery: the first one, by path or by row, of half the people. -1 is nobody.

    People with several images are halved apart from those with one, so that some probes are mated.
    """
    rows = np.arange(len(people)) if paths is None else np.argsort(paths, kind="stable")
    known, first, images = np.unique(people[rows], return_index=True, return_counts=True)
    first_rows, images = rows[first[known >= 0]], images[known >= 0]
    # A bit generator's raw stream is the one thing that NumPy promises to keep between versions.
    order = np.lexsort([np.random.PCG64(SPLIT_SEED).random_raw(len(images)), images == 1])
    enrolled = np.zeros(len(people), bool)
    enrolled[first_rows[order[::2]]] = True
    return enrolled


@dataclasses.dataclass(frozen=True, eq=False)
class Searches:
    """The outcome of each probe's search.

    Attributes:
        people: who the probe shows.
        mated: whether that person was meant to be in the gallery.
        mate_scores: that person's best score, or -inf if the gallery has no image of them.
        rivals, rival_scores: the best of the other people in the gallery, and their score.
    """

    people: np.ndarray
    mated: np.ndarray
    mate_scores: np.ndarray
    rivals: np.ndarray
    rival_scores: np.ndarray

    @property
    def outranked(self) -> np.ndarray:
        """Whether someone else scores at least as high as the mate."""
        return self.mate_scores <= self.rival_scores + TIE


class SearchGallery:
    """The enrolled images. A person who has several scores as the best of them.

    Attributes:
        size: how many people it holds.
    """

    def __init__(self, unit: np.ndarray, people: np.ndarray, rows: np.ndarray) -> None:
        """`unit` [N, D] and `people` [N] describe every image, and `rows` are the enrolled ones."""
        rows = rows[np.argsort(people[rows], kind="stable")]
        self._unit, self._people = unit, people
        self._enrolled, self._owners = unit[rows], people[rows]
        self._starts = np.unique(self._owners, return_index=True)[1]
        self.size = len(self._starts)

    def _scores(self, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yields a part of `rows` and its [probes, enrolled images] scores, which the next part overwrites."""
        step = max(_SCORES_AT_ONCE // len(self._enrolled), 1)
        buffer = np.empty((min(step, len(rows)), len(self._enrolled)), np.float32)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            probes = self._unit[rows[part]]
            yield part, np.matmul(probes, self._enrolled.T, out=buffer[: len(probes)])

    def search(self, rows: np.ndarray, mated: np.ndarray) -> Searches:
        if len(rows) * len(self._enrolled) > MAX_COMPARISONS:
            raise InputError(
                f"{len(rows):,} probes against {len(self._enrolled):,} gallery images are past the limit of "
                f"{MAX_COMPARISONS:,} comparisons. Use fewer probes."
            )
        people = self._people[rows]
        starts, ends = np.searchsorted(self._owners, people), np.searchsorted(self._owners, people, "right")
        mate_scores, rival_scores = np.full((2, len(rows)), -np.inf)
        rivals = np.empty(len(rows), int)
        for part, scores in self._scores(rows):
            for probe in np.flatnonzero(starts[part] < ends[part]) + part.start:
                own = scores[probe - part.start, starts[probe] : ends[probe]]
                mate_scores[probe] = own.max()
                own[:] = -np.inf
            best = scores.argmax(axis=1)
            rivals[part], rival_scores[part] = self._owners[best], scores[np.arange(len(best)), best]
        return Searches(people, mated, mate_scores, rivals, rival_scores)

    def count_matches(self, rows: np.ndarray, threshold: float) -> np.ndarray:
        """Returns how many people each probe matches."""
        counts = np.empty(len(rows), int)
        for part, scores in self._scores(rows):
            matches = scores >= threshold
            if self.size < len(self._enrolled):
                matches = np.logical_or.reduceat(matches, self._starts, axis=1)
            counts[part] = np.count_nonzero(matches, axis=1)
        return counts
