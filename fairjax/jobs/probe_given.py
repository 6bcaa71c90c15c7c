"""`fairjax probe` for a Python caller, whose features and labels may be in memory."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.errors import InputError
from fairjax.jobs.probe import assess_features
from fairjax.jobs.probe_plan import ProbeOptions
from fairjax.labels.arrays import check_embeddings
from fairjax.labels.columns import Column, Columns
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.features import find_features
from fairjax.labels.memory import SOURCE, Labels, Values, as_numbers, is_frame, keyed_table, named_labels
from fairjax.labels.sources import Source, open_source
from fairjax.labels.tables.arrays import shared_index
from fairjax.outputs.results import Results


def _names(given: Labels, size: int | None) -> list[str] | None:
    """Returns the names of columns that an argument gives, or None if it holds a value for each of `size` rows."""
    if given is None or isinstance(given, str):
        return [given] if given else []
    is_text = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    return list(given) if is_text and len(given) != size else None


def _source(features: Any) -> Source:
    if isinstance(features, Embeddings):
        return Source.of(features)
    if isinstance(features, str | os.PathLike):
        return open_source(Path(features).expanduser())
    if callable(features):
        raise InputError("Give the images that this model is to embed, as data='photos'.")
    if is_frame(features):
        return Source(Columns.of(features, SOURCE))
    values = check_embeddings(Path("`features`"), as_numbers(features, "features"))
    return Source(Columns(SOURCE, len(values)), values)


def _with_labels(columns: Columns, role: str, given: Labels) -> tuple[Columns, list[str]]:
    """Adds the columns that an argument holds, unless it only names some. Also returns their names."""
    if (names := _names(given, columns.size)) is not None:
        return columns, names
    labels = named_labels(given, role)
    for name, cells in labels.items():
        if cells.shape not in ((columns.size,), (columns.size, 1)):
            raise InputError(f"There are {columns.size:,} rows, but {name!r} has shape {cells.shape}. Give one each.")
        column, own = Column(name, SOURCE, cells.ravel), columns.find(name)
        if own and not np.array_equal(own.text, column.text):
            raise InputError(f"`{role}` is called {name!r}, as is a column that has other values. Rename one.")
        columns = columns if own else columns.plus([column])
    return columns, list(labels)


def probe(
    features: Values,
    data: str | os.PathLike[str] | None = None,
    *,
    bias: Labels,
    target: Labels = None,
    people: Labels = None,
    groups: Labels = None,
    columns: Sequence[str] = (),
    detect: bool = False,
    detector: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Results:
    """Measures how well a bias, and a target, can be read from features, as `fairjax probe` does.

    Linear, k-NN and non-linear probes are fitted to half of the people, and scored on the others. A probe that fails
    does not show that the bias is gone: a stronger one may find it.

    Args:
        features: an array of [rows, features], a DataFrame, a file, or what `embed` returns. With `data`, it is a
            model of images, as for `evaluate`.
        data: the images that the model is to embed.
        bias: what should not be readable: a value for each row, a DataFrame of several, or the names of columns.
        target: what should be readable, as values or as a name.
        people: who each row shows, as values or as a name. Nobody is then in both halves. By default they are looked
            for among the columns, and "" states that the rows are independent.
        groups: a file or a DataFrame of further columns, by identity or by path.
        columns: those of a table that are features, as in `--features`.
        detect, detector: as for `evaluate`.
        **options: `split`, `seed`, `bins`, `unbinned`, `max_rows`, `neighbours`, `inverse_penalty` and `map_points`,
            which are the command's flags.

    Examples:
        >>> random = np.random.default_rng(0)
        >>> features = random.normal(size=(400, 8))
        >>> results = probe(features, bias=features[:, 0] > 0, people="", map_points=0)
        >>> results.overall["probe/bias_balanced_accuracy"].value > 0.9
        True
    """
    shared_index(features=features, bias=bias, target=target, people=people)
    arguments, names = {"bias": bias, "target": target, "people": people}, {}
    source = _source(features) if data is None else None
    for role, given in arguments.items():
        if source:
            labelled, names[role] = _with_labels(source.columns, role, given)
            source = dataclasses.replace(source, columns=labelled)
        elif (listed := _names(given, None)) is not None:
            names[role] = listed
        else:
            raise InputError(f"With `data`, `{role}` must be the name of a column of `groups`.")
        if role != "bias" and len(names[role]) > 1:
            raise InputError(f"`{role}` must be one column, but has {len(names[role]):,}.")
    split_by = None if people is None else "".join(names["people"])
    chosen = ProbeOptions(bias=names["bias"], target="".join(names["target"]), split_by=split_by, **options)
    if source is None:
        from fairjax.jobs.probe_model import assess_model  # It loads JAX, which features do not need.

        assert data is not None
        return assess_model(features, data, chosen, groups=groups, detect=detect, detector=detector)
    if detect or detector:
        raise InputError("Only a model takes `detect` and `detector`. If this is one, give `data`.")
    table = keyed_table(groups, "groups") if is_frame(groups) or isinstance(groups, dict) else groups
    found = find_features(source, chosen.people, table, chosen=columns).by_name()
    return assess_features(found, chosen, "Probe of features")
