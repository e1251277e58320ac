"""The classical baselines: the mean, nearest neighbours, ridge, partial least squares and a Gaussian process.

Each public function takes the training runs of one target and returns a fitted model. Each tunes its hyperparameter on
those runs alone. Cross-validation holds out whole blocks. A block is a build, or several builds with the same parts, so
that repeated runs never lie on both sides of a split.

In this file, `inputs` are standardised spectra [rows, channels, lines], and `response` is the centred target
[rows, lines]. The target keeps the dataset's unit, which is usually dB.

A row is one run (measurement) of a build, which is a vehicle with one set of parts. A line is one frequency, and the
target is the channel to predict, usually a microphone. A dataset's `X` holds the inputs, and its `y` the target. An
`AdditiveModel(centre, gain, level, terms)` predicts level + sum of weight * term((X - centre) * gain), where a term is
one fitted regression. The term `Linear(axes, weights)` computes flatten(inputs) @ axes @ weights, and `PerLine` holds
coefficients [channels, lines].
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.splits import grouped_split
from rnbench.models.gaussian_process import fit_gaussian_process
from rnbench.models.terms import AdditiveModel, Linear, Neighbours, PerLine, Term, flatten, squared_distances
from rnbench.preprocessing.scaling import reciprocal, regularised_spread, training_resolution, without_rounding_noise
from rnbench.utils.linear_algebra import RidgePath

# The ridge penalties to try, relative to the summed variance of the inputs. They range from interpolation to the mean.
_PENALTIES = np.logspace(-6, 3, 19)
# The numbers of neighbours to try. They grow about geometrically, to cover a wide range with few trials.
_NEIGHBOUR_COUNTS = (1, 2, 3, 5, 8, 13, 21, 34)
# Partial least squares tries from one component up to this many. More would cost time in every fold.
_MAX_PLS_COMPONENTS = 12
# More folds train on more of the builds, and take longer.
_MAX_TUNING_FOLDS = 10

# Takes centred training inputs, their centred response, and new inputs. Yields the predictions for the new inputs,
# once for each value of the hyperparameter.
_PredictGrid = Callable[[Array, Array, Array], Iterator[Array]]
# Takes the inputs, the response and each row's block, and returns the fitted term.
_FitTerm = Callable[[Array, Array, Array], Term]


def mean(train: Dataset) -> AdditiveModel:
    """Predict the training mean. The other baselines add to it what they learn from the inputs."""
    return AdditiveModel(centre=np.zeros(1), gain=np.zeros(1), level=train.y.mean(axis=0))


def nearest_neighbours(train: Dataset) -> AdditiveModel:
    """Fit k-nearest-neighbours regression on whole spectra."""
    return _fit_standardised(train, _fit_neighbours)


def ridge(train: Dataset) -> AdditiveModel:
    """Fit ridge regression from all lines of all channels to all lines of the target."""
    return _fit_standardised(train, _fit_ridge)


def partial_least_squares(train: Dataset) -> AdditiveModel:
    """Fit partial least squares (PLS) from all lines of all channels to all lines of the target."""
    return _fit_standardised(train, partial(_fit_linear_map, _pls_predictions))


def ridge_per_line(train: Dataset) -> AdditiveModel:
    """Fit one ridge regression for each line, on the channels at that line, with one penalty for all lines."""
    return _fit_standardised(train, _fit_ridge_per_line, scale_each_line=True)


def gaussian_process(train: Dataset) -> AdditiveModel:
    """Fit a Gaussian process with one RBF kernel for all lines. The marginal likelihood chooses its width and noise."""
    # A constant target has no finite log likelihood to maximise.
    if not np.ptp(train.y, axis=0).any():
        return mean(train)
    return _fit_standardised(train, lambda inputs, response, block: fit_gaussian_process(inputs, response))


def _fit_standardised(train: Dataset, fit_term: _FitTerm, scale_each_line: bool = False) -> AdditiveModel:
    """Standardise the inputs, centre the target, and fit one term.

    By default each channel has one scale for all lines, so that lines which vary more count for more.
    """
    input_mean = train.X.mean(axis=0)
    target_mean = train.y.mean(axis=0)
    centred = train.X - input_mean
    averaged_axes = (0,) if scale_each_line else (0, 2)
    spread = np.sqrt(np.mean(centred**2, axis=averaged_axes, keepdims=True)[0])
    # The gain is 1 / spread, [channels, lines or 1]. It is smaller for an input that varies by less than its
    # resolution, and zero for one that varies by far less. The resolution is the smallest standard deviation that
    # counts as a real difference. It is assumed from the unit (at most 0.3 dB for a level), not measured.
    gain = reciprocal(regularised_spread(without_rounding_noise(spread, input_mean), training_resolution(train)))
    term = fit_term(centred * gain, train.y - target_mean, train.block)
    return AdditiveModel(centre=input_mean, gain=gain, level=target_mean, terms=((1.0, term),))


def _tuning_folds(block: Array) -> list[tuple[Array, Array]]:
    """Return the training rows and the test rows of each fold."""
    count = min(_MAX_TUNING_FOLDS, len(np.unique(block)))
    return [grouped_split(block, fold, seed=0, folds=_MAX_TUNING_FOLDS) for fold in range(count)]


def _best_grid_index(predict_grid: _PredictGrid, inputs: Array, response: Array, block: Array) -> int:
    """Return the index of the hyperparameter value that has the lowest cross-validated squared error."""
    errors_by_fold = []
    for train, test in _tuning_folds(block):
        input_mean = inputs[train].mean(axis=0)
        response_mean = response[train].mean(axis=0)
        grid = predict_grid(inputs[train] - input_mean, response[train] - response_mean, inputs[test] - input_mean)
        errors_by_fold.append([np.sum((prediction + response_mean - response[test]) ** 2) for prediction in grid])
    return int(np.argmin(np.sum(errors_by_fold, axis=0)))


def _row_space(inputs: Array) -> tuple[Array, Array]:
    """Express the rows in an orthonormal basis of their span, by a QR decomposition.

    This keeps all distances between rows, and needs no more columns than there are rows.

    Returns:
        The coordinates [rows, directions] and the basis [channels * lines, directions].
    """
    basis, coordinates = np.linalg.qr(flatten(inputs).T)
    return coordinates.T, basis


def _fit_neighbours(inputs: Array, response: Array, block: Array) -> Term:
    coordinates, _ = _row_space(inputs)
    best = _best_grid_index(_neighbour_predictions, coordinates, response, block)
    return Neighbours(flatten(inputs), response, np.array(_NEIGHBOUR_COUNTS[best]))


def _neighbour_predictions(features: Array, response: Array, new_features: Array) -> Iterator[Array]:
    """Yield the predictions [new rows, lines] for each number of neighbours."""
    by_distance = np.argsort(squared_distances(new_features, features), axis=1, kind="stable")
    for count in _NEIGHBOUR_COUNTS:
        yield response[by_distance[:, :count]].mean(axis=1)


def _fit_linear_map(predict_grid: _PredictGrid, inputs: Array, response: Array, block: Array) -> Term:
    """Tune and fit a linear method in the span of the training rows, which is smaller than the space of the inputs."""
    coordinates, basis = _row_space(inputs)
    # Each standardised input has a variance of about 1, so this scales the summed variance to about 1, as the penalties
    # assume.
    typical_norm = np.sqrt(inputs[0].size)
    features = coordinates / typical_norm
    best = _best_grid_index(predict_grid, features, response, block)
    # The predictions of a linear method for the unit vectors are its coefficients.
    coefficient_grid = list(predict_grid(features, response, np.eye(features.shape[1])))
    return Linear(basis / typical_norm, coefficient_grid[best])


def _fit_ridge(inputs: Array, response: Array, block: Array) -> Term:
    # With few inputs, it is less work to decompose their covariance in every fold.
    has_few_inputs = len(inputs) > 2 * inputs[0].size
    # With one block, the matrix that the dual form inverts is singular.
    if has_few_inputs or len(np.unique(block)) == 1:
        return _fit_linear_map(_ridge_predictions, inputs, response, block)
    return _fit_dual_ridge(inputs, response, block)


def _ridge_predictions(features: Array, response: Array, new_features: Array) -> Iterator[Array]:
    """Yield the predictions [new rows, lines] for each penalty."""
    # A `RidgePath` decomposes the features once, and then solves ridge regression for any penalty.
    return RidgePath(features, response).predictions(new_features, _PENALTIES)


def _fit_dual_ridge(inputs: Array, response: Array, block: Array) -> Term:
    """Fit ridge regression in its dual form, where one eigendecomposition serves every fold and every penalty.

    Let K = U diag(eigenvalues) U.T hold the inner products of the rows. A fit on all rows has the residuals M y, with

        M = U diag(penalty / (eigenvalues + penalty)) U.T

    A fit without one fold then has the errors M[fold, fold]^-1 (M y)[fold] on that fold. This is the leave-one-out
    formula of `sklearn.linear_model.RidgeCV`, for folds of several rows.
    """
    rows = flatten(inputs)
    input_count = rows.shape[1]
    inner_products = rows @ rows.T / input_count
    # The intercept has no penalty. Adding a large constant makes its direction the last eigenvector, which is dropped.
    eigenvalues, eigenvectors = np.linalg.eigh(inner_products + 1 + inner_products.diagonal().mean())
    eigenvalues = eigenvalues[:-1]
    eigenvectors = eigenvectors[:, :-1]
    projected_response = eigenvectors.T @ response
    eigenvectors_by_fold = [eigenvectors[test] for _, test in _tuning_folds(block)]

    squared_errors = np.zeros(len(_PENALTIES))
    for index, penalty in enumerate(_PENALTIES):
        root_shrinkage = np.sqrt(penalty / (eigenvalues + penalty))
        shrunk_response = root_shrinkage[:, None] * projected_response
        for fold_eigenvectors in eigenvectors_by_fold:
            factor = fold_eigenvectors * root_shrinkage  # M[fold, fold] = factor @ factor.T
            held_out_errors = np.linalg.solve(factor @ factor.T, factor @ shrunk_response)
            squared_errors[index] += np.sum(held_out_errors**2)

    best_penalty = _PENALTIES[np.argmin(squared_errors)]
    dual_coefficients = eigenvectors @ (projected_response / (eigenvalues[:, None] + best_penalty))
    return Linear(rows.T / input_count, dual_coefficients)


def _pls_predictions(features: Array, response: Array, new_features: Array) -> Iterator[Array]:
    """Yield the predictions [new rows, lines] for each number of PLS components."""
    from sklearn.cross_decomposition import PLSRegression

    rank = min(_MAX_PLS_COMPONENTS, int(np.linalg.matrix_rank(features)))
    # With constant inputs or a constant target there is nothing to fit, and the centred prediction is zero.
    if not rank or not response.any():
        return (np.zeros((len(new_features), response.shape[1])) for _ in range(_MAX_PLS_COMPONENTS))
    response_scale = np.abs(response).max()  # scikit-learn's tolerances are absolute
    with warnings.catch_warnings(action="ignore"):  # it warns of components that are left over once the fit is exact
        pls: Any = PLSRegression(rank, scale=False).fit(features, response / response_scale)
    scores = new_features @ pls.x_rotations_ * response_scale
    return (scores[:, :count] @ pls.y_loadings_[:, :count].T for count in range(1, _MAX_PLS_COMPONENTS + 1))


def _fit_ridge_per_line(inputs: Array, response: Array, block: Array) -> Term:
    channels = inputs.shape[1]
    best = _best_grid_index(_per_line_predictions, inputs, response, block)
    # At one line, the summed variance of the standardised inputs is the number of channels. The coefficients are
    # [lines, channels, 1].
    coefficients = _per_line_path(inputs, response).coefficients(_PENALTIES[best] * channels)
    return PerLine(coefficients[..., 0].T)


def _per_line_predictions(inputs: Array, response: Array, new_inputs: Array) -> Iterator[Array]:
    """Yield the predictions [new rows, lines] for each penalty."""
    channels = inputs.shape[1]
    for prediction in _per_line_path(inputs, response).predictions(_lines_first(new_inputs), _PENALTIES * channels):
        yield prediction[..., 0].T


def _per_line_path(inputs: Array, response: Array) -> RidgePath:
    """Return a batch of ridge problems, one for each line."""
    return RidgePath(_lines_first(inputs), response.T[..., None])


def _lines_first(inputs: Array) -> Array:
    """Rearrange [rows, channels, lines] to [lines, rows, channels]."""
    return np.ascontiguousarray(inputs.transpose(2, 0, 1))
