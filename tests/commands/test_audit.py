import json
import os
import subprocess
import sys

import numpy as np
import pytest

from fairjax.main import main
from fairjax.metrics import equal_error_rate

RNG = np.random.default_rng(0)
FIRST, SAME = RNG.integers(200, size=4000), RNG.random(4000) < 0.3
SECOND = np.where(SAME, FIRST, (FIRST + 2 * RNG.integers(1, 100, 4000)) % 200)
SCORES = RNG.normal(np.where(SAME, 3, 0.9 * (FIRST % 2))).round(4)
GROUPS = np.array(["a", "b"])[FIRST % 2]


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch, tmp_path):
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")
    monkeypatch.chdir(tmp_path)


def write(header="score,same,id1,id2,group", columns=(SCORES, SAME, FIRST, SECOND, GROUPS), name="s.csv"):
    with open(name, "w") as file:
        print(header, *(",".join(map(str, row)) for row in zip(*columns, strict=True)), sep="\n", file=file)
    return name


def audit(*words, status=0):
    assert main(["audit", *map(str, words), "--out=out"]) == status
    with open("out/results.json") as file:
        return json.load(file, parse_constant=pytest.fail)


@pytest.mark.slow
def test_a_table_gives_the_promised_metrics_without_the_training_stack(tmp_path):
    script = (
        "import sys; from fairjax.main import main; status = main(sys.argv[1:]);"
        "sys.exit(status or sorted({'jax', 'flax', 'orbax', 'grain', 'tensorflow_datasets'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "audit", write(), "--out=é", "--fmr=5%"],
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(b"The groups are not served equally.")
    assert b"\\xe9/report.html" in done.stdout
    results = json.loads((tmp_path / "é/results.json").read_text())
    promised = {"eer", "auc", "eer/a", "eer_std", "eer_gini", "eer_ser", "fmr/a", "fnmr/b", "fmr_ratio", "fdr", "garbe"}
    assert results["format"] == 1 and promised <= results["metrics"].keys() & results["intervals"].keys()
    assert results["metrics"]["eer/b"] == equal_error_rate(SCORES[GROUPS == "b"], SAME[GROUPS == "b"])
    figures = {path.name for path in (tmp_path / "é/figures").iterdir()}
    plots = ("det", "scores", "heatmap", "rates", "thresholds")
    assert figures == {f"{name}.{kind}" for name in plots for kind in ("svg", "pdf")}


@pytest.mark.parametrize(
    ("header", "columns", "flags"),
    [
        ("Distance,Is Same,ID 1,ID 2,Group 1,Group 2", (-SCORES, SAME, FIRST, SECOND, GROUPS, GROUPS), []),
        ("score,id1,id2,race", (SCORES, FIRST, SECOND, GROUPS), ["--group-by=race"]),
        ("s,y,p,q,r", (SCORES, SAME, FIRST, SECOND, GROUPS), ["--columns=score=s,same=y,id1=p,id2=q,group=r"]),
    ],
)
def test_other_layouts_give_the_same_audit(header, columns, flags):
    plain, other = audit(write()), audit(write(header, columns), "--overwrite", *flags)
    assert other["intervals"] == plain["intervals"] and other["fingerprints"] == plain["fingerprints"]


def test_yes_no_attributes_of_a_table():
    columns = SCORES, SAME, FIRST < 90, SECOND < 90, FIRST % 3 // 2, FIRST
    results = audit(write("score,same,hat_1,hat_2,dark,age", columns), "--attributes=all", "--rule=either")
    rows = (FIRST < 90) | (SECOND < 90)
    assert results["groups"] == {"eer_std": ["dark", "hat"]}
    assert results["metrics"]["eer/hat"] == equal_error_rate(SCORES[rows], SAME[rows])


def test_embeddings_with_intersections_and_attributes():
    identity = np.arange(120) // 3
    arrays = {"race": np.array([b"x", b"y"])[identity % 2], "sex": identity // 20, "hat": np.arange(120) % 2}
    np.savez("e.npz", embeddings=RNG.normal(size=(120, 4)), identity=identity, **arrays)
    results = audit("e.npz", "--group-by=race,sex", "--attributes=all")
    assert results["groups"]["eer_std"] == ["x & 0", "x & 1", "y & 0", "y & 1"]
    assert {"eer/race=x", "eer/hat", "fmr_ratio/sex"} <= results["metrics"].keys()
    assert results["counts"]["genuine_pairs"] == 120


@pytest.mark.parametrize(
    ("limit", "status", "verdict"), [(50, 0, "passes"), (1.5, 3, "fails"), (7, 4, "too little data")]
)
def test_a_limit_sets_the_exit_status(limit, status, verdict):
    results = audit(write(), "--fmr=0.05", f"--at-most=fmr_ratio={limit}", status=status)
    assert results["limits"] == {"fmr_ratio": [{"at_most": limit, "verdict": verdict}]}


def test_published_score_files(shared_data):
    folder = shared_data / "scores"
    for words, expected in [
        (["--genuine", folder / "exp1_true.txt", "--impostor", folder / "exp1_false.txt"], (0.080963, 0.965005, 0)),
        (["--genuine", folder / "exp2_true.txt", "--impostor", folder / "exp2_false.txt"], (0.044466, 0.992590, 0)),
        ([folder / "dev-1.txt"], (0.062355, 0.947417, 54)),
    ]:
        results = audit(*words, "--overwrite")
        found = results["metrics"]["eer"], results["metrics"]["auc"], results["counts"]["missing_scores"]
        assert found == pytest.approx(expected, abs=1e-6)


def test_lists_may_have_a_header_and_decimal_commas(tmp_path):
    (tmp_path / "g").write_text("Genuine scores\n0,9\n0,8\n\n0,3\n", "utf-16")
    (tmp_path / "i").write_text("NA\n0.5\n# a comment\n#N/A\n0.2\n")
    results = audit("--genuine=g", "--impostor=i")
    assert results["metrics"]["eer"] == pytest.approx(0.41667, abs=1e-5) and results["counts"]["missing_scores"] == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.csv"], "Cannot read absent.csv"),
        (["one.csv"], "one.csv: There is no impostor pair"),
        (["odd.csv"], "--columns=score=NAME"),
        (["s.csv", "--group-by=grup"], "Did you mean 'group'"),
        (["s.csv", "--at-most=fmr_ration=2"], "Did you mean 'fmr_ratio'"),
        (["s.csv", "--fmr=5"], "0.1% is 0.001"),
        (["--genuine=s.csv"], "both --genuine=FILE and --impostor"),
        (["objects.npz"], "Python objects"),
        (["text.npz"], "not an .npz"),
    ],
)
def test_bad_input_ends_with_status_2_and_writes_nothing(tmp_path, capsys, words, message):
    write(), write(name="text.npz"), write("score,same", ([1], [1]), "one.csv"), write("a,b", ([1], [2]), "odd.csv")
    np.savez("objects.npz", embeddings=np.eye(2), identity=np.array([1, None]))
    assert main(["audit", *words, "--out=out"]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_only_the_same_audit_is_replaced_unasked(tmp_path):
    first = audit(write())
    assert (
        audit("s.csv") == first == audit("s.csv", "--fmr=0.1", status=2) != audit("s.csv", "--fmr=0.1", "--overwrite")
    )
    (tmp_path / "run").mkdir()
    (tmp_path / "run/config.json").write_text("{}")
    assert main(["audit", "s.csv", "--out=run", "--overwrite"]) == main(["audit", "s.csv", "--out=s.csv/out"]) == 2
