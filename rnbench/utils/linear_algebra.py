"""Ridge regression, for one problem or for a batch of problems, such as one for each frequency of a spectrum.

Ridge regression finds the coefficients b that minimise |response - features @ b|^2 + penalty |b|^2:

    b = (features.T @ features + penalty I)^-1 features.T @ response

Use `solve_ridge` when the penalty is known, and `RidgePath` to try many penalties. Neither fits an intercept, so
centre the data first. A leading `...` in a shape stands for the batch dimensions.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from rnbench.utils.arrays import Array


def solve_ridge(gram: Array, right_hand_side: Array, penalty: float | Array) -> Array:
    """Solve the normal equations of ridge regression: (gram + diag(penalty)) b = right_hand_side.

    Args:
        gram: The products of the features with each other, [..., features, features]. They may be complex.
        right_hand_side: The products of the features with the responses, [..., features, responses].
        penalty: One number, one for each feature [features], or one for each problem [..., 1, 1].

    Returns:
        The coefficients b, [..., features, responses].
    """
    return np.linalg.solve(gram + penalty * np.eye(gram.shape[-1]), right_hand_side)


class RidgePath:
    """The ridge regressions of real data for any number of penalties, from one eigendecomposition.

    With features.T @ features = V diag(eigenvalues) V.T, the coefficients are

        b = V diag(1 / (eigenvalues + penalty)) V.T features.T @ response

    so a further penalty costs only a matrix product. Penalties must be positive.

    Args:
        features: Centred inputs, [..., rows, features].
        response: The values to predict, [..., rows, responses].
    """

    def __init__(self, features: Array, response: Array) -> None:
        self._eigenvalues, self._eigenvectors = np.linalg.eigh(features.mT @ features)
        self._projected_response = self._eigenvectors.mT @ (features.mT @ response)

    def coefficients(self, penalty: float | Array) -> Array:
        """Return the coefficients [..., features, responses], for one penalty or for penalties [responses]."""
        return np.asarray(self._eigenvectors @ self._rotated_coefficients(penalty))

    def predictions(self, features: Array, penalties: Iterable[float]) -> Iterator[Array]:
        """Yield the predictions [..., rows, responses] for `features` [..., rows, features], penalty by penalty."""
        rotated_features = features @ self._eigenvectors
        for penalty in penalties:
            yield rotated_features @ self._rotated_coefficients(penalty)

    def leverage(self, features: Array, penalty: float) -> Array:
        """Return the diagonal of the hat matrix, [..., rows], given the training `features`.

        A row's leverage is the weight that its measured response has in its fitted response.
        """
        rotated_features = features @ self._eigenvectors
        return np.asarray(np.sum(rotated_features**2 / (self._eigenvalues[..., None, :] + penalty), axis=-1))

    def _rotated_coefficients(self, penalty: float | Array) -> Array:
        """Return V.T @ b, the coefficients in the basis of the eigenvectors."""
        return np.asarray(self._projected_response / (self._eigenvalues[..., None] + penalty))
