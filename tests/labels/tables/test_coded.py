import numpy as np
import pytest

from fairjax.errors import InputError
from fairjax.labels.tables import Coded, factorize, group_names, identity_names, merge_spellings, parse_numbers
from fairjax.labels.tables.cells import TEXT

# "b" is repeated, and "unused" and "NA" belong to no row.
VALUES = np.array(["b", "unused", "A", "b", "unknown", "a", "7.0", "", "NA"], TEXT)
CODED = Coded(VALUES, np.random.default_rng(0).choice([0, 2, 3, 4, 5, 6, 7], (40, 2)))
PLAIN = VALUES[CODED.codes]


@pytest.mark.parametrize("read", [factorize, group_names, identity_names, lambda cells: merge_spellings(cells, "x")])
def test_a_coded_column_reads_as_the_array_that_it_stands_for(read):
    for found, expected in zip(read(CODED), read(PLAIN), strict=True):
        assert np.asarray(found).tolist() == np.asarray(expected).tolist()


def test_a_fault_is_named_on_its_first_row_and_an_unused_value_is_not_read():
    cells = Coded(np.array(["a", "1", "b", "2"], TEXT), np.array([3, 1, 2, 0, 2]))
    assert cells[:2].read(parse_numbers, str).tolist() == [2, 1]
    with pytest.raises(InputError, match=r"^2: 'b'"):
        cells.read(parse_numbers, str)


def test_columns_side_by_side_keep_their_own_values():
    other = Coded(np.array(["x", "b"], TEXT), np.arange(40) % 2)
    both = Coded.side_by_side([CODED[:, 0], other])
    assert both.tolist() == [[first, "xb"[row % 2]] for row, first in enumerate(PLAIN[:, 0])]
    np.testing.assert_array_equal(both != "b", np.asarray(both) != "b")
