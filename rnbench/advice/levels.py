"""The single figures that engineers read from a spectrum."""

import numpy as np

from rnbench.data.dataset import Array, Channel
from rnbench.data.spectra import BANDS, a_weighting, band_level, power_sum

OVERALL = "overall dB(A)"


def weightings(freq: Array, target: Channel) -> dict[str, Array]:
    """For each band that the lines cover, and overall: the dB to add to each line before its power is summed."""
    if not target.in_db:
        return {}
    bands = {
        name: np.where((low <= freq) & (freq < high), 0.0, -np.inf)
        for name, (low, high) in BANDS.items()
        if np.isfinite(band_level(np.zeros_like(freq), freq, name))
    }
    return bands | {OVERALL: a_weighting(freq)}


def levels(spectra: Array, freq: Array, target: Channel) -> Array:
    """`[rows, bands]`, in the order of `weightings`."""
    columns = [power_sum(spectra + weighting) for weighting in weightings(freq, target).values()]
    return np.reshape(columns, (len(columns), len(spectra))).T
