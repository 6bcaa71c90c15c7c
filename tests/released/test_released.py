"""What each release stored still opens with the same numbers, and what it offered is still there.

freeze.py wrote the folders beside this file. Never rewrite one to make a test pass: users hold files like them.
"""

import fnmatch
import functools
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import fairjax
from fairjax.config.resuming import resumed_config, stored_fields
from fairjax.debias import DebiasMap
from fairjax.files import to_plain
from fairjax.main import main
from tests.released import surface

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/record.json"))
(LAST,) = (folder for folder in RELEASES if (folder / "surface.json").exists())
# Another CPU rounds differently, and a few training steps magnify that.
TRAINED = {"rel": 2e-3, "abs": 2e-4}
COMPUTED = {"rel": 1e-4, "abs": 1e-5}
# A rate of a tiny test set jumps when one pair or image changes sides.
RATE = {"abs": 0.05}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


def each_stored(*patterns, but=""):
    """Runs a test on each thing that a release stored under a name that matches."""
    stored = [(folder, name) for folder in RELEASES for name in read(folder / "record.json")["commands"] if name != but]
    cases = [(folder, name) for folder, name in stored if any(fnmatch.fnmatch(name, each) for each in patterns)]
    return pytest.mark.parametrize(("release", "name"), cases, ids=[f"{folder.name}/{name}" for folder, name in cases])


@pytest.fixture
def commands(release, tmp_path, monkeypatch):
    """Moves into a copy of the release's folder, and returns the command that wrote each thing in it."""
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "copy"))
    return read("record.json")["commands"]


def read(path):
    return json.loads(Path(path).read_text("utf-8"))


def run(command):
    assert main(command.split()) == 0


def log_of(folder):
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def assert_holds(found, wanted, tolerance, where=""):
    """Every number in `wanted` is in `found`, in the same place. `found` may hold more, and text may change."""
    if isinstance(wanted, dict):
        for key, value in wanted.items():
            assert key in found, f"{where}/{key} is gone"
            assert_holds(found[key], value, tolerance, f"{where}/{key}")
    elif isinstance(wanted, list):
        assert len(found) == len(wanted), where
        for index, value in enumerate(wanted):
            assert_holds(found[index], value, tolerance, f"{where}/{index}")
    elif isinstance(wanted, int | float):
        assert found == pytest.approx(wanted, **tolerance), where


def assert_same_training(folder, log, metrics):
    smooth = ("step", "epoch", "loss", "learning_rate", "validation/loss", "margin/mean", "margin/std")
    assert_holds(log_of(folder), [{name: line[name] for name in smooth if name in line} for line in log], TRAINED)
    found = read(f"{folder}/results.json")["metrics"]
    assert metrics.keys() <= found.keys()
    main_ones = [name for name in metrics if name.endswith(("/auc", "/eer", "accuracy", "/map_given_code"))]
    # Those releases fitted the probe for the bias on the training rows.
    main_ones = [name for name in main_ones if "/bias_" not in name]
    assert main_ones
    assert_holds(found, {name: metrics[name] for name in main_ones}, RATE)


def assert_same_arrays(found, wanted):
    with np.load(found) as new, np.load(wanted) as old:
        assert new["embeddings"] == pytest.approx(old["embeddings"], rel=1e-3, abs=1e-4)
        for name in set(old) - {"embeddings", "format"}:
            assert new[name].tolist() == old[name].tolist()


@each_stored("unfinished/joint")
def test_an_unfinished_run_whose_finder_of_groups_is_gone_is_given_the_way_on(commands, name, capsys):
    assert main(f"{commands[name]} --workdir={name}".split()) == 2
    assert "the release that began it" in capsys.readouterr().err


@pytest.mark.slow
@each_stored("unfinished/*", but="unfinished/joint")
def test_an_unfinished_run_resumes_with_its_stored_settings(commands, name, capsys):
    run(f"{commands[name]} --workdir={name}")
    assert "Resuming" in capsys.readouterr().err
    assert_same_training(name, **read("record.json")["resumed"][name])


@pytest.mark.slow
@each_stored("finished/*")
def test_a_finished_run_opens_and_is_left_as_it_is(commands, release, name):
    run(f"{commands[name]} --workdir={name}")
    for file in ("results.json", "metrics.jsonl", "model.safetensors"):
        assert Path(name, file).read_bytes() == (release / name / file).read_bytes()
    opened, stored = fairjax.open_run(name), read(f"{name}/results.json")
    assert opened.results.metrics == stored["metrics"]
    assert opened.results.warnings == stored["warnings"]
    assert opened.state.step == log_of(name)[-1]["step"]


@pytest.mark.slow
@each_stored("*.npz")
def test_runs_packs_and_maps_give_the_stored_embeddings(commands, name):
    run(f"{commands[name]} --out=again.npz")
    assert_same_arrays("again.npz", name)


def test_an_onnx_file_and_a_new_export_embed_as_their_run_did(commands):
    run(f"{commands['model.onnx']} --out=again.onnx")
    with np.load("embeddings.npz") as stored:
        for model in ("model.onnx", "again.onnx"):
            found = fairjax.load_model(model).embed([f"faces/{path}" for path in stored["path"]])
            assert found == pytest.approx(stored["embeddings"], rel=1e-3, abs=1e-4)


def test_a_map_and_its_onnx_files_give_the_stored_rows(commands):
    run(f"{commands['map.onnx']} --out=again.onnx")
    with np.load("embeddings.npz") as plain, np.load("mapped.npz") as mapped:
        rows, wanted = plain["embeddings"], mapped["embeddings"]
    assert DebiasMap.load("map").apply(rows) == pytest.approx(wanted, **COMPUTED)
    for file in ("map.onnx", "again.onnx"):
        session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        assert session.run(None, {session.get_inputs()[0].name: rows})[0] == pytest.approx(wanted, **COMPUTED)


def test_mapped_embeddings_are_not_mapped_twice(commands):
    assert main(["debias", "apply", "map", "mapped.npz", "--out=twice.npz"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["audit", "embeddings_audit", "evaluation"])
def test_the_same_command_repeats_an_audit_in_its_own_folder(commands, release, name):
    run(f"{commands[name]} --out={name}")
    found, stored = read(f"{name}/results.json"), read(release / name / "results.json")
    if name == "audit":
        assert_holds(found, {"metrics": stored["metrics"]}, COMPUTED)
    else:  # Cosines are rounded in float32.
        assert stored["metrics"].keys() <= found["metrics"].keys()
        rates = {key: value for key, value in stored["metrics"].items() if key.startswith(("eer/", "auc"))}
        assert rates
        assert_holds(found["metrics"], rates, {"abs": 0.005})


@pytest.mark.slow
def test_stored_audits_compare_as_they_did_even_with_a_new_one(commands, release):
    stored = read(release / "comparison/results.json")
    run(f"{commands['comparison']} --out=comparison --overwrite")
    assert_holds(read("comparison/results.json"), {key: stored[key] for key in ("metrics", "intervals")}, COMPUTED)
    shutil.rmtree("other_audit")
    run(f"{commands['other_audit']} --out=other_audit")
    run(f"{commands['comparison']} --out=comparison --overwrite")
    assert_holds(read("comparison/results.json"), {"metrics": stored["metrics"]}, COMPUTED)


@pytest.mark.slow
@each_stored("finished/*", "probe", "search", "evaluation")
def test_stored_results_can_be_compared(commands, name):
    run(f"compare {name} --out=new")
    assert Path("new/report.html").stat().st_size


def broken_calls(old, new):
    """Returns the parameters that would break a call that was valid, given both lists from `surface.parameters`."""
    now = {text.split()[0]: (position, *text.split(" ", 2)[1:]) for position, text in enumerate(new)}
    broken = []
    for position, text in enumerate(old):
        name, kind, *default = text.split(" ", 2)
        new_position, new_kind, *new_default = now.pop(name, (None, None))
        if kind == "keyword_only":
            fits = new_kind in ("keyword_only", "positional_or_keyword")
        else:
            fits = new_kind == kind and (new_position == position or kind == "var_keyword")
        if not fits or (default and not new_default):
            broken.append(name)
    return broken + [name for name, (_, kind, *default) in now.items() if not default and not kind.startswith("var_")]


def test_every_public_name_takes_its_arguments_and_has_its_attributes():
    broken = []
    for name, old in read(LAST / "surface.json")["names"].items():
        value = surface.find(name)
        if "parameters" in old:
            broken += [f"{name}({at})" for at in broken_calls(old["parameters"], surface.parameters(value))]
        present = {*getattr(value, "__dataclass_fields__", ()), *dir(value)}
        broken += [f"{name}.{attribute}" for attribute in old.get("attributes", []) if attribute not in present]
        for method, parameters in old.get("methods", {}).items():
            if hasattr(value, method):
                now = surface.parameters(getattr(value, method))
                broken += [f"{name}.{method}({at})" for at in broken_calls(parameters, now)]
    assert broken == []


def test_every_flag_is_still_there_and_no_new_one_is_required():
    for verb, old in read(LAST / "surface.json")["flags"].items():
        new = surface.flags(verb)
        assert old.keys() <= new.keys()
        for flag, was in old.items():
            assert new[flag]["switch"] == was["switch"], flag
            assert not new[flag]["choices"] or set(was["choices"]) <= set(new[flag]["choices"]), flag
        required = {flag for flag in new if new[flag]["required"]}
        assert required <= {flag for flag in old if old[flag]["required"]}


@pytest.mark.parametrize("folder", [Path(__file__).parents[2], LAST], ids=["shipped", "copied_by_a_user"])
def test_every_config_field_is_still_there_or_has_an_upgrade_step(folder):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")
    for name, variants in read(LAST / "recipes.json").items():
        for variant, change in variants.items():
            old = variants[""]["sets"] | change["sets"]
            new = surface.fields(folder / "configs" / f"{name}.py", variant)
            for field in old.keys() - set(change["drops"]):
                is_there = type(new.get(field)) is type(old[field])
                assert is_there or f"`{field}`" in changelog, f"{name}:{variant} {field}"


def nested(fields):
    config = {}
    for name, value in fields.items():
        *sections, field = name.split(".")
        functools.reduce(lambda section, part: section.setdefault(part, {}), sections, config)[field] = value
    return config


def test_a_run_of_any_released_recipe_resumes_with_every_field_as_it_was(release):
    for name, variants in read(release / "recipes.json").items():
        for variant in variants.keys() - {"joint"}:  # Its finder of groups is gone, which is tested above.
            old = variants[""]["sets"] | variants[variant]["sets"]
            stored = {"config": nested({field: old[field] for field in old.keys() - set(variants[variant]["drops"])})}
            resumed = resumed_config(fairjax.load_config(f"{name}:{variant}"), stored, f"{name}:{variant}")
            assert stored_fields({"config": to_plain(resumed.to_dict())}) == stored_fields(stored), f"{name}:{variant}"
