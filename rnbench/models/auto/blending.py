"""Stacked regression: finds the share of each candidate model in a blend, from its errors on held-out builds.

The blend also contains a baseline, such as the training mean, which gets whatever share the candidates leave.

A row is one run (measurement) of a build, which is a vehicle with one set of parts. A line is one frequency, and the
target is the channel to predict, usually a microphone. A dataset's `block` labels the rows that must stay in one fold:
the runs of a build, and of builds with the same parts. `block_count` is the number of such labels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.splits import grouped_split
from rnbench.models.terms import Term
from rnbench.preprocessing.scaling import reciprocal

# The indices of the training rows and of the test rows, for each fold.
Folds = Sequence[tuple[Array, Array]]

# With fewer builds than this, a fold would train on a single build.
MIN_BUILDS = 3
# Few builds need many folds, so that each fold trains on nearly all of them. From this many, fewer folds save time.
_MANY_BUILDS = 40
_FOLDS_FOR_FEW_BUILDS = 10
_FOLDS_FOR_MANY_BUILDS = 5
# Prevents division by zero. The errors are normalised, so it has no unit.
_EPSILON = 1e-12


class Candidate(NamedTuple):
    """One model that competes for a share of the blend.

    Attributes:
        terms: Functions of the centred inputs, fitted on all rows. Their sum predicts the centred target.
        held_out_predictions: Each row's prediction by the fold that did not train on it, [rows, lines].
    """

    terms: Sequence[Term]
    held_out_predictions: Array


def cross_validation_folds(train: Dataset) -> Folds:
    """Split the rows into folds. The runs of one build, and of builds with the same parts, stay in one fold."""
    max_folds = _FOLDS_FOR_FEW_BUILDS if train.block_count < _MANY_BUILDS else _FOLDS_FOR_MANY_BUILDS
    count = min(train.block_count, max_folds)
    return [grouped_split(train.block, fold, seed=0, folds=count) for fold in range(count)]


def blend_shares(errors: Array, folds: Folds) -> Array:
    """Return the candidates' shares, which minimise the held-out squared error of the blend.

    Args:
        errors: The held-out errors of the candidates, and last those of the baseline, [candidates + 1, rows, lines].
        folds: The folds that gave these errors.

    Returns:
        The shares, [candidates]. They are at least zero and add up to at most one. The rest belongs to the baseline.
    """
    errors = _downweight_outlying_rows(errors)
    # With the baseline's errors at a norm of 1, the result does not depend on the unit of the target.
    errors /= np.linalg.norm(errors[-1])
    shares = best_convex_combination(errors)
    shrinkage = _significance_factor(np.tensordot(shares, errors, axes=1), errors[-1], folds)
    return np.asarray(shares[:-1] * shrinkage)


def _downweight_outlying_rows(errors: Array) -> Array:
    """Scale a row that most models miss widely down to a typical row. Otherwise it alone would set the shares."""
    # Each row's error is the norm over the lines, and then the median over the models, [rows]. All rows are divided by
    # their error or by the median error, whichever is larger.
    row_error = np.median(np.linalg.norm(errors, axis=2), axis=0)
    return np.asarray(errors * reciprocal(np.maximum(row_error, np.median(row_error)))[:, None])


def best_convex_combination(errors: Array) -> Array:
    """Return the shares s >= 0 with sum(s) = 1 that minimise |sum over models of s[model] errors[model]|^2.

    Non-negative least squares minimises that error plus (sum(s) - 1)^2. Its solution, divided by its sum, solves the
    constrained problem exactly. A QR decomposition first reduces the errors to a small triangle with the same norms.
    """
    from scipy.optimize import nnls  # the import takes a third of a second, which predicting should not pay

    model_count = len(errors)
    triangle = np.linalg.qr(errors.reshape(model_count, -1).T, mode="r")
    shares, _ = nnls(np.vstack([triangle, np.ones(model_count)]), np.append(np.zeros(len(triangle)), 1.0))
    return np.asarray(shares / shares.sum())


def _significance_factor(blend_errors: Array, baseline_errors: Array, folds: Folds) -> float:
    """Return 0 if the blend beats the baseline by one standard error or less, 1 from two, and in between a ramp.

    The best of several candidates also beats the baseline by luck. Such a blend is no better on most folds.
    """
    improvements = np.empty(len(folds))
    for fold, (_, test_rows) in enumerate(folds):
        baseline_squares = np.sum(baseline_errors[test_rows] ** 2)
        improvements[fold] = 1 - np.sum(blend_errors[test_rows] ** 2) / (baseline_squares + _EPSILON)
    standard_error = improvements.std(ddof=1) / np.sqrt(len(folds))
    t_statistic = improvements.mean() / (standard_error + _EPSILON)
    return float(np.clip(t_statistic - 1, 0, 1))
