import csv
import json
from pathlib import Path

import numpy as np
import pytest

from fairjax.audit import audit_embeddings
from fairjax.comparison.findings import doubts_of, summarize
from fairjax.comparison.selection import Display, load_comparison
from fairjax.comparison.side_by_side import side_by_side
from fairjax.errors import InputError
from fairjax.files import write_json
from fairjax.main import main
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Estimate, MetricKey, Results, combine
from fairjax.report.numbers import signed
from tests.plain_results import results_of


def warnings_of(comparison):
    return [doubt.text for doubt in doubts_of(comparison)]


def write_run(folder, noise, seed, variants=(), gamma=10.0, people=90):
    identity = np.arange(4 * people) // 4
    shared, own = np.random.default_rng(0), np.random.default_rng([seed, int(100 * noise)])
    centres, errors = shared.normal(size=(people, 12))[identity], shared.normal(size=(4 * people, 12))
    embeddings = centres + noise * errors + 0.1 * own.normal(size=errors.shape)
    results = audit_embeddings(embeddings, identity, {"group": np.array(["a_1", "=b|&"])[identity % 2]}, fmr=0.01)
    folder.mkdir(parents=True)
    OutputFolder(folder).write_results(combine({"test": results}))
    config = {"seed": seed, "method": {"name": variants[0] if variants else "ours", "gamma": gamma}}
    write_json(folder / "config.json", {"name": "demo", "variants": ["cpu", *variants], "config": config}, version=1)
    return results.metrics["eer"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root, eers = tmp_path_factory.mktemp("runs"), {}
    for name, noise, options in [("arcface", 0.9, {"variants": ["arcface"]}), ("ours", 0.7, {})]:
        eers[name] = [write_run(root / "both" / f"{name}{seed}", noise, seed, **options) for seed in range(3)]
    write_run(root / "gamma", 0.7, 0, gamma=1.0)
    write_run(root / "elsewhere", 0.7, 0, variants=["cifp"], people=80)
    return root, eers


@pytest.mark.slow
def test_seeds_are_pooled_and_paired_in_every_format(runs, tmp_path):
    root, eers = runs
    assert main(["compare", str(root / "both"), f"--out={tmp_path}"]) == 0
    with (tmp_path / "comparison.csv").open() as file:
        row = next(row for row in csv.DictReader(file) if (row["model"], row["metric"]) == ("ours", "test/eer"))
    assert [row[name] for name in ("seeds", "baseline", "paired", "beyond_noise")] == ["3", "arcface", "True", "True"]
    assert float(row["seed_std"]) == pytest.approx(np.std(eers["ours"], ddof=1))
    assert float(row["difference"]) == pytest.approx(np.mean(eers["ours"]) - np.mean(eers["arcface"]))
    assert float(row["seed_error"]) == pytest.approx(
        np.std(np.subtract(eers["ours"], eers["arcface"]), ddof=1) / 3**0.5
    )
    assert float(row["test_error"]) > 0
    assert json.loads((tmp_path / "results.json").read_text())["metrics"]["ours/test/eer"] == float(row["mean"])
    assert "ours is better than arcface beyond noise in test/" in (tmp_path / "report.html").read_text()
    assert r"test/eer/=b\|\&" in (tmp_path / "comparison.md").read_text()
    assert r"test/eer/=b\textbar{}\&" in (tmp_path / "comparison.tex").read_text()
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {"trade_off", "heatmap_test"}


@pytest.mark.slow
def test_labels_name_what_differs_and_metrics_can_be_chosen(runs):
    text = side_by_side([runs[0] / "both", runs[0] / "gamma"], ["eer", "*_std"])
    lines = text.splitlines()
    assert lines[1].split() == ["Model", "test/eer", "test/eer_std"]
    assert [line.split("  ")[0] for line in lines[2:5]] == [
        "arcface (3 seeds)",
        "ours gamma=10 (3 seeds)",
        "ours gamma=1",
    ]


def test_different_sets_are_never_paired(runs, tmp_path, capsys):
    folders = [str(runs[0] / name) for name in ("gamma", "elsewhere")]
    assert main(["compare", *folders, f"--out={tmp_path}", "--metrics=eer", "--baseline=cifp"]) == 0
    assert json.loads((tmp_path / "results.json").read_text())["comparison"][1]["paired"] is False
    assert "Not paired with cifp" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent"], "not a folder"),
        (["unfinished"], "not finished"),
        (["future"], "Upgrade fairjax"),
        (["damaged"], "replicates.npz is damaged"),
        (["good", "--metrics=err"], "No folder has the metric"),
        (["good", "--plot=eer"], "two metrics"),
        (["good", "--out=good"], "already holds"),
    ],
)
def test_bad_input_ends_with_status_2(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    for name, version in [("good/results", 1), ("damaged/results", 1), ("future/results", 2), ("unfinished/config", 1)]:
        Path(name).parent.mkdir()
        write_json(Path(f"{name}.json"), {"metrics": {"eer": 0.1}}, version=version)
    Path("damaged/replicates.npz").write_bytes(b"PK\x03\x04")
    assert main(["compare", "--out=out", *words]) == 2
    assert message in capsys.readouterr().err and not Path("out").exists()


def test_rounding_error_is_not_shown_as_a_difference():
    assert (signed(0.1 + 0.2 - 0.3), signed(0.25), signed(-2e-5)) == ("0", "+0.2500", "-2e-05")


def test_a_group_or_an_attribute_is_never_taken_for_a_metric(tmp_path):
    results = Results()
    for key in (MetricKey("eer", "threshold"), MetricKey("eer", "auc"), MetricKey("eer_std", attribute="gender")):
        results.add(key, Estimate(0.1))
    results.add(MetricKey("auc", "eer"), Estimate(0.1))
    OutputFolder(tmp_path).write_results(combine({"": results}))
    assert load_comparison([tmp_path], Display()).metrics == ["eer/threshold", "eer/auc", "eer_std/gender"]
    for pattern in ("gender", "auc", "eer"):
        with pytest.raises(InputError, match="No folder has the metric"):
            load_comparison([tmp_path], Display([pattern]))


def write_plain(path, estimates, seed=0, fingerprints=None, variants=(), **method):
    folder, results = OutputFolder(path), Results(fingerprint="set")
    for key, estimate in estimates.items():
        results.add(key, estimate)
    description = {"config": {"seed": seed, "method": method}, "variants": variants, "fingerprints": fingerprints or {}}
    with folder.claim("train", description):
        folder.write_results(combine({"": results}))
    return folder


@pytest.mark.parametrize("changed", ["training", "lfw", "code:method"])
def test_seeds_are_pooled_only_on_the_same_data_and_code(tmp_path, changed):
    for seed, digest in enumerate("aab"):
        write_plain(tmp_path / str(seed), {"eer": Estimate(seed)}, seed, {changed: digest}, gamma=[1.0, 1, 1.0][seed])
    comparison = load_comparison([tmp_path], Display())
    assert [entry.seeds for entry in comparison.entries] == [[0, 1], [2]]
    assert f"differ ({changed}), so they are not pooled" in warnings_of(comparison)[0]


def spread(*groups, left_out=None):
    return {"eer_std": Estimate(0.1, chance={"median": 0, "limit": 0}, groups=list(groups), left_out=left_out)}


@pytest.mark.parametrize(
    ("first", "second", "options", "warning"),
    [
        (spread("a", "b"), spread("b", "a"), {"gamma": 2}, None),
        (spread("a", "b"), spread("a", "b"), {"gamma": 2, "fingerprints": {"training": "x"}}, "changed between them"),
        (spread("a", "b"), spread("a", "b"), {"variants": ["ow"]}, "they are one model"),
        (spread("a", "b"), spread("a", "b", "c"), {"gamma": 2}, "not cover the same groups"),
        (spread(*"abc"), spread(*"abc", left_out=["c"]), {"gamma": 2}, "not cover the same groups"),
        ({"eer": Estimate(0.1)}, {"eer": Estimate(None)}, {"seed": 1}, "no mean of eer"),
    ],
)
def test_results_that_are_not_alike_get_a_warning(tmp_path, first, second, options, warning):
    write_plain(tmp_path / "a", first)
    write_plain(tmp_path / "b", second, **options)
    warnings = [text for text in warnings_of(load_comparison([tmp_path], Display())) if "one result for" not in text]
    assert [warning in text for text in warnings] == ([True] if warning else [])


def measured(value, error=0.001):
    return Estimate(value, replicates=np.random.default_rng(int(1e4 * value)).normal(value, error, 200))


@pytest.mark.parametrize("verb", ["audit", "eval"])
@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ({"fmr": None}, {"fmr": 0.001}, True),
        ({"threshold": 0.3}, {"threshold": 0.3}, True),
        ({"fmr": 0.01}, {"fmr": 0.3}, False),
        ({"threshold": 0.3}, {"threshold": 0.4}, False),
        ({"threshold": 0.3}, {}, False),
    ],
)
def test_rates_at_unlike_operating_points_are_not_compared(tmp_path, verb, first, second, alike):
    for name, request, value in (("a", first, 0.1), ("b", second, 0.2)):
        results = Results({MetricKey(metric): measured(value) for metric in ("eer", "fnmr")}, fingerprint="set")
        with (folder := OutputFolder(tmp_path / name)).claim(verb, request):
            folder.write_results(combine({"": results}))
    comparison = load_comparison([tmp_path], Display())
    assert comparison.difference(comparison.entries[1], "eer").beyond_noise
    assert (comparison.difference(comparison.entries[1], "fnmr") is not None) == alike
    assert ("fnmr" in summarize(comparison)[0]) == alike
    assert any("operating points differ" in text for text in warnings_of(comparison)) != alike


def test_a_group_that_is_served_worse_comes_first(tmp_path):
    for gamma, fnmr in ((1, 0.1), (2, 0.2)):
        rates = {"eer": 0.05, MetricKey("fmr", "a"): 0.01, MetricKey("fnmr", "a"): fnmr}
        write_plain(tmp_path / str(gamma), {key: measured(rate) for key, rate in rates.items()}, gamma=gamma)
    comparison = load_comparison([tmp_path], Display())
    assert comparison.metrics == ["fnmr/a", "eer", "fmr/a"]
    assert summarize(comparison)[0] == "gamma=2 is worse than gamma=1 beyond noise in fnmr/a (+0.1000)."


def test_a_difference_within_noise_is_bounded_and_not_denied(tmp_path):
    for gamma, eer in ((1, 0.1), (2, 0.11)):
        write_plain(tmp_path / str(gamma), {"eer": measured(eer, 0.05)}, gamma=gamma)
    comparison = load_comparison([tmp_path], Display())
    (text,) = summarize(comparison)
    assert "cannot tell" in text
    high = comparison.difference(comparison.entries[1], "eer").interval[1]
    assert f"to {100 * high:+.1f} percentage points in the equal error rate" in text


def test_folders_are_found_in_the_order_of_their_numbers(tmp_path):
    for gamma in (128, 16, 0.5, 0.25, 1e-05):
        write_plain(tmp_path / f"gamma={gamma}", {"eer": Estimate(0.1)}, gamma=gamma)
    entries = load_comparison([tmp_path], Display()).entries
    assert [entry.recipe.fields["method.gamma"] for entry in entries] == [1e-05, 0.25, 0.5, 16, 128]


@pytest.mark.parametrize("replicates", [[], [0.3], [np.nan] * 5, [np.inf] * 5])
def test_replicates_that_say_nothing_give_no_interval(tmp_path, replicates):
    for gamma in (1, 2):
        write_plain(tmp_path / str(gamma), {"eer": Estimate(gamma, replicates=np.array(replicates))}, gamma=gamma)
    comparison = load_comparison([tmp_path], Display())
    assert comparison.difference(comparison.entries[1], "eer").interval is None


def test_a_run_of_the_first_release_pools_with_a_new_seed(tmp_path):
    added = {"data": {"legacy_readers": False}, "model": {"batch_norm_scope": "global"}}
    for seed, fields in enumerate([{}, added]):
        with (folder := OutputFolder(tmp_path / str(seed))).claim("train", {"config": {"seed": seed, **fields}}):
            folder.write_results(combine({"": results_of({"eer": 0.1})}))
    assert [entry.seeds for entry in load_comparison([tmp_path], Display()).entries] == [[0, 1]]


def test_a_label_shows_no_absolute_path(tmp_path):
    for name in ("first", "second"):
        write_plain(tmp_path / name, {"eer": Estimate(0.1)}, groups_path=str(tmp_path / f"{name}.csv"))
    labels = [entry.label for entry in load_comparison([tmp_path], Display()).entries]
    assert labels == ["groups_path=first.csv", "groups_path=second.csv"]
