"""`evaluate`, `embed`, `detect` and `align` from Python, with models from files and as functions."""

import itertools
import json
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from fairjax import InputError, load_model
from fairjax.debias import fit_map
from fairjax.embedding.faces import align, detect
from fairjax.jobs.embed import embed
from fairjax.jobs.eval import evaluate
from fairjax.jobs.report import write_report
from fairjax.labels.columns import Columns
from fairjax.labels.embeddings import Embeddings
from fairjax.main import main
from fairjax.models.detection import yunet
from tests.crowds import crowded
from tests.models.test_onnx import foreign
from tests.photographs import photograph, points_of, see_squares, write_yunet

SQUARE = (30, 20, 60)
PEOPLE = {"identity": [f"p{person}" for person in range(12)], "group": ["A", "B"] * 6}
DETECT = {"detector": "yunet.onnx"}


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    """Twelve people with three photographs each. One of group B's has no face."""
    monkeypatch.setattr(yunet.YuNet, "__call__", see_squares)
    monkeypatch.setattr("fairjax.jobs.writing.write_page", lambda *_, **__: None)
    monkeypatch.chdir(tmp_path)
    write_yunet(tmp_path / "yunet.onnx")
    foreign(tmp_path, "(float[N,3,112,112] data) => (float[N,48] out)", POOLING)
    for person, image in itertools.product(range(12), range(3)):
        Path(f"photos/p{person}").mkdir(parents=True, exist_ok=True)
        tint = (80 * (person % 4) + image, 100 * (person // 4))
        photograph((160, 100), SQUARE, tint=tint).save(f"photos/p{person}/{image}.bmp")
    photograph((160, 100)).save("photos/p1/0.bmp")
    Path("groups.csv").write_text("identity,group\n" + "".join(f"p{i},{'AB'[i % 2]}\n" for i in range(12)))
    return tmp_path


POOLING = "a = AveragePool<kernel_shape=[28,28], strides=[28,28]>(data) out = Flatten(a)"


def pooled(images):
    """What m.onnx computes."""
    blocks = (images / 127.5 - 1).reshape(-1, 4, 28, 4, 28, 3).mean(axis=(2, 4))
    return blocks.transpose(0, 3, 1, 2).reshape(-1, 48)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("--detector=yunet.onnx", DETECT),
        ("--no-flip --fmr=0.1 --reference=A", {"flip": False, "fmr": 0.1, "reference": "A"}),
        ("--where=group=B --max-images=2 --crop=0.9", {"where": {"group": "B"}, "max_images": 2, "crop": 0.9}),
    ],
)
def test_evaluate_gives_its_command_s_results(root, flags, arguments):
    results = evaluate("m.onnx", "photos", groups="groups.csv", **arguments)
    assert not any(root.glob("**/*.npz"))
    assert main(f"eval m.onnx --data=photos --groups=groups.csv --out=out {flags}".split()) == 0
    write_report(results, "ours")
    assert json.loads(Path("ours/results.json").read_text()) == json.loads(Path("out/results.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray, np.ndarray.tolist, np.squeeze])
def test_a_function_gives_what_the_same_model_in_a_file_does(convert):
    wanted = embed("m.onnx", "photos", flip=True, **DETECT)
    found = embed(lambda images: convert(pooled(images)), "photos", flip=True, **DETECT)
    np.testing.assert_allclose(found.values, wanted.values, atol=1e-4)
    assert found.causes.tolist() == wanted.causes.tolist()


def test_a_pytorch_module_may_need_gradients_and_write_to_its_input():
    torch = pytest.importorskip("torch")
    weight = torch.ones(1, requires_grad=True)

    def model(images):
        output = weight * torch.from_numpy(pooled(images))
        torch.from_numpy(images).zero_()
        return output.bfloat16()

    found, wanted = (embed(each, "photos", flip=True, **DETECT).values for each in (model, pooled))
    np.testing.assert_allclose(found, wanted, atol=0.02)


def test_embeddings_audit_as_their_model_does_even_from_a_file():
    wanted = evaluate(pooled, "photos", groups="groups.csv", **DETECT).metrics
    faces = embed(pooled, "photos", groups=PEOPLE, flip=True, **DETECT)
    faces.save("faces.npz")
    assert wanted["fta/B"] == 1 / 18
    assert evaluate(faces).metrics == wanted
    assert evaluate(Embeddings.load("faces.npz")).metrics == wanted
    assert evaluate(faces, groups=PEOPLE | {"group": ["A", "C"] * 6}).metrics["fta/C"] == 1 / 18


@pytest.mark.slow
@pytest.mark.parametrize("how", ["raises", "gives NaN"])
def test_an_image_on_which_the_function_fails_is_a_failure_to_acquire(monkeypatch, how):
    monkeypatch.setattr("fairjax.embedding.function.FunctionModel.images_at_once", 2)
    first = embed(pooled, "photos", **DETECT).values[:3]

    def model(images):
        rows = pooled(images)
        is_first = np.isclose(rows[:, None], first, atol=1e-6).all(axis=2).any(axis=1)
        if is_first.any() and how == "raises":
            raise OSError("too dark")
        return np.where(is_first[:, None], np.nan, rows)

    faces = embed(model, "photos", groups=PEOPLE, **DETECT)
    assert "p0" not in faces.identity
    assert len(faces.values) == 32
    assert faces.causes[0].startswith("the model failed: " + ("OSError: too dark" if how == "raises" else "Value"))
    results = evaluate(faces)
    assert results.metrics["fta/A"] == 3 / 18
    assert any("the model failed: 3" in warning for warning in results.warnings)
    assert "p0" not in " ".join(results.warnings)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda images: images.permute(0, 3, 1, 2), "failed on all .* no attribute 'permute'"),
        (lambda images: {"embedding": pooled(images)}, "returned a dict"),
        (lambda images: pooled(images)[:1], r"shape \(1, 48\)"),
        (lambda images: pooled(images) - pooled(images).mean(axis=0), "evaluation mode"),
    ],
)
def test_a_function_that_cannot_work_is_refused_on_a_sample(model, message):
    sizes = []
    with pytest.raises(InputError, match=message):
        evaluate(lambda images: sizes.append(len(images)) or model(images), "photos", **DETECT)
    assert max(sizes) <= 16


@pytest.mark.parametrize("verb", [embed, evaluate])
def test_the_warnings_that_a_notebook_keeps_name_nobody(caplog, verb):
    with caplog.at_level("WARNING", logger="fairjax"):
        verb(pooled, "photos", groups={name: column[:-1] for name, column in PEOPLE.items()}, **DETECT)
    assert "no row for 1 of the 12" in caplog.text
    assert "p11" not in caplog.text


def test_a_function_that_forgets_to_scale_is_told_how():
    def model(images):
        """Beyond the range that it expects, it sees only what differs between one person's photographs."""
        rows = images.reshape(len(images), -1, 3).mean(axis=1, dtype=np.float64)
        return np.sin(1000 * rows) if images.max() > 3 else rows

    with pytest.raises(InputError, match=r"fed wrongly.*127\.5.*in the function"):
        evaluate(model, "photos", **DETECT)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((pooled,), "Give the images"), ((7, "photos"), "is a int"), ((pooled, ["a.bmp"]), "must be the path")],
)
def test_arguments_of_another_kind_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        evaluate(*arguments)


def test_a_split_keeps_people_apart_with_their_failures():
    faces = embed(pooled, "photos", **DETECT)
    first, second = faces.split(0.25)
    assert len(set(first.identity)) == 3
    assert not set(first.identity) & set(second.identity)
    assert len(first.causes) + len(second.causes) == 36
    one = faces.of_people(["p1"])
    assert one.causes.tolist() == ["no face", "", ""]
    np.testing.assert_array_equal(one.values, faces.values[faces.identity == "p1"])
    with pytest.raises(InputError, match="embedded already"):
        evaluate(one, "photos")


@pytest.mark.slow
def test_a_map_keeps_the_labels_and_doubts_its_own_people():
    arrays = crowded(300)
    values = arrays.pop("embeddings")
    fitting, others = Embeddings(values, Columns.of_arrays(arrays, "crowd"), np.full(len(values), "")).split(0.8)
    repair = fit_map(fitting.values, fitting.identity)
    mapped = repair.apply(others)
    np.testing.assert_array_equal(mapped.values, repair.apply(others.values))
    np.testing.assert_array_equal(mapped.identity, others.identity)
    assert not mapped.provenance.doubts
    assert [doubt.stops_pass for doubt in repair.apply(fitting).provenance.doubts] == [True]
    with pytest.raises(InputError, match="already"):
        repair.apply(mapped)


def test_detect_and_align_give_the_crops_that_are_embedded():
    paths = ["photos/p0/0.bmp", "photos/p1/0.bmp"]
    found, faceless = detect(paths, **DETECT)
    np.testing.assert_allclose(found.points, points_of(*SQUARE), atol=0.6)
    assert faceless.cause == "no face"
    ours = load_model("m.onnx").embed([align(paths[0], found.points)])
    np.testing.assert_allclose(ours, embed("m.onnx", "photos", **DETECT).values[:1], atol=1e-6)
    with pytest.raises(InputError, match="found none"):
        align(paths[1], faceless.points)


def test_a_face_model_refuses_photographs_unless_told_to_take_them():
    model = load_model("m.onnx")
    with pytest.raises(InputError, match=r"unaligned \(160 × 100\)"):
        model.embed("photos/p0/0.bmp")
    assert model.embed("photos/p0/0.bmp", as_is=True).shape == (1, 48)
