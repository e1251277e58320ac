"""Finds the measurement files of a campaign, and tells which build, run and channel each of their curves belongs to.

A build is one prototype vehicle, a run is one recording of it, and a curve is one signal or spectrum in a file. The
manifest is the YAML file that describes the campaign. Each entry under its `runs` is a source, of the class `Runs`. It
names its files in one of three ways: by a pattern such as `runs/{build}_{speed}_r{run}.uff`, by a run sheet (a table
with a row for each file), or by a `file_list`.

Three kinds of information describe a curve:

- The fields of a file are the values that its pattern or row gives: {"build": "B1", "speed": "50", "run": "2"}.
- The labels of a curve are those fields, together with what the file itself says, such as the worksheet's name.
- The record of a run holds its conditions (such as the speed), factors, date and family, as they were typed.

The covariates are the conditions and the design factors (such as the tyre brand). A family is a group of related
builds. `ROLES` are "build", "run" and "channel". `LABELS` adds "sheet", "dataset" and "variant" to these, so any other
label is a covariate or the date. A `FileMatch` has a file's `path`, `fields` and `record`, and a `name`: the part of
its path that the pattern's wildcards cover, without the suffix.

A `Record` is a dict of `RecordEntry`s, each the text of a value with its unit. Its keys are `name_key`s: names without
their unit, and without differences of case or spacing. `with problems.at(location):` records an `InputError` from its
block, and continues after the block.
"""

from collections.abc import Sequence
from pathlib import Path

from rnbench.io import patterns
from rnbench.io.campaign.build_sheets import BuildTable, open_sheet
from rnbench.io.cells import text
from rnbench.io.curves import Curve
from rnbench.io.manifest import LABELS, ROLES, RunFile, Runs, Sheet
from rnbench.io.patterns import FileMatch
from rnbench.io.problems import Problems
from rnbench.io.records import DATE, Record, RecordEntry, entries_of, merge_records, name_key
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import normalise_name


def find_files(
    source: Runs, folder: Path, problems: Problems, covariate_names: Sequence[str] = ()
) -> tuple[list[FileMatch], list[Path]]:
    """Find the files of one source.

    Args:
        source: An entry of the manifest's `runs`.
        folder: The manifest's folder, from which paths start.
        problems: Collects the faulty rows of a run sheet or a file list.
        covariate_names: The names of the manifest's conditions and factors.

    Returns:
        The files with their fields and records, and the files beside them that the pattern does not fit.
    """
    covariate_keys = [name_key(name) for name in covariate_names]
    allowed_fields = (*ROLES, DATE, *(name for name in covariate_keys if name not in LABELS))
    patterns.check_fields(source.files + source.sheet, allowed_fields, "List any other field in `conditions`.")
    files, unmatched_paths = patterns.find(folder, source.files) if source.files else ([], [])
    if source.run_sheet:
        files = _apply_run_sheet(source.run_sheet, files, folder, problems, covariate_names)
    for entry in source.file_list:
        with problems.at("file_list"):
            files.append(_listed_file(entry, folder, covariate_keys))
    return _add_distinguishing_fields(files, covariate_keys), unmatched_paths


def _listed_file(entry: RunFile, folder: Path, covariate_keys: list[str]) -> FileMatch:
    """Return the file that an entry of `file_list` describes."""
    record = {name_key(name): RecordEntry(value) for name, value in entry.conditions.items()}
    for name in record:
        if name not in covariate_keys:
            raise InputError(f"{unknown_name_message('condition', name, covariate_keys)} List it in `conditions`.")
    fields = entry.model_dump(include=set(ROLES), exclude_none=True)
    return _find_named_file(folder, entry.file)._replace(fields=fields, record=record)


def _find_named_file(folder: Path, name: str) -> FileMatch:
    name_without_suffix = Path(name.replace("\\", "/")).with_suffix("").as_posix()
    return FileMatch(patterns.find_one(folder, name), {}, name_without_suffix)


def _apply_run_sheet(
    entry: Sheet, pattern_files: list[FileMatch], folder: Path, problems: Problems, covariate_names: Sequence[str]
) -> list[FileMatch]:
    """Combine a run sheet with the files that the source's pattern has found, which may be none."""
    sheet = open_sheet(entry, folder)
    role_columns = {}
    for role in ROLES:
        column = sheet.column_with_role(role)
        if column is not None:
            role_columns[role] = column
    role_columns["build"] = sheet.build_column
    records = sheet.records(covariate_names, sheet.rows)
    # A sheet that names files is joined by those names. Any other is joined by the fields in the files' paths.
    if not pattern_files or sheet.file_column is not None:
        return _join_by_file_name(pattern_files, sheet, role_columns, records, problems)

    rows = []
    for (_, cells), record in zip(sheet.rows, records, strict=True):
        roles = {role: RecordEntry(text(cells[column])) for role, column in role_columns.items()}
        rows.append(roles | record)
    return _join_by_fields(pattern_files, rows, entry.file)


def _join_by_file_name(
    pattern_files: list[FileMatch],
    sheet: BuildTable,
    role_columns: dict[str, int],
    records: list[Record],
    problems: Problems,
) -> list[FileMatch]:
    """Return the file of each row of a run sheet, followed by the pattern's files that no row names.

    Args:
        pattern_files: The files that the source's pattern has found.
        sheet: The run sheet, which needs a column of files.
        role_columns: Its columns of builds, runs and channels, as far as it has them.
        records: The record of each of its rows.
        problems: Collects the faulty rows.
    """
    file_column = sheet.column_named("file") if sheet.file_column is None else sheet.file_column
    unlisted_by_path = {file.path.resolve(): file for file in pattern_files}
    # A row may give just the name of one of the pattern's files, with or without its suffix, if names are unique.
    files_by_name = {}
    if len({normalise_name(file.path.stem) for file in pattern_files}) == len(pattern_files):
        for file in pattern_files:
            files_by_name[normalise_name(file.path.name)] = file
            files_by_name[normalise_name(file.path.stem)] = file

    files = []
    for row, record in zip(sheet.rows, records, strict=True):
        row_number, _ = row
        with problems.at(f"{sheet.path}, row {row_number}"):
            name = sheet.required_text(row, file_column)
            row_fields = {role: sheet.required_text(row, column) for role, column in role_columns.items()}
            file = files_by_name.get(normalise_name(name)) or _find_named_file(sheet.path.parent, name)
            file = unlisted_by_path.pop(file.path.resolve(), file)
            # This call serves only to refuse a row that contradicts the name of its file.
            merge_records(_as_record(file.fields), _as_record(row_fields) | record)
            files.append(file._replace(fields=row_fields | file.fields, record=record))
    return [*files, *unlisted_by_path.values()]


def _join_by_fields(files: list[FileMatch], rows: list[Record], sheet_name: str) -> list[FileMatch]:
    """Give each file the row of the run sheet that agrees with it in every column that is also one of its fields.

    Each of the `rows` holds a row's build, run and channel as well as its record. It becomes the `record` of the
    files that agree with it. The `record` of any other file is None.
    """
    shared_names = [name for name in files[0].fields if rows and name in rows[0]]
    rows_by_values: dict[tuple[object, ...], Record] = {}
    for row in rows:
        # An entry's `value` is its number or its normalised text, so that 50 and 50.0 agree.
        values = tuple(row[name].value for name in shared_names)
        if rows_by_values.setdefault(values, row) != row:
            run = ", ".join(f"{name} {row[name].text}" for name in shared_names) or "the same run"
            raise InputError(
                f"{sheet_name}: Two rows describe {run}. Add a column File, or one for each field of `files`."
            )
    joined_files = []
    for file in files:
        values = tuple(RecordEntry(file.fields[name]).value for name in shared_names)
        joined_files.append(file._replace(record=rows_by_values.get(values)))
    return joined_files


def _add_distinguishing_fields(files: list[FileMatch], covariate_keys: list[str]) -> list[FileMatch]:
    """Turn into fields those conditions that are needed to tell runs apart, so that they enter the runs' names.

    This matters where runs are numbered from 1 under each condition, such as run 1 at 50 km/h and run 1 at 80 km/h.
    The conditions with the fewest different values are tried first.
    """
    records = [file.record or {} for file in files]
    entries_by_name = {name: entries_of(name, records) for name in covariate_keys}
    for name in sorted(entries_by_name, key=lambda name: len(set(entries_by_name[name]))):
        files_with_field = [
            file._replace(fields={name: entry.text} | file.fields) if entry.text else file
            for file, entry in zip(files, entries_by_name[name], strict=True)
        ]
        if _count_runs(files_with_field) > _count_runs(files):
            files = files_with_field
    return files


def _count_runs(files: list[FileMatch]) -> int:
    """Return how many different runs the files' fields describe. Without a run or channel field, each file is a run."""
    runs = set()
    for file in files:
        if "run" in file.fields or "channel" in file.fields:
            # Files that differ only in their channel belong to one run.
            values = [file.fields[name] for name in sorted(file.fields) if name != "channel"]
        else:
            values = [file.name]
        runs.add(tuple(map(normalise_name, values)))
    return len(runs)


def _as_record(fields: dict[str, str]) -> Record:
    return {name: RecordEntry(value) for name, value in fields.items()}


def label_curves(curves: list[Curve], file: FileMatch, sheet: str = "") -> list[tuple[Curve, dict[str, str]]]:
    """Select the curves of a file by their worksheet, and return each with its labels.

    Args:
        curves: All curves of the file.
        file: The file, with its fields.
        sheet: A pattern for the names of worksheets, TDMS groups or Testlab datasets, such as "{build} run {run}".
            By default, all curves are selected.
    """
    selected = []
    for curve in curves:
        sheet_fields = _match_sheet(curve, sheet) if sheet else {}
        if sheet_fields is not None:
            selected.append((curve, curve.labels | sheet_fields))
    if not selected:
        sheet_names = {name for curve in curves for name in _sheet_names(curve)}
        raise InputError(f"{file.path}: {unknown_name_message('sheet', sheet, sheet_names)}")

    # A file that is named as one run may hold several. These are named by both, as "2-coast 1".
    inner_runs = {normalise_name(labels["run"]) for _, labels in selected if "run" in labels}
    has_runs_within_run = "run" in file.fields and len(inner_runs) > 1
    labelled_curves = []
    for curve, inner_labels in selected:
        # Where both give a label, the field wins over the file's content.
        labels = inner_labels | file.fields
        if has_runs_within_run:
            labels["run"] = f"{file.fields['run']}-{inner_labels.get('run', '')}"
        labelled_curves.append((curve, labels))
    return labelled_curves


def _match_sheet(curve: Curve, pattern: str) -> dict[str, str] | None:
    """Return the fields that a pattern finds in the name of a curve's dataset or worksheet, or None if neither fits."""
    for name in _sheet_names(curve):
        fields = patterns.match(pattern, name)
        if fields is not None:
            return fields
    return None


def _sheet_names(curve: Curve) -> list[str]:
    return [curve.labels[role] for role in ("dataset", "sheet") if role in curve.labels] or [""]


def run_record(file: FileMatch, labels: dict[str, str]) -> Record:
    """Return the record of a curve's run, from its file's row and from the conditions and date among its labels."""
    covariates = {name: value for name, value in labels.items() if name not in LABELS}
    return merge_records(file.record or {}, _as_record(covariates))


def run_name(file: FileMatch, labels: dict[str, str]) -> str:
    """Return the name of a curve's run, such as "B1-50-2" for its build, speed and run. `labels` needs a build."""
    covariates = {name: labels[name] for name in sorted(labels) if name not in LABELS}
    if "run" in labels:
        return "-".join([labels["build"], *covariates.values(), labels["run"]])
    # Without a run's name each file is a run, unless a file is one channel or holds several builds.
    if "build" in file.fields and "channel" not in file.fields:
        values_from_content = [value for name, value in covariates.items() if name not in file.fields]
        return "-".join([file.name, *values_from_content])
    return "-".join([labels["build"], *covariates.values()])


def is_used(curve: Curve, use: str | None) -> bool:
    """Return whether a curve is a measurement of the kind that a source's `use` asks for: "time", "spectrum" or any."""
    # A column without an axis counts as a time signal.
    kind = "spectrum" if curve.kind == "spectrum" else "time"
    return curve.is_measurement and use in (None, kind)
