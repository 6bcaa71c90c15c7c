import functools

import jax
import numpy as np
import pytest
from scipy import special

from fairjax.losses import GaussianMMD, SphereKL, SphereMMD, uow_regularizer
from fairjax.losses.heat_kernel import heat_series, heat_weights
from fairjax.losses.uow import alignment, matched_gap

POINTS = np.pad(
    [[1, 0, 0, 0], [0.6, 0.8, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [-0.6, 0, 0.8, 0], [0, 0, 0, 1]], ((0, 0), (0, 60))
)
GROUPS = np.array([0, 0, 0, 0, 1, 1])
DIM = 8
DISCREPANCIES = {"mmd": SphereMMD(DIM, 0.3), "kl": SphereKL(DIM, 0.3), "gaussian": GaussianMMD(DIM)}


def unit(z):
    return z / np.linalg.norm(z, axis=-1, keepdims=True)


def heat(cosines, dim=DIM, t=0.3):
    """The kernel and its mean over the sphere, from SciPy's Gegenbauer polynomials."""

    def series(c):
        return sum(np.exp(-t * n * (n + dim - 2)) * special.eval_gegenbauer(n, dim / 2 - 1, c) for n in range(30))

    return series(cosines) / series(1.0), 1 / series(1.0)


def sliced(squared):
    return special.hyp1f1(0.5, DIM / 2, -squared / 2)


def kernel(name, z):
    if name == "gaussian":
        return sliced(np.sum((z[:, None] - z) ** 2, axis=-1))
    phi, mean = heat(unit(z) @ unit(z).T)
    return phi / (1 - mean)


def plain(name, z):
    if name == "gaussian":
        return kernel(name, z).mean() - np.sqrt(2) * sliced(np.sum(z**2, axis=1) / 2).mean() + 1 / np.sqrt(3)
    phi, mean = heat(unit(z) @ unit(z).T)
    if name == "mmd":
        return (phi.mean() - mean) / (1 - mean)
    densities = [np.delete(row, i).mean() + 1e-12 for i, row in enumerate(phi)]
    return (np.log(densities).mean() - np.log(mean + 1e-12)) / (np.log(1 + 1e-12) - np.log(mean + 1e-12))


def plain_conditional(name, z, groups):
    members = [np.all(groups == group, axis=1) for group in np.unique(groups, axis=0)]
    total = sum(rows.mean() * plain(name, z[rows]) for rows in members if rows.sum() > 1)
    return total * (1 if name == "kl" else len(z))


def regularize(z, groups, discrepancy, **options):
    return jax.jit(functools.partial(uow_regularizer, discrepancy=discrepancy, **options))(z, groups)


@pytest.mark.parametrize(
    ("discrepancy", "scale", "expected"),
    [
        (SphereMMD(64, 4 / 64), 1, (1.4719136, 2.5745750)),
        (SphereMMD(64, 4 / 64, exact=True), 1, (1.4721902, 2.5711185)),
        (SphereKL(64, 4 / 64), 1, (0.1538400, 0.1841080)),
        (SphereKL(64, 4 / 64, exact=True), 1, (0.1562278, 0.1850019)),
        (GaussianMMD(64), 8, (0.6033238, 1.0618291)),
    ],
)
def test_known_values(discrepancy, scale, expected):
    _, *terms = regularize(scale * POINTS, GROUPS, discrepancy, return_terms=True)
    np.testing.assert_allclose(terms, expected, atol=2e-6)


@pytest.mark.parametrize(
    ("dim", "k", "exact", "expected"),
    [
        (32, 3, False, (0.2273988, 0.0342116, 0.2190227, 0.4831941, 0.8684900)),
        (64, 4, False, (0.3194339, 0.0874913, 0.3161228, 0.5702997, 0.8956339)),
        (64, 4, True, (0.3086757, 0.0807427, 0.3052704, 0.5609861, 0.8928142)),
        (256, 5, False, (0.1835047, 0.0302981, 0.1824493, 0.4318100, 0.8468009)),
        (256, 5, True, (0.1811533, 0.0294716, 0.1800950, 0.4290944, 0.8457565)),
        (256, 2, False, (1.555623e-13, 0, 1.288798e-14, 3.307575e-7, 0.0580965)),
        (256, 2, True, (1.294674e-13, 0, 1.027333e-14, 3.020342e-7, 0.0571825)),
    ],
)
def test_known_values_of_the_heat_kernel(dim, k, exact, expected):
    weights = heat_weights(dim, k / dim, exact=exact, tolerance=1e-20)
    values = [weights[0], *heat_series(np.array([-1, 0, 0.5, 0.9]), weights, dim)]
    assert values.pop(1) == pytest.approx(expected[1], rel=3e-6, abs=1e-13)  # At -1, even float64 cancels.
    np.testing.assert_allclose(values, np.delete(expected, 1), rtol=3e-6)


@pytest.mark.parametrize("dim", [2, 8, 64, 256, 2048])
def test_the_gaussian_kernel_is_right_near_and_far(dim):
    squared = dim * np.append(0, np.logspace(-3, 5, 50))
    expected = special.hyp1f1(0.5, dim / 2, -squared / 2)
    np.testing.assert_allclose(jax.jit(GaussianMMD(dim).kernel)(squared), expected, rtol=3e-6)


@pytest.mark.parametrize("name", DISCREPANCIES)
def test_agrees_with_a_loop_over_groups_that_skips_singletons(name):
    z = np.random.default_rng(0).normal(size=(10, DIM))
    groups = np.array([7, -1, 7, 900, 3, -1, 7, 4, 3, 7])
    overall = plain(name, z) * (1 if name == "kl" else 10)
    expected = 0.25 * overall + 0.75 * plain_conditional(name, z, groups[:, None])
    assert regularize(z, groups, DISCREPANCIES[name], alpha=0.25) == pytest.approx(expected, abs=1e-5)
    assert jax.jit(DISCREPANCIES[name])(z) == pytest.approx(plain(name, z), abs=1e-6)


@pytest.mark.parametrize(
    ("partitions", "columns"), [("intersection", [[0, 1]]), ("each", [[0], [1]]), ("both", [[0], [1], [0, 1]])]
)
def test_several_attributes(partitions, columns):
    random = np.random.default_rng(1)
    z, groups = random.normal(size=(12, DIM)), random.integers(0, 3, (12, 2))
    expected = np.mean([plain_conditional("mmd", z, groups[:, chosen]) for chosen in columns])
    found = regularize(z, groups, DISCREPANCIES["mmd"], alpha=0.0, partitions=partitions)
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["mmd", "gaussian"])
def test_the_conditional_term_is_the_global_one_plus_the_dependence_on_the_group(name):
    z, groups = np.random.default_rng(2).normal(size=(12, DIM)), np.repeat([0, 1, 2], [2, 4, 6])
    gram = kernel(name, z)
    contrasts = [(rows.mean(), rows / rows.sum() - 1 / 12) for rows in (groups == group for group in range(3))]
    dependence = sum(share * contrast @ gram @ contrast for share, contrast in contrasts)
    _, overall, conditional = regularize(z, groups, DISCREPANCIES[name], return_terms=True)
    assert conditional == pytest.approx(float(overall) + 12 * dependence, abs=1e-5)


@pytest.mark.parametrize("discrepancy", [SphereMMD(256, 5 / 256), SphereKL(256, 2 / 256), GaussianMMD(256)])
def test_degenerate_batches_have_finite_gradients_and_one_compilation(discrepancy):
    traces = []

    @jax.jit
    @jax.value_and_grad
    def overall(z, groups):
        traces.append(None)
        return uow_regularizer(z, groups, discrepancy)

    ones = np.ones((4, 256), np.float32)
    for z in (ones, 0 * ones, ones * np.float32([[1], [-1], [1], [-1]])):
        for groups in ([0, 0, 0, 0], [0, 1, 2, 3], [0, 0, 1, 2]):
            value, gradient = overall(z, np.array(groups))
            assert np.isfinite(value) and np.isfinite(gradient).all()
    assert len(traces) == 1


@pytest.mark.parametrize("name", DISCREPANCIES)
def test_the_gradient_is_that_of_the_plain_loop(name):
    z, direction = np.random.default_rng(3).normal(size=(2, 6, DIM))
    gradient = jax.jit(jax.grad(lambda z: uow_regularizer(z, GROUPS, DISCREPANCIES[name], alpha=0.0)))(z)
    ahead, behind = (plain_conditional(name, z + step * direction, GROUPS[:, None]) for step in (1e-5, -1e-5))
    assert np.sum(gradient * direction) == pytest.approx((ahead - behind) / 2e-5, rel=5e-3)


def test_a_narrow_kl_is_one_when_collapsed_and_ignores_distant_pairs():
    divergence = jax.jit(SphereKL(256, 2 / 256))
    assert divergence(np.ones((2, 256))) == pytest.approx(1, abs=1e-5)
    floor = (np.log(1e-12 + 1e-15) - np.log(1e-12 + 1.555623e-13)) / 27.4864
    assert divergence(np.ones((2, 256)) * [[1], [-1]]) == pytest.approx(floor, abs=1e-6)


def test_alignment_of_two_views():
    z = np.random.default_rng(4).normal(size=(5, 2, DIM))
    cosines = np.sum(unit(z[:, 0]) * unit(z[:, 1]), axis=1)
    assert alignment(z, spherical=True) == pytest.approx(np.mean(1 - cosines) / 2, abs=1e-6)
    squared = np.sum((z[:, 0] - z[:, 1]) ** 2, axis=1)
    assert alignment(z, spherical=False) == pytest.approx(squared.mean() / (8 * DIM), abs=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SphereMMD(2, 0.1), "dim ≥ 3"),
        (lambda: SphereKL(64, 4.0), "too flat"),
        (lambda: SphereMMD(64, 1e-6), "too narrow"),
        (lambda: uow_regularizer(POINTS, GROUPS, GaussianMMD(32)), r"\[batch, 32\]"),
        (lambda: uow_regularizer(POINTS, GROUPS[:3], GaussianMMD(64)), r"groups is int64\[3\]"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_matched_gap_is_its_formula(count):
    random = np.random.default_rng(count)
    features, groups = random.normal(size=(12, 2, 5)), random.integers(0, count, 12)
    means, codes = np.mean(features / np.linalg.norm(features, axis=-1, keepdims=True), axis=1), np.eye(count)[groups]
    total = np.zeros((count, 5))
    for row in range(12):
        nearest = max(np.flatnonzero(groups != groups[row]), key=lambda other: means[row] @ means[other], default=row)
        total += np.outer(codes[row] - codes[nearest], means[row] - means[nearest])
    assert matched_gap(features, groups) == pytest.approx(np.sum((total / 12) ** 2) / 2, rel=1e-4)


def test_matched_gap_sees_a_shift_between_the_groups_and_not_their_different_contents():
    contents, groups = np.eye(3)[np.repeat([0, 1, 0, 1], [9, 1, 1, 9])], np.repeat([0, 1], 10)
    shifted = contents + np.outer(2 * groups - 1, [0, 0, 0.1])
    assert matched_gap(contents[:, None], groups) == 0
    assert matched_gap(shifted[:, None], groups) == pytest.approx(0.2**2 / 1.01, rel=1e-4)
