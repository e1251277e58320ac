"""Which curves become channels, and under which names."""

import numpy as np
import pytest

from rnbench import InputError
from tests.io.writing import PLAIN, imported, uff58, wide, write

RUNS = {"files": "{build}.csv"} | PLAIN
CABIN = {"Rear [dB SPL]": 61, "Driver [dB SPL]": 60, "Hub [g]": 1, "Seat [g]": 2}


def inputs(result):
    return [channel.name for channel in result.dataset.channels]


def test_other_microphones_are_left_out_with_a_note(tmp_path):
    write(tmp_path / "B1.csv", wide(CABIN))
    result = imported(tmp_path, runs=RUNS, target="Driver")
    assert inputs(result) == ["Hub", "Seat"]
    assert "microphones were left out, because they would give the target away: Rear." in result.notes[0]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"target": "Driver", "channels": ["Rear", "Hub"]}, ["Rear", "Hub"]),
        ({"target": "Seat"}, ["Driver", "Hub", "Rear"]),
        ({}, ["Driver", "Hub", "Rear", "Seat"]),
    ],
)
def test_microphones_stay_if_named_or_if_the_target_is_not_one(tmp_path, fields, expected):
    write(tmp_path / "B1.csv", wide(CABIN))
    assert inputs(imported(tmp_path, runs=RUNS, **fields)) == expected


def test_a_microphone_is_known_by_the_manifests_unit_too(tmp_path):
    write(tmp_path / "B1.csv", wide({"a": 1, "b": 2, "c": 3}))
    runs = RUNS | {"unit": "Pa", "channels": [{"name": "b", "unit": "g"}]}
    assert inputs(imported(tmp_path, runs=runs, target="c")) == ["b"]
    with pytest.raises(InputError, match=r"No input channel is left.*give the target away: a, b"):
        imported(tmp_path, runs=RUNS | {"unit": "Pa"}, target="c")


def test_a_faulty_microphone_matters_only_if_it_is_used(tmp_path):
    write(tmp_path / "B1.csv", wide({"Roof [Pa]": 0} | CABIN))
    write(tmp_path / "B2.csv", wide(CABIN))
    assert inputs(imported(tmp_path, runs=RUNS, target="Driver")) == ["Hub", "Seat"]
    with pytest.raises(InputError, match="dead channel"):
        imported(tmp_path, runs=RUNS, target="Seat")


def test_channels_that_are_not_listed_are_named(tmp_path):
    write(tmp_path / "B1.csv", wide(CABIN))
    assert "left out: Rear, Seat." in imported(tmp_path, runs=RUNS, target="Driver", channels="Hub").notes[0]


def test_a_star_in_an_alias_stands_for_any_text(tmp_path):
    for build, number in (("B1", "097"), ("B2", "118")):
        write(tmp_path / f"{build}.csv", wide({f"X{number}_FE_time": 1, f"X{number}_DE_time": 10}))
    runs = RUNS | {"unit": "m/s2", "channels": [{"name": "any", "aliases": "*FE*", "unit": "g"}]}
    drive, fan = {"name": "drive", "aliases": "X*_DE_time"}, {"name": "fan", "aliases": "x*_fe_*"}
    dataset = imported(tmp_path, runs=runs, target=drive, channels=[fan]).dataset
    np.testing.assert_allclose([dataset.y[:, 0], dataset.X[:, 0, 0]], [[140, 140], [139.83, 139.83]], atol=0.005)
    with pytest.raises(InputError, match="Both it and 'X097_FE_time' answer to 'drive'"):
        imported(tmp_path, runs=runs, target=drive | {"aliases": "X*"})
    with pytest.raises(InputError, match="aliases of both 'drive' and 'fan'"):
        imported(tmp_path, runs=runs, target=drive, channels=[fan | {"aliases": "X*"}])


def test_brackets_in_an_alias_are_plain_text(tmp_path):
    write(tmp_path / "B1.csv", wide({"Hub 7 [g]": 1, "Hub 7 g2": 5}))
    result = imported(tmp_path, runs=RUNS, channels=[{"name": "hub", "aliases": "Hub * [g]"}])
    np.testing.assert_allclose(result.dataset.X, 139.83, atol=0.005)


def test_uff_functions_of_one_point_are_told_apart_by_quantity(tmp_path):
    units = {"m": 8, "m/s": 11, "m/s²": 12}
    functions = [
        uff58(np.full(11, node), name="NONE", title="FFT", unit=unit, code=code, node=node, direction=3)
        for node in (1, 10)
        for unit, code in units.items()
    ]
    write(tmp_path / "B1.uff", b"".join(functions))
    result = imported(tmp_path, runs={"files": "{build}.uff"} | PLAIN, target="10:+Z velocity")
    assert inputs(result)[:3] == ["1:+Z acceleration", "1:+Z displacement", "1:+Z velocity"]
    np.testing.assert_allclose([*result.dataset.X[0, :3, 0], result.dataset.y[0, 0]], [120, 240, 180, 200])


def test_a_list_of_files_gives_builds_whatever_the_files_are_called(tmp_path):
    for name in ("first {try}", "second"):
        write(tmp_path / f"{name}.csv", wide(CABIN))
    files = [{"file": "first {try}.csv", "build": "B1"}, {"file": "SECOND.csv", "build": "B1", "run": "2"}]
    dataset = imported(tmp_path, runs={"file_list": files} | PLAIN).dataset
    assert (dataset.sample.tolist(), dataset.builds.tolist()) == (["B1-2", "first {try}"], ["B1"])
