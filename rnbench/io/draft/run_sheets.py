"""Drafts the set of runs of a folder that has a run sheet."""

from pathlib import Path

from rnbench.io.campaign import sources
from rnbench.io.draft.naming import BLANK_FIELD, Names
from rnbench.io.draft.placing import FileSet, has_fault, is_distinct, listed_set, place, reading_lines, source_of
from rnbench.io.draft.recorded import Recorded
from rnbench.io.draft.writing import line, quoted, relative
from rnbench.io.inspection import Survey
from rnbench.io.manifest import ROLES, RunFile, Runs, Sheet
from rnbench.io.problems import Problems
from rnbench.io.records import DATE, Written, entries_of, name_key


def logged_set(groups: list[Names], shown: dict[Path, dict[str, str]], log: Survey, base: Path) -> FileSet | None:
    """The set of the folder's run sheet, with a pattern if the files' names say more or it does not name them.

    If neither works, as when it names files which are not usable, its other rows are listed.
    """
    assert log.sheet
    files, recorded = [file for names in groups for file in names.files], Recorded()
    recorded.add_columns(log.sheet, log.sheet.rows)
    records = log.sheet.records(recorded.labels, log.sheet.rows)
    columns = {label: entries_of(label, records) for label in recorded.labels}
    logged = [{entry.value for entry in own} for own in columns.values()]
    more = {
        name
        for name in {name for own in shown.values() for name in own} - set(map(name_key, columns))
        if not any({Written(own[name]).value for own in shown.values() if name in own} <= values for values in logged)
    }
    sheet = Sheet(file=relative(log.path, base), encoding=log.encoding)
    source, lines = source_of(files, "{run}", run_sheet=sheet), sheet_lines("run_sheet", log, base)
    if not more and is_distinct(curves := place(source, files, base, recorded.labels)):
        return FileSet([*lines, *reading_lines(source)], curves, recorded=recorded)
    if len(groups) == 1:
        names = groups[0].renamed(columns)
        (both := names.listing()).extend(recorded)
        for pattern in (*names.patterns(needs_build=True), *names.patterns(needs_build=False)):
            both_ways = source.model_copy(update={"files": pattern})
            curves = [] if BLANK_FIELD in pattern else place(both_ways, files, base, both.labels)
            if is_distinct(curves) and not has_fault(both, curves):
                lines = [line("files", quoted(pattern), f"{len(files)} files"), *lines, *reading_lines(source)]
                return FileSet(lines, curves, recorded=both)
    if log.sheet.file_column is None:
        return None
    if log.sheet.column_of(DATE) is not None:
        recorded.remarks.append(f"The dates of {log.path.name} are left out, as it does not fit the files.")
    unlogged = {path: {name: own[name] for name in own if name in more} for path, own in shown.items()}
    return _usable_rows(source, files, base, recorded, unlogged)


def _usable_rows(
    source: Runs, files: list[Survey], base: Path, recorded: Recorded, unlogged: dict[Path, dict[str, str]]
) -> FileSet | None:
    """A list of those `files` that the run sheet names, with its conditions and those that only their names show."""
    usable, rows = {file.path.resolve(): file for file in files}, []
    for found in sources.find_files(source, base, Problems(), recorded.labels)[0]:
        if file := usable.get(found.path.resolve()):
            own = {label: entries_of(label, [found.record or {}])[0].text for label in recorded.labels}
            roles = {role: value for role, value in found.fields.items() if role in ROLES}
            rows.append((file, RunFile(file=relative(file.path, base), **roles, conditions=own | unlogged[file.path])))
    if not rows or not is_distinct((listing := listed_set(rows, base)).curves):
        return None
    listing.recorded.remarks += recorded.remarks
    return listing


def sheet_lines(name: str, sheet: Survey, base: Path) -> list[str]:
    """The lines that give the key `name` the place of a build sheet or run sheet."""
    path = quoted(relative(sheet.path, base))
    if sheet.encoding:
        return [f"{name}:", f"  file: {path}", f"  encoding: {quoted(sheet.encoding)}"]
    return [line(name, path)]
