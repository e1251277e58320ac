import numpy as np
import pytest
from scipy.linalg import block_diag

from rnbench.models.autoregression import AutoregressivePrior, Posterior

FEATURES = 2


@pytest.mark.parametrize("lines", [1, 4])
@pytest.mark.parametrize("imaginary", [0, 1j])
def test_the_posterior_agrees_with_dense_algebra(lines, imaginary):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(lines, 3, FEATURES)) + imaginary * rng.normal(size=(lines, 3, FEATURES))
    gram = X.conj().mT @ X
    right_hand_side = X.conj().sum(axis=1)
    correlation = rng.uniform(0.3, 0.8, (lines - 1, FEATURES)) + 0.4 * imaginary
    prior = AutoregressivePrior(np.array([0.5, 2.0]), rng.uniform(0.5, 2, lines), correlation)

    prior_covariance = np.zeros((lines, FEATURES, lines, FEATURES), dtype=complex)
    for later, earlier in zip(*np.tril_indices(lines), strict=True):
        block = np.diag(prior.variance * prior.scale[later] * prior.scale[earlier] * correlation[earlier:later].prod(0))
        prior_covariance[later, :, earlier] = block
        prior_covariance[earlier, :, later] = block.conj()
    prior_precision = np.linalg.inv(prior_covariance.reshape(lines * FEATURES, -1))
    covariance = np.linalg.inv(block_diag(*gram) + prior_precision)
    effective = 1 - (prior_precision @ covariance).diagonal().real.reshape(lines, FEATURES)

    posterior = Posterior(prior, gram, right_hand_side)
    np.testing.assert_allclose(posterior.mean.ravel(), covariance @ right_hand_side.ravel())
    np.testing.assert_allclose(posterior.effective_parameters(), effective)
    estimate = posterior.estimate_effective_parameters(posterior.draw_deviations(20_000))
    np.testing.assert_allclose(estimate, effective.sum(axis=0), atol=0.05)


def test_an_indefinite_precision_is_an_error():
    prior = AutoregressivePrior(np.ones(1), np.ones(2), np.zeros((1, 1)))
    with pytest.raises(np.linalg.LinAlgError):
        Posterior(prior, np.full((2, 1, 1), -2.0), np.ones((2, 1)))
