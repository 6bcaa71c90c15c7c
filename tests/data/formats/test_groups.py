import numpy as np
import pytest

from fairjax.data.formats.groups import AttributeRules, read_groups
from fairjax.errors import InputError
from fairjax.labels.tables.cells import holds_flags
from tests.face_files import tabbed, write

PATHS = ["Ann_Lee/Ann_Lee_0001.jpg", "Ann_Lee/Ann_Lee_0012.jpg", "007/a.jpg", "Zoé/a.jpg"]
IDENTITY = np.array([path.partition("/")[0] for path in PATHS])


def groups_of(tmp_path, content, identity=IDENTITY, **rules):
    attributes = read_groups(write(tmp_path / "groups.csv", content), PATHS, identity, AttributeRules(**rules))
    return {name: values.tolist() for name, values in attributes.items()}


@pytest.mark.parametrize(
    "content",
    [
        "identity,group\nAnn_Lee,x\n007,y\nZoé,z\nOther,w\n",
        "Person;Skin\nann lee;x\n7;y\nZoe\u0301;z\n",
        "id,name,group\n1,Ann_Lee,x\n2,007,y\n7,Zoé,z\n",
        "identity,path,group\nAnn_Lee,elsewhere.jpg,x\n007,b.jpg,y\nZoé,c.jpg,z\n",
        "path,group\nAnn_Lee_0001.jpg,x\n/data/Ann_Lee/Ann_Lee_0012.jpg,x\n007\\a.jpg,y\n./Zoé/a.jpg,z\n./Zoé/a.jpg,z\n",
    ],
)
def test_by_identity_or_by_path(tmp_path, caplog, content):
    assert groups_of(tmp_path, content) == {"group": list("xxyz")}
    assert not caplog.text


def test_an_image_without_a_row_is_in_no_group(tmp_path, caplog):
    found = groups_of(tmp_path, "identity,age,glasses\nAnn_Lee,old,yes\n007,,\nBob,old,no\n")
    assert found == {"age": ["old", "old", "", ""], "glasses": [True, True, False, False]}
    assert "no row for 1 of the 4 evaluated images, such as Zoé" in caplog.text


SCORES = [
    ("Ann Lee", 1, 0.5, -3),
    ("Ann Lee", 12, 2.1, -1.2),
    ("Not Evaluated", 1, 3, -1),
    ("Not Evaluated", 2, -1, -2),
]


@pytest.mark.parametrize("header", ["# LFW scores, version 1.2\n#\tperson", "person"])
def test_lfw_s_scores_under_both_rules(tmp_path, caplog, header):
    content = f"{header}\timagenum\tMale\t5 o' Clock Shadow\n{tabbed(SCORES)}"
    assert groups_of(tmp_path, content) == {"Male": [True, True, False, False], "5 o' Clock Shadow": [False] * 4}
    # Scaled to [-1, 1] over the whole table, Ann's scores are -0.25 and 0.55 for Male, and -1 and 0.8 for the shadow.
    second = [False, True, False, False]
    assert groups_of(tmp_path, content, scores="paper") == {"Male": second, "5 o' Clock Shadow": second}
    assert list(groups_of(tmp_path, content, min_images=2)) == ["Male"]
    assert "Left out 1 of the 2 attributes" in caplog.text
    assert "end early" not in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("identity,group\nAnn_Lee,x\nAnn_Lee,y\n", "lines 2 and 3 disagree about Ann_Lee"),
        ("path,group\na.jpg,x\n", "line 2: several images are named a.jpg"),
        ("identity,group\nBob,x\n", "lists none of the evaluated images: it has 'Bob', and they 'Ann_Lee'"),
        ("identity\nAnn_Lee\n", "no column of groups"),
        ("Ann_Lee,x\n", "has no header"),
        ("person,imagenum,Male\nAnn Lee,1.5,0.2\n", "line 2: imagenum must be a whole number"),
        ("person,imagenum,Male\nAnn Lee,1,0.2\nAnn Lee,12,\n", "line 3: 'Male' has no score"),
    ],
)
def test_bad_tables(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        groups_of(tmp_path, content)


def test_placeholders_are_no_groups(tmp_path, caplog):
    content = "identity,group,glasses\nAnn_Lee,nan,1.0\n007,unknown,NaN\nZoé,2.0,0.0\n"
    assert groups_of(tmp_path, content) == {"group": ["", "", "", "2"], "glasses": [True, True, False, False]}
    assert "is read as no group" in caplog.text
    assert "1 rows have no 'glasses'" in caplog.text


def test_two_spellings_of_a_number_are_one_person(tmp_path):
    identity = np.array(["7", "7", "", "8"])
    assert groups_of(tmp_path, "id,group\n7.0e+00,x\n,y\n8,z\n", identity)["group"] == ["x", "x", "", "z"]
    with pytest.raises(InputError, match="lines 2 and 3 disagree about 7"):
        groups_of(tmp_path, "id,group\n7,x\n7.0,y\n", identity)


def test_a_number_sign_may_head_a_column_or_none(tmp_path):
    assert groups_of(tmp_path, "#,identity,group,\n1,Ann_Lee,x,\n")["group"][0] == "x"
    assert groups_of(tmp_path, "#,identity,group,note\n1,Ann_Lee,x,\n")["group"][0] == "x"
    found = groups_of(tmp_path, "#;person;imagenum;Male;Remarks\nAnn Lee;1;0,5;checked;\n")
    assert (found["Male"][0], found["Remarks"][0]) == (True, "checked")


def test_identities_are_needed_to_join_by_them(tmp_path):
    with pytest.raises(InputError, match="have no identities"):
        groups_of(tmp_path, "identity,group\nAnn_Lee,x\n", identity=None)


def test_lfw_s_attributes_as_yes_and_no(shared_data):
    paths = ["Aaron_Eckhart/Aaron_Eckhart_0001.jpg", "Aaron_Guiel/Aaron_Guiel_0001.jpg"]
    attributes = read_groups(shared_data / "lfw_attributes.csv.gz", paths, None, AttributeRules("paper"))
    assert (len(attributes), attributes["5 o' Clock Shadow"].tolist()) == (74, [True, False])


def test_sites_named_x_and_y_are_two_groups_and_not_two_ways_to_say_yes(tmp_path):
    found = groups_of(tmp_path, "identity,group,site\nAnn_Lee,a,X\n007,a,Y\nZoé,b,Y\n")
    assert found["site"] == ["X", "X", "Y", "Y"]
    assert not holds_flags(np.array(found["site"])) and holds_flags(np.array(["x", ""]))
