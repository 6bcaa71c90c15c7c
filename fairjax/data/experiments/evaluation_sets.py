"""Opens whatever lies at a path for evaluation or embedding."""

import dataclasses
from pathlib import Path

import numpy as np

from fairjax.data.experiments.face_sources import (
    Landmarks,
    aligned,
    image_folder,
    people_in_set,
    record_file,
)
from fairjax.data.formats.bfw import bfw_table, read_bfw
from fairjax.data.formats.bins import read_bin
from fairjax.data.formats.downloads import Location, locate
from fairjax.data.formats.folders import FolderSource, existing_path, file_near
from fairjax.data.formats.image_tree import all_images, image_depth
from fairjax.data.formats.people import Gallery, nobody_doubts, people_in_folders
from fairjax.data.formats.recordio import RecordSource
from fairjax.data.formats.rfw import is_rfw, read_rfw, read_rfw_download, rfw_bins
from fairjax.data.images import IMAGE_SUFFIXES, Frame
from fairjax.data.pipeline.framing import framing_doubts
from fairjax.data.verification import VerificationTask
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.attributes import DEFAULT_RULES, AttributeRules, read_attributes
from fairjax.labels.categories import is_measurement
from fairjax.labels.columns import Columns
from fairjax.labels.joins import open_table
from fairjax.labels.pair_lists import read_pair_list
from fairjax.labels.paths import name_splits
from fairjax.labels.reading import Reading
from fairjax.labels.rows import PeopleRule, label_rows
from fairjax.labels.tables import identity_names

UNNAMED = "test"


def _every_image(location: Location) -> Gallery:
    """Returns every image. A flat folder, a deeper tree, folders such as train and val, or one image name nobody."""
    place = location.path
    if place.is_file() and place.suffix.lower() in IMAGE_SUFFIXES:
        return Gallery.of(FolderSource(place.parent, [place.name]))
    people = people_in_set(location)
    if people is None:
        folder = image_folder(place)
        if image_depth(folder) not in (1, None):
            return Gallery.of(all_images(folder))
        people = people_in_folders(folder)
    if name_splits(people.names) or (isinstance(people.source, RecordSource) and len(people.names) == 1):
        return Gallery.of(people.source).doubted(*people.doubts)
    return people.gallery().identified()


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
    return _every_image(dataclasses.replace(location, path=image_folder(place))).paired(read_pair_list(pair_list))


def _recognise(location: Location, pair_list: Path | None) -> tuple[str, Gallery]:
    """Returns the set's name and its images, with their pairs if it has any."""
    place = location.path
    if is_rfw(place) and not (pair_list and pair_list.is_file()):
        gallery = read_rfw(place, pair_list) if pair_list else read_rfw_download(place, location.lists)
        text = "RFW is drawn from MS-Celeb-1M, so it cannot judge a model trained on any MS1M set."
        return "rfw", gallery.doubted(Doubt(text, stops_pass=False))
    table = None if pair_list else bfw_table(place)
    if table:
        return "bfw", read_bfw(table)
    gallery = read_pairs_at(location, pair_list)
    if place.suffix.lower() == ".bin":
        return place.stem, gallery
    known = place.name.lower().startswith("lfw") or (place / "lfw.bin").is_file() or image_folder(place) != place
    return "lfw" if known and gallery.pairs is not None else UNNAMED, gallery


def _with_groups(where: object, gallery: Gallery, groups: str | Columns, rules: AttributeRules) -> Gallery:
    """Joins a table, and keeps the attributes that `rules` asks for. If both have a `group`, the set's is `race`."""
    paths = gallery.paths()
    table = groups if isinstance(groups, Columns) else open_table(groups) if groups else None
    if table and gallery.identity is None and paths[0].rpartition("/")[2] == "image 0":
        raise InputError(
            f"A .bin file has no names to look up in {table.source}. Give the pair list it was packed from too."
        )
    renamed = {"group": "race"} if table and table.find("group") else {}
    stated = {renamed.get(name, name): values for name, values in gallery.attributes.items()}
    people = {} if gallery.identity is None else {"identity": gallery.identity}
    own = Columns.of_arrays({"path": paths, **people, **stated}, str(where))
    rows = label_rows(own, table, PeopleRule(guess=False))
    found = read_attributes(rows, rules, recorded=list(stated))
    reading, identity = rows.reading | found.reading | Reading(doubts=found.doubts()), gallery.identity
    if rows.people is not own.find("identity") and rows.people:
        identity = np.array(identity_names(rows.people.text)[0].tolist())
    elif identity is not None:
        reading |= Reading(people="the data set's folders, records or list")
    kept = rows.columns.only(rows.columns.find_all(*rules.kept)).without(
        [rows.people, *own.find_all("path", "identity")]
    )
    # A measurement that chooses rows keeps its numbers, and the audit puts them into bands.
    further = {each.name: each.text for each in kept if not each.is_called(*found.values) or is_measurement(each, 2)}
    return gallery.read_as(reading, identity=identity, attributes=found.values | further)


def gallery_task(
    where: object, gallery: Gallery, frame: Frame, *, groups: str | Columns = "", rules: AttributeRules = DEFAULT_RULES
) -> VerificationTask:
    """Returns the task of comparing the gallery's pairs, or all its images. Messages call it `where`."""
    gallery = _with_groups(where, gallery, groups, rules)
    if gallery.identity is None and gallery.pairs is None:
        raise InputError(f"{where} does not say who is who. Give <person>/<image> folders, or a list of pairs.")
    if gallery.identity is not None and gallery.pairs is None and (gallery.identity == "").any():
        known = gallery.identity != ""
        gallery = gallery.take(known).doubted(*nobody_doubts(known))
    try:
        return VerificationTask(
            gallery.dataset(frame),
            gallery.identity,
            gallery.attributes,
            gallery.pairs,
            pair_rule=rules.pairs,
            doubts=gallery.doubts,
            reading=gallery.reading,
        )
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def aligned_gallery(location: Location, gallery: Gallery, frame: Frame, landmarks: Landmarks) -> Gallery:
    """Aligns where there are landmarks. An image without any stays, to be counted as a failure to acquire."""
    gallery = dataclasses.replace(gallery, source=aligned(gallery.source, landmarks, frame.size, location.landmarks))
    return gallery.doubted(*framing_doubts(gallery.dataset(frame)))


def open_test_set(
    path: str | Path,
    frame: Frame,
    *,
    groups: str | Columns = "",
    pairs: str = "",
    landmarks: Landmarks = "",
    rules: AttributeRules = DEFAULT_RULES,
    field: str = "--data",
) -> tuple[str, VerificationTask]:
    """Returns the name that prefixes the set's metrics, and its task. Call the task's `readable` before evaluating."""
    place = existing_path(field, path)
    pair_list = Path(pairs).expanduser() if pairs else None
    want_photographs = bool(landmarks or (pair_list and pair_list.is_file()))
    location = locate(place, for_test=True, want_photographs=want_photographs)
    name, gallery = _recognise(location, pair_list)
    gallery = aligned_gallery(location, gallery, frame, landmarks)
    return name, gallery_task(place, gallery, frame, groups=groups, rules=rules)


def open_images(
    path: str | Path,
    frame: Frame,
    *,
    groups: str | Columns = "",
    landmarks: Landmarks = "",
    rules: AttributeRules = DEFAULT_RULES,
    field: str = "--data",
) -> Gallery:
    """Returns every image at `path`, each one's person where known, and its attributes."""
    location = locate(existing_path(field, path), for_test=True, want_photographs=bool(landmarks))
    place = location.path
    only_pairs = place.suffix.lower() == ".bin" or bfw_table(place) or rfw_bins(place)
    gallery = _recognise(location, None)[1] if only_pairs else _every_image(location)
    gallery = aligned_gallery(location, dataclasses.replace(gallery, pairs=None), frame, landmarks)
    return _with_groups(place, gallery, groups, rules)
