"""Drafts the manifest of a folder of measurements, for `rnbench inspect FOLDER --manifest FILE.yaml`.

A manifest is the YAML file that tells `rnbench import` how to read a campaign. A draft has a blank, written FILL_IN,
for everything that the files do not say. It can be imported once its blanks are filled, because whatever would stop
the import is left out, with a comment that gives the reason.

One rule reads the names of files: a word of a name is filled in only if it says what it is (a known build, `run2`,
`50kmh`, `rough`, or the file's only channel), and any other word that differs between the files becomes a blank.

`selection` chooses the files, `names` applies the rule, and `file_sets` and `run_sheets` write the manifest's `runs`.
Most other modules write one further key of the manifest each.

A build is one prototype vehicle, and a run is one measurement of it. The build sheet is a table with a row for each
build. A file set is one item of `runs`: files that are found and read in the same way. Covariates are the conditions of
runs, such as the speed, and the design factors of builds, such as the tyre brand. A supplier's table gives the
stiffness or damping of a part.
"""

from pathlib import Path

from rnbench.data.covariates import is_blank
from rnbench.io.draft.build_sheet import BuildSheetDraft, draft_build_sheet
from rnbench.io.draft.channel_lines import convention_lines, target_and_input_lines
from rnbench.io.draft.channels import DraftChannel, find_channels
from rnbench.io.draft.covariates import Covariates, dates_lines
from rnbench.io.draft.frequencies import frequencies_line
from rnbench.io.draft.selection import select_files
from rnbench.io.draft.trial_import import AssignedCurve, FileSet, curves_of
from rnbench.io.draft.yaml_lines import comment_line, list_item
from rnbench.io.inspection import FileSurvey, survey
from rnbench.io.manifest import BLANK
from rnbench.io.records import DATE, entries_of
from rnbench.utils.names import normalise_name


def draft_manifest(folder: str | Path, *, home: str | Path | None = None, files: list[FileSurvey] | None = None) -> str:
    r"""Draft the manifest that imports a folder of measurements.

    Args:
        folder: The folder of measurement files, sheets and suppliers' tables. Its subfolders are read too.
        home: The folder in which the manifest will be kept, from which its paths start. By default, `folder`.
        files: The result of `rnbench.io.inspection.survey` for the folder, to avoid reading the files again.

    Returns:
        The manifest as YAML text, with FILL_IN for everything that the files do not say.

    Examples:
        >>> from pathlib import Path
        >>> import rnbench
        >>> Path("runs").mkdir()
        >>> for name in ["B01_run1", "B01_run2", "B02_run1"]:
        ...     _ = Path(f"runs/{name}.csv").write_text("Hz,Ear [Pa],Hub [g]\n20,1,2\n22,1,2\n24,1,2\n")
        >>> print(rnbench.draft_manifest("runs"))
        # Replace each FILL_IN, check the rest, then run `rnbench import` on this file.
        frequencies: {start: 20, stop: 24, step: 2}  # Hz
        target: Ear  # the channel to predict
        ...
        runs:
          - files: "{build}_run{run}.csv"  # 3 files
            spectrum: FILL_IN  # linear, power, psd or asd
        ...
    """
    if files is None:
        files = survey(Path(folder))
    base = Path(folder if home is None else home)
    selection = select_files(files, Path(folder), base)
    file_sets = selection.file_sets

    covariates = Covariates()
    for file_set in file_sets:
        covariates.extend(file_set.covariates)
    build_sheet = draft_build_sheet(selection, base, covariates)  # It adds the sheet's columns to `covariates`.
    # A curve is one signal or spectrum in one file. A channel is one sensor, with its curves from all runs.
    curves = curves_of(file_sets, excluded_builds=build_sheet.excluded_builds)
    channels = find_channels(curves)

    lines = [comment_line(f"Replace each {BLANK}, check the rest, then run `rnbench import` on this file.")]
    lines += selection.comments
    lines.append(frequencies_line(channels))
    lines += _measurement_lines(file_sets, channels, build_sheet.has_parts, covariates)
    lines += covariates.lines()
    lines += dates_lines(_typed_dates(file_sets, curves, build_sheet))
    lines += build_sheet.lines
    return "\n".join(lines) + "\n"


def _measurement_lines(
    file_sets: list[FileSet], channels: list[DraftChannel], has_parts: bool, covariates: Covariates
) -> list[str]:
    """Write the keys `target`, `channels` and `runs`."""
    has_design_inputs = has_parts or bool(covariates.factors)
    if not file_sets:
        if has_design_inputs:
            return []
        return [comment_line("No measurements or parts were found, so there is nothing to import.")]
    lines = [*target_and_input_lines(channels, has_design_inputs, bool(covariates.conditions)), "runs:"]
    for file_set in file_sets:
        # Conventions say what a file's numbers mean, such as their unit or weighting.
        lines += list_item([*file_set.lines, *convention_lines(file_set.curves, channels)])
    return lines


def _typed_dates(file_sets: list[FileSet], curves: list[AssignedCurve], build_sheet: BuildSheetDraft) -> list[str]:
    """Return the dates that the import will read, as they were typed. A run without one takes its build's."""
    # A record holds the conditions, factors and date of a run.
    run_dates = entries_of(DATE, [assigned.record for assigned in curves])
    dates = []
    for assigned, run_date in zip(curves, run_dates, strict=True):
        build_date = build_sheet.dates.get(normalise_name(assigned.build), "")
        dates.append(build_date if is_blank(run_date.text) else run_date.text)
    if not file_sets or not all(file_set.knows_builds for file_set in file_sets):
        dates += build_sheet.dates.values()  # Any row of the build sheet may be used.
    return dates
