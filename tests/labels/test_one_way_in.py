"""Every verb reads one file in one way, whatever its format, its order and its further columns."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from PIL import Image

import fairjax
from fairjax.data.experiment import build_data
from fairjax.main import main
from tests import tiny
from tests.labels.tables.test_typed import write_workbook
from tests.models.test_onnx import foreign

pytestmark = pytest.mark.slow

PEOPLE, EACH, SIZE = 64, 3, 12
FORMATS = ("csv", "tsv", "parquet", "xlsx", "npz")
RANDOM = np.random.default_rng(0)
# The people are numbered as a counter numbers the rows, so a join on the counter would find every one.
PERSON = np.arange(PEOPLE).repeat(EACH)
PIXELS = (RANDOM.integers(80, 176, (PEOPLE, SIZE))[PERSON] + RANDOM.integers(-30, 30, (len(PERSON), SIZE))).astype("u1")
EMBEDDINGS = (PIXELS - 128.0) / 64  # Exact in every format.
ABOUT = {
    "subject_id": np.arange(PEOPLE),
    "region": np.where(np.arange(PEOPLE) < 28, "north", "south"),
    "gender": RANDOM.choice(["female", "male"], PEOPLE),
}


def write(path, columns):
    rows = [list(columns), *zip(*(values.tolist() for values in columns.values()), strict=True)]
    if path.suffix == ".npz":
        vectors = np.stack([columns[f"e{index}"] for index in range(SIZE)], axis=1)
        np.savez(path, embeddings=vectors, **{name: columns[name] for name in columns if not name[1:].isdecimal()})
    elif path.suffix == ".parquet":
        pyarrow.parquet.write_table(pa.table(columns), path)
    elif path.suffix == ".xlsx":
        write_workbook(path, {"data": rows})
    else:
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


def disguised(columns, random):
    """Shuffles the rows, adds a row counter and an unrelated column, and shuffles the columns."""
    order = random.permutation(len(next(iter(columns.values()))))
    columns = {name: values[order] for name, values in columns.items()}
    columns[str(random.choice(["ID", "Unnamed: 0", "index", "n"]))] = np.arange(len(order)) + random.integers(2)
    columns["ticket"] = np.array([f"T{number:x}" for number in random.choice(2**30, len(order), replace=False)])
    return {name: columns[name] for name in random.permutation(list(columns)).tolist()}


def inputs(folder, kind=None):
    """Writes the rows, with and without their labels, and the table of people. With no `kind`, they are plain."""
    rows = {"subject_id": PERSON} | {f"e{index}": column for index, column in enumerate(EMBEDDINGS.T)}
    tables = {"rows": rows, "labelled": rows | {"region": ABOUT["region"][PERSON]}, "people": ABOUT}
    if kind:
        random = np.random.default_rng(FORMATS.index(kind))
        tables = {name: disguised(columns, random) for name, columns in tables.items()}
    suffixes = dict.fromkeys(tables, kind or "csv") | ({"people": "csv"} if kind == "npz" else {})
    return {name: write(folder / f"{name}.{suffixes[name]}", columns) for name, columns in tables.items()}


def answers(folder, faces, files):
    groups = f"--groups={files['people']}"
    commands = {
        "audit": ["audit", files["rows"], groups, "--fmr=0.05"],
        "eval": ["eval", faces / "model.onnx", f"--data={faces / 'images'}", groups, "--fmr=0.05", "--no-flip"],
        "probe": ["probe", files["rows"], groups, "--bias=region", "--map-points=0"],
        "debias": ["debias", "fit", files["rows"], groups, "--fmr=0.05"],
    }
    commands["eval"] += ["--mean=128", "--std=64"]
    found = {}
    for verb, words in commands.items():
        assert main([*map(str, words), f"--out={folder / verb}"]) == 0
        found[verb] = json.loads((folder / verb / "results.json").read_text())
    return found


def training(files):
    """Returns all that a run depends on: its batches, its scaling, and the labels and rows that it is tested on."""
    data = build_data(tiny.config_of("uowreg_features:smoke", data__path=files["labelled"], data__bias="region"))
    test = data.tests["probe"].test
    arrays = {**data.feed(3).arrays, **{f"test {name}": values for name, values in test.fields.items()}}
    return data.reading, arrays | {"mean": data.preprocessing.mean, "test": test.source.values[test.rows]}


@pytest.fixture(scope="module", autouse=True)
def no_pages():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")
        yield


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """Images, and a model whose embeddings of them are `EMBEDDINGS` in another order of the values."""
    folder = tmp_path_factory.mktemp("faces")
    for row, person in enumerate(PERSON):
        (folder / f"images/{person}").mkdir(parents=True, exist_ok=True)
        pixels = np.tile(PIXELS[row].reshape(2, 2, 3), (2, 2, 1))
        Image.fromarray(pixels).save(folder / f"images/{person}/{row}.png")
    foreign(folder, "(float[N,3,4,4] data) => (float[N,48] out)").rename(folder / "model.onnx")
    return folder


@pytest.fixture(scope="module")
def plain(tmp_path_factory, faces):
    folder = tmp_path_factory.mktemp("plain")
    files = inputs(folder)
    return answers(folder, faces, files), training(files)


def test_the_verbs_agree_on_the_people_and_the_groups(plain):
    found, (trained, _) = plain
    readings = {verb: results["reading"] for verb, results in found.items()}
    join = {"table": "people.csv", "key": "subject_id", "on": "people", "matched": PEOPLE, "total": PEOPLE}
    assert [reading["joins"] for reading in readings.values()] == [[join]] * 4
    assert {readings[verb]["people"] for verb in ("audit", "probe", "debias")} == {"column 'subject_id' of rows.csv"}
    assert trained.people == "column 'subject_id' of labelled.csv"
    assert [readings[verb]["attributes"] for verb in ("audit", "eval", "debias")] == [["gender", "region"]] * 3
    audited = found["audit"]["metrics"]
    assert {name: found["eval"]["metrics"][name] for name in audited} == pytest.approx(audited, abs=1e-5)


@pytest.mark.parametrize("kind", FORMATS)
def test_format_order_and_further_columns_change_no_answer(tmp_path, faces, plain, kind):
    files = inputs(tmp_path, kind)
    for verb, results in answers(tmp_path, faces, files).items():
        before = plain[0][verb]
        assert results["metrics"] == pytest.approx(before["metrics"], abs=1e-5), verb
        assert results["reading"]["attributes"] == before["reading"]["attributes"], verb
        assert results["reading"]["joins"][0]["key"] == "subject_id", verb
    np.testing.assert_equal(training(files)[1], plain[1][1])


def test_a_table_with_text_trains_one_model_in_any_order_and_is_embedded_by_name(tmp_path):
    columns = {"width": EMBEDDINGS[:, 0], "town": RANDOM.choice(["Rome", "Oslo"], len(PERSON)), "age": 20 + PERSON % 9}
    labels = {"name": np.strings.add("Ann ", PERSON.astype(str)), "region": ABOUT["region"][PERSON]}
    tables = {"plain": columns | labels, "disguised": disguised(columns | labels, np.random.default_rng(1))}
    models = []
    for name, table in tables.items():
        path = write(tmp_path / f"{name}.csv", table)
        tiny.train("uowreg_features:smoke", tmp_path / name, data__path=path, data__bias="region")
        reading = json.loads((tmp_path / name / "results.json").read_text())["reading"]
        assert reading["people"] == f"column 'name' of {name}.csv"
        assert reading["features"] == ["age", "town", "width"]
        models.append(fairjax.open_run(tmp_path / name).model)
    embedded = models[0].embed(columns)
    np.testing.assert_array_equal(models[1].embed(pa.table(dict(reversed(columns.items())))), embedded)
    in_order = np.c_[columns["width"], columns["town"] == "Oslo", columns["town"] == "Rome", columns["age"]]
    np.testing.assert_array_equal(models[0].embed(in_order), embedded)


def test_embed_stores_a_lone_attribute_by_its_name_and_nothing_personal(tmp_path, faces):
    emails = np.array([f"{person}@example.org" for person in range(PEOPLE)])
    table = write(
        tmp_path / "people.csv", {"identity": ABOUT["subject_id"], "email": emails, "gender": ABOUT["gender"]}
    )
    file, words = tmp_path / "e.npz", [faces / "model.onnx", f"--data={faces / 'images'}", f"--groups={table}"]
    assert main(["embed", *map(str, words), f"--out={file}"]) == 0
    with np.load(file) as arrays:
        assert set(arrays) == {"format", "embeddings", "path", "identity", "gender"}
    assert main(["audit", str(file), f"--out={tmp_path / 'audit'}"]) == 0
    assert "eer/female" in json.loads((tmp_path / "audit/results.json").read_text())["metrics"]


def test_eval_chooses_rows_by_years_and_reports_ages_in_bands(tmp_path, faces):
    ages = 20 + np.arange(PEOPLE) // 4
    table = write(tmp_path / "people.csv", {"identity": ABOUT["subject_id"], "age": ages})
    words = [
        "eval",
        faces / "model.onnx",
        f"--data={faces / 'images'}",
        f"--groups={table}",
        f"--out={tmp_path / 'out'}",
    ]
    assert main([*map(str, words), "--where=age=20", "--where=age=35"]) == 0
    metrics = json.loads((tmp_path / "out/results.json").read_text())["metrics"]
    assert [name for name in metrics if name.startswith("eer/")] == ["eer/20 to 22", "eer/33 to 35"]
