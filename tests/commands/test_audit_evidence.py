"""The flags that choose the evidence, failures carried by a file of embeddings, and what the report says."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fairjax
from fairjax.doubts import Doubt
from fairjax.labels.columns import Columns
from fairjax.labels.embeddings import Embeddings
from fairjax.labels.pairs import Pairs
from fairjax.labels.provenance import Provenance
from fairjax.main import main
from fairjax.metrics.verification import ten_fold_accuracy

RNG = np.random.default_rng(0)
PERSON = np.repeat(np.arange(40), 4)
EMBEDDINGS = RNG.normal(size=(40, 64))[PERSON] + 0.7 * RNG.normal(size=(160, 64))
EMBEDDINGS /= np.linalg.norm(EMBEDDINGS, axis=1, keepdims=True)
PATHS = np.array([f"p{person}/{row % 4}.png" for row, person in enumerate(PERSON)])
LABELS = {"identity": np.array([f"p{n}" for n in PERSON]), "path": PATHS, "group": np.array(["a", "b"])[PERSON % 2]}
ROWS = np.array([(row, row + 1) for row in range(159)])
SAME, COSINES = np.equal(*PERSON[ROWS.T]), np.vecdot(*EMBEDDINGS[ROWS.T])


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch, tmp_path):
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")
    monkeypatch.chdir(tmp_path)


def audit(*words, status=0):
    assert main(["audit", *words, "--out=out", "--overwrite"]) == status
    return json.loads(Path("out/results.json").read_text()) if status != 2 else None


def save(failed=(), pairs=None, embeddings=EMBEDDINGS, **made):
    causes = np.where(np.isin(np.arange(160), failed), "no face", "")
    Embeddings(embeddings[causes == ""], Columns.of_arrays(LABELS, ""), causes, pairs, Provenance(**made)).save("e.npz")
    return "e.npz"


def table(scores=COSINES, **more):
    columns = {"score": scores, "same": SAME, "path1": PATHS[ROWS[:, 0]], "path2": PATHS[ROWS[:, 1]], **more}
    with open("s.csv", "w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return "s.csv"


def test_failures_reach_the_audit_but_are_no_embeddings(capsys):
    results = audit(save(failed=[4, 5, 12]), "--max-images=2")
    assert np.isfinite(np.load("e.npz")["embeddings"]).all() and len(np.load("e.npz")["identity"]) == 157
    assert [results["errors"][name] for name in ("fta/a", "fta/b")] == [{"errors": n, "pairs": 40} for n in (0, 3)]
    assert results["errors"]["frr/b"]["pairs"] == 20 and results["errors"]["fnmr/b"]["pairs"] == 18
    assert results["omitted"]["failed/no face"]["by_group"] == {"b": 3}
    assert "The system could not process" in capsys.readouterr().out
    assert audit("e.npz", "--identification")["errors"]["fta/b"] == {"errors": 3, "pairs": 80}


def test_fta_is_zero_only_if_the_file_records_failures():
    assert "fta" not in audit(save())["metrics"]
    audit("e.npz", "--at-most=fta=0.5", status=2)
    metrics = audit(save(facts={"Model": "m"}), "--at-most=fta=0.5")["metrics"]
    assert metrics["fta"] == 0 and metrics["frr"] == metrics["fnmr"]
    audit(
        save(facts={"Model": "m"}, doubts=[Doubt("Some labels were blank.", stops_pass=True)]),
        "--at-most=fta=0.5",
        status=4,
    )


@pytest.mark.parametrize("text", ["p1\np2\np3\n", "identity\np1\np2\np3\n", "3\np1\t4\np2\t4\np3\t4\n"])
def test_people_and_images_are_chosen(text):
    Path("people.txt").write_text(text)
    results = audit(save(), "--people=people.txt", "--max-images=3")
    assert (results["counts"]["genuine_pairs"], results["counts"]["impostor_pairs"]) == (9, 27)
    assert results["omitted"]["people+max_images"]["by_group"] == {"a": 77, "b": 74}
    assert not any("lacks" in warning for warning in results["warnings"])


def test_a_table_of_scores_is_chosen_from_too():
    Path("people.txt").write_text("p1\np2\np3\nnobody\n")
    results = audit(table(), "--people=people.txt", "--at-most=eer=0.999", status=4)
    assert (results["counts"]["genuine_pairs"], results["counts"]["impostor_pairs"]) == (9, 2)
    assert "lacks 1 of the people" in " ".join(results["limits"]["eer"][0]["reasons"])
    audit("s.csv", "--max-images=3", status=2)  # Every impostor pair has someone's fourth image.


def test_a_removed_intersection_stops_a_gate():
    half = np.where(PERSON < 20, "x", "y")
    np.savez("e.npz", embeddings=EMBEDDINGS, half=half, keep=(half == "x") | (PERSON % 2 == 0), **LABELS)
    results = audit("e.npz", "--group-by=half,group", "--where=keep=true", "--at-most=eer_std=0.9", status=4)
    assert "removed all of b & y" in " ".join(results["limits"]["eer_std"][0]["reasons"])


def test_ten_fold_accuracy_from_every_kind_of_input():
    pairs = Pairs.in_folds(ROWS, SAME)
    wanted = ten_fold_accuracy(COSINES, SAME, folds=pairs.folds)[0]
    assert audit(save(pairs=pairs))["metrics"]["accuracy"] == wanted
    assert audit(table(fold=pairs.folds))["metrics"]["accuracy"] == wanted
    assert audit(save(), "--pairs=s.csv")["metrics"]["accuracy"] == wanted
    assert audit(table(2 - 2 * COSINES, fold=pairs.folds), "--scores=distances")["metrics"]["accuracy"] == wanted
    assert audit(table(500 * COSINES, fold=pairs.folds))["metrics"]["accuracy"] == pytest.approx(wanted, abs=0.02)
    rejected = np.where((ROWS == 1).any(axis=1), -1, COSINES)
    wanted = ten_fold_accuracy(rejected, SAME, folds=pairs.folds)[0]
    assert audit(save(failed=[1], pairs=pairs))["metrics"]["accuracy"] == wanted < 1


def test_the_report_says_what_was_tested_and_shows_faces_only_on_request():
    embeddings = np.vstack([EMBEDDINGS[:-1], EMBEDDINGS[:1]])
    audit(save(embeddings=embeddings, facts={"Fed as": "RGB over 255"}), "--labelled-by=self-reported", "--fmr=1%")
    page = Path("out/report.html").read_text()
    for text in ("RGB over 255", "self-reported", "fitted to an overall FMR of 0.01", "fairjax audit e.npz", "(UTC)"):
        assert text in page
    with open("out/suspects.csv") as file:
        first = next(csv.DictReader(file))
    assert (first["image1"], first["image2"], first["suspicion"]) == (PATHS[0], PATHS[-1], "one person under two names")
    assert "The photographs of" not in page
    audit("e.npz", "--show-faces=.", status=2)
    for path in map(Path, PATHS):
        path.parent.mkdir(exist_ok=True)
        Image.new("L", (9, 12)).save(path)
    audit("e.npz", "--show-faces=.")
    assert "The photographs of" in Path("out/report.html").read_text()


@pytest.mark.parametrize("flag", ["--where=group=a", "--max-images=2", "--reference=a"])
def test_dropping_a_flag_makes_another_audit(flag):
    audit(save(), flag)
    assert main(["audit", "e.npz", "--out=out"]) == 2


def test_lfw_s_known_label_error_is_found(shared_data):
    arrays = dict(np.load(shared_data / "lfw_embeddings_512.npz"))
    rows = np.isin(arrays["identity"], ["Bart_Hendricks", "Ricky_Ray"]) | (np.arange(len(arrays["path"])) < 600)
    np.savez("e.npz", **{name: values[rows] for name, values in arrays.items()})
    audit("e.npz")
    assert "Bart_Hendricks,Ricky_Ray" in Path("out/suspects.csv").read_text().splitlines()[1]


@pytest.mark.parametrize("limit", ["accuracy=0.5", "accuracy/a=0.5", "tar_at_far_0.001=0.1", "threshold=0.1"])
def test_a_limit_that_could_never_pass_is_refused_before_any_input_is_read(limit, capsys):
    audit("absent.npz", f"--at-least={limit}", status=2)
    assert "has no interval" in capsys.readouterr().err


@pytest.mark.parametrize("column, flags", [("identity", []), ("Subject ID", []), ("wer", ["--columns=identity=wer"])])
def test_a_name_in_the_command_is_on_the_page_only_when_asked(column, flags):
    np.savez("e.npz", embeddings=EMBEDDINGS, site=np.full(160, "kiosk"), **{column: [f"Zebedee{n}" for n in PERSON]})
    flags = [*flags, f"--where={column}=Zebedee1", "--where", f"{column}=Zebedee2", "--where=site=kiosk"]
    audit("e.npz", *flags)
    page = Path("out/report.html").read_text()
    assert "Zebedee" not in page
    assert "site=kiosk" in page
    audit("e.npz", *flags, "--show-people")
    assert f"{column}=Zebedee1" in Path("out/report.html").read_text()


def skewed(**columns):
    """Writes 300 people, of whom the first 40 are rejected often, and a table of them with further columns."""
    random, person = np.random.default_rng(0), np.arange(1200) // 4
    noise = np.where(person < 40, 1.3, 0.3)[:, None] * random.normal(size=(1200, 32))
    np.savez("e.npz", embeddings=random.normal(size=(300, 32))[person] + noise, identity=person)
    columns = {"identity": range(300), "site": ["north", "south"] * 150, **columns}
    with open("g.csv", "w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return "e.npz", "--groups=g.csv", "--threshold=0.45"


IS_SERVED = (np.arange(300) >= 40).astype(int)


@pytest.mark.slow
@pytest.mark.parametrize(
    "column",
    [{"sex": IS_SERVED}, {"role": np.array(["visitor", "staff"])[IS_SERVED]}, {"skin_angle": np.arange(300) / 7}],
)
def test_a_gate_sees_the_group_that_is_served_badly_however_it_is_coded(column):
    audit(*skewed(**column), "--at-most=fnmr/*=0.25", status=3)


def test_a_spread_can_pass_beside_one_column_of_yes_and_no():
    audit(*skewed(hat=["yes", "yes", "no", "no"] * 75)[:2], "--fmr=0.02", "--at-most=fmr_ratio=3")


@pytest.mark.slow
def test_blanks_in_a_yes_no_attribute_stop_no_other_limit():
    given = skewed(hat=["", *np.arange(299) // 2 % 2])
    audit(*given, "--at-most=fnmr/hat=1=0.25")
    audit(*given, "--attributes=hat", "--at-most=fnmr=0.25")
    audit(*given, "--attributes=hat", "--at-most=fnmr/hat=0.25", status=4)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["First name", "notes"])
def test_first_names_and_remarks_are_no_groups(column):
    assert "Zebedee" not in json.dumps(audit(*skewed(**{column: [f"Zebedee{n % 50}" for n in range(300)]})))


@pytest.mark.slow
def test_nothing_is_claimed_of_every_group_while_unasked_for_attributes_leave_out_their_noes():
    given = skewed(male=IS_SERVED, bearded=IS_SERVED * (np.arange(300) % 3 > 0))
    audit(*given, "--at-most=fnmr/*=0.25", status=4)
    audit(*given, "--at-most=fnmr/male=0.25")
    audit(*given, "--at-most=fnmr/*=0.25", "--attributes=all")
    audit(*given, "--at-most=fnmr/*=0.25", "--group-by=male", status=3)


def test_embeddings_are_chosen_by_numbers_and_dates_in_the_command_and_in_python():
    days = np.datetime64("2026-12-01T12:00") + PERSON * np.timedelta64(1, "D")
    np.savez("e.npz", embeddings=EMBEDDINGS, **LABELS, age=PERSON + 1, taken=days)
    assert audit("e.npz", "--where=age>=10", "--where=taken<=2026-12-31")["counts"]["people"] == 22
    table = {"identity": LABELS["identity"][::4], "age": 2 * np.arange(1, 41), "taken": days[::4].astype(str)}
    where = {"age >=": 20, "taken<=": "2026-12-31"}
    results = fairjax.evaluate(Embeddings.load(save()), groups=table, group_by="age", where=where)
    assert results.notes["counts"]["people"] == 22
