"""What a comparison shows and what it does not, in words."""

import math
from collections.abc import Iterator, Sequence

from fairjax.audit.evidence.worst_case import ends_of
from fairjax.audit.intervals.differences import Difference
from fairjax.comparison.entries import Entry
from fairjax.comparison.goals import goal_of
from fairjax.comparison.likeness import why_unlike
from fairjax.comparison.pooling import pool
from fairjax.comparison.selection import Comparison, limit_for_each
from fairjax.doubts import Doubt
from fairjax.errors import format_names
from fairjax.outputs.results import Interval, MetricKey
from fairjax.report.first_page import Finding, Topic, in_words, is_percentage, plain_figures
from fairjax.report.numbers import percent, signed, three_digits, with_interval
from fairjax.report.tables import shortened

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


def _beyond_noise(entry: Entry, baseline: Entry, gaps: dict[str, Difference]) -> dict[str, list[str]]:
    """Returns by verdict the metrics that differ beyond noise, the largest difference for its metric's size first."""

    def relative_size(metric: str) -> float:
        pooled = pool(baseline.runs, metric)
        return abs(gaps[metric].value / pooled.mean) if pooled and pooled.mean else math.inf

    by_verdict: dict[str, list[str]] = {"is worse than": [], "is better than": [], "differs from": []}
    for metric in sorted((metric for metric in gaps if gaps[metric].beyond_noise), key=relative_size, reverse=True):
        by_verdict[_verdict(entry, baseline, metric)].append(metric)
    return {verdict: metrics for verdict, metrics in by_verdict.items() if metrics}


def _shown(entry: Entry, baseline: Entry, gaps: dict[str, Difference]) -> str:
    sentences = []
    for verdict, metrics in _beyond_noise(entry, baseline, gaps).items():
        listing = format_names([f"{metric} ({signed(gaps[metric].value)})" for metric in metrics], _MOST_NAMED)
        sentences.append(f"{entry.label} {verdict} {baseline.label} beyond noise in {listing}.")
    return " ".join(sentences)


def _shown_plainly(entry: Entry, baseline: Entry, gaps: dict[str, Difference]) -> Iterator[Finding]:
    """Words the largest difference of each verdict. A rate comes before a spread, which takes more explaining."""
    for verdict, metrics in _beyond_noise(entry, baseline, gaps).items():
        key = min(map(entry.runs[0].key, metrics), key=lambda key: (key.about.across_groups, not key.about.meaning))
        new, old = (pool(side.runs, str(key)) for side in (entry, baseline))
        assert new and old
        show, others = plain_figures(key), len(metrics) - 1
        text = (
            f"{entry.label} {verdict} {baseline.label} in the {in_words(key)}: {show(new.mean)} against "
            f"{show(old.mean)}. This is beyond noise"
        )
        more = f", as in {others:,} more of the measures" if others else ""
        yield Finding(Topic.SHOWN, f"{text}{more}.", verdict == "is worse than")


def _plain_bounds(key: MetricKey, interval: Interval) -> str:
    scale, unit = (100, " percentage points") if is_percentage(key) else (1, "")
    low, high = (three_digits(scale * end, sign=True) for end in ends_of(interval))
    return f"{low} to {high}{unit} in the {in_words(key)}"


def _not_shown(entry: Entry, baseline: Entry, gaps: dict[str, Difference]) -> str:
    """An interval that holds zero does not show that two models are equal, only how far apart they may be."""
    if all(gap.value == 0 and gap.interval in (None, (0, 0)) for gap in gaps.values()):
        return f"On these data, {entry.label} has exactly the figures of {baseline.label}."
    text = f"These data cannot tell whether {entry.label} differs from {baseline.label}."
    bounds = [
        _plain_bounds(entry.runs[0].key(metric), gap.interval)
        for metric, gap in gaps.items()
        if gap.interval and not gap.too_few
    ]
    if not bounds:
        return f"{text} There are too few errors or resamples to bound any difference."
    return f"{text} The difference may be anywhere from {format_names(bounds, _MOST_BOUNDS)}."


def _own_thresholds(entries: Sequence[Entry]) -> list[Finding]:
    """Answers a buyer: with every group within one FMR, whom does each model turn away?"""
    if not (limit := limit_for_each(entries)):
        return []
    lead = (
        f"Each model has its own threshold, chosen to keep every group's false match rate within "
        f"{100 * limit:g}%. The better model is then the one with the lower false non-match rate."
    )
    texts = []
    for entry in sorted(entries, key=lambda entry: entry.runs[0].metrics["fnmr"] or 0)[:_MOST_MODELS]:
        run = entry.runs[0]
        text = f"For {entry.label}, at {run.metrics['threshold']:.6g}, it is {with_interval(run.estimate('fnmr'))}."
        if rates := [(fnmr.value, group) for group, fnmr in run.by_group.get("fnmr", {}).items() if fnmr.value]:
            highest, group = max(rates)
            text += f" The highest seen is {percent(highest)}, for {shortened(group)}."
        texts.append(text)
    return [Finding(Topic.TESTED, text) for text in [f"{lead} {texts[0]}", *texts[1:]]]


def _findings(comparison: Comparison) -> list[Finding]:
    """Returns a finding on each model, those that differ from the baseline beyond noise first."""
    baseline, *others = comparison.entries
    shown, not_shown, tests = [], [], 0
    for entry in others:
        gaps = _gaps(comparison, entry)
        tests += sum(gap.interval is not None for gap in gaps.values())
        if text := _shown(entry, baseline, gaps):
            shown.append(Finding(Topic.SHOWN, text))
        elif gaps:
            not_shown.append(Finding(Topic.NOT_SHOWN, _not_shown(entry, baseline, gaps)))
    findings = shown + not_shown
    if len(findings) > _MOST_MODELS:
        text = f"The tables give the other {len(findings) - _MOST_MODELS} models."
        findings[_MOST_MODELS:] = [Finding(Topic.DETAIL, text)]
    if shown:
        text = (
            f"Each of the {tests:,} intervals stands alone: between equal models, up to one in twenty would exclude "
            "zero by chance. One that holds zero does not show that the models are equal."
        )
        findings.append(Finding(Topic.NOT_SHOWN, text, 1))
    return [*_own_thresholds(comparison.entries), *findings]


def summarize(comparison: Comparison) -> list[str]:
    return [str(finding.content) for finding in _findings(comparison)]


def findings_of(comparison: Comparison) -> list[Finding]:
    """Returns those of the page. The first page has plain words, and the lists of metrics follow it."""
    baseline, *others = comparison.entries
    plain = [each for entry in others for each in _shown_plainly(entry, baseline, _gaps(comparison, entry))]
    listed = [
        Finding(Topic.DETAIL, each.content) if each.topic is Topic.SHOWN else each for each in _findings(comparison)
    ]
    return plain + listed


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
    if any("rejection_rate" in entry.runs[0] for entry in entries):
        yield "A log does not say who was genuine, so a change in rejections may come from who tried, or from attacks."
    elif others and all(len(entry.runs) == 1 for entry in entries):
        yield "There is one result for each model, so the intervals cover the test set but not the seed."
    if warned := [entry.label for entry in entries if any(run.doubts for run in entry.runs)]:
        yield f"These have warnings in their own reports: {', '.join(warned)}."


def doubts_of(comparison: Comparison) -> list[Doubt]:
    """Returns what a reader must know before trusting the comparison."""
    return [*comparison.doubts, *(Doubt(text, stops_pass=False) for text in _cautions(comparison))]
