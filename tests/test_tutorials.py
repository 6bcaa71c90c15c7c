"""Each tutorial runs from start to end in an empty folder, and prints what it quotes."""

import re
import shlex
from pathlib import Path

import pytest

from fairjax.main import main

pytestmark = pytest.mark.slow

TUTORIALS = Path(__file__).parents[1] / "docs" / "tutorials"


def run(line):
    """Runs a command, but trains only briefly. It must end with the status that its comment gives, or else with 0."""
    program, *arguments = shlex.split(line, comments=True)
    if "--config=" in line:
        arguments += ["--config.train.epochs=1", "--config.train.devices=1"]
    status = re.search(r"# status (\d)$", line)
    assert program == "fairjax"
    assert main(arguments) == (int(status[1]) if status else 0), line


@pytest.mark.parametrize("name", sorted(path.stem for path in TUTORIALS.glob("*.md")))
def test_a_tutorial_runs_and_prints_what_it_quotes(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")  # Drawing takes most of the time.
    blocks = re.findall(r"```(\w+)\n(.*?)```", (TUTORIALS / f"{name}.md").read_text("utf-8"), re.DOTALL)
    assert blocks
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                run(line)
        else:
            assert " ".join(code.split()) in " ".join(capsys.readouterr().out.split())
