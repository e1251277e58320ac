"""Computes cross-spectral matrices on the dataset's lines, for transfer path analysis.

The matrix of one line holds S[i, j] = mean(conj(X_i) X_j), where X_i is the spectrum of channel i. Its diagonal holds
the autopowers, and the rest holds the relative phases that levels alone have lost. It comes either from time signals
that were recorded together, or from the cross-spectra that an acquisition system has exported.

`rnbench.io.campaign.cross_collector` decides which of these matrices are kept.

A line is one frequency band of the dataset, given by its centre. A curve is one signal or spectrum as its file holds
it, with its values `y` and its axis `x`. A run is one measurement of a vehicle. A curve's `facts` are what its file
states about its numbers, such as their unit, each as a `name` and a `value`.

An autopower is the power spectrum of one channel. A curve's `kind` is "spectrum" for a spectrum, and any other curve in
a group is a time signal. Its `started` is when its recording began, or "" if the file does not say.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rnbench.data import Array, unit_labels
from rnbench.data.cross_spectra import coherency, is_valid_coherency
from rnbench.data.measurement_points import parse_direction
from rnbench.io.campaign import welch
from rnbench.io.campaign.conventions import SQUARED_SPECTRA
from rnbench.io.campaign.curve_checks import checked_axis, sample_rate
from rnbench.io.campaign.levels import line_edges, overlapping_pieces, rebin
from rnbench.io.curves import Curve
from rnbench.utils.errors import InputError

# How many complex values, of all channels together, are held at once: 32 MiB in each array. A larger block takes more
# memory, and a smaller one more calls.
_BLOCK_VALUES = 2**21
# Times in seconds are compared to this many decimals, so that rounding in the files does not separate signals.
_TIME_DECIMALS = 4
# Splits the unit of a cross-spectrum, such as "Pa*g/Hz", into the units of its two channels.
_UNIT_SEPARATOR = re.compile(r"[*·\u00d7]|/\s*Hz")


class ChannelCurve(NamedTuple):
    """A curve that has become a channel of the dataset.

    Attributes:
        channel_key: The `normalise_name` of the channel's name, which ignores case and spacing.
        curve: The curve as its file holds it.
        conventions: What its numbers mean, as `rnbench.io.campaign.conventions` describes.
    """

    channel_key: str
    curve: Curve
    conventions: dict[str, Any]

    @property
    def rate(self) -> float:
        """The sample rate in Hz, for a time signal."""
        return sample_rate(self.curve, self.conventions.get("rate"))


def signal_cross_spectra(signals: Sequence[Array], rates: Sequence[float], freq: Array) -> Array:
    """Estimate the cross-spectral matrices of simultaneous signals by Welch's method.

    The cross-spectral density is 2 mean_k(conj(X_ik) X_jk) / sqrt(r_i E_i r_j E_j), where X_ik is the transform of
    segment k of signal i, r_i is its rate, and E_i is its window's sum of squares. This is integrated over each line.

    Args:
        signals: The signals, each [samples]. They must start together, and have equally many segments.
        rates: Their sample rates in Hz. These may differ, if the segments last equally long.
        freq: The centres of the lines in Hz, [lines].

    Returns:
        The complex cross-power in each line, in the product of the signals' units, [lines, signals, signals].
    """
    edges = line_edges(freq)
    sizes = [welch.segment_size(rate, np.diff(edges).min()) for rate in rates]
    # Segments that last equally long have the same FFT frequencies, up to half of the lowest rate.
    fft_freq = np.fft.rfftfreq(min(sizes), 1 / min(rates))
    # A piece is the overlap of one FFT line with one of the dataset's lines. `fft_lines` and `piece_widths` give the
    # FFT line and the width in Hz of each piece, [pieces], and `first_pieces` the first piece of each line, [lines].
    fft_lines, piece_widths, first_pieces = overlapping_pieces(line_edges(fft_freq), edges)
    segments_by_signal = [welch.split_into_segments(signal, size) for signal, size in zip(signals, sizes, strict=True)]
    segment_count = len(segments_by_signal[0])
    values_per_segment = max(len(fft_lines) * len(signals), max(sizes))
    segments_at_once = max(1, _BLOCK_VALUES // values_per_segment)

    power = np.zeros((len(freq), len(signals), len(signals)), dtype=complex)
    for start in range(0, segment_count, segments_at_once):
        block = slice(start, start + segments_at_once)
        spectra_by_signal = [welch.segment_spectra(segments[block])[:, fft_lines] for segments in segments_by_signal]
        spectra = np.array(spectra_by_signal).T  # [pieces, segments, signals]
        # With each piece weighted by the root of its width, one product sums over segments and integrates the line.
        spectra = np.ascontiguousarray(spectra * np.sqrt(piece_widths)[:, None, None])
        for line, line_spectra in enumerate(np.split(spectra, first_pieces[1:])):
            rows = line_spectra.reshape(-1, len(signals))  # [the line's pieces * segments, signals]
            power[line] += rows.conj().T @ rows

    density_scales = [
        2 / (segment_count * rate * welch.window_energy(size)) for rate, size in zip(rates, sizes, strict=True)
    ]
    # Entry [i, j] is scaled by gains[i] * gains[j], which gives the denominator in the formula above.
    gains = np.sqrt(density_scales)
    return np.asarray(power * gains * gains[:, None])


def simultaneous_groups(channels: Sequence[ChannelCurve], freq: Array) -> list[list[ChannelCurve]]:
    """Group the curves of one run in one file by whether they were recorded together.

    All curves of a group are on the same worksheet. Signals also share their start and the timing of their segments,
    and spectra share their axis. Blank signals are dropped.
    """
    groups: dict[object, list[ChannelCurve]] = defaultdict(list)
    line_width = np.diff(line_edges(freq)).min()
    for channel in channels:
        curve = channel.curve
        # The "sheet" is a worksheet or a TDMS group, and the "dataset" is a named recording in a Testlab export.
        worksheet = (curve.labels.get("sheet"), curve.labels.get("dataset"))
        if curve.kind == "spectrum":
            groups[worksheet, _axis_summary(curve)].append(channel)
        elif not np.isnan(curve.y).all():
            groups[worksheet, _segment_timing(channel, line_width)].append(channel)
    return list(groups.values())


def _segment_timing(channel: ChannelCurve, line_width: float) -> tuple[object, ...]:
    """Return all that must be equal for the Welch segments of two signals to cover the same times."""
    curve = channel.curve
    rate = channel.rate
    size = welch.segment_size(rate, line_width)
    first_time = 0.0 if curve.x is None else float(curve.x[0])
    duration = size / rate
    overlap = size // 2 / rate
    times = [round(seconds, _TIME_DECIMALS) for seconds in (first_time, duration, overlap)]
    return curve.started, *times, len(welch.split_into_segments(curve.y, size))


def _axis_summary(curve: Curve) -> tuple[float, ...]:
    """Return the length and the two ends of an axis, by which the axes of two spectra are compared."""
    assert curve.x is not None
    return len(curve.x), float(curve.x[0]), float(curve.x[-1])


def cross_spectral_matrices(group: Sequence[ChannelCurve], exported: Sequence[Curve], freq: Array) -> Array:
    """Return the cross-spectral matrices of curves that were recorded together.

    Args:
        group: One of the groups from `simultaneous_groups`.
        exported: The file's exported cross-spectra. A group of spectra needs one for each pair of its channels.
        freq: The centres of the lines in Hz, [lines].

    Returns:
        The matrices, [lines, channels, channels]. Each channel keeps its file's scale, so only the coherences and
        phases are meaningful. A channel named like "Hub:-Z" is turned to the positive direction.

    Raises:
        InputError: If the exported cross-spectra are unusable. Its message completes "left out, because ...".
    """
    with np.errstate(all="ignore"):
        if group[0].curve.kind == "spectrum":
            matrices = _from_exported(group, exported, freq)
        else:
            signals = [channel.curve.y for channel in group]
            matrices = signal_cross_spectra(signals, [channel.rate for channel in group], freq)
        directions = [parse_direction(channel.curve.name) for channel in group]
        # Reversing a channel (sign -1) negates its row and its column, and leaves its autopower unchanged.
        signs = np.array([sign for _, _, sign in directions])
        return np.asarray(matrices * signs * signs[:, None])


def _from_exported(autopowers: Sequence[ChannelCurve], exported: Sequence[Curve], freq: Array) -> Array:
    """Assemble the matrices, [lines, channels, channels], from autopowers and exported cross-spectra."""
    source_edges = line_edges(checked_axis(autopowers[0].curve))
    edges = line_edges(freq)
    matrices = np.zeros((len(freq), len(autopowers), len(autopowers)), dtype=complex)
    # An autopower's `points` holds its measurement point. A cross-spectrum's holds its response and its reference.
    index_by_point = {}
    for index, channel in enumerate(autopowers):
        matrices[:, index, index] = rebin(source_edges, _as_power(channel), edges)
        if channel.curve.points:
            index_by_point[channel.curve.points[0]] = index

    is_filled = np.eye(len(autopowers), dtype=bool)
    for curve in exported:
        links_two_channels = len(set(curve.points)) == 2 and set(curve.points) <= index_by_point.keys()
        if not links_two_channels or _axis_summary(curve) != _axis_summary(autopowers[0].curve):
            continue
        response, reference = (index_by_point[point] for point in curve.points)
        _check_same_conventions(curve, [autopowers[response], autopowers[reference]])
        # An exported cross-spectrum is taken as the response times the conjugate of the reference.
        cross_power = rebin(source_edges, curve.y, edges)
        matrices[:, reference, response] = cross_power
        matrices[:, response, reference] = cross_power.conj()
        is_filled[reference, response] = True
        is_filled[response, reference] = True

    if not is_filled.all():
        first, second = (autopowers[index].curve.name for index in np.argwhere(~is_filled)[0])
        raise InputError(f"they are not complete, lacking that of {first} and {second}")
    # This mask, [channels], leaves out dead channels, which have no coherency. For real signals, the matrix of the
    # others is positive semidefinite at every line.
    has_power = (matrices.diagonal(axis1=1, axis2=2).real > 0).all(axis=0)
    if not is_valid_coherency(coherency(matrices[:, has_power][:, :, has_power])):
        raise InputError("they do not fit their autopowers, as if scaled otherwise or recorded at other times")
    return matrices


def _as_power(autopower: ChannelCurve) -> Array:
    """Return a spectrum in its file's own unit and scaling, squared if it holds amplitudes."""
    if autopower.conventions["decibel"]:
        raise InputError("their autopowers are in dB")
    exponent = 1 if autopower.conventions["spectrum"] in ("power", "psd") else 2
    return np.asarray(np.abs(autopower.curve.y) ** exponent)


def _check_same_conventions(cross_spectrum: Curve, autopowers: list[ChannelCurve]) -> None:
    """Refuse a cross-spectrum that is not complex, or whose file scales it differently from its two autopowers."""
    if not np.iscomplexobj(cross_spectrum.y):
        raise InputError("they have no phase")
    stated = {fact.name: fact.value for fact in cross_spectrum.facts if fact.name in ("spectrum", "scaling")}
    for name, value in stated.items():
        for autopower in autopowers:
            autopower_value = autopower.conventions.get(name, value)
            # An amplitude spectrum is squared before use, so "linear" fits "power", and "asd" fits "psd".
            if SQUARED_SPECTRA.get(autopower_value, autopower_value) != value:
                raise InputError(f"their {name} is not that of their autopowers")
    units = {unit_labels.unit_of(label) for label in _UNIT_SEPARATOR.split(cross_spectrum.unit)} - {None}
    if units - {autopower.conventions["unit"] for autopower in autopowers}:
        raise InputError("their units are not those of their autopowers")
