"""Separates the header of a build sheet or run sheet from its rows.

People type these sheets by hand, so they may have a row of units, comments, totals or a repeated header:

    Build,  Mount,  Tie rod,  Date
    ,       ,       N/mm,     dd.mm.yyyy
    B1,     soft,   1200,     02.03.2026
    # B2 was cancelled

`rnbench.io.campaign.build_sheets` finds the header row, and calls this module to tidy the table.

A build sheet has a row for each build (prototype vehicle), and a run sheet has one for each recording. A `Row` is a
row's number in the file, and its cells. A family is a group of related builds. The manifest is the YAML file that
describes a test campaign.
"""

import re

from rnbench.data import unit_labels
from rnbench.data.covariates import parse_number_and_unit, split_label
from rnbench.io.cells import Cell, Row, is_comment, is_total, text, text_at
from rnbench.io.records import DATE, FAMILY, split_heading
from rnbench.io.tables import check_header_alignment
from rnbench.utils.errors import InputError
from rnbench.utils.names import half_width, normalise_name

# The headings of the two columns that are read without being named in the manifest, such as "test date", "date/time".
RESERVED_HEADINGS = {
    DATE: re.compile(r"(test )?date|date ?(/|and|&)? ?time|datum"),
    FAMILY: re.compile(r"family"),
}


def header_texts(cells: list[Cell]) -> list[str]:
    """Return the headings in a row, without comment signs, and with ASCII brackets around their units."""
    return [_with_ascii_brackets(text(cell).lstrip("# ")) for cell in cells]


def split_header_and_body(header_row: Row, rows_below: list[Row], build_column: int) -> tuple[list[str], list[Row]]:
    """Return a sheet's headings and its rows of data.

    Args:
        header_row: The row of headings.
        rows_below: All rows under it. If the first holds units, these are added to the headings.
        build_column: The column of the builds' names.

    Returns:
        The headings, and the rows of data, which have exactly one cell for each heading.
    """
    header = header_texts(header_row[1])
    units = _units_in_row(rows_below[0][1], len(header), build_column) if rows_below else []
    body = _data_rows(rows_below[1:] if units else rows_below, header)
    check_header_alignment(header_row, rows_below)  # This refuses headings that a stray separator has shifted.
    if units:
        header = [_with_unit(heading, unit) for heading, unit in zip(header, units, strict=True)]
    return header, body


def _is_known_unit(label: str) -> bool:
    """Return whether a label is the unit of a channel, such as N/mm, or of a condition, such as bar."""
    # The 1 is a stand-in, because the second parser expects a number before the unit.
    return bool(label and (unit_labels.parse(label) or parse_number_and_unit(f"1 {label}")))


def _with_ascii_brackets(heading: str) -> str:
    """Rewrite a known unit in full-width brackets with ASCII brackets. Other headings stay as they were typed."""
    name, unit = split_label(half_width(heading))
    has_ascii_brackets = bool(split_label(heading)[1])
    if has_ascii_brackets or not _is_known_unit(unit):
        return heading
    return f"{heading[: len(name)]} [{unit}]"


def _units_in_row(cells: list[Cell], width: int, build_column: int) -> list[str]:
    """Return the unit of each column if the row under the header holds only units. Otherwise return an empty list."""
    units = [text_at(cells, column).strip("-[]() ") for column in range(width)]
    has_known_unit = any(map(_is_known_unit, units))
    # A cell that starts with a digit is a value, unless it is a unit such as "1/min". A row of data also names a build.
    has_value = any(unit[:1].isdigit() and not unit_labels.parse(unit) for unit in units)
    return units if has_known_unit and not has_value and not units[build_column] else []


def _with_unit(heading: str, unit: str) -> str:
    """Add a unit to a heading. A date format is not a unit, and a heading's own unit must be the same."""
    is_reserved = any(pattern.fullmatch(normalise_name(heading)) for pattern in RESERVED_HEADINGS.values())
    if not unit or not heading or is_reserved:
        return heading
    _, heading_unit = split_heading(heading)
    if not heading_unit:
        return f"{heading} [{unit}]"
    _, row_unit = split_heading(f"column [{unit}]")  # spelt as it would be in a heading
    if heading_unit != row_unit:
        raise InputError(f"The column {heading!r} has the unit {unit} in the row under its heading. Keep one unit.")
    return heading


def _data_rows(rows: list[Row], header: list[str]) -> list[Row]:
    """Return the rows that describe a build or run, padded or cut to the width of the header."""
    width = len(header)
    filled_headings = [heading for heading in header if heading]
    long_row_count = sum(len(cells) > width for _, cells in rows)
    # If most rows are longer than the header, they probably just end with a separator, and their length shows nothing.
    long_rows_are_rare = long_row_count < len(rows) / 2
    data_rows: list[Row] = []
    for row_number, cells in rows:
        texts = [text(cell) for cell in cells]
        filled_texts = [cell for cell in texts if cell]
        if is_total(filled_texts[0]) or is_comment(cells):
            continue
        # A stray separator leaves a blank cell and shifts the later cells. The cell that it pushes out may be blank.
        has_gap = not all(texts[: len(filled_texts)])
        may_be_shifted = has_gap and len(cells) > width and long_rows_are_rare
        if may_be_shifted or any(texts[width:]):
            raise InputError(f"Row {row_number} has more cells than the header. Look for a stray separator.")
        # A lone cell is a remark, or a build that is only planned. A repeated header is skipped too.
        if len(filled_texts) > 1 and filled_texts != filled_headings:
            padded_cells = [*cells, *[""] * width]
            data_rows.append((row_number, padded_cells[:width]))
    return data_rows
