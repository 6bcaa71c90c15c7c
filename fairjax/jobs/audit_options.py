"""The options that `audit` and `eval` share, as one record."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairjax.audit.gate.limits import Limit
from fairjax.audit.verification.populations import OperatingPoints
from fairjax.defaults import DEFAULT_REPORT_FMRS
from fairjax.errors import InputError, check_range
from fairjax.files import file_digest
from fairjax.labels.request import RowChoice


@dataclasses.dataclass(frozen=True)
class AuditOptions(OperatingPoints):
    """Each field is the flag of its name, but for `choice`, `limits` and the `command_line` that the report quotes."""

    rule: str = "both"
    set_name: str | None = None
    reference: str | None = None
    identification: bool = False
    fpir: float | None = None
    discover: bool = False
    declined: Sequence[str] = ()
    independent_pairs: bool = False
    choice: RowChoice = dataclasses.field(default_factory=RowChoice)
    limits: Sequence[Limit] = ()
    labelled_by: str | None = None
    show_people: bool = False
    show_faces: Path | None = None
    command_line: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fpir is not None:
            check_range("--fpir", self.fpir, above=0, below=1)
            if not self.identification:
                raise InputError("--fpir sets the threshold of 1:N search. Add --identification, or give --fmr.")
        if self.identification and (
            self.fmr or self.fmr_each or self.reference or self.show_faces or self.choice.adjust
        ):
            raise InputError(
                "--fmr, --fmr-each, --reference, --adjust and --show-faces are for verification, "
                "not for --identification."
            )
        if self.discover and (self.choice.group_by or self.choice.attributes or self.reference):
            raise InputError("--discover finds its own groups, so it takes no --group-by, --attributes or --reference.")
        for limit in self.limits:
            limit.check()
        if self.show_faces and not self.show_faces.is_dir():
            raise InputError(f"--show-faces is {self.show_faces}, but must be the folder that holds the images.")
        if self.choice.people and not self.choice.people.is_file():
            raise InputError(f"--people is {self.choice.people}, but must be a file with one name a line.")

    def description(self) -> dict[str, Any]:
        """Returns what tells this audit from another in an output folder.

        An option at its default is None, which is also what a folder from before that option gives.
        """
        choice = self.choice
        return self.request | {
            "report_fmrs": None if tuple(self.report_fmrs) == DEFAULT_REPORT_FMRS else self.report_fmrs,
            "rule": self.rule,
            "set_name": self.set_name,
            "reference": self.reference,
            "identification": self.identification or None,
            "discover": self.discover or None,
            "fpir": self.fpir,
            "declined": list(self.declined) or None,
            "group_by": choice.group_by or None,
            "attributes": choice.attributes or None,
            "where": ["".join(condition) for condition in choice.where] or None,
            "people": choice.people and file_digest(choice.people),
            "adjust": sorted(choice.adjust) or None,
            "max_images": choice.max_images,
        }
