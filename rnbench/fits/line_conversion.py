"""Converts spectra from one dataset's spectral lines and units to those of another.

A line is a narrow band of frequencies, given by its centre in Hz. Spectra are [..., lines], and a missing one is NaN.

The source is the dataset that is converted. `source_freq` holds its lines, [source lines], and `freq` the wanted ones,
[lines]. A `Channel` describes one sensor, and its values are levels if it is `in_db`. Its `parsed_unit` has the
`quantity`, such as "pressure", and the `reference`, which is a text for what 0 dB or a value of 1 stands for. Either is
empty if it is not known. `size` is that reference in SI units.
"""

import numpy as np

from rnbench.data import Array, Channel, unit_labels
from rnbench.io.campaign.levels import line_edges, overlapping_pieces

# The relative difference up to which two frequencies are the same line. It allows for rounding in files.
_SAME_LINE_TOLERANCE = 1e-5
# This addend keeps the level of zero finite.
_SMALLEST_VALUE = 1e-300


def covered_lines(source_freq: Array, freq: Array) -> Array:
    """Return a mask of the lines `freq` whose centres lie within the source's lines, [lines]."""
    source_edges = line_edges(source_freq)
    return np.asarray((source_edges[0] < freq) & (freq < source_edges[-1]))


def same_lines(source_freq: Array, freq: Array) -> Array | None:
    """Return the source's index of each of the lines `freq`, or None unless it has them all, at the same spacing."""
    first = int(np.abs(source_freq - freq[0]).argmin())
    candidates = source_freq[first : first + len(freq)]
    if len(candidates) < len(freq) or not np.allclose(candidates, freq, rtol=_SAME_LINE_TOLERANCE):
        return None
    return first + np.arange(len(freq))


def interpolate(spectra: Array, source_freq: Array, freq: Array) -> Array:
    """Interpolate linearly between the lines. Beyond them, the value of the nearest line holds."""
    position = np.interp(freq, source_freq, np.arange(len(source_freq)))
    below = np.floor(position).astype(int)
    above = np.ceil(position).astype(int)
    return np.asarray(spectra[..., below] + (position - below) * (spectra[..., above] - spectra[..., below]))


def rebin_levels(levels: Array, source_freq: Array, freq: Array) -> Array:
    """Convert the power in each line in dB to other lines. A line's power is spread evenly over its width."""
    source_edges = line_edges(source_freq)
    density = 10 ** (levels / 10) / np.diff(source_edges)
    # The frequency range is cut into pieces that each lie in one source line and one new line. These are each piece's
    # source line and width in Hz, and the first piece of each new line.
    source_lines, widths, first_pieces = overlapping_pieces(source_edges, line_edges(freq))
    power = np.add.reduceat(density[..., source_lines] * widths, first_pieces, axis=-1)
    return np.asarray(10 * np.log10(power + _SMALLEST_VALUE))


def is_convertible(source: Channel, wanted: Channel) -> bool:
    """Return whether `convert_spectra` can convert between the units of two measured channels."""
    if _have_known_quantities(source, wanted):
        return source.parsed_unit.quantity == wanted.parsed_unit.quantity
    if source.in_db and wanted.in_db:
        references = {source.parsed_unit.reference, wanted.parsed_unit.reference} - {""}
        return len(references) < 2
    # Two units agree if their values can be compared as they are, or if either unit is not stated.
    return source.parsed_unit.agrees_with(wanted.parsed_unit)


def convert_spectra(spectra: Array, source: Channel, source_freq: Array, wanted: Channel, freq: Array) -> Array:
    """Convert a measured channel's spectra to the unit and the lines of another channel.

    Power is conserved, whatever the dB references, frequency weightings and line widths, and whether or not the values
    are densities. Values that are neither levels nor of a known quantity have no power, and are interpolated.
    """
    have_known_quantities = _have_known_quantities(source, wanted)
    if not have_known_quantities and not (source.in_db or wanted.in_db):
        return interpolate(spectra, source_freq, freq)
    # A channel without a unit is taken to be in dB, like the other one.
    is_linear = have_known_quantities and not source.in_db
    levels = _decibels_per_decade(source) * np.log10(np.abs(spectra) + _SMALLEST_VALUE) if is_linear else spectra
    # `gains`, in dB, remove a channel's frequency weighting and turn a spectral density into the power in each line.
    levels = rebin_levels(levels + source.gains(source_freq), source_freq, freq) - wanted.gains(freq)
    if not have_known_quantities:
        return np.asarray(levels)
    levels = levels + 20 * np.log10(source.parsed_unit.size / wanted.parsed_unit.size)
    return np.asarray(levels if wanted.in_db else 10 ** (levels / _decibels_per_decade(wanted)))


def _have_known_quantities(first: Channel, second: Channel) -> bool:
    return bool(first.parsed_unit.quantity and second.parsed_unit.quantity)


def _decibels_per_decade(channel: Channel) -> float:
    """Return 10 for a linear unit of power, such as Pa², and 20 for one of amplitude."""
    return 10.0 if unit_labels.parse(channel.unit).get("spectrum") in ("power", "psd") else 20.0
