"""Images with what is known of who they show."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from fairjax.data.dataset import Dataset, Source
from fairjax.data.formats.image_tree import images_of_people, owner
from fairjax.data.images import Frame
from fairjax.doubts import Doubt, noted
from fairjax.errors import InputError
from fairjax.labels.pair_lists import ListedPairs
from fairjax.labels.pairs import Pairs
from fairjax.labels.reading import Reading
from fairjax.labels.tables import identity_names
from fairjax.labels.tables.cells import nfc


def known_people(names: np.ndarray) -> tuple[np.ndarray, tuple[Doubt, ...]]:
    """Spells 7 and 7.0 alike, and gives "" for `unknown`, `-1` and the like, also as the end of <race>/<person>."""
    parts = [name.rpartition("/") for name in names.tolist()]
    own, warnings = identity_names(np.array([name for _, _, name in parts]), "the people's names")
    known = [race + slash + name if name else "" for (race, slash, _), name in zip(parts, own, strict=True)]
    return np.array(known), noted(warnings)


def nobody_doubts(known: np.ndarray) -> list[Doubt]:
    """Says that the images whose person is not `known` are left out, if there are any."""
    text = f"Left out {np.sum(~known):,} images, which show no known person."
    return [] if known.all() else [Doubt(text, stops_pass=True, of_absent_images=True)]


def renumbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the distinct labels and each label's place among them, in a quarter of the memory of `np.unique`."""
    present = np.zeros(labels.max(initial=0) + 1, bool)
    present[labels] = True
    return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[labels]


@dataclasses.dataclass(frozen=True)
class Selection:
    """Some images of a source. `rows` has each one's index in it, and `doubts` are those of reading them."""

    source: Source
    rows: np.ndarray
    doubts: tuple[Doubt, ...] = dataclasses.field(default=(), kw_only=True)

    def __len__(self) -> int:
        return len(self.rows)

    def doubted(self, *doubts: Doubt) -> Self:
        return dataclasses.replace(self, doubts=(*self.doubts, *doubts))

    def paths(self) -> list[str]:
        return [self.source.name(row) for row in self.rows.tolist()]

    def dataset(self, frame: Frame) -> Dataset:
        return Dataset(self.source, frame, self.rows)


@dataclasses.dataclass(frozen=True)
class Gallery(Selection):
    """Images to evaluate or embed. Its fields mean what those of a `VerificationTask` do."""

    identity: np.ndarray | None = None
    attributes: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    pairs: Pairs | None = None
    reading: Reading = dataclasses.field(default_factory=Reading)

    @classmethod
    def of(cls, source: Source) -> "Gallery":
        return cls(source, np.arange(len(source)), doubts=getattr(source, "doubts", ()))

    def identified(self) -> "Gallery":
        """Applies `known_people`. Images of nobody stay, with "" as their identity."""
        identity, doubts = (None, ()) if self.identity is None else known_people(self.identity)
        return dataclasses.replace(self, identity=identity).doubted(*doubts)

    def read_as(self, reading: Reading, **fields: Any) -> "Gallery":
        """Returns the gallery with the `fields` that `reading` records."""
        return dataclasses.replace(self, reading=self.reading | reading, **fields).doubted(*reading.doubts)

    def paired(self, listed: ListedPairs, rows: np.ndarray | None = None) -> "Gallery":
        """Returns the images that a list uses, with its pairs. `rows` are those pairs, if it is known to use all."""
        used, rows = listed.find(self.paths()) if rows is None else (np.arange(len(self)), rows)
        gallery = self.take(used)
        images = listed.describe(rows, gallery.identity)
        attributes = {**gallery.attributes, **images.attributes}
        return gallery.read_as(images.reading, identity=images.identity, attributes=attributes, pairs=images.pairs)

    def take(self, selection: np.ndarray) -> "Gallery":
        """Returns the selected images, without pairs."""
        identity = None if self.identity is None else self.identity[selection]
        attributes = {name: values[selection] for name, values in self.attributes.items()}
        return dataclasses.replace(
            self, rows=self.rows[selection], identity=identity, attributes=attributes, pairs=None
        )


@dataclasses.dataclass(frozen=True)
class People(Selection):
    """Images whose people are known.

    Attributes:
        labels: each image's person, as an index into `names`.
        groups: each person's group, where the data set itself states one. A method must ask for it.
    """

    labels: np.ndarray
    names: np.ndarray
    groups: np.ndarray | None = None

    @classmethod
    def named(cls, source: Source, identity: Sequence[str], groups: Sequence[str] = ()) -> "People":
        """Returns all of a source, given each image's person and group. People are numbered as they first appear."""
        numbers: dict[str, int] = {}
        labels = np.fromiter((numbers.setdefault(name, len(numbers)) for name in identity), np.int32, len(identity))
        first_images = np.unique(labels, return_index=True)[1]
        by_person = np.array([groups[row] for row in first_images]) if any(groups) else None
        return cls(
            source,
            np.arange(len(labels)),
            labels,
            np.array(list(numbers)),
            by_person,
            doubts=getattr(source, "doubts", ()),
        )

    @property
    def identity(self) -> np.ndarray:
        """Each image's person, by name."""
        return self.names[self.labels]

    @property
    def counts(self) -> np.ndarray:
        """Each person's number of images."""
        return np.bincount(self.labels, minlength=len(self.names))

    def gallery(self) -> Gallery:
        attributes = {} if self.groups is None else {"group": self.groups[self.labels]}
        return Gallery(self.source, self.rows, self.identity, attributes, doubts=self.doubts)

    def identified(self, where: object) -> "People":
        """Merges the spellings of one name, and leaves out the images of nobody, as `known_people` defines both."""
        names, doubts = known_people(self.names)
        known = (names != "")[self.labels]
        if not known.any():
            raise InputError(f"No image of {where} shows a known person. Give each person a folder of their own.")
        _, first, codes = np.unique(names, return_index=True, return_inverse=True)
        labels = first[codes].astype(np.int32)[self.labels]
        return dataclasses.replace(self, labels=labels, names=names).take(known).doubted(*doubts, *nobody_doubts(known))

    def take(self, selection: np.ndarray) -> "People":
        """Returns the selected images, with the people who remain numbered from 0 without gaps."""
        present, labels = renumbered(self.labels[selection])
        groups = None if self.groups is None else self.groups[present]
        return People(self.source, self.rows[selection], labels, self.names[present], groups, doubts=self.doubts)


def people_in_folders(root: Path) -> People:
    """Reads a folder that has one subfolder of images for each person."""
    source = images_of_people(root, depth=1)
    return People.named(source, [nfc(owner(path, 1)) for path in source.paths])
