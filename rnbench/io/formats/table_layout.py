"""Finds where the numbers of a general table start, and rearranges a table that has its frequencies across the top.

These are the first two steps of `rnbench.io.formats.table`. They look only at the first rows of the table (its
`head`). Empty rows have been dropped before, so every row has at least one filled cell.

A row is a pair: its number in the file, and its cells. A label column, such as Channel or Build, says which curve each
row belongs to. `headings.label_role` recognises one by its heading.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

from rnbench.data import unit_labels
from rnbench.io.cells import Cell, Row, is_comment, is_number, text
from rnbench.io.formats import headings
from rnbench.io.tables import RawTable

# A header with fewer numbers than this is taken to hold numbered channels, rather than frequencies.
_MIN_FREQUENCIES_ACROSS = 4


def header_texts(cells: list[Cell]) -> list[str]:
    """Return the text of each cell of a header row, without a comment sign at the start of the row."""
    return [text(cells[0]).lstrip("#%* "), *map(text, cells[1:])]


def starts_with_number(cells: list[Cell]) -> bool:
    """Return whether the first filled cell of a row is a number."""
    return is_number(next(filter(text, cells)))


def first_data_row(head: list[Row]) -> int | None:
    """Return the index in `head` of the first row of data, or None if the table has no block of numbers.

    The data start under the heading of an axis, or with two consecutive rows that both start with a number.
    """
    rows = [cells for _, cells in head]
    for index, (cells, cells_below) in enumerate(pairwise(rows)):
        if _is_header_above_data(cells, cells_below):
            return index + 1
        # Comments between the two rows are skipped.
        later_rows = (row for row in rows[index + 1 :] if not is_comment(row))
        if starts_with_number(cells) and starts_with_number(next(later_rows, cells_below)):
            return index

    # Otherwise the first column may hold text, such as the time of day. A row of data then has at least three cells
    # (that text, an axis and a value), and the row above it has a name for each.
    for index, cells in enumerate(rows[1:-1], 1):
        names_above = header_texts(rows[index - 1])
        if any(map(is_number, cells)) and any(map(_names_an_axis, names_above)) and len(names_above) >= len(cells) > 2:
            return index
    return None


def _is_header_above_data(cells: list[Cell], cells_below: list[Cell]) -> bool:
    """Return whether a row names an axis and has data below it, even if these start with a name or a faulty cell."""
    names = header_texts(cells)
    axis_columns = [column for column, name in enumerate(names[: len(cells_below)]) if _names_an_axis(name)]
    has_label_columns = any(headings.label_role(name) not in (None, "unit") for name in names)
    # With label columns, the axis may stand anywhere. Without them it must come first, and only the cells after it are
    # tested, so that a faulty first value is reported later instead of being skipped as part of the header.
    if has_label_columns:
        return any(is_number(cells_below[column]) for column in axis_columns)
    has_values_below = len(cells_below) > 1 and all(map(is_number, cells_below[1:]))
    return 0 in axis_columns and has_values_below and not is_comment(cells_below)


def _names_an_axis(heading: str) -> bool:
    """Return whether a heading is that of frequencies, of times, or of a damper's velocities."""
    _, unit_label = headings.split_unit(heading)
    unit = unit_labels.unit_of(unit_label)
    return bool(headings.axis_unit(heading) or (unit and unit.quantity == "velocity"))


def with_axis_down(table: RawTable) -> RawTable:
    """Rearrange a table that has a row for each channel into one with a row for each point. Others are unchanged.

    The table on the left becomes the one on the right:

        Channel, 20,  22,  24,  26          channel, Hz, value
        Ear,     0.1, 0.2, 0.3, 0.4         Ear,     20, 0.1
                                            Ear,     22, 0.2  and so on
    """
    for index, (_, cells) in enumerate(table.head[:-1]):
        # A row without numbers gets 0, which leaves no cell for a column of channels.
        first_value_column = next((column for column, cell in enumerate(cells) if is_number(cell)), 0)
        channel_column = _channel_column(cells[:first_value_column])
        if channel_column is None:
            continue
        x_cells = [cell for cell in cells[first_value_column:] if text(cell)]
        if len(x_cells) < _MIN_FREQUENCIES_ACROSS or not all(map(is_number, x_cells)):
            continue
        rows_below = [row for _, row in table.head[index + 1 :] if len(row) > first_value_column]
        data_rows = [row for row in rows_below if is_number(row[first_value_column])]
        # The rows below must have names, not numbers, in the column of channels.
        if data_rows and not any(is_number(row[channel_column]) for row in data_rows):
            return _as_long_table(table, index, channel_column, first_value_column)
    return table


def _channel_column(leading_cells: list[Cell]) -> int | None:
    """Return the column of the channels' names. It is headed "Channel", or like the axis that runs to its right."""
    if not leading_cells:
        return None
    for column, name in enumerate(header_texts(leading_cells)):
        if headings.label_role(name) == "channel" or headings.axis_unit(name):
            return column
    return None


def _as_long_table(table: RawTable, header_index: int, channel_column: int, first_value_column: int) -> RawTable:
    """Return the table with a row for each point. Its axis is in `table.head[header_index]`, in Hz by default."""
    header_row_number, header_cells = table.head[header_index]
    x_cells = [cell for cell in header_cells[first_value_column:] if text(cell)]
    names = header_texts(header_cells[:first_value_column])
    axis_heading = names[channel_column] if headings.axis_unit(names[channel_column]) else "Hz"
    names[channel_column] = "channel"

    def long_rows() -> Iterator[Row]:
        yield from table.head[:header_index]
        yield header_row_number, [*names, axis_heading, "value"]
        for row_number, cells in islice(table.rows(), header_index + 1, None):
            for x, y in zip(x_cells, cells[first_value_column:], strict=False):
                yield row_number, [*cells[:first_value_column], x, y]

    return replace(table, rows=long_rows)
