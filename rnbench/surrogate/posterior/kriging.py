"""Ordinary kriging: the prediction of a Gaussian process whose constant mean is unknown.

Let K be the covariance of the n measured builds, and k that between them and a new point. The best linear unbiased
prediction is a weighted sum of the builds, whose weights add up to one:

    w = 1 / n + P (k - K 1 / n),    P = Q (Q' K Q)^-1 Q'

The columns of Q span the contrasts, which are the weights that add up to zero. Each group of cosine coefficients has
its own K, and so has each draw of the hyperparameters. A point holds the standardised values of a design.

A build is one prototype, and a family is a group of related builds. The true spectrum of a design has no drift, family
effect or noise. `basis` explains the coefficients and their groups.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import null_space

from rnbench.data import Array
from rnbench.surrogate.posterior.prior import Builds, Prior


def _no_trend(points: Array) -> float:
    return 0.0


class Kriging:
    """Predicts spectra from measured builds.

    Args:
        prior: The covariance function.
        hyperparameters: Its hyperparameters, [draws, hyperparameters].
        builds: The measured builds.
        spectra: Their spectra in dB, [builds, lines].
        trend: A known part of the spectra in dB, as a function of the points. The process models the rest.
        with_nuisance: Whether to allow for drift and families. Without it, their effects may be put down to parts.
    """

    def __init__(
        self,
        prior: Prior,
        hyperparameters: Array,
        builds: Builds,
        spectra: Array,
        trend: Callable[[Array], Array | float] = _no_trend,
        with_nuisance: bool = True,
    ) -> None:
        self._prior = prior
        self.hyperparameters = hyperparameters
        self._builds = builds
        self._trend = trend
        residuals = spectra - trend(builds.points)
        self._mean_spectrum = residuals.mean(axis=0)
        self._coefficients = prior.basis.split(prior.basis.coefficients(residuals - self._mean_spectrum))
        self._covariance = prior.measured(hyperparameters, builds, with_nuisance)  # K
        contrasts = null_space(np.ones((1, len(spectra))))
        self._projection = contrasts @ np.linalg.inv(contrasts.T @ self._covariance @ contrasts) @ contrasts.T  # P

    def mean(self, points: Array) -> Array:
        """Return the posterior mean of the designs' true spectra in dB, [draws, points, lines]."""
        return self._weighted_sum(self._weights(self._signal_covariance_with_builds(points))) + self._trend(points)

    def measured_mean(self, new: Builds) -> Array:
        """Return the posterior mean of what would be measured on other builds, with their drift and their families."""
        nuisance = self._prior.nuisance(self.hyperparameters, new, self._builds)
        weights = self._weights(self._signal_covariance_with_builds(new.points) + nuisance)
        return self._weighted_sum(weights) + self._trend(new.points)

    def covariance(self, points: Array) -> Array:
        """Return the posterior covariance of one coefficient of the true spectra, [draws, groups, points, points]."""
        cross_covariance = self._signal_covariance_with_builds(points)
        weights = self._weights(cross_covariance)
        explained = weights @ cross_covariance.mT
        prior_covariance = self._prior.signal(self.hyperparameters, points, points)
        return np.asarray(prior_covariance - explained - explained.mT + weights @ self._covariance @ weights.mT)

    def _signal_covariance_with_builds(self, points: Array) -> Array:
        """Return k for the true spectra at the points, [draws, groups, points, builds]."""
        return self._prior.signal(self.hyperparameters, points, self._builds.points)

    def _weights(self, cross_covariance: Array) -> Array:
        """Return the weights, [draws, groups, points, builds], given the covariance k in the same shape."""
        relative_to_mean = cross_covariance - self._covariance.mean(axis=2, keepdims=True)
        return np.asarray(1 / cross_covariance.shape[-1] + relative_to_mean @ self._projection)

    def _weighted_sum(self, weights: Array) -> Array:
        by_group = [weights[:, group] @ coefficients for group, coefficients in enumerate(self._coefficients)]
        return np.asarray(self._mean_spectrum + self._prior.basis.deviations(np.concatenate(by_group, axis=-1)))
