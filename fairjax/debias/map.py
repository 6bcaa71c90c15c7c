"""The fitted map, and its file."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self, overload

import numpy as np
from numpy.typing import ArrayLike

from fairjax.audit.verification.embeddings import unit_rows
from fairjax.debias.rows import directions
from fairjax.debias.steps import CAP_RANK, ROWS_AT_ONCE, GroupModel, Lift, Recentring
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.provenance import ModelSignature, Provenance
from fairjax.migrations import current_map
from fairjax.outputs.archives import read_archive, write_archive
from fairjax.outputs.folder import OutputFolder

FORMAT = 4
# The axes of each stored array: d is the size, p the pools, r the rank, g the logits and k the kinds of face.
_AXES = {
    **{"centre": "d", "metric": "dd", "keys": "pd", "log_weights": "p", "shifts": "pd", "scaling": "dd"},
    **{"lift/heights": "k", "lift/spread": "dd", "lift/axis": "d", "lift/limits": "2"},
    **{"groups/centre": "d", "groups/whitening": "dr", "groups/forms": "grr", "groups/slopes": "rg"},
    **{"groups/biases": "g", "lift/anchors": "gk", "lift/anchor_biases": "k"},
}
_OPERATING_POINT = ("threshold", "fmr")


def _is_whole(arrays: Mapping[str, np.ndarray]) -> bool:
    lengths: dict[str, int] = {"2": 2}
    for name, array in arrays.items():
        if array.dtype != np.float32 or array.ndim != len(_AXES[name]) or not np.isfinite(array).all():
            return False
        if array.shape != tuple(map(lengths.setdefault, _AXES[name], array.shape)) or not array.size:
            return False
    if ("lift/anchors" in arrays) != ("lift/anchor_biases" in arrays):
        return False
    has_each_height = "lift/anchors" in arrays or lengths.get("g") == lengths.get("k")
    return has_each_height and lengths.get("p", CAP_RANK) >= CAP_RANK


def values_sha256(embeddings: ArrayLike) -> str:
    """Stands for embeddings in memory, as the hash of its file does for stored ones."""
    return hashlib.sha256(unit_rows(embeddings).tobytes()).hexdigest()


def check_unmapped(provenance: Provenance, where: object) -> None:
    """Refuses embeddings that are marked as mapped, since a map suits only the model's own."""
    if provenance.is_mapped:
        raise InputError(f"{where} has been through a map already. Name the model's own embeddings.")


def _part(arrays: Mapping[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.rpartition("/")[2]: array for name, array in arrays.items() if name.rpartition("/")[0] == prefix}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class DebiasMap:
    """Recentres embeddings, lifts them, does both, or does neither. `apply`, `save`, `load` and `threshold` are public.

    Attributes:
        centre: [size] the mean embedding.
        verdict: that of its report, or empty if it had none.
        model: the one whose embeddings it was fitted to, if they record it.
        fitted_sha256: the hash of those embeddings, or of each of their files, if it was fitted to all their people.
        threshold: the cosine of mapped embeddings at which the overall FMR is about `fmr`. A map has none if it is
            older than format 3, or was fitted to embeddings with their mirror images added.
    """

    centre: np.ndarray
    recentring: Recentring | None = None
    lift: Lift | None = None
    verdict: str = ""
    model: ModelSignature = dataclasses.field(default_factory=ModelSignature)
    fitted_sha256: str = ""
    threshold: float | None = None
    fmr: float | None = None

    def __repr__(self) -> str:
        return f"DebiasMap(design={self.design!r}, size={self.size})"

    @property
    def size(self) -> int:
        return len(self.centre)

    @property
    def design(self) -> str:
        """`none`, `recentre`, `lift` or `recentre+lift`."""
        return "+".join(name for name, part in (("recentre", self.recentring), ("lift", self.lift)) if part) or "none"

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in self._arrays().values())).hexdigest()

    def _arrays(self) -> dict[str, np.ndarray]:
        found = vars(self.recentring) if self.recentring else {"centre": self.centre}
        for prefix, part in (("lift", self.lift), ("groups", self.lift.groups)) if self.lift else ():
            found = found | {f"{prefix}/{name}": value for name, value in vars(part).items()}
        return {name: found[name] for name in _AXES if found.get(name) is not None}

    @overload
    def apply(self, embeddings: Embeddings) -> Embeddings: ...

    @overload
    def apply(self, embeddings: ArrayLike) -> np.ndarray: ...

    def apply(self, embeddings: ArrayLike | Embeddings) -> np.ndarray | Embeddings:
        """Maps [images, size] embeddings of any length to float32 rows of length 1, each on its own.

        If the fit kept no repair, the rows keep their directions, and so every cosine is unchanged.

        Given the `Embeddings` of `fairjax.embed`, it returns them mapped and still labelled, for `fairjax.evaluate`.
        No gate passes on the very ones that the map was fitted to, so `split` them first.
        """
        if isinstance(embeddings, Embeddings):
            self.check(embeddings.provenance, "The input")
            mapped, is_own = self.apply(embeddings.values), self.fitted_sha256 == values_sha256(embeddings.values)
            provenance = self.recorded_in(embeddings.provenance, embeddings.values, is_own=is_own)
            return dataclasses.replace(embeddings, values=mapped, provenance=provenance)
        unit = directions(embeddings, self.size)
        for rows in np.split(unit, range(ROWS_AT_ONCE, len(unit), ROWS_AT_ONCE)):
            recentred = self.recentring.apply(rows) if self.recentring else rows
            rows[:] = self.lift.apply(rows, recentred) if self.lift else recentred
        return unit

    def check(self, provenance: Provenance, where: object) -> None:
        """Refuses embeddings that are mapped already, or are another model's."""
        check_unmapped(provenance, where)
        self.model.check(provenance.model, where)

    def _is_foreign(self, embeddings: np.ndarray) -> bool:
        """Whether the rows' mean squared distance from the centre is over twice the fit's, which is 1 − |centre|²."""
        offsets = directions(embeddings[:: 1 + len(embeddings) // 1000]) - self.centre
        return bool(np.vecdot(offsets, offsets).mean() > 2 * (1 - self.centre @ self.centre))

    def recorded_in(self, provenance: Provenance, embeddings: np.ndarray, *, is_own: bool) -> Provenance:
        """Returns the provenance of `embeddings` once they are mapped. `is_own` says that it was fitted to them."""
        if self.design == "none":
            return provenance
        doubts = list(provenance.doubts)
        if is_own:
            text = "The map was fitted to these very people, so their figures flatter it. Judge it on other people."
            doubts.append(Doubt(text, stops_pass=True))
        elif len(embeddings) and self._is_foreign(embeddings):
            text = (
                "These embeddings lie far from those that the map was fitted to. "
                "Check that they are the same model's, and have not been mapped already."
            )
            doubts.append(Doubt(text, stops_pass=False))
        threshold = None if provenance.has_mirrors else self.threshold
        if threshold != self.threshold:
            text = "The map's threshold is for embeddings without mirror images, so these do not record it."
            doubts.append(Doubt(text, stops_pass=False))
        return dataclasses.replace(
            provenance, is_mapped=True, map_sha256=self.digest, threshold=threshold, doubts=tuple(doubts)
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes map.npz into the folder. It never replaces another map, since a gallery may depend on that one."""
        path = OutputFolder(folder).map
        if path.exists() and self.load(path).digest != self.digest:
            raise InputError(f"{path} holds another map. Choose another folder, or remove it.")
        path.parent.mkdir(parents=True, exist_ok=True)
        origin = {**vars(self.model), "fitted_sha256": self.fitted_sha256}
        notes = {"design": self.design, "verdict": self.verdict, "origin": json.dumps(origin)}
        point = {name: value for name in _OPERATING_POINT if (value := getattr(self, name)) is not None}
        write_archive(path, {**self._arrays(), **notes, **point}, version=FORMAT)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Reads a folder of `save` or of `fairjax debias fit`, or the map.npz from one."""
        path = Path(folder) if Path(folder).is_file() else OutputFolder(folder).map
        if not path.exists():
            raise InputError(f"{folder} holds no {path.name}. Name the --out of a finished `fairjax debias fit`.")
        stored = current_map(read_archive(path, version=FORMAT, remedy="Copy it again, or fit it again."))
        if not {"verdict", "centre"} <= stored.keys():
            raise InputError(f"{path} is no map. Name the --out of a finished `fairjax debias fit`.")
        arrays = {name: stored[name] for name in _AXES if name in stored}
        damaged = InputError(f"{path} is damaged: its arrays do not make a map. Fit it again.")
        point = {name: stored[name] for name in _OPERATING_POINT if name in stored}
        are_numbers = all(each.shape == () and each.dtype.kind == "f" and np.isfinite(each) for each in point.values())
        if not (_is_whole(arrays) and are_numbers):
            raise damaged
        steps = str(stored["design"]).split("+")
        try:
            recentring = Recentring(**_part(arrays, "")) if "recentre" in steps else None
            lift = Lift(GroupModel(**_part(arrays, "groups")), **_part(arrays, "lift")) if "lift" in steps else None
        except TypeError as error:  # An array is missing.
            raise damaged from error
        origin = json.loads(str(stored["origin"]))
        model, fitted_sha256 = ModelSignature.from_stored(origin), origin.get("fitted_sha256", "")
        threshold, fmr = (float(point[name]) if name in point else None for name in _OPERATING_POINT)
        return cls(arrays["centre"], recentring, lift, str(stored["verdict"]), model, fitted_sha256, threshold, fmr)
