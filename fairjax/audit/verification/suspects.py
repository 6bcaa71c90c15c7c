"""The lowest genuine and the highest impostor pairs, which is where wrong labels and duplicates show."""

import collections
import dataclasses
from collections.abc import Iterable

import numpy as np

from fairjax.audit.evidence.groups import GroupFamily
from fairjax.audit.intervals.rates import Rate
from fairjax.labels.tables import Coded
from fairjax.metrics.verification import ErrorCurve

LISTED = 100
DUPLICATE_COSINE = 0.98
ONE_PERSON = "one person under two names"
TWO_PEOPLE = "two people under one name"
DUPLICATE = "one photograph twice"
_MANY = 3


@dataclasses.dataclass(frozen=True)
class ExtremePair:
    """A pair with an extreme score.

    Attributes:
        score: as the user gave it.
        identities, images: the names of its two sides, or "" where they are unknown.
        groups: the labels of those that it counts for.
        is_error: whether the shared threshold decides it wrongly.
        suspicion: what may be wrong with it, or "".
    """

    same: bool
    score: float
    identities: tuple[str, ...]
    images: tuple[str, ...]
    groups: list[str]
    is_error: bool
    suspicion: str


@dataclasses.dataclass(frozen=True)
class Suspects:
    """The extreme `pairs`, each kind by itself and the most extreme first.

    Attributes:
        unlisted: how many more pairs are suspected than are listed.
        eer_without: the overall EER without the listed pairs that are suspected.
    """

    pairs: list[ExtremePair]
    unlisted: int
    eer_without: float | None

    @property
    def suspected(self) -> list[ExtremePair]:
        return [pair for pair in self.pairs if pair.suspicion]

    @property
    def people(self) -> dict[str, int]:
        """The people who are in several suspected pairs, with how many."""
        counts = collections.Counter(name for pair in self.suspected for name in dict.fromkeys(pair.identities) if name)
        return {name: count for name, count in counts.most_common() if count >= _MANY}

    def rate_without(self, rate: Rate, label: str, *, genuine: bool) -> float | None:
        """Returns a group's error rate on one kind of pair without the suspected ones, or None if no pair remains."""
        own = [pair for pair in self.suspected if pair.same == genuine and label in ("", *pair.groups)]
        remaining = rate.trials - len(own)
        return (rate.errors - sum(pair.is_error for pair in own)) / remaining if remaining else None


@dataclasses.dataclass(frozen=True, eq=False)
class Sides:
    """What is known of the two images of each pair. Each array has the shape of the groups' codes."""

    families: list[GroupFamily]
    units: np.ndarray
    names: list[str]
    images: np.ndarray | Coded | None


def top(scores: np.ndarray) -> np.ndarray:
    """Returns the positions of the `LISTED` highest scores, in descending order."""
    best = np.argpartition(-scores, LISTED)[:LISTED] if len(scores) > LISTED else np.arange(len(scores))
    return best[np.lexsort((best, -scores[best]))]


def find_suspects(
    genuine: tuple[np.ndarray, np.ndarray],
    impostor: tuple[np.ndarray, np.ndarray],
    sides: Sides,
    curve: ErrorCurve,
    threshold: float,
    *,
    cosines: bool,
    distances: bool = False,
) -> Suspects:
    """Suspects a pair that scores like an ordinary one of the other kind: past that kind's nearer quartile.

    Args:
        genuine, impostor: similarities, which include the most extreme, and each pair's index into the `sides`.
        sides: the images.
        curve, threshold: those of all the pairs.
        cosines: whether the scores are cosines, so that one near 1 shows a duplicate.
        distances: whether the user's scores were the negatives of these.
    """
    usual_genuine, usual_impostor = curve.genuine[curve.genuine_count // 4], float(curve.impostor_quantiles(0.75))
    if usual_genuine <= usual_impostor:  # So weak a model says nothing about labels.
        usual_genuine, usual_impostor = np.inf, -np.inf
    alike = DUPLICATE_COSINE if cosines and curve.genuine[curve.genuine_count * 3 // 4] < 0.9 else np.inf
    groups = [group for family in sides.families for group in family.groups]

    def described(same: bool, rows: Iterable[int], suspicion: str, bound: float) -> list[ExtremePair]:
        scores, index = genuine if same else impostor
        found = []
        for score, at in ((float(scores[row]), index[row]) for row in rows):
            people = tuple(sides.names[unit] if unit < len(sides.names) else "" for unit in sides.units[at])
            images = ("", "") if sides.images is None else tuple(map(str, np.asarray(sides.images[at])))
            labels = [group.label for group in groups if group.holds(*(group.codes[at] == group.code))]
            is_past = score < bound if suspicion == TWO_PEOPLE else score >= bound
            shown, is_error = -score if distances else score, (score >= threshold) != same
            found.append(ExtremePair(same, shown, people, images, labels, is_error, suspicion if is_past else ""))
        return found

    highest = described(False, top(impostor[0]), ONE_PERSON, usual_genuine)
    lowest = described(True, [r for r in top(-genuine[0]) if genuine[0][r] < alike], TWO_PEOPLE, usual_impostor)
    copies = described(True, [r for r in top(genuine[0]) if genuine[0][r] >= alike], DUPLICATE, alike)
    high, low = (sum(bool(pair.suspicion) for pair in pairs) for pairs in (highest, lowest))
    in_all = curve.false_matches(usual_genuine) + curve.false_non_matches(usual_impostor)
    in_all += curve.genuine_count - curve.false_non_matches(alike)
    rest = curve.trimmed(low, len(copies), high)
    eer = rest.equal_error()[0] if rest.genuine_count and rest.impostor_count else None
    return Suspects([*highest, *lowest, *copies], max(int(in_all) - high - low - len(copies), 0), eer)
