"""Text files and workbooks as rows of cells, however they were saved."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias
from unicodedata import normalize

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rnbench.errors import InputError
from rnbench.importers import limits
from rnbench.text import decode

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".prn")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls")

Cell: TypeAlias = str | float
Row: TypeAlias = tuple[int, list[Cell]]

_NUMBER = r"[-+\u2212]?(?:\d[\d.,'\u2019\xa0\u202f]*\d|\d|[.,]\d+)\.?(?:[eEdD][-+]?\d+)?"
_IS_NUMBER = re.compile(_NUMBER).fullmatch
_SPACED_NUMBERS = re.compile(rf"{_NUMBER}(?: +{_NUMBER})+").fullmatch
_SPACED_THOUSANDS = re.compile(r"[-+]?\d{1,3}( \d{3})+([.,]\d+)?").fullmatch
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*").fullmatch
_PLAIN = str.maketrans("\u2212dD", "-ee", "'\u2019\xa0\u202f ")
_FULL_WIDTH = str.maketrans("\uff0e\uff0c\uff0d", ".,-")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_FILLED_CELL = re.compile(rb'c [^>]*?r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


@dataclass
class Table:
    """`rows()` gives each row that is not empty, with its number in the file."""

    rows: Callable[[], Iterator[Row]]
    sheet: str = ""
    separator: str = ""

    def decimal_mark(self, rows: Iterable[Row]) -> str:
        """Found from the first number that shows it. Numbers such as 1,234 do not."""
        doubtful = None
        for number, cells in rows:
            for cell in cells:
                if isinstance(cell, str) and ("." in cell or "," in cell) and is_number(cell):
                    if not _THOUSANDS(cell.strip()):
                        return max(".,", key=cell.rfind)
                    if ("," in cell) != (self.separator == ";"):
                        doubtful = doubtful or (number, cell.strip())
        if doubtful:
            raise InputError(
                f"Row {doubtful[0]} holds {doubtful[1]}, and no number shows whether that mark separates decimals "
                "or thousands. State `decimal: comma` or `decimal: point` in the manifest, or use --decimal."
            )
        return "," if self.separator == ";" else "."


def text(cell: Cell) -> str:
    return " ".join(normalize("NFC", cell).split()) if isinstance(cell, str) else f"{cell:.15g}"


def is_number(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(_IS_NUMBER(typed := _narrow(cell)) or _SPACED_THOUSANDS(typed))


def _narrow(cell: str) -> str:
    """Without the full-width marks of East Asian keyboards."""
    return cell.strip().translate(_FULL_WIDTH)


def is_comment(cells: list[Cell]) -> bool:
    """Unlike #N/A, or a build named #3."""
    return bool(re.match(r"#(?!\d|N/A|[A-Z/0]+[!?])", text(cells[0])))


def is_total(name: str) -> bool:
    return bool(_TOTAL.fullmatch(name))


def to_number(cell: Cell, mark: str) -> float:
    """NaN for a blank cell, and infinity for one that holds anything else, so that neither passes for a value."""
    if not isinstance(cell, str):
        return cell
    if mark == "." or "." not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    if not cell or not is_number(cell):
        return math.inf if cell.strip() else math.nan
    digits, other = _narrow(cell).translate(_PLAIN), "," if mark == "." else "."
    if _THOUSANDS(digits.partition(mark)[0]):
        digits = digits.replace(other, "")
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        return math.inf


def read_tables(path: Path) -> list[Table]:
    limits.check(path.stat().st_size, limits.TABLE_BYTES, "bytes", "Export long recordings as binary UFF or WAV.")
    content = path.read_bytes()
    # Measurement programs also give tab-separated text the name .xls.
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _worksheets(content)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        raise InputError("It is not an Excel workbook. Save it again.")
    whole = decode(content).rstrip("\x1a\x00")
    if "\x00" in whole:
        raise InputError("It is binary, or UTF-16 without a byte-order mark. Save it as UTF-8 text.")
    separator = _separator(whole)
    limits.check(whole.count(separator) * (separator != " ") + whole.count("\n"), limits.CELLS, "cells")
    return [Table(partial(_text_rows, whole, separator), separator=separator)]


def _separator(whole: str) -> str:
    if stated := re.match(r'"?sep=([,;|\t])', whole, re.IGNORECASE):
        return stated[1]
    lines = [re.sub(r'"[^"]*"', "x", line).strip() for line in whole[-500_000:].splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")][-60:]
    lines = [line for line in lines if any(map(str.isdigit, line))] or lines
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;|"}
    counts[" "] = sum(bool(_SPACED_NUMBERS(line)) for line in lines)
    counts[","] = sum("," in line for line in lines)
    # Decimal commas occur in every row, whatever the separator is, so the comma comes last.
    return next(mark for mark, count in counts.items() if count > 0.5 * max(counts.values()) or mark == ",")


def _lines(whole: str) -> Iterator[str]:
    for line in _LINE.finditer(whole):
        limits.check(line.end() - line.start(), limits.ROW_CHARACTERS, "characters in one row", "Export columns.")
        yield line[0]


def _text_rows(whole: str, separator: str) -> Iterator[Row]:
    lines = map(_tabbed, _lines(whole)) if separator == " " else _lines(whole)
    reader = csv.reader(lines, delimiter=separator.replace(" ", "\t"), skipinitialspace=True)
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield reader.line_num, list[Cell](cells)
    except csv.Error as error:
        raise InputError(f"Row {reader.line_num} cannot be read ({error}). Look for an unclosed quote.") from error


def _tabbed(line: str) -> str:
    """Names may hold single spaces if wider gaps separate them."""
    line = re.sub(r"^[#%*] +", "#", line.strip())
    if "  " in line and not _SPACED_NUMBERS(line):
        return re.sub(r" {2,}", "\t", line)
    return "\t".join(re.findall(r'"[^"]*"|\S+(?: \[[^\]]*\]| \([^)]*\))?', line))


def _worksheets(content: bytes) -> list[Table]:
    try:
        if content.startswith(b"PK"):
            _check_unpacked_size(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [
            book.get_sheet_by_name(sheet.name, load_merged_cells=True)
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic in the reader is not an Exception
        raise InputError(f"It is damaged, has a password, or is not a workbook ({error}). Save it again.") from error
    return [Table(partial(_sheet_rows, sheet), sheet.name) for sheet in sheets if sheet.height]


def _check_unpacked_size(content: bytes) -> None:
    """The reader makes room for every cell up to the farthest that is filled."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check(sum(item.file_size for item in archive.infolist()), limits.TABLE_BYTES, "bytes when unpacked")
        area = 0
        for name in (name for name in archive.namelist() if name.endswith(".xml")):
            letters, height = set(), 0
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                letters.add(cell[1])
                height = max(height, int(cell[2]))
            widths = (sum((c - 64) * 26**place for place, c in enumerate(column[::-1])) for column in letters)
            area += height * max(widths, default=0)
            limits.check(area, limits.CELLS, "cells", "Delete stray cells far from the table.")


def _sheet_rows(sheet: CalamineSheet) -> Iterator[Row]:
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    # A cell merged down a column holds for each of its rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    for number, row in enumerate(rows, 1):
        cells: list[Cell] = [float(cell) if type(cell) in (int, float) else str(cell) for cell in row]
        if any(map(text, cells)):
            yield number, cells
