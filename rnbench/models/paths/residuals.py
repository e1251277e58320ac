"""Fits the two pieces of a transfer path model that follow once its transfers are known.

The residual power is the target's power that the coherent paths do not explain. The bias correction removes what error
in dB then remains. `transfers.py` shows how both enter a prediction.

A row is one run, a line is one frequency, and the target is the channel to predict. The sources are four possible
causes of the residual power: the finite width of a line, and three kinds of noise. The slope effect, between -1 and 1,
says how far the motion within a line lies on the side where the transfer is larger.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array

# The standard deviation of the Gaussian window over which neighbouring lines share their residuals.
RESIDUAL_SMOOTHING_WIDTH_LINES = 1.5
# More multiplicative updates come closer to the optimum, and take longer.
_ITERATIONS = 40
# The ridge penalty on the coefficient of the slope effect. It matters only when that effect hardly varies.
_SLOPE_PENALTY = 0.01
# Prevents division by zero when a source has no power.
_TINY_POWER = 1e-30


def fit_residual_weights(sources: Array, residual_power: Array) -> Array:
    """Fit positive weights, so that the weighted sum of the sources has a small relative error.

    The method is the multiplicative update for the Itakura-Saito divergence, with sums over rows and nearby lines:

        weight *= sum(share * residual_power / fitted) / sum(share)

    where `share` is the source's fraction of the fitted power. Finally each line is rescaled so that
    residual_power / fitted has a mean of 1.

    Args:
        sources: The result of `residual_sources`, [sources, rows, lines].
        residual_power: The power to explain, [rows, lines].

    Returns:
        The weights, [sources, lines].
    """
    sources = sources + _TINY_POWER
    # At the start, every source explains an equal part of each line's mean residual.
    weights = residual_power.mean(axis=0) / sources.mean(axis=1) / len(sources)
    for _ in range(_ITERATIONS):
        weighted_sources = weights[:, None] * sources
        fitted = np.sum(weighted_sources, axis=0)
        numerator = _pooled_sum(weighted_sources * (residual_power / fitted) / fitted)
        denominator = _pooled_sum(weighted_sources / fitted)
        weights = weights * (numerator + _TINY_POWER) / (denominator + _TINY_POWER)
    fitted = np.sum(weights[:, None] * sources, axis=0)
    return np.asarray(weights * np.mean(residual_power / fitted, axis=0))


def fit_bias_correction(slope_effect: Array, errors: Array) -> Array:
    """Fit errors = offset[line] + coefficient * slope_effect by least squares. All lines share the coefficient.

    Args:
        slope_effect: The result of `TransferPaths.slope_effect`, [rows, lines].
        errors: The measured minus the predicted levels in dB, [rows, lines].

    Returns:
        The offset and the coefficient in dB, [2, lines].
    """
    mean_effect = slope_effect.mean(axis=0)
    centred_effect = slope_effect - mean_effect
    coefficient = np.sum(centred_effect * errors) / (np.sum(centred_effect**2) + _SLOPE_PENALTY)
    offset = gaussian_filter1d(errors.mean(axis=0), RESIDUAL_SMOOTHING_WIDTH_LINES) - coefficient * mean_effect
    # The coefficient is repeated for every line, so that both fit in one array.
    return np.array([offset, np.full_like(offset, coefficient)])


def _pooled_sum(values: Array) -> Array:
    """Sum `values` [sources, rows, lines] over the rows, and smooth the result over the lines."""
    return np.asarray(gaussian_filter1d(np.sum(values, axis=1), RESIDUAL_SMOOTHING_WIDTH_LINES))
