"""A complex Bayesian regression for each line, whose coefficients turn and change smoothly from line to line."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded, lapack
from scipy.ndimage import gaussian_filter1d

from rnbench.data import Array

_FIRST_CORRELATION, _MOST_CORRELATION = 0.8, 0.995
_DRAWS = 4
_SIZE_REACH, _TURN_REACH = 0.5, 1.0  # lines


@dataclass(frozen=True)
class Prior:
    """Each path's transfer is a first-order autoregression along the lines, times a size for the path and the line."""

    expected: Array  # [paths]: their variances before any evidence
    variance: Array  # [paths]
    size: Array  # [lines]: all paths share the body's resonances
    correlation: Array  # [lines - 1], complex: sound takes time to arrive, so its phase falls with frequency

    @classmethod
    def first(cls, expected: Array, lines: int) -> Self:
        return cls(expected, expected, np.ones(lines), np.full(lines - 1, _FIRST_CORRELATION, dtype=complex))

    @property
    def bidiagonal(self) -> tuple[Array, Array]:
        """The two diagonals of the matrix that turns a path's transfers into independent steps."""
        step = np.sqrt(1 - np.abs(self.correlation) ** 2)
        return 1 / (np.append(1, step) * self.size), -self.correlation / (step * self.size[:-1])

    def steps(self, transfer: Array) -> Array:
        """The sum of their squares for each path, from `transfer[..., lines, paths]`."""
        diagonal, below = self.bidiagonal
        steps = diagonal[:, None] * transfer
        steps[..., 1:, :] += below[:, None] * transfer[..., :-1, :]
        return np.asarray(np.sum(np.abs(steps) ** 2, axis=-2))


class Posterior:
    """Of the normal equations `gram[lines, paths, paths]` and `pull[lines, paths]`. All lines are one banded system."""

    def __init__(self, prior: Prior, gram: Array, pull: Array) -> None:
        self.prior, (lines, paths), (diagonal, below) = prior, pull.shape, prior.bidiagonal
        band = np.zeros((lines, paths, paths + 1), dtype=complex)
        for path in range(paths):
            band[:, path, : paths - path] = gram[:, path:, path]
        band[:, :, 0] += (diagonal**2 + np.append(np.abs(below) ** 2, 0))[:, None] / prior.variance
        band[:-1, :, paths] = (diagonal[1:] * below)[:, None] / prior.variance
        self._root = cholesky_banded(band.reshape(-1, paths + 1).T, overwrite_ab=True, lower=True, check_finite=False)
        self.mean: Array = cho_solve_banded((self._root, True), pull.ravel(), check_finite=False).reshape(pull.shape)

    def deviations(self, count: int) -> Array:
        """Draws about the mean, `[count, lines, paths]`. They are the same every time."""
        noise = np.random.default_rng(0).normal(size=(count, self.mean.size, 2)).view(complex)[..., 0] / np.sqrt(2)
        return np.reshape(lapack.ztbtrs(self._root, noise.T, uplo="L", trans="C")[0].T, (count, *self.mean.shape))

    def better_prior(self) -> Prior:
        """One round of MacKay's updates, with draws in place of the covariance."""
        prior, deviations = self.prior, self.deviations(_DRAWS)
        # How many of a path's transfers the data determine, rather than the prior.
        determined = np.maximum(len(self.mean) - prior.steps(deviations).mean(axis=0) / prior.variance, 0.5)
        squares = prior.steps(self.mean)
        variance = (squares + prior.expected * squares.sum() / (prior.expected @ determined)) / (determined + 1)
        draws = (self.mean + deviations) * np.sqrt(determined / variance)
        energy = np.sum(np.abs(draws) ** 2, axis=(0, 2))
        size = gaussian_filter1d(energy, _SIZE_REACH)
        alike = np.sum(draws[:, 1:] * draws[:, :-1].conj(), axis=(0, 2)) / np.sqrt(energy[1:] * energy[:-1])
        correlation = _MOST_CORRELATION * (gaussian_filter1d(alike, _TURN_REACH) if len(alike) else alike)
        return Prior(prior.expected, variance, np.sqrt(size / size.mean()), correlation)
