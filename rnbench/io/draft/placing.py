"""Tries a set of runs with the importer's own functions, to see which run and channel each curve would be."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rnbench.io.campaign import sources
from rnbench.io.curves import Curve
from rnbench.io.draft.extents import Extent
from rnbench.io.draft.recorded import Recorded, value_fault
from rnbench.io.draft.writing import item, line, quoted
from rnbench.io.inspection import Survey
from rnbench.io.manifest import BLANK, RunFile, Runs
from rnbench.io.patterns import Found
from rnbench.io.problems import Problems
from rnbench.io.records import Record, entries_of, split_heading
from rnbench.utils.errors import InputError
from rnbench.utils.names import key


class Placed(NamedTuple):
    """A curve, with the run and the name that the import will give it."""

    file: Survey
    build: str
    run: str
    name: str
    curve: Curve
    extent: Extent
    record: Record


@dataclass
class FileSet:
    """One set of `runs`: the lines that say how its files are found and read, and the curves that it then has."""

    lines: list[str]
    curves: list[Placed] = field(default_factory=list)
    knows_builds: bool = True  # False while the user has still to name them
    recorded: Recorded = field(default_factory=Recorded)
    is_logged: bool = False  # whether it follows the run sheet


def listed_set(rows: list[tuple[Survey, RunFile]], base: Path) -> FileSet:
    """The set that lists each file, which works however they are named."""
    files, lines = [file for file, _ in rows], ["file_list:  # no pattern fits just these files"]
    hint = "Runs of a build under the same `conditions` are repeats. Give a file's as in `conditions: {speed: 50}`."
    recorded = Recorded(remarks=[hint])
    for _, row in rows:
        own = [
            line(name, quoted(value))
            for name, value in row.model_dump(exclude_none=True).items()
            if value and name != "conditions"
        ]
        pairs = [
            f"{quoted(split_heading(label)[0])}: {quoted(value)}" for label, value in row.conditions.items() if value
        ]
        lines += item([*own, line("conditions", f"{{{', '.join(pairs)}}}")] if pairs else own)
        for label in row.conditions:
            recorded.add(label, "condition")
    source = source_of(files, "{run}", file_list=[row for _, row in rows])
    knows_builds = all(row.build != BLANK for _, row in rows)
    return FileSet(
        [*lines, *reading_lines(source)], place(source, files, base, recorded.labels), knows_builds, recorded
    )


def source_of(surveys: list[Survey], sheet: str, **finding: object) -> Runs:
    """The set of runs that finds its files in this way, with the pattern `sheet` if their sheets are runs."""
    reading = {"use": use_of(surveys), "decimal": surveys[0].decimal, "encoding": surveys[0].encoding}
    if not has_sheets(surveys):
        sheet = ""
    elif sheet == "{run}" and _has_sheet_for_each_channel(surveys[0]):
        sheet = "{channel}"
    return Runs.model_validate(finding | reading | {"sheet": sheet})


def reading_lines(source: Runs) -> list[str]:
    comments = {
        "sheet": "what the name of each sheet stands for",
        "use": "the files hold signals and spectra of the same channels, and the others are left out",
    }
    stated = source.model_dump(include={"sheet", "use", "decimal", "encoding"}, exclude_defaults=True)
    return [line(name, quoted(value), comments.get(name, "")) for name, value in stated.items()]


def use_of(files: list[Survey]) -> str | None:
    """The kind of curve to use if a file has channels as both: that with more channels, or else the signals."""
    for file in files:
        signals, spectra = (
            {key(curve.name) for curve in file.curves if sources.is_used(curve, use)} for use in ("time", "spectrum")
        )
        if signals & spectra:
            return "spectrum" if len(spectra) > len(signals) else "time"
    return None


def has_sheets(files: list[Survey]) -> bool:
    """Whether a file has the same channel on several sheets, with nothing else to tell its runs apart."""
    for file in files:
        sheets = defaultdict(set)
        for curve in (curve for curve in file.curves if curve.is_measurement):
            channel = (key(curve.name), curve.kind, curve.labels.get("build"), curve.labels.get("run"))
            sheets[channel].add(curve.labels.get("sheet"))
        if any(len(own) > 1 for own in sheets.values()):
            return True
    return False


def _has_sheet_for_each_channel(file: Survey) -> bool:
    """Whether each sheet has one curve, and their units differ, as those of one channel's runs would not."""
    curves = [curve for curve in file.curves if curve.is_measurement]
    return len({curve.labels.get("sheet") for curve in curves}) == len(curves) and len({c.unit for c in curves}) > 1


def place(source: Runs, files: list[Survey], base: Path, recorded: Sequence[str] = ()) -> list[Placed]:
    """The curves that the import would take from a set. There are none if it would refuse, or read other files."""
    surveys, problems, curves = {file.path.resolve(): file for file in files}, Problems(), []
    try:
        for found in sources.find_files(source, base, problems, recorded)[0]:
            if not (file := surveys.get(found.path.resolve())):
                return []
            curves += _place_file(file, found, source)
    except InputError:
        return []
    return [] if problems else curves


def _place_file(file: Survey, found: Found, source: Runs) -> list[Placed]:
    extents = {id(curve): extent for curve, extent in zip(file.curves, file.extents, strict=True)}
    curves = []
    for curve, labels in sources.labelled(file.curves, found, source.sheet):
        if sources.is_used(curve, source.use):
            if "build" not in labels:
                raise InputError("Nothing says which build it is of.")
            run, name = sources.run_name(found, labels), labels.get("channel", curve.name)
            curves.append(
                Placed(file, labels["build"], run, name, curve, extents[id(curve)], sources.record_of(found, labels))
            )
    return curves


def is_distinct(curves: list[Placed]) -> bool:
    """Whether no two files give one run the same channel."""
    places = {(key(each.run), key(each.name), each.file.path) for each in curves}
    return max(Counter((run, name) for run, name, _ in places).values(), default=0) == 1


def has_fault(recorded: Recorded, curves: list[Placed]) -> bool:
    """Whether the import would refuse the values that these curves have for a condition or a factor."""
    records = list({each.run: each.record for each in curves}.values())
    return any(value_fault(label, "condition", entries_of(label, records)) for label in recorded.labels)
