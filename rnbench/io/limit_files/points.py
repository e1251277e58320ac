"""Maps the levels of a limit to the spectral lines of one target, which is a response channel such as a microphone.

An entry is one level as the file states it. A point is an upper bound on the power in some of the model's lines. The
entry of a band gives one point, and the entries of a narrow-band curve together give one point for every line.

A schema describes the model's data: the centres of its lines in Hz (`freq`), its named bands, and its target with the
unit. A narrow-band curve is given either by a few corners, which are joined by straight lines, or as a whole spectrum.
A condition says how the vehicle is driven, such as its speed.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, Schema, unit_labels
from rnbench.data.bands import (
    OVERALL,
    ROAD_NOISE_BANDS,
    band_of,
    fractional_octave_edges,
    is_resolved,
    line_shares,
    third_octave_centre,
)
from rnbench.data.spectra import line_edges
from rnbench.io.axes import is_evenly_spaced
from rnbench.io.campaign.levels import rebin
from rnbench.io.limit_files.entries import LimitEntry
from rnbench.io.limit_files.spelling import NARROW_BAND, OCTAVE, THIRD_OCTAVE
from rnbench.io.problems import errors_located_at
from rnbench.utils.errors import InputError, unknown_name_message
from rnbench.utils.names import find_name

_CENTRE_TOLERANCE = 0.021  # Relative. It admits 31 Hz for the exact centre of 31.6 Hz.
_DB_ABOVE_RMS = {"rms": 0.0, "peak": 10 * math.log10(2), "peak-to-peak": 10 * math.log10(8)}  # For a sine wave.
_MIN_COVERED_SHARE = 0.99  # The lines must cover this share of a band's width. The rest is at most 0.04 dB if flat.
_MIN_SPECTRUM_POINTS = 10  # So many evenly spaced frequencies are a spectrum, not the corners of a curve.
_MAX_FILLED_POINTS = 1_000_000  # This bounds the memory for filling the gaps of a spectrum.
_STATE_LINE_WIDTH = (
    "State the width of its spectral lines in a row such as `Resolution: 2 Hz` above the table, or in a column "
    "`Resolution [Hz]`. If it is a density, give its unit as dB/Hz."
)


class LimitPoint(NamedTuple):
    """An upper bound on the summed power of the lines from `first_line` on, after adding their `gains` in dB."""

    name: str
    freq: tuple[float, float, float]  # The low edge, centre and high edge in Hz.
    level: float  # In dB.
    weighting: str  # "A", "B", "C" or "none".
    first_line: int
    gains: Array  # One for each line that is summed.
    entry: LimitEntry  # The level in the file that it comes from.


class PointBuilder:
    """Builds the points of a limit for the single target of a schema.

    Args:
        schema: The lines and bands of one target.
        notices: Receives messages about how the limit was read.
        left_out: Receives the names of the bands and frequency ranges that the lines do not cover.
    """

    def __init__(self, schema: Schema, notices: list[str], left_out: list[str]) -> None:
        self.schema = schema
        self.notices = notices
        self.left_out = left_out
        self.freq = schema.freq
        self.edges = line_edges(schema.freq)  # In Hz, [lines + 1].
        self.widths = np.diff(self.edges)  # In Hz, [lines].
        self.has_even_lines = len(self.freq) > 1 and is_evenly_spaced(self.freq)

    def points(self, entries: list[LimitEntry]) -> Iterator[LimitPoint]:
        """Yield the points of entries that share their target, conditions and unit."""
        filled_entries = [entry for entry in entries if not math.isnan(entry.level)]
        # An entry has either a frequency or a band, never both.
        curve = [entry for entry in filled_entries if entry.frequency is not None]
        # Rows with a blank level count here, so that they leave no gap in a series of band centres.
        kind = self._curve_kind([entry for entry in entries if entry.frequency is not None]) if curve else ""
        for entry in filled_entries:
            with errors_located_at(entry.location):
                if entry.low is not None and entry.high is not None:
                    name = entry.band or f"{entry.low:g} to {entry.high:g} Hz"
                    freq = (entry.low, (entry.low + entry.high) / 2, entry.high)
                    yield from self._band_between_edges(entry, name, freq, prefer_whole_lines=True)
                elif entry.frequency is None:
                    yield from self._named_band(entry)
                elif kind != NARROW_BAND:
                    yield from self._octave_band(entry, kind)
        if kind == NARROW_BAND:
            frequencies, levels = _sorted_corners(curve)
            with errors_located_at(curve[0].location):
                yield from self._narrow_band_curve(curve[0], frequencies, levels)

    def _curve_kind(self, entries: list[LimitEntry]) -> str:
        """Return the kind of curve that the heading states, or that the frequencies show without ambiguity."""
        first = entries[0]
        if first.kind:
            return first.kind
        frequencies = np.unique(np.array([entry.frequency for entry in entries], dtype=float))
        numbers, is_centre = _third_octave_numbers(frequencies)
        steps = np.diff(numbers)
        states_line_width = first.resolution is not None or first.density
        is_series = is_centre.all() and len(frequencies) > 2
        are_thirds = is_series and (steps == 1).all()
        # Every third of the third-octave centres is an octave's centre, namely those whose number divides by 3.
        are_octaves = is_series and (steps == 3).all() and numbers[0] % 3 == 0
        if are_thirds or are_octaves:
            # Band centres together with a line width are contradictory, and fall through to the error.
            if not states_line_width:
                kind = THIRD_OCTAVE if are_thirds else OCTAVE
                self.notices.append(f"The limit is read as {kind} levels, because its frequencies are their centres.")
                return kind
        elif states_line_width or _is_spectrum(frequencies) or not _may_be_centres(frequencies):
            return NARROW_BAND
        raise InputError(
            f"{first.location}: The frequencies could be the centres of bands or the corners of a narrow-band curve. "
            "Head them `Third octave [Hz]`, `Octave [Hz]` or `Narrow band [Hz]`."
        )

    def _weighting(self, entry: LimitEntry) -> str:
        """Return the weighting of an entry at frequencies. If it states none (None), it is unweighted ("none")."""
        target = self.schema.target
        target_weighting = target.parsed_unit.weighting
        if entry.weighting is None and target_weighting != "none":
            raise InputError(
                f"{target.name} is {target_weighting}-weighted, and the limit does not say whether it is. "
                f"Give its unit as dB({target_weighting}), or as dB(Z) if it is unweighted."
            )
        return entry.weighting or "none"

    def _gains(self, entry: LimitEntry, weighting: str) -> Array:
        """Return the dB, [lines], that convert the target's levels to the power in a line in the limit's unit."""
        target = self.schema.target
        # This has a key only for what the unit's label states. "dB re 20 µPa" has a "db_reference", but no "scaling".
        stated_by_target = unit_labels.parse(target.unit)
        # These replace the target's weighting by the limit's, and convert a density to the power in each line.
        gains = target.gains(self.freq, weighting)
        limit_unit = entry.reference  # None unless the limit says what 0 dB stands for.
        if limit_unit and limit_unit.quantity:
            if not may_measure(self.schema, limit_unit.quantity):
                raise InputError(f"It limits {limit_unit.quantity}, which {target.name} is not. Check its unit.")
            if "db_reference" in stated_by_target:
                # `size` is the amplitude of 0 dB in SI units. A target that states no reference is taken to have the
                # limit's.
                gains += 20 * math.log10(target.parsed_unit.size / limit_unit.size)
        # A reference of an unknown quantity, such as the "1V" of "dB re 1 V", can only be compared as text.
        elif limit_unit and target.parsed_unit.reference not in ("", limit_unit.reference):
            raise InputError(f"Its dB reference cannot be converted to that of {target.name}. Use {target.unit}.")
        # A limit that does not say whether it is RMS or peak is taken to have the target's scaling.
        if entry.scaling:
            gains += _DB_ABOVE_RMS[entry.scaling] - _DB_ABOVE_RMS[stated_by_target.get("scaling", "rms")]
        return gains

    def _band_point(
        self, entry: LimitEntry, name: str, freq: tuple[float, float, float], weighting: str, lines: tuple[int, int]
    ) -> LimitPoint:
        """Return the point that sums the lines with the indices `lines`, which are (start, stop)."""
        if entry.density:
            raise InputError(f"The limit of {name} is a density. Give the level of the whole band, in dB.")
        gains = self._gains(entry, weighting)[slice(*lines)]
        return LimitPoint(name, freq, entry.level, weighting, lines[0], gains, entry)

    def _named_band(self, entry: LimitEntry) -> Iterator[LimitPoint]:
        bands = self.schema.bands
        # The model's overall band has its weighting in its name, but an entry has it in its unit.
        names = [OVERALL if band.name.startswith(f"{OVERALL} dB") else band.name for band in bands]
        index = find_name(entry.band, names)
        if index is None:
            # A standard band, such as boom, is missing if the model's lines cannot resolve it. That is not the user's
            # mistake.
            standard_bands = [band_of(name, *edges, self.freq) for name, edges in ROAD_NOISE_BANDS.items()]
            unresolved = [band.name for band in standard_bands if not is_resolved(band, self.freq)]
            if find_name(entry.band, unresolved) is None:
                raise InputError(
                    f"{unknown_name_message('band', entry.band, [band.name for band in bands])} Or give its edges."
                )
            self.left_out.append(entry.band)
            return
        band = bands[index]
        if entry.weighting is None and band.weighting != "none":
            raise InputError("The overall level may be weighted or not. Write `overall dB(A)` or `overall dB(Z)`.")
        target = self.schema.target
        if entry.weighting is None and target.parsed_unit.weighting != "none":
            self.notices.append(
                f"{target.name} is {target.parsed_unit.weighting}-weighted, but the limit of a named band is read as "
                f"unweighted if it states no weighting. Give its unit as dB({target.parsed_unit.weighting}) or dB(Z)."
            )
        weighting = entry.weighting or "none"
        name = band.name if weighting == band.weighting else names[index]
        yield self._band_point(entry, name, (band.low, (band.low + band.high) / 2, band.high), weighting, band.lines)

    def _octave_band(self, entry: LimitEntry, kind: str) -> Iterator[LimitPoint]:
        numbers, is_centre = _third_octave_numbers(np.array([entry.frequency], dtype=float))
        number = int(numbers[0])
        if not is_centre[0] or (kind == OCTAVE and number % 3):
            raise InputError(f"No {kind} has its centre at {entry.frequency:g} Hz. Write a centre such as 63 or 125.")
        centre = third_octave_centre(number)
        low, high = fractional_octave_edges(number, thirds=3 if kind == OCTAVE else 1)
        freq = (low, centre, high)
        name = f"{kind} {centre:g} Hz"
        yield from self._band_between_edges(entry, name, freq, prefer_whole_lines=not self.has_even_lines)

    def _band_between_edges(
        self, entry: LimitEntry, name: str, freq: tuple[float, float, float], prefer_whole_lines: bool
    ) -> Iterator[LimitPoint]:
        """Sum whole lines, or count the lines on the edges by their share if the band is at least two lines wide.

        `freq` is the band's low edge, centre and high edge in Hz. Whole lines are those whose centres lie in the band,
        and serve only if they cover nearly the same range (`is_resolved`). `prefer_whole_lines` decides if both ways
        are possible. If neither is, the band is left out.
        """
        low, _, high = freq
        band = band_of(name, low, high, self.freq)
        shares = line_shares(self.edges, low, high)  # The share of each line's width that is in the band, [lines].
        lines = np.flatnonzero(shares > 0)
        is_covered = shares @ self.widths > _MIN_COVERED_SHARE * (high - low)
        can_share = is_covered and high - low >= 2 * self.widths[lines].max()
        if is_resolved(band, self.freq) and (prefer_whole_lines or not can_share):
            yield self._band_point(entry, name, freq, self._weighting(entry), band.lines)
        elif can_share:
            point = self._band_point(entry, name, freq, self._weighting(entry), (lines[0], lines[-1] + 1))
            yield point._replace(gains=point.gains + 10 * np.log10(shares[lines]))
        else:
            self.left_out.append(name)

    def _narrow_band_curve(self, entry: LimitEntry, frequencies: Array, levels: Array) -> Iterator[LimitPoint]:
        """Yield a point for each line within a curve, from its rising `frequencies` in Hz and its `levels` in dB."""
        weighting = self._weighting(entry)
        # The power of broadband noise is proportional to bandwidth, so each line is scaled to the limit's line width.
        gains = self._gains(entry, weighting) + 10 * np.log10(self._line_width(entry, frequencies) / self.widths)
        frequencies, levels = _with_gaps_filled(frequencies, levels)
        if _is_spectrum(frequencies) and frequencies[1] - frequencies[0] < 0.95 * self.widths.min():
            # A spectrum that is finer than the model's is averaged in power over every line. The 0.95 keeps
            # rounded frequencies with the model's own spacing from counting as finer.
            # Without `even`, rounded frequencies would count as uneven, and get their edges on a logarithmic axis.
            limit_edges = line_edges(frequencies, even=True)
            # `rebin` integrates over each line, in power times Hz. It continues the end levels beyond the curve.
            integrals = rebin(limit_edges, 10 ** (levels / 10), self.edges)
            line_levels = 10 * np.log10(integrals / self.widths)
        else:
            # At a step, the lower of its two levels applies.
            from_below = np.interp(self.freq, frequencies, levels)
            from_above = np.interp(-self.freq, -frequencies[::-1], levels[::-1])
            line_levels = np.minimum(from_below, from_above)
        low, high = frequencies[[0, -1]]
        rounding = 0.05 * self.widths  # Files round their frequencies.
        lines = np.flatnonzero((low - rounding <= self.freq) & (self.freq <= high + rounding)).tolist()
        if not lines:
            self.left_out.append(f"the curve from {low:g} to {high:g} Hz")
        if lines and low < self.edges[0]:
            self.left_out.append(f"the curve below {self.freq[0]:g} Hz")
        if lines and high > self.edges[-1]:
            self.left_out.append(f"the curve above {self.freq[-1]:g} Hz")
        for line in lines:
            freq = (self.edges[line], self.freq[line], self.edges[line + 1])
            yield LimitPoint(f"{freq[1]:g} Hz", freq, line_levels[line], weighting, line, gains[line : line + 1], entry)

    def _line_width(self, entry: LimitEntry, frequencies: Array) -> float:
        """Return the bandwidth in Hz to which the levels of a narrow-band curve refer."""
        if entry.density:
            return 1.0
        if entry.resolution is not None:
            if not np.allclose(self.widths, entry.resolution, rtol=0.01):
                self.notices.append(
                    f"The spectrum is scaled to the limit's {entry.resolution:g} Hz lines, as broadband noise."
                )
            return entry.resolution
        if not self.has_even_lines:
            raise InputError(f"It is a narrow-band curve, and the model's lines differ in width. {_STATE_LINE_WIDTH}")
        model_width = float(self.widths.mean())
        # Points that are nearly all evenly spaced are probably an exported spectrum, whose levels refer to that
        # spacing.
        step = _usual_step(frequencies)
        if step and not math.isclose(step, model_width, rel_tol=0.05):
            raise InputError(
                f"Its points are {step:g} Hz apart, and the model's lines {model_width:g} Hz. {_STATE_LINE_WIDTH}"
            )
        if self.schema.target.parsed_unit.per_hertz and not math.isclose(model_width, 1, rel_tol=0.01):
            name = self.schema.target.name
            raise InputError(f"{name} is a density, and the limit does not say whether it is. {_STATE_LINE_WIDTH}")
        if not step:
            self.notices.append(
                f"The limit is read as the corners of a curve for the model's {model_width:g} Hz lines."
            )
        return model_width


def may_measure(schema: Schema, quantity: str) -> bool:
    """Return whether the target of a schema may measure a quantity such as "pressure"."""
    target = schema.target
    if target.parsed_unit.quantity:
        return quantity == target.parsed_unit.quantity
    # The unit does not say. Pressure then suits a target that may be sound, and any other quantity suits one that is
    # not. A target whose quantity is not stated at all (`measures` is empty) suits both.
    return target.may_be_sound == (quantity == "pressure") or not target.measures


def _sorted_corners(entries: list[LimitEntry]) -> tuple[Array, Array]:
    """Return a curve's frequencies and levels by rising frequency. Two adjacent rows at one frequency are a step."""
    frequencies = np.array([entry.frequency for entry in entries], dtype=float)
    if np.ptp(frequencies) == 0:
        raise InputError(f"{entries[0].location}: One frequency makes no curve. Add another, or give a band's edges.")
    # The two rows of a step keep their order along the curve, which is reversed if the file lists falling frequencies.
    direction = -1 if (np.diff(frequencies) <= 0).all() else 1
    order = np.lexsort((direction * np.arange(len(entries)), frequencies))
    frequencies = frequencies[order]
    levels = np.array([entries[index].level for index in order])
    # These masks have an item for each pair of neighbours, [entries - 1].
    is_repeat = np.diff(frequencies) == 0
    is_step = is_repeat & (np.diff(levels) != 0)
    is_third_row = np.r_[False, is_repeat[:-1]]
    every_frequency_repeats = 2 * is_repeat.sum() >= len(frequencies)
    # Two levels at one frequency are not a step if their rows are apart in the file, if there is a third row at that
    # frequency, or if all frequencies repeat, as they do when two curves are interleaved.
    conflicts = np.flatnonzero(is_step & ((np.abs(np.diff(order)) > 1) | is_third_row | every_frequency_repeats))
    if len(conflicts):
        first, second = (entries[index] for index in order[conflicts[0] : conflicts[0] + 2])
        raise conflict(f"{first.frequency:g} Hz", first, second)
    return frequencies, levels


def conflict(name: str, first: LimitEntry, second: LimitEntry) -> InputError:
    """Return the error for two different levels of the same point."""
    return InputError(
        f"{second.location}: {name} already has a different limit in row {first.row}. "
        "Keep one of them, or tell them apart by seat or condition."
    )


def _is_spectrum(frequencies: Array) -> bool:
    return len(frequencies) >= _MIN_SPECTRUM_POINTS and is_evenly_spaced(frequencies)


def _usual_step(frequencies: Array) -> float | None:
    """Return the spacing in Hz of a spectrum that may have rounded frequencies and a few missing rows, or else None."""
    steps = np.diff(frequencies)
    step = float(np.median(steps))
    is_mostly_even = len(frequencies) >= _MIN_SPECTRUM_POINTS and np.mean(np.abs(steps - step) <= 0.1 * step) > 0.8
    return step if is_mostly_even else None


def _with_gaps_filled(frequencies: Array, levels: Array) -> tuple[Array, Array]:
    """Interpolate the blank or missing rows of an evenly spaced spectrum. Any other curve is returned unchanged."""
    step = _usual_step(frequencies)
    if not step:
        return frequencies, levels
    # The position of each row in the complete spectrum, such as 0, 1, 3, 4 if the third row is missing.
    positions = np.r_[0, np.cumsum(np.round(np.diff(frequencies) / step))]
    if (np.diff(positions) == 0).any() or positions[-1] > _MAX_FILLED_POINTS:
        return frequencies, levels
    all_positions = np.arange(positions[-1] + 1)
    return np.interp(all_positions, positions, frequencies), np.interp(all_positions, positions, levels)


def _third_octave_numbers(frequencies: Array) -> tuple[Array, Array]:
    """Return the number of the nearest third octave (30 at 1 kHz), and whether the frequency is its centre."""
    # Third octave n has its exact centre at 10^(n/10) Hz. The lower bound avoids the logarithm of 0 Hz.
    numbers = np.round(10 * np.log10(np.maximum(frequencies, 1e-3))).astype(int)
    return numbers, np.abs(frequencies / 10 ** (numbers / 10) - 1) < _CENTRE_TOLERANCE


def _may_be_centres(frequencies: Array) -> bool:
    """Return whether distinct, rising frequencies look like band centres, perhaps with gaps or a typing error."""
    numbers, is_centre = _third_octave_numbers(frequencies)
    # A few round numbers such as 20, 100 and 200 Hz are corners, although they are also centres. 63 Hz is not round.
    is_unlike_corners = (frequencies % 10 != 0).any() or (np.diff(numbers) == 1).any() or len(frequencies) > 4
    if is_centre.all() and is_unlike_corners:
        return True
    # Band centres of any width have a constant ratio. This heuristic needs six or more frequencies, and most ratios
    # alike. Evenly spaced frequencies fail its last test, because their first ratio is much larger than their last.
    log_steps = np.diff(np.log(frequencies[frequencies > 0]))
    if len(log_steps) <= 4:
        return False
    is_mostly_geometric = np.mean(np.abs(log_steps / np.median(log_steps) - 1) < 0.1) > 0.6
    return bool(is_mostly_geometric and log_steps[0] < 1.5 * log_steps[-1])
