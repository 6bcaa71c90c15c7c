import functools

import jax
import numpy as np
import pytest

from fairjax.losses.class_sampling import sample_classes

pytestmark = pytest.mark.slow

LABELS = np.array([102, 0, 7, 7, 100, 101])


def samples(classes, labels, **settings):
    """Each centre is its own class number, so a sample says which classes it holds."""
    sample = functools.partial(sample_classes, centres=np.arange(classes)[:, None] + 0.0, labels=labels, **settings)
    centres, positions = jax.jit(jax.vmap(sample))(jax.random.split(jax.random.key(0), 2000))
    return np.asarray(centres[..., 0], int), np.asarray(positions)


@pytest.mark.parametrize(("rate", "shards", "size"), [(0.2, 1, 20), (0.5, 4, 52), (0.01, 4, 24), (0.99, 4, 103)])
def test_a_sample_holds_the_batchs_classes_and_no_class_twice(rate, shards, size):
    classes, positions = samples(103, LABELS, rate=rate, shards=shards)
    assert classes.shape[1] == size
    assert (np.diff(classes) > 0).all()
    assert (np.take_along_axis(classes, positions, axis=1) == LABELS).all()


def test_the_other_classes_of_a_shard_are_equally_likely():
    classes, _ = samples(103, LABELS, rate=0.5, shards=4)
    shares = np.bincount(classes.ravel()) / len(classes)
    # Shards of 26, 26, 26 and 25 classes keep 13 each, of which 2, 0, 0 and 3 are the batch's.
    expected = np.repeat([11 / 24, 13 / 26, 13 / 26, 10 / 22], [26, 26, 26, 25])
    expected[LABELS] = 1
    np.testing.assert_allclose(shares, expected, atol=0.045)
