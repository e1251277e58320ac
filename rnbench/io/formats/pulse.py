"""Reads the ASCII export of Brüel & Kjær PULSE.

A file holds one function (PULSE's word for a spectrum or signal) after another. Each has a header of `Name: value`
rows, then rows of index, axis and value, and then a footer. Complex values take two columns.

    Header Size:    20
    X-Axis size:    401
    X-Axis unit:    Hz
    Function:       Autospectrum
    Power:          True
    PowerUnit:      Pa²
    Signal:         Ear
    1       0.0     1.2E-04
    2       2.0     3.4E-04
    TagsBegin:

`pulse_curves` returns a curve for each function, with the conventions that its header states.

A convention is anything that is needed to turn the numbers into levels in dB, such as their weighting. Each is stored
as a `Fact`, with its origin. The manifest is the YAML file in which the user states what the measurement files do not.
A `Row` is a row's number in the file, and its cells.

A curve is one named signal, spectrum or column of numbers, as the file holds it. Its `aliases` are other names by which
the user may select it. A "left out" curve is a placeholder, which tells the user why some numbers were not used.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from rnbench.data import Array
from rnbench.io import size_limits
from rnbench.io.axes import is_row_index
from rnbench.io.cells import Cell, Row, read_numbers, text
from rnbench.io.curves import Curve, Fact, curve_kind, left_out_curve, make_names_unique
from rnbench.io.formats import properties
from rnbench.io.formats.headings import si_factor
from rnbench.io.formats.table_layout import starts_with_number
from rnbench.io.tables import RawTable
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name

# A table is a PULSE export if two of these names start rows near its top.
_SIGNATURE_NAMES = {"header size:", "pulse version:", "x-axis size:"}
_SIGNATURE_ROWS = 40
_REQUIRED_PROPERTIES = ("X-Axis size", "X-Axis unit", "Function")
# In spectral lines. `NBW` is the window's equivalent noise bandwidth. That of the common windows is from 1 to about 4,
# so a larger value is not trusted.
_MAX_NOISE_BANDWIDTH = 10
# As a fraction of a band. The steps between nominal centres, such as 100, 125 and 160 Hz, are not exactly equal.
_BAND_STEP_TOLERANCE = 0.15


class _Header:
    """The `Name: value` rows above one function. `header[name]` is the value, or an empty string.

    Attributes:
        rows: The row number and the value of each property, by the `normalise_name` of its name.
    """

    def __init__(self, rows: list[Row]) -> None:
        self.rows: dict[str, tuple[int, str]] = {}
        for row_number, cells in rows:
            name, *values = _filled_texts(cells)
            # The footer of the previous function comes first, so the later of two rows with one name counts.
            self.rows[normalise_name(name).rstrip(" :")] = (row_number, values[0] if values else "")

    def __getitem__(self, name: str) -> str:
        _, value = self.rows.get(normalise_name(name), (0, ""))
        return value

    def number(self, name: str) -> float:
        """Return a property as a number, which is not finite if the row is missing or holds no number."""
        return properties.header_number(self[name])


def is_pulse(table: RawTable) -> bool:
    """Return whether a table starts as PULSE's exports do."""
    first_cells = [next(filter(text, cells)) for _, cells in table.head[:_SIGNATURE_ROWS]]
    row_names = {normalise_name(text(cell)) for cell in first_cells}
    return len(_SIGNATURE_NAMES & row_names) >= 2


def pulse_curves(table: RawTable, mark: str | None = None) -> list[Curve]:
    """Return a curve for each function. `mark` is the decimal mark. By default, each header states it."""
    curves: list[Curve] = []
    header = _Header([])
    for is_data, rows in groupby(table.rows(), lambda row: starts_with_number(row[1])):
        if is_data:
            curves.append(_read_function(header, rows, mark))
            header = _Header([])
        else:
            header = _Header(list(rows))
        size_limits.check(len(curves), size_limits.CURVES, "curves or more")
    # The rows after the last numbers should be only a footer, which has no such property.
    if header["Header Size"]:
        raise InputError("It is cut short: its last header has no values. Export it again.")
    make_names_unique(curves)
    return curves


def _filled_texts(cells: list[Cell]) -> list[str]:
    return list(filter(None, map(text, cells)))


def _read_function(header: _Header, rows: Iterator[Row], mark: str | None) -> Curve:
    """Return the curve of one header and the rows of numbers under it."""
    for name in _REQUIRED_PROPERTIES:
        if not header[name]:
            row_number, _ = next(rows)
            raise InputError(
                f"Row {row_number} has no PULSE header with {name!r} above it, or the row before it is faulty. "
                "Export it again."
            )
    # The Z axis counts the spectra of a series, such as a waterfall. A missing row gives NaN, which fails the test.
    spectrum_count = header.number("Z-Axis size")
    if 1 < spectrum_count < math.inf:
        return left_out_curve(header["Signal"], f"a series of {spectrum_count:g} spectra")
    row_numbers, x, y = _read_points(header, rows, mark)
    return _make_curve(header, row_numbers, x, y)


def _read_points(header: _Header, rows: Iterator[Row], mark: str | None) -> tuple[Array, Array, Array]:
    """Return the row numbers, the axis and the values of one function, each [points]."""
    first_row = next(rows)
    first_row_number, first_cells = first_row
    is_complex = normalise_name(header["Data Type"]) == "complex"
    expected_count = 4 if is_complex else 3
    count = len(_filled_texts(first_cells))
    if count != expected_count:
        raise InputError(
            f"Row {first_row_number} has {count} numbers, where PULSE writes {expected_count} for one function: "
            "its index, axis and value. Export one spectrum for each signal, with tabs between the columns."
        )

    first_column = next(column for column, cell in enumerate(first_cells) if text(cell))
    if not mark:
        mark = "," if header["Decimal Symbol"] == "," else "."
    row_numbers, values = read_numbers(chain([first_row], rows), first_column + expected_count, mark)
    index, x, real, *imaginary = values[:, first_column:].T
    if len(index) > 1 and not is_row_index(index):
        first_jump = (np.diff(index) != 1).argmax() + 1
        raise InputError(f"Its index jumps at row {row_numbers[first_jump]}. Export it again.")
    y = real + 1j * imaginary[0] if is_complex else real
    return row_numbers, x, y


def _make_curve(header: _Header, row_numbers: Array, x: Array, y: Array) -> Curve:
    kind = curve_kind(header["Function"], header["X-Axis unit"])  # such as "time", "spectrum" or "FRF"
    x_factor = si_factor(header["X-Axis unit"])  # to s or Hz
    # The declared axis is the start, step and number of points according to the header, to check the curve against.
    declared_axis, _ = properties.split_off_axis(properties.parse_properties(header.rows), x_factor)
    has_octave_bands = normalise_name(header["X-Axis type"]).startswith("log")
    if has_octave_bands:
        # Octave bands have no constant step in Hz.
        declared_axis = replace(declared_axis, step=None)

    is_power = kind == "spectrum" and normalise_name(header["Power"]) == "true"
    amplitude_unit = header["AmplitudeUnit"] or header["SignalUnit"]
    name = header["Signal"] or header["Function"]
    aliases = [header["Title"], f"{name} {header['Function']}"]
    curve = Curve(
        name,
        kind,
        y,
        x * x_factor,
        unit=header["PowerUnit"] if is_power else amplitude_unit,
        aliases=tuple(alias for alias in aliases if alias),
        rows=row_numbers,
        declared=declared_axis,
    )
    if kind == "spectrum":
        conventions = _spectrum_conventions(header, is_power)
        conventions |= _octave_band_conventions(x) if has_octave_bands else _fft_conventions(header)
        curve.facts += [Fact(convention, value, "its header") for convention, value in conventions.items()]
    return curve


def _spectrum_conventions(header: _Header, is_power: bool) -> dict[str, object]:
    """Return the conventions that the header states for any spectrum. The manifest must state the others."""
    conventions: dict[str, object] = {}
    if is_power:
        conventions["spectrum"] = "psd" if normalise_name(header["PowerUnit"]).endswith("/hz") else "power"
        conventions["scaling"] = "rms"
    # Only the code for no weighting is interpreted. For any other, the manifest must state the weighting.
    if header.number("Weight") == 0:
        conventions["weighting"] = "none"
    return conventions


def _fft_conventions(header: _Header) -> dict[str, object]:
    """Return the window's correction. Each FFT line holds the power of a band that is `NBW` lines wide."""
    noise_bandwidth = header.number("NBW")
    if 1 <= noise_bandwidth <= _MAX_NOISE_BANDWIDTH:
        # "amplitude" says that the spectrum shows a tone at its true amplitude.
        return {"window_correction": "amplitude", "noise_bandwidth": noise_bandwidth}
    return {}


def _octave_band_conventions(centres: Array) -> dict[str, object]:
    """Return the width of the bands, if every step between their centres is the same whole fraction of an octave."""
    steps_in_octaves = np.diff(np.log2(centres))
    is_rising = np.isfinite(steps_in_octaves) & (steps_in_octaves > 0)
    if not len(steps_in_octaves) or not is_rising.all():
        return {}
    bands_per_octave = round(1 / steps_in_octaves.mean())
    if np.allclose(steps_in_octaves * bands_per_octave, 1, atol=_BAND_STEP_TOLERANCE):
        return {"line_width": f"1/{bands_per_octave} octave"}
    return {}
