"""Embeds images or rows of features, and writes them with their labels."""

import contextlib
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairjax.data.images import RowFrame
from fairjax.doubts import noted
from fairjax.embedding.acquisition import Acquisition
from fairjax.embedding.faces import AnyPath
from fairjax.embedding.models import AnyModel, Model, as_model
from fairjax.embedding.request import ImageRequest, image_request
from fairjax.errors import InputError, format_names
from fairjax.labels.audited import asked_for
from fairjax.labels.columns import Column
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.features import Features, read_features
from fairjax.labels.provenance import ModelSignature, Provenance
from fairjax.labels.reading import Reading
from fairjax.labels.request import RowChoice
from fairjax.labels.rows import PeopleRule
from fairjax.models.embedder import Embedder
from fairjax.outputs.journal import open_journal
from fairjax.outputs.new_files import check_new_file, new_file

_logger = logging.getLogger(__name__)


def open_all(model: Model, request: ImageRequest) -> Acquisition:
    """Opens every image, with the labels that a later audit may need."""
    return Acquisition.of_images(model, dataclasses.replace(request, rules=asked_for(RowChoice(), request.rules)))


def embed(
    model: AnyModel,
    data: AnyPath,
    *,
    groups: Any = None,
    detect: bool = False,
    detector: AnyPath | None = None,
    face: str | None = None,
    landmarks: AnyPath | None = None,
    crop: float | None = None,
    flip: bool = False,
    max_unreadable: float = 0.01,
    shard: tuple[int, int] | None = None,
) -> Embeddings:
    """Embeds a set of images, and returns the embeddings with their labels. It is `fairjax embed` without the file.

    Use it to embed once, and then to audit, probe or repair as often as you like:

    ```python
    faces = fairjax.embed("model.onnx", "photos", groups=people, detect=True)
    results = fairjax.evaluate(faces, fmr=0.01)
    faces.save("faces.npz")
    ```

    `evaluate` adds each mirror image by default, and this does not. Give `flip=True` for the same figures.
    `shard=(i, n)` embeds only the i-th of n parts, from 0, for `Embeddings.join`.
    The other arguments are as for `evaluate`, but `data` may also be a flat folder that names nobody.
    """
    request = image_request(
        data,
        groups=groups,
        detect=detect,
        detector=detector,
        face=face,
        landmarks=landmarks,
        flip=flip,
        max_unreadable=max_unreadable,
        shard=shard,
    )
    embeddings = open_all(as_model(model, crop), request).embed()
    for doubt in embeddings.provenance.doubts:
        _logger.warning(doubt.text)
    return embeddings


def embed_images(model: Embedder, request: ImageRequest, out: Path) -> Embeddings:
    """Writes a new .npz file, and returns what it holds. Calling it again resumes it."""
    check_new_file(out, ".npz")
    acquisition = open_all(model, request)
    screened = acquisition.screen()
    with open_journal(out) as journal:
        embeddings = acquisition.embed(screened, journal)
        with new_file(out, private=True) as temporary:
            embeddings.write(temporary)
    return embeddings


def read_for(frame: RowFrame, path: Path, columns: Sequence[str], people: PeopleRule, groups: str = "") -> Features:
    """Reads the features that a run was trained on: by name if both files are tables, and otherwise in order."""
    if not path.is_file():
        raise InputError(f"--data is {path}, which is not a file. This run takes an .npz file or a table of features.")
    names = frame.listed or frame.columns
    by_name = names and not columns and path.suffix.lower() != ".npz"
    features = read_features(path, people, groups, chosen=columns, stored=names if by_name else ())
    width = features.values.shape[1]
    if width != frame.channels:
        raise InputError(
            f"{path} has {width:,} features, and the run takes {frame.channels:,}. Give features of the same kind. "
            "In a table, choose them with --features."
        )
    if by_name or not names:
        return features
    doubts = noted([f"The features of {path.name} are taken to be in the order of the run's: {format_names(names)}."])
    rows = dataclasses.replace(features.rows, reading=features.rows.reading | Reading(doubts=doubts))
    return dataclasses.replace(features, rows=rows)


def embed_rows(model: Embedder, path: Path, out: Path, columns: Sequence[str] = ()) -> Features:
    """Applies a run of `uowreg_features` to a file, and writes a new .npz file that keeps all its other columns."""
    assert isinstance(model.frame, RowFrame)
    check_new_file(out, ".npz")
    features, labels = read_for(model.frame, path, columns, PeopleRule(column="")), []
    for column in features.rows.columns:
        with contextlib.suppress(InputError):  # An archive may hold arrays that are no labels.
            name = f"input {column.name}" if column.is_called("embeddings") else column.name
            labels.append(Column(name, column.source, column.values.view))
    provenance = Provenance(model=ModelSignature(model.sha256[model.file]))
    embeddings = Embeddings(
        model.embed(features.values), features.rows.columns.only(labels), features.causes, None, provenance
    )
    with new_file(out, private=True) as temporary:
        embeddings.write(temporary)
    return features
