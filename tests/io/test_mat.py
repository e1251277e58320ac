import struct

import h5py
import numpy as np
import pytest

from rnbench import InputError
from rnbench.data.spectra import power_sum
from rnbench.io.inspection import inspect
from rnbench.io.readers import read_curves
from tests.io.vendors import G, artemis, dewesoft, mat, pulse_recorder, simcenter_struct, structs
from tests.io.writing import PLAIN, levels_of, write

TIME = np.arange(4096) / 1024
SINE = np.sin(2 * np.pi * 30 * TIME)
CHANNELS = [("Ear", "Pa", SINE), ("Hub", "m/(s^2)", SINE / 2)]
ROAD = {"start": 20, "stop": 300, "step": 2}


@pytest.fixture(params=["5", "7.3"])
def version(request):
    return request.param


@pytest.fixture
def contents(tmp_path, version):
    """The chosen columns of what `inspect` finds in a file of these variables."""
    return lambda variables, *shown: (
        inspect(write(tmp_path / "a.mat", mat(variables, version)))[["name", *shown]].to_numpy().tolist()
    )


@pytest.mark.parametrize(
    ("label", "factor", "function", "stated"),
    [
        ("g", 1 / G, "PSD", {"weighting": "none"}),
        ("g^2/Hz", 1 / G, "PSD", {"weighting": "none"}),
        ("g^2/Hz", 1 / G**2, "PSD", {"weighting": "none"}),
        ("g", 1 / G, "AutoPower", PLAIN | {"spectrum": "power"}),
        ("g", 1 / G, "AutoPower", PLAIN | {"unit": "g"}),
    ],
)
def test_testlabs_numbers_are_si_whether_or_not_they_are_squares(tmp_path, version, label, factor, function, stated):
    """Each hertz holds 1 (m/s²)², and the lines from 20 to 300 Hz cover 282 Hz."""
    variables = {"PSD": simcenter_struct(["Hub"], 1.0, np.ones((401, 1)), label, factor, function, "Hz")}
    assert power_sum(levels_of(tmp_path, ".mat", mat(variables, version), ROAD, **stated)) == pytest.approx(144.5, 1e-4)


def test_testlabs_structs_are_found_at_any_depth_and_frfs_are_told_apart(contents):
    signals = simcenter_struct(["Hub", "Seat"], 1 / 1024, G * np.c_[SINE, 2 * SINE], "g", 1 / G)
    frf = simcenter_struct(["Hub"], 1.0, np.full((9, 1), 3 + 4j), "g/N", 1.0, "FRF", "Hz")
    variables = {"day": {"Signal": signals, "FRF": frf}, "marks": np.array([3.0, 1, 2])}
    assert sorted(contents(variables, "kind", "max_abs")) == [
        ["Hub", "FRF", 5],
        ["Hub", "time", pytest.approx(1)],
        ["Seat", "time", pytest.approx(2)],
        ["marks", "left out", 3],
    ]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (artemis(CHANNELS, TIME), [["Ear", "Pa"], ["Hub", "m/(s^2)"]]),
        (artemis(CHANNELS, 1000 * TIME, "ms"), [["Ear", "Pa"], ["Hub", "m/(s^2)"]]),
        (dewesoft(CHANNELS, 1024), [["Data1_Ear", ""], ["Data1_Hub", ""]]),
        (pulse_recorder(CHANNELS, 1024), [["Ear", "Pa"], ["Hub", "m/(s^2)"]]),
        (pulse_recorder([("Time", "s", TIME), *CHANNELS], 1024), [["Ear", "Pa"], ["Hub", "m/(s^2)"]]),
        ({"test": {"fs": 1024, "signals": {"Ear": SINE, "Hub": SINE / 2}}}, [["Ear", ""], ["Hub", ""]]),
        ({"t": TIME, "Ear": {"data": SINE, "unit": "Pa"}, "Hub": {"data": SINE / 2}}, [["Ear", "Pa"], ["Hub", ""]]),
        (
            {"Fs": 1024, "ch": structs(*({"name": name, "unit": unit, "y": y} for name, unit, y in CHANNELS))},
            [["Ear", "Pa"], ["Hub", "m/(s^2)"]],
        ),
        ({"fs": 1024, "F": SINE, "a": SINE / 2}, [["F", ""], ["a", ""]]),
    ],
    ids=range(9),
)
def test_two_signals_at_1024_hertz(contents, variables, expected):
    assert contents(variables, "unit", "kind", "rate", "max_abs") == [
        [*named, "time", pytest.approx(1024), pytest.approx(size)]
        for named, size in zip(expected, (1, 0.5), strict=True)
    ]


def test_a_slow_dewesoft_channel_keeps_its_own_rate(contents):
    variables = dewesoft([("Speed", "", SINE[:40])], 10) | dewesoft(CHANNELS[:1], 1024)
    assert dict(contents(variables, "rate")) == pytest.approx({"Data1_Ear": 1024, "Data1_Speed": 10})


def test_vectors_that_are_no_signals_are_named(contents):
    variables = {"t": TIME, "Ear": SINE, "clock": TIME + 5, "cube": np.ones((2, 3, 4)), "set": {"gains": SINE[:3]}}
    assert dict(contents(variables, "remark")) == {
        "Ear": "",
        "clock": "it rises like an axis or an index",
        "cube": "an array of 3 dimensions",
        "gains": "not as long as the signals",
    }


def test_the_workspace_of_function_handles_is_no_curve(tmp_path):
    """MATLAB saves it as an array of bytes without a name."""
    nameless = mat({"x": np.arange(64, dtype=np.uint8)}, compress=False)[128:].replace(
        b"\x01\0\x01\0x\0\0\0", struct.pack("<II", 1, 0)
    )
    content = mat({"run": {"fs": 1024, "Ear": SINE}}) + nameless
    assert [(curve.name, curve.rate) for curve in read_curves(write(tmp_path / "a.mat", content))] == [("Ear", 1024)]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"t": TIME, "f": TIME * 9, "Ear": SINE}, "could be its axis"),
        (artemis(CHANNELS, TIME[:-1]), "declares 2 channels of 4,095 points"),
        (pulse_recorder(CHANNELS, 1024) | {"Channel_2_Data": SINE[:9]}, "declares 4,096 points, but it holds 9"),
        (pulse_recorder([("Time", "s", TIME), *CHANNELS], 2048), "declares a step"),
        ({"note": "nothing", "speed": 60}, "no vectors of numbers"),
    ],
    ids=range(5),
)
def test_what_cannot_be_settled_is_refused(contents, variables, cause):
    with pytest.raises(InputError, match=cause):
        contents(variables)


def add_huge_array(file):
    file.create_dataset("huge", (10**6, 10**6), "f8", chunks=(10, 10)).attrs["MATLAB_class"] = np.bytes_("double")


def add_cell_that_holds_itself(file):
    cell = file.create_dataset("cell", (1, 1), h5py.ref_dtype)
    cell[0, 0] = cell.ref


def add_link(file):
    file["link"] = h5py.ExternalLink("other.mat", "/Ear")


def add_array_kept_elsewhere(file):
    file.create_dataset("outside", (8, 1), "u1", external=[("other.bin", 0, 8)])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (add_huge_array, "bytes when unpacked, and the limit"),
        (add_cell_that_holds_itself, "damaged"),
        (add_link, "links to other places"),
        (add_array_kept_elsewhere, "in other files"),
    ],
)
def test_version_73_is_read_only_within_its_own_file_and_the_limits(tmp_path, change, cause):
    with h5py.File(path := write(tmp_path / "a.mat", mat({"Ear": SINE}, "7.3")), "a") as file:
        change(file)
    with pytest.raises(InputError, match=cause):
        inspect(path)
