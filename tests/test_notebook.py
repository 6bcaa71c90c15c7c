"""The Python that users are shown runs: the example notebook, and the manual's page."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairjax.files import file_digest
from fairjax.models.detection import yunet
from tests.photographs import photograph, see_squares, write_yunet
from tests.test_documented_api import code_blocks

ROOT = Path(__file__).parents[1]
NOTEBOOK = json.loads((ROOT / "examples/audit_a_pytorch_model.ipynb").read_text())
CELLS = [cell for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]
SOURCES = ["".join(cell["source"]) for cell in CELLS]
# Like Jupyter, it shows the value of a cell's last expression.
KERNEL = """
import ast, json, sys
names = {}
for source in json.load(sys.stdin):
    cell = ast.parse(source)
    last = cell.body.pop().value if isinstance(cell.body[-1], ast.Expr) else ast.parse("None", mode="eval").body
    exec(compile(cell, "cell", "exec"), names)
    if (value := eval(compile(ast.Expression(last), "cell", "eval"), names)) is not None:
        print(value._repr_html_() or value._repr_png_()[1:4].decode())
"""


def test_the_notebook_stores_no_output():
    assert not any(cell["outputs"] for cell in CELLS)


@pytest.mark.slow
def test_the_notebook_runs_on_real_photographs(shared_data, tmp_path):
    if importlib.util.find_spec("transformers") is None:
        pytest.skip("needs `make torch`")
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PHOTOGRAPHS": str(shared_data / "london"), "PYTHONPATH": path}
    arguments = {"input": json.dumps(SOURCES), "stdout": subprocess.PIPE, "text": True, "check": True}
    shown = subprocess.run([sys.executable, "-c", KERNEL], cwd=tmp_path, env=environment, **arguments).stdout
    for text in ("False non-match rate", "PNG", "The gate fails", "Difference from before"):
        assert text in shown
    results = json.loads((tmp_path / "results/before/results.json").read_text())
    assert results["counts"]["people"] == 51
    assert results["metrics"]["eer"] < 0.1


@pytest.mark.slow
def test_mypy_accepts_the_notebook_and_knows_its_types(tmp_path):
    (script := tmp_path / "notebook.py").write_text(
        "\n".join([*SOURCES, "verdict.passes  # type: ignore[attr-defined]"])
    )
    # PyTorch is left out, as checking it takes minutes.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", script]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)


@pytest.mark.slow
def test_the_manuals_page_runs(tmp_path, monkeypatch):
    detector = write_yunet(tmp_path / "yunet.onnx")
    monkeypatch.setattr(yunet.YuNet, "__call__", see_squares)
    monkeypatch.setattr(yunet, "download", lambda: detector)
    monkeypatch.setattr(yunet, "SHA256", file_digest(detector))
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda *_: b"")
    monkeypatch.chdir(tmp_path)
    person, random = np.arange(128) // 2, np.random.default_rng(0)
    for image, number in enumerate(person):
        Path(f"photos/p{number}").mkdir(parents=True, exist_ok=True)
        tint = (30 * (number % 8) + image % 2, 30 * (number // 8))
        photograph((100, 100), (20, 20, 60), tint=tint).save(f"photos/p{number}/{image}.bmp")
    frame = pd.DataFrame({"person": person, "gender": person % 2, "race": person % 3, "expression": np.arange(128) % 2})
    people = frame[["gender"]].set_index("p" + frame.person.astype(str).rename("identity"))[::2]
    features = random.normal(size=(64, 8))[person] + random.normal(0, 0.3, (128, 8))
    names = {"frame": frame, "people": people, "embeddings": features, "features": features}
    names["model"] = lambda images: np.cos(images[:, 56, 56] @ np.sin(np.arange(48).reshape(3, 16) ** 2) / 30)
    for code in code_blocks("how-to/python.md", "python"):
        exec(code, names)
    assert json.loads(Path("results/photos/results.json").read_text())["limits"]
    assert Path("results/comparison/comparison.tex").exists()
    assert "probe/bias_accuracy" in names["probed"]
