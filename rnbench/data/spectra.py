"""Frequency weightings, line widths, power sums and peaks of spectra in dB.

A spectrum has one level for every spectral line. `freq` holds the centre frequencies of the lines in Hz, [lines].

A frequency weighting (A, B or C) is a standard gain in dB at each frequency, which imitates the sensitivity of the ear.
It is added to the levels. A is the usual one, and lowers low frequencies most.
"""

import math

import numpy as np

from rnbench.utils.arrays import Array

# The natural logarithm of the power ratio of 1 dB, so that 10^(level / 10) = exp(level * LOG_POWER_PER_DB).
LOG_POWER_PER_DB = math.log(10) / 10

# The number of peaks that `peak_mask` marks in a spectrum, for the metrics and losses that measure the error at peaks.
# Changing it changes results.
_PEAK_COUNT = 5
# The smallest distance between two peaks, in lines. It prevents ripples on one resonance from counting as several.
_MIN_PEAK_DISTANCE = 5

# The pole frequencies of the weighting filters in Hz, from IEC 61672-1 and, for B, IEC 60651.
_LOW_POLE = 20.6
_HIGH_POLE = 12194.0
_A_POLES = (107.7, 737.9)
_B_POLE = 158.5
# The gain in dB that makes each weighting zero at 1 kHz.
_GAIN_AT_1_KHZ = {"A": 2.0, "B": 0.17, "C": 0.06}
# A line at 0 Hz is weighted as if it were at this frequency in Hz, which keeps its weighting finite.
_LOWEST_FREQUENCY = 1e-6
# Lines count as evenly spaced if their spacings agree to this share. It allows for rounded frequencies in files.
_EVEN_SPACING_TOLERANCE = 0.01


def a_weighting(freq: Array) -> Array:
    """Return the A-weighting of IEC 61672-1 in dB, [lines]."""
    freq_squared = np.maximum(freq, _LOWEST_FREQUENCY) ** 2
    middle_poles = np.sqrt((freq_squared + _A_POLES[0] ** 2) * (freq_squared + _A_POLES[1] ** 2))
    denominator = (freq_squared + _LOW_POLE**2) * middle_poles * (freq_squared + _HIGH_POLE**2)
    return np.asarray(20 * np.log10(_HIGH_POLE**2 * freq_squared**2 / denominator) + _GAIN_AT_1_KHZ["A"])


def weighting(name: str, freq: Array) -> Array:
    """Return the frequency weighting "A", "B" or "C" in dB, [lines]. Any other name gives zeros."""
    if name == "A":
        return a_weighting(freq)
    freq_squared = np.maximum(freq, _LOWEST_FREQUENCY) ** 2
    if name not in ("B", "C"):
        return np.zeros_like(freq_squared)
    gains = 20 * np.log10(
        _HIGH_POLE**2 * freq_squared / ((freq_squared + _LOW_POLE**2) * (freq_squared + _HIGH_POLE**2))
    )
    if name == "B":
        gains = gains + 10 * np.log10(freq_squared / (freq_squared + _B_POLE**2))
    return np.asarray(gains + _GAIN_AT_1_KHZ[name])


def line_edges(freq: Array, even: bool | None = None) -> Array:
    """Return the frequencies in Hz at which one line ends and the next begins, [lines + 1].

    The edges lie midway between the centres: on a linear axis if the lines are evenly spaced or begin at 0 Hz, and on
    a logarithmic axis otherwise. A single line is taken to be 1 Hz wide.

    Args:
        freq: The centres of the lines in Hz, [lines].
        even: Whether the lines are evenly spaced. By default, this is judged from `freq`.
    """
    if len(freq) == 1:
        return np.array([freq[0] - 0.5, freq[0] + 0.5])
    if even is None:
        even = np.allclose(np.diff(freq), freq[1] - freq[0], rtol=_EVEN_SPACING_TOLERANCE)
    if freq[0] > 0 and not even:
        return np.asarray(np.exp(_midpoints(np.log(freq))))
    return _midpoints(freq)


def _midpoints(centres: Array) -> Array:
    """Return the points between the centres, and one more at either end, half a step beyond the last centre."""
    extended = np.pad(centres, 1, mode="reflect", reflect_type="odd")
    return np.asarray((extended[1:] + extended[:-1]) / 2)


def power_sum(levels: Array) -> Array:
    """Add levels in dB as powers along the last axis: 10 log10(sum(10^(levels / 10)))."""
    loudest = levels.max(axis=-1)  # Subtracting it prevents overflow.
    relative_power = 10 ** ((levels - loudest[..., None]) / 10)
    return np.asarray(loudest + 10 * np.log10(np.sum(relative_power, axis=-1)))


def peak_mask(spectra: Array, width: int = 0) -> Array:
    """Mark the five highest local maxima of every spectrum that are at least five lines apart.

    The peaks are chosen greedily, the highest first. A spectrum without a local maximum has its highest line as a peak.

    Args:
        spectra: Levels, [rows, lines].
        width: The number of lines to mark on either side of a peak as well.

    Returns:
        A Boolean mask, [rows, lines].
    """
    is_candidate = _local_maxima(spectra)
    has_no_maximum = ~is_candidate.any(axis=1)
    is_candidate[np.arange(len(spectra)), spectra.argmax(axis=1)] |= has_no_maximum
    lines = np.arange(spectra.shape[1])
    mask = np.zeros_like(is_candidate)
    for _ in range(_PEAK_COUNT):
        highest_candidate = np.where(is_candidate, spectra, -np.inf).argmax(axis=1)
        distance = np.abs(lines - highest_candidate[:, None])
        # A spectrum that has no candidate left gets no further peak.
        mask |= (distance <= width) & is_candidate.any(axis=1, keepdims=True)
        is_candidate &= distance >= _MIN_PEAK_DISTANCE
    return mask


def _local_maxima(spectra: Array) -> Array:
    """Mark the lines, [rows, lines], where a spectrum has risen and next falls. A flat top counts at its first line."""
    # `slope` is 1, 0 or -1 for every step from one line to the next, [rows, lines - 1].
    slope = np.sign(np.diff(spectra, axis=1))
    steps = np.arange(slope.shape[1])
    # For every step between two lines, find the first step from there on that is not flat, or else the last step.
    sloping_steps = np.where(slope != 0, steps, len(steps) - 1)
    next_sloping_step = np.minimum.accumulate(sloping_steps[:, ::-1], axis=1)[:, ::-1]
    next_slope = np.take_along_axis(slope, next_sloping_step, axis=1)
    is_maximum = np.zeros(spectra.shape, dtype=bool)
    is_maximum[:, 1:-1] = (slope[:, :-1] > 0) & (next_slope[:, 1:] < 0)
    return is_maximum
