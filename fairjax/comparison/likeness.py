"""Where one metric's name stands for different measurements, which are then not compared."""

import dataclasses
from collections.abc import Sequence

from fairjax.audit.search.identification import DEFAULT_FPIR
from fairjax.comparison.entries import Entry
from fairjax.defaults import DEFAULT_FMR
from fairjax.labels.tables.cells import column_key
from fairjax.outputs.metrics import Better
from fairjax.outputs.results import MetricKey, Results


def _operating_point(entry: Entry) -> str:
    """Says how the shared threshold was chosen. A run has no such options, and takes the default."""
    if entry.request.get("threshold") is not None:
        return f"the threshold {entry.request['threshold']:.10g}"
    if "rejection_rate" in entry.runs[0]:
        return "the logged decisions"
    if entry.request.get("fmr_each"):
        groups = sorted(label for family in entry.runs[0].sections["families"].values() for label in family["people"])
        return f"an FMR of {entry.request['fmr_each']} for each of {', '.join(groups) or 'all pairs'}"
    if entry.request.get("identification"):
        return f"an FPIR of {entry.request.get('fpir') or DEFAULT_FPIR}"
    return f"an FMR of {entry.request.get('fmr') or DEFAULT_FMR}"


def _probed_columns(entry: Entry, role: str) -> str:
    """Names the columns that a run or a probe took as its `target` or its `bias`. It is empty if there are none."""
    names = entry.recipe.fields.get(f"data.{role}") if entry.recipe else entry.request.get(role)
    return " & ".join(sorted([names] if isinstance(names, str) else names or ()))


def _covered_groups(run: Results, spread: MetricKey) -> frozenset[str]:
    """Returns the groups that a spread was measured on. Only one spread lists them, so others use its list."""
    listing = dataclasses.replace(spread, metric="rejection_rate_ratio" if "rejection_rate" in run else "eer_std")
    groups = run.estimate(listing).groups if listing in run else None
    return frozenset(groups or ()) - frozenset(run.estimate(spread).left_out or ())


def _standard(run: Results, key: MetricKey) -> tuple[str | None, ...]:
    """Rates are adjusted to the conditions of the set that they are measured on, without the groups left out."""
    section, kind = run.sections["adjusted"], key.metric.split("_")[0]
    left_out = [label for notes in section["families"].values() for label in notes[kind].get("left_out", ())]
    return run.fingerprint_of(key), *sorted(map(column_key, section["conditions"])), *sorted(left_out)


def why_unlike(entries: Sequence[Entry], metric: str) -> str:
    """Returns why the models' values of a metric cannot be set against each other, or "" if they can."""
    entries = [entry for entry in entries if metric in entry.runs[0]]
    runs = [run for entry in entries for run in entry.runs if metric in run]
    if not runs:
        return ""
    key = runs[0].key(metric)
    points = list(dict.fromkeys(map(_operating_point, entries)))
    if key.about.at_threshold and len(points) > 1:
        remedy = "Audit each model at one --threshold, --fmr, --fmr-each or --fpir"
        return f"the operating points differ ({'; '.join(points)}). {remedy}"
    # How well the bias can be read does not depend on the target.
    for role in ["bias"] if key.about.better is Better.NEAR_CHANCE else ["bias", "target"]:
        columns = list(dict.fromkeys(name for entry in entries if (name := _probed_columns(entry, role))))
        if len(set(map(column_key, columns))) > 1:
            return f"the {role} differs ({'; '.join(columns)}), so one name stands for different tasks"
    if len({run.sections.get("counts", {}).get("gallery_people") for run in runs} - {None}) > 1:
        return "the galleries differ in size, and errors grow with the gallery"
    if key.metric.endswith("_adjusted") and len({_standard(run, key) for run in runs}) > 1:
        return "they are adjusted to different conditions. Audit each model on one set, with one --adjust"
    if len({_covered_groups(run, key) for run in runs if run.estimate(key).chance}) > 1:
        return "they do not cover the same groups in every result"
    return ""
