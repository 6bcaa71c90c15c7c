"""The protocol of the repair: fit to a random half of the people, and score all pairs of the other half.

    for split in splits(*read(path), seeds=range(12)):
        mapped = fit_map(split.known, split.known_people).apply(split.unseen)
        print(split.raw, split.measure(mapped @ mapped.T))

The rates are counted here, without the audit. Unless it says otherwise, a figure is at the one threshold that gives an
overall FMR of 0.001. A group's FMR counts the pairs with both images in it, and at least half a false match.

    safe_fnmr      the FNMR at the lowest threshold that keeps every group's FMR within 0.001
    oracle_fnmr    the FNMR if each group had its own threshold for that FMR, and other pairs the overall one
    fmr_ratio      the highest group FMR over the lowest
    equal_groups   that ratio, with the groups shuffled among the people
    fnmr, eer      over all pairs. The EER's impostor pairs are a sample.
    old_threshold  the highest group FMR at the raw model's threshold, over the raw model's highest
    own_fmr        the overall FMR at the threshold that a map stores
"""

import functools
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from fairjax.debias.equal_groups import equal_groups_ratio
from fairjax.debias.rows import directions
from fairjax.labels.tables import as_names
from fairjax.metrics.verification import ErrorCurve
from fairjax.outputs.archives import open_arrays

FMR = 0.001
_SAMPLED_PAIRS = 300_000


class Pairs:
    """All pairs of some rows, given each row's person. Its methods take their [N, N] scores."""

    def __init__(self, people: np.ndarray) -> None:
        self.people = people
        first, second = np.nonzero(people[:, None] == people)
        self.genuine = first[first < second], second[first < second]
        self.impostor_count = (len(people) ** 2 - len(first)) // 2
        drawn = np.sort(np.random.default_rng(0).integers(len(people) ** 2, size=_SAMPLED_PAIRS))
        first, second = np.divmod(drawn, len(people))
        self.sampled = first[people[first] != people[second]], second[people[first] != people[second]]

    def false_matches(self, scores: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the two rows of each."""
        first, second = np.divmod(np.flatnonzero(scores >= threshold), len(scores))
        is_impostor = self.people[first] < self.people[second]
        return first[is_impostor], second[is_impostor]

    def threshold(self, scores: np.ndarray) -> float:
        """Returns the lowest impostor score whose FMR is within `FMR`. Only the highest scores are sorted."""
        sample = scores[self.sampled]
        cut = np.sort(sample)[-1 - int(3 * FMR * len(sample))]
        top = scores[self.false_matches(scores, cut)]
        if len(top) <= FMR * self.impostor_count:
            top = scores[self.false_matches(scores, -np.inf)]
        repeats = np.append(np.ones(len(top)), self.impostor_count - len(top))
        return ErrorCurve([], np.append(top, -np.inf), repeats).threshold_at(FMR)


class Split:
    """One random half of the people to fit to, or at `most` that many of it, and the other half to score.

    Attributes:
        known, known_people, known_groups: the unit rows to fit to, their numbered people, and their groups or "".
        unseen, people, groups: the same of the rows to score.
    """

    def __init__(self, unit: np.ndarray, people: np.ndarray, groups: np.ndarray, seed: int, most: int | None) -> None:
        half = np.random.default_rng(seed).permutation(people.max() + 1)[: (people.max() + 1) // 2]
        known, unseen = np.isin(people, half[:most]), np.flatnonzero(~np.isin(people, half))
        unseen = unseen[np.lexsort((people[unseen], groups[unseen]))]  # So that a group's scores are one block.
        self.known, self.known_people, self.known_groups = unit[known], people[known], groups[known]
        self.unseen, self.people, self.groups = unit[unseen], people[unseen], groups[unseen]
        self._pairs = Pairs(self.people)
        self._person_groups = np.full(people.max() + 1, -1)
        self._blocks: dict[str, tuple[slice, Pairs]] = {}
        for number, name in enumerate(np.unique(self.groups[self.groups != ""])):
            rows = slice(np.searchsorted(self.groups, name), np.searchsorted(self.groups, name, "right"))
            if len(np.unique(self.people[rows])) < 2:
                sys.exit(f"A half has fewer than two people of the group {name!r}. Merge it, or leave it empty.")
            self._blocks[name] = rows, Pairs(self.people[rows])
            self._person_groups[self.people[rows]] = number

    def _group_fmrs(self, scores: np.ndarray, threshold: float) -> dict[str, float]:
        return {
            f"fmr/{name}": max(len(pairs.false_matches(scores[rows, rows], threshold)[0]), 0.5) / pairs.impostor_count
            for name, (rows, pairs) in self._blocks.items()
        }

    def _figures(self, scores: np.ndarray) -> dict[str, float]:
        threshold, genuine = self._pairs.threshold(scores), scores[self._pairs.genuine]
        first, second = self._pairs.genuine
        oracle, own_thresholds, fnmrs = np.full(len(genuine), threshold), [], {}
        for name, (rows, pairs) in self._blocks.items():
            inside = (first >= rows.start) & (second < rows.stop)
            own_thresholds.append(pairs.threshold(scores[rows, rows]))
            oracle[inside] = own_thresholds[-1]
            if inside.any():
                fnmrs[f"fnmr/{name}"] = np.mean(genuine[inside] < threshold)
        fmrs = self._group_fmrs(scores, threshold)
        false_matches = self.people[np.column_stack(self._pairs.false_matches(scores, threshold))]
        return {
            "safe_fnmr": np.mean(genuine < max(own_thresholds)),
            "oracle_fnmr": np.mean(genuine < oracle),
            "fmr_ratio": max(fmrs.values()) / min(fmrs.values()),
            "equal_groups": equal_groups_ratio(false_matches, self.people, self._person_groups),
            "fnmr": np.mean(genuine < threshold),
            "eer": ErrorCurve(genuine, scores[self._pairs.sampled]).equal_error()[0],
            "threshold": threshold,
            **fmrs,
            **fnmrs,
        }

    @functools.cached_property
    def raw(self) -> dict[str, float]:
        """The figures of the model itself."""
        return self._figures(self.unseen @ self.unseen.T)

    def measure(self, scores: np.ndarray, own_threshold: float | None = None) -> dict[str, float]:
        """Returns the figures of the symmetric [N, N] `scores` of `unseen`. A map also has its `own_threshold`."""
        figures = self._figures(scores)
        if own_threshold is not None:
            old_highest = max(self.raw[f"fmr/{name}"] for name in self._blocks)
            figures["old_threshold"] = max(self._group_fmrs(scores, self.raw["threshold"]).values()) / old_highest
            figures["own_fmr"] = len(self._pairs.false_matches(scores, own_threshold)[0]) / self._pairs.impostor_count
        return figures


def read(path: Path | str) -> tuple[np.ndarray, ...]:
    with open_arrays(Path(path)) as arrays:
        return tuple(map(arrays.read, ("embeddings", "identity", "group")))


def splits(
    embeddings: np.ndarray, identity: np.ndarray, groups: np.ndarray, seeds: Iterable[int], most: int | None = None
) -> Iterator[Split]:
    """Yields one split for each seed. Files of the same people get the same halves."""
    unit, people, names = directions(embeddings), np.unique(identity, return_inverse=True)[1], as_names(groups)
    for seed in seeds:
        yield Split(unit, people, names, seed, most)
