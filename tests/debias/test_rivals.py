"""FALCON, the ratio of equal groups, and the benchmark's protocol, each against a plain reference."""

import itertools

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

from benchmarks.debias_splits import splits
from fairjax.audit.evidence.groups import make_families
from fairjax.debias import falcon
from fairjax.debias.equal_groups import equal_groups_ratio
from fairjax.debias.judging import audit_square
from fairjax.debias.vectors import normalized


def unit_rows(count, size, seed=0, shift=0.0):
    return normalized(np.random.default_rng(seed).standard_normal((count, size)) + shift).astype(np.float32)


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [(falcon.KERNELS[0], KernelRidge(0.1)), (falcon.KERNELS[1], KernelRidge(1e-6, kernel="polynomial", degree=3))],
)
def test_falcon_scores_as_with_scikit_learn(monkeypatch, kernel, reference):
    monkeypatch.setattr(falcon, "KERNELS", [kernel])
    known, unseen, people = unit_rows(240, 32, shift=0.3), unit_rows(20, 32, 1, shift=0.3), np.arange(240) // 2
    fourth_highest = [np.sort(known[people != person] @ row)[-4] for row, person in zip(known, people, strict=True)]
    thresholds = reference.fit(known.astype(float), fourth_highest).predict(unseen.astype(float))
    wanted = 0.75 * unseen @ unseen.T + 0.25 * (1 - thresholds - thresholds[:, None])
    fitted = falcon.fit_falcon(known, people, 3.5 / 238, np.random.default_rng(0))
    np.testing.assert_allclose(fitted.scores(unseen), wanted, atol=1e-5)


def test_falcon_takes_the_cubic_kernel_where_crowding_is_not_linear():
    unit = normalized(unit_rows(600, 8) * np.float32([5, 1, 1, 1, 1, 1, 1, 1]))
    assert falcon.fit_falcon(unit, np.arange(600), 0.01, np.random.default_rng(0)).kernel.is_cubic


def test_falcon_avoids_the_kernel_that_fits_noise():
    unit = normalized(np.column_stack([np.ones(300), unit_rows(300, 15)]))  # All are equally crowded.
    assert falcon.fit_falcon(unit, np.arange(300), 0.01, np.random.default_rng(0)).kernel.ridge > 1e-6


def test_falcon_fits_to_a_sample_without_the_held_out_rows(monkeypatch):
    monkeypatch.setattr(falcon, "MAX_ROWS", 30)
    unit, people = unit_rows(100, 8), np.where(np.arange(100) < 50, np.arange(100), -1)
    unit[50:] = np.nan
    fitted = falcon.fit_falcon(unit, people, 0.01, np.random.default_rng(0))
    assert len(fitted.known) == 30
    assert np.isfinite(fitted.known).all()


def group_fmrs(accepted, people, groups):
    pairs = [np.outer(groups == name, groups == name) & (people[:, None] < people) for name in set(groups) - {-1, ""}]
    return [max(accepted[own].sum(), 0.5) / own.sum() for own in pairs]


def test_equal_groups_is_the_mean_ratio_over_all_shuffles():
    people = np.repeat(np.arange(7), [9, 4, 6, 5, 8, 3, 7])
    accepted = (np.random.default_rng(0).random((42, 42)) < 0.15) & (people[:, None] < people)
    shuffles = [np.array([-1, *order]) for order in set(itertools.permutations([0, 0, 0, 1, 1, 1]))]
    rates = np.array([group_fmrs(accepted, people, groups[people]) for groups in shuffles])
    ratios = rates.max(axis=1) / rates.min(axis=1)
    found = equal_groups_ratio(people[np.argwhere(accepted)], people, shuffles[0])
    assert found == pytest.approx(ratios.mean(), abs=3 * ratios.std() / np.sqrt(200))


@pytest.fixture(scope="module")
def split():
    identity = np.arange(1200) // 3
    groups = np.array(["a", "b", ""])[identity % 3]
    embeddings = (unit_rows(400, 16) + 0.5 * (groups[::3, None] == "a") * np.eye(16)[0])[identity]
    return next(splits(embeddings + 0.6 * unit_rows(1200, 16, 1), identity, groups, [0]))


def test_the_protocol_counts_as_over_all_pairs(split):
    scores, people = split.unseen @ split.unseen.T, split.people
    genuine, impostor = np.triu(people[:, None] == people, 1), people[:, None] < people
    a, b = (np.outer(split.groups == name, split.groups == name) for name in "ab")
    overall, of_a, of_b = (np.sort(scores[impostor & own])[-(np.sum(impostor & own) // 1000)] for own in (True, a, b))
    rates = group_fmrs(scores >= overall, people, split.groups)
    wanted = {
        "fnmr": np.mean(scores[genuine] < overall),
        "safe_fnmr": np.mean(scores[genuine] < max(of_a, of_b)),
        "oracle_fnmr": np.mean((scores < np.select([a, b], [of_a, of_b], overall))[genuine]),
        "fmr_ratio": max(rates) / min(rates),
        "old_threshold": 1,
        "own_fmr": np.mean(scores[impostor] >= 0.5),
    }
    found = split.measure(scores, own_threshold=0.5)
    assert {name: found[name] for name in wanted} == pytest.approx(wanted)
    assert not set(split.known_people) & set(people)


def test_the_report_has_the_protocols_oracle_and_equal_groups(split):
    families, _ = make_families({"group": split.groups}, split.groups.shape, either=False, intersect=False)
    people = np.unique(split.people, return_inverse=True)[1]
    found = audit_square(split.unseen @ split.unseen.T, people, families, 0.001).metrics
    assert found["oracle_fnmr"] == pytest.approx(split.raw["oracle_fnmr"])
    assert found["fmr_gap_of_equal_groups"] == pytest.approx(split.raw["equal_groups"])
