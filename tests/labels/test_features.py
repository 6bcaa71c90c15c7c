import numpy as np
import pytest

from fairjax.errors import InputError
from fairjax.labels import features as reader
from fairjax.labels.columns import Columns
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.rows import PeopleRule
from fairjax.labels.sources import Source

ROWS = 24
VALUES = np.random.default_rng(0).normal(size=(ROWS, 12)).round(4).astype(np.float32)
EMBEDDING = {f"e{index}": column for index, column in enumerate(VALUES.T)}
SEX = np.arange(ROWS) % 2
AGE = 20 + np.arange(ROWS) % 7


def read_features(path, labels=(), columns=()):
    return reader.read_features(path, PeopleRule(labels=labels), chosen=columns)


def table(folder, columns, header=True):
    rows = [list(columns)] if header else []
    rows += zip(*columns.values(), strict=True)
    path = folder / "rows.csv"
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return path


def test_an_archive_gives_its_embeddings_and_labels(tmp_path):
    np.savez(tmp_path / "a.npz", embeddings=VALUES, Sex=SEX.astype(float), classes=["a", "b"], split="train")
    features = read_features(tmp_path / "a.npz")
    np.testing.assert_array_equal(features.values, VALUES)
    assert features.rows.columns["sex"].text.tolist() == ["0", "1"] * 12
    with pytest.raises(InputError, match="no column 'age'"):
        features.rows.columns["age"]


def test_rows_left_out_are_counted_and_keep_their_labels(tmp_path):
    values = VALUES[:3].copy()
    values[1, 5] = np.inf
    columns = Columns.of_arrays({"name": list("abcd")}, "")
    Embeddings(values, columns, np.array(["no face", "", "", ""])).save(tmp_path / "a.npz")
    features = read_features(tmp_path / "a.npz")
    np.testing.assert_array_equal(features.values, VALUES[[0, 2]])
    assert features.rows.columns["name"].text[~features.kept].tolist() == ["a", "c"]
    assert features.left_out().rows_left_out == {"no face": 1, reader.NO_VALUE: 1}


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "id", "img_id", "PassengerId", "X", "...1", "patientid"])
def test_numbers_that_name_the_rows_are_not_features(tmp_path, name):
    features = read_features(table(tmp_path, {name: np.arange(ROWS) * 7 % 31, "age": AGE, "paid": VALUES[:, 0]}))
    assert features.names == ("age", "paid")


@pytest.mark.parametrize("name", ["body_mass_index", "class", "y", "fold", "store_id", "image"])
def test_no_column_is_dropped_for_its_name(tmp_path, name):
    assert read_features(table(tmp_path, {name: AGE, "paid": VALUES[:, 0]})).names == (name, "paid")


def test_numbered_answers_are_no_embedding_and_numbered_measurements_are_asked_about(tmp_path):
    answers = {f"Q{index}": (column > 0) + 1 for index, column in enumerate(VALUES.T)}
    assert read_features(table(tmp_path, answers | {"age": AGE})).names == (*answers, "age")
    path = table(tmp_path, dict(zip(answers, VALUES.T, strict=True)) | {"age": AGE})
    with pytest.raises(InputError, match="may be an embedding"):
        read_features(path)
    assert read_features(path, columns=["*"]).values.shape == (ROWS, 13)


def test_text_and_frequent_gaps_are_features_whose_names_read_a_later_table():
    columns = {"pay<=": ["<=50K", ">50K.", "?"] * 8, "debt": [2.5, None] * 12, "note": list(map(hex, range(ROWS)))}
    features = reader.find_features(Source(Columns.of(columns, "old")), PeopleRule())
    assert features.names == ("pay<==", "pay<==<=50k", "pay<==>50k", "debt", "debt=")
    assert features.values[:2].tolist() == [[0, 1, 0, 2.5, 0], [0, 0, 1, 0, 1]]
    assert list(features.rows.reading.columns_left_out) == ["note"]
    values, _, doubts = reader.encode(Columns.of({"debt": [1, 3], "pay<=": [">50k", "new"]}, "new"), features.names)
    assert values.tolist() == [[0, 0, 1, 1, 0], [0, 0, 0, 3, 0]]
    assert "pay<= (1 rows)" in doubts[0].text


def test_a_repeated_name_matters_only_if_its_columns_differ_and_are_used(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("u,u,w,w\n1.5,1.5,1,2\n2.5,2.5,1,2\n")
    assert read_features(path, columns=["u"]).names == ("u",)
    with pytest.raises(InputError, match="2 columns named 'w'"):
        read_features(path)


def test_a_copy_of_a_label_is_not_a_feature(tmp_path):
    path = table(tmp_path, {"age": AGE, "pay_<=50K": 1 - SEX, "pay_>50K": SEX, "owner": AGE % 2})
    features = read_features(path, ["pay_>50K"])
    assert features.names == ("age", "owner")
    assert features.rows.reading.columns_left_out == {"pay_<=50K": "repeats pay_>50K"}
    with pytest.raises(InputError, match="'ward' follows 'sex' exactly"):
        read_features(table(tmp_path, {"age": AGE, "ward": 3 + SEX, "sex": SEX}), ["sex"])


def test_row_numbers_and_constants_are_not_features_and_the_choice_is_recorded(tmp_path):
    columns = {"n": np.arange(ROWS)[::-1], "age": AGE, "town": ["Rome"] * ROWS, "owner": SEX == 1}
    features = read_features(table(tmp_path, columns))
    np.testing.assert_array_equal(features.values, np.stack([AGE, SEX], axis=1))
    assert features.rows.reading.features == ("age", "owner")
    assert features.rows.reading.columns_left_out == {"n": "a row counter", "town": "has one value"}


@pytest.mark.parametrize(
    ("columns", "header"),
    [
        ({"height": VALUES[:, 0], **EMBEDDING, "race": SEX}, True),
        ({**dict(enumerate(VALUES.T)), "race": SEX}, True),
        ({"race": SEX, **EMBEDDING, "age": AGE}, False),
        ({"age": AGE, "embedding": [f'"{row.tolist()}"' for row in VALUES]}, True),
    ],
)
def test_numbers_beside_an_embedding_are_labels(tmp_path, columns, header):
    np.testing.assert_array_equal(read_features(table(tmp_path, columns, header)).values, VALUES)


def test_columns_are_chosen_by_name_or_pattern(tmp_path):
    path = table(tmp_path, {"id": AGE, **EMBEDDING})
    features = read_features(path, columns=["E 3", "e1*", "id"])
    np.testing.assert_array_equal(features.values, np.column_stack([VALUES[:, [3, 1, 10, 11]], AGE]))
    with pytest.raises(InputError, match="has no column 'f9'"):
        read_features(path, columns=["e0", "f9"])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"age": [*AGE[:-1], "old"]}, "line 25, column 'age': 'old' is not a number"),
        ({"age": AGE, "debt": ["1.5", "(2.5)", "(3)"] * 8}, r"line 3, column 'debt': '\(2.5\)' is not a number"),
        (
            {"pay": ['"76,705"', '"9,100"', '"1,200"'] * 8},
            "line 2, column 'pay': '76,705' may have decimals or",
        ),
        ({"name": [*AGE[:-1], "Total"], "age": AGE}, "line 25: 'Total' is a summary"),
    ],
)
def test_cells_that_are_not_features_are_refused_by_line(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        read_features(table(tmp_path, columns | {"sex": SEX}), ["sex"])


def test_a_copy_of_a_label_with_gaps_is_not_a_feature(tmp_path):
    columns = {"sex": ["NA", *np.where(SEX, "m", "f")[1:]], "sex_code": ["NA", *SEX[1:]], "age": AGE}
    features = read_features(table(tmp_path, columns), ["sex"])
    assert features.names == ("age",) and features.kept.all()


@pytest.mark.parametrize("write", [np.ndarray.tolist, list, str])
def test_lists_under_another_name_are_asked_about_and_then_read(tmp_path, write):
    path = table(tmp_path, {"text": ['"a\nb"'] * ROWS, "n_tokens": AGE, "ada": [f'"{write(row)}"' for row in VALUES]})
    with pytest.raises(InputError, match="--features=ada"):
        read_features(path, ["text"])
    np.testing.assert_allclose(read_features(path, ["text"], ["ada"]).values, VALUES)


def test_a_list_that_numpy_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"line 2.*tolist"):
        read_features(table(tmp_path, {"sex": [0], "embedding": [np.full(2000, 0.5)]}))


def test_a_pattern_does_not_take_a_label_for_part_of_an_embedding(tmp_path):
    path = table(tmp_path, {**EMBEDDING, "ethnicity": SEX})
    with pytest.raises(InputError, match=r"matches ethnicity.*e\[0-9\]\*"):
        read_features(path, columns=["e*"])
    assert read_features(path, columns=["e[0-9]*"]).names == tuple(EMBEDDING)
    assert read_features(path, columns=["e*", "ethnicity"]).names == (*EMBEDDING, "ethnicity")


def test_a_measurement_beside_numbers_that_may_be_no_embedding_stops_a_pass(tmp_path):
    reading = read_features(table(tmp_path, {**dict(enumerate(VALUES.T)), "loudness": VALUES[:, 0]})).rows.reading
    assert [doubt.stops_pass for doubt in reading.doubts if "loudness" in doubt.text] == [True]


@pytest.mark.parametrize("name", ["identity", "split", "sex"])
def test_an_unreadable_array_that_would_be_used_is_refused(tmp_path, name):
    np.savez(tmp_path / "a.npz", embeddings=VALUES, **{name: SEX.astype(object)})
    with pytest.raises(InputError, match="astype"):
        read_features(tmp_path / "a.npz", ["Sex"]).rows.columns[name].text.tolist()


@pytest.mark.parametrize(("index", "header"), [({"": range(ROWS)}, True), ({}, True), ({}, False)])
def test_the_numbered_columns_of_pandas_are_found_in_a_file_with_no_labels(tmp_path, index, header):
    path = table(tmp_path, index | dict(enumerate(VALUES.T)), header)
    features = reader.read_features(path, PeopleRule(), stored=list(map(str, range(12))))
    np.testing.assert_array_equal(features.values, VALUES)


def test_dates_are_numbers_and_failed_embeddings_are_no_gaps(tmp_path):
    path = table(tmp_path, {"sex": [0, 1], "day": ["1970-01-03", "1971-01-01 12:00"]})
    assert read_features(path, ["sex"]).values.tolist() == [[2], [365.5]]
    failed = {name: np.where(SEX, np.nan, values) for name, values in EMBEDDING.items()}
    np.testing.assert_array_equal(read_features(table(tmp_path, failed)).values, VALUES[::2])


def test_a_questionnaire_s_letter_e_is_no_embedding(tmp_path):
    answers = {f"{trait}{item}": (VALUES[:, item] > 0) + 1 for trait in "EN" for item in range(1, 11)}
    assert read_features(table(tmp_path, answers)).names == tuple(answers)


@pytest.mark.parametrize("name, stops", [("salary", True), ("order_id", False)])
def test_text_that_is_not_probed_may_hold_the_bias_unless_it_is_named_as_an_identifier(tmp_path, name, stops):
    path = table(tmp_path, {"age": AGE, "sex": SEX, name: [f"EUR {1000 * SEX[row] + row}" for row in range(ROWS)]})
    assert any(doubt.stops_pass for doubt in read_features(path, ["sex"]).rows.reading.doubts) == stops
    assert not read_features(path, ["sex"], ["age"]).rows.reading.doubts
