"""Sheets that people keep: which variant of each part is in each build, and which file is which run."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from rnbench.data import unit_labels
from rnbench.data.covariates import amount, split_label
from rnbench.io import patterns, size_limits
from rnbench.io.cells import MARKS, NUMBER, Cell, Row, is_comment, is_total, text, text_at, to_number
from rnbench.io.curves import SIMULATED
from rnbench.io.formats import headings
from rnbench.io.manifest import Sheet
from rnbench.io.problems import placed
from rnbench.io.records import DATE, FAMILY, Record, Written, name_key, split_heading
from rnbench.io.tables import RawTable, check_header_alignment, read_tables
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import half_width, key, listed

_STARTS_WITH_NUMBER = re.compile(rf"(\d{{1,3}}(?: \d{{3}})+|{NUMBER})(.*)")
_HEADER_ROWS = 100  # how far down a table its header is looked for
_HEADINGS = {DATE: re.compile(r"(test )?date|date ?(/|and|&)? ?time|datum"), FAMILY: re.compile(r"family")}


@dataclass
class BuildTable:
    """Rows under a header that has a column of builds."""

    path: Path
    table: RawTable
    header: list[str]
    rows: list[Row]
    build_column: int
    simulated: bool
    decimal: str | None = None

    def column(self, name: str) -> int:
        """The position of the column with this name. Its heading may add a unit."""
        names = [(key(typed), key(headings.split_unit(typed)[0]), name_key(typed)) for typed in self.header]
        found = [index for index, own in enumerate(names) if key(name) in own]
        if not found:
            raise InputError(f"{self.path}: {unknown('column', name, filter(None, self.header))}")
        if len(found) > 1:
            raise InputError(f"{self.path}: It has {len(found)} columns named {name!r}. Rename all but one.")
        return found[0]

    @property
    def file_column(self) -> int | None:
        """The position of the column of files, which makes it a run sheet."""
        names = [key(typed).replace(" ", "") for typed in self.header]
        return next((index for index, name in enumerate(names) if name in ("file", "filename")), None)

    @property
    def lists_runs(self) -> bool:
        """Whether it is a run sheet, which names files or else has several runs of a build."""
        repeats_builds = len({key(self.build(row)) for row in self.rows}) < len(self.rows)
        return self.file_column is not None or (self.column_of("run") is not None and repeats_builds)

    def column_of(self, role: str) -> int | None:
        """The position of the column of dates, of families, of runs or of channels."""
        if role == "run" and self.file_column is None:
            return next((index for index, typed in enumerate(self.header) if headings.label(typed) == role), None)
        words = _HEADINGS.get(role, re.compile(role))
        return next((index for index, typed in enumerate(self.header) if words.fullmatch(name_key(typed))), None)

    def entries(self, column: int, rows: list[Row]) -> list[Written]:
        """These rows' cells in a column, with any number written plainly, since 1,250 is not always 1.25."""
        cells = [cells[column] for _, cells in rows]
        typed = [_typed_number(cell) for cell in cells]
        numbers: list[Row] = [(row[0], [found[1]]) for row, found in zip(rows, typed, strict=True) if found]
        mark = MARKS.get(self.decimal or "") or self.table.decimal_mark(numbers)
        texts = [
            text(value) + found[2] if found and math.isfinite(value := to_number(found[1], mark)) else text(cell)
            for cell, found in zip(cells, typed, strict=True)
        ]
        return [Written(own, split_heading(self.header[column])[1]) for own in texts]

    def records(self, names: Iterable[str], rows: list[Row]) -> list[Record]:
        """What each row says under those of the `names` that head a column, and its date and family."""
        headed, columns = set(map(name_key, self.header)), {}
        for name in (name for name in names if name_key(name) in headed):
            column = self.column(split_heading(name)[0])
            with placed(f"{self.path}, column {self.header[column]!r}"):
                columns[name_key(name)] = self.entries(column, rows)
        for name in (DATE, FAMILY):
            if (own := self.column_of(name)) is not None:
                columns[name] = [Written(text(cells[own])) for _, cells in rows]
        return [{name: entries[index] for name, entries in columns.items()} for index in range(len(rows))]

    def build(self, row: Row) -> str:
        """The name of a row's build."""
        return text(row[1][self.build_column])

    def cell(self, row: Row, column: int) -> Cell:
        """One cell of a row, which is refused if it is blank."""
        if not text(cell := row[1][column]):
            raise InputError(f"It is blank under {self.header[column]!r}. Fill it in.")
        return cell

    def by_build(self) -> dict[str, Row]:
        """Each build's row, by the key of its name. Two different rows for one build are refused."""
        rows: dict[str, Row] = {}
        for row in self.rows:
            with placed(f"{self.path}, row {row[0]}"):
                first = rows.setdefault(key(text(self.cell(row, self.build_column))), row)
            if list(map(text, first[1])) != list(map(text, row[1])):
                raise InputError(
                    f"{self.path}: Rows {first[0]} and {row[0]} both describe build {self.build(row)!r}. Keep one."
                )
        return rows


def _typed_number(cell: Cell) -> re.Match[str] | None:
    """The number and the unit in a text such as "2,3 bar". One of digits alone may be a name, and stays as it is."""
    found = _STARTS_WITH_NUMBER.fullmatch(normalize("NFKC", text(cell))) if isinstance(cell, str) else None
    return found if found and not found[1].isdigit() and amount(f"1{found[2]}") else None


def open_sheet(entry: Sheet, folder: Path) -> BuildTable:
    """The sheet that a manifest names. Its path starts from `folder`."""
    sheet = read_sheet(patterns.find_one(folder, entry.file), entry.sheet, entry.column, entry.encoding)
    sheet.decimal = entry.decimal
    return sheet


def read_sheet(path: Path, sheet: str = "", column: str = "", encoding: str | None = None) -> BuildTable:
    """The first table in a file, or on its worksheet `sheet`, that has a column of builds or the named `column`."""
    with placed(path):
        tables = read_tables(path, encoding)
        chosen = [table for table in tables if not sheet or key(table.sheet) == key(sheet)]
        if tables and not chosen:
            raise InputError(unknown("sheet", sheet, [table.sheet for table in tables]))
        for table in chosen:
            build_table = as_build_table(path, table, column)
            if build_table:
                return build_table
        rows = [cells for table in chosen for _, cells in table.head[:_HEADER_ROWS]]
        if not rows:
            raise InputError("It is empty. Save it again.")
        widest_row = max(([repr(text(cell)) for cell in cells if text(cell)] for cells in rows), key=len, default=[])
        columns = f" Its columns are {listed(widest_row)}." if widest_row else ""
        raise InputError(
            f"No column is headed {column or 'Build'!r}.{columns} "
            "Rename the column of builds, or state its heading as `column` in the manifest."
        )


def as_build_table(path: Path, table: RawTable, column: str = "") -> BuildTable | None:
    """Return the table as a sheet if it has a column of builds or the named `column`. Faulty rows are refused."""

    def names_builds(typed: str) -> bool:
        return key(typed) == key(column) if column else headings.label(typed) == "build"

    for index, (_, cells) in enumerate(table.head[:_HEADER_ROWS]):
        header = [_with_ascii_brackets(text(cell).lstrip("# ")) for cell in cells]
        build_columns = [position for position, typed in enumerate(header) if names_builds(typed)]
        if build_columns and sum(map(bool, header)) > 1:
            rows = list(islice(table.rows(), size_limits.FILES + 1))
            size_limits.check(len(rows), size_limits.FILES, "rows or more", "List each build or file once.")
            simulated = any(SIMULATED in text(cell) for _, above in rows[:index] for cell in above)
            rows_below = rows[index + 1 :]
            units = _units_in_row(rows_below[0][1], len(header), build_columns[0]) if rows_below else []
            body = _body(rows_below[1:] if units else rows_below, header)
            check_header_alignment(rows[index], rows_below)
            if units:
                header = [_with_unit(typed, unit) for typed, unit in zip(header, units, strict=True)]
            return BuildTable(path, table, header, body, build_columns[0], simulated)
    return None


def _with_ascii_brackets(heading: str) -> str:
    """Rewrite a known unit in full-width brackets with ASCII brackets. Other headings stay as they were typed."""
    unit = split_label(half_width(heading))[1]
    is_known = unit and (unit_labels.parse(unit) or amount(f"1 {unit}"))
    if not is_known or split_label(heading)[1]:
        return heading
    name_length = len(split_label(half_width(heading))[0])
    return f"{heading[:name_length]} [{unit}]"


def _units_in_row(cells: list[Cell], width: int, build_column: int) -> list[str]:
    """Return the unit of each column if the row under the header holds only units. Otherwise return an empty list."""
    units = [text_at(cells, column).strip("-[]() ") for column in range(width)]
    has_known_unit = any(unit_labels.parse(unit) or amount(f"1 {unit}") for unit in filter(None, units))
    has_value = any(unit[:1].isdigit() and not unit_labels.parse(unit) for unit in units)
    return units if has_known_unit and not has_value and not units[build_column] else []


def _with_unit(heading: str, unit: str) -> str:
    """Add a unit to a heading. A date format is not a unit, and a heading's own unit must be the same."""
    if not unit or not heading or any(words.fullmatch(key(heading)) for words in _HEADINGS.values()):
        return heading
    heading_unit = split_heading(heading)[1]
    if not heading_unit:
        return f"{heading} [{unit}]"
    if heading_unit != split_heading(f"column [{unit}]")[1]:
        raise InputError(f"The column {heading!r} has the unit {unit} in the row under its heading. Keep one unit.")
    return heading


def _body(rows: list[Row], header: list[str]) -> list[Row]:
    body: list[Row] = []
    long_rows = sum(len(cells) > len(header) for _, cells in rows)
    for number, cells in rows:
        filled = [text(cell) for cell in cells if text(cell)]
        if is_total(filled[0]) or is_comment(cells):
            continue
        # A stray separator leaves a blank cell and shifts the later cells. The cell that it pushes out may be blank.
        has_gap = not all(map(text, cells[: len(filled)]))
        may_be_shifted = has_gap and len(cells) > len(header) and long_rows < len(rows) / 2
        if may_be_shifted or any(map(text, cells[len(header) :])):
            raise InputError(f"Row {number} has more cells than the header. Look for a stray separator.")
        # A lone cell is a remark, or a build that is only planned.
        if len(filled) > 1 and filled != list(filter(None, header)):
            body.append((number, [*cells, *[""] * len(header)][: len(header)]))
    return body
