"""A minimal estimator with scikit-learn's interface, which tests register as a user's model."""

import numpy as np


class Mean:
    """Predicts the mean of the training spectra, whatever the inputs."""

    def fit(self, X, y):
        self.level = y.mean(axis=0)

    def predict(self, X):
        return np.tile(self.level, (len(X), 1))


# The estimator as source text for plugin files, because Ray's workers cannot import the tests.
MEAN_SOURCE = """
class Mean:
    def fit(self, X, y):
        self.level = y.mean(axis=0)

    def predict(self, X):
        return self.level + 0 * X[:, 0]
"""
