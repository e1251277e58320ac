"""The misreads that leave no trace, each with its right value."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from rnbench import InputError
from rnbench.data import unit_labels
from rnbench.data.spectra import power_sum
from rnbench.io.campaign.levels import line_edges, rebin
from rnbench.io.campaign.welch import welch
from tests.io.writing import FREQ, PLAIN, imported, levels_of, uff58, uff1858, wide, write

ONE_PASCAL = 93.9794
SOUND = ("pressure", pytest.approx(2e-5))


@pytest.mark.parametrize(
    ("heading", "value", "stated", "expected"),
    [
        ("mic [Pa]", 1, {}, ONE_PASCAL),
        ("mic [Pa]", 1, {"scaling": "peak"}, ONE_PASCAL - 3.01),
        ("mic [Pa]", 1, {"scaling": "peak-to-peak"}, ONE_PASCAL - 9.03),
        ("mic [Pa]", 1, {"window": "hann", "window_correction": "amplitude"}, ONE_PASCAL - 1.76),
        ("hub [m/s²]", 1, {}, 120),
        ("hub [g]", 1, {}, 120 + 19.83),
        ("mic [Pa]", 10, {"spectrum": "power"}, ONE_PASCAL + 10),
        ("mic [Pa]", 10, {"spectrum": "linear"}, ONE_PASCAL + 20),
        ("mic [Pa²/Hz]", 1, {"spectrum": "psd"}, ONE_PASCAL + 3.01),
        ("mic [Pa/√Hz]", 10, {"spectrum": "asd"}, ONE_PASCAL + 23.01),
        ("mic [dB re 1 Pa]", -20, {}, ONE_PASCAL - 20),
        ("hub [dB]", 0, {"db_reference": "1 g"}, 139.83),
        ("mic dB/2e-005 [Pa]", 60, {}, 60),
        ("mic [dB/1 [Pa]]", -20, {}, ONE_PASCAL - 20),
        ("mic dB [Pa]", 60, {"db_reference": "20 uPa"}, 60),
        ("mic [V]", 2, {"unit": "Pa", "calibration": 0.5}, ONE_PASCAL),
    ],
)
def test_conventions_are_converted_once(tmp_path, heading, value, stated, expected):
    np.testing.assert_allclose(
        levels_of(tmp_path, ".csv", wide({heading: value}), **PLAIN | stated), expected, atol=0.005
    )


@pytest.mark.parametrize(
    ("weighting", "added"), [("A", [50.4, 19.1, 7.1]), ("B", [24.2, 5.6, 0.9]), ("C", [6.2, 0.3, 0])]
)
def test_weighting_is_removed_once_although_stated_twice(tmp_path, weighting, added):
    grid, table = {"start": 20, "stop": 300, "step": 2}, wide({f"mic [dB({weighting}) SPL]": 40}, np.arange(20, 301, 2))
    levels = levels_of(tmp_path, ".csv", table, grid, **PLAIN | {"weighting": weighting})
    np.testing.assert_allclose(levels[[0, 40, 140]] - 40, added, atol=0.1)


def test_finer_lines_are_summed_as_power_not_dropped_or_averaged_in_db(tmp_path):
    table = wide({"mic [dB SPL]": np.tile([60, 80], 11)}, np.arange(19.5, 41))
    np.testing.assert_allclose(levels_of(tmp_path, ".csv", table, **PLAIN), 10 * np.log10(1e6 + 1e8))


def test_an_export_of_every_other_line_states_its_width(tmp_path):
    np.testing.assert_allclose(levels_of(tmp_path, ".csv", wide({"mic [dB SPL]": 60}), **PLAIN, line_width=1), 63.0103)


def test_third_octaves_keep_their_levels_and_need_their_width_stated(tmp_path):
    bands = [20, 25, 31.5, 40, 50, 63, 80]
    table = wide({"mic [dB SPL]": np.arange(60, 67)}, bands)
    np.testing.assert_allclose(
        levels_of(tmp_path, ".csv", table, bands, **PLAIN, line_width="1/3 octave"), range(60, 67)
    )
    with pytest.raises(InputError, match="not evenly spaced"):
        levels_of(tmp_path, ".csv", table, bands, **PLAIN)


def test_peak_lines_with_hann_amplitude_correction_have_the_known_overall(tmp_path):
    content = uff1858(window=1, scaling=2) + uff58(np.full(11, 0.0443 / 11**0.5), unit="g", code=12)
    levels = levels_of(tmp_path, ".uff", content, spectrum="linear", weighting="none", window_correction="amplitude")
    assert 1e-6 * 10 ** (power_sum(levels) / 20) / 9.80665 == pytest.approx(0.0256, abs=5e-5)


def test_channels_are_matched_by_name(tmp_path):
    write(tmp_path / "B1.csv", wide({"a [dB SPL]": 10, "b [dB SPL]": 20, "ear [dB SPL]": 30}))
    write(tmp_path / "B2.csv", wide({"Mic [dB SPL]": 31, "B  [dB SPL]": 21, " A [dB SPL]": 11}))
    channels = {"target": {"name": "ear", "aliases": ["mic"]}, "channels": ["a", "b"]}
    data = imported(tmp_path, runs={"files": "{build}.csv"} | PLAIN, **channels).dataset
    np.testing.assert_allclose(np.c_[data.X[:, :, 0], data.y[:, 0]], [[10, 20, 30], [11, 21, 31]])


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("cell", ["", "n/a", "#DIV/0!", "NaN"])
def test_a_blank_cell_is_not_zero(tmp_path, suffix, cell):
    table = wide({"mic [dB SPL]": 60})
    table[4][1] = cell
    with pytest.raises(InputError, match="row 5 is blank or not a number"):
        levels_of(tmp_path, suffix, table, **PLAIN)
    assert levels_of(tmp_path, suffix, table, {"start": 28, "stop": 40, "step": 2}, **PLAIN) == pytest.approx(60)


@pytest.mark.parametrize(
    ("table", "stated", "cause"),
    [
        (wide({"mic": 1}), PLAIN, "`unit`"),
        (wide({"mic [dB]": 1}), PLAIN, "`db_reference`"),
        (wide({"mic [Pa]": 1}), PLAIN | {"window_correction": "amplitude"}, "`window`"),
        (wide({"hub [g]": 1}), PLAIN | {"unit": "m/s2"}, "but 9.80665 in SI units"),
        (wide({"mic [dB]": 1}), PLAIN | {"unit": "Pa"}, "not in dB according to the manifest"),
        (wide({"mic [dB(A) SPL]": 1}), PLAIN, "weighting is none according to the manifest, but A"),
        (wide({"mic [Pa²]": 1}), PLAIN, "spectrum is linear according to the manifest, but power"),
        (wide({"mic [Pa peak]": 1}), PLAIN, "scaling is rms"),
        (wide({"mic [Pa]": -3}), PLAIN, "negative"),
        (wide({"mic [Pa]": 0}), PLAIN, "dead channel"),
        (wide({"mic [Pa]": 1}, FREQ[:6]), PLAIN, "covers 20 to 30 Hz"),
        (wide({"mic [Pa]": 1}, np.delete(FREQ, 5)), PLAIN, "not evenly spaced"),
        (wide({"mic [Pa]": 1}, np.tile(FREQ, 2)), PLAIN, "axis repeats"),
        (
            wide({"mic [Pa]": 1}, np.delete(np.arange(200) / 128, 90), "t"),
            {},
            "times are not evenly spaced .see row 92",
        ),
        (wide({"mic [Pa]": 1}, np.arange(200) / 128, "t"), {"rate": 256}, "rate of 128 Hz"),
        (wide({"mic [Pa]": 1}, np.arange(20) / 128, "t"), {}, "need 0.5 s"),
        (wide({"mic [Pa]": 0.1}, np.arange(200) / 128, "t"), {}, "dead channel"),
    ],
)
def test_what_is_unknown_or_contradictory_is_refused(tmp_path, table, stated, cause):
    with pytest.raises(InputError, match=cause):
        levels_of(tmp_path, ".csv", table, **stated)


def test_override_corrects_a_wrong_label(tmp_path):
    assert levels_of(tmp_path, ".csv", wide({"hub [g]": 1}), **PLAIN, unit="m/s2", override=True) == pytest.approx(120)


@pytest.mark.parametrize("size", [64, 101])
def test_welch_agrees_with_scipy(size):
    samples = 5 + np.random.default_rng(0).normal(size=300_000)
    np.testing.assert_allclose(welch(samples, 500.0, size), signal.welch(samples, 500.0, nperseg=size), rtol=1e-9)


@given(st.lists(st.floats(0.1, 50), min_size=2, max_size=30), st.integers(1, 40))
def test_rebinning_conserves_power(steps, lines):
    source = line_edges(np.cumsum(steps))
    power = 10.0 ** np.linspace(-8, 8, len(steps))
    edges = np.linspace(source[0], source[-1], lines + 1)
    assert rebin(source, power / np.diff(source), edges).sum() == pytest.approx(power.sum())


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("(m/s^2)^2/Hz", {"unit": ("acceleration", 1), "spectrum": "psd"}),
        ("m²/s⁴", {"unit": ("acceleration", 1), "spectrum": "power"}),
        ("M/S2 RMS", {"unit": ("acceleration", 1), "scaling": "rms"}),
        ("mPa", {"unit": ("pressure", 1e-3)}),
        ("MPa", {"unit": ("pressure", 1e6)}),
        ("N·s/mm", {"unit": ("damping", 1e3)}),
        ("Pa(A)", {"unit": ("pressure", 1), "weighting": "A"}),
        ("dBA ref. 2e-5 Pa", {"db_reference": ("pressure", 2e-5), "weighting": "A"}),
        ("dB (re 100 Pa²/Hz)", {"db_reference": ("pressure", 10), "spectrum": "psd"}),
        ("dBA", {"weighting": "A"}),
        ("dB(A) re 20 µPa", {"db_reference": SOUND, "weighting": "A"}),
        *((label, {"db_reference": SOUND}) for label in ("dB re 20 uPa", "dB SPL", "dB(SPL)", "dB[SPL]")),
        ("dB(A)[SPL]", {"db_reference": SOUND, "weighting": "A"}),
        ("dB/2e-005 [Pa]", {"db_reference": SOUND}),
        ("dB re 1 µm/s²", {"db_reference": ("acceleration", 1e-6)}),
        ("dB/1 [(m/s²)²/Hz]", {"db_reference": ("acceleration", 1), "spectrum": "psd"}),
        *((label, {"unit": ("torque", 1)}) for label in ("Nm", "N·m", "N m")),
        ("nm", {"unit": ("displacement", 1e-9)}),
        ("N/mm2", {"unit": ("pressure", 1e6)}),
        ("(N/mm)²", {"unit": ("stiffness", 1e3), "spectrum": "power"}),
        ("(m/s)²", {"unit": ("velocity", 1), "spectrum": "power"}),
        ("m/s2/Hz", {}),
        ("NM", {}),
        ("left", {}),
        ("feedback", {}),
    ],
)
def test_unit_labels(label, expected):
    assert {name: value for name, value in unit_labels.parse(label).items() if name != "decibel"} == expected
