import numpy as np
import pytest

from fairjax.audit import audit_embeddings
from fairjax.debias.discovery import Sample, discover
from fairjax.debias.vectors import normalized
from fairjax.errors import InputError
from tests.crowds import crowded, narrowed


def agreement(found, truth):
    """Balanced accuracy, when each found group predicts the class whose people it holds the largest share of."""
    classes = np.unique(truth)
    shares = np.array([[np.mean(found[truth == each] == group) for each in classes] for group in np.unique(found)])
    return shares.max(axis=1).sum() / len(classes)


@pytest.mark.slow
@pytest.mark.parametrize("arrays", [narrowed(1200), crowded(1200)], ids=["covariance", "mean"])
def test_it_finds_groups_on_some_people_and_their_gap_on_the_others(arrays):
    found = discover(arrays["embeddings"], arrays["identity"])
    measured = found.column != ""
    assert measured.mean() == 0.5 and len(found.table) == 1200 and "a lead and not a demographic audit" in found.note
    assert set(found.table.values()) == {"group 1", "group 2"}
    assert agreement(found.column[measured], arrays["group"][measured]) > 0.85
    results = audit_embeddings(arrays["embeddings"], arrays["identity"], {"group": found.column})
    assert results.estimate("fmr_ratio").beyond_noise


@pytest.mark.parametrize("decay", [0, 1, 4])
@pytest.mark.parametrize(("people", "size"), [(100, 64), (800, 8), (800, 64)])
def test_a_model_with_no_groups_gets_none_and_so_no_gap(people, size, decay):
    arrays = crowded(people, size=size, crowding=0, seed=decay)
    found = discover(arrays["embeddings"] * np.exp(-decay * np.arange(size) / size) + 0.3, arrays["identity"])
    assert not found.table and not any(found.column) and "No groups were found" in found.note


def test_the_left_out_logits_are_those_of_a_regression_without_that_person():
    arrays = narrowed(90)
    sample = Sample(normalized(arrays["embeddings"]).astype(np.float32), arrays["identity"], np.random.default_rng(0))
    groups = np.where(np.arange(90) < 80, arrays["group"][::2] == "rare", -1)
    model, logits = sample.learn(groups)
    queries = normalized((normalized(arrays["embeddings"]) - model.centre) @ model.whitening)
    points, targets = normalized(queries[::2] + queries[1::2])[:80], groups[:80] - groups[:80].mean()

    def kernel(first, second):
        return (first @ second.T) ** 2 + (first @ second.T) / np.sqrt(first.shape[-1])

    wanted = []
    for query, person in zip(queries, arrays["identity"], strict=True):
        kept = np.arange(80) != person
        duals = np.linalg.solve(kernel(points[kept], points[kept]) + 0.3 * np.eye(kept.sum()), targets[kept])
        wanted.append(kernel(query, points[kept]) @ duals)
    assert np.corrcoef(wanted, logits[:, 1])[0, 1] > 0.99999
    np.testing.assert_allclose(model.logits(normalized(arrays["embeddings"][160:])), logits[160:], atol=1e-3)


def test_a_failed_image_keeps_its_persons_group_and_a_nameless_one_has_none():
    arrays = crowded(400)
    arrays["embeddings"][1:200:2], arrays["identity"][-2:] = np.nan, -1
    column = discover(arrays["embeddings"], arrays["identity"]).column
    assert any(column[:200]) and list(column[::2]) == list(column[1::2]) and column[-1] == ""


def test_too_few_people_are_refused_and_a_collapsed_model_has_no_groups():
    with pytest.raises(InputError, match="needs 80 people"):
        discover(np.ones((79, 4)), np.arange(79))
    assert not discover(np.ones((200, 4)), np.arange(200)).table


@pytest.mark.slow
def test_the_groups_of_a_margin_trained_model_follow_gender(shared_data):
    arrays = np.load(shared_data / "lfw_embeddings_512.npz")
    identity, gender = arrays["identity"], arrays["gender"]
    column = discover(arrays["embeddings"], identity).column
    rows = [row for row in np.unique(identity, return_index=True)[1] if column[row] and gender[row]]
    assert agreement(column[rows], gender[rows]) > 0.85


def test_a_groups_mean_is_found_beside_directions_of_far_more_variance():
    rng, identity = np.random.default_rng(0), np.repeat(np.arange(1200), 2)
    rare = np.arange(1200) % 10 == 0
    faces = rng.standard_normal((1200, 128)) + np.outer(rare, np.arange(128) >= 32) * 0.6
    embeddings = (faces[identity] + 0.7 * rng.standard_normal((2400, 128))) * np.where(np.arange(128) < 32, 4, 1)
    column = discover(embeddings, identity).column
    assert any(column) and agreement(column[column != ""], rare[identity][column != ""]) > 0.85
