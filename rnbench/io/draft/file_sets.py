"""Drafts how a manifest finds its files: by a run sheet, by patterns, or else by listing them.

A draft is tried with the importer's own functions, and is used only if it groups the files as intended.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from rnbench.io.draft.fields import with_fields
from rnbench.io.draft.naming import BLANK_FIELD, Names, evident_build, group_names, shown_conditions, without_channel
from rnbench.io.draft.placing import (
    FileSet,
    Placed,
    has_fault,
    has_sheets,
    is_distinct,
    listed_set,
    place,
    reading_lines,
    source_of,
    use_of,
)
from rnbench.io.draft.recorded import Recorded
from rnbench.io.draft.run_sheets import logged_set
from rnbench.io.draft.writing import blank, item, line, quoted, relative
from rnbench.io.inspection import Survey
from rnbench.io.manifest import BLANK, RunFile, Runs
from rnbench.io.records import name_key
from rnbench.utils.names import key

_MOST_PATTERNS = 8


def file_sets(files: list[Survey], log: Survey | None, builds: set[str], base: Path) -> list[FileSet]:
    """The sets for these measurement files, given the folder's run sheet and the keys of its build sheet's builds."""
    groups = group_names(files, base, builds)
    shown = shown_conditions(groups, base)
    if log and (logged := logged_set(groups, shown, log, base)):
        return [replace(logged, is_logged=True)]
    if len(groups) <= _MOST_PATTERNS:
        sets = [found for names in groups if (found := _patterned(names, base))]
        curves = [each for found in sets for each in found.curves]
        # Blanks in two patterns could give one build two names.
        is_consistent = len(sets) == 1 or all(found.knows_builds for found in sets)
        is_joined = len(sets) == 1 or _share_a_channel(curves)
        if (
            len(sets) == len(groups)
            and is_consistent
            and is_joined
            and is_distinct(curves)
            and _have_all_conditions(sets, shown)
        ):
            return sets
    build_of, rows = _evident_builds(files, builds, base), defaultdict(list)
    for names in groups:
        for index, file in enumerate(names.files):
            row = _row(names, index, build_of[file.path], base).model_copy(update={"conditions": shown[file.path]})
            rows[use_of([file]), has_sheets([file])].append((file, row))
    return [listed_set(own, base) for own in rows.values()]


def _have_all_conditions(sets: list[FileSet], shown: dict[Path, dict[str, str]]) -> bool:
    """Whether each pattern has a field for every condition, with one unit."""
    wanted = {name for own in shown.values() for name in own}
    labels = {frozenset(found.recorded.labels) for found in sets}
    return len(labels) == 1 and set(map(name_key, labels.pop())) >= wanted


def _evident_builds(files: list[Survey], builds: set[str], base: Path) -> dict[Path, str]:
    """Each file's build, or a blank. What only looks like a build's name counts if every file has such a name."""
    found = {}
    for file in files:
        span = evident_build(name := relative(file.path, base), builds)
        found[file.path] = name[span[0] : span[1]] if span else BLANK
    if BLANK in found.values():
        return {path: build if key(build) in builds else BLANK for path, build in found.items()}
    return found


def _patterned(names: Names, base: Path) -> FileSet | None:
    """The set with the first pattern that works, whichever of its blanks the user makes the build."""
    files, recorded = names.files, names.listing()
    in_rows = all("build" in curve.labels for file in files for curve in file.curves)
    if len(files) == 1 and has_sheets(files) and not in_rows and not names.piece("build", 0):
        return _workbook(files[0], base)
    for pattern in names.patterns(needs_build=not in_rows):
        shared, *rest = pattern.split(BLANK_FIELD)
        fillings = [
            shared + "".join(("{build}" if index == chosen else "*") + text for index, text in enumerate(rest))
            for chosen in range(len(rest))
        ]
        tried = [source_of(files, "{run}", files=filled) for filled in fillings or [pattern]]
        results = [place(source, files, base, recorded.labels) for source in tried]
        if all(_is_as_intended(curves, names, in_rows) for curves in results):
            comment = "put build in the field that names it, and * in any other" if rest else f"{len(files)} files"
            if "*" in pattern or rest:
                recorded.remarks.append(
                    "Files of a build that differ only at a * are repeats. "
                    "If it stands for a condition, write a {name} there, and list that in `conditions`."
                )
            source, curves = _with_sheets_conditions(tried[0], results[0], base, recorded)
            lines = [line("files", quoted(pattern), comment), *reading_lines(source)]
            return FileSet(lines, curves, not rest, recorded)
    return None


def _with_sheets_conditions(
    source: Runs, curves: list[Placed], base: Path, recorded: Recorded
) -> tuple[Runs, list[Placed]]:
    """The same set, or one that reads conditions from the names of its worksheets, which join those `recorded`."""
    pattern, labels = with_fields(curves[0].curve.labels.get("sheet", ""))
    if source.sheet != "{run}" or not labels or set(map(name_key, labels)) & set(map(name_key, recorded.labels)):
        return source, curves
    files = list({each.file.path: each.file for each in curves}.values())
    finer = source.model_copy(update={"sheet": pattern})
    placed = place(finer, files, base, [*recorded.labels, *labels])
    sizes = {(len(own), len({key(each.run) for each in own})) for own in (placed, curves)}
    if len(sizes) > 1 or has_fault(Recorded(labels), placed):
        return source, curves
    recorded.extend(Recorded(labels))
    return finer, placed


def _workbook(file: Survey, base: Path) -> FileSet:
    """The set of one file whose sheets are the runs of all builds."""
    name = relative(file.path, base)
    source = source_of([file], "{build}", file_list=[RunFile(file=name)])
    example = next(curve.labels["sheet"] for curve in file.curves if curve.is_measurement)
    lines = [each for each in reading_lines(source) if not each.startswith("sheet:")]
    sheet = blank("sheet", f'a pattern for names like {example!r}, such as "{{build}} run {{run}}"')
    lines = ["file_list:", *item([line("file", quoted(name))]), sheet, *lines]
    return FileSet(lines, place(source, [file], base), knows_builds=False)


def _row(names: Names, index: int, build: str, base: Path) -> RunFile:
    """What a list must say of one file of a group."""
    file, channel = names.files[index], names.piece("channel", index)
    return RunFile(
        file=relative(file.path, base),
        build=None if all("build" in curve.labels for curve in file.curves) else build,
        run=(names.run_of(index) if channel or _needs_run(file) else without_channel(file, base)) or None,
        channel=channel if names.has_one_curve_each() else None,
    )


def _needs_run(file: Survey) -> bool:
    """Whether a file's runs would be named by its contents alone, and so could clash with those of another file."""
    return has_sheets([file]) or any({"build", "run"} & curve.labels.keys() for curve in file.curves)


def _share_a_channel(curves: list[Placed]) -> bool:
    """Whether any channel is in every run."""
    runs = defaultdict(set)
    for each in curves:
        runs[key(each.name)].add(key(each.run))
    return {key(each.run) for each in curves} in runs.values()


def _is_as_intended(curves: list[Placed], names: Names, in_rows: bool) -> bool:
    """Whether a pattern takes every file, reads its build as the names show it, and joins the right files."""
    index = {file.path: position for position, file in enumerate(names.files)}
    if {each.file.path for each in curves} != index.keys() or not is_distinct(curves):
        return False
    if in_rows:
        return True
    for each in curves:
        pieces = [names.piece("build", index[each.file.path])]
        if not pieces[0]:
            pieces = [names.columns[position][index[each.file.path]] for position in names.roles]
        if key(each.build) not in {key(piece or "") for piece in pieces}:
            return False
    # The first run of each file stands for it, since a file may hold several.
    runs = {each.file.path: key(each.run) for each in reversed(curves)}
    pairs = {(run, key(names.run_of(index[path]))) for path, run in runs.items()}
    return len(pairs) == len({run for run, _ in pairs}) == len({intended for _, intended in pairs})
