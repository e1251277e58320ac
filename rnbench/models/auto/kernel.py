"""Kernel ridge regression on whole spectra, in time that grows linearly with the rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from rnbench.data.dataset import Array
from rnbench.data.scaling import reciprocal

Folds = Sequence[tuple[Array, Array]]

_LANDMARKS = 600
_PENALTIES = np.logspace(-6, 3, 19)  # relative to the variance of a row's features


class KernelRidge:
    """An RBF kernel of the width that predicts held-out rows best. An infinite width is the linear kernel.

    Up to 600 rows it is exact. Beyond, 600 of them stand for the rest (the Nyström method).
    """

    def __init__(self, widths: Sequence[float]) -> None:
        self.widths = widths

    def fit(self, X: Array, y: Array, folds: Folds) -> Array:
        """From centred rows. Returns each row's prediction by the fold that held it out."""
        spread = np.sqrt(X.var(axis=0).sum(axis=1, keepdims=True))
        self.gain = reciprocal(spread * np.sqrt(np.count_nonzero(spread)))
        chosen = np.random.default_rng(0).permutation(len(X))[:_LANDMARKS]
        self.landmarks = self._standard(X[chosen])
        products, least = self._products(X), np.inf
        for width in self.widths:
            kernel = self._kernel(*products, width)
            variance, axes = np.linalg.eigh(kernel[chosen])
            kept = variance > 1e-10 * variance[-1]
            whitening = axes[:, kept] / np.sqrt(variance[kept])
            features = kernel @ whitening
            penalties = _PENALTIES * max(features.var(axis=0).sum(), 1e-12)
            paths = [_Ridge(features[train], y[train]) for train, _ in folds]
            errors = sum(
                np.array([np.sum((guess - y[test]) ** 2) for guess in path.predictions(features[test], penalties)])
                for path, (_, test) in zip(paths, folds, strict=True)
            )
            if np.min(errors) < least:
                least, penalty = np.min(errors), penalties[np.argmin(errors)]
                held_out = np.empty_like(y)
                for path, (_, test) in zip(paths, folds, strict=True):
                    held_out[test] = next(path.predictions(features[test], [penalty]))
                weights = _Ridge(features, y).weights(penalty)
                self.width, self.weights, self.offset = width, whitening @ weights, features.mean(axis=0) @ weights
        return held_out

    def predict(self, X: Array) -> Array:
        return np.asarray(self._kernel(*self._products(X), self.width) @ self.weights - self.offset)

    def _standard(self, X: Array) -> Array:
        return np.asarray(X * self.gain).reshape(len(X), -1)

    def _products(self, X: Array) -> tuple[Array, Array]:
        """Inner products with the landmarks, and squared distances to them."""
        rows = self._standard(X)
        inner = rows @ self.landmarks.T
        return inner, np.vecdot(rows, rows)[:, None] + np.vecdot(self.landmarks, self.landmarks) - 2 * inner

    @staticmethod
    def _kernel(inner: Array, distance: Array, width: float) -> Array:
        return inner if np.isinf(width) else np.exp(-distance / width)


class _Ridge:
    """One decomposition serves every penalty."""

    def __init__(self, features: Array, y: Array) -> None:
        self.centre, self.level = features.mean(axis=0), y.mean(axis=0)
        features = features - self.centre
        self.variance, self.axes = np.linalg.eigh(features.T @ features)
        self.projected = self.axes.T @ (features.T @ y)

    def weights(self, penalty: float) -> Array:
        return np.asarray(self.axes / (self.variance + penalty) @ self.projected)

    def predictions(self, features: Array, penalties: Sequence[float] | Array) -> Iterator[Array]:
        turned = (features - self.centre) @ self.axes
        return (self.level + turned / (self.variance + penalty) @ self.projected for penalty in penalties)
