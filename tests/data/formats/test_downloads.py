import shutil

import numpy as np
import pytest

from fairjax.data.experiment import build_data
from fairjax.data.experiments.evaluation_sets import open_images, open_test_set
from fairjax.data.experiments.face_sources import open_people
from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.main import main
from tests.face_files import (
    FIVE_POINTS,
    RACES,
    said,
    tabbed,
    write,
    write_bupt_download,
    write_rfw_download,
)
from tests.tiny import config_of, write_faces

FRAME = Frame(16)
IN_BUPT = ["", "images", "rec_for_mxnet", "rec_for_mxnet/Equalizedface", "rec_for_mxnet/Equalizedface/train.rec"]
IN_RFW = ["", "images", "images/test", "images/test/txts", "bin_for_mxnet", "bin_for_mxnet/RFW_test"]


@pytest.fixture(scope="module")
def bupt(tmp_path_factory):
    return write_bupt_download(tmp_path_factory.mktemp("BUPT"))


@pytest.fixture(scope="module")
def rfw(tmp_path_factory):
    return write_rfw_download(tmp_path_factory.mktemp("RFW"))


@pytest.mark.parametrize("place", IN_BUPT)
def test_any_folder_of_bupt_leads_to_the_records_and_their_races(bupt, place):
    people = open_people("data.path", bupt / place, size=16)
    assert people.names.tolist() == [f"m.0b{person}" for person in range(8)]
    assert people.groups.tolist() == ["Caucasian", "Indian", "Asian", "African"] * 2
    _, task = open_test_set(bupt / place, FRAME)
    images = open_images(bupt / place, FRAME)
    assert (len(task.dataset), len(set(images.identity)), set(images.attributes["group"])) == (40, 8, set(RACES))
    assert "train.rec, with the races in" in images.source.origin
    assert not said(images)


@pytest.mark.parametrize("place", IN_RFW)
def test_any_folder_of_rfw_leads_to_the_bins_and_their_identities(rfw, place):
    name, task = open_test_set(rfw / place, FRAME)
    assert (name, len(task.pairs.same), len(set(task.identity))) == ("rfw", 240, 80)
    assert task.dataset.origin.startswith("African_test.bin, Asian_test.bin, Caucasian_test.bin, Indian_test.bin, ")
    images = open_images(rfw / place, FRAME)
    assert (images.source.origin, images.identity.tolist()) == (task.dataset.origin, task.identity.tolist())


def test_the_choice_is_logged_with_the_other_path(bupt, caplog):
    with caplog.at_level("INFO", "fairjax"):
        open_people("data.path", bupt)
    assert f"Chose {bupt}/rec_for_mxnet/Equalizedface/train.rec" in caplog.text
    assert f"give {bupt}/images/race_per_7000" in caplog.text


def test_one_race_has_its_identities_and_its_landmarks(rfw):
    _, packed = open_test_set(rfw / "bin_for_mxnet/RFW_test/Asian_test.bin", FRAME)
    _, photographs = open_test_set(rfw / "images/test/data/Asian", FRAME)
    assert set(packed.identity) == set(photographs.identity)
    assert photographs.dataset.origin.endswith("aligned by Asian_lmk.txt")


@pytest.mark.parametrize("place", ["images/race_per_7000", "images/race_per_7000/Asian"])
def test_photographs_that_are_named_outright_are_read_and_the_aligned_copy_is_named(bupt, place, caplog):
    caplog.set_level("INFO", "fairjax")
    assert "images in" in open_images(bupt / place, FRAME).source.origin
    assert f"give {bupt}/rec_for_mxnet/Equalizedface/train.rec" in caplog.text


def test_landmarks_choose_the_photographs(bupt, tmp_path):
    paths = [path.relative_to(bupt) for path in bupt.glob("images/*/*/*/*.jpg")]
    landmarks = write(tmp_path / "points.txt", tabbed((path, *(FIVE_POINTS / 7).ravel()) for path in paths))
    people = open_people("data.path", bupt, landmarks=str(landmarks))
    assert (len(people.names), people.source.read(0).size) == (6, (112, 112))


def test_rfw_without_its_bins_is_aligned_by_its_landmarks(rfw, tmp_path, caplog):
    caplog.set_level("INFO", "fairjax")
    write(tmp_path / "bin_for_mxnet/RFW_test.tar.gz", "")
    with pytest.raises(InputError, match=r"Unpack .*RFW_test\.tar\.gz"):
        open_test_set(tmp_path, FRAME)
    (tmp_path / "images").symlink_to(rfw / "images")
    for place in (tmp_path, tmp_path / "images"):
        assert "aligned by African_lmk.txt, Asian_lmk.txt" in open_test_set(place, FRAME)[1].dataset.origin
    assert "For its aligned copy, unpack" in caplog.text


def test_lists_that_do_not_fit_the_bins_are_set_aside(rfw, tmp_path):
    root = shutil.copytree(rfw, tmp_path / "RFW", ignore=shutil.ignore_patterns("data"))
    pair_list = root / "images/test/txts/Asian/Asian_pairs.txt"
    write(pair_list, "".join(pair_list.read_text().splitlines(keepends=True)[1:]))
    _, task = open_test_set(root, FRAME)
    assert task.identity is None
    assert "is read without identities" in said(task)


def test_both_downloads_in_one_root_and_one_folder_deeper(bupt, rfw, tmp_path):
    shutil.copytree(rfw / "bin_for_mxnet/RFW_test", tmp_path / "bin_for_mxnet/RFW_test/RFW_test")
    shutil.copytree(bupt / "rec_for_mxnet/Equalizedface", tmp_path / "rec_for_mxnet/Equalizedface/Equalizedface")
    assert len(open_people("data.path", tmp_path).names) == 8
    assert open_test_set(tmp_path, FRAME)[0] == "rfw"
    assert open_test_set(tmp_path / "rec_for_mxnet", FRAME)[0] == "test"


@pytest.mark.parametrize("name", ["data", "test", "African", "staff"])
def test_other_folders_beside_a_download_are_left_alone(bupt, tmp_path, name):
    shutil.copytree(bupt / "rec_for_mxnet", tmp_path / "rec_for_mxnet")
    assert len(open_people("data.path", write_faces(tmp_path / name, people=3)).names) == 3


def test_training_and_packing_from_the_roots(bupt, rfw, tmp_path):
    data = build_data(config_of("labellessface_bupt:smoke", data__path=bupt, data__rfw_path=rfw))
    assert (data.num_classes, len(set(data.tests["rfw"].identity))) == (8, 80)
    data = build_data(config_of("labellessface_folder:smoke", data__path=bupt, data__test_path=rfw))
    assert set(data.tests["heldout"].attributes["group"]) <= set(RACES)
    assert "African_test.bin" in data.tests["rfw"].dataset.origin
    for root, count in ((bupt, 8), (rfw, 80)):
        assert main(["pack", str(root), f"--out={tmp_path / root.name}", "--size=16"]) == 0
        people = open_people("data.path", tmp_path / root.name)
        np.testing.assert_array_equal(np.unique(people.groups, return_counts=True)[1], [count // 4] * 4)
