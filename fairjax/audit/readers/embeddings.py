"""Reads embeddings and their labels from an .npz file, an .npy file or a table."""

import collections
import contextlib
import dataclasses
import functools
import logging
import re
from pathlib import Path

import numpy as np

from fairjax.audit.input_records import EmbeddingInput, InputRequest
from fairjax.audit.readers.people import Columns, join_groups, people_of
from fairjax.audit.readers.score_columns import holds_fractions, holds_numbers, is_headerless
from fairjax.audit.readers.selection import select
from fairjax.data.formats.arrays import ARRAY_ROLES, MAX_ARRAY_BYTES, AllImages, open_arrays
from fairjax.data.formats.folders import FolderSource
from fairjax.data.formats.pair_lists import read_pair_list
from fairjax.data.formats.path_index import PATH_COLUMNS
from fairjax.data.formats.people import Gallery
from fairjax.data.verification import Pairs
from fairjax.errors import InputError, check_choice, describe_choices
from fairjax.labels.tables import NoHeaderError, Table, as_names, factorize, parse_numbers, read_lines, read_table
from fairjax.labels.tables.cells import TEXT, column_key

_IDENTITY_NAMES = ("identity", "identities", "person", "subject", "speaker", "label", "labels", "class", "id", "name")
_PATH_NAMES = (*PATH_COLUMNS, "paths", "filenames")
_MIN_NUMBERED_COLUMNS = 3
_MIN_UNNAMED_COLUMNS = 8  # More than any layout of scores has.

logger = logging.getLogger(__name__)


def read_npy(path: Path) -> np.ndarray:
    try:
        if path.stat().st_size > MAX_ARRAY_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_ARRAY_BYTES >> 30} GiB. Use a sample.")
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is damaged, or holds Python objects, which could run code ({error}). "
            "Write it with numpy.save, and text with .astype(str)."
        ) from error


def vector_columns(table: Table, request: InputRequest) -> list[str]:
    """Returns the columns that hold the embeddings, or none if this does not look like a table of them."""
    stem = request.columns.get("embeddings")
    if listed := table.find(*([stem] if stem else ["embedding", "embeddings"])):
        return [listed]
    if is_headerless(table) and not stem:
        columns = [name for name in table.columns if holds_numbers(table.cells(name))]
        if len(columns) < _MIN_UNNAMED_COLUMNS and not request.identity:
            return []
        # Whole numbers at either end of fractions are an index or a label.
        ends = [name for name in {*columns[:1], *columns[-1:]} if not holds_fractions(table.cells(name))]
        ends = [name for name in ends if (table.cells(name) != table.cells(name)[0]).any()]
        if not any(holds_fractions(table.cells(name)) for name in columns):
            ends = []
        return [name for name in columns if name not in ends and name not in request.columns.values()]
    by_stem = collections.defaultdict(list)
    for name in table.columns:
        if numbered := re.fullmatch(r"(.*?)\d+", column_key(name)):
            by_stem[numbered[1]].append(name)
    columns = by_stem[column_key(stem)] if stem else max(by_stem.values(), key=len, default=[])
    return columns if len(columns) >= _MIN_NUMBERED_COLUMNS else []


def _vectors(table: Table, columns: list[str]) -> np.ndarray:
    if len(columns) > 1:
        return np.stack([table.numbers(name).astype(np.float32) for name in columns], axis=1)
    place, rows = table.place(columns[0]), []
    for row, cell in enumerate(table.text(columns[0])):  # Each cell is a list, as in "[0.1, 0.2]".
        values = np.array(cell.strip("[]() ").replace(",", " ").split(), TEXT)
        rows.append(parse_numbers(values, lambda _, row=row: place(row)))  # type: ignore[misc]
        if len(values) != len(rows[0]):
            raise InputError(f"{place(row)}: {len(values)} values, where the first row has {len(rows[0])}.")
    return np.array(rows, np.float32)


def _table_columns(table: Table, names: list[str]) -> Columns:
    return {name: functools.partial(table.cells, name) for name in names}


def _read_labels(path: Path, count: int, column: str | None) -> Columns:
    """Reads --identity: an array, one label a line, or a table that may have further columns."""
    if path.suffix.lower() == ".npy":
        labels = read_npy(path).squeeze()
    else:
        with contextlib.suppress(NoHeaderError):
            table = read_table(path, [column] if column else [*_IDENTITY_NAMES, *_PATH_NAMES])
            if len(table) != count:
                raise InputError(f"{path} has {len(table):,} rows under its header, for {count:,} embeddings.")
            return _table_columns(table, table.columns)
        lines = [cell for _, line in read_lines(path) if (cell := line.strip(',;\t "'))]
        labels = np.array(lines[1:] if len(lines) == count + 1 and lines[0] == "0" else lines, TEXT)
    if labels.shape != (count,):
        raise InputError(f"{path} has {labels.size:,} labels for {count:,} embeddings. Give one for each row.")
    names = as_names(labels)
    are_paths = (np.strings.find(names, "/") >= 0).all() and len(set(names.tolist())) == count
    return {"path" if are_paths else column or "identity": lambda: names}


def _find(columns: Columns, *names: str) -> str | None:
    by_key = {column_key(name): name for name in columns}
    return next((by_key[column_key(name)] for name in names if column_key(name) in by_key), None)


def _people(source: Path | None, labels: Columns, column: str | None, images: np.ndarray | None) -> np.ndarray:
    """Returns the identities from `column`, or else from the folders of `images`."""
    if column and column_key(column) == "identity":
        return labels[column]()
    remedy = "Name the people with --columns=identity=NAME, or give them as --identity=FILE, one a line."
    folders = None if images is None else people_of(images)
    if column is None:
        if folders is None:
            listing = f", only {', '.join(list(labels)[:20])}" if labels else ""
            raise InputError(f"{source} has no 'identity'{listing}. {remedy}")
        logger.info("In %s, the person is the first folder of each path.", source)
        return folders
    people = labels[column]()
    if folders is not None:
        first, second = factorize(as_names(people))[1], factorize(folders)[1]
        if not len(np.unique([first, second], axis=1).T) == first.max() + 1 == second.max() + 1:
            raise InputError(f"{source}: {column!r} and the paths' folders disagree about who is who. {remedy}")
    logger.info("In %s, %r is taken for the identity.", source, column)
    return people


def _listed_pairs(path: Path, images: np.ndarray | None) -> tuple[Pairs, Columns]:
    """Returns the pairs of --pairs, and any attributes that the list gives their images."""
    if images is None:
        raise InputError(f"{path} names images, and the embeddings have no `path`. Save one with them.")
    gallery = read_pair_list(path).select(Gallery.of(FolderSource(path.parent, images.tolist())))
    assert gallery.pairs is not None

    def for_all_images(name: str) -> np.ndarray:
        values = np.full(len(images), "", TEXT)
        values[gallery.rows] = gallery.attributes[name]
        return values

    columns: Columns = {name: functools.partial(for_all_images, name) for name in gallery.attributes}
    return dataclasses.replace(gallery.pairs, rows=gallery.rows[gallery.pairs.rows]), columns


def _check_shape(request: InputRequest, embeddings: np.ndarray) -> None:
    if embeddings.ndim != 2 or embeddings.dtype.kind not in "biuf":
        found = f"{embeddings.dtype} of {embeddings.shape}"
        raise InputError(f"{request.file} must hold embeddings of shape [images, values], not {found}.")


def _labelled(
    request: InputRequest,
    embeddings: np.ndarray,
    own: Columns,
    named: dict[str, str],
    causes: np.ndarray | None = None,
    pairs: Pairs | None = None,
) -> EmbeddingInput:
    """Finds the identities and the attributes among the `own` columns. `named` is --columns, with no positions."""
    _check_shape(request, embeddings)
    count = len(embeddings)
    labels = _read_labels(request.identity, count, named.get("identity")) if request.identity else own
    columns = own | labels
    used = set()
    for role, name in named.items():
        found = _find(columns, name)
        if found is None:
            raise InputError(f"{request.file} has no {name!r}. {describe_choices(name, columns)}")
        columns[role] = columns[found]
        used.add(found)
    identity = "identity" if "identity" in named else _find(labels, *_IDENTITY_NAMES)
    path = _find(columns, *_PATH_NAMES)
    images = as_names(columns[path]()) if path else None
    people = None
    if identity or pairs is None:
        people = _people(request.identity or request.file, columns, identity, images)
    if request.pairs:
        pairs, listed = _listed_pairs(request.pairs, images)
        columns = listed | columns
    joined = join_groups(request.groups, people, images) if request.groups else {}
    split = _find(joined, "role") or _find(columns, "role")
    used |= {name for name in (identity, path) if name}
    selection = select(request, count, columns, joined, used, people, images)
    kept = selection.kept if selection.excluded.rows else slice(None)
    return EmbeddingInput(
        embeddings[kept],
        None if people is None else people[kept],
        selection.attributes,
        selection.excluded,
        selection.doubts,
        paths=(np.arange(count) if images is None else images)[kept],
        causes=None if causes is None else causes[kept],
        pairs=None if pairs is None else pairs.among(selection.kept),
        roles=as_names((columns | joined)[split]())[kept] if split else None,
    )


def read_embedding_table(table: Table, vectors: list[str], request: InputRequest) -> EmbeddingInput:
    for role in request.columns:
        check_choice("A role in --columns, for embeddings,", role, ARRAY_ROLES)
    named = {role: table.column(name) for role, name in request.columns.items() if role != "embeddings"}
    others = [name for name in table.columns if name not in vectors and (table.cells(name) != "").any()]
    columns = _table_columns(table, others)
    if is_headerless(table) and len(others) == 1 and not (named or request.identity):
        are_paths = (np.strings.find(table.cells(others[0]), "/") >= 0).all()
        columns = {"path" if are_paths else "identity": columns[others[0]]}
    return _labelled(request, _vectors(table, vectors), columns, named)


def read_embedding_arrays(path: Path, request: InputRequest) -> EmbeddingInput:
    named = {role: name for role, name in request.columns.items() if role != "embeddings"}
    if path.suffix.lower() == ".npy":
        return _labelled(request, read_npy(path), {}, named)
    with open_arrays(path, request.columns) as arrays:
        embeddings = arrays.read("embeddings")
        _check_shape(request, embeddings)
        images = AllImages(arrays, len(embeddings))
        names, causes = images.label_names, images.causes()
        recorded = [] if request.groups or "group" in named else arrays.origin.get("audit_by", [])
        if list(request.attributes) == ["all"]:
            names = [name for name in names if arrays.read(name).size == len(embeddings)]
        elif "format" not in (*request.group_by, *request.attributes, *dict(request.where), *recorded):
            names = [name for name in names if name != "format"]
        if causes is not None and (causes != "").any():
            embedded = embeddings
            embeddings = np.full((len(causes), embedded.shape[1]), np.nan, np.result_type(embedded, np.float16))
            embeddings[causes == ""] = embedded
        columns: Columns = {name: functools.partial(images.label, name) for name in names}
        if recorded and not (request.group_by or request.attributes):
            flags = [name for name in recorded if arrays.read(name).dtype == bool]
            groups = [name for name in recorded if name not in flags]
            request = dataclasses.replace(request, group_by=groups, attributes=flags)
        found = _labelled(request, embeddings, columns, named, causes, images.pairs())
        return dataclasses.replace(found, origin=arrays.origin)
