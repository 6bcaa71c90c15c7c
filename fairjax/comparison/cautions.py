"""What a reader must know before trusting a comparison."""

import dataclasses
from collections.abc import Iterator, Sequence

from fairjax.audit.search.identification import DEFAULT_FPIR
from fairjax.audit.verification.populations import DEFAULT_FMR
from fairjax.comparison.entries import Entry
from fairjax.comparison.pooling import pool
from fairjax.labels.tables import group_names
from fairjax.labels.tables.cells import column_key
from fairjax.outputs.results import Results


def _operating_point(entry: Entry) -> str | None:
    """Says how an audit's threshold was chosen."""
    audit = entry.folders[0].description("audit") or {}
    if audit.get("verb") != "audit":
        return None
    if audit.get("threshold") is not None:
        return "a given threshold"
    if audit.get("identification"):
        return f"an FPIR of {audit.get('fpir') or DEFAULT_FPIR}"
    return f"an FMR of {audit.get('fmr') or DEFAULT_FMR}"


def _probed_columns(entry: Entry, role: str) -> str:
    """Names the columns that a run or a probe took as its `target` or its `bias`. It is empty if there are none."""
    if entry.recipe:
        names = entry.recipe.fields.get(f"data.{role}")
    else:
        names = (entry.folders[0].description("probe") or {}).get(role)
    return " & ".join(sorted([names] if isinstance(names, str) else names or ()))


def _covered_groups(run: Results, spread: str) -> frozenset[str]:
    """Returns the groups that a spread was measured on. Only `eer_std` lists them, so others use its list."""
    listing = str(dataclasses.replace(run.key(spread), metric="eer_std"))
    groups = run.estimate(listing).groups if listing in run.metrics else None
    return frozenset(groups or ()) - frozenset(run.estimate(spread).left_out or ())


def _covers_other_groups(runs: Sequence[Results], metric: str) -> bool:
    measured = [run for run in runs if metric in run.metrics and run.estimate(metric).chance]
    return len({_covered_groups(run, metric) for run in measured}) > 1


def unlike_measures(entries: Sequence[Entry], metrics: Sequence[str]) -> Iterator[str]:
    """Warns where one metric's name stands for different measurements."""
    points = {entry.label: _operating_point(entry) for entry in entries}
    if len(set(points.values()) - {None}) > 1:
        listing = ", ".join(f"{label} at {point}" for label, point in points.items() if point)
        yield f"The audits differ in their operating point ({listing}), so their rates at it are not comparable."
    runs = [run for entry in entries for run in entry.runs]
    names = {run.key(metric).metric for run in runs for metric in metrics if metric in run.metrics}
    # The bias accuracies do not depend on the target.
    for role in ["bias"] if all(name.startswith("bias_") for name in names) else ["bias", "target"]:
        columns = [name for entry in entries if (name := _probed_columns(entry, role))]
        if len(set(map(column_key, columns))) > 1:
            listing = "; ".join(dict.fromkeys(columns))
            yield f"The results differ in their {role} ({listing}), so one metric's name stands for different tasks."
    counts = [run.sections.get("counts", {}) for run in runs]
    if len({own["gallery_people"] for own in counts if "gallery_people" in own}) > 1:
        yield "The galleries differ in size. FPIR grows with the gallery, so the searches are not comparable."
    unlike = [metric for metric in metrics if _covers_other_groups(runs, metric)]
    if unlike:
        yield f"These do not cover the same groups in every result: {', '.join(unlike)}."
    groups = {key.group for run in runs for key in run.estimates if key.group}
    placeholders = sorted(group for group in groups if not group_names([group])[0][0])
    if placeholders:
        yield f"Some results count {', '.join(placeholders)} as a group. If it means unknown, audit them again."


def weak_evidence(entries: Sequence[Entry], metrics: Sequence[str]) -> Iterator[str]:
    """Warns where a difference from the baseline, the first entry, shows less than it seems to."""
    baseline, *others = entries
    unpaired = []
    for entry in others:
        gaps = [gap for metric in metrics if (gap := entry.minus(baseline, metric))]
        if not gaps:
            yield f"{entry.label} has none of these metrics in common with {baseline.label}."
        elif any(gap.interval and not gap.paired for gap in gaps):
            unpaired.append(entry.label)
    if unpaired:
        yield (
            f"Not paired with {baseline.label}, because the evaluation sets differ or are not known to be the same: "
            f"{', '.join(unpaired)}. Such a difference may come from the sets, and its interval is wider."
        )
    for entry in entries:
        unpooled = [metric for metric in metrics if pool(entry.runs, metric) is None]
        partial = [metric for metric in unpooled if any(pool([run], metric) for run in entry.runs)]
        if partial:
            yield f"{entry.label} has no mean of {', '.join(partial)}, which some of its seeds lack."
    if others and all(len(entry.runs) == 1 for entry in entries):
        yield "There is one result for each model, so the intervals cover the test set but not the seed."
    warned = [entry.label for entry in entries if any(run.warnings for run in entry.runs)]
    if warned:
        yield f"These have warnings in their own reports: {', '.join(warned)}."
