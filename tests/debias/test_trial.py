import dataclasses

import numpy as np
import pytest

from fairjax.audit import audit_embeddings
from fairjax.audit.evidence.groups import make_families
from fairjax.debias import check, fit_map, fitting, trial
from fairjax.debias.asnorm import as_norm
from fairjax.debias.judging import Change, audit_square, verdict
from fairjax.debias.rows import directions
from fairjax.doubts import Doubt
from tests.crowds import cosines, crowded, rates
from tests.face_files import said

pytestmark = pytest.mark.slow


def test_the_figures_match_plain_counting_and_the_audit():
    arrays = crowded(400, crowding=0.5, noise=0.8)
    scores, attributes = cosines(arrays["embeddings"]), {"group": arrays["group"]}
    families, _ = make_families(attributes, (800,), either=False, intersect=False)
    found = audit_square(scores, arrays["identity"], families, 0.01)
    figures = [found.metrics[name] for name in ("fmr_gap", "fnmr", "safe_fnmr")]
    assert figures == pytest.approx(rates(scores, arrays))
    low, high = found.intervals["safe_fnmr"]
    assert found.metrics["fnmr"] < low < found.metrics["safe_fnmr"] < high
    audit = audit_embeddings(arrays["embeddings"], arrays["identity"], attributes, fmr=0.01)
    for name in ("fmr/rare", "fnmr", "eer"):
        assert found.intervals[name] == pytest.approx(audit.intervals[name], rel=0.05)


def test_the_held_out_people_touch_the_stored_map_but_not_the_judged_one():
    arrays = crowded(400)
    held = fitting.hold_out(arrays["identity"], 0.3, np.random.default_rng(0).spawn(1)[0])[0]
    assert held.sum() == 240 and not set(arrays["identity"][held]) & set(arrays["identity"][~held])
    names = np.char.zfill(arrays["identity"].astype(str), 3)
    found = trial.run_trial(arrays["embeddings"], names)
    assert found.map.digest == fit_map(arrays["embeddings"], names).digest
    scores = cosines(found.winner.map.apply(arrays["embeddings"][held]))
    impostors = np.sort(scores[names[held, None] < names[held]])
    assert found.results["after"].metrics["threshold"] == pytest.approx(impostors[-(len(impostors) // 1000)], abs=1e-5)
    arrays["embeddings"][held] = crowded(400, seed=1)["embeddings"][held]
    other = trial.run_trial(arrays["embeddings"], names)
    assert other.attempts[-1].map.digest == found.attempts[-1].map.digest and other.map.digest != found.map.digest


def test_the_check_seldom_takes_noise_for_a_gain_and_sees_a_cost():
    people, groups, wins, costs = np.repeat(np.arange(120), 2), np.arange(120) % 5, 0, 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rows = crowded(120, crowding=0.5, noise=0.7, seed=seed)["embeddings"]
        before, alike, worse = (
            [check.score_fold(directions(rows + noise * rng.standard_normal(rows.shape)), people, groups, 0.003, 0.5)]
            for noise in (0.3, 0.3, 1)
        )
        by_chance = check.compare(before, alike)
        wins += by_chance.is_more_even + by_chance.rejects_more
        costs += check.compare(before, worse).rejects_more
    assert wins <= 6 and costs == 30


def test_a_repair_that_rejects_more_is_not_kept(monkeypatch):
    compare = check.compare
    monkeypatch.setattr(check, "compare", lambda *sides: dataclasses.replace(compare(*sides), rejects_more=True))
    arrays = crowded(300)
    choice = fitting.choose(
        fitting.make_folds(directions(arrays["embeddings"]), arrays["identity"], None, 0.3, 0.01, 0)
    )
    assert choice.map.design == "none" and "raises the FNMR" in choice.attempts[0].objection


@pytest.mark.parametrize(("holdout", "folds"), [(0.1, 3), (0.3, 3), (0.5, 2)])
def test_no_one_is_held_out_twice(holdout, folds):
    held = fitting.hold_out(np.append(np.arange(1000), np.arange(300)), holdout, np.random.default_rng(0))
    assert np.sum(held, axis=1).tolist() == [1300 * holdout] * folds and np.sum(held, axis=0).max() == 1


def test_as_norm_follows_its_definition():
    cohort, unseen = directions(crowded(150, images=1)["embeddings"]), directions(crowded(2, seed=1)["embeddings"])
    nearest = [sorted(cohort @ row)[-100:] for row in unseen[[0, 3]]]
    wanted = np.mean([(unseen[0] @ unseen[3] - np.mean(own)) / np.std(own) for own in nearest])
    assert as_norm(cohort, np.arange(150), unseen, np.random.default_rng(0))[0, 3] == pytest.approx(wanted, rel=1e-4)


def test_a_small_group_with_no_false_match_does_not_hide_the_gain():
    arrays = crowded(500)
    held = fitting.hold_out(arrays["identity"], 0.3, np.random.default_rng(0).spawn(1)[0])[0]
    few = np.unique(arrays["identity"][held & (arrays["group"] == "usual")])[:2]
    group = np.where(np.isin(arrays["identity"], few), "few", arrays["group"])
    found = trial.run_trial(
        arrays["embeddings"], np.char.zfill(arrays["identity"].astype(str), 3), judge_by={"g": group}
    )
    before = found.results["before"].metrics
    assert before["fmr/few"] == 0 and before["highest_fmr"] == before["fmr/rare"] and found.verdict == "helps"


def test_copied_rows_are_counted_in_a_doubt():
    arrays = crowded(100)
    found = trial.run_trial(np.repeat(arrays["embeddings"][::2], 2, axis=0), arrays["identity"])
    assert "30 of the 60 held-out embeddings are copies" in said(found)


def test_a_large_set_of_mostly_single_images_holds_out_genuine_pairs():
    people = np.append(np.arange(100_000), np.arange(1000))
    images = np.bincount(people[fitting.hold_out(people, 0.3, np.random.default_rng(0))[0]])
    assert np.sum(images > 0) == fitting.MAX_HELD_OUT_PEOPLE and np.sum(images > 1) == 300


@pytest.mark.parametrize(
    ("gap", "highest", "fnmr", "wanted"),
    [
        ((0.1, -1), (0.5, 0), 0, "helps"),
        ((0.5, 0), (0.1, -1), 0, "helps"),
        ((0.1, -1), (0.1, -1), 1, "trade_off"),
        ((0.1, -1), (1.2, 0), 0, "not_shown"),
        ((1.2, 0), (0.1, -1), -1, "not_shown"),
        ((0.5, 0), (0.5, 0), 1, "harms"),
        ((2, 0), (3, 1), -1, "harms"),
    ],
)
@pytest.mark.parametrize("cost", ["fnmr", "safe_fnmr"])
def test_verdicts(gap, highest, fnmr, wanted, cost):
    moves = {"fmr_gap": gap, "highest_fmr": highest, "fnmr": (0, 0), "safe_fnmr": (0, 0), cost: (0, fnmr)}
    assert verdict({name: Change(value, (0, 0), direction) for name, (value, direction) in moves.items()}) == wanted


def test_a_cost_beside_a_gain_that_the_check_showed_is_a_trade_off():
    moves = {"fmr_gap": (0.5, 0), "highest_fmr": (0.5, 0), "fnmr": (0, 1), "safe_fnmr": (0, 0)}
    changes = {name: Change(value, (0, 0), direction) for name, (value, direction) in moves.items()}
    assert verdict(changes, is_shown=True) == "trade_off"


def test_it_repairs_a_real_model_without_labels(shared_data):
    arrays = np.load(shared_data / "lfw_embeddings.npz")
    found = trial.run_trial(arrays["embeddings"], arrays["identity"], judge_by={"group": arrays["group"]})
    before, after, faircal, *_ = (audit.metrics for audit in found.results.values())
    assert found.verdict == "helps" and after["fmr_gap"] < 4.5 < faircal["fmr_gap"] < before["fmr_gap"] / 2
    assert after["safe_fnmr"] < 0.19 and after["fnmr"] < before["fnmr"] + 0.008


def test_words_for_unknown_are_neither_a_person_nor_a_group():
    arrays = crowded(200)

    def run(nobody, no_group):
        identity, group = arrays["identity"].astype(str).astype(object), arrays["group"].astype(object)
        identity[:40], group[40:120] = nobody, no_group
        return trial.run_trial(arrays["embeddings"], identity, fit_groups=group, judge_by={"group": group})

    blank, worded = run("", ""), run(["unknown", "-1", np.nan, "nan"] * 10, ["nan", "Unknown"] * 40)
    assert worded.map.digest == blank.map.digest and worded.results["after"].metrics == blank.results["after"].metrics
    assert worded.counts["fitted_identities"] == 180 and "held-out images have no group" in said(worded)


@pytest.mark.parametrize(("stops_pass", "verdict"), [(False, "helps"), (True, "not_shown")])
def test_no_map_is_said_to_help_on_images_that_are_unfit_to_judge(stops_pass, verdict):
    arrays, doubt = crowded(600), Doubt("Unaligned.", stops_pass=stops_pass)
    found = trial.run_trial(arrays["embeddings"], arrays["identity"], fmr=0.01, of_images=[doubt])
    assert (found.verdict, found.doubts[0]) == (verdict, doubt)


def test_a_map_never_helps_a_model_that_recognises_nobody():
    arrays = crowded(400, noise=0.0)
    embeddings = arrays["embeddings"][::2]
    group = arrays["group"][::2]
    order = np.argsort(group, kind="stable")  # Two strangers of one group share each identity.
    found = trial.run_trial(embeddings[order], np.arange(400) // 2, judge_by={"group": group[order]}, fmr=0.01)
    assert found.verdict == "not_shown" and "near chance" in said(found)
