"""What each command keeps in its folder, and what happens when it finds its own earlier output there."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from fairjax.outputs import provenance

# Fingerprints of the user's own code have this prefix. Runs of the first release have none, and resume without them.
CODE_PREFIX = "code:"
Description = Mapping[str, Any]


def changed_fields(before: Description, wanted: Description) -> str:
    return ", ".join(name for name, value in wanted.items() if before.get(name) != value)


def _run_conflict(before: Description, wanted: Description) -> str:
    """Compares only the fingerprints, because `config.resuming` decides which settings may change."""
    old = before.get("fingerprints", {})
    new = wanted.get("fingerprints", old)
    compared = [name for name in old | new if name in old or not name.startswith(CODE_PREFIX)]
    changed = ", ".join(name for name in compared if old.get(name) != new.get(name))
    what = "code" if changed.startswith(CODE_PREFIX) else "data"
    return changed and (
        f"holds a run whose {what} has changed since it began ({changed}). Restore it to resume the run, or choose "
        "another folder. If you have only upgraded fairjax, it now reads these files otherwise: finish the run with "
        "the version that config.json records."
    )


def _pack_conflict(before: Description, wanted: Description) -> str:
    changed = changed_fields(before, wanted)
    return changed and f"holds a pack that differs in its {changed}. Choose another folder."


def _code() -> dict[str, Any]:
    return {"versions": provenance.versions(), "commit": provenance.commit()}


@dataclasses.dataclass(frozen=True)
class Resumed:
    """Work that goes on from what it finds. It has a folder to itself, and keeps its first description.

    Attributes:
        noun: what it is called.
        description_file: where its description is.
        conflict: given the stored and the wanted description, says why the work cannot go on, or "" if it can.
        field_types: of its description, which users edit by hand.
        origin: returns what is stored with the first description.
        owns_all_files: whether every file in the folder is ours, and not only those that `OutputFolder` names.
    """

    noun: str
    description_file: str
    conflict: Callable[[Description, Description], str]
    field_types: Mapping[str, type] = dataclasses.field(default_factory=dict)
    origin: Callable[[], dict[str, Any]] = dict
    owns_all_files: bool = False


@dataclasses.dataclass(frozen=True)
class Replaced:
    """Output that is computed anew, and that may stand beside the user's files.

    Attributes:
        files: what it always writes, besides a report and results.
        optional_files: what it may write. An earlier one is removed.
        lists: the lists of people that it may write. Users review and edit these, and then they are never removed.
    """

    files: tuple[str, ...] = ()
    optional_files: tuple[str, ...] = ()
    lists: tuple[str, ...] = ()
    description_file: str = "command.json"
    field_types: Mapping[str, type] = dataclasses.field(default_factory=dict)


_RUN_FIELDS = {"name": str, "variants": list, "config": dict, "fingerprints": dict}
_AUDIT = Replaced(lists=("suspects.csv", "discovered.csv"))
OUTPUTS: dict[str, Resumed | Replaced] = {
    "train": Resumed("run", "config.json", _run_conflict, _RUN_FIELDS, _code),
    "pack": Resumed("pack", "pack.json", _pack_conflict, owns_all_files=True),
    "audit": _AUDIT,
    "eval": _AUDIT,
    "probe": Replaced(optional_files=("feature_map.npz",)),
    "debias fit": Replaced(files=("map.npz",)),
    "compare": Replaced(),
    "sweep": Replaced(),
    "demo": Replaced(),
}
"""By verb."""
