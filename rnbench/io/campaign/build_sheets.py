"""Reads the sheets in which people record their builds and runs.

A build sheet says which variant of each part is in each build. A run sheet says which file is which run:

    Build, Mount, Tie rod [N/mm], Tyre          File,       Build, Run, Speed [km/h], Date
    B1,    soft,  1200,           summer        rec_07.uff, B1,    1,   50,           2026-03-02

Both have a column of builds, and both are read into a `BuildTable`. Their other columns can give conditions (how a
run was driven), factors (properties of a build that are not parts), dates, and families (groups of related builds).

A build is one prototype vehicle, a run is one recording of it, and a variant is one version of a part. The manifest is
the YAML file that describes a test campaign. A `Record` holds the values of one row by name, each as a `RecordEntry` of
its text and its unit. Names are compared by `normalise_name`, which ignores case and spacing, or by `name_key`, which
also drops a unit.

A `Row` is a row's number in the file, and its cells. A `RawTable` is a whole text file or worksheet as such rows, and
its `head` holds the first few hundred. `headings.label_role` returns "build" or "run" for the usual headings of those
columns.
"""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from unicodedata import normalize

from rnbench.data.covariates import parse_number_and_unit
from rnbench.io import patterns, size_limits
from rnbench.io.campaign.sheet_layout import RESERVED_HEADINGS, header_texts, split_header_and_body
from rnbench.io.cells import DECIMAL_MARKS, NUMBER, Cell, Row, text, to_number
from rnbench.io.curves import SIMULATED
from rnbench.io.formats import headings
from rnbench.io.manifest import Sheet
from rnbench.io.problems import errors_located_at
from rnbench.io.records import DATE, FAMILY, Record, RecordEntry, name_key, split_heading
from rnbench.io.tables import RawTable, read_tables
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import join_names, normalise_name

# Matches "2,3 bar" and "1 250 kg".
_NUMBER_WITH_UNIT = re.compile(rf"(?P<number>\d{{1,3}}(?: \d{{3}})+|{NUMBER})(?P<unit>.*)")
# How many rows are searched for the header. That leaves ample room for a title and remarks above it.
_SEARCHED_ROWS = 100


@dataclass
class BuildTable:
    """A build sheet or a run sheet. Columns are numbered from 0.

    Attributes:
        path: The file.
        table: The cells as they were read, which can show the decimal mark.
        header: The heading of each column, with its unit if it has one.
        rows: The rows of data, each with its number in the file and one cell for each heading.
        build_column: The column of the builds' names.
        simulated: Whether the file is marked as written by the simulator.
        decimal: "point" or "comma", if the manifest states the decimal mark.
    """

    path: Path
    table: RawTable
    header: list[str]
    rows: list[Row]
    build_column: int
    simulated: bool
    decimal: str | None = None

    @property
    def file_column(self) -> int | None:
        """The column of file names, if there is one."""
        for column, heading in enumerate(self.header):
            if normalise_name(heading).replace(" ", "") in ("file", "filename"):
                return column
        return None

    @property
    def is_run_sheet(self) -> bool:
        """Whether this is a run sheet, which names files or else lists several runs of a build."""
        if self.file_column is not None:
            return True
        builds = {normalise_name(self.build(row)) for row in self.rows}
        return self.column_with_role("run") is not None and len(builds) < len(self.rows)

    def column_named(self, name: str) -> int:
        """Return the column whose heading is this name, with or without a unit. There must be exactly one."""
        columns = []
        for column, heading in enumerate(self.header):
            name_without_unit, _ = headings.split_unit(heading)
            if normalise_name(name) in (normalise_name(heading), normalise_name(name_without_unit), name_key(heading)):
                columns.append(column)
        if not columns:
            raise InputError(f"{self.path}: {unknown_name_message('column', name, filter(None, self.header))}")
        if len(columns) > 1:
            raise InputError(f"{self.path}: It has {len(columns)} columns named {name!r}. Rename all but one.")
        return columns[0]

    def column_with_role(self, role: str) -> int | None:
        """Return the first column with a role, which is "date", "family", "build", "run" or "channel", if any."""
        # Beside a column of files, only the plain heading Run counts. Otherwise "Run no." and "Repeat" do too.
        accepts_synonyms = role == "run" and self.file_column is None
        pattern = RESERVED_HEADINGS.get(role, re.compile(role))
        for column, heading in enumerate(self.header):
            has_role = (
                headings.label_role(heading) == role if accepts_synonyms else pattern.fullmatch(name_key(heading))
            )
            if has_role:
                return column
        return None

    def build(self, row: Row) -> str:
        """Return the name of a row's build."""
        _, cells = row
        return text(cells[self.build_column])

    def required_text(self, row: Row, column: int) -> str:
        """Return the text of one cell of a row. A blank cell is refused."""
        _, cells = row
        cell_text = text(cells[column])
        if not cell_text:
            raise InputError(f"It is blank under {self.header[column]!r}. Fill it in.")
        return cell_text

    def rows_by_build(self) -> dict[str, Row]:
        """Return each build's row, by its normalised name. Two different rows for one build are refused."""
        rows_by_build: dict[str, Row] = {}
        for row in self.rows:
            row_number, cells = row
            with errors_located_at(f"{self.path}, row {row_number}"):
                build = self.required_text(row, self.build_column)
            first_number, first_cells = rows_by_build.setdefault(normalise_name(build), row)
            if list(map(text, first_cells)) != list(map(text, cells)):
                raise InputError(
                    f"{self.path}: Rows {first_number} and {row_number} both describe build {build!r}. Keep one."
                )
        return rows_by_build

    def entries(self, column: int, rows: list[Row]) -> list[RecordEntry]:
        """Return the values that some rows have in a column, each with the unit of the heading.

        Numbers are rewritten with a decimal point. Only the whole column shows whether 1,250 is 1.25 or 1250.
        """
        matches = [_match_number(cells[column]) for _, cells in rows]
        number_rows: list[Row] = []
        for (row_number, _), match in zip(rows, matches, strict=True):
            if match:
                number_rows.append((row_number, [match["number"]]))
        mark = DECIMAL_MARKS.get(self.decimal or "") or self.table.decimal_mark(number_rows)

        _, unit = split_heading(self.header[column])
        entries = []
        for (_, cells), match in zip(rows, matches, strict=True):
            number = to_number(match["number"], mark) if match else math.nan
            value = text(number) + match["unit"] if match and math.isfinite(number) else text(cells[column])
            entries.append(RecordEntry(value, unit))
        return entries

    def records(self, names: Iterable[str], rows: list[Row]) -> list[Record]:
        """Return a record for each row: its date, its family, and its values under those `names` that head a column.

        `names` are the manifest's conditions and factors, such as "speed [km/h]". A record's keys are their `name_key`.
        """
        heading_keys = set(map(name_key, self.header))
        entries_by_name = {}
        for name in names:
            if name_key(name) not in heading_keys:
                continue
            name_without_unit, _ = split_heading(name)
            column = self.column_named(name_without_unit)
            with errors_located_at(f"{self.path}, column {self.header[column]!r}"):
                entries_by_name[name_key(name)] = self.entries(column, rows)
        for role in (DATE, FAMILY):
            role_column = self.column_with_role(role)
            if role_column is not None:
                entries_by_name[role] = [RecordEntry(text(cells[role_column])) for _, cells in rows]

        records: list[Record] = [{} for _ in rows]
        for name, entries in entries_by_name.items():
            for record, entry in zip(records, entries, strict=True):
                record[name] = entry
        return records


def _match_number(cell: Cell) -> re.Match[str] | None:
    """Match the number and the unit in a text such as "2,3 bar". Digits alone may be a name, and do not match."""
    if not isinstance(cell, str):
        return None
    match = _NUMBER_WITH_UNIT.fullmatch(normalize("NFKC", text(cell)))
    if not match or match["number"].isdigit():
        return None
    # The 1 is a stand-in for the number, so that only the text after it is tested.
    has_known_unit_or_none = parse_number_and_unit(f"1{match['unit']}")
    return match if has_known_unit_or_none else None


def open_sheet(entry: Sheet, folder: Path) -> BuildTable:
    """Read the sheet that an entry of the manifest names. Its path starts from `folder`."""
    path = patterns.find_one(folder, entry.file)
    sheet = read_sheet(path, entry.sheet, entry.column, entry.encoding)
    sheet.decimal = entry.decimal
    return sheet


def read_sheet(path: Path, sheet: str = "", column: str = "", encoding: str | None = None) -> BuildTable:
    """Read the first table in a file that has a column of builds.

    Args:
        path: A text file or a workbook.
        sheet: The name of the worksheet. By default, all are searched.
        column: The heading of the column of builds. By default it is Build, Prototype or the like.
        encoding: The encoding of a text file. By default it is detected.
    """
    with errors_located_at(path):
        all_tables = read_tables(path, encoding)
        tables = [table for table in all_tables if not sheet or normalise_name(table.sheet) == normalise_name(sheet)]
        if all_tables and not tables:
            raise InputError(unknown_name_message("sheet", sheet, [table.sheet for table in all_tables]))
        for table in tables:
            build_table = as_build_table(path, table, column)
            if build_table:
                return build_table
        raise _no_build_column_error(tables, column or "Build")


def _no_build_column_error(tables: list[RawTable], heading: str) -> InputError:
    """Return an error that lists the headings there are. The row with the most filled cells is taken for the header."""
    rows = [cells for table in tables for _, cells in table.head[:_SEARCHED_ROWS]]
    if not rows:
        return InputError("It is empty. Save it again.")
    fullest_row = max(rows, key=lambda cells: sum(bool(text(cell)) for cell in cells))
    names = [repr(text(cell)) for cell in fullest_row if text(cell)]
    hint = f" Its columns are {join_names(names)}." if names else ""
    return InputError(
        f"No column is headed {heading!r}.{hint} "
        "Rename the column of builds, or state its heading as `column` in the manifest."
    )


def as_build_table(path: Path, table: RawTable, column: str = "") -> BuildTable | None:
    """Return the table as a sheet if it has a column of builds or the named `column`. Faulty rows are refused."""
    for header_index, (_, cells) in enumerate(table.head[:_SEARCHED_ROWS]):
        build_column = _find_build_column(header_texts(cells), column)
        if build_column is None:
            continue
        # One row more than the limit is enough to show that the limit is exceeded.
        rows = list(islice(table.rows(), size_limits.FILES + 1))
        size_limits.check(len(rows), size_limits.FILES, "rows or more", "List each build or file once.")
        header, body = split_header_and_body(rows[header_index], rows[header_index + 1 :], build_column)
        # rnbench's simulator writes the words `SIMULATED` above the header.
        cells_above = [cell for _, row_cells in rows[:header_index] for cell in row_cells]
        simulated = any(SIMULATED in text(cell) for cell in cells_above)
        return BuildTable(path, table, header, body, build_column, simulated)
    return None


def _find_build_column(header: list[str], stated_heading: str) -> int | None:
    """Return the column of builds, or None if this row is not the header. `stated_heading` is the user's, or ""."""
    if sum(map(bool, header)) < 2:
        return None  # A lone word is a title.
    for column, heading in enumerate(header):
        names_builds = (
            normalise_name(heading) == normalise_name(stated_heading)
            if stated_heading
            else headings.label_role(heading) == "build"
        )
        if names_builds:
            return column
    return None
