"""Manifests of version 2: conditions, factors, dates, several targets, bands and gaps."""

from datetime import datetime
from itertools import product

import numpy as np
import pytest

from rnbench import InputError
from rnbench.io.dates import read_dates
from tests.io.writing import PLAIN, imported, wide, write

HUB = "hub [dB re 1e-6 m/s2]"
NAMED = {"files": "{build}_{speed}_r{run}.csv"} | PLAIN
PLAIN_RUNS = {"files": "{build}_r{run}.csv"} | PLAIN


@pytest.fixture
def folder(tmp_path):
    """The level at the ear spells out the build, the speed and the run."""
    for build, speed, run in product((1, 2), (50, 80), (1, 2)):
        level = speed / 10 + 50 + 10 * build + run / 10
        columns = {"ear [dB SPL]": level, "rear [dB SPL]": level + 1, HUB: 100}
        write(tmp_path / f"B{build}_{speed}kmh_r{run}.csv", wide(columns))
    return tmp_path


def test_conditions_from_names_and_factors_from_the_build_sheet(folder):
    sheet = (
        "Build;Tyre;Pressure;Mass in kg;Test date;Family\nB2;Y;2,5 bar;980;13.03.2026;\nB1;X;2,3 bar;1.250,5;2.3.26;a\n"
    )
    write(folder / "b.csv", sheet)
    keys = {"conditions": "Speed", "factors": ["tyre", "Pressure", "Mass"], "bands": {"drum": [23, 31]}}
    result = imported(folder, runs=NAMED, target=["rear", "ear"], build_sheet="b.csv", **keys)
    data = result.dataset
    assert data.sample[2] == "B1-80kmh-1" and data.conditions == {"Speed [km/h]": [50, 50, 80, 80] * 2}
    np.testing.assert_allclose(data.y[2, :, 0], [69.1, 68.1])
    assert {name: own[::4] for name, own in data.factors.items()} == {
        "tyre": ["X", "Y"],
        "Pressure [bar]": [2.3, 2.5],
        "Mass [kg]": [1250.5, 980],
    }
    assert data.date[::4].tolist() == [datetime(2026, 3, 2), datetime(2026, 3, 13)]
    assert data.family[::4].tolist() == ["a", ""] and data.schema.bands[0].name == "drum"
    assert result.quality.repeatability == pytest.approx(0.1 / np.sqrt(2))


@pytest.mark.parametrize("finding", ["sheet alone", "sheet with files", "sheet without files"])
def test_conditions_from_a_run_sheet(folder, finding):
    rows = [["File", "Build", "Run", "Air [°C]", "Speed (km/h)"]]
    for build, speed, run in product((2, 1), (80, 50), (2, 1)):
        rows.append([f"B{build}_{speed}kmh_r{run}.csv", f"B{build}", run, speed / 10 + build + run / 10, speed])
    write(folder / "log.xlsx", [row[finding == "sheet without files" :] for row in rows])
    runs = (PLAIN if finding == "sheet alone" else NAMED) | {"run_sheet": "log.xlsx"}
    data = imported(folder, runs=runs, target="ear", conditions=["Air", "speed"]).dataset
    assert data.conditions["speed [km/h]"] == [50, 50, 80, 80] * 2
    assert data.conditions["Air [°C]"] == pytest.approx([6.1, 6.2, 9.1, 9.2, 7.1, 7.2, 10.1, 10.2])
    np.testing.assert_allclose(data.y[:, 0], [65.1, 65.2, 68.1, 68.2, 75.1, 75.2, 78.1, 78.2])


@pytest.mark.parametrize(
    ("keys", "sheet", "cause"),
    [
        ({"conditions": []}, "", "Unknown field 'speed'.*List any other field in `conditions`"),
        ({"conditions": ["speed", "road"]}, "", "Unknown column 'road'"),
        ({"conditions": ["speed [mph]"]}, "", "given in km/h and mph"),
        ({"conditions": [], "factors": "speed"}, "", "differs between runs of B1"),
        ({"factors": "Speed"}, "", "listed twice"),
        ({"factors": "Date"}, "", "a meaning of its own"),
        ({"factors": "tyer"}, "", "Did you mean"),
        ({"version": 1}, "", "need `version: 2`"),
        ({"bands": {"hiss": [500, 900]}}, "", "cannot give the band hiss"),
        ({"conditions": [], "factors": "speed"}, "Build,Speed\nB1,50\nB2,50", "given as both 80kmh and 50"),
        ({}, "Build,Date\nB1,02/03/2026\nB2,04/03/2026", "could be 02 March 2026 or 03 February 2026"),
        ({"factors": "Mass"}, 'Build,Mass\nB1,"1,250 kg"\nB2,980 kg', "decimals or thousands"),
    ],
)
def test_what_is_unknown_or_ambiguous_is_refused(folder, keys, sheet, cause):
    write(folder / "b.csv", sheet or "Build,tyre\nB1,X\nB2,Y")
    with pytest.raises(InputError, match=cause):
        imported(folder, **{"runs": NAMED, "target": "ear", "build_sheet": "b.csv", "conditions": "speed"} | keys)


def test_dates_do_not_stop_a_manifest_of_version_1(folder):
    write(folder / "b.csv", "Build,Date,Family\nB1,02/03/2026,a\nB2,04/03/2026,b")
    keys = {"runs": NAMED | {"files": "{build}_*.csv"}, "target": "ear", "build_sheet": "b.csv"}
    assert "The dates were left out. The date 02/03/2026 could be" in imported(folder, **keys).notes[-1]
    old = imported(folder, **keys, version=1).dataset
    assert np.isnat(old.date).all() and set(old.family) == {""}
    assert imported(folder, **keys, dates="month-first").dataset.date[0] == np.datetime64("2026-02-03")


@pytest.mark.parametrize(
    "typed",
    [
        *("2026-03-02", "2026/3/2", "20260302", "2026年3月2日", "02.03.2026", "2.3.26", "46083", "02-Mar-26"),
        *("2 March 2026", "March 2nd, 2026", "Mon, 2 Mar 2026", "2026-03-02T00:00:00Z", "2026-03-02 12:00 AM"),
    ],
)
def test_dates_as_people_type_them(typed):
    assert read_dates([typed, "", "n/a"]) == ["2026-03-02T00:00:00", "", ""]


def test_a_column_of_dates_shows_its_order():
    assert read_dates(["2/3/2026 2:30 pm", "13/3/2026"])[0] == "2026-03-02T14:30:00"
    assert read_dates(["2/3/26", "3/13/26"])[0] == "2026-02-03T00:00:00"
    for texts, cause in {
        ("13/3/2026", "3/13/2026"): "day first and some the month",
        ("26-03-02", "26-03-14"): "26 March 2002 or 02 March 2026",
        ("March 2026",): "not a whole date",
        ("31.02.2026",): "not a whole date",
    }.items():
        with pytest.raises(InputError, match=cause):
            read_dates(texts)


def write_runs(folder, **changed):
    """One run each of six builds. In the `changed` ones, some columns have other values, or None to lack them."""
    for build in range(1, 7):
        columns = {"ear [Pa]": 0.02, "rear [Pa]": 0.2, "hub [m/s2]": 1, "seat [m/s2]": 0.1} | changed.get(
            f"B{build}", {}
        )
        write(folder / f"B{build}_r1.csv", wide({name: own for name, own in columns.items() if own is not None}))
    write(folder / "b.csv", "Build,Mount [N/mm],Tyre\nB1,1,X\nB2,2,X\nB3,3,\nB4,4,Y\nB5,5,Y\nB6,,Y")


@pytest.mark.parametrize("target", [["ear", "rear"], None])
def test_gaps_are_kept_as_missing(tmp_path, target):
    hub = "hub [m/s2]"
    write_runs(tmp_path, B1={hub: None}, B2={hub: 0}, B3={"seat [m/s2]": 1e-4}, B4={"rear [Pa]": None})
    result = imported(tmp_path, runs=PLAIN_RUNS, target=target, build_sheet="b.csv", parts="Mount", factors="Tyre")
    data = result.dataset
    gaps = {(data.group[row], data.all_channels[index].name) for row, index in np.argwhere(data.missing)}
    assert gaps == {("B1", "hub"), ("B2", "hub"), ("B3", "seat"), ("B4", "rear"), ("B6", "Mount stiffness")}
    assert data.factors["Tyre"][2] is None and "taken as dead: seat in run B3-1" in data.findings[0]
    assert result.notes[0].startswith("Mount is kept as missing in build B6")


def test_a_channel_that_most_runs_lack_is_refused(tmp_path):
    write_runs(tmp_path, B1={"hub [m/s2]": None, "hubb [m/s2]": 1})
    with pytest.raises(InputError, match=r"no channel 'hubb'.*may be misspelt"):
        imported(tmp_path, runs=PLAIN_RUNS, target="ear")


def test_a_channel_that_is_always_dead_will_do_for_predicting_only(tmp_path):
    write_runs(tmp_path, **{f"B{build}": {"hub [m/s2]": 0} for build in range(1, 7)})
    assert imported(tmp_path, runs=PLAIN_RUNS, channels=["hub", "seat"]).dataset.missing.tolist() == [[True, False]] * 6
    with pytest.raises(InputError, match="a dead channel"):
        imported(tmp_path, runs=PLAIN_RUNS, target="ear")
