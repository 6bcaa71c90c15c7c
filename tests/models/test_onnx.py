import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.parser import parse_model

import fairjax
from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.models.nets.backbones import BUILDERS
from fairjax.models.nets.layers import Backbone, DenseNeck
from fairjax.models.onnx.export import to_onnx
from tests.checkpoints import lowest_cosine, made_up_weights

IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
TINY_VIT = {"width": 6, "depth": 1, "heads": 2, "hidden": 4, "patch": 4, "grid": 3}
CASES = [
    ({"name": "small_cnn", "dtype": "bfloat16"}, Frame(35), {}),
    ({"name": "small_cnn", "adapter": True}, Frame(32, channels=1), {"mean": (0.2,), "std": (0.3,)}),
    ({"name": "lenet"}, Frame(28), IMAGENET),
    ({"name": "strided_cnn", "channels": (4, 6), "kernels": (2, 3), "strides": (2, 2)}, Frame(21, channels=1), {}),
    ({"name": "iresnet18", "subsampling_shortcut": True, "final_scale": True}, Frame(20), {}),
    ({"name": "resnet18", "embedding_size": 0}, Frame(35), IMAGENET),
    ({"name": "vit", "architecture": TINY_VIT, "pooling": "both", "head": True}, Frame(9), IMAGENET),
]


def run_as_insightface_does(model, images):
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    colour = np.broadcast_to(images, (*images.shape[:3], 3)).transpose(0, 3, 1, 2).astype(np.float32)
    return session.run(None, {"data": (colour - 127.5) / 127.5})[0]


def test_every_kind_of_backbone_has_a_case():
    with_tests_of_their_own = ("onnx", "mlp", "registered_cnn")
    builders = {builder for name, builder in BUILDERS.items() if name not in with_tests_of_their_own}
    assert {BUILDERS[fields["name"]] for fields, _, _ in CASES} == builders


@pytest.mark.slow
@pytest.mark.parametrize(("fields", "frame", "scaling"), CASES, ids=[case[0]["name"] for case in CASES])
def test_an_export_matches_at_any_batch_size(fields, frame, scaling):
    weights = made_up_weights(fields, frame, **scaling)
    model, images = to_onnx(weights, {}), np.random.default_rng(0).integers(0, 256, (5, *frame.shape), np.uint8)
    onnx.checker.check_model(model, full_check=True)
    assert not any(node.name.startswith(("Sub", "Mul", "_minus", "_mul")) for node in model.graph.node)
    expected = np.asarray(jax.jit(weights.apply)(weights.variables, images / 255))
    for rows in (1, 5):
        embeddings = run_as_insightface_does(model, images[:rows])
        assert lowest_cosine(embeddings, expected[:rows]) > 0.9999
        np.testing.assert_allclose(embeddings, expected[:rows], rtol=1e-3, atol=1e-4)


def test_the_graph_can_crop_and_resize():
    weights = made_up_weights({"name": "small_cnn"}, frame := Frame(32, crop=0.6))
    images = np.random.default_rng(0).integers(0, 256, (2, 14, 14, 3), np.uint8).repeat(8, axis=1).repeat(8, axis=2)
    expected = jax.jit(weights.apply)(weights.variables, np.stack([frame(image) for image in images]) / 255)
    model = to_onnx(weights, {}, size=112)
    np.testing.assert_allclose(run_as_insightface_does(model, images), expected, atol=0.01)  # Pillow rounds to 8 bits.
    assert json.loads(model.metadata_props[0].value)["preprocessing"]["frame"]["crop"] == 1


class Sorting(nn.Module):
    def __call__(self, x, *, train):
        return jnp.sort(x)


def sorting_backbone(model):
    return Backbone(Sorting(), DenseNeck(8), 8)


def test_an_operation_without_a_translation_is_named():
    with pytest.raises(InputError, match="its use of sort"):
        to_onnx(made_up_weights({"name": "tests.models.test_onnx:sorting_backbone"}), {})


def foreign(tmp_path, signature, nodes="out = Flatten(data)"):
    onnx.save(parse_model(f'<ir_version: 7, opset_import: ["": 13]> g {signature} {{ {nodes} }}'), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


IMAGES = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 3), np.uint8)
PLANES = IMAGES.transpose(0, 3, 1, 2).reshape(3, -1)


@pytest.mark.parametrize(("kind", "batch"), [("float", "N"), ("float", 1), ("float", 2), ("float16", "N")])
def test_a_foreign_model_gets_insightfaces_input(tmp_path, kind, batch):
    path = foreign(tmp_path, f"({kind}[{batch},3,4,4] data) => ({kind}[{batch},48] out)")
    np.testing.assert_allclose(fairjax.load_model(path).embed(IMAGES), PLANES / 127.5 - 1, atol=1e-3)


CONSTANTS = (
    "<float mean = {127.5}, float factor = {0.0078125}, float full = {255}, float half = {0.5}, float one = {1}, "
    "float minus = {-1}, float[3] ones = {1,1,1}, float[3] zeros = {0,0,0}, float[3] means = {120,120,120}, "
    "float[3] variances = {3600,3600,3600}, float[3,1,1] planes = {120,120,120}, uint8 byte = {255}, uint8 zero = {0}>"
)
SCALINGS = {
    "mxnet": ("c = Identity(data) a = Sub(c, mean) b = Mul(a, factor)", (PLANES - 127.5) / 128),
    "sub and div": ("a = Sub(data, mean) b = Div(a, mean)", PLANES / 127.5 - 1),
    "keras": ("a = Mul(factor, data) b = Add(a, minus)", PLANES / 128 - 1),
    "only div": ("b = Div(data, full)", PLANES / 255),
    "only the mean": ("b = Sub(data, planes)", PLANES - 120.0),
    "from 0 to 1": ("a = Sub(data, half) b = Div(a, half)", PLANES / 127.5 - 1),
    "from 0 to 1, up to 255": ("b = Mul(data, full)", PLANES),
    "constant nodes": ("m = Constant<value_float=127.5>() a = Sub(data, m) b = Div(a, m)", PLANES / 127.5 - 1),
    "batch norm": ("b = BatchNormalization(data, ones, zeros, means, variances)", (PLANES - 120.0) / 60),
    "quantised, late in the graph": (
        "".join(f"unused{i} = Identity(one) " for i in range(9))
        + "m = DequantizeLinear(byte, half, zero) q = QuantizeLinear(data, one, zero) "
        "d = DequantizeLinear(q, one, zero) a = Sub(d, m) b = Mul(a, factor)",
        (PLANES - 127.5) / 128,
    ),
    "from insightface's range": ("[Mul_0] a = Mul(data, half) [Sub_1] b = Sub(a, minus)", (PLANES / 127.5 - 1) / 2 + 1),
    "a gate, which is no scaling": ("a = Sigmoid(data) c = Mul(data, a) b = Div(c, a)", PLANES / 127.5 - 1),
}


@pytest.mark.parametrize("name", SCALINGS)
def test_a_model_that_scales_its_own_pixels_is_not_scaled_twice(tmp_path, name):
    nodes, expected = SCALINGS[name]
    path = foreign(tmp_path, f"(float[N,3,4,4] data) => (float[N,48] out) {CONSTANTS}", f"{nodes} out = Flatten(b)")
    np.testing.assert_allclose(fairjax.load_model(path).embed(IMAGES), expected, atol=1e-4)


def test_mean_and_std_go_in_the_order_of_the_channels(tmp_path):
    path = foreign(tmp_path, "(float[N,4,4,3] data) => (float[N,48] out)")
    model = fairjax.load_model(path, mean=(10, 20, 30), std=2, channels="bgr")
    np.testing.assert_allclose(model.embed(IMAGES), ((IMAGES[..., ::-1] - (10, 20, 30)) / 2).reshape(3, -1))
    assert "BGR as (v − [10,20,30]) / 2" in model.description
    np.testing.assert_allclose(fairjax.load_model(path, mean=0, std=1).embed(IMAGES), IMAGES.reshape(3, -1))


@pytest.mark.parametrize("given", [{"mean": (1, 2)}, {"mean": np.nan}, {"std": 0}, {"std": "1"}, {"channels": "grb"}])
def test_a_feeding_that_means_nothing_is_refused(tmp_path, given):
    with pytest.raises(InputError, match=f"--{min(given)}"):
        fairjax.load_model(foreign(tmp_path, "(float[N,3,4,4] data) => (float[N,48] out)"), **given)


@pytest.mark.parametrize(
    ("batch", "nodes"),
    [
        ("N", "a, b, c, d, e = BatchNormalization(data, one, one, one, one) out = Flatten(a)"),
        ("1", "a, b, c, d, e = BatchNormalization(data, one, one, one, one) out = Flatten(a)"),
        ("N", "a = ReduceMean<axes=[0,2,3]>(data) b = Sub(data, a) out = Flatten(b)"),
        ("4", "a = ReduceMean<axes=[0,2,3]>(data) b = Sub(data, a) out = Flatten(b)"),
        ("N", "a = Dropout(data, half, yes) out = Flatten(a)"),
    ],
    ids=["BatchNorm", "BatchNorm of one image", "spelt out", "spelt out for a fixed batch", "dropout"],
)
def test_a_model_in_training_mode_is_refused(tmp_path, batch, nodes):
    constants = "<float[3] one = {1,1,1}, float half = {0.5}, bool yes = {1}>"
    with pytest.raises(InputError, match="training mode"):
        fairjax.load_model(foreign(tmp_path, f"(float[{batch},3,4,4] data) => (float[N,48] out) {constants}", nodes))


def test_inputs_that_no_node_reads_are_ignored(tmp_path):
    inputs = "(int64 steps, float[N,3,4,4] data, float[M,8] labels)"
    path = foreign(tmp_path, f"{inputs} => (float[N,48] out)")
    np.testing.assert_allclose(fairjax.load_model(path).embed(IMAGES), PLANES / 127.5 - 1, atol=1e-6)
    with pytest.raises(InputError, match="export_params"):
        fairjax.load_model(
            foreign(tmp_path, f"{inputs} => (float[N,8] out)", "a = Flatten(data) out = MatMul(a, labels)")
        )


def test_a_model_of_bytes_gets_them_as_they_are(tmp_path):
    path = foreign(tmp_path, "(uint8[N,3,4,4] data) => (float[N,48] out)", "a = Cast<to=1>(data) out = Flatten(a)")
    np.testing.assert_array_equal(fairjax.load_model(path).embed(IMAGES), PLANES)
    with pytest.raises(InputError, match="takes bytes"):
        fairjax.load_model(path, mean=127.5)


@pytest.mark.parametrize(
    ("outputs", "nodes"),
    [
        ("(float[N,1] norm, float[N,48] a)", "a = Flatten(data) norm = ReduceL2<axes=[1]>(a)"),
        ("(float[N,48] logits, float[N,48] embedding)", "embedding = Flatten(data) logits = Neg(embedding)"),
        ("(float[1,48] a) <int64[2] one_row = {1,48}>", "a = Reshape(data, one_row)"),
        ("(float[1,M] a) <int64[2] one_row = {1,-1}>", "a = Reshape(data, one_row)"),
        (
            "(float[N,48] a) <float n = {48}>",
            "b = Size(data) c = Cast<to=1>(b) d = Div(c, n) e = Mul(data, d) a = Flatten(e)",
        ),
    ],
    ids=["a norm", "logits", "fails on a batch", "flattens a batch", "scales a batch"],
)
def test_each_image_gets_its_own_embedding(tmp_path, outputs, nodes):
    path = foreign(tmp_path, f"(float[N,3,4,4] data) => {outputs}", nodes)
    np.testing.assert_allclose(fairjax.load_model(path).embed(IMAGES), PLANES / 127.5 - 1, atol=1e-6)


@pytest.mark.parametrize(
    ("signature", "nodes", "message"),
    [
        ("(float[N,3,4,6] data) => (float[N,72] out)", "out = Flatten(data)", r"\[batch, 3, size, size\]"),
        ("(float[N,3,4,4] data) => (float[N,48] a, float[N,48] b)", "a = Flatten(data) b = Neg(a)", "detector"),
        ("(float[N,3,4,4] data) => (float[N,48] a, float[N,3,4,4] b)", "a = Flatten(data) b = Neg(data)", "detector"),
        ("(float[N,3,4,4] data) => (float[N,3,4,4] out)", "out = Neg(data)", "not one vector"),
    ],
)
def test_a_model_that_is_no_face_embedder_is_refused(tmp_path, signature, nodes, message):
    with pytest.raises(InputError, match=message):
        fairjax.load_model(foreign(tmp_path, signature, nodes))


@pytest.mark.parametrize("content", [b"", b"<html>Sign in</html>"])
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"m\.onnx is damaged"):
        fairjax.load_model(tmp_path / "m.onnx")
