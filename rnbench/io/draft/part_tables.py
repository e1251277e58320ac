"""Drafts a manifest's `parts` from the columns of the build sheet and the suppliers' tables.

A column is a part if it holds a stiffness or a damping itself, or if it names variants (such as part numbers) most of
which the tables describe. Each part is tried with the importer's function before it is drafted.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. The
build sheet has a row for each build, which is one prototype vehicle. A supplier's table gives the stiffness or damping
of a part's variants against frequency, or a damper's force against velocity. `base` is the manifest's folder. A key of
a name is its `normalise_name`, which ignores letter case, spacing, underscores and leading zeros.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnbench.data import unit_labels
from rnbench.data.schema import PART_QUANTITIES
from rnbench.io.campaign.build_sheets import BuildTable
from rnbench.io.campaign.part_tables import part_levels
from rnbench.io.cells import Row, text
from rnbench.io.draft.loads import proposed_points
from rnbench.io.draft.yaml_lines import (
    comment_line,
    fill_in_line,
    flow_list,
    key_line,
    list_item,
    quoted,
    relative_path,
)
from rnbench.io.formats import headings
from rnbench.io.inspection import FileSurvey
from rnbench.io.manifest import PartEntry
from rnbench.io.problems import Problems
from rnbench.io.records import DATE, FAMILY
from rnbench.utils.names import join_names, normalise_name

# Any frequencies serve for a trial, because the import extends a table beyond its ends.
_TRIAL_LINES_HZ = np.array([20.0, 300.0])


class _PartTrial(NamedTuple):
    """The result of trying one way to describe a part."""

    entry: dict[str, str]  # the part's entry in the manifest
    problem: str  # why the import would refuse it, or an empty string
    gaps: list[str]  # a sentence on each build in which the part would be missing


def is_part_table(file: FileSurvey) -> bool:
    """Return whether a file describes a part, by a damper curve or by stiffness or damping against frequency."""
    return any(
        curve.kind == "force-velocity" or (curve.kind == "spectrum" and curve.quantity in PART_QUANTITIES)
        for curve in file.curves
    )


def part_lines(
    sheet: BuildTable, rows: list[Row], tables: list[FileSurvey], base: Path, sensors: list[str]
) -> tuple[list[str], set[int]]:
    """Write the key `parts`, with comments on the parts that are left out or sometimes missing.

    Args:
        sheet: The build sheet.
        rows: The rows of the sheet that the import will use.
        tables: The suppliers' tables.
        base: The manifest's folder, from which the paths start.
        sensors: The input channels that have a phase, and so may be named as what loads a part.

    Returns:
        The lines, and the indices of the sheet's columns that name parts, whether these are usable or not.
    """
    reserved_columns = {sheet.build_column, sheet.column_with_role(DATE), sheet.column_with_role(FAMILY)}
    part_columns = set()
    comments = []
    items = []
    for column, heading in enumerate(sheet.header):
        if not heading or column in reserved_columns:
            continue
        variants = {normalise_name(text(cells[column])) for _, cells in rows} - {""}
        trials = [_try_part(entry, sheet, rows, base) for entry in _possible_entries(heading, variants, tables, base)]
        if not trials:
            continue
        part_columns.add(column)
        accepted = [trial for trial in trials if not trial.problem]
        if accepted:
            comments += accepted[0].gaps
            items += list_item(_entry_lines(accepted, sensors))
        else:
            comments.append(f"The column {heading!r} is left out. {trials[0].problem}")
    lines = list(map(comment_line, comments))
    if items:
        lines += ["parts:", *items]
    return lines, part_columns


def _possible_entries(heading: str, variants: set[str], tables: list[FileSurvey], base: Path) -> list[dict[str, str]]:
    """Return each entry of `parts` that may describe a column. There are none if it is not a part.

    An example is {"name": "Front mount", "files": "tables/{variant}.csv"}. `variants` holds the key of each cell.
    """
    name, unit_label = headings.split_unit(heading)
    unit = unit_labels.unit_of(unit_label)
    if unit and unit.quantity in PART_QUANTITIES:
        return [{"name": name or heading}]  # The column holds the values itself, so no `files` are needed.
    entries = []
    for pattern in _table_patterns(name, variants, tables, base):
        # The user gives one decimal mark and encoding for all files, if any, so the first table has those of all.
        entry = {"name": heading, "files": pattern, "decimal": tables[0].decimal, "encoding": tables[0].encoding}
        entries.append({keyword: value for keyword, value in entry.items() if value})
    return entries


def _table_patterns(part: str, variants: set[str], tables: list[FileSurvey], base: Path) -> list[str]:
    """Return the paths and patterns whose tables hold most of the variants. Those that name the part are preferred."""
    names_by_pattern: dict[str, set[str]] = defaultdict(set)
    for table in tables:
        path = relative_path(table.path, base)
        # One table may hold many variants, named by its columns or worksheets. Or each variant has a file named after
        # it.
        names_by_pattern[path] = {
            normalise_name(name) for curve in table.curves for name in (curve.name, *curve.labels.values())
        }
        for variant in variants:
            pattern = _with_variant_field(path, variant)
            if pattern:
                names_by_pattern[pattern].add(variant)
    fitting = [pattern for pattern, names in names_by_pattern.items() if len(variants & names) > len(variants) / 2]
    named_after_part = [
        pattern for pattern in fitting if normalise_name(part) in normalise_name(pattern.replace("-", " "))
    ]
    return named_after_part or fitting


def _with_variant_field(path: str, variant: str) -> str:
    """Return the path with {variant} in place of the last mention of a variant's key, or an empty string."""
    # A key has spaces for underscores, and has lost its leading zeros.
    expression = "".join("[ _]" if letter == " " else re.escape(letter) for letter in variant)
    expression = re.sub(r"(?<![\d.])(?=\d)", "0*", expression)
    # The mention must be a whole word, with no letter or digit next to it.
    mentions = list(re.finditer(rf"(?<![^\W_]){expression}(?![^\W_])", path, re.IGNORECASE))
    if not mentions:
        return ""
    return path[: mentions[-1].start()] + "{variant}" + path[mentions[-1].end() :]


def _try_part(entry: dict[str, str], sheet: BuildTable, rows: list[Row], base: Path) -> _PartTrial:
    part = PartEntry.model_validate(entry)
    problems = Problems()
    gaps = []
    # This records an `InputError` in `problems` instead of raising it.
    with problems.at():
        gaps = part_levels(part, sheet, rows, _TRIAL_LINES_HZ, base, problems).gaps
    return _PartTrial(entry, next(iter(problems.lines()), ""), gaps)


def _entry_lines(accepted: list[_PartTrial], sensors: list[str]) -> list[str]:
    """Write one part's entry. Its `files` is a blank if the import would accept several."""
    entry = accepted[0].entry
    lines = {name: key_line(name, quoted(value)) for name, value in entry.items()}
    if len(accepted) > 1:
        lines["files"] = fill_in_line(
            "files", f"one of {join_names([quoted(trial.entry['files']) for trial in accepted])}"
        )
    points = proposed_points(entry["name"], sensors)
    if points:
        lines["at"] = key_line("at", flow_list(points), "what loads it, guessed from the names")
    elif sensors:
        lines["at"] = comment_line("at: [...]  the channels or points whose motion loads it, for transfer paths")
    return list(lines.values())
