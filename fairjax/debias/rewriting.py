"""Copies an embedding file, with its embeddings mapped."""

import dataclasses
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fairjax.debias.map import DebiasMap
from fairjax.debias.rows import directions
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.files import file_digest
from fairjax.labels.arrays import Arrays, open_arrays


def check_unmapped(arrays: Arrays) -> None:
    """Refuses embeddings that are marked as mapped, since a map suits only the model's own."""
    if arrays.provenance.is_mapped:
        raise InputError(f"{arrays.path} has been through a map already. Name the model's own embeddings.")


def _is_foreign(fitted: DebiasMap, embeddings: np.ndarray) -> bool:
    """Whether the rows' mean squared distance from the centre is over twice the fit's, which is 1 − |centre|²."""
    offsets = directions(embeddings[:: 1 + len(embeddings) // 1000]) - fitted.centre
    return bool(np.vecdot(offsets, offsets).mean() > 2 * (1 - fitted.centre @ fitted.centre))


def _doubts(fitted: DebiasMap, source: Path, embeddings: np.ndarray) -> list[Doubt]:
    if fitted.design == "none":
        return []
    if fitted.fitted_sha256 and fitted.fitted_sha256 == file_digest(source):
        text = "The map was fitted to these very people, so their figures flatter it. Judge it on other people."
        return [Doubt(text, stops_pass=True)]
    text = (
        "These embeddings lie far from those that the map was fitted to. "
        "Check that they are the same model's, and have not been mapped already."
    )
    return [Doubt(text, stops_pass=False)] if _is_foreign(fitted, embeddings) else []


def rewrite(fitted: DebiasMap, source: Path, target: Path, renamed: Mapping[str, str]) -> tuple[int, list[Doubt]]:
    """Returns the number of embeddings, and the doubts that the copy records besides the source's own.

    Other arrays are copied as bytes, so even pickled ones are kept, unopened.
    A map with no design copies the whole file.
    """
    with open_arrays(source, renamed) as arrays:
        check_unmapped(arrays)
        provenance = arrays.provenance
        fitted.model.check(provenance.model, source)
        name, embeddings = arrays.find("embeddings"), arrays.read("embeddings")
        damaged = arrays.archive.testzip()
    if damaged:
        raise InputError(f"{source} is damaged, in {damaged}. Write it again.")
    try:
        mapped = fitted.apply(embeddings)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    doubts = _doubts(fitted, source, embeddings)
    if fitted.design == "none":
        shutil.copyfile(source, target)
        return len(mapped), doubts
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        new.comment = dataclasses.replace(
            provenance, is_mapped=True, map_sha256=fitted.digest, doubts=(*provenance.doubts, *doubts)
        ).comment()
        for member in old.infolist():
            copy = zipfile.ZipInfo(member.filename)
            copy.compress_type = member.compress_type
            with old.open(member) as reading, new.open(copy, "w", force_zip64=True) as writing:
                if member.filename == f"{name}.npy":
                    np.lib.format.write_array(writing, mapped)
                else:
                    shutil.copyfileobj(reading, writing)
    return len(mapped), doubts
