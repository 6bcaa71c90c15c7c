"""Probes what a model makes of images, which are embedded into the output folder once, or of rows of features."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from fairjax.data.formats.features import Features
from fairjax.data.images import RowFrame
from fairjax.doubts import Doubt
from fairjax.embedding.acquisition import ImageRequest
from fairjax.errors import InputError
from fairjax.files import atomic_path
from fairjax.jobs.embed import acquisition_of, read_for
from fairjax.jobs.eval import kept_embeddings, stored_config, stored_origin, trained_on
from fairjax.jobs.probe import Probed, describe_request, probe_table, write_probes
from fairjax.jobs.probe_plan import FOLDER, ProbeOptions, plan_rows
from fairjax.logged_warnings import collected_warnings
from fairjax.models.embedder import Embedder
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.journal import open_journal
from fairjax.outputs.results import Results

_logger = logging.getLogger(__name__)


def _warn_if_trained_on(model: Embedder, data: Path) -> None:
    run = OutputFolder(model.file.parent)
    if model.file == run.model and trained_on(stored_config(run), data):
        _logger.warning(
            f"This run was trained on part of {data}, where it can hide the bias better than on new data. "
            "The run's own report scores only what it held out."
        )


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

    def read() -> Features:
        assert isinstance(model.frame, RowFrame)
        _warn_if_trained_on(model, file)
        features = read_for(model.frame, file, columns)
        return dataclasses.replace(features, values=model.embed(features.values))

    source = {"SHA-256 of the run applied": model.sha256[model.file]}
    if columns:
        source["Feature columns"] = ", ".join(columns)
    return probe_table(read, groups, out, options, source=source, title=title, overwrite=overwrite)


def probe_model(
    model: Embedder, request: ImageRequest, out: OutputFolder, options: ProbeOptions, *, title: str, overwrite: bool
) -> dict[str, Results]:
    """Another probe in the folder is replaced only with `overwrite`. Its embeddings are reused if they fit."""
    out.check("probe")
    file = out.embeddings
    if file.exists() and "for_probe" not in stored_origin(file):
        raise InputError(f"{file} is damaged, or `probe` did not write it. Move it, or choose another --out.")
    with collected_warnings() as warnings:
        # The table is joined here and not by `open_images`, which reads an unknown yes/no attribute as no.
        acquisition = acquisition_of(model, request, groups="")
        labels = {FOLDER if name == "identity" else name: values for name, values in acquisition.labels.items()}
        rows, split_facts = plan_rows(labels, request.groups, request.data, options)
    description = describe_request(options, request.groups) | {"model_or_images": acquisition.key}
    out.check("probe", description, overwrite=overwrite)

    acquired = kept_embeddings(file, acquisition.key)
    if acquired:
        _logger.info(f"Using the embeddings in {file}.")
        acquisition.check_failures(acquired.causes)
    else:
        screened = acquisition.screen()
        with out.claim("probe", description, overwrite=overwrite), open_journal(file) as journal:
            acquired = acquisition.embed(screened, journal)
            with atomic_path(file, private=True) as temporary:
                acquisition.write(temporary, acquired, key=acquisition.key, for_probe=True)
    doubts = [*acquisition.all_doubts(acquired), *(Doubt(text, stops_pass=False) for text in warnings)]
    facts = acquisition.facts | split_facts
    probed = Probed(acquired.embeddings, acquired.causes, title, "images", facts, doubts)
    return write_probes(out, description, rows, probed, options, overwrite=overwrite)
