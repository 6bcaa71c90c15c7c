"""Limits on metrics, for a release pipeline.

A limit passes only if the metric's whole interval meets it, even in the worst case of what is missing, and if no doubt
stops it. The gate reads only what results.json stores.
"""

import dataclasses
import enum
import math
import re
from collections.abc import Iterator, Sequence
from typing import Self

from fairjax.audit.evidence.worst_case import ends_of
from fairjax.audit.gate.sample_size import growth_to_settle
from fairjax.errors import InputError, describe_choices, format_names
from fairjax.outputs.metrics import Better, Unit
from fairjax.outputs.results import Estimate, Interval, MetricKey, Results


class Verdict(enum.IntEnum):
    """The values are exit statuses. 1 and 2 are taken by failures to run."""

    PASSES = 0
    FAILS = 3
    TOO_LITTLE_DATA = 4

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclasses.dataclass(frozen=True)
class Limit:
    """A bound on the metrics that `pattern` names, for every attribute unless it names one. `*` is any text."""

    pattern: str
    bound: float
    is_ceiling: bool

    @property
    def side(self) -> str:
        return "at most" if self.is_ceiling else "at least"

    def check(self) -> None:
        """Refuses, before any work, a limit that could never pass."""
        if self.pattern.startswith(("accuracy", "tar_at_far", "threshold")):
            raise InputError(
                f"{self.pattern} has no interval, so no limit on it could pass. Limit eer, or fnmr at an --fmr."
            )

    def is_met_by(self, value: float | None) -> bool:
        return value is not None and (value <= self.bound if self.is_ceiling else value >= self.bound)

    def holds_over(self, interval: Interval | None) -> bool:
        return all(map(self.is_met_by, ends_of(interval)))


@dataclasses.dataclass(frozen=True)
class Ruling:
    """The verdict of one limit on one metric.

    Attributes:
        reasons: what, besides its interval, keeps it from passing.
        growth: if the limit is inside the interval, about how many times as many people would settle it.
        more_people: how many more that is, in the groups concerned. None if the people are not counted.
        contrast: in a comparison, the model and its baseline. The estimate is then the first minus the second.
    """

    limit: Limit
    key: MetricKey
    estimate: Estimate
    verdict: Verdict
    reasons: list[str]
    growth: float | None = None
    more_people: int | None = None
    contrast: tuple[str, str] | None = None

    def as_record(self) -> dict[str, object]:
        """Returns a row of a table of verdicts."""
        models = dict(zip(("model", "baseline"), self.contrast or (), strict=False))
        judged = {"side": self.limit.side, "limit": self.limit.bound, "verdict": self.verdict.words}
        return models | self.estimate.as_record(self.key) | judged | {"reasons": " ".join(self.reasons)}


@dataclasses.dataclass(frozen=True)
class Subject:
    """A metric, with the people behind it and the family of groups that it concerns, or "", and that one's columns."""

    key: MetricKey
    family: str
    people: int
    columns: Sequence[str] = ()

    @property
    def names(self) -> set[str]:
        """Its name with and without the attribute's, so that a limit means the same beside other attributes."""
        key, spellings = self.key, [self.key]
        if self.family and key.group:
            group = key.group.removeprefix(f"{self.family}=")
            spellings += [dataclasses.replace(key, group=name) for name in (group, f"{self.family}={group}")]
        elif self.family:
            spellings += [dataclasses.replace(key, attribute=name) for name in ("", self.family)]
        return set(map(str, spellings))

    @classmethod
    def of(cls, key: MetricKey, results: Results) -> Self:
        prefix = f"{key.evaluator}/" if key.evaluator else ""
        everyone = results.sections.get("counts", {}).get(f"{prefix}people", 0)
        for name, family in results.sections.get("families", {}).items():
            people = family["people"]
            concerns = key.group in people or (key.about.across_groups and key.attribute == family["attribute"])
            if concerns and name.startswith(prefix):
                is_alone = key.group and key.about.base != "geomean"
                count = people[key.group] if is_alone else min(sum(people.values()), everyone)
                return cls(key, name.removeprefix(prefix), count, family["columns"])
        return cls(key, "", everyone)


def subjects_of(results: Results) -> list[Subject]:
    return [Subject.of(key, results) for key in results.estimates]


def matching(limit: Limit, subjects: list[Subject]) -> list[Subject]:
    # Not fnmatch: group names such as "[18, 25)" hold brackets.
    pattern = re.compile(".*".join(map(re.escape, re.split(r"\*+", limit.pattern))), re.DOTALL)
    found = [subject for subject in subjects if any(map(pattern.fullmatch, subject.names))]
    if not found:
        names = [str(subject.key) for subject in subjects]
        if "rejection_rate" in names and re.match("f[nm]|frr|eer|auc|garbe|fdr", limit.pattern):
            raise InputError(
                f"A log cannot show {limit.pattern}, since it does not say who was genuine. Limit what it shows, "
                "such as 'rejection_rate/*' or rejection_rate_ratio, or audit labelled pairs."
            )
        raise InputError(f"No metric matches {limit.pattern!r}. {describe_choices(limit.pattern, names)}")
    return found


def check_sense(limit: Limit, key: MetricKey, *, of_difference: bool = False) -> None:
    """Refuses a limit that points the wrong way, or that cannot fail."""
    about, (least, most) = key.about, key.about.unit.value
    if of_difference:
        least, most = least - most, most - least
    if about.better is (Better.HIGHER if limit.is_ceiling else Better.LOWER):
        flag = "--at-least" if limit.is_ceiling else "--at-most"
        raise InputError(f"A worse model meets '{key} {limit.side} {limit.bound:g}' more easily. Use {flag}.")
    if not limit.is_ceiling and limit.bound <= least:
        cause = "cannot fall by more than 1" if of_difference else "is never negative"
        raise InputError(f"{key} {cause}, so it is always at least {limit.bound:g}. Raise the limit.")
    if limit.is_ceiling and about.unit is Unit.FRACTION and limit.bound >= most:
        raise InputError(
            f"{key} is a fraction, so it is always at most {limit.bound:g}. For {limit.bound:g}%, "
            f"write {limit.bound / 100:g}."
        )


def doubts_about(limit: Limit, subject: Subject, results: Results) -> Iterator[str]:
    """Yields what keeps a limit on a metric from passing, whatever its bound."""
    key, estimate = subject.key, results.estimate(subject.key)
    takes_every_group = key.about.across_groups or key.about.base == "geomean" or "*" in limit.pattern
    # Every group has a say in such a threshold, so a doubt about any of them reaches every rate at it.
    rests_on_every_group = key.about.at_threshold and "fmr_each" in results.sections
    for doubt in results.doubts:
        is_in_scope = (
            (doubt.families is None or {subject.family, *subject.columns} & set(doubt.families))
            and (key.about.at_threshold or not doubt.at_threshold)
            and ((subject.family and takes_every_group) or not doubt.across_groups)
        )
        if doubt.stops_pass and (is_in_scope or rests_on_every_group):
            yield doubt.text
    if estimate.left_out:
        yield f"{key} leaves out {format_names(estimate.left_out)}, for want of pairs or people."


def _obstacles(limit: Limit, subject: Subject, results: Results) -> Iterator[str]:
    """Yields what, besides its interval, keeps a limit on a metric from passing."""
    yield from doubts_about(limit, subject, results)
    key, estimate = subject.key, results.estimate(subject.key)
    worst = results.sections.get("worst_case", {}).get(str(key))
    if worst and limit.holds_over(estimate.interval) and not limit.holds_over(worst["interval"]):
        remedy = "Complete the input"
        if key.metric == "fnmr" and dataclasses.replace(key, metric="frr") in results:
            remedy += ", or put the limit on frr, which counts a pair with no score as rejected"
        yield f"In the worst case the limit does not hold: {worst['cause']}. {remedy}."


def _rule(limit: Limit, subject: Subject, results: Results) -> Ruling:
    key, estimate = subject.key, results.estimate(subject.key)
    reasons, ends = list(_obstacles(limit, subject, results)), ends_of(estimate.interval)
    if not any(map(limit.is_met_by, ends)):
        return Ruling(limit, key, estimate, Verdict.FAILS, reasons)
    if limit.holds_over(estimate.interval):
        return Ruling(limit, key, estimate, Verdict.TOO_LITTLE_DATA if reasons else Verdict.PASSES, reasons)
    growth = None
    if estimate.value is not None:
        growth = growth_to_settle(estimate.value, *ends, limit.bound, is_ratio=key.about.is_ratio)
    people = math.ceil((growth - 1) * subject.people) if growth and subject.people else None
    return Ruling(limit, key, estimate, Verdict.TOO_LITTLE_DATA, reasons, growth, people)


def record_ruling(ruling: Ruling, results: Results) -> None:
    """Adds a ruling to the sections of results.json."""
    limit, name = ruling.limit, str(ruling.key)
    note: dict[str, object] = {limit.side.replace(" ", "_"): limit.bound, "verdict": ruling.verdict.words}
    if ruling.reasons:
        note["reasons"] = ruling.reasons
    results.sections.setdefault("limits", {}).setdefault(name, []).append(note)
    if ruling.growth:
        need = {"limit": limit.bound, "growth": ruling.growth, "more_people": ruling.more_people}
        results.sections.setdefault("to_settle", {}).setdefault(name, []).append(need)


def judge(limits: Sequence[Limit], results: Results) -> list[Ruling]:
    """Returns a ruling on each metric that each limit matches."""
    subjects, rulings = subjects_of(results), []
    for limit in limits:
        for subject in matching(limit, subjects):
            check_sense(limit, subject.key)
            rulings.append(_rule(limit, subject, results))
    return rulings


def overall_verdict(rulings: Sequence[Ruling]) -> Verdict:
    """One proven failure outweighs any lack of data."""
    verdicts = [ruling.verdict for ruling in rulings]
    return Verdict.FAILS if Verdict.FAILS in verdicts else max(verdicts, default=Verdict.PASSES)
