import numpy as np
import pytest

from fairjax.data.experiment import build_data
from fairjax.data.experiments.evaluation_sets import open_test_set
from fairjax.data.experiments.lfw import read_people
from fairjax.data.formats.people import people_in_folders
from fairjax.data.images import Frame
from fairjax.errors import InputError
from tests.face_files import LFW_NAMES, encoded, face, pair_rows, tabbed, write, write_lfw
from tests.tiny import config_of

ANN_1, ANN_2, BOB = "Ann_Lé/Ann_Lé_0001.jpg", "Ann_Lé/Ann_Lé_0002.jpg", "Bob/Bob_0010.png"


@pytest.fixture
def faces(tmp_path):
    for name in (ANN_1, ANN_2, BOB, "Cy/Cy_0001.jpg"):
        write(tmp_path / "faces" / name, encoded(face(0, 0)))
    return tmp_path / "faces"


def doubts_of(task):
    return " ".join(doubt.text for doubt in task.doubts)


def task_of(folder, content):
    return open_test_set(folder, Frame(16), pairs=str(write(folder.parent / "list.txt", content)))[1]


@pytest.mark.parametrize(
    "content",
    [
        "10\t300\nAnn_Lé\t1\t2\nAnn_Lé\t2\tBob\t10\n",
        "Ann_Le\u0301 1 2\r\n\r\n500\r\nAnn_Lé  2  Bob  10",
        "1,,,\nAnn_Lé,1,2,\nAnn_Lé,2,Bob,10\n",
        f"{ANN_1} {ANN_2} 1\n{ANN_2} {BOB} 0\n",
        f"1;{ANN_1};{ANN_2}\n-1;{ANN_2};{BOB}\n",
        f"# two pairs\n{ANN_1}\t{ANN_2}\n{ANN_2}\t{BOB}\n",
        f"Same,Path 1,Path 2\nyes,/data/faces/{ANN_1},Ann_Lé_0002.jpg\nno,./{ANN_2},Bob\\Bob_0010.png\n",
        f"file_x,file_y,Decision\n{ANN_1},{ANN_2},Yes\n{ANN_2},{BOB},No\n",
        f"img1_path,img2_path,label\n{ANN_1},{ANN_2},1\n{ANN_2},{BOB},0\n",
        f"{ANN_1} 1\n{ANN_2} 1\n{ANN_2} 0\n{BOB} 0\n",
        f"name same\n{ANN_1} 7\n{ANN_2} 7\n{ANN_2} 0\n{BOB} 0\n",
        f"left_image,right_image,same,label\n{ANN_1},{ANN_2},1,easy\n{ANN_2},{BOB},0,hard\n",
        f"image_a,image_b\n{ANN_1},{ANN_2}\n{ANN_2},{BOB}\n",
    ],
)
def test_every_form_gives_the_same_pairs(faces, content):
    task = task_of(faces, content)
    assert [task.dataset.name(row) for row in range(len(task.dataset))] == [ANN_1, ANN_2, BOB]
    assert task.identity.tolist() == ["Ann_Lé", "Ann_Lé", "Bob"]
    assert (task.pairs.rows.tolist(), task.pairs.same.tolist()) == ([[0, 1], [1, 2]], [True, False])


def test_a_table_may_give_people_groups_and_folds_to_a_flat_folder(tmp_path):
    for name in "abc":
        write(tmp_path / f"flat/{name}.jpg", encoded(face(0, 0)))
    task = task_of(
        tmp_path / "flat", "p1,p2,id1,id2,group1,group2,fold\na.jpg,b.jpg,7,7.0,x,x,2\nc.jpg,b.jpg,8,7,nan,x,1\n"
    )
    assert (task.identity.tolist(), task.attributes["group"].tolist()) == (list("778"), ["x", "x", ""])
    assert (task.pairs.same.tolist(), task.pairs.folds.tolist()) == ([True, False], [1, 0])


def test_a_pair_s_own_group_never_spills_onto_other_pairs(faces):
    with pytest.raises(InputError, match=f"lines 2 and 3 disagree about the group of {ANN_2}"):
        task_of(faces, f"path1,path2,same,group\n{ANN_1},{ANN_2},1,x\n{ANN_2},{BOB},0,y\n")


def test_unknown_people_are_not_one_person(faces):
    task = task_of(faces, f"p1,p2,id1,id2,same\n{ANN_1},{ANN_2},unknown,unknown,1\n{ANN_2},{BOB},unknown,bob,0\n")
    assert (task.identity, task.pairs.same.tolist()) == (None, [True, False])
    assert "2 images show no known person" in doubts_of(task)


def test_one_folder_in_front_of_every_path_is_not_a_person(tmp_path):
    for name in "abc":
        write(tmp_path / f"flat/{name}.jpg", encoded(face(0, 0)))
    task = task_of(tmp_path / "flat", "file_x,file_y,decision\nset/a.jpg,set/b.jpg,Yes\nset/a.jpg,set/c.jpg,No\n")
    assert (task.identity, task.pairs.same.tolist()) == (None, [True, False])
    assert "contradict" not in doubts_of(task)


def test_a_person_s_subfolder_does_not_make_an_impostor(faces):
    write(faces / "Ann_Lé/2019/a.jpg", encoded(face(0, 0)))
    with pytest.raises(InputError, match=r"line 3: the pair's folders.*Add a column named same"):
        task_of(faces, f"{ANN_1} {ANN_2}\n{ANN_1} {BOB}\n{ANN_1} Ann_Lé/2019/a.jpg\n")


def test_labels_win_over_folders(faces):
    task = task_of(faces, f"{ANN_1} {ANN_2} 0\n{ANN_2} {BOB} 1\n")
    assert (task.identity, task.pairs.same.tolist()) == (None, [False, True])
    assert "2 pairs, the first on line 1, contradict" in doubts_of(task)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Ann_Lé 1 2\nAnn_Lé 1 Bob 11\n", "line 2: the data set has no image Bob/Bob_0011"),
        ("Ann_Lé 1 2\nAnn_Lé 1 Bob\n", "line 2: expected 'name n1 n2'"),
        ("Ann_Lé 1 2\n", "both pairs of one person and pairs of two"),
        (f"p1,p2,match,label\n{ANN_1},{ANN_2},1,1\n{ANN_1},{BOB},0,1\n", "'match' and 'label' disagree.* line 3"),
        (f"p1,p2,id1,id2,match\n{ANN_1},{ANN_2},1,1,0\n{ANN_1},{BOB},1,2,1\n", "'match' and the people.* line 2"),
        (f"p1,p2,id1,id2\n{ANN_1},{BOB},1,2\n{ANN_2},{BOB},-1,-1\n", "line 3:.* nothing says whether"),
        (f"{ANN_1} {BOB}\nunknown/a.jpg unknown/b.jpg\n", "line 2:.* nothing says whether"),
        ("500\n", "lists no pairs"),
        (f"p1,p2,fold\n{ANN_1},{ANN_2},1\n{ANN_1},{BOB},n/a\n", "line 3: the pair has no fold"),
        (f"p1,p2,att1\n{ANN_1},{ANN_2},x\n{ANN_1},{BOB},x\n", "none for the other image"),
        (f"{ANN_1} {ANN_2} 1\n{ANN_2} {BOB} maybe\n", "line 2.*'maybe' is neither"),
        (f"{ANN_1} {ANN_2} 1\n{ANN_2} {BOB}\n", "line 2: expected two images"),
        ("path1,path2\nAnn_Lé_0001.jpg,Bob_0010.png\n", "Add a column named same"),
        (f"path1,other\n{ANN_1},{BOB}\n", "Add path2"),
        (f"path1,path2,same\n{ANN_1},{ANN_2},1\n{ANN_1},,0\n", "line 3"),
    ],
)
def test_bad_lists(faces, content, message):
    with pytest.raises(InputError, match=message):
        task_of(faces, content)


def test_people(faces):
    def listed(content):
        return read_people(write(faces.parent / "people.txt", content), people_in_folders(faces)).paths()

    assert listed("3\nBob\t1\nAnn_Lé 2\nNobody\t0\n") == listed("Ann_Lé\nBob\n") == [ANN_1, ANN_2, BOB]
    for content, message in [("Ann_Lé\t3", "has 2 images of Ann_Lé"), ("Dee", "has 0 images"), ("Bob x", "expected")]:
        with pytest.raises(InputError, match=f"line 1: .*{message}"):
            listed(content)


def test_people_named_by_numbers_are_not_taken_for_counts(tmp_path):
    for name in ("2", "7", "0045"):
        write(tmp_path / f"faces/{name}/a.jpg", encoded(face(0, 0)))
    for content in ("2\n7\t1\n0045\t1\n", "7\n0045\n"):
        listed = read_people(write(tmp_path / "people.txt", content), people_in_folders(tmp_path / "faces"))
        assert listed.names.tolist() == ["7", "0045"]


def test_the_lfw_experiment(tmp_path):
    write_lfw(tmp_path)
    config = config_of(
        "labellessface_lfw:smoke",
        data__path=tmp_path,
        data__groups=tmp_path / "lfw_attributes.txt",
        data__min_attribute_images=4,
    )
    with pytest.raises(InputError, match=r"Found no pairsDevTest\.txt"):
        build_data(config)
    write(tmp_path / "pairsDevTest.txt", tabbed(pair_rows(LFW_NAMES[8:12])))
    write(tmp_path / "peopleDevTrain.txt", tabbed((name, 3) for name in LFW_NAMES[:8]))
    data = build_data(config)
    task = data.tests["lfw"]
    assert (data.num_classes, set(task.identity), len(task.pairs.same)) == (8, set(LFW_NAMES[8:12]), 12)
    assert list(task.attributes) == ["Male", "Smiling"]
    np.testing.assert_array_equal(task.attributes["Male"], np.isin(task.identity, LFW_NAMES[:10]))


def test_lfw_can_test_on_all_pairs_of_the_other_people(tmp_path, monkeypatch):
    monkeypatch.setattr("fairjax.data.experiments.lfw._MOST_IMAGES_EACH", 2)
    write_lfw(tmp_path)
    write(tmp_path / "peopleDevTrain.txt", tabbed((name, 3) for name in LFW_NAMES[:8]))
    config = config_of("labellessface_lfw:smoke", data__path=tmp_path, data__pairs="all")
    task = build_data(config).tests["lfw"]
    assert task.pairs is None
    assert sorted(task.identity) == sorted(2 * list(LFW_NAMES[8:]))
    write(tmp_path / "peopleDevTrain.txt", tabbed((name, 3) for name in LFW_NAMES))
    with pytest.raises(InputError, match="does not list"):
        build_data(config)
