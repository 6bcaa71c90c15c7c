import numpy as np

from fairjax.audit import audit_embeddings
from fairjax.doubts import Doubt
from fairjax.report import verification


def opening(results):
    return verification.describe(results, []).summary


def audited(shift):
    """Group b's people share a direction, so only its false matches differ."""
    random, identity = np.random.default_rng(0), np.arange(800) // 4
    embeddings = random.normal(size=(200, 32))[identity] + 0.9 * random.normal(size=(800, 32))
    embeddings[identity % 2 == 1, 0] += shift
    return audit_embeddings(embeddings, identity, {"group": np.array(["a", "b"])[identity % 2]}, fmr=0.01)


def test_what_is_beyond_noise_comes_first():
    first, *_ = opening(audited(4))
    assert first.startswith("b has a higher false match rate")
    assert "beyond noise" in first


def test_a_gap_within_noise_gets_a_bound_unless_the_evidence_is_in_doubt():
    results = audited(0)
    text = " ".join(opening(results))
    assert "beyond noise" not in text
    assert text.count("cannot tell") == 3
    assert f"up to {results.intervals['fmr_ratio'][1]:.2f} times the lowest" in text
    results.doubts.append(Doubt("The labels are wrong.", stops_pass=True))
    assert opening(results)[0] == "The labels are wrong."
    assert "times the lowest" not in " ".join(opening(results))


def test_a_flawless_model_is_not_called_fair():
    identity = np.repeat(np.arange(50), 2)
    results = audit_embeddings(np.eye(50)[identity], identity, {"group": identity % 2}, threshold=0.5)
    assert " ".join(opening(results)).count("no group has any errors") == 3
