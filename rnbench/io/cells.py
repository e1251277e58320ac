"""The text and the number in a cell of a table, however it was typed."""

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

MARKS = {"point": ".", "comma": ","}
NUMBER = r"[-+\u2212]?(?:\d[\d.,'\u2019\xa0\u202f]*\d|\d|[.,]\d+)\.?(?:[eEdD][-+]?\d+)?"
# Whether a number could have its thousands grouped, as 1,234 could.
is_grouped = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*").fullmatch

_IS_NUMBER = re.compile(NUMBER).fullmatch
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}( \d{3})+([.,]\d+)?").fullmatch
_PLAIN = str.maketrans("\u2212dD", "-ee", "'\u2019\xa0\u202f ")
_FULL_WIDTH = str.maketrans("\uff0e\uff0c\uff0d", ".,-")
_COMMENT = re.compile(r"\s*#(?!\d|N/A|[A-Z/0]+[!?])")
# Terminal colour codes, NUL padding, soft hyphens, zero-width spaces, direction marks and byte-order marks.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00\xad\u200b\u200e\u200f\u2060\ufeff]")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


def text(cell: Cell) -> str:
    """Return the cell as text, with single spaces and without invisible characters that would make one name two."""
    if not isinstance(cell, str):
        return f"{cell:.15g}"
    visible = cell if cell.isprintable() else _INVISIBLE.sub("", cell)
    return " ".join(normalize("NFC", visible).split())


def text_at(cells: list[Cell], column: int) -> str:
    """The text of one cell of a row, which is empty if the row ends before it."""
    return text(cells[column]) if column < len(cells) else ""


def is_number(cell: Cell) -> bool:
    """Whether the cell holds a number, with either decimal mark."""
    return not isinstance(cell, str) or bool(_IS_NUMBER(typed := _narrow(cell)) or _SPACED_THOUSANDS(typed))


def _narrow(cell: str) -> str:
    """The cell without the full-width marks of East Asian keyboards."""
    return cell.strip().translate(_FULL_WIDTH)


def is_comment(cells: list[Cell]) -> bool:
    """Whether a row starts with a #, other than that of an error such as #N/A or of a build named #3."""
    return isinstance(cells[0], str) and bool(_COMMENT.match(cells[0]))


def is_total(name: str) -> bool:
    """Whether a row of this name sums up the rows above it."""
    return bool(_TOTAL.fullmatch(name))


def to_number(cell: Cell, mark: str) -> float:
    """The cell's number, given the decimal mark. A blank is NaN and text is infinity, so neither passes for a value."""
    if not isinstance(cell, str):
        return cell
    if mark == "." or "." not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    return _unusual_number(cell, mark)


@lru_cache(maxsize=4096)  # the names in a long table come here in every row
def _unusual_number(cell: str, mark: str) -> float:
    if not cell or not is_number(cell):
        return math.inf if cell.strip() else math.nan
    digits, other = _narrow(cell).translate(_PLAIN), "," if mark == "." else "."
    if is_grouped(digits.partition(mark)[0]):
        digits = digits.replace(other, "")
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return math.inf


def _to_numbers(cells: list[Cell], mark: str) -> list[float]:
    """`to_number` of each cell, at twice the speed for a row of plain numbers."""
    if mark == ".":
        try:
            return list(map(float, cells))
        except ValueError:
            pass
    return [to_number(cell, mark) for cell in cells]


def read_numbers(rows: Iterable[Row], width: int, mark: str) -> tuple[Array, Array]:
    """Each row's number in the file, [rows], and its values as `to_number` gives them, [rows, width]."""
    numbers, values = array("q"), array("d")
    for number, _, row in numeric_rows(rows, width, mark):
        numbers.append(number)
        values.extend(row)
    return np.asarray(numbers), np.asarray(values).reshape(-1, width)


def numeric_rows(rows: Iterable[Row], width: int, mark: str) -> Iterator[tuple[int, list[Cell], list[float]]]:
    """The number, the cells and the `width` values of each row that is not a comment or a line of text."""
    most_rows = size_limits.CELLS // width
    for count, (number, cells) in enumerate(rows, 1):
        row = _to_numbers(cells, mark)
        if row[0] == math.inf and (is_comment(cells) or (width > 1 and not any(map(math.isfinite, row)))):
            continue
        if len(row) != width:
            if any(map(math.isfinite, row[width:])):
                raise InputError(f"Row {number} has more cells than the rows above. Look for a stray separator.")
            row = row[:width] + [math.nan] * (width - len(row))
        if count > most_rows:
            size_limits.check(count * width, size_limits.CELLS, "cells or more")
        yield number, cells, row
