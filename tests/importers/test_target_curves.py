"""Limits as engineers write them, against levels worked out by hand."""

import re
from math import log10
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx

from rnbench.data import Channel, Samples
from rnbench.errors import InputError
from rnbench.importers.target_curves import read_limit

FREQ = np.arange(20.0, 301, 2)
A_AT_100 = -19.14  # IEC 61672-1


def schema_of(*targets, freq=FREQ, **more):
    targets = [Channel(name, unit=unit) for name, unit in targets]
    y = np.full((2, len(targets), len(freq)), 60.0)
    return Samples(y[:, :1], y, freq, ["a", "b"], target=targets, **more).schema


SPL = "dB re 20 uPa"
ONE = schema_of(("Driver", SPL))
CAR = schema_of(("Driver", SPL), ("Rear", SPL), conditions={"speed [km/h]": [50, 80], "road": ["rough", "smooth"]})


@pytest.fixture
def read(tmp_path):
    def read(text, schema=ONE):
        (tmp_path / "limit.csv").write_text(text)
        return read_limit(tmp_path / "limit.csv", schema)

    return read


def ceilings(limit):
    return dict(zip(limit.name, limit.level, strict=True))


def of_flat(limit, lines=141):
    """What each point makes of 60 dB in every line."""
    return dict(zip(limit.name, limit.levels(np.full((2, lines), 60.0)), strict=True))


def test_corners_are_joined_and_not_extended(read, caplog):
    limit = read("Frequency [Hz],Limit [dB]\n30,50\n70,70\n70,64\n400,31\n")
    assert (limit.name[0], limit.name[-1], len(limit.name)) == ("30 Hz", "300 Hz", 136)
    assert [ceilings(limit)[f"{f} Hz"] for f in (40, 68, 70, 100)] == approx([55, 69, 64, 61])
    assert limit.freq[0].tolist() == [29, 30, 31]
    assert "the curve above 300 Hz" in caplog.text
    assert "corners" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "Frequency [Hz],Limit [dB(A)]\n30,50.5\n130,40.5",
        "Ziel 2027\n\nFrequenz in Hz;Grenzwert in dB(A);Kommentar\n130;40,5;neu\n30;50,5;",
        "freq_hz\tlimit_dBA\n30\t50.5\n130\t40.5",
        "Frequency,Target\nHz,dB(A)\n30,50.5\n130,40.5",
        "# A-weighted\n30 50.5\n130 40.5",
        "Weighting,A\nf [kHz],Max\n0.03,50.5\n0.13,40.5",
        ",Frequency,Level,Unit\n0,30 Hz,≤ 50.5,dBA\n1,130 Hz,≤ 40.5,dB(A)",
        "Frequency,Limit\n30,50.5 dB(A)\n130,40.5 dB(A)",
        "Issued 12 Oct\nFrequency [Hz],Limit [dBA]\nHz,dBA\n30,\uff15\uff10\uff0e\uff15\n130,40.5",
        "Frequency,Level (A)\n30,50.5\n130,40.5",
        "Hz,30,130\nDriver dB(A),50.5,40.5",
        "Frequency,Limit\n30,50.5\n130,40.5\nAll levels in dB(A)",
    ],
)
def test_one_curve_however_it_is_typed(read, text):
    limit = read(text)
    assert (len(limit.name), set(limit.weighting)) == (51, {"A"})
    assert ceilings(limit)["100 Hz"] == approx(43.5)
    assert of_flat(limit)["100 Hz"] == approx(60 + A_AT_100, abs=0.01)


@pytest.mark.parametrize(
    ("unit", "head", "expected"),
    [
        (SPL, "Overall target 68 dB(A)\nHz,Limit [dB]", 60),
        ("dB(A)", "Hz,Limit [dB(A)]", 60),
        ("dB(A)", "Hz,Limit [dB(Z)]", 60 - A_AT_100),
        (SPL, "Hz,Limit [dB(C)]", 59.7),
        (SPL, "Hz,Limit [dB/Hz]", 56.99),
        (SPL, "Hz,PSD limit [dB]", 56.99),
        (SPL, "Resolution: 0.5 Hz\nHz,Limit", 53.98),
        (SPL, "Frequency resolution,8\nHz,Limit", 66.02),
        (SPL, "Hz,Limit [dB] (1 Hz lines)", 56.99),
        (SPL, "Window: Hann\nWindow correction: amplitude\nHz,Limit [dB peak]", 60 + 1.76 + 3.01),
        ("dB/Hz", "Hz,Limit [dB/Hz]", 60),
        ("dB/Hz", "Resolution: 2 Hz\nHz,Limit [dB]", 63.01),
        ("dB re 1 um/s2", "Hz,Limit [dB re 1 g]", 60 - 139.83),
    ],
)
def test_the_spectrum_is_put_in_the_terms_of_the_limit(read, unit, head, expected):
    limit = read(f"{head}\n30,50\n130,50", schema_of(("Driver", unit)))
    assert (of_flat(limit)["100 Hz"], ceilings(limit)["100 Hz"]) == approx((expected, 50), abs=0.01)


def test_finer_lines_keep_their_power_and_need_their_resolution(read):
    rows = "".join(f"{f},{60 if f == 101 else 50}\n" for f in range(20, 301))
    limit = read(f"Resolution: 1 Hz\nHz,dB\n{rows}")
    # 99 to 101 Hz holds half of line 99, line 100, and half of line 101.
    assert ceilings(limit)["100 Hz"] == approx(10 * log10((0.5e5 + 1e5 + 0.5e6) / 2))
    with pytest.raises(InputError, match="1 Hz apart, and the model's lines 2 Hz"):
        read(f"Hz,dB\n{rows}")


def test_a_curve_on_the_models_lines_is_taken_as_it_is(read, caplog):
    assert read("".join(f"{f},{f / 4}\n" for f in FREQ)).level == approx(FREQ / 4)
    assert not caplog.text


def test_third_octaves_sum_their_width(read, caplog):
    centres = [20, 25, 31.5, 40, 50, 63, 80, 100, 125, 160, 200, 250, 315]
    limit = read("Hz,dB\n" + "".join(f"{f},70\n" for f in centres))
    assert limit.name == [f"third octave {f} Hz" for f in centres[1:-1]]
    assert of_flat(limit)["third octave 100 Hz"] == approx(60 + 10 * log10((112.20 - 89.13) / 2), abs=0.01)
    assert limit.freq[6] == approx([89.13, 100, 112.20], abs=0.01)
    assert "cannot give third octave 20 Hz, third octave 315 Hz" in caplog.text


@pytest.mark.parametrize(
    "text", ["Hz,dB\n31.5,70\n63,70\n125,70", "Octave band [Hz],Limit\n63,70", "Band,dB\noctave 63 Hz,70"]
)
def test_octaves(read, text):
    assert of_flat(read(text))["octave 63 Hz"] == approx(60 + 10 * log10((89.13 - 44.67) / 2), abs=0.01)


def test_a_model_in_third_octaves_is_compared_band_by_band(read):
    schema = schema_of(("Driver", SPL), freq=np.array([40, 50, 63, 80, 100.0]))
    assert read("1/3 octave,Limit\n50,70\n80,70", schema).levels(np.array([[1, 2, 3, 4, 5.0]])) == approx([2, 4])
    with pytest.raises(InputError, match="differ in width"):
        read("Hz,dB\n45,70\n90,70", schema)


@pytest.mark.parametrize("unit", [SPL, "dB(A)", "dB/Hz"])
def test_named_bands_have_the_levels_that_the_model_reports(unit):
    schema = schema_of(("Driver", unit), ("Rear", unit), bands={"drum": [30, 46]})
    spectra = np.random.default_rng(0).normal(60, 8, (3, 4, 2, 141))
    limit = read_limit({"Drum": 70, "overall dB(A)": 66}, schema)
    assert (limit.name, limit.target.tolist()) == (["drum", "overall dB(A)"] * 2, [0, 0, 1, 1])
    assert limit.levels(spectra)[1] == approx(schema.all_levels(spectra[1]))


@pytest.mark.parametrize(
    "text",
    ["boom: 70", "Band,Max\nBoom,70", "Max,To,From\n70,60,20", "Band,Limit\n20-60 Hz,70", "Seat,Boom [dB]\nDriver,70"],
)
def test_a_band_however_it_is_typed(read, text):
    limit = read(text)
    assert (*limit.level, *of_flat(limit).values()) == approx((70, 60 + 10 * log10(20)))


def test_bands_beyond_the_lines_are_left_out(caplog):
    limit = read_limit({"boom": 70, "cavity": 60}, schema_of(("Driver", SPL), freq=FREQ[:50]))
    assert limit.name == ["boom"]
    assert "cannot give cavity" in caplog.text


def test_a_sound_limit_spares_a_vibration(caplog):
    schema = schema_of(("Rail", "dB re 1 um/s2"), ("Driver", SPL))
    assert read_limit({"boom": 70}, schema).target.tolist() == [1]
    assert "not applied to Rail" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "Band,Target,Speed [kph],Road,Limit\nboom,rear,80,Smooth,70",
        "Band,Rear limit 80 km/h smooth [dB]\nboom,70",
        "Rear seat target at 80 km/h on smooth\nBand,Limit\nboom,70",
        "Speed: 80 km/h\nSeat: Rear\nBand,Road,Limit\nboom,smooth,70",
    ],
)
def test_seats_and_conditions(read, text):
    limit = read(text, CAR)
    assert (limit.target.tolist(), limit.conditions.tolist()) == ([1], [[80, 1]])


def test_seats_above_the_header(read):
    assert read(",Rear,Driver\nBand,dB,dB\nboom,72,70", CAR).level.tolist() == [70, 72]


def test_a_title_that_is_not_understood_and_blanks_are_pointed_out(read, caplog):
    assert read("Programme X, 80km/h\nBand,Limit\nboom,70\nrumble,n/a", CAR).target.tolist() == [0, 1]
    assert "holds for all targets and conditions, despite" in caplog.text
    assert "passed over: 4" in caplog.text


def test_a_worksheet_for_each_seat(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Issued by the vehicle team"])
    for seat, level in (("Rear", 72.5), ("Driver", 70)):
        sheet = book.create_sheet(seat)
        sheet.append([None, "Band", "Limit"])
        sheet.append([None, "boom", level])
    book.save(path := tmp_path / "limit.xlsx")
    assert read_limit(path, CAR).level.tolist() == [70, 72.5]
    book["Rear"].title = "Old"
    book.save(path)
    with pytest.raises(InputError, match="Old, Driver all hold limits"):
        read_limit(path, CAR)


def test_frames():
    frame = pd.DataFrame({"Driver": [70, np.nan], "Rear": [72.125, 65]}, index=["boom", "rumble"])
    assert read_limit(frame, CAR).level.tolist() == [70, 72.125, 65]
    curve = pd.DataFrame({"freq": [30, 130], "limit": [50, 40]})
    for source in (curve, curve.set_index("freq"), pd.DataFrame(curve.to_numpy())):
        assert ceilings(read_limit(source, ONE))["100 Hz"] == approx(43)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Band,Limit\nboom,70\nrumble;60", "No table of limits"),
        ("", "No table of limits"),
        ("bom,70\nrumble,60", "No table of limits"),
        ("Hz,Limit [Pa]\n30,1\n90,1", "Give limits in dB"),
        ("Hz,Limit [dB re 1 g]\n30,1\n90,1", "limits acceleration"),
        ("Hz,Limit\n30,50\n90,tbd", "Row 3: 'tbd' is not a level"),
        ("Hz,Limit\n30,50\n,50", "Row 3: It has no frequency"),
        ("Hz,Limit\n30,50\n60,50\n90 40", "Row 4 is the one cell"),
        ("Hz,Limit\n30,50", "One frequency"),
        ("Hz,Limit\n30,50\n90,50\n30,55\n90,55", "Rows 2 and 4 both limit 30 Hz"),
        ("Hz,Limit,Max\n30,50,55\n90,50,55", "two levels for every frequency"),
        ("Hz,Limit\n410,50\n900,50", "nothing is left"),
        ("Hz,Limit\n63,50\n125,50", "centres of bands or the corners"),
        ("Hz,Limit\n25,5\n31.5,5\n40,5\n50,5\n60,5\n80,5\n100,5", "centres of bands or the corners"),
        ("Octave,Limit\n80,50", "No octave has its centre at 80"),
        ("1/12 octave,Limit\n80,50", "neither octaves"),
        ("Band,Passenger\nboom,70", "none of the model's targets"),
        ("Band,Gear,Limit\nboom,3,70", "Column 'Gear'"),
        ("Band,Seat,Limit\nboom,Drivr,70", "Unknown target 'Drivr'"),
        ("Band,Speed [mph],Limit\nboom,50,70", "cannot be '50 mph'"),
        ("Band,Road,Limit\nboom,wet,70", "Unknown road"),
        ("Band,Limit\nDriver\nboom,70\nRear\nrumble,70", "stands among its rows"),
        ("Band,Limit\nbom,70", "Did you mean 'boom'"),
        ("Band,Limit\nboom,70\nboom,72", "both 70 and 72"),
        ("Band,Limit\noverall,70", "weighted or not"),
        ("Band,Limit [dB(C)]\noverall dB(A),70", "more than one weighting"),
        ("Band,Limit [dB/Hz]\nboom,70", "is a density"),
        ("Low,High,Limit\n60,20,70", "lower edge first"),
    ],
)
def test_what_is_ambiguous_is_refused(read, text, message):
    with pytest.raises(InputError, match=rf"limit\.csv: .*{message}"):
        read(text, CAR)


@pytest.mark.parametrize(
    ("unit", "message"), [("dB(A)", "is A-weighted"), ("dB/Hz", "is a density"), ("Pa", "not in dB")]
)
def test_plain_db_is_refused_if_the_target_is_something_else(read, unit, message):
    with pytest.raises(InputError, match=message):
        read("Hz,dB\n30,50\n90,50", schema_of(("Driver", unit)))


def test_the_examples_in_the_manual(read):
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    curve, thirds, bands = (read(text, CAR) for text in re.findall(r"```csv\n(.*?)```", page, re.DOTALL))
    assert (len(curve.name), ceilings(curve)["40 Hz"]) == (282, 39)
    assert (thirds.level.tolist(), thirds.target.tolist()) == ([74, 73, 70, 76, 75.5], [0, 0, 0, 1, 1])
    assert bands.name == ["boom", "boom", "overall dB(A)", "drum", "overall dB(A)"]
    assert bands.conditions[:, 0] == approx([50, 80, np.nan, np.nan, np.nan], nan_ok=True)


def test_a_limit_for_all_seats_and_one_for_a_seat_both_hold():
    limit = read_limit(pd.DataFrame({"seat": ["all", "Rear"], "band": "boom", "limit [dB]": [70, 66]}), CAR)
    assert sorted(zip(limit.target, limit.level, strict=True)) == [(0, 70), (1, 66), (1, 70)]
