"""The docs' code runs, and the API page lists what is exported."""

import importlib
import re
from pathlib import Path

import pytest

from tests import tiny

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("package", ["", ".losses", ".metrics", ".audit", ".debias", ".methods", ".models", ".config"])
def test_every_export_is_on_the_api_page(package):
    page, exported = (DOCS / "api.md").read_text(), importlib.import_module(f"fairjax{package}").__all__
    assert exported and [name for name in exported if not re.search(rf"[`.]{name}[`(]", page)] == []


def test_the_example_of_a_users_own_method_trains(tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (DOCS / "extending.md").read_text(), re.DOTALL)[1]
    (tmp_path / "normface.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    tiny.train("labellessface_demo:smoke", tmp_path / "run", method__name="normface:build")
    log = tiny.log_of(tmp_path / "run")
    assert log[-1]["loss"] < log[0]["loss"] and "margin/std" not in log[-1]
