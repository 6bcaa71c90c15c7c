import numpy as np
import pytest

from fairjax.audit.intervals.pairs import ScoredPairs
from fairjax.audit.intervals.resampling import draw_resamples, shares_below


@pytest.mark.parametrize(("count", "people"), [(1, 2), (40, 9), (9000, 300), (9000, 1)])
def test_the_packed_counts_equal_a_count_of_each_resample(count, people):
    random, resamples, thresholds = np.random.default_rng(count), draw_resamples(people), np.array([-9, -1, 2.5, 9])
    pairs = ScoredPairs.ordered(random.normal(size=count), *random.integers(people, size=(2, count)))
    has = np.unpackbits(resamples.view(np.uint8), axis=1, bitorder="little")
    kept = has[pairs.first] & has[pairs.second]
    with np.errstate(invalid="ignore"):
        expected = [kept[pairs.scores < threshold].sum(axis=0) / kept.sum(axis=0) for threshold in thresholds]
    np.testing.assert_array_equal(shares_below(pairs, thresholds, resamples), expected)
