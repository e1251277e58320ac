"""Combines what a table's settings, headings and cells state about every level, and validates the result.

A setting is a row above the table, such as `Weighting: A`. A remark is any other text outside the table.

The table holds a limit curve: the highest allowed levels of a spectrum. A target is a response channel, such as the
microphone at one seat. The schema lists a model's targets, bands and covariates, which include conditions such as the
speed. `Spelling` parses a heading or a cell into `Statements`, which are values for the fields of `LimitEntry`. Its
`scope` gives the target and conditions that a name selects, or None if the name has any other word.
"""

import math
import re
from dataclasses import dataclass

from rnbench.data import Schema
from rnbench.data.bands import OVERALL
from rnbench.data.units import Unit
from rnbench.io.cells import is_number
from rnbench.io.limit_files.layout import ACCEPTED_HEADER, Table, as_remark, filled, find_table, may_be_limit
from rnbench.io.limit_files.sources import Cell, Remark, Sheet
from rnbench.io.limit_files.spelling import (
    NARROW_BAND,
    NUMBER_AND_UNIT,
    POSITION_ROLES,
    Column,
    Spelling,
    Statements,
    combine,
)
from rnbench.io.problems import errors_located_at
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import find_name, join_names, normalise_name

# These patterns never set a value. They only refuse a table that leaves unsaid what a remark beside it mentions.
_MENTIONS_WEIGHTING = re.compile(
    r"(dB|SPL|level|limit)s? ?[(\[][ABC][)\]]|dB[-_]?[ABC]\b|\b[ABC][- ]?(weight|bewert)|weighting\W+[ABC]\b|"
    r"\bL_?(p[ABC]|[ABC](F|eq|S?max)+)\b",
    re.IGNORECASE,
)
_MENTIONS_LINE_WIDTH = re.compile(r"resolution|line (width|spacing)|Hz lines|dB ?/ ?Hz|\bPSD\b|density", re.IGNORECASE)


@dataclass(frozen=True)
class LimitEntry:
    """One level of a limit. It applies at a `frequency`, between `low` and `high`, or to the named `band`."""

    row: int
    sheet: str = ""  # Empty unless the workbook has several sheets.
    level: float = math.nan  # In dB. It is NaN if the cell is blank.
    frequency: float | None = None  # In Hz, like `low`, `high` and `resolution`.
    low: float | None = None
    high: float | None = None
    band: str = ""
    kind: str | None = None  # Narrow band, third octave or octave, if the heading says so.
    resolution: float | None = None  # The width of the spectral line that the level refers to, if it is stated.
    target: int | None = None  # An index among the targets. None means every suitable target.
    conditions: tuple[tuple[int, float], ...] = ()  # Pairs of an index among the covariates and a value.
    weighting: str | None = None  # "A", "B", "C" or "none". None means that it is not stated.
    density: bool = False  # Whether the level is per hertz.
    reference: Unit | None = None  # The unit, if it says what 0 dB stands for.
    scaling: str | None = None  # "rms", "peak" or "peak-to-peak". None means that it is not stated.
    has_unit: bool = False  # Whether a unit stands beside the level, and not only in its heading.

    @property
    def location(self) -> str:
        return f"Sheet {self.sheet!r}: Row {self.row}" if self.sheet else f"Row {self.row}"

    def validate(self, bands: list[str]) -> None:
        """Refuse an entry whose fields do not describe exactly one band or frequency."""
        has_edges = self.low is not None or self.high is not None
        if self.frequency is not None and (self.band or has_edges):
            raise InputError("It has both a frequency and a band. Leave one of them blank.")
        if self.frequency is None and not (self.band or has_edges):
            raise InputError("It has no frequency or band. Fill that in.")
        if has_edges and (self.low is None or self.high is None):
            raise InputError("Its band has only one edge. Give both `Low [Hz]` and `High [Hz]`.")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise InputError(f"Its band runs from {self.low:g} to {self.high:g} Hz. Give the lower edge first.")
        if self.band and not has_edges and find_name(self.band, bands) is None:
            raise InputError(
                f"{unknown_name_message('band', self.band, bands)} Or give edges such as `30-46 Hz`. "
                "Centre frequencies need the heading `Third octave [Hz]` or `Octave [Hz]`."
            )
        if self.weighting is None and find_name(self.band, bands) is None and _MENTIONS_WEIGHTING.search(self.band):
            raise InputError(f"The name {self.band!r} mentions a weighting. State it in a unit such as dB(A).")
        if self.resolution == 0:
            raise InputError("Its resolution is 0 Hz. Give the width of a spectral line, such as 2 Hz.")


def read_entries(sheets: list[Sheet], schema: Schema, notices: list[str]) -> list[LimitEntry]:
    """Read every level of every sheet, including the blank ones.

    Args:
        sheets: The tables of one source. If several hold limits, they must be named after their targets.
        schema: The model's targets, conditions and bands.
        notices: Receives a message for everything that is ignored.
    """
    spelling = Spelling(schema)
    entries = []
    limit_sheets = []
    for sheet in sheets:
        sheet_name = sheet.raw.sheet if len(sheets) > 1 else ""
        with errors_located_at(f"Sheet {sheet_name!r}" if sheet_name else ""):
            table = find_table(sheet, spelling)
            if table is None:
                _refuse_sheet_without_header(sheet, spelling, is_only_sheet=len(sheets) == 1)
                notices.append(f"The sheet {sheet_name!r} has no table of limits, and is ignored.")
                continue
            limit_sheets.append(sheet.raw.sheet)
            entries += _read_table(sheet, table, sheet_name, schema, notices)
    if len(limit_sheets) > 1 and any(spelling.scope(name) is None for name in limit_sheets):
        raise InputError(
            f"The sheets {join_names(limit_sheets)} all hold limits. "
            f"Keep one, or name them after their targets: {join_names(spelling.targets, 20)}."
        )
    if not entries:
        raise InputError(f"No rows of limits were found below a header. {ACCEPTED_HEADER}")
    return entries


def _refuse_sheet_without_header(sheet: Sheet, spelling: Spelling, is_only_sheet: bool) -> None:
    suspect_rows = [row for row in sheet.rows if may_be_limit(row, spelling)]
    if suspect_rows:
        location, text = as_remark(suspect_rows[0])
        raise InputError(f"{location}: No accepted header was found above {text!r}. {ACCEPTED_HEADER}")
    if is_only_sheet or spelling.scope(sheet.raw.sheet):
        raise InputError(f"No accepted header was found in any row. {ACCEPTED_HEADER}")


def _read_table(sheet: Sheet, table: Table, sheet_name: str, schema: Schema, notices: list[str]) -> list[LimitEntry]:
    spelling = Spelling(schema, _decimal_mark(sheet, table))
    columns = _columns(table, spelling)
    sheet_scope = spelling.scope(sheet.raw.sheet)
    settings = sheet_scope or {}
    for column, cell in table.settings:
        with errors_located_at(f"Row {cell.row}"):
            settings = combine(settings, spelling.cell(column, cell.text))
    # `has_unit` is only for a unit in a level's own row, and a setting stands above the table.
    settings.pop("has_unit", None)

    entries_by_column: dict[int, list[LimitEntry]] = {}
    for row in table.rows:
        try:
            row_entries = _read_row(row, columns, settings, sheet_name, spelling)
        except InputError as error:
            # A row with only its first cell filled is probably a remark or has another separator, so it gets other
            # advice.
            if filled(row[1:]):
                raise
            raise InputError(
                f"Row {row[0].row}: Its only cell is {filled(row)[0]!r}. Separate its cells as in the header, or "
                f"start it with # if it is a remark. {str(error).partition(': ')[2]}"
            ) from error
        for index, entry in row_entries.items():
            entries_by_column.setdefault(index, []).append(entry)

    remarks = [*table.remarks, *sheet.number_formats]
    if sheet_scope is None:
        remarks.append(Remark("The name of the sheet", sheet.raw.sheet))
        if (
            any(normalise_name(target) in normalise_name(sheet.raw.sheet) for target in spelling.targets)
            and len(spelling.targets) > 1
        ):
            notices.append(f"The sheet name {sheet.raw.sheet!r} is not exactly a target's name, so it selects none.")
    for column_entries in entries_by_column.values():
        filled_entries = [entry for entry in column_entries if not math.isnan(entry.level)]
        _refuse_partly_stated_units(filled_entries)
        _refuse_conflicting_remarks(remarks, filled_entries)
    if table.remarks:
        quoted = join_names([f"{remark.location.lower()} ({remark.text[:60]!r})" for remark in table.remarks])
        notices.append(f"Titles and remarks do not affect the limit. These are ignored: {quoted}.")
    return [entry for column_entries in entries_by_column.values() for entry in column_entries]


def _decimal_mark(sheet: Sheet, table: Table) -> str:
    matches = ((cell.row, NUMBER_AND_UNIT.fullmatch(cell.text)) for row in table.rows for cell in row)
    try:
        return sheet.raw.decimal_mark((number, [match[1]]) for number, match in matches if match)
    except InputError as error:
        # The original advice is about a manifest, which a limit file does not have.
        cause = str(error).partition(". ")[0]
        raise InputError(f"{cause}. Write 1000 for a thousand, and 62.5 or 62,5 for decimals.") from error


def _columns(table: Table, spelling: Spelling) -> list[Column]:
    """Parse the header. Every column gets a role, and only levels and comments may have several columns."""
    named_columns = [spelling.named_column(cell.text) for cell in table.header]
    # A position is a frequency, a band or a band's edge. Without such a column, the bands may be the headings.
    has_positions = any(column and column.role in POSITION_ROLES for column in named_columns)
    has_band_headings = not has_positions and any(spelling.is_band(cell.text) for cell in table.header)
    # A column's role says what its cells hold, such as "frequency", "band", "seat", "level" or "comment".
    columns: list[Column] = []
    for index, (heading, column) in enumerate(zip(table.header, named_columns, strict=True)):
        cells = [row[index] for row in table.rows if row[index].text]
        holds_numbers = any(is_number(cell.text) for cell in cells)
        if not heading.text:
            columns.append(_column_without_heading(cells, is_first=index == 0))
            continue
        with errors_located_at(f"Row {heading.row}"):
            # A target may itself be called "Target" or "Seat".
            if column is None or (holds_numbers and find_name(heading.text, spelling.targets) is not None):
                column = spelling.level_column(heading.text, has_band_headings)
            roles = [(other.role, other.condition) for other in columns if other.role not in ("level", "comment")]
            if (column.role, column.condition) in roles:
                raise InputError(f"There is a second column {heading.text!r}. Put all its cells in the first one.")
        columns.append(column)
    if not any(column.role == "level" for column in columns):
        raise InputError(f"Row {table.header[0].row}: There is no column of levels. {ACCEPTED_HEADER}")
    return columns


def _column_without_heading(cells: list[Cell], is_first: bool) -> Column:
    """Accept an empty column, or the row numbers that pandas writes."""
    texts = [cell.text for cell in cells]
    row_numbers = [str(number) for number in range(len(texts) + 1)]
    if not texts or (is_first and texts in (row_numbers[:-1], row_numbers[1:])):
        return Column("comment")
    raise InputError(
        f"Row {cells[0].row}: The cell {texts[0]!r} has no heading. Head its column, for example `Band`, `Seat`, "
        "`Limit [dB]` or `Comment`."
    )


def _read_row(
    row: list[Cell], columns: list[Column], settings: Statements, sheet_name: str, spelling: Spelling
) -> dict[int, LimitEntry]:
    """Return the validated entries of one row, by the index of their column."""
    shared = settings  # What holds for every level in the row: the settings, and the cells that are not levels.
    for column, cell in zip(columns, row, strict=True):
        if column.role != "level":
            with errors_located_at(f"Row {cell.row}"):
                shared = combine(shared, spelling.cell(column, cell.text))
    # A row that has only a comment states nothing. Text in the first column may be a whole row with another separator.
    if not row[0].text and all(
        column.role == "comment" for column, cell in zip(columns, row, strict=True) if cell.text
    ):
        return {}
    entries = {}
    for index, (column, cell) in enumerate(zip(columns, row, strict=True)):
        if column.role == "level":
            with errors_located_at(f"Row {cell.row}"):
                statements = combine(shared, column.statements, spelling.cell(column, cell.text))
                # A text key is a field of the entry, and an integer key is the index of a condition.
                fields = {name: value for name, value in statements.items() if isinstance(name, str)}
                conditions = sorted((name, value) for name, value in statements.items() if isinstance(name, int))
                entries[index] = LimitEntry(cell.row, sheet_name, conditions=tuple(conditions), **fields)
                entries[index].validate(spelling.bands)
    return entries


def _refuse_partly_stated_units(entries: list[LimitEntry]) -> None:
    """Refuse a column in which only some rows state a unit, because that unit may be meant for all of them."""
    # The overall level, which sums the whole spectrum, always states its own weighting. That says nothing about the
    # other rows.
    entries = [entry for entry in entries if normalise_name(entry.band) != OVERALL]
    for name in ("weighting", "density", "reference", "resolution"):
        stated = [entry for entry in entries if getattr(entry, name) not in (None, False, "none")]
        unstated = [entry for entry in entries if not getattr(entry, name)]
        if name == "resolution":
            # Bands and densities do not depend on the width of a spectral line, so they need no resolution.
            unstated = [entry for entry in unstated if entry.frequency is not None and not entry.density]
        else:
            # A unit in a band's name, as in "boom dB(A)", says nothing about the other bands.
            stated = [entry for entry in stated if entry.has_unit or entry.frequency is not None]
            unstated = [entry for entry in unstated if not entry.has_unit]
        if stated and unstated:
            raise InputError(
                f"Row {unstated[0].row}: It states no {name}, but a level in row {stated[0].row} does. "
                "State it for every level, or once in the heading or above the table. Write dB(Z) for unweighted."
            )


def _refuse_conflicting_remarks(remarks: list[Remark], entries: list[LimitEntry]) -> None:
    """Refuse a table that does not state its weighting or line width although a remark mentions one."""
    without_weighting = [entry for entry in entries if entry.weighting is None]
    curve = [entry for entry in entries if entry.frequency is not None and entry.kind in (None, NARROW_BAND)]
    without_line_width = [entry for entry in curve if entry.resolution is None and not entry.density]
    for location, text in remarks:
        if without_weighting and _MENTIONS_WEIGHTING.search(text):
            raise InputError(
                f"{location} mentions a weighting ({text!r}), but the level in row {without_weighting[0].row} states "
                "none. Head its column `Limit [dB(A)]`, or `Limit [dB(Z)]` if it is unweighted."
            )
        if without_line_width and _MENTIONS_LINE_WIDTH.search(text):
            raise InputError(
                f"{location} mentions a line width or density ({text!r}), but the table states none. Add a row such "
                "as `Resolution: 2 Hz` above it, or use the heading `Limit [dB/Hz]` or `Third octave [Hz]`."
            )
