"""A Bayesian regression for each line, whose coefficients change smoothly from line to line."""

import numpy as np
from scipy.linalg import lapack
from scipy.ndimage import gaussian_filter1d

from rnbench.data.dataset import Array
from rnbench.data.scaling import reciprocal
from rnbench.models.auto.kernel import Folds
from rnbench.models.auto.power import PowerSum

_ROUNDS = 4
_MOST_CHANNELS = 64
_REPEAT = 0.999  # the correlation from which a channel says nothing new
_RIPPLE_LINES, _NOISE_LINES = 2.0, 1.5  # widths of smoothing
_RIPPLE_REACH = 3.0  # times that of the values
_LEAST_RIPPLE = 0.02  # as a share of a channel's variance


class SmoothRegression:
    """`y[line] = features[line] @ coefficients[line]`, where coefficients stay alike over about `reach` lines.

    A channel gives two features: its value, and its ripple about the neighbouring lines. The ripple is mostly the
    scatter of that one recording, which the target shares if the two were recorded together. With `base`, it
    explains what that leaves.
    """

    def __init__(self, reach: float, scale_lines: bool = False, base: PowerSum | None = None) -> None:
        self.reach, self.scale_lines, self.base = reach, scale_lines, base

    def fit(self, X: Array, y: Array, folds: Folds) -> Array:
        """From centred rows. Returns each row's prediction by the fold that held it out."""
        self.gain, spread = reciprocal(self._spread(X)), self._spread(y)
        self.mixing = _distinct_channels(X * self.gain)
        values = self.mixing @ (X * self.gain)
        self.rippling = _ripple(values).var(axis=(0, 2)) > _LEAST_RIPPLE * values.var(axis=(0, 2))
        features = self._features(X)
        reach = np.repeat([self.reach, _RIPPLE_REACH * self.reach], [len(self.mixing), self.rippling.sum()])
        prior = _Prior(np.exp(-1 / reach), y.shape[1])

        def train(rows: Array, rounds: int = 0) -> None:
            left = y[rows] - self.base.fit(X[rows], y[rows]).predict(X[rows]) if self.base else y[rows]
            self.centre, self.level = features[:, rows].mean(axis=1, keepdims=True), left.mean(axis=0)
            problem = features[:, rows] - self.centre, ((left - self.level) * reciprocal(spread)).T
            for _ in range(rounds):
                prior.learn(*problem)
            self.coefficients = prior.coefficients(*problem) * spread[:, None]

        # The folds share the prior, which has few numbers to overfit with.
        train(np.arange(len(y)), _ROUNDS)
        held_out = np.empty_like(y)
        for rows, others in folds:
            train(rows)
            held_out[others] = self.predict(X[others])
        train(np.arange(len(y)))
        return held_out

    def predict(self, X: Array) -> Array:
        prediction = self.level + _apply(self._features(X) - self.centre, self.coefficients).T
        return np.asarray(prediction + self.base.predict(X) if self.base else prediction)

    def _spread(self, values: Array) -> Array:
        variance = values.var(axis=0)
        return np.asarray(np.sqrt(variance if self.scale_lines else variance.mean(axis=-1, keepdims=True)))

    def _features(self, X: Array) -> Array:
        """`[lines, rows, features]`"""
        values = self.mixing @ (X * self.gain)
        return np.ascontiguousarray(np.hstack([values, _ripple(values[:, self.rippling])]).transpose(2, 0, 1))


def _ripple(values: Array) -> Array:
    return np.asarray(values - gaussian_filter1d(values, _RIPPLE_LINES))


def _apply(features: Array, coefficients: Array) -> Array:
    return np.asarray(features @ coefficients[..., None])[..., 0]


def _distinct_channels(X: Array) -> Array:
    """`[kept, channels]`: drops constant channels and repeats, or takes principal components if too many are left."""
    covariance = np.tensordot(X, X, axes=((0, 2), (0, 2)))
    gain = reciprocal(np.sqrt(np.diag(covariance)))
    repeats = np.tril(np.abs(covariance * gain * gain[:, None]) > _REPEAT, k=-1).any(axis=1)
    kept = (gain > 0) & ~repeats
    if kept.sum() <= _MOST_CHANNELS:
        return np.asarray(np.eye(len(kept))[kept])
    return np.asarray(np.linalg.eigh(covariance).eigenvectors[:, -_MOST_CHANNELS:].T)


class _Prior:
    """Each coefficient is a first-order autoregression along the lines, with a variance, its relevance, of its own."""

    def __init__(self, correlation: Array, lines: int) -> None:
        neighbours = (np.arange(lines) > 0).astype(float) + (np.arange(lines) < lines - 1)
        # The tridiagonal inverse of the correlation between lines.
        self.diagonal = (1 + (neighbours[:, None] - 1) * correlation**2) / (1 - correlation**2)
        self.beside = -correlation / (1 - correlation**2)
        self.first_guess = 0.5 / len(correlation)
        self.relevance, self.noise = np.full(len(correlation), self.first_guess), np.full(lines, 0.3)

    def coefficients(self, features: Array, targets: Array) -> Array:
        """The posterior mean, `[lines, features]`."""
        return self._solve(features, targets)[0]

    def learn(self, features: Array, targets: Array) -> None:
        """One round of MacKay's updates, which raise the evidence."""
        mean, covariance = self._solve(features, targets)
        beside = self.beside / self.relevance
        with_next = np.zeros_like(mean)
        for line in reversed(range(len(mean) - 1)):
            pull = covariance[line] * beside
            cross = -pull @ covariance[line + 1]
            covariance[line] -= cross @ pull.T
            with_next[line] = cross.diagonal()
        # How many parameters the data determine, rather than the prior.
        coupled = beside * (with_next + np.roll(with_next, 1, axis=0))
        determined = 1 - self.diagonal / self.relevance * np.einsum("lff->lf", covariance) - coupled
        size = np.sum(self.diagonal * mean**2, axis=0) + 2 * self.beside * np.sum(mean[1:] * mean[:-1], axis=0)
        self.relevance = (size + self.first_guess) / (determined.sum(axis=0) + 1)
        squares = np.sum((targets - _apply(features, mean)) ** 2, axis=1)
        freedom = np.maximum(targets.shape[1] - 1 - determined.sum(axis=1), 1)
        self.noise = gaussian_filter1d(squares, _NOISE_LINES) / gaussian_filter1d(freedom, _NOISE_LINES) + 1e-6

    def _solve(self, features: Array, targets: Array) -> tuple[Array, Array]:
        """Block-tridiagonal elimination. Returns the posterior mean, and the inverse of each pivot block."""
        blocks = features.mT @ features / self.noise[:, None, None]
        np.einsum("lff->lf", blocks)[:] += self.diagonal / self.relevance
        mean = _apply(features.mT, targets) / self.noise[:, None]
        beside = self.beside / self.relevance
        both = np.outer(beside, beside)
        for line, block in enumerate(blocks):
            if line:
                block -= both * blocks[line - 1]
                mean[line] -= beside * mean[line - 1]
            root = lapack.dtrtri(lapack.dpotrf(block)[0])[0]
            block[:] = root @ root.T
            mean[line] = block @ mean[line]
        for line in reversed(range(len(blocks) - 1)):
            mean[line] -= blocks[line] @ (beside * mean[line + 1])
        return mean, blocks
