"""Holds each model's differences from the baseline to limits, with the verdicts of an audit's gate.

A limit passes if the whole 95% interval of a difference meets it. It fails only if an interval that allows for every
difference tested is wholly past it, so that unchanged results rarely fail however many groups there are.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from fairjax.audit.evidence.worst_case import ends_of
from fairjax.audit.gate.limits import Limit, Ruling, Subject, Verdict, check_sense, doubts_about, matching, subjects_of
from fairjax.audit.gate.sample_size import MOST_GROWTH
from fairjax.audit.intervals.differences import TAIL, Difference, difference
from fairjax.comparison.entries import Entry
from fairjax.comparison.likeness import why_unlike
from fairjax.comparison.pooling import pool
from fairjax.errors import InputError
from fairjax.outputs.metrics import Kind
from fairjax.outputs.results import Estimate, defined

_Ends = tuple[float, float]


def _correlation(sides: Sequence[Entry], metric: str) -> float:
    """That of two paired models' noise, or 0 where resamples show none."""
    resampled = np.array([np.mean([run.replicates[metric] for run in side.runs], axis=0) for side in sides])
    resampled = resampled[:, np.isfinite(resampled).all(axis=0)]
    return float(np.corrcoef(resampled)[0, 1]) if np.ptp(resampled, axis=1).all() else 0.0


def _bounds(entry: Entry, baseline: Entry, metric: str, gap: Difference) -> _Ends:
    """Returns the 95% interval of a difference, which is at least as wide as the comparison's tables give.

    Resamples show too little noise in a rate with few errors, and none in one with no errors. Its own interval does,
    so the two sides' intervals are combined as well, by Donner and Zou's MOVER.
    """
    low, high = ends_of(gap.interval)
    new, old = (pool(side.runs, metric) for side in (entry, baseline))
    assert new and old
    is_rate = entry.runs[0].key(metric).about.kind is Kind.RATE
    if not (gap.interval and (is_rate or new.too_few or old.too_few)):
        return low, high
    correlation = _correlation([entry, baseline], metric) if gap.paired else 0.0

    def joined(first: float, second: float) -> float:
        if math.isinf(first + second):
            return math.inf
        return math.sqrt(max(first**2 + second**2 - 2 * correlation * first * second, 0))

    (new_low, new_high), (old_low, old_high) = ends_of(new.interval), ends_of(old.interval)
    fall, rise = joined(new.mean - new_low, old_high - old.mean), joined(new_high - new.mean, old.mean - old_low)
    return min(low, gap.value - fall), max(high, gap.value + rise)


def _for_all_at_once(entry: Entry, baseline: Entry, metric: str, value: float, ends: _Ends, tests: int) -> _Ends:
    """Widens an interval by Bonferroni's correction. Few seeds have heavier tails than the normal distribution."""
    stretch = special.ndtri(TAIL / tests) / special.ndtri(TAIL)
    strict = difference(entry.runs, baseline.runs, metric, same_seeds=entry.seeds == baseline.seeds, tail=TAIL / tests)
    low, high = ends_of(strict.interval if strict else None)
    return min(low, value + stretch * (ends[0] - value)), max(high, value + stretch * (ends[1] - value))


def _slack(entry: Entry, metric: str) -> tuple[float, float, list[str]]:
    """Returns how far missing rows could lower and raise a metric, and why."""
    fall, rise, causes = 0.0, 0.0, []
    for run in entry.runs:
        if worst := run.sections.get("worst_case", {}).get(metric):
            (low, high), (lowest, highest) = ends_of(run.estimate(metric).interval), ends_of(worst["interval"])
            fall = max(fall, low - lowest if lowest < low else 0)
            rise = max(rise, highest - high if highest > high else 0)
            causes.append(f"in {entry.label}, {worst['cause']}")
    return fall, rise, causes


def _obstacles(limit: Limit, sides: Sequence[Entry], metric: str, ends: _Ends) -> Iterator[str]:
    """Yields what, besides its interval, keeps a limit on a difference from passing."""
    for side in sides:
        for run in side.runs:
            yield from (f"{side.label}: {text}" for text in doubts_about(limit, Subject.of(run.key(metric), run), run))
    (new_fall, new_rise, new_causes), (old_fall, old_rise, old_causes) = (_slack(side, metric) for side in sides)
    worst = ends[0] - new_fall - old_rise, ends[1] + new_rise + old_fall
    if limit.holds_over(ends) and not limit.holds_over(worst):
        causes = "; ".join(dict.fromkeys(new_causes + old_causes))
        yield f"In the worst case the limit does not hold: {causes}. Complete the input."


def _rule(limit: Limit, subject: Subject, entry: Entry, baseline: Entry, tests: int) -> Ruling:
    metric, sides = str(subject.key), (entry, baseline)
    ruling = Ruling(limit, subject.key, Estimate(None), Verdict.TOO_LITTLE_DATA, [])
    ruling = dataclasses.replace(ruling, contrast=(entry.label, baseline.label))
    if unlike := why_unlike(sides, metric):
        return dataclasses.replace(ruling, reasons=[f"There is no difference to judge, because {unlike}."])
    gap = difference(entry.runs, baseline.runs, metric, same_seeds=entry.seeds == baseline.seeds)
    if gap is None:
        lacking = " and ".join(side.label for side in sides if not pool(side.runs, metric))
        return dataclasses.replace(ruling, reasons=[f"There is no {metric} in {lacking}, so there is no difference."])
    ends = _bounds(entry, baseline, metric, gap)
    interval = (defined(ends[0]), defined(ends[1])) if gap.interval else None
    ruling = dataclasses.replace(ruling, estimate=Estimate(gap.value, interval, too_few_errors=gap.too_few))
    reasons = list(dict.fromkeys(_obstacles(limit, sides, metric, ends)))
    if limit.holds_over(ends):
        return dataclasses.replace(ruling, verdict=ruling.verdict if reasons else Verdict.PASSES, reasons=reasons)
    if not any(map(limit.is_met_by, _for_all_at_once(entry, baseline, metric, gap.value, ends, tests))):
        return dataclasses.replace(ruling, verdict=Verdict.FAILS, reasons=reasons)
    if not any(map(limit.is_met_by, ends)):
        text = f"The interval is past the limit, but chance could do that to one of the {tests:,} differences tested."
        return dataclasses.replace(ruling, reasons=[*reasons, text])
    reach, room = ends[limit.bound > gap.value] - gap.value, limit.bound - gap.value
    growth = min((reach / room) ** 2, MOST_GROWTH) if room else MOST_GROWTH
    return dataclasses.replace(ruling, reasons=reasons, growth=growth if math.isfinite(reach) else None)


def check_order(entries: Sequence[Entry]) -> None:
    """Refuses a baseline that is the later log, as `audits/*` makes of December. A rise would pass as a fall."""
    spans = [entry.runs[0].sections.get("span") for entry in entries]
    for entry, span in zip(entries[1:], spans[1:], strict=True):
        if spans[0] and span and all(span[end] < spans[0][end] for end in ("first", "last")):
            raise InputError(
                f"Limits are on the change from the first, {entries[0].label}, but {entry.label} is the earlier log. "
                "Give the earlier first, or name the baseline with --baseline."
            )


def judge_differences(limits: Sequence[Limit], entries: Sequence[Entry]) -> list[Ruling]:
    """Returns a ruling on each model after the first, for each metric of any model that each limit matches."""
    if not limits:
        return []
    baseline, *others = entries
    if not others:
        raise InputError(f"Limits are on differences, but {baseline.label} is the only model. Give its baseline first.")
    subjects = {subject.key: subject for entry in entries for run in entry.runs for subject in subjects_of(run)}
    tests = [(limit, subject) for limit in limits for subject in matching(limit, list(subjects.values()))]
    for limit, subject in tests:
        check_sense(limit, subject.key, of_difference=True)
    count = len(tests) * len(others)
    return [_rule(limit, subject, entry, baseline, count) for entry in others for limit, subject in tests]
