import json
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import fairjax
from fairjax.debias import fit_map, fitting
from fairjax.errors import InputError
from fairjax.main import main
from fairjax.models.onnx.runtime import Session
from fairjax.sklearn import Debias, UOWReg

pytestmark = pytest.mark.slow

COLUMNS = ["weight", "town", "height"]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    site, topic = random.integers(2, size=(2, 200))
    columns = {
        "weight": (70 + 9 * site + random.normal(size=200)).round(2),
        "town": random.choice(["Rome", "Bern", "Lima"], 200),
        "height": (4 * topic + random.normal(size=200)).round(2),
        "site": np.array(["north", "south"])[site],
        "topic": topic,
        "split": np.repeat(["train", "test"], [150, 50]),
    }
    return pd.DataFrame(columns, index=np.arange(200) + 1000)


@pytest.fixture(scope="module")
def run(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    table.to_csv(folder / "rows.csv", index=False)
    fields = {"data.path": folder / "rows.csv", "data.bias": "site", "data.target": "topic", "seed": 3}
    config = fairjax.load_config("uowreg_features:smoke", fields | {"evaluation.classifiers": "probe"})
    return fairjax.train(config, folder / "run")


@pytest.fixture(scope="module")
def fitted(table):
    train = table[:150]
    return UOWReg(variants="smoke", random_state=3).fit(train[COLUMNS], train.topic, sensitive_features=train.site)


@pytest.fixture(scope="module")
def faces():
    """In the second group, strangers are more alike."""
    random = np.random.default_rng(0)
    identity = np.arange(1200) // 2
    group = identity % 2
    centres = random.normal(size=(600, 16))[identity] + 5 * group[:, None] * np.eye(16)[0]
    return centres + 0.2 * random.normal(size=centres.shape), identity, group


def test_uowreg_learns_what_the_command_does(table, run, fitted):
    np.testing.assert_allclose(fitted.transform(table[COLUMNS]), run.model.embed(table), atol=1e-5)


def test_a_pickled_uowreg_matches_columns_by_name(table, fitted):
    restored, wanted = pickle.loads(pickle.dumps(fitted)), fitted.transform(table[COLUMNS])
    np.testing.assert_array_equal(restored.transform(pl.from_pandas(table[COLUMNS[::-1]])), wanted)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_array_equal(restored.transform(table[COLUMNS].to_numpy()), wanted)
    output = restored.set_output(transform="pandas").transform(table)
    assert output.index.equals(table.index)
    assert list(output) == [f"uowreg{index}" for index in range(16)]
    with pytest.raises(InputError, match="lacks 1 of the 5 feature columns: height"):
        restored.transform(table[["weight", "town"]])
    with pytest.raises(InputError, match=r"row 1007: .* 'height'"):
        restored.transform(table.assign(height=table.height.drop(1007)))


def test_a_search_routes_the_sensitive_features(table):
    model = make_pipeline(UOWReg(variants="smoke"), LogisticRegression())
    search = GridSearchCV(
        model, {"uowreg__embedding_size": [8]}, cv=[(range(150), range(150, 200))], error_score="raise"
    )
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(table[[*COLUMNS, "site"]], table.topic, sensitive_features=table[["site"]])
    best = search.best_estimator_[0]
    assert best.transform(table[COLUMNS]).shape == (200, 8)
    assert search.best_score_ > 0.8


def test_uowreg_refuses_bad_input_before_training(table):
    X, y, site = table[COLUMNS], table.topic, table.site
    for features, target, bias, message in [
        (X, y, None, "needs the attributes to remove"),
        (X, y, site[::-1], "different indexes"),
        (X, y, site.to_numpy()[1:], r"shape \(199,\)"),
        (X, table.weight.rename("price"), site, "decouple=False"),
        (X.assign(height=X.height.drop(1007)), y, site, "row 1007: a feature is missing"),
        (table[["site"]], y, site, "no features"),
        (X.assign(vector=list(np.eye(200))), y, site, "'vector' holds lists"),
    ]:
        with pytest.raises(InputError, match=message):
            UOWReg().fit(features, target, sensitive_features=bias)


def test_a_run_of_features_exports(table, run, tmp_path):
    out = tmp_path / "rows.onnx"
    assert main(["export", str(run.folder), f"--out={out}"]) == 0
    onnx.checker.check_model(out, full_check=True)
    assert str(run.folder.path.parent).encode() not in out.read_bytes()
    (metadata,) = onnx.load(out).metadata_props
    columns = json.loads(metadata.value)["columns"]
    assert columns == ["weight", "town=bern", "town=lima", "town=rome", "height"]
    rows = pd.get_dummies(table.assign(town=table.town.str.lower()), prefix_sep="=")[columns].to_numpy(np.float32)
    np.testing.assert_allclose(Session(out, cpu_only=True).run(rows)["embedding"], run.model.embed(table), atol=1e-5)


def test_debias_is_fit_map_with_columns_matched_by_name(faces):
    embeddings, identity, group = faces
    wanted = fit_map(embeddings, identity, group, seed=1, fmr=0.01)
    assert wanted.design != "none"
    frame = pd.DataFrame(embeddings).add_prefix("e")
    model = Debias(fmr=0.01, random_state=1).fit(frame[sorted(frame)], identity, sensitive_features=group)
    found = pickle.loads(pickle.dumps(model)).transform(frame.assign(identity=identity).iloc[:, ::-1])
    np.testing.assert_allclose(found, wanted.apply(embeddings), atol=1e-4)


def test_debias_does_without_jax():
    program = (
        "import sys, numpy as np; from fairjax.sklearn import Debias; "
        "Debias().fit_transform(np.random.default_rng(0).normal(size=(80, 8)), np.arange(80) // 2); "
        "sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def count_rows(X):
    return X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))


class UOWRegWithGroups(UOWReg):
    """scikit-learn's checks pass no sensitive features."""

    def fit(self, X, y=None):
        return super().fit(X, y, sensitive_features=np.arange(count_rows(X)) % 2)


class DebiasWithPeople(Debias):
    """The checks' `y` has two or three classes, which are too few people."""

    def fit(self, X, y):
        return super().fit(X, None if y is None else np.arange(count_rows(X)))


def test_uowreg_passes_scikit_learns_checks():
    check_estimator(UOWRegWithGroups(variants="smoke", overrides={"train.devices": 1}), on_skip=None)


def test_debias_passes_scikit_learns_checks(monkeypatch):
    monkeypatch.setattr(fitting, "MIN_PEOPLE", 10)  # Most of the checks have under 30 rows.
    exceptions = {"check_estimators_dtypes": "Its integers have a row of zeros, which has no direction and is refused."}
    check_estimator(DebiasWithPeople(), expected_failed_checks=exceptions, on_skip=None)
