"""Sets with one folder for each race, as RFW and BUPT-Balancedface are, and BUPT's list of races."""

import collections
import dataclasses
from pathlib import Path

import numpy as np

from fairjax.data.formats.image_tree import images_of_people, owner
from fairjax.data.formats.people import People
from fairjax.data.formats.recordio import people_in_records
from fairjax.errors import InputError
from fairjax.labels.tables.cells import nfc
from fairjax.labels.tables.delimiters import read_fields

RACES = ("African", "Asian", "Caucasian", "Indian")
BUPT_LIST = "train_balancedface.lst"
_BUPT_RACES = {0.0: "Caucasian", 1.0: "Indian", 2.0: "Asian", 3.0: "African"}
# Where the archives put the races' folders.
RFW_NESTINGS = ("", "data", "test/data")
_NESTINGS = ("race_per_7000", "images/race_per_7000", "Equalizedface/race_per_7000", *RFW_NESTINGS)


def race_folder(root: Path, nestings: tuple[str, ...] = _NESTINGS) -> Path | None:
    """Returns the folder at or under `root` that holds <race>/<person>/<image>, if there is one."""
    for folder in (root / nesting for nesting in nestings):
        if any((folder / race).is_dir() and any(map(Path.is_dir, (folder / race).iterdir())) for race in RACES):
            return folder
    return None


def landmarks_beside(folder: Path) -> list[Path]:
    """Returns the landmark files that come with the races' folders."""
    patterns = ("*lmk*.txt", "txts/*lmk*.txt", "txts/*/*lmk*.txt")
    places = [folder, folder.resolve().parent] if folder.resolve().name in ("data", "race_per_7000") else [folder]
    files = (file for place in places for pattern in patterns for file in place.glob(pattern))
    return sorted(file for file in files if not file.name.startswith("."))


def people_by_race(folder: Path) -> People:
    """Reads <race>/<person>/<image>. People are named <race>/<person> only if two races reuse a folder's name.

    A Freebase id, such as m.0xnkj, is exempt: it means one person under any race and in any set.
    """
    source = images_of_people(folder, depth=2)
    folders = [nfc(owner(path, 2)) for path in source.paths]
    uses = collections.Counter(name.partition("/")[2] for name in set(folders))
    if not any(count > 1 and not name.startswith("m.") for name, count in uses.items()):
        folders = [name.partition("/")[2] for name in folders]
    return People.named(source, folders, [path.partition("/")[0] for path in source.paths])


def people_in_bupt_records(records: Path, path: Path) -> People:
    """Reads BUPT's RecordIO, and joins the ids and races in the list at `path` by label, not by row."""
    people = people_in_records(records, f"the records of {records.name}, with the races in {path.name}")
    listed: dict[str, tuple[str, str]] = {}
    for number, fields in read_fields(path, (3,)):
        try:
            image, written, race = fields
            label, folder = f"{float(written):.10g}", image.replace("\\", "/").split("/")[-2:-1]
            person = (folder[0] if folder else label, _BUPT_RACES[float(race)])
        except (ValueError, KeyError):
            raise InputError(
                f"{path}, line {number}: expected id/image, the identity's label and a race from 0 to 3."
            ) from None
        if listed.setdefault(label, person)[1] != person[1]:
            raise InputError(f"{path}, line {number}: the identity {label} has another race further up.")
    missing = set(people.names.tolist()) - listed.keys()
    if missing:
        raise InputError(f"{path} lacks the records' identity {min(missing)}. Copy it again, or remove it.")
    names, groups = zip(*(listed[label] for label in people.names.tolist()), strict=True)
    return dataclasses.replace(people, names=np.array(names), groups=np.array(groups))
