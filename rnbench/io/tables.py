"""Reads text files and Excel workbooks as rows of cells, whatever their separator or encoding.

Nothing here knows what the cells mean. The readers of measurement tables, build sheets (lists of prototype vehicles)
and limit curves start from the `RawTable`s that `read_tables` returns. A `Row` is a pair: the row's number in the
file, counted from 1, and its cells. A cell is text, or a float if a workbook stores a number.
"""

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
from rnbench.io.cells import NUMBER, Cell, Row, is_number, may_have_thousands_separator, text
from rnbench.utils.errors import InputError
from rnbench.utils.text import decode

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".prn")
EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xls")

# A table's layout is told from this many first rows. More would allow longer headers, and slow down every file.
_HEAD_ROWS = 500
# The separator is told from the last lines of a file, because the first ones may be a header in another format.
_TAIL_CHARACTERS = 500_000
_TAIL_LINES = 60
# The first bytes of a zip archive (.xlsx) and of an OLE compound file (.xls).
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A line of numbers with spaces between them. `NUMBER` accepts a sign, an exponent, either decimal mark and grouped
# thousands, as in -1.5E-03, 0,5 and 1'234.5. It does not accept NaN.
_SPACED_NUMBERS = re.compile(rf"{NUMBER}(?:[ \t]+{NUMBER})+")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
# A text in quotes, or a word with the unit in brackets that follows it.
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?: \[[^\]]*\]| \([^)]*\))?')
# The XML tag of a worksheet's cell that has content, with the cell's column letters and row number.
_FILLED_CELL = re.compile(rb'c [^>]*?r="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')


@dataclass
class RawTable:
    """A text file or a worksheet, as rows of cells.

    Attributes:
        rows: A function that starts reading from the top. It yields each row that is not empty, with its number.
        sheet: The name of the worksheet. It is empty for a text file.
        separator: The character between the cells of a text file. A space stands for any number of spaces.
        unterminated_column: The last cells of the column in which a text file ends, if it has no final line break.
            They show whether the file was cut short inside its last number.
    """

    rows: Callable[[], Iterator[Row]]
    sheet: str = ""
    separator: str = ""
    unterminated_column: list[str] = field(default_factory=list)

    @cached_property
    def head(self) -> list[Row]:
        """The first rows, which are enough to tell the layout by."""
        return list(islice(self.rows(), _HEAD_ROWS))

    def decimal_mark(self, rows: Iterable[Row]) -> str:
        """Return the decimal mark, "." or ",", of the first number in these rows that shows it.

        A number such as 1,234 does not show it. If there are only such numbers, their mark must be the usual one: a
        comma in a file with semicolons, and otherwise a point. If it is not, the table is refused.
        """
        usual_mark = "," if self.separator == ";" else "."
        first_ambiguous = None
        for row_number, cells in rows:
            for cell in cells:
                if isinstance(cell, str) and ("." in cell or "," in cell) and is_number(cell):
                    if not may_have_thousands_separator(cell.strip()):
                        return max(".,", key=cell.rfind)  # the one that comes last
                    if usual_mark not in cell and not first_ambiguous:
                        first_ambiguous = (row_number, cell.strip())
        if first_ambiguous:
            row_number, example = first_ambiguous
            raise InputError(
                f"Row {row_number} holds {example}, and no number shows whether that mark separates decimals "
                "or thousands. Leave out any marks between thousands, or add a decimal place. To inspect or import the "
                "file as it is, use --decimal, or state `decimal: comma` or `decimal: point` in the manifest."
            )
        return usual_mark


def read_tables(path: Path, encoding: str | None = None, separator: str | None = None) -> list[RawTable]:
    """Return the one table of a text file, or a table for each visible worksheet of a workbook.

    The `encoding` and the `separator` of a text file are detected, unless they are given.
    """
    size_limits.check(
        path.stat().st_size, size_limits.TABLE_BYTES, "bytes", "Export long recordings as binary UFF or WAV."
    )
    content = path.read_bytes()
    # Measurement programs also give tab-separated text the name .xls.
    if content.startswith(_WORKBOOK_SIGNATURES):
        return _worksheets(content)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        raise InputError("It is not an Excel workbook. Save it again.")
    decoded = decode(content, encoding)
    return [_text_table(decoded, separator or _detect_separator(decoded))]


def _text_table(content: str, separator: str) -> RawTable:
    # Spaces also pad columns, so their number says little about the number of cells.
    separator_count = 0 if separator == " " else content.count(separator)
    line_count = max(content.count("\n"), content.count("\r"))
    size_limits.check(separator_count + line_count, size_limits.CELLS, "cells")
    last_lines = truncation.unterminated_lines(content)
    last_rows = [line.split() if separator == " " else line.split(separator) for line in last_lines]
    return RawTable(
        rows=partial(_text_rows, content, separator),
        separator=separator,
        unterminated_column=truncation.last_column(last_rows),
    )


def _detect_separator(content: str) -> str:
    """Return the separator that the file states, as Excel's `sep=;` does, or else one that most last rows hold."""
    stated = re.match(r'"?sep=([,;|\t])', content, re.IGNORECASE)
    if stated:
        return stated[1]
    # A separator inside quotes does not count.
    lines = [re.sub(r'"[^"]*"', "x", line).strip() for line in content[-_TAIL_CHARACTERS:].splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")][-_TAIL_LINES:]
    lines = [line for line in lines if any(map(str.isdigit, line))] or lines
    line_counts = {separator: sum(separator in line for line in lines) for separator in "\t;|"}
    line_counts[" "] = sum(bool(_SPACED_NUMBERS.fullmatch(line)) for line in lines)
    line_counts[","] = sum("," in line for line in lines)
    # Decimal commas occur in every row, whatever the separator is, so the comma comes last.
    for separator, count in line_counts.items():
        if count > max(line_counts.values()) / 2:
            return separator
    return " " if lines and _is_spaced_table_with_text(content, last_line=lines[-1]) else ","


def _is_spaced_table_with_text(content: str, last_line: str) -> bool:
    """Return whether spaces divide every row, including the header, into the same number of cells.

    Spaces cannot show a blank cell, so a shorter row might put its values under the wrong headings.
    """
    # Without a wide gap or two numbers, this may be a single column of names such as "Proto 1".
    if "  " not in last_line and sum(map(is_number, last_line.split())) < 2:
        return False
    rows = (line for line in split_lines(content) if line.strip() and not line.startswith("#"))
    tab_counts = {_spaces_to_tabs(row).count("\t") for row in rows}
    return len(tab_counts) == 1


def check_header_alignment(header: Row, body: list[Row]) -> None:
    """Refuse a header in which a stray separator has moved the names to the right of their columns."""
    number, names = header
    named_columns = [column for column, name in enumerate(names) if text(name)]
    filled_columns = {column for _, cells in body for column, cell in enumerate(cells) if text(cell)}
    # Only a header with exactly one name for each filled column can be recognised as shifted.
    if len(named_columns) < 2 or len(named_columns) != len(filled_columns):
        return
    is_longer_than_body = all(len(cells) < len(names) for _, cells in body)
    if is_longer_than_body and named_columns[-1] > max(filled_columns):
        unnamed_column = min(filled_columns.difference(named_columns))
        raise InputError(
            f"Row {number} has no name above column {unnamed_column + 1}, and there are no values under its last name, "
            f"{text(names[named_columns[-1]])!r}. Look for a stray separator, such as a tab, in that row."
        )


def split_lines(content: str) -> Iterator[str]:
    """Yield the lines of a text, one at a time and with their ends."""
    for line in _LINE.finditer(content):
        size_limits.check(
            line.end() - line.start(), size_limits.ROW_CHARACTERS, "characters in one row", "Export columns."
        )
        yield line[0]


def _text_rows(content: str, separator: str) -> Iterator[Row]:
    lines = split_lines(content)
    if separator == " ":
        lines = (_spaces_to_tabs(line) + "\n" for line in lines)
    delimiter = separator.replace(" ", "\t")
    csv_reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    lines_of_row: list[str] = []

    def remembered_lines() -> Iterator[str]:
        for line in lines:
            lines_of_row.append(line)
            yield line

    reader = csv_reader(remembered_lines())
    last_row_number = 0
    last_width = 0
    try:
        for cells in reader:
            # A cell in quotes may span several lines, but an unclosed quote takes in the rows below it too. Strict
            # parsing raises an error for that. It is not used for all rows, because it also refuses `"Ear" left`.
            if len(lines_of_row) > 1:
                next(csv_reader(lines_of_row, strict=True))
            # Ditto marks either merge several lines, or merge cells and so leave the row shorter than the one above.
            if len(lines_of_row) > 1 or len(cells) < last_width:
                _refuse_ditto_marks(cells, delimiter, last_row_number + 1)
            lines_of_row.clear()
            last_row_number = reader.line_num
            if any(map(text, cells)):
                last_width = len(cells)
                yield last_row_number, list[Cell](cells)
    except csv.Error as error:
        raise InputError(f"Row {last_row_number + 1} cannot be read ({error}). Look for an unclosed quote.") from error


def _refuse_ditto_marks(cells: list[str], delimiter: str, row_number: int) -> None:
    """Refuse a row in which a lone double quote, typed for "the same as above", was read as an opening quote.

    The resulting cell starts with the delimiter or line break that followed the mark, and holds further cells.
    """
    for cell in cells:
        if delimiter in cell and cell.lstrip(" ").startswith((delimiter, "\r", "\n")):
            raise InputError(
                f'Row {row_number} seems to have a ditto mark (a cell that holds only "), which hides the cells after '
                "it. Write the value out in full."
            )


def _spaces_to_tabs(line: str) -> str:
    """Return the line with tabs between its cells. Names may hold single spaces if wider gaps separate them."""
    line = re.sub(r"^[#%*] +", "#", line.strip())  # A comment mark is not a cell.
    if "  " in line and not _SPACED_NUMBERS.fullmatch(line):
        return "\t".join(map(_tabs_between_numbers, re.split(r"[ \t]{2,}", line)))
    return "\t".join(_SPACED_CELL.findall(line))


def _tabs_between_numbers(cell: str) -> str:
    """Separate numbers such as "1.0 -2.0", where a sign has narrowed the gap. "1 200" stays one number."""
    words = cell.split()
    are_numbers = all(is_number(word) or word.lower().lstrip("+-") in ("nan", "inf") for word in words)
    return "\t".join(words) if are_numbers and not is_number(cell) else cell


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
    except BaseException as error:  # A panic in calamine's Rust code is not an Exception.
        raise InputError(f"It is damaged, has a password, or is not a workbook ({error}). Save it again.") from error
    return [RawTable(partial(_sheet_rows, sheet), sheet.name) for sheet in sheets if sheet.height]


def _check_unpacked_size(content: bytes) -> None:
    """Refuse a workbook that is too large. The library makes room for every cell up to the farthest filled one."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size_limits.check(
            sum(item.file_size for item in archive.infolist()), size_limits.TABLE_BYTES, "bytes when unpacked"
        )
        cell_count = 0
        for name in archive.namelist():
            if name.endswith(".xml"):
                cell_count += _cells_up_to_last_filled(archive.read(name))
                size_limits.check(cell_count, size_limits.CELLS, "cells", "Delete stray cells far from the table.")


def _cells_up_to_last_filled(worksheet_xml: bytes) -> int:
    """Count the cells in the rectangle from A1 to the last filled row and the last filled column."""
    columns = set()
    height = 0
    for cell in _FILLED_CELL.finditer(worksheet_xml):
        columns.add(cell[1])
        height = max(height, int(cell[2]))
    return height * max(map(_column_number, columns), default=0)


def _column_number(letters: bytes) -> int:
    """Return the number of a spreadsheet's column: A is 1, and AA is 27."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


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
