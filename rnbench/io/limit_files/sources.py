"""Turns a text file, a workbook, a DataFrame or a mapping into numbered rows of text.

The source holds a limit curve: the highest allowed levels of a spectrum. Excel's number formats are collected because
one can show a unit, such as dB(A), that the cell's value lacks.
"""

import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from python_calamine import CalamineWorkbook, CellError

from rnbench.io.cells import may_have_thousands_separator, text
from rnbench.io.problems import errors_as_damaged_file
from rnbench.io.tables import RawTable, read_tables
from rnbench.utils.errors import InputError

LimitSource = str | Path | pd.DataFrame | Mapping[str, float]  # A mapping is {band name: level}.

_MAX_CELLS = 500_000  # Enough for 20,000 spectral lines at 24 microphones.


class Cell(NamedTuple):
    """The text of a cell, and the number of its row in the file."""

    row: int
    text: str


class Remark(NamedTuple):
    """Text that is not part of a table, with a `location` such as "Row 3" for messages."""

    location: str
    text: str


@dataclass
class Sheet:
    """The rows of a text file or worksheet that are not empty, and the number formats that Excel shows them in.

    `raw.sheet` is the name of the worksheet. It is empty for any other source.
    """

    raw: RawTable
    rows: list[list[Cell]]
    number_formats: list[Remark] = field(default_factory=list)


def read_sheets(source: LimitSource) -> list[Sheet]:
    """Return the visible worksheets of a workbook, or the single table of any other source."""
    if not isinstance(source, str | Path):
        rows = [(number, list(map(_python_value, row))) for number, row in enumerate(_rows_in_memory(source), 1)]
        return [_sheet(RawTable(lambda: iter(rows)))]
    path = Path(source).expanduser()
    sheets = [_sheet(table) for table in read_tables(path)]
    worksheets = {sheet.raw.sheet: sheet for sheet in sheets if sheet.raw.sheet}
    if worksheets:
        with errors_as_damaged_file("an Excel workbook"):
            _refuse_error_cells(path, list(worksheets))
            if path.suffix.lower() in (".xlsx", ".xlsm"):
                _inspect_formulas_and_formats(path, worksheets)
    return sheets


def _rows_in_memory(source: pd.DataFrame | Mapping[str, float]) -> list[list[Any]]:
    if isinstance(source, Mapping):
        return [["Band", "Limit"], *map(list, source.items())]
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"It is a {type(source).__name__}. Give a file, a DataFrame, or levels by band name.")
    # An index that has a name or holds text is a column of the table. Any other only numbers the rows.
    if any(source.index.names) or not pd.api.types.is_numeric_dtype(source.index):
        source = source.reset_index(names=[name or "Band" for name in source.index.names], allow_duplicates=True)
    return [list(source.columns), *source.astype(object).to_numpy().tolist()]


def _python_value(value: Any) -> str | float:
    # For a cell that holds a list, `isna` returns an array, which has no truth value.
    if pd.isna(value) is True:
        return ""
    return value if isinstance(value, float) else str(value)


def _sheet(table: RawTable) -> Sheet:
    rows = []
    cell_count = 0
    for number, values in table.rows():
        cell_count += len(values)
        if cell_count > _MAX_CELLS:
            raise InputError(f"It has more than {_MAX_CELLS:,} cells. Give fewer points.")
        cells = [Cell(number, _cell_text(value)) for value in values]
        if any(cell.text for cell in cells):
            rows.append(cells)
    return Sheet(table, rows)


def _cell_text(value: str | float) -> str:
    if isinstance(value, str):
        return text(unicodedata.normalize("NFKC", value))
    # A fourth decimal keeps a stored number such as 100.125 from looking like grouped thousands.
    return text(value) + "0" if may_have_thousands_separator(text(value)) else text(value)


def _refuse_error_cells(path: Path, sheet_names: list[str]) -> None:
    with path.open("rb") as file:
        workbook = CalamineWorkbook.from_filelike(file)
    for name in sheet_names:
        worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        rows: list[Any] = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
        for number, row in enumerate(rows, 1):
            for value in row:
                if isinstance(value, CellError):
                    raise InputError(
                        f"Sheet {name!r}: Row {number}: A cell holds the Excel error {value.value}. "
                        "Fix its formula, or type the value."
                    )


def _inspect_formulas_and_formats(path: Path, worksheets: dict[str, Sheet]) -> None:
    """Refuse a formula without a saved value, which looks like a blank cell, and collect the number formats."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles and extensions that it cannot save.
        formulas = _workbook_cells(path, list(worksheets), saved_values=False)
        values = _workbook_cells(path, list(worksheets), saved_values=True)
        for (name, formula), (_, saved) in zip(formulas, values, strict=True):
            # A formula whose saved result is the empty text has the type "str".
            if formula.data_type == "f" and saved.value is None and saved.data_type != "str":
                raise InputError(
                    f"Sheet {name!r}: Row {formula.row}: The formula in {formula.coordinate} has no saved value. "
                    "Open the workbook in Excel and save it, or type the value."
                )
            if saved.value is not None and saved.number_format != "General":
                shown = re.sub(r'[\\"]', "", saved.number_format)
                worksheets[name].number_formats.append(Remark(f"The number format in row {saved.row}", shown))


def _workbook_cells(path: Path, sheet_names: list[str], saved_values: bool) -> Iterator[tuple[str, Any]]:
    import openpyxl  # The import is slow, and most questions have no workbook.

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=saved_values)) as workbook:
        for name in sheet_names:
            worksheet: Any = workbook[name]
            worksheet.reset_dimensions()  # Some programs declare a smaller size than they write.
            for row in worksheet.iter_rows():
                for cell in row:
                    yield name, cell
