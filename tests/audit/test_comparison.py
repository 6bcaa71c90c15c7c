import numpy as np
import pytest
from scipy import stats

from fairjax.audit import audit_examples
from fairjax.audit.intervals.differences import difference
from fairjax.comparison.pooling import pool
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Estimate, MetricKey, Results, combine


def stored(value, replicates=(0.0, 0.0), fingerprint="set", **notes):
    estimate = Estimate(value, replicates=np.array(replicates), **{note: by["m"] for note, by in notes.items()})
    return Results({MetricKey("m"): estimate}, fingerprint=fingerprint)


def test_only_one_and_the_same_set_is_paired(tmp_path):
    rng = np.random.default_rng(0)
    ours = rng.normal(size=500)
    theirs = ours + rng.normal(0.05, 0.1, 500)

    def saved(values, name):
        results = audit_examples(lambda weights: {"m": weights @ values / weights.sum()}, np.arange(500), name)
        OutputFolder(tmp_path).write_results(combine({"test": results}))
        return [OutputFolder(tmp_path).read_results()]

    paired, unpaired = (difference(saved(theirs, name), saved(ours, "set"), "test/m") for name in ("set", "other"))
    assert paired.paired and paired.beyond_noise and not unpaired.paired and not unpaired.beyond_noise
    assert paired.test_error == pytest.approx(stats.sem(theirs - ours), rel=0.1)
    assert unpaired.test_error == pytest.approx(np.hypot(stats.sem(ours), stats.sem(theirs)), rel=0.1)


def test_sets_with_no_fingerprint_are_not_paired():
    gap = difference([stored(1, [0, 1], "")], [stored(2, [0, 1], "")], "m")
    assert not gap.paired and gap.test_error == pytest.approx(1)


def test_seeds_alone_give_welchs_interval():
    ours, theirs = [0.3, 0.5, 0.45], [0.2, 0.22, 0.3, 0.1]
    gap = difference([stored(value) for value in ours], [stored(value) for value in theirs], "m")
    assert gap.interval == pytest.approx(tuple(stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()))
    assert gap.test_error == 0 and gap.seed_error == pytest.approx(np.hypot(stats.sem(ours), stats.sem(theirs)))


def test_matching_seeds_give_the_paired_t_interval():
    ours, theirs = [0.3, 0.5, 0.45], [0.2, 0.42, 0.3]
    gap = difference([stored(value) for value in ours], [stored(value) for value in theirs], "m", same_seeds=True)
    assert gap.interval == pytest.approx(tuple(stats.ttest_rel(ours, theirs).confidence_interval()))


def test_seeds_with_their_own_test_sets_are_paired_set_by_set():
    ours, theirs = ([stored(value, [0, spread], f"set {spread}") for spread in (1, 2)] for value in (1, 2))
    gap = difference(ours, theirs, "m")
    assert gap.paired and gap.test_error == 0


def test_a_difference_of_spreads_reaches_further_only_away_from_zero():
    plain, spread = (
        difference([stored(5, [4, 6], **notes)], [stored(0)], "m") for notes in ({}, {"chance": {"m": {}}})
    )
    assert spread.interval == pytest.approx((plain.interval[0], plain.interval[1] + 2 * plain.test_error))


def test_what_is_unknown_is_not_claimed():
    assert pool([stored(1), stored(None)], "m") is None
    assert difference([Results({MetricKey("m"): Estimate(1)})], [stored(2)], "m").interval is None
    few = stored(0, too_few_errors={"m": True})
    assert difference([few], [few], "m").interval is None
