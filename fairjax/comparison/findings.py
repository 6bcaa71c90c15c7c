"""What a comparison shows and what it does not, in words."""

import math
from collections.abc import Iterator

from fairjax.audit.intervals.differences import Difference
from fairjax.comparison.entries import Entry
from fairjax.comparison.goals import goal_of
from fairjax.comparison.likeness import why_unlike
from fairjax.comparison.pooling import pool
from fairjax.comparison.selection import Comparison
from fairjax.doubts import Doubt
from fairjax.errors import format_names
from fairjax.report.numbers import signed, span

_MOST_NAMED = 8
_MOST_BOUNDS = 4
_MOST_MODELS = 6


def _gaps(comparison: Comparison, entry: Entry) -> dict[str, Difference]:
    return {metric: gap for metric in comparison.metrics if (gap := comparison.difference(entry, metric))}


def _verdict(entry: Entry, baseline: Entry, metric: str) -> str:
    goal = goal_of([entry, baseline], metric)
    if goal is None or goal.cost(entry) == goal.cost(baseline):
        return "differs from"
    return "is worse than" if goal.cost(entry) > goal.cost(baseline) else "is better than"


def _shown(entry: Entry, baseline: Entry, gaps: dict[str, Difference]) -> str:
    """Names the differences that are beyond noise, the largest for their metric's size first."""

    def relative_size(metric: str) -> float:
        pooled = pool(baseline.runs, metric)
        return abs(gaps[metric].value / pooled.mean) if pooled and pooled.mean else math.inf

    by_verdict: dict[str, list[str]] = {"is worse than": [], "is better than": [], "differs from": []}
    for metric in sorted((metric for metric in gaps if gaps[metric].beyond_noise), key=relative_size, reverse=True):
        by_verdict[_verdict(entry, baseline, metric)].append(f"{metric} ({signed(gaps[metric].value)})")
    return " ".join(
        f"{entry.label} {verdict} {baseline.label} beyond noise in {format_names(metrics, _MOST_NAMED)}."
        for verdict, metrics in by_verdict.items()
        if metrics
    )


def _not_shown(entry: Entry, baseline: Entry, gaps: dict[str, Difference]) -> str:
    """An interval that holds zero does not show that two models are equal, only how far apart they may be."""
    if all(gap.value == 0 and gap.interval in (None, (0, 0)) for gap in gaps.values()):
        return f"On these data, {entry.label} has exactly the figures of {baseline.label}."
    text = f"These data cannot tell whether {entry.label} differs from {baseline.label}."
    bounds = [
        f"{span(gap.interval, signed)} in {metric}" for metric, gap in gaps.items() if gap.interval and not gap.too_few
    ]
    if not bounds:
        return f"{text} There are too few errors or resamples to bound any difference."
    return f"{text} The difference may be anywhere in {format_names(bounds, _MOST_BOUNDS)}."


def summarize(comparison: Comparison) -> list[str]:
    """Returns a paragraph on each model, those that differ from the baseline beyond noise first."""
    baseline, *others = comparison.entries
    shown, not_shown, tests = [], [], 0
    for entry in others:
        gaps = _gaps(comparison, entry)
        tests += sum(gap.interval is not None for gap in gaps.values())
        if text := _shown(entry, baseline, gaps):
            shown.append(text)
        elif gaps:
            not_shown.append(_not_shown(entry, baseline, gaps))
    paragraphs = shown + not_shown
    if len(paragraphs) > _MOST_MODELS:
        paragraphs[_MOST_MODELS:] = [f"The tables give the other {len(paragraphs) - _MOST_MODELS} models."]
    if shown:
        paragraphs.append(
            f"Each of the {tests:,} intervals stands alone: between equal models, up to one in twenty would exclude "
            "zero by chance. One that holds zero does not show that the models are equal."
        )
    return paragraphs


def _cautions(comparison: Comparison) -> Iterator[str]:
    entries, metrics = comparison.entries, comparison.metrics
    baseline, *others = entries
    unlike: dict[str, list[str]] = {}
    for metric in metrics:
        if reason := why_unlike(entries, metric):
            unlike.setdefault(reason, []).append(metric)
    for reason, names in unlike.items():
        yield f"Not compared: {format_names(names, _MOST_NAMED)}, because {reason}."
    unpaired = []
    for entry in others:
        gaps = _gaps(comparison, entry).values()
        if not gaps and not unlike:
            yield f"{entry.label} has none of these metrics in common with {baseline.label}."
        if any(gap.interval and not gap.paired for gap in gaps):
            unpaired.append(entry.label)
    if unpaired:
        yield (
            f"Not paired with {baseline.label}, because the evaluation sets differ or are not known to be the same: "
            f"{', '.join(unpaired)}. Such a difference may come from the sets, and its interval is wider."
        )
    for entry in entries:
        unpooled = [metric for metric in metrics if pool(entry.runs, metric) is None]
        if partial := [metric for metric in unpooled if any(pool([run], metric) for run in entry.runs)]:
            yield f"{entry.label} has no mean of {', '.join(partial)}, which some of its seeds lack."
    if others and all(len(entry.runs) == 1 for entry in entries):
        yield "There is one result for each model, so the intervals cover the test set but not the seed."
    if warned := [entry.label for entry in entries if any(run.doubts for run in entry.runs)]:
        yield f"These have warnings in their own reports: {', '.join(warned)}."


def doubts_of(comparison: Comparison) -> list[Doubt]:
    """Returns what a reader must know before trusting the comparison."""
    return [*comparison.doubts, *(Doubt(text, stops_pass=False) for text in _cautions(comparison))]
