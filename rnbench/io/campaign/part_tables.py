"""Suppliers' tables, joined to builds by the build sheet: stiffness against frequency, and damper force."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rnbench.data import Array, Channel
from rnbench.data.covariates import is_blank
from rnbench.data.schema import PART_QUANTITIES
from rnbench.data.unit_labels import REFERENCES
from rnbench.io import patterns
from rnbench.io.campaign import conventions
from rnbench.io.campaign.build_sheets import BuildTable
from rnbench.io.campaign.levels import check_axis, check_filled, to_si
from rnbench.io.campaign.sources import labelled
from rnbench.io.cells import MARKS, Row, text, to_number
from rnbench.io.curves import LEFT_OUT, Curve
from rnbench.io.formats import headings
from rnbench.io.manifest import PartEntry
from rnbench.io.problems import Problems, placed
from rnbench.io.readers import read_curves
from rnbench.utils.errors import InputError, unknown
from rnbench.utils.names import key, listed, natural


@dataclass
class PartLevels:
    """The channels of one part, and their levels in each build."""

    channels: list[Channel] = field(default_factory=list)
    levels: list[Array] = field(default_factory=list)  # [channels, lines] for each build
    notes: dict[str, None] = field(default_factory=dict)
    simulated: bool = False
    gaps: list[str] = field(default_factory=list)  # a sentence for each build without levels


class _NoTable(InputError):
    """Nothing says what a build's variant of a part is like."""


def part_levels(
    part: PartEntry, sheet: BuildTable, builds: list[Row], freq: Array, folder: Path, problems: Problems
) -> PartLevels:
    """A part's levels in the lines `freq`, for each of these rows of the build sheet. Paths start from `folder`.

    They are NaN for a build whose variant is blank or has no table.
    """
    column, result = sheet.column(part.column or part.name), PartLevels()
    tables = _Tables(part, folder) if part.files else None
    converted: dict[str, dict[Channel, Array]] = {}
    found, gaps = dict[int, Array](), []
    for number, row in {row[0]: row for row in builds}.items():
        with problems.at(place := f"{sheet.path}, row {number}"):
            variant = text(row[1][column])
            if key(variant) not in converted:
                try:
                    if is_blank(variant):
                        raise _NoTable(f"It is blank under {sheet.header[column]!r}. Fill it in.")
                    path, curves = tables.of(variant) if tables else ("its cell", [_typed(part, sheet, row, column)])
                except _NoTable as gap:
                    gaps.append((place, str(gap)))
                    result.gaps.append(f"{part.name} is kept as missing in build {sheet.build(row)}. {place}: {gap}")
                    continue
                with placed(f"{path}, {part.name} {variant}"):
                    converted[key(variant)] = _convert(part, curves, freq, result.notes)
                result.simulated |= any(curve.simulated for curve in curves)
            levels = converted[key(variant)]
            result.channels = result.channels or sorted(levels, key=lambda channel: natural(channel.name))
            if set(levels) != set(result.channels):
                raise InputError(
                    f"{part.name} {variant} has the curves {listed([channel.name for channel in levels])}, but others "
                    f"have {listed([channel.name for channel in result.channels])}. Choose common ones in `curves`."
                )
            found[number] = np.array([levels[channel] for channel in result.channels])
    result.levels = [found.get(number, np.full((len(result.channels), len(freq)), np.nan)) for number, _ in builds]
    if sum(number not in found for number, _ in builds) > len(builds) / 2:
        for place, cause in gaps:
            problems.add(place, cause)
    return result


class _Tables:
    """A part's files. A variant is named by its file, its sheet, a column of variants or its own column."""

    def __init__(self, part: PartEntry, folder: Path) -> None:
        patterns.check_fields(part.files + part.sheet, ("variant",))
        self._part, self._files = part, patterns.find(folder, part.files)[0]
        self._curves: dict[Path, list[tuple[Curve, dict[str, str]]]] = {}

    def of(self, variant: str) -> tuple[Path, list[Curve]]:
        """The file that describes a variant, and its curves of that variant."""
        known, hits = set(), dict[Path, list[Curve]]()
        for found in self._files:
            known.add(own := found.fields.get("variant", ""))
            if own and key(own) != key(variant):
                continue
            if found.path not in self._curves:
                curves = read_curves(found.path, self._part.decimal, self._part.encoding)
                self._curves[found.path] = labelled(curves, found, self._part.sheet)
            for curve, labels in self._curves[found.path]:
                names = [labels["variant"]] if "variant" in labels else [labels.get("sheet", ""), curve.name]
                known.update(names)
                if key(variant) in map(key, names):
                    nameless = key(curve.name) == key(variant)
                    hits.setdefault(found.path, []).append(replace(curve, name="") if nameless else curve)
        if not hits:
            raise _NoTable(
                f"{self._part.files} has no {self._part.name} {variant!r}, "
                f"only {listed(sorted(known - {''}, key=natural))}. Add its table, or mend the name."
            )
        if len(hits) > 1:
            raise InputError(f"{variant!r} has tables in {listed(list(map(str, hits)))}. Keep one.")
        return hits.popitem()


def _typed(part: PartEntry, sheet: BuildTable, row: Row, column: int) -> Curve:
    """The curve of one point for a part whose value stands in the build sheet itself."""
    cells = ((number, [cells[column]]) for number, cells in sheet.rows)
    value = to_number(row[1][column], MARKS.get(part.decimal or sheet.decimal or "") or sheet.table.decimal_mark(cells))
    if not np.isfinite(value):
        raise InputError(
            f"{text(row[1][column])!r} is not a number. Correct the cell under {sheet.header[column]!r} or, "
            f"if it names a variant, give {part.name} the `files` of its tables."
        )
    return Curve("", "values", np.array([value]), unit=headings.split_unit(sheet.header[column])[1])


def _chosen(part: PartEntry, curves: list[Curve]) -> list[Curve]:
    """The curves to use. Loss angles and the like are left out, unless no column has a unit to tell them by."""
    if not part.curves:
        usable = [curve for curve in curves if curve.kind != LEFT_OUT] or curves
        return [curve for curve in usable if curve.quantity in (*PART_QUANTITIES, "force")] or usable
    for name in part.curves:
        if not any(key(name) in curve.keys for curve in curves):
            raise InputError(unknown("curve", name, [curve.name for curve in curves]))
    return [curve for curve in curves if curve.keys & set(map(key, part.curves))]


def _convert(part: PartEntry, curves: list[Curve], freq: Array, notes: dict[str, None]) -> dict[Channel, Array]:
    """The levels of each channel of one variant, each [lines]. What had to be assumed is added to `notes`."""
    levels: dict[Channel, Array] = {}
    forces = []

    def add(name: str, quantity: str, values: Array | float) -> None:
        channel = Channel(f"{part.name} {name}", quantity, REFERENCES[quantity][1], part.name)
        if channel in levels:
            raise InputError(f"It has two curves named {name!r}. Rename one, or choose a `sheet`.")
        if not (np.isfinite(values) & (values > 0)).all():
            raise InputError(f"Its {name} is zero or too large. Mend it.")
        levels[channel] = 20 * np.log10(values) * np.ones_like(freq)

    chosen = _chosen(part, curves)
    if others := [curve.name for curve in curves if all(curve is not used for used in chosen)]:
        notes[f"Left out the columns {listed(others)}"] = None
    for curve in chosen:
        known = conventions.require(curve, part.stated, is_part=True)
        quantity = known["quantity"]
        with placed(f"curve {curve.name!r}" if curve.name else ""), np.errstate(all="ignore"):
            check_filled(curve, curve.y)
            values, name = to_si(curve.y, known), key(curve.name) or quantity
            if curve.kind == "force-velocity" and quantity == "force":
                forces += _strokes(curve, values, part.velocity)
            elif curve.kind == "spectrum" and quantity in PART_QUANTITIES:
                x = check_axis(curve)
                add(name, quantity, interpolate(x, values, freq))
                ends = [f"below {x[x > 0][0]:g} Hz"] if x[x > 0][0] > freq[0] else []
                ends += [f"above {x[-1]:g} Hz"] if x[-1] < freq[-1] else []
                if ends:
                    notes[f"Extrapolated {' and '.join(ends)} by holding the end of the table"] = None
            elif len(values) == 1 and quantity in PART_QUANTITIES:
                add(name, quantity, values)
            else:
                raise InputError(
                    "It is neither stiffness or damping against frequency, nor force against velocity. "
                    "Head the first column Frequency [Hz] or Velocity [m/s], and check the unit."
                )
    if forces:
        add(f"rate at {part.velocity:g} m/s", "damping", sum(forces) / len(forces))
        notes[f"Reduced to the viscous rate that absorbs the same energy in a cycle of {part.velocity:g} m/s"] = None
    return levels


def interpolate(x: Array, values: Array, freq: Array) -> Array:
    """The values at `freq`, along straight lines on logarithmic axes. A static value, at 0 Hz, is not used."""
    if x[-1] <= 0:
        raise InputError("It has no frequency above 0 Hz.")
    return np.asarray(np.exp(np.interp(np.log(freq), np.log(x[x > 0]), np.log(values[x > 0]))))


def _strokes(curve: Curve, force: Array, amplitude: float) -> list[float]:
    """The energy-equivalent viscous rate of rebound, compression or both, for a sine of that velocity."""
    velocity, rates = check_axis(curve), []
    sine = np.sin((np.arange(500) + 0.5) * np.pi / 1000)
    for side in (velocity > 0, velocity < 0):
        if side.any():
            order = np.argsort(np.abs(velocity[side]))
            speeds, forces = np.r_[0, np.abs(velocity[side])[order]], np.r_[0, force[side][order]]
            if speeds[-1] < amplitude * (1 - 1e-9):
                raise InputError(f"It ends at {speeds[-1]:g} m/s, below `velocity` ({amplitude:g}). Lower that.")
            rates.append(2 * float(np.mean(np.interp(amplitude * sine, speeds, forces) * sine)) / amplitude)
    return rates
