"""Drafts a folder's manifest, with a marked blank for each thing that the files cannot tell.

Once its blanks are filled the draft imports, because whatever would stop the import is left out, with a comment.
"""

from collections import defaultdict
from pathlib import Path

from rnbench.data.covariates import is_blank
from rnbench.io.curves import CROSS_SPECTRUM
from rnbench.io.draft.channels import choice_lines, convention_lines, find_channels, odd_files
from rnbench.io.draft.file_sets import file_sets
from rnbench.io.draft.frequencies import frequencies_line
from rnbench.io.draft.naming import evident_build, shape_of
from rnbench.io.draft.part_tables import is_part, part_lines
from rnbench.io.draft.placing import FileSet, Placed
from rnbench.io.draft.recorded import Recorded
from rnbench.io.draft.run_sheets import sheet_lines
from rnbench.io.draft.writing import item, quoted, relative, remark
from rnbench.io.inspection import Survey, survey
from rnbench.io.manifest import BLANK
from rnbench.io.records import DATE, entries_of
from rnbench.utils.errors import InputError
from rnbench.utils.names import key, listed


def draft_manifest(folder: str | Path, *, home: str | Path | None = None, files: list[Survey] | None = None) -> str:
    """The text of a manifest to be kept in `home`, by default the folder itself.

    `files` is the folder's `survey`, if that is already made.
    """
    files = survey(Path(folder)) if files is None else files
    base = Path(folder if home is None else home)
    log = next((file for file in files if file.sheet and file.sheet.lists_runs), None)
    plan = next((file for file in files if file.sheet and not file.sheet.lists_runs), None)
    tables = [file for file in files if any(map(is_part, file.curves))]
    others = [file for file in files if not file.sheet and not any(map(is_part, file.curves))]
    reasons = _unusable(others)
    recordings = [file for file in others if file.path not in reasons]
    builds = {key(plan.sheet.build(row)) for row in plan.sheet.rows} if plan and plan.sheet else set()
    sets = file_sets(recordings, log, builds, base) if recordings else []
    odd = odd_files(find_channels([each for found in sets for each in found.curves]))
    # A file that is named as the runs are is a run, whatever it lacks.
    shapes = {shape_of(file, base) for file in recordings if file.path not in odd}
    if odd := odd - {file.path for file in recordings if _is_named_as_run(file, shapes, builds, base)}:
        reasons |= {file.path: "It lacks channels that other runs have." for file in recordings if file.path in odd}
        recordings = [file for file in recordings if file.path not in odd]
        sets = file_sets(recordings, log, builds, base) if recordings else []

    recorded = Recorded()
    for found in sets:
        recorded.extend(found.recorded)
    sheet, dates, excluded = _sheet_lines(plan, sets, tables, base, recorded)
    has_parts = "parts:" in sheet
    curves = [each for found in sets for each in found.curves if key(each.build) not in excluded]
    channels = find_channels(curves)
    lines = [remark(f"Replace each {BLANK}, check the rest, then run `rnbench import` on this file.")]
    unused_sheets = [file for file in files if file.sheet and file is not log and file is not plan]
    reasons |= {file.path: "Another sheet of builds was found first." for file in unused_sheets}
    if log and not any(found.is_logged for found in sets):
        reasons[log.path] = "Its rows cannot be matched with the files. Name each file in a column File."
    used = {each.file.path for found in sets for each in found.curves}
    reasons |= {file.path: "The run sheet does not list it." for file in recordings if file.path not in used}
    lines += _left_out_lines(reasons, recordings, base)
    extents = [each.extent for channel in channels if not channel.fault for each in channel.curves]
    lines.append(frequencies_line([extent for extent in extents if not extent.is_dead]))
    if sets:
        lines += [*choice_lines(channels, has_parts), "runs:"]
        lines += [each for found in sets for each in item([*found.lines, *convention_lines(found.curves, channels)])]
    elif not has_parts:
        lines.append(remark("No measurements or parts were found, so there is nothing to import."))
    logged = zip(curves, entries_of(DATE, [each.record for each in curves]), strict=True)
    typed = [dates.get(key(each.build), "") if is_blank(own.text) else own.text for each, own in logged]
    is_joined = sets and all(found.knows_builds for found in sets)
    return "\n".join([*lines, *recorded.lines(typed if is_joined else [*typed, *dates.values()]), *sheet]) + "\n"


def _is_named_as_run(file: Survey, shapes: set[tuple[str, str]], builds: set[str], base: Path) -> bool:
    return shape_of(file, base) in shapes and evident_build(relative(file.path, base), builds) is not None


def _unusable(files: list[Survey]) -> dict[Path, str]:
    """Why each of these files is left out, unless it is a usable recording."""
    reasons = {}
    exports: dict[str, set[str]] = defaultdict(set)  # the channels of the files that have one name but for its suffix
    for file in files:
        measured = [(curve, own) for curve, own in zip(file.curves, file.extents, strict=True) if curve.is_measurement]
        microphones = [(curve, extent) for curve, extent in measured if curve.quantity == "pressure"] or measured
        names, earlier = {key(curve.name) for curve, _ in measured}, exports[key(str(file.path.with_suffix("")))]
        is_spoilt = all(extent.fault and not extent.is_dead for _, extent in microphones)
        if not measured:
            reasons[file.path] = file.problem or "It holds no time signal or spectrum."
        elif is_spoilt or all(extent.fault for _, extent in measured):
            reasons[file.path] = f"Its {microphones[0][0].name} {microphones[0][1].fault}."
        elif names & earlier:
            reasons[file.path] = "Another file of the same name has its channels."
        else:
            earlier |= names
    return reasons


def _left_out_lines(reasons: dict[Path, str], recordings: list[Survey], base: Path) -> list[str]:
    """Comments on the files that are left out, and on the curves that are no measurements."""
    by_reason = defaultdict(list)
    for path, reason in reasons.items():
        by_reason[reason].append(relative(path, base))
    lines = [remark(f"Left out {listed(paths)}: {reason}") for reason, paths in by_reason.items()]
    others = {curve.described: None for file in recordings for curve in file.curves if not curve.is_measurement}
    if others:
        lines.append(remark(f"Left out, as they are not signals or spectra: {listed(list(others), 20)}."))
    return lines


def _sensors(sets: list[FileSet], excluded: set[str]) -> list[str]:
    """The usable channels that are not microphones, and have time signals or exported cross-spectra."""

    def has_phase(placed: Placed) -> bool:
        return placed.curve.kind != "spectrum" or any(curve.kind == CROSS_SPECTRUM for curve in placed.file.curves)

    channels = find_channels([each for found in sets for each in found.curves if key(each.build) not in excluded])
    return [own.name for own in channels if not own.fault and own.quantity != "pressure" and has_phase(own.curves[0])]


def _sheet_lines(
    plan: Survey | None, sets: list[FileSet], tables: list[Survey], base: Path, recorded: Recorded
) -> tuple[list[str], dict[str, str], set[str]]:
    """The lines of `build_sheet`, `parts` and `exclude`; each build's date by its key; and the excluded builds' keys.

    The sheet's factors are added to `recorded`.
    """
    if not plan or not plan.sheet:
        unjoined = "Tables of parts are left out, as no sheet has a column headed Build to join them by."
        return [remark(unjoined)] if tables else [], {}, set()
    try:
        rows = plan.sheet.by_build()
    except InputError as error:
        return [remark(f"The build sheet and its parts are left out. {error}")], {}, set()
    driven = {key(each.build): each.build for found in sets if found.knows_builds for each in found.curves}
    absent = {name: build for name, build in driven.items() if name not in rows}
    if len(absent) > len(driven) / 2:
        names = listed(list(absent.values()))
        return [remark(f"{relative(plan.path, base)} and its parts are left out, as it lacks {names}.")], {}, set()

    if driven and all(found.knows_builds for found in sets):
        rows = {name: row for name, row in rows.items() if name in driven}
    parts, columns = part_lines(plan.sheet, own := list(rows.values()), tables, base, _sensors(sets, set(absent)))
    recorded.add_columns(plan.sheet, own, taken=columns)
    dates = [entry.text for entry in entries_of(DATE, plan.sheet.records([], own))]
    lines = [*sheet_lines("build_sheet", plan, base), *parts]
    if absent:
        lines.append("exclude:  # these builds are left out, as the build sheet lacks them")
        lines += [each for build in absent.values() for each in item([quoted(build)])]
    return lines, dict(zip(rows, dates, strict=True)), set(absent)
