"""Makes curves from named arrays that have no header, as MAT and TDMS files hold them.

Given the arrays `f`, `ear` and `hub`, `find_axis` recognises `f` as the frequencies by its name. `curves_along` then
makes a spectrum of each of the other two. A matrix gives a curve for each of its rows or columns.

The name of an array is interpreted like a column's `Heading`. For "f_Hz", its `text` is the whole name, its `unit` is
"Hz", and its `axis_unit` holds the quantity (frequency) and the factor to SI units. A "left out" curve is a
placeholder, which tells the user why some numbers were not used.
"""

from typing import NamedTuple

from rnbench.data import Array
from rnbench.data.unit_labels import LinearUnit
from rnbench.io import size_limits
from rnbench.io.axes import is_ordered, is_ramp, times_in_seconds
from rnbench.io.curves import KIND_BY_AXIS_QUANTITY, Curve, left_out_curve
from rnbench.io.formats.columns import is_index
from rnbench.io.formats.headings import AxisEvidence, Heading, parse_heading
from rnbench.utils.errors import InputError


class Axis(NamedTuple):
    """What a set of vectors runs along.

    Attributes:
        kind: The kind of the curves: "spectrum", "time", or "values" if nothing is known.
        x: The frequencies in Hz or the times in s, [points], if a vector holds them.
        rate: The sample rate in Hz, if the file states one.
        name: The name of the vector that `x` comes from.
    """

    kind: str = "values"
    x: Array | None = None
    rate: float | None = None
    name: str = ""


class _Candidate(NamedTuple):
    """A vector that is named like frequencies or times."""

    heading: Heading
    unit: LinearUnit
    values: Array


def find_axis(arrays: dict[str, Array], rate: float | None = None) -> Axis:
    """Return the axis among some named arrays: the first vector that is named like one and is in order.

    Args:
        arrays: The arrays by their names.
        rate: The sample rate in Hz, if the file states one. Without an axis vector, it makes the curves time signals.

    Raises:
        InputError: If both a vector of times and one of frequencies could be the axis.
    """
    candidates = _axis_candidates(arrays)
    if not candidates:
        return Axis(kind="time" if rate else "values", rate=rate)
    chosen, *rivals = candidates
    for rival in rivals:
        # A rival of another length cannot be the axis of the same curves, so it causes no ambiguity.
        if rival.unit.quantity != chosen.unit.quantity and len(rival.values) == len(chosen.values):
            raise InputError(
                f"Both {chosen.heading.text!r} and {rival.heading.text!r} could be its axis. Save only one."
            )
    x = chosen.unit.factor * chosen.values.astype(float)
    if chosen.unit.quantity == "time" and not chosen.heading.unit:
        # Times without a unit may be MATLAB day numbers.
        x = times_in_seconds(x, rate)
    return Axis(KIND_BY_AXIS_QUANTITY[chosen.unit.quantity], x, rate, chosen.heading.text)


def _axis_candidates(arrays: dict[str, Array]) -> list[_Candidate]:
    """Return the real vectors that are named like an axis and are in order: nearly all their steps go one way.

    If there are none, return those that are explicitly named as an axis. They are refused later, for their order.
    """
    in_order = []
    out_of_order = []
    for name, values in arrays.items():
        heading = parse_heading(name)
        if not heading.axis_unit or values.ndim != 1 or values.dtype.kind == "c":
            continue
        candidate = _Candidate(heading, heading.axis_unit, values)
        if is_ordered(values):
            in_order.append(candidate)
        elif heading.axis_evidence == AxisEvidence.EXPLICIT:
            out_of_order.append(candidate)
    return in_order or out_of_order


def numbered_names(name: str, count: int) -> list[str]:
    """Return names for the curves of one array: "hub" for a single curve, or else "hub 1", "hub 2" and so on."""
    size_limits.check(count, size_limits.CURVES, "curves")
    if count == 1:
        return [name]
    return [f"{name} {number}" for number in range(1, count + 1)]


def curves_along(axis: Axis, name: str, array: Array, unit: str = "") -> list[Curve]:
    """Return a curve for a vector, or for each row or column of a matrix. What does not fit the axis is left out."""
    # Without an axis vector, the longer dimension of a matrix is taken to run along the curves.
    points = max(array.shape) if axis.x is None else len(axis.x)
    size_limits.check(points, size_limits.POINTS, "points")
    if array.ndim > 2:
        return [left_out_curve(name, f"an array of {array.ndim} dimensions")]
    if points not in array.shape:
        return [left_out_curve(name, f"not as long as {axis.name}")]
    # This is "a phase" or "a coherence" if the name says so, and otherwise empty.
    phase_or_coherence = Heading(name=name, text=name, unit=unit).phase_or_coherence
    if phase_or_coherence and axis.kind == "spectrum":
        return [left_out_curve(name, phase_or_coherence)]

    # If both dimensions fit the axis, the columns are the curves.
    vectors = array.reshape(points, -1).T if len(array) == points else array  # [curves, points]
    curves = []
    for curve_name, y in zip(numbered_names(name, len(vectors)), vectors, strict=True):
        if not unit and y.dtype.kind != "c" and _is_like_an_axis(name, y, axis):
            curves.append(left_out_curve(curve_name, "it rises like an axis or an index", y))
        else:
            curves.append(Curve(curve_name, axis.kind, y, axis.x, axis.rate, unit))
    return curves


def _is_like_an_axis(name: str, values: Array, axis: Axis) -> bool:
    """Return whether a vector is a second axis or an index. No signal rises evenly, but a spectrum's levels may."""
    if axis.kind != "spectrum":
        return is_ramp(values)
    heading = parse_heading(name)
    return is_index(heading, values, is_before_axis=False) or bool(heading.axis_unit and is_ordered(values))
