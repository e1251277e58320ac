"""Reads the text or the number in a cell of a table, however it was typed.

A cell comes from a text file or a worksheet. Its number may have a point or a comma as its decimal mark, grouped
thousands, a Fortran exponent (1D3) or East Asian full-width punctuation.
"""

import math
import re
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias
from unicodedata import normalize

import numpy as np

from rnbench.data import Array
from rnbench.io import size_limits
from rnbench.utils.errors import InputError

Cell: TypeAlias = str | float
Row: TypeAlias = tuple[int, list[Cell]]  # its number in the file, and its cells

# The decimal mark for each value of the option `decimal`, by which users state it.
DECIMAL_MARKS = {"point": ".", "comma": ","}
# A regular expression for a number with either decimal mark. \u2212 is the minus sign. Thousands may also be grouped by
# apostrophes (' and \u2019) or by no-break spaces (\xa0 and \u202f).
NUMBER = r"[-+\u2212]?(?:\d[\d.,'\u2019\xa0\u202f]*\d|\d|[.,]\d+)\.?(?:[eEdD][-+]?\d+)?"
# Whether a number could have its thousands grouped, as 1,234 could.
may_have_thousands_separator = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*").fullmatch

_NUMBER = re.compile(NUMBER)
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}( \d{3})+([.,]\d+)?")
# Rewrites the minus sign and Fortran's exponent, and deletes apostrophes and spaces between thousands.
_TO_PYTHON_SYNTAX = str.maketrans("\u2212dD", "-ee", "'\u2019\xa0\u202f ")
_FULL_WIDTH_TO_ASCII = str.maketrans("\uff0e\uff0c\uff0d", ".,-")
# A # starts a comment, unless it starts a name such as #3, or a spreadsheet's error such as #N/A or #DIV/0!.
_COMMENT = re.compile(r"\s*#(?!\d|N/A|[A-Z/0]+[!?])")
# Terminal colour codes, NUL padding, soft hyphens, zero-width spaces, direction marks and byte-order marks.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\xad\u200b\u200e\u200f\u2060\ufeff]")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


def text(cell: Cell) -> str:
    """Return the cell as text, with single spaces and without invisible characters that would make one name two."""
    if not isinstance(cell, str):
        # A 64-bit float holds 15 decimal digits exactly, so this shows no rounding noise, and writes 3.0 as 3.
        return f"{cell:.15g}"
    visible = cell if cell.isprintable() else _INVISIBLE.sub("", cell)
    return " ".join(normalize("NFC", visible).split())


def text_at(cells: list[Cell], column: int) -> str:
    """Return the text of one cell of a row, which is empty if the row ends before it."""
    return text(cells[column]) if column < len(cells) else ""


def is_number(cell: Cell) -> bool:
    """Return whether the cell holds a number, with either decimal mark."""
    if not isinstance(cell, str):
        return True
    typed = _with_ascii_punctuation(cell)
    return bool(_NUMBER.fullmatch(typed) or _SPACED_THOUSANDS.fullmatch(typed))


def _with_ascii_punctuation(cell: str) -> str:
    return cell.strip().translate(_FULL_WIDTH_TO_ASCII)


def is_comment(cells: list[Cell]) -> bool:
    """Return whether a row starts with a #, other than that of an error such as #N/A or of a build named #3."""
    return isinstance(cells[0], str) and bool(_COMMENT.match(cells[0]))


def is_total(name: str) -> bool:
    """Return whether a row of this name sums up the rows above it."""
    return bool(_TOTAL.fullmatch(name))


def to_number(cell: Cell, mark: str) -> float:
    """Convert a cell to a number.

    Args:
        cell: The cell.
        mark: The decimal mark, "." or ",".

    Returns:
        The number. A blank gives NaN and text gives infinity, so that neither can pass for a value.
    """
    if not isinstance(cell, str):
        return cell
    # With a decimal comma, a point may group thousands, and `float` would misread it.
    if mark == "." or "." not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    return _unusual_number(cell, mark)


@lru_cache(maxsize=4096)  # In a table with a column of channel names, the same names come here in every row.
def _unusual_number(cell: str, mark: str) -> float:
    """Convert a cell that Python's `float` cannot read, such as 1'234.5, a blank or a text."""
    if not cell or not is_number(cell):
        return math.inf if cell.strip() else math.nan
    digits = _with_ascii_punctuation(cell).translate(_TO_PYTHON_SYNTAX)
    thousands_mark = "," if mark == "." else "."
    if may_have_thousands_separator(digits.partition(mark)[0]):
        digits = digits.replace(thousands_mark, "")
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return math.inf


def _to_numbers(cells: list[Cell], mark: str) -> list[float]:
    """Convert the cells of a row. For plain numbers, this is twice as fast as calling `to_number` on each."""
    if mark == ".":
        try:
            return list(map(float, cells))
        except ValueError:
            pass
    return [to_number(cell, mark) for cell in cells]


def read_numbers(rows: Iterable[Row], width: int, mark: str) -> tuple[Array, Array]:
    """Convert the body of a table to an array, without its comments and lines of text.

    Args:
        rows: The rows under the header.
        width: The number of columns.
        mark: The decimal mark, "." or ",".

    Returns:
        Each row's number in the file, [rows], and the values, [rows, width]. Blanks are NaN, and text is infinity.
    """
    row_numbers = array("q")
    all_values = array("d")
    for row_number, _, values in numeric_rows(rows, width, mark):
        row_numbers.append(row_number)
        all_values.extend(values)
    return np.asarray(row_numbers), np.asarray(all_values).reshape(-1, width)


def numeric_rows(rows: Iterable[Row], width: int, mark: str) -> Iterator[tuple[int, list[Cell], list[float]]]:
    """Convert the body of a table row by row, and skip its comments and lines of text.

    Args:
        rows: The rows under the header.
        width: The number of columns. A shorter row is padded with NaN, and a row with more numbers is refused.
        mark: The decimal mark, "." or ",".

    Yields:
        A row's number in the file, its cells, and its `width` values. Blanks are NaN, and text is infinity.
    """
    max_rows = size_limits.CELLS // width
    for count, (row_number, cells) in enumerate(rows, 1):
        values = _to_numbers(cells, mark)
        starts_with_text = values[0] == math.inf
        # In a table of one column, a line of text cannot be told from a faulty value, so it is kept as infinity.
        if starts_with_text and (is_comment(cells) or (width > 1 and not any(map(math.isfinite, values)))):
            continue
        if len(values) != width:
            if any(map(math.isfinite, values[width:])):
                raise InputError(f"Row {row_number} has more cells than the rows above. Look for a stray separator.")
            values = values[:width] + [math.nan] * (width - len(values))
        if count > max_rows:
            size_limits.check(count * width, size_limits.CELLS, "cells or more")
        yield row_number, cells, values
