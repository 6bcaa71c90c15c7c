"""Each verb as a function: it gives what its command gives, and shows itself in a few lines."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax.audit import audit_embeddings, audit_identification
from fairjax.main import main

pytestmark = pytest.mark.slow

NAME = "<b>$a_$"
PROBES = {"map_points": 0}


def stored(folder):
    """Returns results.json without the names of the inputs, which data in memory lack."""
    text = (Path(folder) / "results.json").read_text()
    return json.loads(re.sub(r" of (the data|\w+\.(npz|csv))", "", text))


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def frame():
    person = np.arange(600) // 3
    columns = {"gender": np.where(person % 2, "female", "male"), "race": np.where(person % 4 < 2, NAME, "other")}
    columns |= {"person": [f"someone_{number}" for number in person], "expression": np.arange(600) % 3 == 0}
    return pd.DataFrame(columns, index=np.arange(600)[::-1])


@pytest.fixture(scope="module")
def embeddings(frame):
    random = np.random.default_rng(0)
    rows = np.repeat(random.normal(size=(200, 16)), 3, axis=0) + random.normal(0, 0.5, (600, 16))
    rows[:, 0] += 3 * (frame.gender == "male").to_numpy()
    rows[5] = np.nan
    return rows.astype(np.float32)


@pytest.fixture
def file(frame, embeddings):
    np.savez("faces.npz", embeddings=embeddings, **{name: column.tolist() for name, column in frame.items()})
    return "faces.npz"


@pytest.fixture(scope="module")
def results(frame, embeddings):
    return audit_embeddings(embeddings, frame.person, frame[["gender", "race"]])


def test_an_audit_its_gate_and_its_report_are_the_commands(results, file):
    status = main(["audit", file, "--group-by=gender,race", "--at-most=fnmr/*=0.05", "--out=command"])
    verdict = fairjax.gate(results, at_most={"fnmr/*": 0.05})
    page = fairjax.write_report(results, "python", gate=verdict, labelled_by="a generator")
    expected = stored("command")
    assert expected["reading"].pop("columns_left_out") == {"expression": "not asked for"}
    assert stored("python") == expected
    assert (verdict.status, verdict.passed, bool(verdict)) == (status, False, False)
    names = [{path.name for path in Path(folder).rglob("*")} for folder in ("python", "command")]
    assert names[0] == names[1]
    assert "The gate fails" in page.read_text()
    assert "a generator" in page.read_text()
    assert "someone_" not in page.read_text()
    assert "limits" not in results.notes


def test_a_comparison_is_the_commands(frame, embeddings, results, monkeypatch):
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda *_: b"")
    models = {
        "old": results,
        "new": audit_embeddings(embeddings[:, :8], frame.person, frame[["gender", "race"]]),
        "lax": audit_embeddings(embeddings, frame.person, frame[["gender", "race"]], fmr=0.1),
    }
    for name, found in models.items():
        fairjax.write_report(found, name)
    assert main(["compare", *models, "--out=command"]) == 0
    compared = fairjax.compare(models)
    fairjax.write_report(compared, "python")
    assert stored("python") == stored("command")
    assert "the operating points differ" in compared.warnings[0]
    assert compared.to_frame().query("model == 'new' and metric == 'eer'").beyond_noise.item()
    assert "new is worse than old" in repr(compared)
    assert "<b>" not in compared._repr_html_()
    assert compared.figures()
    assert fairjax.compare({"a": "old", "b": models["new"]}).findings[0].startswith("b is worse than a")


def test_a_probe_is_the_commands(frame, embeddings, file):
    assert main(["probe", file, "--bias=gender", "--target=expression", "--map-points=0", "--out=command"]) == 0
    found = fairjax.probe(embeddings, bias=frame.gender, target=frame.expression, people=frame.person, **PROBES)
    fairjax.write_report(found, "python")
    assert stored("python") == stored("command")
    assert "The bias is still readable" in repr(found)
    table = pd.concat([frame, pd.DataFrame(embeddings, frame.index).add_prefix("e")], axis=1)
    for features in (file, table):
        assert fairjax.probe(features, bias="gender", target="expression", **PROBES).metrics == found.metrics


def test_a_label_never_takes_the_place_of_a_feature():
    table = pd.DataFrame({"age": np.arange(100) % 60, "height": np.linspace(1, 2, 100)})
    with pytest.raises(fairjax.InputError, match="`bias` is called 'age', as is a column that has other values"):
        fairjax.probe(table, bias=table.age > 30)


def test_a_frame_has_every_figure(results):
    table = results.to_frame()
    assert list(table.columns[:5]) == ["metric", "group", "value", "low", "high"]
    assert len(table) == len(results.metrics)
    row, estimate = table.query("metric == 'fnmr' and group == 'gender=male'"), results.estimate("fnmr/gender=male")
    assert row[["value", "low", "high"]].to_numpy().tolist() == [[estimate.value, *estimate.interval]]


def test_without_pandas_a_frame_says_what_to_install(results, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        results.to_frame()


def test_results_and_verdicts_are_shown_briefly_and_as_text(results, frame, embeddings):
    search = audit_identification(embeddings, frame.person, frame.race)
    for shown in (results, search, fairjax.gate(results, at_most={"fnmr/*": 0.05})):
        assert len(repr(shown).splitlines()) <= 10
        assert "&lt;b&gt;$a_$" in shown._repr_html_()
        assert "someone_" not in shown._repr_html_()
    assert results.figures()["det"]._repr_png_().startswith(b"\x89PNG")


def test_a_report_replaces_only_itself_and_takes_only_its_own_verdict(frame, embeddings, results, monkeypatch):
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda *_: b"")
    other = audit_embeddings(embeddings[:, :8], frame.person)
    fairjax.write_report(other, "out")
    fairjax.write_report(other, "out", gate=fairjax.gate(other, at_most={"eer": 0.5}))
    with pytest.raises(fairjax.InputError, match="holds the output of another"):
        fairjax.write_report(results, "out")
    with pytest.raises(fairjax.InputError, match="verdict is of other results"):
        fairjax.write_report(results, "out", gate=fairjax.gate(other, at_most={"eer": 0.5}), overwrite=True)
    assert stored("out")["limits"] == {"eer": [{"at_most": 0.5, "verdict": "passes"}]}


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({}, "needs a limit"),
        ({"at_most": {"eer": "5%"}}, "finite number"),
        ({"at_least": {"eer": 0.1}}, "worse model"),
        ({"at_most": {"threshold": 1}}, "no interval"),
    ],
)
def test_a_gate_that_cannot_fail_is_refused(results, limits, message):
    with pytest.raises(fairjax.InputError, match=message):
        fairjax.gate(results, **limits)


@pytest.mark.parametrize("names", [["female"], ["female", "young"]])
def test_no_limit_on_every_group_passes_on_the_yes_sides_alone(frame, embeddings, names):
    flags = {"female": frame.gender == "female", "young": frame.race == NAME}
    attributes = {name: flags[name] for name in names}
    results = audit_embeddings(embeddings, frame.person, attributes, fmr=0.01)
    assert fairjax.gate(results, at_most={"fnmr/*": 0.6}).status == 4
    assert fairjax.gate(results, at_most={"fnmr/female": 0.6}).passed
    search = audit_identification(embeddings, frame.person, attributes, fpir=0.3)
    assert any("those who have none" in warning for warning in search.warnings)


@pytest.mark.parametrize(("last", "status"), [("other", 4), ("Male", 0), ("unknown", 0)])
def test_no_limit_on_every_group_passes_without_one_that_the_table_lists(frame, file, last, status):
    people = frame[["person", "gender"]].drop_duplicates().to_csv(index=False)
    Path("people.csv").write_text(f"{people}absent,{last}\n")
    assert main(["audit", file, "--groups=people.csv", "--fmr=0.01", "--at-most=fnmr/*=0.6", "--out=out"]) == status


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda results, faces: fairjax.gate(results, at_most="eer=0.05"), "by the metric's name"),
        (lambda results, faces: fairjax.write_report(results, "out", gate={"eer": 0.05}), "`gate` is a dict"),
        (lambda results, faces: fairjax.compare(results), "Give results by name"),
        (lambda results, faces: fairjax.evaluate(faces, fmr="1%"), "must be a number"),
        (lambda results, faces: fairjax.evaluate(faces, where="gender=male"), "values by column"),
        (lambda results, faces: fairjax.evaluate(faces, groups={"someone_0": "male"}), "columns by name"),
        (lambda results, faces: fairjax.evaluate(faces, groups=["gender"]), "columns by name"),
    ],
)
def test_an_argument_in_another_form_is_told_the_right_one(results, file, call, message):
    with pytest.raises(fairjax.InputError, match=message):
        call(results, fairjax.Embeddings.load(file))


def test_an_audit_and_its_gate_load_no_jax():
    code = (
        "import sys, fairjax; results = fairjax.audit.audit_scores([0.9, 0.4, 0.5, 0.1], [1, 1, 0, 0]);"
        "print(fairjax.gate(results, at_most={'eer': 0.1}), fairjax.compare({'a': results}), fairjax.write_report);"
        "sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(fairjax.__file__).parents[1])
