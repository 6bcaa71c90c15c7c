import numpy as np
from sklearn.linear_model import LogisticRegression

from fairjax.debias import faircal, fit_faircal
from tests.crowds import cosines, crowded, rates


def test_it_matches_beta_calibration_of_the_unbinned_pairs():
    known = crowded(100, size=8, noise=0.6)
    embeddings, identity = known["embeddings"], known["identity"]
    fitted = fit_faircal(embeddings, identity, clusters=3)
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    cluster = np.linalg.norm(unit[:, None] - fitted.centres, axis=2).argmin(axis=1)
    first, second = np.triu_indices(len(unit), 1)
    shares, same = (cosines(unit)[first, second] + 1) / 2, identity[first] == identity[second]
    total, weight = 0, 0
    for index in range(3):
        sides = (cluster[first] == index).astype(int) + (cluster[second] == index)
        features = np.c_[np.log(shares), -np.log(1 - shares)]
        model = LogisticRegression(C=1e4, tol=1e-10, max_iter=2000).fit(features[sides > 0], same[sides > 0])
        if model.coef_.min() < 0:
            features = features[:, model.coef_[0] > 0]
            model.fit(features[sides > 0], same[sides > 0])
        total += sides * np.sum(sides > 0) * model.predict_proba(features)[:, 1]
        weight += sides * np.sum(sides > 0)
    np.testing.assert_allclose(fitted.score(embeddings, embeddings)[first, second], total / weight, atol=0.01)


def test_it_narrows_the_gap_on_unseen_people():
    known, unseen = crowded(crowding=0.8), crowded(300, crowding=0.8, seed=1)
    scores = fit_faircal(known["embeddings"], known["identity"], clusters=10).score(*[unseen["embeddings"]] * 2)
    assert rates(scores, unseen)[0] < rates(cosines(unseen["embeddings"]), unseen)[0] / 1.5


def test_a_sample_of_mostly_single_images_keeps_its_genuine_pairs(monkeypatch):
    monkeypatch.setattr(faircal, "MAX_ROWS", 20)
    embeddings = crowded(2000)["embeddings"]
    fitted = fit_faircal(embeddings, np.append([0, 0, 1, 1], np.arange(2, 3998)), clusters=2)
    scores = fitted.score(embeddings[:1], embeddings[1:3])[0]
    assert scores[0] > scores[1]
