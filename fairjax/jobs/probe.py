"""Probes a file of features for a target and a bias, and writes the report."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.dataset import digest
from fairjax.data.experiments.probe_rows import ProbeRows
from fairjax.data.experiments.tasks import ProbeSettings
from fairjax.errors import InputError
from fairjax.evaluators.classification import Labels, probe_features
from fairjax.evaluators.classifiers import MOST_SVM_ROWS
from fairjax.files import file_digest
from fairjax.jobs.probe_plan import ProbeOptions, plan_rows
from fairjax.jobs.writing import write_output
from fairjax.labels.features import Features, read_features
from fairjax.labels.reading import Reading
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results, combine
from fairjax.report.page import count_facts

_MODEL_SUFFIXES = (".onnx", ".pt", ".pth", ".ckpt", ".safetensors")


@dataclasses.dataclass(frozen=True)
class Probed:
    """The features of the rows whose cause is empty, and what the report says about their source."""

    features: np.ndarray
    causes: np.ndarray
    title: str
    noun: str
    facts: Mapping[str, str]
    reading: Reading


def _measure(rows: ProbeRows, features: np.ndarray, options: ProbeOptions, noun: str) -> dict[str, Results]:
    """`features` has the rows that are kept."""
    fields, names = rows.numbered(noun)
    scored = rows.scored[rows.causes == ""]
    fit, test = ({name: values[side] for name, values in fields.items()} for side in (~scored, scored))
    labels = Labels(fit, test, names, digest(rows.test, names.classes, dict(names.groups), *test.values()))
    settings = ProbeSettings(
        split="test",
        classifiers=("nonlinear", "knn"),
        neighbours=options.neighbours,
        inverse_penalty=options.inverse_penalty,
        map_points=options.map_points,
    )
    probes = settings.probes().items()
    return {name: probe_features(probe, features[~scored], features[scored], labels) for name, probe in probes}


def assess_probes(rows: ProbeRows, probed: Probed, options: ProbeOptions) -> Results:
    """Fits and scores the probes. The results hold all that their report says."""
    has_features = probed.causes == ""
    causes = [f"without features: {cause.partition(':')[0]}" for cause in probed.causes.tolist()]
    rows = rows.without(~has_features, np.array(causes))
    rows.check()
    reading = probed.reading | rows.reading()
    results = _measure(rows, probed.features[(rows.causes == "")[has_features]], options, probed.noun)
    doubts = list(dict.fromkeys([*reading.doubts, *(doubt for found in results.values() for doubt in found.doubts)]))
    counts = {"rows_fitted": rows.fit.sum(), "rows_scored": rows.test.sum(), "rows_left_out": np.sum(rows.causes != "")}
    counts["clusters_scored"] = len(np.unique(rows.people[rows.test]))
    facts = {
        **probed.facts,
        "Features": f"{probed.features.shape[1]:,}, each standardised on the rows fitted",
        "Probes": f"logistic regression with C = {options.inverse_penalty:g}; k-NN with k = {options.neighbours}; "
        f"an RBF support-vector machine on at most {MOST_SVM_ROWS:,} rows",
    }
    counts = {name: int(count) for name, count in counts.items()}
    joined = combine({name: dataclasses.replace(found, doubts=[]) for name, found in results.items()}, doubts, counts)
    joined.title, joined.facts, joined.request = probed.title, facts | count_facts(counts), vars(options)
    joined.sections["reading"] = reading.notes()
    return joined


def assess_features(features: Features, options: ProbeOptions, title: str, facts: Mapping[str, str] = {}) -> Results:
    rows, split_facts, reading = plan_rows(features.rows, options)
    facts = {**features.provenance.facts, **facts, **split_facts}
    reading = Reading(doubts=features.provenance.doubts) | reading
    return assess_probes(rows, Probed(features.values, features.causes, title, "rows", facts, reading), options)


def describe_request(options: ProbeOptions, groups: str) -> dict[str, Any]:
    """Returns the part of a folder's description that does not depend on where the features come from."""
    return vars(options) | {"groups_sha256": file_digest(Path(groups).expanduser()) if groups else None}


def probe_table(
    features: Features,
    file: Path,
    groups: str,
    out: OutputFolder,
    options: ProbeOptions,
    *,
    source: Mapping[str, str],
    title: str,
    overwrite: bool,
) -> Results:
    """Probes the features of `file`. `source` has the other facts on which they depend."""
    sha256 = file_digest(file)
    description: dict[str, Any] = describe_request(options, groups) | {"input_sha256": sha256, "features": source}
    out.check("probe", description, overwrite=overwrite)
    facts = {f"SHA-256 of {file.name}": sha256, **source}
    if groups:
        facts[f"SHA-256 of {Path(groups).name}"] = description["groups_sha256"]
    results = assess_features(features, options, title, facts)
    with out.claim("probe", description, overwrite=overwrite):
        write_output(out, results)
    return results


def probe_file(
    file: Path, groups: str, columns: Sequence[str], out: OutputFolder, options: ProbeOptions, *, overwrite: bool
) -> Results:
    """`columns` chooses a table's features, as in `read_features`."""
    if not file.is_file() or file.suffix.lower() in _MODEL_SUFFIXES:
        raise InputError(f"{file} is not a file of features. If it is a model, say what to embed with --data=PATH.")
    out.check("probe")
    features = read_features(file, options.people, groups, chosen=columns).by_name()
    source = {"Feature columns": ", ".join(columns)} if columns else {}
    return probe_table(
        features, file, groups, out, options, source=source, title=f"Probe of {file.name}", overwrite=overwrite
    )
