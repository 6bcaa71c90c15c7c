"""The upper end of an error rate's interval: it is the empirical likelihood bound, and fewer errors never raise it."""

import numpy as np
import pytest
from scipy import optimize, stats

from fairjax.audit import audit_scores
from fairjax.audit.gate.limits import Limit, Verdict, judge
from fairjax.audit.intervals.people import PersonCounts
from fairjax.audit.search.identification import audit_identification


def test_the_bound_is_the_highest_rate_over_likely_weights():
    errors, trials = np.array([0, 0, 1, 0, 4, 2, 0, 0, 9, 0.0]), np.array([1, 3, 3, 6, 10, 10, 10, 15, 21, 1.0])
    counts = PersonCounts.of(errors, trials)
    people = trials.sum() ** 2 / np.sum(trials**2)
    allowed = stats.t.ppf(0.975, people - 1) ** 2 / 2 * people / (people - 1)
    errors, trials, repeats = np.append(errors, counts.burst), np.append(trials, counts.burst), np.append([1] * 10, 0.5)
    found = optimize.minimize(
        lambda logs: -(repeats * np.exp(logs)) @ errors / ((repeats * np.exp(logs)) @ trials),
        np.zeros(11),
        constraints={"type": "ineq", "fun": lambda logs: allowed - repeats @ (np.exp(logs) - 1 - logs)},
        tol=1e-12,
    )
    assert counts.upper_bound() == pytest.approx(-found.fun, rel=1e-5)


@pytest.mark.parametrize("errors", [0, 1, 5, 81, 500])
def test_independent_trials_get_nearly_clopper_and_pearsons_bound(errors):
    counts = PersonCounts.of(np.arange(1000.0) < errors, np.ones(1000))
    assert counts.upper_bound() == pytest.approx(stats.beta.ppf(0.975, errors + 1, 1000 - errors), rel=0.09)


@pytest.mark.parametrize("seed", range(10))
def test_the_bound_falls_with_each_error_however_uneven_the_people(seed):
    rng = np.random.default_rng(seed)
    trials = np.ceil(rng.lognormal(0.5, 1.3, rng.integers(3, 40)))
    errors = rng.binomial(trials.astype(int), rng.beta(0.3, 0.7, len(trials))).astype(float)
    bounds = [PersonCounts.of(errors, trials).upper_bound()]
    for person in rng.permutation(np.repeat(np.arange(len(errors)), errors.astype(int))):
        errors[person] -= 1
        bounds.append(PersonCounts.of(errors, trials).upper_bound())
    assert np.diff(bounds).max() <= 0
    assert 0 < bounds[-1] < bounds[0]


def assert_passes_stay(audit, removals, metrics):
    """Sets each limit to the tightest that passes, removes an error, and judges again."""
    results, kept = audit(), 0
    for _ in removals:
        ends = {str(key): found.interval[1] for key, found in results.estimates.items() if key.metric in metrics}
        limits = [Limit(name, end * (1 + 1e-8), True) for name, end in ends.items() if end < 0.99]
        passed = [ruling.limit for ruling in judge(limits, results) if ruling.verdict == Verdict.PASSES]
        results = audit()
        assert [ruling.limit for ruling in judge(passed, results) if ruling.verdict != Verdict.PASSES] == []
        kept += len(passed)
    assert kept > 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "point"), [(0, {"threshold": 2.2}), (1, {"threshold": 2.0}), (2, {"fmr": 0.02}), (3, {"fmr": 0.02})]
)
def test_removing_an_error_keeps_every_pass(seed, point):
    rng = np.random.default_rng(seed)
    images = rng.choice([2, 2, 3, 3, 4, 6], 36)
    person = np.repeat(np.arange(36), images)
    pairs = person[np.transpose(np.triu_indices(len(person), 1))]
    same = pairs[:, 0] == pairs[:, 1]
    pairs = pairs[same | (rng.random(len(same)) < 0.1)]
    same = pairs[:, 0] == pairs[:, 1]
    goat, wolf = rng.normal(4.3, 0.8, 36), rng.normal(0, 0.3, 36)
    scores = rng.normal(np.where(same, goat[pairs[:, 0]], wolf[pairs].sum(axis=1)))
    scores[rng.choice(np.flatnonzero(same), seed % 2 * 3)] = np.nan

    def audit():
        return audit_scores(scores, same, pairs, {"g": np.array(["a", "b"])[pairs % 2]}, report_fmrs=(), **point)

    threshold = audit().metrics["threshold"]
    # Removing a false match would move a fitted threshold, and so make another.
    wrong = np.where(same, scores < threshold, (scores >= threshold) & ("threshold" in point))

    def removals():
        for row in rng.permutation(np.flatnonzero(wrong)):
            scores[row] = threshold + rng.exponential(0.5) * (1 if same[row] else -1)
            yield

    assert_passes_stay(audit, removals(), ("fnmr", "frr", "fmr", "fmr_within_groups"))


@pytest.mark.parametrize("point", [{"threshold": 0.5}, {"fpir": 0.15}])
def test_removing_an_error_from_a_search_keeps_every_pass(point):
    rng = np.random.default_rng(0)
    identity = np.concatenate([np.arange(24), np.repeat(np.arange(70), rng.integers(1, 4, 70))])
    embeddings = rng.normal(size=(70, 24))[identity] + 0.75 * rng.normal(size=(len(identity), 24))
    embeddings = np.pad(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), [(0, 0), (0, 1)])
    role = np.where(np.arange(len(identity)) < 24, "gallery", "probe")

    def audit():
        return audit_identification(embeddings, identity, {"g": np.array(["a", "b"])[identity % 2]}, role=role, **point)

    threshold, unlike_anyone = audit().metrics["threshold"], np.eye(25)[-1]

    def removals():
        for row in rng.permutation(np.arange(24, len(identity))):
            scores, mate = embeddings[:24] @ embeddings[row], identity[row]
            if mate < 24 and (scores.argmax() != mate or scores[mate] < threshold):
                embeddings[row] = embeddings[mate] + unlike_anyone
                yield
            elif mate >= 24 and scores.max() >= threshold and "threshold" in point:
                embeddings[row] = unlike_anyone
                yield

    assert_passes_stay(audit, removals(), ("fnir", "fpir"))
