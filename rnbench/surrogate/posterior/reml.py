"""Estimates the hyperparameters of the covariance by restricted maximum likelihood (REML) with priors.

A build is one prototype, and its spectrum is expanded in cosines along frequency. Neighbouring coefficients form a
group. They are independent, and share one covariance between the builds.

REML removes the unknown mean spectrum by using only contrasts: combinations of the builds whose weights add up to zero.
Let K be the covariance of the contrasts in one group of n cosine coefficients, and S the sum of their outer products.
The log likelihood is the sum over the groups of -(n log|K| + trace(K^-1 S)) / 2.

Hyperparameters are held as natural logarithms, and their priors are normal. A cause is a part, a design factor or a
condition, and its relevance is the hyperparameter that scales its effects.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.special import expit, logit, logsumexp, ndtri

from rnbench.data import Array
from rnbench.surrogate.posterior.prior import PRIORS, RELEVANCE_PRIOR, Builds, Prior

HYPERPARAMETER_DRAWS = 16
# The prior probability that a cause has any effect. Engineers mostly vary parts that they expect to matter.
ACTIVE_PRIOR = 0.75
# In estimating the hyperparameters, a coefficient counts as this much of an observation, but a group as at least one. A
# resonance spans many coefficients, so they are less independent than the model assumes. With few builds, the full
# likelihood would explain noise by parts.
TEMPERING = 0.3
# The cost is cubic in the number of builds, so larger data is cut to a random sample. This many are enough.
_MAX_BUILDS = 48
_MAX_STEPS = 40
_CONVERGED_GAIN = 0.01  # in the log posterior
_STEP_FRACTIONS = np.array([1, 0.5, 0.2, 0.05, 0.01])  # The best of these fractions of a step is taken.
_MAX_LOG_STEP = 3.0  # No logarithm of a hyperparameter changes by more than this in one step.
_DIFFERENCE_STEP = 1e-5  # for the derivatives of the covariance
_RELEVANCE_QUANTILES = 8  # The prior of a relevance is integrated at this many equally likely values.
_LOG_OF_NO_RELEVANCE = -30.0


class Hyperparameters(NamedTuple):
    """What the builds show of the covariance.

    Attributes:
        mode: The most probable hyperparameters, [1, hyperparameters].
        draws: Draws from the Laplace approximation of their posterior, [draws, hyperparameters].
        active: The posterior probability that each cause has any effect at all, [causes].
    """

    mode: Array
    draws: Array
    active: Array


def estimate(prior: Prior, builds: Builds, coefficients: Array) -> Hyperparameters:
    """Estimate the hyperparameters from the cosine coefficients of the builds' spectra, [builds, lines]."""
    rng = np.random.default_rng(0)
    used = np.sort(rng.permutation(len(coefficients))[:_MAX_BUILDS])
    likelihood = _Likelihood(prior, builds.take(used), coefficients[used])
    mode, precision = _fisher_scoring(likelihood)
    normals = rng.normal(size=(HYPERPARAMETER_DRAWS // 2, len(mode)))
    deviations = normals @ np.linalg.cholesky(np.linalg.inv(precision)).T
    draws = mode + np.vstack([deviations, -deviations])
    return Hyperparameters(mode[None], draws, _probabilities_of_effect(likelihood, mode))


class _Likelihood:
    """The restricted likelihood of some builds."""

    def __init__(self, prior: Prior, builds: Builds, coefficients: Array) -> None:
        self.prior = prior
        self._builds = builds
        self._sizes = prior.basis.sizes
        self._tempering = np.maximum(TEMPERING, 1 / self._sizes)
        self._contrasts = null_space(np.ones((1, len(coefficients))))  # orthonormal, [builds, builds - 1]
        # This is S of the module's equation, [groups, contrasts, contrasts].
        self._scatter = np.array([group @ group.T for group in prior.basis.split(self._contrasts.T @ coefficients)])

    def log(self, hyperparameters: Array, tempered: bool = False) -> Array:
        """Return the log likelihood of each row of hyperparameters, apart from a constant. See `TEMPERING`."""
        covariance = self._covariance(hyperparameters)
        misfit = np.einsum("dgij,gij->dg", np.linalg.inv(covariance), self._scatter)
        by_group = -(np.linalg.slogdet(covariance).logabsdet * self._sizes + misfit) / 2
        return np.asarray(by_group @ self._tempering if tempered else by_group.sum(axis=1))

    def score_and_information(self, hyperparameters: Array) -> tuple[Array, Array]:
        """Return the gradient of the tempered log likelihood, and Fisher's information matrix.

        With W_i = K^-1 dK/di, they are the sums over the groups of trace(W_i (K^-1 S - n I)) / 2 and of
        n trace(W_i W_j) / 2.
        """
        count = len(hyperparameters)
        # For forward differences, the first row changes nothing, and each later row changes one hyperparameter.
        steps = _DIFFERENCE_STEP * np.eye(count + 1, count, k=-1)
        covariance, *stepped = self._covariance(hyperparameters + steps)
        inverse = np.linalg.inv(covariance)
        W = inverse @ (stepped - covariance) / _DIFFERENCE_STEP  # [hyperparameters, groups, contrasts, contrasts]
        sizes = self._sizes[:, None, None]
        tempered = self._tempering[:, None, None] * W
        score = np.einsum("hgij,gji->h", tempered, inverse @ self._scatter - sizes * np.eye(inverse.shape[1])) / 2
        return score, (sizes * tempered).reshape(count, -1) @ W.mT.reshape(count, -1).T / 2

    def _covariance(self, hyperparameters: Array) -> Array:
        return np.asarray(self._contrasts.T @ self.prior.measured(hyperparameters, self._builds) @ self._contrasts)


def _fisher_scoring(likelihood: _Likelihood) -> tuple[Array, Array]:
    """Maximise the posterior by Newton's method with the expected Hessian. Return the mode and that precision."""
    prior_mean, prior_sd = likelihood.prior.mean_and_sd
    current = likelihood.prior.start
    for _ in range(_MAX_STEPS):
        score, information = likelihood.score_and_information(current)
        gradient = score - (current - prior_mean) / prior_sd**2
        precision = information + np.diag(prior_sd**-2.0)
        step = np.linalg.solve(precision, gradient)
        expected_gain = gradient @ step / 2
        if expected_gain < _CONVERGED_GAIN:
            break
        candidates = current + np.outer(_STEP_FRACTIONS, step / max(1, np.abs(step).max() / _MAX_LOG_STEP))
        log_prior = -np.sum(((candidates - prior_mean) / prior_sd) ** 2, axis=1) / 2
        current = candidates[np.argmax(likelihood.log(candidates, tempered=True) + log_prior)]
    return current, precision


def _probabilities_of_effect(likelihood: _Likelihood, mode: Array) -> Array:
    """Return the posterior probability that each cause has an effect, under a spike-and-slab prior on its relevance.

    The Bayes factor compares the likelihood averaged over the relevance's prior (the slab) with that for a relevance of
    zero (the spike). The other hyperparameters stay at their mode. All lines count, so the evidence is far stronger
    than that of any one band.
    """
    quantiles = ndtri((np.arange(_RELEVANCE_QUANTILES) + 0.5) / _RELEVANCE_QUANTILES)
    relevances = [_LOG_OF_NO_RELEVANCE, *(np.log(RELEVANCE_PRIOR.median) + RELEVANCE_PRIOR.sd * quantiles)]
    log_bayes_factors = []
    for index in range(len(PRIORS), len(mode)):
        candidates = np.tile(mode, (len(relevances), 1))
        candidates[:, index] = relevances
        spike, *slab = likelihood.log(candidates)
        log_bayes_factors.append(logsumexp(slab) - np.log(len(slab)) - spike)
    return np.asarray(expit(logit(ACTIVE_PRIOR) + np.array(log_bayes_factors)))
