import csv
import json

import numpy as np
import pytest
from PIL import Image

from fairjax.comparison.side_by_side import side_by_side
from fairjax.errors import InputError
from fairjax.jobs.probe_plan import ProbeOptions, plan_rows
from fairjax.labels.columns import Columns
from fairjax.labels.rows import label_rows
from fairjax.main import main
from tests.models.test_onnx import foreign
from tests.tiny import train

RANDOM = np.random.default_rng(0)
PERSON = np.arange(600) // 3
SITE = PERSON % 4 == 0
SMILE = RANDOM.random(600) < np.where(SITE, 0.75, 0.25)
LABELS = {"identity": PERSON, "site": np.where(SITE, "<north>", "south"), "smile": SMILE}
NOISE = RANDOM.normal(size=(600, 3))


def planned(groups="", columns=None, **options):
    options = ProbeOptions(**{"bias": ["site"], "target": "smile"} | options)
    labels = {name: values for name, values in (LABELS | (columns or {})).items() if values is not None}
    return plan_rows(label_rows(Columns.of_arrays(labels, "f.npz"), groups, options.people), options)


def plan(*arguments, **options):
    return planned(*arguments, **options)[0]


def doubts(**options):
    return " ".join(doubt.text for doubt in planned(**options)[2].doubts)


def write_table(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def probe(file, out, *flags):
    return main(["probe", str(file), f"--out={out}", "--map-points=0", *flags])


def results(out):
    return json.loads((out / "results.json").read_text())


def test_a_bias_that_only_the_nonlinear_probes_read_is_called_readable_and_compare_pairs_it(tmp_path, capsys):
    leaky = np.c_[NOISE[:, :2] * (1 + 5 * SITE[:, None]), 4 * SMILE + NOISE[:, 2]]
    for name, features in {"leaky": leaky, "clean": np.c_[NOISE[:, :2], leaky[:, 2]]}.items():
        np.savez(tmp_path / f"{name}.npz", embeddings=features, **LABELS)
        assert probe(tmp_path / f"{name}.npz", tmp_path / name, "--target=smile", "--bias=site") == 0
        for text in (" ".join(capsys.readouterr().out.split()), (tmp_path / name / "report.html").read_text()):
            assert ("site is still readable" in text) == (name == "leaky")
            assert ("not clearly beyond what the target reveals" in text) == (name == "clean")
    found = results(tmp_path / "leaky")
    low, high = found["intervals"]["probe/bias_accuracy_nonlinear"]
    assert 0.88 < low < found["metrics"]["probe/bias_accuracy_nonlinear"] < high
    assert found["metrics"]["probe/bias_balanced_accuracy_floor"] == pytest.approx(0.75, abs=0.06)
    assert found["chance_level"]["knn/bias_accuracy"] == 0.75
    assert "<north>" not in (tmp_path / "leaky/report.html").read_text()

    printed = side_by_side([tmp_path / "leaky", tmp_path / "clean"])
    assert "bias_balanced_accuracy_nonlinear" in printed and "unpaired" not in printed
    assert probe(tmp_path / "clean.npz", tmp_path / "leaky", "--bias=site") == 2
    assert "--overwrite" in capsys.readouterr().err and results(tmp_path / "leaky") == found


def test_knowing_the_people_is_not_reading_the_bias_and_rows_left_out_are_counted(tmp_path, capsys):
    features = np.random.default_rng(1).normal(size=(200, 3))[PERSON]
    features[0, 0] = np.nan
    table = write_table(tmp_path / "f.csv", {"person": PERSON} | {f"e{n}": features[:, n] for n in range(3)})
    groups = write_table(tmp_path / "g.csv", {"person": PERSON[:570:3], "site": LABELS["site"][:570:3]})
    assert probe(table, tmp_path / "out", f"--groups={groups}", "--bias=site") == 0
    assert "No probe is shown to read site better than chance" in capsys.readouterr().out
    found = results(tmp_path / "out")
    assert (
        found["counts"]["rows_left_out"] == 31 == 600 - found["counts"]["rows_fitted"] - found["counts"]["rows_scored"]
    )
    assert "a feature is missing (<north>: 1)" in " ".join(found["warnings"])


def test_a_model_is_fed_as_told_and_its_embeddings_are_reused(tmp_path, capsys):
    pixels = np.random.default_rng(2).integers(0, 100, (40, 4, 4, 3), np.uint8)
    pixels[::2] += 150
    (tmp_path / "images").mkdir()
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"images/{number:02}.png")
    (tmp_path / "images/00.png").write_bytes(b"damaged")
    columns = {"path": [f"{number:02}.png" for number in range(40)], "day": [1, 0] * 19 + ["", ""], "x": [*"aabb"] * 10}
    table, out = write_table(tmp_path / "g.csv", columns), tmp_path / "out"
    model = foreign(tmp_path, "(float[N,3,4,4] data) => (float[N,48] out)")
    flags = [f"--data={tmp_path / 'images'}", f"--groups={table}", "--mean=0", "--std=1", "--max-unreadable=0.1"]

    assert probe(model, out, *flags, "--bias=night") == 2 and not out.exists()
    assert probe(model, out, *flags, "--bias=day") == 0
    assert (
        results(out)["metrics"]["probe/bias_accuracy_nonlinear"] == 1 and results(out)["counts"]["rows_left_out"] == 3
    )
    assert np.load(out / "embeddings.npz")["embeddings"].max() == pixels[1:].max()
    assert probe(model, out, *flags, "--bias=x", "--overwrite") == 0
    assert "Using the embeddings" in capsys.readouterr().err


def test_the_halves_share_no_person_and_divide_each_group():
    rows = plan()
    assert not set(PERSON[rows.fit]) & set(PERSON[rows.test])
    assert SITE[rows.fit].sum() == SITE[rows.test].sum() == 75
    assert (rows.test == plan().test).all() and (rows.test != plan(seed=1).test).any()


def test_a_table_by_path_supplies_the_people(tmp_path):
    paths = np.array([f"{row}.jpg" for row in range(600)])
    table = write_table(tmp_path / "g.csv", {"path": paths, "person": PERSON, "age": 20 + PERSON % 40})
    rows = plan(table, {"identity": None, "path": paths}, bias=["site", "age"])
    assert not set(PERSON[rows.fit]) & set(PERSON[rows.test])
    assert len(set(rows.groups["age"].tolist())) == 5


def test_a_given_split_is_kept_but_for_the_training_rows_of_scored_people():
    split = np.repeat([0, 2, 1], [301, 200, 99])
    rows = plan(columns={"split": split})
    assert (rows.test == (split == 2)).all() and np.flatnonzero(rows.fit).tolist() == list(range(300))
    assert sorted(rows.left_out().values()) == [1, 99]
    assert (plan(columns={"split": split}, split="validation").test == (split == 1)).all()
    assert (plan(columns={"split": split}, split="draw").test == plan().test).all()


def test_a_split_across_everyone_is_refused_unless_they_are_only_folders():
    split = np.where(np.arange(600) % 3, "train", "test")
    with pytest.raises(InputError, match="400 of the 400 rows to fit on share their identity"):
        plan(columns={"split": split})
    assert plan(columns={"split": split}, split_by="").fit.sum() == 400
    assert plan(columns={"split": split, "identity": None, "path": [f"{n}/a.jpg" for n in PERSON]}).fit.sum() == 400


def test_unknown_people_and_surplus_rows_are_left_out():
    rows = plan(columns={"identity": np.where(PERSON < 10, -1, PERSON)}, max_rows=100)
    assert rows.fit.sum() == rows.test.sum() == 100 and sorted(rows.left_out().values()) == [30, 370]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bias": ["sight"]}, "no column 'sight'. Did you mean 'site'"),
        ({"bias": ["Smile"]}, "twice"),
        ({"columns": {"site": PERSON == 0}}, "each value needs two people"),
        ({"columns": {"site": np.strings.add("p", PERSON.astype(str))}}, "'site' has 200"),
        ({"columns": {"split": np.full(600, "holdout")}}, "row 1: split is 'holdout'"),
        ({"columns": {"split": np.full(600, "test")}}, "--split=draw"),
        ({"split": "test"}, "no column 'split'"),
        ({"max_rows": 0}, "--max-rows"),
    ],
)
def test_bad_labels_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        plan(**options)


@pytest.mark.parametrize("words", [["model.onnx"], ["f.npz", "--mean=0"]])
def test_a_model_needs_data(tmp_path, capsys, words):
    assert probe(words[0], tmp_path / "out", "--bias=site", *words[1:]) == 2
    assert "--data=PATH" in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_run_on_features_gives_its_verdict_and_is_probed_like_its_embeddings(tmp_path, capsys):
    file, run = tmp_path / "f.npz", tmp_path / "run"
    np.savez(file, embeddings=NOISE + 4 * SITE[:, None], **LABELS)
    train("uowreg_features:smoke", run, data__path=file, data__bias="site")
    assert "site is still readable" in capsys.readouterr().err
    assert "site is still readable" in (run / "report.html").read_text()
    assert main(["embed", str(run), f"--data={file}", f"--out={tmp_path / 'e.npz'}"]) == 0
    assert probe(run, tmp_path / "direct", f"--data={file}", "--bias=smile") == 0
    assert probe(tmp_path / "e.npz", tmp_path / "embedded", "--bias=smile") == 0
    assert results(tmp_path / "direct")["metrics"] == results(tmp_path / "embedded")["metrics"]
    assert "trained on part of" in results(tmp_path / "direct")["warnings"][0]


def test_an_id_that_numbers_the_rows_does_not_pass_for_the_people():
    assert "who is who" not in doubts(columns={"identity": None, "id": PERSON})
    assert "No column says who is who" in doubts(columns={"identity": None, "id": np.arange(600), "author": PERSON})


def test_many_codes_are_groups_and_not_bins_if_unbinned():
    columns = {"site": PERSON % 30}
    assert len(set(plan(columns=columns, unbinned=["site"]).groups["site"].tolist())) == 30
    assert "--unbinned" not in doubts(columns={"site": 20 + PERSON % 30})
    assert len(set(plan(columns=columns).groups["site"].tolist())) == 5
    assert "--unbinned" in doubts(columns=columns)


@pytest.mark.slow
def test_biases_with_too_many_combinations_are_probed_one_by_one(tmp_path, capsys):
    tags = np.random.default_rng(3).random((600, 8)) < 0.5
    np.savez(
        tmp_path / "f.npz", embeddings=NOISE + 4 * tags[:, :1], smile=SMILE, **{f"t{n}": tags[:, n] for n in range(8)}
    )
    flags = ["--bias=t0,t1,t2,t3,t4,t5,t6,t7", "--target=smile", "--split-by="]
    assert probe(tmp_path / "f.npz", tmp_path / "out", *flags) == 0
    assert "t0 is still readable" in " ".join(capsys.readouterr().out.split())
    metrics = results(tmp_path / "out")["metrics"]
    assert metrics["probe/bias_accuracy/t0"] > 0.95
    assert "probe/bias_accuracy" not in metrics


@pytest.mark.parametrize("folders", [["train", "val"], ["cat", "dog"]])
def test_folders_of_splits_or_of_classes_are_not_people(folders):
    paths = [f"{folders[row % 2]}/{row}.png" for row in range(600)]
    assert len(np.unique(plan(columns={"identity": None, "path": paths}).people)) == 600


def test_no_verdict_reassures_if_many_rows_lack_a_label():
    site = np.where(PERSON % 5 == 1, "", LABELS["site"])
    assert [doubt.stops_pass for doubt in plan(columns={"site": site}).reading().doubts] == [False, True]
