import itertools
import json

import numpy as np
import pytest

from fairjax.audit.gate.limits import Limit, judge
from fairjax.audit.intervals.differences import difference
from fairjax.audit.search import gallery
from fairjax.audit.search.identification import audit_identification
from fairjax.errors import InputError
from fairjax.main import main
from fairjax.report.output import brief_page


def crowd(seed=0, enrolled=60, strangers=90, gallery_images=1, noise=0.8):
    """Three images of each person as probes, in shuffled rows. Group b has the noisier images."""
    rng, people = np.random.default_rng(seed), enrolled + strangers
    identity = np.concatenate([np.repeat(np.arange(enrolled), gallery_images), np.repeat(np.arange(people), 3)])
    role = np.where(np.arange(len(identity)) < enrolled * gallery_images, "gallery", "probe")
    scale = noise * rng.lognormal(0.2 * (np.arange(people) % 2), 0.25)[identity, None]
    embeddings = rng.normal(size=(people, 24))[identity] + scale * rng.normal(size=(len(identity), 24))
    order = rng.permutation(len(identity))
    attributes = {"group": np.array(["a", "b"])[identity[order] % 2]}
    return {"embeddings": embeddings[order], "identity": identity[order], "attributes": attributes, "role": role[order]}


def by_person(data):
    """Returns each probe's row, and its best score against each person in the gallery."""
    unit = data["embeddings"] / np.linalg.norm(data["embeddings"], axis=1, keepdims=True)
    searches = {}
    for probe in np.flatnonzero(data["role"] == "probe"):
        scores = searches[probe] = {}
        for row in np.flatnonzero(data["role"] == "gallery"):
            person = data["identity"][row]
            scores[person] = max(scores.get(person, -1), unit[probe] @ unit[row])
    return searches


def brute_force(data, fpir=None, threshold=None):
    searches, outcomes = by_person(data), {}
    if threshold is None:
        best = np.array([max(s.values()) for probe, s in searches.items() if data["identity"][probe] not in s])
        threshold = min(score for score in best if np.mean(best >= score) <= fpir)
    for probe, scores in searches.items():
        mate = scores.pop(data["identity"][probe], None)
        found = {"fpir": max(scores.values()) >= threshold}
        if mate is not None:
            first = mate > max(scores.values())
            found = {"rank1": first, "fnir": not first or mate < threshold}
        for metric, outcome in found.items():
            for name in (metric, f"{metric}/{data['attributes']['group'][probe]}"):
                outcomes.setdefault(name, []).append(outcome)
    return {name: np.mean(values) for name, values in outcomes.items()} | {"threshold": threshold}


def obstacles(results, name, bound=None):
    """Returns what keeps a limit from passing. By default the limit is one that nearly any rate meets."""
    is_ceiling = not name.startswith("rank1")
    (ruling,) = judge([Limit(name, bound or (0.999 if is_ceiling else 0.001), is_ceiling)], results)
    return " ".join(ruling.reasons)


@pytest.mark.parametrize("gallery_images", [1, 3])
@pytest.mark.parametrize("point", [{"fpir": 0.1}, {"threshold": 0.55}])
def test_rates_equal_brute_force(gallery_images, point, monkeypatch):
    monkeypatch.setattr(gallery, "_SCORES_AT_ONCE", 7000)
    data = crowd(gallery_images=gallery_images)
    results = audit_identification(**data, **point)
    assert results.metrics == pytest.approx(brute_force(data, **point), abs=1e-6)
    assert all(0 < results.metrics[name] < 1 for name in results.metrics)
    assert all(low < results.metrics[name] < high for name, (low, high) in results.intervals.items())
    assert results.notes["counts"]["gallery_people"] == 60 and results.notes["gallery"] == {"a": 30, "b": 30}
    assert not obstacles(results, "fnir/a")


def test_growth_is_the_mean_over_every_smaller_gallery():
    data = crowd(enrolled=6, gallery_images=2)
    findings = audit_identification(**data, threshold=0.25).details
    strangers = [scores for probe, scores in by_person(data).items() if data["identity"][probe] >= 6]
    expected = [
        np.mean([max(map(s.get, part)) >= 0.25 for part in itertools.combinations(range(6), size) for s in strangers])
        for size in findings.gallery_sizes
    ]
    assert findings.groups[""].growth == pytest.approx(expected)


def test_the_default_split_enrols_half_the_people_whatever_the_model():
    identity = np.concatenate([np.repeat(np.arange(40), 3), np.arange(40, 100)])
    models = np.random.default_rng(0).normal(size=(2, len(identity), 8))
    models[1, 5] = np.nan
    first, second = (audit_identification(model, identity) for model in models)
    counts = first.notes["counts"]
    assert (counts["gallery_people"], counts["mated_probes"], counts["non_mated_probes"]) == (50, 40, 90)
    assert first.fingerprint == second.fingerprint
    role = np.where(gallery.seeded_split(identity), "Gallery", "probe")
    assert audit_identification(models[0], identity.astype(str), role=role).notes["counts"] == counts


def test_a_tie_is_a_miss():
    embeddings = np.eye(3)[[0, 0, 1, 0, 1, 2]]
    results = audit_identification(embeddings, list("ABCACD"), role=["gallery"] * 3 + ["probe"] * 3, threshold=0.5)
    assert results.metrics == {"fpir": 0, "fnir": 0.5, "rank1": 0.5, "threshold": 0.5}
    assert any("ties with someone else" in warning for warning in results.warnings)


def test_a_collapsed_model_finds_nobody_and_passes_nothing():
    data = crowd()
    data["embeddings"] = data["embeddings"][0] * np.linspace(1, 2, len(data["role"]))[:, None]
    results = audit_identification(**data)
    assert (results.metrics["rank1"], results.metrics["fnir"]) == (0, 1)
    assert "collapsed" in obstacles(results, "fpir")


@pytest.mark.parametrize("threshold", [-0.5, 30])
def test_a_threshold_off_the_scale_passes_nothing_that_rests_on_it(threshold):
    results = audit_identification(**crowd(), threshold=threshold)
    assert "no usable operating point" in obstacles(results, "fpir") and not obstacles(results, "rank1")


def test_a_threshold_that_the_probes_do_not_bound_leaves_fnir_unbounded():
    results = audit_identification(**crowd(noise=0.2), fpir=0.001)
    assert results.metrics["fnir"] == 0 and results.intervals["fnir"][1] == 1


def test_what_is_left_out_is_counted_and_bounded():
    data = crowd()
    probes = np.flatnonzero((data["role"] == "probe") & (data["identity"] % 2 == 1) & (data["identity"] > 60))
    data["embeddings"][probes[:2]] = 0
    data["identity"][probes[2:5]] = -1
    results = audit_identification(**data)
    omitted = {reason: omission["by_group"] for reason, omission in results.notes["omitted"].items()}
    assert omitted == {"unusable_embeddings": {"b": 2}, "no_identity": {"b": 3}}
    assert results.notes["counts"]["non_mated_probes"] == 265
    assert not obstacles(results, "rank1")
    assert "3 mated probes are missing" in obstacles(results, "rank1", results.intervals["rank1"][0])


def test_a_failure_to_enrol_is_a_miss():
    data = crowd(noise=0.1)
    data["embeddings"][(data["role"] == "gallery") & (data["identity"] == 0)] = np.nan
    assert audit_identification(**data, threshold=0.8).estimate("fnir").errors == {"errors": 3, "pairs": 180}


def test_nameless_gallery_images_are_searched():
    data = crowd()
    expected = audit_identification(**data, threshold=0.55).metrics["fpir"]
    kept = (data["role"] == "gallery") | (data["identity"] >= 20)
    identity = np.where(data["identity"] < 20, -1, data["identity"])
    results = audit_identification(data["embeddings"][kept], identity[kept], role=data["role"][kept], threshold=0.55)
    assert results.metrics["fpir"] == expected and results.notes["counts"]["gallery_people"] == 60
    assert "gallery images have no identity" in obstacles(results, "fpir")


def test_only_probes_need_a_group():
    data = crowd()
    data["attributes"]["group"][data["role"] == "gallery"] = ""
    assert not obstacles(audit_identification(**data, fpir=0.1), "fpir/a")
    data["attributes"]["group"][np.argmax(data["role"] == "probe")] = ""
    results = audit_identification(**data, fpir=0.1)
    assert results.notes["omitted"]["no_group/group"]["count"] == 1
    assert not obstacles(results, "fpir/a")


def test_copies_of_the_gallery_are_no_evidence():
    data = crowd()
    for person in range(50):
        rows = np.flatnonzero(data["identity"] == person)
        data["embeddings"][rows] = data["embeddings"][rows[0]]
    results = audit_identification(**data, threshold=0.55)
    assert results.intervals["fnir"][1] < 0.2
    assert "may repeat" in obstacles(results, "fnir", 0.2)
    assert "may repeat" in obstacles(results, "rank1", 0.8)


@pytest.mark.parametrize(("missing", "undefined"), [("strangers", {"fpir", "fnir"}), ("mates", {"fnir", "rank1"})])
def test_one_kind_of_probe_leaves_rates_undefined(missing, undefined):
    data = crowd()
    kept = (data["role"] == "gallery") | ((data["identity"] < 60) == (missing == "strangers"))
    results = audit_identification(data["embeddings"][kept], data["identity"][kept], role=data["role"][kept])
    assert {name for name in ("fpir", "fnir", "rank1") if results.metrics[name] is None} == undefined
    assert obstacles(results, "fpir")
    assert "n/a" in str(brief_page(results))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"role": ["gallery", "query"] * 255}, "255 rows are neither. The first is row 1, with 'query'"),
        ({"role": ["probe"] * 510}, "0 gallery images"),
        ({"role": ["probe"]}, "'role' has shape"),
        ({"fpir": 1}, "The FPIR"),
        ({"fpir": 0.1, "threshold": 0.5}, "not both"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        audit_identification(**crowd() | change)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("limit", "broken", "status"),
    [
        ("--at-most=fpir/*=0.3", "", 0),
        ("--at-least=rank1=0.99", "", 3),
        ("--at-most=fpir/*=0.3", "gallery", 4),
        ("--at-most=fpir/*=0.3", "probe", 0),
        ("--at-most=fta=0.1", "gallery", 0),
    ],
)
def test_the_command_gates_a_search(limit, broken, status, tmp_path):
    data = crowd()
    if broken:
        data["embeddings"][np.argmax(data["role"] == broken)] = np.nan
    np.savez(tmp_path / "faces.npz", **data.pop("attributes"), **data)
    out = tmp_path / "out"
    assert (
        main(["audit", str(tmp_path / "faces.npz"), "--identification", "--fpir=0.1", limit, f"--out={out}"]) == status
    )
    assert "`role` says" in (out / "report.html").read_text() and (out / "figures/fpir_group.svg").exists()
    if not broken:
        stored = json.loads((out / "results.json").read_text())
        assert stored["metrics"] == pytest.approx(brute_force(crowd(), fpir=0.1), abs=1e-6)


def test_two_models_are_paired():
    sharp, blurred = (audit_identification(**crowd(noise=noise), fpir=0.1) for noise in (0.8, 0.9))
    found = difference([blurred], [sharp], "fnir")
    assert found.paired and found.beyond_noise and found.value > 0


def test_compare_warns_of_unlike_searches(tmp_path):
    for name, enrolled, fpir in (("one", 20, 0.01), ("two", 30, 0.1)):
        data = crowd(enrolled=enrolled)
        del data["attributes"]
        np.savez(tmp_path / f"{name}.npz", **data)
        main(["audit", str(tmp_path / f"{name}.npz"), "--identification", f"--fpir={fpir}", f"--out={tmp_path / name}"])
    assert main(["compare", str(tmp_path / "one"), str(tmp_path / "two"), f"--out={tmp_path / 'both'}"]) == 0
    page = (tmp_path / "both/report.html").read_text()
    assert "(an FPIR of 0.01; an FPIR of 0.1)" in page
    assert "the galleries differ in size" in page


@pytest.mark.slow
def test_intervals_cover():
    truths = [audit_identification(**crowd(seed), fpir=0.1) for seed in range(100)]
    for name in ("fnir", "fnir/b", "fpir/a", "rank1"):
        truth = np.mean([results.metrics[name] for results in truths])
        spread = np.std([results.metrics[name] for results in truths])
        low, high = np.transpose([results.intervals[name] for results in truths])
        assert np.mean((low <= truth) & (truth <= high)) >= 0.9
        assert np.median(high - low) < 2 * 3.92 * spread
