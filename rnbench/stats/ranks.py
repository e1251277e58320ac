"""Rank tests that compare models across independent datasets, such as several vehicles.

They are not valid across the cross-validation splits of one dataset, because those are not independent.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rnbench.data import Array
from rnbench.stats.student import CONFIDENCE_LEVEL


@dataclass(frozen=True)
class Friedman:
    """The result of `friedman`.

    Attributes:
        name: The test that gave `p`: "Friedman test", or "sign test" for two models.
        mean_ranks: Each model's mean rank over the datasets, [models]. Rank 1 is the best.
        chi2: Friedman's chi-squared statistic.
        f: Iman and Davenport's F statistic. It is infinite if all datasets rank the models alike.
        p: The p-value against the hypothesis that all models are equally good.
        critical_difference: Two models differ at the 5 % level if their mean ranks are further apart (Nemenyi).
    """

    name: str
    mean_ranks: Array
    chi2: float
    f: float
    p: float
    critical_difference: float


def friedman(scores: ArrayLike, higher_is_better: bool = False) -> Friedman:
    """Test whether models differ at all, by the Friedman test in Iman and Davenport's form.

    For n datasets and k models with the mean ranks R_j:

        chi2 = 12 n / (k (k + 1)) * sum((R_j - (k + 1) / 2)^2)
        F = (n - 1) chi2 / (n (k - 1) - chi2), with k - 1 and (k - 1) (n - 1) degrees of freedom
        critical difference = q sqrt(k (k + 1) / (6 n))

    Here q is the 95 % quantile of the studentized range, divided by sqrt(2). Tied models share their mean rank. Two
    models get the exact sign test instead, because the F approximation rejects far too often for them.

    Reference: J. Demšar (2006), "Statistical comparisons of classifiers over multiple data sets", Journal of Machine
    Learning Research 7, 1-30.

    Args:
        scores: Each model's score on each dataset, [datasets, models].
        higher_is_better: True for a score such as R², and False for an error.

    Returns:
        The mean ranks, the test statistics, the p-value and Nemenyi's critical difference.

    Examples:
        >>> from rnbench import stats
        >>> rmse = [[1.0, 1.4, 2.0], [1.2, 1.1, 2.3], [0.9, 1.3, 1.8], [1.1, 1.6, 2.1]]  # 4 vehicles, 3 models
        >>> result = stats.friedman(rmse)
        >>> result.mean_ranks.tolist()
        [1.25, 1.75, 3.0]
        >>> print(f"{result.name}: p = {result.p:.3f}")
        Friedman test: p = 0.007
    """
    from scipy import stats  # The import takes half a second, and most commands do not need it.

    values = np.asarray(scores, dtype=float)
    n, k = values.shape
    ranks = stats.rankdata(-values if higher_is_better else values, axis=1)
    mean_ranks = ranks.mean(axis=0)
    chi2 = 12 * n / (k * (k + 1)) * float(np.sum((mean_ranks - (k + 1) / 2) ** 2))
    max_chi2 = n * (k - 1)
    f_statistic = math.inf if math.isclose(chi2, max_chi2) else (n - 1) * chi2 / (max_chi2 - chi2)

    if k == 2:
        name = "sign test"
        wins = np.sum(ranks == 1, axis=0)  # A tie counts for neither model.
        p_value = min(1, 2 * stats.binom.cdf(wins.min(), wins.sum(), 0.5))
    else:
        name = "Friedman test"
        # Perfect agreement gives an infinite F and p = 0, although it has the probability 1 / k!^(n - 1) by chance.
        smallest_p_value = math.exp((1 - n) * math.lgamma(k + 1))
        p_value = max(stats.f.sf(f_statistic, k - 1, (k - 1) * (n - 1)), smallest_p_value)

    q = stats.studentized_range.ppf(CONFIDENCE_LEVEL, k, np.inf) / math.sqrt(2)
    critical_difference = q * math.sqrt(k * (k + 1) / (6 * n))
    return Friedman(name, mean_ranks, chi2, f_statistic, float(p_value), float(critical_difference))
