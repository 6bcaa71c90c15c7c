"""Rates under equal conditions: against direct standardisation, and through the command, the gate and `compare`."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import fairjax
from fairjax.audit import audit_embeddings, audit_scores
from fairjax.audit.verification import adjusted
from fairjax.audit.verification.balancing import tilt
from fairjax.errors import InputError
from fairjax.main import main
from fairjax.report.output import brief_page, describe

POINT = {"threshold": 0.5, "report_fmrs": ()}


def pairs(shift=1.0, own=0.0, people=1500, seed=0):
    """Each person has three genuine pairs and three impostors. A pair errs by its worse image, and b's are worse."""
    rng = np.random.default_rng(seed)
    first, same = np.arange(6 * people) // 6, np.arange(6 * people) % 2 == 0
    in_b, second = first % 2, np.where(same, first, (first + 2 * rng.integers(1, people // 2, len(first))) % people)
    pose = rng.normal(size=(len(first), 2)) + shift * in_b[:, None]
    margin = 2.6 - 0.9 * pose.max(axis=1) - own * in_b + rng.normal(0, 0.3, people)[first] + rng.normal(size=len(first))
    columns = {"score": 0.5 + 0.05 * np.where(same, margin, -margin), "same": same, "id1": first, "id2": second}
    return pd.DataFrame(columns | {"group": np.where(in_b, "b", "a"), "pose1": pose[:, 0], "pose2": pose[:, 1]})


def audit(frame, adjust=None, **options):
    adjust = frame[["pose1", "pose2"]] if adjust is None else adjust
    return audit_scores(frame.score, frame.same, frame[["id1", "id2"]], frame.group, adjust=adjust, **POINT | options)


def said(results):
    return " ".join(str(finding.content) for finding in describe(results, show_people=False, faces=None).findings)


def standardised(frame, cell):
    """Each group's error rate in each cell, weighted by the cell's share of all the pairs."""
    return frame.groupby(["group", cell]).wrong.mean().unstack() @ frame[cell].value_counts(normalize=True)


def test_the_tilt_is_the_nearest_distribution_with_those_means():
    rng = np.random.default_rng(0)
    terms, shares, target = rng.random((12, 2)), rng.dirichlet(np.full(12, 5)), np.array([0.4, 0.6])
    constraint = optimize.LinearConstraint(np.vstack([terms.T, np.ones(12)]), [*target, 1], [*target, 1])
    primal = optimize.minimize(
        lambda w: special.rel_entr(w, shares).sum(), shares, bounds=[(1e-9, 1)] * 12, constraints=constraint, tol=1e-12
    )
    weights = special.softmax(np.log(shares) + terms @ tilt(terms, shares, target, 1e-12))
    np.testing.assert_allclose(weights, primal.x, atol=1e-4)


@pytest.mark.parametrize("kind", ["fnmr", "fmr"])
def test_categories_give_direct_standardisation_over_both_images(kind):
    frame = pairs(shift=0.5)
    view = np.where(frame[["pose1", "pose2"]] > 0.25, "profile", "frontal")
    results = audit(frame, {"view": view})
    frame = frame.assign(profiles=(view == "profile").sum(axis=1), wrong=(frame.score < 0.5) == frame.same)
    for group, rate in standardised(frame[frame.same == (kind == "fnmr")], "profiles").items():
        assert results.metrics[f"{kind}_adjusted/{group}"] == pytest.approx(rate, rel=0.005)


@pytest.mark.parametrize("sampled", [100_000, 8000])
def test_all_pairs_give_direct_standardisation_even_from_a_sample(sampled, monkeypatch):
    monkeypatch.setattr(adjusted, "_SAMPLED_PAIRS", sampled)
    rng, person = np.random.default_rng(0), np.arange(420) // 3
    group = person % 2
    dark = rng.random(420) < 0.35 + 0.3 * group
    unit = rng.normal(size=(140, 16))[person] + rng.normal(0, 0.6, (420, 16)) + np.outer(2.5 * dark, np.eye(16)[0])
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    results = audit_embeddings(unit, person, {"group": group, "dark": dark}, adjust="dark", **POINT)
    first, second = np.triu_indices(420, 1)
    same = person[first] == person[second]
    wrong = (np.vecdot(unit[first], unit[second]) < 0.5) == same
    frame = pd.DataFrame({"group": group[first], "dark": dark[first] * 1 + dark[second], "wrong": wrong})
    for kind, rows in (("fnmr", same), ("fmr", ~same)):
        for name, rate in standardised(frame[rows & (group[first] == group[second])], "dark").items():
            assert results.metrics[f"{kind}_adjusted/{name}"] == pytest.approx(rate, rel=0.025)
    assert list(results.sections["families"]) == ["group"]


def test_groups_that_have_the_same_conditions_keep_their_rates_and_intervals():
    frame = pairs(own=0.5)
    results = audit(frame, {"site": np.arange(len(frame)) % 3})
    for kind in ("fnmr", "fmr"):
        plain, same = (results.by_group[name]["b"] for name in (kind, f"{kind}_adjusted"))
        assert same.value == pytest.approx(plain.value)
        assert same.interval == pytest.approx(plain.interval)
        np.testing.assert_allclose(same.replicates, plain.replicates, rtol=1e-4)
        assert results.intervals[f"{kind}_ratio_adjusted"] == pytest.approx(results.intervals[f"{kind}_ratio"])


def test_a_gap_that_pose_causes_goes_and_one_of_the_groups_own_stays():
    of_pose, own = audit(pairs()), audit(pairs(own=0.7))
    for kind in ("fnmr", "fmr"):
        assert of_pose.intervals[f"{kind}_ratio"][0] > 2
        assert of_pose.intervals[f"{kind}_ratio_adjusted"][0] == 1
        assert of_pose.metrics[f"{kind}_ratio_adjusted"] < 1.25
        assert own.intervals[f"{kind}_ratio_adjusted"][0] > 1.3
    assert "what remains may be noise" in said(of_pose)
    assert "so a gap remains. This is association, not cause." in " ".join(str(brief_page(own)).split())


def test_a_gap_that_easier_conditions_hide_is_brought_out():
    results = audit(pairs(shift=-0.8, own=0.7))
    assert not results.estimate("fnmr_ratio").beyond_noise
    assert results.sections["adjusted"]["families"]["group"]["fnmr"]["worse"] == "b"
    assert results.estimate("fnmr_ratio_adjusted").beyond_noise


def test_neither_the_order_of_rows_and_sides_nor_the_scale_or_sign_of_a_condition_matters():
    frame = pairs(people=302)  # No quantile then lies exactly between two pairs.
    turned = frame.assign(pose1=5 - 3 * frame.pose2, pose2=5 - 3 * frame.pose1)[::-1]
    for name in ("fnmr_adjusted/a", "fmr_adjusted/b"):
        assert audit(turned).metrics[name] == pytest.approx(audit(frame).metrics[name], rel=1e-4)


@pytest.mark.parametrize("people", [40, 600])
@pytest.mark.parametrize("condition", ["far apart", "abutting", "a camera each"])
def test_groups_that_do_not_overlap_get_no_number_and_no_pass(condition, people):
    frame = pairs(shift=5, people=people)
    abutting = np.random.default_rng(0).random(len(frame)) + (frame.group == "b")
    results = audit(frame, {"far apart": None, "abutting": abutting, "a camera each": {"x": frame.group}}[condition])
    assert {value for name, value in results.metrics.items() if "adjusted" in name} == {None}
    assert "The test cannot tell how the groups compare" in said(results)
    assert fairjax.gate(results, at_most={"fnmr_ratio_adjusted": 100}).status == 4


@pytest.mark.parametrize(("lacking", "status"), [(None, 0), ("score", 4), ("pose1", 4)])
def test_an_adjusted_limit_passes_only_on_complete_input(lacking, status):
    frame = pairs()
    if lacking:
        frame.loc[0, lacking] = np.nan
    results = audit(frame)
    assert fairjax.gate(results, at_most={"fnmr_ratio_adjusted": 2}).status == status
    assert fairjax.gate(results, at_most={"fnmr_adjusted/a": 0.5}).status == status
    assert said(results).count("may be noise") == {None: 2, "score": 1, "pose1": 1}[lacking]


def test_a_tiny_group_is_left_out_of_the_ratio_by_name():
    frame = pairs(people=600)
    results = audit(frame.assign(group=np.where(frame.id1 < 7, "c", frame.group)))
    assert results.metrics["fnmr_adjusted/c"] is None
    assert results.estimate("fnmr_ratio_adjusted").left_out == ["c"]


def test_a_group_in_conditions_of_its_own_is_left_out_by_name_and_the_others_are_adjusted_without_it():
    frame = pairs(people=600, own=1)
    apart = pairs(people=60, seed=1).eval("id1 = id1 + 600\nid2 = id2 + 600\npose1 = pose1 + 9\npose2 = pose2 + 9")
    results, without = audit(pd.concat([frame, apart.assign(group="c")], ignore_index=True)), audit(frame)
    assert results.metrics["fnmr_adjusted/b"] == pytest.approx(without.metrics["fnmr_adjusted/b"])
    assert "It leaves out c," in said(results)
    assert "That covers only the conditions that the groups share" in said(audit(pairs(people=600, shift=2)))
    assert fairjax.gate(results, at_most={"fnmr_ratio_adjusted": 100}).status == 4
    assert fairjax.gate(results, at_most={"fnmr_adjusted/*": 0.99}).status == 4


def abrupt(design, rng, frame):
    """Returns a condition, and the pairs that it makes far harder. More of those are b's."""
    in_b, count = (frame.group == "b").to_numpy(), len(frame)
    if design == "children in one group":
        is_child = (np.arange(count) % 2 == 1) & (rng.random(count) < 0.04)
        age = np.where(is_child, rng.uniform(8, 18, count), rng.uniform(18, 70, count))[frame[["id1", "id2"]]]
        return age, age.min(axis=1) < 18
    if design == "a rare category":
        hard = in_b & (rng.random(count) < 0.03)
        return np.where(hard, "sunglasses", "none"), hard
    if design == "a heavy tail":
        blur = np.exp(rng.standard_t(np.where(in_b, 3, 12)).clip(max=30))
        return blur, blur > 40
    if design == "a narrow band":
        angle = np.where(in_b & (rng.random(count) < 0.1), rng.uniform(28, 32, count), rng.uniform(0, 90, count))
        return angle, abs(angle - 30) < 2
    camera = np.where(in_b & (rng.random(count) < 0.2), 8, rng.integers(0, 16, count))
    return camera, camera == 8


@pytest.mark.parametrize(
    "design", ["children in one group", "a rare category", "a heavy tail", "a narrow band", "codes"]
)
def test_a_gap_that_an_abrupt_or_rare_condition_causes_goes(design):
    frame = pairs(people=2000)
    condition, hard = abrupt(design, np.random.default_rng(1), frame)
    wrong = hard | (frame.id1 // 2 % 50 == 0)  # Apart from the condition, both groups err on 2% of their people.
    results = audit(frame.assign(score=np.where(wrong == frame.same, 0.4, 0.6)), {"x": condition})
    for kind in ("fnmr", "fmr"):
        assert results.metrics[f"{kind}_ratio"] > 1.5
        assert results.metrics[f"{kind}_ratio_adjusted"] < 1.15


def test_errors_in_conditions_that_another_group_lacks_count_for_exactly_nothing():
    frame = pairs(people=600)
    hard = (frame.id1 % 20 == 1).to_numpy()
    results = audit(frame.assign(score=np.where(hard == frame.same, 0.4, 0.6)), {"mask": hard})
    assert [results.metrics[f"{kind}_adjusted/b"] for kind in ("fnmr", "fmr")] == [0, 0]
    assert results.intervals["fmr_adjusted/b"][1] < 0.02


def test_a_condition_that_only_genuine_pairs_have_adjusts_the_fnmr_alone():
    frame = pairs(
        people=600,
    )
    results = audit(frame, {"age_gap": frame.pose1.where(frame.same)})
    assert fairjax.gate(results, at_most={"fnmr_ratio_adjusted": 100}).status == 0
    assert results.metrics["fmr_ratio_adjusted"] is None


def test_a_gap_that_better_conditions_hide_is_not_said_to_remain():
    text = said(audit(pairs(shift=-0.7, own=0.63)))
    assert "and only then is the gap beyond noise" in text
    assert "so a gap remains" not in text


def test_no_gap_is_said_to_remain_that_an_unknown_condition_may_cause():
    frame = pairs(people=600, shift=1.5)
    text = said(audit(frame, frame[["pose1", "pose2"]].where(lambda pose: pose < 0.5)))
    assert "the pairs with no pose could not be made equal" in text
    assert "so a gap remains" not in text


@pytest.mark.slow
def test_the_noise_of_sampling_is_in_the_difference_between_two_models(monkeypatch):
    monkeypatch.setattr(adjusted, "_SAMPLED_PAIRS", 600)
    monkeypatch.setattr(adjusted, "_FEWEST_SAMPLED", 300)
    frame = pairs(shift=0.3, people=2000).eval("wrong = pose1 > 2")
    models = []
    for seed in range(12):  # They make the same errors, but order the scores differently, which changes the samples.
        margin = np.random.default_rng(seed).uniform(0.01, 0.4, len(frame))
        scores = 0.5 + np.where(frame.wrong == frame.same, -margin, margin)
        models.append(audit(frame.assign(score=scores), frame.pose1).by_group["fnmr_adjusted"]["a"])
    stated = np.std(models[0].replicates - models[1].replicates) / np.sqrt(2)
    assert stated > 0.8 * np.std([model.value for model in models], ddof=1)


@pytest.mark.parametrize(
    ("adjust", "message"),
    [
        ("pose", "pose"),
        ({"pose": np.ones(360)}, "does not vary"),
        ({"pose": np.arange(7)}, "has shape"),
        ({"file": [f"f{row}" for row in range(360)]}, "360 categories"),
        ({"age": [*range(359), "old"]}, "old"),
    ],
)
def test_bad_conditions_are_refused(adjust, message):
    with pytest.raises(InputError, match=message):
        audit(pairs(people=60), adjust)


def test_compare_sets_adjusted_rates_side_by_side_only_under_one_standard():
    frame = pairs(people=600)
    base, worse = audit(frame), audit(frame.assign(score=frame.score - 0.03 * frame.same))
    assert fairjax.compare({"old": base, "new": worse}, at_most={"fnmr_adjusted/a": 0.01}).status == 3
    assert fairjax.compare({"old": base, "new": worse}, at_most={"fnmr_adjusted/a": 0.5}).status == 0
    for other in (audit(frame, frame.pose1), audit(pairs(people=500))):
        assert fairjax.compare({"old": base, "new": other}, at_most={"fnmr_adjusted/a": 0.5}).status == 4


@pytest.mark.slow
def test_the_command_takes_columns_of_sides_of_pairs_and_of_a_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pairs(people=300).assign(age_gap=np.arange(1800) % 31)
    frame.drop(columns="group").to_csv("scores.csv", index=False)
    people = pd.DataFrame({"identity": range(300), "sex": ["a", "b"] * 150, "site": ["x", "y", "z"] * 100})
    people.to_csv("people.csv", index=False)
    flags = "--groups=people.csv --adjust=pose,age_gap,site --threshold=0.5 --out=out"
    assert main(f"audit scores.csv {flags}".split()) == 0
    stored = json.loads((tmp_path / "out/results.json").read_text())
    sites = people.site.to_numpy()[frame[["id1", "id2"]]]
    expected = audit(frame, {"pose": frame[["pose1", "pose2"]], "age_gap": frame.age_gap, "site": sites})
    assert stored["metrics"]["fnmr_adjusted/b"] == pytest.approx(expected.metrics["fnmr_adjusted/b"])
    assert list(stored["families"]) == ["sex"]
    assert stored["adjusted"]["conditions"] == {"age_gap": "a number", "pose": "a number", "site": "3 categories"}
    assert "association, not cause" in (tmp_path / "out/report.html").read_text()
    assert main(["audit", "scores.csv", "--groups=people.csv", "--adjust=Score", "--out=circular"]) == 2


def test_groups_of_a_condition_say_how_many_pairs_they_leave_out_and_bound_a_gap_by_the_worst_case():
    frame = pairs(shift=0, people=600)
    view = np.where(np.random.default_rng(0).random((3600, 2)) < 0.5, "profile", "frontal")
    attributes = {"group": frame.group, "view": view}
    results = audit_scores(frame.score, frame.same, frame[["id1", "id2"]], attributes, intersect=True, **POINT)
    crossing = np.mean((view[:, 0] != view[:, 1])[frame.same])
    assert f"{crossing:.2%} of the pairs of one person" in said(results)
    assert any("--adjust=view" in text for text in results.warnings)
    assert results.intervals["fnmr_ratio/view"][1] < 2
    lead = "By view: The test cannot tell whether the groups differ in false non-match"
    bound = re.search(rf"{lead}[^:]*: the highest may be up to ([\d.]+)", said(results))
    assert float(bound[1]) > 5
