"""The page of `fairjax debias fit`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from fairjax.debias.discovery import CAUTION
from fairjax.debias.fitting import UNCHANGED
from fairjax.debias.judging import FACTORS, Change, judged_groups
from fairjax.debias.map import DebiasMap
from fairjax.debias.trial import Trial
from fairjax.doubts import Doubt
from fairjax.outputs.metrics import Kind, Unit
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import estimate_cell, percent, span, with_few_note
from fairjax.report.page import Chapter, Section
from fairjax.report.plots import Plot, line_style, plot_label
from fairjax.report.tables import DisplayTable, as_paragraph, as_text

_METHODS = {"before": "Before", "after": "With the map", "faircal": "FairCal", "asnorm": "AS-norm", "falcon": "FALCON"}
_EQUAL_GROUPS = MetricKey("fmr_gap_of_equal_groups")
_MAIN_FIGURES = {
    "safe_fnmr": "Safe FNMR",
    "fmr_gap": "FMR ratio",
    _EQUAL_GROUPS.metric: "Equal groups' ratio",
    "fnmr": "FNMR",
}
_OTHER_FIGURES = {
    "highest_fmr": "Highest group FMR",
    "eer": "EER",
    "threshold": "Threshold",
    "safe_threshold": "Safe threshold",
}
_MOVES = {-1: "falls beyond noise", 0: "changes within noise", 1: "rises beyond noise"}
VERDICTS = {
    "helps": "The map helps: it narrows the gap between the groups' false match rates, with no clear rise in FNMR.",
    "trade_off": "The map narrows the gap between the groups' false match rates, but it rejects more genuine pairs.",
    "not_shown": "The map is not shown to help.",
    "harms": "The map that was tried makes things worse.",
}


def _times(value: float) -> str:
    return f"{value:.3g}×" if value < 100 else f"{value:,.0f}×"


def _points(value: float) -> str:
    return f"{100 * value:+.2f}"


def _formatter(key: MetricKey) -> Callable[[float], str]:
    return {Unit.HIGHEST_OVER_LOWER: _times, Unit.SCORE: "{:.5g}".format}.get(key.about.unit, percent)


def _cell(results: Results, key: MetricKey) -> str:
    return estimate_cell(dataclasses.replace(results.estimate(key), errors=None), _formatter(key))


def _change_cell(trial: Trial, key: MetricKey, change: Change) -> str:
    if key.metric not in FACTORS and all(
        trial.results[side].estimate(key).too_few_errors for side in ("before", "after")
    ):
        return f"{_points(change.value)} points †"  # Resampling so few errors would understate the noise.
    if key.metric in FACTORS:
        return f"{_times(change.value)}\n{span(change.interval, _times)}"
    return f"{_points(change.value)} points\n{span(change.interval, _points)}"


def _has_groups(trial: Trial) -> bool:
    return len(judged_groups(trial.results["before"])) > 1


def _design_table(trial: Trial) -> DisplayTable:
    rows = [
        [
            f"{each.map.design}, on {'given' if each.is_labelled else 'found'} groups",
            "{:.2f}× → {:.2f}×".format(*each.comparison.unevenness),
            " → ".join(map(percent, each.comparison.fnmr)),
            each.objection or "kept",
        ]
        for each in trial.attempts
    ]
    note = (
        "Unevenness is the factor by which the FMR of a person's group typically differs from the mean, so 1× is even. "
        "These figures pool up to three folds of held-out people. The rest of the report is on the first."
    )
    return DisplayTable("The check against doing nothing", ["Design", "Unevenness", "FNMR", "Outcome"], rows, note)


def _methods_table(trial: Trial, caption: str, figures: dict[str, str], note: str = "") -> DisplayTable:
    keys = [key for key in map(MetricKey, figures) if _has_groups(trial) or key.about.kind is not Kind.SPREAD]
    rows = [[_METHODS[name], *(_cell(audit, key) for key in keys)] for name, audit in trial.results.items()]
    changes = [
        _change_cell(trial, key, trial.changes[key.metric]) if key.metric in trial.changes else "" for key in keys
    ]
    rows.insert(2, ["The map's change", *changes])
    if "safe_fnmr" in figures and _has_groups(trial):
        rows.append(["Oracle", _cell(trial.results["before"], MetricKey("oracle_fnmr")), *[""] * (len(keys) - 1)])
    return DisplayTable(caption, ["", *(figures[key.metric] for key in keys)], rows, with_few_note(note, rows))


def _main_table(trial: Trial) -> DisplayTable:
    note = (
        f"FNMR is the rate of genuine pairs rejected, at an overall false match rate (FMR) of {trial.fmr:g}. The safe "
        "FNMR is at the lowest threshold that keeps every group within that FMR."
    )
    if _has_groups(trial):
        note += (
            " The oracle is the model with a threshold for each group, set on these people. The ratio is the highest "
            "group FMR over the lowest, which counts at least half a false match. Equal groups are these people with "
            "their groups shuffled."
        )
    return _methods_table(trial, "Held-out people, with 95% intervals", _MAIN_FIGURES, note)


def _group_table(trial: Trial, kind: str) -> DisplayTable:
    rows, sides = [], ("before", "after")
    for group in judged_groups(trial.results["before"]):
        key, pairs = MetricKey(kind, group.label), group.impostor_count if kind == "fmr" else group.genuine_count
        moved = _change_cell(trial, key, trial.group_changes[key]) if key in trial.group_changes else ""
        rows.append([group.label, f"{pairs:,}", *(_cell(trial.results[side], key) for side in sides), moved])
    header = ["Group", "Pairs", *(_METHODS[side] for side in sides), "The map's change"]
    return DisplayTable(f"Each group's {kind.upper()} at the threshold", header, rows, with_few_note("", rows))


def _group_plot(trial: Trial) -> Plot:
    groups = judged_groups(trial.results["before"])

    def draw(figure: Figure) -> None:
        axes, half = figure.subplots(), np.array([0.5 / group.impostor_count for group in groups])
        for index, (name, audit) in enumerate(trial.results.items()):
            estimates = [audit.estimate(MetricKey("fmr", group.label)) for group in groups]
            rates = np.array([estimate.value for estimate in estimates], float)
            ends = np.array([estimate.interval for estimate in estimates], float).T
            style: dict[str, Any] = line_style(index) | {"linestyle": "none"}
            heights = np.arange(len(groups)) + 0.13 * (index - (len(trial.results) - 1) / 2)
            axes.hlines(heights, *np.maximum(ends, half), color=style["color"], linewidth=1)
            axes.plot(np.where(rates > 0, rates, np.nan), heights, **style, label=_METHODS[name])
            axes.plot(np.where(rates > 0, np.nan, half), heights, **style, markerfacecolor="white")
        axes.axvline(trial.fmr, color="#777777", linestyle=":", linewidth=1)
        axes.set(xscale="log", xlabel="False match rate", ylim=(len(groups) - 0.5, -0.5))
        axes.xaxis.set(major_formatter=FuncFormatter(lambda rate, _: f"{100 * rate:g}%"))
        axes.xaxis.set(minor_formatter=NullFormatter())
        if np.ptp(np.log10(axes.get_xlim())) < 2:  # Powers of ten alone would leave it with one label or none.
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.set_yticks(range(len(groups)), [plot_label(group.label) for group in groups])
        axes.grid(axis="x")
        figure.legend(loc="outside upper center", ncols=len(trial.results))

    caption = (
        "Each group's false match rate at one threshold, with 95% intervals. The dotted line is the rate over all "
        "pairs. A hollow marker stands for no false match, and is drawn at half of one."
    )
    return Plot("group_fmr", caption, draw, (7.5, 1.2 + 0.65 * len(groups)))


def threshold_text(fitted: DebiasMap) -> str:
    if fitted.threshold is None:
        return "The map records no threshold. For one, fit it again to a file of `fairjax embed`, without --flip."
    return f"The map's threshold is {fitted.threshold:.4f}, for an overall false match rate of about {fitted.fmr:g}."


def _effects(trial: Trial) -> list[str]:
    before, after = (trial.results[name].metrics for name in ("before", "after"))
    changes = {MetricKey(metric): change for metric, change in trial.changes.items()} | trial.group_changes

    def moved(metric: MetricKey | str) -> str:
        key = MetricKey(metric) if isinstance(metric, str) else metric
        old, new = (_formatter(key)(side[str(key)] or 0.0) for side in (before, after))
        return f"{_MOVES[changes[key].direction]}, from {old} to {new}"

    sentences = [
        f"{VERDICTS[trial.verdict]} The design kept is “{trial.map.design}”.",
        f"On {trial.counts['held_out_identities']:,} people held out of a trial fit, the safe FNMR "
        f"{moved('safe_fnmr')}. The oracle, a threshold for each group in place of the map, gives "
        f"{percent(before['oracle_fnmr'])}.",
        f"The highest group's false match rate {moved('highest_fmr')}. Its ratio to the lowest group's "
        f"{moved('fmr_gap')}, where equal groups would show {_cell(trial.results['after'], _EQUAL_GROUPS)} "
        f"on average. The FNMR {moved('fnmr')}.",
    ]
    if trial.changes["eer"].direction > 0:
        sentences[-1] += f" The EER {moved('eer')}, so check the map with --fmr if your threshold is looser."
    for key, change in trial.group_changes.items():
        if change.direction > 0:
            sentences.append(f"The {key.metric.upper()} of {key.group} {moved(key)}.")
    if trial.verdict == "harms":
        return [*sentences, "So that map was not stored. The stored one leaves the embeddings unchanged."]
    sentences.append(
        f"The map moves every cosine, so set the threshold anew, in place of {before['threshold']:.4f}. "
        + threshold_text(trial.map)
    )
    if trial.winner and trial.map.digest != trial.winner.map.digest:
        sentences.append(
            f"The stored map was then fitted again, to {trial.counts['fitted_identities']:,} people, with none held "
            "out. An audit of those people would flatter it, so check it and its threshold on others."
        )
    return sentences


def _summary(trial: Trial) -> list[str]:
    sentences = _effects(trial) if trial.winner else [UNCHANGED]
    if not trial.winner and _has_groups(trial):
        before = trial.results["before"]
        sentences.append(
            f"The model's safe FNMR is {percent(before.metrics['safe_fnmr'])}, and "
            f"{percent(before.metrics['oracle_fnmr'])} with a threshold for each group. Its FMR ratio is "
            f"{_times(before.metrics['fmr_gap'] or 1.0)}, where equal groups would show "
            f"{_cell(before, _EQUAL_GROUPS)} on average."
        )
    if not trial.attempts:
        sentences.append(
            "No groups were found in the embeddings, so no repair could be tried. That does not show that the model "
            "is fair. Give more people, or label some and add --fit-groups."
        )
    elif not trial.judged_by:
        sentences.append(f"{CAUTION} To see how demographic groups are served, add --group-by.")
    return sentences


def trial_cautions(trial: Trial) -> list[Doubt]:
    cautions = [*trial.doubts, *trial.results["before"].doubts]
    if any(audit.estimate("fmr_gap").too_few_errors for audit in trial.results.values()):
        text = "Some groups have too few false matches to judge. Give more people, or a higher --fmr."
        cautions.append(Doubt(text, stops_pass=False))
    return cautions


def trial_text(trial: Trial) -> str:
    """Returns the tables and the verdict, for a terminal."""
    tables = [table for table in (_main_table(trial), _design_table(trial)) if table.rows]
    return "\n\n".join([*map(as_text, tables), *map(as_paragraph, _summary(trial))])


def trial_chapter(trial: Trial) -> Chapter:
    baseline = (
        "FairCal, AS-norm and FALCON were fitted to the same people as the trial map, without groups. They give a "
        "score for each pair and no embedding, so a vector index cannot use them."
    )
    others = _methods_table(trial, "Other figures, and the thresholds", _OTHER_FIGURES)
    sections = [Section("Before and after", [_main_table(trial), baseline, others])]
    if _has_groups(trial):
        sections.append(
            Section("Groups", [_group_plot(trial), _group_table(trial, "fmr"), _group_table(trial, "fnmr")])
        )
    if trial.attempts:
        sections.append(Section("Check", [_design_table(trial)]))
    return Chapter([Finding(Topic.SHOWN, text) for text in _summary(trial)], sections)
