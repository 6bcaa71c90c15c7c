"""The methods that the manual shows can be trained."""

import json
import re
from pathlib import Path

import pytest

from fairjax.main import main
from tests import tiny

pytestmark = pytest.mark.slow

DOCS = Path(__file__).parents[1] / "docs"


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(("number", "field", "logged"), [(0, "spread", "penalty"), (1, "repulsion", "crowding")])
def test_a_users_own_method_trains_as_documented(tmp_path, monkeypatch, number, field, logged):
    for code in code_blocks("how-to/own-method.md", "python"):
        (tmp_path / code.split()[1]).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    flags = code_blocks("how-to/own-method.md", "sh")[number].split()[2:]
    assert main([*flags, "--config.train.devices=1"]) == 0
    (workdir,) = (tmp_path / "runs").iterdir()
    log = tiny.log_of(workdir)
    assert log[-1]["loss"] < log[0]["loss"] and logged in log[-1]
    stored = json.loads((workdir / "config.json").read_text())["config"]["method"]
    assert f"--config.method.{field}={stored[field]}" in flags
