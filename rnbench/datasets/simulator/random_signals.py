"""Draws stationary random signals in the frequency domain, and reduces them to spectra as for measured signals.

A signal has a complex Gaussian amplitude in each bin, which is one frequency of an FFT over the whole run. The lines
are the coarser frequencies of a dataset's spectra.
"""

import numpy as np

from rnbench.data import Array
from rnbench.io.campaign.cross_power import signal_cross_spectra

SAMPLE_RATE = 1024  # Hz
DURATION = 10  # s
SENSOR_NOISE = 10 ** (-30 / 20)  # relative to each channel's amplitude, at every frequency


class Bins:
    """The bins from `low` to `high` Hz, outside which a signal has no power.

    Attributes:
        freq: Their frequencies in Hz, [bins].
    """

    def __init__(self, low: float, high: float) -> None:
        all_bins = np.fft.rfftfreq(SAMPLE_RATE * DURATION, 1 / SAMPLE_RATE)
        self._is_excited = (low <= all_bins) & (all_bins <= high)
        self.freq = all_bins[self._is_excited]

    def to_time(self, amplitudes: Array) -> Array:
        """Return signals whose power spectral density is the squared magnitude of the `amplitudes`, [..., bins]."""
        spectrum = np.zeros((*amplitudes.shape[:-1], len(self._is_excited)), dtype=complex)
        spectrum[..., self._is_excited] = amplitudes
        # A one-sided density of 1 up to the Nyquist frequency has a variance of SAMPLE_RATE / 2.
        return np.asarray(np.fft.irfft(spectrum, norm="ortho") * np.sqrt(SAMPLE_RATE / 2))

    def from_time(self, signals: Array) -> Array:
        """Invert `to_time`."""
        return np.asarray(np.fft.rfft(signals, norm="ortho")[..., self._is_excited] / np.sqrt(SAMPLE_RATE / 2))


def complex_gaussian(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Draw complex normal values with a mean power of one."""
    return np.asarray((rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2))


def cross_spectral_matrix(signals: Array, lines: Array) -> Array:
    """Estimate the cross-power of signals, [channels, samples], by Welch's method, [lines, channels, channels].

    `lines` has the frequencies in Hz. The result is the power within each line, and not a density.
    """
    return signal_cross_spectra(list(signals), [SAMPLE_RATE] * len(signals), lines)


def auto_powers(matrix: Array) -> Array:
    """Return the diagonal of a cross-spectral matrix, [channels, lines]."""
    return np.asarray(matrix.diagonal(axis1=1, axis2=2).real.T)
