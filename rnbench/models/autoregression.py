"""Bayesian linear regression for each spectral line, with coefficients that change smoothly from line to line.

The smooth regression of `auto` uses it with real values, and the transfer path model with complex values. A few
builds cannot determine the coefficients of one line, so neighbouring lines share their evidence through the prior.

Under the prior, the coefficients of each feature f are a first-order autoregression, AR(1), along the lines l:

    b[l, f] = sqrt(variance[f]) scale[l] u[l, f]
    u[l + 1, f] = correlation[l, f] u[l, f] + sqrt(1 - |correlation[l, f]|^2) e[l + 1, f]

where u[0, f] and the innovations e are independent with unit variance. The prior precision (inverse covariance) then
links only neighbouring lines, so the posterior of all lines is one banded linear system.

Each feature has a separate variance, which is learnt by maximising the evidence (automatic relevance determination).

A line is one frequency, and a build is one tested vehicle configuration. The evidence is the marginal likelihood, and
^H is the conjugate transpose.

References:
    D. J. C. MacKay, "Bayesian Interpolation", 1992, and M. E. Tipping, "Sparse Bayesian Learning and the Relevance
    Vector Machine", 2001. `sklearn.linear_model.BayesianRidge` applies their updates without the autoregression.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded, get_lapack_funcs

from rnbench.data import Array


@dataclass(frozen=True)
class AutoregressivePrior:
    """The AR(1) prior of the coefficients.

    Attributes:
        variance: The prior variance of each feature's coefficients, [features].
        scale: A factor on the standard deviation at each line, shared by all features, [lines].
        correlation: The correlation of each line's coefficient with that of the next line, [lines - 1, features], or
            [lines - 1, 1] if the features share it. Its magnitude is below 1. It is complex for complex coefficients.
    """

    variance: Array
    scale: Array
    correlation: Array

    def precision(self) -> tuple[Array, Array]:
        """Return each feature's tridiagonal precision matrix.

        Returns:
            The diagonal [lines, features], and the entries below it [lines - 1, features].
        """
        diagonal, below = self._whitening()
        # The precision is W^H W / variance, for the bidiagonal whitening matrix W. Its last column has no entry below.
        squares_below = np.pad(np.abs(below) ** 2, ((0, 1), (0, 0)))
        return (diagonal**2 + squares_below) / self.variance, diagonal[1:] * below / self.variance

    def innovation_squares(self, coefficients: Array) -> Array:
        """Return the sum over the lines of the squared innovations, each of which has the feature's prior variance.

        Args:
            coefficients: The coefficients b, [..., lines, features].

        Returns:
            The sums of variance |e|^2, [..., features].
        """
        diagonal, below = self._whitening()
        innovations = diagonal * coefficients
        innovations[..., 1:, :] += below * coefficients[..., :-1, :]
        return np.asarray(np.sum(np.abs(innovations) ** 2, axis=-2))

    def _whitening(self) -> tuple[Array, Array]:
        """Return the diagonal and the entries below it of the matrix that converts coefficients to innovations."""
        innovation_size = np.sqrt(1 - np.abs(self.correlation) ** 2)
        scale = self.scale[:, None]
        # The first line has no predecessor, so its innovation is its whole coefficient, with a size of 1.
        diagonal = 1 / (np.pad(innovation_size, ((1, 0), (0, 0)), constant_values=1) * scale)
        below = -self.correlation / (innovation_size * scale[:-1])
        return diagonal, below


class Posterior:
    """The Gaussian posterior of the coefficients of all lines, by a banded Cholesky factorisation.

        precision = block_diagonal(gram) + prior precision
        mean = precision^-1 right_hand_side

    Args:
        prior: The prior of the coefficients.
        gram: X^H X divided by the noise variance, for each line's features X, [lines, features, features].
        right_hand_side: X^H y divided by the noise variance, for each line's response y, [lines, features].

    Attributes:
        prior: The prior that was given.
        mean: The posterior mean of the coefficients, [lines, features].

    Raises:
        numpy.linalg.LinAlgError: If the precision is not positive definite.
    """

    def __init__(self, prior: AutoregressivePrior, gram: Array, right_hand_side: Array) -> None:
        self.prior = prior
        lines, features = right_hand_side.shape
        prior_diagonal, prior_below = prior.precision()
        # The unknowns are ordered by line, and within a line by feature. In LAPACK's band storage,
        # band[line, feature, k] is the entry of the precision that lies k rows below that unknown's diagonal entry.
        band = np.zeros((lines, features, features + 1), dtype=np.result_type(gram, prior_below))
        for feature in range(features):
            band[:, feature, : features - feature] = gram[:, feature:, feature]
        band[:, :, 0] += prior_diagonal
        # The same feature at the next line is `features` unknowns further on.
        band[:-1, :, features] = prior_below
        band = band.reshape(-1, features + 1).T
        self._cholesky = cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False)
        mean = cho_solve_banded((self._cholesky, True), right_hand_side.ravel(), check_finite=False)
        self.mean: Array = mean.reshape(lines, features)

    def draw_deviations(self, count: int) -> Array:
        """Draw from the posterior minus its mean, [count, lines, features]. Every call gives the same draws.

        If the precision is L L^H and z is white noise, then L^-H z has the posterior's covariance.
        """
        rng = np.random.default_rng(0)
        if np.iscomplexobj(self._cholesky):
            noise = rng.normal(size=(count, self.mean.size, 2)).view(complex)[..., 0] / np.sqrt(2)
        else:
            noise = rng.normal(size=(count, self.mean.size))
        solve_banded_triangular = get_lapack_funcs("tbtrs", [self._cholesky])
        deviations, status = solve_banded_triangular(self._cholesky, noise.T, uplo="L", trans="C")
        if status:
            raise np.linalg.LinAlgError(f"LAPACK's tbtrs failed with status {status}")
        return np.reshape(deviations.T, (count, *self.mean.shape))

    def effective_parameters(self) -> Array:
        """Return how far the data, and not the prior, determine each coefficient, [lines, features].

        This is MacKay's gamma = 1 - diag(prior precision @ posterior covariance). The prior precision is tridiagonal,
        so only the covariances within a line and between neighbouring lines are needed. They follow from a backward
        recursion, where P[l] is the covariance of line l given line l + 1 and C[l] is the precision between the two:

            G = P[l] C[l]
            covariance[l, l + 1] = -G covariance[l + 1, l + 1]
            covariance[l, l] = P[l] - covariance[l, l + 1] G^H
        """
        prior_diagonal, prior_below = self.prior.precision()
        # It starts as P, [lines, features, features], and the loop turns it into each line's covariance, in place.
        covariance = self._conditional_covariances()
        gains = covariance[:-1] * prior_below.conj()[:, None, :]
        gains_adjoint = gains.conj().mT
        covariance_with_next = np.empty_like(prior_below, dtype=covariance.dtype)
        for line in reversed(range(len(gains))):
            between_lines = -gains[line] @ covariance[line + 1]
            covariance[line] -= between_lines @ gains_adjoint[line]
            covariance_with_next[line] = between_lines.diagonal()
        determined_by_prior = prior_diagonal * covariance.diagonal(axis1=1, axis2=2).real
        from_neighbour = (prior_below * covariance_with_next).real
        # The entry between two lines adds to the diagonal at both of them.
        determined_by_prior[:-1] += from_neighbour
        determined_by_prior[1:] += from_neighbour
        return np.asarray(1 - determined_by_prior)

    def estimate_effective_parameters(self, deviations: Array) -> Array:
        """Estimate `effective_parameters`, summed over the lines, by Monte Carlo. This is cheaper with many features.

        Args:
            deviations: The result of `draw_deviations`, [draws, lines, features].

        Returns:
            The estimate for each feature, [features]. Sampling error can make it negative.
        """
        determined_by_prior = self.prior.innovation_squares(deviations).mean(axis=0) / self.prior.variance
        return np.asarray(len(self.mean) - determined_by_prior)

    def _conditional_covariances(self) -> Array:
        """Return (D D^H)^-1 for each line's diagonal block D of the Cholesky factor, [lines, features, features]."""
        lines, features = self.mean.shape
        band = self._cholesky.T.reshape(lines, features, features + 1)
        adjoint_blocks = np.zeros((lines, features, features), dtype=band.dtype)
        for feature in range(features):
            adjoint_blocks[:, feature, feature:] = band[:, feature, : features - feature].conj()
        invert_triangular = get_lapack_funcs("trtri", [adjoint_blocks])
        inverses = np.empty_like(adjoint_blocks)
        for line, block in enumerate(adjoint_blocks):
            inverses[line], status = invert_triangular(block)
            if status:
                raise np.linalg.LinAlgError(f"LAPACK's trtri failed with status {status}")
        return np.asarray(inverses @ inverses.conj().mT)


def update_variance(innovation_squares: Array, effective_parameters: Array, first_guess: float | Array) -> Array:
    """Return the prior variances after one of MacKay's updates, which raise the evidence.

        variance = (innovation_squares + first_guess) / (effective_parameters + 1)

    The first guess counts as one more observation, so that a variance never reaches zero.

    Args:
        innovation_squares: `AutoregressivePrior.innovation_squares` of the posterior mean, [features].
        effective_parameters: The number of each feature's coefficients that the data determine, [features].
        first_guess: The variance that is expected without data, one number or [features].
    """
    return np.asarray((innovation_squares + first_guess) / (effective_parameters + 1))
