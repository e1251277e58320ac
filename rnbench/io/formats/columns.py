"""Decides what each numeric column of a table is: an axis, an index, a curve on one of the axes, or left out."""

import re
from bisect import bisect
from dataclasses import dataclass, field

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.data.unit_labels import LinearUnit
from rnbench.io.axes import counts_rows, is_ordered, is_ramp
from rnbench.io.formats.headings import Heading
from rnbench.utils.errors import InputError
from rnbench.utils.names import key

_INDEX = re.compile(r"#|i|n|nr|no|num(ber)?|id|idx|index|line|row|bin|point|sample|unnamed: \d+|序号")


@dataclass
class Arrangement:
    """The role of each column, by its position. Indexes are in none of these."""

    axes: dict[int, LinearUnit] = field(default_factory=dict)
    curves: dict[int, int | None] = field(default_factory=dict)  # the position of its axis, if there is one
    left_out: dict[int, str] = field(default_factory=dict)  # the reason


def arrange(headings: dict[int, Heading], values: Array) -> Arrangement:
    """The roles of the columns that have these `headings`, by position in `values`, which is [rows, columns]."""
    roles = Arrangement()
    _find_axes(headings, values, roles)
    first_axis = min(roles.axes, default=values.shape[1])
    others = [column for column in headings if column not in roles.axes and column not in roles.left_out]
    curves = [column for column in others if not is_index(headings[column], values[:, column], column < first_axis)]
    has_spectra = any(unit.quantity != "time" for unit in roles.axes.values())
    for column in curves:
        if has_spectra and headings[column].companion:
            roles.left_out[column] = headings[column].companion
        elif not has_spectra and not headings[column].unit and len(headings) > 1 and is_ramp(values[:, column]):
            roles.left_out[column] = "it rises evenly, like times"
    _pair_with_axes([column for column in curves or others if column not in roles.left_out], headings, values, roles)
    return roles


def is_index(heading: Heading, values: Array, is_before_axis: bool) -> bool:
    """Whether a column only numbers the rows. Levels can rise by one in each row too, but have a unit or a name."""
    if unit_labels.parse(heading.unit) and not _INDEX.fullmatch(key(heading.typed)):
        return False
    is_named = not heading.name or _INDEX.fullmatch(key(heading.name))
    return bool(is_named or is_before_axis or values[0] in (0, 1)) and counts_rows(values)


def _title(headings: dict[int, Heading], column: int) -> str:
    return repr(headings[column].typed or headings[column].name or f"column {column + 1}")


def _find_axes(headings: dict[int, Heading], values: Array, roles: Arrangement) -> None:
    """Of the columns that are headed like axes, enter the true ones in `roles`, and leave out the others."""
    units = {column: heading.axis for column, heading in headings.items() if heading.axis}
    if not units:
        roles.axes = _damper_axes(headings)
        return
    ordered = {column: is_ordered(values[:, column]) for column in units}
    evidence = {column: headings[column].axis_evidence for column in units}
    best = max(units, key=lambda column: (ordered[column], evidence[column]))
    for column, unit in units.items():
        is_like_best = unit.quantity == units[best].quantity
        if not evidence[column] and not (ordered[column] and evidence[best] == 0):
            continue  # it is a curve, such as a force named F
        if evidence[column] == evidence[best] and (is_like_best or ordered[column]):
            # If it is out of order, it is sorted or refused later, with its row.
            roles.axes[column] = unit
        elif is_like_best and ordered[column] and _leads_curves(column, headings):
            if not np.array_equal(values[:, column] * unit.factor, values[:, best] * units[best].factor, True):
                raise _two_axes(headings, best, column)
            roles.axes[column] = unit
        else:
            roles.left_out[column] = f"a {unit.quantity} that is not the axis"


def _leads_curves(column: int, headings: dict[int, Heading]) -> bool:
    """Whether a column stands between two curves, as the X of a pair would."""
    return all(beside in headings and not headings[beside].axis for beside in (column - 1, column + 1))


def _damper_axes(headings: dict[int, Heading]) -> dict[int, LinearUnit]:
    """The columns of velocities, which are axes only in a table of forces."""
    units = {column: unit for column, heading in headings.items() if (unit := unit_labels.unit_of(heading.unit))}
    axes = {column: unit for column, unit in units.items() if unit.quantity == "velocity"}
    return axes if all(unit.quantity in ("velocity", "force") for unit in units.values()) else {}


def _pair_with_axes(curves: list[int], headings: dict[int, Heading], values: Array, roles: Arrangement) -> None:
    """Give each curve the axis before it, or the axis after it if the table ends with one and starts without."""
    axes = sorted(roles.axes)
    if not axes or not curves:
        roles.curves = dict.fromkeys(curves)
        return

    def agree(one: int, other: int) -> bool:
        x, z = (values[:, column] * roles.axes[column].factor for column in (one, other))
        return roles.axes[one].quantity == roles.axes[other].quantity and np.allclose(x, z, 1e-9, 0, equal_nan=True)

    axes_follow = curves[0] < axes[0] and curves[-1] < axes[-1]
    for curve in curves:
        before = bisect(axes, curve)
        roles.curves[curve] = axis = axes[before if axes_follow else max(before - 1, 0)]
        # Two axes side by side, or a curve before the first of several, leave the choice open.
        rivals = [beside for beside in (axis - 1, axis + 1) if beside in roles.axes]
        if not before and not axes_follow:
            rivals = axes[1:]
        for rival in rivals:
            if not agree(axis, rival):
                raise _two_axes(headings, axis, rival)
    for axis in set(axes) - set(roles.curves.values()):
        if np.isfinite(values[:, axis]).any():
            roles.left_out[axis] = "an axis without a curve"


def _two_axes(headings: dict[int, Heading], one: int, other: int) -> InputError:
    return InputError(
        f"Both {_title(headings, one)} and {_title(headings, other)} could be the axis of its curves. "
        "Delete one, or put each axis directly before its curves and head them all alike."
    )


def points_of(x: Array | None, y: Array, rows: Array, kind: str) -> tuple[Array | None, Array, Array]:
    """The axis, values and row numbers of one curve of this `kind`, out of the whole columns, each [rows].

    Curves may be of unequal lengths, and a footer has no place on the axis. All but times are put in rising order.
    """
    held = np.flatnonzero(np.isfinite(y) if x is None else np.isfinite(x) & ~np.isnan(y))
    end = held[-1] + 1 if len(held) else 0
    if x is None:
        return None, y[:end], rows[:end]
    span = slice((np.isnan(x) & np.isnan(y)).argmin(), end)
    x, y, rows = x[span], y[span], rows[span]
    order = np.argsort(x, kind="stable") if kind != "time" and np.isfinite(x).all() else slice(None)
    return x[order], y[order], rows[order]
