"""Expands spectra in cosines along frequency, so that their coefficients can be modelled independently.

A covariance that depends only on the distance between two lines (frequencies) is nearly diagonal in this basis. Its
diagonal is then a function of the wavenumber: how fast a cosine oscillates, in radians per Hz. The first coefficient is
the overall level, and later ones are ever finer detail. Neighbouring coefficients form a group that shares one
covariance, so the cost of a fit hardly depends on the number of lines. A build is one prototype.
"""

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array

# The variance between builds is averaged over about the width of a resonance, because few builds give it only roughly.
_VARIANCE_WINDOW_HZ = 8.0
# No line counts as varying by less than this fraction of the mean variance, or a constant line would divide by zero.
_MIN_RELATIVE_VARIANCE = 1e-3
_MIN_VARIANCE_DB2 = 1e-8
_GROUPS_PER_OCTAVE = 2  # of the wavenumber


def line_spacing(freq: Array) -> float:
    """Return the mean distance between lines in Hz. Unevenly spaced lines are treated as if they were even."""
    return float(np.ptp(freq) / (len(freq) - 1)) if len(freq) > 1 else 1.0


def smooth(values: Array, freq: Array, width_hz: float) -> Array:
    """Average `values`, [..., lines], in a Gaussian window with this standard deviation."""
    return np.asarray(gaussian_filter1d(values, width_hz / line_spacing(freq), axis=-1))


class CosineBasis:
    """Divides each line by its standard deviation over the builds, and takes the discrete cosine transform.

    The coefficients are scaled so that their variances over the builds add up to about one.

    Args:
        spectra: The builds' spectra in dB, [builds, lines].
        freq: The lines in Hz.
        borrowed_variance: The variance of each line in dB² that other data suggests.
        borrowed_builds: As how many further builds that suggestion counts.

    Attributes:
        line_sd: The smoothed standard deviation of each line in dB, [lines].
        group: The group of each coefficient, [lines]. Group 0 holds only the overall level.
        sizes: The number of coefficients in each group, [groups].
        wavenumbers: The mean wavenumber of each group in radians per Hz, [groups].
    """

    def __init__(
        self, spectra: Array, freq: Array, borrowed_variance: Array | float = 0.0, borrowed_builds: int = 0
    ) -> None:
        self.freq = freq
        sum_of_squares = smooth(len(spectra) * spectra.var(axis=0), freq, _VARIANCE_WINDOW_HZ)
        variance = (sum_of_squares + borrowed_builds * borrowed_variance) / (len(spectra) - 1 + borrowed_builds)
        self.line_sd = np.sqrt(variance + _MIN_RELATIVE_VARIANCE * variance.mean() + _MIN_VARIANCE_DB2)
        index = np.arange(len(freq))
        _, self.group = np.unique(np.floor(_GROUPS_PER_OCTAVE * np.log2(index + 1)), return_inverse=True)
        self.sizes = np.bincount(self.group)
        # Cosine number i makes i half periods over the whole frequency range.
        self.wavenumbers = np.pi * np.bincount(self.group, index) / self.sizes / (len(freq) * line_spacing(freq))

    def coefficients(self, deviations: Array) -> Array:
        """Transform deviations from a mean spectrum in dB, [..., lines]."""
        return np.asarray(dct(deviations / self.line_sd, norm="ortho") / np.sqrt(len(self.freq)))

    def deviations(self, coefficients: Array) -> Array:
        """Invert `coefficients`."""
        scale = (self.line_sd * np.sqrt(len(self.freq))).astype(coefficients.dtype)
        return np.asarray(idct(coefficients, norm="ortho") * scale)

    def split(self, coefficients: Array) -> list[Array]:
        """Split coefficients, [..., lines], into their groups."""
        return np.split(coefficients, np.cumsum(self.sizes)[:-1], axis=-1)

    def density(self, length_hz: Array, exponent: Array | float = 1.0) -> Array:
        """Return the share of a Matérn process's variance that falls to one coefficient of each group.

        The share is proportional to (1 + (wavenumber * length)^2)^-exponent. With an exponent of 1, the correlation of
        two lines is exp(-distance / length).

        Args:
            length_hz: The correlation length in each draw of the hyperparameters, [draws, 1].
            exponent: The exponents, [draws, 1].

        Returns:
            The shares, [draws, groups]. They add up to one over all coefficients.
        """
        density = (1 + (self.wavenumbers * length_hz) ** 2) ** -exponent
        return np.asarray(density / (density @ self.sizes)[:, None])
