"""The record of how an input was read."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fairjax.doubts import Doubt
from fairjax.errors import format_names

_MOST_LISTED = 40


@dataclasses.dataclass(frozen=True)
class Join:
    """The column `key` of `table` gave a row to `matched` of the input's `total` images or people, which `on` says."""

    table: str
    key: str
    on: str
    matched: int
    total: int

    def __str__(self) -> str:
        return f"{self.table}, by its column {self.key!r}: {self.matched:,} of {self.total:,} {self.on} have a row"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """What was decided about an input. It names columns and files, but no person and no folder.

    Attributes:
        people, pairs: where each came from.
        features, attributes: their columns.
        columns_left_out: why, by name.
        rows_left_out: how many, by cause.
    """

    people: str = ""
    pairs: str = ""
    joins: tuple[Join, ...] = ()
    features: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    columns_left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)
    rows_left_out: Mapping[str, int] = dataclasses.field(default_factory=dict)
    doubts: tuple[Doubt, ...] = ()

    def __or__(self, later: "Reading") -> "Reading":
        """Adds a later step's decisions. A column that it uses no longer counts as left out."""
        left_out = {**later.columns_left_out, **self.columns_left_out}
        used = {*later.features, *later.attributes}
        return Reading(
            people=later.people or self.people,
            pairs=later.pairs or self.pairs,
            joins=tuple(dict.fromkeys(self.joins + later.joins)),
            features=later.features or self.features,
            attributes=later.attributes or self.attributes,
            columns_left_out={name: left_out[name] for name in sorted(left_out.keys() - used)},
            rows_left_out={**self.rows_left_out, **later.rows_left_out},
            doubts=tuple(dict.fromkeys(self.doubts + later.doubts)),
        )

    def notes(self) -> dict[str, Any]:
        """Returns the section `reading` of results.json. The doubts have a section of their own."""
        fields = dataclasses.asdict(dataclasses.replace(self, doubts=()))
        return {name: list(value) if isinstance(value, tuple) else value for name, value in fields.items() if value}

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> "Reading":
        fields: dict[str, Any] = {name: tuple(note) if isinstance(note, list) else note for name, note in notes.items()}
        fields["joins"] = tuple(Join(**join) for join in notes.get("joins", ()))
        return cls(**fields)

    def facts(self) -> dict[str, str]:
        """Returns the rows that the page lists."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.columns_left_out.items():
            by_reason.setdefault(reason, []).append(name)
        facts = {
            "People from": self.people,
            "Pairs from": self.pairs,
            "Joined": "; ".join(map(str, self.joins)),
            f"Feature columns ({len(self.features):,})": format_names(self.features, _MOST_LISTED),
            "Attributes": format_names(self.attributes, _MOST_LISTED),
            "Columns not used": "; ".join(
                f"{format_names(names, _MOST_LISTED)} ({why})" for why, names in by_reason.items()
            ),
            "Rows not used": "; ".join(f"{count:,} ({cause})" for cause, count in self.rows_left_out.items()),
        }
        return {name: fact for name, fact in facts.items() if fact}
