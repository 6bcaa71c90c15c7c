"""Choosing a provider. The CUDA provider is a stand-in that runs on the CPU."""

import importlib.metadata
import sys

import numpy as np
import onnxruntime
import pytest

import fairjax
from fairjax.errors import InputError
from fairjax.models.onnx import runtime as onnx_runtime
from fairjax.models.onnx.export import to_onnx
from fairjax.models.onnx.runtime import CPU, CUDA
from tests.checkpoints import made_up_weights
from tests.models.test_onnx import foreign

IMAGES = np.zeros((300, 4, 4, 3), np.uint8)


@pytest.fixture
def path(tmp_path):
    return foreign(tmp_path, "(float[N,3,4,4] data) => (float[N,48] out)")


def pretend_cuda(monkeypatch, *, starts=True, fits=1000):
    asked, batches = [], []

    class Pretending(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers):
            asked.extend(providers)
            super().__init__(path, options, [CPU])

        def get_providers(self):
            return [CUDA, CPU] if starts else [CPU]

        def run(self, outputs, inputs):
            if len(inputs["data"]) > fits:
                raise RuntimeError("bfc_arena.cc:376 Failed to allocate memory for requested buffer of size 822083584")
            batches.append(len(inputs["data"]))
            return super().run(outputs, inputs)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Pretending)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    return asked, batches


@pytest.mark.parametrize(("fits", "largest"), [(1000, 256), (100, 64)])
def test_cuda_runs_large_batches_without_tf32(path, monkeypatch, fits, largest):
    asked, batches = pretend_cuda(monkeypatch, fits=fits)
    model = fairjax.load_model(path)
    assert model.embed(IMAGES).shape == (300, 48)
    assert (asked[0], max(batches)) == ((CUDA, {"use_tf32": "0"}), largest)
    assert CUDA in model.device


def test_a_cuda_provider_that_does_not_start_is_reported(path, monkeypatch, caplog):
    pretend_cuda(monkeypatch, starts=False)
    assert CPU in fairjax.load_model(path).device
    assert "did not start" in caplog.text


def test_a_cuda_provider_that_the_other_package_overwrote_is_reported(path, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CPU])
    for name in ("onnxruntime", "onnxruntime_gpu"):
        (folder := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert CPU in fairjax.load_model(path).device
    assert "has overwritten onnxruntime-gpu" in caplog.text


@pytest.mark.parametrize("module", [None, onnx_runtime], ids=["missing", "half removed"])
def test_without_a_runtime_the_message_names_both_packages(path, monkeypatch, module):
    monkeypatch.setitem(sys.modules, "onnxruntime", module)
    with pytest.raises(InputError, match=r"pip install onnxruntime` .* onnxruntime-gpu"):
        fairjax.load_model(path)


def test_a_checkout_that_pip_never_installed_can_export(monkeypatch):
    def missing(name):
        raise importlib.metadata.PackageNotFoundError(name)

    weights = made_up_weights({"name": "tests.tiny:plain_backbone"})
    monkeypatch.setattr(importlib.metadata, "version", missing)
    assert to_onnx(weights, {}).producer_name == "fairjax"
