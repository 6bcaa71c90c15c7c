import jax
import numpy as np
import onnx
import pytest
from ml_collections import ConfigDict

from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.models.onnx.export import new_model
from fairjax.models.onnx.graph import Graph
from fairjax.models.onnx.model import OnnxModel
from fairjax.models.pretrained import fit_pretrained
from fairjax.models.sources import load_weights


def save_onnx(path, activation="Relu", **pooling):
    """A little of MobileFaceNet and of FaceNet, exported for one image at a time."""
    graph, random = Graph(), np.random.default_rng(0).normal
    x = graph.add("Conv", "data", random(size=(4, 3, 3, 3)), random(size=4), strides=[2, 2], pads=[0, 0, 1, 1])
    y = graph.add(
        "Conv", graph.add("PRelu", x, random(size=(4, 1, 1))), random(size=(4, 1, 3, 3)), group=4, pads=[1] * 4
    )
    y = graph.add("BatchNormalization", y, *np.abs(random(size=(4, 4))), epsilon=0.1)
    x = graph.add("Concat", graph.add(activation, x), graph.add("Clip", y, 0.0, 6.0), axis=1)
    x = graph.add("AveragePool", x, kernel_shape=[3, 3], strides=[4, 4], **pooling)
    x = graph.add("Gemm", graph.add("Reshape", x, [1, -1]), random(size=(5, 32)), random(size=5), transB=1)
    ends = {"data": [1, 3, 16, 16], x: [1, 5]}
    first, last = (onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ends[name]) for name in ends)
    onnx.save(new_model(onnx.helper.make_graph(graph.nodes, "made up", [first], [last], graph.constants)), path)
    return path


def test_the_backbone_equals_onnx_runtime_however_it_is_fed(tmp_path):
    path, fed = save_onnx(tmp_path / "m.onnx"), {"mean": (10.0, 50.0, 90.0), "std": (60.0,), "channels": "bgr"}
    images = np.random.default_rng(1).integers(0, 256, (2, 16, 16, 3), np.uint8)
    weights = load_weights(str(path), changes=fed)
    found = jax.jit(weights.apply)(weights.variables, images / np.float32(255))
    np.testing.assert_allclose(found, OnnxModel(path, fed)(images), atol=1e-3)


@pytest.mark.parametrize(
    ("graph", "fields", "message"),
    [
        ({"activation": "Softsign"}, {}, "uses Softsign.*fairjax embed"),
        ({}, {"input_std": "1,2"}, "model.input_std"),
        ({"pads": [1] * 4}, {}, "embeddings are off by"),
        ({}, {"frozen": ""}, "Set model.frozen=all"),
        ({}, {}, "Set data.image_size=16"),
    ],
)
def test_what_cannot_be_a_frozen_base_is_refused(tmp_path, graph, fields, message):
    model = {"name": "onnx", "pretrained": str(save_onnx(tmp_path / "m.onnx", **graph)), "frozen": "all"}
    with pytest.raises(InputError, match=message):
        fit_pretrained(ConfigDict(model | {"dtype": "float32", "dropout": 0.0} | fields), Frame(32))
