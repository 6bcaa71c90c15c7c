"""The LabellessFace paper's experiment: train on BUPT-Balancedface, test on RFW by race and on LFW by attribute."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.experiment import Data
from fairjax.data.experiments.evaluation_sets import aligned_gallery, gallery_task, read_pairs_at
from fairjax.data.experiments.face_training import FaceSettings, face_data
from fairjax.data.formats.downloads import Location, locate
from fairjax.data.formats.folders import existing_path, file_near
from fairjax.data.formats.rfw import read_rfw_download
from fairjax.data.pipeline.framing import sample
from fairjax.data.verification import VerificationTask
from fairjax.errors import InputError, check_range
from fairjax.settings import from_config

_LFW_SIZE = (250, 250)


def _rfw(settings: FaceSettings, path: str) -> VerificationTask:
    root = existing_path("data.rfw_path", path)
    location = locate(root, for_test=True)
    gallery = read_rfw_download(location.path, location.lists)
    return gallery_task(root, aligned_gallery(location, gallery, settings.frame, ""), settings.frame)


def _lfw(settings: FaceSettings, path: str, pairs: str, landmarks: str, crop: float) -> VerificationTask:
    place = existing_path("data.lfw_path", path)
    location = Location(place)
    gallery = read_pairs_at(location, existing_path("data.lfw_pairs_path", pairs) if pairs else None)
    if gallery.pairs is None:
        raise InputError(f"Found no pairs.txt in or beside {place}. Put it there, or set data.lfw_pairs_path.")
    groups = settings.groups or file_near(place, "lfw_attributes.txt")
    if groups is None:
        raise InputError(
            f"Found no lfw_attributes.txt in or beside {place}. Put it there, or set data.groups to it. Or leave "
            "data.lfw_path out, and score LFW with `fairjax eval` afterwards."
        )
    frame = settings.frame
    if not landmarks and sample(gallery.dataset(frame)).sizes == {_LFW_SIZE}:
        frame = dataclasses.replace(frame, crop=frame.crop * crop)
    gallery = aligned_gallery(location, gallery, frame, landmarks)
    return gallery_task(place, gallery, frame, groups=str(groups), rules=settings.rules)


def build(config: ConfigDict) -> Data:
    data, settings = config.data, from_config(FaceSettings, config, "data")
    check_range("data.lfw_crop", data.lfw_crop, above=0, at_most=1)
    check_range("data.max_people", data.max_people, at_least=0)
    existing_path("data.path", settings.path)
    # The test sets come first, as they are small and the training set takes a while to open.
    tests = {"rfw": _rfw(settings, data.rfw_path)} if data.rfw_path else {}
    if data.lfw_path:
        tests["lfw"] = _lfw(settings, data.lfw_path, data.lfw_pairs_path, data.lfw_landmarks_path, data.lfw_crop)
    if not tests:
        raise InputError("There is nothing to test on. Add --config.data.rfw_path=PATH, --config.data.lfw_path=PATH.")
    people = settings.open_people()
    if data.max_people:
        drawn = np.random.default_rng(settings.split_seed).permutation(len(people.names))[: data.max_people]
        people = people.take(np.isin(people.labels, drawn))
    return face_data(settings, people, tests, batch_size=config.train.batch_size, seed=config.seed)
