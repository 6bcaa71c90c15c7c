"""Embeds images or rows of features, and writes them with their labels."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from fairjax.data.experiments.evaluation_sets import open_images
from fairjax.data.images import RowFrame
from fairjax.embedding.acquisition import Acquired, Acquisition, ImageRequest
from fairjax.errors import InputError
from fairjax.jobs.eval import training_doubts
from fairjax.labels.audited import asked_for
from fairjax.labels.columns import noted
from fairjax.labels.features import Features, read_features
from fairjax.labels.reading import Reading
from fairjax.labels.request import RowChoice
from fairjax.labels.rows import PeopleRule
from fairjax.labels.tables.cells import some
from fairjax.models.embedder import Embedder
from fairjax.outputs.archives import write_embeddings
from fairjax.outputs.embedding_files import embedding_arrays
from fairjax.outputs.folder import check_new_file, new_file
from fairjax.outputs.journal import open_journal


def acquisition_of(model: Embedder, request: ImageRequest, groups: str) -> Acquisition:
    """Opens every image of the request, with the attributes of the table `groups`."""
    rules = asked_for(RowChoice(), request.rules)
    images = open_images(request.data, model.frame, groups=groups, landmarks=request.landmarks, rules=rules)
    doubts = [*images.doubts, *training_doubts(model, request.data, images.identity)]
    dataset = images.dataset(model.frame)
    return Acquisition(model, request, dataset, images.identity, images.attributes, None, doubts, images.reading)


def embed_images(model: Embedder, request: ImageRequest, out: Path) -> Acquired:
    """Writes a new .npz file, and returns what it holds, with all its doubts. Calling it again resumes it."""
    check_new_file(out, ".npz")
    acquisition = acquisition_of(model, request, request.groups)
    screened = acquisition.screen()
    with open_journal(out) as journal:
        acquired = acquisition.embed(screened, journal)
        with new_file(out, private=True) as temporary:
            acquisition.write(temporary, acquired)
    return dataclasses.replace(acquired, doubts=tuple(acquisition.all_doubts(acquired)))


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
    doubts = noted([f"The features of {path.name} are taken to be in the order of the run's: {some(names)}."])
    rows = dataclasses.replace(features.rows, reading=features.rows.reading | Reading(doubts=doubts))
    return dataclasses.replace(features, rows=rows)


def embed_rows(model: Embedder, path: Path, out: Path, columns: Sequence[str] = ()) -> Features:
    """Applies a run of `uowreg_features` to a file, and writes a new .npz file that keeps all its other columns."""
    assert isinstance(model.frame, RowFrame)
    check_new_file(out, ".npz")
    features, labels = read_for(model.frame, path, columns, PeopleRule(column="")), {}
    for column in features.rows.columns:
        with contextlib.suppress(InputError):  # An archive may hold arrays that are no labels.
            labels[f"input {column.name}" if column.is_called("embeddings") else column.name] = column.values
    arrays = embedding_arrays(model.embed(features.values), labels, features.causes)
    with new_file(out, private=True) as temporary:
        write_embeddings(temporary, arrays, mapped=False, origin={"model_sha256": model.sha256[model.file]})
    return features
