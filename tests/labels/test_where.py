"""--where with numbers and dates, and the periods of --over-time."""

import datetime

import numpy as np
import pandas as pd
import pytest

from fairjax.errors import InputError
from fairjax.labels.columns import Columns
from fairjax.labels.tables import read_table
from fairjax.labels.times import read_periods, read_times
from fairjax.labels.where import rows_meeting

TIMES = pd.to_datetime(["2026-11-30 23:59:59", "2026-12-01 00:00:00", "2026-12-31 23:30:00", "2027-01-01 05:00:00"])
SECONDS = np.array([int(time.replace(tzinfo=datetime.UTC).timestamp()) for time in TIMES])
SPELLINGS = {
    "plain": TIMES.strftime("%Y-%m-%d %H:%M:%S"),
    "utc": TIMES.strftime("%Y-%m-%dT%H:%M:%SZ"),
    "offset": TIMES.strftime("%Y-%m-%dT%H:%M:%S-05:00"),
    "nanoseconds": TIMES.strftime("%Y-%m-%dT%H:%M:%S.000000000+0100"),
    "bigquery": TIMES.strftime("%Y-%m-%d %H:%M:%S UTC"),
    "logging": TIMES.strftime("%Y-%m-%d %H:%M:%S,000"),
    "slashes": TIMES.strftime("%Y/%m/%d %H:%M:%S"),
    "day first": TIMES.strftime("%d.%m.%Y %H:%M:%S"),
    "month first": [f"{time.month}/{time.day}/{time.year} {time.hour}:{time:%M:%S}" for time in TIMES],
    "seconds": SECONDS,
    "seconds as text": SECONDS.astype(str),
    "milliseconds": SECONDS * 1000,
    "typed": TIMES,
    "typed with a zone": TIMES.tz_localize("America/New_York"),
}


def table(**columns):
    return Columns.of({name: pd.Series(cells) for name, cells in columns.items()}, "log")


def kept(columns, *conditions):
    return np.flatnonzero(rows_meeting(columns, [each.split(" ", 2) for each in conditions])[0]).tolist()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_are_read_as_they_are_written(spelling):
    assert read_times(table(when=SPELLINGS[spelling])["when"]).tolist() == TIMES.tolist()


def test_the_order_of_day_and_month_and_the_row_of_a_fault_are_those_of_the_whole_column(monkeypatch):
    monkeypatch.setattr("fairjax.labels.times._BLOCK", 2)
    cells = ["01/02/2026", "", "2026-03-04", "25/02/2026"]
    assert read_times(table(when=cells)["when"])[0] == np.datetime64("2026-02-01")
    with pytest.raises(InputError, match="row 5"):
        read_times(table(when=[*cells, "2026-03-04", "31/02/2026"])["when"])


def test_parquet_keeps_its_times(tmp_path):
    pd.DataFrame({"when": TIMES, "day": TIMES.date}).to_parquet(path := tmp_path / "log.parquet")
    columns = Columns.of_table(read_table(path, ["when"]))
    assert read_times(columns["when"]).tolist() == TIMES.tolist()
    assert kept(columns, "day = 2026-12") == [1, 2]


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        (["when <= 2026-12-31"], [0, 1, 2]),
        (["when < 2026-12-31"], [0, 1]),
        (["when > 2026-12-31"], [3]),
        (["when >= 2026-12-01", "when <= 2026-12"], [1, 2]),
        (["when = 2026-12-31", "when = 2026-11"], [0, 2]),
        (["when != 2026-12"], [0, 3]),
        (["when > 2026-12-31T23:29"], [2, 3]),
        (["when >= 2027-01-01T04:30Z"], [2, 3]),
        (["age >= 18", "age < 65"], [1, 2]),
        (["age != 18", "age != 9"], [2, 3]),
        (["quality <= 0.3"], [0, 1]),
        (["quality = 0.30"], [1]),
        (["site != KIOSK"], [1, 3]),
        (["day < 2026-12-01"], [0]),
    ],
)
def test_conditions_keep_the_rows_that_a_user_expects(conditions, rows):
    quality, site = np.float32([0.1, 0.3, 0.5, 0.7]), ["kiosk", "", "kiosk", "phone"]
    days = TIMES.strftime("%Y%m%d").astype(int)
    columns = table(when=SPELLINGS["offset"], age=["9", "18", "64", "100"], quality=quality, site=site, day=days)
    assert kept(columns, *conditions) == rows


@pytest.mark.parametrize(
    ("cells", "condition", "message"),
    [
        (["01/02/2026", "03/04/2026"], "x < 2026-03-01", "row 0.*day or its month first"),
        (["13/02/2026", "03/14/2026"], "x < 2026-03-01", "day or its month first"),
        (["2026-02-01", "2026-02-30"], "x < 2026-03-01", "row 1.*'2026-02-30' is not a date"),
        (["2026-02-01", "soon"], "x < 2026-03-01", "row 1.*'soon' is not a date"),
        (["2026-02-01 01:00 PM"], "x < 2026-03-01", "is not a date"),
        ([46000, 46001], "x < 2026-03-01", "'46000' is not a date"),
        (["2026-02-01 10:00"], "x < 2026-03-01T00:00Z", "Leave the zone out"),
        (["2026-02-01"], "x < 01/03/2026", "Give a date such as"),
        (["2026-02-01"], "x < 2026", "Give a date such as"),
        (["2026-02-01"], "x < 2026-13-01", "In --where, '2026-13-01' is not a date"),
        (["3", "old"], "x < 5", "'old' is not a number"),
    ],
)
def test_what_cannot_be_compared_is_refused(cells, condition, message):
    with pytest.raises(InputError, match=message):
        kept(table(x=cells), condition)


@pytest.mark.parametrize(("cells", "bound"), [(["2026-12-05", "", "NA"], "2026-12-01"), (["7", "", "NA"], "5")])
def test_missing_cells_are_counted_and_stop_a_pass_until_confirmed(cells, bound):
    columns = table(x=cells)
    rows, (doubt,) = rows_meeting(columns, [("x", ">", bound)])
    assert rows.tolist() == [True, False, False]
    assert doubt.stops_pass
    assert doubt.text.startswith("2 rows have no 'x'")
    assert rows_meeting(columns, [("x", ">", bound), ("x", "!=", "")])[1] == ()


def test_both_sides_of_a_pair_must_meet_a_condition():
    columns = Columns.of_arrays({"age": np.array([["20", "30"], ["20", "10"], ["20", ""]])}, "pairs")
    assert kept(columns, "age > 18") == [0]


@pytest.mark.parametrize(
    ("unit", "first", "codes"),
    [("month", "2026-11-01", [0, 1, 1, 2]), ("week", "2026-11-30", [0, 0, 4, 4]), (None, "2026-11-30", [0, 1, 31, 32])],
)
def test_periods_follow_the_calendar(unit, first, codes):
    periods = read_periods(table(when=[*SPELLINGS["plain"], ""])["when"], unit)
    assert periods.starts[0] == first
    assert periods.codes.tolist() == [*codes, -1]


def test_a_value_to_leave_out_that_no_row_has_is_doubted():
    columns = table(traffic=["live", "test"])
    assert rows_meeting(columns, [("traffic", "!=", "test")])[1] == ()
    assert "Check its spelling" in rows_meeting(columns, [("traffic", "!=", "tset")])[1][0].text
