"""Limit files in the documented layouts, checked against independently calculated levels."""

import re
import zipfile
from math import log10
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx

from rnbench.data import Channel, Dataset
from rnbench.io.limit_files.limit import read_limit
from rnbench.utils.errors import InputError

FREQ = np.arange(20.0, 301, 2)
A_AT_100 = -19.14  # IEC 61672-1


def schema_of(*targets, freq=FREQ, **more):
    targets = [Channel(name, unit=unit) for name, unit in targets]
    y = np.full((2, len(targets), len(freq)), 60.0)
    return Dataset(y[:, :1], y, freq, ["a", "b"], target=targets, **more).schema


SPL = "dB re 20 uPa"
ONE = schema_of(("Driver", SPL))
CAR = schema_of(("Driver", SPL), ("Rear", SPL), conditions={"speed [km/h]": [50, 80], "road": ["rough", "smooth"]})


@pytest.fixture
def read(tmp_path):
    def read(text, schema=ONE):
        (tmp_path / "limit.csv").write_text(text)
        return read_limit(tmp_path / "limit.csv", schema)

    return read


def levels_by_name(limit):
    return dict(zip(limit.name, limit.level, strict=True))


def of_flat(limit, lines=141):
    """What each point makes of 60 dB in every line."""
    return dict(zip(limit.name, limit.levels(np.full((2, lines), 60.0)), strict=True))


def test_corners_are_joined_and_not_extended(read, caplog):
    limit = read("Frequency [Hz],Limit [dB]\n30,50\n70,70\n70,64\n400,31\n")
    assert (limit.name[0], limit.name[-1], len(limit.name)) == ("30 Hz", "300 Hz", 136)
    assert [levels_by_name(limit)[f"{f} Hz"] for f in (40, 68, 70, 100)] == approx([55, 69, 64, 61])
    assert limit.freq[0].tolist() == [29, 30, 31]
    assert "the curve above 300 Hz" in caplog.text
    assert "corners" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "Frequency [Hz],Limit [dB(A)]\n30,50.5\n130,40.5",
        "\ufeffTargets 2027\r\n\r\nFrequency [Hz];Limit [dB(A)];Comment\r\n130;40,5;new\r\n;;\r\n30;50,5;",
        "Frequency [Hz]  Limit [dB(A)]  Remarks\n30  50.5\n130  40.5",
        "frequency_hz\tlimit_dBA\n30\t50.5\n130\t40.5",
        "FREQUENCY (HZ),LIMIT (DB(A))\n30,50.5\n130,40.5",
        "Frequency\uff3bHz\uff3d,Limit\uff08dB\uff08A\uff09\uff09\n30,\uff15\uff10\uff0e\uff15\n130,40.5",
        "Weighting,A\nFrequency [kHz],Limit\n0.03,50.5\n0.13,40.5",
        "Weighting: A\nNarrow band [Hz],Limit [dB]\n30,50.5\n130,40.5",
        "Frequency,Limit [dB],Weighting\n30,50.5,A\n130,40.5,a",
        ",Frequency,Limit,Unit\n0,30 Hz,50.5,dBA\n1,130 Hz,40.5,dB(A)",
        "Frequency,Limit\n30,50.5 dB(A)\n130,40.5 dB(A)",
        "Frequency [Hz],30,130\nDriver dB(A),50.5,40.5",
        "Not in dB(C)\nFrequency,Limit [dB(A)]\n30,50.5\n# Checked on 12 Oct\n130,40.5\nOld limits were in dB(C)",
    ],
)
def test_one_curve_however_it_is_typed(read, text):
    limit = read(text)
    assert (len(limit.name), set(limit.weighting)) == (51, {"A"})
    assert levels_by_name(limit)["100 Hz"] == approx(43.5)
    assert of_flat(limit)["100 Hz"] == approx(60 + A_AT_100, abs=0.01)


@pytest.mark.parametrize(
    ("unit", "head", "expected"),
    [
        (SPL, "Hz,Limit [dB]", 60),
        ("dB(A)", "Hz,Limit [dB(A)]", 60),
        ("dB(A)", "Hz,Limit [dB(Z)]", 60 - A_AT_100),
        (SPL, "Hz,Limit [dB(C)]", 59.7),
        (SPL, "Hz,Limit [dB/Hz]", 56.99),
        (SPL, "Resolution: 0.5 Hz\nHz,Limit", 53.98),
        (SPL, "Resolution [Hz],8\nHz,Limit", 66.02),
        (SPL, "Hz,Limit [dB peak]", 60 + 3.01),
        ("dB/Hz", "Hz,Limit [dB/Hz]", 60),
        ("dB/Hz", "Resolution: 2 Hz\nHz,Limit [dB]", 63.01),
        ("dB re 1 um/s2", "Hz,Limit [dB re 1 g]", 60 - 139.83),
    ],
)
def test_the_spectrum_is_put_in_the_terms_of_the_limit(read, unit, head, expected):
    limit = read(f"{head}\n30,50\n130,50", schema_of(("Driver", unit)))
    assert (of_flat(limit)["100 Hz"], levels_by_name(limit)["100 Hz"]) == approx((expected, 50), abs=0.01)


def test_finer_lines_keep_their_power_and_need_their_resolution(read):
    rows = "".join(f"{f},{60 if f == 101 else 50}\n" for f in range(20, 301))
    limit = read(f"Resolution: 1 Hz\nHz,dB\n{rows}")
    # 99 to 101 Hz holds half of line 99, line 100, and half of line 101.
    assert levels_by_name(limit)["100 Hz"] == approx(10 * log10((0.5e5 + 1e5 + 0.5e6) / 2))
    with pytest.raises(InputError, match="1 Hz apart, and the model's lines 2 Hz"):
        read(f"Hz,dB\n{rows}")


@pytest.mark.parametrize("row", ["200,\n", ""], ids=["blank", "missing"])
def test_finer_lines_keep_their_power_despite_a_gap(read, row):
    rows = "".join(row if f == 200 else f"{f},{60 if f == 101 else 50}\n" for f in range(20, 301))
    levels = levels_by_name(read(f"Resolution: 1 Hz\nHz,dB\n{rows}"))
    assert levels["100 Hz"] == approx(10 * log10((0.5e5 + 1e5 + 0.5e6) / 2))
    # The end lines are only partly covered by the rows.
    assert [levels[name] for name in ("20 Hz", "200 Hz", "300 Hz")] == approx([50, 50, 50])


def test_a_curve_on_the_models_lines_is_taken_as_it_is(read, caplog):
    assert read("Hz,Limit\n" + "".join(f"{f},{f / 4}\n" for f in FREQ)).level == approx(FREQ / 4)
    assert not caplog.text


def test_third_octaves_sum_their_width(read, caplog):
    centres = [20, 25, 31.5, 40, 50, 63, 80, 100, 125, 160, 200, 250, 315]
    limit = read("Hz,dB\n" + "".join(f"{f},70\n" for f in centres))
    assert limit.name == [f"third octave {f} Hz" for f in centres[1:-1]]
    assert of_flat(limit)["third octave 100 Hz"] == approx(60 + 10 * log10((112.20 - 89.13) / 2), abs=0.01)
    assert limit.freq[6] == approx([89.13, 100, 112.20], abs=0.01)
    assert "cannot give third octave 20 Hz, third octave 315 Hz" in caplog.text


@pytest.mark.parametrize(
    "text", ["Hz,dB\n31.5,70\n63,70\n125,70", "Octave [Hz],Limit\n63,70", "Octave,63,125\nLimit,70,68"]
)
def test_octaves(read, text):
    assert of_flat(read(text))["octave 63 Hz"] == approx(60 + 10 * log10((89.13 - 44.67) / 2), abs=0.01)


def test_a_model_in_third_octaves_is_compared_band_by_band(read):
    schema = schema_of(("Driver", SPL), freq=np.array([40, 50, 63, 80, 100.0]))
    assert read("Third-octave,Limit\n50,70\n80,70", schema).levels(np.array([[1, 2, 3, 4, 5.0]])) == approx([2, 4])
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
    [
        "band,limit\nBoom,70",
        "Limit,High,Low\n70,60,20",
        "Seat,20-60 Hz\nall,70",
        "Band,Limit\n20-60 Hz,70",
        "Seat,Boom [dB]\nDriver,70",
    ],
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
        "Seat,Speed,Road,Boom [dB]\nRear,80 km/h,smooth,70",
        "Speed: 80 km/h\nSeat: Rear\nBand,Road,Limit\nboom,smooth,70",
    ],
)
def test_seats_and_conditions(read, text):
    limit = read(text, CAR)
    assert (limit.target.tolist(), limit.conditions.tolist()) == ([1], [[80, 1]])


@pytest.mark.parametrize("title", ["Rear", "Rear seat at 80 km/h", "# Speed: 80 km/h", "Sped: 80 km/h", "Octaves, v2"])
def test_a_title_does_not_restrict_the_limit_and_is_reported(read, caplog, title):
    limit = read(f"{title}\nBand,Limit\nboom,70", CAR)
    assert limit.target.tolist() == [0, 1]
    assert np.isnan(limit.conditions).all()
    assert "These are ignored: row 1" in caplog.text


@pytest.mark.parametrize("rows", ["boom,\nrumble,70", "boom\nrumble,70", "boom,n/a\nrumble,70", "rumble,70\nboom,"])
def test_a_blank_level_gets_a_notice(read, caplog, rows):
    assert read(f"Band,Limit\n{rows}").name == ["rumble"]
    assert f"Blank levels set no limit, and are skipped: Row {2 if rows.startswith('boom') else 3}." in caplog.text


@pytest.mark.parametrize("row", ["boom 40", "boom: 40", "boom\t40", "boom;40 dB", "boom,#REF!", "boom,#N/A", "#NV,40"])
@pytest.mark.parametrize("number", [1, 2, 3, 5])
def test_a_row_that_may_be_a_limit_is_never_dropped(read, row, number):
    rows = ["Band,Limit [dB]", "rumble,99", "cavity,99", "30-46 Hz,99"]
    rows.insert(number - 1, row)
    with pytest.raises(InputError, match=f"Row {number}: "):
        read("\n".join(rows))


@pytest.mark.parametrize("remark", ["# dB(A) limits are elsewhere", "Not in dB(A)", "target in db(a)", "A-weighted"])
def test_a_remark_never_sets_the_weighting(read, remark):
    for template in ("{remark}\nBand,Limit [{unit}]\nboom,60", "Band,Limit [{unit}]\nboom,60\n{remark}"):
        assert read(template.format(remark=remark, unit="dB(Z)")).weighting == ["none"]
        with pytest.raises(InputError, match=r"Row \d mentions a weighting .* `Limit \[dB\(Z\)\]`"):
            read(template.format(remark=remark, unit="dB"))


def test_only_the_overall_level_is_weighted_if_only_it_says_so(read):
    limit = read("Band,Limit,Note\nboom,78,not dB(A)\noverall,66 dB(A),")
    assert limit.weighting == ["none", "A"]
    assert limit.describe_weighting().endswith("unweighted for boom; A-weighted for overall dB(A).")


@pytest.mark.parametrize(("unit", "has_notice"), [("dB", True), ("dB(Z)", False)])
def test_a_named_band_in_plain_db_gets_a_notice_on_a_weighted_target(read, caplog, unit, has_notice):
    limit = read(f"Band,Limit [{unit}]\nboom,70", schema_of(("Driver", "dB(A)")))
    assert limit.weighting == ["none"]
    assert ("Driver is A-weighted" in caplog.text) == has_notice


def test_plain_db_and_db_z_are_one_curve(read):
    limit = read("Frequency,Limit\n30,50 dB\n70,50 dB\n90,40 dB(Z)\n130,40 dB(Z)")
    assert levels_by_name(limit)["80 Hz"] == approx(45)


def test_a_curve_between_two_lines_is_reported(read, caplog):
    read("Narrow band,Seat,Limit\n30,Driver,50\n90,Driver,50\n100.5,Rear,40\n101.5,Rear,40", CAR)
    assert "cannot give the curve from 100.5 to 101.5 Hz" in caplog.text


def save_workbook(path, level, title="Sheet1", number_format="General"):
    book = openpyxl.Workbook()
    book.active.title = title
    for row in (["Band", "Limit"], ["boom", level], ["rumble", 70.125]):
        book.active.append(row)
    book.active["B2"].number_format = number_format
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"level": "#DIV/0!"}, "Row 2: A cell holds the Excel error #DIV/0!"),
        ({"level": "=B3-5"}, "Row 2: The formula in B2 has no saved value"),
        ({"level": 50, "number_format": '0 "dB(A)"'}, "The number format in row 2 mentions a weighting"),
        ({"level": 50, "title": "Limits dB(A)"}, "The name of the sheet mentions a weighting"),
    ],
)
def test_what_a_worksheet_hides_is_refused(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        read_limit(save_workbook(tmp_path / "limit.xlsx", **contents), ONE)


@pytest.mark.parametrize(
    ("cell", "levels"),
    [('<c r="B2"><f>B3-5</f><v>65.125</v></c>', [65.125, 70.125]), ('<c r="B2" t="str"><f>""</f><v/></c>', [70.125])],
)
def test_a_formula_gives_its_saved_value(tmp_path, cell, levels):
    unsaved = save_workbook(tmp_path / "unsaved.xlsx", "=B3-5")
    with zipfile.ZipFile(unsaved) as source, zipfile.ZipFile(tmp_path / "limit.xlsx", "w") as saved:
        for name in source.namelist():
            saved.writestr(name, re.sub(r'<c r="B2".*?</c>', cell, source.read(name).decode()))
    assert read_limit(tmp_path / "limit.xlsx", ONE).level.tolist() == levels


def test_a_worksheet_of_limits_without_a_header_is_refused(tmp_path):
    book = openpyxl.load_workbook(save_workbook(tmp_path / "limit.xlsx", 60, title="Driver"))
    book.create_sheet("Rear").append(["boom", 60])
    book.save(tmp_path / "limit.xlsx")
    with pytest.raises(InputError, match="Sheet 'Rear': Row 1: No accepted header"):
        read_limit(tmp_path / "limit.xlsx", CAR)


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
    curve = pd.DataFrame({"Frequency [Hz]": [30, 130], "limit": [50, 40]})
    for source in (curve, curve.set_index("Frequency [Hz]")):
        assert levels_by_name(read_limit(source, ONE))["100 Hz"] == approx(43)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Band,Limit\nboom,70\nrumble;60", "Row 2: .*same separator"),
        ("", "No accepted header"),
        ("boom,70\nrumble,60", "Row 1: No accepted header"),
        ("Frequency,Limit\nHz,dB(A)\n30,50\n90,50", "Row 2: It holds only units"),
        ("Band,Limit", "No rows of limits"),
        ("Band,Limit\nboom,70,5", "Row 2: The cell '5' has no heading"),
        ("Band,,Limit\nboom,Rear,70", "Row 2: The cell 'Rear' has no heading"),
        ("Band,SPL(A) [dB]\nboom,50", "Row 1: The heading .* is not known"),
        ("Band,LAF [dB]\nboom,50", "Row 1: The heading .* is not known"),
        ("Band,Low,High,Limit\nLAeq,30,60,50", "Row 2: The name 'LAeq' mentions a weighting"),
        ("Third octave,Limit\n50,40 dB(A)\n63,42\n80,45", "Row 3: It states no weighting"),
        ("Band,Limit,Unit\nboom,40,dB(A)\nrumble,42,", "Row 3: It states no weighting"),
        ("Hz,Limit,Resolution\n30,50,1\n70,50,1\n90,50,\n130,50,", "Row 4: It states no resolution"),
        ("Weighting: A\nBand,Limit [dB(C)]\nboom,70", "Row 3: More than one weighting"),
        ("Weighting: D\nBand,Limit\nboom,70", "Row 1: .*Write A, B, C or Z"),
        ("Band,Limit\nboom,70\nRoad: rough", "Row 3: .*Move it above the header"),
        ("For 1 Hz lines\nHz,Limit\n30,50\n90,50", "Row 1 mentions a line width"),
        ("Resolution: 1 Hz\nHz,Limit\n160,50\n200,50\n250,50", "Row 3: .*centres of bands or the corners"),
        ("Hz;Limit\n30;50\n1.000;50", "Row 3 holds 1.000.* Write 1000"),
        ("Hz,Limit\n30,50\n70,50\n70,20\n70,55\n90,50", "Row 5: 70 Hz already has a different limit"),
        ("Hz,30,90\nDriver,50,50\nRear,50,tbd", "Row 3: 'tbd' is not a level"),
        ("Hz,Limit [dB re 1 V]\n30,1\n90,1", "reference cannot be converted"),
        ("Hz,Limit [Pa]\n30,1\n90,1", r"a unit such as \[dB\]"),
        ("Hz,Limit [dB re 1 g]\n30,1\n90,1", "limits acceleration"),
        ("Hz,Limit\n30,50\n90,tbd", "Row 3: 'tbd' is not a level"),
        ("Hz,Limit\n30,50\n,50", "Row 3: It has no frequency"),
        ("Hz,Limit\n30,50\n60,50\n90 40", "Row 4: Its only cell is"),
        ("Hz,Limit\n30,50", "One frequency"),
        ("Hz,Limit\n30,50\n90,50\n30,55\n90,55", "Row 4: 30 Hz already has a different limit in row 2"),
        ("Hz,Limit,Limit\n30,50,55\n90,50,55", "30 Hz already has a different limit"),
        ("Hz,Limit\n410,50\n900,50", "nothing is left"),
        ("Hz,Limit\n63,50\n125,50", "centres of bands or the corners"),
        ("Hz,Limit\n25,5\n31.5,5\n40,5\n50,5\n60,5\n80,5\n100,5", "centres of bands or the corners"),
        ("Octave,Limit\n80,50", "No octave has its centre at 80"),
        ("1/12 octave,Limit\n80,50", "No accepted header"),
        ("Band,Passenger\nboom,70", "one of Limit, Driver, Rear"),
        ("Band,Gear,Limit\nboom,3,70", "Row 1: The heading 'Gear'"),
        ("Band,Seat,Limit\nboom,Drivr,70", "Unknown seat or target 'Drivr'"),
        ("Band,Speed [mph],Limit\nboom,50,70", "cannot be '50 mph'"),
        ("Band,Road,Limit\nboom,wet,70", "Unknown road"),
        ("Band,Limit\nDriver\nboom,70\nRear\nrumble,70", "Row 2: Its only cell is 'Driver'"),
        ("Band,Limit\nbom,70", "Did you mean 'boom'"),
        ("Band,Limit\nboom,70\nboom,72", "Row 3: boom already has a different limit in row 2"),
        ("Band,Limit\noverall,70", "weighted or not"),
        ("Band,Limit [dB(C)]\noverall dB(A),70", "More than one weighting"),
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
    examples = re.findall(r"```csv\n(.*?)```", page, re.DOTALL)
    curve, thirds, along_row, bands, by_seat = (read(text, CAR) for text in examples)
    assert along_row.name == thirds.name
    assert along_row.level.tolist() == thirds.level.tolist()
    assert (by_seat.level.tolist(), by_seat.target.tolist()) == ([78, 74, 80, 75], [0, 0, 1, 1])
    assert (len(curve.name), levels_by_name(curve)["40 Hz"]) == (282, 39)
    assert (thirds.level.tolist(), thirds.target.tolist()) == ([74, 73, 70, 76, 75.5], [0, 0, 0, 1, 1])
    assert bands.name == ["boom", "boom", "overall dB(A)", "drum", "overall dB(A)"]
    assert bands.conditions[:, 0] == approx([50, 80, np.nan, np.nan, np.nan], nan_ok=True)


def test_a_limit_for_all_seats_and_one_for_a_seat_both_hold():
    limit = read_limit(pd.DataFrame({"seat": ["all", "Rear"], "band": "boom", "limit [dB]": [70, 66]}), CAR)
    assert sorted(zip(limit.target, limit.level, strict=True)) == [(0, 70), (1, 66), (1, 70)]
