import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fairjax
from fairjax.debias import DebiasMap, fit_map, fitting
from fairjax.errors import InputError
from fairjax.labels.arrays import open_arrays, write_arrays
from fairjax.labels.provenance import ModelSignature, Provenance
from fairjax.main import main
from tests.crowds import crowded, every_step, narrowed

pytestmark = pytest.mark.slow

ARRAYS = crowded(600)


def debias(*words):
    return main(["debias", *map(str, words)])


def fit(folder, arrays, *flags):
    np.savez(folder / "in.npz", **arrays)
    return debias("fit", folder / "in.npz", f"--out={folder / 'map'}", *flags)


def results_of(folder):
    return json.loads((folder / "map" / "results.json").read_text())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("debias")
    # Reading this `group` would be refused, as it is pickled.
    assert fit(root, ARRAYS | {"group": ARRAYS["group"].astype(object)}, "--fmr=1%") == 0
    return root


def test_by_default_it_finds_its_own_groups_and_says_so(root):
    results, page = results_of(root), (root / "map" / "report.html").read_text()
    assert results["debias"]["verdict"] == "helps" and results["debias"]["judged_by"] == [] and results["format"] == 1
    assert results["debias"]["design"] in [each["design"] for each in results["debias"]["attempts"]]
    assert results["intervals"]["change/fmr_gap"][1] < 1
    assert {"faircal/fmr/group 1", "asnorm/fmr/group 1", "change/fnmr/group 2"} <= results["metrics"].keys()
    assert results["metrics"]["falcon/safe_fnmr"] < results["metrics"]["before/safe_fnmr"]
    assert page.index("the safe FNMR") < page.index("The oracle") < page.index("equal groups would show")
    assert results["counts"]["held_out_identities"] == 180
    assert "The map helps" in page and "not a demographic audit" in page and "threshold anew" in page


def test_the_stored_map_is_fitted_to_everyone_and_the_page_says_so(root):
    assert DebiasMap.load(root / "map").digest == fit_map(ARRAYS["embeddings"], ARRAYS["identity"], fmr=0.01).digest
    assert "fitted again, to 600 people" in (root / "map" / "report.html").read_text()


def test_the_page_says_when_the_stored_map_is_the_trials(tmp_path, monkeypatch):
    learn = fitting._learn
    # Faint groups can be found on a fold's people, and then not on everyone.
    monkeypatch.setattr(
        fitting, "_learn", lambda unit, people, *rest: learn(unit, people, *rest) if people.min() < 0 else None
    )
    assert fit(tmp_path, narrowed(600), "--fmr=1%") == 0
    page = (tmp_path / "map" / "report.html").read_text()
    assert results_of(tmp_path)["debias"]["design"] == "lift"
    assert "trial map is stored" in page and "fitted again" not in page
    assert results_of(tmp_path)["counts"]["fitted_identities"] == 420


def test_groups_enter_the_fit_only_on_request(root, tmp_path, capsys):
    arrays = ARRAYS | {"group": np.char.add("<b>$", ARRAYS["group"])}
    assert fit(tmp_path, arrays, "--group-by=group", "--fmr=1%") == 0
    assert DebiasMap.load(tmp_path / "map").digest == DebiasMap.load(root / "map").digest
    printed = capsys.readouterr().out
    assert "The FMR of <b>$usual rises beyond noise" in printed and "The FMR of <b>$rare" not in printed
    metrics = results_of(tmp_path)["metrics"]
    assert metrics["after/fmr/<b>$rare"] < metrics["before/fmr/<b>$rare"] / 3
    assert "<b>" not in (tmp_path / "map" / "report.html").read_text()
    assert fit(tmp_path, arrays, "--fit-groups=group") == 2
    assert fit(tmp_path, arrays, "--fit-groups=group", "--overwrite") == 0
    assert DebiasMap.load(tmp_path / "map").digest != DebiasMap.load(root / "map").digest


def test_it_says_when_there_is_nothing_to_gain_and_apply_repeats_that(tmp_path, capsys):
    assert fit(tmp_path, crowded(300, crowding=0)) == 0
    assert results_of(tmp_path)["debias"]["verdict"] == "not_shown"
    printed = capsys.readouterr()
    assert "leaves the embeddings unchanged" in printed.out and "rests on 300 identities" in printed.err
    (tmp_path / "map" / "results.json").write_text("The verdict travels in the map.")
    shutil.copy(tmp_path / "map" / "map.npz", tmp_path / "copy.npz")
    for index, name in enumerate(("map", "copy.npz")):
        assert debias("apply", tmp_path / name, tmp_path / "in.npz", f"--out={tmp_path / f'{index}.npz'}") == 0
        assert "leaves the embeddings unchanged" in capsys.readouterr().err
        assert (tmp_path / f"{index}.npz").read_bytes() == (tmp_path / "in.npz").read_bytes()


def test_people_and_max_images_choose_the_rows(tmp_path):
    arrays = crowded(200, images=3)
    (tmp_path / "people.txt").write_text("\n".join(map(str, range(100))))
    assert fit(tmp_path, arrays, f"--people={tmp_path / 'people.txt'}", "--max-images=2", "--group-by=group") == 0
    counts = results_of(tmp_path)["counts"]
    assert (counts["fitted_identities"], counts["held_out_images"]) == (100, 60)
    assert "200 of 600" in (tmp_path / "map" / "report.html").read_text()


def with_row(value):
    embeddings = ARRAYS["embeddings"].copy()
    embeddings[7] = value
    return ARRAYS | {"embeddings": embeddings}


@pytest.mark.parametrize(
    ("arrays", "flags", "message"),
    [
        (with_row(np.nan), [], "first is row 7"),
        (with_row(np.inf), [], "first is row 7"),
        (with_row(0), [], "first is row 7"),
        (crowded(59), [], "59 identities, and a fit needs at least 60"),
        (crowded(100, images=1), [], "0 identities have two or more"),
        (ARRAYS | {"identity": np.arange(5)}, [], "Give one value each"),
        ({"embeddings": ARRAYS["embeddings"]}, [], "has no 'identity'"),
        (ARRAYS, ["--group-by=groups"], "Did you mean 'group'"),
        (ARRAYS, ["--group-by=identity"], "past the limit of 40"),
        (ARRAYS | {"group": np.full(1200, "a")}, ["--group-by=group"], "no gap to judge"),
        (ARRAYS | {"group": np.full(1200, "")}, ["--fit-groups=group"], "needs two groups"),
        (ARRAYS, ["--columns=group=group"], "read only on request"),
        (ARRAYS, ["--max-images=1"], "--max-images is 1"),
        (ARRAYS, ["--holdout=0"], "--holdout is 0"),
    ],
)
def test_fit_refuses_bad_input_and_writes_nothing(tmp_path, capsys, arrays, flags, message):
    assert fit(tmp_path, arrays, *flags) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "map").exists()


def test_the_least_input_gets_a_report(tmp_path):
    arrays = {name: values[np.r_[0:20, 20:120:2]] for name, values in crowded(60).items()}
    assert fit(tmp_path, arrays, "--holdout=0.1") == 0
    assert results_of(tmp_path)["debias"]["verdict"] == "not_shown"


def test_fit_keeps_a_map_that_was_saved_from_python(root, tmp_path, capsys):
    DebiasMap.load(root / "map").save(tmp_path / "map")
    assert fit(tmp_path, ARRAYS, "--overwrite") == 2 and "from something else" in capsys.readouterr().err


def test_apply_keeps_every_other_array_and_maps_a_file_only_once(root, tmp_path, capsys):
    others = {"path": np.array(["é", "b"]), "pickled": np.array([{"a": 1}]), "format": np.array("RGB")}
    features = ARRAYS["embeddings"][:2].astype(np.float16)
    np.savez_compressed(tmp_path / "in.npz", features=features, **others)
    common = ["apply", root / "map", "--columns=embeddings=features"]
    assert debias(*common, tmp_path / "in.npz", f"--out={tmp_path / 'out.npz'}") == 0
    found = np.load(tmp_path / "out.npz", allow_pickle=True)
    assert found.files == ["features", *others] and all(np.array_equal(found[name], others[name]) for name in others)
    np.testing.assert_array_equal(found["features"], DebiasMap.load(root / "map").apply(features))
    assert debias(*common, tmp_path / "out.npz", f"--out={tmp_path / 'twice.npz'}") == 2
    assert debias(*common, tmp_path / "in.npz", f"--out={tmp_path / 'in.npz'}") == 2
    errors = capsys.readouterr().err
    assert "through a map already" in errors and "exists already" in errors


@pytest.mark.parametrize(("offset", "warned"), [(2, False), (-2, True)])
def test_apply_warns_of_another_models_embeddings(tmp_path, capsys, offset, warned):
    every_step(ARRAYS | {"embeddings": ARRAYS["embeddings"] + 2}).save(tmp_path)
    np.savez(tmp_path / "in.npz", embeddings=crowded(5, seed=1)["embeddings"] + offset)
    assert debias("apply", tmp_path, tmp_path / "in.npz", f"--out={tmp_path / 'out.npz'}") == 0
    assert ("lie far from" in capsys.readouterr().err) == warned


def embedded_by(path, model, probe, feeding="--mean=0"):
    write_arrays(path, ARRAYS, comment=Provenance(model=ModelSignature(model, feeding, probe)).comment())


@pytest.mark.parametrize(
    ("model", "probe", "more", "status"),
    [
        ("a", [1, 0], {}, 0),
        ("an export", [2, 0.001], {}, 0),
        ("a", [1, 0], {"feeding": "--mean=1"}, 2),
        ("fine-tuned", [1, 0.2], {}, 2),
        ("wider", [1, 0, 0], {}, 2),
    ],
)
def test_apply_takes_only_the_embeddings_of_the_map_s_model(root, tmp_path, model, probe, more, status):
    dataclasses.replace(DebiasMap.load(root / "map"), model=ModelSignature("a", "--mean=0", (1, 0))).save(tmp_path)
    embedded_by(tmp_path / "in.npz", model, probe, **more)
    assert debias("apply", tmp_path, tmp_path / "in.npz", f"--out={tmp_path / 'out.npz'}") == status
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("out.npz")] == ([] if status else [0o600])


def test_no_gate_passes_on_the_people_whom_a_map_was_fitted_to(root, tmp_path):
    np.savez(tmp_path / "others.npz", **crowded(5, seed=1))
    for number, (source, stops) in enumerate([(root / "in.npz", [True]), (tmp_path / "others.npz", [])]):
        assert debias("apply", root / "map", source, f"--out={tmp_path / str(number)}.npz") == 0
        with open_arrays(tmp_path / f"{number}.npz") as arrays:
            assert [doubt.stops_pass for doubt in arrays.provenance.doubts] == stops


def test_a_map_that_harms_is_not_stored(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("fairjax.debias.trial.verdict", lambda *_, **__: "harms")
    assert fit(tmp_path, ARRAYS) == 0
    assert "leaves the embeddings unchanged" in " ".join(capsys.readouterr().out.split())
    stored = DebiasMap.load(tmp_path / "map")
    assert (stored.verdict, stored.design) == ("harms", "none")


def test_save_replaces_no_other_map(root, tmp_path):
    fitted = DebiasMap.load(root / "map")
    fitted.save(tmp_path)
    fitted.save(tmp_path)
    with pytest.raises(InputError, match="holds another map"):
        DebiasMap(fitted.centre).save(tmp_path)
    assert DebiasMap.load(tmp_path).digest == fitted.digest


def test_a_mapped_file_is_refused_by_another_map_and_by_fit(root, tmp_path, capsys):
    assert debias("apply", root / "map", root / "in.npz", f"--out={tmp_path / 'fair.npz'}") == 0
    fit_map(ARRAYS["embeddings"][:200], ARRAYS["identity"][:200]).save(tmp_path / "other")
    assert debias("apply", tmp_path / "other", tmp_path / "fair.npz", f"--out={tmp_path / 'twice.npz'}") == 2
    assert debias("fit", tmp_path / "fair.npz", f"--out={tmp_path / 'map'}") == 2
    assert capsys.readouterr().err.count("through a map already") == 2


@pytest.mark.parametrize(
    ("arrays", "folder", "message"),
    [
        (crowded(5, size=16), "map", "have 16 values each, but the fit was to 32"),
        (with_row(np.nan), "map", "first is row 7"),
        (ARRAYS, ".", "holds no map.npz"),
        (ARRAYS, "in.npz", "fairjax did not write it"),
    ],
)
def test_apply_refuses_bad_input_and_writes_nothing(root, tmp_path, capsys, arrays, folder, message):
    np.savez(tmp_path / "in.npz", **arrays)
    assert debias("apply", root / folder, tmp_path / "in.npz", f"--out={tmp_path / 'out.npz'}") == 2
    assert message in capsys.readouterr().err and [path.name for path in tmp_path.iterdir()] == ["in.npz"]


def test_fit_apply_and_audit_never_import_jax(tmp_path):
    np.savez(tmp_path / "in.npz", **crowded(70))
    script = """
import sys
from fairjax.main import main
for command in ("debias fit in.npz --out=map", "debias apply map in.npz --out=fair.npz", "audit fair.npz --out=audit"):
    assert main(command.split()) == 0 and "jax" not in sys.modules, command
"""
    environment = os.environ | {"PYTHONPATH": str(Path(fairjax.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
