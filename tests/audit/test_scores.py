import itertools

import numpy as np
import pytest
from scipy import stats

from fairjax.audit import audit_scores
from fairjax.audit.gate.limits import Limit, Verdict, judge, overall_verdict
from fairjax.errors import InputError
from fairjax.metrics import equal_error_rate


def pair_list(seed=0, rows=8000, shift=0.0, people=200):
    """Odd people are group b, whose impostors score higher by `shift`."""
    rng = np.random.default_rng(seed)
    first, same = rng.integers(people, size=rows), rng.random(rows) < 0.3
    second = np.where(same, first, (first + 2 * rng.integers(1, people // 2, rows)) % people)
    goat, wolf = rng.normal(0, 0.7, people), rng.normal(0, 0.3, people)
    scores = rng.normal(size=rows) + np.where(same, 3 + goat[first], wolf[first] + wolf[second] + shift * (first % 2))
    return scores, same, np.stack([first, second], 1), {"group": np.array(["a", "b"])[first % 2]}


def verdict(results, *limits):
    return overall_verdict(judge([Limit(*limit) for limit in limits], results))


def test_intervals_match_the_spread_between_independent_sets():
    audits = [audit_scores(*pair_list(seed, 4000, people=100)[:3], threshold=1.5, report_fmrs=[]) for seed in range(80)]
    for name, widest in {"eer": 1.3, "auc": 1.45, "fmr": 1.3, "fnmr": 1.3}.items():  # The AUC has fewer freedoms.
        spread = np.std([audit.metrics[name] for audit in audits], ddof=1)
        assert 0.85 < np.mean([np.ptp(audit.intervals[name]) for audit in audits]) / (2 * 1.96 * spread) < widest
        assert 0.8 < np.mean([np.std(audit.replicates[name]) for audit in audits]) / spread < 1.25


def test_repeating_pairs_adds_no_certainty_if_identities_are_known():
    scores, same, identities, _ = pair_list(rows=2000)
    repeated = [np.repeat(array, 9, axis=0) for array in (scores, same, identities)]
    once, known, unknown = (
        np.ptp(audit_scores(*arrays).intervals["eer"])
        for arrays in ((scores, same, identities), repeated, repeated[:2])
    )
    assert known == pytest.approx(once, rel=0.05) and unknown < once / 2.5


def test_independent_pairs_get_a_binomial_interval():
    scores = np.concatenate([np.repeat([0, 1], [81, 182]), np.zeros(50)])
    results = audit_scores(scores, np.arange(313) < 263, threshold=0.5)
    exact = stats.binomtest(81, 263).proportion_ci(method="exact")
    assert results.intervals["fnmr"] == pytest.approx(tuple(exact), abs=1e-3)


def test_a_real_gap_is_found_and_an_absent_one_is_not():
    equal, unequal = (audit_scores(*pair_list(shift=shift), fmr=0.05) for shift in (0.0, 0.8))
    assert not any(equal.notes["beyond_noise"].values()) and equal.intervals["fmr_ratio"][0] == 1
    assert unequal.notes["beyond_noise"] == {"eer_ser": True, "fmr_ratio": True, "fnmr_ratio": False}
    assert unequal.metrics["fmr_ratio"] == pytest.approx(unequal.metrics["fmr/b"] / unequal.metrics["fmr/a"])
    assert 0 < equal.notes["chance"]["eer_std"]["median"] < equal.notes["chance"]["eer_std"]["limit"]
    assert equal.metrics["eer_std"] < unequal.notes["chance"]["eer_std"]["limit"] < unequal.metrics["eer_std"]
    for results in (equal, unequal):
        assert all(low <= results.metrics[name] <= (high or np.inf) for name, (low, high) in results.intervals.items())


def test_a_limit_passes_only_when_the_whole_interval_does():
    results = audit_scores(*pair_list(shift=0.8), fmr=0.05)
    low, high = results.intervals["fmr_ratio"]
    bounds = (high + 0.01, high - 0.01, low + 0.01, low - 0.01)
    assert [verdict(results, ("fmr_ratio", bound, True)) for bound in bounds] == [0, 4, 4, 3]
    assert [verdict(results, ("auc", bound, False)) for bound in (0.5, 0.999)] == [0, 3]
    assert verdict(results, *(("fmr_ratio", bound, True) for bound in bounds)) == Verdict.FAILS


def test_a_group_with_no_errors_or_no_pairs_is_never_shown_to_be_fair():
    scores, same, identities, attributes = pair_list()
    group = attributes["group"].astype("U5")
    group[np.flatnonzero(~same & (scores < 0))[:30]] = group[np.flatnonzero(scores > 4.5)[:30]] = "tiny"
    results = audit_scores(scores, same, identities, {"group": group}, fmr=0.05)
    assert results.metrics["fmr/tiny"] == 0 and results.intervals["fmr/tiny"][1] > 0.1
    assert results.metrics["fmr_ratio"] is None and results.intervals["fmr_ratio"][1] is None
    assert {"eer/tiny", "fmr/tiny", "fmr_ratio"} <= results.notes["too_few_errors"].keys()
    assert "fmr/a" not in results.notes["too_few_errors"]
    assert verdict(results, ("fmr_ratio", 100, True)) == Verdict.TOO_LITTLE_DATA

    group[(group == "tiny") & ~same] = "a"
    results = audit_scores(scores, same, identities, {"group": group}, fmr=0.05)
    assert results.metrics["fmr/tiny"] is None and results.intervals["fmr_ratio"][1] < 100
    assert verdict(results, ("fmr_ratio", 100, True)) == Verdict.TOO_LITTLE_DATA


def test_intersections_and_attributes():
    scores, same, identities, attributes = pair_list()
    sex, hat = np.array(["f", "m", ""])[identities % 3], identities < 90
    results = audit_scores(scores, same, identities, attributes | {"sex": sex, "hat": hat}, intersect=True)
    female = (sex == "f").all(1)
    for name, rows in {"b & f": female & (attributes["group"] == "b"), "sex=f": female, "hat": hat.all(1)}.items():
        assert results.metrics[f"eer/{name}"] == equal_error_rate(scores[rows], same[rows])
    cells = [results.metrics[f"eer/{group} & {sex}"] for group, sex in itertools.product("ab", "fm")]
    assert results.metrics["eer_std"] == pytest.approx(np.std(cells))
    assert results.metrics["eer_std/sex"] == pytest.approx(np.std([results.metrics[f"eer/sex={x}"] for x in "fm"]))


def test_distances_are_noticed_and_the_threshold_stays_a_distance():
    scores, same, *rest = pair_list()
    plain, flipped = audit_scores(scores, same, *rest, threshold=2), audit_scores(9 - scores, same, *rest, threshold=7)
    assert flipped.metrics == pytest.approx(plain.metrics | {"threshold": 7})
    assert "read as distances" in flipped.warnings[0]
    assert audit_scores(9 - scores, same, distances=False).metrics["auc"] < 0.1


def test_order_of_rows_and_missing_scores_leave_the_set_the_same():
    scores, same, identities, attributes = pair_list()
    plain = audit_scores(scores, same, identities, attributes)
    turned = audit_scores(scores[::-1], same[::-1], identities[::-1, ::-1], {"group": attributes["group"][::-1]})
    np.testing.assert_allclose(turned.replicates["eer/a"], plain.replicates["eer/a"])
    gaps = audit_scores(np.where(np.arange(8000) < 7, np.nan, scores), same, identities, attributes)
    assert gaps.notes["counts"]["missing_scores"] == 7 and "7 of 8,000 scores" in gaps.warnings[0]
    assert plain.fingerprint == turned.fingerprint == gaps.fingerprint != audit_scores(*pair_list(1)).fingerprint


def test_the_identity_with_the_most_errors_is_named():
    scores, same, identities, _ = pair_list()
    involved = (identities == 86).any(1)
    findings = audit_scores(np.where(involved, np.where(same, -5, 9), scores), same, identities, threshold=2).details
    assert findings.most_false_matches[0] == ("86", np.sum(involved & ~same))
    assert findings.most_false_non_matches[0] == ("86", np.sum(involved & same), np.sum(involved & same))


def test_names_of_images_are_joined_into_people():
    scores, same, identities, _ = pair_list()
    results = audit_scores(scores, same, np.char.add(identities.astype(str), ["_1.jpg", "_2.jpg"]))
    assert results.details.identities == 200 and "taken for one person" in results.warnings[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "vector of numbers"),
        (([1, 2], [1, 1]), "no impostor pair"),
        (([np.nan, 2], [1, 0]), "no genuine pair with a score"),
        (([1, 2], [1, 0], [1, 2]), "identities have shape"),
        ((np.arange(600), np.arange(600) % 2, None, {"site": np.arange(600)}), "600 groups"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        audit_scores(*arguments)


@pytest.mark.parametrize("band", [500_000, 1000])
def test_a_histogram_is_audited_like_the_scores_that_it_counts(monkeypatch, band):
    monkeypatch.setattr("fairjax.audit.verification.histogram._BAND_PAIRS", band)
    rng = np.random.default_rng(0)
    genuine, impostor = rng.normal(50, 12, 2000).round(), rng.normal(20, 8, 50_000).round()
    values, counts = np.unique(impostor, return_counts=True)
    listed = audit_scores(np.append(genuine, impostor), np.arange(52_000) < 2000)
    repeats = np.append(np.ones(2000, int), counts)
    counted = audit_scores(np.append(genuine, values), np.arange(len(repeats)) < 2000, repeats=repeats)
    assert counted.metrics == pytest.approx(listed.metrics) and counted.notes["errors"] == listed.notes["errors"]
    for name in ("eer", "fmr", "fnmr"):
        assert np.ptp(counted.intervals[name]) == pytest.approx(np.ptp(listed.intervals[name]), rel=0.25)
