import numpy as np
import pytest

from fairjax.audit import audit_embeddings
from fairjax.audit.verification import all_pairs
from fairjax.audit.verification import embeddings as embeddings_module
from fairjax.errors import InputError
from fairjax.metrics import area_under_curve, equal_error_rate


def every_pair(embeddings, identity):
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    first, second = np.triu_indices(len(unit), 1)
    return np.vecdot(unit[first], unit[second]), identity[first] == identity[second], first, second


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["both", "either"])
@pytest.mark.parametrize("tail", [2_000_000, 3_200])
@pytest.mark.parametrize("point", [{"fmr": 0.01}, {"threshold": 0.1}])
def test_blocks_agree_with_scoring_every_pair_at_once(faces, monkeypatch, rule, tail, point):
    monkeypatch.setattr(all_pairs, "BLOCK", 97)
    monkeypatch.setattr(all_pairs, "TAIL_PAIRS", tail)
    embeddings, identity, group = faces
    hat = np.arange(600) % 3 == 0
    results = audit_embeddings(embeddings, identity, {"group": group, "hat": hat}, rule=rule, **point)
    scores, same, first, second = every_pair(embeddings, identity)
    threshold = point.get("threshold") or np.sort(scores[~same])[-int(0.01 * np.sum(~same))]
    tolerance = results.notes["tolerance"]["eer"]
    assert (tolerance > 0) == (tail == 3_200) and tolerance < 0.005
    assert results.metrics["threshold"] == pytest.approx(threshold, abs=1e-6)
    for suffix, rows in {
        "": np.ones_like(same),
        "/b": (group[first] == "b") & (group[second] == "b"),
        "/hat": hat[first] & hat[second] if rule == "both" else hat[first] | hat[second],
    }.items():
        exact = equal_error_rate(scores[rows], same[rows])
        assert results.metrics[f"eer{suffix}"] == pytest.approx(exact, abs=tolerance + 1e-12)
        assert results.metrics[f"auc{suffix}"] == pytest.approx(area_under_curve(scores[rows], same[rows]), abs=1e-4)
        for kind, mated, wrong in (("fmr", ~same, scores >= threshold), ("fnmr", same, scores < threshold)):
            counts = {"errors": np.sum(rows & mated & wrong), "pairs": np.sum(rows & mated)}
            assert results.notes["errors"][kind + suffix] == counts


def test_thinning_the_bulk_barely_changes_the_intervals(faces, monkeypatch):
    whole = audit_embeddings(*faces[:2], fmr=0.01)
    monkeypatch.setattr(all_pairs, "TAIL_PAIRS", 20_000)
    thinned = audit_embeddings(*faces[:2], fmr=0.01)
    for name in ("eer", "auc", "fmr", "fnmr"):
        assert np.ptp(thinned.intervals[name]) == pytest.approx(np.ptp(whole.intervals[name]), rel=0.12)


def test_listing_every_pair_is_the_same_audit(faces):
    embeddings, identity, group = (array[:300] for array in faces)
    implied = audit_embeddings(embeddings, identity, {"group": group})
    listed = audit_embeddings(embeddings, identity, {"group": group}, pairs=np.transpose(np.triu_indices(300, 1)))
    assert listed.metrics == pytest.approx(implied.metrics)
    assert listed.intervals["eer/b"] == pytest.approx(implied.intervals["eer/b"], rel=1e-3)


def test_fingerprint_follows_the_set_and_not_the_model_or_the_order(faces):
    embeddings, identity, group = (array[:200] for array in faces)

    def fingerprint(rows=slice(None), embeddings=embeddings, group=group, **options):
        return audit_embeddings(embeddings[rows], identity[rows], {"group": group[rows]}, **options).fingerprint

    assert fingerprint() == fingerprint(slice(None, None, -1), embeddings[:, :8])
    others = [fingerprint(slice(1, None)), fingerprint(group=np.roll(group, 1)), fingerprint(set_name="other")]
    assert len({fingerprint(), *others}) == 4


def test_unusable_rows_are_counted_and_left_out(faces):
    embeddings, identity = faces[0][:200].copy(), faces[1][:200].astype(str)
    embeddings[0], embeddings[1, 3], identity[2] = 0, np.nan, ""
    results = audit_embeddings(embeddings, identity)
    whole = audit_embeddings(embeddings[3:], identity[3:]).metrics
    assert {name: results.metrics[name] for name in whole} == pytest.approx(whole)
    assert results.metrics["fta"] == 2 / 200
    assert results.notes["counts"]["left_out_embeddings"] == 3
    assert "2 embeddings are zero" in results.warnings[0] and "1 embeddings have no identity" in results.warnings[1]


def test_a_collapsed_model_is_at_chance(faces, monkeypatch):
    monkeypatch.setattr(all_pairs, "TAIL_PAIRS", 3_200)
    results = audit_embeddings(np.ones((600, 4)), faces[1], {"group": faces[2]})
    assert [results.metrics[name] for name in ("eer", "auc", "eer/a", "fmr", "fnmr")] == [0.5, 0.5, 0.5, 0, 1]


def test_pairs_without_identities_say_so(faces):
    results = audit_embeddings(faces[0], None, pairs=np.arange(600).reshape(-1, 2), same=np.arange(300) % 2)
    assert "intervals resample pairs" in results.warnings[0] and results.fingerprint is None


@pytest.mark.parametrize(
    ("identity", "options", "message"),
    [
        ([0, 1, 2, 3], {}, "no genuine pair"),
        ([0, 0, 0, 0], {}, "no impostor pair"),
        ([0, 0, 1], {}, "has shape"),
        (None, {}, "Give identities"),
        ([0, 0, 1, 1], {"pairs": [[0, 4]]}, "from 0 to 3"),
        ([0, 0, 1, 1], {"fmr": 1.0}, "below 1"),
        ([0, 0, 1, 1], {"fmr": 0.1, "threshold": 0.5}, "not both"),
    ],
)
def test_bad_input_is_refused(identity, options, message):
    with pytest.raises(InputError, match=message):
        audit_embeddings(np.eye(4), identity, **options)


def test_too_many_embeddings_are_refused_before_any_work():
    with pytest.raises(InputError, match="past the limit"):
        audit_embeddings(np.broadcast_to(1.0, (embeddings_module.MAX_EMBEDDINGS + 1, 512)), None)


def test_sampling_the_genuine_pairs_keeps_the_figures_exact_and_the_intervals_close(monkeypatch):
    rng, identity = np.random.default_rng(0), np.arange(600) // 15
    embeddings = rng.normal(size=(40, 8))[identity] + rng.uniform(0.3, 1, 40)[identity, None] * rng.normal(
        size=(600, 8)
    )
    whole = audit_embeddings(embeddings, identity, {"group": identity % 2}, fmr=0.01)
    monkeypatch.setattr(all_pairs, "GENUINE_TAIL_PAIRS", 700)
    sampled = audit_embeddings(embeddings, identity, {"group": identity % 2}, fmr=0.01)
    assert sampled.metrics == whole.metrics and sampled.intervals != whole.intervals
    for name in ("eer", "fnmr", "fnmr/1"):
        assert np.ptp(sampled.intervals[name]) == pytest.approx(np.ptp(whole.intervals[name]), rel=0.12)


@pytest.mark.parametrize("noise", [0, 1e-7, 1e-4])
def test_a_collapsed_model_accepts_no_genuine_pair_at_a_low_fmr(faces, monkeypatch, noise):
    monkeypatch.setattr(all_pairs, "TAIL_PAIRS", 3_200)
    rng = np.random.default_rng(0)
    results = audit_embeddings(rng.normal(size=64) + noise * rng.normal(size=(600, 64)), faces[1])
    assert results.metrics["fnmr_at_fmr_0.001"] > 0.99 and results.metrics["auc"] == pytest.approx(0.5, abs=0.04)
    assert any("collapsed" in warning for warning in results.warnings)


def test_words_for_no_value_are_neither_people_nor_groups(faces):
    embeddings, identity, group = faces[0][:300], faces[1][:300].astype(object), faces[2][:300].astype(object)
    clean = audit_embeddings(embeddings[9:], identity[9:], {"group": group[9:]})
    identity[:9] = ["unknown", -1, np.nan] * 3
    group[group == ""] = "nan"
    results = audit_embeddings(embeddings, identity, {"group": group})
    assert results.metrics == pytest.approx(clean.metrics) and list(results.by_group["eer"]) == ["a", "b"]
    omitted = results.notes["omitted"]
    assert omitted["no_identity"]["count"] == 9 and omitted["no_group/group"]["count"] == np.sum(group == "nan")
    assert omitted["no_identity"]["by_group"] == {name: np.sum(group[:9] == name) for name in "ab"}
