"""Probes what a model makes of images, which are embedded into the output folder once, or of rows of features."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fairjax.data.images import RowFrame
from fairjax.embedding.acquisition import Acquisition
from fairjax.embedding.faces import AnyPath
from fairjax.embedding.keeping import embed_once
from fairjax.embedding.models import AnyModel, Model, as_model, name_of
from fairjax.embedding.own_runs import training_doubts
from fairjax.embedding.request import ImageRequest, image_request
from fairjax.jobs.embed import open_all, read_for
from fairjax.jobs.probe import Probed, assess_probes, describe_request, probe_table
from fairjax.jobs.probe_plan import ProbeOptions, plan_rows
from fairjax.jobs.writing import write_output
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.people import folder_column, same_partition
from fairjax.labels.reading import Reading
from fairjax.labels.rows import label_rows
from fairjax.models.embedder import Embedder
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results


def probe_model_of_rows(
    model: Embedder,
    file: Path,
    groups: str,
    columns: Sequence[str],
    out: OutputFolder,
    options: ProbeOptions,
    *,
    title: str,
    overwrite: bool,
) -> Results:
    """Applies a run of `uowreg_features` to a file, and probes its output."""
    assert isinstance(model.frame, RowFrame)
    out.check("probe")
    features = read_for(model.frame, file, columns, options.people, groups)
    reading = Reading(doubts=tuple(training_doubts(model, str(file), None))) | features.rows.reading
    rows = dataclasses.replace(features.rows, reading=reading)
    features = dataclasses.replace(features, values=model.embed(features.values), rows=rows)
    source = {"SHA-256 of the run applied": model.sha256[model.file]}
    if columns:
        source["Feature columns"] = ", ".join(columns)
    return probe_table(features, file, groups, out, options, source=source, title=title, overwrite=overwrite)


def _plan(
    model: Model, request: ImageRequest, options: ProbeOptions
) -> tuple[Acquisition, Callable[[Embeddings, str, Mapping[str, str]], Results]]:
    """Divides the images before any is embedded. The function then probes their embeddings, given a title and facts."""
    # The table is joined here and not by `open_images`, which reads an unknown yes/no attribute as no.
    acquisition = open_all(model, dataclasses.replace(request, groups=""))
    own = acquisition.columns
    identity, folders = own.find("identity"), folder_column(own)
    if identity and folders and same_partition(identity.text, folders.text):
        own = own.without([identity])  # Folders are only a guess at the people.
    rows, split_facts, reading = plan_rows(label_rows(own, request.groups, options.people), options)

    def assess(found: Embeddings, title: str, facts: Mapping[str, str]) -> Results:
        facts, doubted = {**found.provenance.facts, **facts, **split_facts}, Reading(doubts=found.provenance.doubts)
        probed = Probed(found.values, found.causes, title, "images", facts, doubted | reading)
        return assess_probes(rows, probed, options)

    return acquisition, assess


def assess_model(model: AnyModel, data: AnyPath, options: ProbeOptions, **images: Any) -> Results:
    """Keeps no embeddings. `images` are the arguments of `image_request`."""
    acquisition, assess = _plan(as_model(model), image_request(data, **images), options)
    return assess(acquisition.embed(), f"Probe of {name_of(acquisition.model)} on {Path(data).resolve().name}", {})


def probe_model(
    model: Embedder, request: ImageRequest, out: OutputFolder, options: ProbeOptions, *, title: str, overwrite: bool
) -> Results:
    """Another probe in the folder is replaced only with `overwrite`. Its embeddings are reused if they fit."""
    out.check("probe")
    table = request.table_name
    acquisition, assess = _plan(model, request, options)
    description = describe_request(options, table) | {"model_or_images": acquisition.key}
    out.check("probe", description, overwrite=overwrite)
    found, _ = embed_once(acquisition, out, "probe", [out.embeddings], lambda _: description, overwrite=overwrite)
    results = assess(found, title, {f"SHA-256 of {Path(table).name}": description["groups_sha256"]} if table else {})
    with out.claim("probe", description, overwrite=overwrite):
        write_output(out, results)
    return results
