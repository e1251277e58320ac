"""Finds the table in a limit's file: its header, its rows, and the notes around it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from rnbench.data import unit_labels
from rnbench.data.covariates import is_blank
from rnbench.errors import InputError
from rnbench.importers import limits
from rnbench.importers.ceilings import wording
from rnbench.importers.cells import NUMBER, Cell, Row, is_comment, is_number, text
from rnbench.importers.formats import properties
from rnbench.importers.tables import RawTable, read_tables
from rnbench.names import find

PLACES = ("frequency", "centre", "band", "low", "high")  # the roles of columns that say where a limit lies
MOST_CELLS = 500_000

_HEAD_ROWS = 100
_TYPED_PAIR = re.compile(rf"([^#]*?[^\s:=])[\s:=]+((?:<=?|≤)? ?{NUMBER}(?: ?dB.*)?)")
_UNSEPARATED = re.compile(rf"(?:{NUMBER} |[^;,|]+[;,|] ?){NUMBER}")


@dataclass
class LimitTable:
    """A table whose `rows` are as wide as its `header`. The `notes` are pairs of a name and a value, if any."""

    table: RawTable
    header: list[str]
    rows: list[Row]
    notes: list[tuple[str, str]]
    footnotes: list[tuple[str, str]]


def tables_of(source: str | Path | pd.DataFrame | Mapping[str, float]) -> list[RawTable]:
    """The worksheets of a file, or the one table of anything else."""
    rows: list[list[Any]]
    if isinstance(source, str | Path):
        return read_tables(Path(source).expanduser())
    if isinstance(source, pd.DataFrame):
        has_header = not isinstance(source.columns, pd.RangeIndex)
        if any(source.index.names) or not pd.api.types.is_numeric_dtype(source.index):
            source = source.reset_index(names=[name or "band" for name in source.index.names])
        rows = source.astype(object).to_numpy().tolist()
        rows = [list(source.columns), *rows] if has_header else rows
    elif isinstance(source, Mapping):
        rows = [["band", "limit"], *map(list, source.items())]
    else:
        raise InputError(f"It is a {type(source).__name__}. Give a file, a DataFrame, or levels by band name.")
    cells: list[list[Cell]] = [
        ["" if is_blank(cell) else cell if isinstance(cell, float) else str(cell) for cell in row] for row in rows
    ]
    return [RawTable(lambda: (row for row in enumerate(cells, 1) if any(map(text, row[1]))))]


def layout_of(table: RawTable, bands: list[str]) -> LimitTable | None:
    """The limits in a table, if it has any. The names of `bands` may head columns."""
    rows = list(islice(table.rows(), MOST_CELLS + 1))
    limits.check(sum(len(cells) for _, cells in rows), MOST_CELLS, "cells or more", "Give fewer points.")
    if all(len(cells) == 1 for _, cells in rows):
        rows = [(number, _split(text(cells[0]))) for number, cells in rows]
    for index, (_, cells) in enumerate(rows[:_HEAD_ROWS]):
        header, below = [re.sub(r"^#+ ?(?=.)", "", text(cell)) for cell in cells], rows[index + 1 :]
        if _runs_across(header):
            across = [cells for _, cells in rows[index:] if len(_filled(cells)) > 1 and not is_comment(cells)]
            notes = [row for row in rows if row[1] not in across]
            turned = [(n, list(cells)) for n, cells in enumerate(zip_longest(*across, fillvalue=""), 1)]
            first, *rest = [row for row in turned if _filled(row[1])]
            return _laid_out(table, notes, list(map(text, first[1])), rest)
        if below and _is_header(header, bands):
            if _holds_units(units := list(map(text, below[0][1]))):
                pairs = zip_longest(header, units, fillvalue="")
                header = [f"{name} [{own}]" if (own := _bare(unit)) not in name else name for name, unit in pairs]
                below = below[1:]
            # A title can look like a header, but the real one then comes before any level.
            following = next((cells for _, cells in below if len(_filled(cells)) > 1 and not is_comment(cells)), [])
            if not _is_header(list(map(text, following)), bands):
                above = rows[:index]
                if above and _names_columns(names := list(map(text, above[-1][1])), header):
                    header = [" ".join(pair).strip() for pair in zip_longest(names, header, fillvalue="")]
                    above = above[:-1]
                return _laid_out(table, above, header, [row for row in below if row[1] != cells])
    return _without_header(table, rows, bands)


def _filled(cells: list[Cell]) -> list[str]:
    return [own for cell in cells if (own := text(cell))]


def _split(line: str) -> list[Cell]:
    """The two cells of a line such as "boom: 68"."""
    return list(found.groups()) if (found := _TYPED_PAIR.fullmatch(line)) else [line]


def _bare(unit: str) -> str:
    return unit[1:-1].strip("-") if unit.startswith(("[", "(")) else unit.strip("-")


def _is_header(cells: list[str], bands: list[str]) -> bool:
    filled = list(filter(None, cells))
    if len(filled) < 2 or any(map(is_number, filled)) or properties.is_known(filled[0]):
        return False
    if wording.role_of(filled[0]) == "resolution":
        return False
    names_bands = any(find(wording.named(cell)[0], bands) is not None for cell in filled[1:])
    return any(wording.role_of(cell) in PLACES and not cell[0].isdigit() for cell in filled) or (
        not any(map(wording.level_in, filled[1:])) and (names_bands or wording.role_of(filled[0]) in PLACES)
    )


def _names_columns(cells: list[str], header: list[str]) -> bool:
    """Whether the row above a header is like `, Driver, Rear`, with a name over each column but the first."""
    named, headed = ([index for index, cell in enumerate(row) if cell] for row in (cells, header))
    return len(named) > 1 and named == headed[1:]


def _holds_units(cells: list[str]) -> bool:
    units = [_bare(cell) for cell in cells if _bare(cell)]
    return any(map(unit_labels.parse, units)) and not any(map(wording.level_in, units))


def _runs_across(cells: list[str]) -> bool:
    """Whether a row is like `Hz, 25, 31.5, 40`."""
    filled = list(filter(None, cells))
    return len(filled) > 2 and all(map(wording.is_frequency, filled[1:])) and wording.role_of(filled[0]) in PLACES


def _without_header(table: RawTable, rows: list[Row], bands: list[str]) -> LimitTable | None:
    """Two columns are frequencies or bands, and their levels."""
    for index, (_, cells) in enumerate(rows[:_HEAD_ROWS]):
        if len(filled := _filled(cells)) < 2 or is_comment(cells) or not wording.level_in(filled[1]):
            continue
        is_band = find(wording.named(filled[0])[0], bands) is not None or wording.range_in(filled[0])
        if is_band or is_number(filled[0]) or wording.is_frequency(filled[0]):
            # Anything else with a value may be a heading that is not understood, or a band that is misspelt.
            above = [own for _, cells in rows[:index] if len(own := _filled(cells)) > 1 and not is_comment(cells)]
            if len(filled) > 2 or not all(wording.note_facts(*own[:2]) and _is_property(own[0]) for own in above):
                return None
            if any(_UNSEPARATED.fullmatch(text(own[0])) for _, own in rows[:index] if not is_comment(own)):
                return None
            names = iter(("frequency", "limit"))
            return _laid_out(table, rows[:index], [next(names) if text(cell) else "" for cell in cells], rows[index:])
    return None


def _is_property(name: str) -> bool:
    return properties.is_known(name.rstrip(": ")) or wording.role_of(name) in ("resolution", "unit", "weighting")


def _laid_out(table: RawTable, above: list[Row], header: list[str], below: list[Row]) -> LimitTable:
    layout = LimitTable(table, header, [], [_note(cells) for _, cells in above], [])
    for number, cells in below:
        filled = _filled(cells)
        is_remark = len(filled) == 1 and not is_number(filled[0])
        if is_remark and not is_comment(cells) and _UNSEPARATED.fullmatch(filled[0]):
            raise InputError(
                f"Row {number} is the one cell {filled[0]!r}. Separate it as the others, or start it with #."
            )
        if is_comment(cells) or is_remark or (not is_number(filled[0]) and properties.is_known(filled[0])):
            layout.footnotes.append(_note(cells))
        elif _filled(cells[len(header) :]):
            raise InputError(f"Row {number} has more cells than the header. Look for a stray separator.")
        else:
            layout.rows.append((number, [*cells, *[""] * len(header)][: len(header)]))
    return layout


def _note(cells: list[Cell]) -> tuple[str, str]:
    first, *rest = _filled(cells)
    name, *value = re.split(r" ?[:=] ?", first.lstrip("# "), maxsplit=1)
    return name, " ".join([*value, *rest]).strip()
