r"""Reads the text and Excel exports of Simcenter Testlab.

Rows of properties come first. Then follow each column's unit, its display (how Testlab drew it), and its values:

    Standard\All\DOF id             Ear:S       Hub:+Z
    Standard\All\Function class     AutoPower   AutoPower
    Standard\All\Y axis unit        Pa          g
    Hz                              Pa          g
    Linear                          dB          Log (RMS)
    20                              61.2        0.031

The names of the properties stand in the column of the axis. The curves share one axis, as here, or each has its own.
The values follow the display, so the first curve above is in dB. "DOF" is a degree of freedom: a point and direction.

`testlab_curves` returns a curve for each column of values.

A `Fact` is one convention that the file states, such as its weighting, with the place that states it. The manifest is
the YAML file in which the user states what the measurement files do not. `table.head` holds the first rows of a table,
each as its number in the file and its cells.

A curve is one named signal, spectrum or column of numbers, as the file holds it. Its `aliases` are other names by which
the user may select it. A "left out" curve is a placeholder, which tells the user why some numbers were not used.
"""

import re
from bisect import bisect
from dataclasses import replace
from itertools import islice

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.io import size_limits
from rnbench.io.axes import DeclaredAxis, is_row_index
from rnbench.io.cells import NUMBER, Cell, Row, is_number, read_numbers, text, text_at
from rnbench.io.curves import Curve, Fact, curve_kind, left_out_curve, make_names_unique, unit_facts
from rnbench.io.formats import properties
from rnbench.io.formats.columns import curve_points
from rnbench.io.formats.headings import si_factor
from rnbench.io.tables import RawTable
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name

# Finds the name of the property that gives the unit, as in "Standard\All\Y axis unit".
_UNIT_PROPERTY_NAME = re.compile(r"(^|\\)\s*y axis unit\s*$", re.IGNORECASE)
# Matches a display that shows the values as they are, such as "log (rms)", "amplitude" or "".
_LINEAR_DISPLAY = re.compile(r"(?:log|linear|lin|amplitude|real)?(?: ?\((?P<scaling>rms|peak)\))?")
# Matches the range of an axis, such as "20-400 Hz".
_AXIS_RANGE = re.compile(rf"(?P<start>{NUMBER}) ?- ?{NUMBER}(?P<unit> ?\D*)")
# What stands above the axis in the row of displays.
_AXIS_DISPLAYS = ("", "linear", "log", "octave")


class _ColumnHeader:
    """What the header says about one column of values. `header[name]` is a property's value, or an empty string.

    Attributes:
        rows: The row number and the value of each property, by the `normalise_name` of its name.
        x_unit: The label of the axis's unit.
        unit: The label of the values' unit.
        display: How the values were displayed, such as "dB" or "Log (RMS)".
    """

    def __init__(self, header_rows: list[Row], axis_column: int, column: int) -> None:
        self.rows: dict[str, tuple[int, str]] = {}
        for row_number, cells in header_rows:
            value = text_at(cells, column)
            if value:
                name = _property_name(text_at(cells, axis_column))
                self.rows.setdefault(name, (row_number, value))

        self.x_unit = self["x axis unit"]
        self.unit = self["y axis unit"]
        self.display = ""
        # Read upwards from the numbers, through the displays and the units, until the properties start.
        for _, cells in reversed(header_rows):
            above_axis = text_at(cells, axis_column)
            above_values = text_at(cells, column)
            if normalise_name(above_axis) in _AXIS_DISPLAYS:
                self.display = f"{above_values} {self.display}".strip()
            elif above_axis == self.x_unit or unit_labels.unit_of(above_axis):
                self.x_unit = above_axis
                self.unit = above_values or self.unit
            else:
                break

    def __getitem__(self, name: str) -> str:
        _, value = self.rows.get(name, (0, ""))
        return value

    @property
    def is_in_db(self) -> bool:
        """Whether the values were displayed, and therefore exported, in dB."""
        return bool(unit_labels.parse(self.display).get("decibel"))


def is_testlab(table: RawTable) -> bool:
    """Return whether a table has Testlab's properties for the point and the unit of its curves."""
    axis_columns = _axis_columns(table)
    if not axis_columns:
        return False
    names = {_property_name(text_at(cells, axis_columns[0])) for _, cells in table.head}
    return "dof id" in names or {"point id", "function class"} <= names


def testlab_curves(table: RawTable, mark: str | None = None) -> list[Curve]:
    """Return a curve for each column of values. `mark` is the decimal mark. By default, the numbers must show it."""
    axis_columns = _axis_columns(table)
    start = _first_data_row(table.head, axis_columns)
    if not start:  # There are no numbers (None), or no header above them (0).
        raise InputError("It has Testlab's properties, but no rows of numbers under them. Export it again.")
    header_rows = table.head[:start]
    width = max(len(cells) for _, cells in table.head[: start + 1])
    # With X/Y pairs, a curve takes two columns.
    size_limits.check(width, 2 * size_limits.CURVES, "columns")
    mark = mark or table.decimal_mark(islice(table.rows(), start, None))
    row_numbers, values = read_numbers(islice(table.rows(), start, None), width, mark)

    curves = []
    for column, axis_column in _pair_with_axes(width, axis_columns, header_rows).items():
        header = _ColumnHeader(header_rows, axis_column, column)
        y = values[:, column]
        if header["y axis unit"] or header["dof id"] or header["point id"]:
            curves.append(_make_curve(header, values[:, axis_column], y, row_numbers))
        elif np.isfinite(y).any() and not is_row_index(y):
            # Numbers without a point or a unit among their properties become a placeholder, which the user is told of.
            _check_column_is_headed(header, column)
            curves.append(left_out_curve(f"column {column + 1}", header.display or header.unit, y))
    _label_datasets_as_runs(curves)
    make_names_unique(curves)
    return curves


def _property_name(cell: Cell) -> str:
    r"""Return the `normalise_name` of a property's name, without the groups before it, as in `Standard\All\DOF id`."""
    return normalise_name(text(cell).rpartition("\\")[2])


def _axis_columns(table: RawTable) -> list[int]:
    """Return the columns of the axes, which are those that hold the property name "Y axis unit"."""
    for _, cells in table.head:
        if all(map(is_number, filter(text, cells))):
            break  # The header has ended.
        columns = [
            column for column, cell in enumerate(cells) if isinstance(cell, str) and _UNIT_PROPERTY_NAME.search(cell)
        ]
        if columns:
            return columns
    return []


def _first_data_row(head: list[Row], axis_columns: list[int]) -> int | None:
    for index, (_, cells) in enumerate(head):
        if any(is_number(text_at(cells, column)) for column in axis_columns):
            return index
    return None


def _pair_with_axes(width: int, axis_columns: list[int], header_rows: list[Row]) -> dict[int, int]:
    """Return the axis column of every other column: the axis before it or, in a table of Y/X pairs, after it."""
    # Only curves have properties, so properties before the first axis show that each axis follows its curve.
    property_rows = header_rows[:-2]  # without the units and the displays
    first_axis = axis_columns[0]
    axes_follow_curves = first_axis > 0 and any(text_at(cells, first_axis - 1) for _, cells in property_rows)

    axis_by_column = {}
    for column in sorted(set(range(width)) - set(axis_columns)):
        axes_before = bisect(axis_columns, column)
        axis_index = min(axes_before, len(axis_columns) - 1) if axes_follow_curves else max(axes_before - 1, 0)
        axis_by_column[column] = axis_columns[axis_index]
    return axis_by_column


def _check_column_is_headed(header: _ColumnHeader, column: int) -> None:
    """Refuse numbers under no heading at all. Decimal commas in a comma-separated file would shift every column."""
    if not header.display and not header.unit:
        raise InputError(
            f"Its column {column + 1} has numbers but no properties. "
            "Separate columns with semicolons if the numbers have decimal commas."
        )


def _label_datasets_as_runs(curves: list[Curve]) -> None:
    """Make each Testlab dataset (a named recording) a run of its own, if the file holds several."""
    datasets = {curve.labels.get("dataset") for curve in curves if curve.is_measurement}
    if len(datasets) > 1:
        for curve in curves:
            if "dataset" in curve.labels:
                curve.labels["run"] = curve.labels["dataset"]


def _make_curve(header: _ColumnHeader, x: Array, y: Array, row_numbers: Array) -> Curve:
    """Return the curve of one column, given the whole columns of its axis, values and row numbers, each [rows]."""
    name, *aliases = _names(header)
    kind = curve_kind(header["function class"], header.x_unit)
    if kind in ("spectrum", "time") and not _has_usable_display(header):
        return left_out_curve(name, f"displayed as {header.display}", y)

    x_factor = si_factor(header.x_unit)
    declared_axis, facts = _read_properties(header, x_factor)
    if header.is_in_db:
        unit = _db_unit(header)
        # The unit, such as Pa, still says what is measured, but its claim that the numbers are not in dB is dropped.
        facts += [fact for fact in unit_facts(header.unit) if fact.name != "decibel"]
    else:
        unit = header.unit
        display = _LINEAR_DISPLAY.fullmatch(normalise_name(header.display))
        if display and display["scaling"] and kind == "spectrum":
            facts.append(Fact("scaling", display["scaling"], f"its display {header.display!r}"))
        # A unit states a "spectrum" if it is squared or a density, such as g² or g/√Hz.
        if "spectrum" not in unit_labels.parse(unit):
            # A power under an unsquared unit may have been displayed as its root. The manifest must say which.
            facts = [fact for fact in facts if (fact.name, fact.value) != ("spectrum", "power")]

    point_x, point_y, point_rows = curve_points(x * x_factor, y, row_numbers, kind)
    dataset_name = header["dataset name"] or header["original run"]
    curve = Curve(
        name,
        kind,
        point_y,
        point_x,
        unit=unit,
        facts=facts,
        aliases=tuple(aliases),
        labels={"dataset": dataset_name} if dataset_name else {},
        rows=point_rows,
        declared=declared_axis,
    )
    if normalise_name(header["function class"]) == "psd":
        curve.mark_as_density(origin="its function class")
    return curve


def _names(header: _ColumnHeader) -> list[str]:
    """Return the names of a curve, with the most specific one first."""
    point = header["point id"]
    direction = header["point direction"].replace(" ", "")
    has_direction = normalise_name(direction) not in ("", "none", "s")  # S stands for a scalar, such as a pressure.
    directed_point = f"{point}:{direction}" if point and has_direction else point
    names = [header["dof id"], directed_point, point, header["name"], header["label"], header["channel name"]]
    return [name for name in names if name] or ["curve"]


def _has_usable_display(header: _ColumnHeader) -> bool:
    """Return whether the display keeps the magnitude of the values, which a phase or an imaginary part does not."""
    if header.is_in_db:
        return True
    display = normalise_name(header.display)
    # The real part of a time signal or of an autopower is all of it, but that of a complex spectrum is not.
    if display.startswith("real") and "spectrum" in normalise_name(header["function class"]):
        return False
    return bool(_LINEAR_DISPLAY.fullmatch(display))


def _read_properties(header: _ColumnHeader, x_factor: float) -> tuple[DeclaredAxis, list[Fact]]:
    """Return the start, step and size that the properties declare for the axis, and the conventions that they state.

    `x_factor` is the size of the axis's unit in s or Hz.
    """
    # Give Testlab's properties of the axis the names that `properties` knows.
    rows = dict(header.rows)
    if "number of lines" in rows:
        rows["x axis size"] = rows["number of lines"]
    axis_range = _AXIS_RANGE.fullmatch(header["x axis"])
    if axis_range:
        row_number, _ = rows["x axis"]
        rows["x axis start"] = (row_number, axis_range["start"] + axis_range["unit"])

    # The sample rate is not needed, because every curve has an axis column.
    facts = [fact for fact in properties.parse_properties(rows) if fact.name != "rate"]
    declared_axis, facts = properties.split_off_axis(facts, x_factor)
    if "octave" in normalise_name(header["function class"]):
        # Octave bands have no constant step in Hz.
        declared_axis = replace(declared_axis, step=None)
    return declared_axis, facts


def _db_unit(header: _ColumnHeader) -> str:
    """Return the unit of a curve in dB. Testlab leaves out the reference, which can be assumed only for sound."""
    unit = unit_labels.unit_of(header.unit)
    has_reference = "db_reference" in unit_labels.parse(header.display) or header["db reference"]
    if unit and unit.quantity == "pressure" and not has_reference:
        return f"{header.display} re 20 µPa"
    return header.display
