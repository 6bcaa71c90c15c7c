import pytest

from fairjax.data.experiments.evaluation_sets import open_images, open_test_set
from fairjax.data.experiments.face_sources import open_people
from fairjax.data.images import Frame
from fairjax.errors import InputError
from tests.face_files import encoded, face, said, write

FRAME = Frame(16)


def tree(root, *names):
    for name in names:
        write(root / name, encoded(face(0, 0)))
    return root


def test_other_files_are_counted_and_the_people_they_cost_are_named(tmp_path):
    tree(tmp_path, "ann/1.jpg", "ann/2.HEIC", "bob/1.heic", "cy/1.tif", "cy/raw", "cy/notes.txt", "README")
    people = open_people("data.path", tmp_path)
    assert people.paths() == ["ann/1.jpg", "cy/1.tif"]
    assert "Left out 3 files" in said(people, stops_pass=True)
    assert "(2 .heic, 1 without a suffix)" in said(people)
    assert "No image is read from 1 of the people's folders. They are bob." in said(people, stops_pass=True)
    assert not [doubt for doubt in people.doubts if "ann/" in doubt.text or str(tmp_path) in doubt.text]


def test_a_flat_folder_counts_them_too(tmp_path):
    with pytest.raises(InputError, match=r"Its files are 1 \.heic\. Convert"):
        open_images(tree(tmp_path, "a.heic"), FRAME)
    images = open_images(tree(tmp_path, "b.jpg", "c.gif"), FRAME)
    assert len(images) == 2
    assert "(1 .heic)" in said(images)


@pytest.mark.parametrize("race", ["", "Asian/"])
def test_subfolders_are_read_unless_they_may_hold_several_people(tmp_path, race):
    names = ["ann/1.jpg", "ann/more/2.jpg", "bob/2019/1.jpg", "cy/1.jpg", "new/dee/1.jpg", "new/ed/1.jpg"]
    tree(tmp_path, *(race + name for name in names))
    people = open_people("data.path", tmp_path)
    assert people.identity.tolist() == ["ann", "ann", "bob", "cy"]
    assert f"{race}ann/more/2.jpg is taken to show {race}ann" in said(people)
    assert "Left out 2 images of no clear person" in said(people)
    assert f"They are {race}new." in said(people)


def test_placeholders_are_not_people_and_numbers_have_one_spelling(tmp_path):
    tree(tmp_path, "-1/a.jpg", "-1/b.jpg", "7/a.jpg", "7.0/a.jpg", "007/a.jpg", "unknown/a.jpg")
    people = open_people("data.path", tmp_path)
    assert (sorted(people.identity), len(people.names)) == (["007", "7", "7"], 2)
    assert "Left out 3 images" in said(people)
    assert sorted(open_test_set(tmp_path, FRAME)[1].identity) == ["007", "7", "7"]
    assert sorted(open_images(tmp_path, FRAME).identity) == ["", "", "", "007", "7", "7"]


def test_placeholders_among_the_races(tmp_path):
    tree(tmp_path, "Asian/1/a.jpg", "Asian/unknown/a.jpg", "nan/1/a.jpg")
    images = open_images(tmp_path, FRAME)
    assert images.identity.tolist() == ["Asian/1", "", "nan/1"]
    assert images.attributes["group"].tolist() == ["Asian", "Asian", ""]
