"""A Bayesian regression for each line, whose coefficients change smoothly from line to line."""

import numpy as np
from scipy.linalg import lapack
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array
from rnbench.models.auto.kernel import Candidate, Folds
from rnbench.models.auto.power import power_sum
from rnbench.models.terms import Smooth, Term, line_features, ripple
from rnbench.preprocessing.scaling import reciprocal, steadied

_ROUNDS = 4
_MOST_CHANNELS = 64
_REPEAT = 0.999  # the correlation from which a channel says nothing new
_NOISE_LINES = 1.5  # the width of smoothing
_RIPPLE_REACH = 3.0  # times that of the values
_LEAST_RIPPLE = 0.02  # as a share of a channel's variance


def smooth_regression(
    Z: Array,
    y: Array,
    folds: Folds,
    least: Array,
    reach: float,
    scale_lines: bool = False,
    paths: tuple[Array, Array] | None = None,
) -> Candidate:
    """Fit centred rows by `y[line] = features[line] @ coefficients[line]`, alike over about `reach` lines.

    A channel gives two features: its value, and its ripple about the neighbouring lines. The ripple is mostly the
    scatter of that one recording, which the target shares if the two were recorded together. With `paths`, the
    regression explains what their power sum leaves. `least` is the inputs' resolution.
    """
    gain, spread = reciprocal(steadied(_spread(Z, scale_lines), least)), _spread(y, scale_lines)
    mixing = _distinct_channels(Z * gain)
    values = mixing @ (Z * gain)
    rippling = ripple(values).var(axis=(0, 2)) > _LEAST_RIPPLE * values.var(axis=(0, 2))
    features = line_features(values, rippling)
    prior = _Prior(np.exp(-1 / np.repeat([reach, _RIPPLE_REACH * reach], [len(mixing), rippling.sum()])), y.shape[1])

    def train(rows: Array, rounds: int = 0) -> list[Term]:
        base = [power_sum(Z[rows], y[rows], paths)] if paths else []
        left = y[rows] - sum(term(Z[rows]) for term in base)
        centre, level = features[:, rows].mean(axis=1, keepdims=True), left.mean(axis=0)
        problem = features[:, rows] - centre, ((left - level) * reciprocal(spread)).T
        for _ in range(rounds):
            prior.learn(*problem)
        return [*base, Smooth(gain, mixing, rippling, centre, level, prior.coefficients(*problem) * spread[:, None])]

    # The folds share the prior, which has few numbers to overfit with.
    terms, held_out = train(np.arange(len(y)), _ROUNDS), np.empty_like(y)
    for rows, others in folds:
        held_out[others] = sum(term(Z[others]) for term in train(rows))
    return Candidate(terms, held_out)


def _spread(values: Array, by_line: bool) -> Array:
    variance = values.var(axis=0)
    return np.asarray(np.sqrt(variance if by_line else variance.mean(axis=-1, keepdims=True)))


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
