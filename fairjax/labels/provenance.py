"""What a file of embeddings records about how it was made.

The file also holds the user's arrays, which may have any name. So this record stands in the comment of the zip file.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fairjax.doubts import Doubt, restore_doubts, store_doubts
from fairjax.errors import InputError
from fairjax.files import check_format
from fairjax.labels.reading import Reading
from fairjax.labels.shards import Shard
from fairjax.migrations import current_provenance

FORMAT = 3
_PLAIN_MARK = b"fairjax embed "
_MAPPED_MARK = b"fairjax debias "
MIRRORED = ", with their mirror images"  # Ends the fact `Images`, in every format.
_SAME_COSINE = 0.999  # Float16 and an export stay above it.
_TEXTS = ("map_sha256", "set_name", "kept_by", "key", "labels_key")


@dataclasses.dataclass(frozen=True)
class ModelSignature:
    """Tells one model from another, so that a map serves only its own. It is empty if the model is unknown.

    Attributes:
        feeding: the flags that say how it was fed.
        probe: its embedding of a fixed pattern. Unlike the hash, it is the same for a model and its ONNX export.
    """

    model_sha256: str = ""
    feeding: str = ""
    probe: tuple[float, ...] = ()

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        return cls(stored.get("model_sha256", ""), stored.get("feeding", ""), tuple(stored.get("probe", ())))

    def check(self, other: Self, where: object) -> None:
        """Refuses the model of `where` for a map that has this signature, if both are known and they differ."""
        if not (self.model_sha256 and other.model_sha256):
            return
        if self.model_sha256 == other.model_sha256:
            if self.feeding != other.feeding:
                raise InputError(f"{where}: the map's model was fed in another way. Give {self.feeding}.")
            return
        least = _SAME_COSINE * np.linalg.norm(self.probe) * np.linalg.norm(other.probe)
        if len(self.probe) != len(other.probe) or not np.dot(self.probe, other.probe) > least:
            raise InputError(
                f"{where}: this is not the model that the map was fitted to, whose SHA-256 is "
                f"{self.model_sha256[:12]}…. Fit a map to this model's own embeddings."
            )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Provenance:
    """How some embeddings were made. It is empty for another program's file, and for our earliest ones.

    Attributes:
        facts: what a report says was tested.
        reading: how the labels were read.
        conditions: the labels that were measured on the photographs, such as `pose`.
        doubts: all that were noticed on the way.
        embedding_doubts: those of them that it took the model to notice.
        is_mapped: whether they have been through a map of `fairjax debias`, on its own or at the model's end.
        map_sha256: that map's, if it was applied on its own.
        threshold: that map's, if it has one that suits them.
        set_name: lets `compare` pair models on a set with no names.
        kept_by: the verb that keeps the file in its output folder, to use it again.
        key: changes with anything that could change an embedding or a cause of failure.
        labels_key: changes with any label or pair.
        shard: which part they are, if they are not the whole set.
    """

    model: ModelSignature = dataclasses.field(default_factory=ModelSignature)
    facts: Mapping[str, str] = dataclasses.field(default_factory=dict)
    reading: Reading = dataclasses.field(default_factory=Reading)
    conditions: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    embedding_doubts: tuple[Doubt, ...] = ()
    is_mapped: bool = False
    map_sha256: str = ""
    threshold: float | None = None
    set_name: str = ""
    kept_by: str = ""
    key: str = ""
    labels_key: str = ""
    shard: Shard | None = None

    @property
    def has_mirrors(self) -> bool:
        """Whether each mirror image's embedding was added, which a service does not do."""
        return self.facts.get("Images", "").endswith(MIRRORED)

    def comment(self) -> bytes:
        stored = {
            **vars(self.model),
            **{name: getattr(self, name) for name in _TEXTS},
            **({} if self.threshold is None else {"threshold": self.threshold}),
            **({} if self.shard is None else {"shard": vars(self.shard)}),
            "facts": self.facts,
            "reading": self.reading.notes(),
            "conditions": self.conditions,
            "doubts": store_doubts(self.doubts),
            "embedding_doubts": store_doubts(self.embedding_doubts),
            "format": FORMAT,
        }
        return (_MAPPED_MARK if self.is_mapped else _PLAIN_MARK) + json.dumps(stored).encode()

    @classmethod
    def from_comment(cls, comment: bytes, where: object) -> Self:
        mark, brace, rest = comment.partition(b"{")
        is_mapped = comment.startswith(_MAPPED_MARK)
        if mark not in (_PLAIN_MARK, _MAPPED_MARK) or not brace:
            return cls(is_mapped=is_mapped)
        stored = json.loads(brace + rest)
        check_format(where, stored, version=FORMAT)
        stored = current_provenance(stored)
        return cls(
            model=ModelSignature.from_stored(stored),
            facts=stored.get("facts", {}),
            reading=Reading.from_notes(stored.get("reading", {})),
            conditions=tuple(stored.get("conditions", ())),
            doubts=restore_doubts(stored.get("doubts", [])),
            embedding_doubts=restore_doubts(stored.get("embedding_doubts", [])),
            is_mapped=is_mapped,
            threshold=stored.get("threshold"),
            shard=Shard.from_stored(stored["shard"]) if "shard" in stored else None,
            **{name: stored.get(name, "") for name in _TEXTS},
        )
