"""Scores all pairs of many embeddings in blocks, in memory that does not grow with the impostor pairs.

Every genuine score is kept. Impostor pairs are counted exactly above each of up to 33,000 fixed scores, the edges. The
highest-scoring impostor pairs are kept too. For the bootstrap, lower ones are sampled, more sparsely as scores fall,
and so are the higher genuine pairs of a set that has millions.
"""

import bisect
import collections
import concurrent.futures
import dataclasses
import itertools
import operator
import threading
from collections.abc import Callable, Iterator

import numpy as np
import threadpoolctl

from fairjax.audit.evidence.groups import Group
from fairjax.audit.intervals.pairs import Population, ScoredPairs
from fairjax.audit.verification.adjusted import PairSample
from fairjax.audit.verification.edges import Edges
from fairjax.audit.verification.suspects import top
from fairjax.metrics.verification import ErrorCurve

BLOCK = 1536
_PILOT_ROWS = 1536
TAIL_PAIRS = 2_000_000
GENUINE_TAIL_PAIRS = 500_000
_MAX_TAIL_PAIRS = 12_000_000
_MAX_THREADS = 8
# Each sample takes every n-th pair of a block. Primes keep it from following the block's columns.
_STRIDES = (1, 11, 101, 1009, 10_007, 100_003)

# Scores, and the rows of the two embeddings.
_Found = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclasses.dataclass
class _Sample:
    """Every `stride`-th pair, if it scores at least edge number `floor`. The floor rises to keep about `size`."""

    stride: int
    size: int
    floor: int = 0
    held: int = 0
    found: list[_Found] = dataclasses.field(default_factory=list)

    def joined(self, low: float, high: float = np.inf) -> _Found:
        nothing = np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32)
        parts = [nothing]
        for scores, first, second in self.found:
            kept = np.flatnonzero((scores >= low) & (scores < high))
            parts.append((scores[kept], first[kept], second[kept]))
        scores, first, second = map(np.concatenate, zip(*parts, strict=True))
        return scores, first, second


@dataclasses.dataclass(frozen=True)
class _GenuineBlock:
    """The genuine pairs of one block. `row` and `column` count from its corner, so that a pair takes 8 bytes."""

    down: slice
    across: slice
    scores: np.ndarray
    row: np.ndarray
    column: np.ndarray


class _Impostors:
    """What is kept of one population's impostor pairs."""

    def __init__(self, edges: Edges, tail: int, sample: int, most_pairs: int) -> None:
        self.edges, self.above = edges.scores, np.zeros(len(edges.scores), np.int64)
        self.samples = [_Sample(1, tail)]
        for stride in _STRIDES[1:]:
            if self.samples[-1].stride * self.samples[-1].size < most_pairs:
                self.samples.append(_Sample(stride, sample))

    def scan(self, scores: np.ndarray, above: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> Callable[[], None]:
        """Does a block's work, on any thread, and returns the step that records it.

        -inf marks a pair to skip. `above` counts the block's scores at each edge.
        """
        flat, found = scores.reshape(-1), []
        for sample in self.samples:
            start = (int(rows[0]) * 7919 + int(columns[0]) * 104_729) % sample.stride
            at = np.flatnonzero(flat[start :: sample.stride] >= self.edges[sample.floor]) * sample.stride + start
            row, column = np.divmod(at.astype(np.int32), len(columns))
            found.append((flat[at], rows[row], columns[column]))

        def record() -> None:
            self.above += above
            for sample, pairs in zip(self.samples, found, strict=True):
                sample.found.append(pairs)
                sample.held += len(pairs[0])

        return record

    def first_edge_within(self, pairs: float) -> int:
        """Returns the number of the lowest edge that has at most `pairs` above it."""
        return bisect.bisect_left(self.above, -pairs, key=operator.neg)

    def prune(self, highest_floor: int) -> None:
        """Raises the floors. The last sample keeps its own, so that the samples cover every score."""
        for sample in self.samples[:-1]:
            floor = self.first_edge_within(sample.size * sample.stride)
            sample.floor = highest_floor = min(floor, highest_floor)
            if sample.held > 2 * self.above[sample.floor] / sample.stride:
                sample.found = [sample.joined(self.edges[sample.floor])]
                sample.held = len(sample.found[0][0])

    def bands(self, lowest: float = -np.inf) -> Iterator[tuple[_Found, int]]:
        """Yields the pairs kept, from the highest band of scores down to `lowest`, each with its sample's stride."""
        ceiling = np.inf
        for sample in self.samples:
            yield sample.joined(np.maximum(self.edges[sample.floor], lowest, dtype=np.float64), ceiling), sample.stride
            ceiling = self.edges[sample.floor]

    def population(self, genuine: ScoredPairs, genuine_scores: np.ndarray, identity: np.ndarray) -> Population:
        bands = [
            ScoredPairs.ordered(scores, identity[first], identity[second], stride)
            for (scores, first, second), stride in self.bands()
        ]
        impostor = ScoredPairs.joined(bands[::-1])

        # Below the tail, the pairs between two edges are all given the score of the lower one.
        lumps = -np.diff(self.above[: self.samples[0].floor + 1])
        scores = np.concatenate([self.edges[: len(lumps)][lumps > 0], bands[0].scores])
        curve = ErrorCurve(genuine_scores, scores, np.concatenate([lumps[lumps > 0], bands[0].weights]))
        return Population(genuine, impostor, curve, self._tolerance(curve) if lumps.any() and len(genuine) else 0.0)

    def _tolerance(self, curve: ErrorCurve) -> float:
        """Bounds the EER's error: both rates are exact at the edges, and the crossing lies between two of them."""
        fmr, fnmr = self.above / curve.impostor_count, curve.false_non_matches(self.edges) / curve.genuine_count
        after = int(np.searchsorted(fnmr - fmr, 0))
        if after > self.samples[0].floor:
            return 0.0
        before = max(after - 1, 0)
        return float(fmr[before] - fmr[after] + fnmr[after] - fnmr[before]) / 2


def _pilot(embeddings: np.ndarray, identity: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Returns the impostor scores among a sample of the `usable` rows."""
    rows = usable[np.random.default_rng(0).permutation(len(usable))[:_PILOT_ROWS]]
    return (embeddings[rows] @ embeddings[rows].T)[identity[rows, None] < identity[rows]]


class AllPairs:
    """The populations of all pairs of unit embeddings."""

    def __init__(
        self, embeddings: np.ndarray, identity: np.ndarray, groups: list[Group], fmr: float, threshold: float | None
    ) -> None:
        """Scores the rows whose identity is not -1. Error counts are exact at the FMR `fmr` and at `threshold`."""
        # Sorted by identity, genuine pairs lie only in blocks near the diagonal.
        order = np.argsort(identity, kind="stable")[np.sum(identity < 0) :]
        self._edges = edges = Edges.of(_pilot(embeddings, identity, order), threshold)
        if groups:  # With the people of a group together, most blocks lie wholly in one group or in none.
            of_person = np.full(identity.max() + 1, -1)
            np.maximum.at(of_person, identity[order], groups[0].codes[order])
            order = order[np.argsort(of_person[identity[order]], kind="stable")]
        self._embeddings, self._identity, self._order = embeddings[order], identity[order], order
        self._members = {group: group.members[order] for group in groups}
        count = len(order)
        total = count * (count - 1) // 2
        tail = max(TAIL_PAIRS, min(int(1.2 * fmr * total), _MAX_TAIL_PAIRS))
        self._overall = _Impostors(edges, tail, TAIL_PAIRS // 8, total)
        share = TAIL_PAIRS // min(max(len(groups), 1), 40)
        self._groups = {group: _Impostors(edges, share, max(share // 8, TAIL_PAIRS // 80), total) for group in groups}
        self._genuine: list[_GenuineBlock] = []
        self._own = threading.local()

        blocks = [(row, column) for row in range(0, count, BLOCK) for column in range(row, count, BLOCK)]
        # Threads take whole blocks, not parts of a product, so that they share the counting too.
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
        threads = min(max((library["num_threads"] for library in blas.info()), default=1), _MAX_THREADS)
        with blas.limit(limits=1), concurrent.futures.ThreadPoolExecutor(threads) as pool:
            # Scanning goes on while this thread records. Floors only rise, so a stale one merely keeps too much.
            scans = (pool.submit(self._scan, block) for block in blocks)
            pending = collections.deque(itertools.islice(scans, 2 * threads))
            for done in range(1, len(blocks) + 1):
                for record in pending.popleft().result():
                    record()
                if done in (1, len(blocks)) or done % (2 * threads) == 0:
                    self._prune(fmr * total)
                pending.extend(itertools.islice(scans, 1))

    def _prune(self, false_matches: float) -> None:
        self._overall.prune(len(self._overall.edges) - 1)
        # A group's tail must reach down to the shared threshold, however high the group's FMR is there.
        shared = self._overall.first_edge_within(false_matches) - 1
        for impostors in self._groups.values():
            impostors.prune(max(shared, self._overall.samples[0].floor))

    def _scan(self, corner: tuple[int, int]) -> list[Callable[[], None]]:
        down, across = (slice(start, min(start + BLOCK, len(self._identity))) for start in corner)
        rows, columns = (np.arange(span.start, span.stop, dtype=np.int32) for span in (down, across))
        if not hasattr(self._own, "block"):  # Fresh memory for each block would cost a tenth of its product.
            self._own.block = np.empty(BLOCK**2, np.float32)
        scores = self._own.block[: len(rows) * len(columns)].reshape(len(rows), len(columns))
        np.matmul(self._embeddings[down], self._embeddings[across].T, out=scores)
        steps: list[Callable[[], None]] = []
        if down == across or self._identity[rows[-1]] == self._identity[columns[0]]:
            same, once = self._identity[down, None] == self._identity[across], rows[:, None] < columns
            row, column = np.nonzero(same & once)
            genuine = _GenuineBlock(down, across, scores[row, column], row.astype(np.uint16), column.astype(np.uint16))
            steps.append(lambda: self._genuine.append(genuine))
            scores[same | ~once] = -np.inf
        above = self._edges.count_above(scores.reshape(-1))
        steps.append(self._overall.scan(scores, above, rows, columns))
        for group, members in self._members.items():
            parts = [(members[down], members[across] | group.either)]
            if group.either:
                parts.append((~members[down], members[across]))
            for in_rows, in_columns in parts:
                if in_rows.all() and in_columns.all():
                    steps.append(self._groups[group].scan(scores, above, rows, columns))
                elif in_rows.any() and in_columns.any():
                    # "clip" skips a bounds check.
                    part = scores[in_rows].take(np.flatnonzero(in_columns), axis=1, mode="clip")
                    own = self._edges.count_above(part.reshape(-1))
                    steps.append(self._groups[group].scan(part, own, rows[in_rows], columns[in_columns]))
        return steps

    def _genuine_of(self, group: Group | None) -> Iterator[_GenuineBlock]:
        """Yields a group's genuine pairs. A block that the group holds whole is not copied."""
        if group is None:
            yield from self._genuine
            return
        members = self._members[group]
        for block in self._genuine:
            if members[block.down].all() and members[block.across].all():
                yield block
            elif members[block.down].any() or members[block.across].any():
                held = group.holds(members[block.down][block.row], members[block.across][block.column])
                yield _GenuineBlock(block.down, block.across, block.scores[held], block.row[held], block.column[held])

    def _resampled_genuine(self, group: Group | None, ascending: np.ndarray) -> ScoredPairs:
        """Returns the pairs for the bootstrap: all of them or, of very many, the lowest and a sample of the rest."""
        stride = max(len(ascending) // GENUINE_TAIL_PAIRS - 1, 1)
        cut = ascending[GENUINE_TAIL_PAIRS] if stride > 1 else np.inf
        blocks = ((block.scores, self._identity[block.down][block.row]) for block in self._genuine_of(group))
        return ScoredPairs.sampled(((scores, people, people) for scores, people in blocks), cut, above=stride)

    def impostors_from(self, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns the impostor pairs that score at least `threshold`: scores, [P, 2] rows, and weights if sampled."""
        bands = [
            (scores, self._order[np.stack([first, second], axis=1)], np.full(len(scores), stride))
            for (scores, first, second), stride in self._overall.bands(threshold)
        ]
        scores, rows, weights = map(np.concatenate, zip(*bands, strict=True))
        return scores, rows, weights

    def pairs_of(self, group: Group, genuine: bool) -> Iterator[PairSample]:
        """Yields a group's genuine pairs, or all that is kept of its impostor pairs."""
        if genuine:
            for block in self._genuine_of(group):
                yield PairSample(block.scores, self._rows(block), np.ones(len(block.scores)))
            return
        for (scores, first, second), stride in self._groups[group].bands():
            yield PairSample(scores, self._order[np.stack([first, second], axis=1)], np.full(len(scores), stride))

    def _rows(self, block: _GenuineBlock, at: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.stack([self._order[block.down][block.row[at]], self._order[block.across][block.column[at]]], axis=1)

    def extreme_genuine(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the scores and [P, 2] rows of the lowest and the highest genuine pairs of each block."""
        scores, rows = [], []
        for block in self._genuine:
            at = np.union1d(top(block.scores), top(-block.scores))
            scores.append(block.scores[at])
            rows.append(self._rows(block, at))
        return np.concatenate(scores), np.concatenate(rows)

    def population(self, group: Group | None = None) -> Population:
        """Returns the pairs of one group, or all of them."""
        # Filled and sorted in place, because 50 million scores take 0.4 GB a copy.
        scores, end = np.empty(sum(len(block.scores) for block in self._genuine_of(group))), 0
        for block in self._genuine_of(group):
            scores[end : end + len(block.scores)] = block.scores
            end += len(block.scores)
        scores.sort()
        impostors = self._overall if group is None else self._groups[group]
        return impostors.population(self._resampled_genuine(group, scores), scores, self._identity)
