"""Chooses the files of a folder that a draft uses, and writes a comment on each file that it leaves out.

A build sheet has a row for each build, and a run sheet a row for each run. A part table gives a supplier's stiffness
or damping. Any other file is a measurement file, if it holds usable time signals or spectra.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. A build
is one prototype vehicle, and a run is one measurement of it. A file set is a group of measurement files that are found
and read in the same way. A `Name` is a file's path as a list of words, each with the `field` that it stands for, such
as "run". A key of a name is its `normalise_name`, which ignores letter case, spacing, underscores and leading zeros.

A curve is one signal, spectrum or column of a file. A `FileSurvey` describes what one file holds, without its curves'
numbers. Its `sheet` is the table of a build sheet or run sheet, and None for any other file.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from rnbench.io.draft.channels import find_channels
from rnbench.io.draft.file_sets import draft_file_sets
from rnbench.io.draft.names import Name, has_field, read_file_names
from rnbench.io.draft.part_tables import is_part_table
from rnbench.io.draft.run_sheets import run_sheet_set
from rnbench.io.draft.trial_import import FileSet, curves_of
from rnbench.io.draft.yaml_lines import comment_line, relative_path
from rnbench.io.inspection import FileSurvey
from rnbench.utils.names import join_names, normalise_name

# The most names of unused curves in one comment, so that it stays readable.
_MAX_LISTED_CURVES = 20


@dataclass
class Selection:
    """The files that a draft uses.

    Attributes:
        file_sets: The measurement files, as the items of the manifest's `runs`.
        build_sheet: The file that holds the build sheet, if there is one.
        part_tables: The suppliers' tables.
        comments: YAML comments on the files and curves that are left out.
    """

    file_sets: list[FileSet]
    build_sheet: FileSurvey | None
    part_tables: list[FileSurvey]
    comments: list[str]


def select_files(files: list[FileSurvey], folder: Path, base: Path) -> Selection:
    """Sort the surveyed files of a folder by their use. `base` is the manifest's folder, from which paths start."""
    run_sheets = [file for file in files if file.sheet and file.sheet.is_run_sheet]
    build_sheets = [file for file in files if file.sheet and not file.sheet.is_run_sheet]
    run_sheet = next(iter(run_sheets), None)
    build_sheet = next(iter(build_sheets), None)
    listed_builds = _listed_builds(run_sheet) | _listed_builds(build_sheet)

    candidates = [file for file in files if not file.sheet and not is_part_table(file)]
    reasons = _unusable_files(candidates)
    recordings = [file for file in candidates if file.path not in reasons]
    names = read_file_names(recordings, folder, base, listed_builds)
    file_sets, uses_run_sheet = _find_runs(recordings, names, run_sheet, base)

    stray_paths = _files_that_are_not_runs(file_sets, names)
    # A stray file may have kept the names from fitting one pattern, so they are read again without it.
    if stray_paths:
        reasons |= {path: "It lacks channels that other runs have." for path in names if path in stray_paths}
        recordings = [file for file in recordings if file.path not in stray_paths]
        names = read_file_names(recordings, folder, base, listed_builds)
        file_sets, uses_run_sheet = _find_runs(recordings, names, run_sheet, base)

    reasons |= {file.path: "Another sheet of builds was found first." for file in run_sheets[1:] + build_sheets[1:]}
    if run_sheet and not uses_run_sheet:
        reasons[run_sheet.path] = "Its rows cannot be matched with the files. Name each file in a column File."
    used_paths = {assigned.file.path for assigned in curves_of(file_sets)}
    reasons |= {file.path: "The run sheet does not list it." for file in recordings if file.path not in used_paths}
    part_tables = [file for file in files if is_part_table(file)]
    return Selection(file_sets, build_sheet, part_tables, _left_out_comments(reasons, recordings, base))


def _listed_builds(file: FileSurvey | None) -> set[str]:
    """Return the keys of the builds in a build sheet or a run sheet."""
    if file is None or file.sheet is None:
        return set()
    return {normalise_name(file.sheet.build(row)) for row in file.sheet.rows}


def _find_runs(
    recordings: list[FileSurvey], names: dict[Path, Name], run_sheet: FileSurvey | None, base: Path
) -> tuple[list[FileSet], bool]:
    """Return the file sets, and whether they follow the run sheet."""
    if not recordings:
        return [], False
    file_set = run_sheet_set(run_sheet, recordings, names, base) if run_sheet else None
    if file_set:
        return [file_set], True
    return draft_file_sets(recordings, names, base), False


def _unusable_files(files: list[FileSurvey]) -> dict[Path, str]:
    """Return why each file that holds no usable measurement, or repeats another, is left out."""
    reasons = {}
    channels_by_stem: dict[str, set[str]] = defaultdict(set)  # One run may be exported in several formats.
    for file in files:
        channels = {normalise_name(curve.name) for curve in file.measurements}
        earlier_channels = channels_by_stem[normalise_name(str(file.path.with_suffix("")))]
        reason = _reason_to_skip(file)
        if reason:
            reasons[file.path] = reason
        elif channels & earlier_channels:
            reasons[file.path] = "Another file of the same name has its channels."
        else:
            earlier_channels.update(channels)
    return reasons


def _reason_to_skip(file: FileSurvey) -> str:
    """Return why a file has no usable levels, or an empty string. A dead microphone alone is no reason."""
    measured = [
        (curve, extent) for curve, extent in zip(file.curves, file.extents, strict=True) if curve.is_measurement
    ]
    if not measured:
        return file.problem or "It holds no time signal or spectrum."
    # An extent's `fault` says why a curve has no levels. `is_dead` marks the faults of a dead sensor, which the import
    # keeps as missing, whereas it refuses the others. In a file without microphones, all curves are tested.
    microphones = [(curve, extent) for curve, extent in measured if curve.quantity == "pressure"] or measured
    are_microphones_corrupt = all(extent.fault and not extent.is_dead for _, extent in microphones)
    if are_microphones_corrupt or all(extent.fault for _, extent in measured):
        curve, extent = microphones[0]
        return f"Its {curve.name} {extent.fault}."
    return ""


def _files_that_are_not_runs(file_sets: list[FileSet], names: dict[Path, Name]) -> set[Path]:
    """Return files such as a calibration, which lack the usual channels and are not named as the runs are."""
    incomplete_paths = _files_lacking_channels(file_sets)
    # The form of a name is its sequence of fields and separators, which B01_run1 and B02_run3 share.
    forms = {path: tuple((word.field, word.separator.lower()) for word in name) for path, name in names.items()}
    run_forms = {forms[path] for path in names if path not in incomplete_paths and has_field(names[path], "build")}
    return {path for path in incomplete_paths if forms[path] not in run_forms}


def _files_lacking_channels(file_sets: list[FileSet]) -> set[Path]:
    """Return the files of the runs that lack half of the usual channels, or all of the usual microphones."""
    channels = find_channels(curves_of(file_sets))
    channels_by_run = defaultdict(set)
    paths_by_run = defaultdict(set)
    for channel in channels:
        for assigned in channel.curves:
            channels_by_run[normalise_name(assigned.run)].add(channel.name)
            paths_by_run[normalise_name(assigned.run)].add(assigned.file.path)
    counts = Counter(map(frozenset, channels_by_run.values()))
    # The usual channels are the combination that most runs have. The larger combination wins a tie.
    usual_channels = max(counts, key=lambda names: (counts[names], len(names)), default=frozenset())
    usual_microphones = usual_channels & {channel.name for channel in channels if channel.is_microphone}
    paths: set[Path] = set()
    for run, run_channels in channels_by_run.items():
        lacks_half = len(run_channels & usual_channels) <= len(usual_channels) / 2
        lacks_microphones = bool(usual_microphones) and not run_channels & usual_microphones
        if lacks_half or lacks_microphones:
            paths |= paths_by_run[run]
    return paths


def _left_out_comments(reasons: dict[Path, str], recordings: list[FileSurvey], base: Path) -> list[str]:
    """Write a comment for each reason to leave files out, and one for the curves that are not measurements."""
    paths_by_reason = defaultdict(list)
    for path, reason in reasons.items():
        paths_by_reason[reason].append(relative_path(path, base))
    comments = [comment_line(f"Left out {join_names(paths)}: {reason}") for reason, paths in paths_by_reason.items()]
    other_curves = [curve.description for file in recordings for curve in file.curves if not curve.is_measurement]
    if other_curves:
        descriptions = join_names(list(dict.fromkeys(other_curves)), _MAX_LISTED_CURVES)
        comments.append(comment_line(f"Left out, as they are not signals or spectra: {descriptions}."))
    return comments
