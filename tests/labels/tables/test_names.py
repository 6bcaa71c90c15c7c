import numpy as np
import pytest

from fairjax.labels.tables import as_names, group_names, identity_names


@pytest.mark.parametrize(
    "values",
    [
        [7, 12],
        [7.0, 12.0],
        np.float32([7, 12]),
        ["7.0", " 12 "],
        ["7,00", "1.200000000000000000e+01"],
        [b"7", b"12.0"],
        np.array([7.0, "12"], object),
    ],
)
def test_a_whole_number_is_one_name_however_it_is_written(values):
    assert as_names(values).tolist() == ["7", "12"]


def test_codes_that_only_look_like_numbers_stay_apart():
    codes = ["007", "7", "12e3", "12000", "1.10", "1.1", "9007199254740993"]
    assert as_names(codes).tolist() == codes
    assert as_names(["9007199254740993.0"]).tolist() == codes[-1:]


def test_a_no_break_space_does_not_make_another_person():
    assert as_names(["Ann\xa0Lee", "Ann Lee"]).tolist() == ["Ann Lee"] * 2


def test_placeholders_are_nobody_but_nan_may_be_a_person():
    names, warnings = identity_names(np.array([["unknown", -1.0], [None, np.nan], ["NaN", "Nan"]], object))
    assert names.tolist() == [["", ""], ["", ""], ["", "Nan"]]
    assert "'-1' (1 times)" in warnings[0] and "'unknown'" in warnings[0]


def test_placeholders_are_no_group_but_minus_one_and_none_are():
    names, warnings = group_names(["nan", "NA", "NA", "-1", "none", ""])
    assert names.tolist() == ["", "", "", "-1", "none", ""]
    assert "'NA' (2 times)" in warnings[0]
    assert group_names([1.0, np.nan])[0].tolist() == ["1", ""] and group_names(["a", ""])[1] == []


def test_a_spreadsheet_s_errors_are_no_group():
    assert group_names(["#REF!", "#NAME?", "#N/A", "Missing", "a"])[0].tolist() == ["", "", "", "", "a"]
