"""Reads universal files (UFF).

A file is a sequence of numbered sets, each between two lines of "-1". Three kinds of set are read:

- Set 58 holds one function, which is UFF's word for a signal or spectrum. Set 58b holds its numbers in binary.
- Set 164 gives the system of units of the functions after it.
- Set 1858 holds the qualifiers of one function: its weighting, window and scaling.

A set 58 has a header of eleven records (lines) with fields of fixed width. In outline:

        -1
        58
    Driver's ear                            records 1 to 5: ID lines, with the title first and the date third
    ...
       12 ... Ear    1   0 NONE    0   0    record 6: the function type, the response point, the reference point
        2   401   1   0.0E+00   2.0E+00     record 7: the type and number of values, and the axis's start and step
       18 ... Frequency     Hz              record 8: the quantity code and the unit of the axis
       15 ... Pressure      Pa              record 9: the same for the values
    ...                                     records 10 and 11: the same for the denominator, and for a z axis
      1.25000E-03  2.50000E-03 ...
        -1

`uff_sets` splits the file and reads the numbers. This module interprets the headers, and `read_uff` returns a curve
for each function.

A `Fact` is one convention that the file states, such as its weighting, with the place that states it. A curve's `kind`
is "time", "spectrum", or a description such as "FRF" for a function that cannot become a channel of levels.

A curve is one named signal, spectrum or column of numbers, as the file holds it. Its `aliases` are other names by which
the user may select it.
"""

import codecs
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io.curves import CROSS_SPECTRUM, SIMULATED, Curve, Fact, make_names_unique
from rnbench.io.formats.headings import si_factor
from rnbench.io.formats.uff_numbers import parse_integer
from rnbench.io.formats.uff_sets import HEADER_LINES, Qualifiers, RawFunction, UnitSystem, locating_errors, read_sets
from rnbench.utils.errors import InputError
from rnbench.utils.text import decode


class _Quantity(NamedTuple):
    """A physical quantity, whose unit is length ** length_exponent * force ** force_exponent, apart from seconds."""

    name: str
    length_exponent: int
    force_exponent: int


class _Point(NamedTuple):
    """A measurement point. Its direction is 0 for a scalar, or else 1 to 6 for `_DIRECTIONS`, with a sign."""

    name: str
    node: int
    direction: int


class _AxisDescription(NamedTuple):
    """One of the records 8 to 11."""

    quantity_code: int  # zero if it is unknown or absent
    unit: str  # its label, such as "Pa", or an empty string


# The codes of function types in record 6.
_GENERAL_FUNCTION = 0
_PSD_FUNCTION = 9
_KINDS_BY_FUNCTION_TYPE = {
    1: "time",
    2: "spectrum",  # an autospectrum
    3: CROSS_SPECTRUM,
    4: "FRF",  # a frequency response function
    6: "coherence",
    _PSD_FUNCTION: "spectrum",
    12: "spectrum",  # a spectrum that is not further specified
}
_DIRECTIONS = ("X", "Y", "Z", "RX", "RY", "RZ")

# The quantity codes of an axis, in record 8. Zero means unknown.
_FREQUENCY_CODE = 18
_AXIS_QUANTITIES = {0: "", 17: "time", _FREQUENCY_CODE: "frequency"}
# The quantity codes of the values, in record 9.
_VALUE_QUANTITIES = {
    8: _Quantity("displacement", 1, 0),
    9: _Quantity("force", 0, 1),
    11: _Quantity("velocity", 1, 0),
    12: _Quantity("acceleration", 1, 0),
    13: _Quantity("force", 0, 1),
    15: _Quantity("pressure", -2, 1),
    21: _Quantity("pressure", -2, 1),
}

# Matches a point in record 6, such as " Hub               12  -3". The look-ahead finds the last digits of the node and
# of the direction, whose fields are 10 and 4 wide, so the name before them may have any length.
_POINT_FIELDS = re.compile(r"(?P<name>.{0,11})(?=.{9}\d.{3}\d) *(?P<node>-?\d+) +(?P<direction>-?[0-6])(?!\d)")
# In record 6, the reference point stands this many columns after the response point, in the same layout.
_REFERENCE_POINT_OFFSET = 25
# A point's name has a field of ten bytes. One of this many bytes or more may have been cut off: a cut name has only
# nine if its tenth byte was a space.
_POSSIBLY_CUT_NAME_BYTES = 9


def read_uff(path: Path, encoding: str | None = None) -> list[Curve]:
    """Return a curve for each function. `encoding` is that of the names and units. By default it is detected."""
    content = path.read_bytes()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # An editor has saved the file as UTF-16, but the sets are found by their ASCII bytes.
        content = decode(content, encoding).encode()
        encoding = "utf-8"
    functions, qualifiers = read_sets(content)
    headers = _decode_headers(functions, encoding)
    curves = []
    for function, header in zip(functions, headers, strict=True):
        with locating_errors(function.opening):
            curves.append(_make_curve(function, header))
    _apply_qualifiers(curves, qualifiers)
    _make_names_unique(curves, second_id_lines=[_field_text(header[1]) for header in headers])
    return curves


def _decode_headers(functions: list[RawFunction], encoding: str | None) -> list[list[str]]:
    """Return the eleven lines of each function's header as text."""
    # The headers are decoded together, because a single name is too short to show its encoding.
    all_headers = b"".join(function.header for function in functions)
    lines = decode(all_headers.replace(b"\0", b" "), encoding).split("\n")
    headers = [lines[start : start + HEADER_LINES] for start in range(0, len(lines) - 1, HEADER_LINES)]
    if len(headers) != len(functions):
        raise InputError(f"Its headers are not text in {encoding}. Correct `encoding`.")
    return headers


def _apply_qualifiers(curves: list[Curve], qualifiers: list[Qualifiers]) -> None:
    """Add the facts of each set 1858 to its function. The set should come first, but some programs write it after."""
    if not qualifiers:
        return
    # If no function follows the last set 1858, these sets come after their functions. If the first of them also has no
    # function before it, they come first after all, and the last function is missing.
    follow_their_functions = qualifiers[-1].functions_before == len(curves)
    if follow_their_functions and qualifiers[0].functions_before == 0:
        raise InputError("It is cut short: its last set 1858 has no function. Export it again.")
    for functions_before, facts in qualifiers:
        index = functions_before - 1 if follow_their_functions else functions_before
        curves[index].facts += facts


def _make_curve(function: RawFunction, header: list[str]) -> Curve:
    """Return the curve of a set 58, given the text of its eleven header lines."""
    *id_lines, points_record, _, x_record, y_record, denominator_record, _ = header
    function_type = parse_integer(points_record[:5])
    x_axis = _parse_axis(x_record)
    y_axis = _parse_axis(y_record)
    kind = _curve_kind(function_type, x_axis, denominator_record)
    x, rate = _axis_or_rate(function, kind, si_factor(x_axis.unit))
    response_point = _parse_point(points_record)
    name, *aliases = _names(_field_text(id_lines[0]), response_point)

    points = [response_point]
    if kind == CROSS_SPECTRUM:
        # Without a readable reference point, the cross-spectrum is left out later, and the other curves stay usable.
        with suppress(ValueError):
            points.append(_parse_point(points_record[_REFERENCE_POINT_OFFSET:]))
    curve = Curve(
        name,
        kind,
        function.y,
        x,
        rate=rate,
        unit=y_axis.unit,
        aliases=tuple(aliases),
        simulated=any(SIMULATED in line for line in id_lines),
        # These two are only compared between curves. `started` shows which signals were recorded together, and `points`
        # links a cross-spectrum to the autospectra of its two channels.
        started=f"{_field_text(id_lines[2])} {function.x_start:g}",
        points=tuple(repr(tuple(point)) for point in points),
    )
    if function_type == _PSD_FUNCTION:
        curve.mark_as_density(origin="its function type")
    if curve.is_measurement and y_axis.quantity_code in _VALUE_QUANTITIES:
        curve.facts += _quantity_facts(y_axis, function.unit_system)
    return curve


def _curve_kind(function_type: int, x_axis: _AxisDescription, denominator_record: str) -> str:
    """Return a curve's kind: "time", "spectrum", or a description of what else it is."""
    kind = _KINDS_BY_FUNCTION_TYPE.get(function_type, f"function type {function_type}")
    x_unit = unit_labels.unit_of(x_axis.unit)
    if x_unit:
        x_quantity = x_unit.quantity
    else:
        x_quantity = x_axis.unit or _AXIS_QUANTITIES.get(x_axis.quantity_code, f"code {x_axis.quantity_code}")

    # A general function is known by its axis, unless it has a denominator, as a transfer function does.
    if function_type == _GENERAL_FUNCTION and not _parse_axis(denominator_record).quantity_code:
        return {"time": "time", "frequency": "spectrum"}.get(x_quantity, kind)
    if kind == "spectrum" and x_axis.quantity_code != _FREQUENCY_CODE and x_quantity not in ("frequency", ""):
        return f"spectrum against {x_quantity}"
    return kind


def _axis_or_rate(function: RawFunction, kind: str, x_factor: float) -> tuple[Array | None, float | None]:
    """Return the axis in SI units and None or, for an evenly sampled time signal, None and its rate in Hz."""
    # The file stores `x` only for an uneven axis. `x_factor` converts from the axis's unit to SI units.
    if function.x is not None:
        return x_factor * function.x.astype(float), None
    if kind == "time" and function.x_step > 0:
        return None, 1 / function.x_step / x_factor
    return x_factor * (function.x_start + function.x_step * np.arange(len(function.y))), None


def _field_text(field: str) -> str:
    """Return the text of a field. UFF writes "NONE" for an empty one."""
    text = field.strip()
    return "" if text.upper() == "NONE" else text


def _parse_point(record: str) -> _Point:
    """Return the response point of record 6, whose name, node (number) and direction stand in columns 30 to 55."""
    record = record.ljust(55)
    # Some programs pad a name to its width in bytes, not in characters, which shifts the numbers after it.
    match = _POINT_FIELDS.match(record, 30)
    if match:
        return _Point(_field_text(match["name"]), int(match["node"]), int(match["direction"]))
    node = parse_integer(record[41:51].strip() or "0")
    direction = parse_integer(record[51:55].strip() or "0")
    return _Point(_field_text(record[30:41]), node, direction)


def _parse_axis(record: str) -> _AxisDescription:
    """Parse one of the records 8 to 11, which has a code up to column 10, a label from 26, and a unit from 46."""
    quantity_code = parse_integer(record[:10])
    if record[:46].isascii():
        return _AxisDescription(quantity_code, _field_text(record[46:]))
    # A label that is padded in bytes is shorter in characters, so the unit starts after the gap that follows it.
    _, _, unit = record[26:].strip().partition("  ")
    return _AxisDescription(quantity_code, _field_text(unit))


def _quantity_facts(y_axis: _AxisDescription, unit_system: UnitSystem | None) -> list[Fact]:
    """Return what a function's quantity code and the file's system of units say about its values."""
    quantity = _VALUE_QUANTITIES[y_axis.quantity_code]
    facts = [Fact("quantity", quantity.name, "its quantity code")]
    if unit_system and _unit_system_applies(unit_system, y_axis.unit):
        # A set 164 gives the file's units per SI unit, so the negative exponents give the factor to SI units.
        factor = unit_system.length**-quantity.length_exponent * unit_system.force**-quantity.force_exponent
        facts.append(Fact("unit", unit_labels.LinearUnit(quantity.name, factor), "its set 164"))
    return facts


def _unit_system_applies(unit_system: UnitSystem, unit_label: str) -> bool:
    """Return whether a set 164 counts as a statement about the unit of a function with this label."""
    if not unit_label:
        return True
    # Many programs write a set 164 for SI whatever they export, so only another system can contradict a label.
    if unit_system == UnitSystem(length=1, force=1):
        return False
    # The unit g belongs to no system.
    return unit_labels.unit_of(unit_label) not in (None, unit_labels.unit_of("g"))


def _names(title: str, point: _Point) -> list[str]:
    """Return the names of a function, with the best one first and the one that has the node's number last."""
    if abs(point.direction) > len(_DIRECTIONS):
        raise ValueError(f"its direction is {point.direction}")
    direction = ""
    if point.direction:
        sign = "+" if point.direction > 0 else "-"
        direction = f":{sign}{_DIRECTIONS[abs(point.direction) - 1]}"
    numbered_name = f"{point.name} {point.node}{direction}".strip()
    if not point.name:
        return [title or numbered_name, numbered_name]

    directed_name = point.name + direction
    # The title often has the whole of a name that did not fit in its field.
    is_cut_off = len(point.name.encode()) >= _POSSIBLY_CUT_NAME_BYTES and title.startswith(point.name)
    best_name = title if is_cut_off else directed_name
    return [best_name, directed_name, point.name, title or point.name, numbered_name]


def _make_names_unique(curves: list[Curve], second_id_lines: list[str]) -> None:
    """Give each curve a name of its own. Where its point is not enough, add its quantity or its second ID line."""
    # `make_names_unique` renames a curve to the first alias that no other has, and returns those that have none.
    ambiguous_ids = {id(curve) for curve in make_names_unique(curves)}
    if not ambiguous_ids:
        return
    for curve, second_id_line in zip(curves, second_id_lines, strict=True):
        if id(curve) not in ambiguous_ids:
            continue
        names = dict.fromkeys((curve.name, *curve.aliases))
        for suffix in (curve.quantity, second_id_line):
            if suffix:
                curve.aliases += tuple(f"{name} {suffix}" for name in names)
    make_names_unique(curves)
