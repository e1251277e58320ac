"""Drafts a manifest's `parts`, by finding the tables that have the variants in each column of the build sheet."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from rnbench.data import unit_labels
from rnbench.data.schema import PART_QUANTITIES
from rnbench.io.campaign.build_sheets import BuildTable
from rnbench.io.campaign.part_tables import part_levels
from rnbench.io.cells import Row, text
from rnbench.io.curves import Curve
from rnbench.io.draft.loads import proposed_points
from rnbench.io.draft.writing import blank, item, line, quoted, relative, remark
from rnbench.io.formats import headings
from rnbench.io.inspection import Survey
from rnbench.io.manifest import PartEntry
from rnbench.io.problems import Problems
from rnbench.io.records import DATE, FAMILY
from rnbench.utils.names import key, listed

_ANY_LINES = np.array([20.0, 300.0])


def is_part(curve: Curve) -> bool:
    """Whether a curve describes a part, rather than a run."""
    return curve.kind == "force-velocity" or (curve.kind == "spectrum" and curve.quantity in PART_QUANTITIES)


def part_lines(
    sheet: BuildTable, rows: list[Row], tables: list[Survey], base: Path, sensors: list[str]
) -> tuple[list[str], set[int]]:
    """The lines of `parts` for these rows of the build sheet, and the columns that name parts, usable or not.

    `sensors` are the inputs that may have cross-spectra, and so may load a part.
    """
    lines, remarks, columns = [], [], set()
    for column, typed in enumerate(sheet.header):
        if column in (sheet.build_column, *map(sheet.column_of, (DATE, FAMILY))) or not typed:
            continue
        name, label = headings.split_unit(typed)
        unit = unit_labels.unit_of(label)
        variants = {key(text(cells[column])) for _, cells in rows} - {""}
        if unit and unit.quantity in PART_QUANTITIES:
            choices = [{"name": name or typed}]
        else:
            choices = [{"name": typed} | fields for fields in _tables_of(variants, name, tables, base)]
        if not choices:
            continue
        columns.add(column)
        trials = [_tried(PartEntry.model_validate(fields), sheet, rows, base) for fields in choices]
        working = [fields for fields, (fault, _) in zip(choices, trials, strict=True) if not fault]
        if not working:
            remarks.append(remark(f"The column {typed!r} is left out. {trials[0][0]}"))
            continue
        gaps = trials[choices.index(working[0])][1]
        remarks += map(remark, gaps)
        own = {field: line(field, quoted(value)) for field, value in working[0].items()}
        if len(working) > 1:
            own["files"] = blank("files", f"one of {listed([quoted(fields['files']) for fields in working])}")
        if points := proposed_points(working[0]["name"], sensors):
            own["at"] = line("at", f"[{', '.join(map(quoted, points))}]", "what loads it, guessed from the names")
        elif sensors:
            own["at"] = remark("at: [...]  the channels or points whose motion loads it, for transfer paths")
        lines += item(list(own.values()))
    return [*remarks, "parts:", *lines] if lines else remarks, columns


def _tried(part: PartEntry, sheet: BuildTable, rows: list[Row], base: Path) -> tuple[str, list[str]]:
    """What the import would say against a part, or an empty string; and its notes on builds without levels."""
    problems, gaps = Problems(), []
    with problems.at():
        gaps = part_levels(part, sheet, rows, _ANY_LINES, base, problems).gaps
    return next(iter(problems.lines()), ""), gaps


def _tables_of(variants: set[str], part: str, tables: list[Survey], base: Path) -> list[dict[str, str]]:
    """The `files` that have most of a part's variants, each with what else is needed to read it."""
    held: dict[str, set[str]] = defaultdict(set)
    for table in tables:
        path = relative(table.path, base)
        held[path] = {key(name) for curve in table.curves for name in (curve.name, *curve.labels.values())}
        for variant in variants:
            spelling = "".join("[ _]" if letter == " " else re.escape(letter) for letter in variant)
            spelling = re.sub(r"(?<![\d.])(?=\d)", "0*", spelling)
            if found := list(re.finditer(rf"(?<![^\W_]){spelling}(?![^\W_])", path, re.IGNORECASE)):
                held[f"{path[: found[-1].start()]}{{variant}}{path[found[-1].end() :]}"].add(variant)
    fitting = [path for path, names in held.items() if len(variants & names) > len(variants) / 2]
    fitting = [path for path in fitting if key(part) in key(path.replace("-", " "))] or fitting
    reading = {"decimal": tables[0].decimal, "encoding": tables[0].encoding} if tables else {}
    return [{"files": path} | {name: value for name, value in reading.items() if value} for path in fitting]
