"""Drafts the keys of a manifest that come from the build sheet: `build_sheet`, `parts` and `exclude`.

The build sheet has a row for each build, and columns for the variant of each part and for the design factors.

A draft is a proposed manifest, the YAML file that tells `rnbench import` how to read a folder of measurements. A blank
is a value that the user must supply, and is written FILL_IN (`BLANK`). A build is one prototype vehicle. A key of a
name is its `normalise_name`, which ignores letter case, spacing, underscores and leading zeros. A condition says how a
run was driven, such as its speed. A design factor is a property of a build that is not a part, such as its tyre brand.
A variant is one version of a part.
"""

from dataclasses import dataclass, field
from pathlib import Path

from rnbench.io.curves import CROSS_SPECTRUM
from rnbench.io.draft.channels import find_channels
from rnbench.io.draft.covariates import Covariates
from rnbench.io.draft.part_tables import part_lines
from rnbench.io.draft.selection import Selection
from rnbench.io.draft.trial_import import AssignedCurve, curves_of
from rnbench.io.draft.yaml_lines import comment_line, list_item, quoted, relative_path, sheet_lines
from rnbench.io.manifest import BLANK, Sheet
from rnbench.io.records import DATE, entries_of
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names, normalise_name


@dataclass
class BuildSheetDraft:
    """What the build sheet adds to a draft.

    Attributes:
        lines: The YAML of `build_sheet`, `parts` and `exclude`, or a comment on why the sheet is left out.
        dates: The date of each build as it was typed, by the build's key.
        excluded_builds: The keys of the measured builds that the sheet lacks.
    """

    lines: list[str] = field(default_factory=list)
    dates: dict[str, str] = field(default_factory=dict)
    excluded_builds: set[str] = field(default_factory=set)

    @property
    def has_parts(self) -> bool:
        """Whether the manifest has at least one part."""
        return "parts:" in self.lines


def draft_build_sheet(selection: Selection, base: Path, covariates: Covariates) -> BuildSheetDraft:
    """Draft the keys that come from the build sheet.

    Args:
        selection: The files that the draft uses.
        base: The manifest's folder, from which the paths start.
        covariates: The draft's conditions and factors. The sheet's usable columns are added to it.
    """
    file = selection.build_sheet
    if file is None or file.sheet is None:
        comment = comment_line("Tables of parts are left out, as no sheet has a column headed Build to join them by.")
        return BuildSheetDraft([comment] if selection.part_tables else [])
    table = file.sheet
    try:
        rows_by_build = table.rows_by_build()
    except InputError as error:
        return BuildSheetDraft([comment_line(f"The build sheet and its parts are left out. {error}")])

    manifest_entry = Sheet(file=relative_path(file.path, base), encoding=file.encoding)
    builds = [assigned.build for assigned in curves_of(selection.file_sets)]
    measured = {normalise_name(build): build for build in builds if build != BLANK}
    unlisted = {build_key: build for build_key, build in measured.items() if build_key not in rows_by_build}
    # Keeping the sheet means excluding the builds that it lacks. If those are the majority, the sheet is dropped
    # instead.
    if len(unlisted) > len(measured) / 2:
        comment = comment_line(
            f"{manifest_entry.file} and its parts are left out, as it lacks {join_names([*unlisted.values()])}."
        )
        return BuildSheetDraft([comment])
    # While a run's build is blank, it may turn out to be any row, so all rows are kept.
    if measured and BLANK not in builds:
        rows_by_build = {build_key: row for build_key, row in rows_by_build.items() if build_key in measured}
    rows = list(rows_by_build.values())

    sensors = _sensors_with_phase(curves_of(selection.file_sets, excluded_builds=unlisted))
    parts, part_columns = part_lines(table, rows, selection.part_tables, base, sensors)
    covariates.add_columns(table, rows, skipped_columns=part_columns)
    lines = [*sheet_lines("build_sheet", manifest_entry), *parts]
    if unlisted:
        lines.append("exclude:  # these builds are left out, as the build sheet lacks them")
        for build in unlisted.values():
            lines += list_item([quoted(build)])
    # With no conditions or factors asked for, a row's record still has its date.
    dates = [date.text for date in entries_of(DATE, table.records([], rows))]
    return BuildSheetDraft(lines, dict(zip(rows_by_build, dates, strict=True)), set(unlisted))


def _sensors_with_phase(curves: list[AssignedCurve]) -> list[str]:
    """Return the usable channels, other than microphones, that have time signals or exported cross-spectra.

    Only these have a phase, which the transfer path analysis of a part needs. The first run stands for all.
    """
    sensors = []
    for channel in find_channels(curves):
        first = channel.curves[0]  # Its signal or spectrum in the first run, with the file that holds it.
        has_phase = first.curve.kind != "spectrum" or any(curve.kind == CROSS_SPECTRUM for curve in first.file.curves)
        if has_phase and not channel.fault and not channel.is_microphone:
            sensors.append(channel.name)
    return sensors
