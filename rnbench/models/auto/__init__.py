"""The recommended model: a blend of candidates, weighted by how well they predict builds that they have not seen."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy.optimize import nnls

from rnbench.data.dataset import Array, Channel
from rnbench.data.scaling import reciprocal, varying
from rnbench.data.splits import grouped_split
from rnbench.models.auto.kernel import Folds, KernelRidge
from rnbench.models.auto.power import PowerSum
from rnbench.models.auto.smooth import SmoothRegression

_FEWEST_BUILDS, _MANY_BUILDS = 3, 40


class Auto:
    """`weights` are the candidates' shares of the blend. What they leave of one goes to the training mean."""

    def __init__(self, inputs: Sequence[Channel] = ()) -> None:
        self.candidates: list[SmoothRegression | KernelRidge] = [
            SmoothRegression(reach=12.0, base=PowerSum(inputs)),
            SmoothRegression(reach=12.0),
            SmoothRegression(reach=1.0, scale_lines=True),
            SmoothRegression(reach=30.0, scale_lines=True),
            KernelRidge(widths=[np.inf]),
            KernelRidge(widths=[0.2, 0.7, 2.5, 10.0]),
        ]

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        groups = np.arange(len(y)) if groups is None else groups
        self.centre, self.level = X.mean(axis=0), y.mean(axis=0)
        self.varies = varying(X.std(axis=0), self.centre) > 0
        self.weights = np.zeros(len(self.candidates))
        builds = len(np.unique(groups))
        if builds < _FEWEST_BUILDS or not self.varies.any() or not varying(y.std(axis=0), self.level).any():
            return self
        count = min(builds, 10 if builds < _MANY_BUILDS else 5)
        folds = [grouped_split(groups, fold, seed=0, folds=count) for fold in range(count)]
        X, y = (X - self.centre) * self.varies, y - self.level
        errors = [y - candidate.fit(X, y, folds) for candidate in self.candidates] + [y.copy()]
        for train, test in folds:
            errors[-1][test] -= y[train].mean(axis=0)
        self.weights = _weights(np.stack(errors), folds)
        return self

    def predict(self, X: Array) -> Array:
        X = (X - self.centre) * self.varies
        prediction = np.tile(self.level, (len(X), 1))
        for weight, candidate in zip(self.weights, self.candidates, strict=True):
            if weight:
                prediction += weight * candidate.predict(X)
        return prediction


def _weights(errors: Array, folds: Folds) -> Array:
    """From held-out `errors[candidates and then the mean, rows, lines]`."""
    # A row that most candidates miss widely counts for no more than a typical one, or it alone would set the shares.
    size = np.median(np.linalg.norm(errors, axis=2), axis=0)
    errors = errors * reciprocal(np.maximum(size, np.median(size)))[:, None]
    errors /= np.linalg.norm(errors[-1])
    # Normalised, this solution has the least error of all shares that are not negative and add up to one.
    triangle = np.linalg.qr(errors.reshape(len(errors), -1).T, mode="r")
    shares = nnls(np.vstack([triangle, np.ones(len(errors))]), np.append(np.zeros(len(triangle)), 1.0))[0]
    shares /= shares.sum()
    # The best of several candidates beats the mean by luck too. Such a blend is no better on most folds.
    blend = np.tensordot(shares, errors, 1)
    gains = np.array([1 - np.sum(blend[test] ** 2) / (np.sum(errors[-1, test] ** 2) + 1e-12) for _, test in folds])
    standard_errors = gains.mean() / (gains.std(ddof=1) / np.sqrt(len(folds)) + 1e-12)
    return np.asarray(shares[:-1] * np.clip(standard_errors - 1, 0, 1))
