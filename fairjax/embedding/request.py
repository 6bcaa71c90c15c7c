"""Which images are to be embedded, and how."""

import dataclasses
import numbers
import os
from typing import Any

from fairjax.data.experiments.face_sources import Landmarks
from fairjax.embedding.faces import AnyPath, open_landmarks
from fairjax.errors import InputError, check_range
from fairjax.labels.attributes import DEFAULT_RULES, AttributeRules
from fairjax.labels.columns import Columns
from fairjax.labels.memory import keyed_table


@dataclasses.dataclass(frozen=True)
class ImageRequest:
    """Each field is the flag of its name. `groups` is a file, a table in memory, or ""."""

    data: str
    groups: str | Columns
    landmarks: Landmarks
    rules: AttributeRules
    flip: bool
    max_unreadable: float
    pairs: str = ""
    shard: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        check_range("--max-unreadable", self.max_unreadable, at_least=0, below=1)
        match self.shard:
            case None:
                pass
            case (numbers.Integral(), numbers.Integral()) if 0 <= self.shard[0] < self.shard[1]:
                pass
            case _:
                raise InputError(f"The shard is {self.shard!r}, but must be whole numbers (I, N) with 0 ≤ I < N.")

    @property
    def table_name(self) -> str:
        return self.groups if isinstance(self.groups, str) else self.groups.source


def as_groups(groups: Any) -> str | Columns:
    """Takes None, a path, a DataFrame or a mapping of columns."""
    if groups is None or isinstance(groups, str | os.PathLike):
        return os.fspath(groups or "")
    return keyed_table(groups, "groups")


def image_request(
    data: AnyPath,
    *,
    groups: Any = None,
    pairs: AnyPath | None = None,
    detect: bool = False,
    detector: AnyPath | None = None,
    face: str | None = None,
    landmarks: AnyPath | None = None,
    flip: bool = False,
    max_unreadable: float = 0.01,
    rules: AttributeRules = DEFAULT_RULES,
    shard: tuple[int, int] | None = None,
) -> ImageRequest:
    """Takes the arguments as a command or a public function has them."""
    if not isinstance(data, str | os.PathLike):
        raise InputError(f"`data` is a {type(data).__name__}, but must be the path of a folder or a set of images.")
    found = open_landmarks(landmarks, detect, detector, face)
    listed = os.fspath(pairs or "")
    return ImageRequest(os.fspath(data), as_groups(groups), found, rules, flip, max_unreadable, listed, shard)
