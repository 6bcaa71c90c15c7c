"""How far a rate could move if its missing trials were added and its repeats removed. These are Manski's bounds."""

import bisect
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from fairjax.audit.intervals.rates import MIN_IDENTITIES, Rate
from fairjax.metrics.verification import ErrorCurve

# The lowest and the highest that a threshold could be.
Reach = tuple[float, float]
# Returns the most false non-matches and false matches that unlabelled images could bring to a group.
CountUnlabelled = Callable[[Reach], tuple[float, float]]


@dataclasses.dataclass(frozen=True)
class Slack:
    """What is unsettled about the errors of one rate.

    Attributes:
        trials, errors: those measured.
        fewest, most: the errors among those trials, over the reach of the threshold.
        added, added_errors: the most trials that could join them, and the most errors among those.
        repeats: how many of the trials may have to go.
        causes: each of these in words. Empty if nothing is unsettled.
    """

    trials: int
    errors: int = 0
    fewest: int = 0
    most: int = 0
    added: int = 0
    added_errors: float = 0
    repeats: int = 0
    causes: tuple[str, ...] = ()

    @classmethod
    def unbounded(cls, trials: int, cause: str) -> Self:
        return cls(trials, added=trials, added_errors=trials, repeats=trials, causes=(cause,))

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        counts = [field.name for field in dataclasses.fields(cls) if field.name != "causes"]
        totals = {name: sum(getattr(part, name) for part in parts) for name in counts}
        return cls(**totals, causes=tuple(cause for part in parts for cause in part.causes))

    def _at(self, rate: float, errors: int) -> float:
        """Moves an end of an interval along with its estimate. On the scale arcsin √rate, its distance is constant."""
        if errors == self.errors:
            return rate
        end, before, after = np.arcsin(np.sqrt([rate, self.errors / self.trials, errors / self.trials]))
        return float(np.sin(np.clip(end + after - before, 0, np.pi / 2)) ** 2)

    def widen(self, low: float, high: float) -> tuple[float, float]:
        """Returns the bounds on the rate in the worst case, given those on the trials that were measured."""
        if not self.causes:
            return low, high
        kept = self.trials - self.repeats
        fewest = max(self._at(low, self.fewest) * self.trials - self.repeats, 0)
        most = self._at(high, self.most) * self.trials + self.added_errors
        return fewest / max(kept + self.added, 1), min(most / (kept + self.added_errors), 1) if kept else 1.0


def unless_few_people(slacks: list[Slack], rate: Rate, label: str) -> list[Slack]:
    """An interval cannot show how people differ if one person has nearly all the trials, so it bounds nothing."""
    if rate.identities >= MIN_IDENTITIES:
        return slacks
    cause = f"in effect, fewer than {MIN_IDENTITIES} people make up {label or 'the whole set'}"
    return [Slack.unbounded(rate.trials, cause)]


def no_bound(threshold: float) -> float:
    return math.inf


@dataclasses.dataclass(frozen=True)
class OpenTrials:
    """The trials of one kind that a population lacks, or should not have.

    Attributes:
        unit: what they are, such as "genuine pairs".
        label: the group, or "" for everyone.
        missing: those with no score.
        unlabelled: those with a score, which have no group and might be this one's.
        repeats: those that may be no new evidence.
        missing_errors: the most errors that the missing ones could make at a threshold.
        unlabelled_errors: the most that the unlabelled ones make at the shared threshold.
    """

    unit: str
    label: str
    missing: int = 0
    unlabelled: int = 0
    repeats: int = 0
    missing_errors: Callable[[float], float] = no_bound
    unlabelled_errors: float = math.inf

    @property
    def causes(self) -> tuple[str, ...]:
        where = f" in {self.label}" if self.label else ""
        faults = {"are missing": self.missing, "could belong": self.unlabelled, "may repeat others": self.repeats}
        return tuple(f"{count:,} {self.unit} {fault}{where}" for fault, count in faults.items() if count)

    def most_errors(self, threshold: float) -> float:
        return min(self.missing, self.missing_errors(threshold)) + min(self.unlabelled, self.unlabelled_errors)

    def slack(self, trials: int, errors: Sequence[int] = (0, 0, 0), lowest: float = -math.inf) -> Slack:
        """`errors` are those measured, the fewest and the most, over a threshold that is at least `lowest`."""
        causes = self.causes
        if len(set(errors)) > 1:
            causes += ("missing or repeated impostors could move a fitted threshold, but not one given as --threshold",)
        added, (measured, fewest, most) = self.missing + self.unlabelled, errors
        return Slack(trials, measured, fewest, most, added, self.most_errors(lowest), self.repeats, causes)


def threshold_reach(curve: ErrorCurve, target: float, impostors: OpenTrials) -> Reach:
    """Returns where the threshold would be fitted to the FMR `target`, whatever the open impostors scored."""
    if not impostors.causes:
        return (curve.threshold_at(target),) * 2
    count, scores = curve.impostor_count, curve.impostor
    most_allowed = target * (count + impostors.missing + impostors.unlabelled) + impostors.repeats
    refused = np.searchsorted(scores, curve.threshold_at(min(most_allowed / count, 1)))

    def is_high_enough(score: float) -> bool:
        return bool(curve.false_matches(score) + impostors.most_errors(score) <= target * (count - impostors.repeats))

    accepted = bisect.bisect_left(scores, True, key=is_high_enough)
    lowest = float(np.nextafter(scores[refused - 1], np.inf)) if refused else -math.inf
    return lowest, float(scores[accepted]) if accepted < len(scores) else math.inf


def false_match_slack(curve: ErrorCurve, impostors: OpenTrials, threshold: float, reach: Reach) -> Slack:
    errors = curve.false_matches([threshold, reach[1], reach[0]]).tolist()
    return impostors.slack(curve.impostor_count, errors, reach[0])


def false_non_match_slack(curve: ErrorCurve, genuine: OpenTrials, threshold: float, reach: Reach) -> Slack:
    return genuine.slack(curve.genuine_count, curve.false_non_matches([threshold, *reach]).tolist())


def most_matches(unit: np.ndarray, absent: int) -> Callable[[float], float]:
    """Returns the most matches that `absent` unknown embeddings could add to all pairs of `unit`, by the threshold.

    No direction is near everyone. A unit vector's squared cosines with the rows add up to at most the largest
    eigenvalue of their Gram matrix, so at most that eigenvalue over t² of them reach t.
    """
    gram = unit.T @ unit if len(unit) > unit.shape[1] else unit @ unit.T
    largest = float(np.linalg.eigvalsh(gram.astype(np.float64))[-1])
    return lambda threshold: absent * largest / threshold**2 + math.comb(absent, 2) if threshold > 0.01 else math.inf
