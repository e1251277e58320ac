"""Tries a drafted file set with the importer's functions, to learn the run and the channel of every curve.

A file set is one item of the manifest's `runs`. It says how its files are found, which the caller decides, and how
they are read, which is decided here. The trial works on the survey of the folder, so no file is read again.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. A blank
is a value that the user must supply, and is written FILL_IN (`BLANK`). A survey describes each file's curves (signals
or spectra) without their numbers. A build is one prototype vehicle, and a run is one measurement of it. A key of a name
is its `normalise_name`, which ignores letter case, spacing, underscores and leading zeros. A condition says how a run
was driven, such as its speed. A design factor is a property of a build that is not a part, such as its tyre brand.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from rnbench.io.campaign import sources
from rnbench.io.curves import Curve
from rnbench.io.draft.covariates import Covariates, reason_to_reject
from rnbench.io.draft.names import common_pattern, condition_labels, has_field, pattern_text, read_worksheet_names
from rnbench.io.draft.yaml_lines import fill_in_line, key_line, quoted
from rnbench.io.extents import Extent
from rnbench.io.inspection import FileSurvey
from rnbench.io.manifest import BLANK, Runs
from rnbench.io.patterns import FileMatch
from rnbench.io.problems import Problems
from rnbench.io.records import Record, entries_of, name_key
from rnbench.utils.errors import InputError
from rnbench.utils.names import normalise_name

_KEY_COMMENTS = {
    "sheet": "what the name of each sheet stands for",
    "use": "the files hold signals and spectra of the same channels, and the others are left out",
}


class AssignedCurve(NamedTuple):
    """A curve of a file, with the build, the run and the channel that the import will assign it to."""

    file: FileSurvey
    build: str  # FILL_IN while the user has still to name it
    run: str
    channel: str
    curve: Curve
    extent: Extent  # the frequencies at which it has usable levels
    record: Record  # the conditions, factors and date of its run


@dataclass
class FileSet:
    """One drafted item of the manifest's `runs`.

    Attributes:
        lines: The YAML that says how its files are found and read.
        curves: What the import would take from it. It is empty if the import would refuse the set.
        covariates: The conditions and factors that it gives.
        has_blank_sheet: Whether the user has to say what the names of its worksheets stand for.
    """

    lines: list[str]
    curves: list[AssignedCurve]
    covariates: Covariates
    has_blank_sheet: bool = False

    @property
    def knows_builds(self) -> bool:
        """Whether the build of every run is filled in."""
        return all(assigned.build != BLANK for assigned in self.curves)

    @property
    def is_importable(self) -> bool:
        """Whether the import accepts the set, and no two files give one run the same channel."""
        paths = defaultdict(set)
        for assigned in self.curves:
            paths[normalise_name(assigned.run), normalise_name(assigned.channel)].add(assigned.file.path)
        # The maximum is 0 for a set that the import refuses, because such a set has no curves.
        return max(map(len, paths.values()), default=0) == 1

    @property
    def has_valid_covariates(self) -> bool:
        """Whether the values of every condition and factor are readable, and vary between runs."""
        records = list({assigned.run: assigned.record for assigned in self.curves}.values())
        labels = self.covariates.labels
        return not any(reason_to_reject(label, "condition", entries_of(label, records)) for label in labels)

    def starting_with(self, lines: list[str]) -> "FileSet":
        """Return the set with these lines, which say how its files are found, before its other lines."""
        return replace(self, lines=[*lines, *self.lines])


def curves_of(file_sets: list[FileSet], excluded_builds: Collection[str] = ()) -> list[AssignedCurve]:
    """Return the curves of all sets, without those of the builds that have these keys."""
    curves = [assigned for file_set in file_sets for assigned in file_set.curves]
    return [assigned for assigned in curves if normalise_name(assigned.build) not in excluded_builds]


def try_file_set(surveys: list[FileSurvey], base: Path, covariates: Covariates, **finding_keys: object) -> FileSet:
    """Decide how to read some files, and try the set that finds them by the given keys.

    Args:
        surveys: The files that the set may take.
        base: The manifest's folder, from which the paths start.
        covariates: The conditions and factors that the finding keys give. They are not changed.
        **finding_keys: `files`, `run_sheet` or `file_list`, as in the manifest.

    Returns:
        The set. Its lines say how the files are read, and the caller adds how they are found.
    """
    # The decimal mark and the encoding are options of the whole survey, so the first file has those of all.
    reading_keys = {"use": kind_to_use(surveys), "decimal": surveys[0].decimal, "encoding": surveys[0].encoding}
    lines = [
        key_line(name, quoted(value), _KEY_COMMENTS.get(name, "")) for name, value in reading_keys.items() if value
    ]
    all_covariates = Covariates()
    all_covariates.extend(covariates)

    sheet_pattern = ""  # The pattern of the worksheets' names. Empty means that all worksheets are read alike.
    has_blank_sheet = False
    if has_runs_on_worksheets(surveys):
        sheet_pattern = _worksheet_pattern(surveys, all_covariates)
        has_blank_sheet = not sheet_pattern
        if has_blank_sheet:
            example = _worksheet_names(surveys)[0]
            hint = f'a pattern for names like {example!r}, such as "{{run}}" or "{{build}} run {{run}}"'
            lines.insert(0, fill_in_line("sheet", hint))
            sheet_pattern = "{run}"  # For the trial, every worksheet is a run.
        else:
            lines.insert(0, key_line("sheet", quoted(sheet_pattern), _KEY_COMMENTS["sheet"]))

    source = Runs.model_validate({**finding_keys, **reading_keys, "sheet": sheet_pattern})
    curves = _assign_curves(source, surveys, base, all_covariates.labels)
    return FileSet(lines, curves, all_covariates, has_blank_sheet)


def kind_to_use(files: list[FileSurvey]) -> str | None:
    """Choose between the signals and the spectra of a file that has channels as both.

    Returns:
        "spectrum" if there are more spectra than signals, or else "time". None if no file has a channel as both.
    """
    for file in files:
        signals = {normalise_name(curve.name) for curve in file.curves if sources.is_used(curve, "time")}
        spectra = {normalise_name(curve.name) for curve in file.curves if sources.is_used(curve, "spectrum")}
        if signals & spectra:
            return "spectrum" if len(spectra) > len(signals) else "time"
    return None


def has_runs_on_worksheets(files: list[FileSurvey]) -> bool:
    """Return whether a file has the same channel on several worksheets, with nothing else to tell its runs apart."""
    for file in files:
        worksheets = defaultdict(set)
        for curve in file.measurements:
            channel = (normalise_name(curve.name), curve.kind, curve.labels.get("build"), curve.labels.get("run"))
            worksheets[channel].add(curve.labels.get("sheet"))
        if any(len(names) > 1 for names in worksheets.values()):
            return True
    return False


def _worksheet_names(files: list[FileSurvey]) -> list[str]:
    return list(dict.fromkeys(curve.labels.get("sheet", "") for file in files for curve in file.measurements))


def _worksheet_pattern(files: list[FileSurvey], covariates: Covariates) -> str:
    """Return the pattern of the worksheets' names and add its conditions, or an empty string if it has a blank."""
    curves = files[0].measurements
    has_one_curve_per_worksheet = len(_worksheet_names(files[:1])) == len(curves)
    # Several runs of one channel would all have the same unit.
    if has_one_curve_per_worksheet and len({curve.unit for curve in curves}) > 1:
        return "{channel}"
    pattern = common_pattern(read_worksheet_names(_worksheet_names(files)))
    if not pattern or has_field(pattern, BLANK):
        return ""
    labels = condition_labels(pattern)
    # If the files already give one of these conditions, the user must say what the worksheets' names mean.
    if set(map(name_key, labels)) & set(map(name_key, covariates.labels)):
        return ""
    covariates.conditions += labels
    return pattern_text(pattern)


def _assign_curves(
    source: Runs, files: list[FileSurvey], base: Path, covariate_labels: list[str]
) -> list[AssignedCurve]:
    """Return the curves that the import would take. There are none if it would refuse, or read other files too.

    `source` is the item of `runs` to try, and `covariate_labels` name the conditions and factors that it may give.
    """
    files_by_path = {file.path.resolve(): file for file in files}
    problems = Problems()
    curves = []
    try:
        matches, _ = sources.find_files(source, base, problems, covariate_labels)
        for match in matches:
            file = files_by_path.get(match.path.resolve())
            if file is None:
                return []
            curves += _assign_curves_of_file(file, match, source)
    except InputError:
        return []
    return [] if problems else curves


def _assign_curves_of_file(file: FileSurvey, match: FileMatch, source: Runs) -> list[AssignedCurve]:
    extents = {id(curve): extent for curve, extent in zip(file.curves, file.extents, strict=True)}
    curves = []
    # A curve's labels are what its file and worksheet say about it, such as {"build": "B01", "run": "2"}.
    for curve, labels in sources.label_curves(file.curves, match, source.sheet):
        if not sources.is_used(curve, source.use):
            continue
        if "build" not in labels:
            raise InputError("Nothing says which build it is of.")
        run = sources.run_name(match, labels)
        channel = labels.get("channel", curve.name)
        record = sources.run_record(match, labels)
        curves.append(AssignedCurve(file, labels["build"], run, channel, curve, extents[id(curve)], record))
    return curves
