"""The fitted map, and its file."""

import dataclasses
import hashlib
import os
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fairjax.audit.inputs import open_arrays
from fairjax.debias.rows import directions, normalized
from fairjax.errors import InputError
from fairjax.files import atomic_path, check_format

MAP_FILE = "map.npz"
FORMAT = 1
# Part of the format. Without it, someone who was in the fit would have their own pool subtracted, and lose their face.
CAP_RANK = 3
_ROWS_AT_ONCE = 4096
_ARRAYS = ("centre", "metric", "keys", "log_weights", "shifts")


def capped(affinities: np.ndarray) -> np.ndarray:
    """Lowers the highest values of each row to its `CAP_RANK`-th highest."""
    return np.minimum(affinities, np.partition(affinities, -CAP_RANK, axis=1)[:, -CAP_RANK, None])


@dataclasses.dataclass(frozen=True, eq=False)
class DebiasMap:
    """Takes from each embedding what it shares with similar people. Only its three methods are public.

    For a unit embedding x, with q = unit((x − centre) · metric), the result is
    unit(x − softmax(capped(q · keysᵀ) + log_weights) · shifts).

    Attributes:
        centre: [size] the mean embedding.
        metric: [size, size] under which people count as similar.
        keys, log_weights, shifts: [pools, size], [pools] and [pools, size], for each pool of similar people.
        verdict: that of its trial, or empty if it had none.
    """

    centre: np.ndarray
    metric: np.ndarray
    keys: np.ndarray
    log_weights: np.ndarray
    shifts: np.ndarray
    verdict: str = ""

    @property
    def size(self) -> int:
        return len(self.centre)

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"".join(getattr(self, name).tobytes() for name in _ARRAYS)).hexdigest()

    def apply(self, embeddings: ArrayLike) -> np.ndarray:
        """Maps [images, size] embeddings of any length to float32 rows of length 1, each on its own."""
        unit = directions(embeddings, self.size)
        for rows in np.split(unit, range(_ROWS_AT_ONCE, len(unit), _ROWS_AT_ONCE)):
            affinities = capped(normalized((rows - self.centre) @ self.metric) @ self.keys.T)
            rows[:] = normalized(rows - special.softmax(affinities + self.log_weights, axis=1) @ self.shifts)
        return unit

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes map.npz into the folder, in place of any that is there."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        with atomic_path(Path(folder, MAP_FILE)) as path, path.open("wb") as file:
            np.savez(file, format=FORMAT, **vars(self))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Reads a folder of `save` or of `fairjax debias fit`, or the map.npz from one."""
        path = Path(folder) if Path(folder).is_file() else Path(folder, MAP_FILE)
        if not path.exists():
            raise InputError(f"{folder} holds no {MAP_FILE}. Name the --out of a finished `fairjax debias fit`.")
        with open_arrays(path, version=FORMAT, remedy="Copy it again, or fit it again.") as arrays:
            if not {"format", "verdict", *_ARRAYS} <= set(arrays.names):
                raise InputError(f"{path} is no map. Name the --out of a finished `fairjax debias fit`.")
            check_format(path, {"format": arrays.read("format").tolist()}, version=FORMAT)
            stored = {name: arrays.read(name) for name in _ARRAYS}
            found = cls(**stored, verdict=str(arrays.read("verdict")))
        size, pools = found.centre.size, found.log_weights.size
        shapes = [(size,), (size, size), (pools, size), (pools,), (pools, size)]
        if pools < CAP_RANK or not all(
            array.shape == shape and array.dtype == np.float32 and np.isfinite(array).all()
            for array, shape in zip(stored.values(), shapes, strict=True)
        ):
            raise InputError(f"{path} is damaged: its arrays do not make a map. Fit it again.")
        return found
