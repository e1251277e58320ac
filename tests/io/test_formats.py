"""One campaign, written in every format and convention."""

import io

import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

from rnbench.data.spectra import a_weighting
from tests.io import vendors
from tests.io.vendors import G, mat, simcenter_struct, text
from tests.io.writing import PLAIN, imported, uff58, uff164, uff1858, wide, write

RATE = 256
TIME = np.arange(1024) / RATE
SIGNALS = {build: np.random.default_rng(n).normal(size=(2, len(TIME))) for n, build in enumerate(["B1", "B2"])}
F = np.arange(2.0, 101, 2)
POWER = {build: 2 * signal.welch(both, RATE, nperseg=128)[1][:, 1:51] for build, both in SIGNALS.items()}
FORMATS = []


def written(suffix, **stated):
    """Registers a writer of one build's file from its signals and its line powers, each as (microphone, hub)."""
    return lambda writer: FORMATS.append(pytest.param(suffix, stated, writer, id=writer.__name__))


@written(".uff")
def binary_uff_signals(signals, _):
    common = {"function": 1, "start": 0, "step": 1 / RATE, "binary": True}
    return uff58(signals[0], code=21, **common) + uff58(signals[1] / G, name="hub", unit="g", code=12, **common)


@written(".unv", weighting="none")
def complex_psd_in_millimetres(_, power):
    common = {"x": F, "function": 9, "unit": "NONE"}
    mic, hub = power / 2 * [[1e-6], [1e6]] + 0j
    return uff164(1000, 1000) + uff58(mic, **common) + uff58(hub, name="hub", code=12, **common)


@written(".uff", weighting="none", window_correction="amplitude", channels=[{"name": "mic", "weighting": "A"}])
def peak_autopower_with_qualifiers(_, power):
    mic = uff58(3 * power[0] * 10 ** (a_weighting(F) / 10), function=2, start=2, double=True)
    hub = uff58(3 * power[1], name="hub", unit="m/s2", code=12, function=2, start=2)
    return uff1858(1, 1, 2, 1) + mic + uff1858(0, 1, 2, 1) + hub


@written(".csv")
def csv_signals_in_milliseconds(signals, _):
    return wide({"hub (m/s^2)": signals[1], "mic (Pa)": signals[0]}, (1000 * TIME).round(1), "Time (ms)")


@written(".tsv", rate=RATE, unit="m/s2", channels=[{"name": "mic", "unit": "Pa"}])
def bare_signals(signals, _):
    return text([["mic", "hub"], *signals.T], "\t")


@written(".txt", **PLAIN)
def text_export_with_header_index_and_footer(_, power):
    head = [
        ["Messung vom 1-2-2024"],
        ["Mittelungen", 150],
        [],
        ["Nr", "Frequenz", "mic", "hub"],
        ["", "Hz", "Pa", "m/s²"],
    ]
    rows = [[index + 1, *row] for index, row in enumerate(np.c_[F, power.T**0.5])]
    return text([*head, *rows, [], ["Gesamt", "", 1.5, 2.5], ["Ende"]], ";", ",").encode("cp1252")


@written(".dat", weighting="none")
def spaced_columns_in_falling_kilohertz(_, power):
    rows = np.c_[F / 1000, power.T / 2][::-1]
    return text([["# f [kHz]", "mic [Pa²/Hz]", "hub [(m/s²)²/Hz]"], *rows], " ").encode("utf-16")


@written(".csv", **PLAIN)
def long_table(_, power):
    levels = 10 * np.log10(power) + [[0], [120]]
    curves = list(zip(["mic", "hub"], ["dB re 1 Pa", "dB re 1e-6 m/s2"], levels, strict=True))
    rows = [[name, f, values[line], unit] for line, f in enumerate(F) for name, unit, values in curves]
    return [["Channel", "Frequency", "Value", "Unit"], *rows]


@written(".csv", **PLAIN)
def a_row_for_each_channel(_, power):
    return [["Channel", *F], ["mic [Pa]", *power[0] ** 0.5], ["hub [m/s2]", *power[1] ** 0.5]]


@written(".xlsx", spectrum="linear")
def pairs_under_property_rows(_, power):
    said = {
        "Name": ("mic", "hub"),
        "Averages": (150, 150),
        "X axis unit": ("Hz", "Hz"),
        "Y axis unit": ("dB re 20 µPa", "g"),
        "Spectrum scaling": ("RMS", "Peak"),
        "Weighting": ("A", "Linear"),
        "Window": ("Hanning", "Hanning"),
        "Standard\\Correction mode": ("Energy", "Amplitude"),
        "Resolution": ("2 Hz", "2 Hz"),
        "Function class": ("Frequency spectrum", "Frequency spectrum"),
    }
    mic, hub = 10 * np.log10(power[0] / 4e-10) + a_weighting(F), (3 * power[1]) ** 0.5 / G
    rows = [[*row[:2], *(row[2:] if row[0] < 70 else [])] for row in np.c_[F, mic, F, hub].tolist()]
    return [*([name, one, name, other] for name, (one, other) in said.items()), ["Linear", "Log"] * 2, *rows]


@written(".xlsx", **PLAIN)
def pairs_on_finer_lines_under_their_names(_, power):
    fine, halves = np.arange(1.5, 101), (power.repeat(2, axis=1) / 2) ** 0.5
    return [["mic", None, "hub"], ["Hz", "Pa", "Hz", "m/s²"], *np.c_[fine, halves[0], fine, halves[1]].tolist()]


@written(".mat")
def structs_labelled_g_that_hold_si(signals, _):
    mic = simcenter_struct(["mic"], 1 / RATE, signals[0], "Pa", 1.0)
    return mat({"Signal_0": mic, "Signal_1": simcenter_struct(["hub"], 1 / RATE, signals[1], "g", 1 / G)})


@written(".mat", unit="m/s2", channels=[{"name": "mic", "unit": "Pa"}])
def plain_mat(signals, _):
    return mat({"Fs": RATE, "mic": signals[0], "hub": signals[1]})


@written(".wav", unit="m/s2", calibration=8, channels=[{"name": "mic", "unit": "Pa"}])
def sixteen_bit_wav(signals, _):
    wavfile.write(file := io.BytesIO(), RATE, (signals.T / 8 * 2**15).round().astype(np.int16))
    return file.getvalue()


def named(signals):
    return [("mic", "Pa", signals[0]), ("hub", "m/s^2", signals[1])]


@written(".txt")
def pulse_autospectra(_, power):
    return text([row for name, unit, y in named(1.5 * power) for row in vendors.pulse_rows(name, F, y, unit)])


@written(".csv")
def simcenter_table(_, power):
    return vendors.testlab_rows(*(vendors.testlab_column(name, F, y, unit) for name, unit, y in named(power**0.5)))


@written(".mat")
def artemis_in_version_73(signals, _):
    return mat(vendors.artemis(named(signals), TIME), "7.3")


@written(".tdms")
def tdms_waveforms(signals, _):
    return vendors.tdms(named(signals), wf_increment=1 / RATE)


@written(".lvm")
def lvm_in_segments(signals, _):
    return vendors.lvm(named(signals), 1 / RATE, segments=2)


def check(folder, runs):
    channels = {"target": {"name": "mic", "aliases": "channel 1"}, "channels": {"name": "hub", "aliases": "channel 2"}}
    dataset = imported(folder, runs=runs, **channels).dataset
    expected = 10 * np.log10(np.array(list(POWER.values()))[:, :, 9:20] / [[4e-10], [1e-12]])
    np.testing.assert_allclose(np.stack([dataset.y, dataset.X[:, 0]], axis=1), expected, atol=0.002)
    assert dataset.group.tolist() == ["B1", "B2"]
    assert (dataset.target.unit, dataset.channels[0].unit) == ("dB re 20 µPa", "dB re 1 µm/s²")


@pytest.mark.parametrize(("suffix", "stated", "writer"), FORMATS)
def test_every_format_gives_the_same_dataset(tmp_path, suffix, stated, writer):
    for build in SIGNALS:
        write(tmp_path / f"{build}{suffix}", writer(SIGNALS[build], POWER[build]))
    check(tmp_path, {"files": "{build}" + suffix} | stated)


def spectra(build):
    return wide({"mic [Pa]": POWER[build][0] ** 0.5, "hub [m/s2]": POWER[build][1] ** 0.5}, F)


def test_builds_as_sheets(tmp_path):
    write(tmp_path / "all.xlsx", {"Notes": [["Dry road"]]} | {f"{build} run 1": spectra(build) for build in POWER})
    check(tmp_path, {"files": "all.xlsx", "sheet": "{build} run {run}"} | PLAIN)


def test_builds_in_a_column(tmp_path):
    rows = [[build, 1, *row] for build in POWER for row in spectra(build)[1:]]
    write(tmp_path / "all.csv", [["Build", "Run", *spectra("B1")[0]], *rows])
    check(tmp_path, {"files": "all.csv"} | PLAIN)


def test_builds_from_a_run_sheet(tmp_path):
    write(tmp_path / "data" / "0931.csv", spectra("B1"))
    write(tmp_path / "data" / "0915.csv", spectra("B2"))
    write(tmp_path / "log.csv", "Monday\n\nFile name;Build;Run\ndata\\0915.CSV;B2;1\ndata/0931.csv;B1;1\n")
    check(tmp_path, {"run_sheet": "log.csv"} | PLAIN)


def test_a_file_for_each_channel(tmp_path):
    for build, (mic, hub) in POWER.items():
        write(tmp_path / build / "mic.csv", wide({"Amplitude [Pa]": mic**0.5}, F))
        write(tmp_path / build / "hub.csv", wide({"Amplitude [m/s2]": hub**0.5}, F))
    check(tmp_path, {"files": "{build}/{channel}.csv"} | PLAIN)
