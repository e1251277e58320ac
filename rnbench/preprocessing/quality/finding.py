"""The `Finding` that every quality check reports, and the thresholds and helpers that several checks use."""

from typing import NamedTuple

import numpy as np

from rnbench.data import Array

# Two levels that differ by less than this, in dB, count as equal. It allows for an export with two decimals.
EQUAL_DB = 0.01
# A channel counts as dead if it is this many dB below the other channels with its unit, or below its own level in
# comparable runs. A smaller value would report quiet channels.
DEAD_DB = 35.0


class Finding(NamedTuple):
    """A problem with the measurements: the kind of `check` that found it, such as "dead", and a `message` for users."""

    check: str
    message: str


def describe_lines(freq: Array, start: int, stop: int) -> str:
    """Return a phrase such as "from 40 to 60 Hz" for the spectral lines `start:stop`, which must not be empty."""
    if stop - start == 1:
        return f"at {freq[start]:g} Hz"
    return f"from {freq[start]:g} to {freq[stop - 1]:g} Hz"


def deviating_range(deviations: Array, size: float) -> tuple[int, int]:
    """Find the range of lines in which the deviations are, on the whole, nearer to `size` than to zero.

    This is the least-squares fit of a rectangular pulse of that height. It is found as the range with the largest sum
    of `deviations / size - 1/2`, which is the maximum subarray problem.

    Args:
        deviations: Differences in dB, [lines], without NaN.
        size: The expected deviation inside the range, in dB. It may be negative.

    Returns:
        The index of the first line, and the index after the last. They are equal if no line is nearer to `size`.
    """
    cumulative = np.r_[0, np.cumsum(deviations / size - 0.5)]
    stop = int(np.argmax(cumulative - np.minimum.accumulate(cumulative)))
    start = int(np.argmin(cumulative[: stop + 1]))
    return start, stop
