"""Cheap models that stand in for rnbench's, so that thousands of campaigns can be evaluated in minutes.

Every stand-in is a linear smoother: its prediction is `weights @ y`, a weighted sum of the training rows' spectra. It
fits all train/test splits at once. "Rows" are the measured runs. "Points" are the rows followed by the further builds
of made_up.py, on which the true error is measured.

Every stand-in takes:
    X: The inputs, [points, channels, lines].
    y: The microphone's spectra, [rows, lines].
    is_train: Which rows each split trains on, [splits, rows].

It returns the weights, [splits, points, rows]. Some also take `seen`, slices of the channels and lines that they use.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.calibration.made_up import PARTS
from rnbench.data import Array

StandIn = Callable[[Array, Array, Array], Array]
_PENALTIES = np.logspace(-3, 2, 8)  # candidate ridge penalties, for feature vectors of about unit length


def _features(X: Array, rows: int, seen: tuple[slice, ...]) -> Array:
    """Standardise each channel and flatten to vectors of about unit length, [points, features].

    The mean and scale come from the further builds. Taking them from the measured rows would leak the test builds.
    """
    centred = X[:, *seen] - X[rows:, *seen].mean(axis=0)
    channel_scale = np.sqrt(np.mean(centred[rows:] ** 2, axis=(0, 2), keepdims=True))
    features = (centred / channel_scale).reshape(len(centred), -1)
    return features / np.sqrt(features.shape[1])


def _squared_distances(features: Array, rows: int) -> Array:
    """Return the squared Euclidean distances, [points, rows]."""
    squares = np.sum(features**2, axis=1)
    return squares[:, None] + squares[:rows] - 2 * features @ features[:rows].T


def mean(X: Array, y: Array, is_train: Array) -> Array:
    """Return the weights that predict the training mean."""
    weights = is_train / is_train.sum(axis=1, keepdims=True)
    return weights[:, None].repeat(len(X), axis=1)


def neighbours(X: Array, y: Array, is_train: Array, count: int, seen: tuple[slice, ...]) -> Array:
    """Return the weights of k-nearest-neighbours regression, with k = `count`."""
    rows = len(y)
    nearest_first = np.argsort(_squared_distances(_features(X, rows, seen), rows), axis=1)
    is_candidate = is_train[:, nearest_first]
    is_chosen = is_candidate & (np.cumsum(is_candidate, axis=2, dtype=np.int8) <= count)
    row_order = np.argsort(nearest_first, axis=1)
    return is_chosen[:, np.arange(len(X))[:, None], row_order] / count


def kernel(
    X: Array, y: Array, is_train: Array, seen: tuple[slice, ...], width: float = 0, penalty: float = 0, rank: int = 0
) -> Array:
    """Return the weights of kernel ridge regression with an unpenalised intercept.

    With K the centred kernel matrix of the training rows, the dual coefficients are (K + penalty I)^-1 y.

    Args:
        X: The inputs, [points, channels, lines].
        y: The spectra, [rows, lines].
        is_train: Which rows each split trains on, [splits, rows].
        seen: The channels and lines to use.
        width: If given, the kernel is exp(-squared distance / width). Otherwise it is linear.
        penalty: The L2 penalty. Without it and without `rank`, leave-one-out cross-validation chooses the penalty.
        rank: If given, do principal component regression with so many components instead.
    """
    rows = len(y)
    features = _features(X, rows, seen)
    gram = np.exp(-_squared_distances(features, rows) / width) if width else features @ features[:rows].T
    mean_weights = is_train / is_train.sum(axis=1, keepdims=True)
    # For each split, this matrix subtracts the training mean and sets the test rows to zero.
    centring = is_train[..., None] * (np.eye(rows) - mean_weights[:, None])
    eigenvalues, eigenvectors = np.linalg.eigh(centring @ gram[:rows] @ centring)
    eigenvalues = eigenvalues.clip(0)
    eigenvectors = centring @ eigenvectors

    if rank:
        is_leading = np.arange(rows) >= rows - rank
        inverse_eigenvalues = is_leading / (eigenvalues + 1e-9)
    elif penalty:
        inverse_eigenvalues = 1 / (eigenvalues + penalty)
    else:
        penalties = _leave_one_out_penalties(eigenvalues, eigenvectors, y, is_train)
        inverse_eigenvalues = 1 / (eigenvalues + penalties[:, None])
    inverse = (eigenvectors * inverse_eigenvalues[:, None]) @ eigenvectors.mT
    intercept_weights = mean_weights[:, None] - (mean_weights @ gram[:rows])[:, None] @ inverse
    return gram @ inverse + intercept_weights


def _leave_one_out_penalties(eigenvalues: Array, eigenvectors: Array, y: Array, is_train: Array) -> Array:
    """Choose each split's penalty by the closed form of the leave-one-out residual: residual / (1 - leverage)."""
    candidates = _PENALTIES[:, None, None]
    unexplained = (candidates / (eigenvalues + candidates))[..., None, :]  # [penalties, splits, 1, components]
    residuals = (eigenvectors * unexplained) @ (eigenvectors.mT @ y)
    one_minus_leverage = np.sum(eigenvectors**2 * unexplained, axis=-1)
    denominators = one_minus_leverage**2 + ~is_train  # avoids 0 / 0 in the test rows
    squared_errors = np.sum(np.sum(residuals**2, axis=-1) / denominators, axis=-1)
    return _PENALTIES[np.argmin(squared_errors, axis=0)]


# Values of `seen`. The first `PARTS` channels are stiffnesses, and the others are accelerations of the wheel hubs.
_ALL = (slice(None),)
_PARTS = (slice(None, PARTS),)
_HUBS = (slice(PARTS, None),)
_TWO_HUBS = (slice(PARTS, PARTS + 2),)

# Fourteen models of clearly different accuracy: as many as the default suites compare.
VARIED: list[StandIn] = [
    mean,
    partial(neighbours, count=1, seen=_ALL),
    partial(neighbours, count=3, seen=_ALL),
    partial(neighbours, count=3, seen=_PARTS),
    partial(kernel, seen=_ALL),
    partial(kernel, seen=_PARTS),
    partial(kernel, seen=_HUBS),
    partial(kernel, seen=_TWO_HUBS),
    partial(kernel, seen=_ALL, penalty=1e-3),
    partial(kernel, seen=_ALL, penalty=3.0),
    partial(kernel, seen=_ALL, rank=3),
    partial(kernel, seen=_ALL, width=2.0),
    partial(kernel, seen=_ALL, width=10.0),
    partial(kernel, seen=_HUBS, width=4.0),
]
# Fourteen models that see different lines of the same channels. They differ on every build, but hardly on average.
NEARLY_TIED: list[StandIn] = [
    partial(kernel, seen=np.s_[PARTS:, first_line::7], width=width) for first_line in range(7) for width in (0, 30.0)
]
