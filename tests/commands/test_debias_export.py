import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest

import fairjax
from fairjax.debias import DebiasMap
from fairjax.labels.arrays import write_arrays
from fairjax.labels.provenance import MIRRORED, Provenance
from fairjax.main import main
from fairjax.outputs.archives import open_arrays
from tests import tiny
from tests.checkpoints import made_up_weights, save_run
from tests.crowds import crowded, every_step

ARRAYS = crowded(300)
IMAGES = list(np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3), np.uint8))


def debias(*words):
    return main(["debias", *map(str, words)])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("debias")
    every_step(ARRAYS).save(root / "map")
    return root


@pytest.mark.slow
@pytest.mark.parametrize("without", [(), ("lift",), ("recentring",), ("lift", "recentring")], ids=str)
def test_the_map_alone_runs_in_onnx_runtime(root, tmp_path, without):
    fitted = dataclasses.replace(DebiasMap.load(root / "map"), **dict.fromkeys(without))
    fitted.save(tmp_path)
    assert debias("export", tmp_path, f"--out={tmp_path / 'map.onnx'}") == 0
    onnx.checker.check_model(tmp_path / "map.onnx", full_check=True)
    rows = 20 * ARRAYS["embeddings"][:50].astype(np.float32)
    (found,) = onnxruntime.InferenceSession(tmp_path / "map.onnx").run(None, {"embedding": rows})
    np.testing.assert_allclose(found, fitted.apply(rows), atol=1e-4)


@pytest.mark.parametrize("images", ["112 pixels", f"112 pixels{MIRRORED}"])
def test_the_threshold_travels_unless_mirror_images_were_added(tmp_path, capsys, images):
    write_arrays(tmp_path / "e.npz", ARRAYS, comment=Provenance(facts={"Images": images}).comment())
    assert debias("fit", tmp_path / "e.npz", "--fit-groups=group", "--fmr=0.01", f"--out={tmp_path / 'map'}") == 0
    threshold = DebiasMap.load(tmp_path / "map").threshold
    assert (threshold is None) == images.endswith(MIRRORED)
    assert debias("apply", tmp_path / "map", tmp_path / "e.npz", f"--out={tmp_path / 'mapped.npz'}") == 0
    with open_arrays(tmp_path / "mapped.npz") as arrays:
        assert arrays.provenance.threshold == threshold
    capsys.readouterr()
    assert debias("export", tmp_path / "map", f"--out={tmp_path / 'map.onnx'}") == 0
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "map.onnx").metadata_props}
    assert metadata.get("threshold") == (threshold and repr(threshold))
    assert (f"{threshold:.4f}" if threshold else "no threshold") in capsys.readouterr().out


def write_foreign_model(path, *, opset=11, dtype=np.float32, batch="N", size=32, scales=False, seed=0):
    """One convolution, whose output is [batch, size, 1, 1] and not normalised. It may scale pixels, as MXNet's do."""
    make, kind = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    values = {"kernel": np.random.default_rng(seed).standard_normal((size, 3, 16, 16))}
    nodes = [make.make_node("Conv", ["scaled" if scales else "pixels", "kernel"], ["embedding"])]
    if scales:
        values |= {"mean": 127.5, "scale": 1 / 128}
        nodes[:0] = [
            make.make_node("Sub", ["pixels", "mean"], ["c"]),
            make.make_node("Mul", ["c", "scale"], ["scaled"]),
        ]
    constants = [onnx.numpy_helper.from_array(np.asarray(value, dtype), name) for name, value in values.items()]
    inputs = [make.make_tensor_value_info("pixels", kind, [batch, 3, 16, 16])]
    if opset < 10:  # Old files list their constants as inputs.
        inputs += [make.make_tensor_value_info(each.name, kind, each.dims) for each in constants]
    output = make.make_tensor_value_info("embedding", kind, [batch, size, 1, 1])
    graph = make.make_graph(nodes, "foreign", inputs, [output], constants)
    onnx.save(
        make.make_model(graph, opset_imports=[make.make_opsetid("", opset)], ir_version=3 + 5 * (opset > 9)), path
    )


def check_joined(root, model, out):
    assert debias("export", root / "map", f"--model={model}", f"--out={out}") == 0
    onnx.checker.check_model(out, full_check=True)
    wanted = DebiasMap.load(root / "map").apply(fairjax.load_model(model).embed(IMAGES))
    np.testing.assert_allclose(fairjax.load_model(out).embed(IMAGES), wanted, atol=2e-3)


@pytest.mark.parametrize("kind", [{"opset": 9, "scales": True}, {"batch": 1}, {"opset": 18, "dtype": np.float16}])
def test_the_map_joins_a_foreign_onnx_model(root, tmp_path, kind):
    write_foreign_model(tmp_path / "model.onnx", **kind)
    check_joined(root, tmp_path / "model.onnx", tmp_path / "joined.onnx")


@pytest.mark.slow
def test_the_map_joins_a_run_once(root, tmp_path, capsys):
    save_run(tmp_path / "run", made_up_weights({"name": "small_cnn", "embedding_size": 32}, mean=(0.0,), std=(1.0,)))
    check_joined(root, tmp_path / "run", tmp_path / "joined.onnx")
    assert debias("export", root / "map", f"--model={tmp_path / 'joined.onnx'}", f"--out={tmp_path / 'b.onnx'}") == 2
    assert "already ends in a map" in capsys.readouterr().err
    faces = tiny.write_faces(tmp_path / "faces")
    for model, status in (("run", 0), ("joined.onnx", 2)):
        assert main(["embed", str(tmp_path / model), f"--data={faces}", f"--out={tmp_path / model}.npz"]) == 0
        assert debias("apply", root / "map", f"{tmp_path / model}.npz", f"--out={tmp_path}/{status}.npz") == status
    assert "through a map already" in capsys.readouterr().err


def test_a_models_flags_need_a_model(root, tmp_path, capsys):
    assert debias("export", root / "map", "--backbone=my:net", f"--out={tmp_path / 'map.onnx'}") == 2
    assert "describe a --model" in capsys.readouterr().err


@pytest.mark.parametrize(("kind", "message"), [({"size": 8}, "have 8 values each"), ({"opset": 7}, "opset 7")])
def test_a_model_that_does_not_fit_is_refused(root, tmp_path, capsys, kind, message):
    write_foreign_model(tmp_path / "model.onnx", **kind)
    assert debias("export", root / "map", f"--model={tmp_path / 'model.onnx'}", f"--out={tmp_path / 'b.onnx'}") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "b.onnx").exists()


def test_a_joined_model_takes_any_batch_and_keeps_its_other_outputs_and_its_feeding(root, tmp_path):
    write_foreign_model(tmp_path / "model.onnx")
    model = onnx.load(tmp_path / "model.onnx")
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1  # As insightface's w600k_mbf.onnx has it.
    model.graph.node.append(onnx.helper.make_node("ReduceL2", ["embedding"], ["norm"], axes=[1, 2, 3], keepdims=0))
    model.graph.output.insert(0, onnx.helper.make_tensor_value_info("norm", onnx.TensorProto.FLOAT, ["N"]))
    onnx.save(model, tmp_path / "model.onnx")
    flags = [f"--model={tmp_path / 'model.onnx'}", "--mean=0,10,20", "--std=255", "--channels=bgr"]
    assert debias("export", root / "map", *flags, f"--out={tmp_path / 'joined.onnx'}") == 0
    outputs = onnxruntime.InferenceSession(tmp_path / "joined.onnx").get_outputs()
    assert [(output.name, output.shape) for output in outputs] == [("norm", ["N"]), ("embedding", ["N", 32])]
    plain = fairjax.load_model(tmp_path / "model.onnx", mean=(0, 10, 20), std=255, channels="bgr").embed(IMAGES)
    wanted = DebiasMap.load(root / "map").apply(plain)
    np.testing.assert_allclose(fairjax.load_model(tmp_path / "joined.onnx").embed(IMAGES), wanted, atol=2e-3)


def test_a_map_joins_only_the_model_that_it_was_fitted_to(root, tmp_path, capsys):
    write_foreign_model(tmp_path / "own.onnx")
    write_foreign_model(tmp_path / "converted.onnx", dtype=np.float16)
    write_foreign_model(tmp_path / "other.onnx", seed=1)
    faces = tiny.write_faces(tmp_path / "faces", people=2)
    assert main(["embed", str(tmp_path / "own.onnx"), f"--data={faces}", f"--out={tmp_path / 'e.npz'}"]) == 0
    with open_arrays(tmp_path / "e.npz") as arrays:
        dataclasses.replace(DebiasMap.load(root / "map"), model=arrays.provenance.model).save(tmp_path / "map")
    capsys.readouterr()
    for number, (folder, name, flags, status, message) in enumerate(
        [
            (tmp_path, "own", [], 0, ""),
            (tmp_path, "converted", [], 0, ""),
            (tmp_path, "other", [], 2, "is not the model"),
            (tmp_path, "own", ["--channels=bgr"], 2, "fed in another way"),
            (root, "own", [], 0, "does not record which model"),
        ]
    ):
        out = tmp_path / f"{number}.onnx"
        assert debias("export", folder / "map", f"--model={tmp_path / name}.onnx", *flags, f"--out={out}") == status
        errors = capsys.readouterr().err
        assert out.exists() == (status == 0)
        assert message in errors if message else "WARNING" not in errors
