"""Classical baselines. Each tunes itself on its training builds, and keeps its state in NumPy arrays."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from rnbench.data.dataset import Array
from rnbench.data.scaling import reciprocal, varying
from rnbench.data.splits import grouped_split

# Penalties and noise levels, relative to the variance of the standardised inputs.
_PENALTIES = np.logspace(-6, 3, 19)
_TUNING_FOLDS = 10

# From training inputs, centred targets and other inputs: one prediction for each candidate setting.
_Path = Callable[[Array, Array, Array], Iterator[Array]]


def _best(path: _Path, Z: Array, y: Array, groups: Array) -> int:
    """The candidate with the least squared error on builds held out in turn."""
    errors = []
    for fold in range(min(_TUNING_FOLDS, len(np.unique(groups)))):
        train, test = grouped_split(groups, fold, seed=0, folds=_TUNING_FOLDS)
        centre, level = Z[train].mean(axis=0), y[train].mean(axis=0)
        guesses = path(Z[train] - centre, y[train] - level, Z[test] - centre)
        errors.append([np.sum((guess + level - y[test]) ** 2) for guess in guesses])
    return int(np.argmin(np.sum(errors, axis=0)))


def _flat(Z: Array) -> Array:
    return Z.reshape(len(Z), -1)


def _principal(Z: Array) -> tuple[Array, Array]:
    """Scores and axes that keep all distances, in no more columns than there are rows."""
    axes, scores = np.linalg.qr(_flat(Z).T)
    return scores.T, axes


class Mean:
    """The training mean. The other baselines add to it what they learn from standardised inputs."""

    # One scale for each channel, so that lines which vary more count for more.
    _SCALED_OVER: tuple[int, ...] = (0, 2)

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        self.centre, self.level = X.mean(axis=0), y.mean(axis=0)
        spread = np.sqrt(np.mean((X - self.centre) ** 2, axis=self._SCALED_OVER, keepdims=True)[0])
        self.gain = reciprocal(varying(spread, self.centre))
        self._learn((X - self.centre) * self.gain, y - self.level, np.arange(len(y)) if groups is None else groups)
        return self

    def predict(self, X: Array) -> Array:
        return np.asarray(self.level + self._deviation((X - self.centre) * self.gain))

    def _learn(self, Z: Array, y: Array, groups: Array) -> None:
        pass

    def _deviation(self, Z: Array) -> Array:
        return np.zeros((len(Z), 1))


class NearestNeighbours(Mean):
    _COUNTS = (1, 2, 3, 5, 8, 13, 21, 34)

    def _learn(self, Z: Array, y: Array, groups: Array) -> None:
        self.inputs, self.targets = _flat(Z), y
        self.count = np.array(self._COUNTS[_best(self._path, _principal(Z)[0], y, groups)])

    def _deviation(self, Z: Array) -> Array:
        return next(self._path(self.inputs, self.targets, _flat(Z), [int(self.count)]))

    @staticmethod
    def _path(Z: Array, y: Array, others: Array, counts: Sequence[int] = _COUNTS) -> Iterator[Array]:
        nearest = np.argsort(cdist(others, Z), axis=1, kind="stable")
        return (y[nearest[:, :count]].mean(axis=1) for count in counts)


def _ridge_path(Z: Array, y: Array, others: Array, penalties: Array = _PENALTIES) -> Iterator[Array]:
    """Ridge predictions for each penalty, for one problem `[rows, columns]` or a batch of them."""
    variance, axes = np.linalg.eigh(Z.mT @ Z)
    projected, turned = axes.mT @ (Z.mT @ y), others @ axes
    return (turned @ (projected / (variance[..., None] + penalty)) for penalty in penalties)


class _Linear(Mean):
    """A linear map from all lines to all lines, found in the span of the training rows."""

    def _learn(self, Z: Array, y: Array, groups: Array) -> None:
        scores, self.axes = _principal(Z)
        self.axes /= np.sqrt(len(self.axes))
        scores /= np.sqrt(len(self.axes))
        chosen = _best(self._path, scores, y, groups)
        self.weights = list(self._path(scores, y, np.eye(scores.shape[1])))[chosen]

    def _deviation(self, Z: Array) -> Array:
        return np.asarray(_flat(Z) @ self.axes @ self.weights)

    def _path(self, Z: Array, y: Array, others: Array) -> Iterator[Array]:
        raise NotImplementedError


class Ridge(_Linear):
    def _path(self, Z: Array, y: Array, others: Array) -> Iterator[Array]:
        return _ridge_path(Z, y, others)


class PartialLeastSquares(_Linear):
    _COMPONENTS = 12

    def _path(self, Z: Array, y: Array, others: Array) -> Iterator[Array]:
        from sklearn.cross_decomposition import PLSRegression

        rank = min(self._COMPONENTS, int(np.linalg.matrix_rank(Z)))
        if not rank or not y.any():
            return (np.zeros((len(others), y.shape[1])) for _ in range(self._COMPONENTS))
        size = np.abs(y).max()  # scikit-learn's tolerances are absolute
        with warnings.catch_warnings(action="ignore"):  # of components left over once the fit is exact
            pls: Any = PLSRegression(rank, scale=False).fit(Z, y / size)
        scores = others @ pls.x_rotations_ * size
        return (scores[:, :used] @ pls.y_loadings_[:, :used].T for used in range(1, self._COMPONENTS + 1))


class RidgePerLine(Mean):
    """Each line from the channels at that line alone, with one penalty for all lines."""

    _SCALED_OVER = (0,)

    def _learn(self, Z: Array, y: Array, groups: Array) -> None:
        chosen = _PENALTIES[[_best(self._path, Z, y, groups)]]
        channels, lines = Z.shape[1:]
        self.weights = next(self._path(Z, y, np.eye(channels)[..., None].repeat(lines, axis=2), chosen))

    def _deviation(self, Z: Array) -> Array:
        return np.asarray(np.einsum("ncl,cl->nl", Z, self.weights))

    @staticmethod
    def _path(Z: Array, y: Array, others: Array, penalties: Array = _PENALTIES) -> Iterator[Array]:
        by_line, asked = (np.ascontiguousarray(rows.transpose(2, 0, 1)) for rows in (Z, others))
        return (guess[..., 0].T for guess in _ridge_path(by_line, y.T[..., None], asked, penalties * Z.shape[1]))


class GaussianProcess(Mean):
    """One RBF kernel for all lines; its width and noise maximise the marginal likelihood."""

    _WIDTHS = np.logspace(-1, 3, 9)

    def _learn(self, Z: Array, y: Array, groups: Array) -> None:
        self.inputs = _flat(Z)
        distance, best = self._distance(Z), np.inf
        # Centring leaves no variance along the constant direction, which would pass for a noiseless fit.
        contrasts = np.linalg.qr(np.ones((len(y), 1)), mode="complete").Q[:, 1:]
        self.width, self.weights = np.array(1.0), np.zeros_like(y)
        for width in self._WIDTHS if y.any() else ():
            variance, axes = np.linalg.eigh(contrasts.T @ np.exp(-distance / width) @ contrasts)
            axes = contrasts @ axes
            projected = axes.T @ y
            spectrum = np.maximum(variance, 0) + _PENALTIES[:, None] * max(variance.mean(), 1e-12)
            cost = np.log(np.sum(projected**2, axis=1) @ (1 / spectrum).T) + np.log(spectrum).mean(axis=1)
            if cost.min() < best:
                best, self.width = cost.min(), np.array(width)
                self.weights = axes @ (projected / spectrum[cost.argmin(), :, None])
        self.offset = (np.exp(-distance / self.width) @ self.weights).mean(axis=0)

    def _deviation(self, Z: Array) -> Array:
        return np.asarray(np.exp(-self._distance(Z) / self.width) @ self.weights - self.offset)

    def _distance(self, Z: Array) -> Array:
        return np.asarray(cdist(_flat(Z), self.inputs, "sqeuclidean") / self.inputs.shape[1])
