"""Labeled Faces in the Wild: train on a list of its people, test on a list of its pairs or on all the other people."""

import dataclasses
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.experiment import Data
from fairjax.data.experiments.evaluation_sets import gallery_task
from fairjax.data.experiments.face_sources import aligned, stored_people, trainable
from fairjax.data.experiments.face_training import FaceSettings, face_data
from fairjax.data.formats.downloads import Location
from fairjax.data.formats.folders import existing_path, file_near
from fairjax.data.formats.people import Gallery, People
from fairjax.data.pipeline.framing import framing_doubts
from fairjax.errors import InputError
from fairjax.labels.pair_lists import read_pair_list
from fairjax.labels.selection import read_people_list
from fairjax.labels.tables.cells import nfc
from fairjax.settings import from_config

_ALL_PAIRS = "all"
_MOST_IMAGES_EACH = 10  # Otherwise a few politicians, with hundreds of photographs, would make most of the pairs.


def _find_list(field: str, name: str, root: Path) -> Path:
    path = file_near(root, name) or Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"Found no {name} in {root} or beside it. Put LFW's list there, or give its path as {field}.")
    return path


def read_people(path: Path, people: People) -> People:
    """Returns the images of the people listed as `name` or `name count`, one a line."""
    numbers = {nfc(name): label for label, name in enumerate(people.names.tolist())}
    listed, counts = [], people.counts
    for number, name, stated in read_people_list(path, numbers):
        if name.isdecimal() and not stated and name not in numbers:
            continue  # This is the header, which counts the people. A number can also be a folder's name.
        if len(stated) > 1 or not all(count.isdecimal() and len(count) < 10 for count in stated):
            raise InputError(f"{path}, line {number}: expected a name and that person's number of images.")
        found, wanted = counts[numbers[name]] if name in numbers else 0, int(stated[0]) if stated else 1
        if found < wanted:
            raise InputError(f"{path}, line {number}: the data set has {found} images of {name}. Is it unpacked whole?")
        listed.append(numbers.get(name, -1))
    if not listed:
        raise InputError(f"{path} lists no people.")
    return people.take(np.isin(people.labels, listed))


def _other_people(people: People, train: People) -> Gallery:
    """Returns the first images of everyone who is not listed for training."""
    labels = np.unique(people.labels[~np.isin(people.rows, train.rows)])
    rows = [row for label in labels for row in np.flatnonzero(people.labels == label)[:_MOST_IMAGES_EACH]]
    return people.take(np.array(rows, int)).gallery()


def build(config: ConfigDict) -> Data:
    settings = from_config(FaceSettings, config, "data")
    root = existing_path("data.path", settings.path)
    pair_list = None if config.data.pairs == _ALL_PAIRS else _find_list("data.pairs", config.data.pairs, root)
    people_list = _find_list("data.people", config.data.people, root)
    people = stored_people(Location(root))
    people = dataclasses.replace(people, source=aligned(people.source, settings.landmarks_path, settings.image_size))
    people = people.doubted(*framing_doubts(people.dataset(settings.frame)))
    train = read_people(people_list, people)
    test = people.gallery().paired(read_pair_list(pair_list)) if pair_list else _other_people(people, train)
    where = pair_list or f"The people whom {people_list} does not list"
    task = gallery_task(where, test, settings.frame, groups=settings.groups, rules=settings.rules)
    return face_data(settings, trainable(train), {"lfw": task}, batch_size=config.train.batch_size, seed=config.seed)
