"""A reference for band levels that does not use the product's weight matrices."""

from rnbench.data.spectra import a_weighting, power_sum


def overall_dba(levels, freq):
    """Return the A-weighted level of all lines together, along the last axis."""
    return power_sum(levels + a_weighting(freq))
