"""Converts a measured curve, in any convention, to levels in dB on the dataset's frequency grid.

A (spectral) line is a narrow band of frequencies, given by its centre. Its level is

    L = 10 log10(P / reference^2),

where P is the unweighted mean square within the line, in SI units. The conversion has three steps:

1. The curve becomes a power spectral density (PSD) on its own lines. A time signal goes through Welch's method.
2. Any A, B or C weighting is removed.
3. The PSD is integrated over each of the dataset's lines ("rebinning"), which conserves power.

A curve is one signal or spectrum of a file. It has its values `y` and, if the file gives one, its axis `x`. Names that
start with `source_` refer to the curve's own lines. The dataset's lines are the `frequencies` of the manifest, the YAML
file that describes the campaign.

The argument `conventions` is the dict that `rnbench.io.campaign.conventions` describes. Its `spectrum` is "linear"
(amplitudes), "power" (their squares), "psd" or "asd" (the square root of a PSD). Its `unit` and `db_reference` each
have a `factor`, which is their size in SI units.

A curve's `facts` are what its file states about its numbers, such as their unit, each as a `name` and a `value`.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from rnbench.data import Array, spectra
from rnbench.data.unit_labels import REFERENCES
from rnbench.io.axes import BAND_NUMBERS_WARNING, is_evenly_spaced, may_be_band_numbers
from rnbench.io.campaign.curve_checks import check_finite, checked_axis, sample_rate
from rnbench.io.campaign.welch import segment_size, welch
from rnbench.io.curves import Curve
from rnbench.utils.errors import InputError

# The mean square of a sine whose amplitude reads 1 in each scaling. "half-peak" reads half of the peak value.
_MEAN_SQUARES = {"rms": 1.0, "peak": 1 / 2, "peak-to-peak": 1 / 8, "half-peak": 2.0}
# In samples. A shorter segment gives no line between 0 Hz and half the rate.
_MIN_SEGMENT_SIZE = 4

# The next four tolerances allow for rounded frequencies in files.
# As a fraction of the narrowest line: how much of the first or last line may be uncovered without a note.
_UNCOVERED_TOLERANCE = 0.01
# A curve with fewer than this fraction of the dataset's number of lines gets a note that it is coarser.
_MIN_LINE_RATIO = 0.99
# The relative difference allowed between a header's resolution and the spacing of the lines.
_RESOLUTION_TOLERANCE = 0.05
# The relative difference between the width and the spacing of octave bands up to which they count as adjacent.
_ADJACENT_BAND_TOLERANCE = 0.1
# Relative. A line that overlaps the dataset's range by no more than this rounding error is not used.
_EDGE_MARGIN = 1e-9


def line_levels(curve: Curve, conventions: dict[str, Any], freq: Array) -> tuple[Array, list[str]]:
    """Convert a spectrum or a time signal to levels in the dataset's lines.

    Args:
        curve: The curve as its file holds it.
        conventions: What its numbers mean.
        freq: The centres of the dataset's lines in Hz, [lines].

    Returns:
        The levels in dB, [lines], and notes for the user on anything that was estimated. The levels of a dead
        channel, which is all zeros or all blanks, are NaN.
    """
    if np.isnan(curve.y).all():
        return np.full(len(freq), np.nan), []
    with np.errstate(all="ignore"):
        edges = line_edges(freq)
        if curve.kind == "spectrum":
            source_freq, density = _spectrum_density(curve, conventions, edges)
        else:
            source_freq, density = _signal_density(curve, conventions, np.diff(edges).min())
        source_edges = line_edges(source_freq)
        # The curve must cover the centres of the first and last line. Their outer halves may be filled in, with a note.
        if freq[0] < source_edges[0] or freq[-1] > source_edges[-1]:
            raise _range_error(source_freq, freq)
        weighting_db = _weighting_db(conventions.get("weighting", "none"), source_freq)
        power = rebin(source_edges, density / 10 ** (weighting_db / 10), edges)
        # This is the amplitude at 0 dB in SI units, such as 20e-6 Pa.
        reference, _ = REFERENCES[conventions["quantity"]]
        levels = 10 * np.log10(power / reference**2)
    if not power.any():
        return np.full(len(freq), np.nan), []
    _check_levels(levels, power, freq)
    return levels, _conversion_notes(curve, source_freq, source_edges, edges)


def _range_error(source_freq: Array, freq: Array) -> InputError:
    # An axis such as 1, 2, 3 may count octave bands instead of giving their frequencies.
    hint = f" {BAND_NUMBERS_WARNING}" if may_be_band_numbers(source_freq) else ""
    return InputError(
        f"It covers {source_freq[0]:g} to {source_freq[-1]:g} Hz, but `frequencies` runs from {freq[0]:g} to "
        f"{freq[-1]:g} Hz. Narrow `frequencies`, or export a wider range.{hint}"
    )


def _weighting_db(name: str, freq: Array) -> Array | float:
    """Return the gain in dB that a frequency weighting, which imitates the ear, has added at each frequency."""
    if name not in ("none", "A", "B", "C"):
        raise InputError(f"Its {name}-weighting cannot be removed. Export it unweighted.")
    return 0.0 if name == "none" else spectra.weighting(name, freq)


def _check_levels(levels: Array, power: Array, freq: Array) -> None:
    """Refuse levels that are not finite, because the power is zero or has overflowed."""
    is_finite = np.isfinite(levels)
    if is_finite.all():
        return
    line = is_finite.argmin()
    if power[line] != 0:
        raise InputError(f"Its value at {freq[line]:g} Hz is too large to be a measurement. Check its unit.")
    raise InputError(
        f"It is zero at {freq[line]:g} Hz, but not everywhere: a gap may be written as 0. "
        "Narrow `frequencies`, leave the channel out of `channels`, or the run out with `exclude`."
    )


def _conversion_notes(curve: Curve, source_freq: Array, source_edges: Array, edges: Array) -> list[str]:
    """Return notes on how the curve's own lines fall short of the dataset's lines, which have these `edges`."""
    notes = []
    if curve.kind == "spectrum" and may_be_band_numbers(source_freq):
        notes.append(f"{curve.name}: {BAND_NUMBERS_WARNING}")
    tolerance = _UNCOVERED_TOLERANCE * np.diff(edges).min()
    if edges[0] < source_edges[0] - tolerance or edges[-1] > source_edges[-1] + tolerance:
        notes.append("The files end inside the first or last line, which was filled at the level of its covered part.")
    source_line_count = np.count_nonzero((edges[0] < source_freq) & (source_freq < edges[-1]))
    if source_line_count < _MIN_LINE_RATIO * (len(edges) - 1):
        notes.append("The files have coarser lines than `frequencies`, so their power was spread evenly.")
    return notes


def line_edges(freq: Array) -> Array:
    """Return the edges of the lines with these centres, [lines + 1], as a read-only array.

    Files round their frequencies, so nearly even centres count as even.
    """
    return _cached_line_edges(np.asarray(freq, dtype=float).tobytes())


@lru_cache(maxsize=4)  # The curves of a campaign nearly all have the same axis.
def _cached_line_edges(freq_bytes: bytes) -> Array:
    freq = np.frombuffer(freq_bytes)
    edges = spectra.line_edges(freq, even=is_evenly_spaced(freq))
    edges.flags.writeable = False
    return edges


def rebin(source_edges: Array, density: Array, edges: Array) -> Array:
    """Integrate a piecewise constant density over other lines, which conserves its power.

    power[i] = sum over j of density[j] * (the overlap in Hz of source line j with line i).
    Beyond the source lines, the density of the nearest one holds.

    Args:
        source_edges: The edges of the density's lines in Hz, [source lines + 1].
        density: The power per Hz in each of those lines, [source lines]. It may be complex.
        edges: The edges of the new lines in Hz, [lines + 1].

    Returns:
        The power in each new line, [lines].
    """
    source_lines, widths, first_pieces = overlapping_pieces(source_edges, edges)
    return np.add.reduceat(density[source_lines] * widths, first_pieces)


def overlapping_pieces(source_edges: Array, edges: Array) -> tuple[Array, Array, Array]:
    """Cut the range of `edges` at both sets of edges, so that each piece lies in one source line and one new line.

    Returns:
        The index of each piece's source line, [pieces]; each piece's width in Hz, [pieces]; and the index of the
        first piece of each new line, [lines].
    """
    is_inside = (edges[0] < source_edges) & (source_edges < edges[-1])
    cuts = np.union1d(edges, source_edges[is_inside])
    midpoints = (cuts[:-1] + cuts[1:]) / 2
    source_lines = np.clip(np.searchsorted(source_edges, midpoints) - 1, 0, len(source_edges) - 2)
    return source_lines, np.diff(cuts), np.searchsorted(cuts, edges[:-1])


def si_magnitudes(values: Array, conventions: dict[str, Any]) -> Array:
    """Return the magnitude of each amplitude in SI units, whether the file has it in dB or in a linear unit.

    A `calibration` is the user's factor from the file's numbers to the unit, as a WAV file needs.
    """
    if conventions["decibel"]:
        magnitudes = 10 ** (values / 20)
        unit = conventions["db_reference"]
    else:
        magnitudes = np.abs(values)
        unit = conventions["unit"]
    return np.asarray(magnitudes * unit.factor * conventions.get("calibration", 1.0))


def _spectrum_density(curve: Curve, conventions: dict[str, Any], edges: Array) -> tuple[Array, Array]:
    """Return a spectrum's frequencies in Hz and its PSD in SI units, each [points].

    Only the points within the dataset's `edges` are checked and converted. The PSD elsewhere has no meaning.
    """
    freq = checked_axis(curve)
    if len(freq) < 2:
        raise InputError("It has one line only. Export the whole spectrum.")
    values = _values_in_range(curve, freq, edges)
    if is_evenly_spaced(freq):
        freq = np.linspace(freq[0], freq[-1], len(freq))  # This undoes the file's rounding.
    _check_spectrum_values(curve, values, conventions)

    spectrum = conventions["spectrum"]
    amplitudes = values
    if spectrum in ("power", "psd") and not conventions["decibel"]:
        # A reader sets `factor_if_squared` where it has applied a unit's factor once, not knowing that the values are
        # squares. Values in dB need no root, because an amplitude and its square have the same level.
        amplitudes = np.sqrt(np.abs(values) * conventions.get("factor_if_squared", 1.0))
    mean_squares = si_magnitudes(amplitudes, conventions) ** 2 * _MEAN_SQUARES[conventions.get("scaling", "rms")]
    if spectrum in ("psd", "asd"):
        return freq, mean_squares
    has_octave_bands = "octave" in conventions.get("line_width", "")
    if conventions.get("window_correction") == "amplitude" and not has_octave_bands:
        # An amplitude-corrected line holds the power of a band that is `noise_bandwidth` lines wide.
        mean_squares /= conventions["noise_bandwidth"]
    return freq, mean_squares / _line_widths(freq, conventions)


def _values_in_range(curve: Curve, freq: Array, edges: Array) -> Array:
    """Return a spectrum's values, with zeros in the lines that lie wholly outside `edges`, [points]."""
    lowest = edges[0] * (1 + _EDGE_MARGIN)
    highest = edges[-1] * (1 - _EDGE_MARGIN)
    first_edge, last_edge = np.searchsorted(line_edges(freq), [lowest, highest])
    # `searchsorted` gives the edge above each frequency, and line i lies between the edges i and i + 1.
    used = slice(max(first_edge - 1, 0), last_edge)
    values = np.zeros(len(freq), dtype=complex if np.iscomplexobj(curve.y) else float)
    values[used] = curve.y[used]
    return values


def _check_spectrum_values(curve: Curve, values: Array, conventions: dict[str, Any]) -> None:
    check_finite(curve, values)
    spectrum = conventions["spectrum"]
    if spectrum not in ("linear", "power", "psd", "asd"):
        raise InputError(f"It is an {spectrum}, which suits transients. Export a power spectrum or a PSD.")
    if not conventions["decibel"] and not np.iscomplexobj(values) and (values < 0).any():
        raise InputError(
            f"Its {curve.location_of_point((values < 0).argmax())} is negative, so it is not a magnitude. "
            "If the values are in dB, state `unit: dB` with `db_reference` and `override: true`."
        )


def matches_resolution(spacing: float, known: dict[str, Any]) -> bool:
    """Return whether lines `spacing` Hz apart agree with the resolution among the `known` conventions, if any."""
    return math.isclose(known.get("resolution", spacing), spacing, rel_tol=_RESOLUTION_TOLERANCE)


def _line_widths(freq: Array, conventions: dict[str, Any]) -> Array | float:
    """Return the width in Hz of the band whose power each line holds, as one number or as [points]."""
    spacings = np.diff(line_edges(freq))
    stated_width = conventions.get("line_width")
    if stated_width is None:
        _check_spacing_is_width(freq, spacings[0], conventions)
        return spacings
    if "octave" not in stated_width:  # such as "0.5 hz"
        return float(stated_width.removesuffix("hz"))

    if may_be_band_numbers(freq):
        raise InputError(BAND_NUMBERS_WARNING)
    bands_per_octave = int(stated_width.split()[0].removeprefix("1/"))  # from "1/3 octave"
    octaves = 1 / bands_per_octave
    # A band reaches half of its width in octaves to each side of its centre.
    widths = freq * (2 ** (octaves / 2) - 2 ** (-octaves / 2))
    # Adjacent bands keep their power exactly, although their nominal centres are rounded.
    are_adjacent = abs(np.median(widths / spacings) - 1) < _ADJACENT_BAND_TOLERANCE
    return spacings if are_adjacent else widths


def _check_spacing_is_width(freq: Array, spacing: float, conventions: dict[str, Any]) -> None:
    """Refuse a spectrum whose lines may be wider or narrower than their spacing."""
    if not is_evenly_spaced(freq):
        largest_jump = np.abs(np.diff(freq, 2)).argmax() + 1
        raise InputError(
            f"Its lines are not evenly spaced (see {freq[largest_jump]:g} Hz), so the band that each stands for is "
            "unknown. Restore missing rows, or state `line_width`, such as `0.5 Hz` or `1/3 octave`."
        )
    if not matches_resolution(spacing, conventions):
        raise InputError(
            f"Its header gives a resolution of {conventions['resolution']:g} Hz, but its lines are {spacing:g} Hz "
            "apart. State `line_width`: the resolution if lines were dropped, or else their spacing."
        )


def _signal_density(curve: Curve, conventions: dict[str, Any], line_width: float) -> tuple[Array, Array]:
    """Return the frequencies in Hz and the PSD in SI units of a time signal, in lines at most `line_width` Hz wide."""
    # A unit such as g² or g²/Hz shows that the values are not samples. Its fact has an origin like "its unit 'g²'".
    has_unit_of_spectrum = any(fact.name == "spectrum" and "unit" in fact.origin for fact in curve.facts)
    if conventions["decibel"] or has_unit_of_spectrum or np.iscomplexobj(curve.y):
        raise InputError("It holds levels, powers or complex numbers, but has no frequency axis. Export a spectrum.")
    signal = curve.y
    rate = sample_rate(curve, conventions.get("rate"))
    size = segment_size(rate, line_width)
    if len(signal) < size or size < _MIN_SEGMENT_SIZE:
        raise InputError(
            f"It lasts {len(signal) / rate:g} s at {rate:g} Hz, but lines {line_width:g} Hz wide need "
            f"{1 / line_width:g} s and a higher rate than their frequency. Check the rate, or take a larger step."
        )
    check_finite(curve, signal)
    freq, density = welch(signal, rate, size)
    # Comparing two samples first spares nearly every signal the two passes over all of them.
    is_constant = signal[0] == signal[1] and signal.min() == signal.max()
    if is_constant:
        # Removing the mean of a constant leaves rounding errors, which would pass for a level.
        return freq, np.zeros_like(density)
    si_per_unit = si_magnitudes(np.array(1.0), conventions)
    return freq, density * si_per_unit**2
