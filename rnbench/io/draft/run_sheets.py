"""Drafts the file set of a folder that has a run sheet: a table with a row for each run.

A run sheet either names its files in a column File, or is matched with them by the fields of a pattern. The draft
takes the first of these that the import accepts: the sheet alone, the sheet with a pattern, or a list of its rows.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. A file
set is one item of its `runs`, and a run is one measurement of a vehicle. A pattern is a path such as
`{build}_{speed}kmh.csv`, whose fields are in braces. A word of it that the user must still explain is a blank
(`BLANK`). Covariates are the conditions of a run, such as its speed, and the design factors of its vehicle.
"""

from pathlib import Path

from rnbench.io.campaign import sources
from rnbench.io.draft.covariates import Covariates
from rnbench.io.draft.file_sets import is_read_as_intended, list_set
from rnbench.io.draft.names import (
    Name,
    common_pattern,
    condition_labels,
    has_field,
    pattern_text,
    value_of,
    varying_conditions,
    with_stars,
)
from rnbench.io.draft.trial_import import FileSet, try_file_set
from rnbench.io.draft.yaml_lines import key_line, quoted, relative_path, sheet_lines
from rnbench.io.inspection import FileSurvey
from rnbench.io.manifest import BLANK, ROLES, RunFile, Runs, Sheet
from rnbench.io.problems import Problems
from rnbench.io.records import DATE, entries_of, name_key


def run_sheet_set(
    run_sheet: FileSurvey, files: list[FileSurvey], names: dict[Path, Name], base: Path
) -> FileSet | None:
    """Draft the one set of `runs` that follows a run sheet.

    Args:
        run_sheet: The file that holds the run sheet.
        files: The measurement files.
        names: The name of each of these files, by its path. It may show conditions that the sheet lacks.
        base: The manifest's folder, from which the paths start.

    Returns:
        The set, or None if the rows cannot be matched with the files.
    """
    table = run_sheet.sheet
    assert table
    covariates = Covariates()
    covariates.add_columns(table, table.rows)
    # A label is a covariate's name and unit, such as "speed [km/h]". `name_key` gives its field, such as "speed".
    sheet_fields = set(map(name_key, covariates.labels))
    name_conditions = varying_conditions(names.values())
    # Conditions that only the names of the files give. The sheet alone would lose them.
    further_conditions = {field: label for field, label in name_conditions.items() if field not in sheet_fields}
    entry = Sheet(file=relative_path(run_sheet.path, base), encoding=run_sheet.encoding)
    run_sheet_lines = sheet_lines("run_sheet", entry)

    sheet_alone = try_file_set(files, base, covariates, run_sheet=entry)
    if sheet_alone.is_importable and not further_conditions:
        return sheet_alone.starting_with(run_sheet_lines)

    pattern = common_pattern(names.values())
    if pattern and {assigned.file.path for assigned in sheet_alone.curves} == names.keys():
        # The sheet says which run every file is, so the pattern only adds to it.
        # Its blanks, and the fields that the sheet also has, become * and match any text.
        pattern = with_stars(pattern, {BLANK, *sheet_fields})
    if pattern and not has_field(pattern, BLANK) and is_read_as_intended(pattern, names, base):
        all_covariates = Covariates(conditions=condition_labels(pattern))
        all_covariates.extend(covariates)
        with_pattern = try_file_set(files, base, all_covariates, files=pattern_text(pattern), run_sheet=entry)
        if with_pattern.is_importable and with_pattern.has_valid_covariates:
            files_line = key_line("files", quoted(pattern_text(pattern)), f"{len(files)} files")
            return with_pattern.starting_with([files_line, *run_sheet_lines])

    # The last way copies the sheet's rows into the manifest, which needs the name of each row's file.
    if table.file_column is None:
        return None
    files_with_rows = _usable_rows(entry, files, base, covariates.labels)
    if not files_with_rows:
        return None
    for file, row in files_with_rows:
        row.conditions.update({label: value_of(names[file.path], field) for field, label in further_conditions.items()})
    as_list = list_set(files_with_rows, base)
    comments = as_list.covariates.comments
    comments += covariates.comments
    if table.column_with_role(DATE) is not None:
        comments.append(f"The dates of {run_sheet.path.name} are left out, as it does not fit the files.")
    return as_list if as_list.is_importable else None


def _usable_rows(
    run_sheet: Sheet, files: list[FileSurvey], base: Path, labels: list[str]
) -> list[tuple[FileSurvey, RunFile]]:
    """Copy the rows of a run sheet that name one of the usable `files`, with the columns that have these labels."""
    files_by_path = {file.path.resolve(): file for file in files}
    # Each match is a file with its row's build, run and channel (`ROLES`) in `fields`, and its covariates in `record`.
    # Faulty rows are collected in the `Problems`, which are ignored here.
    matches, _ = sources.find_files(Runs(run_sheet=run_sheet), base, Problems(), labels)
    files_with_rows = []
    for match in matches:
        file = files_by_path.get(match.path.resolve())
        if file:
            conditions = {label: entries_of(label, [match.record or {}])[0].text for label in labels}
            roles = {role: value for role, value in match.fields.items() if role in ROLES}
            files_with_rows.append((file, RunFile(file=relative_path(file.path, base), conditions=conditions, **roles)))
    return files_with_rows
