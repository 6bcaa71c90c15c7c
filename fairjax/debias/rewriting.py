"""Copies an embedding file, with its embeddings mapped."""

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fairjax.audit.inputs import open_arrays
from fairjax.debias.map import DebiasMap
from fairjax.errors import InputError


def rewrite(fitted: DebiasMap, source: Path, target: Path, renamed: Mapping[str, str]) -> int:
    """Returns the number of embeddings. Other arrays are copied as bytes, so even pickled ones are kept, unopened."""
    mark = f"fairjax debias {fitted.digest}".encode()
    with open_arrays(source, renamed) as arrays:
        name, embeddings, marks = arrays.find("embeddings"), arrays.read("embeddings"), arrays.archive.comment
        damaged = arrays.archive.testzip()
    if damaged:
        raise InputError(f"{source} is damaged, in {damaged}. Write it again.")
    if mark in marks:
        raise InputError(f"{source} has been through this map already. Name the model's own embeddings.")
    try:
        mapped = fitted.apply(embeddings)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        new.comment = b"\n".join(filter(None, [marks, mark]))
        for member in old.infolist():
            copy = zipfile.ZipInfo(member.filename)
            copy.compress_type = member.compress_type
            with old.open(member) as reading, new.open(copy, "w", force_zip64=True) as writing:
                if member.filename == f"{name}.npy":
                    np.lib.format.write_array(writing, mapped)
                else:
                    shutil.copyfileobj(reading, writing)
    return len(mapped)
