import json
import types

import numpy as np
import pytest

import fairjax
from fairjax.audit.intervals.differences import Difference
from fairjax.jobs.demo import STUDIES, verdicts
from fairjax.main import main


@pytest.mark.slow
def test_the_demo_prints_each_method_beside_its_baseline_and_names_the_reports(tmp_path, capsys):
    earlier = tmp_path / "faces" / "results.json"  # The first release's face study had this folder.
    earlier.parent.mkdir()
    earlier.write_text("kept")
    assert main(["demo", "--smoke", f"--workdir={tmp_path}"]) == 0
    printed = capsys.readouterr().out
    for words in ("a setting chosen because", "Difference from arcface", "oracle", "labellessface against arcface"):
        assert words in printed
    assert "Difference from ow" in printed and "knn/bias_accuracy" in printed
    for study in ("few-shot-faces", "digits"):
        assert f"Report: {tmp_path / study / 'report.html'}" in printed and (tmp_path / study / "report.html").exists()
    run = fairjax.open_run(tmp_path / "few-shot-faces" / "labellessface,seed=0")
    reference, affected = np.split(run.state.method["coefficients"], 2)
    assert f"{reference.mean():.2f} in the reference group and {affected.mean():.2f} in the affected" in printed
    assert earlier.read_text() == "kept"


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("command.json", {"verb": "demo", "smoke": False}, "holds a demo without --smoke. Choose another --workdir."),
        ("ow/config.json", {"config": {"seed": 7}}, "holds a run with another config"),
    ],
)
def test_a_folder_of_another_demo_is_refused_before_any_training(tmp_path, capsys, file, content, message):
    path = tmp_path / STUDIES[-1].folder / file
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"format": 1} | content))
    assert main(["demo", "--smoke", f"--workdir={tmp_path}"]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / STUDIES[0].folder).exists()


@pytest.mark.parametrize(
    ("interval", "too_few", "verdict"),
    [
        ((-0.3, -0.1), False, "is lower, beyond noise"),
        ((0.1, 0.3), False, "is higher, beyond noise"),
        ((-0.3, 0.1), False, "does not differ beyond noise"),
        ((-0.3, -0.1), True, "cannot be judged on these runs"),
    ],
)
def test_the_verdict_follows_the_interval_either_way(interval, too_few, verdict):
    difference = Difference(np.mean(interval), interval, 0.05, None, True, too_few)
    entries = [types.SimpleNamespace(label=label) for label in ("old", "new")]
    comparison = types.SimpleNamespace(entries=entries, difference=lambda entry, metric: difference)
    assert verdicts(comparison, {"eer": "the EER"}) == ["new against old:", f"  the EER {verdict}"]
