"""Copies an embedding file, with its embeddings mapped."""

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fairjax.debias.map import DebiasMap
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.files import file_digest
from fairjax.labels.arrays import open_arrays


def rewrite(fitted: DebiasMap, source: Path, target: Path, renamed: Mapping[str, str]) -> tuple[int, list[Doubt]]:
    """Returns the number of embeddings, and the doubts that the copy records besides the source's own.

    Other arrays are copied as bytes, so even pickled ones are kept, unopened.
    A map that changes nothing copies the whole file.
    """
    with open_arrays(source, renamed) as arrays:
        fitted.check(arrays.provenance, source)
        name, embeddings = arrays.find("embeddings"), arrays.read("embeddings")
        for other in set(arrays.archive.namelist()) - {f"{name}.npy"}:
            arrays.archive.read(other)  # Reading checks it, so damage is refused before anything is written.
    try:
        is_empty_part = arrays.provenance.shard and not len(embeddings)  # All its images failed.
        mapped = embeddings if is_empty_part else fitted.apply(embeddings)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    is_own = bool(fitted.fitted_sha256) and file_digest(source) in fitted.fitted_sha256.split()  # One for each part.
    provenance = fitted.recorded_in(arrays.provenance, embeddings, is_own=is_own)
    doubts = list(provenance.doubts[len(arrays.provenance.doubts) :])
    if fitted.design == "none":
        shutil.copyfile(source, target)
        return len(mapped), doubts
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        new.comment = provenance.comment()
        for member in old.infolist():
            copy = zipfile.ZipInfo(member.filename)
            copy.compress_type = member.compress_type
            with old.open(member) as reading, new.open(copy, "w", force_zip64=True) as writing:
                if member.filename == f"{name}.npy":
                    np.lib.format.write_array(writing, mapped)
                else:
                    shutil.copyfileobj(reading, writing)
    return len(mapped), doubts
