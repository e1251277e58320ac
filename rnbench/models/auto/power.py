"""The level at the ear as a sum of powers over paths, as in transfer path analysis."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Channel
from rnbench.models.terms import PowerSum, powers, total_power

_ROUNDS, _STEP = 40, 4.0
_REACH = 3.0  # lines
_MOST_ROWS = 300


def path_factors(channels: Sequence[Channel]) -> tuple[Array, Array]:
    """The `parts` and `responses` of a `PowerSum`. The first row of each is a constant, for paths without one."""
    levels = np.array([channel.in_db or not channel.unit for channel in channels])
    design = np.array([channel.is_design for channel in channels])
    names = np.array([channel.part or channel.name for channel in channels])
    parts = [levels & design & (names == name) for name in dict.fromkeys(names[levels & design])]
    constant, responses = np.zeros(len(channels)), np.eye(len(channels))[levels & ~design]
    return np.array([constant, *(own / own.sum() for own in parts)]), np.vstack([constant, responses])


def power_sum(Z: Array, y: Array, factors: tuple[Array, Array]) -> PowerSum:
    """Fit centred levels up to a constant for each line. Every pair of response and part is a path.

    Steps in the weights' logarithms lower the error in dB, and keep the weights positive.
    """
    rows = np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS]
    parts, responses = (powers(Z[rows], averages) for averages in factors)
    by_row = np.ascontiguousarray(responses.mT)  # a fifth faster in products than the view
    target = y[rows].T * np.log(10) / 10
    weights = np.ones((len(target), parts.shape[1], responses.shape[1]))
    for _ in range(_ROUNDS):
        total = total_power(weights, parts, responses)
        error = target - np.log(total)
        error -= error.mean(axis=1, keepdims=True)
        # Each path answers for its share of the error, pooled over the rows and the neighbouring lines.
        pooled = [
            gaussian_filter1d(weights * ((parts * (value / total)[:, None]) @ by_row), _REACH, axis=0)
            for value in (error, 1.0)
        ]
        weights *= np.exp(np.clip(_STEP * pooled[0] / pooled[1], -1, 1))
    return PowerSum(*factors, weights)
