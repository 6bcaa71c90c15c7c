"""Embeddings with their labels, in memory and as an .npz file.

In the file, an image that gave no embedding has no row in `embeddings` or in the labels, so no reader can take it for
one. It has a row in `failed/cause`, in `failed/row` (its position among all the images) and in `failed/labels/<name>`.
The arrays `pairs/rows`, `pairs/same`, `pairs/folds` and `pairs/parts` are the fields of `Pairs`, and count all images.
"""

import dataclasses
import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from fairjax.errors import InputError, check_range, format_names
from fairjax.files import atomic_path
from fairjax.labels.arrays import Arrays, check_embeddings, open_arrays, write_arrays
from fairjax.labels.columns import Column, Columns
from fairjax.labels.pairs import Pairs
from fairjax.labels.provenance import FORMAT, Provenance
from fairjax.labels.shards import IMAGE_HASHES, IMAGES_FACT, check_shards, incident_doubts, listing_sha256, shard_rows


def _with_failed(arrays: Arrays, values: np.ndarray, failed_name: str) -> np.ndarray:
    """Merges the embedded images' values with the others'."""
    if "failed/cause" not in arrays.names:
        return values
    rows, others = arrays.read("failed/row"), arrays.read(failed_name)
    every = np.arange(len(values) + rows.size)
    order = np.concatenate([np.setdiff1d(every, rows), rows.reshape(-1)])
    if others.shape != rows.shape or len(order) != len(every):
        raise InputError(f"{arrays.path}: {failed_name!r} does not fit 'failed/row'. Write the file again.")
    return np.concatenate([values, others])[np.argsort(order)]


def _read_label(path: Path, name: str, embedded: int) -> np.ndarray:
    with open_arrays(path) as arrays:
        values = arrays.read(name)
        if values.shape not in ((embedded,), (embedded, 1)):
            raise InputError(
                f"{path} has {embedded:,} embeddings, but {name!r} has shape {values.shape}. Give one value each."
            )
        return _with_failed(arrays, values.reshape(-1), f"failed/labels/{name}")


def _read_pairs(arrays: Arrays, count: int) -> Pairs | None:
    if "pairs/rows" not in arrays.names:
        return None
    rows, same = arrays.read("pairs/rows"), arrays.read("pairs/same")
    folds, parts = (arrays.read(name) if name in arrays.names else None for name in ("pairs/folds", "pairs/parts"))
    is_whole = all(values is None or values.shape == rows.shape[:1] for values in (same, folds, parts))
    if not (is_whole and rows.shape[1:] == (2,) and np.isin(rows, np.arange(count)).all()):
        raise InputError(f"The pairs in {arrays.path} do not fit its images. Write it again.")
    return Pairs(rows.astype(int), same.astype(bool), folds, parts)


def _name_and_provenance(part: "Embeddings | str | os.PathLike[str]", position: int) -> tuple[str, Provenance]:
    if isinstance(part, Embeddings):
        return f"Input {position + 1}", part.provenance
    with open_arrays(Path(part).expanduser(), remedy="Only the parts of `embed --shard` are read as one.") as arrays:
        return os.fspath(part), arrays.provenance


def _whole_provenance(parts: Sequence[Provenance], images_sha256: str) -> Provenance:
    """Returns what one run would have recorded, given the records of its parts in order."""
    shards = [part.shard for part in parts if part.shard]
    counted = incident_doubts([incident for shard in shards for incident in shard.incidents], shards[0].total)
    facts = {**parts[0].facts, IMAGES_FACT: images_sha256}
    if "Computed on" in facts:
        facts["Computed on"] = format_names(dict.fromkeys(part.facts["Computed on"] for part in parts))
    return dataclasses.replace(
        parts[0],
        facts=facts,
        doubts=(*dict.fromkeys(doubt for part in parts for doubt in part.doubts), *counted),
        embedding_doubts=(*parts[0].embedding_doubts, *counted),
        key="",
        shard=None,
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Embeddings:
    """A model's embeddings of some images, with their labels and a record of how they were made.

    `fairjax.embed` returns them, `fairjax.evaluate` audits them, and a `DebiasMap` repairs them:

    ```python
    faces = fairjax.embed(model, "photos", groups=people, detect=True)
    fitting, held_out = faces.split()
    repair = fairjax.debias.fit_map(fitting.values, fitting.identity)
    before, after = fairjax.evaluate(held_out), fairjax.evaluate(repair.apply(held_out))
    ```

    An image that gave no embedding has no row in `values`, `identity` or `labels`. It is still held, with its labels
    and its cause, so that an audit counts it as a failure to acquire.

    Attributes:
        values: [embedded images, size], not normalised.
        causes: for every image, why it gave no embedding, or "" if it gave one.
    """

    values: np.ndarray
    columns: Columns
    causes: np.ndarray
    pairs: Pairs | None = None
    provenance: Provenance = dataclasses.field(default_factory=Provenance)

    def __repr__(self) -> str:
        count, size = self.values.shape
        labels = ", ".join(self.columns.names) or "nothing"
        part = f" ({self.provenance.shard})" if self.provenance.shard else ""
        return f"<Embeddings of {count:,} of {len(self.causes):,} images{part}, of size {size}, labelled with {labels}>"

    @property
    def labels(self) -> dict[str, np.ndarray]:
        """By name, such as `path` or `gender`, a value for each row of `values`. `pandas.DataFrame` takes it."""
        return {column.name: column.values[self.causes == ""] for column in self.columns}

    @property
    def identity(self) -> np.ndarray:
        """The person in each row of `values`."""
        return self.columns["identity"].values[self.causes == ""]

    def _take(self, kept: np.ndarray) -> Self:
        values, pairs = self.values[kept[self.causes == ""]], self.pairs and self.pairs.among(kept)
        return type(self)(values, self.columns.take(kept), self.causes[kept], pairs, self.provenance)

    def of_people(self, people: Iterable[object]) -> Self:
        """Returns all the images of some people, with those that gave no embedding."""
        identity, wanted = self.columns["identity"].text.tolist(), set(map(str, people))
        if unknown := sorted(wanted.difference(identity)):
            raise InputError(f"No image shows {format_names(unknown)}. Give names that are in `identity`.")
        return self._take(np.array([person in wanted for person in identity]))

    def split(self, share: float = 0.5, *, seed: int = 0) -> tuple[Self, Self]:
        """Divides the people at random, with `share` of them in the first part: one to fit on, and one to judge."""
        check_range("The share", share, above=0, below=1)
        people = np.random.default_rng(seed).permutation(sorted(set(self.columns["identity"].text.tolist())))
        first, second = np.split(people, [round(share * len(people))])
        return self.of_people(first), self.of_people(second)

    def write(self, path: Path) -> None:
        """Writes straight to `path`. The version is also the array `format`, unless a label has that name."""
        failed = self.causes != ""
        assert len(self.values) == np.sum(~failed)
        arrays = {"format": np.array(FORMAT), "embeddings": self.values}
        arrays |= {column.name: column.values[~failed] for column in self.columns}
        if failed.any():
            arrays |= {"failed/cause": self.causes[failed], "failed/row": np.flatnonzero(failed)}
            arrays |= {f"failed/labels/{column.name}": column.values[failed] for column in self.columns}
        if self.pairs is not None:
            arrays |= {f"pairs/{name}": values for name, values in vars(self.pairs).items() if values is not None}
        write_arrays(path, arrays, comment=self.provenance.comment())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the .npz file that `fairjax embed` would, in place of any at `path`. Only its owner can read it."""
        with atomic_path(Path(path).expanduser(), private=True) as temporary:
            self.write(temporary)

    @classmethod
    def load(cls, path: str | os.PathLike[str], array: str = "embeddings") -> Self:
        """Opens a file of `save` or of a command, or anyone's .npz file whose `array` holds embeddings."""
        path = Path(path).expanduser()
        with open_arrays(path, {"embeddings": array}) as arrays:
            values = arrays.read("embeddings")
            if not arrays.provenance.shard:  # Every image of a part may have failed.
                check_embeddings(path, values)
            causes = _with_failed(arrays, np.full(len(values), ""), "failed/cause")
            own = arrays.find("embeddings")
            names = [name for name in arrays.names if name != own and not name.startswith(("failed/", "pairs/"))]
            members = tuple(
                Column(name, str(path), functools.partial(_read_label, path, name, len(values)))
                for name in names
                if arrays.layout(name)[0]  # A single value, such as `format`, describes the file.
            )
            columns = Columns(str(path), len(causes), members)
            return cls(values, columns, causes, _read_pairs(arrays, len(causes)), arrays.provenance)

    @classmethod
    def join(cls, parts: "Iterable[Embeddings | str | os.PathLike[str]]") -> Self:
        """Returns what one run gives, from all the parts of `embed(…, shard=(i, n))` or their files, in any order.

        It refuses a part that is missing or repeated, or is of another model, other settings or other photographs.
        """
        given = [parts] if isinstance(parts, str | os.PathLike) else list(parts)
        if not given:
            raise InputError("There are no parts to join. Check their paths.")
        names, records = zip(*map(_name_and_provenance, given, range(len(given))), strict=True)
        shards = check_shards([(name, record.shard) for name, record in zip(names, records, strict=True)])
        by_index = {}
        for name, record, shard, part in zip(names, records, shards, given, strict=True):
            if (record.is_mapped, record.map_sha256) != (records[0].is_mapped, records[0].map_sha256):
                raise InputError(f"{names[0]} and {name} differ in their `debias apply`. Apply one map to every part.")
            by_index[shard.index] = part if isinstance(part, Embeddings) else cls.load(part)
            rows = shard_rows(shard.index, shard.count, shard.total)
            if len(by_index[shard.index].causes) != rows.stop - rows.start:
                raise InputError(f"{name} lacks some images of {shard}. Join the parts before you choose among them.")
        ordered = [by_index[index] for index in sorted(by_index)]
        if not any(len(part.values) for part in ordered):
            raise InputError(f"No image of {format_names(names)} gave an embedding. The first: {ordered[0].causes[0]}.")

        first = ordered[0].columns
        labels = {name: np.concatenate([part.columns[name].values for part in ordered]) for name in first.names}
        images_sha256 = listing_sha256(labels.pop(IMAGE_HASHES).tolist(), labels["path"].tolist())
        return cls(
            np.concatenate([part.values for part in ordered if len(part.values)]),
            Columns.of_arrays(labels, f"{first.source}, joined"),
            np.concatenate([part.causes for part in ordered]),
            provenance=_whole_provenance([part.provenance for part in ordered], images_sha256),
        )
