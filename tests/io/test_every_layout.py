"""One campaign, written in any layout, gives the same levels or a refusal: never other numbers."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

from rnbench import InputError
from tests.io import vendors
from tests.io.vendors import G, mat, text
from tests.io.writing import PLAIN, imported, uff58, write

RATE = 128
TIME, F = np.arange(384) / RATE, np.arange(1.0, 51)
# Names that a reader could take for an axis, an index or a column of labels.
NAMES = ["Ear", "Hub", "Seat z", "F", "T", "Signal", "Sensor", "X", "Level", "N", "101", "Time lag", "Tür"]
PRESSURES = {"Pa": 1.0, "dB re 20 uPa": 2e-5, "dB(SPL)": 2e-5, "dB/1 [Pa]": 1.0}
ACCELERATIONS = {"m/s2": 1.0, "g": G, "dB re 1e-6 m/s2": 1e-6, "dB re 1 g": G}
LAYOUTS = []


@dataclass
class Column:
    """One channel of one run, as its file holds it."""

    name: str
    unit: str
    size: float  # of its unit or dB reference, in SI units
    si: np.ndarray  # the samples of a signal, or the RMS amplitude in each line

    @property
    def values(self):
        return 20 * np.log10(self.si / self.size) if self.unit.startswith("dB") else self.si / self.size

    @property
    def heading(self):
        return f"{self.name} [{self.unit}]"

    @property
    def si_unit(self):
        return "Pa" if self.unit in PRESSURES else "m/s2"

    @property
    def triple(self):
        return self.name, self.unit, self.values


@dataclass
class Style:
    places: list  # sort keys, which put the axis and the index anywhere among the other columns
    index: str | None  # the heading of the index column
    axis: str

    def arranged(self, axes, others):
        """Rows from columns, each of which is its cells from the top. The axes come in `others` if they are pairs."""
        columns = [*axes, *others]
        if self.index is not None:
            top = next(row for row, cell in enumerate(columns[0]) if not isinstance(cell, str))
            columns.append([self.index, *[""] * (top - 1), *range(1, len(columns[0]) - top + 1)])
        return [list(row) for row in zip(*(c for _, c in sorted(zip(self.places, columns, strict=False))), strict=True)]


def layout(suffix=None, signals=False, states_units=True):
    """Registers a writer. Without a suffix, it returns rows, which are saved as text or as a workbook."""
    return lambda writer: LAYOUTS.append(pytest.param(writer, suffix, signals, states_units, id=writer.__name__))


@layout()
def wide(columns, style):
    return style.arranged([[style.axis, *F]], [[each.heading, *each.values] for each in columns])


@layout()
def wide_with_a_row_of_units(columns, style):
    return style.arranged([["Frequency", "Hz", *F]], [[each.name, each.unit, *each.values] for each in columns])


@layout(signals=True)
def wide_signals(columns, style):
    return style.arranged([["Time [s]", *TIME]], [[each.heading, *each.values] for each in columns])


@layout(signals=True, states_units=False)
def wide_signals_without_units(columns, style):
    return style.arranged([["t", *TIME]], [[each.name, *each.values] for each in columns])


@layout()
def long(columns, style):
    points = [(f, each.name, each.unit, each.values[line]) for line, f in enumerate(F) for each in columns]
    headings = (style.axis, "Channel", "Unit", "Value")
    axis, *others = ([heading, *cells] for heading, cells in zip(headings, zip(*points, strict=True), strict=True))
    return style.arranged([axis], others)


@layout()
def a_row_for_each_channel(columns, style):
    return [["Channel", *F], *([each.heading, *each.values] for each in columns)]


@layout()
def pairs(columns, style):
    """Each axis but the first is shifted by a whole line more, so that a curve on another's axis would show."""
    cells = []
    for shift, each in enumerate(columns):
        cells += [[each.name, "Hz", *(F + shift)], ["", each.unit, *np.roll(each.values, -shift)]]
    if style.index is not None:
        cells.insert(0 if style.places[0] < 3 else len(cells), ["", style.index, *range(1, len(F) + 1)])
    return [list(row) for row in zip(*cells, strict=True)]


@layout()
def pulse(columns, style):
    return [row for each in columns for row in vendors.pulse_rows(each.name, F, 1.5 * each.si**2, each.si_unit)]


def simcenter(columns, style, pairs):
    curves = []
    for each in columns:
        if each.unit.startswith("dB") and each.si_unit == "Pa":
            curves.append(vendors.testlab_column(each.name, F, 20 * np.log10(each.si / 2e-5), "Pa", "dB"))
        elif each.unit.startswith("dB"):
            curves.append(vendors.testlab_column(each.name, F, each.values, each.si_unit, each.unit))
        else:
            curves.append(vendors.testlab_column(each.name, F, each.values, each.unit))
    rows = vendors.testlab_rows(*curves, pairs=pairs)
    if style.index is None:
        return rows
    index = [*[""] * (len(rows) - len(F) - 1), style.index, *range(1, len(F) + 1)]
    return [[number, *row] if style.places[0] < 3 else [*row, number] for number, row in zip(index, rows, strict=True)]


@layout()
def simcenter_on_one_axis(columns, style):
    return simcenter(columns, style, pairs=False)


@layout()
def simcenter_in_pairs(columns, style):
    return simcenter(columns, style, pairs=True)


@layout(".uff")
def uff(columns, style):
    return b"".join(uff58(each.values, name=each.name, unit=each.unit, code=0, start=1, step=1) for each in columns)


@layout(".mat")
def simcenter_mat(columns, style):
    structs = {}
    for number, each in enumerate(columns):
        label, factor = ("g", 1 / G) if each.size == G else (each.si_unit, 1.0)
        structs[f"Spectrum_{number}"] = vendors.simcenter_struct(
            [each.name], 1.0, each.si, label, factor, "", "Hz", 1.0
        )
    return mat(structs)


@layout(".mat")
def artemis_spectra(columns, style):
    return mat(vendors.artemis([each.triple for each in columns], F, "Hz"), "7.3")


@layout(".mat", signals=True, states_units=False)
def dewesoft(columns, style):
    return mat(vendors.dewesoft([each.triple for each in columns], RATE))


@layout(".mat", signals=True)
def pulse_recorder(columns, style):
    return mat(vendors.pulse_recorder([each.triple for each in columns], RATE))


@layout(".mat", states_units=False)
def nested_structs(columns, style):
    vectors = [("freq", F), *((each.name, each.values) for each in columns)]
    if style.index is not None:
        vectors.append(("index", np.arange(len(F))))
    return mat({"test": {"result": dict(v for _, v in sorted(zip(style.places, vectors, strict=False)))}})


@layout(".tdms", signals=True)
def tdms(columns, style):
    return vendors.tdms([each.triple for each in columns], wf_increment=1 / RATE)


@layout(".lvm", signals=True)
def lvm(columns, style):
    return vendors.lvm([each.triple for each in columns], 1 / RATE, "No" if style.index is None else "One")


STYLES = st.builds(
    Style,
    st.permutations(range(6)),
    st.sampled_from([None, None, "Index", "No.", "Point", "Zeile"]),
    st.sampled_from(["Frequency [Hz]", "f (Hz)", "Hz", "Freq", "f"]),
)
SAVED = st.sampled_from([(".csv", ",", "."), (".csv", ";", ","), (".txt", "\t", "."), (".xlsx", "", "")])


@pytest.mark.parametrize(("writer", "suffix", "signals", "states_units"), LAYOUTS)
def test_the_same_levels_or_a_refusal(writer, suffix, signals, states_units):
    outcomes = []
    # MATLAB's names are plain words.
    is_variable = suffix == ".mat" and not states_units
    names = [name for name in NAMES if not is_variable or (name.isascii() and name.isalpha())]

    def units(choices):
        return st.sampled_from([unit for unit in choices if not (signals and unit.startswith("dB"))])

    @given(
        st.lists(st.sampled_from(names), min_size=3, max_size=3, unique=True),
        st.tuples(units(PRESSURES), units(ACCELERATIONS), units(ACCELERATIONS)),
        st.permutations(range(3)),
        STYLES,
        SAVED,
        st.integers(0, 99),
    )
    def attempt(names, units, order, style, saved, seed):
        samples = np.random.default_rng(seed).normal(size=(2, 3, len(TIME)))
        power = signal.welch(samples, RATE, nperseg=RATE)[1][..., 1:51]
        own_suffix, separator, mark = (suffix, "", "") if suffix else saved
        runs = {"files": "{build}" + own_suffix} | ({} if signals or writer.__name__ == "pulse" else PLAIN)
        if not states_units:
            runs["channels"] = [{"name": name, "unit": unit} for name, unit in zip(names, units, strict=True)]
        with tempfile.TemporaryDirectory() as folder:
            for build, si in enumerate(samples if signals else power**0.5):
                columns = [Column(names[i], units[i], (PRESSURES | ACCELERATIONS)[units[i]], si[i]) for i in order]
                content = writer(columns, style)
                write(Path(folder, f"B{build}{own_suffix}"), text(content, separator, mark) if separator else content)
            try:
                result = imported(Path(folder), frequencies={"start": 10, "stop": 40, "step": 1}, runs=runs)
            except InputError:
                outcomes.append("refused")
                return
        outcomes.append("read")
        found = [channel.name.removeprefix("Data1_") for channel in result.dataset.channels]
        assert sorted(found) == sorted(names)
        expected = 10 * np.log10(power[..., 9:40] / np.array([4e-10, 1e-12, 1e-12])[:, None])
        np.testing.assert_allclose(result.dataset.X[:, list(map(found.index, names))], expected, atol=0.01)

    attempt()
    assert outcomes.count("read") > len(outcomes) / 2
