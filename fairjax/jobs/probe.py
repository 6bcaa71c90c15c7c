"""Probes a file of features for a target and a bias, and writes the report."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.dataset import digest
from fairjax.data.experiments.probe_rows import ProbeRows
from fairjax.data.experiments.tasks import ProbeSettings
from fairjax.data.formats.arrays import open_arrays
from fairjax.data.formats.features import Features, read_features
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.evaluators.classification import Labels, probe_features
from fairjax.evaluators.classifiers import MOST_SVM_ROWS
from fairjax.files import file_digest
from fairjax.jobs.probe_plan import ProbeOptions, plan_rows
from fairjax.jobs.writing import write_output
from fairjax.logged_warnings import collected_warnings
from fairjax.outputs.archives import origin_doubts
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results

_MODEL_SUFFIXES = (".onnx", ".pt", ".pth", ".ckpt", ".safetensors")


@dataclasses.dataclass(frozen=True)
class Probed:
    """The features of the rows whose cause is empty, and what the report says about their source."""

    features: np.ndarray
    causes: np.ndarray
    title: str
    noun: str
    facts: Mapping[str, str]
    doubts: Sequence[Doubt]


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


def write_probes(
    out: OutputFolder,
    description: Mapping[str, Any],
    rows: ProbeRows,
    probed: Probed,
    options: ProbeOptions,
    *,
    overwrite: bool,
) -> dict[str, Results]:
    """Fits and scores the probes, and returns their results by evaluator. The first has all their warnings."""
    has_features = probed.causes == ""
    causes = [f"without features: {cause.partition(':')[0]}" for cause in probed.causes.tolist()]
    rows = rows.without(~has_features, np.array(causes))
    rows.check()
    with collected_warnings() as left_out:
        rows.warn()
    results = _measure(rows, probed.features[(rows.causes == "")[has_features]], options, probed.noun)
    own = list(dict.fromkeys(doubt for found in results.values() for doubt in found.doubts))
    counts = {"rows_fitted": rows.fit.sum(), "rows_scored": rows.test.sum(), "rows_left_out": np.sum(rows.causes != "")}
    counts["clusters_scored"] = len(np.unique(rows.people[rows.test]))
    facts = {
        **probed.facts,
        "Features": f"{probed.features.shape[1]:,}, each standardised on the rows fitted",
        "Probes": f"logistic regression with C = {options.inverse_penalty:g}; k-NN with k = {options.neighbours}; "
        f"an RBF support-vector machine on at most {MOST_SVM_ROWS:,} rows",
    }
    with out.claim("probe", description, overwrite=overwrite):
        write_output(
            out,
            {name: dataclasses.replace(found, doubts=[]) for name, found in results.items()},
            title=probed.title,
            facts=facts,
            doubts=[*probed.doubts, *(Doubt(text, stops_pass=False) for text in left_out), *own],
            counts={name: int(count) for name, count in counts.items()},
        )
    results["probe"].doubts = own
    return results


def describe_request(options: ProbeOptions, groups: str) -> dict[str, Any]:
    """Returns the part of a folder's description that does not depend on where the features come from."""
    return vars(options) | {"groups_sha256": file_digest(Path(groups).expanduser()) if groups else None}


def probe_table(
    read: Callable[[], Features],
    groups: str,
    out: OutputFolder,
    options: ProbeOptions,
    *,
    source: Mapping[str, str],
    title: str,
    overwrite: bool,
) -> dict[str, Results]:
    """Probes the rows that `read` returns. `source` has the facts, besides the file, on which the features depend."""
    out.check("probe")
    with collected_warnings() as warnings:
        features = read()
        rows, split_facts = plan_rows(features.labels, groups, str(features.path), options)
    file = features.path
    description = describe_request(options, groups) | {"input_sha256": file_digest(file), "features": source}
    out.check("probe", description, overwrite=overwrite)
    origin: Mapping[str, Any] = {}
    if file.suffix.lower() == ".npz":
        with open_arrays(file) as arrays:
            origin = arrays.origin
    facts = {**origin.get("facts", {}), f"SHA-256 of {file.name}": description["input_sha256"], **source, **split_facts}
    if groups:
        facts[f"SHA-256 of {Path(groups).name}"] = description["groups_sha256"]
    probed = Probed(
        features.values,
        features.causes,
        title,
        "rows",
        facts,
        [*origin_doubts(origin), *(Doubt(text, stops_pass=False) for text in warnings)],
    )
    return write_probes(out, description, rows, probed, options, overwrite=overwrite)


def probe_file(
    file: Path, groups: str, columns: Sequence[str], out: OutputFolder, options: ProbeOptions, *, overwrite: bool
) -> dict[str, Results]:
    """`columns` chooses a table's features, as in `read_features`."""
    if not file.is_file() or file.suffix.lower() in _MODEL_SUFFIXES:
        raise InputError(f"{file} is not a file of features. If it is a model, say what to embed with --data=PATH.")
    read = functools.partial(read_features, file, options.labels, columns)
    source = {"Feature columns": ", ".join(columns)} if columns else {}
    return probe_table(read, groups, out, options, source=source, title=f"Probe of {file.name}", overwrite=overwrite)
