import numpy as np
import pytest

from rnbench import InputError
from rnbench.io.readers import read_curves
from tests.io.vendors import testlab_column, testlab_rows, text
from tests.io.writing import imported, levels_of, write

F = np.arange(401.0)
HANN = {"Window_correction_mode": "amplitude"}
EAR = testlab_column("Ear", F, 40, "Pa", "dB", **HANN)
HUB, SEAT = (testlab_column(name, F, 0.001, "g", **HANN) for name in ("Hub:+Z", "Seat:+Z"))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("pairs", [False, True])
def test_a_microphone_in_db_is_a_curve_like_the_others(tmp_path, suffix, pairs):
    """Two lines of 1 Hz, less the Hann window's 1.76 dB, add 1.25 dB to 40 dB and to 1 mg."""
    write(tmp_path / f"B1{suffix}", testlab_rows(HUB, EAR, SEAT, pairs=pairs))
    dataset = imported(tmp_path, runs="{build}" + suffix, target="Ear").dataset
    assert [channel.name for channel in dataset.channels] == ["Hub:+Z", "Seat:+Z"]
    assert dataset.sample.tolist() == ["B1"]
    np.testing.assert_allclose(dataset.X, 81.08, atol=0.005)
    np.testing.assert_allclose(dataset.y, 41.25, atol=0.005)


@pytest.mark.parametrize("changes", [{}, {"DOF_id": ""}])
def test_the_directions_of_one_point_are_three_channels(tmp_path, changes):
    rows = testlab_rows(*(testlab_column(f"Hub:+{way}", F, 1, "g", **changes) for way in "XYZ"))
    assert [curve.name for curve in read_curves(write(tmp_path / "a.csv", rows))] == ["Hub:+X", "Hub:+Y", "Hub:+Z"]


@pytest.mark.parametrize(
    ("runs", "samples", "builds"),
    [
        ({"files": "{build}_day1.csv"}, [f"B1-P{n % 2} take {n}" for n in (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)], ["B1"]),
        (
            {"files": "{build}_day{run}.csv"},
            [f"B1-1-P{n % 2} take {n}" for n in (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)],
            ["B1"],
        ),
        (
            {"files": "B1_day1.csv", "sheet": "{build} take {run}"},
            [f"P{n % 2}-{n}" for n in (0, 2, 4, 6, 8, 1, 3, 5, 7, 9)],
            ["P0", "P1"],
        ),
    ],
)
def test_one_file_may_hold_ten_runs(tmp_path, runs, samples, builds):
    columns = [testlab_column("Ear", F, 40 + n, "Pa", "dB", Dataset_name=f"P{n % 2} take {n}") for n in range(10)]
    write(tmp_path / "B1_day1.csv", testlab_rows(*columns))
    dataset = imported(tmp_path, runs=runs).dataset
    assert (dataset.sample.tolist(), dataset.builds.tolist()) == (samples, builds)
    np.testing.assert_allclose(dataset.X[:, 0, 0], 43.0103 + np.array([0, 2, 4, 6, 8, 1, 3, 5, 7, 9]), atol=1e-4)


@pytest.mark.parametrize("direction", [1, -1])
def test_pairs_have_their_own_axes(tmp_path, direction):
    fine = testlab_column("Hub:+Z", F / 4, 1, "m/s2")
    rows = testlab_rows(testlab_column("Ear", F[:60], 1, "Pa"), fine, pairs=True)
    write(tmp_path / "B1.txt", text([row[::direction] for row in rows], ";", ","))
    dataset = imported(tmp_path, runs="{build}.txt", target="Ear").dataset
    np.testing.assert_allclose([dataset.y[0, 0], dataset.X[0, 0, 0]], [93.9794 + 3.0103, 120 + 9.0309], atol=1e-4)


def test_levels_are_known_as_such_without_the_row_of_units(tmp_path):
    rows = [["", "dB"] if row[0] == "Linear" else row for row in testlab_rows(EAR) if row[0] != "Hz"]
    np.testing.assert_allclose(levels_of(tmp_path, ".csv", rows), 41.25, atol=0.005)


def test_a_psd_is_one_whatever_its_format_says(tmp_path):
    rows = testlab_rows(
        testlab_column("Hub", F, 1, "(m/s2)^2/Hz", "Log", Function_class="PSD", Spectrum_format="power")
    )
    np.testing.assert_allclose(levels_of(tmp_path, ".csv", rows), 123.0103)


def test_phases_and_frfs_are_named_as_left_out(tmp_path):
    phase = (HUB[0], [*[""] * (len(HUB[1]) - 403), "°", "Phase", *np.sin(F)])
    frf = testlab_column("Rail:+X", F, 1, "g/N", Function_class="FRF")
    write(tmp_path / "B1.csv", testlab_rows(HUB, phase, EAR, frf))
    result = imported(tmp_path, runs="{build}.csv", target="Ear")
    assert [channel.name for channel in result.dataset.channels] == ["Hub:+Z"]
    assert "column 3 (Phase), Rail:+X (FRF)" in result.notes[0]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (testlab_rows(EAR)[:-100], "declares 401 points, but it holds 301"),
        (testlab_rows(EAR)[:-401], "no rows of numbers"),
        (testlab_rows(testlab_column("Ear", F, 1, "Pa", X_axis_increment="2 Hz")), "step of 2"),
        (testlab_rows(testlab_column("Ear", F, 1, "Pa", X_axis="5-405 Hz")), "start at 5"),
        (testlab_rows(testlab_column("Ear", F, 1, "Pa", Frequency_resolution="0.5 Hz")), "line_width"),
        (testlab_rows(testlab_column("Hub", F, 80, "g", "dB")), "`db_reference`"),
        (testlab_rows(testlab_column("Ear", F, 40, "Pa", "dB(A)")), "weighting is none according to its row"),
        (testlab_rows(testlab_column("Ear", F, 1, "Pa", Spectrum_scaling="Peak")), "but rms according to its display"),
        (testlab_rows(testlab_column("Ear", F, 1, "Pa", Spectrum_format="power")), "`spectrum`"),
        (testlab_rows(testlab_column("Ear", F, 1, "Pa", "Real", Function_class="Spectrum")), "displayed as Real"),
        (text(testlab_rows(testlab_column("Ear", F, 1.5, "Pa")), ",", ","), "decimal commas"),
    ],
    ids=range(11),
)
def test_what_cannot_be_settled_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        levels_of(tmp_path, ".csv", rows)
