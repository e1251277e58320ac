"""Combines the rows above a table's numbers into one `Heading` for each column.

A header can hold three kinds of rows:

    Window: Hanning                     a shared property, which holds for all columns
    Weighting,       A,      none       a property row: its name, then a value for each column
    Frequency [Hz],  Ear,    Hub z      title rows, which give the names
    ,                Pa,     g          and the units

`rnbench.io.formats.table` calls `read_headings`. `rnbench.io.formats.properties` knows what the properties mean.

A `Heading` has the column's `name` ("Ear"), the whole `text` of the cell that gives it ("Ear [Pa]"), its `unit`, an
`axis_unit` if it holds frequencies or times, and its `facts`: the conventions that the header states, such as the
weighting. `label_role` recognises words such as "Channel", "Build" and "Unit". In a table of X/Y pairs, each curve (Y)
has an axis column (X) of its own.
"""

import re
from itertools import pairwise
from typing import TypeAlias

from rnbench.data import unit_labels
from rnbench.io.curves import Fact, unit_facts
from rnbench.io.formats import properties
from rnbench.io.formats.headings import Heading, axis_unit, is_generic, label_role, split_unit
from rnbench.utils.names import half_width, normalise_name

HeaderRow: TypeAlias = tuple[int, list[str]]  # the row's number in the file, and the text of its cells

# Matches the name of the row that gives the unit of the axis, such as "x axis unit".
_X_UNIT_NAME = re.compile(r"x[ -]?(axis )?units?")
# Finds the separator in "Window: Hanning" and "Window = Hanning".
_NAME_VALUE_SEPARATOR = re.compile(r" ?[:=] ?")
# How many title rows above a column are read. That is enough for a name, a unit and a display such as dB.
_MAX_TITLE_ROWS = 3


def read_headings(header: list[HeaderRow], has_data: list[bool]) -> list[Heading]:
    """Return a heading for each column of a table.

    Args:
        header: The rows above the numbers.
        has_data: For each column, whether it holds anything below the header.
    """
    headings = [Heading() for _ in has_data]
    title_rows, shared_facts = _read_properties(header, has_data, headings)
    # A row that is too short to name the columns is a caption, unless it is the last one.
    naming_rows = [cells for cells in title_rows[:-1] if _spans_table(cells, has_data)] + title_rows[-1:]
    for column, heading in enumerate(headings):
        _read_titles([cells[column] for cells in naming_rows], heading)
        heading.facts += shared_facts
    _name_pairs(headings, title_rows)
    return headings


def _read_properties(
    header: list[HeaderRow], has_data: list[bool], headings: list[Heading]
) -> tuple[list[list[str]], list[Fact]]:
    """Enter the property rows in `headings`, and return the title rows and the facts that all columns share."""
    title_rows: list[list[str]] = []
    shared_facts: list[Fact] = []
    has_property_rows = False
    for row_number, raw_cells in header:
        cells = _cleaned(raw_cells, width=len(has_data))
        filled_cells = [cell for cell in cells if cell]
        if not filled_cells:
            continue
        is_last = row_number == header[-1][0]
        shared_property = _shared_property(filled_cells, is_last)
        if shared_property:
            shared_facts += properties.parse_property(*shared_property, row_number)
        elif is_last and not has_property_rows and not _is_unit_row(cells):
            # The last row of an ordinary header names the columns, even if its first name is also that of a property.
            title_rows.append(cells)
        elif not _stands_above_pairs(cells, has_data) and _is_property_row(cells):
            _read_property_row(cells, row_number, headings)
            # A row of units directly above the numbers belongs to an ordinary header.
            if not is_last or label_role(filled_cells[0]) != "unit":
                has_property_rows = True
        else:
            title_rows.append(cells)
    # A header that has known properties probably has unknown ones too, whose values must not become names.
    if has_property_rows:
        title_rows = [cells for cells in title_rows if not _is_unknown_property_row(cells)]
    return title_rows, shared_facts


def _cleaned(cells: list[str], width: int) -> list[str]:
    """Return exactly `width` cells, in which placeholders such as "-" and "[]" are blank."""
    padded = (cells + [""] * width)[:width]
    return [cell if cell.strip("-[]()") else "" for cell in padded]


def _shared_property(filled_cells: list[str], is_last_row: bool) -> tuple[str, str] | None:
    """Return the name and the value in a row such as `Window: Hanning` or `Delta f, 2`, or None for other rows."""
    if len(filled_cells) == 1:
        pieces = _NAME_VALUE_SEPARATOR.split(half_width(filled_cells[0]), maxsplit=1)
        if len(pieces) == 2 and pieces[1]:
            return pieces[0], pieces[1]
    # Two cells could also be the property of a single column, so only a property of the axis counts as shared.
    if len(filled_cells) == 2 and not is_last_row and properties.describes_axis(filled_cells[0]):
        return filled_cells[0], filled_cells[1]
    return None


def _is_unit_row(cells: list[str]) -> bool:
    """Return whether a row has a cell such as "Unit", and none such as "Channel" or "Build"."""
    roles = set(map(label_role, cells)) - {None}
    return roles == {"unit"}


def _stands_above_pairs(cells: list[str], has_data: list[bool]) -> bool:
    """Return whether a row names X/Y pairs, with a word above every second column, as in `Ear,,Hub,`."""
    columns = [column for column, cell in enumerate(cells) if cell]
    if len(columns) < 2 or any(right - left != 2 for left, right in pairwise(columns)):
        return False
    # The same word above each pair would be the name of a property. The last pair needs a Y column with data.
    has_different_names = cells[columns[0]] != cells[columns[1]]
    return has_different_names and any(has_data[columns[-1] + 1 :])


def _property_name(cells: list[str]) -> tuple[int, str]:
    """Return the column of a row's first filled cell, and the name of the property in that cell."""
    column = next(column for column, cell in enumerate(cells) if cell)
    # A group may stand before the name, as in "Standard\All\Weighting".
    name = cells[column].rpartition("\\")[2]
    return column, name.rstrip(": ")


def _is_property_row(cells: list[str]) -> bool:
    """Return whether a row starts with the name of a known property, as `Unit, Pa, g` does."""
    _, name = _property_name(cells)
    role = label_role(name)
    is_x_unit = _X_UNIT_NAME.fullmatch(normalise_name(name))
    if role not in ("channel", "unit") and not is_x_unit and not properties.is_known(name):
        return False
    # A title row such as `Channel, Frequency, Value` starts in the same way but names an axis.
    if role == "channel":
        return not any(map(axis_unit, cells))
    # A row that starts with "Unit" may have a bare "Hz" among its values, so only an axis with a name rules it out.
    return not (role and any(map(_is_named_axis, cells)))


def _is_named_axis(cell: str) -> bool:
    """Return whether a cell heads an axis by name, as "Frequency" does and a bare "Hz" does not."""
    return bool(axis_unit(cell) and split_unit(cell)[0])


def _read_property_row(cells: list[str], row_number: int, headings: list[Heading]) -> None:
    """Enter a row such as `Unit, Pa, g` or, above X/Y pairs, `Unit, Pa, Unit, g` in `headings`."""
    name_column, name = _property_name(cells)
    name_cell = cells[name_column]
    role = label_role(name)
    is_x_unit = _X_UNIT_NAME.fullmatch(normalise_name(name))
    for column in range(name_column + 1, len(cells)):
        value = cells[column]
        if value in ("", name_cell):
            continue
        heading = headings[column]
        if is_x_unit and cells[column - 1] == name_cell:
            # In `X unit, Hz`, the name stands above the X column, and its value above the Y column to the right.
            headings[column - 1].axis_unit = axis_unit(value)
        elif role == "unit":
            heading.unit = value
        elif role == "channel":
            channel, unit = split_unit(value)
            heading.text = value
            heading.name = channel or value
            heading.unit = heading.unit or unit
        else:
            heading.facts += properties.parse_property(name, value, row_number)


def _is_unknown_property_row(cells: list[str]) -> bool:
    """Return whether a row is like `Averages, 150`. A row that names an axis or a label column is a title row."""
    names_a_column = any(label_role(cell) or _is_named_axis(cell) for cell in cells)
    starts_like_titles = axis_unit(cells[0]) or is_generic(cells[0])
    return all(cells[:2]) and not names_a_column and not starts_like_titles


def _spans_table(cells: list[str], has_data: list[bool]) -> bool:
    """Return whether a row has a word above nearly every column, unlike a caption."""
    data_columns = sum(has_data)
    # In a table this narrow, one word is enough if it stands above the last column, where a caption would not.
    if data_columns <= 2 and cells[-1]:
        return True
    # An index and an axis may lack a word.
    return sum(map(bool, cells)) > max(1, data_columns - 2)


def _read_titles(cells: list[str], heading: Heading) -> None:
    """Complete a heading from the title cells above its column, read upwards: first its units, then its name."""
    # A name such as "Amplitude" does not identify a channel, so it is used only if no better one stands above it.
    generic_name = ""
    units = [heading.unit] if heading.unit else []
    for cell in reversed(cells[-_MAX_TITLE_ROWS:]):
        if not cell:
            continue
        name, unit = split_unit(cell)
        # Above a unit such as dB, "Frequency" says what the curve runs along, not what the column holds.
        has_curve_unit = any(unit_labels.parse(label) and not axis_unit(label) for label in units)
        if not has_curve_unit:
            heading.axis_unit = heading.axis_unit or axis_unit(cell)
        if unit:
            units.append(unit)
        if name and not is_generic(name):
            heading.name = heading.name or name
            heading.text = heading.text or cell
            break
        generic_name = name or generic_name or cell
    heading.name = heading.name or generic_name

    # A table can give the unit of the curve in one row and that of the display, dB, in another. The numbers are in dB.
    units.sort(key=lambda label: not unit_labels.parse(label).get("decibel"))
    heading.unit = units[0] if units else ""
    # The other labels still state conventions. Only their fact "decibel", whether the numbers are in dB, is dropped.
    for label in units[1:]:
        heading.facts += [fact for fact in unit_facts(label) if fact.name != "decibel"]


def _name_pairs(headings: list[Heading], title_rows: list[list[str]]) -> None:
    """Give the Y column of each X/Y pair the name that stands above its X column, if a title row has such names."""
    x_columns = [column for column, heading in enumerate(headings[:-1]) if heading.axis_unit]
    if len(x_columns) < 2:
        return
    for cells in reversed(title_rows[:-1]):
        names_every_pair = all(cells[column] and not cells[column + 1] for column in x_columns)
        if not names_every_pair or all(axis_unit(cells[column]) for column in x_columns):
            continue
        for column in x_columns:
            name, unit = split_unit(cells[column])
            heading = headings[column + 1]
            heading.name = name or unit
            heading.text = cells[column]
            heading.unit = heading.unit or unit
        return
