"""A candidate of `auto`: a Bayesian linear regression for each line, with similar coefficients at neighbouring lines.

    response[row, line] = features[line, row] @ coefficients[line] + noise

Under the prior, each feature's coefficients are a first-order autoregression along the lines.
`rnbench.models.autoregression` holds that prior and the posterior. This file makes the features, and learns the
variances of the coefficients and of the noise.

A channel gives two features: its value, and its ripple, which is its difference from the neighbouring lines. The ripple
is mostly the random scatter of one recording. The target shares that scatter if both were recorded together.

`auto` blends several regressions, its candidates, by their held-out errors. A row is one run, a line is one frequency,
and the target is the channel to predict. The evidence is the marginal likelihood, which MacKay's fixed-point updates
raise. A power sum models the target as a sum of powers over transfer paths (see `power.py`).
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array
from rnbench.models.auto.blending import Candidate, Folds
from rnbench.models.auto.power import PathFactors, fit_power_sum
from rnbench.models.autoregression import AutoregressivePrior, Posterior, update_variance
from rnbench.models.terms import Smooth, Term, line_features, ripple
from rnbench.preprocessing.scaling import reciprocal, regularised_spread

# The number of MacKay's updates. More bring the variances closer to the maximum of the evidence, and take longer.
_EVIDENCE_UPDATES = 4
# More channels are reduced to this many principal components, since the time grows with the cube of their number.
_MAX_COMPONENTS = 64
# A channel whose correlation with an earlier one is above this adds no information.
_DUPLICATE_CORRELATION = 0.999
# The standard deviation of the Gaussian window over which neighbouring lines share their estimate of the noise.
_NOISE_SMOOTHING_WIDTH_LINES = 1.5
# The coefficients of a ripple stay similar over this many times the distance of those of a value.
_RIPPLE_CORRELATION_LENGTH_RATIO = 3.0
# A ripple is a feature only if it has this fraction of its channel's variance. A part's smooth stiffness has less.
_MIN_RIPPLE_VARIANCE_FRACTION = 0.02
# First guesses of what the features together explain and of the noise, as fractions of the response's variance.
_INITIAL_EXPLAINED_VARIANCE = 0.5
_INITIAL_NOISE_VARIANCE = 0.3
# Added to the noise, as a fraction of the response's variance, so that an exact fit does not divide by zero.
_MIN_NOISE_VARIANCE = 1e-6


def smooth_regression(
    inputs: Array,
    response: Array,
    folds: Folds,
    resolution: Array,
    correlation_length_lines: float,
    scale_each_line: bool = False,
    power_sum_factors: PathFactors | None = None,
) -> Candidate:
    """Fit the regression on all rows, and again for each fold.

    Args:
        inputs: Centred input spectra, [rows, channels, lines].
        response: The centred target, [rows, lines].
        folds: The indices of the training rows and of the test rows, for each fold of the cross-validation.
        resolution: The smallest standard deviation of an input that is a real difference, in that input's unit,
            [channels, lines].
        correlation_length_lines: The distance at which the prior correlation of two lines' coefficients is 1 / e.
        scale_each_line: Whether to standardise each line separately, instead of with one scale for each channel.
        power_sum_factors: If given, a power sum is fitted first, and the regression explains its residuals.
    """
    # The gain standardises the inputs. It is smaller for an input that varies by less than its resolution, and zero for
    # one that varies by far less.
    gain = reciprocal(regularised_spread(_standard_deviation(inputs, scale_each_line), resolution))
    response_scale = _standard_deviation(response, scale_each_line)
    mixing = _channel_reduction(inputs * gain)
    components = mixing @ (inputs * gain)
    has_ripple = ripple(components).var(axis=(0, 2)) > _MIN_RIPPLE_VARIANCE_FRACTION * components.var(axis=(0, 2))
    # The features are [lines, rows, features]: all components, and then the ripples of those that have one.
    features = line_features(components, has_ripple)

    ripple_length_lines = _RIPPLE_CORRELATION_LENGTH_RATIO * correlation_length_lines
    lengths = np.repeat([correlation_length_lines, ripple_length_lines], [len(mixing), has_ripple.sum()])
    regression = _LineRegression(np.exp(-1 / lengths), lines=response.shape[1])

    def fit_terms(rows: Array, evidence_updates: int) -> list[Term]:
        terms: list[Term] = []
        residuals = response[rows]
        if power_sum_factors is not None:
            power_sum = fit_power_sum(inputs[rows], residuals, power_sum_factors)
            terms.append(power_sum)
            residuals = residuals - power_sum(inputs[rows])
        feature_mean = features[:, rows].mean(axis=1, keepdims=True)
        intercept = residuals.mean(axis=0)
        centred_features = features[:, rows] - feature_mean
        standardised_response = ((residuals - intercept) * reciprocal(response_scale)).T
        for _ in range(evidence_updates):
            regression.update_variances(centred_features, standardised_response)
        coefficients = regression.posterior(centred_features, standardised_response).mean * response_scale[:, None]
        return [*terms, Smooth(gain, mixing, has_ripple, feature_mean, intercept, coefficients)]

    final_terms = fit_terms(np.arange(len(response)), _EVIDENCE_UPDATES)
    # The folds reuse the variances that were learnt from all rows. These are too few numbers to overfit with.
    held_out_predictions = np.empty_like(response)
    for train_rows, test_rows in folds:
        fold_terms = fit_terms(train_rows, evidence_updates=0)
        held_out_predictions[test_rows] = sum(term(inputs[test_rows]) for term in fold_terms)
    return Candidate(final_terms, held_out_predictions)


def _standard_deviation(values: Array, for_each_line: bool) -> Array:
    """Return the standard deviation over the rows of `values` [rows, ..., lines], as [..., lines] or [..., 1]."""
    variance = values.var(axis=0)
    if not for_each_line:
        variance = variance.mean(axis=-1, keepdims=True)
    return np.asarray(np.sqrt(variance))


def _channel_reduction(inputs: Array) -> Array:
    """Return the matrix [components, channels] that drops constant and duplicate channels.

    If too many channels would remain, it projects onto the leading principal components instead.
    """
    # The sum runs over the rows and the lines, which leaves [channels, channels].
    covariance = np.tensordot(inputs, inputs, axes=((0, 2), (0, 2)))
    inverse_norm = reciprocal(np.sqrt(np.diag(covariance)))
    correlation = covariance * inverse_norm * inverse_norm[:, None]
    is_duplicate = np.tril(np.abs(correlation) > _DUPLICATE_CORRELATION, k=-1).any(axis=1)
    is_kept = (inverse_norm > 0) & ~is_duplicate
    if is_kept.sum() <= _MAX_COMPONENTS:
        return np.asarray(np.eye(len(is_kept))[is_kept])
    return np.asarray(np.linalg.eigh(covariance).eigenvectors[:, -_MAX_COMPONENTS:].T)


class _LineRegression:
    """The hyperparameters of the regression: a prior variance for each feature, and a noise variance for each line.

    The methods take centred `features` [lines, rows, features] and a standardised `response` [lines, rows].

    Args:
        correlation: The prior correlation of each feature's coefficients at neighbouring lines, [features].
        lines: The number of lines.
    """

    def __init__(self, correlation: Array, lines: int) -> None:
        self.initial_variance = _INITIAL_EXPLAINED_VARIANCE / len(correlation)
        self.prior = AutoregressivePrior(
            variance=np.full(len(correlation), self.initial_variance),
            scale=np.ones(lines),
            correlation=np.tile(correlation, (lines - 1, 1)),
        )
        self.noise_variance = np.full(lines, _INITIAL_NOISE_VARIANCE)

    def posterior(self, features: Array, response: Array) -> Posterior:
        """Return the posterior of the coefficients under the current hyperparameters."""
        gram = features.mT @ features / self.noise_variance[:, None, None]
        right_hand_side = (features.mT @ response[..., None])[..., 0] / self.noise_variance[:, None]
        return Posterior(self.prior, gram, right_hand_side)

    def update_variances(self, features: Array, response: Array) -> None:
        """Apply one of MacKay's updates to the prior variances and to the noise.

        The noise variance is the sum of squared residuals divided by the degrees of freedom, which are the rows minus
        one for the intercept, minus the effective number of parameters.
        """
        posterior = self.posterior(features, response)
        # This says how far the data determine each coefficient, [lines, features]. `squares` measures how much each
        # feature's coefficients change along the lines, [features]. The new variance is
        # (squares + initial variance) / (effective parameters + 1).
        effective_parameters = posterior.effective_parameters()
        squares = self.prior.innovation_squares(posterior.mean)
        variance = update_variance(squares, effective_parameters.sum(axis=0), self.initial_variance)
        self.prior = replace(self.prior, variance=variance)

        residuals = response - (features @ posterior.mean[..., None])[..., 0]
        degrees_of_freedom = np.maximum(response.shape[1] - 1 - effective_parameters.sum(axis=1), 1)
        pooled_squares = gaussian_filter1d(np.sum(residuals**2, axis=1), _NOISE_SMOOTHING_WIDTH_LINES)
        pooled_freedom = gaussian_filter1d(degrees_of_freedom, _NOISE_SMOOTHING_WIDTH_LINES)
        self.noise_variance = pooled_squares / pooled_freedom + _MIN_NOISE_VARIANCE
