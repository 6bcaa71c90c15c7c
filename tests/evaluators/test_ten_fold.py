import dataclasses

import numpy as np
import pytest
from sklearn.model_selection import KFold

from fairjax.data.dataset import ArraySource, Dataset
from fairjax.data.images import Frame
from fairjax.data.verification import VerificationTask
from fairjax.errors import InputError
from fairjax.evaluators.dispatch import check, evaluate
from fairjax.evaluators.ten_fold import add_ten_fold
from fairjax.labels.pairs import Pairs
from fairjax.outputs.results import Results
from fairjax.report.ten_fold import ten_fold_tables

TAR = "tar_at_far_0.001"


def reference(distance, same):
    """The protocol in plain loops: accuracy, its spread, TAR and the false accepts."""
    accuracies, tars, false_accepts = [], [], 0
    for train, test in KFold(10).split(distance):
        grid = np.arange(0, 4, 0.01)
        best = grid[np.argmax([np.mean((distance[train] < limit) == same[train]) for limit in grid])]
        accuracies.append(np.mean((distance[test] < best) == same[test]))
        grid = np.arange(0, 4, 0.001)
        fars = (distance[train][~same[train], None] < grid).mean(axis=0)
        over = np.argmax(fars > 0.001)
        limit = grid[over - 1] + 0.001 * (0.001 - fars[over - 1]) / (fars[over] - fars[over - 1])
        tars.append(np.mean(distance[test][same[test]] < limit))
        false_accepts += np.sum(distance[test][~same[test]] < limit)
    return np.mean(accuracies), np.std(accuracies), np.mean(tars), false_accepts


def test_each_race_has_its_own_thresholds():
    random, same = np.random.default_rng(0), np.tile(np.repeat([True, False], 150), 10)
    angles = [random.normal(centre - 0.3 * same, 0.12) for centre in (0.9, 1.5)]
    turns = np.concatenate([[0], *angles])
    embeddings = np.stack([np.cos(turns), np.sin(turns)], axis=1) * random.uniform(1, 9, (len(turns), 1))
    rows = np.stack([np.zeros(6000, int), np.arange(1, 6001)], axis=1)
    folds = Pairs.in_folds(rows[:3000], same).folds
    results = Results()
    add_ten_fold(results, embeddings, Pairs(rows, np.tile(same, 2), np.tile(folds, 2), np.repeat(["A", "B"], 3000)))
    expected = [reference(2 - 2 * np.cos(angle), same) for angle in angles]
    for race, (*figures, false_accepts) in zip("AB", expected, strict=True):
        found = [results.metrics[f"{name}/{race}"] for name in ("accuracy", "accuracy_fold_std", TAR)]
        assert found == pytest.approx(figures)
        assert results.notes["errors"][f"{TAR}/{race}"] == {"errors": false_accepts, "pairs": 1500}
        assert f"{false_accepts} of 1,500 for {race}" in results.warnings[0]
    (table,) = ten_fold_tables(results)
    assert [row[0] for row in table.rows] == ["A", "B", "Mean", "Sample STD"]
    assert table.rows[1][1::3] == [f"{expected[1][0]:.2%}", f"{expected[1][3]} of 1,500"]
    assert results.metrics["accuracy"] == pytest.approx((expected[0][0] + expected[1][0]) / 2)
    assert results.metrics["accuracy_std"] == pytest.approx(abs(expected[0][0] - expected[1][0]) / np.sqrt(2))


@pytest.fixture(scope="module")
def task():
    random = np.random.default_rng(0)
    pixels = np.repeat(random.uniform(0, 120, (100, 2, 2, 3)), 2, axis=0) + random.uniform(0, 120, (200, 2, 2, 3))
    rows = np.array([(2 * person, 2 * (person - other) % 200 + 1) for person in range(100) for other in (0, 1)])
    dataset = Dataset(ArraySource(pixels.astype(np.uint8)), Frame(2), np.arange(200))
    attributes = {"first half": np.arange(200) < 100}
    return VerificationTask(dataset, np.arange(200) // 2, attributes, Pairs.in_folds(rows, np.arange(200) % 2 == 0))


def embed(images):
    return (images.reshape(len(images), -1) - 120.0) * np.arange(1, 13)


def test_mirror_images_are_summed_before_normalising(task):
    pixels = task.dataset.source.pixels
    summed = embed(pixels) + embed(pixels[:, :, ::-1])
    first, second = (summed / np.linalg.norm(summed, axis=1, keepdims=True))[task.pairs.rows.T]
    accuracy, _, tar, _ = reference(np.square(first - second).sum(axis=1), task.pairs.same)
    metrics = evaluate(task, embed).metrics
    assert (metrics["accuracy"], metrics[TAR]) == pytest.approx((accuracy, tar))
    assert evaluate(dataclasses.replace(task, flip=False), embed).metrics["accuracy"] != pytest.approx(accuracy)


def test_the_pair_rule_reaches_the_audit(task):
    both, either = (evaluate(dataclasses.replace(task, pair_rule=rule), embed) for rule in ("both", "either"))
    assert [found.notes["errors"]["fmr/first half"]["pairs"] for found in (both, either)] == [49, 51]


def test_an_unreadable_image_keeps_its_pairs(task, monkeypatch):
    monkeypatch.setattr(type(task.dataset), "fault", lambda dataset, row: "it is cut off")
    left = task.readable(lambda dataset: dataset.rows != 2)
    np.testing.assert_array_equal(left.pairs.rows, task.pairs.rows)
    assert np.flatnonzero(left.causes != "").tolist() == [2]


def test_pairs_keep_their_folds_when_an_image_is_left_out(task):
    left = task.take(task.dataset.rows != 2)
    assert np.bincount(left.pairs.folds).tolist() == [18, *[20] * 9]
    np.testing.assert_array_equal(left.dataset.rows[left.pairs.rows], np.delete(task.pairs.rows, [2, 3], axis=0))


def test_a_list_sorted_by_kind_gets_folds_of_both_kinds():
    same = np.repeat([True, False], 20)
    assert Pairs.in_folds(np.zeros((40, 2)), same).folds.tolist() == np.repeat(range(10), 2).tolist() * 2
    assert Pairs.in_folds(np.zeros((29, 2)), same[:29]).folds is None


def test_folds_of_one_kind_give_a_warning_and_no_figure(task):
    pairs = dataclasses.replace(task.pairs, folds=task.pairs.same.astype(int))
    add_ten_fold(results := Results(), np.ones((200, 2)), pairs)
    assert not results.metrics
    assert "no cross-validated accuracy" in results.warnings[0]


def test_too_many_pairs_are_refused_before_anything_is_embedded(task):
    identity = np.arange(20_000) // 10_000
    with pytest.raises(InputError, match="All pairs of 20,000 images"):
        check(VerificationTask(task.dataset.take(identity), identity))


def tar_of(cosines, same):
    turns = np.append(0, np.arccos(cosines))
    rows = np.stack([np.zeros(len(same), int), np.arange(1, len(same) + 1)], axis=1)
    results = Results()
    add_ten_fold(results, np.stack([np.cos(turns), np.sin(turns)], axis=1), Pairs.in_folds(rows, same))
    return results.overall[TAR], " ".join(results.warnings)


@pytest.mark.parametrize(("cosine", "jitter"), [(1, 0), (1, 1e-7), (1, 1e-5), (0.5, 0), (0, 0), (0.7499998, 0)])
def test_a_collapsed_model_has_no_true_accepts(cosine, jitter):
    same = np.arange(6000) % 2 == 0
    tar, warnings = tar_of(cosine - jitter * np.random.default_rng(0).random(6000), same)
    assert tar.value < 0.005 and tar.errors["errors"] < 10
    assert "collapse" in warnings or tar.value == 0


def test_a_partly_collapsed_model_gets_no_credit_for_its_ties():
    random, same = np.random.default_rng(0), np.arange(6000) % 2 == 0
    cosines = np.where(random.random(6000) < 0.2, 1, random.normal(0.5 * same, 0.1))
    tar, warnings = tar_of(cosines, same)
    assert tar.value == 0 and tar.errors["errors"] == 0 and "collapse" in warnings


def test_one_collapsed_fold_is_reported():
    same = np.arange(6000) % 2 == 0
    _, warnings = tar_of(np.where(np.arange(6000) < 600, 1, np.random.default_rng(0).normal(0.5 * same, 0.1)), same)
    assert "overstated" in warnings
