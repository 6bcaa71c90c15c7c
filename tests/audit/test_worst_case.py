"""The worst case that an audit records holds for every way of completing a small input."""

import dataclasses
import itertools

import numpy as np
import pytest

from fairjax.audit import audit_embeddings, audit_identification, audit_scores
from fairjax.audit.evidence import worst_case
from fairjax.audit.gate.limits import Limit, Verdict, judge, overall_verdict
from fairjax.metrics import fairness
from fairjax.metrics.verification import area_under_curve, equal_error_rate

GROUPS = list("abc")
POINTS = [{"threshold": 0.4}, {"fmr": 0.1}]


@pytest.fixture
def exact(monkeypatch):
    """Shrinks each interval to its estimate. On small inputs the intervals would hide a bound that is too tight."""

    def record(results, *arguments):
        for key, found in results.estimates.items():
            if found.interval and found.value is not None:
                results.add(key, dataclasses.replace(found, interval=(found.value, found.value)))
        worst_case.record_worst_cases(results, *arguments)

    for module in ("verification.populations", "search.identification", "evidence.acquisition"):
        monkeypatch.setattr(f"fairjax.audit.{module}.record_worst_cases", record)


def fit(impostor, fmr):
    ordered = np.sort(impostor)
    allowed = len(ordered) - np.searchsorted(ordered, ordered) <= fmr * len(ordered) + 1e-9
    return ordered[allowed][0] if allowed.any() else np.nextafter(ordered[-1], np.inf)


def figures(scores, same, sides, threshold=None, fmr=None):
    """Returns the metrics of complete pairs, whose images are in the groups `sides`."""
    threshold = fit(scores[~same], fmr) if threshold is None else threshold
    found, within = {}, sides[:, 0] == sides[:, 1]
    for suffix, rows in [("", within | ~within), *((f"/{name}", (sides == name).all(axis=1)) for name in GROUPS)]:
        genuine, impostor = scores[rows & same], scores[rows & ~same]
        found[f"fmr{suffix}"], found[f"fnmr{suffix}"] = np.mean(impostor >= threshold), np.mean(genuine < threshold)
        found[f"fnmr_at_fmr_0.2{suffix}"] = np.mean(genuine < fit(impostor, 0.2))
        found[f"eer{suffix}"] = equal_error_rate(scores[rows], same[rows])
        found[f"auc{suffix}"] = area_under_curve(scores[rows], same[rows])
    found["fmr_within_groups"] = np.mean(scores[within & ~same] >= threshold)
    rates = {kind: np.array([found[f"{kind}/{name}"] for name in GROUPS]) for kind in ("fmr", "fnmr")}
    for kind, overall in (("fmr", found["fmr_within_groups"]), ("fnmr", found["fnmr"])):
        own = rates[kind]
        found[f"{kind}_ratio"], found[f"{kind}_gini"] = fairness.max_min_ratio(own), fairness.corrected_gini(own)
        for base, divisor in (("overall", overall), ("geomean", own.prod() ** (1 / 3)), ("reference", own[0])):
            found |= {f"{kind}_to_{base}/{name}": rate / divisor for name, rate in zip(GROUPS, own, strict=True)}
            if base != "reference":
                found[f"{kind}_max_to_{base}"] = own.max() / divisor
    eers = [found[f"eer/{name}"] for name in GROUPS]
    found["eer_std"], found["eer_ser"] = fairness.rate_std(eers), fairness.max_min_ratio(eers)
    found["fdr"], found["garbe"] = fairness.fairness_discrepancy_rate(**rates), fairness.garbe(**rates)
    return found


def check(results, completions):
    """Most bounds must also be finite, or they would hold for nothing."""
    bounds = {name: note["interval"] for name, note in results.sections["worst_case"].items()}
    for name in completions[0]:
        low, high = worst_case.ends_of(bounds.get(name, results.estimate(name).interval))
        values = np.array([found[name] for found in completions])
        assert low - 1e-6 <= values.min(), name
        assert values.max() <= high + 1e-6, name
    assert np.mean([None not in interval for interval in bounds.values()]) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("seed", range(3))
def test_the_bounds_hold_for_any_missing_scores_groups_and_repeats(exact, point, seed):
    rng = np.random.default_rng(seed)
    first, same = np.repeat(np.arange(30), 16), np.tile(np.arange(16) < 6, 30)
    people = np.stack([first, np.where(same, first, (first + 3 * rng.integers(1, 10, 480)) % 30)], axis=1)
    scores, sides = rng.normal(np.where(same, 0.55, 0.15), 0.2), np.array(GROUPS, object)[people % 3]
    mates, strangers = (rng.permutation(np.flatnonzero(rows)) for rows in (same, ~same))
    wrong = [mates[np.argmin(scores[mates])], strangers[np.argmax(scores[strangers])]]
    missing, unlabelled = [mates[0], *strangers[:2]], [*wrong, strangers[0]]
    repeated = np.append(np.arange(480), [mates[1], strangers[np.argsort(scores[strangers])[-2]]])
    holed, blanked = scores.copy(), sides.copy()
    holed[missing], blanked[unlabelled] = np.nan, ""
    columns = holed[repeated], same[repeated], people[repeated], {"group": blanked[repeated]}
    images = np.arange(960).reshape(-1, 2)[repeated]
    results = audit_scores(*columns, images=images, reference="a", report_fmrs=[0.2], **point)

    completions = []
    for values, labels in itertools.product(*(itertools.product(way, repeat=3) for way in ([-9, 0.4, 9], GROUPS))):
        scores[missing], sides[unlabelled] = values, np.array(labels)[:, None]
        completions.append(figures(scores, same, sides.astype(str), **point))
    check(results, completions)


def crowd(seed, people, images):
    rng = np.random.default_rng(seed)
    identity = np.repeat(np.arange(people), images)
    embeddings = rng.normal(size=(people, 12))[identity] + rng.normal(size=(len(identity), 12))
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), identity, np.array(GROUPS)[identity % 3]


def directions(embeddings, row):
    """Returns what a failed image might have been: like a stranger, like or unlike its mate, or near most images."""
    principal = np.linalg.svd(embeddings)[2][0]
    return [embeddings[-1], embeddings[row + 1], -embeddings[row + 1], principal, -principal]


@pytest.mark.slow
@pytest.mark.parametrize("point", POINTS)
@pytest.mark.parametrize("seed", range(2))
def test_the_bounds_hold_for_any_failed_and_unlabelled_images(exact, point, seed):
    embeddings, identity, group = crowd(seed, 30, 4)
    holed, blanked, unlabelled = embeddings.copy(), group.copy(), [0, 8, 9]
    holed[0], blanked[unlabelled] = np.nan, ""
    results = audit_embeddings(holed, identity, {"group": blanked}, reference="a", report_fmrs=[0.2], **point)

    pairs, completions = np.transpose(np.triu_indices(120, 1)), []
    for vector, labels in itertools.product(directions(embeddings.copy(), 0), itertools.product(GROUPS, repeat=3)):
        embeddings[0], group[unlabelled] = vector, labels
        scores = np.vecdot(*embeddings.astype(np.float32)[pairs.T])
        completions.append(figures(scores, np.equal(*identity[pairs.T]), group[pairs], **point))
    check(results, completions)


@pytest.mark.parametrize("point", POINTS)
def test_the_bounds_hold_whoever_two_nameless_images_show(exact, point):
    embeddings, identity, group = crowd(0, 30, 4)
    nameless = np.where(np.isin(np.arange(120), [0, 1]), -1, identity)
    results = audit_embeddings(embeddings, nameless, {"group": group}, reference="a", report_fmrs=[0.2], **point)

    pairs, completions = np.transpose(np.triu_indices(120, 1)), []
    scores = np.vecdot(*embeddings.astype(np.float32)[pairs.T])
    for identity[:2] in itertools.product(range(0, 34, 3), repeat=2):
        completions.append(figures(scores, np.equal(*identity[pairs.T]), group[pairs], **point))
    check(results, completions)


@pytest.mark.parametrize("point", [{"threshold": 0.7}, {"fpir": 0.2}])
def test_the_bounds_hold_for_any_failed_and_unlabelled_probes(exact, point):
    embeddings, identity, group = crowd(0, 60, 4)
    enrolled = (identity < 30) & (np.arange(240) % 4 == 3)
    holed, blanked, failed, unlabelled = embeddings.copy(), group.copy(), [2, 200], [4, 200, 204]
    holed[failed], blanked[unlabelled] = np.nan, ""
    role = np.where(enrolled, "gallery", "probe")
    named = np.where(np.isin(np.arange(240), [8, 208]), -1, identity)
    results = audit_identification(holed, named, {"group": blanked}, role=role, **point)

    completions, mated, ways = [], identity < 30, [embeddings[3], embeddings[7], -embeddings[enrolled].mean(axis=0)]
    for vectors, labels in itertools.product(itertools.product(ways, repeat=2), itertools.product(GROUPS, repeat=3)):
        embeddings[failed], group[unlabelled] = vectors, labels
        scores = embeddings @ embeddings[enrolled].T
        best, first = scores.max(axis=1), scores.argmax(axis=1) == identity
        threshold = point.get("threshold") or fit(best[~mated], point["fpir"])
        outcomes = {"fpir": best >= threshold, "fnir": ~first | (best < threshold), "rank1": first}
        completions.append(
            {
                metric + suffix: outcome[rows & ~enrolled & (mated != (metric == "fpir"))].mean()
                for metric, outcome in outcomes.items()
                for suffix, rows in [("", True), *((f"/{name}", group == name) for name in GROUPS)]
            }
        )
    check(results, completions)


def test_one_failed_image_cannot_match_everyone_so_a_fitted_threshold_still_passes():
    rng = np.random.default_rng(0)
    identity = np.repeat(np.arange(280), 4)
    embeddings = rng.normal(size=(280, 128))[identity] + 0.8 * rng.normal(size=(1120, 128))
    verdicts = []
    for failed in (slice(1), slice(None, None, 20)):
        embeddings[failed] = 0
        verdicts.append(overall_verdict(judge([Limit("fnmr", 0.05, True)], audit_embeddings(embeddings, identity))))
    assert verdicts == [Verdict.PASSES, Verdict.TOO_LITTLE_DATA]
