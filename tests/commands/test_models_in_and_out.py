"""One MixFairFace run, fine-tuned from made-up weights, through `eval`, `embed` and `export`."""

import json
import shutil

import numpy as np
import onnx
import pytest

import fairjax
from fairjax.main import main
from fairjax.models.sources import load_weights
from tests.checkpoints import lowest_cosine, made_up_weights, save_run
from tests.face_files import write_rfw
from tests.models.test_onnx import foreign
from tests.tiny import config_of, flags, log_of, train, write_faces

pytestmark = pytest.mark.slow

SPEC = "labellessface_folder:smoke,mixfairface"
FIRST = made_up_weights({"name": "small_cnn", "embedding_size": 16, "adapter": True}, mean=(0.0,), std=(1.0,))


def fields(root):
    rates = {"optimizer__learning_rate": 1e-7, "train__epochs": 1}
    return {"data__path": root / "faces", "model__pretrained": root / "first", **rates}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    write_faces(root / "faces", people=12, images=6)
    save_run(root / "first", FIRST)
    train(SPEC, root / "run", **fields(root))
    shutil.rmtree(root / "first")
    (root / "foreign").mkdir()
    foreign(root / "foreign", "(float[N,3,4,4] data) => (float[N,48] out)")
    (root / "groups.csv").write_text(
        "identity,group,allow_pickle\n" + "".join(f"person_{i},{'AB'[i % 2]},{'xy'[i < 6]}\n" for i in range(12))
    )
    return root


def test_the_run_began_from_the_pretrained_weights_and_kept_their_scaling(root):
    weights = load_weights(str(root / "run"))
    assert (weights.preprocessing.mean, weights.preprocessing.std) == ((0.0,), (1.0,))
    for name in filter(lambda name: name.startswith("params"), FIRST.arrays):
        np.testing.assert_allclose(weights.arrays[name], FIRST.arrays[name], atol=1e-3)
    assert log_of(root / "run")[-1]["validation/loss"] > 0


def test_only_a_new_run_needs_the_pretrained_weights(root, tmp_path, capsys):
    assert main(flags(SPEC, root / "run", **fields(root))) == 0
    shutil.copytree(root / "run", tmp_path / "stopped", ignore=shutil.ignore_patterns("results.json", "model.*"))
    resumed = train(SPEC, tmp_path / "stopped", **fields(root))
    assert resumed["metrics"] == json.loads((root / "run" / "results.json").read_text())["metrics"]
    assert main(flags(SPEC, tmp_path / "new", **fields(root))) == 2
    assert "first' does not exist" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def embed(model, data, out, *more):
    assert main(["embed", str(model), f"--data={data}", f"--out={out}", *more]) == 0
    return dict(np.load(out))


def test_the_export_embeds_as_the_run_does_and_says_where_it_came_from(root, tmp_path):
    path = tmp_path / "new" / "model.onnx"
    assert main(["export", str(root / "run"), f"--out={path}"]) == 0
    assert [file.name for file in path.parent.iterdir()] == ["model.onnx"]
    described = json.loads(onnx.load(path).metadata_props[0].value)
    assert (described["run"]["folder"], described["run"]["method"]["name"]) == ("run", "mixfairface")
    assert described["preprocessing"]["channel_order"] == "RGB"
    ours, theirs = (embed(model, root / "faces", tmp_path / f"{model.name}.npz") for model in (root / "run", path))
    assert lowest_cosine(ours["embeddings"], theirs["embeddings"]) > 0.9999
    direct = fairjax.load_model(root / "run").embed([root / "faces" / name for name in ours["path"]])
    np.testing.assert_allclose(direct, ours["embeddings"], atol=1e-5)


def test_eval_agrees_with_an_audit_of_the_embeddings_and_keeps_its_output(root, tmp_path, capsys):
    groups = f"--groups={root / 'groups.csv'}"
    arrays = embed(root / "run", root / "faces", tmp_path / "e.npz", groups, "--flip")
    assert {name for name in arrays if "/" not in name} == {
        "format",
        "embeddings",
        "identity",
        "path",
        "group",
        "allow_pickle",
    }
    assert {(name, group) for name, group in zip(arrays["identity"], arrays["group"], strict=True)} == {
        (f"person_{i}", "AB"[i % 2]) for i in range(12)
    }
    command = ["eval", str(root / "run"), f"--data={root / 'faces'}", f"--out={tmp_path / 'eval'}", groups]
    assert main(command) == main(["audit", str(tmp_path / "e.npz"), f"--out={tmp_path / 'audit'}"]) == 0
    assert main([*command, "--no-flip"]) == 2
    assert "differs in: flip" in capsys.readouterr().err
    ours, audited = (
        json.loads((tmp_path / name / "results.json").read_text())["metrics"] for name in ("eval", "audit")
    )
    assert [ours[name] for name in ("eer", "auc", "eer/A")] == [audited[name] for name in ("eer", "auc", "eer/A")]


def test_eval_on_rfw_reports_each_race_and_warns_of_ms1m(root, tmp_path):
    write_rfw(tmp_path / "rfw", bins=True)
    assert main(["eval", str(root / "run"), f"--data={tmp_path / 'rfw'}", f"--out={tmp_path / 'out'}"]) == 0
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert {"eer/African", "eer/Asian", "eer/Caucasian", "eer/Indian"} < set(results["metrics"])
    assert any("MS1M" in warning for warning in results["warnings"])


def test_embed_names_an_unreadable_image_and_leaves_it_out(root, tmp_path, capsys):
    shutil.copytree(root / "faces" / "person_0", tmp_path / "flat")
    (tmp_path / "flat" / "2.png").write_bytes(b"")
    arrays = embed(root / "run", tmp_path / "flat", tmp_path / "e.npz")
    assert "Cannot read 2.png" in capsys.readouterr().err
    assert (arrays["path"].tolist(), len(arrays["embeddings"])) == ([f"{i}.png" for i in (0, 1, 3, 4, 5)], 5)
    assert "identity" not in arrays


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export {root}/run --out={tmp}/kept.onnx", "exists already"),
        ("export {root}/run --out={tmp}/kept.onnx/model.onnx", "is a file"),
        ("export {root}/run --out={tmp}/model", "ends in .onnx"),
        ("export {root}/foreign/m.onnx --out={tmp}/new.onnx", "only be evaluated"),
        ("embed {root}/run --data={root}/faces --out={tmp}/kept.npz", "exists already"),
        ("embed {root}/run --data={root}/faces --out={tmp}/new.npz --crop=0", "--crop is 0"),
        ("embed {root}/run --data={root}/faces --out={tmp}/new.npz --family=magface", "Leave out the family"),
        ("export {root}/run --out={tmp}/new.onnx --mean=0", "Leave out the mean"),
        ("eval {root}/run --data={root}/faces --out={root}/run", "already holds"),
        ("eval {root}/gone --data={root}/faces --out={tmp}/new", "does not exist"),
        ("eval {root}/run --data={root}/faces/person_0 --out={tmp}/new", "who is who"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(root, tmp_path, capsys, command, message):
    for name in ("kept.npz", "kept.onnx"):
        (tmp_path / name).write_text("mine")
    assert main([word.format(root=root, tmp=tmp_path) for word in command.split()]) == 2
    assert message in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"kept.npz": "mine", "kept.onnx": "mine"}


def test_eval_does_not_take_a_uowreg_run_for_a_face_model(root, tmp_path, capsys):
    shutil.copy(root / "run" / "model.safetensors", tmp_path)
    stored = {"format": 1, "config": config_of("uowreg_cmnist:smoke").to_dict()}
    (tmp_path / "config.json").write_text(json.dumps(stored))
    assert main(["eval", str(tmp_path), f"--data={root / 'faces'}", f"--out={tmp_path / 'out'}"]) == 2
    assert "only face verification" in capsys.readouterr().err
