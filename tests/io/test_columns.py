"""Every column of numbers is an axis, an index or a curve, or is named as left out."""

import numpy as np
import pytest

from rnbench import InputError
from rnbench.io.readers import read_curves
from tests.io.writing import FREQ, PLAIN, imported, levels_of, wide, write

WAVE = np.sin(np.arange(11.0))
TIME, COUNT = np.arange(11) / 100, np.arange(1, 12)


def table(*columns):
    return [[name for name, _ in columns], *np.column_stack([values for _, values in columns]).tolist()]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([("F", WAVE), ("a1", -WAVE), ("a2", WAVE)], [("F", None), ("a1", None), ("a2", None)]),
        ([("t", TIME), ("F", WAVE), ("a", WAVE)], [("F", TIME), ("a", TIME)]),
        ([("Time", TIME), ("f", TIME**2), ("a", WAVE)], [("f", TIME), ("a", TIME)]),
        ([("Time [s]", TIME), ("Signal", WAVE)], [("Signal", TIME)]),
        ([("Hz", FREQ), ("No.", COUNT), ("a", WAVE), ("Sample", COUNT + 99)], [("a", FREQ)]),
        ([("Point", COUNT), ("Hz", FREQ), ("a", WAVE)], [("a", FREQ)]),
        ([("a [dB]", COUNT), ("Hz", FREQ)], [("a", FREQ)]),
        ([("a", WAVE), ("Hz", FREQ), ("b", WAVE), ("Hz", FREQ / 2)], [("a", FREQ), ("b", FREQ / 2)]),
        ([("t [s]", TIME), ("a", WAVE), ("Engine [Hz]", FREQ), ("b", WAVE)], [("a", TIME), ("b", TIME), "Engine"]),
        (
            [("From [Hz]", FREQ - 1), ("Frequency", FREQ), ("To [Hz]", FREQ + 1), ("a", WAVE)],
            [("a", FREQ), "From", "To"],
        ),
        ([("Hz", FREQ), ("a", WAVE), ("Phase", WAVE), ("Time", TIME)], [("a", FREQ), "Phase", "Time"]),
        ([("Stamp", 1e3 + TIME), ("a", WAVE)], [("a", None), "Stamp"]),
    ],
    ids=range(12),
)
def test_the_role_of_each_column(tmp_path, columns, expected):
    """A curve is expected as its name and its axis, and a column that is left out as its name alone."""
    found = [
        curve.name if curve.kind == "left out" else (curve.name, curve.x)
        for curve in read_curves(write(tmp_path / "a.csv", table(*columns)))
    ]
    np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    "columns",
    [
        [("Lower frequency [Hz]", FREQ - 1), ("Upper frequency [Hz]", FREQ + 1), ("a", WAVE)],
        [("Frequency [Hz]", FREQ), ("a", WAVE), ("Bandwidth [Hz]", FREQ / 4), ("b", WAVE)],
        [("a", WAVE), ("Hz", FREQ), ("b", WAVE), ("Hz", FREQ / 2), ("c", WAVE)],
    ],
    ids=range(3),
)
def test_a_choice_between_axes_is_not_guessed(tmp_path, columns):
    with pytest.raises(InputError, match="could be the axis"):
        read_curves(write(tmp_path / "a.csv", table(*columns)))


def test_a_word_above_a_unit_does_not_make_an_axis(tmp_path):
    rows = [["Frequency", "Frequency", "hub"], ["Hz", "dB", "g"], *np.c_[FREQ, 40 + COUNT, WAVE].tolist()]
    np.testing.assert_equal([curve.x for curve in read_curves(write(tmp_path / "a.csv", rows))], [FREQ, FREQ])


def test_columns_without_a_level_are_named_although_the_manifest_gives_a_unit(tmp_path):
    columns = {"hub": 1, "Shaft [Nm]": 2, "Lag [deg]": 3, "Speed [km/h]": 60, "Time [s]": TIME}
    write(tmp_path / "B1.csv", wide(columns))
    result = imported(tmp_path, runs={"files": "{build}.csv", "unit": "g"} | PLAIN)
    assert [channel.name for channel in result.dataset.channels] == ["hub"]
    assert "Lag (angle), Shaft (torque), Speed (road speed), Time (an axis without a curve)" in result.notes[0]


@pytest.mark.parametrize("separator", [": ", ","])
@pytest.mark.parametrize(
    ("name", "right", "wrong", "cause"),
    [
        ("Number of points", 11, 1601, "declares 1,601 points, but it holds 11"),
        ("Delta f", "2 Hz", "0.5 Hz", "step of 0.5, but its axis has one of 2"),
        ("X-axis start", "0.02 kHz", 0, "start at 0, but its axis starts at 20"),
        ("Frequency resolution", 2, 1, "resolution of 1 Hz, but its lines are 2 Hz apart"),
    ],
)
def test_the_axis_must_agree_with_the_header(tmp_path, separator, name, right, wrong, cause):
    body = wide({"mic [dB SPL]": 60, "hub [g]": 1})
    np.testing.assert_allclose(
        levels_of(tmp_path, ".csv", [[f"{name}{separator}{right}"], *body], **PLAIN), 139.83, 1e-4
    )
    with pytest.raises(InputError, match=cause):
        levels_of(tmp_path, ".csv", [[f"{name}{separator}{wrong}"], *body], **PLAIN)


def test_times_that_go_back_are_refused_although_the_rate_is_stated(tmp_path):
    times = np.arange(200) / 128
    times[[50, 60]] = times[[60, 50]]
    with pytest.raises(InputError, match="times go back at row 53"):
        levels_of(tmp_path, ".csv", wide({"mic [Pa]": np.sin(np.arange(200))}, times, "t"), rate=128)


def test_band_numbers_labelled_as_hertz_are_named_as_the_likely_cause(tmp_path):
    rows = wide({"hub [g]": 1}, np.arange(30))
    for stated in ({}, {"line_width": "1/3 octave", "frequencies": [10, 12.5, 16]}):
        with pytest.raises(InputError, match="numbers of octave bands"):
            levels_of(tmp_path, ".csv", rows, **PLAIN | stated)


def test_a_column_without_plain_numbers_is_named_and_a_row_of_totals_is_no_line(tmp_path):
    rows = "No,Hz,mic [Pa],hub\n1,20,1,3 g\n2,22,1,4 g\nTotal,42,2,\n"
    mic, hub = read_curves(write(tmp_path / "a.csv", rows))
    assert (mic.x.tolist(), hub.description) == ([20, 22], "hub (no plain numbers)")


def test_pairs_keep_names_that_read_like_a_property_or_an_axis(tmp_path):
    rows = [["Sensor", "", "F", ""], ["Hz", "Pa", "Hz", "N"], *np.c_[FREQ, WAVE, FREQ, WAVE].tolist()]
    assert [curve.name for curve in read_curves(write(tmp_path / "a.csv", rows))] == ["Sensor", "F"]
