"""Chooses the baseline and the metrics of a comparison."""

import dataclasses
import fnmatch
from collections.abc import Sequence
from pathlib import Path

from fairjax.audit.gate.limits import Ruling
from fairjax.audit.intervals.differences import Difference, difference
from fairjax.comparison.entries import Entry, load_entries
from fairjax.comparison.likeness import why_unlike
from fairjax.comparison.pooling import pool
from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_choice, check_range, describe_choices, format_names
from fairjax.outputs.feature_map import FeatureMap, read_feature_map
from fairjax.outputs.results import MetricKey
from fairjax.report.feature_maps import first_feature_map

_MAIN_BY_GROUP = ("eer", "fmr", "fnmr", "fpir", "fnir", "rank1", "accuracy", "rejection_rate")
_MOST_GROUPS = 8
# Each accuracy metric, with the fairness metric that it is plotted against.
_TRADE_OFFS = {
    "eer": "eer_std",
    "balanced_accuracy_nonlinear": "bias_balanced_accuracy_nonlinear",
    "accuracy": "equalized_odds",
    "target_accuracy": "bias_accuracy",
    "rejection_rate": "rejection_rate_ratio",
}


@dataclasses.dataclass(frozen=True)
class Display:
    """What to show. Whatever is left empty is chosen for the reader.

    Attributes:
        metrics: names, which may hold wildcards and may leave off the evaluator.
        baseline: the label of the model that the others are set against.
        plot: the two metrics of the trade-off plot.
        decimals: of every column in the tables for a paper.
    """

    metrics: Sequence[str] = ()
    baseline: str | None = None
    plot: Sequence[str] = ()
    decimals: int | None = None

    def __post_init__(self) -> None:
        if self.decimals is not None:
            check_range("--decimals", self.decimals, at_least=0, at_most=12)


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What is compared, and what is shown of it.

    Attributes:
        entries: with the baseline first.
        metrics: those of the tables.
        axes: the two metrics of the trade-off plot, if there is one.
        doubts: about the folders. `findings.doubts_of` adds those about the differences.
        maps: by label, the t-SNE map of each entry's lowest seed, where it stored one.
        rulings: the verdicts of any limits on the differences.
    """

    entries: list[Entry]
    metrics: list[str]
    axes: list[str]
    doubts: list[Doubt]
    decimals: int | None
    maps: dict[str, FeatureMap]
    rulings: Sequence[Ruling] = ()

    @property
    def keys(self) -> dict[str, MetricKey]:
        return _metric_keys(self.entries)

    @property
    def has_seeds(self) -> bool:
        return any(len(entry.runs) > 1 for entry in self.entries)

    def difference(self, entry: Entry, metric: str) -> Difference | None:
        return _minus(entry, self.entries[0], metric)


def _minus(entry: Entry, baseline: Entry, metric: str) -> Difference | None:
    if entry is baseline or why_unlike([entry, baseline], metric):
        return None
    return difference(entry.runs, baseline.runs, metric, same_seeds=entry.seeds == baseline.seeds)


def _metric_keys(entries: Sequence[Entry]) -> dict[str, MetricKey]:
    return {str(key): key for entry in entries for run in entry.runs for key in run.estimates}


def group_eers(entries: Sequence[Entry]) -> dict[MetricKey, list[MetricKey]]:
    """Returns, for each `eer_std`, the EERs of the groups that it compares."""
    families: dict[MetricKey, list[MetricKey]] = {}
    for run in (run for entry in entries for run in entry.runs):
        for spread, estimate in run.estimates.items():
            if spread.metric == "eer_std" and estimate.groups:
                eers = [MetricKey("eer", group, evaluator=spread.evaluator) for group in estimate.groups]
                families[spread] = list(dict.fromkeys(families.get(spread, []) + eers))
    return families


def limit_for_each(entries: Sequence[Entry]) -> float | None:
    """Returns the limit of `--fmr-each`, if every model has its own threshold for that limit and the same groups."""
    limits = {entry.request.get("fmr_each") for entry in entries}
    return limits.pop() if len(limits) == 1 and not why_unlike(entries, "fnmr") else None


def _main_metrics(entries: Sequence[Entry]) -> list[str]:
    """Returns the main metrics and the groups' error rates, those that differ beyond noise first.

    Of a family with many groups, only those are shown. Where every FMR is within one limit, the FNMRs decide.
    """
    keys = _metric_keys(entries)
    if limit_for_each(entries):
        keys = {name: key for name, key in keys.items() if key.metric == "fnmr"}
    crowded = {eer for eers in group_eers(entries).values() if len(eers) > _MOST_GROUPS for eer in eers}
    differing, others = [], []
    for name, key in keys.items():
        is_main = key.metric in _MAIN_BY_GROUP if key.group else key.about.main
        if not is_main or not any(pool([run], name) for entry in entries for run in entry.runs):
            continue
        if any(gap.beyond_noise for entry in entries if (gap := _minus(entry, entries[0], name))):
            differing.append(name)
        elif dataclasses.replace(key, metric="eer") not in crowded:
            others.append(name)
    return differing + others or list(keys)


def _matching_metrics(entries: Sequence[Entry], patterns: Sequence[str]) -> list[str]:
    keys, chosen = _metric_keys(entries), []
    short = {name: str(dataclasses.replace(key, evaluator="")) for name, key in keys.items()}
    for pattern in patterns:
        matches = [pattern] if pattern in keys else [name for name in keys if fnmatch.fnmatchcase(name, pattern)]
        matches = matches or [name for name in keys if fnmatch.fnmatchcase(short[name], pattern)]
        if not matches:
            raise InputError(f"No folder has the metric {pattern!r}. {describe_choices(pattern, keys)}")
        chosen += matches
    return list(dict.fromkeys(chosen))


def _default_axes(baseline: Entry, metrics: list[str]) -> list[str]:
    """Returns a known pair of accuracy and fairness, if possible one that the tables show."""
    keys = _metric_keys([baseline]).values()
    pairs = [
        [str(key), str(dataclasses.replace(key, metric=fairness))]
        for accuracy, fairness in _TRADE_OFFS.items()
        for key in keys
        if key.metric == accuracy
    ]
    measured = [pair for pair in pairs if all(pool(baseline.runs, name) for name in pair)]
    if measured:
        return next((pair for pair in measured if set(pair) <= set(metrics)), measured[0])
    return metrics[:2] if len(metrics) > 1 else []


def _map_of(entry: Entry) -> FeatureMap | None:
    if not entry.folders:
        return first_feature_map(entry.runs[0])
    return read_feature_map(path) if (path := entry.folders[0].feature_map).exists() else None


def arrange(entries: list[Entry], doubts: list[Doubt], display: Display) -> Comparison:
    if display.baseline is not None:
        check_choice("--baseline", display.baseline, [entry.label for entry in entries])
        entries.sort(key=lambda entry: entry.label != display.baseline)
    metrics = _matching_metrics(entries, display.metrics) if display.metrics else _main_metrics(entries)
    axes = _matching_metrics(entries, display.plot) or _default_axes(entries[0], metrics)
    if display.plot and len(axes) != 2:
        raise InputError(f"--plot needs two metrics, X,Y, but matches {len(axes)}: {format_names(axes, 8)}.")
    maps = {entry.label: found for entry in entries if (found := _map_of(entry))}
    return Comparison(entries, metrics, axes, doubts, display.decimals, maps)


def load_comparison(folders: Sequence[Path], display: Display) -> Comparison:
    """Reads output folders, or folders that hold them."""
    return arrange(*load_entries(folders), display)
