"""Finds the table in the parts file of `rnbench plan`, and sorts its cells by column. `parts_file` interprets them.

The file has a row for each part or design factor that may change between prototypes. It gives either a range from Low
to High, or a list of Variants. People type it by hand, so it may have a title, comments, further columns, and its
columns in any order. A `Row` is a row's number in the file, and its cells. A table's `head` holds its first rows.
"""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from rnbench.data.covariates import is_blank, split_label
from rnbench.io import size_limits
from rnbench.io.campaign.sheet_layout import header_texts
from rnbench.io.cells import Cell, Row, is_comment, is_total, text
from rnbench.io.tables import RawTable, check_header_alignment, read_tables
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names, normalise_name

_MAX_PARTS = 50  # No campaign of prototypes could separate more, and the time for a plan grows with their square.
_MAX_BYTES = 10_000_000  # A workbook of parts has about 10 kB. This leaves room for pictures.
# The accepted headings of each column, in lower case and without a unit.
_HEADINGS = {
    "part": re.compile(r"(part|component|factor)s?( name)?"),
    "low": re.compile(r"low(er|est)?|min(imum)?"),
    "high": re.compile(r"high(er|est)?|upper|max(imum)?"),
    "unit": re.compile(r"units?"),
    "variants": re.compile(r"variants?"),
    "baseline": re.compile(r"baseline|nominal"),
}
_SEPARATORS = ",;\t|"
_DASHES = ("\u2013", "\u2014")  # Word processors turn a "-", which marks a blank cell, into one of these.


class PartRow(NamedTuple):
    """The cells of one row. A cell is empty if its column is missing, or if it holds a mark such as "-" or "n/a".

    `number` is the row's number in the file. `units` has the row's own unit, and any in the headings of its filled
    cells. `variants` has several cells if the list runs on to the right, as it does when its separator is also that of
    the file.
    """

    number: int
    part: Cell
    low: Cell
    high: Cell
    baseline: Cell
    units: tuple[str, ...]
    variants: tuple[Cell, ...]


def read_part_rows(source: str | Path | pd.DataFrame) -> tuple[RawTable, list[PartRow]]:
    """Return the one table of parts in a text file, a workbook or a DataFrame, and its rows."""
    tables = _tables(source)
    headers = [(table, _header_index(table)) for table in tables]
    found = [(table, index) for table, index in headers if index is not None]
    if not found:
        raise _no_header_error(tables)
    if len(found) > 1:
        sheets = join_names([repr(table.sheet) for table, _ in found])
        raise InputError(f"The worksheets {sheets} each have a table of parts. Keep one, or hide the others.")
    ((table, header_index),) = found
    header, *body = table.head[header_index:]
    check_header_alignment(header, body)
    rows = [_part_row(header[1], row) for row in body if _describes_a_part(header[1], row[1])]
    if not rows:
        raise InputError("It lists no part. Add a row for each under the headings.")
    size_limits.check(len(rows), _MAX_PARTS, "parts or more", "List those that are most likely to matter.")
    if any(islice(table.rows(), len(table.head), None)):
        raise InputError(f"It has more than {len(table.head)} rows. Keep only the table of parts.")
    return table, rows


def _tables(source: str | Path | pd.DataFrame) -> list[RawTable]:
    """Return the worksheets of a workbook, or the single table of any other source."""
    if isinstance(source, pd.DataFrame):
        return [_table_of_frame(source)]
    if not isinstance(source, str | Path):
        raise InputError(f"It is a {type(source).__name__}. Give a file or a DataFrame.")
    path = Path(source).expanduser()
    size_limits.check(path.stat().st_size, _MAX_BYTES, "bytes", "Save the table of parts in a file of its own.")
    tables = read_tables(path)
    is_text = len(tables) == 1 and bool(tables[0].separator)
    if is_text and _header_index(tables[0]) is None:
        # Lists of variants have a separator of their own, which may have been taken for that of the file.
        for separator in _SEPARATORS:
            (table,) = read_tables(path, separator=separator)
            if _header_index(table) is not None:
                return [table]
    return tables


def _table_of_frame(frame: pd.DataFrame) -> RawTable:
    """Convert a DataFrame. Its column names become the first row, and a named index becomes a column."""
    if any(frame.index.names):
        frame = frame.reset_index()
    values = [list(frame.columns), *frame.astype(object).to_numpy().tolist()]
    rows = [(number, list(map(_as_cell, row))) for number, row in enumerate(values, 1)]
    filled_rows = [(number, cells) for number, cells in rows if any(map(text, cells))]
    return RawTable(lambda: iter(filled_rows))


def _as_cell(value: object) -> Cell:
    if is_blank(value):
        return ""
    return value if isinstance(value, float) else str(value)


def _columns(header: list[Cell]) -> dict[str, list[int]]:
    """Return the indices of the columns that have each of the known headings, by the keys of `_HEADINGS`."""
    names = [normalise_name(split_label(heading)[0]).rstrip(":* ") for heading in header_texts(header)]
    return {
        role: [column for column, name in enumerate(names) if pattern.fullmatch(name)]
        for role, pattern in _HEADINGS.items()
    }


def _header_index(table: RawTable) -> int | None:
    """Return the position of the first row that has the heading Part, and either Low and High or Variants."""
    for index, (_, cells) in enumerate(table.head):
        columns = _columns(cells)
        if columns["part"] and (columns["variants"] or (columns["low"] and columns["high"])):
            return index
    return None


def _no_header_error(tables: list[RawTable]) -> InputError:
    rows = [[text(cell) for cell in cells if text(cell)] for table in tables for _, cells in table.head]
    content = f"Its first row has {join_names([repr(cell[:40]) for cell in rows[0]])}" if rows else "It is empty"
    return InputError(f"No row has the headings Part, Low, High and Unit, or Part and Variants. {content}.")


def _describes_a_part(header: list[Cell], cells: list[Cell]) -> bool:
    """Return whether a row is neither a comment, a total, nor the header again."""
    filled = [text(cell) for cell in cells if text(cell)]
    return not (is_comment(cells) or is_total(filled[0]) or filled == [text(cell) for cell in header if text(cell)])


def _part_row(header: list[Cell], row: Row) -> PartRow:
    number, typed_cells = row
    headings = header_texts(header)
    width = max(len(headings), len(typed_cells))
    headings += [""] * (width - len(headings))
    cells = ["" if is_blank(text(cell)) or text(cell) in _DASHES else cell for cell in typed_cells]
    cells += [""] * (width - len(cells))

    columns = _columns(header)
    for role, indices in columns.items():
        if len(indices) > 1 and role != "variants":
            raise InputError(f"It has {len(indices)} columns for {role.title()}. Keep one.")
    last_heading = max(column for column, heading in enumerate(headings) if heading)
    surplus = [cell for cell in cells[last_heading + 1 :] if text(cell)]
    variants = [cells[column] for column in columns["variants"] if text(cells[column])]
    # Cells beyond the header are allowed only as the rest of a list of variants in the last column.
    ends_with_variants = last_heading in columns["variants"] and bool(text(cells[last_heading]))
    if surplus and not ends_with_variants:
        raise InputError(
            f"Row {number} has more cells than the header. Look for a stray separator, and put a list of variants or "
            "a number with a decimal comma in quotes."
        )

    by_role = {role: cells[indices[0]] if indices else "" for role, indices in columns.items()}
    filled_columns = [column for role in ("low", "high", "variants") for column in columns[role] if cells[column] != ""]
    heading_units = [split_label(headings[column])[1] for column in filled_columns]
    return PartRow(
        number=number,
        part=by_role["part"],
        low=by_role["low"],
        high=by_role["high"],
        baseline=by_role["baseline"],
        units=(text(by_role["unit"]).strip("[]() "), *heading_units),
        variants=(*variants, *surplus),
    )
