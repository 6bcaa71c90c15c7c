import unicodedata

import numpy as np
import pytest
from PIL import Image

from fairjax.data.dataset import ArraySource
from fairjax.data.experiment import build_data
from fairjax.data.experiments.face_training import FaceSettings, face_data
from fairjax.data.experiments.holdout import hold_out, validation_mask
from fairjax.data.formats.people import People, people_in_folders
from fairjax.data.verification import VerificationTask
from fairjax.errors import InputError
from fairjax.settings import from_config
from tests import tiny
from tests.face_files import said


def people_with(counts):
    identity = [f"p{person}" for person, count in enumerate(counts) for _ in range(count)]
    return People.named(ArraySource(np.zeros((len(identity), 16, 16, 3), np.uint8)), identity)


def test_a_folder_as_people_keep_it(tmp_path):
    images = [unicodedata.normalize("NFD", "Zoë Ñ/a b.JPG"), "s10/1.webp", "s2/10.bmp", "s2/9.PNG"]
    others = [".git/x.png", "s2/._9.PNG", "__MACOSX/x.png", "s2/Thumbs.db", "README", "s2/notes.txt"]
    left_out = ["cover.png", "s2/clip.heic"]
    for size, name in enumerate(images + others + left_out, start=8):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (size, 9)).save(tmp_path / name, "PNG")
    (tmp_path / "nobody").mkdir()
    people = people_in_folders(tmp_path)
    assert people.paths() == ["Zoë Ñ/a b.JPG", "s2/9.PNG", "s2/10.bmp", "s10/1.webp"]
    assert people.identity.tolist() == ["Zoë Ñ", "s2", "s2", "s10"]
    assert [people.source.read(row).width for row in range(4)] == [8, 11, 10, 9]
    assert "One is s2/clip.heic" in said(people)
    assert "One is cover.png" in said(people)


def test_a_folder_one_level_too_high_is_not_read_as_one_person(tmp_path):
    tiny.write_faces(tmp_path / "train", people=2, images=1)
    with pytest.raises(InputError, match="It holds train/person_0/"):
        people_in_folders(tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_held_out_people_are_unseen_and_give_genuine_pairs(seed):
    people = people_with([1] * 40 + [3] * 4)
    train, test = hold_out(people, share=0.25, max_images=1000, seed=seed)
    assert not set(train.names) & set(test.names)
    assert sorted([*train.rows, *test.rows]) == list(range(len(people)))
    assert sorted(test.counts) == [1] * 10 + [3, 3]
    assert train.identity.tolist() == people.identity[train.rows].tolist()
    assert len(hold_out(people, share=0.25, max_images=9, seed=seed)[1]) == 9


def test_validation_takes_a_tenth_of_each_person_but_never_the_last_image():
    labels = np.random.default_rng(0).permutation(people_with([30] * 5 + [1] * 50 + [2] * 1000).labels)
    held = np.bincount(labels[validation_mask(labels, share=0.1, seed=0)], minlength=1055)
    assert held[:55].tolist() == [3] * 5 + [0] * 50
    assert held[55:].max() == 1 and 160 < held[55:].sum() < 240


def test_people_on_both_sides_stop_a_pass():
    settings = from_config(FaceSettings, tiny.config_of("labellessface_folder:smoke"), "data")
    people = people_with([9] * 4)
    tested = people.take(people.labels >= 2)
    tests = {"mine": VerificationTask(tested.dataset(settings.frame), tested.identity)}
    data = face_data(settings, people.take(people.labels < 2), tests, batch_size=8, seed=0)
    assert not said(data.tests["mine"])
    data = face_data(settings, people.take(people.labels < 3), tests, batch_size=8, seed=0)
    assert "1 of the 2 people tested also occur in training" in said(data.tests["mine"], stops_pass=True)


def test_seeds_share_one_test_set():
    first, second = (build_data(tiny.config_of("labellessface_demo:smoke", seed=seed)) for seed in (0, 1))
    assert first.tests["heldout"].fingerprint() == second.tests["heldout"].fingerprint()
