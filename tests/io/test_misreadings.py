"""Files that a careless reader would turn into wrong levels. Each gives the right value or a refusal with its cause."""

import io
import struct

import numpy as np
import pytest
from click.testing import CliRunner
from nptdms import ChannelObject, GroupObject, TdmsWriter
from scipy.io import savemat

from rnbench import InputError
from rnbench.cli import main
from rnbench.data.spectra import power_sum
from rnbench.io.inspection import inspect
from rnbench.io.readers import read_curves
from tests.io.vendors import dewesoft, lvm, mat, pulse_rows, text
from tests.io.writing import END, FREQ, PLAIN, imported, levels_of, uff58, wide, write

RATE = 1024  # Hz
TIME = np.arange(RATE) / RATE
TONE = 2**0.5 * np.sin(2 * np.pi * 30 * TIME)  # 1 Pa RMS at 30 Hz
ONE_PASCAL = 93.9794  # dB re 20 µPa
WAVEFORM = {"wf_increment": 1 / RATE, "unit_string": "Pa"}
LINEAR_SCALE = {
    "NI_Scale[0]_Scale_Type": "Linear",
    "NI_Scale[0]_Linear_Slope": 10.0,
    "NI_Scale[0]_Linear_Y_Intercept": 0.0,
}


def tdms_segments(*segments):
    file = io.BytesIO()
    with TdmsWriter(file) as writer:
        for objects in segments:
            writer.write_segment(objects)
    return file.getvalue()


def ear(values, properties):
    return ChannelObject("Road", "Ear", values, WAVEFORM | properties)


HUB = ChannelObject("Road", "Hub", TONE, WAVEFORM | {"unit_string": "m/s2"})


@pytest.mark.parametrize(
    ("objects", "scale_type"),
    [
        ([ear(TONE, {"NI_Scale[0]_Scale_Type": "Reciprocal"})], "Reciprocal"),
        ([ear(TONE, LINEAR_SCALE | {"NI_Scale[1]_Scale_Type": "PieceWisePolynomial"})], "PieceWisePolynomial"),
        ([GroupObject("Road", {"NI_Scale[0]_Scale_Type": "Reciprocal"}), ear(TONE, {})], "Reciprocal"),
    ],
)
def test_an_unsupported_tdms_scale_is_named(tmp_path, objects, scale_type):
    write(tmp_path / "B1.tdms", tdms_segments([*objects, HUB]))
    with pytest.raises(InputError, match=f"Ear.*scale type {scale_type} is not supported") as refusal:
        imported(tmp_path, runs="{build}.tdms", target="Ear")
    assert "misspelt" not in str(refusal.value)


def test_an_unsupported_tdms_scale_does_not_affect_other_channels_or_scaled_values(tmp_path):
    scale = {"NI_Scale[0]_Scale_Type": "Reciprocal"}
    strain = ChannelObject("Road", "Strain", TONE, WAVEFORM | scale)
    content = tdms_segments([ear(TONE, scale | {"NI_Scaling_Status": "scaled"}), strain])
    assert power_sum(levels_of(tmp_path, ".tdms", content)) == pytest.approx(ONE_PASCAL, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"wf_increment": 0.5}, "wf_increment changes from 0.0009765625 to 0.5 after 1,024 samples"),
        ({"unit_string": "mPa"}, "unit_string changes from Pa to mPa"),
        ({"NI_Scale[0]_Linear_Slope": 20.0}, "Linear_Slope changes from 10.0 to 20.0"),
    ],
)
def test_a_tdms_property_that_changes_between_segments_is_named(tmp_path, change, cause):
    content = tdms_segments([ear(TONE, LINEAR_SCALE)], [ear(TONE, LINEAR_SCALE | change)])
    with pytest.raises(InputError, match=cause):
        levels_of(tmp_path, ".tdms", content)


def test_tdms_properties_may_be_repeated_or_corrected_after_the_last_sample(tmp_path):
    wrong_unit = ear(TONE, {"unit_string": "V"})
    content = tdms_segments([wrong_unit], [wrong_unit], [ear(np.empty(0), {})])
    assert power_sum(levels_of(tmp_path, ".tdms", content)) == pytest.approx(ONE_PASCAL, abs=1e-3)


@pytest.mark.parametrize("kept_bytes", [10, 40])
def test_a_tdms_file_that_ends_in_a_segment_header_is_refused(tmp_path, kept_bytes):
    segment = tdms_segments([ear(TONE, {})])
    with pytest.raises(InputError, match="cut short"):
        levels_of(tmp_path, ".tdms", segment + segment[:kept_bytes])


@pytest.mark.parametrize(
    "heading",
    [
        *("Phase(degrees)", "Shaft angle (Degrees)", "Winkel [Grad]", "Yaw (radians)", "Ear phase", "Phase (gon)"),
        *("Coherence", "Engine (1/min)", "Speed (kph)", "Oil (°C)"),
    ],
)
def test_a_column_without_a_level_is_not_an_input(tmp_path, heading):
    write(tmp_path / "B1.csv", wide({"Seat": 80, "Hub": 100, heading: 0.5}))
    runs = {"files": "{build}.csv", "unit": "dB re 1e-6 m/s2"} | PLAIN
    result = imported(tmp_path, runs=runs, target="Seat")
    assert [channel.name for channel in result.dataset.channels] == ["Hub"]
    assert heading[:3] in result.notes[0]


def test_a_channel_with_a_level_may_be_named_like_a_phase(tmp_path):
    content = wide({"Motor phase [m/s2]": 1})
    np.testing.assert_allclose(levels_of(tmp_path, ".csv", content, **PLAIN), 120)


def test_a_phase_vector_in_a_mat_file_is_not_an_input(tmp_path):
    write(tmp_path / "B1.mat", mat({"f": FREQ, "Hub": np.ones(11), "phase": np.full(11, 45.0)}))
    dataset = imported(tmp_path, runs={"files": "{build}.mat", "unit": "m/s2"} | PLAIN).dataset
    assert [channel.name for channel in dataset.channels] == ["Hub"]


@pytest.mark.parametrize("brackets", ["\uff08\uff09", "\uff3b\uff3d", "【】"])
def test_full_width_brackets_hold_units(tmp_path, brackets):
    opening, closing = brackets
    name = "右耳\uff08前\uff09"
    rows = wide({f"{name}{opening}Pa{closing}": 0.02}, axis=f"频率{opening}kHz{closing}", x=FREQ / 1000)
    write(tmp_path / "B1.csv", [["Weighting\uff1aNone"], *rows])
    runs = {"files": "{build}.csv", "spectrum": "linear", "scaling": "rms", "window": "none"}
    dataset = imported(tmp_path, runs=runs).dataset
    assert dataset.channels[0].name == name
    np.testing.assert_allclose(dataset.X, 60)


@pytest.mark.parametrize("rate", [128, RATE, 102_400])
@pytest.mark.parametrize("layout", ["Dewesoft", "plain"])
def test_times_may_be_matlab_day_numbers(tmp_path, layout, rate):
    seconds = np.arange(rate) / rate
    tone = 2**0.5 * np.sin(2 * np.pi * 30 * seconds)
    days = 740_000.5 + seconds / 86_400
    if layout == "Dewesoft":
        variables = dewesoft([("Ear", "Pa", tone)], rate) | {"Data1_time_Ear": days}
    else:
        variables = {"time": days, "Ear": tone}
    levels = levels_of(tmp_path, ".mat", mat(variables), unit="Pa")
    assert power_sum(levels) == pytest.approx(ONE_PASCAL, abs=1e-3)
    assert FREQ[levels.argmax()] == 30


def spectrum_files():
    """Return spectra of 60 dB as (suffix, text without a final line break, conventions). Each ends in an exponent."""
    pulse = [row for row in pulse_rows("Ear", FREQ, 4e-4, NBW=1) if not str(row[0]).startswith(("Tags", "Average"))]
    labview = lvm([("Ear", "Pa", np.full(11, 0.02))], 2, "One", dimension="Frequency", start=20)
    table = text(wide({"Ear [Pa]": 0.02}), ",")
    universal = uff58(np.full(11, 0.02)).removesuffix(END).decode().replace("E-02", "E-002")
    return [
        (".txt", text(pulse).replace("0.0004", "4.000e-004").rstrip(), {}),
        (".lvm", labview.replace("0.02", "2.000000E-2").rstrip(), PLAIN),
        (".csv", table.replace("0.02", "2.00E-02").rstrip(), PLAIN),
        (".uff", universal.rstrip(), PLAIN),
    ]


@pytest.mark.parametrize(("suffix", "content", "stated"), spectrum_files(), ids=["PULSE", "LVM", "CSV", "UFF"])
def test_a_file_that_ends_inside_its_last_number_is_refused(tmp_path, suffix, content, stated):
    np.testing.assert_allclose(levels_of(tmp_path, suffix, content, **stated), 60, atol=1e-3)
    for lost_characters in range(1, 8):
        with pytest.raises(InputError, match="cut short"):
            levels_of(tmp_path, suffix, content[:-lost_characters], **stated)


def test_a_last_number_without_a_fixed_format_is_trusted_only_in_a_plain_table(tmp_path):
    values = 0.5 ** np.arange(11)
    (curve,) = read_curves(write(tmp_path / "a.csv", text(wide({"Ear [Pa]": values}), ",").rstrip()))
    np.testing.assert_array_equal(curve.y, values)
    with pytest.raises(InputError, match=r"cut short.*add a line break"):
        read_curves(write(tmp_path / "a.lvm", lvm([("Ear", "Pa", values)], 0.5).rstrip()))


def test_a_table_with_fixed_decimals_that_ends_inside_a_middle_column_is_refused(tmp_path):
    rows = "".join(f"{frequency},61.25,0.50\n" for frequency in FREQ)
    with pytest.raises(InputError, match="ends with the number 6 "):
        read_curves(write(tmp_path / "a.csv", f"Hz,Ear [dB],Hub [g]\n{rows}42,6"))


def test_mat_version_4_is_read(tmp_path):
    file = io.BytesIO()
    savemat(file, {"fs": float(RATE), "Ear": TONE, "note": "coast"}, format="4")
    assert power_sum(levels_of(tmp_path, ".mat", file.getvalue(), unit="Pa")) == pytest.approx(ONE_PASCAL, abs=1e-3)
    with pytest.raises(InputError, match="cut short"):
        levels_of(tmp_path, ".mat", file.getvalue()[:4000], unit="Pa")


@pytest.mark.parametrize("signature", [b"BW64", b"RF64"])
def test_wav_files_with_64_bit_sizes_are_read(tmp_path, signature):
    samples = (TONE / 2 * 2**15).round().astype("<i2").tobytes()
    chunks = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16) + b"data\xff\xff\xff\xff" + samples
    sizes = struct.pack("<4sIQQQI", b"ds64", 28, 40 + len(chunks), len(samples), 0, 0)
    content = signature + b"\xff\xff\xff\xffWAVE" + sizes + chunks
    levels = levels_of(tmp_path, ".wav", content, unit="Pa", calibration=2)
    assert power_sum(levels) == pytest.approx(ONE_PASCAL, abs=1e-3)
    with pytest.raises(InputError, match="cut short"):
        levels_of(tmp_path, ".wav", content[:-100], unit="Pa", calibration=2)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.mat", b"# Created by Octave 9.2.0\n# name: Ear\n", "Octave.*save -v7"),
        ("a.wav", b"riff\x2e\x91\xcf\x11\xa5\xd6", "Wave64"),
    ],
)
def test_a_valid_file_of_a_related_format_is_not_called_damaged(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        inspect(write(tmp_path / name, content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Aufbau;Lager [N/mm]\nB1;5\nB2;6\n", "Row 2 holds 'B1' under 'Aufbau'.*`column: Aufbau`"),
        ("Build\tMount\nB1\t5\nB2\t\t6\nB3\t7\n", "Row 3 has more cells than the header"),
        ("Build\tMount\tNote\nB1\t5\t\nB2\t\t6\t\nB3\t7\t\n", "Row 3 has more cells than the header"),
        ("Build\t\tMount\tLink\nB1\t5\t8\nB2\t6\t9\n", "Row 1 has no name above column 2"),
        ("Hz\t\tEar [Pa]\tHub [g]\n20\t1\t2\n22\t1\t2\n", "Row 1 has no name above column 2"),
        ("Hz\tEar [Pa]\n20\t1\n22\t\t1\n24\t1\n", "Row 3 has more columns"),
    ],
)
def test_a_faulty_table_is_refused_with_its_row_or_column(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        inspect(write(tmp_path / "a.txt", content))


def test_a_build_sheet_without_a_build_column_lists_its_columns(tmp_path):
    write(tmp_path / "plan.csv", "Aufbau;Lager [N/mm]\nB1;5\n")
    with pytest.raises(InputError, match="Its columns are 'Aufbau', 'Lager"):
        imported(tmp_path, build_sheet="plan.csv", parts="Lager")


@pytest.mark.parametrize(
    "content", ["Hz   \tEar [Pa]   Hub [g]\n20   1   3\n22   2   4\n", "Hz Ear[Pa] Hub[g]\n20 \t1 3\n22 2 4\n"]
)
def test_a_tab_among_spaces_is_a_space(tmp_path, content):
    curves = read_curves(write(tmp_path / "a.txt", content))
    assert {curve.name: curve.y.tolist() for curve in curves} == {"Ear": [1, 2], "Hub": [3, 4]}


SHEET_ROWS = "B1,1000,Süd,50\nB2,100,Nord,80\nB3,10,Süd,50\n"
SHEET_HEADER = "Build,Mount [N/mm],Tyre,Speed [km/h]\n"
SAVED_SHEETS = {
    "units row": "Build,Mount,Tyre,Speed\n,N/mm,-,[km/h]\n" + SHEET_ROWS,
    "units given twice": SHEET_HEADER + "-,N/mm,,kph\n" + SHEET_ROWS,
    "full-width brackets": "Build,Mount\uff08N/mm\uff09,Tyre,Speed\uff08km/h\uff09\n" + SHEET_ROWS,
    "NUL padding": SHEET_HEADER + SHEET_ROWS.replace("Süd", "Süd\0", 1),
    "zero-width space": SHEET_HEADER + SHEET_ROWS.replace("Süd", "\u200bSüd", 1),
    "colour codes": SHEET_HEADER + SHEET_ROWS.replace("Süd", "\x1b[32mSüd\x1b[0m", 1),
}


@pytest.mark.parametrize("content", SAVED_SHEETS.values(), ids=SAVED_SHEETS)
def test_a_build_sheet_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    write(tmp_path / "plan.csv", content)
    dataset = imported(tmp_path, build_sheet="plan.csv", parts="Mount", factors=["Tyre", "Speed"]).dataset
    np.testing.assert_allclose(dataset.X[:, 0, 0], [120, 100, 80])
    assert dataset.factors == {"Tyre": ["Süd", "Nord", "Süd"], "Speed [km/h]": [50, 80, 50]}


def test_a_units_row_that_contradicts_its_heading_is_refused(tmp_path):
    write(tmp_path / "plan.csv", SHEET_HEADER + ",N/m,,\n" + SHEET_ROWS)
    with pytest.raises(InputError, match="has the unit N/m in the row under its heading"):
        imported(tmp_path, build_sheet="plan.csv", parts="Mount")


def test_a_heading_in_capitals_keeps_its_micro_sign(tmp_path):
    content = wide({"Ear [dB re 20 µPa]".upper(): 60})
    np.testing.assert_allclose(levels_of(tmp_path, ".csv", content, **PLAIN), 60)


def test_a_name_that_the_terminal_cannot_encode_does_not_stop_a_command(tmp_path):
    path = write(tmp_path / "a.csv", wide({"右耳 [Pa]": 1}))
    result = CliRunner(charset="cp1252").invoke(main, ["inspect", str(path)])
    assert result.exit_code == 0
    assert r"\u53f3\u8033" in result.stdout
