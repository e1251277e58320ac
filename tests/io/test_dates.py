"""UTC offsets, and texts that a date parser could misread."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench import InputError
from rnbench.io.dates import read_dates
from tests.io.writing import PLAIN, imported, wide, write

# The first is later by the clock, but was measured six hours before the second.
WITH_OFFSETS = ["2026-03-02T18:00:00+09:00", "2026-03-02 10:00:00-05:00"]
IN_UTC = [datetime(2026, 3, 2, 9), datetime(2026, 3, 2, 15)]


def dates_of_dataset(dates):
    levels = np.full((2, 1, 3), 60.0)
    return rnbench.Dataset(levels, levels[:, 0], [20, 22, 24], ["B1", "B2"], date=dates).date.tolist()


def test_a_build_sheet_applies_utc_offsets(tmp_path):
    for build in ("B1", "B2"):
        write(tmp_path / f"{build}.csv", wide({"Hub [g]": 1}))
    write(tmp_path / "plan.txt", [["Build", "Date"], *zip(("B1", "B2"), WITH_OFFSETS, strict=True)])
    dataset = imported(tmp_path, runs={"files": "{build}.csv"} | PLAIN, build_sheet="plan.txt").dataset
    assert dataset.date.tolist() == IN_UTC


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "dates",
    [
        WITH_OFFSETS,
        [date.replace(hour=date.hour + 2, tzinfo=timezone(timedelta(hours=2))) for date in IN_UTC],
        pd.Series(IN_UTC).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        np.array(IN_UTC, dtype="datetime64[ns]"),
        ["20260302T0900", "20260302T1500"],
    ],
    ids=["text", "datetime", "pandas", "numpy", "compact"],
)
def test_a_dataset_applies_utc_offsets(dates):
    assert dates_of_dataset(dates) == IN_UTC


def test_a_dataset_does_not_take_a_compact_date_for_a_year():
    assert dates_of_dataset(["20260302", pd.NaT]) == [datetime(2026, 3, 2), None]


@pytest.mark.parametrize("read", [read_dates, dates_of_dataset])
def test_dates_with_and_without_an_offset_are_refused_if_their_order_is_unknown(read):
    with pytest.raises(InputError, match="has a UTC offset and 2026-03-02 12:00 has none"):
        read([WITH_OFFSETS[0], "2026-03-02 12:00"])
    assert np.datetime64(read([WITH_OFFSETS[0], "2026-03-09"])[1]) == np.datetime64("2026-03-09")


@pytest.mark.parametrize(
    "typed", ["2026-03-02 11:00 +0200", "2026-03-02 11:00 UTC+2", "2 Mar 2026 4:00 am GMT-05:00", "2. 3. 2026 9:00"]
)
def test_times_as_people_type_them(typed):
    assert read_dates([typed]) == ["2026-03-02T09:00:00"]


@pytest.mark.parametrize("typed", ["2026-03-02 10:00 CST", "2026-03-02 14-10", "020326", "2/3", "10:30", "2026-13-02"])
def test_an_incomplete_or_unclear_date_is_refused(typed):
    with pytest.raises(InputError, match="not a whole date"):
        read_dates([typed])


def test_a_stated_order_is_never_swapped():
    assert read_dates(["2026-03-02", "04/03/2026"], "day-first") == ["2026-03-02T00:00:00", "2026-03-04T00:00:00"]
    with pytest.raises(InputError, match="not a day-first date"):
        read_dates(["3/14/2026"], "day-first")
