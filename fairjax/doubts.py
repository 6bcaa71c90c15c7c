"""What a reader or a check notices about the evidence. It is returned as a value, and only a command prints it."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from fairjax.files import without_folders


@dataclasses.dataclass(frozen=True)
class Doubt:
    """Something that a reader of the results must know.

    Attributes:
        text: what was noticed, and the remedy. It goes into shared files, so it names no person. An absolute
            path in it is cut to its last name.
        stops_pass: whether no limit in its scope may pass, and no reassuring sentence be written, while it stands.
        families: its scope, as the names of the families of groups whose metrics it concerns. None is every metric.
        at_threshold: narrows the scope to the rates at the shared threshold, and their spreads.
        across_groups: narrows it to claims about every group of a family: spreads, and limits with a wildcard.
        of_absent_images: it says only that the set lacks some images, so it stops nothing on a list of pairs.
        private: the people and files concerned, for the terminal and for `--show-people`.
    """

    text: str
    _: dataclasses.KW_ONLY
    stops_pass: bool
    families: tuple[str, ...] | None = None
    at_threshold: bool = False
    across_groups: bool = False
    of_absent_images: bool = False
    private: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", without_folders(self.text))

    def __str__(self) -> str:
        return f"{self.text} {self.private}".rstrip()


def store_doubts(doubts: Iterable[Doubt]) -> list[dict[str, Any]]:
    """Returns doubts as JSON's types, for a file that may name people."""
    return [dataclasses.asdict(doubt) for doubt in doubts]


def restore_doubts(stored: Iterable[Mapping[str, Any]]) -> tuple[Doubt, ...]:
    """Reads what `store_doubts` wrote."""
    return tuple(Doubt(**{**each, "families": each["families"] and tuple(each["families"])}) for each in stored)


def noted(texts: Iterable[str]) -> tuple[Doubt, ...]:
    """Returns remarks as doubts that stop no pass."""
    return tuple(Doubt(text, stops_pass=False) for text in texts)
