"""The downloads of BUPT-Balancedface and RFW, each of which holds photographs and an aligned copy side by side.

    BUPT/images/race_per_7000/<race>/<id>/        RFW/images/test/data/<race>/<id>/
    BUPT/rec_for_mxnet/Equalizedface/train.rec    RFW/bin_for_mxnet/RFW_test/<race>_test.bin
    BUPT/rec_for_mxnet/train_balancedface.lst     RFW/images/test/txts/<race>/<race>_pairs.txt

A path may name the root or any folder below it. Archives are often unpacked one folder deeper, so the search goes by
the folders' names and not by their depth.
"""

import dataclasses
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from fairjax.data.formats.races import BUPT_LIST, RACES, landmarks_beside
from fairjax.errors import InputError

_logger = logging.getLogger(__name__)
_BUPT_FOLDERS = ("rec_for_mxnet", "Equalizedface", "race_per_7000")
_FOLDERS = ("images", *_BUPT_FOLDERS, "bin_for_mxnet", "RFW_test", "test", "data", "txts")
_MAX_DEPTH = 4


@dataclasses.dataclass(frozen=True)
class Location:
    """Where to read a set.

    Attributes:
        lists: BUPT's list of races, or the folder of RFW's pair lists and landmarks, if the download has it.
        landmarks: the download's landmark files, if `path` holds the photographs of one race.
    """

    path: Path
    lists: Path | None = None
    landmarks: tuple[Path, ...] = ()


@dataclasses.dataclass(frozen=True)
class _Download:
    """The parts of one download that are present. `archive` is the aligned copy before it is unpacked."""

    name: str
    aligned: Path | None
    photographs: Path | None
    lists: Path | None
    archive: Path | None

    def passes_through(self, place: Path) -> bool:
        """Tells whether `place` is on the way down to one of the parts, or is one race's share of it."""
        parts = [part for part in (self.aligned, self.photographs, self.lists, self.archive) if part]
        if _is_one_race(place) and place.parent in parts:
            return True
        return any(part.is_relative_to(place) or part.with_suffix(".idx") == place for part in parts)


def _is_one_race(place: Path) -> bool:
    return place.name.removesuffix("_test.bin") in RACES


def _root(place: Path) -> Path:
    root = place.parent if _is_one_race(place) or place.is_file() else place
    while root.name in _FOLDERS:
        root = root.parent
    return root


def _folders(root: Path, depth: int = _MAX_DEPTH) -> Iterator[Path]:
    yield root
    for name in _FOLDERS:
        if depth and os.path.isdir(root / name):
            yield from _folders(root / name, depth - 1)


def _first(folders: list[Path], *names: str) -> Path | None:
    """Returns the first file or folder that exists under one of these names in one of the folders."""
    paths = (folder / name for folder in folders for name in names)
    return next((path for path in paths if os.path.exists(path)), None)


def _bupt(folders: list[Path]) -> _Download:
    own = [folder for folder in folders if folder.name in _BUPT_FOLDERS or _first([folder], BUPT_LIST, "race_per_7000")]
    records = _first(own, "train.rec")
    archive = _first(folders, "rec_for_mxnet/Equalizedface.tar.gz")
    photographs = _first(folders, "race_per_7000")
    return _Download("BUPT-Balancedface", records, photographs, _first(folders, BUPT_LIST), archive)


def _rfw(folders: list[Path]) -> _Download:
    first_bin = _first(folders, *(f"{race}_test.bin" for race in RACES))
    first_list = _first(folders, *(f"txts/{race}/{race}_pairs.txt" for race in RACES))
    lists = first_list.parents[1] if first_list else None
    photographs = _first([lists.parent], "data") if lists else None
    archive = _first(folders, "bin_for_mxnet/RFW_test.tar.gz")
    return _Download("RFW", first_bin.parent if first_bin else None, photographs, lists, archive)


def _choose(download: _Download, place: Path, want_photographs: bool) -> Path:
    aligned, photographs = download.aligned, download.photographs
    if place.is_file():
        return place
    if photographs and place.is_relative_to(photographs):
        if aligned and not want_photographs:
            _logger.info(
                f"{place} holds {download.name}'s photographs, and published figures use its aligned copy. To read "
                f"that instead, give {aligned}."
            )
        return place
    if aligned and not (want_photographs and photographs):
        alternative = f" To read the photographs instead, give {photographs}." if photographs else ""
        _logger.info(f"Chose {aligned}, the aligned copy of {download.name}.{alternative}")
        return aligned
    if download.archive and not photographs:
        raise InputError(f"{place} holds {download.name} only as archives. Unpack {download.archive} where it lies.")
    if download.archive and not want_photographs:
        _logger.info(f"Reading {download.name}'s photographs. For its aligned copy, unpack {download.archive}.")
    return photographs or place


def locate(place: Path, *, for_test: bool, want_photographs: bool = False) -> Location:
    """Returns the part of a download to read for `place`. A path in neither download is returned as it is.

    The aligned copy is chosen unless `place` is the very folder of the photographs, or `want_photographs` is set
    because landmarks or a pair list describe them. Where both downloads share a root, `for_test` picks RFW.
    """
    # A link that has one of the downloads' names may lead to another disk, and then the root is above the link.
    absolute = Path(os.path.abspath(place)) if place.name in _FOLDERS else place.resolve()
    folders = list(_folders(_root(absolute)))
    for find in (_rfw, _bupt) if for_test else (_bupt, _rfw):
        download = find(folders)
        if download.passes_through(absolute):
            files = landmarks_beside(absolute.parent) if absolute.parent == download.photographs else []
            landmarks = tuple(file for file in files if absolute.name in file.name)
            return Location(_choose(download, absolute, want_photographs), download.lists, landmarks)
    return Location(place)
