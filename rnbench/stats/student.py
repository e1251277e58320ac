"""Student's t inference for a mean, on which the other tests of this package build.

A split is one division of a dataset into training and test sets. Cross-validation splits share their training data, so
their scores are correlated and the ordinary standard error is too small. `corrected_t` corrects it.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit  # The CDF of Student's t distribution, and its inverse.

from rnbench.data import Array

# The confidence level of all intervals: the conventional 95 %.
CONFIDENCE_LEVEL = 0.95
# The significance level of all tests.
ALPHA = 1 - CONFIDENCE_LEVEL


@dataclass(frozen=True)
class Estimate:
    """An estimated mean whose sampling error follows Student's t distribution.

    The attributes are arrays of one shape, so an instance can hold many estimates.

    Attributes:
        mean: The estimate.
        error: Its standard error, in the unit of `mean`. NaN if there are too few values to estimate it.
        df: The degrees of freedom.
    """

    mean: Array
    error: Array
    df: Array

    @property
    def t(self) -> Array:
        """The t statistic against a true mean of zero: mean / error."""
        return self._in_standard_errors(self.mean)

    @property
    def p(self) -> Array:
        """The two-sided p-value against a true mean of zero."""
        p_value: Array = 2 * stdtr(self.df, -np.abs(self.t))
        return p_value

    def interval(self, level: float = CONFIDENCE_LEVEL) -> tuple[Array, Array]:
        """Return the lower and upper ends of the two-sided confidence interval at `level`."""
        half_width = self.error * stdtrit(self.df, (1 + level) / 2)
        return self.mean - half_width, self.mean + half_width

    def probabilities(self, margin: float) -> tuple[Array, Array, Array]:
        """Return the probabilities that the true mean is below -margin, within ±margin, and above +margin.

        This reads the t distribution as a posterior. The first and last values are also the p-values of the one-sided
        tests against -margin and +margin. The margin is the largest difference that does not matter, in the unit of
        `mean`.
        """
        below = stdtr(self.df, self._in_standard_errors(-margin - self.mean))
        above = stdtr(self.df, self._in_standard_errors(self.mean - margin))
        within = np.maximum(1 - below - above, 0)
        return below, within, above

    def _in_standard_errors(self, distance: Array) -> Array:
        """Return distance / error, where 0 / 0 is 0 and any other division by zero is infinite."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = distance / self.error
        both_zero = (distance == 0) & (self.error == 0)
        return np.where(both_zero, 0, ratio)[()]  # `[()]` turns a 0-d array into a scalar.


def corrected_t(differences: ArrayLike, n_train: float, n_test: float) -> Estimate:
    """Apply the corrected resampled t-test of Nadeau and Bengio to paired differences.

    For J splits whose differences have the sample variance s^2:

        standard error = sqrt(s^2 (1 / J + n_test / n_train)), with J - 1 degrees of freedom.

    With n_test = 0 this is the ordinary paired t-test. See scikit-learn's example "Statistical comparison of models
    using grid search", whose numbers tests/stats/test_published.py reproduces.

    Args:
        differences: One model's score minus another's, [..., splits]. NaN marks a missing split.
        n_train: The size of a split's training set. rnbench counts builds (prototype vehicles), not rows.
        n_test: The size of a split's test set, counted in the same way. Only the ratio of the two matters.

    Returns:
        The mean over the last axis, with its corrected standard error. That is NaN with fewer than two splits.

    Examples:
        >>> from rnbench import stats
        >>> result = stats.corrected_t([0.2, 0.4, 0.3, 0.5, 0.1], n_train=16, n_test=4)
        >>> print(f"{result.mean:.2f} +/- {result.error:.2f}, p = {result.p:.3f}")
        0.30 +/- 0.11, p = 0.047
    """
    values = np.asarray(differences, dtype=float)
    split_count = np.sum(~np.isnan(values), axis=-1)
    df = np.maximum(split_count - 1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.nansum(values, axis=-1, keepdims=True) / split_count[..., None]
        variance = np.nansum((values - mean) ** 2, axis=-1) / df
        standard_error = np.sqrt(variance * (1 / split_count + n_test / n_train))
    return Estimate(mean[..., 0][()], standard_error, df)


def sample_mean(values: ArrayLike) -> Estimate:
    """Return the mean of n independent values along the last axis, with the standard error s / sqrt(n).

    NaN values are ignored. The result's `df + 1` is n.
    """
    return corrected_t(values, n_train=1, n_test=0)
