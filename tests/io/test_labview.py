import re

import numpy as np
import pytest

from rnbench import InputError
from rnbench.data.spectra import power_sum
from rnbench.io import size_limits
from rnbench.io.formats import lvm as lvm_reader
from rnbench.io.inspection import inspect
from rnbench.io.readers import read_curves
from tests.io.vendors import lvm, tdms
from tests.io.writing import FREQ, PLAIN, imported, levels_of, write

TIME = np.arange(1024) / 1024
TONE = 2**0.5 * np.sin(2 * np.pi * 30 * TIME)  # 1 Pa RMS
EAR, HUB = ("Ear", "Pa", TONE), ("Hub", "m/s^2", TONE / 2)


def check_signals(path):
    table = inspect(path)
    assert table[["name", "unit", "kind"]].to_numpy().tolist() == [["Ear", "Pa", "time"], ["Hub", "m/s^2", "time"]]
    np.testing.assert_allclose(table["rate"], 1024)
    np.testing.assert_allclose([curve.y for curve in read_curves(path)], [TONE, TONE / 2], atol=1e-8)


@pytest.mark.parametrize("x_columns", ["No", "One", "Multi"])
@pytest.mark.parametrize("segments", [1, 4])
@pytest.mark.parametrize(("separator", "mark"), ["\t.", "\t,", ",."])
def test_lvm_in_every_form(tmp_path, monkeypatch, x_columns, segments, separator, mark):
    monkeypatch.setattr(lvm_reader, "_CELLS_AT_ONCE", 500)
    check_signals(write(tmp_path / "a.lvm", lvm([EAR, HUB], 1 / 1024, x_columns, segments, separator, mark)))


def test_lvm_is_known_by_its_first_line_too(tmp_path):
    check_signals(write(tmp_path / "a.txt", lvm([EAR, HUB], 1 / 1024).replace("\r\n", "  \n")))


def test_lvm_without_the_tabs_at_the_ends_of_its_rows(tmp_path):
    check_signals(write(tmp_path / "a.lvm", re.sub(r"\t+\r", "\r", lvm([EAR, HUB], 1 / 1024, "Multi"))))


def test_a_rounded_time_step_needs_the_rate_stated(tmp_path):
    content = lvm([EAR], 0.000977)
    with pytest.raises(InputError, match=r"time step is rounded to 0\.000977 s.*`rate`"):
        levels_of(tmp_path, ".lvm", content)
    with pytest.raises(InputError, match="but 1000 Hz is stated"):
        levels_of(tmp_path, ".lvm", content, rate=1000)
    assert power_sum(levels_of(tmp_path, ".lvm", content, rate=1024)) == pytest.approx(93.9794, abs=1e-4)
    assert read_curves(write(tmp_path / "a.lvm", lvm([EAR], 0.0005)))[0].rate == 2000


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        (".lvm", lvm([("Ear", "Pa", np.ones(11))], 2, dimension="Frequency", start=20)),
        (".tdms", tdms([("Ear", "Pa", np.ones(11))], wf_increment=2.0, wf_start_offset=20.0, wf_xunit_string="Hz")),
        (".tdms", tdms([("Ear", "Pa", np.ones(11)), ("Frequency", "kHz", FREQ / 1000)])),
    ],
    ids=range(3),
)
def test_spectra(tmp_path, suffix, content):
    np.testing.assert_allclose(levels_of(tmp_path, suffix, content, **PLAIN), 93.9794)


@pytest.mark.parametrize(
    "content", [tdms([EAR, HUB], wf_increment=1 / 1024), tdms([EAR, ("Time", "s", TIME), HUB])], ids=range(2)
)
def test_tdms_waveforms_and_channels_beside_their_times(tmp_path, content):
    check_signals(write(tmp_path / "a.tdms", content))


def test_tdms_counts_are_scaled_as_the_file_says(tmp_path):
    scale = {"Scale_Type": "Linear", "Linear_Slope": 1e-4, "Linear_Y_Intercept": 0.0}
    properties = {f"NI_Scale[0]_{name}": value for name, value in scale.items()} | {"NI_Number_Of_Scales": 1}
    content = tdms([("Ear", "Pa", (TONE * 1e4).round().astype(np.int16))], wf_increment=1 / 1024, **properties)
    assert power_sum(levels_of(tmp_path, ".tdms", content)) == pytest.approx(93.9794, abs=1e-3)


def test_tdms_groups_count_as_sheets(tmp_path):
    write(tmp_path / "all.tdms", b"".join(tdms([EAR], f"B{n} run 1", wf_increment=1 / 1024) for n in (1, 2)))
    dataset = imported(tmp_path, runs={"files": "all.tdms", "sheet": "{build} run {run}"}).dataset
    assert dataset.sample.tolist() == ["B1-1", "B2-1"]


@pytest.mark.parametrize(
    ("suffix", "content", "cause"),
    [
        (".lvm", lvm([EAR], 1 / 1024)[:-300], "cut short: 'Ear' declares 1,024 samples"),
        (".lvm", lvm([EAR], 1 / 1024, "One").replace("Delta_X\t0.0009765625", "Delta_X\t0.002"), "step of 0.002"),
        (".lvm", lvm([("Ear", "Pa", [*TONE[:9], "n/a", *TONE[10:]])], 1 / 1024), "point 10 is blank"),
        (".lvm", lvm([("Ear", "Pa", TONE + 0.5)], 1 / 1024, separator=",", mark=","), "decimal commas"),
        (".lvm", "0.1\t0.2\n", "not a LabVIEW measurement file"),
        (".tdms", tdms([EAR], wf_increment=1 / 1024)[:-800], "cut short"),
        (".tdms", tdms([EAR], wf_increment=1.0), "`rate`"),
        (".tdms", "Hz,mic\n20,1\n" * 9, "not a TDMS file"),
    ],
    ids=range(8),
)
def test_what_cannot_be_settled_is_refused(tmp_path, suffix, content, cause):
    with pytest.raises(InputError, match=cause):
        levels_of(tmp_path, suffix, content)


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [("a.tdms", tdms([EAR]), "POINTS"), ("a.lvm", lvm([EAR], 1 / 1024), "CELLS")],
    ids=range(2),
)
def test_limits_hold(tmp_path, monkeypatch, name, content, limit):
    monkeypatch.setattr(size_limits, limit, 1000)
    with pytest.raises(InputError, match="the limit is 1,000"):
        inspect(write(tmp_path / name, content))
