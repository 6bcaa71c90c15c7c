"""Evaluates a model on a face data set: embeds it into the output folder, once, and audits that file."""

import contextlib
import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.experiments.evaluation_sets import open_test_set
from fairjax.data.experiments.overlap import overlap_doubts
from fairjax.data.failures import UNREADABLE
from fairjax.data.verification import VerificationTask
from fairjax.doubts import Doubt, restore_doubts
from fairjax.embedding.acquisition import Acquired, Acquisition, ImageRequest
from fairjax.errors import InputError
from fairjax.evaluators.verification import check
from fairjax.files import atomic_path, to_plain
from fairjax.jobs.audit import AuditOutcome, audit_embedded
from fairjax.jobs.audit_options import AuditOptions
from fairjax.labels.arrays import open_arrays
from fairjax.labels.audited import asked_for, choose_evidence
from fairjax.labels.columns import Columns
from fairjax.labels.rows import PeopleRule, label_rows
from fairjax.labels.sources import open_source
from fairjax.models.embedder import Embedder
from fairjax.models.onnx.model import OnnxModel
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.journal import open_journal
from fairjax.outputs.migrations import origin_doubts

_logger = logging.getLogger(__name__)


def stored_config(run: OutputFolder) -> dict[str, Any]:
    with contextlib.suppress(InputError):  # The folder may hold another project's config.json.
        return (run.description() or {}).get("config", {})
    return {}


def trained_on(config: Mapping[str, Any], data: Path) -> bool:
    path = config.get("data", {}).get("path")
    with contextlib.suppress(OSError):  # The run's data may be gone.
        return bool(path) and Path(path).expanduser().samefile(data)
    return False


def _own_run(model: Embedder) -> OutputFolder | None:
    run = OutputFolder(model.file.parent)
    return run if model.file == run.model else None


def training_doubts(model: Embedder, data: str, identity: np.ndarray | None) -> list[Doubt]:
    """Says if the model is a run that was trained on these people. Of an older run, only the path is known."""
    run = _own_run(model)
    if run is None:
        return []
    same_data, people = trained_on(stored_config(run), Path(data).expanduser()), run.trained_people()
    if people is not None and identity is not None:
        return overlap_doubts(people, identity, same_data=same_data)
    text = (
        "This run was trained on part of this data, so its figures here can look better than they are on new data. "
        "The run's own report scores only what it held out."
    )
    return [Doubt(text, stops_pass=True)] if same_data else []


def _check_run(model: Embedder) -> None:
    run = _own_run(model)
    if run and "evaluation" in stored_config(run):  # Only UOWReg's configs and its baselines' have this section.
        raise InputError(
            f"{run} was not trained to tell people apart, and `eval` measures only face verification. Its own results "
            f"are in {run.report}. To get its features of other images, use `fairjax embed`; if they are faces, "
            "`fairjax audit` can then measure verification."
        )


def _check_audit(task: VerificationTask, acquisition: Acquisition, options: AuditOptions) -> None:
    """Refuses, before any embedding, an unknown column or person and a set that is too large."""
    columns = Columns.of_arrays(acquisition.labels, acquisition.request.groups or acquisition.request.data)
    rows = label_rows(columns, None, PeopleRule(guess=False))
    kept, evidence = choose_evidence(rows, options.choice, task.reading.attributes)
    check(dataclasses.replace(task.take(kept), attributes=evidence["attributes"]))


def stored_origin(file: Path) -> dict[str, Any]:
    with contextlib.suppress(InputError), open_arrays(file) as arrays:
        return arrays.origin
    return {}


def _own_file(out: OutputFolder) -> Path:
    """Returns where to keep the embeddings, which is never a file that `eval` did not write."""
    for file in (out.embeddings, out.spare_embeddings):
        origin = stored_origin(file)
        if not file.exists() or ("audit_by" in origin and "map_sha256" not in origin):
            return file
    raise InputError(
        f"{out.spare_embeddings} is damaged, or `eval` did not write it. Move it, or choose another --out."
    )


def kept_embeddings(file: Path, key: str) -> Acquired | None:
    """Returns what an earlier command embedded, if that was the same work and its file is whole."""
    origin = stored_origin(file)
    # Format 1 kept its doubts as sentences, which do not say what they stop.
    if origin.get("key") == key and not (origin.get("warnings") or origin.get("feeding_doubts")):
        with contextlib.suppress(InputError):
            source = open_source(file)
            if source.embeddings is not None and source.causes is not None:
                doubts = restore_doubts(origin.get("embedding_doubts", []))
                return Acquired(source.embeddings[source.causes == ""], source.causes, doubts)
    return None


def _description(acquisition: Acquisition, task: VerificationTask, out: OutputFolder) -> dict[str, Any]:
    """Returns what `--overwrite` is needed to change. Stored folders are compared with it, so its form must stay."""
    model, stored = acquisition.model, out.description("eval")
    description: dict[str, Any] = {
        "model_sha256": model.sha256[model.file],
        "model": model.description if isinstance(model.source, OnnxModel) else model.kind,
        "feeding": model.feeding.flags if model.feeding_was_given else None,
        "data": task.fingerprint(),
        "crop": model.frame.crop,
        "flip": acquisition.request.flip,
    }
    if stored is None or "images" in stored:  # The first release stored neither.
        description |= {"images": acquisition.images_sha256, "weights": list(model.sha256.values())[1:]}
    return description


def _embed_once(
    acquisition: Acquisition,
    task: VerificationTask,
    out: OutputFolder,
    file: Path,
    options: AuditOptions,
    *,
    overwrite: bool,
) -> tuple[Acquired, dict[str, Any]]:
    """Brings `file` up to date, embedding only if it holds other work. Also returns the folder's description."""
    acquired, stored = kept_embeddings(file, acquisition.key), stored_origin(file)
    if acquired:
        _logger.info(f"Using the embeddings in {file}.")
        acquisition.check_failures(acquired.causes)
        acquisition.facts["Computed on"] = stored["facts"]["Computed on"]
    # Without a detector, all the causes are those that `screen` found.
    screened = acquired.causes if acquired and isinstance(acquisition.request.landmarks, str) else acquisition.screen()
    description = _description(acquisition, task.take(screened == ""), out) | options.description()
    out.check("eval", description, overwrite=overwrite)

    origin = {"key": acquisition.key, "task": task.fingerprint(), "audit_by": list(task.reading.attributes)}
    if task.identity is None:
        origin["set_name"] = description["data"]  # Lets `compare` pair models on a set with no names.
    is_current = acquired and (stored["task"], stored.get("reading"), stored["facts"], list(origin_doubts(stored))) == (
        origin["task"],
        to_plain(task.reading.notes()),
        acquisition.facts,
        acquisition.all_doubts(acquired),
    )
    if not (acquired and is_current):
        with out.claim("eval", description, overwrite=overwrite), open_journal(file) as journal:
            acquired = acquired or acquisition.embed(screened, journal)
            with atomic_path(file, private=True) as temporary:
                acquisition.write(temporary, acquired, **origin)
    return acquired, description


def evaluate_model(
    model: Embedder, request: ImageRequest, out: OutputFolder, options: AuditOptions, *, overwrite: bool
) -> AuditOutcome:
    """Another evaluation in the folder is replaced only with `overwrite`. Its embeddings are reused if they fit."""
    out.check("eval")
    file = _own_file(out)
    _check_run(model)
    rules = asked_for(options.choice, request.rules)
    _, task = open_test_set(
        request.data, model.frame, groups=request.groups, pairs=request.pairs, landmarks=request.landmarks, rules=rules
    )
    doubts = [*task.doubts, *training_doubts(model, request.data, task.identity)]
    labels = (task.identity, task.attributes, task.pairs)
    acquisition = Acquisition(model, request, task.dataset, *labels, doubts, task.reading)
    _check_audit(task, acquisition, options)
    acquired, description = _embed_once(acquisition, task, out, file, options, overwrite=overwrite)
    run = _own_run(model)
    name = run.path.resolve().name if run else model.file.name
    return audit_embedded(
        file,
        out,
        options,
        description,
        title=f"{name} on {Path(request.data).expanduser().resolve().name}",
        counts={"unreadable_images": int(np.strings.startswith(acquired.causes, UNREADABLE).sum())},
    )
