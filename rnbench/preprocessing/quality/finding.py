"""What all checks share."""

from typing import NamedTuple

import numpy as np

from rnbench.data import Array

SAME, DEAD = 0.01, 35.0  # dB


class Finding(NamedTuple):
    check: str
    message: str


def in_hertz(freq: Array, start: int, stop: int) -> str:
    """Where the lines from `start` up to `stop` lie."""
    if stop - start == 1:
        return f"at {freq[start]:g} Hz"
    return f"from {freq[start]:g} to {freq[stop - 1]:g} Hz"


def stretch(gaps: Array, size: float) -> tuple[int, int]:
    """The start and stop of the lines in which `gaps[lines]` are nearer to `size` than to zero, taken together."""
    total = np.r_[0, np.cumsum(gaps / size - 0.5)]
    stop = int(np.argmax(total - np.minimum.accumulate(total)))
    return int(np.argmin(total[: stop + 1])), stop
