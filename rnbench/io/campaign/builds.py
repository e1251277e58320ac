"""Joins the build sheet to the measured runs.

The build sheet has a row for each build. From that row, each run gets the levels of its parts, and further entries
for its record: its factors (such as the tyre brand), planned conditions (such as the speed), date and family.

A build is one prototype vehicle, and a run is one recording of it. The levels of a part are its stiffness or damping in
dB at each frequency. The manifest is the YAML file that describes a test campaign. Its `runs` lists the sets of
measurement files, and its `covariate_labels` name the conditions and factors. A key is a name without differences of
case or spacing. `with problems.at():` records an `InputError` from its block, and continues after the block. A variant
is one version of a part. A `Row` is a row's number in the file, and its cells. A family is a group of related builds.
"""

from collections import defaultdict
from pathlib import Path

from rnbench.io.campaign.build_sheets import BuildTable, open_sheet
from rnbench.io.campaign.part_tables import PartLevels, part_levels
from rnbench.io.campaign.runs import Run
from rnbench.io.cells import Row
from rnbench.io.manifest import Manifest
from rnbench.io.problems import Problems
from rnbench.io.records import merge_records, name_key
from rnbench.utils.names import join_names, normalise_name


def join_build_sheet(
    manifest: Manifest, runs: list[Run], folder: Path, problems: Problems, notes: list[str]
) -> tuple[list[Run], list[PartLevels]]:
    """Add what the build sheet says to the records of the runs, and look up their parts.

    Args:
        manifest: The campaign's manifest. Without a build sheet, nothing is added.
        runs: The measured runs.
        folder: The manifest's folder, from which paths start.
        problems: Collects what is wrong.
        notes: Sentences for the user, to which more are added.

    Returns:
        The runs, and each part's levels in those runs. If the manifest has no measurements, each build in the sheet
        becomes a run, so that a model can predict it from its parts.
    """
    if not manifest.build_sheet:
        return runs, []
    sheet = open_sheet(manifest.build_sheet, folder)
    rows_by_build = sheet.rows_by_build()
    excluded_keys = {normalise_name(name) for name in manifest.exclude}
    sheet_builds = [sheet.build(row) for build_key, row in rows_by_build.items() if build_key not in excluded_keys]
    if not manifest.runs:
        runs = [Run(name=build, build=build, path=sheet.path) for build in sheet_builds]

    measured_builds = {normalise_name(run.build): run.build for run in runs}
    builds_without_row = [build for build_key, build in measured_builds.items() if build_key not in rows_by_build]
    if builds_without_row:
        problems.add(
            sheet.path,
            f"It lacks build {join_names(builds_without_row)}, and has {join_names(sheet_builds) or 'none'}. "
            "Add each, or `exclude` it.",
        )
    builds_without_runs = [build for build in sheet_builds if normalise_name(build) not in measured_builds]
    if builds_without_runs:
        notes.append(f"These builds have no runs and were left out: {join_names(builds_without_runs)}.")

    runs_with_row = [run for run in runs if normalise_name(run.build) in rows_by_build]
    rows = [rows_by_build[normalise_name(run.build)] for run in runs_with_row]
    with problems.at():
        _extend_records(manifest, sheet, runs_with_row, rows, problems)
    return runs, _read_parts(manifest, sheet, rows, folder, problems, notes)


def _extend_records(
    manifest: Manifest, sheet: BuildTable, runs: list[Run], rows: list[Row], problems: Problems
) -> None:
    """Add to each run's record what its row of the build sheet says. `rows` has one row for each run."""
    condition_keys = {name_key(name) for name in manifest.conditions}
    for run, build_record in zip(runs, sheet.records(manifest.covariate_labels, rows), strict=True):
        with problems.at(f"{sheet.path}, run {run.name}"):
            # A condition in the build sheet is only what was planned, so the run's own value replaces it.
            run_conditions = {
                name: entry for name, entry in run.record.items() if name in condition_keys and entry.text
            }
            # Any other value that the run and the sheet both give must agree, except the date, where the run's is kept.
            run.record = merge_records(run.record, build_record | run_conditions)


def _read_parts(
    manifest: Manifest, sheet: BuildTable, rows: list[Row], folder: Path, problems: Problems, notes: list[str]
) -> list[PartLevels]:
    """Return each part's levels for these rows of the build sheet. A note that several parts share is added once."""
    parts = []
    part_names_by_note = defaultdict(list)
    for entry in manifest.parts:
        with problems.at():
            part = part_levels(entry, sheet, rows, manifest.freq, folder, problems)
            part.simulated |= sheet.simulated
            parts.append(part)
            # The gaps are sentences on the builds whose variant of this part is unknown.
            notes += part.gaps
            for note in part.notes:
                part_names_by_note[note].append(entry.name)
    notes += [f"{note}: {', '.join(part_names)}." for note, part_names in part_names_by_note.items()]
    return parts
