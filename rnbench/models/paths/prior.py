"""The prior of the paths' transfers, and how it is learnt from the data (empirical Bayes).

Each path's transfer is a complex autoregression along the lines, as `rnbench.models.autoregression` defines it. The
three fields of that prior have physical meanings here:

    variance     How loud each path is, [paths].
    scale        The resonances of the body, which all paths share, [lines]. It multiplies the standard deviation.
    correlation  How similar neighbouring lines are, [lines - 1, 1]. It is complex, because sound takes time to arrive,
                 so that its phase falls with frequency.

A path is one sensor together with one part that its motion deforms, and its transfer leads from there to the target,
which is usually a microphone. A line is one frequency. Each sensor also has a path without a part. If the sensor has
parts too, that path has the owner `OTHER_PATHS_OWNER`, and stands for the routes that bypass them.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array
from rnbench.models.autoregression import AutoregressivePrior, Posterior, update_variance
from rnbench.models.paths.layout import OTHER_PATHS_OWNER, Layout

# The correlation of neighbouring lines before it is learnt. A higher one smooths the first estimate more.
_INITIAL_CORRELATION = 0.8
# A learnt correlation is multiplied by this. At a magnitude of 1 the prior's precision would be infinite.
_MAX_CORRELATION = 0.995
# The number of posterior draws that stand in for the covariance. More are less noisy, and take longer.
_POSTERIOR_DRAWS = 4
# The estimate of a path's effective number of parameters is noisy, so it is raised to at least this.
_MIN_EFFECTIVE_PARAMETERS = 0.5
# The standard deviations of the Gaussian windows that smooth the scale and the correlation. Wide ones hide peaks.
_SCALE_SMOOTHING_WIDTH_LINES = 0.5
_CORRELATION_SMOOTHING_WIDTH_LINES = 1.0
# The expected power of the routes that bypass a sensor's parts, relative to an average path through a part.
_OTHER_PATHS_RELATIVE_POWER = 0.003
# A path is expected to be at most this much louder or quieter than the median path, so that none is ruled out.
_MAX_EXPECTED_DIFFERENCE_DB = 15.0


def expected_power_shares(layout: Layout, sensor_gain: Array) -> Array:
    """Return each path's expected share of the target's power, before the cross-spectra are seen.

    The body is taken to transmit all forces equally, so a stiff part that moves much is expected to be loud.

    Args:
        layout: The paths.
        sensor_gain: The dB that normalise each sensor, [sensors, lines]. A sensor that moves more has a lower gain.

    Returns:
        The shares, which add up to one, [paths].
    """
    powers = np.ones(len(layout.path_sensor))
    has_part = layout.has_part
    if has_part.any():
        # This is each part's stiffness in the mean build, divided by the body's, [paths with a part, lines].
        stiffness_db = 20 * np.log10(layout.part_to_body_stiffness[has_part])
        # The force is stiffness times motion, and minus the gain is the sensor's mean level. The mean is over the
        # lines.
        force_db = np.mean(stiffness_db - sensor_gain[layout.path_sensor[has_part]], axis=1)
        difference_db = (force_db - np.median(force_db)).clip(-_MAX_EXPECTED_DIFFERENCE_DB, _MAX_EXPECTED_DIFFERENCE_DB)
        powers[has_part] = 10 ** (difference_db / 10)
        powers[has_part] /= powers[has_part].mean()
    powers[layout.owner == OTHER_PATHS_OWNER] = _OTHER_PATHS_RELATIVE_POWER
    return np.asarray(powers / powers.sum())


def initial_prior(expected_shares: Array, lines: int) -> AutoregressivePrior:
    """Return the prior before any data, given the result of `expected_power_shares`."""
    correlation = np.full((lines - 1, 1), _INITIAL_CORRELATION, dtype=complex)
    return AutoregressivePrior(variance=expected_shares, scale=np.ones(lines), correlation=correlation)


def updated_prior(posterior: Posterior, expected_shares: Array) -> AutoregressivePrior:
    """Return a prior that fits the data better than the one that gave this posterior.

    The variances follow MacKay's update, (squares + expected variance) / (effective parameters + 1). The scale and the
    correlation are the moments of draws from the posterior.

    Args:
        posterior: The posterior of the transfers.
        expected_shares: The result of `expected_power_shares`, towards which the variances shrink, [paths].
    """
    # The deviations from the posterior mean are [draws, lines, paths]. The effective parameters [paths] count the lines
    # of each path that the data determine. `squares` [paths] measures how much each transfer changes along the lines.
    deviations = posterior.draw_deviations(_POSTERIOR_DRAWS)
    effective_parameters = np.maximum(posterior.estimate_effective_parameters(deviations), _MIN_EFFECTIVE_PARAMETERS)
    squares = posterior.prior.innovation_squares(posterior.mean)
    # The expected shares only say how the paths compare. Their common size comes from the data.
    expected_variance = expected_shares * squares.sum() / (expected_shares @ effective_parameters)
    variance = update_variance(squares, effective_parameters, expected_variance)

    # Each path is standardised, and counts as far as the data determine it.
    draws = (posterior.mean + deviations) * np.sqrt(effective_parameters / variance)
    energy = np.sum(np.abs(draws) ** 2, axis=(0, 2))
    smoothed_energy = gaussian_filter1d(energy, _SCALE_SMOOTHING_WIDTH_LINES)
    scale = np.sqrt(smoothed_energy / smoothed_energy.mean())
    correlation = np.sum(draws[:, 1:] * draws[:, :-1].conj(), axis=(0, 2)) / np.sqrt(energy[1:] * energy[:-1])
    # A spectrum of one line has no neighbours, and so no correlation to smooth.
    if len(correlation):
        correlation = gaussian_filter1d(correlation, _CORRELATION_SMOOTHING_WIDTH_LINES)
    return AutoregressivePrior(variance, scale, _MAX_CORRELATION * correlation[:, None])
