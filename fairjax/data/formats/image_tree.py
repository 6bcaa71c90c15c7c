"""Lists the images in a tree of folders, and accounts for every file that it leaves out."""

import collections
import os
import re
import statistics
from collections.abc import Iterator
from pathlib import Path

from fairjax.data.formats.folders import FolderSource
from fairjax.data.images import IMAGE_SUFFIXES, used_bits
from fairjax.doubts import Doubt
from fairjax.errors import InputError, format_names
from fairjax.labels.tables.cells import natural_order, nfc

_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir"})
_UNREAD_IMAGE_SUFFIXES = frozenset({".heic", ".heif", ".avif", ".jp2", ".jxl", ".dng", ".cr2", ".nef", ".arw"})
_MAYBE_WIDE = (".png", ".pgm", ".ppm", ".pnm", ".tif", ".tiff")
_SAMPLED_IMAGES = 64
_NOTES = re.compile(r"(^|/)(readme|licen[cs]e|copying)[^/]*$|\.(txt|md|csv|tsv|lst|json)(\.gz)?$", re.IGNORECASE)


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES


def _visible_entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if entry.name[0] != "." and entry.name.lower() not in _SYSTEM_NAMES]
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from error
    return sorted(visible, key=lambda entry: (natural_order(nfc(entry.name)), entry.name))


def image_depth(folder: str | Path, limit: int = 3) -> int | None:
    """Returns the usual depth of the images below `folder`, judged by its first subfolders. None if it has none."""
    entries = _visible_entries(folder)
    below = [entry.path for entry in entries if entry.is_dir()]
    images = sum(is_image_name(entry.name) for entry in entries)
    if limit and images <= len(below):
        depths = [image_depth(path, limit - 1) for path in below[:9]]
        found = [depth for depth in depths if depth is not None]
        if found:
            return 1 + statistics.mode(found)
    return 0 if images else None


def _walk(folder: str | Path, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:  # A link leads back up the tree.
        return
    for entry in _visible_entries(folder):
        if entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
        else:
            yield prefix + entry.name


def _images_and_others(root: Path) -> tuple[list[str], list[str], list[Doubt]]:
    """Returns the relative paths of the images, and of the files that may be images of another type."""
    images, others = [], []
    for path in _walk(root):
        if is_image_name(path):
            images.append(path)
        elif not _NOTES.search(path):
            others.append(path)
    kinds = collections.Counter(os.path.splitext(path)[1].lower() or "without a suffix" for path in others)
    counts = format_names([f"{count:,} {kind}" for kind, count in kinds.most_common()])
    remedy = "Convert any images among them to JPEG or PNG."
    if not images:
        raise InputError(
            f"Found no images to read in {root}." + (f" Its files are {counts}. {remedy}" if others else "")
        )
    if not others:
        return images, others, []
    text = f"Left out {len(others):,} files that are of no type of image that is read ({counts}). {remedy}"
    are_images = bool(kinds.keys() & _UNREAD_IMAGE_SUFFIXES)
    return images, others, [Doubt(text, stops_pass=are_images, of_absent_images=True, private=f"One is {others[0]}.")]


def _source(root: Path, paths: list[str], doubts: list[Doubt]) -> FolderSource:
    """Gives all the 16-bit images one scale: the least depth that holds the brightest of them."""
    files = [path for path in paths if path.lower().endswith(_MAYBE_WIDE)]
    bits = max((used_bits(root / path) for path in files[:: 1 + len(files) // _SAMPLED_IMAGES]), default=0) or 16
    for path in files:
        if bits < 16:
            bits = max(bits, used_bits(root / path))
    if bits < 16:
        text = (
            f"No 16-bit image uses more than {bits} of its bits, so all of them are scaled from that range. "
            "If they are merely dark, convert them to 8 bits yourself."
        )
        doubts.append(Doubt(text, stops_pass=False))
    return FolderSource(root, paths, bits, tuple(doubts))


def all_images(root: Path) -> FolderSource:
    """Returns the images at any depth below `root`, in natural order."""
    images, _, doubts = _images_and_others(root)
    return _source(root, images, doubts)


def owner(path: str, depth: int) -> str:
    """Returns the folder `depth` levels down that holds `path`, or "" if the path is not that deep."""
    parts = path.split("/", depth)
    return "/".join(parts[:depth]) if len(parts) > depth else ""


def images_of_people(root: Path, *, depth: int) -> FolderSource:
    """Returns the images of the people whose folders lie `depth` levels below `root`.

    Images in a person's subfolders are theirs too. But a folder with only subfolders, and several, may hold several
    people, so it is left out.
    """
    images, others, doubts = _images_and_others(root)
    owners = {folder: owner(f"{folder}/", depth) for folder in set(map(os.path.dirname, images))}
    counts = collections.Counter(owners.values())
    read = {folder for folder, person in owners.items() if person and (person in owners or counts[person] == 1)}
    kept = [path for path in images if os.path.dirname(path) in read]
    misplaced = [path for path in images if os.path.dirname(path) not in read]

    remedy = f"Put each person's images at {'<group>/' * (depth - 1)}<person>/<image>."
    if not kept:
        raise InputError(f"Found no folders of people in {root}. It holds {misplaced[0]}. Check the path. {remedy}")
    if misplaced:
        text = f"Left out {len(misplaced):,} images of no clear person. {remedy}"
        doubts.append(Doubt(text, stops_pass=True, of_absent_images=True, private=f"One is {misplaced[0]}."))
    nested = [path for path in kept if path.count("/") > depth]
    if nested:
        text = f"{len(nested):,} images lie in subfolders, and count for the person whose folder holds them."
        doubts.append(Doubt(text, stops_pass=False, private=f"{nested[0]} is taken to show {owner(nested[0], depth)}."))
    lost = {owner(path, depth) for path in misplaced + others} - {owner(path, depth) for path in kept} - {""}
    if lost:
        text = f"No image is read from {len(lost):,} of the people's folders."
        doubts.append(
            Doubt(text, stops_pass=True, of_absent_images=True, private=f"They are {format_names(sorted(lost))}.")
        )
    return _source(root, kept, doubts)
