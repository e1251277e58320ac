import numpy as np
import pytest
import pyuff

from rnbench import InputError, load_dataset
from rnbench.data.spectra import power_sum
from rnbench.io.readers import read_curves
from tests.io.writing import PLAIN, imported, levels_of

REFUSED = {"testlab_geometry_only.uff": "no measurements", "dataset_milestone_in_header.uff": "cut short"}


def test_gearbox_signals_give_the_published_dataset(shared_data, tmp_path):
    runs = {"files": f"{shared_data}/gearbox/signals/*30hz{{build}}.csv", "unit": "m/s2", "rate": 1024}
    dataset = imported(tmp_path, frequencies={"start": 2, "stop": 400, "step": 2}, runs=runs, target="a1").dataset
    expected = load_dataset(shared_data / "gearbox" / "gearbox.npz")
    assert dataset.sample.tolist() == expected.sample.tolist()
    assert [f"load{build}" for build in dataset.group] == expected.group.tolist()
    np.testing.assert_allclose(dataset.X, expected.X, atol=1e-4)
    np.testing.assert_allclose(dataset.y, expected.y, atol=1e-4)


def test_a_broken_tooth_is_a_condition_and_not_a_repeat(shared_data, tmp_path):
    runs = {"files": f"{shared_data}/gearbox/signals/{{tooth}}30hz{{build}}.csv", "unit": "m/s2", "rate": 1024}
    lines = {"start": 2, "stop": 400, "step": 2}
    result = imported(tmp_path, frequencies=lines, runs=runs, target="a1", conditions="tooth")
    assert result.dataset.conditions == {"tooth": ["b"] * 10 + ["h"] * 10}
    assert np.isnan(result.quality.repeatability) and result.dataset.findings == ()


def test_each_uff_file_agrees_with_pyuff_or_is_refused_with_its_cause(shared_data):
    paths = list(shared_data.glob("uff/*/*.u*"))
    assert len(paths) == 21
    for path in paths:
        if path.name in REFUSED:
            with pytest.raises(InputError, match=REFUSED[path.name]):
                read_curves(path)
        elif path.name != "dataset58_case6_binary.unv":  # which pyuff misreads
            file = pyuff.UFF(str(path))
            expected = file.read_sets(list(file.get_set_types()).index(58))
            (curve,) = read_curves(path)
            np.testing.assert_array_equal(curve.y, expected["data"][: expected["num_pts"]])


def test_ascii_and_binary_twins_agree(shared_data):
    twins = [
        (path, path.with_name(path.name.replace("ascii", "binary"))) for path in shared_data.glob("uff/*/*ascii.unv")
    ]
    twins.append(tuple(shared_data.glob("uff/pyuff/Sample_UFF58*")))
    assert len(twins) == 5
    for paths in twins:
        (one,), (other,) = map(read_curves, paths)
        np.testing.assert_allclose(one.y, other.y, rtol=1e-5)
        np.testing.assert_allclose(one.rate or one.x, other.rate or other.x, rtol=1e-5)


def test_cabin_spectra_add_up_to_the_level_in_their_headers(shared_data, tmp_path):
    """They hold 1/48-octave bands at 96 points an octave, so a plain sum would be 3 dB high."""
    runs = {"files": f"{shared_data}/cabin-spl/{{build}}.txt", "db_reference": "20 uPa", "line_width": "1/48 octave"}
    runs |= {"spectrum": "power", "scaling": "rms", "weighting": "none"}
    dataset = imported(tmp_path, frequencies={"start": 24, "stop": 22000, "step": 4}, runs=runs).dataset
    np.testing.assert_allclose(power_sum(dataset.X[:, 0]), [92.7, 92.6], atol=0.2)


def test_third_octaves_from_oros(shared_data, tmp_path):
    (curve,) = read_curves(path := shared_data / "vendors" / "electric_motor_vibration_3oct_oros.txt")
    assert (len(curve.x), curve.x[0], curve.x[20], curve.x[-1], curve.y[20]) == (30, 25, 2500, 20000, 503)
    levels = levels_of(tmp_path, ".txt", path.read_bytes(), curve.x.tolist(), **PLAIN, line_width="1/3 octave")
    assert levels[20] == pytest.approx(20 * np.log10(503e6))


def test_dewesofts_band_numbers_are_not_taken_for_hertz(shared_data, tmp_path):
    path = shared_data / "vendors" / "electric_motor_vibration_noct_dewe.uff"
    assert read_curves(path)[0].y[20] == 502.496
    with pytest.raises(InputError, match="numbers of octave bands"):
        levels_of(tmp_path, ".uff", path.read_bytes(), **PLAIN, unit="m/s2")


def test_labviews_signals(shared_data):
    curves = read_curves(shared_data / "vendors" / "long_single_header_multi_ch.lvm")
    assert [(curve.kind, len(curve.y)) for curve in curves] == [("time", 16384)] * 3
    assert [np.abs(curve.y).max() for curve in curves] == [18.032922, 1.740318, 7.461832]


def test_an_sdf_file_is_named(shared_data):
    with pytest.raises(InputError, match="SDF file"):
        read_curves(shared_data / "vendors" / "SDF3KHZ.DAT")
