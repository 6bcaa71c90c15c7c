"""Measures that compare groups: equal groups can pass them, and a group of two people does not swamp them."""

import numpy as np
import pytest

from fairjax.audit import audit_embeddings
from fairjax.audit.gate.limits import Limit, Verdict, judge

pytestmark = pytest.mark.slow


def equal_groups(people):
    """Returns embeddings, identities and three groups, whose people resemble each other more than strangers."""
    rng = np.random.default_rng(0)
    identity = np.repeat(np.arange(people), 3)
    centres = rng.normal(size=(people, 32))
    centres[:, :3] = 3 * np.eye(3)[np.arange(people) % 3]
    embeddings = centres[identity] + 0.9 * rng.normal(size=(len(identity), 32))
    return embeddings, identity, np.array(["a", "b", "c"], "U4")[identity % 3]


@pytest.mark.parametrize("overlapping", [False, True])
def test_equal_groups_give_1_for_every_ratio_and_pass_nists_limit(overlapping):
    embeddings, identity, group = equal_groups(900)
    attributes = {name: group == name for name in "abc"} if overlapping else {"g": group}
    results = audit_embeddings(embeddings, identity, attributes, threshold=0.55, reference="a", report_fmrs=())
    assert results.metrics["fmr/a"] > 2 * results.metrics["fmr"]
    ratios = {str(key): found.value for key, found in results.estimates.items() if key.about.base}
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.15)
    assert [ruling.verdict for ruling in judge([Limit("*_max_to_overall*", 1.25, True)], results)] == [0, 0]


def test_a_group_of_two_people_is_named_and_left_out_of_the_spreads():
    embeddings, identity, group = equal_groups(240)
    group[identity < 2] = "tiny"

    def audit(rows):
        return audit_embeddings(embeddings[rows], identity[rows], {"g": group[rows]}, threshold=0.45, report_fmrs=())

    results, without = audit(identity >= 0), audit(identity >= 2)
    for name in ("eer_std", "eer_ser", "fmr_ratio", "fnmr_ratio", "fdr", "garbe", "fmr_max_to_geomean"):
        found = results.estimate(name)
        assert found.value == pytest.approx(without.metrics[name])
        assert found.chance == pytest.approx(without.estimate(name).chance, rel=0.1)
        assert found.left_out == ["tiny"]
    assert results.metrics["fnmr_to_overall/tiny"] is not None
    assert any("tiny" in doubt.text and "spreads" in doubt.text for doubt in results.doubts)
    assert judge([Limit("fmr_ratio", 5, True)], without)[0].verdict == Verdict.PASSES
    assert judge([Limit("fmr_ratio", 5, True)], results)[0].verdict == Verdict.TOO_LITTLE_DATA
    assert judge([Limit("fmr/a", 0.2, True)], results)[0].verdict == Verdict.PASSES
