"""Frequency bands: their edges, the spectral lines that they contain, and their levels.

A spectral line is one frequency of a spectrum, and `freq` always holds the lines' centres in Hz, [lines]. The level of
a band is a weighted sum of the power in the lines:

    level[band] = 10 log10(sum over lines of weights[band, line] * 10^(spectrum[line] / 10))

The weight matrix describes any such sum. A weight is the product of the share of the line that lies in the band, a
frequency weighting such as A, and any conversion of units. The matrix is sparse, because a narrow-band limit curve has
as many bands as lines. `weight_matrix` builds it and `band_levels` applies it.

A limit curve gives the highest permitted level in each of its bands. A gain is a weight in dB: 10 log10(weight).

A-weighting is the standard gain at each frequency that imitates the sensitivity of the ear. A third octave is a
standard band whose upper edge is 10^0.1, or about 2^(1/3), times its lower edge.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from rnbench.data.spectra import LOG_POWER_PER_DB, line_edges
from rnbench.utils.arrays import Array
from rnbench.utils.errors import InputError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The lower and upper edge of bands in Hz, by their names.
BandEdges = Mapping[str, Sequence[float]]
# Power weights, [bands, lines]. `toarray()` gives them as a NumPy array.
BandWeights: TypeAlias = "csr_array"

# The default bands of sound, in Hz: boom of the body, rumble, and the resonance of the air cavity in the tyres.
ROAD_NOISE_BANDS = {"boom": (20.0, 60.0), "rumble": (60.0, 160.0), "cavity": (180.0, 250.0)}
# The names of the band that contains all lines, unweighted and A-weighted.
OVERALL = "overall"
OVERALL_A = "overall dB(A)"
# A user's band cannot have one of these names, which results already use.
_RESERVED_NAMES = (OVERALL, OVERALL_A.lower(), "dba", "spectrum")

# Whole lines rarely end at the edges of a band. They may leave out at most this share of its width. A larger share
# gives more bands a level, but a less accurate one. For a flat spectrum, this share lowers the level by 0.4 dB.
_MAX_MISSED_SHARE = 1 / 12
# The lines may extend beyond the band by at most this share of its width. It raises a flat spectrum's level by 0.8 dB.
_MAX_ADDED_SHARE = 1 / 5

# The nominal centres in Hz of the third octaves in one decade, from ISO 266.
_NOMINAL_CENTRES = (1, 1.25, 1.6, 2, 2.5, 3.15, 4, 5, 6.3, 8)


@dataclass(frozen=True)
class Band:
    """A named frequency band, whose level is the power sum of whole spectral lines.

    Attributes:
        name: Its name, such as "boom".
        low: Its lower edge in Hz.
        high: Its upper edge in Hz.
        lines: The index of its first line, and the index after its last line.
        weighting: The frequency weighting of its level: "none" or "A".
    """

    name: str
    low: float
    high: float
    lines: tuple[int, int]
    weighting: str = "none"

    def __str__(self) -> str:
        # This text is part of a dataset's hash. Changing it makes all stored results out of date.
        return f"{self.name} {self.low:g} to {self.high:g} Hz"


def band_of(name: str, low: float, high: float, freq: Array) -> Band:
    """Return the band of the lines whose centre frequencies f in Hz satisfy `low <= f < high`."""
    start = int(np.sum(freq < low))
    stop = int(np.sum(freq < high))
    return Band(name, low, high, (start, stop))


def is_resolved(band: Band, freq: Array) -> bool:
    """Return whether the lines of a band cover nearly the same frequencies as the band itself.

    Coarse lines, such as third octaves, may straddle its edges.
    """
    # These are the lower edge of the band's first line and the upper edge of its last line, in Hz.
    lines_low, lines_high = line_edges(freq)[list(band.lines)]
    # How far the lines extend beyond each edge, as a share of the band's width. It is negative where they stop short.
    overhang = np.array([band.low - lines_low, lines_high - band.high]) / (band.high - band.low)
    missed_share = -overhang.clip(max=0).sum()
    added_share = overhang.clip(min=0).sum()
    return bool(missed_share <= _MAX_MISSED_SHARE and added_share <= _MAX_ADDED_SHARE)


def validate_band_edges(bands: BandEdges | None, freq: Array) -> dict[str, tuple[float, float]]:
    """Validate the bands that a user has defined, and return their edges in Hz by name.

    Raises:
        InputError: If a band has invalid edges or a reserved name, or if the lines `freq` do not resolve it.
    """
    edges_by_name = {}
    for name, edges in (bands or {}).items():
        try:
            low, high = map(float, edges)
        except (TypeError, ValueError):
            low = high = np.nan
        if not 0 <= low < high < np.inf:
            raise InputError(f"The band {name!r} is {edges!r}. Give its edges in Hz, the lower first, as in [30, 45].")
        if not str(name).strip() or str(name).lower() in _RESERVED_NAMES:
            raise InputError(f"A band cannot be called {name!r}. Choose another name.")
        band = band_of(str(name), low, high, freq)
        if not is_resolved(band, freq):
            start, stop = line_edges(freq)[list(band.lines)]
            reason = f"those in it span {start:.4g} to {stop:.4g} Hz" if start < stop else "none lies in it"
            raise InputError(f"The lines cannot give the band {band}: {reason}. Move its edges, or use finer lines.")
        edges_by_name[band.name] = (low, high)
    return edges_by_name


def third_octave_centre(number: int) -> float:
    """Return the nominal centre frequency in Hz of a third-octave band of ISO 266. Band number 30 is at 1 kHz."""
    decade, index = divmod(number, 10)
    return round(_NOMINAL_CENTRES[index] * 10.0**decade, 6)


def fractional_octave_edges(number: int, thirds: int = 1) -> tuple[float, float]:
    """Return the lower and upper edge in Hz of the band around the exact centre frequency 10^(number / 10) Hz.

    Args:
        number: The number of the third-octave band at the centre. Band number 30 is at 1 kHz.
        thirds: The width of the band in third octaves, which is 3 for an octave.
    """
    return 10 ** ((number - thirds / 2) / 10), 10 ** ((number + thirds / 2) / 10)


def line_shares(edges: Array, low: float, high: float) -> Array:
    """Return the share of every line's width that lies between `low` and `high` Hz, [lines].

    Args:
        edges: The edges of the lines in Hz, [lines + 1].
        low: The lower edge of the band in Hz.
        high: Its upper edge in Hz.
    """
    return np.asarray(np.diff(edges.clip(low, high)) / np.diff(edges))


def weight_matrix(bands: Sequence[tuple[int, Array]], line_count: int) -> BandWeights:
    """Build the matrix of power weights, [bands, lines].

    Args:
        bands: For every band, the index of its first line, and the gains in dB of that line and the following ones.
            A band has at least one line.
        line_count: The number of lines in a spectrum.
    """
    from scipy.sparse import csr_array

    if not bands:
        return csr_array((0, line_count))
    all_gains = np.concatenate([gains for _, gains in bands])
    lines = np.concatenate([first_line + np.arange(len(gains)) for first_line, gains in bands])
    row_starts = np.cumsum([0, *(len(gains) for _, gains in bands)])
    return csr_array((10 ** (all_gains / 10), lines, row_starts), shape=(len(bands), line_count))


def band_levels(weights: BandWeights, spectra: Array) -> Array:
    """Sum the power of spectra in bands: 10 log10(10^(spectra / 10) @ weights.T).

    Every band is summed relative to its largest term (the log-sum-exp method), so that the extreme levels of a
    diverged model do not overflow. Lines outside a band have no effect on it, even if they are NaN.

    Args:
        weights: The power weights, [bands, lines].
        spectra: Levels in dB, [..., lines].

    Returns:
        The levels of the bands in dB, [..., bands].
    """
    # There is one term for every stored weight, [..., terms], and the terms of a band are adjacent. In the sparse (CSR)
    # matrix, `data` holds the weights, `indices` their lines, and `indptr` the position at which each band starts.
    terms = np.take(np.asarray(spectra, dtype=float), weights.indices, axis=-1)
    terms += 10 * np.log10(weights.data)
    first_terms = weights.indptr[:-1]
    term_counts = np.diff(weights.indptr)
    if (term_counts == 1).all():  # Every band is a single line, so there is nothing to add.
        return np.asarray(terms)
    largest_terms = np.maximum.reduceat(terms, first_terms, axis=-1)
    # These steps work in place, because there may be thousands of spectra with thousands of lines.
    terms -= np.repeat(largest_terms, term_counts, axis=-1)
    terms *= LOG_POWER_PER_DB
    relative_power = np.add.reduceat(np.exp(terms, out=terms), first_terms, axis=-1)
    return np.asarray(largest_terms + 10 * np.log10(relative_power))


def quick_band_levels(weights: BandWeights, spectra: Array) -> Array:
    """Return the `band_levels` of a few wide bands by one dense product, in the precision of the spectra.

    The arguments and the result are those of `band_levels`. This is several times as fast for the thousands of random
    spectra from which the uncertainty of a prediction is computed. The spectra must be finite, and in single precision
    the lines of one must lie within 300 dB of each other.
    """
    largest = spectra.max(axis=-1, keepdims=True)
    relative_power = np.exp((spectra - largest) * float(LOG_POWER_PER_DB))
    return np.asarray(largest + 10 * np.log10(relative_power @ weights.toarray().T.astype(spectra.dtype)))
