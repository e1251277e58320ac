"""Drafts how a manifest finds its measurement files when no run sheet lists them.

A file set is one item of the manifest's `runs`. The draft gives one pattern if the importer reads every name with it
as `names` does, and otherwise lists the files. Either way, a word that does not say what it is leaves a blank.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. A blank
is a value that the user must supply, and is written FILL_IN (`BLANK`). A build is one prototype vehicle, a run is one
measurement of it, and a run sheet is a table of runs. A `Name` is a file's path as a list of words. Each word has its
`text`, the `separator` after it and, if it is recognised, a `field` such as "run" and a `value`. A pattern, such as
`{build}_run{run}.csv`, is a `Name` too. `base` is the manifest's folder. A `FileSurvey` describes one file and its
curves (signals or spectra). A `RunFile` is one row of the manifest's `file_list`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rnbench.io import patterns
from rnbench.io.draft.covariates import Covariates
from rnbench.io.draft.names import (
    Name,
    common_pattern,
    condition_labels,
    has_field,
    pattern_text,
    unexplained_words,
    value_of,
    varying_conditions,
    with_stars,
)
from rnbench.io.draft.trial_import import FileSet, has_runs_on_worksheets, kind_to_use, try_file_set
from rnbench.io.draft.yaml_lines import key_line, list_item, quoted, relative_path
from rnbench.io.inspection import FileSurvey
from rnbench.io.manifest import BLANK, ROLES, RunFile
from rnbench.io.records import split_heading
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name

_PATTERN_HINT = (
    "for each blank write {build}, {run}, {channel}, a condition such as {gear} that you also list in `conditions`, "
    "or * to ignore the word. All runs of one vehicle state need the same {build}"
)
_LIST_HINT = "Runs of a build under the same `conditions` are repeats. Give a file's as in `conditions: {speed: 50}`."


def draft_file_sets(files: list[FileSurvey], names: dict[Path, Name], base: Path) -> list[FileSet]:
    """Draft the sets of `runs` for these files.

    Args:
        files: The measurement files. There must be at least one.
        names: The name of each of these files, by its path.
        base: The manifest's folder, from which the paths start.
    """
    pattern = common_pattern(names.values())
    file_set = _pattern_set(pattern, files, names, base) if pattern else None
    if file_set:
        return [file_set]
    rows = _list_rows(files, names, base)
    if len(files) == 1:
        return [_single_file_set(files[0], rows[0], base)]
    # Files need different sets if they are read in different ways: for their time signals or their spectra, and with or
    # without a run on each worksheet.
    groups = defaultdict(list)
    for file, row in zip(files, rows, strict=True):
        groups[kind_to_use([file]), has_runs_on_worksheets([file])].append((file, row))
    return [list_set(group, base) for group in groups.values()]


def _pattern_set(pattern: Name, files: list[FileSurvey], names: dict[Path, Name], base: Path) -> FileSet | None:
    """Return the set that finds the files by this pattern, or None if the import would misread or refuse it."""
    # If the rows of every file name their builds, no unexplained word is needed as the build. If only some files' rows
    # do, no single pattern suits both kinds.
    if all(file.has_build_column for file in files):
        pattern = with_stars(pattern, [BLANK])
    elif any(file.has_build_column for file in files):
        return None
    if not all(is_read_as_intended(filled, names, base) for filled in _ways_to_fill(pattern)):
        return None
    covariates = Covariates(conditions=condition_labels(pattern))
    if has_field(pattern, BLANK):
        # A pattern with blanks cannot be tried, so a list of the same files shows which channels the runs have.
        file_set = try_file_set(files, base, covariates, file_list=_rows_like(pattern, files, names, base))
        comment = _PATTERN_HINT
    else:
        file_set = try_file_set(files, base, covariates, files=pattern_text(pattern))
        comment = f"{len(files)} files"
    if not file_set.is_importable:
        return None
    return file_set.starting_with([key_line("files", quoted(pattern_text(pattern)), comment)])


def _ways_to_fill(pattern: Name) -> Iterator[Name]:
    """Yield the pattern with * in its blanks and, if it lacks a build, with {build} in each blank in turn.

    These are the ways in which a user is likely to fill it in. A pattern is offered only if all of them work.
    """
    yield with_stars(pattern, [BLANK])
    if not has_field(pattern, "build"):
        for index, word in enumerate(pattern):
            if word.field == BLANK:
                yield with_stars([*pattern[:index], word._replace(field="build"), *pattern[index + 1 :]], [BLANK])


def is_read_as_intended(pattern: Name, names: dict[Path, Name], base: Path) -> bool:
    """Return whether a pattern without blanks finds exactly the named files, and reads each field from its word."""
    try:
        patterns.check_fields(pattern_text(pattern), tuple(word.field for word in pattern))
        matches, _ = patterns.find(base, pattern_text(pattern))
    except InputError:
        return False
    fields_by_path = {match.path.resolve(): match.fields for match in matches}
    if fields_by_path.keys() != {path.resolve() for path in names}:
        return False
    for path, name in names.items():
        intended = {}
        for pattern_word, word in zip(pattern, name, strict=True):
            if pattern_word.field:
                # A field should give the word's value, such as the 2 of run2. A blank that was filled in gives the
                # whole word.
                intended[pattern_word.field] = normalise_name(
                    word.value if word.field == pattern_word.field else word.text
                )
        if intended != {field: normalise_name(value) for field, value in fields_by_path[path.resolve()].items()}:
            return False
    return True


def _rows_like(pattern: Name, files: list[FileSurvey], names: dict[Path, Name], base: Path) -> list[RunFile]:
    """Return a list of the files that has the runs which the pattern is likely to have once it is filled in."""
    blanks = [index for index, word in enumerate(pattern) if word.field == BLANK]
    channel_indices = [index for index in blanks if _separates_channels(index, files, names)]
    rows = []
    for file in files:
        name = names[file.path]
        build = value_of(name, "build") if has_field(pattern, "build") else BLANK
        run = _run_name([word for index, word in enumerate(name) if index not in channel_indices])
        rows.append(RunFile(file=relative_path(file.path, base), build=build, run=run or BLANK))
    return rows


def _separates_channels(index: int, files: list[FileSurvey], names: dict[Path, Name]) -> bool:
    """Return whether files that differ only in this word hold different channels, as B1_mics and B1_hubs do."""
    channels_by_rest: dict[tuple[str, ...], set[str]] = defaultdict(set)
    for file in files:
        rest = tuple(normalise_name(word.text) for position, word in enumerate(names[file.path]) if position != index)
        channels = {normalise_name(curve.name) for curve in file.measurements}
        if channels & channels_by_rest[rest]:
            return False
        channels_by_rest[rest] |= channels
    # Channels that no other run has, such as X097_DE and X118_DE, are more likely one channel with two names.
    combinations = {frozenset(channels) for channels in channels_by_rest.values()}
    # So two runs must have the same channels, and some run must consist of several files.
    return len(combinations) < len(channels_by_rest) < len(files)


def _run_name(name: Name) -> str:
    """Return a file's name without its channel and suffix, which the files of one run therefore share."""
    words = [*name[:-1], name[-1]._replace(separator="")] if name else []
    return "".join(word.text + word.separator for word in words if word.field != "channel").strip(" _-/")


def _list_rows(files: list[FileSurvey], names: dict[Path, Name], base: Path) -> list[RunFile]:
    """Return each file's row of `file_list`. Its build is blank if it has an unexplained word that others lack."""
    shared_words = set.intersection(*(set(unexplained_words(name)) for name in names.values()))
    conditions = varying_conditions(names.values())
    rows = []
    for file in files:
        name = names[file.path]
        is_explained = shared_words.issuperset(unexplained_words(name))
        build = value_of(name, "build") if is_explained else ""
        # Without a `run`, each file is one run, unless its contents name runs, which may clash with other files'.
        contents_name_runs = any({"build", "run"} & curve.labels.keys() for curve in file.curves)
        needs_run = has_field(name, "channel") or contents_name_runs or has_runs_on_worksheets([file])
        rows.append(
            RunFile(
                file=relative_path(file.path, base),
                build=None if file.has_build_column else build or BLANK,
                run=_run_name(name) if needs_run and _run_name(name) else None,
                conditions={label: value_of(name, field) for field, label in conditions.items()},
            )
        )
    return rows


def _single_file_set(file: FileSurvey, row: RunFile, base: Path) -> FileSet:
    """Return the set of a folder's only file. If it is a workbook of several builds, `sheet` must name them."""
    file_set = list_set([(file, row)], base)
    if row.build != BLANK or not file_set.has_blank_sheet:
        return file_set
    # The blank in `sheet`, the pattern for the worksheets' names, replaces these two keys.
    lines = [line for line in file_set.lines if not line.lstrip().startswith(("build:", "run:"))]
    return replace(file_set, lines=lines)


def list_set(files_with_rows: list[tuple[FileSurvey, RunFile]], base: Path) -> FileSet:
    """Return the set that lists every file in `file_list`, which works however the files are named."""
    covariates = Covariates(comments=[_LIST_HINT])
    lines = ["file_list:  # no pattern fits just these files"]
    for _, row in files_with_rows:
        lines += list_item(_row_lines(row))
        for label in row.conditions:
            covariates.add(label, "condition")
    files = [file for file, _ in files_with_rows]
    rows = [row for _, row in files_with_rows]
    return try_file_set(files, base, covariates, file_list=rows).starting_with(lines)


def _row_lines(row: RunFile) -> list[str]:
    # `ROLES` are "build", "run" and "channel".
    lines = [key_line(name, quoted(getattr(row, name))) for name in ("file", *ROLES) if getattr(row, name)]
    pairs = [f"{quoted(split_heading(label)[0])}: {quoted(value)}" for label, value in row.conditions.items() if value]
    if pairs:
        lines.append(key_line("conditions", "{" + ", ".join(pairs) + "}"))
    return lines
