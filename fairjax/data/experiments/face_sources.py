"""Opens the people at a path, whatever its format."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fairjax.data.dataset import Source, has_image
from fairjax.data.formats.bins import EncodedSource
from fairjax.data.formats.downloads import Location, locate
from fairjax.data.formats.folders import FolderSource, existing_path
from fairjax.data.formats.landmarks import landmark_files
from fairjax.data.formats.packs import MANIFEST, PackSource, people_in_pack
from fairjax.data.formats.people import People, people_in_folders
from fairjax.data.formats.races import BUPT_LIST, landmarks_beside, people_by_race, people_in_bupt_records, race_folder
from fairjax.data.formats.recordio import people_in_records
from fairjax.data.formats.rfw import read_rfw_download, rfw_bins
from fairjax.data.pipeline.alignment import align
from fairjax.data.pipeline.detection import DetectedSource, FaceFinder
from fairjax.doubts import Doubt
from fairjax.errors import InputError

Landmarks = str | FaceFinder
"""The user's file or folder of landmarks, "" for none, or a detector."""
# What LFW's archives unpack to, the best aligned first.
LFW_FOLDERS = ("lfw-deepfunneled", "images_deepfunneled", "lfw_funneled", "images_funneled", "lfw", "images")


def image_folder(root: Path) -> Path:
    """Returns the folder of people that one of LFW's archives left under `root`, or `root` itself."""
    holding = (root / name for name in LFW_FOLDERS if any((root / name).glob("[!.]*/")))
    return next(map(image_folder, holding), root)


def record_file(place: Path) -> Path | None:
    """Returns the RecordIO file that `place` is or holds."""
    if place.is_file():
        return place.with_suffix(".rec") if place.suffix in (".rec", ".idx") else None
    files = sorted(place.glob("[!.]*.rec")) or sorted(place.glob("Equalizedface/[!.]*.rec"))
    files = [file for file in files if file.name == "train.rec"] or files
    if len(files) > 1:
        raise InputError(f"{place} holds {files[0].name} and {files[1].name}. Give the path of one of them.")
    return files[0] if files else None


def people_in_set(location: Location) -> People | None:
    """Reads a pack, RecordIO, RFW's `.bin` files or folders by race. Returns None for any other file or folder."""
    place = location.path
    if (place / MANIFEST).is_file():
        return people_in_pack(place)
    if records := record_file(place):
        for race_list in (records.with_name(BUPT_LIST), place / BUPT_LIST, location.lists):
            if race_list and race_list.is_file():
                return people_in_bupt_records(records, race_list)
        return people_in_records(records)
    by_race = race_folder(place)
    if rfw_bins(place) and (location.lists or not by_race):
        gallery = read_rfw_download(place, location.lists)
        if gallery.identity is None:
            raise InputError(f"The .bin files in {place} do not say who is who. Put RFW's pair lists beside them.")
        return People.named(gallery.source, gallery.identity.tolist(), gallery.attributes["group"].tolist()).doubted(
            *gallery.doubts
        )
    if not place.is_dir():
        raise InputError(f"{place} is not a folder of people, a pack or a .rec file. Unpack it, if it is an archive.")
    return people_by_race(by_race) if by_race else None


def stored_people(location: Location) -> People:
    """Returns the people of any format as they are stored, without aligning them."""
    people = people_in_set(location) or people_in_folders(image_folder(location.path))
    return people.identified(location.path)


def aligned(source: Source, landmarks: Landmarks, size: int, found: Sequence[Path] = ()) -> Source:
    """Aligns by the user's landmarks, or else by a download's: those `found`, or those beside the images."""
    if landmarks and isinstance(source, PackSource | EncodedSource):
        given = f"{landmarks} describes" if isinstance(landmarks, str) else "The detector is for"
        raise InputError(f"{given} photographs, but a pack or a .bin holds finished crops. Leave it out.")
    if not isinstance(landmarks, str):
        return DetectedSource(source, landmarks, size)
    if landmarks:
        found = landmark_files(Path(landmarks).expanduser())
    elif isinstance(source, FolderSource):
        found = found or landmarks_beside(source.root)
    return align(source, found, size) if found else source


def trainable(people: People) -> People:
    """Leaves out the images that have no landmarks, or that a pack lost."""
    kept = has_image(people.source, people.rows)
    if kept.all():
        return people
    text = f"Left out {np.sum(~kept):,} of {len(people):,} images, which have no landmarks or no usable face."
    example = people.source.name(int(people.rows[np.argmin(kept)]))
    return people.take(kept).doubted(Doubt(text, stops_pass=True, private=f"One is {example}."))


def open_people(field: str, path: str | Path, *, landmarks: Landmarks = "", size: int = 112) -> People:
    """Returns the people at `path`, aligned for a model that takes `size`. Messages call the path by `field`.

    A path in the download of BUPT or RFW leads to its aligned copy and its lists.
    """
    location = locate(existing_path(field, path), for_test=False, want_photographs=bool(landmarks))
    people = stored_people(location)
    return dataclasses.replace(people, source=aligned(people.source, landmarks, size, location.landmarks))
