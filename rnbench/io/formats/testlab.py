"""Simcenter Testlab's text and Excel exports: rows of properties, then each curve's unit, display and values.

The curves share one axis, or each has its own before it. The properties' names stand in the columns of the axes.
"""

import re
from bisect import bisect
from dataclasses import replace
from itertools import islice

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io import size_limits
from rnbench.io.axes import DeclaredAxis, counts_rows
from rnbench.io.cells import NUMBER, Cell, Row, is_number, read_numbers, text, text_at
from rnbench.io.curves import Curve, Fact, kind_of, left_out, tell_apart, unit_facts
from rnbench.io.formats import properties
from rnbench.io.formats.columns import points_of
from rnbench.io.tables import RawTable
from rnbench.utils.errors import InputError
from rnbench.utils.names import key

_UNIT = "y axis unit"
_UNIT_ROW = re.compile(r"(^|\\)\s*y axis unit\s*$", re.IGNORECASE)
_DISPLAY = re.compile(r"(?:log|linear|lin|amplitude|real)?(?: ?\((rms|peak)\))?")
_AXIS_DISPLAYS = ("", "linear", "log", "octave")
_RANGE = re.compile(rf"({NUMBER}) ?- ?{NUMBER}( ?\D*)")


class _Column:
    """What the header says of one column of values."""

    def __init__(self, header: list[Row], axis: int, column: int) -> None:
        self.properties: dict[str, tuple[int, str]] = {}
        for number, cells in header:
            if value := text_at(cells, column):
                self.properties.setdefault(_property_name(text_at(cells, axis)), (number, value))
        # The rows between the properties and the numbers give the unit of each column, then how it was displayed.
        self.x_label, self.unit, self.display = self["x axis unit"], self[_UNIT], ""
        for _, cells in reversed(header):
            above_axis, own = text_at(cells, axis), text_at(cells, column)
            if key(above_axis) in _AXIS_DISPLAYS:
                self.display = f"{own} {self.display}".strip()
            elif above_axis == self.x_label or unit_labels.unit_of(above_axis):
                self.x_label, self.unit = above_axis, own or self.unit
            else:
                break

    def __getitem__(self, name: str) -> str:
        return self.properties.get(name, (0, ""))[1]


def _property_name(cell: Cell) -> str:
    """The name of a property without its groups, which Testlab puts before it as in `Standard\\All\\DOF id`."""
    return key(text(cell).rpartition("\\")[2])


def _axis_columns(table: RawTable) -> list[int]:
    """The columns in which the name of the unit's row stands."""
    for _, cells in table.head:
        if all(map(is_number, filter(text, cells))):
            break
        if found := [index for index, cell in enumerate(cells) if isinstance(cell, str) and _UNIT_ROW.search(cell)]:
            return found
    return []


def is_testlab(table: RawTable) -> bool:
    """Whether a table has Testlab's rows for the point and the unit of its curves."""
    names = {_property_name(text_at(cells, axis)) for axis in _axis_columns(table)[:1] for _, cells in table.head}
    return "dof id" in names or {"point id", "function class"} <= names


def testlab_curves(table: RawTable, mark: str | None = None) -> list[Curve]:
    """A curve for each column of values. `mark` is the decimal mark, if it is known."""
    axes = _axis_columns(table)
    start = next((index for index, (_, cells) in enumerate(table.head) if _is_data(cells, axes)), None)
    if not start:
        raise InputError("It has Testlab's properties, but no rows of numbers under them. Export it again.")
    header = table.head[:start]
    width = max(len(cells) for _, cells in table.head[: start + 1])
    size_limits.check(width, 2 * size_limits.CURVES, "columns")
    mark = mark or table.decimal_mark(islice(table.rows(), start, None))
    rows, values = read_numbers(islice(table.rows(), start, None), width, mark)

    # Only the columns of curves have properties, so one that has them before the first axis shows the order.
    axes_follow = any(text_at(cells, axes[0] - 1) for _, cells in header[:-2]) if axes[0] else False
    curves = []
    for index in sorted(set(range(width)) - set(axes)):
        before = bisect(axes, index)
        y, axis = values[:, index], axes[min(before, len(axes) - 1) if axes_follow else max(before - 1, 0)]
        column = _Column(header, axis, index)
        if column[_UNIT] or column["dof id"] or column["point id"]:
            curves.append(_curve(column, values[:, axis], y, rows))
        elif np.isfinite(y).any() and not counts_rows(y):
            _check_is_not_overflow(column, index)
            curves.append(left_out(f"column {index + 1}", column.display or column.unit, y))
    if len({curve.labels.get("dataset") for curve in curves if curve.is_measurement}) > 1:
        for curve in curves:
            if "dataset" in curve.labels:
                curve.labels["run"] = curve.labels["dataset"]
    tell_apart(curves)
    return curves


def _is_data(cells: list[Cell], axes: list[int]) -> bool:
    return any(is_number(text_at(cells, axis)) for axis in axes)


def _check_is_not_overflow(column: _Column, index: int) -> None:
    """Refuse numbers under no heading at all. Decimal commas in a comma-separated file would shift every column."""
    if not column.display and not column.unit:
        raise InputError(
            f"Its column {index + 1} has numbers but no properties. "
            "Separate columns with semicolons if the numbers have decimal commas."
        )


def _curve(column: _Column, x: Array, y: Array, rows: Array) -> Curve:
    point, direction = column["point id"], column["point direction"].replace(" ", "")
    directed = f"{point}:{direction}" if point and key(direction) not in ("", "none", "s") else point
    names = [column["dof id"], directed, point, column["name"], column["label"], column["channel name"]]
    name, *aliases = [name for name in names if name] or ["curve"]
    is_level = bool(unit_labels.parse(column.display).get("decibel"))
    display = _DISPLAY.fullmatch(key(column.display))
    kind = kind_of(column["function class"], column.x_label)
    if kind in ("spectrum", "time") and not is_level:
        # The real part of a time signal or an autopower is all of it, but that of a complex spectrum is not.
        is_part = key(column.display).startswith("real") and "spectrum" in key(column["function class"])
        if not display or is_part:
            return left_out(name, f"displayed as {column.display}", y)

    x_unit = unit_labels.unit_of(column.x_label)
    x_factor = x_unit.factor if x_unit else 1.0
    declared, facts = _stated(column, x_factor)
    unit = column.unit
    if is_level:
        unit, facts = _level_unit(column), facts + [fact for fact in unit_facts(column.unit) if fact.name != "decibel"]
    elif display and display[1] and kind == "spectrum":
        facts.append(Fact("scaling", display[1], f"its display {column.display!r}"))
    if not is_level and "spectrum" not in unit_labels.parse(unit):
        # Whether a power under an unsquared unit was displayed as its root is for the manifest to say.
        facts = [fact for fact in facts if fact[:2] != ("spectrum", "power")]
    own_x, y, rows = points_of(x * x_factor, y, rows, kind)
    dataset = column["dataset name"] or column["original run"]
    labels = {"dataset": dataset} if dataset else {}
    curve = Curve(name, kind, y, own_x, None, unit, facts, tuple(aliases), labels, rows, declared)
    if key(column["function class"]) == "psd":
        curve.mark_as_density("its function class")
    return curve


def _stated(column: _Column, x_factor: float) -> tuple[DeclaredAxis, list[Fact]]:
    """What the properties declare of the axis, and the conventions that they state."""
    rows = dict(column.properties)
    if "number of lines" in rows:
        rows["x axis size"] = rows["number of lines"]
    if span := _RANGE.fullmatch(column["x axis"]):
        rows["x axis start"] = (rows["x axis"][0], span[1] + span[2])
    stated = [fact for name, (row, value) in rows.items() for fact in properties.facts(name, value, row)]
    declared, facts = properties.take_axis([fact for fact in stated if fact.name != "rate"], x_factor)
    if "octave" in key(column["function class"]):
        declared = replace(declared, step=None)
    return declared, facts


def _level_unit(column: _Column) -> str:
    """The label of a curve in dB. Testlab leaves out the reference, which is in no doubt only for sound."""
    unit = unit_labels.unit_of(column.unit)
    is_stated = "db_reference" in unit_labels.parse(column.display) or column["db reference"]
    return f"{column.display} re 20 µPa" if unit and unit.quantity == "pressure" and not is_stated else column.display
