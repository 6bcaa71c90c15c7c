"""Arrays, lists, Series and DataFrames of each library are read alike, and a bad row is named."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

from fairjax import InputError
from fairjax.audit import audit_embeddings, audit_identification, audit_scores
from fairjax.debias import fit_map
from fairjax.labels.memory import as_embeddings, as_labels, as_numbers, keyed_table

RANDOM, PERSON = np.random.default_rng(0), np.arange(120) // 3
# Eighths, which bfloat16 holds exactly.
EMBEDDINGS = np.round(8 * (RANDOM.normal(size=(40, 12))[PERSON] + RANDOM.normal(0, 0.8, (120, 12)))) / 8
SITE = [None if person == 7 else "ab"[person % 2] for person in PERSON]
INDEX = RANDOM.permutation(1000)[:120]
FRAME = pd.DataFrame({"person": PERSON, "site": SITE, "glasses": PERSON % 3 == 0}, INDEX)


def tensor(values, kind="float32"):
    torch = pytest.importorskip("torch")
    return torch.tensor(values, dtype=getattr(torch, kind), requires_grad=True)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        list,
        lambda rows: jnp.array(rows, jnp.bfloat16),
        tensor,
        lambda rows: tensor(rows, "bfloat16"),
        lambda rows: list(tensor(rows)),
        pd.DataFrame,
        lambda rows: pd.DataFrame(rows).add_prefix("e").iloc[:, ::-1],
        lambda rows: pd.DataFrame(rows, columns=list("abcdefghijkl")).astype("Float64"),
        lambda rows: pd.Series(list(rows), INDEX),
        pl.DataFrame,
        pl.Series,
        lambda rows: pl.Series(rows.tolist()),
    ],
)
def test_embeddings_of_every_kind_are_one_matrix(convert):
    np.testing.assert_array_equal(as_embeddings(convert(EMBEDDINGS)), EMBEDDINGS)


@pytest.mark.parametrize(
    "values",
    [
        [2**60 + 1, float("nan"), 7],
        [2**60 + 1, pd.NA, 7],
        pd.Series([2**60 + 1, None, 7], dtype="Int64"),
        pd.Series([str(2**60 + 1), None, "7"], dtype="category"),
        pd.Categorical([str(2**60 + 1), None, "7"]),
        pl.Series([2**60 + 1, None, 7]),
        pl.Series([str(2**60 + 1), None, "7"], dtype=pl.Categorical),
    ],
)
def test_a_missing_label_is_blank_and_changes_no_other(values):
    assert as_labels(values).tolist() == [str(2**60 + 1), "", "7"]


def test_the_bands_of_pandas_cut_keep_their_names():
    bands = pd.cut(pd.Series([20, 40, None], name="band"), [18.0, 30.5, 60.0])
    assert as_labels(bands).tolist() == ["(18.0, 30.5]", "(30.5, 60.0]", ""]
    assert as_labels(bands.to_frame()).tolist() == [["(18.0, 30.5]"], ["(30.5, 60.0]"], [""]]


@pytest.mark.parametrize("audit", [audit_embeddings, audit_identification])
def test_frames_give_the_figures_of_arrays(audit):
    plain = {"site": np.array([site or "" for site in SITE]), "glasses": np.where(PERSON % 3, "False", "True")}
    expected, polars = audit(EMBEDDINGS, PERSON, plain), pl.from_pandas(FRAME)
    for frame in (FRAME, FRAME.astype("category"), FRAME.convert_dtypes(), polars):
        found = audit(EMBEDDINGS, frame["person"], frame[["site", "glasses"]])
        assert found.estimates == expected.estimates
        assert found.warnings == expected.warnings
        assert found.fingerprint == expected.fingerprint
        assert found.notes["reading"] == {"people": "column 'person' of the data", "attributes": ["glasses", "site"]}


def test_one_series_is_one_attribute():
    assert list(audit_embeddings(EMBEDDINGS, FRAME.person, FRAME.site).by_group["eer"]) == ["a", "b"]
    assert list(audit_embeddings(EMBEDDINGS, FRAME.person, FRAME.glasses).by_group["eer"]) == ["False", "True"]


def test_a_missing_yes_or_no_stops_a_pass():
    answers = FRAME[["glasses"]].astype("boolean").mask(FRAME.person == 0).assign(hat=PERSON < 20)
    results = audit_embeddings(EMBEDDINGS, FRAME.person, answers)
    assert list(results.by_group["eer"]) == ["glasses", "hat"]
    assert [doubt.stops_pass for doubt in results.doubts if "3 of 120 rows do not say" in doubt.text] == [True]


def test_ages_go_into_bands():
    assert next(iter(audit_embeddings(EMBEDDINGS, PERSON, {"age": 20 + PERSON}).by_group["eer"])) == "20 to 27"


def test_a_frame_of_pairs_has_two_sides():
    rows = RANDOM.integers(0, 60, (600, 2))
    people, scores = PERSON[rows], np.vecdot(*EMBEDDINGS[rows.T])
    pairs = pd.DataFrame(np.hstack([people, people % 2]), columns=["id1", "id2", "site1", "site2"])
    same = pairs.id1.eq(pairs.id2).map({True: "genuine", False: "impostor"})
    found = audit_scores(pd.Series(scores), same, pairs[["id1", "id2"]], pairs[["site1", "site2"]])
    assert found.estimates == audit_scores(scores, people[:, 0] == people[:, 1], people, {"site": people % 2}).estimates


def test_a_map_is_fitted_to_frames_as_to_arrays():
    found, expected = (
        fit_map(pd.DataFrame(EMBEDDINGS, INDEX), FRAME.person, FRAME.site),
        fit_map(EMBEDDINGS, PERSON, SITE),
    )
    np.testing.assert_array_equal(found.apply(pl.DataFrame(EMBEDDINGS)), expected.apply(EMBEDDINGS))


def test_a_named_index_is_a_key():
    assert keyed_table(FRAME.set_index("person"), "groups").names == ["person", "site", "glasses"]
    assert keyed_table(FRAME, "groups").names == ["person", "site", "glasses"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: audit_embeddings(EMBEDDINGS, FRAME.person, FRAME.site.sort_index()),
            "'identity' and 'attributes' have",
        ),
        (lambda: audit_embeddings(EMBEDDINGS, PERSON, {"a": FRAME.site, "b": FRAME.site[::-1]}), "'a' and 'b' have"),
        (lambda: fit_map(pd.DataFrame(EMBEDDINGS), FRAME.person), "different indexes"),
        (lambda: audit_embeddings(EMBEDDINGS, FRAME.person, FRAME.site[:7]), "rows, but 'attributes' has 7"),
        (lambda: audit_embeddings(pd.DataFrame(EMBEDDINGS).assign(who=PERSON), PERSON), "have who beside"),
        (lambda: audit_embeddings(EMBEDDINGS, FRAME.person, FRAME), "'person' differs for nearly every person"),
        (lambda: audit_scores([0.1, 0.9], pd.Series([0, None], [17, 23])), "row 23, column 'same'"),
        (lambda: audit_scores([0.1, 0.9], [0, 2]), "row 1, column 'same'"),
        (lambda: as_numbers(pd.Series([0.1, "high"], ["x", "y"]), "scores"), "row y, column 'scores': 'high'"),
        (lambda: as_embeddings([[1.0, 2.0], [1.0, 2.0], [1.0]]), "row 2, column 'embeddings': 1 values"),
    ],
)
def test_bad_input_is_refused_by_its_place(call, message):
    with pytest.raises(InputError, match=message):
        call()
