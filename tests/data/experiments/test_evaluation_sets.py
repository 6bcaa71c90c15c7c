import shutil

import numpy as np
import pytest

from fairjax.data.experiment import build_data
from fairjax.data.experiments.evaluation_sets import open_images, open_test_set
from fairjax.data.images import Frame
from fairjax.errors import InputError
from tests.face_files import RACES, encoded, face, rfw_names, said, write, write_bupt_records, write_lfw, write_rfw
from tests.tiny import config_of, write_faces

FRAME = Frame(16)


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root = tmp_path_factory.mktemp("sets")
    write_rfw(root / "folders")
    write_rfw(root / "bins", bins=True)
    write_lfw(root / "lfw_folders")
    write_lfw(root / "packed", as_bin=True)
    return root


def by_pair(task, values):
    return np.asarray(values)[task.pairs.rows]


def pixels(task):
    return by_pair(task, [task.dataset.image(row).astype(int) for row in range(len(task.dataset))])


@pytest.mark.parametrize("place", ["folders", "folders/test", "folders/test/data"])
def test_rfw_folders_are_aligned_into_what_its_bins_hold(sets, place):
    (name, folders), (_, bins) = (open_test_set(sets / path, FRAME) for path in (place, "bins"))
    assert name == "rfw"
    assert "MS-Celeb-1M" in said(folders)
    assert np.abs(pixels(folders) - pixels(bins)).mean(axis=(2, 3, 4)).max() < 12
    for task in (folders, bins):
        assert by_pair(task, task.identity)[63].tolist() == rfw_names("Asian")[:2]
        assert by_pair(task, task.attributes["group"])[:, 1].tolist() == task.pairs.parts.tolist()
        assert task.pairs.parts.tolist() == np.repeat(RACES, 60).tolist()
        assert task.pairs.folds.tolist() == np.repeat(range(10), 6).tolist() * 4


def test_rfw_bins_alone_have_races_but_no_identities(sets, tmp_path):
    for race in RACES[:3]:
        shutil.copy(sets / f"bins/{race}_test.bin", tmp_path)
    _, task = open_test_set(tmp_path, FRAME)
    assert (task.identity, set(task.attributes["group"])) == (None, set(RACES[:3]))
    assert "lacks RFW's Indian pairs" in said(task, stops_pass=True)
    assert len(set(open_test_set(tmp_path, FRAME, pairs=str(sets / "bins"))[1].identity)) == 60


def test_a_table_s_group_takes_the_place_of_race(sets, tmp_path):
    groups = write(tmp_path / "groups.csv", "identity,group\nm.0af_0,old\n")
    attributes = open_test_set(sets / "bins", FRAME, groups=str(groups))[1].attributes
    assert (set(attributes["group"]), set(attributes["race"])) == ({"old", ""}, set(RACES))


@pytest.mark.parametrize("place", ["lfw_folders", "lfw_folders/lfw-deepfunneled", "packed", "packed/lfw.bin"])
def test_lfw_s_attributes_apply_to_folders_and_to_a_bin(sets, place):
    name, task = open_test_set(sets / place, FRAME, groups=str(sets / "packed/lfw_attributes.txt"))
    assert (name, len(task.dataset)) == ("lfw", 60)
    assert by_pair(task, task.attributes["Male"]).all(axis=1).tolist() == [True] * 30 + [False] * 30


def test_a_bin_without_its_list_takes_no_groups(sets, tmp_path):
    path = shutil.copy(sets / "packed/lfw.bin", tmp_path / "cfp_fp.bin")
    assert open_test_set(path, FRAME)[0] == "cfp_fp"
    with pytest.raises(InputError, match="Give the pair list"):
        open_test_set(path, FRAME, groups=str(sets / "packed/lfw_attributes.txt"))


def test_bfw(tmp_path):
    ann, bea = "asian_females/n000009/001", "black_males/n000010/001"
    for name in (f"{ann}0_01.jpg", f"{ann}1_01.jpg", f"{bea}0_01.jpg"):
        write(tmp_path / "facial-images/bfw-cropped-aligned" / name, encoded(face(0, 0)))
    table = write(
        tmp_path / "meta/bfw-v0.1.5-datatable.csv",
        ",fold,p1,p2,label,id1,id2,att1,att2,vgg16,a1,a2,g1,g2,e1,e2\n"
        f"0,1,{ann}0_01.jpg,{ann}1_01.jpg,1,0,0,asian_females,asian_females,0.8,AF,AF,F,F,A,A\n"
        f"1,2,{ann}0_01.jpg,{bea}0_01.jpg,0,0,1,asian_females,black_males,0.1,AF,BM,F,M,A,B\n",
    )
    for place in (tmp_path, table):
        name, task = open_test_set(place, FRAME)
        assert (name, task.pairs.rows.tolist(), task.pairs.folds.tolist()) == ("bfw", [[0, 1], [0, 2]], [0, 1])
        assert {name: values[2] for name, values in task.attributes.items()} == {
            "group": "black_males",
            "gender": "M",
            "ethnicity": "B",
        }
    table.rename(table.with_suffix(".pkl"))
    with pytest.raises(InputError, match="is a pickle"):
        open_test_set(tmp_path, FRAME)


def test_images_to_embed(sets, tmp_path):
    folders = write_faces(tmp_path / "people", people=3, images=2)
    write(folders / "preview.jpg", encoded(face(0, 0)))
    groups = write(tmp_path / "groups.csv", "path,group\n1.png,x\n")
    images = open_images(folders / "person_0", FRAME, groups=str(groups))
    assert (len(images), images.identity, images.attributes["group"].tolist()) == (2, None, ["", "x"])
    assert open_images(folders, FRAME).identity.tolist() == [f"person_{row // 2}" for row in range(6)]
    assert len(open_images(folders / "preview.jpg", FRAME)) == 1
    for place in ("folders", "bins"):
        images = open_images(sets / place, FRAME)
        assert (len(images), images.identity[-1], images.attributes["group"][-1]) == (240, "m.0in_19", "Indian")
    with pytest.raises(InputError, match="does not say who is who"):
        open_test_set(folders / "person_0", FRAME)


@pytest.mark.parametrize(("name", "message"), [("none", "does not exist"), ("a.zip", "Unpack it"), ("", "Found no")])
def test_what_is_no_data_set(tmp_path, name, message):
    write(tmp_path / "a.zip", "PK")
    with pytest.raises(InputError, match=message):
        open_test_set(tmp_path / name, FRAME)


def test_further_test_sets(sets, tmp_path):
    records, own = write_bupt_records(tmp_path / "bupt"), write_faces(tmp_path / "staff")
    paths = f"{sets / 'packed/lfw.bin'},{own}"
    data = build_data(config_of("labellessface_folder:smoke", data__path=records, data__test_path=paths))
    assert (list(data.tests), data.num_classes) == (["heldout", "lfw", "staff"], 6)
    assert set(data.tests["heldout"].attributes["group"]) <= set(RACES)
    data = build_data(config_of("labellessface_folder:smoke", data__path=records, data__test_path=own, data__heldout=0))
    assert (list(data.tests), data.num_classes) == (["staff"], 8)
    with pytest.raises(InputError, match="'staff', which is taken"):
        build_data(config_of("labellessface_folder:smoke", data__path=records, data__test_path=f"{own},{own}"))
