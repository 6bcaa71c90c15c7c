"""Keeps the embeddings of `eval` and `probe` in their output folder, so that a second look embeds nothing."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.embedding.acquisition import Acquisition
from fairjax.errors import InputError
from fairjax.labels.arrays import open_arrays
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.provenance import Provenance
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.journal import open_journal

_logger = logging.getLogger(__name__)


def _provenance(file: Path) -> Provenance:
    with contextlib.suppress(InputError), open_arrays(file) as arrays:
        return arrays.provenance
    return Provenance()


def _own_file(files: Sequence[Path], verb: str) -> Path:
    for file in files:
        stored = _provenance(file)
        if not file.exists() or (stored.kept_by == verb and not stored.map_sha256):
            return file
    raise InputError(f"{files[-1]} is damaged, or `{verb}` did not write it. Move it, or choose another --out.")


def _same_work(file: Path, acquisition: Acquisition) -> Embeddings | None:
    stored = _provenance(file)
    if stored.key == acquisition.key and set(acquisition.conditions) <= set(stored.conditions):
        with contextlib.suppress(InputError):  # A damaged file is written again.
            return Embeddings.load(file)
    return None


def embed_once(
    acquisition: Acquisition,
    out: OutputFolder,
    verb: str,
    files: Sequence[Path],
    describe: Callable[[np.ndarray], dict[str, Any]],
    *,
    overwrite: bool,
) -> tuple[Embeddings, dict[str, Any]]:
    """Brings the folder's embeddings up to date, and returns them with the folder's description.

    Args:
        files: where they may be kept. The first is taken that is free, or that `verb` wrote.
        describe: given the causes that `screen` finds, returns what `overwrite` is needed to change.
    """
    file = _own_file(files, verb)
    stored = _same_work(file, acquisition)
    screened = stored.causes if stored and not acquisition.detects else acquisition.screen()
    description = describe(screened)
    out.check(verb, description, overwrite=overwrite)

    def marked(embeddings: Embeddings) -> Embeddings:
        return dataclasses.replace(embeddings, provenance=dataclasses.replace(embeddings.provenance, kept_by=verb))

    reused = None
    if stored:
        _logger.info(f"Using the embeddings in {file}.")
        reused = marked(acquisition.reuse(stored, screened))
        if reused.provenance == stored.provenance:
            return reused, description
    with out.claim(verb, description, overwrite=overwrite), open_journal(file) as journal:
        embeddings = reused or marked(acquisition.embed(screened, journal))
        embeddings.save(file)
    return embeddings, description
