"""Evaluates a model on a face data set: embeds it into the output folder, once, and audits the embeddings."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.failures import UNREADABLE
from fairjax.embedding.acquisition import Acquisition, ImageRequest
from fairjax.embedding.keeping import embed_once
from fairjax.embedding.own_runs import check_tells_people_apart, own_run
from fairjax.evaluators.verification import check
from fairjax.jobs.audit import AuditOutcome, audit_embedded
from fairjax.jobs.audit_options import AuditOptions
from fairjax.labels.audited import asked_for, choose_evidence
from fairjax.labels.rows import PeopleRule, label_rows
from fairjax.models.embedder import Embedder
from fairjax.models.onnx.model import OnnxModel
from fairjax.outputs.folder import OutputFolder


def _open(model: Embedder, request: ImageRequest, options: AuditOptions) -> Acquisition:
    """Refuses, before any embedding, an unknown column or person and a set that is too large."""
    check_tells_people_apart(model)
    request = dataclasses.replace(request, rules=asked_for(options.choice, request.rules))
    acquisition = Acquisition.of_test_set(model, request)
    rows = label_rows(acquisition.columns, None, PeopleRule(guess=False))
    kept, evidence = choose_evidence(rows, options.choice, acquisition.reading.attributes)
    check(dataclasses.replace(acquisition.task.take(kept), attributes=evidence["attributes"]))
    return acquisition


def evaluate_model(
    model: Embedder, request: ImageRequest, out: OutputFolder, options: AuditOptions, *, overwrite: bool
) -> AuditOutcome:
    """Another evaluation in the folder is replaced only with `overwrite`. Its embeddings are reused if they fit."""
    out.check("eval")
    acquisition, stored = _open(model, request, options), out.description("eval")

    def describe(screened: np.ndarray) -> dict[str, Any]:
        """Stored folders are compared with these fields, so their form must stay."""
        description: dict[str, Any] = {
            "model_sha256": model.sha256[model.file],
            "model": model.description if isinstance(model.source, OnnxModel) else model.kind,
            "feeding": model.feeding.flags if model.feeding_was_given else None,
            "data": acquisition.task.take(screened == "").fingerprint(),
            "crop": model.frame.crop,
            "flip": request.flip,
        }
        if stored is None or "images" in stored:  # The first release stored neither.
            description |= {"images": acquisition.images_sha256, "weights": list(model.sha256.values())[1:]}
        return description | options.description()

    files = [out.embeddings, out.spare_embeddings]
    embeddings, description = embed_once(acquisition, out, "eval", files, describe, overwrite=overwrite)
    run = own_run(model)
    name = run.path.resolve().name if run else model.file.name
    return audit_embedded(
        embeddings,
        out,
        options,
        description,
        title=f"{name} on {Path(request.data).expanduser().resolve().name}",
        counts={"unreadable_images": int(np.strings.startswith(embeddings.causes, UNREADABLE).sum())},
    )
