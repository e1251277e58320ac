"""Brüel & Kjær PULSE ASCII: for each function, rows of `Name: value`, then rows of index, axis and values."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io import size_limits
from rnbench.io.axes import counts_rows
from rnbench.io.cells import Cell, Row, is_number, read_numbers, text, to_number
from rnbench.io.curves import Curve, Fact, kind_of, left_out, tell_apart
from rnbench.io.formats import properties
from rnbench.io.tables import RawTable
from rnbench.utils.errors import InputError
from rnbench.utils.names import key

_SIGNATURE = {"header size:", "pulse version:", "x-axis size:"}
_REQUIRED = ("X-Axis size", "X-Axis unit", "Function")


class _Header:
    """The rows of `Name: value` above one function."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows: dict[str, tuple[int, str]] = {}
        for number, cells in rows:
            name, *values = _words(cells)
            # The footer of the function before comes first, so the later of two rows of one name counts.
            self.rows[key(name).rstrip(" :")] = (number, values[0] if values else "")

    def __getitem__(self, name: str) -> str:
        return self.rows.get(key(name), (0, ""))[1]

    def number(self, name: str) -> float:
        """The number in a row, which is not finite if the row is missing or holds none."""
        return to_number(self[name], "," if "," in self[name] else ".")


def is_pulse(table: RawTable) -> bool:
    """Whether a table opens as PULSE's exports do."""
    return len(_SIGNATURE & {key(text(next(filter(text, cells)))) for _, cells in table.head[:40]}) > 1


def pulse_curves(table: RawTable, mark: str | None = None) -> list[Curve]:
    """A curve for each function. `mark` is the decimal mark, which the header states if it is None."""
    curves: list[Curve] = []
    header = _Header([])
    for is_data, rows in groupby(table.rows(), lambda row: is_number(next(filter(text, row[1])))):
        if is_data:
            curves.append(_function(header, rows, mark))
            header = _Header([])
        else:
            header = _Header(list(rows))
        size_limits.check(len(curves), size_limits.CURVES, "curves or more")
    if header["Header Size"]:
        raise InputError("It is cut short: its last header has no values. Export it again.")
    tell_apart(curves)
    return curves


def _words(cells: list[Cell]) -> list[str]:
    return list(filter(None, map(text, cells)))


def _function(header: _Header, rows: Iterator[Row], mark: str | None) -> Curve:
    """The curve of one header and the rows of numbers under it."""
    if missing := [name for name in _REQUIRED if not header[name]]:
        raise InputError(
            f"Row {next(rows)[0]} has no PULSE header with {missing[0]!r} above it, or the row before it is faulty. "
            "Export it again."
        )
    if 1 < (slices := header.number("Z-Axis size")) < math.inf:
        return left_out(header["Signal"], f"a series of {slices:g} spectra")
    return _curve(header, *_columns(header, rows, mark))


def _columns(header: _Header, rows: Iterator[Row], mark: str | None) -> tuple[Array, Array, Array]:
    """The row numbers, axis and values of one function."""
    first = next(rows)
    indent = next(index for index, cell in enumerate(first[1]) if text(cell))
    width = 4 if key(header["Data Type"]) == "complex" else 3
    if (held := len(_words(first[1]))) != width:
        raise InputError(
            f"Row {first[0]} has {held} numbers, where PULSE writes {width} for one function: "
            "its index, axis and value. Export one spectrum for each signal, with tabs between the columns."
        )
    mark = mark or ("," if header["Decimal Symbol"] == "," else ".")
    numbers, values = read_numbers(chain([first], rows), indent + width, mark)
    index, x, real, *imaginary = values[:, indent:].T
    if len(index) > 1 and not counts_rows(index):
        raise InputError(f"Its index jumps at row {numbers[(np.diff(index) != 1).argmax() + 1]}. Export it again.")
    return numbers, x, real + 1j * imaginary[0] if imaginary else real


def _curve(header: _Header, rows: Array, x: Array, y: Array) -> Curve:
    kind = kind_of(header["Function"], header["X-Axis unit"])
    x_unit = unit_labels.unit_of(header["X-Axis unit"])
    x_factor = x_unit.factor if x_unit else 1.0
    stated = [fact for name, (row, value) in header.rows.items() for fact in properties.facts(name, value, row)]
    declared, _ = properties.take_axis(stated, x_factor)
    is_banded = key(header["X-Axis type"]).startswith("log")
    is_power = kind == "spectrum" and key(header["Power"]) == "true"
    name = header["Signal"] or header["Function"]
    curve = Curve(
        name,
        kind,
        y,
        x * x_factor,
        unit=header["PowerUnit"] if is_power else header["AmplitudeUnit"] or header["SignalUnit"],
        aliases=tuple(filter(None, [header["Title"], f"{name} {header['Function']}"])),
        rows=rows,
        declared=replace(declared, step=None) if is_banded else declared,
    )
    if kind == "spectrum":
        said = _conventions(header, is_power) | (_bands(x) if is_banded else _lines(header))
        curve.facts += [Fact(name, value, "its header") for name, value in said.items()]
    return curve


def _conventions(header: _Header, is_power: bool) -> dict[str, object]:
    """What the header settles for any spectrum. The rest is left for the manifest to state."""
    said: dict[str, object] = {}
    if is_power:
        said |= {"spectrum": "psd" if key(header["PowerUnit"]).endswith("/hz") else "power", "scaling": "rms"}
    if header.number("Weight") == 0:
        said["weighting"] = "none"
    return said


def _lines(header: _Header) -> dict[str, object]:
    """An FFT line holds the power of a band that is `NBW` lines wide."""
    bandwidth = header.number("NBW")
    return {"window_correction": "amplitude", "noise_bandwidth": bandwidth} if 1 <= bandwidth <= 10 else {}


def _bands(x: Array) -> dict[str, object]:
    """The width of the bands, if every step of the axis is the same whole fraction of an octave."""
    steps = np.diff(np.log2(x))
    if not len(steps) or not (np.isfinite(steps) & (steps > 0)).all():
        return {}
    per_octave = round(1 / steps.mean())
    return {"line_width": f"1/{per_octave} octave"} if np.allclose(steps * per_octave, 1, atol=0.15) else {}
