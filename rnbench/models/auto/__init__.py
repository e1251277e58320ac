"""The recommended model, `auto`: a stacked ensemble of regressions, weighted by their cross-validated errors.

A candidate is one regression of the ensemble, and its share is its weight in the blend. `docs/auto.md` describes the
method and its accuracy.

    smooth.py      Candidates: a Bayesian regression for each line, with similar coefficients at neighbouring lines
    power.py       A sum of powers over transfer paths, on which one of those regressions builds
    kernel.py      Candidates: kernel ridge regression on whole spectra
    blending.py    The folds, and the candidates' shares
    with_paths.py  A second blend, with the transfer path model, for data that has cross-spectra

A row is one run (measurement) of a build, which is a vehicle with one set of parts. A line is one frequency, and the
target is the channel to predict, usually a microphone. `train.X` holds the input spectra [rows, channels, lines], and
`train.y` those of the target [rows, lines]. `train.block_count` is the number of builds, where builds with the same
parts may count as one.
"""

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.models.auto.blending import MIN_BUILDS, Candidate, Folds, blend_shares, cross_validation_folds
from rnbench.models.auto.kernel import kernel_ridge
from rnbench.models.auto.power import path_factors
from rnbench.models.auto.smooth import smooth_regression
from rnbench.models.auto.with_paths import BlendWithPaths, blend_with_paths
from rnbench.models.terms import AdditiveModel, Term
from rnbench.preprocessing.scaling import training_resolution, without_rounding_noise

# The distances over which the coefficients of the smooth regressions stay similar. A longer one averages out more
# noise, and a shorter one follows narrower resonances. The blend chooses among them.
_SHORT_CORRELATION_LINES = 1.0
_MEDIUM_CORRELATION_LINES = 12.0
_LONG_CORRELATION_LINES = 30.0
# The widths of the RBF kernel to try. The inputs are scaled so that two rows have a mean squared distance of about 2.
_RBF_WIDTHS = (0.2, 0.7, 2.5, 10.0)


def auto(train: Dataset) -> AdditiveModel | BlendWithPaths:
    """Fit all candidates and blend them. If their shares add up to less than one, the rest goes to the training mean.

    Args:
        train: Training runs with one target and no missing spectra. With too few builds, or without variation, the
            model is the mean.
    """
    input_mean = train.X.mean(axis=0)
    target_mean = train.y.mean(axis=0)
    # These masks are false where a value is constant apart from rounding. They are [channels, lines] and [lines].
    input_varies = without_rounding_noise(train.X.std(axis=0), input_mean) > 0
    target_varies = without_rounding_noise(train.y.std(axis=0), target_mean) > 0
    if train.block_count < MIN_BUILDS or not input_varies.any() or not target_varies.any():
        # The model predicts target_mean plus a weighted sum of terms of (X - input_mean) * input_varies. Here it has
        # none.
        return AdditiveModel(input_mean, input_varies, target_mean)

    folds = cross_validation_folds(train)
    inputs = (train.X - input_mean) * input_varies
    response = train.y - target_mean
    candidates = _fit_candidates(train, inputs, response, folds)
    errors = [response - candidate.held_out_predictions for candidate in candidates]
    errors.append(_held_out_errors_of_mean(response, folds))
    shares = blend_shares(np.stack(errors), folds)  # [candidates], without that of the mean

    terms: list[tuple[float, Term]] = []
    for share, candidate in zip(shares, candidates, strict=True):
        if share:
            terms += [(share, term) for term in candidate.terms]
    blend = AdditiveModel(input_mean, input_varies, target_mean, tuple(terms))
    # The second blend needs cross-spectra, which hold the phase between the channels.
    if not train.cross:
        return blend
    # The last of the errors are those of the mean, which has the remaining share. The result is [rows, lines].
    blend_errors = np.tensordot([*shares, 1 - shares.sum()], errors, axes=1)
    return blend_with_paths(train, blend, blend_errors)


def _fit_candidates(train: Dataset, inputs: Array, response: Array, folds: Folds) -> list[Candidate]:
    """Fit the six candidates to the centred `inputs` [rows, channels, lines] and `response` [rows, lines]."""
    # The resolution is the smallest standard deviation of each input that is a real difference, [channels, lines].
    # It is assumed from the unit (at most 0.3 dB for a level), not measured.
    resolution = training_resolution(train)
    # A path's two factors are a part's stiffness and a measured response. This says which channels hold each.
    factors = path_factors(train.channels)
    return [
        smooth_regression(inputs, response, folds, resolution, _MEDIUM_CORRELATION_LINES, power_sum_factors=factors),
        smooth_regression(inputs, response, folds, resolution, _MEDIUM_CORRELATION_LINES),
        smooth_regression(inputs, response, folds, resolution, _SHORT_CORRELATION_LINES, scale_each_line=True),
        smooth_regression(inputs, response, folds, resolution, _LONG_CORRELATION_LINES, scale_each_line=True),
        kernel_ridge(inputs, response, folds, resolution, widths=[np.inf]),  # the linear kernel
        kernel_ridge(inputs, response, folds, resolution, widths=_RBF_WIDTHS),
    ]


def _held_out_errors_of_mean(response: Array, folds: Folds) -> Array:
    """Return each row's response minus the mean response of the other folds, [rows, lines]."""
    errors = response.copy()
    for train_rows, test_rows in folds:
        errors[test_rows] -= response[train_rows].mean(axis=0)
    return errors
