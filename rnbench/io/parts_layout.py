"""Finds the table in the parts file of `rnbench plan`, and sorts its cells by column. `parts_file` interprets them.

People type this file by hand. It may have a title, comments, further columns, and its columns in any order.
"""

import re
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from rnbench.data.covariates import is_blank, split_label
from rnbench.io import size_limits
from rnbench.io.campaign.sheet_layout import header_texts
from rnbench.io.cells import Cell, Row, is_comment, is_total, text
from rnbench.io.tables import RawTable, _text_rows, check_header_alignment, read_tables
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names, normalise_name
from rnbench.utils.text import decode

_MAX_PARTS = 50
_MAX_BYTES = 10_000_000  # A workbook of parts has about 10 kB. This leaves room for pictures.
_HEADINGS = {
    "part": re.compile(r"(part|component|factor)s?( name)?"),
    "low": re.compile(r"low(er|est)?|min(imum)?"),
    "high": re.compile(r"high(er|est)?|upper|max(imum)?"),
    "unit": re.compile(r"units?"),
    "variants": re.compile(r"variants?"),
    "baseline": re.compile(r"baseline|nominal"),
}
_SEPARATORS = ",;\t|"


class PartRow(NamedTuple):
    """The cells of one row. A cell is empty if its column is missing, or if it holds a mark such as "-" or "n/a".

    `units` has the row's own unit, and any in the headings. `variants` has several cells if the list runs on to the
    right, as it does when its separator is also that of the file.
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
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index() if any(source.index.names) else source
        values = [list(frame.columns), *frame.astype(object).to_numpy().tolist()]
        rows = [(number, list(map(_as_cell, row))) for number, row in enumerate(values, 1)]
        return [RawTable(lambda: (row for row in rows if any(map(text, row[1]))))]
    if not isinstance(source, str | Path):
        raise InputError(f"It is a {type(source).__name__}. Give a file or a DataFrame.")
    path = Path(source).expanduser()
    size_limits.check(path.stat().st_size, _MAX_BYTES, "bytes", "Save the table of parts in a file of its own.")
    tables = read_tables(path)
    if len(tables) != 1 or not tables[0].separator or _header_index(tables[0]) is not None:
        return tables
    # Lists of variants have a separator of their own, which may have been taken for that of the file.
    content = decode(path.read_bytes(), None)
    alternatives = [RawTable(partial(_text_rows, content, separator), "", separator) for separator in _SEPARATORS]
    return [table for table in alternatives if _header_index(table) is not None][:1] or tables


def _as_cell(value: object) -> Cell:
    if is_blank(value):
        return ""
    return value if isinstance(value, float) else str(value)


def _columns(header: list[Cell]) -> dict[str, list[int]]:
    """Return the columns that have each of the known headings."""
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
    cells = ["" if is_blank(text(cell)) or text(cell) in "\u2013\u2014" else cell for cell in typed_cells]
    cells += [""] * (width - len(cells))

    columns = _columns(header)
    for role, indices in columns.items():
        if len(indices) > 1 and role != "variants":
            raise InputError(f"It has {len(indices)} columns for {role.title()}. Keep one.")
    last_heading = max(column for column, heading in enumerate(headings) if heading)
    surplus = [cell for cell in cells[last_heading + 1 :] if text(cell)]
    variants = [cells[column] for column in columns["variants"] if text(cells[column])]
    if surplus and not text(cells[last_heading] if last_heading in columns["variants"] else ""):
        raise InputError(
            f"Row {number} has more cells than the header. Look for a stray separator, and put a list of variants or "
            "a number with a decimal comma in quotes."
        )

    cell = {role: cells[indices[0]] if indices else "" for role, indices in columns.items()}
    filled_columns = [column for role in ("low", "high", "variants") for column in columns[role] if cells[column] != ""]
    units = (text(cell["unit"]).strip("[]() "), *(split_label(headings[column])[1] for column in filled_columns))
    return PartRow(number, cell["part"], cell["low"], cell["high"], cell["baseline"], units, (*variants, *surplus))
