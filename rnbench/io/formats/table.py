"""Reads a text table or worksheet that has no vendor's layout.

Four layouts are read:

    Wide                            Long                        X/Y pairs               A row for each channel
    Hz, Ear [Pa], Hub [g]           Channel, Hz, Value          Ear,    ,   Hub,        Channel, 20,  22,  24,  26
    20, 0.10,     0.5               Ear,     20, 0.10           Hz,  Pa,    Hz,  g      Ear,     0.1, 0.2, 0.3, 0.4
    22, 0.12,     0.6               Hub,     20, 0.5            20,  0.10,  20,  0.5    Hub,     0.5, 0.6, 0.7, 0.8

A long table has label columns, such as Channel, Build or Run. Its rows are grouped by their labels, and each group is
read like a wide table. `table_curves` returns a curve for each column of values in each group.

The steps are: find the start of the numbers (`table_layout`), read the header (`header_rows`), read the numbers, and
decide which columns are axes and which are curves (`columns`).

A build is one prototype vehicle, a run is one recording of it, and a variant is one version of a part, such as a mount.
A Variant column lets a supplier's table hold the stiffness or damping of several variants. A `Heading` has a column's
`name` ("Ear"), its whole `text` ("Ear [Pa]"), its `unit`, an `axis_unit` if it holds frequencies or times, and its
`facts`: the conventions that the header states, such as the weighting or the sample rate. `table.head` holds the first
rows of a table, each as its number in the file and its cells.

A curve is one named signal, spectrum or column of numbers, as the file holds it. Its `aliases` are other names by which
the user may select it. A "left out" curve is a placeholder, which tells the user why some numbers were not used.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from rnbench.data import Array
from rnbench.io import size_limits
from rnbench.io.cells import Row, is_number, is_total, numeric_rows, text, text_at
from rnbench.io.curves import KIND_BY_AXIS_QUANTITY, SIMULATED, Curve, left_out_curve
from rnbench.io.formats import properties
from rnbench.io.formats.columns import assign_roles, curve_points, is_index
from rnbench.io.formats.header_rows import HeaderRow, read_headings
from rnbench.io.formats.headings import Heading, label_role, split_unit
from rnbench.io.formats.table_layout import first_data_row, header_texts, with_axis_down
from rnbench.io.tables import RawTable, check_header_alignment
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name

# How many rows of data are looked at to see how wide the table is, and which columns are filled.
_SAMPLED_ROWS = 20
# A column headed "Signal" or "Axis" holds values, not labels, if more than this fraction of its cells are different
# numbers. Whole numbers need a larger fraction, because channels are often numbered.
_MAX_DISTINCT_DECIMALS = 0.5
_MAX_DISTINCT_INTEGERS = 0.9


class _Body(NamedTuple):
    """The rows of data of a table.

    Attributes:
        row_numbers: The number of each row in the file, [rows].
        values: The cells as numbers, [rows, columns]. A blank is NaN, and text is infinity.
        groups: The indices of the rows that have each combination of labels. Without label columns there is one
            group, which lists no rows and stands for all of them.
    """

    row_numbers: Array
    values: Array
    groups: dict[tuple[str, ...], "array[int]"]


def table_curves(table: RawTable, mark: str | None = None) -> list[Curve]:
    """Return the curves of a table. There are none if it holds no block of numbers.

    Args:
        table: The cells of a text file or worksheet.
        mark: The decimal mark, "." or ",". By default, the numbers must show it.
    """
    table = with_axis_down(table)  # A table with a row for each channel becomes a long table.
    start = first_data_row(table.head)
    if start is None:
        return []
    header = [(row_number, header_texts(cells)) for row_number, cells in table.head[:start]]
    has_data = _columns_with_data(table.head, start)
    first_rows = table.head[start:]
    for names_or_units_row in table.head[max(0, start - 2) : start]:
        check_header_alignment(names_or_units_row, first_rows)
    headings = read_headings(header, has_data)
    label_roles = _label_columns(headings, has_data, first_rows)

    mark = mark or table.decimal_mark(islice(table.rows(), start, None))
    body = _read_body(islice(table.rows(), start, None), len(headings), mark, list(label_roles))
    _check_columns_are_named(headings, body, header)

    curves = _curves_of_all_groups(body, headings, label_roles)
    # rnbench's simulator writes the words `SIMULATED` into its files, so that they cannot pass for measurements.
    is_simulated = any(SIMULATED in cell for _, cells in header for cell in cells)
    for curve in curves:
        curve.simulated = is_simulated
    return curves


def _columns_with_data(head: list[Row], start: int) -> list[bool]:
    """Return, for each column, whether it holds anything in the first rows of data. These begin at `head[start]`."""
    end = start + _SAMPLED_ROWS
    width = max(len(cells) for _, cells in head[max(0, start - 1) : end])
    # With X/Y pairs, a curve takes two columns.
    size_limits.check(width, 2 * size_limits.CURVES, "columns")
    sampled_rows = [cells for _, cells in head[start:end]]
    return [any(text_at(cells, column) for cells in sampled_rows) for column in range(width)]


def _label_columns(headings: list[Heading], has_data: list[bool], first_rows: list[Row]) -> dict[int, str]:
    """Return the role of each label column, such as "channel" or "build", by column number."""
    roles = {}
    for column, heading in enumerate(headings):
        if not has_data[column] or heading.axis_unit:
            continue
        role = label_role(heading.text)
        if role in ("channel", "direction") and _holds_measured_values(column, first_rows):
            continue
        if role:
            roles[column] = role
    return roles


def _holds_measured_values(column: int, first_rows: list[Row]) -> bool:
    """Return whether a column has too many different numbers to be a column of labels, which repeat."""
    distinct_cells = {text_at(cells, column) for _, cells in first_rows}
    distinct_numbers = [cell for cell in distinct_cells if is_number(cell)]
    are_integers = all(number.isdigit() for number in distinct_numbers)
    max_fraction = _MAX_DISTINCT_INTEGERS if are_integers else _MAX_DISTINCT_DECIMALS
    return len(distinct_numbers) > max(1.0, max_fraction * len(first_rows))


def _read_body(rows: Iterator[Row], width: int, mark: str, label_columns: list[int]) -> _Body:
    """Convert the rows of data to numbers, and group them by the cells in their `label_columns`."""
    # Typed arrays take 8 bytes for each number, which is far less than lists take.
    row_numbers = array("q")
    values = array("d")
    groups: dict[tuple[str, ...], array[int]] = defaultdict(lambda: array("q"))
    first_spellings: dict[tuple[str, ...], tuple[str, ...]] = {}
    for row_number, cells, row_values in numeric_rows(rows, width, mark):
        if label_columns:
            labels = tuple(text_at(cells, column) for column in label_columns)
            # Labels that differ only in spelling, such as "Ear" and "ear", form one group under the first spelling.
            labels = first_spellings.setdefault(tuple(map(normalise_name, labels)), labels)
            groups[labels].append(len(row_numbers))
            size_limits.check(len(groups), size_limits.CURVES, "curves or more")
        # Infinity marks a cell of text. A row that starts with "Total" or "Sum" is not a point.
        elif row_values[0] == math.inf and is_total(text(cells[0])):
            continue
        row_numbers.append(row_number)
        values.extend(row_values)
    return _Body(np.asarray(row_numbers), np.asarray(values).reshape(-1, width), groups or {(): array("q")})


def _check_columns_are_named(headings: list[Heading], body: _Body, header: list[HeaderRow]) -> None:
    """Refuse numbers beyond the last heading. Decimal commas in a comma-separated file would shift every column."""
    named_columns = [column for column, heading in enumerate(headings) if heading.name or heading.axis_unit]
    if not named_columns:
        return
    unnamed_values = body.values[:, named_columns[-1] + 1 :]
    long_rows = body.row_numbers[np.isfinite(unnamed_values).any(axis=1)]
    if len(long_rows):
        raise InputError(
            f"Row {long_rows[0]} has more columns of numbers than row {header[-1][0]} has names. Remove any stray "
            "separator, name each column, and separate columns with semicolons if the numbers have decimal commas."
        )


def _curves_of_all_groups(body: _Body, headings: list[Heading], label_roles: dict[int, str]) -> list[Curve]:
    """Return the curves of every group of rows. `label_roles` gives the role of each label column, by its number."""
    numeric_headings = {}
    for column, heading in enumerate(headings):
        if column in label_roles:
            continue
        # An index that runs through the whole table skips numbers within a group, so it must be recognised here.
        may_span_groups = len(body.groups) > 1 and not heading.axis_unit
        if may_span_groups and is_index(heading, body.values[:, column], is_before_axis=False):
            continue
        numeric_headings[column] = heading

    curves = []
    for label_cells, row_indices in body.groups.items():
        # A single row with a label such as "Total" sums up the others, and is not a curve.
        if len(row_indices) == 1 and any(map(is_total, label_cells)):
            continue
        labels = dict(zip(label_roles.values(), label_cells, strict=True))
        rows = np.asarray(row_indices) if label_roles else slice(None)
        row_numbers = body.row_numbers[rows]
        if any(labels.get(role) == "" for role in ("channel", "build", "run", "variant")):
            raise InputError(
                f"Row {row_numbers[0]} lacks a name. Fill in each row's {', '.join(label_roles.values())}."
            )
        curves += _curves_of_group(numeric_headings, body.values[rows], row_numbers, labels, len(body.row_numbers))
        size_limits.check(len(curves), size_limits.CURVES, "curves or more")
    return curves


def _curves_of_group(
    headings: dict[int, Heading], values: Array, row_numbers: Array, labels: dict[str, str], total_rows: int
) -> list[Curve]:
    """Return the curves in a group of rows that share their labels.

    Args:
        headings: The heading of each numeric column, by column number.
        values: The numbers of the group, [rows, columns].
        row_numbers: The number of each row in the file, [rows].
        labels: The group's labels by role, such as {"channel": "Ear [Pa]"}. It is empty for a wide table.
        total_rows: How many rows of data the whole table has.
    """
    filled_headings = {
        column: heading
        for column, heading in headings.items()
        if heading.axis_unit or np.isfinite(values[:, column]).any()
    }
    roles = assign_roles(filled_headings, values)
    # A named column without numbers is reported as left out, but only if the group has curves at all.
    if roles.curves:
        for column, heading in headings.items():
            if heading.name and column not in filled_headings:
                roles.left_out[column] = "no plain numbers"

    column_names = {column: heading.name or f"column {column + 1}" for column, heading in headings.items()}
    curves = []
    # `roles.axes` holds the unit of each axis column, whose `factor` converts to Hz, s or m/s.
    for column, axis_column in roles.curves.items():
        if axis_column is None:
            # Without an axis, this can still become a time signal, once the header or the user gives a sample rate.
            kind = "values"
            x_factor = 1.0
            x = None
        else:
            kind = KIND_BY_AXIS_QUANTITY[roles.axes[axis_column].quantity]
            x_factor = roles.axes[axis_column].factor
            x = values[:, axis_column] * x_factor
        # This drops the unused rows at both ends, and sorts the points unless they are times.
        x, y, point_rows = curve_points(x, values[:, column], row_numbers, kind)
        if not len(y):
            roles.left_out[column] = "its axis holds no plain numbers: units belong in the header, not in the cells"
            continue

        heading = headings[column]
        # The declared axis is the start, step and number of points according to the header, to check the curve against.
        declared_axis, facts = properties.split_off_axis(heading.facts, x_factor)
        if labels and declared_axis.size == total_rows:
            # The header counts the rows of all curves together.
            declared_axis = replace(declared_axis, size=None)
        curve = Curve(
            name=_curve_name(labels, column_names[column], is_only_curve=len(roles.curves) == 1),
            kind=kind,
            y=y,
            x=x,
            rate=next((fact.value for fact in facts if fact.name == "rate"), None),
            unit=_curve_unit(labels, heading),
            facts=[fact for fact in facts if fact.name != "rate"],
            aliases=(labels.get("channel") or heading.text or column_names[column],),
            rows=point_rows,
            declared=declared_axis,
        )
        curves.append(curve)

    for column, reason in sorted(roles.left_out.items()):
        curves.append(left_out_curve(column_names[column], reason, values[:, column]))
    for curve in curves:
        curve.labels = {role: labels[role] for role in ("build", "run", "variant") if role in labels}
    return curves


def _curve_name(labels: dict[str, str], column_name: str, is_only_curve: bool) -> str:
    """Name a curve by its channel and direction labels. Add its column's name if the labels are not enough."""
    channel, unit = split_unit(labels.get("channel", ""))
    # A channel's whole name can look like a unit, as "N" does.
    words = [word for word in (channel or unit, labels.get("direction")) if word]
    if not words or not is_only_curve:
        words.append(column_name)
    return " ".join(words)


def _curve_unit(labels: dict[str, str], heading: Heading) -> str:
    """Return the unit from the column of units, or else from the heading, or else from the channel's label."""
    channel, channel_unit = split_unit(labels.get("channel", ""))
    return labels.get("unit") or heading.unit or (channel_unit if channel else "")
