"""Fits the target's level as a sum of powers over transfer paths. One candidate of `auto` builds on it.

A response is a measured input, such as a knuckle's acceleration. A part, such as a bush, has channels for its
stiffness. Every pair of a response and a part is taken as a path, and the paths add without regard to phase:

    power at the target = sum over parts p and responses r of weights[p, r] stiffness[p]^2 power[r]

This needs levels only. The model in `rnbench.models.paths` uses the phase too.

`auto` blends several regressions, its candidates. A row is one run, a line is one frequency, and the target is the
channel to predict. The levels are centred, so each stiffness and power is a ratio to that of the mean training row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array, Channel
from rnbench.data.spectra import LOG_POWER_PER_DB
from rnbench.models.terms import PowerSum, powers_of_mean_levels, total_power

# More iterations fit the training rows more closely, and take longer.
_ITERATIONS = 40
# The change of a weight's logarithm per unit of error in the power's logarithm. Larger is faster, but less stable.
_STEP_SIZE = 4.0
# A weight changes by at most a factor of e in one iteration.
_MAX_LOG_STEP = 1
# The standard deviation of the Gaussian window over which neighbouring lines share their errors.
_SMOOTHING_WIDTH_LINES = 3.0
# The fit uses a random subset of this many rows, which limits its time.
_MAX_ROWS = 300


class PathFactors(NamedTuple):
    """Which channels make up the two factors of a path. The first row of both is zero, for paths without that factor.

    Attributes:
        parts: Weights that average each part's channels, [1 + parts, channels].
        responses: Weights that select each response's channel, [1 + responses, channels].
    """

    parts: Array
    responses: Array


def path_factors(channels: Sequence[Channel]) -> PathFactors:
    """Sort the channels into parts and responses. Only channels in dB or without a unit take part.

    A channel `is_design` if it holds a part's stiffness or damping. The channels of one part, such as its three axes,
    share its name in `part`. A channel without that name is a part by itself.
    """
    is_level = np.array([channel.in_db or not channel.unit for channel in channels])
    is_design = np.array([channel.is_design for channel in channels])
    part_names = np.array([channel.part or channel.name for channel in channels])
    constant = np.zeros(len(channels))
    parts = [constant]
    for name in dict.fromkeys(part_names[is_level & is_design]):
        is_of_part = is_level & is_design & (part_names == name)
        parts.append(is_of_part / is_of_part.sum())
    responses = np.eye(len(channels))[is_level & ~is_design]
    return PathFactors(np.array(parts), np.vstack([constant, responses]))


def fit_power_sum(inputs: Array, target: Array, factors: PathFactors) -> PowerSum:
    """Fit the paths' weights by multiplicative updates, which lower the error in dB and keep the weights positive.

    In each iteration, a path's weight moves by the mean error of the rows and neighbouring lines. The mean is weighted
    by the path's share of the total power, so each path responds to the errors where it is loud:

        log weight += step size * sum(share * error) / sum(share)

    The error is the natural logarithm of the measured power divided by the fitted power.

    Args:
        inputs: Centred input levels in dB, [rows, channels, lines].
        target: The target's levels in dB, [rows, lines]. They are fitted up to a constant for each line.
        factors: The result of `path_factors`.
    """
    rows = np.random.default_rng(0).permutation(len(target))[:_MAX_ROWS]
    # These are 10^(mean level of a factor's channels / 10), which for a part is its squared stiffness. They are
    # [lines, 1 + parts, rows] and [lines, 1 + responses, rows]. The first entry of each is a constant 1.
    part_powers = powers_of_mean_levels(inputs[rows], factors.parts)
    response_powers = powers_of_mean_levels(inputs[rows], factors.responses)
    response_powers_by_row = np.ascontiguousarray(response_powers.mT)  # products are a fifth faster than with a view
    log_target = target[rows].T * LOG_POWER_PER_DB  # the natural logarithm of the power, [lines, rows]

    def share_weighted_sum(values: Array | float, weights: Array, total: Array) -> Array:
        """Sum `values` [lines, rows] times each path's share of the power, over the rows and neighbouring lines."""
        sums = weights * ((part_powers * (values / total)[:, None]) @ response_powers_by_row)
        return np.asarray(gaussian_filter1d(sums, _SMOOTHING_WIDTH_LINES, axis=0))

    # There is one weight for each line and path, [lines, 1 + parts, 1 + responses].
    weights = np.ones((len(log_target), len(factors.parts), len(factors.responses)))
    for _ in range(_ITERATIONS):
        total = total_power(weights, part_powers, response_powers)  # the sum over the paths, [lines, rows]
        errors = log_target - np.log(total)
        # The errors are [lines, rows]. Each line's mean is left to the intercept of the regression that follows.
        errors -= errors.mean(axis=1, keepdims=True)
        log_step = _STEP_SIZE * share_weighted_sum(errors, weights, total) / share_weighted_sum(1.0, weights, total)
        weights *= np.exp(np.clip(log_step, -_MAX_LOG_STEP, _MAX_LOG_STEP))
    return PowerSum(factors.parts, factors.responses, weights)
