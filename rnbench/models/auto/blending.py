"""The shares of candidates, from their errors on builds that were held out."""

import numpy as np

from rnbench.data import Array, Dataset
from rnbench.data.splits import grouped_split
from rnbench.models.auto.kernel import Folds
from rnbench.preprocessing.scaling import reciprocal

FEWEST_BUILDS, _MANY_BUILDS = 3, 40


def folds_of(train: Dataset) -> Folds:
    count = min(train.block_count, 10 if train.block_count < _MANY_BUILDS else 5)
    return [grouped_split(train.block, fold, seed=0, folds=count) for fold in range(count)]


def weights(errors: Array, folds: Folds) -> Array:
    """From held-out `errors[candidates and then the baseline, rows, lines]`. What they leave is the baseline's."""
    from scipy.optimize import nnls  # a third of a second, which predicting should not pay

    # A row that most candidates miss widely counts for no more than a typical one, or it alone would set the shares.
    size = np.median(np.linalg.norm(errors, axis=2), axis=0)
    errors = errors * reciprocal(np.maximum(size, np.median(size)))[:, None]
    errors /= np.linalg.norm(errors[-1])
    # Normalised, this solution has the least error of all shares that are not negative and add up to one.
    triangle = np.linalg.qr(errors.reshape(len(errors), -1).T, mode="r")
    shares = nnls(np.vstack([triangle, np.ones(len(errors))]), np.append(np.zeros(len(triangle)), 1.0))[0]
    shares /= shares.sum()
    # The best of several candidates beats the baseline by luck too. Such a blend is no better on most folds.
    blend = np.tensordot(shares, errors, 1)
    gains = np.array([1 - np.sum(blend[test] ** 2) / (np.sum(errors[-1, test] ** 2) + 1e-12) for _, test in folds])
    standard_errors = gains.mean() / (gains.std(ddof=1) / np.sqrt(len(folds)) + 1e-12)
    return np.asarray(shares[:-1] * np.clip(standard_errors - 1, 0, 1))
