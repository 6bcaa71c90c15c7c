import numpy as np
import pytest

from fairjax.errors import InputError
from fairjax.labels.attributes import AttributeRules, read_attributes
from fairjax.labels.columns import Columns
from fairjax.labels.rows import PeopleRule, label_rows
from fairjax.labels.tables.cells import holds_flags
from tests.face_files import tabbed, write

PATHS = ["Ann_Lee/Ann_Lee_0001.jpg", "Ann_Lee/Ann_Lee_0012.jpg", "007/a.jpg", "Zoé/a.jpg"]
IDENTITY = np.array([path.partition("/")[0] for path in PATHS])


def read_groups(table, paths, identity, rules):
    own = Columns.of_arrays({"path": paths} | ({} if identity is None else {"identity": identity}), "images")
    rows = label_rows(own, table, PeopleRule(guess=False))
    found = read_attributes(rows, rules)
    return found.values, rows.reading | found.reading, found.doubts()


def read(tmp_path, content, identity=IDENTITY, paths=PATHS, **rules):
    """Returns the attributes, the reading, and the text of all doubts."""
    table = write(tmp_path / "groups.csv", content)
    values, reading, doubts = read_groups(table, paths, identity, AttributeRules(**rules))
    text = " ".join(doubt.text for doubt in reading.doubts + doubts)
    return {name: column.tolist() for name, column in values.items()}, reading, text


def groups_of(*arguments, **rules):
    return read(*arguments, **rules)[0]


@pytest.mark.parametrize(
    "content",
    [
        "identity,group\nAnn_Lee,x\n007,y\nZoé,z\nOther,x\n",
        "Person;Skin\nann lee;x\n7;y\nZoe\u0301;z\n",
        "id,name,group\n1,Ann_Lee,x\n2,007,y\n7,Zoé,z\n",
        "identity,path,group\nAnn_Lee,elsewhere.jpg,x\n007,b.jpg,y\nZoé,c.jpg,z\n",
        "path,group\nAnn_Lee_0001.jpg,x\n/data/Ann_Lee/Ann_Lee_0012.jpg,x\n007\\a.jpg,y\n./Zoé/a.jpg,z\n./Zoé/a.jpg,z\n",
    ],
)
def test_by_identity_or_by_path(tmp_path, content):
    found, _, doubts = read(tmp_path, content)
    assert found == {"Skin" if "Skin" in content else "group": list("xxyz")}
    assert not doubts


def test_an_image_without_a_row_is_in_no_group(tmp_path):
    found, reading, doubts = read(tmp_path, "identity,age,glasses\nAnn_Lee,old,yes\n007,,\nBob,old,no\n")
    assert found == {"age": ["old", "old", "", ""], "glasses": ["yes", "yes", "", ""]}
    assert "no row for 1 of the 3 people" in doubts
    assert "Zoé" not in doubts + str(reading.notes())


SCORES = [
    ("Ann Lee", 1, 0.5, -3),
    ("Ann Lee", 12, 2.1, -1.2),
    ("Not Evaluated", 1, 3, -1),
    ("Not Evaluated", 2, -1, -2),
]


@pytest.mark.parametrize("header", ["# LFW scores, version 1.2\n#\tperson", "person"])
def test_lfw_s_scores_under_both_rules(tmp_path, header):
    content = f"{header}\timagenum\tMale\t5 o' Clock Shadow\n{tabbed(SCORES)}"
    assert groups_of(tmp_path, content) == {"Male": [True, True, False, False], "5 o' Clock Shadow": [False] * 4}
    # Scaled to [-1, 1] over the whole table, Ann's scores are -0.25 and 0.55 for Male, and -1 and 0.8 for the shadow.
    second = [False, True, False, False]
    assert groups_of(tmp_path, content, scores="paper") == {"Male": second, "5 o' Clock Shadow": second}
    found, reading, doubts = read(tmp_path, content, min_images=2)
    assert list(found) == ["Male"]
    assert reading.columns_left_out["5 o' Clock Shadow"] == "fewer than 2 images have it"
    assert "end early" not in doubts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("identity,group\nAnn_Lee,x\nAnn_Lee,y\n", "line 2 and line 3 disagree about Ann_Lee"),
        ("path,group\na.jpg,x\n", "line 2: several images are named a.jpg"),
        ("identity,group\nBob,x\n", "lists none of .* has 'Bob', and the input 'Ann_Lee'"),
        ("identity\nAnn_Lee\n", "no column of groups"),
        ("Ann_Lee,x\n007,y\n", "has no header"),
        ("person,imagenum,Male\nAnn Lee,1.5,0.2\n", "line 2: imagenum must be a whole number"),
        ("person,imagenum,Male\nAnn Lee,1,0.2\nAnn Lee,12,\n", "line 3: 'Male' has no score"),
    ],
)
def test_bad_tables(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        groups_of(tmp_path, content)


def test_placeholders_are_no_groups(tmp_path):
    content = "identity,group,glasses\nAnn_Lee,nan,1.0\n007,unknown,NaN\nZoé,2.0,0.0\n"
    found, _, doubts = read(tmp_path, content, flags=["glasses"])
    assert found == {"group": ["", "", "", "2"], "glasses": [True, True, False, False]}
    assert "is read as no group" in doubts
    assert "1 of 4 rows do not say yes or no for 'glasses'" in doubts


def test_two_spellings_of_a_number_are_one_person(tmp_path):
    identity = np.array(["7", "7", "", "8"])
    assert groups_of(tmp_path, "id,group\n7.0e+00,x\n,y\n8,z\n", identity)["group"] == ["x", "x", "", "z"]
    with pytest.raises(InputError, match="line 2 and line 3 disagree about 7"):
        groups_of(tmp_path, "id,group\n7,x\n7.0,y\n", identity)


def test_a_number_sign_may_head_a_column_or_none(tmp_path):
    assert groups_of(tmp_path, "#,identity,group,\n1,Ann_Lee,x,\n")["group"][0] == "x"
    assert groups_of(tmp_path, "#,identity,group,note\n1,Ann_Lee,x,\n")["group"][0] == "x"
    found = groups_of(tmp_path, "#;person;imagenum;Male;Status\nAnn Lee;1;0,5;checked;\nBob;1;1;;\n")
    assert (found["Male"][0], found["Status"][0]) == (True, "checked")


def test_identities_are_needed_to_join_by_them(tmp_path):
    with pytest.raises(InputError, match="has no identities"):
        groups_of(tmp_path, "identity,group\nAnn_Lee,x\n", identity=None, paths=["a.jpg"])


def test_lfw_s_attributes_as_yes_and_no(shared_data):
    paths = ["Aaron_Eckhart/Aaron_Eckhart_0001.jpg", "Aaron_Guiel/Aaron_Guiel_0001.jpg"]
    attributes = read_groups(shared_data / "lfw_attributes.csv.gz", paths, None, AttributeRules("paper"))[0]
    assert (len(attributes), attributes["5 o' Clock Shadow"].tolist()) == (74, [True, False])


def test_sites_named_x_and_y_are_two_groups_and_not_two_ways_to_say_yes(tmp_path):
    found = groups_of(tmp_path, "identity,group,site\nAnn_Lee,a,X\n007,a,Y\nZoé,b,Y\n")
    assert found["site"] == ["X", "X", "Y", "Y"]
    assert not holds_flags(np.array(found["site"])) and holds_flags(np.array(["x", ""]))


PEOPLE = np.random.default_rng(0).permutation(40).astype(str)
REGION = ["north" if int(person) < 15 else "south" for person in PEOPLE]


def about_people(tmp_path, columns, **rules):
    rows = [columns, *zip(*columns.values(), strict=True)]
    content = "".join(",".join(map(str, row)) + "\n" for row in rows)
    return read(tmp_path, content, PEOPLE, [f"{row}.jpg" for row in range(40)], **rules)


@pytest.mark.parametrize(
    ("counter", "key"), [("ID", "subject_id"), ("Unnamed: 0", "subject_id"), ("index", "id"), ("X", "volunteer")]
)
def test_a_row_counter_is_neither_the_key_nor_an_attribute(tmp_path, counter, key):
    found, reading, _ = about_people(tmp_path, {counter: range(40), key: PEOPLE, "region": REGION})
    assert found == {"region": REGION}
    assert [join.key for join in reading.joins] == [key]
    assert reading.columns_left_out == {counter: "a row counter"}


def test_two_keys_that_could_both_be_meant_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"by 'id' or by 'volunteer'.*--columns=key="):
        about_people(tmp_path, {"id": range(40), "volunteer": PEOPLE, "region": REGION})
    with pytest.raises(InputError, match="lists none"):
        about_people(tmp_path, {"id": range(40), "subject": [f"S{name}" for name in PEOPLE], "region": REGION})


def test_what_differs_for_every_person_or_for_none_is_no_attribute(tmp_path):
    others = {"email": [f"{name}@example.org" for name in PEOPLE], "phone": [f"555{7 * row}" for row in range(40)]}
    columns = {"identity": PEOPLE, **others, "year": [2026] * 40, "region": REGION}
    found, reading, doubts = about_people(tmp_path, columns)
    assert found == {"region": REGION}
    assert reading.columns_left_out.keys() == {"email", "phone", "year"}
    assert "@" not in doubts


def test_ages_go_into_bands_and_codes_only_with_a_doubt(tmp_path):
    columns = {"identity": PEOPLE, "age": ["declined", *range(20, 59)], "site": np.arange(40) % 25}
    found, reading, _ = about_people(tmp_path, columns)
    assert sorted(set(found["age"])) == ["20 to 27", "28 to 35", "36 to 42", "43 to 50", "51 to 58", "declined"]
    assert [doubt.families for doubt in reading.doubts if doubt.stops_pass] == [("site",)]
    assert len(set(about_people(tmp_path, columns, group_by=["site"])[0]["site"])) == 25


def test_a_curly_apostrophe_joins_a_straight_one(tmp_path):
    identity = np.array(["O'Neil", "O'Neil", "Bo", "Bo"])
    assert groups_of(tmp_path, "identity,group\nO’Neil,x\nBo,y\n", identity)["group"] == ["x", "x", "y", "y"]


@pytest.mark.parametrize("first", [0, 2])
def test_people_who_are_numbered_one_off_are_refused(tmp_path, first):
    identity, rows = np.array(["1", "2", "3", "4"]), [f"{number},{'xy'[number % 2]}\n" for number in range(6)]
    with pytest.raises(InputError, match=f"numbers its people from {first}, and the input from 1"):
        groups_of(tmp_path, "identity,group\n" + "".join(rows[first : first + 4]), identity)
    assert groups_of(tmp_path, "identity,group\n" + "".join(rows), identity)["group"] == ["y", "x", "y", "x"]
