import numpy as np
import pytest
from PIL import Image

import fairjax
from fairjax.data.experiment import build_data
from fairjax.errors import InputError
from fairjax.main import main
from tests import tiny

pytestmark = pytest.mark.slow

HEADER = "path,person,site,glasses,smiling"
ROWS = [f"person_{p}/{i}.png,P{p},{['Oslo', 'Lima'][p % 2]},{i % 2},{int(i < 2)}" for p in range(8) for i in range(5)]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return tiny.write_faces(tmp_path_factory.mktemp("faces"))


@pytest.fixture
def build(images, tmp_path):
    def build(rows=ROWS, header=HEADER, **fields):
        (table := tmp_path / "table.csv").write_text("\n".join([header, *rows]))
        usual = {"data__path": images, "data__groups": table, "data__bias": "site", "data__target": "smiling"}
        return build_data(tiny.config_of("uowreg_folder:smoke", **usual | fields))

    return build


def paths(dataset):
    return [dataset.name(index) for index in range(len(dataset))]


def test_several_attributes_follow_their_images_in_any_order_and_spelling(build):
    rows = [row.replace("/", "\\").replace("Oslo,1", "oslo,TRUE").replace("Lima,0", "Lima,0.0") for row in ROWS[::-1]]
    dataset = build(rows, data__bias="Site,glasses").feed.dataset
    expected = [[1 - int(path[7]) % 2, int(path[9]) % 2, int(path[9]) < 2] for path in paths(dataset)]
    np.testing.assert_array_equal(np.c_[dataset.fields["group"], dataset.fields["label"]], expected)


def test_the_table_s_people_are_kept_apart_unless_the_images_are_said_to_be_independent(build):
    data = build()
    assert data.reading.people == "column 'person' of table.csv"
    assert len(np.unique(data.tests["probe"].test.fields["cluster"])) == 2
    assert len(np.unique(build(data__split_by="none").tests["probe"].test.fields["cluster"])) == 8


def test_a_person_is_in_one_split_only_whatever_the_seed(build):
    options = {"data__split_by": "person", "data__validation_share": 0.2}
    test, validation = (
        build(evaluation__split=split, seed=seed, **options).tests["probe"]
        for seed, split in enumerate(("test", "validation"))
    )
    people = [{path[:8] for path in paths(part)} for part in (test.reference, validation.test, test.test)]
    assert list(map(len, people)) == [4, 2, 2] and len(set.union(*people)) == 8
    assert paths(validation.reference) == paths(test.reference)
    assert len(np.unique(test.test.fields["cluster"])) == 2


def test_a_split_column_is_obeyed(build):
    rows = [row + (",Test" if "/0" in row else ",train") for row in ROWS]
    assert paths(build(rows, HEADER + ",split").tests["probe"].test) == [f"person_{p}/0.png" for p in range(8)]


def test_images_without_a_target_train_only_self_supervised_methods(build):
    data = build([row[:-1] if "/4" in row else row for row in ROWS])
    assert data.num_classes == 0 and "label" not in data.feed(0).arrays
    assert set(data.tests["probe"].reference.fields["label"]) == {-1, 0, 1}


def doubts_of(data):
    return " ".join(doubt.text for doubt in data.doubts)


def test_what_is_left_out_is_counted(build):
    data = build([*ROWS[3:], "gone.png,P0,Oslo,0,0"], data__incomplete="skip")
    assert len(data.tests["probe"].reference) + len(data.tests["probe"].test) == 37
    assert data.reading.rows_left_out == {"in table.csv, but not in the input": 1, "no row": 3}


@pytest.mark.parametrize("word", ["nan", "NaN", "NA", "unknown", "None", "-"])
def test_a_word_for_missing_is_no_group_and_is_counted(build, word):
    rows = [row.replace("Oslo", word) if row.startswith("person_0") else row for row in ROWS]
    data = build(rows, data__incomplete="skip")
    assert data.tests["probe"].names.groups == {"site": ["Lima", "Oslo"]}
    assert f"{word!r} (5 times)" in doubts_of(data)
    assert "no value of 'site' for 5 of the 40" in doubts_of(data)


def test_a_number_is_one_value_however_it_is_written(build):
    spellings = ["12", "12.0", "1.200000000000000000e+01", "12,0"]
    rows = [row.replace("Oslo", f'"{spellings[n % 4]}"').replace("Lima", "7") for n, row in enumerate(ROWS)]
    assert build(rows).tests["probe"].names.groups == {"site": ["12", "7"]}


def test_stray_text_among_numbers_is_warned_of(build):
    data = build([ROWS[0].replace("Oslo,0", "Oslo,about 1"), *ROWS[1:]], data__bias="glasses")
    assert "numbers are mixed with text" in doubts_of(data)


@pytest.mark.parametrize(
    ("rows", "fields", "message"),
    [
        (ROWS, {"data__bias": "sight"}, "has no column 'sight'"),
        (ROWS, {"data__bias": ""}, "data.bias is not set"),
        (ROWS, {"data__bias": "Smiling"}, "both data.target and in data.bias"),
        (ROWS[1:], {}, "no row for 1 of the 40 images, such as person_0/0.png"),
        ([ROWS[0].replace("Oslo", "n/a"), *ROWS[1:]], {}, "no value of 'site' for 1 of"),
        ([row.replace("Lima", "Oslo") for row in ROWS], {}, "a single group, 'Oslo'"),
        ([*ROWS, ROWS[0].replace("Oslo", "Lima")], {}, "line 2 and line 42 disagree about person_0/0.png, in 'site'"),
        ([row.replace(".png", ".jpg") for row in ROWS], {}, "lists none of the images"),
        ([f"{row}.{n}5" for n, row in enumerate(ROWS)], {}, "is a measurement"),
    ],
)
def test_bad_tables_are_refused(build, rows, fields, message):
    with pytest.raises(InputError, match=message):
        build(rows, **fields)


def test_a_run_without_a_target_reports_the_bias_and_warns_of_singletons(images, tmp_path):
    (table := tmp_path / "table.csv").write_text("\n".join([HEADER, *ROWS]))
    fields = {"data__path": images, "data__groups": table, "data__bias": "person,glasses,smiling"}
    results = tiny.train("uowreg_folder:smoke", tmp_path / "run", evaluation__classifiers="knn", **fields)
    assert "knn/bias_accuracy/glasses" in results["metrics"] and "knn/target_accuracy" not in results["metrics"]
    assert any("alone in their bias group" in warning for warning in results["warnings"])


def test_kept_images_train_without_groups_and_never_show_a_held_out_person(build):
    rows = [row if "/0" in row or "/2" in row else row.replace("Oslo", "").replace("Lima", "") for row in ROWS]
    data = build(rows, data__incomplete="keep", data__split_by="person")
    task, fed = data.tests["probe"], paths(data.feed.dataset)
    assert (len(task.reference), len(task.test), len(fed), len(set(fed))) == (12, 4, 30, 30)
    assert not {path[:8] for path in fed} & {path[:8] for path in paths(task.test)}
    assert data.num_classes == 0 and set(data.feed(0).arrays) == {"image", "index"}


@pytest.mark.parametrize("probed", [{}, {"data__bias": "", "data__target": ""}])
def test_kept_images_obey_a_split_column(build, probed):
    rows = [row + (",test" if "/0" in row else ",train") for row in ROWS[:-1]]
    data = build([rows[0].replace("Oslo", ""), *rows[1:]], HEADER + ",split", data__incomplete="keep", **probed)
    assert sorted(paths(data.feed.dataset)) == [f"person_{p}/{i}.png" for p in range(8) for i in range(1, 5)]


def test_label_free_trains_on_a_bare_folder_and_uowreg_does_not(images, tmp_path, capsys):
    fields = {"data__path": images, "data__incomplete": "keep"}
    tiny.train("uowreg_folder:smoke,label_free", tmp_path / "run", **fields)
    assert len(fairjax.load_model(tmp_path / "run").embed([images / "person_0/0.png"])) == 1
    assert main(tiny.flags("uowreg_folder:smoke", tmp_path / "refused", **fields)) == 2
    assert "reads the field 'group'" in capsys.readouterr().err


def test_tiff_is_read(tmp_path):
    folder = tiny.write_faces(tmp_path, people=2, images=2)
    Image.new("RGB", (16, 16)).save(folder / "scan.tif")
    fields = {"data__path": folder, "data__incomplete": "keep"}
    assert len(build_data(tiny.config_of("uowreg_folder:smoke,label_free", **fields)).feed.dataset) == 5


def test_waterbirds_reads_as_it_is(tmp_path):
    folder = tiny.write_faces(tmp_path / "birds", people=4, images=6)
    rows = [
        f"{6 * bird + image + 1},person_{bird}/{image}.png,{bird % 2},{image % 3},{image // 3},/o/ocean/{image}.jpg"
        for bird in range(4)
        for image in range(6)
    ]
    (folder / "metadata.csv").write_text("\n".join(["img_id,img_filename,y,split,place,place_filename", *rows]))
    data = build_data(tiny.config_of("uowreg_folder:smoke", data__path=folder, data__bias="place", data__target="y"))
    assert paths(data.splits["train"]) == paths(data.feed.dataset)
    for split, dataset in enumerate([data.splits["train"], data.splits["validation"], data.tests["probe"].test]):
        expected = [[int(path[7]) % 2, int(path[9]) // 3] for path in paths(dataset)]
        assert [int(path[9]) for path in paths(dataset)] == [split, split + 3] * 4
        np.testing.assert_array_equal(np.c_[dataset.fields["label"], dataset.fields["group"]], expected)
