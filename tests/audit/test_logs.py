"""Production logs, and rates over time."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairjax
from fairjax.audit import audit_log, audit_scores
from fairjax.errors import InputError
from fairjax.main import main
from fairjax.report.output import brief_page


def make_log(seed=0, users=1200, rows=6000):
    """Users differ, and group b scores lower in December."""
    random, level = np.random.default_rng(seed), np.random.default_rng(99).normal(0.62, 0.08, users)
    user, day = random.integers(users, size=rows), random.integers(61 * 24, size=rows)
    when = pd.Timestamp("2026-11-01") + pd.to_timedelta(day, "h")
    score = (level[user] + random.normal(0, 0.08, rows) - 0.12 * (user % 2) * (when.month == 12)).round(5)
    columns = {"timestamp": when, "user_id": [f"u{each}" for each in user], "score": score}
    group = np.array(["a", "b"])[user % 2]
    return pd.DataFrame(columns | {"decision": np.where(score >= 0.45, "accept", "reject"), "group": group})


LOG = make_log()


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch, tmp_path):
    monkeypatch.setattr("fairjax.report.page.save_plot", lambda plot, stem: b"")
    monkeypatch.chdir(tmp_path)


def audit(frame, *words, out="out"):
    frame.to_csv("log.csv", index=False)
    return main(["audit", "log.csv", f"--out={out}", "--overwrite", *words])


def reasons(results, metric="rejection_rate/*", limit=0.25):
    return " ".join(
        text for ruling in fairjax.gate(results, at_most={metric: limit}).rulings for text in ruling.reasons
    )


def test_rates_and_means_are_those_of_pandas_with_errors_by_user():
    results = audit_log(LOG, threshold=0.45)
    for group, rows in LOG.assign(rejection_rate=LOG.score < 0.45, mean_score=LOG.score).groupby("group"):
        for metric in ("rejection_rate", "mean_score"):
            estimate, values = results.estimate(f"{metric}/{group}"), rows[metric].astype(float)
            error = np.linalg.norm((values - values.mean()).groupby(rows.user_id).sum()) / len(rows)
            assert estimate.value == pytest.approx(values.mean())
            assert np.ptp(estimate.interval) == pytest.approx(2 * 1.96 * error, rel=0.08)
            assert estimate.replicates.std() == pytest.approx(error, rel=0.15)
    assert results.estimate("rejection_rate_ratio").beyond_noise
    assert results.warnings == []
    assert not any(name.startswith(("fmr", "fnmr", "eer")) for name in results.metrics)


def test_decisions_distances_and_repeated_rows_give_the_same_evidence():
    wanted = audit_log(LOG, threshold=0.45).estimate("rejection_rate/b")
    distances = LOG.drop(columns="score").assign(distance=-LOG.score)
    assert audit_log(LOG.drop(columns="score")).estimate("rejection_rate/b") == wanted
    assert audit_log(distances, threshold=-0.45).estimate("rejection_rate/b") == wanted
    repeated = audit_log(pd.concat([LOG] * 5)).estimate("rejection_rate/b")
    assert repeated.interval == pytest.approx(wanted.interval, abs=0.001)


@pytest.mark.slow
def test_the_command_audits_a_log_and_says_what_it_cannot_show(capsys):
    assert audit(LOG, "--threshold=0.45", "--at-most=rejection_rate/*=0.1", "--where=user_id!=u7") == 3
    page = Path("out/report.html").read_text()
    assert "cannot show how often impostors get in" in page
    assert "u7" not in page + Path("out/results.json").read_text()
    assert "The gate fails" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("frame", "words", "message"),
    [
        (LOG, ["--at-most=fnmr/*=0.5"], "A log cannot show fnmr/*"),
        (LOG, ["--fmr=0.001"], "no known impostors"),
        (LOG, ["--at-most=mean_score=0.9"], "Use --at-least"),
        (
            LOG.rename(columns={"score": "distance"}).assign(distance=-LOG.score),
            ["--at-least=mean_distance=-1"],
            "Use --at-most",
        ),
        (LOG, ["--where=timestamp!=2026"], "Give a date such as"),
        (LOG, ["--period=day"], "--over-time=COLUMN"),
        (LOG.drop(columns="decision"), [], "Give the deployed --threshold"),
        (LOG[["score", "group"]], ["--threshold=0.45"], "give --log"),
        (LOG[["score", "group"]].assign(decision=LOG.score > 0.45), [], "--columns=same=decision"),
        (LOG.drop(columns="decision").assign(match=LOG.score > 0.45), [], "--columns=decision=match"),
        (LOG.assign(decision=np.where(LOG.score > 0.45, "genuine", "impostor")), [], "--columns=same=decision"),
        (LOG.assign(decision=LOG.score < 0.45), [], "rejected attempts have the higher scores"),
        (LOG.assign(account=LOG.user_id), [], "--columns=user=NAME"),
    ],
)
def test_what_reads_two_ways_or_cannot_be_shown_is_refused(frame, words, message, capsys):
    assert audit(frame, *words) == 2
    assert message in " ".join(capsys.readouterr().err.split())


def first_page_of(results):
    return " ".join(str(brief_page(results)).split())


FAILED = (LOG.group == "b") & (LOG.index % 4 == 0)
SHARE = f"They are {FAILED.sum() / np.sum(LOG.group == 'b'):.2%} of the attempts for b"


@pytest.mark.parametrize("threshold", [None, 0.45])
@pytest.mark.parametrize("word", ["reject", "REJECT_NO_FACE", "Not matched"])
def test_a_rejection_with_no_score_is_a_rejection(word, threshold):
    log = LOG.assign(score=LOG.score.mask(FAILED), decision=LOG.decision.mask(FAILED, word))
    wanted = np.mean((FAILED | (LOG.score < 0.45))[LOG.group == "b"])
    assert audit_log(log, threshold=threshold).metrics["rejection_rate/b"] == pytest.approx(wanted)


def test_the_first_page_tells_of_attempts_that_the_rates_leave_out():
    page = first_page_of(audit_log(LOG.assign(decision=LOG.decision.mask(FAILED, "MATCH_FAILED"))))
    assert "has 6,000 attempts, from 2026-11-01 to 2026-12-31." in page
    assert f"leave out {FAILED.sum()} attempts whose outcome the log does not give. {SHARE}" in page


def test_only_rejections_that_the_score_does_not_explain_count_against_a_lower_threshold():
    assert reasons(audit_log(LOG, threshold=0.35), limit=0.06) == ""
    page = first_page_of(audit_log(LOG.assign(decision=LOG.decision.mask(FAILED, "reject")), threshold=0.35))
    assert f"did not accept {np.sum(FAILED & (LOG.score >= LOG.score[~FAILED & (LOG.score >= 0.45)].min()))} " in page


def test_attempts_with_no_group_and_users_with_two_are_counted():
    rejected = LOG.decision == "reject"
    audit(LOG.assign(group=LOG.group.mask(rejected)))
    first_page = Path("out/report.html").read_text().partition("Before you sign")[0]
    assert first_page.count(f"{rejected.sum()} attempts") == 1
    moved = LOG.assign(group=LOG.group.mask(rejected, "a"))
    count = np.sum(moved.groupby("user_id").group.nunique() > 1)
    assert audit_log(moved).warnings[0].startswith(f"{count} users have more than one 'group'")
    assert audit_log(moved, groups=LOG[["user_id", "group"]].drop_duplicates()).metrics == audit_log(LOG).metrics


def test_the_first_page_says_which_side_of_the_threshold_is_rejected():
    distances = LOG.drop(columns="score").assign(distance=1 - LOG.score)
    assert "if its distance is over 0.55" in first_page_of(audit_log(distances, threshold=0.55))
    assert "if its score is under 0.45" in first_page_of(audit_log(LOG, threshold=0.45))


def test_disagreements_with_the_threshold_are_counted():
    results = audit_log(LOG, threshold=0.5)
    count = int(((LOG.score >= 0.45) & (LOG.score < 0.5)).sum())
    assert results.notes["counts"]["accepted_against_threshold"] == count
    assert results.notes["counts"]["rejected_against_threshold"] == 0
    assert f"disagree on {count} of 6,000" in results.warnings[0]


@pytest.mark.parametrize(
    ("frame", "threshold", "reason"),
    [
        (LOG.drop(columns="user_id"), None, "people retry"),
        (LOG.assign(user_id=LOG.user_id.where(LOG.index % 2 == 0)), None, "may repeat others"),
        (LOG.drop(columns="decision").assign(score=LOG.score.where(LOG.index % 3 > 0)), 0.45, "are missing"),
        (LOG.assign(decision=LOG.decision.where(LOG.index % 3 > 0, "reject")), 0.45, "does not accept them"),
        (LOG.assign(decision=LOG.decision.where(LOG.index % 3 > 0, "timeout")), 0.45, "does not accept them"),
        (LOG.assign(decision=LOG.decision.where(LOG.index % 3 > 0, "review")), None, "are missing"),
        (LOG.assign(group=LOG.group.where(LOG.user_id.str[-1] != "3")), None, "group of their own"),
        (LOG.assign(score=100 * LOG.score), 0.45, "Check its scale"),
        (LOG[LOG.decision == "accept"], None, "holds every attempt"),
    ],
)
def test_weak_evidence_passes_no_gate(frame, threshold, reason):
    assert reasons(audit_log(LOG, threshold=threshold)) == ""
    assert reason in reasons(audit_log(frame, threshold=threshold))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scores", [np.nan, LOG.score.where(LOG.index > 20, np.inf)])
def test_decisions_are_audited_whatever_scores_are_lacking(scores):
    results = audit_log(LOG.assign(score=scores))
    assert results.metrics["rejection_rate"] == np.mean(LOG.decision == "reject")
    assert not fairjax.gate(results, at_least={"mean_score": 0.1}).passed


def test_groups_are_joined_by_user_and_columns_are_named():
    renamed = LOG.drop(columns="group").rename(columns={"user_id": "who", "decision": "result"})
    people = LOG.rename(columns={"user_id": "who"})[["who", "group"]].drop_duplicates()
    results = audit_log(renamed, groups=people, columns={"user": "who", "decision": "result"})
    assert results.metrics == audit_log(LOG).metrics


@pytest.mark.slow
def test_the_month_in_which_a_group_got_worse_fails_the_comparison():
    months, limit = {"11": "audits/november", "12": "audits/december"}, {"rejection_rate/*": 0.03}
    for month, folder in months.items():
        assert audit(LOG, "--threshold=0.45", f"--where=timestamp=2026-{month}", out=folder) == 0
    with pytest.raises(InputError, match="audits holds december, november"):
        fairjax.compare("audits", at_most=limit)
    with pytest.raises(InputError, match="november is the earlier log"):
        fairjax.compare(sorted(months.values()), at_most=limit)
    assert fairjax.compare("audits", at_most=limit, baseline="november").status == 3
    assert main(["compare", *months.values(), "--at-most=rejection_rate/*=0.03", "--out=both"]) == 3
    before, after = (LOG.decision == "reject")[LOG.group == "b"].groupby(LOG.timestamp.dt.month).mean()
    assert f"for b: {after:.2%} against {before:.2%}. This is beyond noise" in Path("both/report.html").read_text()
    limits = json.loads(Path("both/results.json").read_text())["limits"]
    assert [row["verdict"] for row in limits] == ["passes", "fails"]


def test_logs_are_paired_by_the_users_that_they_share():
    fewer = LOG[LOG.user_id != "u0"].sample(frac=1, random_state=0)
    same_users = fairjax.compare({"all": audit_log(LOG), "fewer": audit_log(fewer)}, metrics=["rejection_rate"])
    renamed = audit_log(LOG.assign(user_id="x" + LOG.user_id))
    other_users = fairjax.compare({"all": audit_log(LOG), "others": renamed}, metrics=["rejection_rate"])
    alone = renamed.estimate("rejection_rate").replicates.std()
    assert same_users.to_frame().test_error[1] < 0.1 * alone
    assert other_users.to_frame().test_error[1] == pytest.approx(2**0.5 * alone, rel=0.15)


def test_each_period_of_a_log_is_its_own_audit():
    results = audit_log(LOG, over_time="timestamp", period="month")
    november, december = results.notes["over_time"]["rates"]["rejection_rate/b"]
    alone = audit_log(LOG[LOG.timestamp >= "2026-12"]).estimate("rejection_rate/b")
    assert (november["start"], december["start"]) == ("2026-11-01", "2026-12-01")
    assert results.notes["over_time"]["changes"]["rejection_rate/b"] == {"high": "2026-12-01", "low": "2026-11-01"}
    assert "rejection_rate/a" not in results.notes["over_time"]["changes"]
    assert december["value"] == alone.value
    assert december["interval"] == pytest.approx(alone.interval)
    assert results.figures()["group rejection_rate over time"].axes[1].lines[0].get_ydata()[1] == 100 * alone.value


def test_each_period_of_labelled_scores_is_its_own_audit():
    same, first = LOG.index % 2 == 0, LOG.user_id.str[1:].astype(int)
    pairs = LOG.assign(same=same, id1=first, id2=np.where(same, first, (first + 2 + 2 * (LOG.index % 50)) % 1200))
    pairs["distance"] = np.where(same, 0, 0.3) - pairs.pop("score")
    assert audit(pairs, "--threshold=-0.45", "--over-time=timestamp", "--period=month") == 0
    rates = json.loads(Path("out/results.json").read_text())["over_time"]["rates"]

    def of(rows, **more):
        return audit_scores(-rows.distance, rows.same, rows[["id1", "id2"]], rows.group, threshold=0.45, **more)

    alone, in_python = of(pairs[pairs.timestamp >= "2026-12"]), of(pairs, over_time=pairs.timestamp, period="month")
    for name in ("fmr/a", "fnmr/b", "fnmr"):
        assert rates[name][1]["interval"] == pytest.approx(alone.intervals[name], abs=1e-6)
        assert rates[name][1]["value"] == in_python.notes["over_time"]["rates"][name][1]["value"]


def test_too_many_periods_are_refused():
    with pytest.raises(InputError, match="past the limit of 1,000 days"):
        audit_log(
            LOG.assign(timestamp=LOG.timestamp.where(LOG.index > 0, "2001-01-01")), over_time="timestamp", period="day"
        )


def test_two_logs_at_once_are_refused_with_the_way_on(capsys):
    LOG.to_csv("december.csv", index=False)
    LOG.to_csv("log.csv", index=False)
    assert main(["audit", "log.csv", "december.csv", "--out=both"]) == 2
    assert "Put the rows in one file" in capsys.readouterr().err
