import copy
import csv
import dataclasses
import json

import numpy as np
import pytest

from fairjax.audit import Results, audit_embeddings
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Estimate, MetricKey, combine
from fairjax.outputs.stored import read_results, write_results
from tests.plain_results import results_of


@pytest.fixture(scope="module")
def results(faces):
    embeddings, identity, _ = (array[:300] for array in faces)
    attributes = {"group": np.array(["n/a/b", "gender"])[identity % 2], "gender": np.array(["f", "m"])[identity // 75]}
    return audit_embeddings(embeddings, identity, attributes, fmr=0.01)


def test_groups_and_attributes_are_told_apart_whatever_their_names(results):
    assert list(results.by_group["eer"]) == ["gender", "n/a/b", "gender=f", "gender=m"]
    assert "eer_std" not in results.by_group and list(results.by_attribute["eer_std"]) == ["gender"]
    assert results.overall["eer_std"].groups == ["gender", "n/a/b"]
    fmr = results.by_group["fmr"]["n/a/b"]
    assert fmr.value == results.metrics["fmr/n/a/b"] == fmr.errors["errors"] / fmr.errors["pairs"]


def test_the_csv_names_a_group_only_where_there_is_one(results, tmp_path):
    OutputFolder(tmp_path).write_results(combine({"test": results}))
    with (tmp_path / "metrics.csv").open() as file:
        rows = {row["metric"]: (row["group"], row["attribute"]) for row in csv.DictReader(file)}
    assert rows["test/eer_std/gender"] == ("", "gender") and rows["test/eer/gender"] == ("gender", "")


@pytest.mark.parametrize("with_keys", [True, False])
def test_stored_results_load_whole(results, tmp_path, with_keys):
    paths = tmp_path / "results.json", tmp_path / "replicates.npz"
    joined = combine(
        {"lfw/held out": results, "": results_of({"loss": 2.0}, fingerprint="other")},
        [Doubt("Mind.", stops_pass=False)],
        {"n": 3},
    )
    write_results(*paths, joined)
    if not with_keys:
        content = json.loads(paths[0].read_text())
        del content["metric_keys"]
        paths[0].write_text(json.dumps(content))
    loaded = read_results(*paths)
    assert loaded.doubts == joined.doubts
    assert loaded.notes == joined.notes
    assert all(loaded.estimate(key) == found for key, found in joined.estimates.items())
    assert loaded.key("lfw/held out/eer_std/gender").attribute == "gender"
    assert loaded.by_group["lfw/held out/eer"] == results.by_group["eer"]
    assert [loaded.fingerprint_of(name) for name in ("lfw/held out/eer", "loss")] == [results.fingerprint, "other"]
    np.testing.assert_allclose(loaded.replicates["lfw/held out/eer"], results.replicates["eer"], rtol=1e-6)


@pytest.mark.parametrize(
    "damage",
    [
        {"metrics": []},
        {"intervals": {"m": 1}},
        {"intervals": {"m": ["a", "b"]}},
        {"metric_keys": {"m": {"x": 1}}},
        {"chance": None},
        {"groups": {"m": 3}},
        {"fingerprints": {"": []}},
    ],
)
def test_damaged_results_are_refused(tmp_path, damage):
    (tmp_path / "results.json").write_text(json.dumps({"format": 1, "metrics": {"m": 1}} | damage))
    with pytest.raises(InputError, match="damaged"):
        read_results(tmp_path / "results.json", tmp_path / "replicates.npz")


def test_the_plain_attributes_follow_the_estimates():
    results = Results({MetricKey("eer"): Estimate(0.1, (0.0, 0.2), too_few_errors=True, beyond_noise=False)})
    results.add("rank_one", Estimate(0.9, too_few_errors=np.False_))
    assert results.intervals == {"eer": (0.0, 0.2)}
    assert results.notes["too_few_errors"] == {"eer": True}
    assert results.notes["beyond_noise"] == {"eer": False}
    results.add("eer", Estimate(0.3))
    results.add(MetricKey("eer", "a"), Estimate(0.4))
    assert json.dumps(results.metrics) == '{"eer": 0.3, "rank_one": 0.9, "eer/a": 0.4}'
    assert not results.intervals and not results.notes["too_few_errors"]
    assert dataclasses.replace(copy.deepcopy(results)).by_group == {"eer": {"a": Estimate(0.4)}}
