"""A candidate of `auto`: kernel ridge regression from whole input spectra to the whole target spectrum.

The Nyström method makes its time grow only linearly with the number of rows. Some training rows serve as landmarks, and
each row gets the features

    features = K(row, landmarks) K(landmarks, landmarks)^(-1/2)

Ordinary ridge regression on these features is kernel ridge regression. It is exact when all rows are landmarks.

`auto` blends several regressions, its candidates, by their held-out errors. A row is one run, a line is one frequency,
and the target is the channel to predict. The RBF kernel is K(a, b) = exp(-|a - b|^2 / width). `RidgePath` solves one
ridge regression for many penalties.

References:
    C. K. I. Williams and M. Seeger, "Using the Nystroem method to speed up kernel machines", 2001, as implemented by
    `sklearn.kernel_approximation.Nystroem`.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from rnbench.data import Array
from rnbench.models.auto.blending import Candidate, Folds
from rnbench.models.terms import Kernel, flatten, kernel_matrix
from rnbench.preprocessing.scaling import reciprocal, regularised_spread
from rnbench.utils.linear_algebra import RidgePath

# More landmarks approximate the kernel better, but the time of a decomposition grows with the cube of their number.
_MAX_LANDMARKS = 600
# The penalties to try, relative to the summed variance of the features. They range from interpolation to the mean.
_PENALTIES = np.logspace(-6, 3, 19)
# An eigenvalue of the kernel matrix below this fraction of the largest is taken as rounding error.
_MIN_RELATIVE_EIGENVALUE = 1e-10
# Keeps the penalties positive when the features are constant.
_MIN_FEATURE_VARIANCE = 1e-12


def kernel_ridge(inputs: Array, response: Array, folds: Folds, resolution: Array, widths: Sequence[float]) -> Candidate:
    """Fit kernel ridge regression, with the width and the penalty that have the lowest cross-validated error.

    Args:
        inputs: Centred input spectra, each in its channel's unit (usually dB), [rows, channels, lines].
        response: The centred target in its own unit (usually dB), [rows, lines].
        folds: The indices of the training rows and of the test rows, for each fold of the cross-validation.
        resolution: The smallest standard deviation of an input that is a real difference, in that input's unit,
            [channels, lines].
        widths: The widths of the RBF kernel to try. Infinity stands for the linear kernel.
    """
    gain = _input_gain(inputs, resolution)
    rows = flatten(inputs * gain)  # [rows, channels * lines]
    landmark_rows = np.random.default_rng(0).permutation(len(rows))[:_MAX_LANDMARKS]
    landmarks = rows[landmark_rows]
    lowest_error = np.inf
    for width in widths:
        similarity = kernel_matrix(rows, landmarks, width)
        whitening = _inverse_square_root(similarity[landmark_rows])
        features = similarity @ whitening
        validation = _CrossValidatedRidge(features, response, folds)
        if validation.squared_error < lowest_error:
            lowest_error = validation.squared_error
            feature_mean = features.mean(axis=0)
            coefficients = RidgePath(features - feature_mean, response).coefficients(validation.penalty)
            # The term predicts K(row, landmarks) @ weights - offset. So the whitening goes into its weights, and the
            # centring of the features into its offset.
            weights = whitening @ coefficients
            offset = feature_mean @ coefficients
            term = Kernel(gain, landmarks, np.array(width), weights, offset)
            best = Candidate([term], validation.held_out_predictions())
    return best


def _input_gain(inputs: Array, resolution: Array) -> Array:
    """Return factors [channels, 1] that give all channels the same variance, and the rows a mean squared norm of 1.

    `regularised_spread` raises a spread that is below the resolution, so that mere scatter is not magnified, and sets a
    far smaller one to zero. Such a channel gets a factor of zero.
    """
    spread = regularised_spread(np.sqrt(inputs.var(axis=0).mean(axis=1, keepdims=True)), resolution)
    varying_inputs = np.count_nonzero(spread) * inputs.shape[2]
    return reciprocal(spread * np.sqrt(varying_inputs))


def _inverse_square_root(kernel: Array) -> Array:
    """Return W [landmarks, rank] with W.T @ kernel @ W = I. Directions without variance are left out."""
    eigenvalues, eigenvectors = np.linalg.eigh(kernel)
    is_kept = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    return np.asarray(eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))


class _CrossValidatedRidge:
    """Ridge regression with an intercept, fitted for every fold and penalty.

    Attributes:
        penalty: The penalty that has the lowest held-out error.
        squared_error: That error, summed over all rows and lines.
    """

    def __init__(self, features: Array, response: Array, folds: Folds) -> None:
        self._response = response
        self._fits = []
        for train_rows, test_rows in folds:
            train_features = features[train_rows]
            feature_mean = train_features.mean(axis=0)
            path = RidgePath(train_features - feature_mean, response[train_rows])
            intercept = response[train_rows].mean(axis=0)
            self._fits.append((path, intercept, test_rows, features[test_rows] - feature_mean))

        penalties = _PENALTIES * max(features.var(axis=0).sum(), _MIN_FEATURE_VARIANCE)
        squared_errors = np.zeros(len(penalties))
        for test_rows, index, prediction in self._predict_folds(penalties):
            squared_errors[index] += np.sum((prediction - response[test_rows]) ** 2)
        self.penalty = float(penalties[np.argmin(squared_errors)])
        self.squared_error = float(squared_errors.min())

    def held_out_predictions(self) -> Array:
        """Return each row's prediction at the best penalty, by the fold that did not train on it, [rows, lines]."""
        predictions = np.empty_like(self._response)
        for test_rows, _, prediction in self._predict_folds(np.array([self.penalty])):
            predictions[test_rows] = prediction
        return predictions

    def _predict_folds(self, penalties: Array) -> Iterator[tuple[Array, int, Array]]:
        """Yield the test rows, the penalty's index and the prediction, for each fold and each penalty."""
        for path, intercept, test_rows, test_features in self._fits:
            for index, prediction in enumerate(path.predictions(test_features, penalties)):
                yield test_rows, index, intercept + prediction
