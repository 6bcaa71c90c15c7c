"""Balanced Faces in the Wild: a table of pairs, and folders of <group>/<person>/<image>."""

from pathlib import Path

from fairjax.data.formats.image_tree import images_of_people
from fairjax.data.formats.people import Gallery
from fairjax.errors import InputError
from fairjax.labels.pair_lists import read_pair_list

_TABLE = "bfw*datatable*"
_SEARCH_DEPTH = 5


def bfw_table(path: Path) -> Path | None:
    """Returns BFW's table, if `path` is that table or holds it."""
    tables = [path] if path.is_file() and path.match(_TABLE) else [*path.glob(_TABLE), *path.glob(f"meta/{_TABLE}")]
    readable = [table for table in tables if table.suffix != ".pkl"]
    if tables and not readable:
        raise InputError(f"{tables[0]} is a pickle, and loading one can run code. Use BFW's table as CSV.")
    return max(readable, default=None)


def _image_folder(table: Path, example: str) -> Path:
    """BFW's archives nest the images at different depths. Aligned crops are preferred."""
    level = [table.parent.parent if table.parent.name == "meta" else table.parent]
    for _ in range(_SEARCH_DEPTH):
        found = [folder for folder in level if (folder / example).is_file()]
        if found:
            return min(found, key=lambda folder: ("aligned" not in folder.name, folder))
        level = [below for folder in level for below in folder.glob("*/")]
    raise InputError(f"Found no {example} beside {table} or below it. Unpack BFW's images there.")


def read_bfw(table: Path) -> Gallery:
    listed = read_pair_list(table)
    folder = _image_folder(table, listed.paths[0])
    return Gallery.of(images_of_people(folder, depth=2)).paired(listed)
