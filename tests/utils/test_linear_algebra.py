import numpy as np

from rnbench.utils.linear_algebra import RidgePath, solve_ridge

FEATURES = np.random.default_rng(0).normal(size=(2, 5, 7))
RESPONSE = np.random.default_rng(1).normal(size=(2, 5, 3))


def test_the_path_agrees_with_a_direct_solution():
    path = RidgePath(FEATURES, RESPONSE)
    pseudo_inverse = solve_ridge(FEATURES.mT @ FEATURES, FEATURES.mT, 0.3)
    hat_matrix = FEATURES @ pseudo_inverse
    np.testing.assert_allclose(path.coefficients(0.3), pseudo_inverse @ RESPONSE)
    np.testing.assert_allclose(next(path.predictions(FEATURES, [0.3])), hat_matrix @ RESPONSE)
    np.testing.assert_allclose(path.leverage(FEATURES, 0.3), hat_matrix.diagonal(axis1=1, axis2=2))


def test_each_response_can_have_another_penalty():
    path = RidgePath(FEATURES, RESPONSE)
    np.testing.assert_allclose(path.coefficients(np.array([0.1, 1, 10]))[..., 2], path.coefficients(10)[..., 2])
