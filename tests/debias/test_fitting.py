import dataclasses

import numpy as np
import pytest

from fairjax.debias import DebiasMap, fit_faircal, fit_map, recentring
from fairjax.debias.fitting import choose, make_folds
from fairjax.debias.lifting import fit_lift
from fairjax.debias.pools import gather_pools
from fairjax.debias.rows import directions, person_groups
from fairjax.debias.vectors import normalized
from fairjax.errors import InputError
from tests.crowds import blocks, cosines, crowded, every_step, narrowed, rates

pytestmark = pytest.mark.slow

KNOWN, UNSEEN = crowded(), crowded(400, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return every_step(KNOWN)


@pytest.mark.parametrize("groups", [None, KNOWN["group"]])
def test_the_map_evens_out_the_groups_of_unseen_people(groups):
    mapped = fit_map(KNOWN["embeddings"], KNOWN["identity"], groups).apply(UNSEEN["embeddings"])
    before, after = rates(cosines(UNSEEN["embeddings"]), UNSEEN), rates(cosines(mapped), UNSEEN)
    assert before[0] > 100 and 1 / 5 < after[0] < 5
    assert after[1] <= before[1] and after[2] < before[2]


@pytest.mark.parametrize("labelled", [0, 0.05, 0.6])
def test_it_lifts_groups_that_differ_only_in_covariance(labelled):
    known, unseen = narrowed(1000), narrowed(600, seed=1)
    groups = np.where(known["identity"] < 1000 * labelled, known["group"], "") if labelled else None
    fitted = fit_map(known["embeddings"], known["identity"], groups, fmr=0.01)
    mapped = fitted.apply(unseen["embeddings"])
    assert "lift" in fitted.design and mapped.shape == unseen["embeddings"].shape
    before, after = cosines(unseen["embeddings"]), cosines(mapped)
    assert 1 / 1.5 < rates(after, unseen)[0] < (0.6 if labelled > 0.5 else 0.7) * rates(before, unseen)[0]
    impostor = unseen["identity"][:, None] < unseen["identity"]
    old_threshold = np.quantile(before[impostor], 0.99)
    within = [impostor & np.outer(unseen["group"] == name, unseen["group"] == name) for name in ("rare", "usual")]
    old, new = (max(np.mean(scores[pairs] > old_threshold) for pairs in within) for scores in (before, after))
    assert new < 1.5 * old
    assert np.mean(after[impostor] > fitted.threshold) == pytest.approx(0.01, rel=0.25)


def test_a_repair_that_is_unsafe_at_the_old_threshold_is_not_kept(monkeypatch):
    def too_high(*arguments):
        lift = fit_lift(*arguments)
        return dataclasses.replace(lift, heights=lift.heights + 0.3, limits=lift.limits + 0.3)

    monkeypatch.setattr("fairjax.debias.fitting.fit_lift", too_high)
    arrays = narrowed(600)
    choice = choose(make_folds(directions(arrays["embeddings"]), arrays["identity"], None, 0.3, 0.01, 0))
    assert choice.attempts[-1].objection == "unsafe at the model's threshold"
    assert choice.map.design == "none"


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("seed", range(2))
def test_a_fair_model_is_left_alone(seed, labelled, caplog):
    arrays = crowded(400, crowding=0, seed=seed)
    fitted = fit_map(arrays["embeddings"], arrays["identity"], arrays["group"] if labelled else None)
    assert fitted.design == "none" and "leaves the embeddings unchanged" in caplog.text
    np.testing.assert_array_equal(fitted.apply(arrays["embeddings"]), directions(arrays["embeddings"]))


@pytest.mark.parametrize(
    "shares", [(0.5, 0.5), (0.2, 0.8), (0.6, 0.3, 0.1), (0.5, 0.25, 0.15, 0.1), (0.4, 0.25, 0.15, 0.12, 0.08)]
)
@pytest.mark.parametrize(("seed", "fmr"), [(0, 0.01), (1, 0.001), (2, 0.001)])
def test_distinct_groups_that_are_served_alike_are_left_alone(shares, seed, fmr):
    arrays = blocks(shares, [2] * len(shares), seed=seed)
    assert fit_map(arrays["embeddings"], arrays["identity"], fmr=fmr).design == "none"


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "apart"), [(10, 4), (12, 4), (22, 2.5), (23, 2.5)])
def test_groups_with_means_of_their_own_that_are_served_alike_are_left_alone(seed, apart):
    arrays = crowded(1500, size=64, crowding=0, seed=seed)
    group = np.random.default_rng(seed).choice(5, 1500, p=(0.4, 0.25, 0.15, 0.12, 0.08))[arrays["identity"]]
    assert fit_map(arrays["embeddings"] + apart * np.eye(64)[group], arrays["identity"]).design == "none"


def test_found_groups_with_one_mean_are_not_recentred():
    arrays = narrowed(600)
    assert fit_map(arrays["embeddings"], arrays["identity"], fmr=0.01).design == "lift"


@pytest.mark.parametrize("size", [48, 192])
def test_one_found_coordinate_at_most_doubles_the_fmr_at_the_old_threshold_whatever_the_spread(size):
    known, unseen = narrowed(1000, size=size), narrowed(600, size=size, seed=1)
    mapped = fit_map(known["embeddings"], known["identity"], fmr=0.01).apply(unseen["embeddings"])
    impostor = unseen["identity"][:, None] < unseen["identity"]
    old_threshold = np.quantile(cosines(unseen["embeddings"])[impostor], 0.99)
    assert 0.012 < np.mean(cosines(mapped)[impostor] > old_threshold) < 0.02


@pytest.mark.parametrize(
    ("shares", "strengths"), [((0.25,) * 4, (2.5, 2, 1.6, 1.6)), ((0.75, 0.25), (3, 1.8)), ((0.15, 0.85), (3, 1.8))]
)
def test_it_lifts_whichever_groups_are_less_crowded_whatever_their_size(shares, strengths):
    known, unseen = blocks(shares, strengths), blocks(shares, strengths, 800, seed=1)
    fitted = fit_map(known["embeddings"], known["identity"], fmr=0.01)
    impostor, ratios = unseen["identity"][:, None] < unseen["identity"], []
    for scores in (cosines(unseen["embeddings"]), cosines(fitted.apply(unseen["embeddings"]))):
        accepted = scores > np.quantile(scores[impostor], 0.99)
        members = [unseen["group"] == name for name in np.unique(unseen["group"])]
        fmrs = [accepted[impostor & np.outer(own, own)].mean() for own in members]
        ratios.append(max(fmrs) / min(fmrs))
    assert fitted.design == "lift"
    assert ratios[1] < 0.7 * ratios[0]


def test_people_who_were_in_the_fit_are_still_recognised():
    # In many dimensions a person's own pool would take all the weight, were it not capped.
    known, unseen = (crowded(300, size=256, noise=1.3, crowding=0.5, seed=seed) for seed in (0, 1))
    fitted = every_step(known)
    own, others = (rates(cosines(fitted.apply(side["embeddings"])), side, 0.001)[1] for side in (known, unseen))
    assert own < others + 0.02


def test_a_row_is_mapped_alone_and_whatever_its_length(fitted):
    rows = np.tile(UNSEEN["embeddings"], (6, 1))
    kept, mapped = rows.copy(), fitted.apply(rows)
    np.testing.assert_array_equal(rows, kept)
    np.testing.assert_allclose(np.linalg.norm(mapped, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(fitted.apply(1e6 * rows[-1:]), mapped[-1:], atol=1e-5)


def test_a_stored_map_means_what_its_format_says(fitted, tmp_path):
    fitted.save(tmp_path)
    stored, row = np.load(tmp_path / "map.npz"), UNSEEN["embeddings"][0] / np.linalg.norm(UNSEEN["embeddings"][0])
    query = (row - stored["centre"]) @ stored["metric"]
    affinities = stored["keys"] @ query / np.linalg.norm(query)
    weights = np.exp(np.minimum(affinities, sorted(affinities)[-3]) + stored["log_weights"])
    (moved,) = normalized((row - np.average(stored["shifts"], axis=0, weights=weights))[None] @ stored["scaling"])
    (query,) = normalized((row - stored["groups/centre"])[None] @ stored["groups/whitening"])
    coordinates = stored["groups/forms"] @ query @ query + query @ stored["groups/slopes"] + stored["groups/biases"]
    weights = np.exp(coordinates @ stored["lift/anchors"] + stored["lift/anchor_biases"])
    height = np.clip(np.average(stored["lift/heights"], weights=weights), *stored["lift/limits"])
    flat = moved - (moved @ stored["lift/axis"]) * stored["lift/axis"]
    wanted = np.sqrt(1 - height) * flat / np.linalg.norm(flat) + np.sqrt(height) * stored["lift/axis"]
    assert stored["format"] == 4 and stored["design"] == "recentre+lift"
    np.testing.assert_allclose(DebiasMap.load(tmp_path).apply([row])[0], wanted, atol=1e-5)


def test_a_map_of_format_3_means_what_that_format_said(fitted, tmp_path):
    fitted.save(tmp_path)
    stored = {name: value for name, value in np.load(tmp_path / "map.npz").items() if "anchor" not in name}
    rng, unit = np.random.default_rng(0), directions(UNSEEN["embeddings"])
    shapes = {"groups/forms": (2, 32, 32), "groups/slopes": (32, 2), "groups/biases": (2,), "lift/spread": (32, 32)}
    stored |= {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    stored["lift/spread"] /= 100
    stored |= {"format": 3, "lift/heights": np.float32([0.1, 0.4]), "lift/limits": np.float32([0.1, 0.3])}
    np.savez(tmp_path / "map.npz", **stored)
    moved, axis = fitted.recentring.apply(unit), stored["lift/axis"]
    query = normalized((unit - stored["groups/centre"]) @ stored["groups/whitening"])
    squares = np.einsum("ni,kij,nj->nk", query, stored["groups/forms"], query)
    weights = np.exp(squares + query @ stored["groups/slopes"] + stored["groups/biases"])
    heights = weights @ [0.1, 0.4] / weights.sum(axis=1) - np.linalg.norm(moved @ stored["lift/spread"], axis=1)
    heights = np.clip(heights, 0.1, 0.3)[:, None]
    wanted = np.sqrt(1 - heights) * normalized(moved - np.outer(moved @ axis, axis)) + np.sqrt(heights) * axis
    np.testing.assert_allclose(DebiasMap.load(tmp_path).apply(unit), wanted, atol=1e-5)


def test_no_stored_row_is_one_persons_embedding(fitted, tmp_path):
    fitted.save(tmp_path)
    stored, people = np.load(tmp_path / "map.npz"), directions(KNOWN["embeddings"][::2] + KNOWN["embeddings"][1::2])
    rows = [stored[name].reshape(-1, 32) for name in stored if stored[name].shape[-1:] == (32,)]
    assert (normalized(np.concatenate(rows)) @ people.T).max() < 0.95


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"format": 5}, "Upgrade fairjax"),
        ({"threshold": np.nan}, "damaged"),
        ({"format": "2"}, "no format version"),
        ({"keys": np.zeros((4, 32), np.float32)}, "damaged"),
        ({"centre": np.full(32, np.nan, np.float32)}, "damaged"),
        ({"groups/forms": np.zeros((9, 32, 32), np.float32)}, "damaged"),
        ({"lift/axis": None}, "damaged"),
        ({"lift/anchor_biases": None}, "damaged"),
        ({"lift/anchors": None, "lift/anchor_biases": None}, "damaged"),
        ({"shifts": np.array([None])}, "could run code"),
    ],
)
def test_a_bad_map_is_refused(fitted, tmp_path, changed, message):
    fitted.save(tmp_path)
    arrays = {**np.load(tmp_path / "map.npz"), **changed}
    np.savez(tmp_path / "map.npz", **{name: value for name, value in arrays.items() if value is not None})
    with pytest.raises(InputError, match=message):
        DebiasMap.load(tmp_path)


def test_a_truncated_map_gets_a_remedy_that_suits_a_map(fitted, tmp_path):
    fitted.save(tmp_path)
    (tmp_path / "map.npz").write_bytes((tmp_path / "map.npz").read_bytes()[:1000])
    with pytest.raises(InputError, match="fit it again"):
        DebiasMap.load(tmp_path)


@pytest.mark.parametrize("points", [np.random.default_rng(0).standard_cauchy((503, 4)), np.ones((503, 4))])
def test_no_pool_is_smaller_than_asked(points):
    assert set(np.bincount(gather_pools(points, 5))) <= {5, 6, 7, 8, 9}


def test_a_person_takes_their_commonest_known_group():
    groups = np.array([["a", "a", "b"], ["", "", "b"], ["", "", ""], ["c", "c", "c"]])
    assert person_groups(groups.ravel(), np.repeat([0, 1, 2, -1], 3)).tolist() == [0, 1, -1]


def test_the_spread_of_cosines_is_that_of_all_pairs():
    points = KNOWN["embeddings"][:50] / np.linalg.norm(KNOWN["embeddings"][:50], axis=1, keepdims=True)
    assert recentring._cosine_spread(points) == pytest.approx(cosines(points)[np.triu_indices(50, 1)].std())


def test_a_large_input_is_sampled_by_the_seed(monkeypatch):
    monkeypatch.setattr(recentring, "MAX_PEOPLE", 200)
    monkeypatch.setattr("fairjax.debias.discovery.MAX_PEOPLE", 300)
    first, again, other = (fit_map(*KNOWN.values(), seed=seed) for seed in (0, 0, 1))
    assert len(first.recentring.keys) <= 200 // 5 and first.digest == again.digest != other.digest


def test_it_warns_when_there_is_no_genuine_pair_to_show_the_cost(caplog):
    assert fit_map(KNOWN["embeddings"][::2], KNOWN["identity"][::2]).design != "none"
    assert "cost in FNMR is unknown" in caplog.text


def test_nameless_rows_are_left_out_with_a_warning(caplog):
    names = np.where(np.arange(1200) < 1000, KNOWN["identity"].astype(str), "")
    other = np.where(names[:, None] == "", UNSEEN["embeddings"][0], KNOWN["embeddings"])
    assert (
        fit_map(KNOWN["embeddings"], names).digest == fit_map(other, names).digest
        and "200 embeddings have no identity" in caplog.text
    )


@pytest.mark.parametrize("placeholder", [-1, "nan", "Unknown"])
def test_an_identity_that_may_mean_unknown_is_left_out(caplog, placeholder):
    fit_map(KNOWN["embeddings"], [*range(1000), *[placeholder] * 200])
    assert f"'{placeholder}' (200 times)" in caplog.text and "200 embeddings have no identity" in caplog.text


def test_a_collapsed_model_is_refused():
    with pytest.raises(InputError, match="same embedding"):
        fit_map(np.ones((100, 8)), np.arange(100))


@pytest.mark.parametrize("fit", [fit_map, fit_faircal])
@pytest.mark.parametrize("noise", [0, 1e-5])
def test_a_model_that_has_collapsed_up_to_rounding_is_refused(fit, noise):
    with pytest.raises(InputError, match="same embedding"):
        fit(1 + noise * np.random.default_rng(0).standard_normal((200, 8)), np.arange(200) // 2)


def test_it_warns_when_the_labels_are_too_few_to_try_the_lift(caplog):
    # 22 people pass the least size of a group, but not once some are held out.
    rare = np.unique(KNOWN["identity"][KNOWN["group"] == "rare"])
    groups = np.where(np.isin(KNOWN["identity"], rare[22:]), "", KNOWN["group"])
    fit_map(KNOWN["embeddings"], KNOWN["identity"], groups)
    assert caplog.text.count("The lift was not tried on the given groups") == 1
