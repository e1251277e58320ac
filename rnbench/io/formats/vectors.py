"""Curves from named vectors that have no header, as MAT and TDMS files hold them."""

from typing import NamedTuple

from rnbench.data import Array
from rnbench.io import size_limits
from rnbench.io.axes import is_ordered, is_ramp, times_in_seconds
from rnbench.io.curves import KINDS, Curve, left_out
from rnbench.io.formats import headings
from rnbench.io.formats.columns import is_index
from rnbench.utils.errors import InputError


class Abscissa(NamedTuple):
    """What vectors run along: the values `x` of a vector called `name`, a sample rate, or nothing that is known."""

    kind: str = "values"
    x: Array | None = None
    rate: float | None = None
    name: str = ""


def find_axis(arrays: dict[str, Array], rate: float | None = None) -> Abscissa:
    """The first vector that is named like frequencies or times and is in order, or else the `rate`."""
    candidates = [
        (heading, heading.axis, values)
        for name, values in arrays.items()
        if (heading := headings.heading_of(name)).axis
        and values.ndim == 1
        and values.dtype.kind != "c"
        # A vector that is plainly named as an axis is one even if it is out of order, and is then refused.
        and (is_ordered(values) or heading.axis_evidence == 2)
    ]
    if not candidates:
        return Abscissa("time" if rate else "values", None, rate)
    ordered = [candidate for candidate in candidates if is_ordered(candidate[2])] or candidates
    heading, unit, values = ordered[0]
    for rival, rival_unit, rival_values in ordered[1:]:
        if rival_unit.quantity != unit.quantity and len(rival_values) == len(values):
            raise InputError(f"Both {heading.typed!r} and {rival.typed!r} could be its axis. Save only one.")
    x = unit.factor * values.astype(float)
    if unit.quantity == "time" and not heading.unit:
        x = times_in_seconds(x, rate)
    return Abscissa(KINDS[unit.quantity], x, rate, heading.typed)


def numbered(name: str, count: int) -> list[str]:
    """The names of the `count` curves of one array."""
    size_limits.check(count, size_limits.CURVES, "curves")
    return [name] if count == 1 else [f"{name} {number}" for number in range(1, count + 1)]


def curves_along(axis: Abscissa, name: str, array: Array, unit: str = "") -> list[Curve]:
    """A curve for a vector, or for each row or column of a matrix. What does not fit the axis is left out."""
    points = max(array.shape) if axis.x is None else len(axis.x)
    size_limits.check(points, size_limits.POINTS, "points")
    if array.ndim > 2:
        return [left_out(name, f"an array of {array.ndim} dimensions")]
    if points not in array.shape:
        return [left_out(name, f"not as long as {axis.name}")]
    companion = headings.Heading(name, name, unit).companion
    if companion and axis.kind == "spectrum":
        return [left_out(name, companion)]
    rows = array.reshape(points, -1).T if len(array) == points else array
    curves = []
    for own_name, y in zip(numbered(name, len(rows)), rows, strict=True):
        if not unit and y.dtype.kind != "c" and _is_like_an_axis(name, y, axis):
            curves.append(left_out(own_name, "it rises like an axis or an index", y))
        else:
            curves.append(Curve(own_name, axis.kind, y, axis.x, axis.rate, unit))
    return curves


def _is_like_an_axis(name: str, values: Array, axis: Abscissa) -> bool:
    """Whether a vector is a second axis or an index. No signal rises evenly, but the levels of a spectrum may."""
    if axis.kind != "spectrum":
        return is_ramp(values)
    heading = headings.heading_of(name)
    return is_index(heading, values, is_before_axis=False) or bool(heading.axis and is_ordered(values))
