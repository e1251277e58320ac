"""Learns how far the effects that other data shows carry over to the new vehicle (recursive co-kriging).

A source is such data: an earlier vehicle, or CAE results. A build is one prototype, a cause is a part or a design
factor, and a point holds the standardised values of the causes. Each source has a Gaussian process of its own. Its
effects are that process's mean at a point, minus the source's mean spectrum. They are split along frequency into a
broad part and fine detail, because resonances lie at slightly different frequencies in another vehicle. Then

    spectrum(x) = sum over the sources of (a broad(x) + b fine(x)) + the new vehicle's own Gaussian process

The weights a and b say how far a source is trusted. A source is either related or not, which gives them a mixture of
two normal priors. They are estimated by generalised least squares, from two kinds of evidence:

- The differences between the new builds.
- Their mean spectrum minus that of the sources. Even one build shows whether a source's effects point the right way,
  because the difference between two vehicles' mean spectra has no reason to resemble those effects.

The posterior variance of each source's process, times its squared weights, is added to that of the new vehicle's own.

A spectrum is expanded in cosines along frequency, and neighbouring coefficients form a group (see `basis`). The
wavenumber says how fast a cosine oscillates, in radians per Hz.

This is a multi-fidelity model after Kennedy and O'Hagan (2000), as the manual of the R package approximator describes:
https://rdrr.io/cran/approximator/man/approximator.package.html
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import null_space
from scipy.special import softmax

from rnbench.data import Array
from rnbench.surrogate.posterior import reml
from rnbench.surrogate.posterior.basis import CosineBasis
from rnbench.surrogate.posterior.kriging import Kriging
from rnbench.surrogate.posterior.measurements import Measurements

# These values were chosen on simulated vehicles. Each pair is for the broad part and the fine detail.
RELATED_PRIOR = 0.6  # the prior probability that a source is related
_RELATED_MEAN = np.array([0.8, 0.25])  # Several related sources share these weights equally.
_RELATED_SD = np.array([0.2, 0.3])
_UNRELATED_SD = np.array([0.5, 0.2])  # about a mean of zero
_BROAD_LENGTH_HZ = 4.0  # The broad part is the effects after a low-pass filter 1 / (1 + (wavenumber * length)^2).
_MEAN_DIFFERENCE_LENGTH_HZ = 10.0  # the correlation length of the difference between two vehicles' mean spectra
# In the differences between builds, a cosine coefficient counts as this much of an observation. A resonance spans many
# coefficients, so they are less independent than the model assumes.
_TEMPERING = 0.5
# A source that varied its causes little has its variance scaled up to that of a usual campaign. It counts as having at
# least this fraction of the usual variance of the causes.
_MIN_VARIANCE_RATIO = 0.05
_EPSILON = 1e-12


class SourceProcess:
    """The Gaussian process of one source.

    Args:
        measurements: The source's builds.
        columns: A matrix of zeros and ones that turns the new vehicle's points into the source's, [new columns, source
            columns]. The two differ in the columns for conditions, such as the temperature of a test day.

    Attributes:
        mean_spectrum: The mean of the source's builds in dB, [lines].
        line_variance: The variance in dB² of each line between builds, if they varied all causes by the usual amount.
        designs: The source's points minus their mean, in the new vehicle's columns, [builds, new columns].
        active_by_column: The probability that the cause of each of the new vehicle's columns has an effect here.
    """

    def __init__(self, measurements: Measurements, columns: Array) -> None:
        builds = measurements.builds
        spectra = measurements.spectra
        self._basis = CosineBasis(spectra, measurements.freq)
        self._low_pass = 1 / (1 + (self._basis.wavenumbers * _BROAD_LENGTH_HZ) ** 2)  # [groups]
        self.mean_spectrum = spectra.mean(axis=0)
        prior = measurements.prior(self._basis)
        hyperparameters = reml.estimate(prior, builds, self._basis.coefficients(spectra - self.mean_spectrum))
        self._process = Kriging(prior, hyperparameters.mode, builds, spectra)

        # In a usual campaign, the columns of each cause have a total variance of one.
        column_variances = builds.points.var(axis=0) * columns.any(axis=0)
        cause_count = len(np.unique(measurements.cause_of_column[columns.any(axis=0)]))
        variance_ratio = np.clip(column_variances.sum() / cause_count, _MIN_VARIANCE_RATIO, 1)
        self.line_variance = self._basis.line_sd**2 / variance_ratio
        was_varied = column_variances > _EPSILON
        # The source says nothing of a cause that it never varied, so that cause keeps the value that it had there.
        self._columns = columns * was_varied
        self._fixed_values = builds.points.mean(axis=0) * ~was_varied
        self.designs = (builds.points - builds.points.mean(axis=0)) @ columns.T
        self.active_by_column = self._columns @ hyperparameters.active[measurements.cause_of_column]

    def effects(self, points: Array) -> Array:
        """Return the broad part and the fine detail of the effects in dB, [2, points, lines]."""
        basis = self._basis
        effects = self._process.mean(self._source_points(points))[0] - self.mean_spectrum
        broad = basis.deviations(basis.coefficients(effects) * self._low_pass[basis.group])
        return np.array([broad, effects - broad])

    def covariance(self, points: Array, weights: Array, basis: CosineBasis) -> Array:
        """Return the posterior covariance of one coefficient of the weighted effects, [groups, points, points].

        Args:
            points: Points of the new vehicle, [points, columns].
            weights: The weights of the broad part and of the fine detail.
            basis: The new vehicle's basis, whose unit the result has.
        """
        gain = weights[0] * self._low_pass + weights[1] * (1 - self._low_pass)
        unit_ratio = np.mean((self._basis.line_sd / basis.line_sd) ** 2)
        covariance = self._process.covariance(self._source_points(points))[0]
        return np.asarray(unit_ratio * gain[:, None, None] ** 2 * covariance)

    def _source_points(self, points: Array) -> Array:
        return np.asarray(points @ self._columns + self._fixed_values)


@dataclass(frozen=True)
class Trust:
    """The posterior of the weights: a mixture with one normal component for each choice of the related sources.

    The axis `weights` has a and b of each source in turn. Without sources it is empty, and so nothing is added.

    Attributes:
        sources: The sources.
        is_related: Whether each source is related in each component, [components, sources].
        probabilities: The probability of each component, [components].
        means: The components' means, [components, weights].
        covariances: Their covariances, [components, weights, weights].
    """

    sources: Sequence[SourceProcess]
    is_related: Array
    probabilities: Array
    means: Array
    covariances: Array

    @classmethod
    def before_evidence(cls, sources: Sequence[SourceProcess]) -> "Trust":
        """Return the prior."""
        is_related = np.array(list(product([True, False], repeat=len(sources))), dtype=bool)
        probabilities = np.where(is_related, RELATED_PRIOR, 1 - RELATED_PRIOR).prod(axis=1)
        share = is_related / np.maximum(1, is_related.sum(axis=1, keepdims=True))
        means = (share[..., None] * _RELATED_MEAN).reshape(len(is_related), -1)
        sd = np.where(is_related[..., None], _RELATED_SD, _UNRELATED_SD).reshape(len(is_related), -1)
        return cls(sources, is_related, probabilities, means, sd[..., None] ** 2 * np.eye(sd.shape[1]))

    @property
    def weights(self) -> Array:
        """The posterior mean, [weights]."""
        return np.asarray(self.probabilities @ self.means)

    @property
    def related(self) -> Array:
        """The probability that each source is related, [sources]."""
        return np.asarray(self.probabilities @ self.is_related)

    def effects(self, points: Array) -> Array:
        """Return what each weight multiplies, in dB, [weights, points, lines]."""
        return np.concatenate([source.effects(points) for source in self.sources])

    def trend(self, points: Array) -> Array | float:
        """Return the weighted sum of the sources' effects in dB, [points, lines]."""
        return np.tensordot(self.weights, self.effects(points), 1) if self.sources else 0.0

    def covariance_of_trend(self, points: Array, basis: CosineBasis) -> Array | float:
        """Return what the sources' own uncertainty adds to one coefficient's covariance, [groups, points, points]."""
        pairs = zip(self.sources, self.weights.reshape(-1, 2), strict=True)
        return sum(source.covariance(points, weights, basis) for source, weights in pairs)

    def draw_errors(self, count: int) -> Array:
        """Draw the weights minus their mean, [count, weights]. Every call uses the same random numbers."""
        rng = np.random.default_rng(4)
        component = rng.choice(len(self.probabilities), count, p=self.probabilities)
        normals = rng.normal(size=(count, len(self.weights), 1))
        draws = self.means[component] + (np.linalg.cholesky(self.covariances)[component] @ normals)[..., 0]
        return np.asarray(draws - self.weights)


def estimate_trust(
    sources: Sequence[SourceProcess], basis: CosineBasis, covariance: Array, points: Array, spectra: Array
) -> Trust:
    """Update the prior of the weights by Bayesian linear regression.

    Args:
        sources: The sources, of which there is at least one.
        basis: The cosine basis of the new vehicle.
        covariance: The covariance of one coefficient between the new builds, under their own Gaussian process,
            [groups of coefficients, builds, builds].
        points: The new builds' points, [builds, columns].
        spectra: Their spectra in dB, [builds, lines].
    """
    prior = Trust.before_evidence(sources)
    # Row 0 is the response, and the others are the regressors, [1 + weights, builds, coefficients].
    mean_of_sources = np.mean([source.mean_spectrum for source in sources], axis=0)
    rows = basis.coefficients(np.concatenate([[spectra - mean_of_sources], prior.effects(points)]))
    differences = _whitened_differences(rows, basis, covariance)

    # The variance of the mean difference depends on the weights. It is first taken with weights of zero.
    weights = np.zeros_like(prior.weights)
    for _ in range(2):
        observations = np.hstack([differences, _whitened_means(rows.mean(axis=1), basis, weights)])
        trust = _updated(prior, regressors=observations[1:], response=observations[0])
        weights = trust.weights
    return trust


def _whitened_differences(rows: Array, basis: CosineBasis, covariance: Array) -> Array:
    """Turn `rows`, [rows, builds, coefficients], into independent differences between builds with unit variance."""
    contrasts = null_space(np.ones((1, rows.shape[1])))  # orthonormal weights that add up to zero
    whitening = np.linalg.solve(np.linalg.cholesky(contrasts.T @ covariance @ contrasts), contrasts.T)
    by_group = [matrix @ group for matrix, group in zip(whitening, basis.split(rows), strict=True)]
    return np.asarray(np.sqrt(_TEMPERING) * np.concatenate(by_group, axis=-1).reshape(len(rows), -1))


def _whitened_means(means: Array, basis: CosineBasis, weights: Array) -> Array:
    """Scale the builds' means, [1 + weights, coefficients], so that the residual at these weights has unit variance.

    The overall level is left out, because another vehicle may be louder by any amount.
    """
    density = basis.density(np.array([[_MEAN_DIFFERENCE_LENGTH_HZ]]))[0, basis.group]
    scaled = (means / np.sqrt(density))[:, 1:]
    residual = scaled[0] - weights @ scaled[1:]
    return np.asarray(scaled / np.sqrt(residual @ residual / max(1, len(residual)) + _EPSILON))


def _updated(prior: Trust, regressors: Array, response: Array) -> Trust:
    """Update each normal component, and its probability by its marginal likelihood. The noise has unit variance.

    The `regressors` are [weights, observations], and the `response` is [observations].
    """
    covariances = np.linalg.inv(regressors @ regressors.T + np.linalg.inv(prior.covariances))
    residuals = response - prior.means @ regressors  # [components, observations]
    scores = residuals @ regressors.T  # [components, weights]
    steps = (covariances @ scores[..., None])[..., 0]
    misfit = np.sum(residuals**2, axis=1) - np.sum(scores * steps, axis=1)
    log_volume_ratio = np.linalg.slogdet(covariances).logabsdet - np.linalg.slogdet(prior.covariances).logabsdet
    probabilities = softmax(np.log(prior.probabilities) + (log_volume_ratio - misfit) / 2)
    return Trust(prior.sources, prior.is_related, probabilities, prior.means + steps, covariances)
