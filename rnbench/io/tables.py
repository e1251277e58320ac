"""Text files and workbooks as rows of cells, however they were saved."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from rnbench.io import size_limits, truncation
from rnbench.io.cells import NUMBER, Cell, Row, is_grouped, is_number, text
from rnbench.utils.errors import InputError
from rnbench.utils.text import decode

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".prn")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls")

_HEAD_ROWS = 500
_SPACED_NUMBERS = re.compile(rf"{NUMBER}(?:[ \t]+{NUMBER})+").fullmatch
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_FILLED_CELL = re.compile(rb'c [^>]*?r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


@dataclass
class RawTable:
    """A text file or a worksheet. `rows()` gives each row that is not empty, with its number in the file."""

    rows: Callable[[], Iterator[Row]]
    sheet: str = ""
    separator: str = ""
    # The last cells of the column in which a text file ends, if the file has no final line break.
    unterminated_column: list[str] = field(default_factory=list)

    @cached_property
    def head(self) -> list[Row]:
        """The first rows, which are enough to tell the layout by."""
        return list(islice(self.rows(), _HEAD_ROWS))

    def decimal_mark(self, rows: Iterable[Row]) -> str:
        """The decimal mark of the first number in `rows` that shows it. Numbers such as 1,234 do not."""
        doubtful = None
        for number, cells in rows:
            for cell in cells:
                if isinstance(cell, str) and ("." in cell or "," in cell) and is_number(cell):
                    if not is_grouped(cell.strip()):
                        return max(".,", key=cell.rfind)
                    if ("," in cell) != (self.separator == ";"):
                        doubtful = doubtful or (number, cell.strip())
        if doubtful:
            raise InputError(
                f"Row {doubtful[0]} holds {doubtful[1]}, and no number shows whether that mark separates decimals "
                "or thousands. State `decimal: comma` or `decimal: point` in the manifest, or use --decimal."
            )
        return "," if self.separator == ";" else "."


def read_tables(path: Path, encoding: str | None = None) -> list[RawTable]:
    """The one table of a text file, or a table for each visible worksheet of a workbook."""
    size_limits.check(
        path.stat().st_size, size_limits.TABLE_BYTES, "bytes", "Export long recordings as binary UFF or WAV."
    )
    content = path.read_bytes()
    # Measurement programs also give tab-separated text the name .xls.
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _worksheets(content)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        raise InputError("It is not an Excel workbook. Save it again.")
    whole = decode(content, encoding)
    separator = _separator(whole)
    separators = 0 if separator == " " else whole.count(separator)
    size_limits.check(separators + whole.count("\n"), size_limits.CELLS, "cells")
    last_lines = truncation.unterminated_lines(whole)
    last_rows = [line.split() if separator == " " else line.split(separator) for line in last_lines]
    return [RawTable(partial(_text_rows, whole, separator), "", separator, truncation.last_column(last_rows))]


def _separator(whole: str) -> str:
    """The separator that the file states, or else the one that most of its last rows hold."""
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


def check_header_alignment(header: Row, body: list[Row]) -> None:
    """Refuse a header in which a stray separator has moved the names to the right of their columns."""
    number, names = header
    named_columns = [column for column, name in enumerate(names) if text(name)]
    filled_columns = {column for _, cells in body for column, cell in enumerate(cells) if text(cell)}
    if len(named_columns) < 2 or len(named_columns) != len(filled_columns):
        return
    is_longer_than_body = all(len(cells) < len(names) for _, cells in body)
    if is_longer_than_body and named_columns[-1] > max(filled_columns):
        unnamed_column = min(filled_columns.difference(named_columns))
        raise InputError(
            f"Row {number} has no name above column {unnamed_column + 1}, and there are no values under its last name, "
            f"{text(names[named_columns[-1]])!r}. Look for a stray separator, such as a tab, in that row."
        )


def split_lines(whole: str) -> Iterator[str]:
    """The lines of a text, one at a time and with their ends."""
    for line in _LINE.finditer(whole):
        size_limits.check(
            line.end() - line.start(), size_limits.ROW_CHARACTERS, "characters in one row", "Export columns."
        )
        yield line[0]


def _text_rows(whole: str, separator: str) -> Iterator[Row]:
    lines = map(_tabbed, split_lines(whole)) if separator == " " else split_lines(whole)
    reader = csv.reader(lines, delimiter=separator.replace(" ", "\t"), skipinitialspace=True)
    try:
        for cells in reader:
            if any(map(text, cells)):
                yield reader.line_num, list[Cell](cells)
    except csv.Error as error:
        raise InputError(f"Row {reader.line_num} cannot be read ({error}). Look for an unclosed quote.") from error


def _tabbed(line: str) -> str:
    """The line with tabs between its cells. Names may hold single spaces if wider gaps separate them."""
    line = re.sub(r"^[#%*] +", "#", line.strip())
    if "  " in line and not _SPACED_NUMBERS(line):
        return re.sub(r"[ \t]{2,}", "\t", line)
    return "\t".join(re.findall(r'"[^"]*"|\S+(?: \[[^\]]*\]| \([^)]*\))?', line))


def _worksheets(content: bytes) -> list[RawTable]:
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
    return [RawTable(partial(_sheet_rows, sheet), sheet.name) for sheet in sheets if sheet.height]


def _check_unpacked_size(content: bytes) -> None:
    """Refuse a workbook that is too large. The library makes room for every cell up to the farthest filled one."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size_limits.check(
            sum(item.file_size for item in archive.infolist()), size_limits.TABLE_BYTES, "bytes when unpacked"
        )
        area = 0
        for name in (name for name in archive.namelist() if name.endswith(".xml")):
            letters, height = set(), 0
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                letters.add(cell[1])
                height = max(height, int(cell[2]))
            widths = (sum((c - 64) * 26**place for place, c in enumerate(column[::-1])) for column in letters)
            area += height * max(widths, default=0)
            size_limits.check(area, size_limits.CELLS, "cells", "Delete stray cells far from the table.")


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
