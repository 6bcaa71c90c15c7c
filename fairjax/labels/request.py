"""What a user asks `audit`, `eval` or `debias fit` to read."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from fairjax.errors import InputError, check_range
from fairjax.labels.columns import Columns

Condition = tuple[str, str, str]
"""A column, one of the signs = != < <= > >=, and a value."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class RowChoice:
    """Which rows of an input to audit, and by which of its columns.

    Attributes:
        where: a row is kept if it meets them all. Those with `=` on one column are alternatives.
        people: a list of the people to keep.
        max_images: how many of each person's images to keep.
        group_by: the columns whose values are groups. By default all of a table of groups, or else `group`.
        attributes: the yes/no columns. "all" stands for every column that holds only yes and no.
        adjust: the columns of conditions, such as pose, that are made equal between the groups.
    """

    where: Sequence[Condition] = ()
    people: Path | None = None
    max_images: int | None = None
    group_by: Sequence[str] = ()
    attributes: Sequence[str] = ()
    adjust: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.max_images is not None:
            check_range("--max-images", self.max_images, at_least=2)


@dataclasses.dataclass(frozen=True)
class InputRequest(RowChoice):
    """The input flags of `fairjax audit`.

    Attributes:
        file: a table of scores, or embeddings.
        more_parts: the other parts of `embed --shard`, if `file` is one.
        genuine, impostor: lists of scores, in place of `file`.
        impostor_counts: a histogram, in place of `impostor`.
        identity: a label for each row of the embeddings.
        groups: a table of attributes by identity or by path.
        pairs: a list of the pairs of embeddings to compare.
        columns: by role, the file's own name for a column, or its position from 1.
        scores: what the user says that the scores are.
        log: the user says that the file is a production log.
        over_time, period: the column of times by which rates are given too, and the length of a period.
    """

    file: Path | None = None
    more_parts: Sequence[Path] = ()
    genuine: Path | None = None
    impostor: Path | None = None
    impostor_counts: Path | None = None
    identity: Path | None = None
    groups: Path | Columns | None = None
    pairs: Path | None = None
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)
    scores: Literal["similarities", "distances"] | None = None
    log: bool = False
    over_time: str | None = None
    period: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.period and not self.over_time:
            raise InputError("--period needs the column of times. Name it with --over-time=COLUMN.")
        if self.impostor and self.impostor_counts:
            raise InputError("Give the impostor scores once: as --impostor or as --impostor-counts.")
        lists = [path for path in (self.genuine, self.impostor or self.impostor_counts) if path]
        if len(lists) != (0 if self.file else 2):
            raise InputError("Give one FILE, or both --genuine=FILE and --impostor=FILE.")
        by_person = (self.groups, self.identity, self.pairs, self.people, self.max_images)
        if lists and any(
            (
                self.group_by,
                self.attributes,
                self.adjust,
                self.columns,
                self.where,
                self.log,
                self.over_time,
                *by_person,
            )
        ):
            raise InputError("Lists of scores have no columns or people. For groups, give one table in their place.")

    @property
    def sources(self) -> list[Path]:
        """Every file that is read. Parts are sorted, since their order means nothing."""
        files = sorted([self.file, *self.more_parts]) if self.file else []
        paths = (*files, self.genuine, self.impostor, self.impostor_counts, self.identity, self.groups)
        return [path for path in (*paths, self.pairs, self.people) if isinstance(path, Path)]
