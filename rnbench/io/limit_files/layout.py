"""Sorts the rows of a sheet into settings, a header, rows of levels and remarks. No row is left unaccounted for.

A setting is a row above the header that applies to the whole table, such as `Speed: 80 km/h`. A remark is a title,
comment or footnote, which never changes the meaning of the table.

The sheet holds a limit curve: the highest allowed levels of a spectrum. `Spelling` recognises headings, bands and
targets (response channels, such as the microphone at one seat). It gives a heading a role, such as "frequency". The
position roles say where in the spectrum a level applies. A condition says how the vehicle is driven, such as its speed.
"""

import re
from dataclasses import dataclass, field

from rnbench.io.cells import is_number
from rnbench.io.limit_files.sources import Cell, Remark, Sheet
from rnbench.io.limit_files.spelling import (
    FREQUENCY_ROLES,
    NUMBER_AND_UNIT,
    POSITION_ROLES,
    SETTING_ROLES,
    Column,
    Spelling,
)
from rnbench.utils.errors import InputError
from rnbench.utils.names import find_name

ACCEPTED_HEADER = (
    "Head one column `Frequency [Hz]`, `Narrow band [Hz]`, `Third octave [Hz]`, `Octave [Hz]` or `Band`, and another "
    "`Limit [dB]` or `Limit [dB(A)]`. Use the same separator in every row."
)

_EXCEL_ERROR = re.compile(r"#[^\sa-z]+")  # Such as #REF! or #N/A, in any language.
_FREQUENCY = re.compile(r"[\d., ]+(k?Hz)?", re.IGNORECASE)
_LEVEL_WITH_UNIT = re.compile(r"\d ?dB", re.IGNORECASE)
# Matches the start of a text such as "boom: 70" or "63 Hz, 70". Its group is the text before the number.
_NAME_AND_NUMBER = re.compile(r"(.+?)[\s:;,=|]+-?\d+(?:[.,]\d+)?(?=$|[\s;,|])")


@dataclass
class Table:
    """A table with one heading for every column, even if the file has its frequencies along a row.

    Each of the `settings` is a parsed name, such as that of `Speed`, and the cell with its value, such as "80 km/h".
    """

    header: list[Cell]
    rows: list[list[Cell]] = field(default_factory=list)
    settings: list[tuple[Column, Cell]] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)


def find_table(sheet: Sheet, spelling: Spelling) -> Table | None:
    """Return the table of a sheet, or None if it has no header row."""
    rows = [row for row in sheet.rows if not _is_comment(row)]
    header_index = _header_index(rows, spelling)
    if header_index is None:
        return None
    table = Table(rows[header_index], remarks=[as_remark(row) for row in sheet.rows if _is_comment(row)])
    for row in rows[:header_index]:
        setting = _setting(row, spelling)
        if setting:
            table.settings.append(setting)
        elif may_be_limit(row, spelling):
            location, text = as_remark(row)
            raise InputError(f"{location}: {text!r} may be a limit. Move it below the header, or start it with #.")
        else:
            table.remarks.append(as_remark(row))
    # A repeat of the header is skipped.
    body = [row for row in rows[header_index + 1 :] if filled(row) != filled(table.header)]
    while body and _is_footnote(body[-1], spelling):
        table.remarks.append(as_remark(body.pop()))
    table.rows = [_fit_to_header(row, table.header, spelling) for row in body]
    if _has_frequencies_along_row(table.header, spelling):
        # Transpose the table, and drop its empty columns.
        columns = [list(column) for column in zip(table.header, *table.rows, strict=True) if filled(list(column))]
        table.header, *table.rows = columns
    return table


def filled(row: list[Cell]) -> list[str]:
    """Return the texts of the cells that are not empty."""
    return [cell.text for cell in row if cell.text]


def as_remark(row: list[Cell]) -> Remark:
    """Return the location and the whole text of a row."""
    return Remark(f"Row {row[0].row}", " ".join(filled(row)))


def may_be_limit(row: list[Cell], spelling: Spelling) -> bool:
    """Return whether a row outside a table holds a level in dB, or a band or frequency followed by a number."""
    text = as_remark(row).text
    match = _NAME_AND_NUMBER.match(text)
    if match and (spelling.is_band(match[1]) or _FREQUENCY.fullmatch(match[1])):
        return True
    cells = filled(row)
    has_error = any(map(_EXCEL_ERROR.fullmatch, cells))  # An error may hide either the band or the level.
    signs = [any(map(spelling.is_band, cells)), any(map(is_number, cells)), has_error]
    # A band's name or a number alone may be a title, so two of the signs are needed.
    return sum(signs) > 1 or bool(_LEVEL_WITH_UNIT.search(text))


def _is_comment(row: list[Cell]) -> bool:
    first = filled(row)[0]
    return row[0].text.startswith("#") and not _EXCEL_ERROR.fullmatch(first)


def _role(heading: str, spelling: Spelling) -> str:
    """Return the role of a heading, or an empty string for a heading of levels or an unknown one."""
    column = spelling.named_column(heading)
    return column.role if column else ""


def _header_index(rows: list[list[Cell]], spelling: Spelling) -> int | None:
    """Find the first row that heads a column of frequencies or bands, or else the first that has bands as headings."""
    for index, row in enumerate(rows):
        if len(filled(row)) > 1 and any(_role(text, spelling) in POSITION_ROLES for text in filled(row)):
            return index
    for index, row in enumerate(rows):
        first = filled(row)[0]
        starts_with_heading = _role(first, spelling) or spelling.is_band(first)
        if starts_with_heading and any(spelling.is_band(cell.text) for cell in row[1:]):
            return index
    return None


def _setting(row: list[Cell], spelling: Spelling) -> tuple[Column, Cell] | None:
    """Parse a row such as `Speed: 80 km/h`, whose name and value may also be in separate cells."""
    first, *others = filled(row)
    name, *value = re.split(r" ?[:=] ?", first, maxsplit=1)
    column = spelling.named_column(name)
    text = " ".join([*value, *others]).strip()
    if column is None or column.role not in SETTING_ROLES or not text:
        return None
    return column, Cell(row[0].row, text)


def _is_footnote(row: list[Cell], spelling: Spelling) -> bool:
    """Return whether a row at the end of a table is one cell of text that cannot be a limit."""
    text, *others = filled(row)
    is_name = spelling.is_band(text) or find_name(text, spelling.targets) is not None
    return not (others or is_name or re.search(r"\d|^#", text) or _setting(row, spelling))


def _fit_to_header(row: list[Cell], header: list[Cell], spelling: Spelling) -> list[Cell]:
    """Pad or trim a row to the width of the header, without losing a filled cell."""
    location, text = as_remark(row)
    if len(filled(row)) == 1 and _setting(row, spelling):
        raise InputError(f"{location}: {text!r} is inside the table. Move it above the header, or make it a column.")
    units = [cell.strip("[]()-") for cell in filled(row) if cell.strip("[]()-")]
    if units and all(re.fullmatch(r"k?Hz|dB.*|km/h", unit, re.IGNORECASE) for unit in units):
        raise InputError(f"{location}: It holds only units. Put them in the headings, as in `Limit [dB(A)]`.")
    surplus = filled(row[len(header) :])
    if surplus:
        raise InputError(
            f"{location}: The cell {surplus[0]!r} has no heading. Remove a stray separator, or head its column. "
            "Decimal commas need semicolons between the cells."
        )
    padding = [Cell(row[0].row, "")] * (len(header) - len(row))
    return row[: len(header)] + padding


def _has_frequencies_along_row(header: list[Cell], spelling: Spelling) -> bool:
    """Return whether the header is a row of frequencies, such as `Hz, 31.5, 40, 50`."""
    first, *others = filled(header)
    # A heading that `scope` accepts names a target or a condition, even if it looks like a number.
    if _role(first, spelling) not in FREQUENCY_ROLES or spelling.scope(others[0]) is not None:
        return False
    return bool(NUMBER_AND_UNIT.fullmatch(others[0]) and _FREQUENCY.fullmatch(others[0]))
