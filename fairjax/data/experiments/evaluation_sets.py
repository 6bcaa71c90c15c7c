"""Opens whatever lies at a path for evaluation or embedding."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.data.experiments.face_sources import (
    Landmarks,
    aligned,
    image_folder,
    people_in_set,
    record_file,
    with_landmarks,
)
from fairjax.data.formats.bfw import bfw_table, read_bfw
from fairjax.data.formats.bins import read_bin
from fairjax.data.formats.downloads import Location, locate
from fairjax.data.formats.folders import FolderSource, existing_path, file_near
from fairjax.data.formats.groups import DEFAULT_RULES, AttributeRules, read_groups
from fairjax.data.formats.image_tree import all_images, image_depth
from fairjax.data.formats.pair_lists import read_pair_list
from fairjax.data.formats.people import Gallery, people_in_folders
from fairjax.data.formats.recordio import RecordSource
from fairjax.data.formats.rfw import is_rfw, read_rfw, read_rfw_download, rfw_bins
from fairjax.data.images import IMAGE_SUFFIXES, Frame
from fairjax.data.pipeline.framing import check_framing
from fairjax.data.verification import VerificationTask
from fairjax.errors import InputError
from fairjax.logged_warnings import DOUBT

_logger = logging.getLogger(__name__)
UNNAMED = "test"


def _every_image(location: Location) -> Gallery:
    """Returns every image. A flat folder, a deeper tree and a single image give no identities."""
    place = location.path
    if place.is_file() and place.suffix.lower() in IMAGE_SUFFIXES:
        return Gallery.of(FolderSource(place.parent, [place.name]))
    people = people_in_set(location)
    if people is None:
        folder = image_folder(place)
        if image_depth(folder) not in (1, None):
            return Gallery.of(all_images(folder))
        people = people_in_folders(folder)
    if isinstance(people.source, RecordSource) and len(people.names) == 1:  # The reader has warned of it.
        return Gallery.of(people.source)
    return people.gallery().identified(place)


def _own_pair_list(location: Location) -> Path | None:
    """Finds the list of one of RFW's `.bin` files, a pairs.txt in the folder, or one beside LFW's images or `.bin`."""
    place = location.path
    if location.lists and place.is_file():
        race = place.name.removesuffix("_test.bin")
        return file_near(location.lists, f"{race}/{race}_pairs.txt")
    if place.name.lower().startswith(("lfw", "images")) or (place / "pairs.txt").is_file():
        return file_near(place, "pairs.txt")
    return None


def read_pairs_at(location: Location, pair_list: Path | None) -> Gallery:
    """Returns the pairs of a `.bin`, or those that a list makes of any images. A set's own list is the default."""
    place = location.path
    pair_list = pair_list or _own_pair_list(location)
    if place.is_dir() and (place / "lfw.bin").is_file() and image_folder(place) == place and not record_file(place):
        place = place / "lfw.bin"
    if place.suffix.lower() == ".bin" and place.is_file():
        return read_bin(place, pair_list)
    if pair_list is None:
        return _every_image(location)
    return read_pair_list(pair_list).select(_every_image(dataclasses.replace(location, path=image_folder(place))))


def _recognise(location: Location, pair_list: Path | None) -> tuple[str, Gallery]:
    """Returns the set's name and its images, with their pairs if it has any."""
    place = location.path
    if is_rfw(place) and not (pair_list and pair_list.is_file()):
        _logger.warning("RFW is drawn from MS-Celeb-1M, so it cannot judge a model trained on any MS1M set.")
        return "rfw", read_rfw(place, pair_list) if pair_list else read_rfw_download(place, location.lists)
    table = None if pair_list else bfw_table(place)
    if table:
        return "bfw", read_bfw(table)
    gallery = read_pairs_at(location, pair_list)
    if place.suffix.lower() == ".bin":
        return place.stem, gallery
    known = place.name.lower().startswith("lfw") or (place / "lfw.bin").is_file() or image_folder(place) != place
    return "lfw" if known and gallery.pairs is not None else UNNAMED, gallery


def _with_groups(gallery: Gallery, groups: str, rules: AttributeRules) -> dict[str, np.ndarray]:
    """Adds a table's attributes. If both have a `group`, the set's own is renamed `race`."""
    if not groups:
        return dict(gallery.attributes)
    paths = gallery.paths()
    if gallery.identity is None and paths[0].rpartition("/")[2] == "image 0":
        raise InputError(f"A .bin file has no names to look up in {groups}. Give the pair list it was packed from too.")
    table = read_groups(groups, paths, gallery.identity, rules)
    renamed = {"group": "race"} if "group" in table else {}
    return {renamed.get(name, name): values for name, values in gallery.attributes.items()} | table


def gallery_task(
    where: object, gallery: Gallery, frame: Frame, *, groups: str = "", rules: AttributeRules = DEFAULT_RULES
) -> VerificationTask:
    """Returns the task of comparing the gallery's pairs, or all its images. Messages call it `where`."""
    if gallery.identity is None and gallery.pairs is None:
        raise InputError(f"{where} does not say who is who. Give <person>/<image> folders, or a list of pairs.")
    if gallery.identity is not None and gallery.pairs is None and (gallery.identity == "").any():
        _logger.warning(
            f"Left out {np.sum(gallery.identity == ''):,} images of {where}, which show no known person.", extra=DOUBT
        )
        gallery = gallery.take(gallery.identity != "")
    attributes = _with_groups(gallery, groups, rules)
    try:
        return VerificationTask(
            gallery.dataset(frame), gallery.identity, attributes, gallery.pairs, pair_rule=rules.pairs
        )
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def aligned_gallery(
    location: Location, gallery: Gallery, frame: Frame, landmarks: Landmarks, *, keep_all: bool = False
) -> Gallery:
    """Aligns where there are landmarks, and warns if the frame does not suit the images.

    An image without landmarks stays if it is in a listed pair, or with `keep_all`, so that the caller can count it.
    """
    gallery = dataclasses.replace(gallery, source=aligned(gallery.source, landmarks, frame.size, location.landmarks))
    if gallery.pairs is None and not keep_all:
        gallery = gallery.take(with_landmarks(gallery.source, gallery.rows))
    check_framing(location.path, gallery.dataset(frame))
    return gallery


def open_test_set(
    path: str | Path,
    frame: Frame,
    *,
    groups: str = "",
    pairs: str = "",
    landmarks: Landmarks = "",
    rules: AttributeRules = DEFAULT_RULES,
    field: str = "--data",
    keep_all: bool = False,
) -> tuple[str, VerificationTask]:
    """Returns the name that prefixes the set's metrics, and its task. Call the task's `readable` before evaluating."""
    place = existing_path(field, path)
    pair_list = Path(pairs).expanduser() if pairs else None
    want_photographs = bool(landmarks or (pair_list and pair_list.is_file()))
    location = locate(place, for_test=True, want_photographs=want_photographs)
    name, gallery = _recognise(location, pair_list)
    gallery = aligned_gallery(location, gallery, frame, landmarks, keep_all=keep_all)
    return name, gallery_task(place, gallery, frame, groups=groups, rules=rules)


def open_images(
    path: str | Path,
    frame: Frame,
    *,
    groups: str = "",
    landmarks: Landmarks = "",
    rules: AttributeRules = DEFAULT_RULES,
    field: str = "--data",
) -> tuple[Dataset, np.ndarray | None, dict[str, np.ndarray]]:
    """Returns every image at `path`, each one's person where known, and its attributes."""
    location = locate(existing_path(field, path), for_test=True, want_photographs=bool(landmarks))
    place = location.path
    only_pairs = place.suffix.lower() == ".bin" or bfw_table(place) or rfw_bins(place)
    gallery = _recognise(location, None)[1] if only_pairs else _every_image(location)
    gallery = aligned_gallery(location, dataclasses.replace(gallery, pairs=None), frame, landmarks, keep_all=True)
    return gallery.dataset(frame), gallery.identity, _with_groups(gallery, groups, rules)
