"""Estimates the power spectral density (PSD) of a time signal by Welch's method.

The signal is cut into segments that overlap by half. Each segment has its mean removed, is multiplied by a Hann
window, and is Fourier transformed. The squared magnitudes are averaged. These are the defaults of
`scipy.signal.welch`. This version gives the same result, in less time and in constant memory.

`rnbench.io.campaign.cross_power` uses the same segments for cross-spectra.

Reference: https://docs.scipy.org/doc/scipy-1.11.1/reference/generated/scipy.signal.welch.html
"""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnbench.data import Array

# How many samples are transformed at once (2 MiB). A larger block takes more memory, and a smaller one more calls.
_BLOCK_SAMPLES = 2**18
# In samples. It is longer than any signal, and keeps the size finite for an absurd rate.
_MAX_SEGMENT_SIZE = 1e12
# In samples. It keeps a rounding error from turning a segment of 512 samples into one of 513.
_ROUNDING_MARGIN = 1e-6


def welch(signal: Array, rate: float, size: int) -> tuple[Array, Array]:
    """Estimate the one-sided PSD of a signal by Welch's method.

    PSD(f) = 2 mean_k |X_k(f)|^2 / (rate sum(w^2)), where X_k is the transform of segment k under the window w.
    The factor 2 does not apply at 0 Hz and at half the rate.

    Args:
        signal: The samples, [samples].
        rate: The sample rate in Hz.
        size: The number of samples in a segment.

    Returns:
        The frequencies in Hz, and the PSD in the signal's unit squared per Hz, each [size // 2 + 1].
    """
    segments = split_into_segments(signal, size)
    segments_at_once = max(1, _BLOCK_SAMPLES // size)
    power = np.zeros(size // 2 + 1)
    for start in range(0, len(segments), segments_at_once):
        spectra = segment_spectra(segments[start : start + segments_at_once])
        # Summing the squares of the real and imaginary parts, which alternate in this view, needs no temporary array.
        components = spectra.view(float)  # [segments, 2 * frequencies]
        sums_of_squares = np.einsum("ij,ij->j", components, components)
        power += sums_of_squares.reshape(-1, 2).sum(axis=1)
    # This adds the negative frequencies. 0 Hz has no mirror image, nor has half the rate, which only an even size has.
    power[1 : (size + 1) // 2] *= 2
    return np.fft.rfftfreq(size, 1 / rate), power / (len(segments) * rate * window_energy(size))


def segment_size(rate: float, line_width: float) -> int:
    """Return the fewest samples in a segment that give spectral lines at most `line_width` Hz wide."""
    return math.ceil(min(rate / line_width, _MAX_SEGMENT_SIZE) - _ROUNDING_MARGIN)


def split_into_segments(signal: Array, size: int) -> Array:
    """Return a view of a signal as segments that overlap by half, [segments, size]."""
    hop = size - size // 2
    return sliding_window_view(signal, size)[::hop]


def segment_spectra(segments: Array) -> Array:
    """Return the Fourier transform of each segment, without its mean and under a Hann window.

    Args:
        segments: The samples, [segments, size].

    Returns:
        The complex spectra, [segments, size // 2 + 1].
    """
    windowed = segments.astype(float)
    windowed -= windowed.mean(axis=1, keepdims=True)
    windowed *= _hann_window(windowed.shape[1])
    return np.fft.rfft(windowed)


def window_energy(size: int) -> float:
    """Return the sum of squares of the Hann window of `size` samples."""
    return float((_hann_window(size) ** 2).sum())


@lru_cache(maxsize=4)  # The signals of a campaign nearly all have the same rate.
def _hann_window(size: int) -> Array:
    """Return the periodic Hann window, [size], which divides by `size` and not by `size - 1`."""
    return 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)
