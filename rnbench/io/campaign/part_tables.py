"""Looks up each build's variant of a part in the suppliers' tables, and returns the part's levels in each build.

A part is a component that differs between builds, such as a mount, and a variant is one version of it. The build
sheet has a column for each part. A cell names a variant, which the part's files describe, or holds the value, or both:

    Build, Mount, Tie rod [N/mm], Bush [N/mm]       mounts/soft.csv:    Frequency [Hz], Stiffness [N/mm]
    B1,    soft,  1200,           hard=800                              10,             310

`rnbench.io.campaign.part_curves` converts the curves of one variant to levels in dB.

A build is one prototype vehicle, and a line is one frequency of the dataset. A part's levels are its stiffness or
damping in dB. `part` is its entry in the manifest, the YAML file that describes the campaign. Its `files` and `sheet`
are patterns such as "mounts/{variant}.csv", and a file's `fields` hold the text that matched the braces. A `Row` is a
row's number in the file, and its cells.

A curve is one column of a supplier's table. Its labels are the file's fields, together with what the file itself says,
such as its worksheet's name under "sheet". `with problems.at(location):` records an `InputError` from its block, and
continues after the block.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rnbench.data import Array, Channel
from rnbench.data.covariates import is_blank
from rnbench.io import patterns
from rnbench.io.campaign.build_sheets import BuildTable
from rnbench.io.campaign.part_curves import variant_levels
from rnbench.io.campaign.sources import label_curves
from rnbench.io.cells import DECIMAL_MARKS, Cell, Row, is_number, text, to_number
from rnbench.io.curves import Curve
from rnbench.io.formats import headings
from rnbench.io.manifest import PartEntry
from rnbench.io.patterns import FileMatch
from rnbench.io.problems import Problems, errors_located_at
from rnbench.io.readers import read_curves
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names, natural_sort_key, normalise_name


@dataclass
class PartLevels:
    """The channels of one part, and their levels in each build.

    Attributes:
        channels: The part's channels, such as its stiffness in each direction.
        levels: The levels in dB, [channels, lines], for each row of the build sheet that was asked for.
        variants: The variant's name in each of those rows. It is blank for a plain value or a missing table.
        notes: Remarks on what was assumed or left out. The dict serves as an ordered set.
        simulated: Whether any table is marked as written by the simulator.
        gaps: A sentence for each build whose levels are missing.
    """

    channels: list[Channel] = field(default_factory=list)
    levels: list[Array] = field(default_factory=list)
    variants: list[str] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    simulated: bool = False
    gaps: list[str] = field(default_factory=list)


class _MissingVariant(InputError):
    """A build's variant of a part is blank, or has no table."""


def part_levels(
    part: PartEntry, sheet: BuildTable, builds: list[Row], freq: Array, folder: Path, problems: Problems
) -> PartLevels:
    """Return a part's levels in each of some builds.

    The levels are NaN for a build whose variant is blank or has no table. That is a problem only if it applies to
    more than half of the rows, because a few missing values can be imputed later.

    Args:
        part: The part's entry in the manifest.
        sheet: The build sheet.
        builds: Rows of the build sheet. A row may occur several times, once for each run of its build.
        freq: The centres of the dataset's lines in Hz, [lines].
        folder: The manifest's folder, from which paths start.
        problems: Collects the faults of single builds and variants.
    """
    variants = _Variants(part, sheet, freq, folder)
    result = PartLevels()
    levels_by_row: dict[int, Array] = {}
    missing_variants = []
    # The dict keeps each row once, however many runs its build has.
    for row_number, cells in dict(builds).items():
        location = f"{sheet.path}, row {row_number}"
        with problems.at(location):
            try:
                levels_by_row[row_number] = variants.levels_in(cells)
            except _MissingVariant as error:
                missing_variants.append((location, str(error)))
                build = sheet.build((row_number, cells))
                result.gaps.append(f"{part.name} is kept as missing in build {build}. {location}: {error}")

    result.channels = variants.channels
    result.notes = variants.notes
    result.simulated = variants.simulated
    missing_levels = np.full((len(result.channels), len(freq)), np.nan)
    result.levels = [levels_by_row.get(row_number, missing_levels) for row_number, _ in builds]
    result.variants = [variants.name_in(cells) if number in levels_by_row else "" for number, cells in builds]
    missing_count = sum(row_number not in levels_by_row for row_number, _ in builds)
    if missing_count > len(builds) / 2:
        for location, message in missing_variants:
            problems.add(location, message)
    return result


class _Variants:
    """Converts each variant of one part once, and checks that all variants have the same channels.

    Attributes:
        channels: The channels of the first variant, sorted by name.
        notes: Remarks on what was assumed or left out. The dict serves as an ordered set.
        simulated: Whether any table so far is marked as written by the simulator.
    """

    def __init__(self, part: PartEntry, sheet: BuildTable, freq: Array, folder: Path) -> None:
        self.channels: list[Channel] = []
        self.notes: dict[str, None] = {}
        self.simulated = False
        self._part = part
        self._sheet = sheet
        self._freq = freq
        self._column = sheet.column_named(part.column or part.name)
        self._heading = sheet.header[self._column]
        _, self._unit = headings.split_unit(self._heading)
        self._files = _PartFiles(part, folder) if part.files else None
        self._levels_by_variant: dict[str, dict[Channel, Array]] = {}

    def name_in(self, cells: list[Cell]) -> str:
        """Return the name of the variant in one row of the build sheet. A value, such as 1200, is no name."""
        name, _ = self._name_and_value(cells)
        return name or (text(cells[self._column]) if self._files else "")

    def levels_in(self, cells: list[Cell]) -> Array:
        """Return the levels in dB, [channels, lines], of the variant in one row of the build sheet."""
        variant = text(cells[self._column])
        if normalise_name(variant) not in self._levels_by_variant:
            self._levels_by_variant[normalise_name(variant)] = self._convert(cells)
        levels = self._levels_by_variant[normalise_name(variant)]

        if not self.channels:
            self.channels = sorted(levels, key=lambda channel: natural_sort_key(channel.name))
        if set(levels) != set(self.channels):
            names = join_names([channel.name for channel in levels])
            expected_names = join_names([channel.name for channel in self.channels])
            raise InputError(
                f"{self._part.name} {variant} has the curves {names}, but others have {expected_names}. "
                "Choose common ones in `curves`."
            )
        return np.array([levels[channel] for channel in self.channels])

    def _convert(self, cells: list[Cell]) -> dict[Channel, Array]:
        variant = text(cells[self._column])
        if is_blank(variant):
            raise _MissingVariant(f"It is blank under {self._heading!r}. Fill it in.")
        origin: Path | str
        if self._files:
            origin, curves = self._files.find_variant(self.name_in(cells))
        else:
            origin = "its cell"
            curves = [self._curve_from_cell(self._value_in(cells))]
        with errors_located_at(f"{origin}, {self._part.name} {variant}"):
            levels = variant_levels(self._part, curves, self._freq, self.notes)
        self.simulated |= any(curve.simulated for curve in curves)
        return levels

    def _name_and_value(self, cells: list[Cell]) -> tuple[str, Cell]:
        """Split a row's cell such as "hard=800", if the column has a unit. Any other cell gets an empty name."""
        cell = cells[self._column]
        name, _, value = text(cell).rpartition("=")
        return (name.strip(), value.strip()) if self._unit and name and is_number(value) else ("", cell)

    def _value_in(self, cells: list[Cell]) -> Cell:
        _, value = self._name_and_value(cells)
        return value

    def _curve_from_cell(self, cell: Cell) -> Curve:
        """Return a curve of one point, for a part whose value stands in the build sheet itself."""
        mark = DECIMAL_MARKS.get(self._part.decimal or self._sheet.decimal or "")
        if not mark:
            # One cell, such as 1,250, may not show which mark separates the decimals.
            whole_column = ((row_number, [self._value_in(cells)]) for row_number, cells in self._sheet.rows)
            mark = self._sheet.table.decimal_mark(whole_column)
        value = to_number(cell, mark)
        if not np.isfinite(value):
            raise InputError(
                f"{text(cell)!r} is not a number. Correct the cell under {self._heading!r} or, "
                f"if it names a variant, give {self._part.name} the `files` of its tables."
            )
        return Curve("", "values", np.array([value]), unit=self._unit)


class _PartFiles:
    """The files of a part's tables. Each is read once, when it is first needed."""

    def __init__(self, part: PartEntry, folder: Path) -> None:
        patterns.check_fields(part.files + part.sheet, ("variant",))
        self._part = part
        self._files, _ = patterns.find(folder, part.files)
        self._labelled_curves: dict[Path, list[tuple[Curve, dict[str, str]]]] = {}

    def find_variant(self, variant: str) -> tuple[Path, list[Curve]]:
        """Return the file that describes a variant, and its curves of that variant.

        A variant is named by its file, by its worksheet, in a column of variants, or by the heading of its own column.
        """
        available_names = set()
        curves_by_path: dict[Path, list[Curve]] = {}
        for file in self._files:
            file_variant = file.fields.get("variant", "")
            available_names.add(file_variant)
            if file_variant and normalise_name(file_variant) != normalise_name(variant):
                continue
            curves, names = curves_of_variant(self._read(file), variant)
            available_names |= names
            if curves:
                curves_by_path[file.path] = curves

        if not curves_by_path:
            raise _MissingVariant(
                f"{self._part.files} has no {self._part.name} {variant!r}, "
                f"only {join_names(sorted(available_names - {''}, key=natural_sort_key))}. "
                "Add its table, or correct the name."
            )
        if len(curves_by_path) > 1:
            raise InputError(f"{variant!r} has tables in {join_names(list(map(str, curves_by_path)))}. Keep one.")
        return curves_by_path.popitem()

    def _read(self, file: FileMatch) -> list[tuple[Curve, dict[str, str]]]:
        if file.path not in self._labelled_curves:
            curves = read_curves(file.path, self._part.decimal, self._part.encoding)
            self._labelled_curves[file.path] = label_curves(curves, file, self._part.sheet)
        return self._labelled_curves[file.path]


def curves_of_variant(labelled: list[tuple[Curve, dict[str, str]]], variant: str) -> tuple[list[Curve], set[str]]:
    """Return the curves of one variant among a file's labelled curves, and all names that could be asked for."""
    curves = []
    available_names = set()
    for curve, labels in labelled:
        # The label "variant" comes from the pattern or from a column. Without it, the worksheet or the curve's heading
        # must be the name.
        names = [labels["variant"]] if "variant" in labels else [labels.get("sheet", ""), curve.name]
        available_names.update(names)
        if normalise_name(variant) not in map(normalise_name, names):
            continue
        if normalise_name(curve.name) == normalise_name(variant):
            # A channel must have the same name in all variants.
            curve = replace(curve, name="")
        curves.append(curve)
    return curves, available_names
