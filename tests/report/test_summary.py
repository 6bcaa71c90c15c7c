import re

import numpy as np

from fairjax.audit import audit_embeddings, audit_scores
from fairjax.doubts import Doubt
from fairjax.jobs.gate import gate
from fairjax.report.first_page import TERMINAL_LINES, Finding, Topic, first_page
from fairjax.report.numbers import percent
from fairjax.report.output import brief_page


def printed(results, rulings=()):
    return " ".join(str(brief_page(results, rulings)).split())


def audited(shift):
    """Group b's people share a direction, so only its false matches differ."""
    random, identity = np.random.default_rng(0), np.arange(800) // 4
    embeddings = random.normal(size=(200, 32))[identity] + 0.9 * random.normal(size=(800, 32))
    embeddings[identity % 2 == 1, 0] += shift
    return audit_embeddings(embeddings, identity, {"group": np.array(["a", "b"])[identity % 2]}, fmr=0.01)


def test_a_gap_beyond_noise_is_the_verdict_and_each_term_is_defined_once_where_it_first_stands():
    text = printed(audited(4))
    assert text.startswith("The groups are not served equally.")
    assert re.search(r"The false match rate \(how often two people are taken for one\) is [\d.]+% for b,", text)
    assert text.count("how often two people") == 1
    for term in ("threshold", "beyond noise", "95% interval"):
        assert text.index(term) == text.index(f"{term} (")
    assert not re.search("FMR|FNMR|EER|SER|GARBE", text)


def test_a_gap_within_noise_gets_a_bound_unless_the_evidence_is_in_doubt():
    results = audited(0)
    text = printed(results)
    assert text.startswith("No gap between the groups is shown, which does not prove them equal.")
    assert "beyond noise" not in text
    assert f"up to {results.intervals['fmr_ratio'][1]:.2f} times the lowest" in text
    results.doubts.append(Doubt("The labels are wrong.", stops_pass=True))
    assert brief_page(results).blocks[0] == "The labels are wrong."
    assert "times the lowest" not in printed(results)


def test_a_flawless_model_is_not_called_fair():
    identity = np.repeat(np.arange(50), 2)
    results = audit_embeddings(np.eye(50)[identity], identity, {"group": identity % 2}, threshold=0.5)
    assert printed(results).count("no group has any errors") == 2


def test_a_gate_gives_the_verdict_and_a_pass_hides_no_gap():
    results = audited(4)
    passed = printed(results, gate(results, at_most={"fmr/*": 0.5}).rulings)
    assert passed.startswith("The gate passes. All 2 limits are shown to be met")
    assert "This gap is beyond noise" in passed
    failed = printed(results, gate(results, at_most={"fmr/*": 0.01}).rulings)
    assert failed.startswith("The gate fails. The system is shown to break 1 of 2 limits.")
    assert "for b must be at most 1%" in failed


def test_many_groups_fit_the_terminal_which_lists_the_worst_served():
    random, identity = np.random.default_rng(0), np.arange(900) // 3
    embeddings = random.normal(size=(300, 32))[identity] + 0.9 * random.normal(size=(900, 32))
    embeddings[identity % 15 == 7, 0] += 6
    page = brief_page(audit_embeddings(embeddings, identity, {"site": identity % 15}, fmr=0.01))
    assert len(str(page).splitlines()) <= TERMINAL_LINES
    assert page.topics[Topic.RATES][0].rows[0][0] == "7"


def test_what_does_not_fit_is_counted_and_kept_and_no_topic_is_crowded_out():
    gaps = [Finding(Topic.SHOWN, f"Gap {weight}.", weight) for weight in range(9)]
    page = first_page([*gaps, Finding(Topic.NOT_SHOWN, "Unknown.")], 5)
    assert page.blocks == ["Gap 8.", "Gap 7.", "Gap 6. (6 more in the report.)", "Unknown."]
    assert page.further == gaps[5::-1]


def test_a_pass_without_groups_says_that_it_saw_none():
    random, identity = np.random.default_rng(0), np.arange(400) // 2
    results = audit_embeddings(random.normal(size=(200, 16))[identity] + random.normal(0, 0.3, (400, 16)), identity)
    text = printed(results, gate(results, at_most={"eer": 0.3}).rulings)
    assert text.startswith("The gate passes.")
    assert "No groups were given" in text


def test_a_small_rate_is_written_without_an_exponent():
    assert [percent(rate) for rate in (4.381e-7, 0.0005, 0, 1)] == ["0.0000438%", "0.05%", "0%", "100%"]


def test_pairs_with_no_score_are_on_the_first_page_with_the_group_that_has_them():
    row = np.arange(2000)
    same, group = row % 2 == 0, np.where(row < 1000, "a", "b")
    scores = np.where(same & (row >= 1700), np.nan, 0.8 * same + row / 10**5)
    text = printed(audit_scores(scores, same, None, group, threshold=0.5))
    assert "gave no score to 150 of the pairs" in text
    assert "not recognised 15.00% of the time. They add most for b, where it is 30.00%." in text
