import logging

import numpy as np
import pytest

from fairjax.data.formats.features import read_features
from fairjax.errors import InputError
from fairjax.outputs.archives import write_embeddings
from fairjax.outputs.embedding_files import embedding_arrays

ROWS = 24
VALUES = np.random.default_rng(0).normal(size=(ROWS, 12)).round(4).astype(np.float32)
EMBEDDING = {f"e{index}": column for index, column in enumerate(VALUES.T)}
SEX = np.arange(ROWS) % 2
AGE = 20 + np.arange(ROWS) % 7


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
    assert list(features.labels) == ["Sex"]
    assert features.label("sex").tolist() == ["0", "1"] * 12
    with pytest.raises(InputError, match="no label 'age'"):
        features.label("age")


def test_rows_left_out_are_counted_and_keep_their_labels(tmp_path, caplog):
    values = VALUES[:3].copy()
    values[1, 5] = np.inf
    arrays = embedding_arrays(values, {"name": np.array(list("abcd"))}, ["no face", "", "", ""])
    write_embeddings(tmp_path / "a.npz", arrays, mapped=False)
    features = read_features(tmp_path / "a.npz")
    np.testing.assert_array_equal(features.values, VALUES[[0, 2]])
    assert features.label("name").tolist() == ["b", "d"]
    assert features.labels["name"][~features.kept].tolist() == ["a", "c"]
    assert caplog.text.count("1 of the 4 rows") == 2


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "id", "img_id", "PassengerId", "label", "y", "split", "Sex"])
def test_labels_and_ids_are_not_features(tmp_path, name):
    features = read_features(table(tmp_path, {name: SEX, "age": AGE, "paid": VALUES[:, 0]}), ["sex"])
    assert features.columns == ("age", "paid")


def test_a_copy_of_a_label_is_not_a_feature(tmp_path, caplog):
    path = table(tmp_path, {"age": AGE, "pay_<=50K": 1 - SEX, "pay_>50K": SEX, "owner": AGE % 2})
    assert read_features(path, ["pay_>50K"]).columns == ("age", "owner")
    assert "repeated by pay_<=50K" in caplog.text


def test_row_numbers_and_text_are_not_features_and_the_choice_is_logged(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    columns = {"n": np.arange(ROWS)[::-1], "age": AGE, "town": ["Rome"] * ROWS, "owner": SEX == 1}
    features = read_features(table(tmp_path, columns))
    np.testing.assert_array_equal(features.values, np.stack([AGE, SEX], axis=1))
    assert "are in: age, owner." in caplog.text
    assert "Not features: n, town." in caplog.text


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
    with pytest.raises(InputError, match="lacks 1 of the 2 feature columns: f9"):
        read_features(path, columns=["e0", "f9"])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"age": [*AGE[:-1], "old"]}, "line 25, column 'age': 'old' is not a number"),
        ({"age": AGE, "debt": ["1.5", "(2.5)", "(3)"] * 8}, r"line 3, column 'debt': '\(2.5\)' is not a number"),
        ({"pay": ['"76,705"', '"9,100"'] * 12}, "line 2, column 'pay': the comma in '76,705' may mark decimals or"),
        ({"name": [*AGE[:-1], "Total"], "age": AGE}, "line 25: 'Total' is a summary"),
    ],
)
def test_cells_that_are_not_features_are_refused_by_line(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        read_features(table(tmp_path, columns | {"sex": SEX}), ["sex"])


@pytest.mark.parametrize("name", ["patientid", "SUBJECTID", "X", "...1"])
def test_people_and_the_row_names_of_a_sample_are_not_features(tmp_path, name):
    features = read_features(table(tmp_path, {name: np.arange(ROWS) * 7 % 31, "age": AGE}))
    assert features.columns == ("age",)


def test_a_copy_of_a_label_with_gaps_is_not_a_feature(tmp_path):
    columns = {"sex": ["NA", *np.where(SEX, "m", "f")[1:]], "code": ["NA", *SEX[1:]], "age": AGE}
    features = read_features(table(tmp_path, columns), ["sex"])
    assert features.columns == ("age",) and features.kept.all()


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
    assert read_features(path, columns=["e[0-9]*"]).columns == tuple(EMBEDDING)
    assert read_features(path, columns=["e*", "ethnicity"]).columns == (*EMBEDDING, "ethnicity")


def test_fractions_left_beside_an_embedding_get_a_warning(tmp_path, caplog):
    read_features(table(tmp_path, {**EMBEDDING, "race": SEX, "audio0": VALUES[:, 0]}))
    assert "no part of the embedding: audio0." in caplog.text


@pytest.mark.parametrize("name", ["identity", "split", "sex"])
def test_an_unreadable_array_that_would_be_used_is_refused(tmp_path, name):
    np.savez(tmp_path / "a.npz", embeddings=VALUES, **{name: SEX.astype(object)})
    with pytest.raises(InputError, match="astype"):
        read_features(tmp_path / "a.npz", ["Sex"])


@pytest.mark.parametrize(("index", "header"), [({"": range(ROWS)}, True), ({}, True), ({}, False)])
def test_the_numbered_columns_of_pandas_are_found_in_a_file_with_no_labels(tmp_path, index, header):
    path = table(tmp_path, index | dict(enumerate(VALUES.T)), header)
    np.testing.assert_array_equal(read_features(path, columns=list(map(str, range(12)))).values, VALUES)
