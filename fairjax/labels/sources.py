"""Opens a file of rows, be it an archive, an array or a table, and finds the embeddings in it."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.arrays import check_embeddings, read_npy
from fairjax.labels.columns import Column, Columns
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.pairs import Pairs
from fairjax.labels.provenance import Provenance
from fairjax.labels.tables import read_table
from fairjax.labels.tables.cells import column_key, natural_order

MIN_UNNAMED_SIZE = 8  # More columns than any layout of scores has.
_MIN_NUMBERED_SIZE = 3
_SAVE_ARRAYS = "and save it with numpy.savez(OUT, embeddings=…, identity=…), or scores with numpy.savetxt"
_CONVERSIONS = {
    ".mat": f"Read it with scipy.io.loadmat(FILE), {_SAVE_ARRAYS}",
    ".h5": f"Read it with h5py.File(FILE), {_SAVE_ARRAYS}",
    ".json": "Convert it with pandas.read_json(FILE).to_csv(OUT, index=False)",
    ".jsonl": "Convert it with pandas.read_json(FILE, lines=True).to_csv(OUT, index=False)",
    ".pkl": "Loading it could run code. If you trust it, use pandas.read_pickle(FILE).to_csv(OUT, index=False)",
    ".pt": f"Read it with torch.load(FILE, weights_only=True), {_SAVE_ARRAYS}",
    ".tar": "Unpack it, and give the score file inside",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """An input's rows, before any column has a role. For data in memory, give it `Columns.of(frame, name)`.

    Attributes:
        embeddings: [rows, D] if the input has such an array, with NaN for an image that gave none.
        causes: why each image gave none, or "". None if the input does not record failures.
    """

    columns: Columns
    embeddings: np.ndarray | None = None
    causes: np.ndarray | None = None
    pairs: Pairs | None = None
    provenance: Provenance = dataclasses.field(default_factory=Provenance)

    @classmethod
    def of(cls, found: Embeddings) -> Self:
        if found.provenance.shard:
            found = Embeddings.join([found])  # Only a set of one part is whole.
        values, failed = found.values, found.causes != ""
        if failed.any():
            values = np.full((len(failed), values.shape[1]), np.nan, np.result_type(values, np.float16))
            values[~failed] = found.values
        # Only our own pass over images, which leaves facts, is known to have dropped no failure.
        causes = found.causes if failed.any() or found.provenance.facts else None
        return cls(found.columns, values, causes, found.pairs, found.provenance)


def check_kind(path: Path) -> None:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _CONVERSIONS:
        raise InputError(f"{path} is a {suffix} file, which fairjax does not read. {_CONVERSIONS[suffix]}.")


def open_source(
    path: Path, expect: Sequence[str] = (), array: str = "embeddings", more_parts: Sequence[Path] = ()
) -> Source:
    """Opens a file. Any of the names `expect` marks a table's header, and `array` holds an archive's embeddings."""
    check_kind(path)
    if more_parts:
        if others := [part.name for part in (path, *more_parts) if part.suffix.lower() != ".npz"]:
            raise InputError(
                f"Several files are read as one only if they are the parts of `embed --shard`, unlike {others[0]}. "
                "Put the rows in one file, or audit each file and `compare` the audits."
            )
        return Source.of(Embeddings.join([path, *more_parts]))
    if path.suffix.lower() == ".npz":
        found = Embeddings.load(path, array)
        return Source.of(Embeddings.join([path]) if found.provenance.shard else found)
    if path.suffix.lower() == ".npy":
        embeddings = check_embeddings(path, read_npy(path))
        return Source(Columns(str(path), len(embeddings)), embeddings)
    names = [name for name in expect if name and not name.isdecimal()]
    table = read_table(path, [*names, *roles.EMBEDDING, "embedding_0"], header=None)
    table.refuse_summary_row()
    return Source(Columns.of_table(table))


def stem_of(name: str) -> str | None:
    """Returns "e" for "e_12", and None for a name that does not end in a number."""
    numbered = re.fullmatch(r"(.*?)\d+", column_key(name))
    return numbered[1] if numbered else None


def embedding_columns(columns: Columns, name: str = "") -> list[Column]:
    """Returns what may be an embedding: a column of lists, or numbered columns in the order of their numbers.

    `name` is that column's, or the stem of those.
    """
    if listed := columns.find(*([name] if name else roles.EMBEDDING)):
        return [listed]
    if not name and all(map(str.isdecimal, columns.names)) and "0" not in columns.names:
        numeric = [column for column in columns if column.holds_numbers]
        if any(column.holds_fractions for column in numeric):
            # Without a header, whole numbers that vary at either end of fractions are an index or a label.
            ends = [end for end in (numeric[0], numeric[-1]) if not end.holds_fractions and len(set(end.sample)) > 1]
            return [column for column in numeric if column not in ends]
        return numeric
    by_stem = collections.defaultdict(list)
    for column in sorted(columns, key=lambda column: natural_order(column.name)):
        if (stem := stem_of(column.name)) is not None:
            by_stem[stem].append(columns[column.name])
    family = by_stem[column_key(name)] if name else max(by_stem.values(), key=len, default=[])
    return family if len(family) >= _MIN_NUMBERED_SIZE else []


def read_vectors(columns: Sequence[Column]) -> np.ndarray:
    """Reads a table's columns of numbers, or its one column of lists, as float32. An empty cell gives NaN."""
    if len(columns) == 1 and columns[0].table:
        return columns[0].table.values[columns[0].position].vectors(columns[0].place)
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(np.array([column.numbers() for column in columns], np.float32).T)
