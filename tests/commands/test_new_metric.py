import json

import numpy as np
import pytest

from fairjax.main import main
from fairjax.outputs.metrics import METRICS, Kind, Metric


def test_one_row_and_one_function_add_a_metric_everywhere(tmp_path, monkeypatch):
    def rate_range(rates):
        return np.ptp(rates, axis=-1)

    row = Metric("range of the FMRs", kind=Kind.SPREAD, rates=("fmr",), measure=rate_range, at_threshold=True)
    monkeypatch.setitem(METRICS, "fmr_range", row)
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")
    monkeypatch.chdir(tmp_path)
    random, identity = np.random.default_rng(0), np.arange(800) // 4
    fair = random.normal(size=(200, 32))[identity] + 0.9 * random.normal(size=(800, 32))
    for name, shift, status in (("fair", 0, 0), ("unfair", 5, 3)):
        embeddings = fair + shift * np.outer(identity % 2, np.eye(32)[0])
        np.savez(f"{name}.npz", embeddings=embeddings, identity=identity, group=identity % 2)
        assert main(["audit", f"{name}.npz", "--fmr=0.01", "--at-most=fmr_range=0.01", f"--out={name}"]) == status

    metrics = json.loads((tmp_path / "unfair/results.json").read_text())["metrics"]
    assert metrics["fmr_range"] == pytest.approx(metrics["fmr/1"] - metrics["fmr/0"])
    assert "Range of the FMRs" in (tmp_path / "unfair/report.html").read_text()
    assert main(["compare", "fair", "unfair", "--out=both"]) == 0
    summary = (tmp_path / "both/comparison.md").read_text()
    assert r"unfair is worse than fair beyond noise in fmr\_range" in summary
    assert r"fmr\_range ↓" in summary
