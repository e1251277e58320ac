"""Choose a subset of many points or curves to draw, which keeps a page small and quick to open.

A line is one frequency of a spectrum, and a spectrum is an array of values, [lines].
"""

import numpy as np

from rnbench.data import Array

# The number of points to which a long spectrum is thinned. More points show finer detail, and make the page larger.
MAX_LINE_POINTS = 600


def evenly_spaced_indices(length: int, max_count: int) -> Array:
    """Return up to `max_count` evenly spaced indices, from 0 to `length` - 1."""
    return np.linspace(0, length - 1, min(length, max_count)).round().astype(int)


def contiguous_bins(length: int, max_count: int) -> list[Array]:
    """Divide the indices from 0 to `length` - 1 into up to `max_count` bins of neighbours, of nearly equal size."""
    return np.array_split(np.arange(length), min(length, max_count))


def peak_preserving_indices(spectrum: Array) -> Array:
    """Thin a spectrum by peak hold: return the index of the highest line in each of up to `MAX_LINE_POINTS` bins."""
    bins = contiguous_bins(len(spectrum), MAX_LINE_POINTS)
    return np.array([lines[spectrum[lines].argmax()] for lines in bins])
