"""Limits on the differences of a comparison."""

import json

import numpy as np
import pytest
from scipy import stats

import fairjax
from fairjax.audit import audit_scores
from fairjax.errors import InputError
from fairjax.main import main


def month(seed, rates, people=1500, threshold=0.5, blank=0.0, named=True):
    """Each person has one genuine pair, which fails at their group's rate, and one impostor pair."""
    random, names = np.random.default_rng(seed), np.array(list(rates))
    person = np.arange(people * len(rates))
    group = names[person % len(rates)]
    fails = random.random(len(person)) < np.array(list(rates.values()))[person % len(rates)]
    genuine = np.where(fails, 0.4, 0.7) + random.uniform(-0.09, 0.09, len(person))
    genuine[random.random(len(person)) < blank] = np.nan
    scores = np.append(genuine, random.normal(0.2, 0.12, len(person)))
    sides = np.c_[np.tile(person, 2), np.append(person, np.roll(person, len(rates)))] + 10**6 * seed
    same = np.arange(len(scores)) < len(person)
    return audit_scores(
        scores, same, sides if named else None, {"group": np.tile(group, 2)}, threshold=threshold, report_fmrs=()
    )


EVEN = {"a": 0.05, "b": 0.05}


@pytest.fixture(scope="module")
def before():
    return month(0, EVEN)


def judged(before, after, limit=0.03, metric="fnmr/*"):
    compared = fairjax.compare({"old": before, "new": after}, at_most={metric: limit})
    return compared.status, {ruling.key.group: ruling for ruling in compared.comparison.rulings}


@pytest.mark.slow
def test_a_rise_in_one_group_fails_the_command(before, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")
    fairjax.write_report(before, tmp_path / "old")
    fairjax.write_report(month(1, {"a": 0.05, "b": 0.27}), tmp_path / "new")
    words = [f"{tmp_path}/old", f"{tmp_path}/new", f"--out={tmp_path}/out", "--at-most=fnmr/*=3%"]
    assert main(["compare", *words]) == 3
    assert "From old to new" in capsys.readouterr().out
    assert "The gate fails" in (tmp_path / "out/report.html").read_text()
    limits = json.loads((tmp_path / "out/results.json").read_text())["limits"]
    assert {row["group"]: row["verdict"] for row in limits} == {"a": "passes", "b": "fails"}
    assert main(["compare", *words, "--baseline=new"]) == 0


def test_the_interval_holds_newcombes_for_independent_rates(before):
    after = month(1, EVEN)
    (new, new_ends), (old, old_ends) = (
        (test.statistic, test.proportion_ci(method="wilson"))
        for test in (stats.binomtest(*side.estimate("fnmr/a").errors.values()) for side in (after, before))
    )
    low = new - old - np.hypot(new - new_ends.low, old_ends.high - old)
    high = new - old + np.hypot(new_ends.high - new, old - old_ends.low)
    status, rulings = judged(before, after)
    assert status == 0
    assert rulings["a"].estimate.interval == pytest.approx((low, high), abs=0.002)
    assert judged(before, after, 0.001)[0] == 4


def test_a_small_group_with_no_errors_shows_neither_a_fall_nor_a_rise(before):
    small = month(1, {"a": 0.0, "b": 0.0}, people=12)
    assert judged(before, small, 0.01)[0] == 4
    assert judged(small, before, 0.01)[0] == 4


def test_failing_allows_for_the_other_differences_tested(before):
    after = month(1, {"a": 0.05, "b": 0.1})
    just_under = judged(before, after)[1]["b"].estimate.interval[0] - 1e-4
    assert judged(before, after, just_under, "fnmr/b")[0] == 3
    status, rulings = judged(before, after, just_under)
    assert status == 4
    assert "one of the 2 differences" in rulings["b"].reasons[0]


@pytest.mark.parametrize(
    ("rates", "changes", "reason"),
    [
        ({"a": 0.05}, {}, "no fnmr/b in new"),
        (EVEN | {"c": 0.05}, {}, "no fnmr/c in old"),
        (EVEN, {"threshold": 0.55}, "operating points differ"),
        (EVEN, {"blank": 0.1}, "In the worst case"),
        (EVEN, {"named": False}, "new: The identities are unknown"),
    ],
)
def test_what_the_evidence_lacks_stops_a_pass(before, rates, changes, reason):
    status, rulings = judged(before, month(1, rates, **changes))
    assert status == 4
    assert any(reason in text for ruling in rulings.values() for text in ruling.reasons)


def test_a_floor_allows_a_fall_and_no_limit_is_no_pass(before):
    assert fairjax.compare({"old": before, "new": before}, at_least={"auc": -0.01}).passed
    assert not fairjax.compare({"old": before, "new": before}).passed


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"at_most": {"auc": 0.01}}, "Use --at-least"),
        ({"at_most": {"fnmr/*": 1}}, "write 0.01"),
        ({"at_least": {"auc": -1}}, "cannot fall by more than 1"),
        ({"at_most": {"fmnr": 0.01}}, "No metric matches"),
    ],
)
def test_a_limit_that_cannot_judge_is_refused(before, limits, message):
    with pytest.raises(InputError, match=message):
        fairjax.compare({"old": before, "new": before}, **limits)


def test_limits_need_a_baseline(before):
    with pytest.raises(InputError, match="only model"):
        fairjax.compare({"new": before}, at_most={"fnmr": 0.01})
