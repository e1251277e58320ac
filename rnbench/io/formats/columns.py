"""Decides the role of each numeric column of a table.

A column is one of four things:

- an axis, which holds frequencies, times or damper velocities;
- an index, which only numbers the rows;
- a curve, which holds measured values along one of the axes;
- left out, such as a phase. The reason is kept for the user.

`rnbench.io.formats.table` calls this module once it has read the headings and the numbers.

A `Heading` describes one column. For "Ear [Pa]", its `text` is all of that, its `name` is "Ear" and its `unit` is "Pa".
Its `axis_unit` is set only if it announces frequencies or times, and its `axis_evidence` then ranks how clearly: a bare
letter ("F") is weakest, then a unit alone ("Engine [Hz]"), then a name ("Time"). A `LinearUnit` has a `quantity`, such
as "frequency", and a `factor` that converts to SI units.
"""

import re
from bisect import bisect
from dataclasses import dataclass, field

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.data.unit_labels import LinearUnit
from rnbench.io.axes import is_ordered, is_ramp, is_row_index
from rnbench.io.formats.headings import AxisEvidence, Heading
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name

# Matches the heading of an index in lower case, such as "#", "no" or pandas' "unnamed: 0".
_INDEX_HEADING = re.compile(r"#|i|n|nr|no|num(ber)?|id|idx|index|line|row|bin|point|sample|unnamed: \d+|序号")
# The relative difference up to which two axes are the same. It covers the rounding of a unit conversion.
_SAME_AXIS_TOLERANCE = 1e-9


@dataclass
class ColumnRoles:
    """The roles of a table's columns, by column number from 0. An index column is in none of the attributes.

    Attributes:
        axes: The unit of each axis column.
        curves: The axis column of each curve column, or None if the table has no axis.
        left_out: The reason for each column that is left out.
    """

    axes: dict[int, LinearUnit] = field(default_factory=dict)
    curves: dict[int, int | None] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)


def assign_roles(headings: dict[int, Heading], values: Array) -> ColumnRoles:
    """Decide which columns are axes, which are curves, and which are left out.

    Args:
        headings: The heading of each column to consider, by column number.
        values: The numbers of the table, [rows, columns]. A blank cell is NaN, and a cell of text is infinity.

    Raises:
        InputError: If two different columns could be the axis of a curve.
    """
    roles = _find_axes(headings, values)
    first_axis = min(roles.axes, default=values.shape[1])
    unassigned = [column for column in headings if column not in roles.axes and column not in roles.left_out]
    candidates = [
        column
        for column in unassigned
        if not is_index(headings[column], values[:, column], is_before_axis=column < first_axis)
    ]

    # Along frequencies or damper velocities, true values may rise evenly, so only the heading can rule a column out.
    # In any other table the curves are time signals, which never rise evenly. A column that does is taken for times,
    # unless it has a unit or is the only column.
    has_frequency_or_velocity_axis = any(unit.quantity != "time" for unit in roles.axes.values())
    for column in candidates:
        heading = headings[column]
        if has_frequency_or_velocity_axis:
            if heading.phase_or_coherence:  # It is "a phase", "a coherence" or empty.
                roles.left_out[column] = heading.phase_or_coherence
        elif not heading.unit and len(headings) > 1 and is_ramp(values[:, column]):
            roles.left_out[column] = "it rises evenly, like times"

    # If all columns look like indexes, they are the only data there is.
    curve_columns = [column for column in candidates or unassigned if column not in roles.left_out]
    _pair_with_axes(curve_columns, headings, values, roles)
    return roles


def is_index(heading: Heading, values: Array, is_before_axis: bool) -> bool:
    """Return whether a column only numbers the rows.

    An index holds consecutive whole numbers, but levels such as 61, 62, 63 may do so too. So a column with a known unit
    is not an index. A column with only a name is one if the name is typical of an index, if it stands before the axis,
    or if it counts from 0 or 1. The last two rules find indexes with unknown names, such as the German "Zeile".

    Args:
        heading: The column's heading.
        values: Its numbers, [rows].
        is_before_axis: Whether no axis stands to its left. That is true of every column in a table without an axis.
    """
    # The whole text is tested because the heading "N" may mean a row number, although it reads as the unit newton.
    has_known_unit = bool(unit_labels.parse(heading.unit))
    if has_known_unit and not _INDEX_HEADING.fullmatch(normalise_name(heading.text)):
        return False
    is_headed_like_index = not heading.name or _INDEX_HEADING.fullmatch(normalise_name(heading.name))
    may_be_index = bool(is_headed_like_index or is_before_axis or values[0] in (0, 1))
    return may_be_index and is_row_index(values)


def _find_axes(headings: dict[int, Heading], values: Array) -> ColumnRoles:
    """Sort the columns that are headed like axes into true axes and columns to leave out.

    The main axis is the column that is in order and has the clearest heading. The others are compared with it.
    """
    units = {column: heading.axis_unit for column, heading in headings.items() if heading.axis_unit}
    if not units:
        return ColumnRoles(axes=_damper_axes(headings))
    # A column is in order if nearly all of its steps go one way, up or down.
    in_order = {column: is_ordered(values[:, column]) for column in units}
    evidence = {column: headings[column].axis_evidence for column in units}
    main_axis = max(units, key=lambda column: (in_order[column], evidence[column]))

    roles = ColumnRoles()
    for column, unit in units.items():
        if evidence[column] == AxisEvidence.BARE_LETTER:
            has_clearer_rival = evidence[main_axis] != AxisEvidence.BARE_LETTER
            if has_clearer_rival or not in_order[column]:
                continue  # It is a curve, such as a force named F.
        has_main_quantity = unit.quantity == units[main_axis].quantity
        # Columns that are headed as clearly as the main axis are axes in their own right, as in X/Y pairs, where each
        # curve may have different frequencies. So their values are not compared here. `_pair_with_axes` compares them
        # where a curve could belong to either. The main axis itself also takes this branch.
        if evidence[column] == evidence[main_axis] and (has_main_quantity or in_order[column]):
            # An axis that is out of order is sorted later, or refused with the number of the faulty row.
            roles.axes[column] = unit
        elif has_main_quantity and in_order[column] and _is_between_curves(column, headings):
            # This column is headed less clearly, but stands where an axis would. It could also be a measured value,
            # such as an engine's frequency, so it is accepted only as an exact copy of the main axis.
            x = values[:, column] * unit.factor
            main_x = values[:, main_axis] * units[main_axis].factor
            if not np.array_equal(x, main_x, equal_nan=True):
                raise _ambiguous_axis_error(headings, main_axis, column)
            roles.axes[column] = unit
        else:
            roles.left_out[column] = f"a {unit.quantity} that is not the axis"
    return roles


def _is_between_curves(column: int, headings: dict[int, Heading]) -> bool:
    """Return whether a column stands between two curves, as the X column of an X/Y pair does."""
    neighbours = (column - 1, column + 1)
    return all(neighbour in headings and not headings[neighbour].axis_unit for neighbour in neighbours)


def _damper_axes(headings: dict[int, Heading]) -> dict[int, LinearUnit]:
    """Return the columns of velocities, if the table holds only forces against velocities."""
    axes = {}
    for column, heading in headings.items():
        unit = unit_labels.unit_of(heading.unit)
        if unit and unit.quantity == "velocity":
            axes[column] = unit
        elif unit and unit.quantity != "force":
            return {}
    return axes


def _pair_with_axes(curve_columns: list[int], headings: dict[int, Heading], values: Array, roles: ColumnRoles) -> None:
    """Enter each curve in `roles` with its axis, and leave out the axes that no curve uses.

    A curve belongs to the axis before it. In a table that starts with a curve and ends with an axis (Y/X pairs),
    it belongs to the axis after it.
    """
    axes = sorted(roles.axes)
    if not axes or not curve_columns:
        roles.curves = dict.fromkeys(curve_columns)
        return

    axes_follow_curves = curve_columns[0] < axes[0] and curve_columns[-1] < axes[-1]
    for curve in curve_columns:
        axes_before = bisect(axes, curve)
        axis = axes[axes_before] if axes_follow_curves else axes[max(axes_before - 1, 0)]
        roles.curves[curve] = axis
        # The choice is ambiguous for a curve before the first of several axes, and for two axes side by side.
        if axes_before == 0 and not axes_follow_curves:
            rivals = axes[1:]
        else:
            rivals = [neighbour for neighbour in (axis - 1, axis + 1) if neighbour in roles.axes]
        for rival in rivals:
            if not _are_same_axis(axis, rival, roles.axes, values):
                raise _ambiguous_axis_error(headings, axis, rival)

    for axis in set(axes) - set(roles.curves.values()):
        if np.isfinite(values[:, axis]).any():
            roles.left_out[axis] = "an axis without a curve"


def _are_same_axis(first: int, second: int, units: dict[int, LinearUnit], values: Array) -> bool:
    if units[first].quantity != units[second].quantity:
        return False
    first_x = values[:, first] * units[first].factor
    second_x = values[:, second] * units[second].factor
    return np.allclose(first_x, second_x, rtol=_SAME_AXIS_TOLERANCE, atol=0, equal_nan=True)


def _ambiguous_axis_error(headings: dict[int, Heading], first: int, second: int) -> InputError:
    titles = [headings[column].text or headings[column].name or f"column {column + 1}" for column in (first, second)]
    return InputError(
        f"Both {titles[0]!r} and {titles[1]!r} could be the axis of its curves. "
        "Delete one, or put each axis directly before its curves and head them all alike."
    )


def curve_points(x: Array | None, y: Array, row_numbers: Array, kind: str) -> tuple[Array | None, Array, Array]:
    """Cut the points of one curve out of whole columns.

    The curves of a table may have different lengths, and a footer may follow them, so unused rows are dropped from
    both ends. A blank in between is kept, to be refused later.

    Args:
        x: The axis column, [rows], or None. A blank cell is NaN, and a cell of text is infinity.
        y: The column of values, [rows], marked in the same way.
        row_numbers: The number of each row in the file, [rows].
        kind: The kind of the curve, such as "spectrum". The points are sorted by `x`, unless this is "time": times that
            go back are a fault, which must stay visible.

    Returns:
        The axis, the values and the row numbers, each [points].
    """
    # Text beside a valid x counts as a point, so that it is refused later instead of being taken for a footer.
    is_point = np.isfinite(y) if x is None else np.isfinite(x) & ~np.isnan(y)
    point_rows = np.flatnonzero(is_point)
    end = point_rows[-1] + 1 if len(point_rows) else 0
    if x is None:
        return None, y[:end], row_numbers[:end]

    is_blank = np.isnan(x) & np.isnan(y)
    # `argmin` finds the first row that is not blank.
    used = slice(is_blank.argmin(), end)
    x = x[used]
    y = y[used]
    row_numbers = row_numbers[used]
    if kind == "time" or not np.isfinite(x).all():
        return x, y, row_numbers
    order = np.argsort(x, kind="stable")
    return x[order], y[order], row_numbers[order]
