"""The ratios, the FMR matrix, failures to acquire and suspects, against plain loops over all pairs."""

import importlib
import itertools
import math
from pathlib import Path

import numpy as np
import pytest

from fairjax.audit import audit_embeddings, audit_scores
from fairjax.audit.gate.limits import Limit, Verdict, judge
from fairjax.audit.verification import all_pairs
from fairjax.audit.verification.findings import findings_of
from fairjax.audit.verification.suspects import DUPLICATE, ONE_PERSON, TWO_PEOPLE
from fairjax.errors import InputError
from fairjax.metrics import equal_error_rate

THRESHOLD = 0.45


def draw(people=90, images=3, noise=(0.6, 0.7, 0.9), size=16, seed=0):
    rng = np.random.default_rng(seed)
    identity = rng.permutation(np.repeat(np.arange(people), images))
    spread = np.array(noise)[identity % 3, None]
    embeddings = rng.normal(size=(people, size))[identity] + spread * rng.normal(size=(len(identity), size))
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), identity, np.array(list("abc"))[identity % 3]


def fraction(flags):
    flags = list(flags)
    return sum(flags) / len(flags)


@pytest.mark.slow
@pytest.mark.parametrize("listed", [False, True])
def test_every_figure_equals_a_count_over_all_pairs(listed, monkeypatch):
    monkeypatch.setattr(all_pairs, "BLOCK", 100)
    embeddings, identity, group = draw()
    group[:8] = ["", "", "a", "a", "b", "b", "c", "c"]  # Some images have no group, and some people have two.
    causes = np.where(np.arange(270) % 17 == 3, "no face", "")
    embeddings[causes != ""] = np.nan
    every = list(itertools.combinations(range(270), 2))
    options = {"threshold": THRESHOLD, "reference": "B", "causes": causes, "pairs": every if listed else None}
    results = audit_embeddings(embeddings, identity, {"group": group}, **options)

    scores = (embeddings @ embeddings.T).tolist()
    pairs = [(scores[i][j], identity[i] == identity[j], {group[i], group[j]}) for i, j in every]
    scored = [pair for pair in pairs if not math.isnan(pair[0])]
    wanted = {}
    for kind, mated in (("fmr", False), ("fnmr", True)):
        own = [((score >= THRESHOLD) != same, groups) for score, same, groups in scored if same == mated]
        rates = {name: fraction(wrong for wrong, groups in own if groups == {name}) for name in "abc"}
        whole = [wrong for wrong, groups in own if mated or groups in ({"a"}, {"b"}, {"c"})]
        bases = {"overall": fraction(whole), "geomean": math.prod(rates.values()) ** (1 / 3)}
        wanted |= {f"{kind}_max_to_{base}": max(rates.values()) / value for base, value in bases.items()}
        for base, value in (bases | {"reference": rates["b"]}).items():
            wanted |= {f"{kind}_to_{base}/{name}": rate / value for name, rate in rates.items()}
        gaps = sum(abs(one - other) for one in rates.values() for other in rates.values())
        wanted[f"{kind}_gini"] = gaps / (2 * 3 * 2 * fraction(rates.values()))
        if not mated:
            wanted["fmr_within_groups"] = fraction(wrong for wrong, groups in own if groups in ({"a"}, {"b"}, {"c"}))
            for one, other in itertools.product("abc", repeat=2):
                cell, errors = (
                    results.notes["fmr_matrix"]["group"][one][other],
                    [w for w, g in own if g == {one, other}],
                )
                assert (cell["errors"], cell["pairs"]) == (sum(errors), len(errors))
                assert cell["interval"][0] < cell["value"] < cell["interval"][1]
    for suffix, names in {"": None, "/a": {"a"}, "/b": {"b"}, "/c": {"c"}}.items():
        genuine = [score for score, same, groups in pairs if same and names in (None, groups)]
        wanted[f"frr{suffix}"] = fraction(not score >= THRESHOLD for score in genuine)
        wanted[f"fta{suffix}"] = fraction(bool(c) for c, g in zip(causes, group, strict=True) if names in (None, {g}))
    assert {name: results.metrics[name] for name in wanted} == pytest.approx(wanted)
    for name, value in wanted.items():
        low, high = results.intervals[name]
        assert low - 1e-9 <= value <= high + 1e-9 and (low < high or name.endswith("reference/b")), name


@pytest.mark.slow
def test_the_intervals_cover_in_simulation(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    coverage = importlib.import_module("ratio_coverage").simulate(trials=12, seed=2, batches=2)
    for kind in ("to_overall", "to_geomean", "to_reference", "gini", "matrix", "fta", "frr"):
        assert np.mean([share for name, (share, _) in coverage.items() if kind in name]) >= 0.85, kind


def test_a_group_with_no_errors_leaves_the_ratio_to_overall_defined():
    embeddings, identity, group = draw(noise=(0.05, 0.7, 0.9))
    results = audit_embeddings(embeddings, identity, {"group": group}, threshold=THRESHOLD, reference="a")
    assert results.metrics["fnmr_to_overall/a"] == 0 < results.intervals["fnmr_to_overall/a"][1]
    assert results.metrics["fnmr_max_to_overall"] > 1
    for name in ("fnmr_max_to_geomean", "fnmr_to_reference/c"):
        found = results.estimate(name)
        assert found.value is None and found.interval[1] is None and found.lower_bound > 1
        assert judge([Limit(name, 100, True)], results)[0].verdict == Verdict.TOO_LITTLE_DATA
    with pytest.raises(InputError, match="reference 'd' is not one group"):
        audit_embeddings(embeddings, identity, {"group": group}, reference="d")


@pytest.mark.slow
@pytest.mark.parametrize("listed", [False, True])
def test_failures_cannot_hide_a_group_s_errors(listed):
    embeddings, identity, group = draw(people=300, noise=(0.6, 0.6, 0.6))
    every = np.transpose(np.triu_indices(900, 1))
    pairs = every[(identity[every[:, 0]] == identity[every[:, 1]]) | (np.arange(len(every)) % 20 == 0)]
    limits = [Limit("fnmr/c", 0.2, True), Limit("fnmr_max_to_overall", 3, True), Limit("fmr/c", 0.1, True)]
    limits += [Limit("frr/c", 0.2, True), Limit("fta/c", 0.1, True)]

    def verdicts(cause):
        causes = np.where((group == "c") & (np.arange(900) % 3 == 0), cause, "")
        rows = np.where(causes[:, None] == "", embeddings, np.nan)
        options = {"threshold": 0.55, "causes": causes, "pairs": pairs if listed else None, "report_fmrs": ()}
        return [
            int(ruling.verdict) for ruling in judge(limits, audit_embeddings(rows, identity, {"g": group}, **options))
        ]

    assert verdicts("") == [0, 0, 0, 0, 0]
    assert verdicts("no face") == [4, 4, 0, 3, 3]  # A refused image matches nobody, but an unreadable one might.
    assert verdicts("unreadable: truncated") == [4, 4, 4, 3, 3]


@pytest.mark.parametrize(("name", "factor"), [("fnmr/c", 1.15), ("fnmr/c", 0.85), ("fnmr_to_overall/a", 1.08)])
def test_the_people_said_to_be_needed_settle_the_limit(name, factor):
    rng = np.random.default_rng(0)
    first, same = np.repeat(np.arange(90), 20), np.tile(np.arange(20) < 10, 90)
    people = np.stack([first, np.where(same, first, (first + 3 * rng.integers(1, 30, 1800)) % 90)], axis=1)
    scores = rng.normal(same * rng.normal(0.6, 0.05, 90)[first], 0.15)

    def ruling(copies, bound=None):
        """Audits copies of the people, so that the estimates stay as they are."""
        others = np.concatenate([people + 90 * copy for copy in range(copies)])
        columns = np.tile(scores, copies), np.tile(same, copies), others, {"g": np.array(list("abc"))[others % 3]}
        results = audit_scores(*columns, threshold=THRESHOLD, report_fmrs=())
        return judge([Limit(name, bound or factor * results.metrics[name], True)], results)[0]

    found = ruling(1)
    assert found.verdict == Verdict.TOO_LITTLE_DATA and found.more_people == math.ceil(30 * (found.growth - 1))
    assert ruling(math.ceil(found.growth), found.limit.bound).verdict != Verdict.TOO_LITTLE_DATA
    assert ruling(int(found.growth / 2), found.limit.bound).verdict == Verdict.TOO_LITTLE_DATA


@pytest.mark.parametrize("listed", [False, True])
def test_wrong_labels_and_duplicates_are_suspected(listed):
    embeddings, identity, _ = draw(people=60, images=4, noise=(0.6, 0.6, 0.6), size=256)
    moved, (original, copy) = np.argmax(identity == 5), np.flatnonzero(identity == 9)[:2]
    identity[moved], embeddings[copy] = 7, embeddings[original]
    every = np.transpose(np.triu_indices(240, 1))
    results = audit_embeddings(embeddings, identity, pairs=every if listed else None, paths=np.arange(240) + 1000)
    suspects = findings_of(results).suspects
    assert {pair.suspicion for pair in suspects.suspected} == {ONE_PERSON, TWO_PEOPLE, DUPLICATE}
    rows = [sorted(int(image) - 1000 for image in pair.images) for pair in suspects.suspected]
    assert all(moved in pair or pair == [original, copy] for pair in rows) and next(iter(suspects.people)) == "7"
    rest = np.array([pair for pair in every.tolist() if pair not in rows])
    scores, same = np.vecdot(*embeddings[rest.T]), np.equal(*identity[rest.T])
    assert suspects.eer_without == pytest.approx(equal_error_rate(scores, same), abs=1e-4)
    assert suspects.eer_without < results.metrics["eer"]


def test_a_person_who_dominates_is_named_only_in_private():
    embeddings, identity, _ = draw()
    assert not any("dominates" in text for text in audit_embeddings(embeddings, identity).warnings)
    identity[identity < 10] = 0
    names = np.strings.add("person", identity.astype(str))
    (doubt,) = (doubt for doubt in audit_embeddings(embeddings, names).doubts if "dominates" in doubt.text)
    assert "person0 has 64% of all" in doubt.private
    assert "person0" not in doubt.text
