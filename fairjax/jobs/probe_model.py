"""Probes what a model makes of images, which are embedded into the output folder once, or of rows of features."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from fairjax.data.images import RowFrame
from fairjax.embedding.keeping import embed_once
from fairjax.embedding.own_runs import training_doubts
from fairjax.embedding.request import ImageRequest
from fairjax.jobs.embed import open_all, read_for
from fairjax.jobs.probe import Probed, describe_request, probe_table, write_probes
from fairjax.jobs.probe_plan import ProbeOptions, plan_rows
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
) -> dict[str, Results]:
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


def probe_model(
    model: Embedder, request: ImageRequest, out: OutputFolder, options: ProbeOptions, *, title: str, overwrite: bool
) -> dict[str, Results]:
    """Another probe in the folder is replaced only with `overwrite`. Its embeddings are reused if they fit."""
    out.check("probe")
    table = request.table_name
    # The table is joined here and not by `open_images`, which reads an unknown yes/no attribute as no.
    acquisition = open_all(model, dataclasses.replace(request, groups=""))
    own = acquisition.columns
    identity, folders = own.find("identity"), folder_column(own)
    if identity and folders and same_partition(identity.text, folders.text):
        own = own.without([identity])  # Folders are only a guess at the people.
    rows, split_facts, reading = plan_rows(label_rows(own, request.groups, options.people), options)
    description = describe_request(options, table) | {"model_or_images": acquisition.key}
    out.check("probe", description, overwrite=overwrite)
    found, _ = embed_once(acquisition, out, "probe", [out.embeddings], lambda _: description, overwrite=overwrite)
    reading = Reading(doubts=found.provenance.doubts) | reading
    hashed = {f"SHA-256 of {Path(table).name}": description["groups_sha256"]} if table else {}
    facts = {**found.provenance.facts, **hashed, **split_facts}
    probed = Probed(found.values, found.causes, title, "images", facts, reading)
    return write_probes(out, description, rows, probed, options, overwrite=overwrite)
