"""Formats a `Table` as CSV or Markdown, and lists all the export formats. `latex.py` holds the third.

Cells may hold names from a user's files. Each format escapes them, so that a spreadsheet never runs one as a formula
(CSV injection), and a Markdown viewer never renders one as a link or as HTML.
"""

import csv
import io
import math
import re

from rnbench.reporting.latex import as_latex
from rnbench.reporting.table import Table
from rnbench.utils.names import printable

# Matches where a formula would start: before - = + @ or their full-width forms. That is at the start of a cell, or
# after a semicolon, which separates cells in some locales.
FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[-=+@\uff0b\uff0d\uff1d\uff20])")
# Matches Markdown's special characters, and the punctuation by which a viewer recognises a web address.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|&~$#!@]|:(?=//)|(?<=www)\.")
# Excel recognises UTF-8 only by this first character.
_BYTE_ORDER_MARK = "\ufeff"


def as_csv(table: Table) -> str:
    """Format a table as CSV. Numbers keep all their digits, and a missing one is an empty cell.

    A column's `heading` is its name, preceded by any heading that it shares with its neighbours. Its `values` are
    unformatted, whereas its `cells`, which Markdown uses, are rounded texts.
    """
    columns = []
    for column in table.columns:
        to_cell = _blank_if_nan if column.is_numeric else _escape_formula
        columns.append([_escape_formula(column.heading), *map(to_cell, column.values)])
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(zip(*columns, strict=True))
    return _BYTE_ORDER_MARK + text.getvalue()


def as_markdown(table: Table) -> str:
    """Format a table as Markdown, with its title above and its notes below."""
    title = _escape_markdown(printable(table.title)).strip()
    rows = [
        [_escape_markdown(column.heading) for column in table.columns],
        ["--:" if column.is_numeric else ":--" for column in table.columns],
    ]
    for cells in zip(*(column.cells for column in table.columns), strict=True):
        rows.append([_escape_markdown(cell) for cell in cells])

    lines = [f"**{title}**", ""]
    lines += [f"| {' | '.join(row)} |" for row in rows]
    if table.notes:
        # Backticks mark code for the HTML pages. Here they would be escaped and printed, so they are removed.
        notes = _escape_markdown(table.notes.replace("`", ""))
        lines += ["", f"Note: {notes}"]
    return "\n".join(lines) + "\n"


# The function that formats a table, by file suffix.
FORMATS = {"csv": as_csv, "md": as_markdown, "tex": as_latex}


def _blank_if_nan(value: float) -> float | str:
    return "" if math.isnan(value) else value


def _escape_formula(text: str) -> str:
    """Insert an apostrophe wherever a formula would start, which makes a spreadsheet read the cell as text."""
    return FORMULA_START.sub(r"\1'", text)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)
