"""Probes a model: embeds a data set into the output folder, once, and probes those features."""

import logging
from pathlib import Path

from fairjax.data.experiments.evaluation_sets import open_images
from fairjax.errors import InputError
from fairjax.files import atomic_path
from fairjax.jobs.acquisition import Acquisition, ImageRequest
from fairjax.jobs.eval import kept_embeddings, stored_config, stored_origin, trained_on
from fairjax.jobs.probe import Probed, describe_request, write_probes
from fairjax.jobs.probe_plan import FOLDER, ProbeOptions, plan_rows
from fairjax.logged_warnings import collected_warnings
from fairjax.models.embedder import Embedder
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.journal import open_journal
from fairjax.outputs.results import Results

_logger = logging.getLogger(__name__)


def probe_model(
    model: Embedder, request: ImageRequest, out: OutputFolder, options: ProbeOptions, *, overwrite: bool = False
) -> dict[str, Results]:
    """Another probe in the folder is replaced only with `overwrite`. Its embeddings are reused if they fit."""
    out.check("probe")
    file, data, run = out.embeddings, Path(request.data).expanduser(), OutputFolder(model.file.parent)
    if file.exists() and "for_probe" not in stored_origin(file):
        raise InputError(f"{file} is damaged, or `probe` did not write it. Move it, or choose another --out.")
    with collected_warnings() as warnings:
        if model.file == run.model and trained_on(stored_config(run), data):
            _logger.warning(f"This run was trained on images in {data}, and may treat others differently.")
        # The table is joined here and not by `open_images`, which reads an unknown yes/no attribute as no.
        dataset, identity, attributes = open_images(request.data, model.frame, landmarks=request.landmarks)
        acquisition = Acquisition(model, request, dataset, identity, attributes)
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
            with atomic_path(file) as temporary:
                acquisition.write(temporary, acquired, key=acquisition.key, for_probe=True)
    name = run.path.resolve().name if model.file == run.model else model.file.name
    title = f"Probe of {name} on {data.resolve().name}"
    warnings += [*acquired.feeding_doubts, *acquired.warnings]
    probed = Probed(acquired.embeddings, acquired.causes, title, "images", acquisition.facts | split_facts, warnings)
    return write_probes(out, description, rows, probed, options, overwrite=overwrite)
