"""Files that PyTorch itself wrote, and its own layers as the reference. Skipped without PyTorch."""

import argparse

import jax
import numpy as np
import pytest
from ml_collections import ConfigDict
from scipy import stats

import fairjax
from fairjax.main import main
from fairjax.models.nets import lenet
from fairjax.models.weights.state_dicts import read_tensors
from tests.checkpoints import WIDTHS, as_adaface, lowest_cosine, prefixed

torch = pytest.importorskip("torch")
nn = torch.nn


class Block(nn.Module):
    def __init__(self, before, width, stride, family):
        super().__init__()
        eps = 2e-5 if family == "magface" else 1e-5
        self.bn1, self.conv1 = nn.BatchNorm2d(before, eps), nn.Conv2d(before, width, 3, 1, 1, bias=False)
        self.bn2, self.prelu = nn.BatchNorm2d(width, eps), nn.PReLU(width)
        self.conv2, self.bn3 = nn.Conv2d(width, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width, eps)
        if stride == 1 or (family == "adaface" and before == width):
            self.downsample = nn.MaxPool2d(1, stride)
        else:
            self.downsample = nn.Sequential(nn.Conv2d(before, width, 1, stride, bias=False), nn.BatchNorm2d(width, eps))

    def forward(self, x):
        return self.downsample(x) + self.bn3(self.conv2(self.prelu(self.bn2(self.conv1(self.bn1(x))))))


def iresnet18(family):
    eps, network = 2e-5 if family == "magface" else 1e-5, nn.Sequential()
    network.conv1, network.bn1, network.prelu = (
        nn.Conv2d(3, 64, 3, 1, 1, bias=False),
        nn.BatchNorm2d(64, eps),
        nn.PReLU(64),
    )
    for stage, (before, width) in enumerate(zip((64, *WIDTHS), WIDTHS, strict=False), start=1):
        blocks = nn.Sequential(Block(before, width, 2, family), Block(width, width, 1, family))
        network.add_module(f"layer{stage}", blocks)
    network.bn2, network.flatten, network.fc = nn.BatchNorm2d(512, eps), nn.Flatten(), nn.Linear(25088, 512)
    network.features = nn.BatchNorm1d(512, eps, affine=family != "adaface")
    for name, parameter in network.named_parameters():
        if parameter.ndim == 1 and not (name == "features.weight" and family == "insightface"):
            parameter.data += 0.2 * torch.randn_like(parameter)
    for module in network.modules():
        module.momentum = 0.9  # So that one batch moves BatchNorm's statistics far from where they start.
    return network


@pytest.mark.slow
@pytest.mark.parametrize("family", ["insightface", "magface", "adaface"])
def test_an_imported_and_then_exported_iresnet_matches_pytorch(tmp_path, family):
    torch.manual_seed(0)
    network, images = iresnet18(family), np.random.default_rng(0).integers(0, 256, (8, 112, 112, 3), np.uint8)
    x = torch.tensor(images).permute(0, 3, 1, 2) / 255
    x = {"insightface": 2 * x - 1, "magface": x.flip(1), "adaface": 2 * x.flip(1) - 1}[family]
    with torch.no_grad():
        network(x[4:])
        expected, state = network.eval()(x[:4]).numpy(), network.state_dict()
    content = {
        "insightface": state,
        "magface": {"epoch": 25, "state_dict": prefixed("module.features.", state)},
        "adaface": {"state_dict": prefixed("model.", as_adaface(state)[1]), "options": argparse.Namespace(lr=0.1)},
    }[family]
    torch.save(content, path := tmp_path / "model.pt", _use_new_zipfile_serialization=family != "magface")
    assert main(["export", str(path), f"--out={tmp_path / 'model.onnx'}"]) == 0
    for file in (path, tmp_path / "model.onnx"):
        embeddings = fairjax.load_model(file).embed(images[:4])
        print(file.name, family, lowest_cosine(embeddings, expected), np.abs(embeddings - expected).max())
        assert lowest_cosine(embeddings, expected) > 0.9999
        np.testing.assert_allclose(embeddings, expected, atol=1e-3)


@pytest.mark.parametrize("zipped", [True, False])
def test_every_kind_of_tensor_reads_as_pytorch_has_it(tmp_path, zipped):
    base = torch.arange(24.0).reshape(2, 3, 4)
    tensors = {"half": base.half(), "brain": base.bfloat16(), "double": base.double(), "count": torch.tensor(3)}
    tensors |= {"view": base[1, 1:, ::2], "turned": base.mT, "parameter": nn.Parameter(base), "empty": base[:0]}
    others = {"whole": nn.Linear(2, 2), "numpy": np.arange(3), "set": {1, 2}, "device": torch.device("cpu")}
    torch.save(tensors | others, tmp_path / "file", _use_new_zipfile_serialization=zipped)
    arrays, _ = read_tensors(tmp_path / "file")
    assert {name: array.astype(float).tolist() for name, array in arrays.items()} == {
        name: tensor.tolist() for name, tensor in tensors.items()
    }


def test_lenet_can_start_from_weights_drawn_as_pytorch_draws_them():
    fields = {"width": 32, "embedding_size": 128, "dropout": 0.0, "dtype": "float32", "torch_init": True}
    model = lenet.build(ConfigDict(fields))
    params = jax.jit(lambda: model.init(jax.random.key(0), np.zeros((1, 32, 32, 3)), train=False))()["params"]
    ours = params["trunk"] | params["neck"]
    torch.manual_seed(0)
    layers = {"conv0": nn.Conv2d(3, 32, 5), "conv1": nn.Conv2d(32, 64, 5), "fc": nn.Linear(1600, 128)}
    for name, layer in layers.items():
        for part, theirs in {"kernel": layer.weight, "bias": layer.bias}.items():
            assert stats.ks_2samp(np.ravel(ours[name][part]), theirs.detach().numpy().ravel()).pvalue > 1e-3
