import jax
import numpy as np
import pytest
from scipy import linalg
from sklearn.metrics import cohen_kappa_score

from fairjax.losses.shortcut import Shortcut, split_batch

split = jax.jit(split_batch)


def views(random, share, strength):
    """The groups differ along a faint axis, while the views differ along loud ones."""
    groups = random.random(256) < share
    pixels = 5 + random.normal(size=(256, 2, 4)) * [3, 3, 0.1, 1] + random.normal(size=(256, 1, 4)) * [0, 0, 0, 1]
    pixels[..., 2] += strength * groups[:, None]
    return pixels.astype(np.float32), groups


def follow(batches):
    shortcut = Shortcut.unknown(4)
    for pixels in batches:
        shortcut, sides, agreement = split(shortcut, pixels)
    return shortcut, np.asarray(sides), float(agreement)


@pytest.mark.parametrize("share", [0.5, 0.08])
def test_groups_of_any_size_are_found_though_they_hold_little_of_the_variance(share):
    random = np.random.default_rng(0)
    batches, groups = zip(*(views(random, share, 1.5) for _ in range(20)), strict=True)
    _, sides, agreement = follow(batches)
    assert np.mean(sides == groups[-1]) in (0, 1) and agreement == 1


def test_the_direction_the_cut_and_the_agreement_match_their_definitions():
    pixels = views(np.random.default_rng(1), 0.5, 0)[0]
    shortcut, sides, agreement = follow([pixels] * 40)
    first, second = (pixels - pixels.mean(axis=(0, 1))).swapaxes(0, 1)
    within, between = first.T @ first + second.T @ second, first.T @ second + second.T @ first
    expected = linalg.eigh(between, within + 1e-3 * np.trace(within) / 4 * np.eye(4))[1][:, -1]
    assert abs(expected @ shortcut.direction) == pytest.approx(np.linalg.norm(expected), rel=1e-4)

    scores = pixels @ np.asarray(shortcut.direction)
    means = scores.mean(axis=1)
    cuts = np.convolve(np.sort(means), [0.5, 0.5], "valid")
    cut = min(cuts, key=lambda cut: sum(len(side) * side.var() for side in (means[means < cut], means[means > cut])))
    assert np.array_equal(sides, means > cut)
    assert agreement == pytest.approx(cohen_kappa_score(*(scores > cut).T), abs=0.01) and 0.2 < agreement < 0.5


def test_blank_images_have_no_shortcut_and_do_not_spoil_the_search():
    blank, (pixels, groups) = np.zeros((256, 2, 4), np.float32), views(np.random.default_rng(2), 0.5, 1.5)
    _, sides, agreement = follow([blank])
    assert agreement == 0 and not sides.any()
    assert np.mean(follow([blank] + [pixels] * 20)[1] == groups) in (0, 1)
